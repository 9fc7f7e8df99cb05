//! One rank's life: starting MPI, finding the ranks on its host, taking its CPUs, and ending.

use std::cell::Cell;
use std::collections::{BTreeMap, BTreeSet};
use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Instant;

use super::comm::Comm;
use super::load::Load;
use super::output::{OrFail, emit, fail};
use super::placement::{self, ThreadPlace};
use super::{library, safety};
use crate::model::{Affinity, LoadUsage, ReadBack, Scheduler, ThreadLevel, Topology, place};
use crate::protocol::{RankSetup, Record};
use crate::sdk::Startup;
use crate::system;

/// Ranks leave a barrier within this time of each other, even if they share CPUs.
const PAUSE_BEFORE_FINALIZE: std::time::Duration = std::time::Duration::from_millis(20);

pub struct Rank {
    pub world: Comm,
    /// The ranks on this host.
    pub host: Comm,
    /// For each rank, the lowest rank on its host.
    pub host_of: Vec<usize>,
    /// Whether all hosts are known to run on one kernel.
    pub one_kernel: bool,
    pub thread_level: ThreadLevel,
    pub startup: Startup,
    /// For the kernel: one for each thread, and then the one that they share.
    pub kernel_comms: Vec<Comm>,
    /// Of every thread of every rank, after `place_threads`.
    pub places: Vec<ThreadPlace>,
    /// The settings that it is to report.
    pub asked: ReadBack,
    /// The CPUs that the ranks on this host were given, together.
    allowed: Vec<u32>,
    /// The CPUs that this rank was given.
    given: Vec<u32>,
    topology: Topology,
    /// On a host's first rank.
    load: Cell<Option<Load>>,
}

fn hash(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}

