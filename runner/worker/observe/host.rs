//! What a host's first rank sees of the host during a launch: idle, stolen and throttled time, its
//! CPU scheduler, and on request the operating system's messages and settings.

use std::time::Instant;

use super::{Reasons, trimmed};
use crate::base::machine::{CpuUsage, IDLE_TICK, SchedExt};
use crate::base::system::{self, KernelLog, Unobserved};
use crate::model::HostUsage;

/// The host's counters at the start of the measuring.
pub struct HostWatch {
    log: Option<Result<KernelLog, Unobserved>>,
    cpus: Result<Vec<CpuUsage>, Unobserved>,
    throttled: Option<f64>,
    /// The CPU scheduler, and its description with its options.
    sched_ext: Result<(SchedExt, String), Unobserved>,
    began: Instant,
}

impl HostWatch {
    /// Reads the counters. `capture` adds the operating system's messages and scheduler settings.
    pub fn begin(capture: bool) -> HostWatch {
        let sched_ext = system::sched_ext().map(|scheduler| {
            let description = system::describe_sched_ext(&scheduler);
            (scheduler, description)
        });
        HostWatch {
            log: capture.then(KernelLog::follow),
            sched_ext,
            throttled: system::throttled_time(),
            cpus: system::cpu_totals(),
            began: Instant::now(),
        }
    }

    /// Reads the counters again, and returns by how much they rose.
    pub fn end(self, reasons: &mut Reasons) -> HostUsage {
        let now = system::cpu_totals();
        let wall_time = trimmed(self.began.elapsed().as_secs_f64());
        let cpus = self.cpus.and_then(|before| Ok(rises(&before, &now?)));
        let mut usage = HostUsage {
            name: system::host_name(),
            wall_time,
            throttled_time: self
                .throttled
                .and_then(|before| rise(Some(before), system::throttled_time())),
            cpus: reasons.keep("idle_time", cpus).unwrap_or_default(),
            ..HostUsage::default()
        };
        let schedulers = self
            .sched_ext
            .and_then(|before| Ok((before, system::sched_ext()?)));
        if let Some(((before, description), after)) = reasons.keep("sched_ext", schedulers) {
            if let (Some(earlier), Some(later)) = (before.loads, after.loads) {
                usage.sched_ext_loads = later.checked_sub(earlier);
            }
            // Options change only with a load, so the loader is looked for again only after one.
            usage.sched_ext_after = if after == before {
                Some(description.clone())
            } else {
                Some(system::describe_sched_ext(&after))
            };
            usage.sched_ext = Some(description);
        }
        if let Some(log) = self.log {
            usage.kernel_messages = reasons.keep("kernel_messages", log.map(KernelLog::messages));
            usage.scheduler_settings =
                reasons.keep("scheduler_settings", system::scheduler_settings());
        }
        usage
    }
}

/// By how many seconds a counter rose, if both readings are known.
fn rise(before: Option<f64>, after: Option<f64>) -> Option<f64> {
    let seconds = after? - before?;
    Some(trimmed(seconds.max(0.0)))
}

/// By how much the counters rose, for each CPU that was online at both readings.
fn rises(before: &[CpuUsage], after: &[CpuUsage]) -> Vec<CpuUsage> {
    let mut rises = Vec::new();
    for later in after {
        let Ok(index) = before.binary_search_by_key(&later.cpu, |usage| usage.cpu) else {
            continue;
        };
        let earlier = &before[index];
        rises.push(CpuUsage {
            cpu: later.cpu,
            idle_time: rise(earlier.idle_time, later.idle_time),
            stolen_time: rise(earlier.stolen_time, later.stolen_time),
        });
    }
    rises
}

/// How many CPUs other programs kept busy on average, to two decimals.
pub fn other_load(host: &HostUsage) -> Result<f64, Unobserved> {
    let other_time = host
        .other_time()
        .ok_or_else(|| Unobserved("idle time is not counted".to_owned()))?;
    // Each CPU's idle time may be off by a tick, and these errors add like random ones.
    if host.wall_time < 4.0 * IDLE_TICK * (host.cpus.len() as f64).sqrt() {
        return Err(Unobserved("the launch was too short to tell".to_owned()));
    }
    let load = (other_time / host.wall_time).max(0.0);
    Ok((load * 100.0).round() / 100.0)
}
