//! The competing processes of the `load` key.
//!
//! A host's first rank starts a supervisor, which is this program again, and that forks the
//! processes: a rank cannot fork safely once MPI has pinned its memory. Each of them dies with its
//! parent, so none outlives the rank, however that ends.

use std::ffi::c_int;
use std::fs::File;
use std::io::{BufRead, BufReader, Write};
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd};
use std::os::unix::process::parent_id;
use std::process::{Command, Stdio};

use nix::sys::signal::{SigHandler, SigSet, Signal, kill, signal};
use nix::sys::wait::waitpid;
use nix::unistd::{ForkResult, Pid, fork, getsid, setsid};

use super::descriptor::Inherited;
use super::output::{Failure, exit};
use crate::base::machine::Scheduler;
use crate::base::system::{self, process_id};
use crate::model::LoadUsage;

/// The first argument of a supervisor.
const FLAG: &str = "--load";
/// The CPU time after which a process ends and another takes its place, in seconds.
const MAX_CPU_TIME: f64 = 0.25;

/// A rank's hold on its running supervisor.
pub struct Load {
    supervisor: u32,
    /// The supervisor writes a line when its processes run, and another when they have ended.
    answers: BufReader<File>,
}

/// The supervisor and the descriptor of its answers, for the program that a rank becomes.
pub type LoadHandle = (u32, Inherited);

impl Load {
    /// Returns once the processes run, on any of `cpus`.
    pub fn start(processes: u32, cpus: &[u32]) -> Result<Load, Failure> {
        let cannot =
            |error: std::io::Error| Failure(format!("cannot start the load processes: {error}"));
        let mut command = Command::new(std::env::current_exe().map_err(cannot)?);
        let numbers = [std::process::id(), processes]
            .into_iter()
            .chain(cpus.iter().copied());
        command
            .arg(FLAG)
            .args(numbers.map(|number| number.to_string()));
        let mut supervisor = command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .spawn()
            .map_err(cannot)?;
        let answers = supervisor
            .stdout
            .take()
            .ok_or_else(|| Failure("the load processes have no output".to_owned()))?;
        let answers = OwnedFd::from(answers);
        let mut load = Load {
            supervisor: supervisor.id(),
            answers: BufReader::new(answers.into()),
        };
        let started = load.answer().unwrap_or_default().processes;
        if started != processes {
            return Err(Failure(format!(
                "only {started} of {processes} load processes could be started"
            )));
        }
        Ok(load)
    }

    /// Keeps the load running through `exec`. Its processes end when this one does, whichever program
    /// that is by then.
    pub fn hand_over(self) -> Option<LoadHandle> {
        let answers = std::mem::ManuallyDrop::new(self.answers.into_inner());
        Some((self.supervisor, Inherited::copy_of(answers.as_raw_fd())?))
    }

    /// Takes over the load inside a program. Returns `None` if the program has closed the descriptor.
    pub fn inherit((supervisor, answers): LoadHandle) -> Option<Load> {
        if !answers.is_intact() {
            return None;
        }
        // SAFETY: it is still the pipe that was handed over, which nothing else uses.
        let answers = unsafe { File::from_raw_fd(answers.number) };
        Some(Load {
            supervisor,
            answers: BufReader::new(answers),
        })
    }

    fn answer(&mut self) -> Option<LoadUsage> {
        let mut line = String::new();
        self.answers.read_line(&mut line).ok()?;
        serde_json::from_str(&line).ok()
    }

    /// Ends the processes, and returns what they used.
    pub fn stop(mut self) -> LoadUsage {
        // The supervisor is the rank's child and has not been waited for, so its id is still its own.
        let supervisor = process_id(self.supervisor);
        let _ = kill(supervisor, Signal::SIGTERM);
        let usage = self.answer();
        let _ = waitpid(supervisor, None);
        // If there is no answer, someone killed the supervisor, and its processes with it.
        usage.unwrap_or_default()
    }
}

