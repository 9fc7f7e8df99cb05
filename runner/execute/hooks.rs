//! The `before` and `after` commands of users' axes.

mod output;

use std::cell::RefCell;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use miette::{Result, bail};

use crate::process::{Ending, Guard, Supervised, interrupted};
use crate::suite::AxisValue;
use output::HookOutput;

pub struct Hooks<'a> {
    guard: &'a Guard,
    folder: PathBuf,
    log: PathBuf,
    /// Made for the first command.
    output: RefCell<Option<HookOutput>>,
    /// In the order in which they came into force.
    in_force: Vec<Arc<AxisValue>>,
    /// For each value in force that has a `before`: the guard of what that left running.
    started: HashMap<ValueKey, Guard>,
    /// Why a value's `before` timed out, by axis and value. It is tried again only after an outage.
    broken: HashMap<ValueKey, String>,
}

/// The names of an axis and of one of its values.
type ValueKey = (String, String);

fn key(value: &AxisValue) -> ValueKey {
    (value.axis.clone(), value.name.clone())
}

impl<'a> Hooks<'a> {
    /// The commands run in `folder`, and print to `log`.
    pub fn new(folder: &Path, log: PathBuf, guard: &'a Guard) -> Hooks<'a> {
        Hooks {
            guard,
            folder: folder.to_owned(),
            log,
            output: RefCell::default(),
            in_force: Vec::new(),
            started: HashMap::new(),
            broken: HashMap::new(),
        }
    }

    /// Brings exactly these values into force. The inner error fails the cell; the outer one is a
    /// failed `after`, which leaves the machine in an unknown state and must stop the run.
    pub fn switch_to(&mut self, values: &[Arc<AxisValue>]) -> Result<Result<(), String>> {
        if let Some(fault) = values.iter().find_map(|value| self.broken.get(&key(value))) {
            return Ok(Err(fault.clone()));
        }
        self.keep_only(values)?;
        for value in values {
            if self.in_force.iter().any(|known| Arc::ptr_eq(known, value))
                || interrupted().is_some()
            {
                continue;
            }
            // Even a `before` that fails half-way is undone.
            self.in_force.push(value.clone());
            let began = Instant::now();
            if let Err(fault) = self.run_before(value) {
                if began.elapsed().as_secs_f64() >= value.timeout {
                    self.broken.insert(key(value), fault.clone());
                }
                self.keep_only(&[])?;
                return Ok(Err(fault));
            }
        }
        Ok(Ok(()))
    }

    pub fn forget_failures(&mut self) {
        self.broken.clear();
    }

    /// Runs the `after` of every other value, the latest first, even if some fail.
    pub fn keep_only(&mut self, values: &[Arc<AxisValue>]) -> Result<()> {
        let (kept, leaving): (Vec<_>, Vec<_>) = self
            .in_force
            .drain(..)
            .partition(|known| values.iter().any(|value| Arc::ptr_eq(known, value)));
        self.in_force = kept;
        let mut faults = Vec::new();
        for value in leaving.iter().rev() {
            if let Some(script) = &value.after {
                faults.extend(self.run(value, "after", script, self.guard).err());
            }
            // What its `before` left running would disturb the other values' cells, and outlive the run.
            if let Some(guard) = self.started.remove(&key(value)) {
                guard.end_marked();
            }
        }
        if !faults.is_empty() {
            bail!(
                help = "see to what it was to undo before you resume the run",
                "{}",
                faults.join("\n")
            );
        }
        Ok(())
    }

    fn run_before(&mut self, value: &AxisValue) -> Result<(), String> {
        let Some(script) = &value.before else {
            return Ok(());
        };
        let guard =
            Guard::new().map_err(|error| format!("cannot make a scratch folder: {error}"))?;
        let outcome = self.run(value, "before", script, &guard);
        self.started.insert(key(value), guard);
        outcome
    }

    /// `guard` ends the command if the runner is killed meanwhile.
    fn run(
        &self,
        value: &AxisValue,
        which: &str,
        script: &str,
        guard: &Guard,
    ) -> Result<(), String> {
        let name = format!(
            "the `{which}` command of axis.{}={}",
            value.axis, value.name
        );
        let mut command = Command::new("/bin/sh");
        command.args(["-c", script]).current_dir(&self.folder);
        command
            .env("MPITRIAL_AXIS", &value.axis)
            .env("MPITRIAL_VALUE", &value.name);
        command.envs(
            value
                .extras
                .common_env()
                .iter()
                .map(|set| (set.name.as_str(), &set.value)),
        );
        // What an `after` starts is how the machine should be left.
        if which == "before" {
            guard.mark(&mut command);
        }
        let mut output = self.output.borrow_mut();
        let output = match &mut *output {
            Some(output) => output,
            none => {
                none.insert(HookOutput::new(&self.log).map_err(|error| format!("{name}: {error}"))?)
            }
        };
        let file = output.begin(&name);
        let mut run = || -> std::io::Result<Ending> {
            let child =
                Supervised::logged(&mut command, file, Duration::from_secs_f64(value.timeout))?;
            let child = if which == "after" {
                child.through_interrupts()
            } else {
                child
            };
            guard.watch(Some(child.id()));
            let ending = child.wait(|_, _| None);
            guard.watch(None);
            ending
        };
        let ending = run().map_err(|error| format!("{name} cannot be started: {error}"))?;
        let said = output.collect();
        if ending.success() {
            return Ok(());
        }
        Err(format!("{name} {}: {}", ending.describe(), said.tail(3))
            .trim_end_matches([':', ' '])
            .to_owned())
    }
}

/// After a panic too, the machine is put back.
impl Drop for Hooks<'_> {
    fn drop(&mut self) {
        let _ = self.keep_only(&[]);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_panic_does_not_skip_the_after_commands() {
        let folder = tempfile::tempdir().unwrap();
        let value = AxisValue {
            after: Some("touch undone".into()),
            timeout: 60.0,
            ..AxisValue::default()
        };
        let outcome = std::panic::catch_unwind(|| {
            let guard = Guard::new().unwrap();
            let mut hooks = Hooks::new(folder.path(), folder.path().join("log"), &guard);
            hooks.switch_to(&[Arc::new(value)]).unwrap().unwrap();
            panic!("a fault of the runner");
        });
        assert!(outcome.is_err() && folder.path().join("undone").exists());
    }
}
