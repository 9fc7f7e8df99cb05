//! Child processes that cannot hang the runner or outlive it.
//!
//! [`Supervised`] runs one child under a deadline and passes its output on line by line.
//! [`capture()`] and [`ask`] are built on it, for short commands. A [`Guard`] cleans up if the
//! runner is killed, and a [`JobReaper`] ends what a child leaves behind. Any number of threads may use
//! them at once.

mod capture;
mod children;
mod descriptors;
mod ending;
mod guard;
mod log;
mod question;
mod reaper;
mod signals;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::process::CommandExt;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use nix::poll::{PollFd, PollFlags, poll};
use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};

pub use capture::{Captured, ask, capture, capture_build, capture_through_interrupts};
use children::OwnChild;
pub use descriptors::max_children;
pub use ending::Ending;
pub use guard::{Guard, Watch};
pub use log::Log;
pub use question::{Unanswered, answer_of};
pub use reaper::JobReaper;
pub use signals::{catch_interrupts, interrupted, suspensions};

use crate::base::system::{self, process_id};

/// How long a launcher gets to end its ranks and remove their files, before all are killed.
const TIME_TO_STOP: Duration = Duration::from_secs(3);
/// How long an interrupt waits for an MPI job to finish starting.
const TIME_TO_START: Duration = Duration::from_secs(3);
/// How long the pipes are still read after the child has ended.
const TIME_TO_DRAIN: Duration = Duration::from_secs(1);
/// How often the length of a child's log file is checked.
const LOG_CHECK_INTERVAL: Duration = Duration::from_millis(20);
/// The longest sleep in `poll`. There is a bound since nothing wakes us when a job's time to start is over.
const MAX_POLL_MILLIS: u128 = 1000;
/// A line of more bytes than this is passed on in pieces.
const MAX_LINE: usize = 64 << 20;
/// How many bytes a child may add to its log file.
const MAX_LOG: u64 = 16 << 20;

/// A child's standard output or standard error.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

/// A child in a process group of its own, so that Ctrl-C reaches only us, and we decide.
pub struct Supervised {
    child: OwnChild,
    pipes: Vec<Pipe>,
    deadline: Instant,
    /// How many interrupts the child survives.
    ignored_interrupts: usize,
    /// The child counts as starting until this time, or until its first output. Meanwhile a single
    /// interrupt does not end it.
    starting_until: Option<Instant>,
    /// The file that the child writes to, and the length that this file may reach.
    log: Option<(File, u64)>,
}

/// Our end of one of a child's output streams.
struct Pipe {
    stream: Stream,
    file: File,
    /// What has been read of the current line.
    line: Vec<u8>,
}

impl Pipe {
    fn new(stream: Stream, end: OwnedFd) -> Pipe {
        Pipe {
            stream,
            file: end.into(),
            line: Vec::new(),
        }
    }
}

/// Gets each line of a child's output. It may answer with a time by which the child must now end.
type OnLine<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> Option<Duration>;

impl Supervised {
    /// Starts a command and reads what it prints.
    pub fn piped(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        Supervised::start(command, timeout)
    }

    /// Starts a command that prints to a file, and so may leave a daemon that outlives us.
    pub fn logged(command: &mut Command, log: &File, timeout: Duration) -> io::Result<Supervised> {
        let watched = log.try_clone()?;
        let max_length = log.metadata()?.len() + MAX_LOG;
        command.stdout(log.try_clone()?).stderr(log.try_clone()?);
        let child = Supervised::start(command, timeout)?;
        Ok(Supervised {
            log: Some((watched, max_length)),
            ..child
        })
    }

    /// Starts an MPI job, which prints once it is up. Until then an interrupt waits, since a job that is
    /// ended during `MPI_Init` would leave shared-memory files behind. If we die, it is left to a
    /// [`Guard`] to end the job.
    pub fn job(command: &mut Command, input: Stdio, timeout: Duration) -> io::Result<Supervised> {
        command.stdin(input);
        command.stdout(Stdio::piped()).stderr(Stdio::piped());
        let child = Supervised::spawn(command, timeout)?;
        // The command would otherwise keep our copy of the input open for as long as the job runs.
        command.stdin(Stdio::null());
        Ok(Supervised {
            starting_until: Some(Instant::now() + TIME_TO_START),
            ..child
        })
    }

