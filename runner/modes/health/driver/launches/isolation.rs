//! Finds out whether a host, a link or the whole machine made a launch fail. The launch is halved
//! until one unit is left, and that unit's hosts are then tried with other partners.

use itertools::Itertools;
use miette::miette;

use super::{Failure, Launches};
use crate::engine::drive::shuffled;
use crate::engine::execute::{Stop, is_here};
use crate::modes::health::diagnosis::MIN_PEERS;
use crate::modes::health::{Step, Unit, unit_of};

/// After this many failures in a row for which no host or link could be blamed, the machine is
/// blamed, and the run stops.
const MAX_UNEXPLAINED_FAILURES: u32 = 3;

impl Launches<'_, '_> {
    /// Measures `units` in one launch, and each half of them apart if that fails. The halves are
    /// measurements too, so little time is lost to finding the cause.
    pub(super) fn measure_or_split(
        &mut self,
        test: usize,
        step: Step,
        mut units: Vec<Unit>,
    ) -> Result<(), Stop> {
        units.retain(|unit| self.health.can_launch(*unit));
        if units.is_empty() {
            return Ok(());
        }
        let Some(failure) = self.launch(test, step, &units)? else {
            return Ok(());
        };
        self.is_isolating = true;
        let host_count = units.iter().flatten().unique().count();
        let all_are_silent = failure.silent.len() == host_count;
        if !failure.silent.is_empty() && !all_are_silent {
            for (host, cause) in failure.silent {
                self.mark_unreachable(host, cause)?;
            }
            return self.measure_or_split(test, step, units);
        }
        if let [unit] = units[..] {
            return self.blame(test, step, unit, failure);
        }
        if units.len() > 2 && all_are_silent {
            let (_, cause) = &failure.silent[0];
            return Err(outage(cause));
        }
        let second_half = units.split_off(units.len() / 2);
        self.measure_or_split(test, step, units)?;
        self.measure_or_split(test, step, second_half)
    }

    /// Seeks the cause of one unit's failure. A host is blamed once it has failed twice, and other
    /// hosts have then worked without it.
    fn blame(&mut self, test: usize, step: Step, unit: Unit, failure: Failure) -> Result<(), Stop> {
        let partners = self.partners(test, unit);
        let is_pair = unit[0] != unit[1];
        if is_pair && !partners.is_empty() {
            return self.blame_end_or_link(test, step, unit, &partners);
        }

        // Hosts that no longer answer count as the second failure.
        let second_failure = if failure.silent.is_empty() {
            self.launch(test, step, &[unit])?
        } else {
            Some(failure)
        };
        let Some(second_failure) = second_failure else {
            return Ok(());
        };
        let witness = partners.first().map(|&partner| [partner; 2]);
        self.blame_if_witness_works(test, vec![(unit[0], second_failure)], witness)
    }

    /// The other hosts that can be launched with each host of `unit`, the most telling first.
    fn partners(&self, test: usize, unit: Unit) -> Vec<usize> {
        let (run, health) = self.state();
        let mut partners = Vec::new();
        for host in health.live() {
            let reaches = |&end: &usize| end != host && health.can_launch(unit_of(end, host));
            if unit.iter().all(reaches) {
                partners.push(host);
            }
        }
        let mut partners = shuffled(partners, run.header.seed, run.launches.len() as u32);
        // The launching host comes last, since it works even when it is cut off from all others.
        partners.sort_by_key(|&host| {
            let is_untried = !self.has_worked.contains(&(test, host));
            (is_here(&health.hosts[host].name), is_untried)
        });
        partners
    }

    /// Launches each end of a failed pair with the first of `partners`, which must not be empty.
    fn blame_end_or_link(
        &mut self,
        test: usize,
        step: Step,
        pair: Unit,
        partners: &[usize],
    ) -> Result<(), Stop> {
        let partner = partners[0];
        let mut failures = Vec::new();
        for end in pair {
            if let Some(failure) = self.launch(test, Step::Isolate, &[unit_of(end, partner)])? {
                failures.push((end, failure));
            }
        }
        match failures.len() {
            0 => self.try_link_again(test, step, pair),
            1 => self.blame_hosts(failures),
            _ => {
                let witness = partners.get(1).map(|&second| unit_of(partner, second));
                self.blame_if_witness_works(test, failures, witness)
            }
        }
    }

    /// Blames the hosts of `failures` if `witness`, a unit of other hosts, works. Otherwise the
    /// failure is unexplained.
    fn blame_if_witness_works(
        &mut self,
        test: usize,
        failures: Vec<(usize, Failure)>,
        witness: Option<Unit>,
    ) -> Result<(), Stop> {
        if let Some(witness) = witness
            && self.launch(test, Step::Isolate, &[witness])?.is_none()
        {
            return self.blame_hosts(failures);
        }
        self.unexplained_failures += 1;
        let has_peers = self.health.live().count() >= MIN_PEERS;
        if has_peers && self.unexplained_failures >= MAX_UNEXPLAINED_FAILURES {
            let (_, failure) = &failures[0];
            return Err(outage(&failure.reason));
        }
        Ok(())
    }

    /// Launches a failed pair once more, after each of its ends has worked with another host. If
    /// it fails again, the link is dead.
    fn try_link_again(&mut self, test: usize, step: Step, link: Unit) -> Result<(), Stop> {
        let Some(Failure { reason, .. }) = self.launch(test, step, &[link])? else {
            return Ok(());
        };
        let cause = format!("launches over it fail: {reason}");
        self.change(|health| health.dead_links.push((link, cause)))
    }

    fn blame_hosts(&mut self, failures: Vec<(usize, Failure)>) -> Result<(), Stop> {
        for (host, failure) in failures {
            self.mark_unreachable(host, failure.cause(host))?;
        }
        Ok(())
    }

    /// Leaves a host out of all later launches, and tells the user.
    fn mark_unreachable(&mut self, host: usize, cause: String) -> Result<(), Stop> {
        let name = &self.health.hosts[host].name;
        let note = format!("going on without {name}: {cause}");
        self.run_loop.note(&note);
        self.change(|health| {
            health.unreachable.insert(host, cause);
        })
    }
}

impl Failure {
    /// Why `host` is left out: the cause of its silence, or else the reason of the failure.
    fn cause(self, host: usize) -> String {
        match self.silent.into_iter().find(|(silent, _)| *silent == host) {
            Some((_, cause)) => cause,
            None => format!("launches with it fail: {}", self.reason),
        }
    }
}

/// The error that ends a health check when the whole machine is at fault.
fn outage(reason: &str) -> Stop {
    let help = "`mpitrial doctor --launch` tries the launcher and the transports";
    Stop::Broken(miette!(
        help = help,
        "launches fail whichever hosts they have: {reason}"
    ))
}
