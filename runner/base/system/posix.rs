//! Safe wrappers for the calls that every Unix offers: clocks, resource usage, network addresses,
//! timers, shared memory and signals.

use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::mem::{ManuallyDrop, zeroed};
use std::net::IpAddr;

use nix::ifaddrs::getifaddrs;
use nix::net::if_::InterfaceFlags;
use nix::sys::resource::{RLIM_INFINITY, Resource, Usage, UsageWho, getrlimit, getrusage};
use nix::sys::signal::{SigEvent, SigevNotify, Signal};
use nix::sys::socket::SockaddrStorage;
use nix::sys::time::{TimeSpec, TimeVal};
use nix::sys::timer::{Expiration, Timer, TimerSetTimeFlags};
use nix::sys::utsname::uname;
use nix::time::ClockId;
use nix::unistd::{Pid, SysconfVar, sysconf};

use super::{Refused, Unobserved};

/// Turns the -1 of a failed call of `libc` into its error.
pub(super) fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// A process id of the standard library, as `nix` takes it.
pub fn process_id(id: u32) -> Pid {
    Pid::from_raw(id as libc::pid_t)
}

/// The size of an ordinary page of memory, in bytes. On Arm it may be 64 KiB.
pub fn page_size() -> usize {
    let size = sysconf(SysconfVar::PAGE_SIZE).ok().flatten();
    size.expect("every POSIX system tells its page size") as usize
}

/// Reads a clock, in nanoseconds. This is timed code, so it calls the C library directly.
fn read_clock(clock: libc::clockid_t) -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(clock, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// Nanoseconds on a clock that all processes of a host share.
#[inline]
pub fn nanoseconds() -> u64 {
    read_clock(libc::CLOCK_MONOTONIC)
}

/// The CPU time that this thread has used, in seconds.
pub fn thread_cpu_time() -> f64 {
    read_clock(libc::CLOCK_THREAD_CPUTIME_ID) as f64 * 1e-9
}

/// The CPU time that this process has used, in seconds.
pub fn process_cpu_time() -> f64 {
    read_clock(libc::CLOCK_PROCESS_CPUTIME_ID) as f64 * 1e-9
}

/// The resources that this thread, this process or its children have used.
pub(super) fn usage_of(who: UsageWho) -> Result<Usage, Unobserved> {
    getrusage(who).map_err(|error| Unobserved::because("getrusage", error))
}

pub(super) fn seconds(time: TimeVal) -> f64 {
    time.tv_sec() as f64 + time.tv_usec() as f64 * 1e-6
}

/// The CPU time of the children that have been waited for, in seconds.
pub fn children_cpu_time() -> Result<f64, Unobserved> {
    let usage = usage_of(UsageWho::RUSAGE_CHILDREN)?;
    Ok(seconds(usage.user_time()) + seconds(usage.system_time()))
}

/// The text in a buffer that C filled, up to its first NUL.
pub fn text_of(buffer: &[c_char]) -> String {
    let bytes: Vec<u8> = buffer
        .iter()
        .map(|&char| char as u8)
        .take_while(|&byte| byte != 0)
        .collect();
    String::from_utf8_lossy(&bytes).into_owned()
}

/// This host's name, or `localhost` if the system does not tell.
pub fn host_name() -> String {
    match uname() {
        Ok(names) => names.nodename().to_string_lossy().into_owned(),
        Err(_) => "localhost".to_owned(),
    }
}

/// The name and release of the operating system's kernel, such as `Linux 6.12.0`.
pub(super) fn kernel_name() -> Option<String> {
    let names = uname().ok()?;
    Some(format!(
        "{} {}",
        names.sysname().display(),
        names.release().display()
    ))
}

/// What `uname -v` prints. It tells apart two builds of one release of the kernel.
pub(super) fn kernel_build() -> Option<String> {
    Some(uname().ok()?.version().display().to_string())
}

/// One address of an interface that is up.
pub(super) struct Address {
    pub interface: String,
    pub loopback: bool,
    #[cfg_attr(portable, allow(dead_code))]
    pub ip: IpAddr,
}

/// The IP addresses of all interfaces that are up.
pub(super) fn addresses() -> Vec<Address> {
    let Ok(entries) = getifaddrs() else {
        return Vec::new();
    };
    let mut found = Vec::new();
    for entry in entries {
        if let Some(ip) = entry.address.as_ref().and_then(ip_of)
            && entry.flags.contains(InterfaceFlags::IFF_UP)
        {
            found.push(Address {
                interface: entry.interface_name,
                loopback: entry.flags.contains(InterfaceFlags::IFF_LOOPBACK),
                ip,
            });
        }
    }
    found
}

/// The IP address in a socket address, if its family is IPv4 or IPv6.
fn ip_of(address: &SockaddrStorage) -> Option<IpAddr> {
    if let Some(address) = address.as_sockaddr_in() {
        return Some(address.ip().into());
    }
    Some(address.as_sockaddr_in6()?.ip().into())
}

/// The names of the interfaces that are up and have an address, and whether each is loopback.
pub(super) fn interface_names() -> Vec<(String, bool)> {
    let mut names: Vec<_> = addresses()
        .into_iter()
        .map(|address| (address.interface, address.loopback))
        .collect();
    names.sort();
    names.dedup();
    names
}

/// Has the kernel kill this process after some seconds, whatever it is doing then. The timer does
/// not outlast `exec`.
pub fn kill_after(seconds: f64) -> Result<(), Refused> {
    const MAX_SECONDS: f64 = 1e9;
    let explain = |error| Refused::because("cannot set a timer", error);
    let event = SigEvent::new(SigevNotify::SigevSignal {
        signal: Signal::SIGKILL,
        si_value: 0,
    });
    let delay = TimeSpec::new(seconds.min(MAX_SECONDS) as _, (seconds.fract() * 1e9) as _);
    let timer = Timer::new(ClockId::CLOCK_MONOTONIC, event).map_err(explain)?;
    // Dropping the timer would cancel it.
    let mut timer = ManuallyDrop::new(timer);
    timer
        .set(Expiration::OneShot(delay), TimerSetTimeFlags::empty())
        .map_err(explain)
}

/// The file from which the loader took a function, with links resolved.
pub fn file_with_symbol(name: &CStr) -> Option<std::path::PathBuf> {
    // SAFETY: `dladdr` takes any address, and its file name lives as long as the library is loaded.
    let file = unsafe {
        let mut info: libc::Dl_info = zeroed();
        let address = libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr());
        if libc::dladdr(address, &mut info) == 0 || info.dli_fname.is_null() {
            return None;
        }
        CStr::from_ptr(info.dli_fname)
    };
    std::fs::canonicalize(file.to_str().ok()?).ok()
}

