//! Rules on how the ranks shared the CPUs of their hosts.

use std::collections::{BTreeMap, BTreeSet};

use super::{Subject, Symptom, worst};
use crate::base::machine::{IDLE_TICK, cpu_list};
use crate::base::text::units::{abbreviated_list, number, percent, plural};
use crate::model::{Affinity, Header, HostUsage, Observation, ThreadUsage, Timing};

/// A thread that waited for a CPU for this share of its time was really held up.
const HELD_UP_SHARE: f64 = 0.2;
/// A thread that waited for less than this share of its time, and seldom migrated, needs no closer look.
const CALM_SHARE: f64 = 0.1;
/// A delay below this many seconds may be only the launcher passing a record on.
const MIN_DELAY: f64 = 0.02;
/// The CPU shares of two threads are uneven if they differ by this much.
const MIN_SHARE_GAP: f64 = 0.25;
/// A thread migrates frequently if it does so this often in a launch, and at [`MIN_MIGRATIONS_PER_SECOND`].
const MIN_MIGRATIONS: u64 = 10;
const MIN_MIGRATIONS_PER_SECOND: f64 = 20.0;

/// A thread that wanted a CPU for most of a launch.
#[derive(Clone, Copy)]
struct ActiveThread<'a> {
    rank: usize,
    usage: &'a ThreadUsage,
}

/// The share of its time for which a thread was ready to run but had no CPU. It is 0 if that is not known.
fn wait_share(thread: &ThreadUsage) -> f64 {
    match thread.wait_time {
        Some(wait) if thread.wall_time > 0.0 => (wait / thread.wall_time).min(1.0),
        _ => 0.0,
    }
}

fn mean_wait_share(threads: &[ActiveThread]) -> f64 {
    let total: f64 = threads.iter().map(|thread| wait_share(thread.usage)).sum();
    total / threads.len() as f64
}

fn distinct_ranks(threads: &[ActiveThread]) -> BTreeSet<usize> {
    threads.iter().map(|thread| thread.rank).collect()
}

/// Whether a thread wanted a CPU for most of the time. A parked thread does not, and neither does one that only wakes
/// to look for a message, however long it then waits for a CPU.
fn is_active(thread: &ThreadUsage) -> bool {
    /// A thread that only polls runs for fewer seconds than this between two sleeps.
    const MAX_POLL_TIME: f64 = 100e-6;
    const MAX_POLLING_SHARE: f64 = 0.2;
    const MIN_ACTIVE_SHARE: f64 = 0.5;
    let cpu_share = thread.cpu_share();
    let sleeps = thread.voluntary_switches.unwrap_or(0) as f64;
    let only_polls = cpu_share.is_none_or(|share| share < MAX_POLLING_SHARE)
        && thread
            .cpu_time
            .is_none_or(|time| time < sleeps * MAX_POLL_TIME);
    !only_polls && cpu_share.unwrap_or(0.0) + wait_share(thread) >= MIN_ACTIVE_SHARE
}

fn is_calm(thread: &ThreadUsage) -> bool {
    thread.wait_time.is_some()
        && wait_share(thread) < CALM_SHARE
        && thread.migrations.is_none_or(|count| count < MIN_MIGRATIONS)
}

/// Applies a rule to each host of a launch with its active threads, and returns the worst symptom.
fn worst_on_any_host(
    observed: &Observation,
    rule: impl Fn(&HostUsage, &[ActiveThread]) -> Option<Symptom>,
) -> Option<Symptom> {
    // This only saves time: most launches are calm, and a run may have a hundred thousand.
    if observed.threads().all(is_calm) {
        return None;
    }
    let mut by_host: BTreeMap<&str, Vec<ActiveThread>> = BTreeMap::new();
    for (rank, rank_usage) in observed.ranks.iter().enumerate() {
        let active = by_host.entry(&rank_usage.host).or_default();
        for usage in &rank_usage.threads {
            if is_active(usage) {
                active.push(ActiveThread { rank, usage });
            }
        }
    }
    let mut symptoms = Vec::new();
    for host in &observed.hosts {
        if let Some(threads) = by_host.get(host.name.as_str()) {
            symptoms.extend(rule(host, threads));
        }
    }
    worst(symptoms)
}

