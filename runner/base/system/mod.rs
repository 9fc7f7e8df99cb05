//! Everything that depends on the operating system.
//!
//! `posix` holds what works everywhere, and `hwloc` reads the topology of the CPUs. `linux` and
//! `portable` offer the same functions as each other. Where `portable` cannot observe something, it
//! gives the reason, and the label that depends on it stays unchecked. `build.rs` chooses between them.
//!
//! System calls go through `nix`. They use `libc` where `nix` has no call with the same meaning, and
//! in timed code, since a kit builds `nix` without optimisation.
//!
//! Throughout, "thread" means the calling thread.

mod disk;
mod error;
mod hwloc;
#[cfg(not(portable))]
mod linux;
// `portable` is also built for the unit tests, so that it keeps compiling.
#[cfg(any(test, portable))]
#[cfg_attr(not(portable), allow(dead_code))]
mod portable;
mod posix;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Mutex};
use std::time::Instant;

use nix::sys::resource::Usage;
use nix::sys::signal::{Signal, kill};
use nix::sys::wait::{WaitPidFlag, waitpid};
use nix::unistd::Pid;

pub use disk::copy_and_write_back;
pub use error::{Refused, Unobserved};
pub use hwloc::{quick_topology, topology, unmasked_topology};
#[cfg(not(portable))]
pub use linux::*;
#[cfg(portable)]
pub use portable::*;
pub use posix::*;

use crate::base::machine::{HostInfo, SchedExt, Scheduler, Topology};

/// A thread's running totals. Times are in seconds.
#[derive(Debug, Clone)]
pub struct ThreadTotals {
    pub user_time: Result<f64, Unobserved>,
    pub system_time: Result<f64, Unobserved>,
    /// The time for which the thread was ready to run, but had no CPU.
    pub wait_time: Result<f64, Unobserved>,
    pub voluntary_switches: Result<u64, Unobserved>,
    pub involuntary_switches: Result<u64, Unobserved>,
    /// How often the thread was moved to another CPU.
    pub migrations: Result<u64, Unobserved>,
}

impl ThreadTotals {
    fn new(
        usage: Result<Usage, Unobserved>,
        wait_time: Result<f64, Unobserved>,
        migrations: Result<u64, Unobserved>,
    ) -> ThreadTotals {
        ThreadTotals {
            user_time: usage.clone().map(|usage| seconds(usage.user_time())),
            system_time: usage.clone().map(|usage| seconds(usage.system_time())),
            voluntary_switches: usage
                .clone()
                .map(|usage| usage.voluntary_context_switches() as u64),
            involuntary_switches: usage.map(|usage| usage.involuntary_context_switches() as u64),
            wait_time,
            migrations,
        }
    }
}

/// The local and the remote address of a TCP connection.
pub type Connection = (std::net::SocketAddr, std::net::SocketAddr);

/// The sockets and network devices that this process has open.
#[derive(Debug, Clone, Default)]
pub struct Connections {
    /// For each connected TCP socket, by its inode: the interface that it uses, and the bytes that
    /// it has received.
    pub tcp: BTreeMap<u64, (String, u64)>,
    /// The descriptor and the interface of each socket in `tcp`.
    pub sockets: Vec<(i32, String)>,
    /// Whether a network socket is open that keeps no count of bytes, such as one for UDP.
    pub uncounted_sockets: bool,
    /// The names of the open RDMA devices, and of others that bypass the kernel.
    pub devices: BTreeSet<String>,
}

/// Probes this host: its name, CPUs, network cards and the settings that bear on measurements.
pub fn host_info() -> Result<HostInfo, Unobserved> {
    let mut facts = host_facts();
    if let Some(name) = kernel_name() {
        facts.insert("kernel".to_owned(), name);
    }
    if let Some(build) = kernel_build() {
        facts.insert("kernel_build".to_owned(), build);
    }
    if let Ok(scheduler) = sched_ext()
        && scheduler.name != SchedExt::CHANGING
    {
        facts.insert(SchedExt::FACT.to_owned(), describe_sched_ext(&scheduler));
    }
    let verbs_devices = verbs_devices();
    if !verbs_devices.is_empty()
        && let Some(limit) = locked_memory()
    {
        facts.insert("locked_memory".to_owned(), limit);
    }
    Ok(HostInfo {
        name: host_name(),
        topology: Topology {
            nics: nics(),
            ..topology()?
        },
        interfaces: interfaces(),
        rdma_devices: rdma_devices(),
        verbs_devices,
        facts,
    })
}

