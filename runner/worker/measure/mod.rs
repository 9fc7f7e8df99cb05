//! Driving a kernel through one size after another: setup, samples, verify, teardown.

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
use self::context::Tally;
use self::pool::{ThreadConfig, ThreadPool};
use self::probes::Probes;
use self::roles::{Roles, ThreadRole};
use self::sampler::Sampler;
use self::table::rounded;
use self::thread::{AT_ONCE, KernelThread};
use super::comm::Comm;
use super::observe::{Meter, Operations};
use super::output::{OrFail, fail};
use super::plugin::{Combine, Kernel};
use super::rank::Rank;
use super::safety::RtThrottle;
use super::{memory, placement};
use crate::model::{Measurement, NoResult, PairRow, TrafficKind};
use crate::protocol::{Job, Record, Sampling};
use crate::sdk::abi::Context;
use crate::system;

/// All methods are collective over the world.
pub struct Session<'a> {
    rank: &'a Rank,
    pub kernel: &'static Kernel,
    pub pool: ThreadPool,
    pub work: u64,
    /// If it is there, the bytes of one more iteration are counted at each size.
    pub operations: Option<Operations>,
    probes: Option<Probes>,
    throttle: RtThrottle,
    clock: CommonClock,
    /// The slot that the context calls `shared`.
    shared: &'static Cell<*mut c_void>,
    /// The ranks that were last not idle, where some were, and this rank's side of that split.
    split: Option<(Vec<usize>, Comm)>,
}

impl<'a> Session<'a> {
    /// Starts the threads in their places. An error is a reason to skip.
    pub fn open(rank: &'a Rank, kernel: &'static Kernel, job: &Job) -> Result<Session<'a>, String> {
        let (me, threads) = (rank.world.rank, rank.kernel_comms.len() - 1);
        let shared = &*Box::leak(Box::new(Cell::new(std::ptr::null_mut())));
        let common = Context {
            rank: me as u32,
            ranks: rank.world.size as u32,
            threads: threads as u32,
            host: rank.host_of[me] as u32,
            host_ranks: rank.host.size as u32,
            host_cores: rank.host_cores() as u32,
            shared_comm: rank.kernel_comms[threads].fortran_handle(),
            memory: memory_for_each_rank(rank.host.size) / threads as u64,
            cache: system::largest_cache().unwrap_or(0),
            data: kernel.calls.data,
            shared: shared.as_ptr(),
            shares_cpus: rank.world.sleeping_wait.into(),
            init_time: rank.startup.seconds,
            memory_before_init: rank.startup.memory_before.unwrap_or(0),
            memory_after_init: rank.startup.memory_after.unwrap_or(0),
            memory_kind: memory::kind_for_kernels(),
            ..context::blank()
        };
        let config = |thread: usize| ThreadConfig {
            context: Context {
                thread: thread as u32,
                comm: rank.kernel_comms[thread].fortran_handle(),
                ..common
            },
            cpu: rank.places[me * threads + thread].cpu.try_into().ok(),
            scheduler: job.setting.scheduler,
        };
        let pool = ThreadPool::start(kernel, (0..threads).map(config).collect());
        // Nobody spins before all have their policy: a real-time rank would starve one that has not.
        let sleeps = rank.world.sleeping_wait || super::safety::is_real_time(job.setting.scheduler);
        let pool = rank.world.sleeping_if(sleeps).agree(pool)?;
        let probes = (!job.observe.no_state)
            .then(|| Probes::new(rank.host.sleeping_if(sleeps), rank.world.sleeping_wait));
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

