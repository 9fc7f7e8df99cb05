//! Taking samples on the ranks that are not idle.
//!
//! The first of them leads: it alone decides, and tells the others what to run next, so they cannot
//! disagree. After each sample it gathers a few numbers from each thread.

use super::cast::Cast;
use super::context::Tally;
use super::crew::Crew;
use super::hand::{AT_ONCE, Lap};
use crate::system;
use crate::worker::comm::{Comm, Plain};
use crate::worker::rank::Rank;
use crate::worker::safety::Naps;

/// Clocks drift by some microseconds a second, so their offsets are renewed this often, in nanoseconds.
const OFFSETS_LAST: u64 = 50_000_000;
/// The most warning that ranks get of a timed start, in nanoseconds.
const LONGEST_NOTICE: u64 = 50_000_000;
/// The words of a [`Lap`] in a message; two for each metric's tally follow.
const LAP_WORDS: usize = 4;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct Cue {
    /// 0 ends the size.
    iterations: u64,
    afresh: u32,
    align_clocks: u32,
}

// SAFETY: integers, with no gap between them.
unsafe impl Plain for Cue {}

/// What one thread did in one sample.
#[derive(Debug, Clone, Default)]
pub struct Turn {
    /// `rank * threads + thread`.
    pub index: usize,
    pub host: usize,
    pub lap: Lap,
    /// For each metric.
    pub tallies: Vec<Tally>,
}

pub struct Stage<'a> {
    rank: &'a Rank,
    crew: &'a Crew,
    cast: &'a Cast,
    naps: &'a mut Naps,
    /// The ranks that are not idle; polite if their threads must share CPUs.
    comm: Comm,
    threads: Vec<usize>,
    /// This host's clock minus the leader's, in nanoseconds.
    offset: i64,
    aligned: Option<u64>,
    notice: u64,
    /// The quickest barrier so far, in seconds.
    pub barrier_time: f64,
    mine: Vec<u64>,
    all: Vec<u64>,
}

