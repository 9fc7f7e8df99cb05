//! Taking samples on the ranks that are not idle.
//!
//! The first of them leads: it alone decides, and tells the others what to run next, so they cannot
//! disagree. After each sample it gathers a few numbers from each thread.

use std::collections::BTreeSet;

use super::context::Tally;
use super::pool::ThreadPool;
use super::probes::Probes;
use super::roles::Roles;
use super::thread::{AT_ONCE, RunTimes};
use crate::model::State;
use crate::system;
use crate::worker::comm::{Comm, Plain};
use crate::worker::rank::Rank;
use crate::worker::safety::RtThrottle;

/// Clocks drift by some microseconds a second, so their offsets are renewed this often, in nanoseconds.
const OFFSETS_LAST: u64 = 50_000_000;
/// The most warning that ranks get of a timed start, in nanoseconds.
const LONGEST_NOTICE: u64 = 50_000_000;
/// The words of a [`RunTimes`] in a message; two for each metric's tally follow.
const TIMES_WORDS: usize = 4;
/// How often the probes are read before a size and after it, where not between its samples.
const PROBES_AT_ENDS: u32 = 4;

#[derive(Clone, Copy, Default)]
#[repr(C)]
struct SampleCommand {
    /// 0 ends the size, unless there are probes to read.
    iterations: u64,
    /// For the probes that take two ranks; 0 leaves those out.
    ticket: u64,
    /// How often the probes are read, first.
    probes: u32,
    reports_state: u32,
    clear_pairs: u32,
    align_clocks: u32,
}

// SAFETY: integers, with no gap between them.
unsafe impl Plain for SampleCommand {}

/// What one thread did in one sample.
#[derive(Debug, Clone, Default)]
pub struct ThreadSample {
    /// `rank * threads + thread`.
    pub index: usize,
    pub host: usize,
    pub times: RunTimes,
    /// For each metric.
    pub tallies: Vec<Tally>,
}

pub struct Sampler<'a> {
    rank: &'a Rank,
    pool: &'a ThreadPool,
    roles: &'a Roles,
    throttle: &'a mut RtThrottle,
    probes: Option<&'a mut Probes>,
    state: State,
    /// Whether two threads ended the last sample on one CPU.
    is_crowded: bool,
    /// The ranks that are not idle; they sleep while waiting if their threads must share CPUs.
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

