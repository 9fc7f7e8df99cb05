//! Taking samples on the ranks that are not idle.
//!
//! The first of them leads: it alone decides, and tells the others what to run next, so they cannot
//! disagree. After each sample it gathers a few numbers from each thread.

use std::collections::BTreeSet;

use super::clocks::CommonClock;
use super::context::MetricTally;
use super::pool::ThreadPool;
use super::probes::Probes;
use super::roles::Roles;
use super::table::seconds;
use super::thread::{AT_ONCE, RunTimes};
use crate::base::system;
use crate::model::MachineState;
use crate::sdk::start::{Ruling, Starter, TimedStart};
use crate::worker::comm::{Comm, Plain};
use crate::worker::rank::Rank;
use crate::worker::safety::RtThrottle;

/// The words of a [`RunTimes`] in a message; two for each metric's tally follow.
const TIMES_WORDS: usize = 5;
/// How often the probes are read before a size and after it, if they are not read between its samples.
const PROBES_AT_ENDS: u32 = 4;

/// What the leader tells the other ranks to do next.
#[derive(Clone, Copy, Default)]
#[repr(C)]
struct SampleCommand {
    /// 0 ends the size, unless there are probes to read.
    iterations: u64,
    /// The ticket for the probes that take two ranks; 0 leaves those probes out.
    ticket: u64,
    /// How often the probes are read before the sample.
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
    /// On the common clock, if the start was timed or its skew is watched.
    pub times: RunTimes,
    /// For each metric.
    pub tallies: Vec<MetricTally>,
}

/// Takes the samples of one size on an active rank.
pub struct Sampler<'a> {
    rank: &'a Rank,
    pool: &'a ThreadPool,
    roles: &'a Roles,
    throttle: &'a mut RtThrottle,
    probes: Option<&'a mut Probes>,
    state: MachineState,
    /// Whether two threads ended the last sample on one CPU.
    is_crowded: bool,
    /// The ranks that are not idle; they sleep while waiting if their threads must share CPUs.
    comm: Comm,
    threads: Vec<usize>,
    clock: &'a mut CommonClock,
    starter: Starter,
    /// When the leader announced the last timed start, in nanoseconds.
    announced: u64,
    /// The quickest barrier so far, in seconds.
    pub barrier_time: f64,
    /// This rank's message about the last sample.
    mine: Vec<u64>,
    /// On the leader, the messages of all active ranks.
    all: Vec<u64>,
}