impl Rank {
    pub fn start(setting: &RankSetup) -> Rank {
        let mut topology = system::quick_topology().or_fail();
        if let Affinity::NearNic(_) = setting.affinity {
            topology.nics = system::nics();
        }
        let given =
            system::cpu_mask().unwrap_or_else(|_| topology.cpus.iter().map(|cpu| cpu.id).collect());
        bind_early(setting, &topology.within(&given));
        let (memory_before, began) = (system::proportional_memory().ok(), Instant::now());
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

    /// A rank of an existing program, which has its place already.
    pub fn of_program(world: Comm) -> Rank {
        Rank::join(
            world,
            library::thread_level(),
            Topology::default(),
            system::cpu_mask().unwrap_or_default(),
        )
    }

    pub fn check_world(world: &Comm, setting: &RankSetup) {
        if world.size != setting.ranks as usize {
            let cause = match world.size {
                1 => format!(
                    "; is the launcher another MPI's? This kit is for {}",
                    library::FAMILY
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

    fn join(world: Comm, thread_level: ThreadLevel, topology: Topology, given: Vec<u32>) -> Rank {
        let boot = system::boot_id().map_or(0, hash);
        let cpus = given.last().map_or(0, |&last| u64::from(last) + 1);
        let everyone = world.all_gather(&[hash(system::host_name()), boot, cpus]);
        let everyone = everyone.chunks(3);
        let mut lowest = BTreeMap::new();
        let first_on_host =
            |(rank, facts): (usize, &[u64])| *lowest.entry(facts[0]).or_insert(rank);
        let host_of: Vec<usize> = everyone.clone().enumerate().map(first_on_host).collect();
        let host = if lowest.len() == 1 {
            world
        } else {
            world.split(host_of[world.rank])
        };
        let cpus = everyone
            .clone()
            .map(|facts| facts[2] as u32)
            .max()
            .unwrap_or(0);
        let usable = host.max(
            &(0..cpus)
                .map(|cpu| u8::from(given.contains(&cpu)))
                .collect::<Vec<_>>(),
        );
        Rank {
            one_kernel: boot != 0 && everyone.clone().all(|facts| facts[1] == boot),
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
    /// An error is a reason to skip.
    pub fn place_threads(&mut self, setting: &RankSetup) -> Result<(), String> {
        let threads = setting.threads.max(1) as usize;
        let slots = self.host.size * threads;
        let placed = place(
            &self.topology.within(&self.allowed),
            &setting.affinity,
            slots,
        );
        let cpus = placed.clone().ok().flatten();
        let thread_place = |thread| ThreadPlace {
            rank: self.world.rank as u32,
            host: self.host_of[self.world.rank] as u32,
            cpu: cpus
                .as_ref()
                .map_or(-1, |cpus| cpus[self.host.rank * threads + thread] as i32),
            rank_cpus: self.given.len() as u32,
            host_cpus: self.allowed.len() as u32,
        };
        self.places = self
            .world
            .all_gather(&(0..threads).map(thread_place).collect::<Vec<_>>());
        self.world.sleeping_wait = placement::share_cpus(&self.places);
        self.host.sleeping_wait = self.world.sleeping_wait;

        let used = cpus
            .map_or(self.allowed.len(), |cpus| BTreeSet::from_iter(cpus).len())
            .min(slots);
        // A launcher may have bound the rank to fewer CPUs than it has threads.
        let used = used.min(self.given.len() * self.host.size);
        self.world.agree(if let Err(reason) = placed {
            Err(format!("{}: {reason}", system::host_name()))
        } else if self.thread_level < setting.thread_level {
            Err(format!(
                "this MPI provides thread level {} at most",
                self.thread_level
            ))
        } else {
            safety::limit_real_time(setting, slots, used, self.launcher_cpus().len())
        })?;
        // Now, while this thread has no policy that the processes would inherit and could not shed.
        if self.host.rank == 0 && setting.load > 0 {
            self.load.set(Some(
                Load::start(setting.load, &self.launcher_cpus()).or_fail(),
            ));
        }
        Ok(())
    }

    pub fn stop_load(&self) -> Option<LoadUsage> {
        self.load.take().map(Load::stop)
    }

    /// The CPUs that the launch as a whole may use on this host, even if the launcher bound its ranks.
    pub fn launcher_cpus(&self) -> Vec<u32> {
        let launcher = system::parent_cpu_mask().unwrap_or_default();
        Vec::from_iter(BTreeSet::from_iter(
            launcher.into_iter().chain(self.allowed.iter().copied()),
        ))
    }

    pub fn host_cores(&self) -> usize {
        self.topology.within(&self.launcher_cpus()).cores().max(1)
    }

    /// Writes a record that is the same on all ranks.
    pub fn announce(&self, record: &Record) {
        if self.world.rank == 0 {
            emit(record);
        }
    }

    pub fn finish(self, last: &Record) {
        self.stop_load();
        // Neither can go wrong in a way that matters now; they only make MPI_Finalize quick.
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

    /// Over TCP, MPICH 4.0 needs each peer's answer to close a connection. A peer that gives it while still in its
    /// last MPI call lets the asking rank finish and stop answering, and then waits for its own answer for ever.
    /// So no rank may begin to close before all have left that call. The result is the same on all ranks.
    fn may_hang_in_finalize(&self) -> bool {
        if !library::is_mpich_4_0() {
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
    if BTreeSet::from_iter(&cpus).len() == cpus.len()
        && let Some(mine) = cpus.chunks(threads).nth(rank)
        && system::bind(mine).is_ok()
        && std::env::var_os("OMPI_MCA_pml").is_some_and(|pml| pml == "ob1")
        && system::has_one_thread()
    {
        // Unless Open MPI 4 hears that a rank is bound, it searches the host's devices to find out, for
        // a quarter of a launch's time. With another pml, it may choose a card by what it finds.
        // SAFETY: there is no other thread.
        unsafe { std::env::set_var("OMPI_MCA_orte_bound_at_launch", "1") };
    }
}
