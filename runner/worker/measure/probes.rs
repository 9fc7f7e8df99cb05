//! Probes of the machine's state, which show whether the machine itself changed between launches. They
//! make no MPI call, and each takes a few microseconds.

use std::hint::black_box;
use std::sync::atomic::AtomicU64;
use std::sync::atomic::Ordering::{Acquire, Release};

use super::table::rounded;
use crate::base::system::{self, SharedMemory};
use crate::model::{MachineState, PROBES};
use crate::worker::comm::Comm;

/// The time to pass a line depends on its address, so several are passed.
const LINES: usize = 16;
/// Many processors fetch cache lines in pairs.
const LINE_BYTES: usize = 128;
/// The bytes that a probe copies: few enough to leave the kernel's data in the first cache.
const COPIED: usize = 4096;
/// What two ranks share: their lines, and a page for each to write.
const SLOT: usize = 3 * COPIED;
/// After this many nanoseconds without an answer, the partner is taken to have lost its CPU.
const PATIENCE: u64 = 100_000;

/// One rank's probes, and their readings at the present size.
pub struct Probes {
    /// A slot for each rank of the host, and then a mark by which the ranks recognise the memory.
    shared: Option<SharedMemory>,
    /// The slot of this rank's pair, and whether this rank is the pair's first rank.
    pair: Option<(usize, bool)>,
    /// The two pages that a rank without a partner copies between.
    own: Vec<u8>,
    readings: [Vec<f64>; PROBES],
}

/// How long a probe takes, and its result.
fn seconds<T>(probe: impl FnOnce() -> T) -> (f64, T) {
    let start = system::nanoseconds();
    let outcome = black_box(probe());
    ((system::nanoseconds() - start) as f64 * 1e-9, outcome)
}

/// Independent chains keep a core's units busy, so that a neighbour on its other thread shows. The body
/// is long, so that its place in the program does not matter.
#[inline(never)]
fn work() -> [u64; 8] {
    let mut chains = black_box([1_u64, 2, 3, 4, 5, 6, 7, 8]);
    for _ in 0..black_box(40) {
        for turn in 1..=4 {
            chains = chains.map(|chain| chain.wrapping_add(chain.rotate_left(turn)));
        }
    }
    chains
}

impl Probes {
    /// Collective over a host's ranks. If any of them must share a CPU, none gets a partner.
    pub fn new(host: Comm, share_cpus: bool) -> Probes {
        let shared = if host.size > 1 && !share_cpus {
            share_memory(host)
        } else {
            None
        };
        Probes {
            shared,
            pair: None,
            own: vec![1; 2 * COPIED],
            readings: Default::default(),
        }
    }

    /// Pairs a host's `active` ranks up, in order. `me` is among them.
    pub fn begin(&mut self, active: &[usize], me: usize) {
        self.pair = None;
        if let Some(place) = active.iter().position(|&rank| rank == me) {
            let partner_place = place ^ 1;
            if partner_place < active.len() && self.shared.is_some() {
                self.pair = Some((place / 2, place % 2 == 0));
            }
        }
        self.forget();
    }

    /// Drops the readings so far.
    pub fn forget(&mut self) {
        for readings in &mut self.readings {
            readings.clear();
        }
    }

    /// Reads each probe so many times. `ticket` is the same on all ranks and far from any earlier one,
    /// or 0 if the ranks must not wait for each other.
    pub fn read(&mut self, times: u32, ticket: u64) {
        let partner = self.shared.as_ref().zip(self.pair).filter(|_| ticket != 0);
        let mut partner = partner.map(|(shared, (slot, is_first))| Partner {
            slot: shared.address.wrapping_add(slot * SLOT),
            is_first,
            count: ticket,
        });
        let [lines, works, copies, calls] = &mut self.readings;
        let (from, to) = self.own.split_at_mut(COPIED);
        for _ in 0..times {
            match partner
                .as_mut()
                .and_then(|partner| Some((partner.line()?, partner.copy(to)?)))
            {
                Some((line, copy)) => _ = (lines.push(line), copies.push(copy)),
                None if self.pair.is_none() => {
                    copies.push(seconds(|| black_box(&mut *to).copy_from_slice(from)).0)
                }
                None => partner = None,
            }
            works.push(seconds(work).0);
            calls.push(seconds(|| [(); 4].map(|()| std::os::unix::process::parent_id())).0 / 4.0);
        }
    }

    /// For each probe, the mean of the ranks' medians. Collective over the active ranks, of which only
    /// the first gets the result.
    pub fn state(&mut self, comm: Comm) -> MachineState {
        let medians = self
            .readings
            .each_mut()
            .map(|readings| median_bits(readings));
        let mut all = Vec::new();
        comm.gather(&medians, &mut all);
        MachineState::new(std::array::from_fn(|probe| mean_over_ranks(&all, probe)))
    }
}

