//! How the ranks got along on the CPUs.

use std::collections::{BTreeMap, BTreeSet};

use super::{Subject, Symptom};
use crate::model::{Affinity, HostUsage, IDLE_TICK, Observation, ThreadUsage, Timing, cpu_list};
use crate::text::units::{number, percent, plural, some_of};

/// A thread that stood in line for this share of its time was really held up.
const HELD_UP: f64 = 0.2;
/// A delay below this, in seconds, may be the launcher passing a record on.
const BLIP: f64 = 0.02;
const MANY_MOVES: u64 = 10;

fn waited(thread: &ThreadUsage) -> f64 {
    thread
        .wait_time
        .filter(|_| thread.wall_time > 0.0)
        .map_or(0.0, |wait| (wait / thread.wall_time).min(1.0))
}

/// Whether it wanted a CPU for most of the time. A thread that is parked does not, and neither does one
/// that only wakes to look for a message, however long it then stands in line.
fn is_eager(thread: &ThreadUsage) -> bool {
    const POLL: f64 = 100e-6;
    let sleeps = thread.voluntary_switches.unwrap_or(0) as f64;
    let only_polls = thread.cpu_share() < Some(0.2) && thread.cpu_time < Some(sleeps * POLL);
    !only_polls && thread.cpu_share().unwrap_or(0.0) + waited(thread) >= 0.5
}

/// The worst that `look` sees on any host.
fn on_any_host(
    observed: &Observation,
    look: impl Fn(&HostUsage, &[(usize, &ThreadUsage)]) -> Option<Symptom>,
) -> Option<Symptom> {
    // Most launches are calm, and a run may have a hundred thousand.
    let is_calm = |thread: &ThreadUsage| {
        thread.wait_time.is_some() && waited(thread) < 0.1 && thread.migrations < Some(MANY_MOVES)
    };
    if observed.threads().all(is_calm) {
        return None;
    }
    let mut by_host: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for (index, rank) in observed.ranks.iter().enumerate() {
        let eager = rank.threads.iter().filter(|thread| is_eager(thread));
        by_host
            .entry(&rank.host)
            .or_default()
            .extend(eager.map(|thread| (index, thread)));
    }
    let seen = observed
        .hosts
        .iter()
        .filter_map(|host| look(host, by_host.get(host.name.as_str())?));
    seen.max_by(|a, b| a.severity.total_cmp(&b.severity))
}

pub fn shared_core(subject: &Subject) -> Option<Symptom> {
    // These ask for it.
    if matches!(
        subject.settings.affinity,
        Affinity::Packed | Affinity::Cpus(_)
    ) {
        return None;
    }
    let look = |host: &HostUsage, threads: &[(usize, &ThreadUsage)]| {
        let mut queues: BTreeMap<u32, Vec<(usize, f64)>> = BTreeMap::new();
        for (rank, thread) in threads
            .iter()
            .filter(|(_, thread)| waited(thread) >= HELD_UP)
        {
            for &cpu in thread.cpus_used.iter().flatten() {
                queues.entry(cpu).or_default().push((*rank, waited(thread)));
            }
        }
        let (cpu, queue) = queues
            .into_iter()
            .filter(|(_, queue)| queue.len() > 1)
            .max_by_key(|(_, queue)| queue.len())?;
        let offered = subject
            .header
            .hosts
            .iter()
            .find(|known| known.name == host.name);
        let is_offered = |id: u32| {
            offered.is_none_or(|known| known.topology.cpus.iter().any(|cpu| cpu.id == id))
        };
        let in_any = |cpus: fn(&ThreadUsage) -> &Option<Vec<u32>>, id: u32| {
            threads
                .iter()
                .any(|(_, thread)| cpus(thread).iter().flatten().any(|&listed| listed == id))
        };
        // The idle counter is coarse. Without it, a CPU is free if no rank was let onto it, or if none
        // went there and the launch was too short to show that it was busy.
        let (plainly_idle, too_short) = (
            HELD_UP * host.wall_time + 2.0 * IDLE_TICK,
            host.wall_time < 5.0 * IDLE_TICK,
        );
        let is_free = |&(id, idle): &(u32, f64)| {
            idle >= plainly_idle
                || !in_any(|thread| &thread.cpus, id)
                || too_short && !in_any(|thread| &thread.cpus_used, id)
        };
        let others = host
            .cpus
            .iter()
            .filter(|other| other.cpu != cpu && is_offered(other.cpu));
        let free = others
            .filter_map(|other| Some((other.cpu, other.idle_time?)))
            .filter(is_free);
        let (free, idle) = free.max_by(|a, b| a.1.total_cmp(&b.1))?;

        let wait = queue.iter().map(|(_, wait)| wait).sum::<f64>() / queue.len() as f64;
        let ranks = BTreeSet::from_iter(queue.iter().map(|(rank, _)| rank));
        let who = if ranks.len() > 1 {
            "ranks"
        } else {
            "the threads of rank"
        };
        let state = match idle >= plainly_idle {
            true => format!(
                "was idle for {} of the time",
                percent((idle / host.wall_time).min(1.0))
            ),
            false => "had no rank".to_owned(),
        };
        Some(Symptom {
            severity: wait * host.wall_time,
            round: None,
            text: format!(
                "{who} {} shared CPU {cpu} of {}, each waiting for it {} of the time, while CPU {free} {state}.",
                some_of(ranks.iter().map(|rank| rank.to_string())),
                host.name,
                percent(wait)
            ),
            next_step: "Set affinity = \"core\", and look for a taskset or a wrapper that confines the launcher.",
        })
    };
    subject.recurring(0.25, |observed| on_any_host(observed, look))
}

