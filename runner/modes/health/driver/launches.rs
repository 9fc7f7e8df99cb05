//! Measures many units in few launches. A unit is a pair of hosts, or one host given twice if it is
//! tested alone. When a launch fails, `isolation` finds out whose fault that is.

mod cell;
mod isolation;

use std::collections::{HashMap, HashSet};

use crate::analysis::why_failed;
use crate::engine::drive::{RunLoop, Turn};
use crate::engine::execute::{Attempt, Stop};
use crate::model::{Fault, Key, StoredCell};
use crate::modes::health::diagnosis::{Peers, trials};
use crate::modes::health::{Health, Step, Unit};
use crate::store::Run;

/// With more hosts than this, a cell's hosts are not shown as a column, and the usage of each
/// thread and CPU is not stored.
const MAX_DETAILED_HOSTS: usize = 64;

/// Units that one test is to measure in one step.
pub struct Batch {
    /// An index into [`Health::tests`].
    pub test: usize,
    pub step: Step,
    pub units: Vec<Unit>,
}

/// Makes the launches of a health check, and remembers what they have shown to work.
pub struct Launches<'r, 'a> {
    pub run_loop: &'r mut RunLoop<'a>,
    /// The health check's section of the run's header.
    health: Health,
    /// For each host, the first host that runs on the same operating system kernel.
    machines: Vec<usize>,
    /// For each test and step, the units that had a good launch before this run was resumed.
    done: HashSet<(usize, Step, Unit)>,
    /// The pairs of a test and a host that have had a good launch.
    has_worked: HashSet<(usize, usize)>,
    /// For each test, about how many launches are left.
    launches_left: Vec<u32>,
    /// Whether the cause of a failure is being sought. Those launches get a shorter timeout.
    is_isolating: bool,
    /// The number of failures in a row for which no host or link could be blamed.
    unexplained_failures: u32,
}

/// How a launch failed.
struct Failure {
    reason: String,
    /// The hosts of the launch that no longer answer, each with the cause.
    silent: Vec<(usize, String)>,
}

impl<'r, 'a> Launches<'r, 'a> {
    /// Returns `None` unless the run is a health check that has something left to do.
    pub fn new(run_loop: &'r mut RunLoop<'a>) -> Option<Launches<'r, 'a>> {
        let run = run_loop.run();
        let health = Health::of(run)?;
        if health.is_done {
            return None;
        }
        let machines = machines(run, &health);
        let mut done = HashSet::new();
        let mut has_worked = HashSet::new();
        for trial in trials(run, &health) {
            if trial.launch.fault.is_some() {
                continue;
            }
            for unit in trial.units() {
                done.insert((trial.test, trial.step, unit));
                has_worked.extend(unit.map(|host| (trial.test, host)));
            }
        }
        let launches_left = vec![0; health.tests.len()];
        Some(Launches {
            run_loop,
            health,
            machines,
            done,
            has_worked,
            launches_left,
            is_isolating: false,
            unexplained_failures: 0,
        })
    }

    /// The run so far, and the part of its header that describes the health check.
    pub fn state(&self) -> (&Run, &Health) {
        (self.run_loop.run(), &self.health)
    }

    /// Changes the health check's part of the header, and stores the header.
    pub fn change(&mut self, change: impl FnOnce(&mut Health)) -> Result<(), Stop> {
        change(&mut self.health);
        self.run_loop.run_mut().header.sections.set(&self.health);
        self.run_loop.store_header()
    }

    /// Measures the units of each batch, except those that its test has measured in its step.
    pub fn measure(&mut self, batches: Vec<Batch>) -> Result<(), Stop> {
        let mut launches = Vec::new();
        for Batch {
            test,
            step,
            mut units,
        } in batches
        {
            units.retain(|unit| !self.done.contains(&(test, step, *unit)));
            for units in self.pack(units) {
                launches.push(Batch { test, step, units });
                self.launches_left[test] += 1;
            }
        }
        for Batch { test, step, units } in launches {
            self.launches_left[test] -= 1;
            self.is_isolating = false;
            self.measure_or_split(test, step, units)?;
        }
        Ok(())
    }