    /// Starts a command that has no input, and that gets SIGTERM if we die.
    fn start(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        // SAFETY: `die_with_parent` makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                let _ = system::die_with_parent(Signal::SIGTERM);
                Ok(())
            })
        };
        Supervised::spawn(command.stdin(Stdio::null()), timeout)
    }

    /// Starts a command in a process group of its own, and takes over its output pipes.
    fn spawn(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        let mut child = OwnChild::spawn(command)?;
        let mut pipes = Vec::new();
        if let Some(stdout) = child.stdout.take() {
            pipes.push(Pipe::new(Stream::Out, stdout));
        }
        if let Some(stderr) = child.stderr.take() {
            pipes.push(Pipe::new(Stream::Err, stderr));
        }
        Ok(Supervised {
            child,
            pipes,
            deadline: Instant::now() + timeout,
            ignored_interrupts: 0,
            starting_until: None,
            log: None,
        })
    }

    /// Lets the child survive two interrupts. This is for clean-up, which must finish although the
    /// user has pressed Ctrl-C. A third interrupt ends it.
    pub fn through_interrupts(self) -> Supervised {
        Supervised {
            ignored_interrupts: 2,
            ..self
        }
    }

    /// The child's process id, which is also the id of its group.
    pub fn id(&self) -> u32 {
        self.child.process.id()
    }

    /// When the child was started.
    pub fn began(&self) -> Instant {
        self.child.began
    }

    /// Waits until the child ends, or ends it and all that it started. `on_line` gets each line of
    /// its output, and may answer with the time that the child has left from then on.
    pub fn wait(
        mut self,
        mut on_line: impl FnMut(Stream, &[u8]) -> Option<Duration>,
    ) -> io::Result<Ending> {
        let ending = self.watch(&mut on_line);
        if !matches!(ending, Ok(Ending::Exited(_))) {
            self.stop(&mut on_line);
        }
        // Something that the child left in the background may hold the pipes, and even keep writing.
        let until = Instant::now() + TIME_TO_DRAIN;
        while !self.pipes.is_empty() && Instant::now() < until {
            let may_have_more = self.read(Duration::ZERO, &mut on_line)?;
            if !may_have_more {
                break;
            }
        }
        for pipe in self.pipes.iter().filter(|pipe| !pipe.line.is_empty()) {
            on_line(pipe.stream, &pipe.line);
        }
        ending
    }

    /// Passes output on until the child exits, or there is a reason to end it.
    fn watch(&mut self, on_line: OnLine<'_>) -> io::Result<Ending> {
        loop {
            if let Some(ending) = self.check()? {
                return Ok(ending);
            }
            let Some(time_left) = self.deadline.checked_duration_since(Instant::now()) else {
                return Ok(Ending::TimedOut);
            };
            let timeout = if self.log.is_some() {
                time_left.min(LOG_CHECK_INTERVAL)
            } else {
                time_left
            };
            self.read(timeout, on_line)?;
        }
    }

    /// How the child has ended or is to be ended, for any reason but its deadline.
    fn check(&mut self) -> io::Result<Option<Ending>> {
        let is_starting = self
            .starting_until
            .is_some_and(|until| Instant::now() < until);
        let ignored_interrupts = self.ignored_interrupts.max(usize::from(is_starting));
        if let Some(status) = self.child.process.try_wait()? {
            return Ok(Some(Ending::Exited(status)));
        }
        if let Some(signal) = interrupted()
            && signals::interrupt_count() > ignored_interrupts
        {
            return Ok(Some(Ending::Interrupted(signal)));
        }
        if self.waits_for_terminal() {
            return Ok(Some(Ending::Prompted));
        }
        if let Some((log, max_length)) = &self.log
            && log.metadata()?.len() > *max_length
        {
            return Ok(Some(Ending::Flooded));
        }
        Ok(None)
    }

    /// Whether the child is stopped because of the terminal. The system stops the whole group of a
    /// process that uses the terminal from the background.
    fn waits_for_terminal(&self) -> bool {
        let flags = WaitPidFlag::WSTOPPED | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
        let status = waitid(Id::Pid(process_id(self.id())), flags);
        matches!(
            status,
            Ok(WaitStatus::Stopped(_, Signal::SIGTTIN | Signal::SIGTTOU))
        )
    }

    /// Asks the child's group to end, gives it [`TIME_TO_STOP`], and then kills it and all of the
    /// child's descendants.
    fn stop(&mut self, on_line: OnLine<'_>) {
        // The descendants are listed first. Ranks have process groups of their own, and once the
        // launcher has ended, they can no longer be found in the tree of processes.
        let mut descendants = Vec::new();
        for id in system::descendants(self.id()) {
            if let Some(started) = system::start_time(id) {
                descendants.push((id, started));
            }
        }
        signal_group(self.id(), Signal::SIGTERM);
        signal_group(self.id(), Signal::SIGCONT);
        self.deadline = Instant::now() + TIME_TO_STOP;
        self.ignored_interrupts = usize::MAX;
        // The output is still passed on, but can no longer move the deadline.
        let _ = self.watch(&mut |stream, line| {
            on_line(stream, line);
            None
        });
        signal_group(self.id(), Signal::SIGKILL);
        for (id, started) in descendants {
            // If a descendant has ended meanwhile, an unrelated process may have got its id.
            if system::start_time(id) == Some(started) {
                let _ = kill(process_id(id), Signal::SIGKILL);
            }
        }
        let _ = self.child.process.wait();
    }

    /// Sleeps until there is output or a signal, and passes the output on. Returns whether there may
    /// be more to read: a pipe was ready, or a signal cut the sleep short.
    fn read(&mut self, timeout: Duration, on_line: OnLine<'_>) -> io::Result<bool> {
        let ready = match self.poll(timeout) {
            Ok(ready) => ready,
            Err(error) if error.kind() == io::ErrorKind::Interrupted => return Ok(true),
            Err(error) => return Err(error),
        };
        self.child.clear_wakeup();
        let mut buffer = [0; 1 << 16];
        // Going backwards keeps the other indices valid when a pipe is removed.
        for &index in ready.iter().rev() {
            let pipe = &mut self.pipes[index];
            let length = pipe.file.read(&mut buffer)?;
            if pipe.stream == Stream::Out {
                self.starting_until = None;
            }
            if length > 0 {
                self.pass_on(index, &buffer[..length], on_line);
                continue;
            }
            // The pipe is closed, which ends its last line.
            if !pipe.line.is_empty() {
                self.pass_on(index, b"\n", on_line);
            }
            self.pipes.remove(index);
        }
        Ok(!ready.is_empty())
    }

    /// Sleeps until there is output or a signal, and returns the indices of the pipes that are ready.
    fn poll(&self, timeout: Duration) -> io::Result<Vec<usize>> {
        let mut polled = Vec::new();
        for pipe in &self.pipes {
            polled.push(PollFd::new(pipe.file.as_fd(), PollFlags::POLLIN));
        }
        polled.push(PollFd::new(self.child.wakeup(), PollFlags::POLLIN));
        let millis = timeout.as_micros().div_ceil(1000).min(MAX_POLL_MILLIS) as u16;
        poll(&mut polled, millis)?;
        // An event that `nix` does not know counts too.
        let ready = (0..self.pipes.len()).filter(|&index| polled[index].any().unwrap_or(true));
        Ok(ready.collect())
    }

    /// Adds bytes to the current line of the pipe at `index`, and passes each finished line on.
    fn pass_on(&mut self, index: usize, bytes: &[u8], on_line: OnLine<'_>) {
        let pipe = &mut self.pipes[index];
        for piece in bytes.split_inclusive(|byte| *byte == b'\n') {
            pipe.line.extend_from_slice(piece);
            if piece.ends_with(b"\n") || pipe.line.len() > MAX_LINE {
                if let Some(time_left) = on_line(pipe.stream, &pipe.line) {
                    self.deadline = Instant::now() + time_left;
                }
                pipe.line.clear();
            }
        }
    }
}

/// Signals what is left of a child's process group.
pub fn signal_group(leader: u32, signal: Signal) {
    // It is no fault if nothing is left of the group.
    let _ = killpg(process_id(leader), signal);
}

#[cfg(test)]
mod tests {
    use super::*;

    fn shell(script: &str, timeout: Duration) -> Captured {
        capture(Command::new("sh").args(["-c", script]), timeout).unwrap()
    }

    #[test]
    fn a_child_that_leaves_its_pipes_open_in_the_background_is_not_waited_for() {
        let captured = shell("printf open; sleep 2 & exit 7", Duration::from_secs(60));
        assert_eq!(
            (
                captured.stdout.as_str(),
                captured.ending.describe().as_str()
            ),
            ("open", "exited with status 7")
        );
    }

    #[test]
    fn a_child_is_ended_at_its_deadline() {
        assert_eq!(
            shell("sleep 600", Duration::from_millis(50)).ending,
            Ending::TimedOut
        );
    }
}
