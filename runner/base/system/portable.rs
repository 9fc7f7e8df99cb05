//! The stand-in for `linux` on other systems.
//!
//! Each item has the name and the meaning of its counterpart in `linux`, where it is documented.
//! Most only report that they cannot observe anything. On FreeBSD, CPU masks and the signal on the
//! parent's death work too. A build for Linux can choose this module, in order to test it, and then
//! has CPU masks as FreeBSD does.

use std::collections::BTreeMap;
use std::ffi::c_int;
use std::process::Command;

use nix::sys::resource::UsageWho;
use nix::sys::signal::Signal;
use nix::unistd::geteuid;

use super::posix::{checked, interface_names, usage_of};
use super::{Connections, Refused, ThreadTotals, Unobserved};
use crate::base::machine::{
    CpuUsage, DeviceCounts, Interface, MemoryPolicy, Nic, QueuePair, SchedExt, Scheduler,
    VerbsDevice,
};

/// The error for anything that only Linux lets us observe.
fn unseen<T>() -> Result<T, Unobserved> {
    Err(Unobserved("observed only on Linux".to_owned()))
}

/// The error for any request for memory on chosen NUMA nodes.
fn no_numa_nodes<T>() -> Result<T, Refused> {
    Err(Refused("NUMA nodes are offered only on Linux".to_owned()))
}

/// Stands for specially placed memory, which cannot be had here.
pub struct Pages {
    pub start: *mut u8,
}

impl Pages {
    pub fn huge(_: usize) -> Result<Pages, Refused> {
        Err(Refused("huge pages are offered only on Linux".to_owned()))
    }

    pub fn on_node(_: usize, _: u32, _: usize) -> Result<Pages, Refused> {
        no_numa_nodes()
    }

    pub fn interleaved(_: usize, _: &[u32], _: usize) -> Result<Pages, Refused> {
        no_numa_nodes()
    }

    pub fn count(&self) -> usize {
        0
    }

    pub fn huge_kind(&self) -> Result<Option<String>, Unobserved> {
        unseen()
    }
}

pub fn nodes_with_memory() -> Vec<u32> {
    Vec::new()
}

pub(super) fn nodes_of_cpus() -> BTreeMap<u32, u32> {
    BTreeMap::new()
}

pub fn allowed_nodes() -> Result<Vec<u32>, Unobserved> {
    unseen()
}

pub fn memory_policy() -> Result<MemoryPolicy, Unobserved> {
    unseen()
}

pub fn confining_nodes() -> Option<Vec<u32>> {
    None
}

pub fn interleaved_nodes() -> Result<Vec<u32>, Refused> {
    no_numa_nodes()
}

pub fn room_on_node(_node: u32) -> Option<u64> {
    None
}

pub fn pages_by_node(
    _start: *const u8,
    _bytes: usize,
    _max_pages: usize,
) -> Result<BTreeMap<Option<u32>, usize>, Unobserved> {
    unseen()
}

#[cfg(target_os = "freebsd")]
mod freebsd {
    use super::*;

    const SIZE: usize = size_of::<libc::cpuset_t>();

    pub fn cpu_mask() -> Result<Vec<u32>, Unobserved> {
        // SAFETY: the set is plain bits, its size is passed along, and no index is beyond it.
        unsafe {
            let mut set = std::mem::zeroed();
            checked(libc::cpuset_getaffinity(
                libc::CPU_LEVEL_WHICH,
                libc::CPU_WHICH_TID,
                -1,
                SIZE,
                &mut set,
            ))
            .map_err(|error| Unobserved::because("cpuset_getaffinity", error))?;
            Ok((0..SIZE * 8)
                .filter(|&cpu| libc::CPU_ISSET(cpu, &set))
                .map(|cpu| cpu as u32)
                .collect())
        }
    }

    pub fn bind(cpus: &[u32]) -> Result<(), Refused> {
        // SAFETY: the set is plain bits, its size is passed along, and no index is beyond it.
        unsafe {
            let mut set = std::mem::zeroed();
            for cpu in cpus
                .iter()
                .map(|&cpu| cpu as usize)
                .filter(|&cpu| cpu < SIZE * 8)
            {
                libc::CPU_SET(cpu, &mut set);
            }
            checked(libc::cpuset_setaffinity(
                libc::CPU_LEVEL_WHICH,
                libc::CPU_WHICH_TID,
                -1,
                SIZE,
                &set,
            ))
            .map_err(|error| Refused(format!("cannot bind to CPUs {cpus:?}: {error}")))
        }
    }

    pub fn die_with_parent(signal: Signal) -> nix::Result<()> {
        let mut number = signal as c_int;
        // SAFETY: this command reads one integer.
        let result = unsafe {
            libc::procctl(
                libc::P_PID,
                0,
                libc::PROC_PDEATHSIG_CTL,
                (&raw mut number).cast(),
            )
        };
        nix::errno::Errno::result(result).map(drop)
    }
}