    /// Packs units into launches in which no host occurs twice. Hosts that are tested alone must
    /// not share a machine either.
    fn pack(&self, units: Vec<Unit>) -> Vec<Vec<Unit>> {
        let mut launches: Vec<(HashSet<usize>, Vec<Unit>)> = Vec::new();
        for unit in units {
            let needs = if unit[0] == unit[1] {
                unit.map(|host| self.machines[host])
            } else {
                unit
            };
            let with_room = launches
                .iter_mut()
                .find(|(taken, _)| needs.iter().all(|need| !taken.contains(need)));
            match with_room {
                Some((taken, members)) => {
                    taken.extend(needs);
                    members.push(unit);
                }
                None => launches.push((HashSet::from(needs), vec![unit])),
            }
        }
        launches.into_iter().map(|(_, units)| units).collect()
    }

    /// Measures `units` in one launch, and stores it. Returns `None` if the launch did not fail.
    fn launch(&mut self, test: usize, step: Step, units: &[Unit]) -> Result<Option<Failure>, Stop> {
        let keeps_details = self.health.hosts.len() <= MAX_DETAILED_HOSTS;
        if keeps_details {
            self.run_loop.add_column(Key::Hosts);
        }
        self.run_loop.add_column(Key::Stage);
        let cell = self.cell(test, step, units);
        let turn = Turn {
            cell: self.add_cell(cell)?,
            round: 1,
        };

        let mut waited = 0.0;
        loop {
            let mut attempt = self.run_loop.start(turn)?;
            if !keeps_details {
                drop_usage_details(&mut attempt);
            }
            let silent = self.take_silent_hosts(&mut attempt);
            let reason = why_failed(&attempt.launch).unwrap_or_default().to_owned();
            match self.run_loop.record(turn, attempt)? {
                Some(Fault::Machine) => self.run_loop.wait(&mut waited)?,
                Some(_) => return Ok(Some(Failure { reason, silent })),
                None => break,
            }
        }
        for &host in units.iter().flatten() {
            self.has_worked.insert((test, host));
        }
        self.unexplained_failures = 0;
        Ok(None)
    }

    /// Adds the cell of the next launch to the run, announces what is due, and returns its index.
    fn add_cell(&mut self, cell: StoredCell) -> Result<usize, Stop> {
        let (run, health) = self.state();
        // An interrupt may have left a cell without its launch. The new cell then takes its place.
        let after_last_launched = run.launches.last().map_or(0, |launch| launch.cell + 1);
        let index = after_last_launched.max(health.tests.len());

        let mut due = vec![0; index + 1];
        for (test, left) in health.tests.iter().zip(&self.launches_left) {
            due[test.cell] = *left;
        }
        due[index] = 1;

        self.run_loop.change_cells(|cells| {
            // The planned cells are only templates, and are never launched themselves.
            for existing in cells.iter_mut() {
                if existing.planned_cell.is_none() {
                    existing.rounds = 0;
                }
            }
            cells.truncate(index);
            cells.push(cell);
        })?;
        self.run_loop.announce(&due);
        Ok(index)
    }

    /// Takes from an attempt the hosts that no longer answer, as indices, each with the cause.
    fn take_silent_hosts(&self, attempt: &mut Attempt) -> Vec<(usize, String)> {
        let hosts = &self.health.hosts;
        let mut silent = Vec::new();
        for (name, cause) in std::mem::take(&mut attempt.silent) {
            if let Some(index) = hosts.iter().position(|host| host.name == name) {
                silent.push((index, cause));
            }
        }
        silent
    }
}

/// For each host, the first host that runs on the same operating system kernel.
fn machines(run: &Run, health: &Health) -> Vec<usize> {
    let peers = Peers::of(run, health);
    let mut first_hosts = HashMap::new();
    let mut machines = Vec::new();
    for host in 0..health.hosts.len() {
        let first = match peers.machine(host) {
            Some(machine) => *first_hosts.entry(machine).or_insert(host),
            None => host,
        };
        machines.push(first);
    }
    machines
}

/// Drops what a launch observed of each thread and CPU.
fn drop_usage_details(attempt: &mut Attempt) {
    let Some(observed) = &mut attempt.launch.observed else {
        return;
    };
    for rank in &mut observed.ranks {
        rank.threads = Vec::new();
    }
    for host in &mut observed.hosts {
        host.cpus = Vec::new();
    }
}
