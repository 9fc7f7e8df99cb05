//! CPU masks and scheduling policies.

use std::ffi::{c_int, c_ulong};
use std::io;
use std::path::Path;

use super::read;
use crate::model::Scheduler;
use crate::system::posix::checked;

/// Room for the 8192 CPUs that a kernel can be built for; `cpu_set_t` ends at 1024.
type Mask = [c_ulong; 8192 / WORD];
const WORD: usize = c_ulong::BITS as usize;

pub fn cpu_mask() -> Result<Vec<u32>, String> {
    mask_of(0)
}

/// The launcher's mask, when a rank asks.
pub fn parent_cpu_mask() -> Result<Vec<u32>, String> {
    mask_of(std::os::unix::process::parent_id() as libc::pid_t)
}

fn mask_of(task: libc::pid_t) -> Result<Vec<u32>, String> {
    let mut mask: Mask = [0; _];
    // SAFETY: the mask's size is passed along.
    checked(unsafe { libc::sched_getaffinity(task, size_of::<Mask>(), mask.as_mut_ptr().cast()) })
        .map_err(|error| format!("sched_getaffinity: {error}"))?;
    let words = mask.into_iter().enumerate().filter(|&(_, word)| word != 0);
    let cpus = words.flat_map(|(index, word)| {
        (0..WORD)
            .filter(move |bit| word >> bit & 1 == 1)
            .map(move |bit| (index * WORD + bit) as u32)
    });
    Ok(cpus.collect())
}

pub fn bind(cpus: &[u32]) -> Result<(), String> {
    let mut mask: Mask = [0; _];
    for cpu in cpus.iter().map(|&cpu| cpu as usize) {
        *mask
            .get_mut(cpu / WORD)
            .ok_or_else(|| format!("there is no CPU {cpu}"))? |= 1 << (cpu % WORD);
    }
    // SAFETY: the mask's size is passed along.
    checked(unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) })
        .map_err(|error| format!("cannot bind to CPUs {cpus:?}: {error}"))
}

pub fn current_cpu() -> Option<u32> {
    // SAFETY: the call has no arguments.
    u32::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// The signal comes when the thread that started this process ends. Safe to call between `fork` and `exec`.
pub fn die_with_parent(signal: c_int) -> io::Result<()> {
    // SAFETY: this option takes one number.
    checked(unsafe { libc::prctl(libc::PR_SET_PDEATHSIG, signal as c_ulong) })
}

/// The first version of `struct sched_attr`.
#[repr(C)]
#[derive(Default)]
struct Attributes {
    size: u32,
    policy: c_int,
    flags: u64,
    nice: i32,
    priority: u32,
    runtime: u64,
    deadline: u64,
    period: u64,
}

fn attributes() -> Result<Attributes, String> {
    let mut now = Attributes::default();
    // SAFETY: the struct's size is passed along.
    checked(unsafe {
        libc::syscall(
            libc::SYS_sched_getattr,
            0,
            &raw mut now,
            size_of::<Attributes>(),
            0,
        )
    })
    .map_err(|error| format!("sched_getattr: {error}"))?;
    Ok(now)
}

fn set_attributes(attributes: &Attributes) -> io::Result<()> {
    let sized = Attributes {
        size: size_of::<Attributes>() as u32,
        ..*attributes
    };
    // SAFETY: the struct states its own size.
    checked(unsafe { libc::syscall(libc::SYS_sched_setattr, 0, &raw const sized, 0) })
}

/// Fails if the kernel refuses the policy, or quietly gives another.
pub fn set_policy(scheduler: Scheduler) -> Result<(), String> {
    let plain = |policy| Attributes {
        policy,
        ..Attributes::default()
    };
    let real_time = |policy, priority: Option<u8>| Attributes {
        priority: priority.unwrap_or(1).into(),
        ..plain(policy)
    };
    let mut wanted = match scheduler {
        Scheduler::Other => plain(libc::SCHED_OTHER),
        Scheduler::Batch => plain(libc::SCHED_BATCH),
        Scheduler::Idle => plain(libc::SCHED_IDLE),
        Scheduler::Fifo(priority) => real_time(libc::SCHED_FIFO, priority),
        Scheduler::Rr(priority) => real_time(libc::SCHED_RR, priority),
        Scheduler::Nice(nice) => Attributes {
            nice: nice.into(),
            ..plain(libc::SCHED_OTHER)
        },
        Scheduler::Slice(runtime) => Attributes {
            runtime,
            ..plain(libc::SCHED_OTHER)
        },
    };
    let mut outcome = set_attributes(&wanted);
    if outcome.is_err() && !matches!(scheduler, Scheduler::Nice(_)) {
        // A user who was started under `nice` cannot shed it. The evidence says so.
        match attributes() {
            Ok(now) => wanted.nice = now.nice,
            // A sandbox may forbid both calls, and the usual policy needs neither.
            Err(_) if scheduler == Scheduler::Other => return Ok(()),
            Err(_) => {}
        }
        outcome = set_attributes(&wanted);
    }
    outcome.map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => format!(
            "scheduler {scheduler} is not permitted: it needs root, CAP_SYS_NICE, or a higher `ulimit -r` or `-e`"
        ),
        _ => format!("the kernel refuses scheduler {scheduler}: {error}"),
    })?;
    match (scheduler, policy(scheduler)?) {
        (Scheduler::Nice(nice), given) if nice != 0 && given != scheduler.to_string() => Err(
            format!("the kernel turns scheduler {scheduler} into {given}"),
        ),
        (Scheduler::Slice(_), given) if given != scheduler.to_string() => Err(format!(
            "scheduler {scheduler} needs Linux 6.12, and a slice from 0.1 to 100 ms"
        )),
        _ => Ok(()),
    }
}

