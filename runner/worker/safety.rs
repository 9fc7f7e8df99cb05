//! What keeps a rank from outliving its launch or locking the machine.

use std::os::unix::process::parent_id;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;

use super::output::{CrashReporter, OrFail, exit};
use crate::base::machine::Scheduler;
use crate::base::system;
use crate::model::Unavailable;
use crate::model::protocol::RankSetup;

/// The seconds by which a rank outlasts its time-out. The runner should be the first to notice a time-out,
/// since it can explain and clean up.
pub const GRACE: f64 = 5.0;
/// For how long real-time ranks may keep every CPU from everything else, in seconds.
const MAX_LOCKOUT: f64 = 2.0;
/// The seconds that a real-time thread may always run without sleeping.
const MIN_ALLOWANCE: f64 = 0.05;
/// A real-time thread sleeps for `THROTTLE_SLEEP` once it has been awake for `THROTTLE_PERIOD`.
const THROTTLE_PERIOD: Duration = Duration::from_millis(20);
const THROTTLE_SLEEP: Duration = Duration::from_millis(1);

/// Has the system kill this process when its parent ends.
pub fn die_with_launcher() {
    let launcher = parent_id();
    // Where this is not available, the time-out still ends the rank.
    let _ = system::die_with_parent(Signal::SIGKILL);
    if parent_id() != launcher {
        exit(1);
    }
}

/// Has the system kill this process shortly after a time-out in seconds, unless that is 0.
pub fn end_after(timeout: f64) {
    if timeout > 0.0 {
        system::kill_after(timeout + GRACE).or_fail();
    }
}

pub fn is_real_time(scheduler: Scheduler) -> bool {
    matches!(scheduler, Scheduler::Fifo(_) | Scheduler::Rr(_))
}

/// Limits how long a real-time thread may run without sleeping. This must come before a thread turns
/// real-time. The host has so many such `threads`, on `used` of its `cpus`.
pub fn limit_real_time(
    setting: &RankSetup,
    threads: usize,
    used: usize,
    cpus: usize,
) -> Result<(), Unavailable> {
    if !is_real_time(setting.scheduler) {
        return Ok(());
    }
    // Threads on one CPU use up their allowances one after the other.
    let depth = threads.div_ceil(used.max(1)).max(1);
    let harmless = depth == 1 && used < cpus && setting.timeout > 0.0;
    let seconds = if harmless {
        setting.timeout + GRACE
    } else {
        (MAX_LOCKOUT / depth as f64).max(MIN_ALLOWANCE)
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
pub struct RtThrottle {
    /// When the thread last woke, or `None` if it is not real-time.
    awake_since: Option<Instant>,
}

impl RtThrottle {
    /// The throttle does nothing unless the scheduler is a real-time one.
    pub fn under(scheduler: Scheduler) -> RtThrottle {
        RtThrottle {
            awake_since: is_real_time(scheduler).then(Instant::now),
        }
    }

    pub fn sleep_if_due(&mut self) {
        if let Some(since) = self.awake_since
            && since.elapsed() > THROTTLE_PERIOD
        {
            std::thread::sleep(THROTTLE_SLEEP);
            self.awake_since = Some(Instant::now());
        }
    }
}
