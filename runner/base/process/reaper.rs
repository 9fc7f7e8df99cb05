//! Ends the processes that a job leaves behind, and spares those of the jobs beside it.
//!
//! While any [`JobReaper`] lives, a descendant whose parent ends becomes our child, and so cannot slip away.
//! A variable in its environment tells whose it is. An orphan that has lost the variable is ended once
//! all jobs that could have started it are over.

use std::collections::BTreeMap;
use std::process::Command;
use std::sync::Mutex;

use nix::sys::wait::{WaitPidFlag, waitpid};

use super::children::{foreign_children, locked};
use crate::base::system::{self, process_id};

/// The environment variable that holds the runner's process id and the number of a job.
const MARK: &str = "MPITRIAL_REAPER";

static JOBS: Mutex<Jobs> = Mutex::new(Jobs {
    next_number: 0,
    running: BTreeMap::new(),
    spared: Vec::new(),
});

/// The jobs that have a reaper.
struct Jobs {
    next_number: u64,
    /// For each job by its number, the orphans that we had before it began.
    running: BTreeMap<u64, Vec<u32>>,
    /// The children that are no job's, such as the `tee` of a shell that ran us through `exec`.
    spared: Vec<u32>,
}

/// Kills the orphans of one job when it is dropped.
pub struct JobReaper {
    number: u64,
}

impl JobReaper {
    /// Begins to adopt orphans, and marks the command that is to be the job.
    pub fn of(command: &mut Command) -> JobReaper {
        let mut jobs = locked(&JOBS);
        let earlier_orphans = foreign_children();
        if jobs.running.is_empty() {
            system::adopt_orphans(true);
            jobs.spared = earlier_orphans.clone();
        }
        let number = jobs.next_number;
        jobs.next_number += 1;
        jobs.running.insert(number, earlier_orphans);
        command.env(MARK, format!("{}.{number}", std::process::id()));
        JobReaper { number }
    }
}

impl Drop for JobReaper {
    fn drop(&mut self) {
        // Each death may hand us more orphans. The rounds are bounded, in case a process forks as
        // fast as we kill.
        const MAX_ROUNDS: usize = 100;
        let mut jobs = locked(&JOBS);
        jobs.running.remove(&self.number);
        for _ in 0..MAX_ROUNDS {
            if !jobs.kill_abandoned_orphans() {
                break;
            }
        }
        if jobs.running.is_empty() {
            system::adopt_orphans(false);
        }
    }
}

impl Jobs {
    /// Kills the orphans that no running job can have started. Returns whether there were any.
    fn kill_abandoned_orphans(&self) -> bool {
        let mut has_killed = false;
        for orphan in foreign_children() {
            if self.spared.contains(&orphan) {
                continue;
            }
            if self.may_be_in_use(orphan) {
                // An orphan that has ended by itself would otherwise stay as a zombie.
                let _ = waitpid(process_id(orphan), Some(WaitPidFlag::WNOHANG));
            } else {
                system::kill_and_wait(process_id(orphan));
                has_killed = true;
            }
        }
        has_killed
    }

    fn may_be_in_use(&self, orphan: u32) -> bool {
        if self.running.is_empty() {
            return false;
        }
        match job_of(orphan) {
            Some(number) => self.running.contains_key(&number),
            None => {
                let mut earlier_orphans = self.running.values();
                earlier_orphans.any(|earlier| !earlier.contains(&orphan))
            }
        }
    }
}

/// The number of the job that has started a process, if its environment tells.
fn job_of(process: u32) -> Option<u64> {
    let mark = system::variable_of(process, MARK)?;
    let number = mark.strip_prefix(&format!("{}.", std::process::id()))?;
    number.parse().ok()
}
