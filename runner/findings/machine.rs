//! What the hosts did besides running the ranks.

use std::collections::{BTreeMap, BTreeSet};

use super::{Subject, Symptom};
use crate::model::{IDLE_TICK, Observation, Scheduler};
use crate::text::units::{duration, number, percent};

#[derive(Default)]
struct Sums {
    wall_time: f64,
    other_time: f64,
    stolen_time: f64,
    /// Readings of a CPU's counters, each of which may be off by a tick.
    readings: usize,
    cpus: usize,
}

pub fn busy_cell(subject: &Subject) -> Option<Symptom> {
    busy(subject.observations())
}

pub fn busy_run(subjects: &[Subject]) -> Option<Symptom> {
    busy(subjects.iter().flat_map(Subject::observations))
}

/// One launch may be too short to tell, but the errors of many cancel.
fn busy<'a>(observations: impl Iterator<Item = &'a Observation>) -> Option<Symptom> {
    let mut hosts: BTreeMap<&str, Sums> = BTreeMap::new();
    for host in observations.flat_map(|observed| &observed.hosts) {
        let Some(other_time) = host.other_time() else {
            continue;
        };
        let sums = hosts.entry(&host.name).or_default();
        sums.wall_time += host.wall_time;
        sums.other_time += other_time;
        sums.stolen_time += host
            .cpus
            .iter()
            .filter_map(|cpu| cpu.stolen_time)
            .sum::<f64>();
        sums.readings += host.cpus.len();
        sums.cpus = host.cpus.len();
    }
    let judge = |(name, sums): (&str, Sums)| {
        let error = 1.5 * IDLE_TICK * (sums.readings as f64).sqrt();
        let bearable = (0.05 * sums.cpus as f64).max(0.3) * sums.wall_time + error;
        let (other, stolen) = (
            sums.other_time.max(0.0) / sums.wall_time,
            sums.stolen_time / sums.wall_time,
        );
        (sums.other_time + sums.stolen_time > bearable).then(|| Symptom {
            severity: other + stolen,
            round: None,
            text: format!(
                "other programs kept {other:.2} of the {} CPUs of {name} busy while the ranks measured, and a \
                 hypervisor took {} of their time.",
                sums.cpus,
                percent(stolen / sums.cpus as f64)
            ),
            next_step: "Stop the other programs (`top` shows them), or ask for the node exclusively, and run again.",
        })
    };
    hosts
        .into_iter()
        .filter_map(judge)
        .max_by(|a, b| a.severity.total_cmp(&b.severity))
}

pub fn autogroup(subject: &Subject) -> Option<Symptom> {
    let policy = subject.settings.scheduler;
    if !matches!(policy, Scheduler::Idle | Scheduler::Nice(..=-1 | 1..)) {
        return None;
    }
    subject.observations().find_map(|observed| {
        let mut groups: BTreeMap<&str, BTreeSet<u64>> = BTreeMap::new();
        for rank in &observed.ranks {
            groups.entry(&rank.host).or_default().extend(rank.autogroup);
        }
        let (host, groups) = groups.into_iter().find(|(_, groups)| groups.len() > 1)?;
        Some(Symptom {
            severity: groups.len() as f64,
            round: None,
            text: format!(
                "the ranks on {host} were in {} autogroups, since the launcher gives each a session. Linux shares \
                 a CPU evenly between such groups, so scheduler {policy} gave nothing away to other processes.",
                groups.len()
            ),
            next_step: "Run `sysctl kernel.sched_autogroup_enabled=0` as root, or use Open MPI, whose ranks share a session.",
        })
    })
}

/// One stop of some milliseconds spoils a launch, so any counts.
pub fn throttled(subject: &Subject) -> Option<Symptom> {
    subject.recurring(0.0, |observed| {
        let hosts = observed.hosts.iter().filter_map(|host| Some((host, host.throttled_time?)));
        let (host, time) = hosts.filter(|(_, time)| *time > 0.0).max_by(|a, b| a.1.total_cmp(&b.1))?;
        let quota = subject.header.hosts.iter().find(|known| known.name == host.name).and_then(|known| known.cpu_quota());
        Some(Symptom {
            severity: time / host.wall_time,
            round: None,
            text: format!(
                "the control group on {} used up its quota{}, and its CPUs were stopped for {} in all during {} of measuring.",
                host.name,
                quota.map_or(String::new(), |cpus| format!(" of {} CPUs", number(cpus))),
                duration(time),
                duration(host.wall_time)
            ),
            next_step: "Give the container a CPU for each rank and thread, or a set of CPUs in place of a quota (`--cpuset-cpus`).",
        })
    })
}