/// Finds threads that waited for one CPU while another CPU was free.
pub fn shared_core(subject: &Subject) -> Option<Symptom> {
    // With these affinities, the user asked for ranks to share cores.
    if matches!(
        subject.settings.affinity,
        Affinity::Packed | Affinity::Cpus(_)
    ) {
        return None;
    }
    subject.recurring(0.25, |observed| {
        worst_on_any_host(observed, |host, threads| {
            shared_core_on(subject.header, host, threads)
        })
    })
}

fn shared_core_on(header: &Header, host: &HostUsage, threads: &[ActiveThread]) -> Option<Symptom> {
    let (shared_cpu, waiting) = most_contended_cpu(threads)?;
    let (free_cpu, idle_time) = idlest_free_cpu(header, host, threads, shared_cpu)?;
    let wait = mean_wait_share(&waiting);
    let ranks = distinct_ranks(&waiting);
    let who = if ranks.len() > 1 {
        "ranks"
    } else {
        "the threads of rank"
    };
    let state = if is_plainly_idle(host, idle_time) {
        let idle_share = (idle_time / host.wall_time).min(1.0);
        format!("was idle for {} of the time", percent(idle_share))
    } else {
        "had no rank".to_owned()
    };
    Some(Symptom {
        severity: wait * host.wall_time,
        round: None,
        text: format!(
            "{who} {} shared CPU {shared_cpu} of {}, each waiting for it {} of the time, while CPU {free_cpu} {state}.",
            abbreviated_list(ranks.iter().map(|rank| rank.to_string())),
            host.name,
            percent(wait)
        ),
        next_step: "Set affinity = \"core\", and look for a taskset or a wrapper that confines the launcher.",
    })
}

/// The CPU on which the most threads were held up, with those threads. Returns None unless there are at least two.
fn most_contended_cpu<'a>(threads: &[ActiveThread<'a>]) -> Option<(u32, Vec<ActiveThread<'a>>)> {
    let mut waiting_by_cpu: BTreeMap<u32, Vec<ActiveThread>> = BTreeMap::new();
    for thread in threads {
        if wait_share(thread.usage) >= HELD_UP_SHARE {
            for &cpu in thread.usage.cpus_used.iter().flatten() {
                waiting_by_cpu.entry(cpu).or_default().push(*thread);
            }
        }
    }
    waiting_by_cpu
        .into_iter()
        .filter(|(_, waiting)| waiting.len() > 1)
        .max_by_key(|(_, waiting)| waiting.len())
}

/// Of the free CPUs that the run could use besides `shared_cpu`, the one that was idle longest, with its idle time.
fn idlest_free_cpu(
    header: &Header,
    host: &HostUsage,
    threads: &[ActiveThread],
    shared_cpu: u32,
) -> Option<(u32, f64)> {
    let host_info = header.hosts.iter().find(|info| info.name == host.name);
    let mut free = Vec::new();
    for usage in &host.cpus {
        let is_available =
            host_info.is_none_or(|info| info.topology.cpus.iter().any(|cpu| cpu.id == usage.cpu));
        if usage.cpu != shared_cpu
            && is_available
            && let Some(idle_time) = usage.idle_time
            && is_free(host, threads, usage.cpu, idle_time)
        {
            free.push((usage.cpu, idle_time));
        }
    }
    free.into_iter().max_by(|(_, a), (_, b)| a.total_cmp(b))
}

/// Whether a CPU could have taken a waiting thread.
///
/// The idle counter is coarse. Where it shows nothing, a CPU is still free if no rank was allowed on it, or if none
/// ran there and the launch was too short for the counter to show that it was busy.
fn is_free(host: &HostUsage, threads: &[ActiveThread], cpu: u32, idle_time: f64) -> bool {
    if is_plainly_idle(host, idle_time) {
        return true;
    }
    let was_allowed = threads.iter().any(|thread| lists(&thread.usage.cpus, cpu));
    if !was_allowed {
        return true;
    }
    let is_too_short = host.wall_time < 5.0 * IDLE_TICK;
    is_too_short
        && !threads
            .iter()
            .any(|thread| lists(&thread.usage.cpus_used, cpu))
}

/// Whether a CPU was idle long enough to matter, even if its counter is off by two ticks.
fn is_plainly_idle(host: &HostUsage, idle_time: f64) -> bool {
    idle_time >= HELD_UP_SHARE * host.wall_time + 2.0 * IDLE_TICK
}

/// Whether a set of CPUs is known and holds this one.
fn lists(cpus: &Option<Vec<u32>>, cpu: u32) -> bool {
    cpus.as_ref().is_some_and(|cpus| cpus.contains(&cpu))
}