#[cfg(target_os = "freebsd")]
pub use freebsd::*;

#[cfg(target_os = "linux")]
pub fn cpu_mask() -> Result<Vec<u32>, Unobserved> {
    // SAFETY: the set is plain bits, its size is passed along, and no index is beyond it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        checked(libc::sched_getaffinity(0, size_of_val(&set), &mut set))
            .map_err(|error| Unobserved::because("sched_getaffinity", error))?;
        let cpus = 0..libc::CPU_SETSIZE as u32;
        Ok(cpus
            .filter(|&cpu| libc::CPU_ISSET(cpu as usize, &set))
            .collect())
    }
}

#[cfg(target_os = "linux")]
pub fn bind(cpus: &[u32]) -> Result<(), Refused> {
    // SAFETY: the set is plain bits, its size is passed along, and no index is beyond it.
    unsafe {
        let mut set: libc::cpu_set_t = std::mem::zeroed();
        for &cpu in cpus.iter().filter(|&&cpu| cpu < libc::CPU_SETSIZE as u32) {
            libc::CPU_SET(cpu as usize, &mut set);
        }
        checked(libc::sched_setaffinity(0, size_of_val(&set), &set))
            .map_err(|error| Refused(format!("cannot bind to CPUs {cpus:?}: {error}")))
    }
}

#[cfg(not(any(target_os = "freebsd", target_os = "linux")))]
pub fn cpu_mask() -> Result<Vec<u32>, Unobserved> {
    unseen()
}

#[cfg(not(any(target_os = "freebsd", target_os = "linux")))]
pub fn bind(_cpus: &[u32]) -> Result<(), Refused> {
    Err(Refused(
        "this system cannot bind threads to CPUs".to_owned(),
    ))
}

#[cfg(not(target_os = "freebsd"))]
pub fn die_with_parent(_signal: Signal) -> nix::Result<()> {
    Ok(())
}

pub fn parent_cpu_mask() -> Result<Vec<u32>, Unobserved> {
    unseen()
}

pub fn current_cpu() -> Option<u32> {
    None
}

/// Checks a policy without setting it. Here a nice value applies to the whole process, so trying it
/// on one thread would not be harmless.
pub fn try_policy(scheduler: Scheduler) -> Result<(), Refused> {
    let root = geteuid().is_root();
    match scheduler {
        Scheduler::Other | Scheduler::Nice(0..=20) => Ok(()),
        Scheduler::Nice(-20..0) if root => Ok(()),
        Scheduler::Nice(_) => Err(Refused(format!(
            "scheduler {scheduler} is out of range, or needs root"
        ))),
        // Real-time policies are refused too, because nothing here would stop a rank that locks up
        // the machine.
        _ => Err(Refused(format!(
            "scheduler {scheduler} is offered only on Linux"
        ))),
    }
}

/// Sets a nice value for the whole process. No other policy can be set here.
pub fn set_policy(scheduler: Scheduler) -> Result<(), Refused> {
    try_policy(scheduler)?;
    let Scheduler::Nice(nice) = scheduler else {
        return Ok(());
    };
    // SAFETY: the call takes only numbers.
    checked(unsafe { libc::setpriority(libc::PRIO_PROCESS, 0, nice.into()) })
        .map_err(|error| Refused(format!("scheduler {scheduler}: {error}")))
}

pub fn policy(_asked: Scheduler) -> Result<String, Unobserved> {
    unseen()
}

pub fn limit_real_time(_seconds: f64) -> Result<(), Refused> {
    Err(Refused(
        "real-time policies are offered only on Linux".to_owned(),
    ))
}

pub fn sched_ext() -> Result<SchedExt, Unobserved> {
    unseen()
}

pub fn describe_sched_ext(scheduler: &SchedExt) -> String {
    scheduler.describe(None)
}

pub fn autogroup() -> Option<u64> {
    None
}

pub fn thread_totals() -> ThreadTotals {
    #[cfg(any(target_os = "freebsd", target_os = "linux"))]
    let usage = usage_of(UsageWho::RUSAGE_THREAD);
    #[cfg(not(any(target_os = "freebsd", target_os = "linux")))]
    let usage = unseen();
    ThreadTotals::new(usage, unseen(), unseen())
}

/// The process's peak resident memory in bytes. Apple's `getrusage` counts bytes, and others KiB.
pub fn peak_memory() -> Result<u64, Unobserved> {
    let unit = if cfg!(target_vendor = "apple") {
        1
    } else {
        1024
    };
    usage_of(UsageWho::RUSAGE_SELF).map(|usage| usage.max_rss() as u64 * unit)
}

pub struct HardwareCounters;

impl HardwareCounters {
    pub fn start() -> HardwareCounters {
        HardwareCounters
    }

    pub fn read(&self) -> [Result<u64, Unobserved>; 3] {
        [unseen(), unseen(), unseen()]
    }
}

pub struct ThreadLocator;