    /// An error is a reason to skip.
    pub fn calibrate(&mut self, size: u64) -> Result<u64, String> {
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

    /// Rank 0 gets the size's records.
    pub fn measure(&mut self, size: u64, sampling: &Sampling, emit: &mut dyn FnMut(&Record)) {
        let kernel = self.kernel;
        let outcome = self.with_sampler(size, |sampler| {
            sampler.probe_first();
            let (table, state) = (sampling::sample(sampler, kernel, sampling), sampler.state());
            let measured = table.and_then(|table| table.into_measurement(size));
            let located = |fault| format!("kernel {}, size {size}: {fault}", kernel.info.name);
            let timed_between_hosts = sampler.is_timed_between_hosts();
            Measurement {
                state,
                timed_between_hosts,
                ..measured.map_err(located).or_fail()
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
            Err(reason) if self.rank.world.rank == 0 => emit(&Record::Measured(Measurement {
                size,
                no_result: Some(NoResult::Skipped(reason)),
                ..Measurement::default()
            })),
            Err(_) => {}
        }
        self.tear_down();
    }

    /// Sets a size up, lets `lead` take samples on the leader, and verifies. Rank 0 gets the
    /// result. An error is a reason to skip the size. Either way, [`Session::tear_down`] must follow.
    pub fn with_sampler<T>(
        &mut self,
        size: u64,
        lead: impl FnOnce(&mut Sampler) -> T,
    ) -> Result<Option<T>, String>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        let world = self.rank.world;
        let roles = self.set_up(size)?;
        let comm = self.active_comm(&roles);
        let threads = roles.active_threads(world.rank);
        let mut result = None;
        let mut meter = self.operations.as_ref().and_then(|_| {
            let bytes = roles
                .by_thread
                .iter()
                .filter(|role| role.is_active())
                .map(|role| role.bytes)
                .sum();
            Operations::meter(self.rank, &roles.active_ranks, size, bytes)
        });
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
        if let Some((operations, meter)) = self.operations.as_mut().zip(meter) {
            operations.add(meter);
        }
        // Idle ranks sleep here. No result goes out before every rank has verified.
        world
            .sleeping_if(world.sleeping_wait || roles.active_ranks.len() < world.size)
            .barrier();
        Ok(match (roles.active_ranks[0], result) {
            (0, result) => result,
            (_, Some(result)) => {
                world.send_value(0, &result);
                None
            }
            (leader, None) => (world.rank == 0).then(|| world.receive_value(leader)),
        })
    }

    /// One more iteration, which is not timed and leaves no trace in the results.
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

    fn set_up(&mut self, size: u64) -> Result<Roles, String> {
        let (world, threads) = (self.rank.world, self.pool.count());
        let mut by_thread = vec![ThreadRole::default(); world.size * threads];
        self.shared.set(std::ptr::null_mut());
        clocks::hide_from_kernels();
        for index in 0..threads {
            self.throttle.sleep_if_due();
            self.pool.setup(index, size, self.work);
            let thread = self.pool.thread(index);
            let gathered = world.all_gather(&[ThreadRole::of(thread.instance)]);
            if let Some(rank) = gathered.iter().position(|role| role.skipped != 0) {
                return Err(
                    world.share_text(rank, &thread.reports().reason.take().unwrap_or_default())
                );
            }
            for (rank, role) in gathered.into_iter().enumerate() {
                by_thread[rank * threads + index] = role;
            }
        }
        memory::agree_on_use(world)?;
        let located = |fault| {
            format!(
                "after `setup` of {} at size {size}, {fault}",
                self.kernel.info.name
            )
        };
        let mut roles = Roles::new(by_thread, threads, self.kernel.calls.timing)
            .map_err(located)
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

    /// Of a self-timed kernel, only its parameter `start` tells that.
    fn times_calls_alone(&self, roles: &Roles) -> bool {
        let info = &self.kernel.info;
        if roles.batched || info.traffic == TrafficKind::None {
            return false;
        }
        !roles.self_timed || info.params.iter().any(|param| param.name == "start")
    }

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
        let split = || {
            (
                roles.active_ranks.clone(),
                world.split(roles.active_ranks.contains(&world.rank).into()),
            )
        };
        self.split
            .get_or_insert_with(split)
            .1
            .sleeping_if(share_cpus)
    }

    /// Each rank holds only its own row of a matrix, and rank 0 passes them on one by one.
    fn report_pairs(&self, size: u64, emit: &mut dyn FnMut(&Record)) {
        let world = self.rank.world;
        let mut rows = Vec::new();
        let mut reported = false;
        for (index, metric) in self.kernel.info.metrics.iter().enumerate() {
            let mut sums = Vec::new();
            for thread in self.pool.each() {
                let row = &mut thread.reports().pairs.borrow_mut()[index];
                sums.resize(row.len(), Tally::default());
                for (sum, own) in sums.iter_mut().zip(row) {
                    *sum = sum.merged(std::mem::take(own), Combine::Mean);
                }
            }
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
                rows.into_iter().for_each(|row| emit(&Record::Pairs(row)))
            });
        }
    }
}

/// A fifth is left for MPI's own buffers.
fn memory_for_each_rank(host_ranks: usize) -> u64 {
    let share = system::available_memory().map_or(u64::MAX, |bytes| bytes / host_ranks as u64);
    share.min(system::address_space_limit().unwrap_or(u64::MAX)) / 5 * 4
}
