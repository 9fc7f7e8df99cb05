//! One rank's life: starting MPI, finding the ranks on its host, taking its CPUs, and ending.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use super::comm::{Comm, Plain};
use super::load::Load;
use super::output::{OrFail, emit, fail};
use super::placement::{self, ThreadPlace};
use super::{family, library, safety};
use crate::base::machine::{Scheduler, Topology};
use crate::base::system;
use crate::model::protocol::{RankSetup, Record};
use crate::model::{Affinity, LoadUsage, ReadBack, ThreadLevel, Unavailable, place};
use crate::sdk::Startup;

/// Ranks leave a barrier within this time of each other, even if they share CPUs.
const PAUSE_BEFORE_FINALIZE: std::time::Duration = std::time::Duration::from_millis(20);

/// This process as a rank: its communicators, its host and its CPUs.
pub struct Rank {
    pub world: Comm,
    /// The ranks on this host.
    pub host: Comm,
    /// For each rank, the lowest rank on its host.
    pub host_of: Vec<usize>,
    /// Whether all hosts are known to run on one operating system kernel, as containers on one machine do.
    pub one_kernel: bool,
    pub thread_level: ThreadLevel,
    pub startup: Startup,
    /// For the kernel: one for each thread, and then the one that they share.
    pub kernel_comms: Vec<Comm>,
    /// The place of every thread of every rank, after `place_threads`.
    pub places: Vec<ThreadPlace>,
    /// The settings that it is to report.
    pub asked: ReadBack,
    /// The CPUs that the ranks on this host were given, together.
    allowed: Vec<u32>,
    /// The CPUs that this rank was given.
    given: Vec<u32>,
    topology: Topology,
    /// The competing processes, on a host's first rank.
    load: Cell<Option<Load>>,
}

/// What each rank tells the others about its host.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct HostFacts {
    /// The hash of the host's name.
    name: u64,
    /// The hash of its boot id, or 0 if that is unknown.
    boot: u64,
    /// One more than the highest CPU that the rank was given.
    cpu_limit: u64,
}

// SAFETY: integers of one size.
unsafe impl Plain for HostFacts {}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Rank {
    /// Starts MPI, and finds the ranks on this host.
    pub fn start(setting: &RankSetup) -> Rank {
        let mut topology = system::quick_topology().or_fail();
        if let Affinity::NearNic(_) = setting.affinity {
            topology.nics = system::nics();
        }
        let given =
            system::cpu_mask().unwrap_or_else(|_| topology.cpus.iter().map(|cpu| cpu.id).collect());
        bind_early(setting, &topology.within(&given));
        let memory_before = system::proportional_memory().ok();
        let began = Instant::now();
        let (world, thread_level) = library::initialise(setting.thread_level);
        let seconds = began.elapsed().as_secs_f64();
        let startup = Startup {
            seconds,
            memory_before,
            memory_after: system::proportional_memory().ok(),
        };
        Rank::check_world(&world, setting);
        let rank = Rank::join(world, thread_level, topology, given);
        Rank {
            startup,
            asked: setting.read_back.clone(),
            kernel_comms: (0..=setting.threads.max(1))
                .map(|_| world.duplicate())
                .collect(),
            ..rank
        }
    }

    /// A rank of an existing program, which has its place already. It sleeps while it waits if it may share
    /// its CPU with another rank.
    pub fn of_program(world: Comm) -> Rank {
        let mut rank = Rank::join(
            world.sleeping_if(true),
            library::thread_level(),
            Topology::default(),
            system::cpu_mask().unwrap_or_default(),
        );
        // A launcher takes containers on one machine for separate hosts, and binds a rank of each to the same CPU.
        let are_containers = rank.one_kernel && rank.host.size < world.size;
        rank.world.sleeping_wait = world.sleeping_wait || are_containers;
        rank.host.sleeping_wait = rank.world.sleeping_wait;
        rank
    }

    /// Ends the rank unless the world has the size that was asked for. Rank 0 then reports the start.
    pub fn check_world(world: &Comm, setting: &RankSetup) {
        if world.size != setting.ranks as usize {
            let cause = match world.size {
                1 => format!(
                    "; is the launcher another MPI's? This kit is for {}",
                    family::FAMILY
                ),
                _ => String::new(),
            };
            fail(format!(
                "MPI_COMM_WORLD has size {}, not {}{cause}",
                world.size, setting.ranks
            ));
        }
        if world.rank == 0 {
            emit(&Record::Started {
                ranks: setting.ranks,
            });
        }
    }

    /// Learns from all ranks which share this host, and which CPUs those were given together.
    fn join(world: Comm, thread_level: ThreadLevel, topology: Topology, given: Vec<u32>) -> Rank {
        let boot = system::boot_id().map_or(0, hash);
        let mine = HostFacts {
            name: hash(system::host_name()),
            boot,
            cpu_limit: given.last().map_or(0, |&last| u64::from(last) + 1),
        };
        let everyone = world.all_gather(&[mine]);
        let mut lowest = BTreeMap::new();
        let mut host_of = Vec::new();
        for (rank, facts) in everyone.iter().enumerate() {
            host_of.push(*lowest.entry(facts.name).or_insert(rank));
        }
        let host = if lowest.len() == 1 {
            world
        } else {
            world.split(host_of[world.rank])
        };
        let cpus = everyone
            .iter()
            .map(|facts| facts.cpu_limit as u32)
            .max()
            .unwrap_or(0);
        let is_given: Vec<u8> = (0..cpus)
            .map(|cpu| u8::from(given.contains(&cpu)))
            .collect();
        let usable = host.max(&is_given);
        Rank {
            one_kernel: boot != 0 && everyone.iter().all(|facts| facts.boot == boot),
            kernel_comms: Vec::new(),
            allowed: (0..cpus).filter(|&cpu| usable[cpu as usize] != 0).collect(),
            places: Vec::new(),
            asked: ReadBack::default(),
            load: Cell::new(None),
            world,
            host,
            host_of,
            thread_level,
            startup: Startup::default(),
            given,
            topology,
        }
    }

