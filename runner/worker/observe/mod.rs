//! Gathering evidence of how a launch really ran.
//!
//! Counters are read before the first size and after the last, and the tests that send messages come
//! after that. A kernel's own bytes are counted after each size's last sample. So no evidence can move a
//! measurement.

mod collectives;
mod counts;
mod host;
mod lanes;
mod layers;
mod operation;
mod rdma;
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
use crate::base::machine::Scheduler;
use crate::base::system::{self, Unobserved};
use crate::model::protocol::{Job, Observe, Record};
use crate::model::{
    Call, HostUsage, LoadedLibrary, Observation, OperationTraffic, RankUsage, ReadBack,
    ThreadUsage, Traffic, TrafficKind,
};

/// Why fields of an observation are null, by the fields' names.
#[derive(Default, Serialize, Deserialize)]
pub struct Reasons(BTreeMap<String, String>);

impl Reasons {
    /// Returns a field's value, or else notes why it has none.
    pub fn keep<T>(&mut self, field: &str, outcome: Result<T, Unobserved>) -> Option<T> {
        match outcome {
            Ok(value) => Some(value),
            Err(Unobserved(reason)) => {
                self.add(field, reason);
                None
            }
        }
    }

    /// Notes why a field has no value.
    pub fn add(&mut self, field: &str, reason: impl Into<String>) {
        self.0.insert(field.to_owned(), reason.into());
    }
}

/// Rounds to the microsecond, which keeps records short.
fn trimmed(seconds: f64) -> f64 {
    (seconds * 1e6).round() / 1e6
}

/// What one rank sends to rank 0.
#[derive(Serialize, Deserialize)]
struct RankReport {
    usage: RankUsage,
    cpu_time: f64,
    /// Only a host's first rank has this.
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
    /// Whether the rank is an existing program, and not the worker with a kernel.
    pub is_program: bool,
    pub threads: Vec<ThreadUsage>,
    pub cpu_time: f64,
    /// Only a host's first rank has this.
    pub host: Option<HostUsage>,
    pub reasons: Reasons,
    pub profile: Option<Profile>,
    /// The bytes that a program received over TCP.
    pub tcp_received: Option<u64>,
    /// The bytes around a kernel's calls. It is empty for a program, whose calls cannot be repeated.
    pub operations: Operations,
}

/// The profile of one rank of a program.
pub struct Profile {
    /// The seconds in MPI calls.
    pub mpi_time: f64,
    /// The seconds outside MPI calls.
    pub outside_time: f64,
    pub calls: Vec<Call>,
}

/// The counters that run while a kernel is measured.
pub struct Watch {
    observe: Observe,
    host: Option<HostWatch>,
    tracker: Option<Tracker>,
    cpu_time: f64,
}

