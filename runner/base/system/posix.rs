//! Safe wrappers for the calls that every Unix offers: clocks, resource usage, network addresses,
//! timers, shared memory and signals.

use std::ffi::{CStr, c_char, c_int};
use std::io;
use std::mem::zeroed;
use std::net::IpAddr;

/// Turns the -1 of a failed call into its error.
pub(super) fn checked(result: impl Into<i64>) -> io::Result<()> {
    if result.into() < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// Reads a clock, in nanoseconds.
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

/// Calls `getrusage`. `who` is one of the `RUSAGE_` constants.
pub(super) fn usage_of(who: c_int) -> Result<libc::rusage, String> {
    // SAFETY: the struct is plain numbers, and the call only fills it.
    unsafe {
        let mut usage = zeroed();
        checked(libc::getrusage(who, &mut usage)).map_err(|error| format!("getrusage: {error}"))?;
        Ok(usage)
    }
}

pub(super) fn seconds(time: libc::timeval) -> f64 {
    time.tv_sec as f64 + time.tv_usec as f64 * 1e-6
}

/// The CPU time of the children that have been waited for, in seconds.
pub fn children_cpu_time() -> Result<f64, String> {
    let usage = usage_of(libc::RUSAGE_CHILDREN)?;
    Ok(seconds(usage.ru_utime) + seconds(usage.ru_stime))
}

fn uname() -> Option<libc::utsname> {
    // SAFETY: the struct is arrays of characters, and the call only fills it.
    unsafe {
        let mut names = zeroed();
        checked(libc::uname(&mut names)).ok()?;
        Some(names)
    }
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
        Some(names) => text_of(&names.nodename),
        None => "localhost".to_owned(),
    }
}

/// The name and release of the operating system's kernel, such as `Linux 6.12.0`.
pub(super) fn kernel_name() -> Option<String> {
    let names = uname()?;
    Some(format!(
        "{} {}",
        text_of(&names.sysname),
        text_of(&names.release)
    ))
}

/// One address of an interface that is up.
pub(super) struct Address {
    pub interface: String,
    pub loopback: bool,
    #[cfg_attr(not(target_os = "linux"), allow(dead_code))]
    pub ip: IpAddr,
}

/// The IP addresses of all interfaces that are up.
pub(super) fn addresses() -> Vec<Address> {
    let mut list = std::ptr::null_mut();
    let mut found = Vec::new();
    // SAFETY: the list and all it points to are valid until `freeifaddrs`, and nothing of it is
    // kept.
    unsafe {
        if libc::getifaddrs(&mut list) != 0 {
            return found;
        }
        for entry in std::iter::successors(list.as_ref(), |entry| entry.ifa_next.as_ref()) {
            let has_flag = |flag: c_int| entry.ifa_flags as c_int & flag != 0;
            if let Some(ip) = ip_of(entry.ifa_addr)
                && has_flag(libc::IFF_UP)
            {
                let interface = CStr::from_ptr(entry.ifa_name)
                    .to_string_lossy()
                    .into_owned();
                found.push(Address {
                    interface,
                    loopback: has_flag(libc::IFF_LOOPBACK),
                    ip,
                });
            }
        }
        libc::freeifaddrs(list);
    }
    found
}

/// The IP address in a socket address, if its family is IPv4 or IPv6.
///
/// # Safety
/// `address` is null, or points to a whole socket address of the family that it states.
unsafe fn ip_of(address: *const libc::sockaddr) -> Option<IpAddr> {
    // SAFETY: by the caller's promise.
    unsafe {
        match c_int::from(address.as_ref()?.sa_family) {
            libc::AF_INET => {
                let address = address.cast::<libc::sockaddr_in>().read_unaligned();
                Some(address.sin_addr.s_addr.to_ne_bytes().into())
            }
            libc::AF_INET6 => {
                let address = address.cast::<libc::sockaddr_in6>().read_unaligned();
                Some(address.sin6_addr.s6_addr.into())
            }
            _ => None,
        }
    }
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
pub fn kill_after(seconds: f64) -> Result<(), String> {
    const MAX_SECONDS: f64 = 1e9;
    let explain = |error: io::Error| format!("cannot set a timer: {error}");
    // SAFETY: both structs are plain numbers, for which zero means "unset", and outlive the calls.
    unsafe {
        let mut event: libc::sigevent = zeroed();
        event.sigev_notify = libc::SIGEV_SIGNAL;
        event.sigev_signo = libc::SIGKILL;
        let mut when: libc::itimerspec = zeroed();
        when.it_value.tv_sec = seconds.min(MAX_SECONDS) as _;
        when.it_value.tv_nsec = (seconds.fract() * 1e9) as _;
        let mut timer = zeroed();
        checked(libc::timer_create(
            libc::CLOCK_MONOTONIC,
            &mut event,
            &mut timer,
        ))
        .map_err(explain)?;
        checked(libc::timer_settime(timer, 0, &when, std::ptr::null_mut())).map_err(explain)
    }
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
    let mut limit = libc::rlimit {
        rlim_cur: 0,
        rlim_max: 0,
    };
    // SAFETY: `limit` is writable.
    checked(unsafe { libc::getrlimit(libc::RLIMIT_AS, &mut limit) }).ok()?;
    if limit.rlim_cur == libc::RLIM_INFINITY {
        return None;
    }
    #[allow(clippy::unnecessary_cast, reason = "signed on FreeBSD")]
    Some(limit.rlim_cur as u64)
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

/// What this process now does on a signal.
pub fn signal_action(signal: c_int) -> libc::sigaction {
    // SAFETY: all zeros is a valid `sigaction`, and a null new action only reads the present one.
    unsafe {
        let mut action = zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action);
        action
    }
}
