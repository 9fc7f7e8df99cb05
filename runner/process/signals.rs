//! Signals, turned into something that `poll` can wait for.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::{pipe, register};

static FIRST: AtomicI32 = AtomicI32::new(0);
static COUNT: AtomicUsize = AtomicUsize::new(0);
static CONTINUED: AtomicUsize = AtomicUsize::new(0);
/// The end that becomes readable on a signal, and the end that the handlers write to.
static WAKEUP: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();

pub(super) fn wake_on_children() -> io::Result<&'static UnixStream> {
    static SETTING_UP: Mutex<()> = Mutex::new(());
    let _alone = SETTING_UP.lock();
    if let Some((_, writer)) = WAKEUP.get() {
        return Ok(writer);
    }
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    pipe::register(SIGCHLD, writer.try_clone()?)?;
    Ok(&WAKEUP.get_or_init(|| (reader, writer)).1)
}

/// From here on, SIGINT, SIGTERM and SIGHUP end the current child and leave the rest to the caller.
pub fn catch_interrupts() -> io::Result<()> {
    let writer = wake_on_children()?;
    let count_it = || {
        CONTINUED.fetch_add(1, SeqCst);
    };
    // SAFETY: the handler touches only an atomic.
    unsafe { register(SIGCONT, count_it) }?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // As under `nohup`.
        if signal == SIGHUP && crate::system::signal_action(signal).sa_sigaction == libc::SIG_IGN {
            continue;
        }
        let note = move || {
            let _ = FIRST.compare_exchange(0, signal, SeqCst, SeqCst);
            COUNT.fetch_add(1, SeqCst);
        };
        // SAFETY: the handler touches only atomics.
        unsafe { register(signal, note) }?;
        pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(())
}

/// The first interrupting signal that has arrived.
pub fn interrupted() -> Option<i32> {
    Some(FIRST.load(SeqCst)).filter(|signal| *signal != 0)
}

/// How often we have been let go on after a stop.
pub fn suspensions() -> usize {
    CONTINUED.load(SeqCst)
}

pub(super) fn count() -> usize {
    COUNT.load(SeqCst)
}

pub(super) fn wakeup_descriptor() -> Option<RawFd> {
    WAKEUP.get().map(|(reader, _)| reader.as_raw_fd())
}

pub(super) fn clear_wakeup() {
    if let Some((reader, _)) = WAKEUP.get() {
        let _ = (&*reader).read(&mut [0; 64]);
    }
}
