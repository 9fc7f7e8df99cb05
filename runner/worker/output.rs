//! Writing records to the runner, and ending the rank with a `Failed` record after a fault or a crash.

use std::ffi::c_int;
use std::fs::File;
use std::io::{ErrorKind, Write};
use std::mem::ManuallyDrop;
use std::os::fd::FromRawFd;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicI32, AtomicPtr};
use std::sync::{Mutex, OnceLock};

use nix::fcntl::{FcntlArg, fcntl};
use nix::unistd::dup2_stdout;

use super::descriptor::Inherited;
use crate::base::system;
use crate::model::protocol::Record;

/// A reason is cut after so many characters. A short record arrives whole, even if other ranks write
/// theirs at the same moment.
const MAX_REASON_CHARS: usize = 1000;

/// The descriptor that records go to.
static RECORDS: AtomicI32 = AtomicI32::new(libc::STDOUT_FILENO);
/// Takes the place of `RECORDS` inside a program.
static RECORDS_IN_PROGRAM: OnceLock<Inherited> = OnceLock::new();
/// What the signal handler writes, while there is a [`CrashReporter`].
static CRASH_RECORD: AtomicPtr<String> = AtomicPtr::new(std::ptr::null_mut());
/// The rule of the plugin contract that is being tested.
static RULE: Mutex<Option<String>> = Mutex::new(None);

/// Keeps standard output for records. What a plugin or MPI prints there goes to standard error.
pub fn claim_stdout() {
    const AFTER_STANDARD_STREAMS: c_int = 3;
    let copy = FcntlArg::F_DUPFD_CLOEXEC(AFTER_STANDARD_STREAMS);
    if let Ok(records) = fcntl(std::io::stdout(), copy) {
        RECORDS.store(records, SeqCst);
        let _ = dup2_stdout(std::io::stderr());
    }
    std::panic::set_hook(Box::new(|panic| {
        fail(format!("the worker has a bug: {panic}"))
    }));
}

/// Sends records to this descriptor from now on. This is for a program, whose standard output stays its own.
pub fn send_records_to(records: Inherited) {
    RECORDS_IN_PROGRAM.get_or_init(|| records);
    // What the program starts from now on is no rank.
    records.close_on_exec();
}

fn write(text: &str) {
    if let Some(records) = RECORDS_IN_PROGRAM.get() {
        // A program that has closed every way to the launcher runs on, unobserved.
        if let Some(descriptor) = records.find() {
            let _ = write_to(descriptor, text.as_bytes());
        }
    } else if write_to(RECORDS.load(SeqCst), text.as_bytes()).is_err() {
        // Nobody is listening any more.
        exit(1);
    }
}

fn write_to(descriptor: c_int, mut bytes: &[u8]) -> std::io::Result<()> {
    // SAFETY: the descriptor is open, and is not closed here.
    let mut file = ManuallyDrop::new(unsafe { File::from_raw_fd(descriptor) });
    while !bytes.is_empty() {
        match file.write(bytes) {
            Ok(0) => return Err(ErrorKind::WriteZero.into()),
            Ok(written) => bytes = &bytes[written..],
            // A program that makes its standard output non-blocking does the same to our copy.
            Err(error)
                if matches!(error.kind(), ErrorKind::WouldBlock | ErrorKind::Interrupted) =>
            {
                std::thread::sleep(std::time::Duration::from_millis(1));
            }
            Err(error) => return Err(error),
        }
    }
    Ok(())
}

/// Writes one record.
pub fn emit(record: &Record) {
    let framed = record
        .framed()
        .map_err(|error| Failure(format!("cannot write a record: {error}")));
    write(&framed.or_fail());
}

/// Writes a long record as short pieces, for when other ranks write at the same time.
pub fn emit_in_pieces(record: &Record) {
    let writer = format!("{}/{}", system::host_name(), std::process::id());
    for piece in record.pieces(&writer).or_fail() {
        emit(&piece);
        // A launcher that finds many lines waiting may cut them anywhere.
        std::thread::sleep(std::time::Duration::from_micros(500));
    }
}

/// Names the rule that a failure from now on breaks.
pub fn testing(rule: Option<&str>) {
    if let Ok(mut current) = RULE.lock() {
        *current = rule.map(str::to_owned);
    }
}

/// Ends this rank, from any thread; the launcher then ends the others. `MPI_Abort` could lose the record.
pub fn fail(mut reason: String) -> ! {
    if let Some((end, _)) = reason.char_indices().nth(MAX_REASON_CHARS) {
        reason.replace_range(end.., "...");
    }
    if let Some(rule) = RULE.lock().ok().and_then(|mut rule| rule.take()) {
        emit(&Record::Rule {
            rule,
            broken: Some(reason.clone()),
        });
    }
    emit(&Record::Failed { reason });
    // SAFETY: a null stream means all of them. This keeps what a C plugin has printed.
    unsafe { libc::fflush(std::ptr::null_mut()) };
    exit(1)
}

/// Ends the process without its exit handlers, which may wait for other ranks.
pub fn exit(code: c_int) -> ! {
    // SAFETY: the call takes only a number.
    unsafe { libc::_exit(code) }
}

/// A fault that ends the launch, such as a plugin that breaks the header's rules. What only skips a cell
/// is [`Unavailable`](crate::model::Unavailable).
#[derive(Debug, thiserror::Error)]
#[error("{0}")]
pub struct Failure(pub String);

/// Takes the value of a result, or ends the rank with its error.
pub trait OrFail<T> {
    fn or_fail(self) -> T;
}

impl<T, E: std::error::Error> OrFail<T> for Result<T, E> {
    fn or_fail(self) -> T {
        self.unwrap_or_else(|error| fail(error.to_string()))
    }
}

/// While it lives, some signals end the rank with a `Failed` record.
pub struct CrashReporter {
    /// Each signal, with the action that it had before.
    previous: Vec<(c_int, libc::sigaction)>,
}

extern "C" fn report_crash(signal: c_int) {
    // SAFETY: the pointer is null or to a leaked string. No call here allocates or locks.
    unsafe {
        if let Some(record) = CRASH_RECORD.load(SeqCst).as_ref() {
            write(record);
            exit(1);
        }
        // The reporter is gone, and a handler that took its place has passed the signal on.
        libc::signal(signal, libc::SIG_DFL);
        libc::raise(signal);
    }
}

const REPORT_CRASH: extern "C" fn(c_int) = report_crash;

impl CrashReporter {
    /// Handles these signals with a record that gives this reason.
    pub fn on(signals: &[c_int], reason: String) -> CrashReporter {
        let record = Record::Failed { reason }.framed().unwrap_or_default();
        CRASH_RECORD.store(Box::into_raw(Box::new(record)), SeqCst);
        let previous = signals
            .iter()
            .map(|&signal| (signal, system::signal_action(signal)))
            .collect();
        for &signal in signals {
            // SAFETY: the handler makes only calls that are safe in one.
            unsafe { libc::signal(signal, REPORT_CRASH as libc::sighandler_t) };
        }
        CrashReporter { previous }
    }
}

impl Drop for CrashReporter {
    /// Restores the earlier handlers, since those of MPI libraries print a backtrace. A handler that a
    /// plugin has installed in the meantime stays.
    fn drop(&mut self) {
        CRASH_RECORD.store(std::ptr::null_mut(), SeqCst);
        for (signal, previous) in &self.previous {
            if system::signal_action(*signal).sa_sigaction == REPORT_CRASH as libc::sighandler_t {
                // SAFETY: the action was in force before.
                unsafe { libc::sigaction(*signal, previous, std::ptr::null_mut()) };
            }
        }
    }
}
