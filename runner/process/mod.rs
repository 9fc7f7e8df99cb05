//! Child processes that cannot hang the runner or outlive it.

mod guard;
mod log;
mod signals;

use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use signal_hook::low_level::signal_name;

pub use guard::Guard;
pub use log::Log;
pub use signals::{catch_interrupts, interrupted};

use crate::system;

/// What a launcher gets to end its ranks and remove their files, before all are killed.
const TIME_TO_STOP: Duration = Duration::from_secs(3);
const TIME_TO_START: Duration = Duration::from_secs(3);
/// A longer line is passed on in pieces.
const MAX_LINE: usize = 64 << 20;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Stream {
    Out,
    Err,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    Exited(ExitStatus),
    /// We ended it at its deadline.
    Overdue,
    /// We ended it because we got this signal.
    Interrupted(i32),
}

impl Ending {
    pub fn success(self) -> bool {
        matches!(self, Ending::Exited(status) if status.success())
    }

    /// What the process did, to follow its name in a sentence.
    pub fn describe(self) -> String {
        match self {
            Ending::Exited(status) => match (status.code(), status.signal()) {
                (Some(code), _) => format!("exited with status {code}"),
                (_, signal) => {
                    format!("was killed by {}", signal.and_then(signal_name).unwrap_or("a signal"))
                }
            },
            Ending::Overdue => "did not end in time".to_owned(),
            Ending::Interrupted(_) => "was interrupted".to_owned(),
        }
    }
}

/// A child in a process group of its own, so that Ctrl-C reaches only us, and we decide.
pub struct Supervised {
    child: Child,
    pipes: Vec<Pipe>,
    deadline: Instant,
    /// How many interrupts it survives.
    ignored_interrupts: usize,
    /// Until then, or until its first output, one interrupt waits.
    starting: Option<Instant>,
}

struct Pipe {
    stream: Stream,
    file: std::fs::File,
    line: Vec<u8>,
}

/// Gets each line of a child's output. It may answer with a time by which the child must now end.
type OnLine<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> Option<Duration>;

impl Supervised {
    /// Starts a command and reads what it prints.
    pub fn piped(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        Supervised::start(command.stdout(Stdio::piped()).stderr(Stdio::piped()), timeout)
    }

