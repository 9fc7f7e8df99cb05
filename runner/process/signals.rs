//! Signals, turned into something that `poll` can wait for.

use std::io::{self, Read};
use std::os::fd::{AsRawFd, RawFd};
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use signal_hook::consts::{SIGCHLD, SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::{pipe, register};

static FIRST: AtomicI32 = AtomicI32::new(0);
static COUNT: AtomicUsize = AtomicUsize::new(0);
/// The end that becomes readable on a signal, and the end that the handlers write to.
static ALARM: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();

pub(super) fn wake_on_children() -> io::Result<&'static UnixStream> {
    static SETTING_UP: Mutex<()> = Mutex::new(());
    let _alone = SETTING_UP.lock();
    if let Some((_, writer)) = ALARM.get() {
        return Ok(writer);
    }
    let (reader, writer) = UnixStream::pair()?;
    reader.set_nonblocking(true)?;
    pipe::register(SIGCHLD, writer.try_clone()?)?;
    Ok(&ALARM.get_or_init(|| (reader, writer)).1)
}

/// From here on, Ctrl-C and its kin end the current child and leave the rest to the caller.
pub fn catch_interrupts() -> io::Result<()> {
    let writer = wake_on_children()?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        if signal == SIGHUP && is_ignored(signal) {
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

/// As under `nohup`.
fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeroes is a valid `sigaction`, and a null new action only reads the present one.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &mut action) == 0 && action.sa_sigaction == libc::SIG_IGN
    }
}

/// The first interrupting signal that has arrived.
pub fn interrupted() -> Option<i32> {
    Some(FIRST.load(SeqCst)).filter(|signal| *signal != 0)
}

pub(super) fn count() -> usize {
    COUNT.load(SeqCst)
}

pub(super) fn alarm() -> Option<RawFd> {
    ALARM.get().map(|(reader, _)| reader.as_raw_fd())
}

pub(super) fn reset_alarm() {
    if let Some((reader, _)) = ALARM.get() {
        let _ = (&*reader).read(&mut [0; 64]);
    }
}
