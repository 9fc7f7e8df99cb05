//! Deals with the failures of launches side by side, once all other launches have ended.
//!
//! A failure is then judged as in a serial run, by a witness on the same hosts. Two things are new: the
//! run can go on without a host that no longer answers, and a time-out may be the neighbours' fault.

use std::collections::{HashMap, HashSet};

use crate::engine::drive::recovery::MAX_EXCUSES;
use crate::engine::drive::{RunLoop, Turn};
use crate::engine::execute::{Attempt, Purpose, Stop};
use crate::model::{Disturbance, Fault};

/// What went wrong among the launches of one queue.
#[derive(Default)]
pub struct Trouble {
    /// The crashes and time-outs. They are not stored yet, since a witness can excuse only the last
    /// stored launch.
    pub failures: Vec<(Turn, Attempt)>,
    /// The hosts that no longer answer, each with the cause.
    pub silent: Vec<(String, String)>,
    pub has_machine_fault: bool,
    pub has_good_launch: bool,
}

impl Trouble {
    /// Whether further launches may start.
    pub fn allows_more_launches(&self) -> bool {
        self.failures.is_empty() && !self.has_machine_fault
    }
}

/// How much a run has put up with, so that it does not go on for ever.
#[derive(Default)]
pub struct Patience {
    /// The seconds waited for the machine since the last good launch.
    waited: f64,
    /// How often each turn's failure has been put down to an outage.
    excuses: HashMap<Turn, u32>,
}

impl RunLoop<'_> {
    /// Finds out who is to blame for each failure, stores it, and waits if the machine is at fault.
    pub(super) fn settle(&mut self, trouble: Trouble, patience: &mut Patience) -> Result<(), Stop> {
        if trouble.has_good_launch {
            patience.waited = 0.0;
        }
        let has_lost_hosts = self.lose_hosts(&trouble.silent);
        let mut failures = self.excuse_crowded_timeouts(trouble.failures)?.into_iter();
        let judged = self.judge_failures(&mut failures, patience);
        // The failures that are left came at the time of an outage.
        for (turn, mut attempt) in failures {
            attempt.launch.fault = Some(Fault::Machine);
            self.record(turn, attempt)?;
        }
        judged?;
        if trouble.has_machine_fault && !has_lost_hosts {
            self.wait(&mut patience.waited)?;
        }
        Ok(())
    }

    /// Stores the failures as they are, for a run that has to stop.
    pub(super) fn record_failures(&mut self, trouble: Trouble) -> Result<(), Stop> {
        for (turn, attempt) in trouble.failures {
            self.record(turn, attempt)?;
        }
        Ok(())
    }

    /// Stores failures, with a witness for each cell's first, until a witness shows an outage.
    fn judge_failures(
        &mut self,
        failures: &mut impl Iterator<Item = (Turn, Attempt)>,
        patience: &mut Patience,
    ) -> Result<(), Stop> {
        let mut witnessed = HashSet::new();
        for (turn, attempt) in failures {
            let hosts = attempt.launch.hosts.clone();
            let was_open = self.is_open(turn.cell);
            self.record(turn, attempt)?;
            let excuses = patience.excuses.entry(turn).or_default();
            let needs_witness = *excuses < MAX_EXCUSES && witnessed.insert(turn.cell);
            if needs_witness && self.sit_out_or_leave(turn, &hosts)? {
                *excuses += 1;
                return Ok(());
            }
            if was_open {
                self.tell_if_given_up(turn.cell);
            }
        }
        Ok(())
    }

    /// Launches witnesses on the hosts of a failed launch, and returns whether the machine was at fault.
    /// If those hosts do not recover while others work, the run goes on without them.
    fn sit_out_or_leave(&mut self, failed: Turn, hosts: &[String]) -> Result<bool, Stop> {
        let outcome = self.on_hosts(hosts, |this| this.sit_out_outage(failed));
        if !matches!(outcome, Err(Stop::Broken(_))) {
            return outcome;
        }
        let cause = "every launch fails there".to_owned();
        let failing = Vec::from_iter(hosts.iter().map(|host| (host.clone(), cause.clone())));
        let lost_before = self.hosts().lost.clone();
        let indices = self.hosts().indices_of(hosts).unwrap_or_default();
        self.hosts_mut().lost.extend(indices);
        let elsewhere = self.try_out(&self.cell_like(failed.cell), Purpose::Measure)?;
        self.hosts_mut().lost = lost_before;
        if elsewhere.launch.no_result.is_none() && self.lose_hosts(&failing) {
            return Ok(true);
        }
        outcome
    }

    /// Goes on without the hosts that no longer answer, unless none would be left. Returns whether
    /// any is newly lost.
    fn lose_hosts(&mut self, silent: &[(String, String)]) -> bool {
        let state = self.hosts();
        let mut lost = state.lost.clone();
        let mut newly_lost = Vec::new();
        for (name, cause) in silent {
            let index = state.pool.names.iter().position(|known| known == name);
            if index.is_some_and(|index| lost.insert(index)) {
                newly_lost.push(format!(
                    "{name} is left out, and other hosts take its launches: {cause}"
                ));
            }
        }
        if state.pool.alike.iter().all(|host| lost.contains(host)) {
            // That is an outage, after which all hosts deserve another try.
            self.hosts_mut().lost.clear();
            return false;
        }
        self.hosts_mut().lost = lost;
        for line in &newly_lost {
            self.note(line);
        }
        !newly_lost.is_empty()
    }

    /// Launches a cell alone that has timed out beside others on the network. If it then works, its
    /// time-outs are set aside, and fewer launches run at once. Returns the failures that are left.
    fn excuse_crowded_timeouts(
        &mut self,
        mut failures: Vec<(Turn, Attempt)>,
    ) -> Result<Vec<(Turn, Attempt)>, Stop> {
        let is_crowded_timeout = |attempt: &Attempt| {
            let launch = &attempt.launch;
            launch.fault == Some(Fault::Timeout) && launch.neighbours > 0 && launch.hosts.len() > 1
        };
        let mut tried = HashSet::new();
        let mut index = 0;
        while let Some((turn, attempt)) = failures.get(index) {
            index += 1;
            if !is_crowded_timeout(attempt) || !tried.insert(turn.cell) {
                continue;
            }
            let (turn, hosts) = (*turn, attempt.launch.hosts.clone());
            let at_once = attempt.launch.neighbours + 1;
            let alone = self.on_hosts(&hosts, |this| this.start(turn))?;
            if alone.launch.fault == Some(Fault::WrongData) {
                self.record(turn, alone)?;
                continue;
            }
            if alone.launch.no_result.is_some() {
                continue;
            }
            let is_excused = |(other, attempt): &mut (Turn, Attempt)| {
                other.cell == turn.cell && is_crowded_timeout(attempt)
            };
            for (other, mut attempt) in failures.extract_if(.., is_excused) {
                attempt.launch.set_aside();
                self.record(other, attempt)?;
            }
            index = 0;
            self.record(turn, alone)?;
            self.declare(Disturbance {
                cell: turn.cell,
                at_once,
                max_at_once: at_once / 2,
                ..Disturbance::default()
            })?;
        }
        Ok(failures)
    }
}