    /// Works out every thread's place, to which it binds when it starts, and starts the load.
    pub fn place_threads(&mut self, setting: &RankSetup) -> Result<(), Unavailable> {
        let threads = setting.threads.max(1) as usize;
        let slots = self.host.size * threads;
        let placed = place(
            &self.topology.within(&self.allowed),
            &setting.affinity,
            slots,
        );
        let cpus = placed.clone().ok().flatten();
        let own_places = self.own_places(cpus.as_deref(), threads);
        self.places = self.world.all_gather(&own_places);
        self.world.sleeping_wait = placement::share_cpus(&self.places);
        self.host.sleeping_wait = self.world.sleeping_wait;

        let used = cpus
            .map_or(self.allowed.len(), |cpus| BTreeSet::from_iter(cpus).len())
            .min(slots);
        // A launcher may have bound the rank to fewer CPUs than it has threads.
        let used = used.min(self.given.len() * self.host.size);
        let verdict = if let Err(reason) = placed {
            Err(Unavailable(format!("{}: {reason}", system::host_name())))
        } else if self.thread_level < setting.thread_level {
            Err(Unavailable(format!(
                "this MPI provides thread level {} at most",
                self.thread_level
            )))
        } else {
            safety::limit_real_time(setting, slots, used, self.launcher_cpus().len())
        };
        self.world.agree(verdict)?;
        // The load starts now, while this thread has no policy that its processes would inherit and could not shed.
        if self.host.rank == 0 && setting.load > 0 {
            let load = Load::start(setting.load, &self.launcher_cpus()).or_fail();
            self.load.set(Some(load));
        }
        Ok(())
    }

    /// The places of this rank's threads. `cpus` has the CPU of each thread on the host, if they are bound.
    fn own_places(&self, cpus: Option<&[u32]>, threads: usize) -> Vec<ThreadPlace> {
        let first_slot = self.host.rank * threads;
        let mut places = Vec::new();
        for slot in first_slot..first_slot + threads {
            places.push(ThreadPlace {
                rank: self.world.rank as u32,
                host: self.host_of[self.world.rank] as u32,
                cpu: cpus.map_or(-1, |cpus| cpus[slot] as i32),
                rank_cpus: self.given.len() as u32,
                host_cpus: self.allowed.len() as u32,
            });
        }
        places
    }

    /// Ends the load, if this rank has started one, and returns what it used.
    pub fn stop_load(&self) -> Option<LoadUsage> {
        self.load.take().map(Load::stop)
    }

    /// The CPUs that the launch as a whole may use on this host, even if the launcher bound its ranks.
    pub fn launcher_cpus(&self) -> Vec<u32> {
        let launcher = system::parent_cpu_mask().unwrap_or_default();
        let mut cpus = BTreeSet::from_iter(launcher);
        cpus.extend(&self.allowed);
        Vec::from_iter(cpus)
    }

    /// The number of cores that the launch may use on this host.
    pub fn host_cores(&self) -> usize {
        self.topology.within(&self.launcher_cpus()).cores().max(1)
    }

    /// Writes a record that is the same on all ranks.
    pub fn announce(&self, record: &Record) {
        if self.world.rank == 0 {
            emit(record);
        }
    }

    /// Waits for all ranks, writes the launch's last record, and ends MPI.
    pub fn finish(self, last: &Record) {
        self.stop_load();
        // Errors in restoring the policy and the binding do not matter now. Both only make MPI_Finalize quick.
        let _ = system::set_policy(Scheduler::Other);
        if self.world.sleeping_wait {
            let _ = system::bind(&self.given);
        }
        let may_hang = self.may_hang_in_finalize();
        self.world
            .sleeping_if(self.world.sleeping_wait || may_hang)
            .barrier();
        self.announce(last);
        if may_hang {
            std::thread::sleep(PAUSE_BEFORE_FINALIZE);
        }
        // SAFETY: the communicators go with `self`.
        unsafe { library::finalise() };
    }

    /// Whether `MPI_Finalize` may hang if one rank enters it while another is still in its last MPI call. The
    /// result is the same on all ranks.
    fn may_hang_in_finalize(&self) -> bool {
        if !(family::OURS.finalize_may_hang_over_tcp)(&library::version()) {
            return false;
        }
        let names_tcp = std::env::var("UCX_TLS").is_ok_and(|transports| transports.contains("tcp"));
        let may_use_tcp = names_tcp || self.host.size < self.world.size;
        self.world.max(&[may_use_tcp.into()]) == [1]
    }
}

/// Moves to our CPUs before MPI starts, as a launcher would have, so that its memory and its helper
/// threads are near. This is a guess from the environment; `place_threads` decides.
fn bind_early(setting: &RankSetup, topology: &Topology) {
    let Some((rank, Some(ranks))) = placement::local_rank_from_environment() else {
        return;
    };
    let threads = setting.threads.max(1) as usize;
    let Ok(Some(cpus)) = place(topology, &setting.affinity, ranks * threads) else {
        return;
    };
    // Ranks on one CPU would take long to start MPI.
    let are_distinct = BTreeSet::from_iter(&cpus).len() == cpus.len();
    if !are_distinct {
        return;
    }
    let Some(mine) = cpus.chunks(threads).nth(rank) else {
        return;
    };
    if system::bind(mine).is_ok() {
        (family::OURS.announce_binding)();
    }
}
