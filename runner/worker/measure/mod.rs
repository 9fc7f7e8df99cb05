//! Driving a kernel through one size after another: setup, samples, verify, teardown.
//!
//! A [`Session`] has the rank's threads (`pool`, `thread`). At each size, `sampler` takes samples as
//! `sampling` and `stopping` decide, and `table` turns them into a measurement.

mod clocks;
mod context;
mod pool;
mod probes;
mod roles;
pub mod sampler;
pub mod sampling;
mod stopping;
pub mod table;
mod thread;

use std::cell::Cell;
use std::ffi::c_void;

use self::clocks::CommonClock;
use self::context::MetricTally;
use self::pool::{ThreadConfig, ThreadPool};
use self::probes::Probes;
use self::roles::{Roles, ThreadRole};
use self::sampler::Sampler;
use self::table::rounded;
use self::thread::{AT_ONCE, KernelThread};
use super::comm::Comm;
use super::observe::{Meter, Operations};
use super::output::{Failure, OrFail, fail};
use super::plugin::{Combine, Kernel};
use super::rank::Rank;
use super::safety::RtThrottle;
use super::{memory, placement};
use crate::base::system;
use crate::model::protocol::{Job, Record, Sampling};
use crate::model::{Measurement, NoResult, PairRow, TrafficKind, Unavailable};
use crate::sdk::abi::Context;

/// One kernel on this rank, for the length of a launch. All methods are collective over the world.
pub struct Session<'a> {
    rank: &'a Rank,
    pub kernel: &'static Kernel,
    pub pool: ThreadPool,
    /// The amount of work that the kernel's `calibrate` found, or 0.
    pub work: u64,
    /// Present if the bytes of one more iteration are to be counted at each size.
    pub operations: Option<Operations>,
    probes: Option<Probes>,
    throttle: RtThrottle,
    clock: CommonClock,
    /// The slot that the context calls `shared`.
    shared: &'static Cell<*mut c_void>,
    /// For the last size at which some ranks were idle: the active ranks, and this rank's side of the split.
    split: Option<(Vec<usize>, Comm)>,
}