pub(in crate::system) fn try_policy(scheduler: Scheduler) -> Result<(), String> {
    set_policy(scheduler)
}

/// The policy in force, spelt like the `scheduler` key. Every thread has some slice, so it is named
/// only if one was `asked` for.
pub fn policy(asked: Scheduler) -> Result<String, String> {
    let now = attributes()?;
    let priority = u8::try_from(now.priority).ok();
    let scheduler = match now.policy {
        libc::SCHED_OTHER if matches!(asked, Scheduler::Slice(_)) && now.runtime > 0 => {
            Scheduler::Slice(now.runtime)
        }
        libc::SCHED_OTHER if now.nice != 0 => Scheduler::Nice(now.nice as i8),
        libc::SCHED_OTHER => Scheduler::Other,
        libc::SCHED_BATCH => Scheduler::Batch,
        libc::SCHED_IDLE => Scheduler::Idle,
        libc::SCHED_FIFO => Scheduler::Fifo(priority),
        libc::SCHED_RR => Scheduler::Rr(priority),
        other => return Ok(format!("policy {other}")),
    };
    Ok(scheduler.to_string())
}

/// A real-time thread of this process that runs so long without sleeping gets SIGXCPU, and SIGKILL
/// half a second later. The limit outlasts `exec`.
pub fn limit_real_time(seconds: f64) -> Result<(), String> {
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    let microseconds = (seconds.min(1e3) * 1e6) as libc::rlim_t;
    // SAFETY: `limit` is valid for both calls.
    unsafe {
        libc::getrlimit(libc::RLIMIT_RTTIME, &mut limit);
        limit.rlim_max = limit.rlim_max.min(microseconds + 500_000);
        limit.rlim_cur = limit.rlim_max.min(microseconds);
        checked(libc::setrlimit(libc::RLIMIT_RTTIME, &limit))
            .map_err(|error| format!("cannot limit real-time use of the CPU: {error}"))
    }
}

/// This process's autogroup, if the scheduler heeds it: it does not within a CPU control group.
pub fn autogroup() -> Option<u64> {
    if read("/proc/sys/kernel/sched_autogroup_enabled").ok()? != "1" {
        return None;
    }
    let controls_cpu = |line: &str| match line.splitn(3, ':').collect::<Vec<_>>()[..] {
        [_, "", path] => Path::new(path).ancestors().any(|group| {
            Path::new(&format!("/sys/fs/cgroup{}/cpu.weight", group.display())).exists()
        }),
        [_, controllers, path] => controllers.split(',').any(|name| name == "cpu") && path != "/",
        _ => false,
    };
    if read("/proc/self/cgroup").is_ok_and(|groups| groups.lines().any(controls_cpu)) {
        return None;
    }
    read("/proc/self/autogroup")
        .ok()?
        .strip_prefix("/autogroup-")?
        .split(' ')
        .next()?
        .parse()
        .ok()
}
