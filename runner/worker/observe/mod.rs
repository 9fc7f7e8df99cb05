//! Gathering evidence. Counters are read before the first size and after the last, and the tests that
//! send messages come after that. A kernel's own bytes are counted after each size's last sample. So none
//! of it can move a measurement.

mod collectives;
mod host;
mod layers;
mod operation;
pub mod read_back;
mod thread;
mod timeline;
pub mod trace;
mod traffic;
mod yields;

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

pub use self::collectives::test_collectives;
pub use self::host::HostWatch;
pub use self::operation::{Meter, Operations};
pub use self::thread::ThreadWatch;
use self::timeline::Tracker;
pub use self::yields::{counted_yield, redirect_yields};
use super::library;
use super::measure::Session;
use super::output::emit;
use super::rank::Rank;
use crate::model::{
    Call, HostUsage, LoadedLibrary, Observation, OperationTraffic, RankUsage, ReadBack, Scheduler,
    ThreadUsage, Traffic, TrafficKind,
};
use crate::protocol::{Job, Observe, Record};
use crate::system;

/// Why fields are null, by their names.
#[derive(Default, Serialize, Deserialize)]
pub struct Reasons(BTreeMap<String, String>);

impl Reasons {
    pub fn keep<T>(&mut self, field: &str, outcome: Result<T, String>) -> Option<T> {
        outcome
            .map_err(|reason| self.0.insert(field.to_owned(), reason))
            .ok()
    }
}

