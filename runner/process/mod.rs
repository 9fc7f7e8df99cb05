//! Child processes that cannot hang the runner or outlive it.

mod guard;
mod log;
mod signals;

use std::fs::File;
use std::io::{self, Read};
use std::os::fd::{AsRawFd, OwnedFd};
use std::os::unix::process::{CommandExt, ExitStatusExt};
use std::process::{Child, Command, ExitStatus, Stdio};
use std::time::{Duration, Instant};

use signal_hook::low_level::signal_name;

pub use guard::Guard;
pub use log::Log;
pub use signals::{catch_interrupts, interrupted, suspensions};

use crate::system;

/// What a launcher gets to end its ranks and remove their files, before all are killed.
const TIME_TO_STOP: Duration = Duration::from_secs(3);
const TIME_TO_START: Duration = Duration::from_secs(3);
/// A longer line is passed on in pieces.
const MAX_LINE: usize = 64 << 20;
const MAX_LOG: u64 = 16 << 20;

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
    /// We ended it because it was waiting for an answer from the terminal, which is ours.
    Prompted,
    /// We ended it because it wrote too much to its log.
    Flooded,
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
                    format!(
                        "was killed by {}",
                        signal.and_then(signal_name).unwrap_or("a signal")
                    )
                }
            },
            Ending::Overdue => "did not end in time".to_owned(),
            Ending::Interrupted(_) => "was interrupted".to_owned(),
            Ending::Prompted => "tried to use the terminal, as for a password".to_owned(),
            Ending::Flooded => format!("printed over {} MiB", MAX_LOG >> 20),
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
    /// The file that it writes to, and the length that this may reach.
    log: Option<(File, u64)>,
}

struct Pipe {
    stream: Stream,
    file: File,
    line: Vec<u8>,
}

/// Gets each line of a child's output. It may answer with a time by which the child must now end.
type OnLine<'a> = &'a mut dyn FnMut(Stream, &[u8]) -> Option<Duration>;

impl Supervised {
    /// Starts a command and reads what it prints.
    pub fn piped(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        Supervised::start(
            command.stdout(Stdio::piped()).stderr(Stdio::piped()),
            timeout,
        )
    }

    /// Starts a command that prints to a file, and so may leave a daemon that outlives us.
    pub fn logged(command: &mut Command, log: &File, timeout: Duration) -> io::Result<Supervised> {
        let limit = Some((log.try_clone()?, log.metadata()?.len() + MAX_LOG));
        let child = Supervised::start(
            command.stdout(log.try_clone()?).stderr(log.try_clone()?),
            timeout,
        )?;
        Ok(Supervised {
            log: limit,
            ..child
        })
    }

    /// Starts an MPI job, which prints once it is up. Until then an interrupt waits, and our death is
    /// left to the guard: ended during `MPI_Init`, the job would leave shared-memory files.
    pub fn job(
        command: &mut Command,
        input: Stdio,
        timeout: Duration,
        guard: &Guard,
    ) -> io::Result<Supervised> {
        guard.mark(command);
        command.stdin(input);
        let child = Supervised::spawn(
            command.stdout(Stdio::piped()).stderr(Stdio::piped()),
            timeout,
        )?;
        guard.watch_job(child.id());
        Ok(Supervised {
            starting: Some(Instant::now() + TIME_TO_START),
            ..child
        })
    }

    fn start(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        // SAFETY: `die_with_parent` makes only system calls, which are safe between fork and exec.
        unsafe {
            command.pre_exec(|| {
                let _ = system::die_with_parent(libc::SIGTERM);
                Ok(())
            })
        };
        Supervised::spawn(command.stdin(Stdio::null()), timeout)
    }

    fn spawn(command: &mut Command, timeout: Duration) -> io::Result<Supervised> {
        signals::wake_on_children()?;
        let mut child = command.process_group(0).spawn()?;
        let ends = [
            (Stream::Out, child.stdout.take().map(OwnedFd::from)),
            (Stream::Err, child.stderr.take().map(OwnedFd::from)),
        ];
        let pipes = ends.into_iter().filter_map(|(stream, end)| {
            Some(Pipe {
                stream,
                file: end?.into(),
                line: Vec::new(),
            })
        });
        Ok(Supervised {
            child,
            pipes: pipes.collect(),
            deadline: Instant::now() + timeout,
            ignored_interrupts: 0,
            starting: None,
            log: None,
        })
    }

    /// For clean-up, which must finish although the user has pressed Ctrl-C. A third time ends it.
    pub fn through_interrupts(self) -> Supervised {
        Supervised {
            ignored_interrupts: 2,
            ..self
        }
    }

