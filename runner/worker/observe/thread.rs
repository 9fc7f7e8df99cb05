//! What one measuring thread sees of itself: its CPUs, its policy, and the rise of its counters.

use std::collections::BTreeSet;
use std::ops::Sub;
use std::time::Instant;

use super::{Reasons, trimmed};
use crate::base::machine::Scheduler;
use crate::base::system::{self, HardwareCounters, ThreadLocator, ThreadTotals, Unobserved};
use crate::model::ThreadUsage;

/// A thread's counters at one moment.
struct Reading {
    at: Instant,
    cpu_time: f64,
    totals: ThreadTotals,
    /// Cycles, instructions and cache misses.
    hardware: [Result<u64, Unobserved>; 3],
}

/// Watches one thread. Every method but `usage` must be called on that thread.
#[derive(Default)]
pub struct ThreadWatch {
    placed_on: Option<u32>,
    scheduler: Scheduler,
    seen_on: BTreeSet<u32>,
    counters: Option<HardwareCounters>,
    pub locator: Option<Result<ThreadLocator, Unobserved>>,
    /// The counters at `begin`.
    first: Option<Reading>,
    /// What `end` has found.
    found: Option<(ThreadUsage, Reasons)>,
}

/// By how much a counter rose.
fn rise<T: Sub<Output = T> + PartialOrd>(
    before: Result<T, Unobserved>,
    after: Result<T, Unobserved>,
) -> Result<T, Unobserved> {
    let before = before?;
    let after = after?;
    if after >= before {
        Ok(after - before)
    } else {
        Err(Unobserved("the counter went backwards".to_owned()))
    }
}

impl ThreadWatch {
    /// Notes the CPU and the policy that the thread was given.
    pub fn expect(&mut self, placed_on: Option<u32>, scheduler: Scheduler) {
        self.placed_on = placed_on;
        self.scheduler = scheduler;
    }

    /// Opens the hardware counters, which may be slow, and should not count as measuring.
    pub fn prepare(&mut self) {
        self.counters = Some(HardwareCounters::start());
    }

    /// Lets another thread look up which CPU this thread is on.
    pub fn make_locator(&mut self) {
        self.locator = Some(ThreadLocator::new());
    }

    /// Takes the first reading, if `prepare` was called.
    pub fn begin(&mut self) {
        self.first = self.read();
    }

    /// Takes the place of `prepare` and `begin`, for a thread that a program has started since `began`.
    pub fn count_whole_life(&mut self, began: Instant) {
        self.prepare();
        let totals = ThreadTotals {
            user_time: Ok(0.0),
            system_time: Ok(0.0),
            wait_time: Ok(0.0),
            voluntary_switches: Ok(0),
            involuntary_switches: Ok(0),
            migrations: Ok(0),
        };
        let hardware = std::array::from_fn(|_| {
            Err(Unobserved("it was not counted from its start".to_owned()))
        });
        self.first = Some(Reading {
            at: began,
            cpu_time: 0.0,
            totals,
            hardware,
        });
    }

    /// Notes the CPU that the thread is on now, and returns it.
    pub fn note_cpu(&mut self) -> Option<u32> {
        let cpu = system::current_cpu()?;
        self.seen_on.insert(cpu);
        Some(cpu)
    }

    fn read(&mut self) -> Option<Reading> {
        let hardware = self.counters.as_ref()?.read();
        self.note_cpu();
        Some(Reading {
            totals: system::thread_totals(),
            at: Instant::now(),
            cpu_time: system::thread_cpu_time(),
            hardware,
        })
    }

    /// The CPUs on which the thread has been seen.
    fn cpus_used(&self) -> Result<Vec<u32>, Unobserved> {
        if self.seen_on.is_empty() {
            return Err(Unobserved(
                "this system does not tell a thread its CPU".to_owned(),
            ));
        }
        Ok(self.seen_on.iter().copied().collect())
    }

    /// Takes the last reading, and keeps the result for `usage`.
    pub fn end(&mut self) {
        let (Some(first), Some(last)) = (self.first.take(), self.read()) else {
            return;
        };
        let mut reasons = Reasons::default();
        let before = first.totals;
        let after = last.totals;
        let [first_cycles, first_instructions, first_misses] = first.hardware;
        let [last_cycles, last_instructions, last_misses] = last.hardware;
        let usage = ThreadUsage {
            placed_on: self.placed_on,
            cpus: reasons.keep("cpus", system::cpu_mask()),
            cpus_used: reasons.keep("cpus_used", self.cpus_used()),
            policy: reasons.keep("policy", system::policy(self.scheduler)),
            wall_time: trimmed((last.at - first.at).as_secs_f64()),
            cpu_time: Some(trimmed(last.cpu_time - first.cpu_time)),
            user_time: reasons
                .keep("user_time", rise(before.user_time, after.user_time))
                .map(trimmed),
            system_time: reasons
                .keep("system_time", rise(before.system_time, after.system_time))
                .map(trimmed),
            wait_time: reasons
                .keep("wait_time", rise(before.wait_time, after.wait_time))
                .map(trimmed),
            voluntary_switches: reasons.keep(
                "voluntary_switches",
                rise(before.voluntary_switches, after.voluntary_switches),
            ),
            involuntary_switches: reasons.keep(
                "involuntary_switches",
                rise(before.involuntary_switches, after.involuntary_switches),
            ),
            migrations: reasons.keep("migrations", rise(before.migrations, after.migrations)),
            cycles: reasons.keep("cycles", rise(first_cycles, last_cycles)),
            instructions: reasons.keep("instructions", rise(first_instructions, last_instructions)),
            cache_misses: reasons.keep("cache_misses", rise(first_misses, last_misses)),
        };
        self.found = Some((usage, reasons));
    }

    /// Hands over what `end` found, and adds the reasons for its null fields.
    pub fn usage(&mut self, reasons: &mut Reasons) -> ThreadUsage {
        let (usage, own) = self.found.take().unwrap_or_default();
        reasons.0.extend(own.0);
        usage
    }
}