/// Checks that this user can have the policy here. The policy is tried on a thread that ends at
/// once.
pub fn may_use(scheduler: Scheduler) -> Result<(), Refused> {
    let trial = std::thread::Builder::new().spawn(move || try_policy(scheduler));
    let trial = trial.map_err(|error| Refused::because("cannot start a thread", error))?;
    trial
        .join()
        .unwrap_or_else(|_| Err(Refused(format!("trying scheduler {scheduler} failed"))))
}

/// Cleans up the processes that our children leave behind, in a process that runs one thing at a time.
///
/// While a reaper lives, a descendant whose parent ends becomes our child, and so cannot slip away.
/// When the reaper is dropped, it kills the children that we did not have before it started.
pub struct Reaper {
    /// The children that we had before, such as the `tee` of a shell that ran us through `exec`.
    spared: Vec<u32>,
}

impl Reaper {
    /// Begins to adopt orphaned descendants.
    pub fn start() -> Reaper {
        adopt_orphans(true);
        Reaper {
            spared: own_children(),
        }
    }
}

impl Drop for Reaper {
    fn drop(&mut self) {
        // Each death may hand us more orphans. The rounds are bounded, in case a process forks as
        // fast as we kill.
        const MAX_ROUNDS: usize = 100;
        for _ in 0..MAX_ROUNDS {
            let mut children = own_children();
            children.retain(|child| !self.spared.contains(child));
            if children.is_empty() {
                break;
            }
            for child in children {
                kill_and_wait(process_id(child));
            }
        }
        adopt_orphans(false);
    }
}

/// Kills a child of ours, and collects its exit status.
pub fn kill_and_wait(child: Pid) {
    // A child that took other rights, as through sudo, would be waited for in vain.
    let flags = match kill(child, Signal::SIGKILL) {
        Ok(()) => WaitPidFlag::empty(),
        Err(_) => WaitPidFlag::WNOHANG,
    };
    let _ = waitpid(child, Some(flags));
}

/// Each process's parent, from a look that began after this call did. Threads that ask at once share a
/// look, as hundreds do after Ctrl-C.
fn present_parents() -> Arc<BTreeMap<u32, u32>> {
    type Look = (Instant, Arc<BTreeMap<u32, u32>>);
    static LATEST: Mutex<Option<Look>> = Mutex::new(None);
    let asked = Instant::now();
    let mut latest = LATEST.lock().expect("nothing panics with the lock");
    if let Some((began, parents)) = &*latest
        && *began > asked
    {
        return parents.clone();
    }
    let (_, parents) = latest.insert((Instant::now(), Arc::new(parents())));
    parents.clone()
}

/// The descendants of a process, with parents before their children.
pub fn descendants(pid: u32) -> Vec<u32> {
    let parents = present_parents();
    let mut found = vec![pid];
    let mut next = 0;
    while let Some(&ancestor) = found.get(next) {
        for (&child, &parent) in parents.iter() {
            if parent == ancestor && child != pid {
                found.push(child);
            }
        }
        next += 1;
    }
    found.split_off(1)
}

#[cfg(test)]
mod tests {
    use std::io::{BufRead, BufReader};
    use std::process::{Command, Stdio};

    use super::*;

    #[test]
    fn descendants_include_grandchildren() {
        let mut shell = Command::new("sh");
        shell
            .args(["-c", "exec 3<&0; cat <&3 & echo $!; wait"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped());
        let mut shell = shell.spawn().unwrap();
        let mut line = String::new();
        BufReader::new(shell.stdout.as_mut().unwrap())
            .read_line(&mut line)
            .unwrap();
        let (found, cat) = (
            descendants(std::process::id()),
            line.trim().parse().unwrap(),
        );
        shell.wait().unwrap();
        assert!(
            found.contains(&shell.id()) && found.contains(&cat),
            "{found:?}"
        );
    }

    #[test]
    fn trying_a_policy_leaves_the_caller_as_it_was() {
        let before = policy(Scheduler::Other);
        assert_eq!(may_use(Scheduler::Nice(19)), Ok(()));
        assert_eq!(policy(Scheduler::Other), before);
    }

    #[test]
    fn a_policy_that_the_kernel_would_bend_is_refused() {
        assert!(may_use(Scheduler::Nice(50)).is_err());
        assert!(may_use(Scheduler::Slice(1_000)).is_err());
    }

    #[test]
    fn the_portable_calls_give_reasons_for_what_they_cannot_see() {
        assert!(
            portable::thread_totals()
                .migrations
                .unwrap_err()
                .to_string()
                .contains("only on Linux")
        );
        assert!(portable::try_policy(Scheduler::Batch).is_err());
        assert!(portable::peak_memory().unwrap() > 1 << 20);
    }
}