/// The bytes of address space that this process may have, if they are limited.
pub fn address_space_limit() -> Option<u64> {
    #[cfg(target_os = "freebsd")]
    let address_space = Resource::RLIMIT_VMEM;
    #[cfg(not(target_os = "freebsd"))]
    let address_space = Resource::RLIMIT_AS;
    let (limit, _) = getrlimit(address_space).ok()?;
    if limit == RLIM_INFINITY {
        return None;
    }
    #[allow(clippy::unnecessary_cast, reason = "signed on FreeBSD")]
    Some(limit as u64)
}

/// Memory that other processes of this host can attach to by its number. It has no name, and is
/// freed when the last attached process ends, however that happens.
pub struct SharedMemory {
    /// The number by which other processes attach to the segment.
    pub id: c_int,
    /// Where the memory begins, which is at the start of a page. A new segment holds zeros.
    pub address: *mut u8,
}

impl SharedMemory {
    /// Creates a segment of this size, and attaches to it.
    pub fn create(bytes: usize) -> Option<SharedMemory> {
        // SAFETY: plain system calls on a segment that is ours alone.
        unsafe {
            let id = libc::shmget(libc::IPC_PRIVATE, bytes, 0o600);
            let memory = SharedMemory::attach(id, bytes);
            libc::shmctl(id, libc::IPC_RMID, std::ptr::null_mut());
            memory
        }
    }

    /// Attaches to a segment that another process created. Its size must be `bytes`, because in
    /// another container the same number may be that of another segment.
    pub fn attach(id: c_int, bytes: usize) -> Option<SharedMemory> {
        // SAFETY: the struct is plain numbers, and the kernel chooses the address.
        let address = unsafe {
            let mut status: libc::shmid_ds = zeroed();
            if libc::shmctl(id, libc::IPC_STAT, &mut status) != 0 || status.shm_segsz != bytes {
                return None;
            }
            libc::shmat(id, std::ptr::null(), 0)
        };
        if address as isize == -1 {
            return None;
        }
        Some(SharedMemory {
            id,
            address: address.cast(),
        })
    }
}

impl Drop for SharedMemory {
    fn drop(&mut self) {
        // SAFETY: the segment is attached at this address.
        unsafe { libc::shmdt(self.address.cast()) };
    }
}

/// What this process now does on a signal. `nix` can read an action only by replacing it.
pub fn signal_action(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only reads the present one.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}
