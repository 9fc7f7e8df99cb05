//! What the kernel and the processor count for a thread or a process: times, context switches,
//! memory and hardware events. Ranks read these counts to report how they ran.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use nix::sys::resource::UsageWho;

use super::held::HeldFile;
use super::{number_in, read, stat_field};
use crate::base::system::posix::{checked, usage_of};
use crate::base::system::{ThreadTotals, Unobserved};

/// This thread's running totals.
pub fn thread_totals() -> ThreadTotals {
    let wait_time = wait_time();
    let migrations = number_in("/proc/thread-self/sched", "se.nr_migrations");
    ThreadTotals::new(usage_of(UsageWho::RUSAGE_THREAD), wait_time, migrations)
}

/// The seconds for which this thread has been ready to run, but has had no CPU.
fn wait_time() -> Result<f64, Unobserved> {
    let text = read("/proc/thread-self/schedstat")?;
    let fields: Vec<_> = text.split(' ').map(str::parse::<u64>).collect();
    // The third field counts the thread's turns on a CPU. A kernel that keeps no statistics writes
    // zeros, though every thread has had a turn.
    match fields[..] {
        [_, Ok(nanoseconds), Ok(1..)] => Ok(nanoseconds as f64 * 1e-9),
        _ => Err(Unobserved(
            "this kernel keeps no scheduler statistics".to_owned(),
        )),
    }
}

/// This process's peak resident memory, in bytes. `getrusage` is not used, because it would give
/// the launcher's peak where that is higher.
pub fn peak_memory() -> Result<u64, Unobserved> {
    number_in("/proc/self/status", "VmHWM").map(|kib| kib * 1024)
}

/// This process's resident memory in bytes, where a page that n processes share counts as one nth.
pub fn proportional_memory() -> Result<u64, Unobserved> {
    number_in("/proc/self/smaps_rollup", "Pss").map(|kib| kib * 1024)
}

/// The first version of `struct perf_event_attr`.
#[repr(C)]
#[derive(Default)]
struct Event {
    kind: u32,
    size: u32,
    config: u64,
    sample: [u64; 2],
    read_format: u64,
    flags: u64,
    rest: [u64; 2],
}

/// Cycles, instructions and cache misses of one thread. They count user space only, since that is
/// all that a user may count, and root's results should compare with a user's results.
pub struct HardwareCounters([Result<HeldFile, Unobserved>; 3]);

impl HardwareCounters {
    /// Starts counting for this thread. A counter that cannot be opened gives its reason when read.
    pub fn start() -> HardwareCounters {
        const CYCLES: u64 = 0;
        const INSTRUCTIONS: u64 = 1;
        const CACHE_MISSES: u64 = 3;
        HardwareCounters([CYCLES, INSTRUCTIONS, CACHE_MISSES].map(open_counter))
    }

    /// The cycles, instructions and cache misses since the start.
    pub fn read(&self) -> [Result<u64, Unobserved>; 3] {
        self.0.each_ref().map(|counter| match counter {
            Ok(counter) => read_counter(counter.get()?),
            Err(reason) => Err(reason.clone()),
        })
    }
}

/// Opens a counter for this thread. `config` is the number of a `PERF_COUNT_HW_` event.
fn open_counter(config: u64) -> Result<HeldFile, Unobserved> {
    const TIME_ENABLED_AND_RUNNING: u64 = 0b11;
    // The flags are C bit fields, whose order follows the byte order.
    const IS_LITTLE_ENDIAN: bool = cfg!(target_endian = "little");
    const EXCLUDE_SHIFT: u32 = if IS_LITTLE_ENDIAN { 5 } else { 57 };
    const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b11 << EXCLUDE_SHIFT;
    const CLOSE_ON_EXEC: libc::c_ulong = 8;
    let event = Event {
        size: size_of::<Event>() as u32,
        config,
        read_format: TIME_ENABLED_AND_RUNNING,
        flags: EXCLUDE_KERNEL_AND_HYPERVISOR,
        ..Event::default()
    };
    // SAFETY: the struct states its own size.
    let descriptor = unsafe {
        libc::syscall(
            libc::SYS_perf_event_open,
            &raw const event,
            0,
            -1,
            -1,
            CLOSE_ON_EXEC,
        )
    };
    checked(descriptor).map_err(|error| match error.kind() {
        io::ErrorKind::PermissionDenied => {
            Unobserved("not permitted; see kernel.perf_event_paranoid".to_owned())
        }
        io::ErrorKind::NotFound | io::ErrorKind::Unsupported => {
            Unobserved("no such hardware counter here".to_owned())
        }
        _ => Unobserved::because("perf_event_open", error),
    })?;
    // SAFETY: the descriptor is new, and nobody else's.
    let counter = unsafe { File::from_raw_fd(descriptor as i32) };
    HeldFile::new(counter)
        .map_err(|error| Unobserved::because("cannot keep the counter open", error))
}

/// Reads a counter. The count is refused unless the counter ran for all the time that it was
/// enabled.
fn read_counter(mut counter: &File) -> Result<u64, Unobserved> {
    let mut words = [[0; 8]; 3];
    counter
        .read_exact(words.as_flattened_mut())
        .map_err(|error| Unobserved::because("cannot read the counter", error))?;
    let [count, time_enabled, time_running] = words.map(u64::from_ne_bytes);
    if time_running == 0 || time_running < time_enabled {
        return Err(Unobserved(
            "the hardware counter was shared with another program".to_owned(),
        ));
    }
    Ok(count)
}

/// Lets any thread see which CPU the thread that made the locator is on.
pub struct ThreadLocator(File);

impl ThreadLocator {
    /// Makes a locator for this thread.
    pub fn new() -> Result<ThreadLocator, Unobserved> {
        let path = "/proc/thread-self/stat";
        File::open(path)
            .map(ThreadLocator)
            .map_err(|error| Unobserved::because(path, error))
    }

    /// The CPU that the located thread last ran on.
    pub fn cpu(&self) -> Option<u32> {
        const PROCESSOR_FIELD: usize = 39;
        let mut stat = [0; 1024];
        let length = self.0.read_at(&mut stat, 0).ok()?;
        stat_field(&String::from_utf8_lossy(&stat[..length]), PROCESSOR_FIELD)
    }
}