/// Sorts the readings, and returns the bits of their lower median, or 0 if there are none.
fn median_bits(readings: &mut [f64]) -> u64 {
    readings.sort_by(f64::total_cmp);
    let middle = readings.len().saturating_sub(1) / 2;
    readings.get(middle).map_or(0, |median| median.to_bits())
}

/// The mean of a probe over the ranks that have read it. `medians` has `PROBES` entries for each rank.
fn mean_over_ranks(medians: &[u64], probe: usize) -> Option<f64> {
    let mut sum = 0.0;
    let mut count = 0.0;
    for &bits in medians.iter().skip(probe).step_by(PROBES) {
        if bits != 0 {
            sum += f64::from_bits(bits);
            count += 1.0;
        }
    }
    if count > 0.0 {
        Some(rounded(sum / count))
    } else {
        None
    }
}

/// Memory that all ranks of the host share. If any rank cannot have it, none gets it.
fn share_memory(host: Comm) -> Option<SharedMemory> {
    let mark_offset = host.size * SLOT;
    let bytes = mark_offset + LINE_BYTES;
    let mut shared = if host.rank == 0 {
        SharedMemory::create(bytes)
    } else {
        None
    };
    // Rank 0 offers the memory's id, and a number that it has written to the mark.
    let mut offer = [
        shared.as_ref().map_or(-1, |shared| shared.id.into()),
        system::nanoseconds() as i64,
    ];
    if let Some(shared) = &shared {
        // SAFETY: the memory was created with room for the mark.
        unsafe { mark(shared, mark_offset) }.store(offer[1] as u64, Release);
    }
    host.broadcast(0, &mut offer);
    if host.rank > 0
        && let Some(attached) = SharedMemory::attach(offer[0] as i32, bytes)
    {
        // SAFETY: the memory was attached with room for the mark.
        let found = unsafe { mark(&attached, mark_offset) }.load(Acquire);
        if found == offer[1] as u64 {
            shared = Some(attached);
        }
    }
    let has_failed = host.max(&[u8::from(shared.is_none())]) == [1];
    if has_failed { None } else { shared }
}

/// The word by which a rank knows that it has attached rank 0's memory.
///
/// # Safety
/// The memory has eight bytes at `offset`, which is a multiple of eight.
unsafe fn mark(shared: &SharedMemory, offset: usize) -> &AtomicU64 {
    // SAFETY: the memory has these bytes, and is aligned to a page.
    unsafe { AtomicU64::from_ptr(shared.address.add(offset).cast()) }
}

/// The other rank of a pair. Every method returns `None` if that rank did not answer in time.
struct Partner {
    slot: *mut u8,
    is_first: bool,
    count: u64,
}

impl Partner {
    /// One round trip of a line.
    fn pass(&mut self, line: usize, deadline: u64) -> Option<()> {
        // SAFETY: the line lies in the slot, is aligned, and is only ever used as this.
        let line = unsafe { AtomicU64::from_ptr(self.slot.add(line * LINE_BYTES).cast()) };
        let wait_for = |value| {
            let has_come = |_| line.load(Acquire) == value;
            while !(0..2000).any(has_come) {
                (system::nanoseconds() < deadline).then_some(())?;
            }
            Some(())
        };
        self.count += 2;
        if self.is_first {
            line.store(self.count, Release);
            wait_for(self.count + 1)
        } else {
            wait_for(self.count).map(|()| line.store(self.count + 1, Release))
        }
    }

    /// The seconds that a cache line takes to pass one way.
    fn line(&mut self) -> Option<f64> {
        let deadline = system::nanoseconds() + PATIENCE;
        self.pass(0, deadline)?;
        let (took, passed) = seconds(|| (0..LINES).try_for_each(|line| self.pass(line, deadline)));
        passed.map(|()| took / (2 * LINES) as f64)
    }

    /// The seconds that it takes to fetch a page that the partner has just written.
    fn copy(&mut self, to: &mut [u8]) -> Option<f64> {
        let (slot, deadline) = (self.slot, system::nanoseconds() + PATIENCE);
        let page = |first: bool| slot.wrapping_add(if first { COPIED } else { 2 * COPIED });
        let (ours, theirs) = (page(self.is_first), page(!self.is_first));
        // SAFETY: both pages lie in the slot. A rank writes only its own, and nobody looks at what is read.
        unsafe { ours.write_bytes(self.count as u8, COPIED) };
        self.pass(0, deadline)?;
        // SAFETY: as above, and `to` has as many bytes.
        Some(
            seconds(|| unsafe {
                black_box(to.as_mut_ptr()).copy_from_nonoverlapping(theirs, COPIED)
            })
            .0,
        )
    }
}
