//! What keeps a rank from outliving its launch or locking the machine.

use std::os::unix::process::parent_id;
use std::time::{Duration, Instant};

use super::output::{CrashReporter, OrFail, exit};
use crate::model::Scheduler;
use crate::protocol::RankSetup;
use crate::system;

/// The runner should be the first to notice a time-out, since it can explain and clean up.
pub const GRACE: f64 = 5.0;
/// For how long real-time ranks may keep every CPU from everything else, in seconds.
const LONGEST_LOCKOUT: f64 = 2.0;

pub fn die_with_launcher() {
    let launcher = parent_id();
    // Where this is not available, the time-out still ends the rank.
    let _ = system::die_with_parent(libc::SIGKILL);
    if parent_id() != launcher {
        exit(1);
    }
}

pub fn end_after(timeout: f64) {
    if timeout > 0.0 {
        system::kill_after(timeout + GRACE).or_fail();
    }
}

pub fn is_real_time(scheduler: Scheduler) -> bool {
    matches!(scheduler, Scheduler::Fifo(_) | Scheduler::Rr(_))
}

/// Must come before a thread turns real-time. A host has `threads` of them, on `used` of its `cpus`.
pub fn limit_real_time(
    setting: &RankSetup,
    threads: usize,
    used: usize,
    cpus: usize,
) -> Result<(), String> {
    if !is_real_time(setting.scheduler) {
        return Ok(());
    }
    // Threads on one CPU use up their allowances one after the other.
    let depth = threads.div_ceil(used.max(1)).max(1);
    let harmless = depth == 1 && used < cpus && setting.timeout > 0.0;
    let seconds = if harmless {
        setting.timeout + GRACE
    } else {
        (LONGEST_LOCKOUT / depth as f64).max(0.05)
    };
    system::limit_real_time(seconds)?;
    let reason = format!(
        "a rank under scheduler {} ran for {seconds:.2} s without sleeping, and was ended to keep the host \
         usable. Its {threads} real-time threads had {used} of {cpus} CPUs; give each a core, and leave one free",
        setting.scheduler
    );
    std::mem::forget(CrashReporter::on(&[libc::SIGXCPU], reason));
    Ok(())
}

/// Lets a real-time thread sleep between samples, so that other tasks run and its RLIMIT_RTTIME starts again.
pub struct RtThrottle(Option<Instant>);

impl RtThrottle {
    pub fn under(scheduler: Scheduler) -> RtThrottle {
        RtThrottle(is_real_time(scheduler).then(Instant::now))
    }

    pub fn sleep_if_due(&mut self) {
        if self
            .0
            .is_some_and(|last| last.elapsed() > Duration::from_millis(20))
        {
            std::thread::sleep(Duration::from_millis(1));
            self.0 = Some(Instant::now());
        }
    }
}