impl<'a> Sampler<'a> {
    pub fn new(
        rank: &'a Rank,
        pool: &'a ThreadPool,
        roles: &'a Roles,
        throttle: &'a mut RtThrottle,
        clock: &'a mut CommonClock,
        mut probes: Option<&'a mut Probes>,
        comm: Comm,
    ) -> Sampler<'a> {
        if let Some(probes) = &mut probes {
            let me = rank.world.rank;
            let mut active_on_host = roles.active_ranks.clone();
            active_on_host.retain(|&other| rank.host_of[other] == rank.host_of[me]);
            probes.begin(&active_on_host, me);
        }
        Sampler {
            probes,
            state: MachineState::default(),
            is_crowded: false,
            threads: roles.active_threads(rank.world.rank),
            clock,
            starter: Starter::default(),
            announced: 0,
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

    /// Whether the active threads cannot all run at once.
    pub fn shares_cpus(&self) -> bool {
        self.comm.sleeping_wait
    }

    /// Whether samples have a timed start on more than one host.
    pub fn is_timed_between_hosts(&self) -> bool {
        self.roles.timed_start && self.clock.spans_hosts()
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

    /// For the leader: takes one sample, with an entry for each thread that is not idle. `clear_pairs`
    /// forgets the values that the kernel has reported for pairs of ranks before this sample.
    pub fn take(&mut self, iterations: u64, clear_pairs: bool) -> Vec<ThreadSample> {
        loop {
            let mut sample = self.run_once(iterations, clear_pairs);
            if !self.roles.timed_start {
                return sample;
            }
            let start = self.timed_start(&sample);
            match self.starter.judge(start) {
                Ruling::Retake => {}
                Ruling::Count => return sample,
                Ruling::CountWithoutDelay => {
                    time_from_last_start(&mut sample);
                    return sample;
                }
            }
        }
    }

    /// For the leader: like [`Sampler::take`], but a late start is not worth a retake.
    pub fn take_for_warm_up(&mut self, iterations: u64) -> Vec<ThreadSample> {
        let mut sample = self.run_once(iterations, false);
        if self.roles.timed_start {
            let delivery = self.timed_start(&sample).delivery;
            self.starter.record_delivery(delivery);
            time_from_last_start(&mut sample);
        }
        sample
    }

    fn run_once(&mut self, iterations: u64, clear_pairs: bool) -> Vec<ThreadSample> {
        let needs_clock = self.roles.timed_start || self.roles.watches_skew;
        let align_clocks = (needs_clock && self.clock.is_stale()).into();
        // One operation alone would feel what the probes do to the caches.
        let probing = self.probing(self.roles.batched.into());
        self.execute(SampleCommand {
            iterations,
            clear_pairs: clear_pairs.into(),
            align_clocks,
            ..probing
        });
        let sample = self.decode();
        self.is_crowded = is_crowded(&sample);
        sample
    }

    /// How the timed start of the last sample went.
    fn timed_start(&self, sample: &[ThreadSample]) -> TimedStart {
        let is_crowded = self.is_crowded || self.shares_cpus();
        let mut start = TimedStart {
            delivery: 0.0,
            delay: 0.0,
            duration: 0.0,
            is_crowded,
        };
        for ThreadSample { times, .. } in sample {
            start.delivery = start.delivery.max(seconds(self.announced, times.heard));
            start.delay = start.delay.max(seconds(times.start, times.began));
            start.duration = start.duration.max(seconds(times.start, times.end));
        }
        start
    }

    /// A command that only reads the probes, so many times.
    fn probing(&self, times: u32) -> SampleCommand {
        let ticket = if self.is_crowded {
            0
        } else {
            system::nanoseconds()
        };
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
    pub fn state(&mut self) -> MachineState {
        if self.probes.is_some() {
            let times = if self.roles.batched {
                1
            } else {
                PROBES_AT_ENDS
            };
            let probing = self.probing(times);
            self.execute(SampleCommand {
                reports_state: 1,
                ..probing
            });
        }
        self.state
    }

    /// Broadcasts the leader's command and carries it out. Returns false if the command is to stop.
    fn execute(&mut self, command: SampleCommand) -> bool {
        let mut message = [command];
        self.comm.broadcast(0, &mut message);
        let [command] = message;
        let SampleCommand {
            iterations,
            clear_pairs,
            align_clocks,
            ..
        } = command;
        if command.probes > 0 {
            self.read_probes(&command);
        }
        if iterations == 0 {
            return command.probes > 0;
        }
        self.throttle.sleep_if_due();
        if align_clocks != 0 {
            self.clock.align(self.comm);
        }
        if self.roles.timed_start {
            self.clock.show_to_kernels();
        }
        // The start waits as the cell's own messages do; sleeping here would scatter the ranks.
        let comm = self.comm.sleeping_if(false);
        let timed = self.comm.rank == 0;
        let notice = (self.starter.notice() * 1e9) as u64;
        self.pool.sample(
            &self.threads,
            iterations,
            clear_pairs != 0,
            self.comm.sleeping_wait,
            || {
                let began = if timed { system::nanoseconds() } else { 0 };
                comm.barrier();
                if timed {
                    self.barrier_time = self
                        .barrier_time
                        .min((system::nanoseconds() - began) as f64 * 1e-9);
                }
                if !self.roles.timed_start {
                    return AT_ONCE;
                }
                self.announced = system::nanoseconds();
                let mut moment = [self.announced + notice];
                comm.broadcast(0, &mut moment);
                self.clock.to_local(moment[0])
            },
        );
        self.encode();
        self.comm.gather(&self.mine, &mut self.all);
        true
    }

    /// Reads the probes as the command says, and gathers the machine's state if it asks for that.
    fn read_probes(&mut self, command: &SampleCommand) {
        let Some(probes) = &mut self.probes else {
            return;
        };
        if command.clear_pairs != 0 {
            probes.forget();
        }
        probes.read(command.probes, command.ticket);
        if command.reports_state != 0 {
            let cpus = system::cpu_mask().ok().map(|mask| mask.len() as u32);
            self.state = MachineState {
                cpus,
                ..probes.state(self.comm)
            };
        }
    }

    /// Writes the times and tallies of each of this rank's threads into `mine`.
    fn encode(&mut self) {
        self.mine.clear();
        for thread in self.pool.each() {
            let RunTimes {
                start,
                end,
                cpu,
                heard,
                began,
            } = thread.times;
            self.mine
                .extend([start, end, heard, began].map(|time| self.clock.to_common(time)));
            self.mine.push(cpu.map_or(u64::MAX, u64::from));
            let tallies = thread.reports().tallies.borrow();
            self.mine.extend(
                tallies
                    .iter()
                    .flat_map(|tally| [tally.value.to_bits(), tally.count.to_bits()]),
            );
        }
    }

    /// For the leader: reads the gathered messages, and leaves out the idle threads.
    fn decode(&self) -> Vec<ThreadSample> {
        let threads = self.roles.threads;
        let indices = self
            .roles
            .active_ranks
            .iter()
            .flat_map(|rank| rank * threads..(rank + 1) * threads);
        let words_per_thread = self.mine.len() / threads;
        let mut sample = Vec::new();
        for (index, words) in indices.zip(self.all.chunks(words_per_thread)) {
            if self.roles.by_thread[index].is_active() {
                let host = self.rank.host_of[index / threads];
                sample.push(decode_thread(index, host, words));
            }
        }
        sample
    }
}

/// Reads the words that [`Sampler::encode`] wrote for one thread.
fn decode_thread(index: usize, host: usize, words: &[u64]) -> ThreadSample {
    let times = RunTimes {
        start: words[0],
        end: words[1],
        heard: words[2],
        began: words[3],
        cpu: words[4].try_into().ok(),
    };
    let tallies = words[TIMES_WORDS..]
        .chunks(2)
        .map(|pair| MetricTally {
            value: f64::from_bits(pair[0]),
            count: f64::from_bits(pair[1]),
        })
        .collect();
    ThreadSample {
        index,
        host,
        times,
        tallies,
    }
}

/// Whether two threads ended the sample on one CPU.
pub fn is_crowded(sample: &[ThreadSample]) -> bool {
    let mut taken = BTreeSet::new();
    for entry in sample {
        if let Some(cpu) = entry.times.cpu
            && !taken.insert((entry.host, cpu))
        {
            return true;
        }
    }
    false
}

/// Takes the delay of a late start out of the times of the threads that may have waited for it.
fn time_from_last_start(sample: &mut [ThreadSample]) {
    let last_start = sample
        .iter()
        .map(|entry| entry.times.began)
        .max()
        .unwrap_or(0);
    for ThreadSample { times, .. } in sample {
        if times.end > last_start {
            times.start = last_start;
        }
    }
}