/// A supervisor's arguments.
pub struct LoadSpec {
    /// The process id of the rank that started it.
    rank: u32,
    processes: u32,
    cpus: Vec<u32>,
}

/// What this process is to supervise, if it was started for that.
pub fn spec_from_args(mut args: impl Iterator<Item = String>) -> Option<LoadSpec> {
    if args.next()? != FLAG {
        return None;
    }
    let mut numbers = args.filter_map(|arg| arg.parse().ok());
    Some(LoadSpec {
        rank: numbers.next()?,
        processes: numbers.next()?,
        cpus: numbers.collect(),
    })
}

/// The supervisor's main function. It replaces each process that ends, until it gets `SIGTERM`.
pub fn supervise(spec: LoadSpec) -> ! {
    die_with(spec.rank);
    // Where these fail, the processes keep what they inherit from the rank.
    let _ = system::bind(&spec.cpus);
    let _ = system::set_policy(Scheduler::Other);
    let signals = block_signals();
    // The scheduler may share CPUs out by session. If ranks have their own, so do their competitors.
    let own_sessions = getsid(None) == Ok(process_id(spec.rank));
    let mut children: Vec<_> = (0..spec.processes)
        .filter_map(|_| fork_competitor(own_sessions))
        .collect();
    let mut usage = LoadUsage {
        processes: children.len() as u32,
        ..LoadUsage::default()
    };
    answer(&usage);
    while signals.wait() == Ok(Signal::SIGCHLD) {
        while let Some(ended) = reap_child(libc::WNOHANG) {
            children.retain(|&child| child != ended);
            children.extend(fork_competitor(own_sessions));
            usage.restarts += 1;
        }
    }
    usage.processes = children.len() as u32;
    for &child in &children {
        let _ = kill(child, Signal::SIGKILL);
    }
    while reap_child(0).is_some() {}
    usage.cpu_time = system::children_cpu_time().unwrap_or(0.0);
    answer(&usage);
    exit(0)
}

/// Collects a child that has ended, and returns its id. `nix`'s `waitpid` would lose the id of a child
/// that a real-time signal killed.
fn reap_child(flags: c_int) -> Option<Pid> {
    // SAFETY: no status is asked for.
    let id = unsafe { libc::waitpid(-1, std::ptr::null_mut(), flags) };
    if id > 0 {
        Some(Pid::from_raw(id))
    } else {
        None
    }
}

/// Blocks `SIGCHLD` and `SIGTERM` so that they can be waited for, and returns their set.
fn block_signals() -> SigSet {
    extern "C" fn do_nothing(_: c_int) {}
    let signals = SigSet::from_iter([Signal::SIGCHLD, Signal::SIGTERM]);
    // `SIGCHLD` needs a handler, since an ignored signal may be dropped even while it is blocked.
    // SAFETY: the handler does nothing.
    let _ = unsafe { signal(Signal::SIGCHLD, SigHandler::Handler(do_nothing)) };
    // This process has no other thread.
    let _ = signals.thread_block();
    signals
}

/// Writes a line to the rank.
fn answer(usage: &LoadUsage) {
    let json = serde_json::to_string(usage).unwrap_or_default();
    let _ = writeln!(std::io::stdout(), "{json}");
}

/// Dies with `parent`, and now if that is gone already.
fn die_with(parent: u32) {
    if system::die_with_parent(Signal::SIGKILL).is_err() || parent_id() != parent {
        exit(1);
    }
}

/// Forks a process that spins for `MAX_CPU_TIME`, and returns its id.
fn fork_competitor(own_session: bool) -> Option<Pid> {
    let supervisor = std::process::id();
    // SAFETY: the supervisor has one thread, so its child may do anything.
    let forked = unsafe { fork() }.ok()?;
    if let ForkResult::Parent { child } = forked {
        return Some(child);
    }
    die_with(supervisor);
    if own_session {
        let _ = setsid();
    }
    while system::process_cpu_time() < MAX_CPU_TIME {
        (0..1_000_000u64).for_each(|step| _ = std::hint::black_box(step));
    }
    exit(0)
}
