//! What one measuring thread sees of itself.

use std::collections::BTreeSet;
use std::ops::Sub;
use std::time::Instant;

use super::{Reasons, trimmed};
use crate::model::{Scheduler, ThreadUsage};
use crate::system::{self, HardwareCounters, ThreadLocator, ThreadTotals};

struct Reading {
    at: Instant,
    cpu_time: f64,
    totals: ThreadTotals,
    hardware: [Result<u64, String>; 3],
}

/// Every method but `usage` must be called on the watched thread.
#[derive(Default)]
pub struct ThreadWatch {
    placed_on: Option<u32>,
    scheduler: Scheduler,
    seen_on: BTreeSet<u32>,
    counters: Option<HardwareCounters>,
    pub locator: Option<Result<ThreadLocator, String>>,
    first: Option<Reading>,
    found: Option<(ThreadUsage, Reasons)>,
}

fn rise<T: Sub<Output = T> + PartialOrd>(
    before: Result<T, String>,
    after: Result<T, String>,
) -> Result<T, String> {
    let (before, after) = (before?, after?);
    if after >= before {
        Ok(after - before)
    } else {
        Err("the counter went backwards".to_owned())
    }
}

impl ThreadWatch {
    pub fn expect(&mut self, placed_on: Option<u32>, scheduler: Scheduler) {
        (self.placed_on, self.scheduler) = (placed_on, scheduler);
    }

    /// What may be slow, and should not count as measuring.
    pub fn prepare(&mut self) {
        self.counters = Some(HardwareCounters::start());
    }

    pub fn make_locator(&mut self) {
        self.locator = Some(ThreadLocator::new());
    }

    pub fn begin(&mut self) {
        self.first = self.read();
    }

    /// In place of `prepare` and `begin`, for a thread that a program has started since `began`.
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
        let hardware = std::array::from_fn(|_| Err("it was not counted from its start".to_owned()));
        self.first = Some(Reading {
            at: began,
            cpu_time: 0.0,
            totals,
            hardware,
        });
    }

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

    pub fn end(&mut self) {
        let (Some(first), Some(last)) = (self.first.take(), self.read()) else {
            return;
        };
        let mut reasons = Reasons::default();
        let (before, after) = (first.totals, last.totals);
        let mut hardware = first
            .hardware
            .into_iter()
            .zip(last.hardware)
            .map(|(before, after)| rise(before, after));
        let [cycles, instructions, cache_misses] = ["cycles", "instructions", "cache_misses"]
            .map(|field| reasons.keep(field, hardware.next()?));
        let seen_on =
            Some(Vec::from_iter(self.seen_on.iter().copied())).filter(|cpus| !cpus.is_empty());
        let usage = ThreadUsage {
            placed_on: self.placed_on,
            cpus: reasons.keep("cpus", system::cpu_mask()),
            cpus_used: reasons.keep(
                "cpus_used",
                seen_on.ok_or("this system does not tell a thread its CPU".to_owned()),
            ),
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
            cycles,
            instructions,
            cache_misses,
        };
        self.found = Some((usage, reasons));
    }

    pub fn usage(&mut self, reasons: &mut Reasons) -> ThreadUsage {
        let (usage, own) = self.found.take().unwrap_or_default();
        reasons.0.extend(own.0);
        usage
    }
}