    pub fn start(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        signals::wake_on_children()?;
        // SAFETY: `die_with_parent` makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                let _ = system::die_with_parent(libc::SIGTERM);
                Ok(())
            })
        };
        let mut child = command.stdin(Stdio::null()).process_group(0).spawn()?;
        let ends = [
            (Stream::Out, child.stdout.take().map(OwnedFd::from)),
            (Stream::Err, child.stderr.take().map(OwnedFd::from)),
        ];
        let pipes = ends
            .into_iter()
            .filter_map(|(stream, end)| Some(Pipe { stream, file: end?.into(), line: Vec::new() }));
        Ok(Supervised {
            child,
            pipes: pipes.collect(),
            deadline: Instant::now() + timeout,
            ignored_interrupts: 0,
            starting: None,
        })
    }

    /// For clean-up, which must finish although the user has pressed Ctrl-C. A third time ends it.
    pub fn through_interrupts(self) -> Supervised {
        Supervised { ignored_interrupts: 2, ..self }
    }

    /// For an MPI job, which prints once it is up. Ended during `MPI_Init`, it would leave
    /// shared-memory files that it had not yet unlinked.
    pub fn letting_it_start(self) -> Supervised {
        Supervised { starting: Some(Instant::now() + TIME_TO_START), ..self }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until the child ends, or ends it and all that it started.
    pub fn wait(mut self, mut on_line: impl FnMut(Stream, &[u8]) -> Option<Duration>) -> io::Result<Ending> {
        let ending = self.watch(&mut on_line);
        if !matches!(ending, Ok(Ending::Exited(_))) {
            self.stop(&mut on_line);
        }
        // Something that it left in the background may hold the pipes, and even keep writing.
        let until = Instant::now() + Duration::from_secs(1);
        while !self.pipes.is_empty() && Instant::now() < until && self.read(Duration::ZERO, &mut on_line)? {}
        for pipe in self.pipes.iter().filter(|pipe| !pipe.line.is_empty()) {
            on_line(pipe.stream, &pipe.line);
        }
        ending
    }

    fn watch(&mut self, on_line: OnLine<'_>) -> io::Result<Ending> {
        loop {
            let is_starting = self.starting.is_some_and(|until| Instant::now() < until);
            let ignored_interrupts = self.ignored_interrupts.max(is_starting.into());
            if let Some(status) = self.child.try_wait()? {
                return Ok(Ending::Exited(status));
            } else if let Some(signal) = interrupted().filter(|_| signals::count() > ignored_interrupts) {
                return Ok(Ending::Interrupted(signal));
            }
            match self.deadline.checked_duration_since(Instant::now()) {
                Some(left) => self.read(left, on_line)?,
                None => return Ok(Ending::Overdue),
            };
        }
    }

    fn stop(&mut self, on_line: OnLine<'_>) {
        // Ranks have process groups of their own, and lose their place in the tree with the launcher.
        let descendants = system::descendants(self.id()).into_iter();
        let descendants: Vec<_> = descendants.filter_map(|id| Some((id, system::start_time(id)?))).collect();
        signal_group(self.id(), libc::SIGTERM);
        (self.deadline, self.ignored_interrupts) = (Instant::now() + TIME_TO_STOP, usize::MAX);
        let _ = self.watch(&mut |stream, line| {
            on_line(stream, line);
            None
        });
        signal_group(self.id(), libc::SIGKILL);
        for (id, started) in descendants {
            // One that has ended meanwhile may have left its id to a stranger.
            if system::start_time(id) == Some(started) {
                // SAFETY: a plain system call, on a process that descends from our child.
                unsafe { libc::kill(id as libc::pid_t, libc::SIGKILL) };
            }
        }
        let _ = self.child.wait();
    }

    /// Sleeps until there is output or a signal, and passes the output on. True if there was any.
    fn read(&mut self, timeout: Duration, on_line: OnLine<'_>) -> io::Result<bool> {
        let files = self.pipes.iter().map(|pipe| pipe.file.as_raw_fd()).chain(signals::wakeup_descriptor());
        let mut polled: Vec<_> =
            files.map(|fd| libc::pollfd { fd, events: libc::POLLIN, revents: 0 }).collect();
        // Capped, since another thread's wait may take the wake-up that was meant for this one.
        let millis = timeout.as_micros().div_ceil(1000).min(1000) as libc::c_int;
        // SAFETY: the pointer and the length are those of `polled`.
        if unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, millis) } < 0 {
            let error = io::Error::last_os_error();
            return if error.kind() == io::ErrorKind::Interrupted { Ok(true) } else { Err(error) };
        }
        signals::clear_wakeup();
        let ready: Vec<usize> =
            (0..self.pipes.len()).rev().filter(|&index| polled[index].revents != 0).collect();
        let mut buffer = [0; 1 << 16];
        for &index in &ready {
            let pipe = &mut self.pipes[index];
            let length = pipe.file.read(&mut buffer)?;
            if pipe.stream == Stream::Out {
                self.starting = None;
            }
            let closed = (length == 0 && !pipe.line.is_empty()).then_some(&b"\n"[..]);
            for piece in buffer[..length].split_inclusive(|byte| *byte == b'\n').chain(closed) {
                pipe.line.extend_from_slice(piece);
                if piece.ends_with(b"\n") || pipe.line.len() > MAX_LINE {
                    if let Some(grace) = on_line(pipe.stream, &pipe.line) {
                        self.deadline = Instant::now() + grace;
                    }
                    pipe.line.clear();
                }
            }
            if length == 0 {
                self.pipes.remove(index);
            }
        }
        Ok(!ready.is_empty())
    }
}

/// Signals what is left of a child's process group.
pub fn signal_group(leader: u32, signal: i32) {
    // SAFETY: a plain system call, on a group that we made.
    unsafe { libc::killpg(leader as libc::pid_t, signal) };
}

/// What a short-lived command printed, and how it ended.
pub struct Captured {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: Log,
}

pub fn capture(command: &mut Command, timeout: Duration) -> io::Result<Captured> {
    let (mut stdout, mut stderr) = (String::new(), Log::default());
    let ending = Supervised::piped(command, timeout)?.wait(|stream, line| {
        match stream {
            Stream::Out if stdout.len() < MAX_LINE => stdout += &String::from_utf8_lossy(line),
            _ => stderr.push(line),
        }
        None
    })?;
    Ok(Captured { ending, stdout, stderr })
}

/// The standard output of a quick question to a tool; none if it fails.
pub fn ask(command: &mut Command) -> Option<String> {
    let answer = capture(command, Duration::from_secs(60)).ok()?;
    answer.ending.success().then_some(answer.stdout)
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
            (captured.stdout.as_str(), captured.ending.describe().as_str()),
            ("open", "exited with status 7")
        );
    }

    #[test]
    fn a_child_is_ended_at_its_deadline() {
        assert_eq!(shell("sleep 600", Duration::from_millis(50)).ending, Ending::Overdue);
    }
}