impl<'a> Session<'a> {
    /// Starts the threads in their places.
    pub fn open(
        rank: &'a Rank,
        kernel: &'static Kernel,
        job: &Job,
    ) -> Result<Session<'a>, Unavailable> {
        let shared = &*Box::leak(Box::new(Cell::new(std::ptr::null_mut())));
        let configs = thread_configs(rank, kernel, job, shared);
        let pool = ThreadPool::start(kernel, configs);
        // No rank spins before all have their policy: a real-time rank would starve one that has not.
        let sleeps = rank.world.sleeping_wait || super::safety::is_real_time(job.setting.scheduler);
        let pool = rank.world.sleeping_if(sleeps).agree(pool)?;
        let probes = if job.observe.no_state {
            None
        } else {
            Some(Probes::new(
                rank.host.sleeping_if(sleeps),
                rank.world.sleeping_wait,
            ))
        };
        let throttle = RtThrottle::under(job.setting.scheduler);
        Ok(Session {
            rank,
            kernel,
            pool,
            work: job.work.unwrap_or(0),
            operations: None,
            probes,
            throttle,
            clock: CommonClock::default(),
            shared,
            split: None,
        })
    }

    /// Runs the kernel's `calibrate`, and gives every rank the work that rank 0 found.
    pub fn calibrate(&mut self, size: u64) -> Result<u64, Unavailable> {
        let found = self.pool.thread(0).calibrate(size);
        // A kernel may calibrate on one rank alone, and should not compete with the others' waiting.
        let mut work = [self.rank.world.sleeping_if(true).agree(found)?];
        self.rank.world.broadcast(0, &mut work);
        if work == [0] {
            fail(format!(
                "`calibrate` of {} found the work 0",
                self.kernel.info.name
            ));
        }
        Ok(work[0])
    }

    /// Measures one size, and passes its records to `emit` on rank 0.
    pub fn measure(&mut self, size: u64, sampling: &Sampling, emit: &mut dyn FnMut(&Record)) {
        let kernel = self.kernel;
        let outcome = self.with_sampler(size, |sampler| {
            sampler.probe_first();
            let table = sampling::sample(sampler, kernel, sampling);
            let state = sampler.state();
            let measured = table.and_then(|table| table.into_measurement(size));
            let timed_between_hosts = sampler.is_timed_between_hosts();
            let measurement = measured
                .map_err(|fault| {
                    Failure(format!("kernel {}, size {size}: {fault}", kernel.info.name))
                })
                .or_fail();
            Measurement {
                state,
                timed_between_hosts,
                ..measurement
            }
        });
        let note = self.pool.thread(0).reports().note.take();
        match outcome {
            Ok(measurement) => {
                if let Some(measurement) = measurement {
                    emit(&Record::Measured(Measurement {
                        note,
                        ..measurement
                    }));
                }
                self.report_pairs(size, emit);
            }
            Err(Unavailable(reason)) if self.rank.world.rank == 0 => {
                emit(&Record::Measured(Measurement {
                    size,
                    no_result: Some(NoResult::Skipped(reason)),
                    ..Measurement::default()
                }))
            }
            Err(_) => {}
        }
        self.tear_down();
    }

    /// Sets a size up, lets `lead` take samples on the leader, and verifies. Rank 0 gets the
    /// result. An error skips only this size. Either way, [`Session::tear_down`] must follow.
    pub fn with_sampler<T>(
        &mut self,
        size: u64,
        lead: impl FnOnce(&mut Sampler) -> T,
    ) -> Result<Option<T>, Unavailable>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        let world = self.rank.world;
        let roles = self.set_up(size)?;
        let comm = self.active_comm(&roles);
        let threads = roles.active_threads(world.rank);
        let mut result = None;
        let mut meter = None;
        if self.operations.is_some() {
            let bytes = roles.total(|role| role.bytes);
            meter = Operations::meter(self.rank, &roles.active_ranks, size, bytes);
        }
        if !threads.is_empty() {
            let probes = self.probes.as_mut();
            let sampler = Sampler::new(
                self.rank,
                &self.pool,
                &roles,
                &mut self.throttle,
                &mut self.clock,
                probes,
                comm,
            );
            result = sampler.run(lead);
            if let Some(meter) = &mut meter {
                self.count_iteration(meter, &threads, comm);
            }
            self.pool.on(&threads, KernelThread::verify);
        }
        if let Some(operations) = &mut self.operations
            && let Some(meter) = meter
        {
            operations.add(meter);
        }
        // Idle ranks sleep here. No result goes out before every rank has verified.
        let has_idle_ranks = roles.active_ranks.len() < world.size;
        world
            .sleeping_if(world.sleeping_wait || has_idle_ranks)
            .barrier();
        Ok(pass_to_rank_zero(world, roles.active_ranks[0], result))
    }

    /// Counts the bytes of one more iteration, which is not timed and leaves no trace in the results.
    fn count_iteration(&mut self, meter: &mut Meter, threads: &[usize], comm: Comm) {
        let pairs = Vec::from_iter(
            self.pool
                .each()
                .map(|thread| thread.reports().pairs.borrow().clone()),
        );
        self.throttle.sleep_if_due();
        meter.prepare();
        self.pool.sample(threads, 1, false, comm.sleeping_wait, || {
            comm.barrier();
            meter.start();
            AT_ONCE
        });
        meter.stop(comm);
        for (thread, pairs) in self.pool.each().zip(pairs) {
            thread.reports().pairs.replace(pairs);
        }
    }

    /// Calls `setup` on one thread after another, and gathers the roles of all ranks' threads.
    fn set_up(&mut self, size: u64) -> Result<Roles, Unavailable> {
        let world = self.rank.world;
        let threads = self.pool.count();
        let mut by_thread = vec![ThreadRole::default(); world.size * threads];
        self.shared.set(std::ptr::null_mut());
        clocks::hide_from_kernels();
        for index in 0..threads {
            self.throttle.sleep_if_due();
            self.pool.setup(index, size, self.work);
            let thread = self.pool.thread(index);
            let gathered = world.all_gather(&[ThreadRole::of(thread.instance)]);
            if let Some(rank) = gathered.iter().position(|role| role.skipped != 0) {
                let reason = thread.reports().reason.take().unwrap_or_default();
                return Err(Unavailable(world.share_text(rank, &reason)));
            }
            for (rank, role) in gathered.into_iter().enumerate() {
                by_thread[rank * threads + index] = role;
            }
        }
        memory::agree_on_use(world)?;
        let name = &self.kernel.info.name;
        let mut roles = Roles::new(by_thread, threads, self.kernel.calls.timing)
            .map_err(|fault| Failure(format!("after `setup` of {name} at size {size}, {fault}")))
            .or_fail();
        self.clock
            .use_among(&roles.active_ranks, &self.rank.host_of);
        // Within a host, a batch dwarfs the skew of a barrier. Between hosts, one iteration may be a whole batch.
        if roles.batched
            && self.clock.spans_hosts()
            && self.kernel.info.traffic != TrafficKind::None
        {
            roles.timed_start = true;
        }
        roles.watches_skew = !roles.timed_start && self.times_calls_alone(&roles);
        Ok(roles)
    }

    /// Whether the kernel times its MPI calls one at a time. For a self-timed kernel, the only sign of
    /// this is a parameter named `start`.
    fn times_calls_alone(&self, roles: &Roles) -> bool {
        let info = &self.kernel.info;
        if roles.batched || info.traffic == TrafficKind::None {
            return false;
        }
        !roles.self_timed || info.params.iter().any(|param| param.name == "start")
    }

    /// Calls `teardown` on each thread that was set up, the last one first.
    pub fn tear_down(&mut self) {
        for thread in (0..self.pool.count()).rev() {
            self.pool.on(&[thread], KernelThread::teardown);
        }
    }

    /// The ranks that take samples. They sleep while waiting only if their own threads share CPUs.
    fn active_comm(&mut self, roles: &Roles) -> Comm {
        let world = self.rank.world;
        let places = self
            .rank
            .places
            .iter()
            .zip(&roles.by_thread)
            .filter(|(_, role)| role.is_active());
        let share_cpus =
            world.sleeping_wait && placement::share_cpus(places.map(|(place, _)| place));
        if roles.active_ranks.len() == world.size {
            return world.sleeping_if(share_cpus);
        }
        if let Some((_, stale)) = self
            .split
            .take_if(|(ranks, _)| *ranks != roles.active_ranks)
        {
            // SAFETY: it came from `split`, and the sampler that had a copy is gone.
            unsafe { stale.free() };
        }
        let (_, comm) = self.split.get_or_insert_with(|| {
            let is_active = roles.active_ranks.contains(&world.rank);
            (roles.active_ranks.clone(), world.split(is_active.into()))
        });
        comm.sleeping_if(share_cpus)
    }

    /// Emits the values that the kernel reported for pairs of ranks. Each rank holds only its own row of
    /// a matrix, and rank 0 passes the rows on one by one.
    fn report_pairs(&self, size: u64, emit: &mut dyn FnMut(&Record)) {
        let world = self.rank.world;
        let mut rows = Vec::new();
        let mut reported = false;
        for (index, metric) in self.kernel.info.metrics.iter().enumerate() {
            let sums = self.take_pair_sums(index);
            reported |= !sums.is_empty();
            let to: Vec<_> = sums
                .iter()
                .map(|sum| sum.result(Combine::Mean).map(rounded))
                .collect();
            if to.iter().any(Option::is_some) {
                rows.push(PairRow {
                    size,
                    metric: metric.name.clone(),
                    from: world.rank as u32,
                    to,
                });
            }
        }
        if reported && world.max(&[u8::from(!rows.is_empty())]) == [1] {
            world.collect(rows, |rows| {
                for row in rows {
                    emit(&Record::Pairs(row));
                }
            });
        }
    }

    /// The sums of a metric towards each rank, over this rank's threads, whose own sums are cleared.
    fn take_pair_sums(&self, metric: usize) -> Vec<MetricTally> {
        let mut sums = Vec::new();
        for thread in self.pool.each() {
            let row = &mut thread.reports().pairs.borrow_mut()[metric];
            sums.resize(row.len(), MetricTally::default());
            for (sum, own) in sums.iter_mut().zip(row) {
                *sum = sum.merged(std::mem::take(own), Combine::Mean);
            }
        }
        sums
    }
}