pub fn too_few_cores(subject: &Subject) -> Option<Symptom> {
    // One that times itself and has no message size computes, and waits in its own way if at all.
    let kernel = subject.header.kernel_of(subject.cell)?;
    if kernel.timing == Timing::SelfTimed && kernel.default_sizes.is_none() {
        return None;
    }
    let look = |host: &HostUsage, threads: &[(usize, &ThreadUsage)]| {
        let masks = threads
            .iter()
            .map(|(_, thread)| thread.cpus.as_ref())
            .collect::<Option<Vec<_>>>()?;
        let cpus: BTreeSet<u32> = masks.into_iter().flatten().copied().collect();
        let ranks = BTreeSet::from_iter(threads.iter().map(|(rank, _)| rank)).len();
        let wait = threads
            .iter()
            .map(|(_, thread)| waited(thread))
            .sum::<f64>()
            / threads.len() as f64;
        (ranks > 1 && threads.len() > cpus.len()).then(|| Symptom {
            severity: wait,
            round: None,
            text: format!(
                "{} on {} had {} ({}), and their MPI spins while it waits, so a message can cost a whole \
                 time slice. On average they waited for a CPU {} of the time.",
                if ranks == threads.len() { plural(ranks, "rank") } else { plural(threads.len(), "thread") },
                host.name,
                plural(cpus.len(), "CPU"),
                cpu_list(cpus.iter().copied()),
                percent(wait)
            ),
            next_step: "Set wait = \"yield\" if the MPI offers it, or give each rank a core.",
        })
    };
    let spins = |observed: &Observation| {
        observed.ranks.iter().filter_map(|rank| rank.yields).max() == Some(0)
    };
    subject.recurring(0.5, |observed| {
        if spins(observed) {
            on_any_host(observed, look)
        } else {
            None
        }
    })
}

pub fn uneven_shares(subject: &Subject) -> Option<Symptom> {
    let look = |host: &HostUsage, threads: &[(usize, &ThreadUsage)]| {
        // Of the time that it wanted a CPU, so that sleeping by choice does not count.
        let share =
            |thread: &ThreadUsage| Some(thread.cpu_time? / (thread.cpu_time? + thread.wait_time?));
        let shares = threads
            .iter()
            .filter_map(|(rank, thread)| Some((share(thread)?, *rank)));
        let order = |a: &(f64, usize), b: &(f64, usize)| a.0.total_cmp(&b.0);
        let ((least, loser), (most, winner)) =
            (shares.clone().min_by(order)?, shares.max_by(order)?);
        (most - least >= 0.25 && (most - least) * host.wall_time >= BLIP).then(|| Symptom {
            severity: most - least,
            round: None,
            text: format!(
                "CPU shares on {} ran from {} (rank {loser}) to {} (rank {winner}).",
                host.name,
                percent(least),
                percent(most)
            ),
            next_step: "Give each rank a core of its own; `export --level thread` shows who waited.",
        })
    };
    subject.recurring(0.5, |observed| on_any_host(observed, look))
}

pub fn migration(subject: &Subject) -> Option<Symptom> {
    const PER_SECOND: f64 = 20.0;
    let look = |host: &HostUsage, threads: &[(usize, &ThreadUsage)]| {
        let moves = threads
            .iter()
            .filter_map(|(rank, thread)| Some((thread.migrations?, *rank, thread.wall_time)));
        let (moves, rank, seconds) = moves.max_by_key(|&(moves, ..)| moves)?;
        let rate = moves as f64 / seconds;
        (moves >= MANY_MOVES && rate >= PER_SECOND).then(|| Symptom {
            severity: rate,
            round: None,
            text: format!(
                "rank {rank} on {} moved to another CPU {moves} times ({} a second), leaving its cache behind.",
                host.name,
                number(rate.round())
            ),
            next_step: "Bind the ranks with affinity = \"core\" or \"spread\"; measure.timeline = true shows the moves.",
        })
    };
    subject.recurring(0.5, |observed| on_any_host(observed, look))
}
