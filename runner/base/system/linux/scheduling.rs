//! Reads and sets CPU masks and scheduling policies, for the `affinity` and `scheduler` axes.

use std::ffi::{c_int, c_ulong};
use std::io;
use std::path::Path;

use nix::sys::prctl;
use nix::sys::resource::{Resource, getrlimit, rlim_t, setrlimit};
use nix::sys::signal::Signal;

use super::{parse_cgroup_line, read};
use crate::base::machine::Scheduler;
use crate::base::system::posix::checked;
use crate::base::system::{Refused, Unobserved};

/// The most CPUs that a kernel can be built for.
const MAX_CPUS: usize = 8192;
const WORD_BITS: usize = c_ulong::BITS as usize;

/// A bit for each CPU. It takes the place of `cpu_set_t` and `nix`'s `CpuSet`, which end at 1024 CPUs.
type Mask = [c_ulong; MAX_CPUS / WORD_BITS];

/// The CPUs that this thread may run on.
pub fn cpu_mask() -> Result<Vec<u32>, Unobserved> {
    mask_of(0)
}

/// The CPUs that the parent process may run on. For a rank, the parent is the launcher.
pub fn parent_cpu_mask() -> Result<Vec<u32>, Unobserved> {
    mask_of(std::os::unix::process::parent_id() as libc::pid_t)
}

fn mask_of(task: libc::pid_t) -> Result<Vec<u32>, Unobserved> {
    let mut mask: Mask = [0; _];
    // SAFETY: the mask's size is passed along.
    checked(unsafe { libc::sched_getaffinity(task, size_of::<Mask>(), mask.as_mut_ptr().cast()) })
        .map_err(|error| Unobserved::because("sched_getaffinity", error))?;
    let mut cpus = Vec::new();
    for (index, word) in mask.into_iter().enumerate() {
        if word == 0 {
            continue;
        }
        for bit in 0..WORD_BITS {
            if (word >> bit) & 1 == 1 {
                cpus.push((index * WORD_BITS + bit) as u32);
            }
        }
    }
    Ok(cpus)
}

/// Confines this thread to the given CPUs.
pub fn bind(cpus: &[u32]) -> Result<(), Refused> {
    let mut mask: Mask = [0; _];
    for &cpu in cpus {
        let cpu = cpu as usize;
        let Some(word) = mask.get_mut(cpu / WORD_BITS) else {
            return Err(Refused(format!("there is no CPU {cpu}")));
        };
        *word |= 1 << (cpu % WORD_BITS);
    }
    // SAFETY: the mask's size is passed along.
    checked(unsafe { libc::sched_setaffinity(0, size_of::<Mask>(), mask.as_ptr().cast()) })
        .map_err(|error| Refused(format!("cannot bind to CPUs {cpus:?}: {error}")))
}

/// The CPU that this thread is running on. The sample loop asks this, so it calls the C library directly.
pub fn current_cpu() -> Option<u32> {
    // SAFETY: the call has no arguments.
    u32::try_from(unsafe { libc::sched_getcpu() }).ok()
}

