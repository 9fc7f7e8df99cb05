//! Runs a short-lived command under supervision, and returns all that it printed at once.

use std::io;
use std::process::Command;
use std::time::Duration;

use nix::sys::signal::Signal;

use super::{Ending, Guard, JobReaper, Log, MAX_LINE, Stream, Supervised, signal_group};

/// How long [`ask`] waits for a tool.
const TIME_TO_ANSWER: Duration = Duration::from_secs(60);

/// What a short-lived command printed, and how it ended.
pub struct Captured {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: Log,
}

/// Runs a command to its end or its timeout, and keeps what it prints.
pub fn capture(command: &mut Command, timeout: Duration) -> io::Result<Captured> {
    collect(Supervised::piped(command, timeout)?)
}

/// Like [`capture`], for a command that must finish although the user has pressed Ctrl-C.
pub fn capture_through_interrupts(
    command: &mut Command,
    timeout: Duration,
) -> io::Result<Captured> {
    collect(Supervised::piped(command, timeout)?.through_interrupts())
}

/// Like [`capture`], for a command that starts others, as compilers and `make` do. None of those outlives
/// the command, or us.
pub fn capture_build(command: &mut Command, timeout: Duration) -> io::Result<Captured> {
    let guard = Guard::new()?;
    guard.mark(command);
    let reaper = JobReaper::of(command);
    let child = Supervised::piped(command, timeout)?;
    let group = child.id();
    let _watch = guard.watch(group);
    let captured = collect(child);
    signal_group(group, Signal::SIGKILL);
    // Dropping the reaper kills the orphans that left the process group.
    drop(reaper);
    captured
}

/// Waits for a child and keeps its output. Standard output beyond [`MAX_LINE`] goes to the log of
/// standard error.
fn collect(child: Supervised) -> io::Result<Captured> {
    let mut stdout = String::new();
    let mut stderr = Log::default();
    let ending = child.wait(|stream, line| {
        match stream {
            Stream::Out if stdout.len() < MAX_LINE => stdout += &String::from_utf8_lossy(line),
            _ => stderr.push(line),
        }
        None
    })?;
    Ok(Captured {
        ending,
        stdout,
        stderr,
    })
}

/// Asks a tool a quick question, and returns its standard output, or `None` if it fails.
pub fn ask(command: &mut Command) -> Option<String> {
    let answer = capture(command, TIME_TO_ANSWER).ok()?;
    answer.ending.success().then_some(answer.stdout)
}