impl<'a> Sampler<'a> {
    pub fn new(
        rank: &'a Rank,
        pool: &'a ThreadPool,
        roles: &'a Roles,
        throttle: &'a mut RtThrottle,
        mut probes: Option<&'a mut Probes>,
        comm: Comm,
    ) -> Sampler<'a> {
        if let Some(probes) = &mut probes {
            let is_here = |other: &usize| rank.host_of[*other] == rank.host_of[rank.world.rank];
            probes
                .begin(&Vec::from_iter(roles.active_ranks.iter().copied().filter(is_here)), rank.world.rank);
        }
        Sampler {
            probes,
            state: State::default(),
            is_crowded: false,
            threads: roles.active_threads(rank.world.rank),
            offset: 0,
            aligned: None,
            notice: 10_000,
            barrier_time: f64::INFINITY,
            mine: Vec::new(),
            all: Vec::new(),
            rank,
            pool,
            roles,
            throttle,
            comm,
        }
    }

    pub fn shares_cpus(&self) -> bool {
        self.comm.sleeping_wait
    }

    pub fn roles(&self) -> &'a Roles {
        self.roles
    }

    /// The leader runs `lead`, and gets its result; the others take part in the samples that it takes.
    pub fn run<T>(mut self, lead: impl FnOnce(&mut Sampler) -> T) -> Option<T> {
        if self.comm.rank == 0 {
            let result = lead(&mut self);
            self.execute(SampleCommand::default());
            return Some(result);
        }
        while self.execute(SampleCommand::default()) {}
        None
    }

    /// For the leader: one sample, with an entry for each thread that is not idle. `clear_pairs` makes it
    /// the first of which pairs count.
    pub fn take(&mut self, iterations: u64, clear_pairs: bool) -> Vec<ThreadSample> {
        loop {
            let stale = self.aligned.is_none_or(|last| system::nanoseconds() - last > OFFSETS_LAST);
            let align_clocks = (self.roles.timed_start && stale).into();
            // One operation alone would feel what the probes do to the caches.
            let probing = self.probing(self.roles.batched.into());
            self.execute(SampleCommand {
                iterations,
                clear_pairs: clear_pairs.into(),
                align_clocks,
                ..probing
            });
            let (sample, mut taken) = (self.decode(), BTreeSet::new());
            self.is_crowded =
                !sample.iter().all(|entry| entry.times.cpu.is_none_or(|cpu| taken.insert((entry.host, cpu))));
            // A rank learnt of the moment too late: that is our delay, not the kernel's.
            if self.notice >= LONGEST_NOTICE || !sample.iter().any(|entry| entry.times.late) {
                self.notice = (self.notice - self.notice / 16).max(10_000);
                return sample;
            }
            self.notice *= 4;
        }
    }

    fn probing(&self, times: u32) -> SampleCommand {
        let ticket = if self.is_crowded { 0 } else { system::nanoseconds() };
        SampleCommand {
            probes: if self.probes.is_some() { times } else { 0 },
            ticket,
            ..SampleCommand::default()
        }
    }

    /// For the leader: reads the probes before the warm-up, if that will not be done between the samples.
    pub fn probe_first(&mut self) {
        if self.probes.is_some() && !self.roles.batched {
            self.execute(self.probing(PROBES_AT_ENDS));
        }
    }

    /// For the leader: reads the probes once more, and gives what all ranks have read.
    pub fn state(&mut self) -> State {
        if self.probes.is_some() {
            let probing = self.probing(if self.roles.batched { 1 } else { PROBES_AT_ENDS });
            self.execute(SampleCommand { reports_state: 1, ..probing });
        }
        self.state
    }

    /// Does what the leader commands. False if that is to stop.
    fn execute(&mut self, command: SampleCommand) -> bool {
        let mut command = [command];
        self.comm.broadcast(0, &mut command);
        let [SampleCommand { iterations, ticket, probes: times, reports_state, clear_pairs, align_clocks }] =
            command;
        if let Some(probes) = self.probes.as_mut().filter(|_| times > 0) {
            if clear_pairs != 0 {
                probes.forget();
            }
            probes.read(times, ticket);
            if reports_state != 0 {
                let cpus = system::cpu_mask().ok().map(|mask| mask.len() as u32);
                self.state = State { cpus, ..probes.state(self.comm) };
            }
        }
        if iterations == 0 {
            return times > 0;
        }
        self.throttle.sleep_if_due();
        if align_clocks != 0 {
            self.align_clocks();
        }
        // The start waits as the cell's own messages do; sleeping here would scatter the ranks.
        let comm = self.comm.sleeping_if(false);
        let timed = self.comm.rank == 0;
        self.pool.sample(&self.threads, iterations, clear_pairs != 0, self.comm.sleeping_wait, || {
            let began = if timed { system::nanoseconds() } else { 0 };
            comm.barrier();
            if timed {
                self.barrier_time = self.barrier_time.min((system::nanoseconds() - began) as f64 * 1e-9);
            }
            if !self.roles.timed_start {
                return AT_ONCE;
            }
            let mut moment = [system::nanoseconds() + self.notice];
            comm.broadcast(0, &mut moment);
            moment[0].saturating_add_signed(self.offset)
        });
        self.mine.clear();
        for thread in self.pool.each() {
            let RunTimes { start, end, cpu, late } = thread.times;
            self.mine.extend([start, end, cpu.map_or(u64::MAX, u64::from), late.into()]);
            let tallies = thread.reports().tallies.borrow();
            self.mine.extend(tallies.iter().flat_map(|tally| [tally.value.to_bits(), tally.count.to_bits()]));
        }
        self.comm.gather(&self.mine, &mut self.all);
        true
    }

    fn decode(&self) -> Vec<ThreadSample> {
        let threads = self.roles.threads;
        let indices = self.roles.active_ranks.iter().flat_map(|rank| rank * threads..(rank + 1) * threads);
        let entry = |(index, words): (usize, &[u64])| {
            let tally =
                |pair: &[u64]| Tally { value: f64::from_bits(pair[0]), count: f64::from_bits(pair[1]) };
            let (cpu, late) = (words[2].try_into().ok(), words[3] != 0);
            let times = RunTimes { start: words[0], end: words[1], cpu, late };
            let tallies = words[TIMES_WORDS..].chunks(2).map(tally).collect();
            ThreadSample { index, host: self.rank.host_of[index / threads], times, tallies }
        };
        let all = indices.zip(self.all.chunks(self.mine.len() / threads));
        all.filter(|&(index, _)| self.roles.by_thread[index].is_active()).map(entry).collect()
    }

    /// The leader reads each other host's clock, and trusts the quickest round trip.
    fn align_clocks(&mut self) {
        const TRIPS: usize = 12;
        let comm = self.comm.sleeping_if(false);
        let hosts: Vec<usize> = self.roles.active_ranks.iter().map(|&rank| self.rank.host_of[rank]).collect();
        let mut first_on_host = std::collections::BTreeMap::new();
        for (member, host) in hosts.iter().enumerate() {
            first_on_host.entry(host).or_insert(member);
        }
        let clock_owner = first_on_host[&hosts[comm.rank]];
        let mut offsets = vec![0i64; comm.size];
        if comm.rank == 0 {
            for &member in first_on_host.values().filter(|&&member| member != 0) {
                let trip = |_| {
                    let (sent, mut there) = (system::nanoseconds(), [0u64]);
                    comm.send(member, &there);
                    comm.receive(member, &mut there);
                    let trip = system::nanoseconds() - sent;
                    (trip, there[0].wrapping_sub(sent + trip / 2) as i64)
                };
                offsets[member] = (0..TRIPS).map(trip).min().map_or(0, |(_, offset)| offset);
            }
        } else if comm.rank == clock_owner {
            for _ in 0..TRIPS {
                comm.receive(0, &mut [0u64]);
                comm.send(0, &[system::nanoseconds()]);
            }
        }
        self.comm.broadcast(0, &mut offsets);
        (self.offset, self.aligned) = (offsets[clock_owner], Some(system::nanoseconds()));
    }
}