/// Has the kernel send `signal` to this process when the thread that started it ends. This is safe
/// to call between `fork` and `exec`.
pub fn die_with_parent(signal: Signal) -> nix::Result<()> {
    prctl::set_pdeathsig(signal)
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

impl Attributes {
    /// The attributes that give a thread this policy.
    fn of(scheduler: Scheduler) -> Attributes {
        let policy = match scheduler {
            Scheduler::Other | Scheduler::Nice(_) | Scheduler::Slice(_) => libc::SCHED_OTHER,
            Scheduler::Batch => libc::SCHED_BATCH,
            Scheduler::Idle => libc::SCHED_IDLE,
            Scheduler::Fifo(_) => libc::SCHED_FIFO,
            Scheduler::Rr(_) => libc::SCHED_RR,
        };
        let mut attributes = Attributes {
            policy,
            ..Attributes::default()
        };
        match scheduler {
            Scheduler::Fifo(priority) | Scheduler::Rr(priority) => {
                attributes.priority = priority.unwrap_or(1).into()
            }
            Scheduler::Nice(nice) => attributes.nice = nice.into(),
            Scheduler::Slice(runtime) => attributes.runtime = runtime,
            Scheduler::Other | Scheduler::Batch | Scheduler::Idle => {}
        }
        attributes
    }
}

/// This thread's present scheduling attributes.
fn attributes() -> Result<Attributes, Unobserved> {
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
    .map_err(|error| Unobserved::because("sched_getattr", error))?;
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

/// Gives this thread a policy. Fails if the kernel refuses the policy, or silently gives another.
pub fn set_policy(scheduler: Scheduler) -> Result<(), Refused> {
    let mut wanted = Attributes::of(scheduler);
    let mut outcome = set_attributes(&wanted);
    if outcome.is_err() && !matches!(scheduler, Scheduler::Nice(_)) {
        // A user who was started under `nice` cannot undo it, so try again with the present nice
        // value. The cell's evidence then reports that value.
        match attributes() {
            Ok(now) => wanted.nice = now.nice,
            // A sandbox may forbid both calls, and the usual policy needs neither.
            Err(_) if scheduler == Scheduler::Other => return Ok(()),
            Err(_) => {}
        }
        outcome = set_attributes(&wanted);
    }
    outcome.map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => Refused(format!(
            "scheduler {scheduler} is not permitted: it needs root, CAP_SYS_NICE, or a higher `ulimit -r` or `-e`"
        )),
        _ => Refused::because(format!("the kernel refuses scheduler {scheduler}"), error),
    })?;
    let given = policy(scheduler).map_err(|Unobserved(reason)| Refused(reason))?;
    match scheduler {
        Scheduler::Nice(nice) if nice != 0 && given != scheduler.to_string() => Err(Refused(
            format!("the kernel turns scheduler {scheduler} into {given}"),
        )),
        Scheduler::Slice(_) if given != scheduler.to_string() => Err(Refused(format!(
            "scheduler {scheduler} needs Linux 6.12, and a slice from 0.1 to 100 ms"
        ))),
        _ => Ok(()),
    }
}

/// Finds out whether a policy is allowed by setting it, so call this on a thread that can be
/// spared.
pub(in crate::base::system) fn try_policy(scheduler: Scheduler) -> Result<(), Refused> {
    set_policy(scheduler)
}

/// The policy in force, spelt like the `scheduler` key. Every thread has some slice, so the slice
/// is named only if one was `asked` for.
pub fn policy(asked: Scheduler) -> Result<String, Unobserved> {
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

/// Limits how long a real-time thread of this process may run without sleeping. After `seconds` it
/// gets SIGXCPU, and half a second later SIGKILL. The limit outlasts `exec`.
pub fn limit_real_time(seconds: f64) -> Result<(), Refused> {
    const MAX_SECONDS: f64 = 1e3;
    const GRACE_MICROSECONDS: rlim_t = 500_000;
    let explain = |error| Refused::because("cannot limit real-time use of the CPU", error);
    let microseconds = (seconds.min(MAX_SECONDS) * 1e6) as rlim_t;
    let (_, present) = getrlimit(Resource::RLIMIT_RTTIME).map_err(explain)?;
    let hard = present.min(microseconds + GRACE_MICROSECONDS);
    let soft = hard.min(microseconds);
    setrlimit(Resource::RLIMIT_RTTIME, soft, hard).map_err(explain)
}

/// This process's autogroup, if the scheduler heeds it. The scheduler ignores autogroups within a
/// CPU control group.
pub fn autogroup() -> Option<u64> {
    if read("/proc/sys/kernel/sched_autogroup_enabled").ok()? != "1" {
        return None;
    }
    if read("/proc/self/cgroup").is_ok_and(|groups| groups.lines().any(is_cpu_control_group)) {
        return None;
    }
    // The file holds a line such as `/autogroup-42 nice 0`.
    let text = read("/proc/self/autogroup").ok()?;
    let number = text.strip_prefix("/autogroup-")?.split(' ').next()?;
    number.parse().ok()
}

/// Whether a line of `/proc/self/cgroup` puts this process in a group that controls its share of
/// CPU.
fn is_cpu_control_group(line: &str) -> bool {
    let Some((controllers, path)) = parse_cgroup_line(line) else {
        return false;
    };
    if controllers.is_empty() {
        // In version 2, a group has the file `cpu.weight` if the CPU controller is enabled for it.
        return Path::new(path).ancestors().any(|group| {
            Path::new(&format!("/sys/fs/cgroup{}/cpu.weight", group.display())).exists()
        });
    }
    controllers.split(',').any(|name| name == "cpu") && path != "/"
}