impl Watch {
    /// Starts the counters that the job asks for. Collective over the world.
    pub fn begin(rank: &Rank, session: &mut Session, job: &Job) -> Watch {
        let observe = job.observe;
        let watched = observe.evidence || observe.system || observe.timeline;
        if observe.evidence && session.kernel.info.traffic != TrafficKind::None {
            session.operations = Some(Operations::default());
        }
        if watched {
            session.pool.on_all(|thread| thread.watch.prepare());
        }
        rank.world.barrier();
        let host = if watched && rank.host.rank == 0 {
            Some(HostWatch::begin(observe.system))
        } else {
            None
        };
        let tracker = if observe.timeline {
            Some(Tracker::start(rank, session))
        } else {
            None
        };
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

    /// Stops the counters, runs the tests, and has rank 0 emit what all ranks saw. Collective over the world.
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
        // The code below may spin, which a real-time rank must not do. An ordinary user cannot leave the
        // policy `idle`, and does not need to, so an error is ignored.
        let _ = system::set_policy(Scheduler::Other);
        if let Some(timelines) = timelines {
            rank.world.collect(timelines, |timelines| {
                for timeline in timelines {
                    emit(&Record::Timeline(timeline));
                }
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
            is_program: false,
            threads,
            cpu_time,
            host,
            reasons,
            profile: None,
            tcp_received: None,
            operations,
        };
        let mut observed = gather(rank, observe, counted);
        // On one host, or with one rank on each, the kernel's own calls have shown which transport they take.
        let hosts = BTreeSet::from_iter(&rank.host_of).len();
        if 1 < hosts && hosts < rank.world.size {
            test_collectives(rank, &mut observed);
        }
        if let Some(observed) = observed {
            emit(&Record::Observed(Box::new(observed)));
        }
    }
}

/// Runs the tests that send messages, and gives rank 0 what all ranks saw. It serves kernels and programs alike.
pub fn gather(rank: &Rank, observe: Observe, counted: Counted) -> Option<Observation> {
    let Counted {
        is_program,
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
        buffer_nodes: reasons
            .keep("buffer_nodes", super::memory::buffer_nodes())
            .flatten(),
        memory_policy: reasons.keep("memory_policy", system::memory_policy()),
        memory_nodes: reasons.keep("memory_nodes", system::allowed_nodes()),
        yields: None,
        tcp_received,
        mpi_time: profile.as_ref().map(|profile| trimmed(profile.mpi_time)),
        outside_time: profile
            .as_ref()
            .map(|profile| trimmed(profile.outside_time)),
    };
    let mut traffic = Vec::new();
    if observe.evidence {
        traffic = traffic::count(rank, is_program, &mut reasons);
        usage.yields = yields::count(rank.world, &mut reasons);
    }
    if let Some(fault) = operations.fault {
        reasons.add("operations", fault.0);
    }
    let files = reasons.keep("layers", system::loaded_files());
    let layers = files.as_deref().map(layers::in_use);
    let layer_versions = match &files {
        Some(files) if rank.world.rank == 0 => layers::versions(files),
        _ => BTreeMap::new(),
    };
    let calls = profile.map(|profile| profile.calls).unwrap_or_default();
    // This comes last, since asking Open MPI loads all its components.
    let read_back = read_back::read(&rank.asked);
    let mine = RankReport {
        usage,
        cpu_time,
        host,
        library: library::loaded(),
        layers,
        layer_versions,
        traffic,
        operations: operations.sizes,
        calls,
        read_back,
        reasons,
    };
    combine_on_rank_zero(rank, mine)
}

/// Collects the reports of all ranks. Only rank 0 gets the observation.
fn combine_on_rank_zero(rank: &Rank, mine: RankReport) -> Option<Observation> {
    let mut all = Vec::new();
    rank.world.collect(mine, |report| all.push(report));
    if rank.world.rank == 0 {
        Some(combine(all))
    } else {
        None
    }
}

/// The layers that every rank uses, or `None` if any rank could not tell.
fn common_layers(all: &[RankReport]) -> Option<Vec<String>> {
    let (first, others) = all.split_first()?;
    let mut common = first.layers.clone()?;
    for report in others {
        common = &common & report.layers.as_ref()?;
    }
    Some(Vec::from_iter(common))
}

/// Makes one observation of the reports of all ranks.
fn combine(all: Vec<RankReport>) -> Observation {
    let mut observed = Observation {
        layers: common_layers(&all),
        ..Observation::default()
    };
    let mut cpu_times = BTreeMap::<String, f64>::new();
    for report in all {
        observed.layer_versions.extend(report.layer_versions);
        operation::add(&mut observed.operations, report.operations);
        *cpu_times.entry(report.usage.host.clone()).or_default() += report.cpu_time;
        observed.ranks.push(report.usage);
        observed.hosts.extend(report.host);
        observed.read_back.merge(report.read_back);
        if !observed.libraries.contains(&report.library) {
            observed.libraries.push(report.library);
        }
        for part in report.traffic {
            traffic::add(&mut observed.traffic, part);
        }
        observed.unobserved.extend(report.reasons.0);
        for call in report.calls {
            call.add_to(&mut observed.calls);
        }
    }
    for host in &mut observed.hosts {
        let load = host.load.map_or(0.0, |load| load.cpu_time);
        host.own_time = cpu_times.get(&host.name).map(|ranks| trimmed(ranks + load));
        match host::other_load(host) {
            Ok(load) => host.other_load = Some(load),
            Err(Unobserved(reason)) => {
                observed.unobserved.insert("other_load".to_owned(), reason);
            }
        }
    }
    observed
}
