//! The labels that say what a rank runs with, and against.

use super::{Claims, Verdict, confirmed, contradicted, unchecked, unobserved};
use crate::model::{Family, LoadedLibrary, Observation, Scheduler, ThreadLevel, Wait};

pub fn library(claims: &Claims, observed: &Observation) -> Verdict {
    let kit = claims.library;
    let version = LoadedLibrary::headline(&kit.version);
    let judge = |loaded: &LoadedLibrary| {
        let other_size = loaded.bytes != kit.bytes && loaded.bytes > 0 && kit.bytes > 0;
        if loaded.version != version || other_size {
            contradicted(format!(
                "loaded {} ({}), not the kit's {} ({version})",
                loaded.path, loaded.version, kit.path
            ))
        } else if loaded.path != kit.path {
            unchecked(format!("loaded {}, which is like the kit's {}", loaded.path, kit.path))
        } else {
            confirmed(&loaded.path)
        }
    };
    let worst = observed.libraries.iter().map(judge).max_by_key(|verdict| verdict.0);
    worst.unwrap_or_else(|| unobserved(observed, "libraries"))
}

pub fn thread_level(claims: &Claims, observed: &Observation) -> Verdict {
    let asked = claims.setting.thread_level;
    let judge = |provided: Option<ThreadLevel>| match provided {
        None => unobserved(observed, "thread_level"),
        Some(level) if level == asked => confirmed(format!("MPI provided {level}")),
        // MPI may give more than was asked for, but `multiple` turns its locks on.
        Some(level) if level > asked && level < ThreadLevel::Multiple => {
            unchecked(format!("MPI provided {level}"))
        }
        Some(level) => contradicted(format!("MPI provided {level}")),
    };
    let worst = observed.ranks.iter().map(|rank| judge(rank.thread_level)).max_by_key(|verdict| verdict.0);
    worst.unwrap_or_else(|| unobserved(observed, "thread_level"))
}

pub fn scheduler(claims: &Claims, observed: &Observation) -> Verdict {
    let asked = claims.setting.scheduler;
    let expected = match asked {
        Scheduler::Fifo(None) => Scheduler::Fifo(Some(1)),
        Scheduler::Rr(None) => Scheduler::Rr(Some(1)),
        Scheduler::Nice(0) => Scheduler::Other,
        _ => asked,
    }
    .to_string();
    let judge = |rank: usize, policy: &Option<String>| match policy {
        None => unobserved(observed, "policy"),
        Some(policy) if *policy == expected => confirmed(policy),
        Some(policy) if asked == Scheduler::Other && policy.starts_with("nice:") => {
            unchecked(format!("the usual policy, but at {policy}, which only root can undo"))
        }
        Some(policy) => contradicted(format!("rank {rank} ran under {policy}")),
    };
    let ranks = observed.ranks.iter().enumerate();
    let verdicts =
        ranks.flat_map(|(index, rank)| rank.threads.iter().map(move |thread| (index, &thread.policy)));
    let worst = verdicts.map(|(rank, policy)| judge(rank, policy)).max_by_key(|verdict| verdict.0);
    worst.unwrap_or_else(|| unobserved(observed, "policy"))
}

pub fn wait(claims: &Claims, observed: &Observation) -> Verdict {
    /// Fewer may come from a lock in a library that otherwise spins.
    const HABIT: u64 = 10;
    const SPUN: &str = "waiting ranks spun";
    const YIELDED: &str = "waiting ranks yielded";
    let Some(most) = observed.ranks.iter().filter_map(|rank| rank.yields).max() else {
        return match (claims.wait, observed.ranks.len()) {
            (Wait::Default, 1) => confirmed("one rank has nobody to wait for"),
            _ => unobserved(observed, "yields"),
        };
    };
    match (claims.wait, most) {
        (Wait::Default | Wait::Spin, 0) => confirmed(SPUN),
        (Wait::Default | Wait::Yield, 1..) => confirmed(YIELDED),
        (Wait::Spin, HABIT..) => contradicted(YIELDED),
        (Wait::Spin, _) => unchecked(format!("a waiting rank yielded, but only {most} times")),
        // Open MPI yields at once; others may first spin for longer than the test waits.
        (Wait::Yield, 0) if claims.library.family == Family::OpenMpi => contradicted(SPUN),
        (Wait::Yield, 0) => unchecked("ranks did not yield in a short wait"),
    }
}

pub fn load(claims: &Claims, observed: &Observation) -> Verdict {
    let asked = claims.setting.load;
    let alive = |host: &crate::model::HostUsage| host.load.map_or(0, |load| load.processes);
    match observed.hosts.iter().find(|host| alive(host) != asked) {
        Some(host) => contradicted(format!("{} load processes ran on {}", alive(host), host.name)),
        None if observed.hosts.is_empty() => unobserved(observed, "load"),
        None if asked == 0 => confirmed("none started"),
        None => {
            let cpu_time: f64 = observed.hosts.iter().filter_map(|host| Some(host.load?.cpu_time)).sum();
            confirmed(format!("{asked} on each host, using {cpu_time:.3} s of CPU in all"))
        }
    }
}