/// The context, CPU and policy of each of this rank's threads.
fn thread_configs(
    rank: &Rank,
    kernel: &Kernel,
    job: &Job,
    shared: &'static Cell<*mut c_void>,
) -> Vec<ThreadConfig> {
    let me = rank.world.rank;
    let threads = rank.kernel_comms.len() - 1;
    let common = Context {
        rank: me as u32,
        ranks: rank.world.size as u32,
        threads: threads as u32,
        host: rank.host_of[me] as u32,
        host_ranks: rank.host.size as u32,
        host_cores: rank.host_cores() as u32,
        shared_comm: rank.kernel_comms[threads].fortran_handle(),
        memory: memory_for_each_rank(rank.host) / threads as u64,
        cache: system::largest_cache().unwrap_or(0),
        data: kernel.calls.data,
        shared: shared.as_ptr(),
        shares_cpus: rank.world.sleeping_wait.into(),
        init_time: rank.startup.seconds,
        memory_before_init: rank.startup.memory_before.unwrap_or(0),
        memory_after_init: rank.startup.memory_after.unwrap_or(0),
        memory_kind: memory::kind_for_kernels(),
        own_calibration: job.own_calibration.unwrap_or(0),
        ..context::blank()
    };
    let mut configs = Vec::with_capacity(threads);
    for thread in 0..threads {
        configs.push(ThreadConfig {
            context: Context {
                thread: thread as u32,
                comm: rank.kernel_comms[thread].fortran_handle(),
                ..common
            },
            cpu: rank.places[me * threads + thread].cpu.try_into().ok(),
            scheduler: job.setting.scheduler,
        });
    }
    configs
}

/// Moves a result, which only `leader` has, to rank 0.
fn pass_to_rank_zero<T>(world: Comm, leader: usize, result: Option<T>) -> Option<T>
where
    T: serde::Serialize + serde::de::DeserializeOwned,
{
    if leader == 0 {
        return result;
    }
    if let Some(result) = result {
        world.send_value(0, &result);
        return None;
    }
    if world.rank == 0 {
        return Some(world.receive_value(leader));
    }
    None
}

/// The bytes that the kernel may use on each of a host's ranks. A fifth is left for MPI's own buffers.
/// Collective over `host`.
fn memory_for_each_rank(host: Comm) -> u64 {
    let share = system::available_memory().map_or(u64::MAX, |bytes| bytes / host.size as u64);
    let on_nodes = memory::confined_room(host).unwrap_or(u64::MAX);
    let limit = system::address_space_limit().unwrap_or(u64::MAX);
    share.min(on_nodes).min(limit) / 5 * 4
}
