//! What the kernel and the processor count for a thread.

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::FromRawFd;
use std::os::unix::fs::FileExt;

use super::held::HeldFile;
use super::{number_in, read, stat_field};
use crate::system::ThreadTotals;
use crate::system::posix::{checked, usage_of};

pub fn thread_totals() -> ThreadTotals {
    let wait_time = read("/proc/thread-self/schedstat").and_then(|text| {
        match text.split(' ').map(str::parse::<u64>).collect::<Vec<_>>()[..] {
            // A kernel that does not keep these writes zeros, though every thread has had a turn.
            [_, Ok(waited), Ok(1..)] => Ok(waited as f64 * 1e-9),
            _ => Err("this kernel keeps no scheduler statistics".to_owned()),
        }
    });
    let migrations = number_in("/proc/thread-self/sched", "se.nr_migrations");
    ThreadTotals::new(usage_of(libc::RUSAGE_THREAD), wait_time, migrations)
}

/// In bytes. `getrusage` would give the launcher's peak where that is higher.
pub fn peak_memory() -> Result<u64, String> {
    number_in("/proc/self/status", "VmHWM").map(|kib| kib * 1024)
}

/// In bytes, where a page that n processes share counts as one nth.
pub fn proportional_memory() -> Result<u64, String> {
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
/// all that a user may count, and root's results should compare with a user's.
pub struct HardwareCounters([Result<HeldFile, String>; 3]);

impl HardwareCounters {
    pub fn start() -> HardwareCounters {
        const CYCLES: u64 = 0;
        const INSTRUCTIONS: u64 = 1;
        const CACHE_MISSES: u64 = 3;
        HardwareCounters([CYCLES, INSTRUCTIONS, CACHE_MISSES].map(open_counter))
    }

    pub fn read(&self) -> [Result<u64, String>; 3] {
        self.0
            .each_ref()
            .map(|counter| read_counter(counter.as_ref()?.get()?))
    }
}

fn open_counter(config: u64) -> Result<HeldFile, String> {
    const TIME_ENABLED_AND_RUNNING: u64 = 0b11;
    const EXCLUDE_KERNEL_AND_HYPERVISOR: u64 = 0b11
        << if cfg!(target_endian = "little") {
            5
        } else {
            57
        };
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
            "not permitted; see kernel.perf_event_paranoid".to_owned()
        }
        io::ErrorKind::NotFound | io::ErrorKind::Unsupported => {
            "no such hardware counter here".to_owned()
        }
        _ => format!("perf_event_open: {error}"),
    })?;
    // SAFETY: the descriptor is new, and nobody else's.
    let counter = unsafe { File::from_raw_fd(descriptor as i32) };
    HeldFile::new(counter).map_err(|error| format!("cannot keep the counter open: {error}"))
}

fn read_counter(mut counter: &File) -> Result<u64, String> {
    let mut words = [[0; 8]; 3];
    counter
        .read_exact(words.as_flattened_mut())
        .map_err(|error| format!("cannot read the counter: {error}"))?;
    match words.map(u64::from_ne_bytes) {
        [count, enabled, running] if running > 0 && running >= enabled => Ok(count),
        _ => Err("the hardware counter was shared with another program".to_owned()),
    }
}

/// Lets another thread see where the thread that made it is.
pub struct ThreadLocator(File);

impl ThreadLocator {
    pub fn new() -> Result<ThreadLocator, String> {
        let path = "/proc/thread-self/stat";
        File::open(path)
            .map(ThreadLocator)
            .map_err(|error| format!("{path}: {error}"))
    }

    pub fn cpu(&self) -> Option<u32> {
        const PROCESSOR: usize = 39;
        let mut stat = [0; 1024];
        let length = self.0.read_at(&mut stat, 0).ok()?;
        stat_field(&String::from_utf8_lossy(&stat[..length]), PROCESSOR)
    }
}
