//! Reaches hosts one by one through the agent (ssh, or the suite's stand-in for it), without a
//! launcher. Probing, sending files and finding silent hosts are built on this.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use miette::{Result, bail};

use super::waiting::with_progress;
use crate::base::process::{Ending, capture, interrupted};
use crate::site::hosts::{Host, Hosts};
use crate::site::tables::LaunchTable;

/// How many hosts are worked on at once, each by a thread.
const HOSTS_PER_BATCH: usize = 64;

/// The program by which the launcher reaches other hosts.
pub struct Agent {
    pub program: PathBuf,
    pub options: &'static [&'static str],
}

impl Agent {
    /// The suite's agent, or ssh. `None` if the launcher uses no agent, or an unknown one.
    pub fn of(hosts: &Hosts, launch: &LaunchTable) -> Option<Agent> {
        match launch.agent(hosts) {
            Some(_) if launch.asks_for_hosts() => None,
            Some(program) => Some(Agent {
                program,
                options: &[],
            }),
            None if hosts.allocation.is_none() && launch.launcher.is_none() => Some(Agent {
                program: "ssh".into(),
                options: &["-o", "BatchMode=yes"],
            }),
            None => None,
        }
    }

    /// Logs in to each host. When one is down, Open MPI gives up on all, and MPICH waits for ever.
    pub fn check_logins(&self, hosts: &[Host]) -> Result<()> {
        const TIMEOUT: Duration = Duration::from_secs(30);
        let faults = first_faults(hosts, |host| {
            let cause = self.login_fault(host, TIMEOUT)?;
            Some(format!("cannot reach {}: {cause}", host.name))
        });
        if let Some(faults) = faults {
            bail!(
                help = "each host must let the agent in without a password; bring it up or leave it out",
                "{faults}"
            );
        }
        Ok(())
    }

    /// Runs `true` on the host, and says how that failed, if it did.
    pub fn login_fault(&self, host: &Host, timeout: Duration) -> Option<String> {
        if is_here(&host.name) {
            return None;
        }
        let program: &Path = &self.program;
        let mut command = Command::new(program);
        command.args(self.options).args([&host.name, "true"]);
        match capture(&mut command, timeout) {
            Ok(answer) if answer.ending.success() => None,
            Ok(answer) if answer.ending == Ending::TimedOut => {
                Some(format!("no answer in {} s", timeout.as_secs()))
            }
            Ok(answer) => Some(format!(
                "{} {}: {}",
                program.display(),
                answer.ending.describe(),
                answer.stderr.tail(1).trim()
            )),
            Err(error) => Some(format!("cannot start {}: {error}", program.display())),
        }
    }
}

/// Whether a name is that of the runner's own host, for which launchers need no agent.
pub fn is_here(name: &str) -> bool {
    let own = crate::base::system::host_name();
    if name.contains('.') && own.contains('.') {
        return name.eq_ignore_ascii_case(&own);
    }
    name == "localhost" || name.split('.').next() == own.split('.').next()
}

/// Works on the hosts in batches, and lists the faults of the first batch that has any.
pub fn first_faults(
    hosts: &[Host],
    fault: impl Fn(&Host) -> Option<String> + Sync,
) -> Option<String> {
    in_batches(hosts, &fault).find_map(|faults| list_faults(faults.into_iter().collect()))
}

/// Yields what `work` gave for each batch of hosts. A batch is started only when its results are
/// asked for, and none is started after an interrupt.
pub fn in_batches<T: Send>(
    hosts: &[Host],
    work: &(impl Fn(&Host) -> Option<T> + Sync),
) -> impl Iterator<Item = Vec<T>> {
    let done = AtomicUsize::new(0);
    hosts
        .chunks(HOSTS_PER_BATCH)
        .take_while(|_| interrupted().is_none())
        .map(move |batch| {
            with_progress(
                || progress_message(&done, hosts.len()),
                || in_parallel(batch, work, &done),
            )
        })
}

fn progress_message(done: &AtomicUsize, total: usize) -> String {
    let done = done.load(Ordering::Relaxed);
    format!("waiting for hosts to answer: {done} of {total} tried")
}

/// Gives each host a thread, and counts those that are `done`.
fn in_parallel<T: Send>(
    hosts: &[Host],
    work: &(impl Fn(&Host) -> Option<T> + Sync),
    done: &AtomicUsize,
) -> Vec<T> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for host in hosts {
            threads.push(scope.spawn(move || {
                let result = work(host);
                done.fetch_add(1, Ordering::Relaxed);
                result
            }));
        }
        let mut results = Vec::new();
        for thread in threads {
            if let Ok(Some(result)) = thread.join() {
                results.push(result);
            }
        }
        results
    })
}

/// The first few faults, a line each, and how many more there are. `None` if there are no faults.
pub fn list_faults(faults: BTreeSet<String>) -> Option<String> {
    const MAX_SHOWN: usize = 10;
    if faults.is_empty() {
        return None;
    }
    let total = faults.len();
    let mut lines: Vec<String> = faults.into_iter().take(MAX_SHOWN).collect();
    if total > MAX_SHOWN {
        lines.push(format!("and {} more", total - MAX_SHOWN));
    }
    Some(lines.join("\n"))
}
