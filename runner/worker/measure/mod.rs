//! Driving a kernel through one size after another: setup, samples, verify, teardown.

mod cast;
mod context;
mod crew;
mod hand;
pub mod sampling;
pub mod sheet;
pub mod stage;

use std::cell::Cell;
use std::ffi::c_void;

use self::cast::{Cast, Part};
use self::context::Tally;
use self::crew::{Crew, Post};
use self::hand::Hand;
use self::sheet::rounded;
use self::stage::Stage;
use super::comm::Comm;
use super::output::{OrFail, fail};
use super::plugin::{Combine, Kernel};
use super::rank::Rank;
use super::safety::Naps;
use super::seating;
use crate::model::{Measurement, NoResult, PairRow};
use crate::protocol::{Job, Record, Sampling};
use crate::sdk::abi::Context;
use crate::system;

/// All methods are collective over the world.
pub struct Session<'a> {
    rank: &'a Rank,
    pub kernel: &'static Kernel,
    pub crew: Crew,
    pub work: u64,
    naps: Naps,
    /// The slot that the context calls `shared`.
    shared: &'static Cell<*mut c_void>,
    /// The ranks that were last not idle, where some were, and this rank's side of that split.
    split: Option<(Vec<usize>, Comm)>,
}

impl<'a> Session<'a> {
    /// Starts the threads in their seats. An error is a reason to skip.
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
            ..context::blank()
        };
        let post = |thread: usize| Post {
            context: Context {
                thread: thread as u32,
                comm: rank.kernel_comms[thread].fortran_handle(),
                ..common
            },
            cpu: rank.seats[me * threads + thread].cpu.try_into().ok(),
            scheduler: job.setting.scheduler,
        };
        let crew = Crew::start(kernel, (0..threads).map(post).collect());
        // Nobody spins before all have their policy: a real-time rank would starve one that has not.
        let world =
            rank.world.polite_if(rank.world.polite || super::safety::is_real_time(job.setting.scheduler));
        world.agree(crew.as_ref().map(|_| ()).map_err(String::clone))?;
        let naps = Naps::under(job.setting.scheduler);
        Ok(Session { rank, kernel, crew: crew?, work: job.work.unwrap_or(0), naps, shared, split: None })
    }

    /// An error is a reason to skip.
    pub fn calibrate(&mut self, size: u64) -> Result<u64, String> {
        let found = self.crew.hand(0).calibrate(size);
        // A kernel may calibrate on one rank alone, and should not compete with the others' waiting.
        self.rank.world.polite_if(true).agree(found.clone().map(|_| ()))?;
        let mut work = [found?];
        self.rank.world.broadcast(0, &mut work);
        if work == [0] {
            fail(format!("`calibrate` of {} found the work 0", self.kernel.info.name));
        }
        Ok(work[0])
    }

    /// Rank 0 gets the size's records.
    pub fn measure(&mut self, size: u64, sampling: &Sampling, emit: &mut dyn FnMut(&Record)) {
        let kernel = self.kernel;
        let outcome = self.perform(size, |stage| {
            let measured =
                sampling::sample(stage, kernel, sampling).and_then(|sheet| sheet.into_measurement(size));
            measured.map_err(|fault| format!("kernel {}, size {size}: {fault}", kernel.info.name)).or_fail()
        });
        let note = self.crew.hand(0).ledger.note.take();
        match outcome {
            Ok(measurement) => {
                measurement.into_iter().for_each(|measurement| {
                    emit(&Record::Measured(Measurement { note: note.clone(), ..measurement }))
                });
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

    /// Sets a size up, lets `direct` take samples on the leader, and verifies. Rank 0 gets the
    /// result. An error is a reason to skip the size. Either way, [`Session::tear_down`] must follow.
    pub fn perform<T>(&mut self, size: u64, direct: impl FnOnce(&mut Stage) -> T) -> Result<Option<T>, String>
    where
        T: serde::Serialize + serde::de::DeserializeOwned,
    {
        let world = self.rank.world;
        let cast = self.set_up(size)?;
        let comm = self.active_comm(&cast);
        let threads = cast.active_threads(world.rank);
        let mut result = None;
        if !threads.is_empty() {
            result = Stage::new(self.rank, &self.crew, &cast, &mut self.naps, comm).perform(direct);
            self.crew.on(&threads, Hand::verify);
        }
        // Idle ranks sleep here. No result goes out before every rank has verified.
        world.polite_if(world.polite || cast.active_ranks.len() < world.size).barrier();
        Ok(match (cast.active_ranks[0], result) {
            (0, result) => result,
            (_, Some(result)) => {
                world.send_value(0, &result);
                None
            }
            (leader, None) => (world.rank == 0).then(|| world.receive_value(leader)),
        })
    }

    fn set_up(&mut self, size: u64) -> Result<Cast, String> {
        let (world, threads) = (self.rank.world, self.crew.threads());
        let mut parts = vec![Part::default(); world.size * threads];
        self.shared.set(std::ptr::null_mut());
        for thread in 0..threads {
            self.naps.take_if_due();
            self.crew.setup(thread, size, self.work);
            let hand = self.crew.hand(thread);
            let turn = world.all_gather(&[Part::of(hand.instance)]);
            if let Some(rank) = turn.iter().position(|part| part.skipped != 0) {
                return Err(world.share_text(rank, &hand.ledger.reason.take().unwrap_or_default()));
            }
            parts.iter_mut().skip(thread).step_by(threads).zip(turn).for_each(|(slot, part)| *slot = part);
        }
        let cast = Cast::new(parts, threads, self.kernel.calls.timing);
        Ok(cast
            .map_err(|fault| format!("after `setup` of {} at size {size}, {fault}", self.kernel.info.name))
            .or_fail())
    }

    pub fn tear_down(&mut self) {
        for thread in (0..self.crew.threads()).rev() {
            self.crew.on(&[thread], Hand::teardown);
        }
    }

    /// The ranks that take samples. They wait politely only if their own threads are crowded.
    fn active_comm(&mut self, cast: &Cast) -> Comm {
        let world = self.rank.world;
        let seats = self.rank.seats.iter().zip(&cast.parts).filter(|(_, part)| part.is_active());
        let crowded = world.polite && seating::crowded(seats.map(|(seat, _)| seat));
        if cast.active_ranks.len() == world.size {
            return world.polite_if(crowded);
        }
        if let Some((_, stale)) = self.split.take_if(|(ranks, _)| *ranks != cast.active_ranks) {
            // SAFETY: it came from `split`, and the stage that had a copy is gone.
            unsafe { stale.free() };
        }
        let split =
            || (cast.active_ranks.clone(), world.split(cast.active_ranks.contains(&world.rank).into()));
        self.split.get_or_insert_with(split).1.polite_if(crowded)
    }

    /// Each rank holds only its own row of a matrix, and rank 0 passes them on one by one.
    fn report_pairs(&self, size: u64, emit: &mut dyn FnMut(&Record)) {
        let world = self.rank.world;
        let mut rows = Vec::new();
        let mut reported = false;
        for (index, metric) in self.kernel.info.metrics.iter().enumerate() {
            let mut sums = Vec::new();
            for thread in 0..self.crew.threads() {
                let hand = self.crew.hand(thread);
                let row = &mut hand.ledger.pairs.borrow_mut()[index];
                sums.resize(row.len(), Tally::default());
                sums.iter_mut()
                    .zip(row)
                    .for_each(|(sum, own)| *sum = sum.merged(std::mem::take(own), Combine::Mean));
            }
            reported |= !sums.is_empty();
            let to: Vec<_> = sums.iter().map(|sum| sum.result(Combine::Mean).map(rounded)).collect();
            if to.iter().any(Option::is_some) {
                rows.push(PairRow { size, metric: metric.name.clone(), from: world.rank as u32, to });
            }
        }
        if reported && world.max(&[u8::from(!rows.is_empty())]) == [1] {
            world.collect(rows, |rows| rows.into_iter().for_each(|row| emit(&Record::Pairs(row))));
        }
    }
}

/// A fifth is left for MPI's own buffers.
fn memory_for_each_rank(host_ranks: usize) -> u64 {
    let share = system::available_memory().map_or(u64::MAX, |bytes| bytes / host_ranks as u64);
    share.min(system::address_space_limit().unwrap_or(u64::MAX)) / 5 * 4
}
