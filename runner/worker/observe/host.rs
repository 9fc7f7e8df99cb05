//! What a host's first rank sees of the host.

use std::time::Instant;

use super::{Reasons, trimmed};
use crate::model::{CpuUsage, HostUsage, IDLE_TICK};
use crate::system::{self, KernelLog};

pub struct HostWatch {
    log: Option<Result<KernelLog, String>>,
    cpus: Result<Vec<CpuUsage>, String>,
    throttled: Option<f64>,
    began: Instant,
}

impl HostWatch {
    /// `capture` adds the kernel's messages and settings.
    pub fn begin(capture: bool) -> HostWatch {
        HostWatch {
            log: capture.then(KernelLog::follow),
            throttled: system::throttled_time(),
            cpus: system::cpu_totals(),
            began: Instant::now(),
        }
    }

    pub fn end(self, reasons: &mut Reasons) -> HostUsage {
        let (now, wall_time) = (
            system::cpu_totals(),
            trimmed(self.began.elapsed().as_secs_f64()),
        );
        let cpus = self.cpus.and_then(|before| Ok(rises(&before, &now?)));
        let mut usage = HostUsage {
            name: system::host_name(),
            wall_time,
            throttled_time: self
                .throttled
                .and_then(|before| Some(trimmed((system::throttled_time()? - before).max(0.0)))),
            cpus: reasons.keep("idle_time", cpus).unwrap_or_default(),
            ..HostUsage::default()
        };
        if let Some(log) = self.log {
            usage.kernel_messages = reasons.keep("kernel_messages", log.map(KernelLog::messages));
            usage.scheduler_settings =
                reasons.keep("scheduler_settings", system::scheduler_settings());
        }
        usage
    }
}

/// For the CPUs that were online both times.
fn rises(before: &[CpuUsage], after: &[CpuUsage]) -> Vec<CpuUsage> {
    let rise = |before: Option<f64>, after: Option<f64>| Some(trimmed((after? - before?).max(0.0)));
    let cpu = |after: &CpuUsage| {
        let before = &before[before
            .binary_search_by_key(&after.cpu, |cpu| cpu.cpu)
            .ok()?];
        Some(CpuUsage {
            cpu: after.cpu,
            idle_time: rise(before.idle_time, after.idle_time),
            stolen_time: rise(before.stolen_time, after.stolen_time),
        })
    };
    after.iter().filter_map(cpu).collect()
}

pub fn other_load(host: &HostUsage) -> Result<f64, String> {
    let other_time = host.other_time().ok_or("idle time is not counted")?;
    // Each CPU's idle time may be off by a tick, and these errors add like random ones.
    if host.wall_time < 4.0 * IDLE_TICK * (host.cpus.len() as f64).sqrt() {
        return Err("the launch was too short to tell".to_owned());
    }
    Ok(((other_time / host.wall_time).max(0.0) * 100.0).round() / 100.0)
}