    pub fn id(&self) -> u32 {
        self.child.id()
    }

    /// Waits until the child ends, or ends it and all that it started.
    pub fn wait(
        mut self,
        mut on_line: impl FnMut(Stream, &[u8]) -> Option<Duration>,
    ) -> io::Result<Ending> {
        let ending = self.watch(&mut on_line);
        if !matches!(ending, Ok(Ending::Exited(_))) {
            self.stop(&mut on_line);
        }
        // Something that it left in the background may hold the pipes, and even keep writing.
        let until = Instant::now() + Duration::from_secs(1);
        while !self.pipes.is_empty()
            && Instant::now() < until
            && self.read(Duration::ZERO, &mut on_line)?
        {}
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
            } else if let Some(signal) =
                interrupted().filter(|_| signals::count() > ignored_interrupts)
            {
                return Ok(Ending::Interrupted(signal));
            } else if self.waits_for_terminal() {
                return Ok(Ending::Prompted);
            } else if let Some((log, limit)) = &self.log
                && log.metadata()?.len() > *limit
            {
                return Ok(Ending::Flooded);
            }
            let tick = if self.log.is_some() {
                Duration::from_millis(20)
            } else {
                Duration::MAX
            };
            match self.deadline.checked_duration_since(Instant::now()) {
                Some(left) => self.read(left.min(tick), on_line)?,
                None => return Ok(Ending::Overdue),
            };
        }
    }

    /// The system stops the whole group of a process that uses the terminal from the background.
    fn waits_for_terminal(&self) -> bool {
        // SAFETY: all zeroes is a valid `siginfo_t`, and the call only fills it in.
        unsafe {
            let mut info: libc::siginfo_t = std::mem::zeroed();
            let flags = libc::WSTOPPED | libc::WNOHANG | libc::WNOWAIT;
            libc::waitid(libc::P_PID, self.id() as libc::id_t, &mut info, flags) == 0
                && [libc::SIGTTIN, libc::SIGTTOU].contains(&info.si_status())
        }
    }

    fn stop(&mut self, on_line: OnLine<'_>) {
        // Ranks have process groups of their own, and lose their place in the tree with the launcher.
        let descendants = system::descendants(self.id()).into_iter();
        let descendants: Vec<_> = descendants
            .filter_map(|id| Some((id, system::start_time(id)?)))
            .collect();
        signal_group(self.id(), libc::SIGTERM);
        signal_group(self.id(), libc::SIGCONT);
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
        let files = self
            .pipes
            .iter()
            .map(|pipe| pipe.file.as_raw_fd())
            .chain(signals::wakeup_descriptor());
        let mut polled: Vec<_> = files
            .map(|fd| libc::pollfd {
                fd,
                events: libc::POLLIN,
                revents: 0,
            })
            .collect();
        // Capped, since another thread's wait may take the wake-up that was meant for this one.
        let millis = timeout.as_micros().div_ceil(1000).min(1000) as libc::c_int;
        // SAFETY: the pointer and the length are those of `polled`.
        if unsafe { libc::poll(polled.as_mut_ptr(), polled.len() as libc::nfds_t, millis) } < 0 {
            let error = io::Error::last_os_error();
            return if error.kind() == io::ErrorKind::Interrupted {
                Ok(true)
            } else {
                Err(error)
            };
        }
        signals::clear_wakeup();
        let ready: Vec<usize> = (0..self.pipes.len())
            .rev()
            .filter(|&index| polled[index].revents != 0)
            .collect();
        let mut buffer = [0; 1 << 16];
        for &index in &ready {
            let pipe = &mut self.pipes[index];
            let length = pipe.file.read(&mut buffer)?;
            if pipe.stream == Stream::Out {
                self.starting = None;
            }
            let closed = (length == 0 && !pipe.line.is_empty()).then_some(&b"\n"[..]);
            for piece in buffer[..length]
                .split_inclusive(|byte| *byte == b'\n')
                .chain(closed)
            {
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
    collect(Supervised::piped(command, timeout)?)
}

/// Like [`capture`], for a command that starts others, as compilers and `make` do. None of those outlives
/// the command, or us.
pub fn capture_build(command: &mut Command, timeout: Duration) -> io::Result<Captured> {
    let guard = Guard::new()?;
    guard.mark(command);
    let reaper = system::Reaper::start();
    let child = Supervised::piped(command, timeout)?;
    let group = child.id();
    guard.watch(Some(group));
    let captured = collect(child);
    signal_group(group, libc::SIGKILL);
    drop(reaper);
    captured
}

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
            Ending::Overdue
        );
    }
}
