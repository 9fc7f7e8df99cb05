//! Runs the `before` and `after` commands of users' axes, as the executor moves from cell to cell.

mod output;

use std::cell::RefCell;
use std::collections::HashMap;
use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::Arc;
use std::time::{Duration, Instant};

use miette::{Result, bail};

use crate::base::process::{Ending, Guard, Supervised, interrupted};
use crate::suite::AxisValue;
use output::HookOutput;

/// Keeps track of the axis values that are in force, and undoes them when it is dropped.
pub struct Hooks<'a> {
    guard: &'a Guard,
    folder: PathBuf,
    log: PathBuf,
    /// Where the commands print. It is made when the first command runs.
    output: RefCell<Option<HookOutput>>,
    /// The values in force, in the order in which they came into force.
    in_force: Vec<Arc<AxisValue>>,
    /// For each value in force that has a `before`: the guard of what that command left running.
    started: HashMap<ValueKey, Guard>,
    /// The fault of each value whose `before` timed out. Such a value is tried again only after an outage.
    timed_out: HashMap<ValueKey, HookFailure>,
}

/// Which of a value's two commands is meant.
#[derive(Clone, Copy, PartialEq, strum::Display)]
#[strum(serialize_all = "lowercase")]
enum Phase {
    Before,
    After,
}

/// Why a `before` or `after` command has failed. `command` is what messages call it.
#[derive(Debug, Clone, thiserror::Error)]
pub enum HookFailure {
    #[error("cannot make a scratch folder: {0}")]
    Scratch(Arc<io::Error>),
    /// There is nowhere for the command to print.
    #[error("{command}: {error}")]
    Output {
        command: String,
        error: Arc<io::Error>,
    },
    #[error("{command} cannot be started: {error}")]
    Start {
        command: String,
        error: Arc<io::Error>,
    },
    /// The command did not exit with status 0. `outcome` says how it ended and what it printed last.
    #[error("{command} {outcome}")]
    Ended { command: String, outcome: String },
}

/// The names of an axis and of one of its values.
type ValueKey = (String, String);

fn key(value: &AxisValue) -> ValueKey {
    (value.axis.clone(), value.name.clone())
}

impl<'a> Hooks<'a> {
    /// The commands run in `folder` unless they have their own, and print to `log`.
    pub fn new(folder: &Path, log: PathBuf, guard: &'a Guard) -> Hooks<'a> {
        Hooks {
            guard,
            folder: folder.to_owned(),
            log,
            output: RefCell::default(),
            in_force: Vec::new(),
            started: HashMap::new(),
            timed_out: HashMap::new(),
        }
    }

    /// Brings exactly these values into force. The inner error fails the cell; the outer one is a
    /// failed `after`, which leaves the machine in an unknown state and must stop the run.
    pub fn switch_to(&mut self, values: &[Arc<AxisValue>]) -> Result<Result<(), HookFailure>> {
        for value in values {
            if let Some(fault) = self.timed_out.get(&key(value)) {
                return Ok(Err(fault.clone()));
            }
        }
        self.keep_only(values)?;
        for value in values {
            if contains(&self.in_force, value) || interrupted().is_some() {
                continue;
            }
            // Even a `before` that fails half-way is undone.
            self.in_force.push(value.clone());
            let began = Instant::now();
            if let Err(fault) = self.run_before(value) {
                if began.elapsed().as_secs_f64() >= value.timeout {
                    self.timed_out.insert(key(value), fault.clone());
                }
                self.keep_only(&[])?;
                return Ok(Err(fault));
            }
        }
        Ok(Ok(()))
    }

    /// Gives the `before` commands that timed out another chance.
    pub fn forget_failures(&mut self) {
        self.timed_out.clear();
    }

    /// Runs the `after` of every other value in force, the latest first, even if some fail.
    pub fn keep_only(&mut self, values: &[Arc<AxisValue>]) -> Result<()> {
        let (kept, leaving): (Vec<_>, Vec<_>) = self
            .in_force
            .drain(..)
            .partition(|known| contains(values, known));
        self.in_force = kept;
        let mut faults = Vec::new();
        for value in leaving.iter().rev() {
            if let Some(script) = &value.after
                && let Err(fault) = self.run(value, Phase::After, script, self.guard)
            {
                faults.push(fault.to_string());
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

    fn run_before(&mut self, value: &AxisValue) -> Result<(), HookFailure> {
        let Some(script) = &value.before else {
            return Ok(());
        };
        let guard = Guard::new().map_err(|error| HookFailure::Scratch(error.into()))?;
        let outcome = self.run(value, Phase::Before, script, &guard);
        self.started.insert(key(value), guard);
        outcome
    }

    /// Runs one command of a value. `guard` ends the command if the runner is killed meanwhile.
    fn run(
        &self,
        value: &AxisValue,
        phase: Phase,
        script: &str,
        guard: &Guard,
    ) -> Result<(), HookFailure> {
        let name = format!(
            "the `{phase}` command of axis.{}={}",
            value.axis, value.name
        );
        let mut command = Command::new("/bin/sh");
        let folder = value.folder.as_ref().unwrap_or(&self.folder);
        command.args(["-c", script]).current_dir(folder);
        command.envs(value.vars.iter().cloned());
        command.env("MPITRIAL_AXIS", &value.axis);
        command.env("MPITRIAL_VALUE", &value.name);
        for variable in &value.extras.common_env {
            command.env(variable.name.as_str(), &variable.value);
        }
        // Only the processes of a `before` are marked to be ended later. What an `after` starts is
        // how the machine should be left.
        if phase == Phase::Before {
            guard.mark(&mut command);
        }
        let mut slot = self.output.borrow_mut();
        let output = match &mut *slot {
            Some(output) => output,
            empty => {
                let output = HookOutput::new(&self.log).map_err(|error| HookFailure::Output {
                    command: name.clone(),
                    error: error.into(),
                })?;
                empty.insert(output)
            }
        };
        let file = output.begin(&name);
        let timeout = Duration::from_secs_f64(value.timeout);
        let ending = supervise(&mut command, file, timeout, phase, guard).map_err(|error| {
            HookFailure::Start {
                command: name.clone(),
                error: error.into(),
            }
        })?;
        let printed = output.collect();
        if ending.success() {
            return Ok(());
        }
        let outcome = format!("{}: {}", ending.describe(), printed.tail(3));
        Err(HookFailure::Ended {
            command: name,
            outcome: outcome.trim_end_matches([':', ' ']).to_owned(),
        })
    }
}

/// Whether this very value is in the list.
fn contains(values: &[Arc<AxisValue>], value: &Arc<AxisValue>) -> bool {
    values.iter().any(|known| Arc::ptr_eq(known, value))
}

/// Runs a command to its end. An interrupt does not cut an `after` short.
fn supervise(
    command: &mut Command,
    output: &File,
    timeout: Duration,
    phase: Phase,
    guard: &Guard,
) -> io::Result<Ending> {
    let mut child = Supervised::logged(command, output, timeout)?;
    if phase == Phase::After {
        child = child.through_interrupts();
    }
    let _watch = guard.watch(child.id());
    child.wait(|_, _| None)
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
