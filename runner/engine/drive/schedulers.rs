//! Keeps a run's launches under one CPU scheduler.
//!
//! The kernel may drop a `sched_ext` scheduler at any time. A launch that did not have the expected
//! scheduler from start to end is put down to the machine: it keeps no numbers, and is made again
//! once the scheduler is back.

use std::collections::BTreeMap;

use itertools::Itertools;

use crate::base::machine::SchedExt;
use crate::engine::execute::Attempt;
use crate::model::{HostUsage, Key, Launch, StoredCell};
use crate::store::Run;

/// The [description](SchedExt::describe) of each host's scheduler, by the name of the host.
type ByHost = BTreeMap<String, String>;

/// The schedulers that a run's launches must have.
///
/// They are those that the hosts had when the run began. A user's axis may load another one, so cells
/// whose values run commands get those of the first launch with the same values.
pub(super) struct ExpectedSchedulers {
    /// The key is a cell's [`own_setup`].
    by_setup: BTreeMap<String, ByHost>,
}

impl ExpectedSchedulers {
    /// Learns the schedulers from the run so far.
    pub fn of(run: &Run) -> ExpectedSchedulers {
        let mut at_start = ByHost::new();
        for host in &run.header.hosts {
            if let Some(name) = host.facts.get(SchedExt::FACT) {
                at_start.insert(host.name.clone(), name.clone());
            }
        }
        let mut expected = ExpectedSchedulers {
            by_setup: BTreeMap::from([(String::new(), at_start)]),
        };
        for launch in &run.launches {
            expected.learn(&run.header.cells[launch.cell], launch);
        }
        expected
    }

    /// Blames the machine for the attempt if a host had another scheduler than expected.
    pub fn check(&mut self, cell: &StoredCell, attempt: &mut Attempt) {
        let expected = self.by_setup.entry(own_setup(cell)).or_default();
        let objection = hosts(&attempt.launch).find_map(|host| objection(host, expected));
        // A launch that has failed keeps its own fault, since nothing excuses wrong data.
        match objection {
            Some(reason) if attempt.launch.fault.is_none() => attempt.blame_machine(reason),
            Some(_) => {}
            None => self.learn(cell, &attempt.launch),
        }
    }

    /// Takes the scheduler of each of the launch's hosts for which none is expected yet.
    fn learn(&mut self, cell: &StoredCell, launch: &Launch) {
        if launch.fault.is_some() {
            return;
        }
        let expected = self.by_setup.entry(own_setup(cell)).or_default();
        for host in hosts(launch) {
            if let Some(name) = &host.sched_ext
                && !expected.contains_key(&host.name)
            {
                expected.insert(host.name.clone(), name.clone());
            }
        }
    }
}

/// The schedulers of a launch's hosts, spelt as the provenance spells them. Returns `None` if none was
/// observed, or if the launch failed, since it may then have had any.
pub(super) fn of_launch(launch: &Launch) -> Option<String> {
    if launch.fault.is_some() {
        return None;
    }
    let names = hosts(launch).filter_map(|host| host.sched_ext.as_deref());
    let list = names.sorted().dedup().join("; ");
    if list.is_empty() { None } else { Some(list) }
}

/// The cell's values of a user's axes that run commands or give the launcher arguments. For most cells
/// it is empty.
fn own_setup(cell: &StoredCell) -> String {
    // An MPI counts as disturbing only for its launcher's arguments, which load no scheduler.
    let keys = cell
        .disturbing
        .iter()
        .filter(|key| Key::of(key) != Key::MPI);
    keys.filter_map(|key| Some(format!("{key}={}", cell.keys.get(key)?)))
        .join(" ")
}

fn hosts(launch: &Launch) -> impl Iterator<Item = &HostUsage> {
    launch.observed.iter().flat_map(|observed| &observed.hosts)
}

/// Says what was wrong with one host's scheduler, if anything was.
fn objection(host: &HostUsage, expected: &ByHost) -> Option<String> {
    let before = host.sched_ext.as_deref()?;
    let after = host.sched_ext_after.as_deref().unwrap_or(before);
    let subject = format!("the CPU scheduler of {}", host.name);
    if before == SchedExt::CHANGING || after == SchedExt::CHANGING {
        return Some(format!(
            "{subject} was being loaded or dropped during a launch"
        ));
    }
    if !SchedExt::may_be_same(before, after) {
        return Some(format!(
            "{subject} changed from {before} to {after} during a launch"
        ));
    }
    if host.sched_ext_loads.is_some_and(|loads| loads > 0) {
        return Some(format!(
            "{subject} was {before} before and after a launch, but a scheduler was dropped and loaded in between"
        ));
    }
    // A host that a resume has added may have the scheduler of any other.
    let allowed = match expected.get(&host.name) {
        Some(name) => vec![name],
        None => expected.values().unique().collect(),
    };
    if allowed.is_empty()
        || allowed
            .iter()
            .any(|name| SchedExt::may_be_same(name, before))
    {
        return None;
    }
    let wanted = allowed.iter().join(" or ");
    Some(format!(
        "{subject} is {before}, but the run began with {wanted}; bring that back to go on"
    ))
}