impl ThreadLocator {
    pub fn new() -> Result<ThreadLocator, Unobserved> {
        unseen()
    }

    pub fn cpu(&self) -> Option<u32> {
        None
    }
}

pub struct KernelLog;

impl KernelLog {
    pub fn follow() -> Result<KernelLog, Unobserved> {
        unseen()
    }

    pub fn messages(self) -> Vec<String> {
        Vec::new()
    }
}

/// The values under `kern.sched` in `sysctl`.
pub fn scheduler_settings() -> Result<BTreeMap<String, String>, Unobserved> {
    let output = Command::new("sysctl")
        .arg("kern.sched")
        .output()
        .map_err(|error| Unobserved::because("sysctl", error))?;
    if !output.status.success() {
        return Err(Unobserved("sysctl has no kern.sched".to_owned()));
    }
    let text = String::from_utf8_lossy(&output.stdout);
    let settings = text.lines().filter_map(|line| line.split_once(": "));
    Ok(settings
        .map(|(name, value)| (name.to_owned(), value.to_owned()))
        .collect())
}

pub fn cpu_totals() -> Result<Vec<CpuUsage>, Unobserved> {
    unseen()
}

pub fn cpu_model() -> Option<String> {
    None
}

pub fn largest_cache() -> Option<u64> {
    None
}

pub fn boot_id() -> Option<String> {
    None
}

pub fn available_memory() -> Option<u64> {
    None
}

pub struct Redirection;

impl Redirection {
    /// Redirects nothing.
    ///
    /// # Safety
    /// The caller must meet the same conditions as on Linux.
    pub unsafe fn new(_name: &'static std::ffi::CStr, _to: *const std::ffi::c_void) -> Redirection {
        Redirection
    }

    pub fn is_complete(&self) -> bool {
        false
    }
}

pub fn loaded_files() -> Result<Vec<String>, Unobserved> {
    unseen()
}

pub(super) fn host_facts() -> BTreeMap<String, String> {
    BTreeMap::new()
}

/// Each process's parent, as `ps` lists them.
pub(super) fn parents() -> BTreeMap<u32, u32> {
    let Ok(output) = Command::new("ps")
        .args(["-A", "-o", "pid=", "-o", "ppid="])
        .output()
    else {
        return BTreeMap::new();
    };
    let pair = |line: &str| {
        let (pid, parent) = line.trim().split_once(' ')?;
        Some((pid.parse().ok()?, parent.trim().parse().ok()?))
    };
    String::from_utf8_lossy(&output.stdout)
        .lines()
        .filter_map(pair)
        .collect()
}

pub fn adopt_orphans(_on: bool) {}

pub fn variable_of(_process: u32, _name: &str) -> Option<String> {
    None
}

/// Only our own output is known here.
pub fn descriptors_of_pipeline() -> Vec<std::path::PathBuf> {
    vec!["/dev/stdout".into(), "/dev/stderr".into()]
}

pub fn own_children() -> Vec<u32> {
    Vec::new()
}

pub fn proportional_memory() -> Result<u64, Unobserved> {
    unseen()
}

/// When a process started, as `ps` prints it.
pub fn start_time(process: u32) -> Option<String> {
    let output = Command::new("ps")
        .args(["-o", "lstart=", "-p", &process.to_string()])
        .output()
        .ok()?;
    String::from_utf8(output.stdout)
        .ok()
        .filter(|time| !time.is_empty())
}

/// Threads cannot be counted here, so this gives the cautious answer.
pub fn has_one_thread() -> bool {
    false
}

pub(super) fn interfaces() -> Vec<Interface> {
    let describe = |(name, loopback): (String, bool)| Interface {
        infiniband: name.starts_with("ib"),
        name,
        loopback,
        speed: None,
        rdma_port: None,
    };
    interface_names().into_iter().map(describe).collect()
}

pub(super) fn verbs_devices() -> Vec<VerbsDevice> {
    Vec::new()
}

pub(super) fn locked_memory() -> Option<String> {
    None
}

pub(super) fn rdma_devices() -> Vec<String> {
    Vec::new()
}

pub fn bytes_written() -> std::collections::BTreeMap<super::Connection, u64> {
    Default::default()
}

pub fn connections() -> Result<Connections, Unobserved> {
    unseen()
}

pub fn interface_totals() -> Result<BTreeMap<String, u64>, Unobserved> {
    unseen()
}

pub fn socket_totals(_socket: c_int) -> Result<[u64; 2], Unobserved> {
    unseen()
}

pub fn nics() -> Vec<Nic> {
    Vec::new()
}

pub fn throttled_time() -> Option<f64> {
    None
}

pub fn rdma_totals() -> DeviceCounts {
    DeviceCounts::default()
}

pub fn queue_pairs(
    _is_wanted: impl Fn(&str) -> bool,
    _limit: usize,
) -> Result<Vec<QueuePair>, Unobserved> {
    unseen()
}