impl<'a> Stage<'a> {
    pub fn new(rank: &'a Rank, crew: &'a Crew, cast: &'a Cast, naps: &'a mut Naps, comm: Comm) -> Stage<'a> {
        Stage {
            threads: cast.active_threads(rank.world.rank),
            offset: 0,
            aligned: None,
            notice: 10_000,
            barrier_time: f64::INFINITY,
            mine: Vec::new(),
            all: Vec::new(),
            rank,
            crew,
            cast,
            naps,
            comm,
        }
    }

    pub fn is_crowded(&self) -> bool {
        self.comm.polite
    }

    pub fn cast(&self) -> &'a Cast {
        self.cast
    }

    /// The leader runs `direct`, and gets its result; the others take part in the samples that it takes.
    pub fn perform<T>(mut self, direct: impl FnOnce(&mut Stage) -> T) -> Option<T> {
        if self.comm.rank == 0 {
            let result = direct(&mut self);
            self.play(Cue::default());
            return Some(result);
        }
        while self.play(Cue::default()) {}
        None
    }

    /// For the leader: one sample, with a turn for each thread that is not idle. `afresh` makes it
    /// the first of which pairs count.
    pub fn take(&mut self, iterations: u64, afresh: bool) -> Vec<Turn> {
        loop {
            let stale = self.aligned.is_none_or(|last| system::nanoseconds() - last > OFFSETS_LAST);
            self.play(Cue {
                iterations,
                afresh: afresh.into(),
                align_clocks: (self.cast.timed_start && stale).into(),
            });
            let turns = self.turns();
            // Word of the moment came too late: that is our delay, not the kernel's.
            if self.notice >= LONGEST_NOTICE || !turns.iter().any(|turn| turn.lap.late) {
                self.notice = (self.notice - self.notice / 16).max(10_000);
                return turns;
            }
            self.notice *= 4;
        }
    }

    /// Plays the leader's cue. False if that is to stop.
    fn play(&mut self, cue: Cue) -> bool {
        let mut cue = [cue];
        self.comm.broadcast(0, &mut cue);
        let [Cue { iterations, afresh, align_clocks }] = cue;
        if iterations == 0 {
            return false;
        }
        self.naps.take_if_due();
        if align_clocks != 0 {
            self.align_clocks();
        }
        // The start waits as the cell's own messages do; sleeping here would scatter the ranks.
        let comm = self.comm.polite_if(false);
        let timed = self.comm.rank == 0;
        self.crew.sample(&self.threads, iterations, afresh != 0, self.comm.polite, || {
            let began = if timed { system::nanoseconds() } else { 0 };
            comm.barrier();
            if timed {
                self.barrier_time = self.barrier_time.min((system::nanoseconds() - began) as f64 * 1e-9);
            }
            if !self.cast.timed_start {
                return AT_ONCE;
            }
            let mut moment = [system::nanoseconds() + self.notice];
            comm.broadcast(0, &mut moment);
            moment[0].saturating_add_signed(self.offset)
        });
        self.mine.clear();
        for thread in 0..self.crew.threads() {
            let hand = self.crew.hand(thread);
            let Lap { start, end, cpu, late } = hand.lap;
            self.mine.extend([start, end, cpu.map_or(u64::MAX, u64::from), late.into()]);
            let tallies = hand.ledger.tallies.borrow();
            self.mine.extend(tallies.iter().flat_map(|tally| [tally.value.to_bits(), tally.count.to_bits()]));
        }
        self.comm.gather(&self.mine, &mut self.all);
        true
    }

    fn turns(&self) -> Vec<Turn> {
        let threads = self.cast.threads;
        let indices = self.cast.active_ranks.iter().flat_map(|rank| rank * threads..(rank + 1) * threads);
        let turn = |(index, words): (usize, &[u64])| {
            let tally =
                |pair: &[u64]| Tally { value: f64::from_bits(pair[0]), count: f64::from_bits(pair[1]) };
            Turn {
                index,
                host: self.rank.host_of[index / threads],
                lap: Lap {
                    start: words[0],
                    end: words[1],
                    cpu: words[2].try_into().ok(),
                    late: words[3] != 0,
                },
                tallies: words[LAP_WORDS..].chunks(2).map(tally).collect(),
            }
        };
        let all = indices.zip(self.all.chunks(self.mine.len() / threads));
        all.filter(|&(index, _)| self.cast.parts[index].is_active()).map(turn).collect()
    }

    /// The leader reads each other host's clock, and trusts the quickest round trip.
    fn align_clocks(&mut self) {
        const TRIPS: usize = 12;
        let comm = self.comm.polite_if(false);
        let hosts: Vec<usize> = self.cast.active_ranks.iter().map(|&rank| self.rank.host_of[rank]).collect();
        let mut spokesmen = std::collections::BTreeMap::new();
        for (member, host) in hosts.iter().enumerate() {
            spokesmen.entry(host).or_insert(member);
        }
        let spokesman = spokesmen[&hosts[comm.rank]];
        let mut offsets = vec![0i64; comm.size];
        if comm.rank == 0 {
            for &member in spokesmen.values().filter(|&&member| member != 0) {
                let trip = |_| {
                    let (sent, mut there) = (system::nanoseconds(), [0u64]);
                    comm.send(member, &there);
                    comm.receive(member, &mut there);
                    let trip = system::nanoseconds() - sent;
                    (trip, there[0].wrapping_sub(sent + trip / 2) as i64)
                };
                offsets[member] = (0..TRIPS).map(trip).min().map_or(0, |(_, offset)| offset);
            }
        } else if comm.rank == spokesman {
            for _ in 0..TRIPS {
                comm.receive(0, &mut [0u64]);
                comm.send(0, &[system::nanoseconds()]);
            }
        }
        self.comm.broadcast(0, &mut offsets);
        (self.offset, self.aligned) = (offsets[spokesman], Some(system::nanoseconds()));
    }
}