/// Finds more active threads than CPUs under an MPI that spins while it waits.
pub fn too_few_cores(subject: &Subject) -> Option<Symptom> {
    // A kernel that times itself and has no message sizes only computes, and waits in its own way if at all.
    let kernel = subject.header.kernel_of(subject.cell)?;
    if kernel.timing == Timing::SelfTimed && kernel.default_sizes.is_none() {
        return None;
    }
    subject.recurring(0.5, |observed| {
        let most_yields = observed.ranks.iter().filter_map(|rank| rank.yields).max();
        if most_yields != Some(0) {
            return None;
        }
        worst_on_any_host(observed, too_few_cores_on)
    })
}

fn too_few_cores_on(host: &HostUsage, threads: &[ActiveThread]) -> Option<Symptom> {
    let mut cpus: BTreeSet<u32> = BTreeSet::new();
    for thread in threads {
        cpus.extend(thread.usage.cpus.as_ref()?);
    }
    let ranks = distinct_ranks(threads).len();
    if ranks < 2 || threads.len() <= cpus.len() {
        return None;
    }
    let who = if ranks == threads.len() {
        plural(ranks, "rank")
    } else {
        plural(threads.len(), "thread")
    };
    let wait = mean_wait_share(threads);
    Some(Symptom {
        severity: wait,
        round: None,
        text: format!(
            "{who} on {} had {} ({}), and their MPI spins while it waits, so a message can cost a whole \
             time slice. On average they waited for a CPU {} of the time.",
            host.name,
            plural(cpus.len(), "CPU"),
            cpu_list(cpus.iter().copied()),
            percent(wait)
        ),
        next_step: "Set wait = \"yield\" if the MPI offers it, or give each rank a core.",
    })
}

/// Finds threads on one host that got very different shares of a CPU.
pub fn uneven_shares(subject: &Subject) -> Option<Symptom> {
    subject.recurring(0.5, |observed| {
        worst_on_any_host(observed, uneven_shares_on)
    })
}

fn uneven_shares_on(host: &HostUsage, threads: &[ActiveThread]) -> Option<Symptom> {
    let mut shares = Vec::new();
    for thread in threads {
        if let Some(share) = granted_share(thread.usage) {
            shares.push((thread.rank, share));
        }
    }
    let &(loser, least) = shares.iter().min_by(|(_, a), (_, b)| a.total_cmp(b))?;
    let &(winner, most) = shares.iter().max_by(|(_, a), (_, b)| a.total_cmp(b))?;
    let gap = most - least;
    let is_uneven = gap >= MIN_SHARE_GAP && gap * host.wall_time >= MIN_DELAY;
    if !is_uneven {
        return None;
    }
    Some(Symptom {
        severity: gap,
        round: None,
        text: format!(
            "CPU shares on {} ran from {} (rank {loser}) to {} (rank {winner}).",
            host.name,
            percent(least),
            percent(most)
        ),
        next_step: "Give each rank a core of its own; `export --level thread` shows who waited.",
    })
}

/// The share that a thread ran of the time for which it wanted a CPU. Sleeping by choice does not count.
fn granted_share(thread: &ThreadUsage) -> Option<f64> {
    let cpu_time = thread.cpu_time?;
    Some(cpu_time / (cpu_time + thread.wait_time?))
}

/// Finds a thread that often moved from one CPU to another.
pub fn migration(subject: &Subject) -> Option<Symptom> {
    subject.recurring(0.5, |observed| worst_on_any_host(observed, migration_on))
}

fn migration_on(host: &HostUsage, threads: &[ActiveThread]) -> Option<Symptom> {
    let thread = threads
        .iter()
        .max_by_key(|thread| thread.usage.migrations)?;
    let migrations = thread.usage.migrations?;
    let rate = migrations as f64 / thread.usage.wall_time;
    let is_frequent = migrations >= MIN_MIGRATIONS && rate >= MIN_MIGRATIONS_PER_SECOND;
    if !is_frequent {
        return None;
    }
    Some(Symptom {
        severity: rate,
        round: None,
        text: format!(
            "rank {} on {} moved to another CPU {migrations} times ({} a second), leaving its cache behind.",
            thread.rank,
            host.name,
            number(rate.round())
        ),
        next_step: "Bind the ranks with affinity = \"core\" or \"spread\"; measure.timeline = true shows the moves.",
    })
}
