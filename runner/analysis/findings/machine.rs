//! Rules on what the hosts did besides running the ranks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Subject, Symptom, worst};
use crate::base::machine::{IDLE_TICK, Scheduler};
use crate::base::text::units::{number, percent, quantity};
use crate::model::{Header, Observation};

/// Other programs and a hypervisor may take this share of a host's CPUs before the host counts as busy.
const TOLERATED_SHARE: f64 = 0.05;
/// On a small host, they may take this much of one CPU in any case.
const MIN_TOLERATED_CPUS: f64 = 0.3;

/// The times of one host, summed over launches.
#[derive(Default)]
struct HostTotals {
    wall_time: f64,
    /// The CPU time of other programs.
    other_time: f64,
    /// The CPU time that a hypervisor took.
    stolen_time: f64,
    /// How often a CPU's counters were read. Each reading may be off by a tick.
    readings: usize,
    cpus: usize,
}

/// Finds a host that was busy with other work during one cell's launches.
pub fn busy_cell(subject: &Subject) -> Option<Symptom> {
    busiest_host(subject.observations())
}

/// Finds a host that was busy with other work over the whole run.
pub fn busy_run(subjects: &[Subject]) -> Option<Symptom> {
    busiest_host(subjects.iter().flat_map(Subject::observations))
}

/// Judges each host by its totals. One launch may be too short to tell, but the errors of many cancel.
fn busiest_host<'a>(observations: impl Iterator<Item = &'a Observation>) -> Option<Symptom> {
    let mut hosts: BTreeMap<&str, HostTotals> = BTreeMap::new();
    for host in observations.flat_map(|observed| &observed.hosts) {
        let Some(other_time) = host.other_time() else {
            continue;
        };
        let stolen_time: f64 = host.cpus.iter().filter_map(|cpu| cpu.stolen_time).sum();
        let totals = hosts.entry(&host.name).or_default();
        totals.wall_time += host.wall_time;
        totals.other_time += other_time;
        totals.stolen_time += stolen_time;
        totals.readings += host.cpus.len();
        totals.cpus = host.cpus.len();
    }
    worst(
        hosts
            .iter()
            .filter_map(|(name, totals)| busy_host(name, totals)),
    )
}

fn busy_host(name: &str, totals: &HostTotals) -> Option<Symptom> {
    let counter_error = 1.5 * IDLE_TICK * (totals.readings as f64).sqrt();
    let tolerated_cpus = (TOLERATED_SHARE * totals.cpus as f64).max(MIN_TOLERATED_CPUS);
    let tolerated_time = tolerated_cpus * totals.wall_time + counter_error;
    let is_busy = totals.other_time + totals.stolen_time > tolerated_time;
    if !is_busy {
        return None;
    }
    let other_cpus = totals.other_time.max(0.0) / totals.wall_time;
    let stolen_cpus = totals.stolen_time / totals.wall_time;
    Some(Symptom {
        severity: other_cpus + stolen_cpus,
        round: None,
        text: format!(
            "other programs kept {other_cpus:.2} of the {} CPUs of {name} busy while the ranks measured, and a \
             hypervisor took {} of their time.",
            totals.cpus,
            percent(stolen_cpus / totals.cpus as f64)
        ),
        next_step: "Stop the other programs (`top` shows them), or ask for the node exclusively, and run again.",
    })
}

/// Finds a scheduling priority that had no effect, because the ranks were in separate autogroups.
pub fn autogroup(subject: &Subject) -> Option<Symptom> {
    let policy = subject.settings.scheduler;
    let changes_priority = match policy {
        Scheduler::Idle => true,
        Scheduler::Nice(niceness) => niceness != 0,
        _ => false,
    };
    if !changes_priority {
        return None;
    }
    let (host, groups) = subject
        .observations()
        .find_map(host_with_several_autogroups)?;
    Some(Symptom {
        severity: groups as f64,
        round: None,
        text: format!(
            "the ranks on {host} were in {groups} autogroups, since the launcher gives each a session. Linux shares \
             a CPU evenly between such groups, so scheduler {policy} gave nothing away to other processes."
        ),
        next_step: "Run `sysctl kernel.sched_autogroup_enabled=0` as root, or use Open MPI, whose ranks share a session.",
    })
}

/// The first host by name whose ranks were in more than one autogroup, with the number of groups.
fn host_with_several_autogroups(observed: &Observation) -> Option<(&str, usize)> {
    let mut groups_by_host: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
    for rank in &observed.ranks {
        let groups = groups_by_host.entry(&rank.host).or_default();
        groups.extend(rank.autogroup);
    }
    groups_by_host
        .into_iter()
        .map(|(host, groups)| (host, groups.len()))
        .find(|(_, groups)| *groups > 1)
}

/// Finds ranks that a CPU quota stopped. One stop of some milliseconds spoils a launch, so a single launch counts.
pub fn throttled(subject: &Subject) -> Option<Symptom> {
    subject.recurring(0.0, |observed| {
        most_throttled_host(subject.header, observed)
    })
}

fn most_throttled_host(header: &Header, observed: &Observation) -> Option<Symptom> {
    let mut throttled = Vec::new();
    for host in &observed.hosts {
        if let Some(time) = host.throttled_time
            && time > 0.0
        {
            throttled.push((host, time));
        }
    }
    let (host, time) = throttled
        .into_iter()
        .max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    let host_info = header.hosts.iter().find(|info| info.name == host.name);
    let of_cpus = match host_info.and_then(|info| info.cpu_quota()) {
        Some(cpus) => format!(" of {} CPUs", number(cpus)),
        None => String::new(),
    };
    Some(Symptom {
        severity: time / host.wall_time,
        round: None,
        text: format!(
            "the control group on {} used up its quota{of_cpus}, and its CPUs were stopped for {} in all during {} of measuring.",
            host.name,
            quantity(time, "s"),
            quantity(host.wall_time, "s")
        ),
        next_step: "Give the container a CPU for each rank and thread, or a set of CPUs in place of a quota (`--cpuset-cpus`).",
    })
}