/// To the microsecond, which keeps records short.
fn trimmed(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

/// What one rank sends to rank 0.
#[derive(Serialize, Deserialize)]
struct RankReport {
    usage: RankUsage,
    cpu_time: f64,
    /// From a host's first rank.
    host: Option<HostUsage>,
    library: LoadedLibrary,
    layers: Option<BTreeSet<String>>,
    layer_versions: BTreeMap<String, String>,
    traffic: Vec<Traffic>,
    calls: Vec<Call>,
    operations: Vec<OperationTraffic>,
    read_back: ReadBack,
    reasons: Reasons,
}

/// What a rank counted while it measured.
pub struct Counted {
    pub threads: Vec<ThreadUsage>,
    pub cpu_time: f64,
    /// On a host's first rank.
    pub host: Option<HostUsage>,
    pub reasons: Reasons,
    /// A program's seconds in MPI and outside it, and its calls.
    pub profile: Option<(f64, f64, Vec<Call>)>,
    pub tcp_received: Option<u64>,
    /// A kernel's. A program's calls cannot be repeated.
    pub operations: Operations,
}

/// The counting that goes on around the measuring.
pub struct Watch {
    observe: Observe,
    host: Option<HostWatch>,
    tracker: Option<Tracker>,
    cpu_time: f64,
}

impl Watch {
    pub fn begin(rank: &Rank, session: &mut Session, job: &Job) -> Watch {
        let (observe, first) = (job.observe, rank.host.rank == 0);
        let watched = observe.evidence || observe.system || observe.timeline;
        if observe.evidence && session.kernel.info.traffic != TrafficKind::None {
            session.operations = Some(Operations::default());
        }
        if watched {
            session.pool.on_all(|thread| thread.watch.prepare());
        }
        rank.world.barrier();
        let host = (first && watched).then(|| HostWatch::begin(observe.system));
        let tracker = observe.timeline.then(|| Tracker::start(rank, session));
        let cpu_time = system::process_cpu_time();
        if watched {
            session.pool.on_all(|thread| thread.watch.begin());
        }
        Watch {
            observe,
            host,
            tracker,
            cpu_time,
        }
    }

    pub fn report(self, rank: &Rank, session: &mut Session) {
        let Watch {
            observe,
            host,
            tracker,
            cpu_time,
        } = self;
        let mut reasons = Reasons::default();
        session.pool.on_all(|thread| thread.watch.end());
        let cpu_time = system::process_cpu_time() - cpu_time;
        let host = host.map(|host| host.end(&mut reasons));
        let timelines = tracker.map(|tracker| tracker.stop(rank, &mut reasons));
        let load = rank.stop_load();
        // What follows may spin, which a real-time rank must not. A user cannot leave `idle`, and need not.
        let _ = system::set_policy(Scheduler::Other);
        if let Some(timelines) = timelines {
            rank.world.collect(timelines, |timelines| {
                timelines
                    .into_iter()
                    .for_each(|line| emit(&Record::Timeline(line)))
            });
        }
        if !observe.evidence && !observe.system {
            return;
        }

        let operations = session.operations.take().unwrap_or_default();
        let threads = session
            .pool
            .each()
            .map(|mut thread| thread.watch.usage(&mut reasons))
            .collect();
        let host = host.map(|host| HostUsage { load, ..host });
        let counted = Counted {
            threads,
            cpu_time,
            host,
            reasons,
            profile: None,
            tcp_received: None,
            operations,
        };
        let mut observed = gather(rank, observe, counted);
        // On one host, or with one rank on each, the kernel's own calls have shown their way.
        let hosts = BTreeSet::from_iter(&rank.host_of).len();
        if 1 < hosts && hosts < rank.world.size {
            test_collectives(rank, &mut observed);
        }
        if let Some(observed) = observed {
            emit(&Record::Observed(Box::new(observed)));
        }
    }
}

/// Does the tests that send messages, and gives rank 0 what all ranks saw. For kernels and programs alike.
pub fn gather(rank: &Rank, observe: Observe, counted: Counted) -> Option<Observation> {
    let Counted {
        threads,
        cpu_time,
        host,
        mut reasons,
        profile,
        tcp_received,
        operations,
    } = counted;
    let mut usage = RankUsage {
        threads,
        host: system::host_name(),
        thread_level: Some(rank.thread_level),
        peak_memory: reasons.keep("peak_memory", system::peak_memory()),
        autogroup: system::autogroup(),
        buffers: super::memory::places(),
        yields: None,
        tcp_received,
        mpi_time: profile.as_ref().map(|(inside, ..)| trimmed(*inside)),
        outside_time: profile.as_ref().map(|(_, outside, _)| trimmed(*outside)),
    };
    let mut traffic = Vec::new();
    if observe.evidence {
        traffic = traffic::count(rank, &mut reasons);
        usage.yields = yields::count(rank.world, &mut reasons);
    }
    let Operations {
        sizes: operations,
        fault,
    } = operations;
    reasons.keep("operations", fault.map_or(Ok(()), Err));
    let files = reasons.keep("layers", system::loaded_files());
    let layers = files.as_deref().map(layers::in_use);
    let layer_versions =
        layers::versions(&files.filter(|_| rank.world.rank == 0).unwrap_or_default());
    let calls = profile.map(|(.., calls)| calls).unwrap_or_default();
    // Last, since asking Open MPI loads all its components.
    let read_back = read_back::read(&rank.asked);
    let mine = RankReport {
        usage,
        cpu_time,
        host,
        library: library::loaded(),
        layers,
        layer_versions,
        traffic,
        operations,
        calls,
        read_back,
        reasons,
    };
    let mut all = Vec::new();
    rank.world.collect(mine, |report| all.push(report));
    (rank.world.rank == 0).then(|| combine(all))
}

fn combine(all: Vec<RankReport>) -> Observation {
    let mut observed = Observation::default();
    let mut cpu_times = BTreeMap::<String, f64>::new();
    let common = all
        .iter()
        .map(|report| report.layers.clone())
        .reduce(|a, b| Some(&a? & &b?));
    observed.layers = common.flatten().map(Vec::from_iter);
    for RankReport {
        usage,
        cpu_time,
        host,
        library,
        layer_versions,
        traffic,
        operations,
        calls,
        read_back,
        reasons,
        ..
    } in all
    {
        observed.layer_versions.extend(layer_versions);
        operation::add(&mut observed.operations, operations);
        *cpu_times.entry(usage.host.clone()).or_default() += cpu_time;
        observed.ranks.push(usage);
        observed.hosts.extend(host);
        observed.read_back.merge(read_back);
        if !observed.libraries.contains(&library) {
            observed.libraries.push(library);
        }
        traffic
            .into_iter()
            .for_each(|part| traffic::add(&mut observed.traffic, part));
        observed.unobserved.extend(reasons.0);
        calls
            .into_iter()
            .for_each(|call| call.add_to(&mut observed.calls));
    }
    for host in &mut observed.hosts {
        let load = host.load.map_or(0.0, |load| load.cpu_time);
        host.own_time = cpu_times.get(&host.name).map(|ranks| trimmed(ranks + load));
        match host::other_load(host) {
            Ok(load) => host.other_load = Some(load),
            Err(reason) => _ = observed.unobserved.insert("other_load".to_owned(), reason),
        }
    }
    observed
}
