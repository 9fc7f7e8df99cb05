//! Records the signals that the runner gets, and makes a socket readable on each. `children` reads the
//! socket, and wakes the threads that a signal concerns.

use std::io;
use std::os::unix::net::UnixStream;
use std::sync::atomic::{AtomicI32, AtomicUsize, Ordering::SeqCst};
use std::sync::{Mutex, OnceLock};

use signal_hook::consts::{SIGCHLD, SIGCONT, SIGHUP, SIGINT, SIGTERM};
use signal_hook::low_level::{pipe, register};

/// The first interrupting signal that has arrived, or 0.
static FIRST_INTERRUPT: AtomicI32 = AtomicI32::new(0);
/// How many interrupting signals have arrived.
static INTERRUPTS: AtomicUsize = AtomicUsize::new(0);
/// How often SIGCONT has arrived.
static CONTINUATIONS: AtomicUsize = AtomicUsize::new(0);
/// The two ends of the wake-up socket: the one that becomes readable on a signal, and the one that
/// the handlers write to.
static WAKEUP: OnceLock<(UnixStream, UnixStream)> = OnceLock::new();

/// The reading and the writing end of the wake-up socket. The first call sets it up for SIGCHLD.
pub(super) fn socket() -> io::Result<&'static (UnixStream, UnixStream)> {
    static SETTING_UP: Mutex<()> = Mutex::new(());
    let _lock = SETTING_UP.lock();
    if let Some(ends) = WAKEUP.get() {
        return Ok(ends);
    }
    let (reader, writer) = UnixStream::pair()?;
    pipe::register(SIGCHLD, writer.try_clone()?)?;
    Ok(WAKEUP.get_or_init(|| (reader, writer)))
}

/// From here on, SIGINT, SIGTERM and SIGHUP end the current children and leave the rest to the caller.
pub fn catch_interrupts() -> io::Result<()> {
    let (_, writer) = socket()?;
    // SAFETY: the handler touches only an atomic.
    unsafe { register(SIGCONT, record_continuation) }?;
    for signal in [SIGINT, SIGTERM, SIGHUP] {
        // A SIGHUP that is ignored, as it is under `nohup`, stays ignored.
        if signal == SIGHUP
            && crate::base::system::signal_action(signal).sa_sigaction == libc::SIG_IGN
        {
            continue;
        }
        // SAFETY: the handler touches only atomics.
        unsafe { register(signal, move || record_interrupt(signal)) }?;
        pipe::register(signal, writer.try_clone()?)?;
    }
    Ok(())
}

/// The signal handler for SIGCONT. It must not allocate or lock.
fn record_continuation() {
    CONTINUATIONS.fetch_add(1, SeqCst);
}

/// The signal handler for interrupts. It must not allocate or lock.
fn record_interrupt(signal: i32) {
    let _ = FIRST_INTERRUPT.compare_exchange(0, signal, SeqCst, SeqCst);
    INTERRUPTS.fetch_add(1, SeqCst);
}

/// The first interrupting signal that has arrived.
pub fn interrupted() -> Option<i32> {
    match FIRST_INTERRUPT.load(SeqCst) {
        0 => None,
        signal => Some(signal),
    }
}

/// How often this process has been continued after it was stopped.
pub fn suspensions() -> usize {
    CONTINUATIONS.load(SeqCst)
}

/// How many interrupting signals have arrived.
pub(super) fn interrupt_count() -> usize {
    INTERRUPTS.load(SeqCst)
}
