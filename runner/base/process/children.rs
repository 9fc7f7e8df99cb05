//! Starts the runner's children, keeps the list of them, and wakes each thread when its own child
//! has ended.
//!
//! A signal does not say which thread it concerns. So one thread waits for all signals, looks which
//! children have changed, and makes a socket of each such child readable.

use std::collections::BTreeMap;
use std::io::{self, Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::net::UnixStream;
use std::os::unix::process::CommandExt;
use std::process::{Child, Command};
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::thread;
use std::time::Instant;

use nix::sys::wait::{Id, WaitPidFlag, WaitStatus, waitid};

use super::descriptors::move_above_limit;
use super::signals;
use crate::base::system::{self, process_id};

/// Is held from before a child is started until it is listed in [`WAKERS`]. The value says whether the
/// thread that waits for signals has been started.
static STARTING: Mutex<bool> = Mutex::new(false);
/// The writing end of each child's socket, by the child's id.
static WAKERS: Mutex<BTreeMap<u32, UnixStream>> = Mutex::new(BTreeMap::new());

/// A child that we have started, in a process group of its own.
pub(super) struct OwnChild {
    pub process: Child,
    /// When it was started. The time that it waited for other children's starts is before this.
    pub began: Instant,
    pub stdout: Option<OwnedFd>,
    pub stderr: Option<OwnedFd>,
    wakeup: UnixStream,
}

impl OwnChild {
    pub fn spawn(command: &mut Command) -> io::Result<OwnChild> {
        let mut is_dispatching = locked(&STARTING);
        if !*is_dispatching {
            start_dispatching()?;
            *is_dispatching = true;
        }
        let (reader, writer) = UnixStream::pair()?;
        reader.set_nonblocking(true)?;
        writer.set_nonblocking(true)?;
        let reader = move_above_limit(reader.into());
        let writer = move_above_limit(writer.into());

        let began = Instant::now();
        let mut process = command.process_group(0).spawn()?;
        locked(&WAKERS).insert(process.id(), writer.into());
        let stdout = process.stdout.take().map(OwnedFd::from);
        let stderr = process.stderr.take().map(OwnedFd::from);
        Ok(OwnChild {
            process,
            began,
            stdout: stdout.map(move_above_limit),
            stderr: stderr.map(move_above_limit),
            wakeup: reader.into(),
        })
    }

    /// The descriptor that becomes readable when the child ends or stops, or an interrupt arrives.
    pub fn wakeup(&self) -> BorrowedFd<'_> {
        self.wakeup.as_fd()
    }

    /// Takes pending wake-ups from the socket, so that the next `poll` can sleep.
    pub fn clear_wakeup(&self) {
        let _ = (&self.wakeup).read(&mut [0; 64]);
    }
}

impl Drop for OwnChild {
    fn drop(&mut self) {
        locked(&WAKERS).remove(&self.process.id());
    }
}

/// Our children that we did not start: adopted orphans, and those of a shell that ran us through `exec`.
pub(super) fn foreign_children() -> Vec<u32> {
    if system::own_children().is_empty() {
        return Vec::new();
    }
    let _no_starts = locked(&STARTING);
    // The list of our own is copied first, since one of them may end and leave it at any time.
    let started: Vec<u32> = locked(&WAKERS).keys().copied().collect();
    let mut children = system::own_children();
    children.retain(|child| started.binary_search(child).is_err());
    children
}

/// Takes a lock even after a panic, since children must be ended then too.
pub(super) fn locked<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

fn start_dispatching() -> io::Result<()> {
    let (signals, _) = signals::socket()?;
    let builder = thread::Builder::new().name("signals".to_owned());
    builder.spawn(move || dispatch(signals))?;
    Ok(())
}

/// Passes each signal on to the threads that it concerns. An interrupt concerns all.
fn dispatch(mut signals: &UnixStream) {
    let mut known_interrupts = 0;
    loop {
        // The socket is never closed, so an error can only be an interrupted call.
        let _ = signals.read(&mut [0; 1024]);
        let interrupts = signals::interrupt_count();
        for (&child, mut waker) in locked(&WAKERS).iter() {
            if interrupts > known_interrupts || has_ended_or_stopped(child) {
                // A socket that is full is readable already.
                let _ = waker.write(&[0]);
            }
        }
        known_interrupts = interrupts;
    }
}

/// Looks at a child's state, and leaves its exit status to the thread that waits for it.
fn has_ended_or_stopped(child: u32) -> bool {
    let changes = WaitPidFlag::WEXITED | WaitPidFlag::WSTOPPED;
    let flags = changes | WaitPidFlag::WNOHANG | WaitPidFlag::WNOWAIT;
    match waitid(Id::Pid(process_id(child)), flags) {
        Ok(WaitStatus::StillAlive) | Err(nix::Error::ECHILD) => false,
        // Any other error means that `nix` does not know the signal that ended the child.
        _ => true,
    }
}

#[cfg(test)]
mod tests {
    use std::process::Stdio;

    use nix::poll::{PollFd, PollFlags, poll};

    use super::*;

    fn is_woken(child: &OwnChild, millis: u16) -> bool {
        let mut polled = [PollFd::new(child.wakeup(), PollFlags::POLLIN)];
        loop {
            if let Ok(ready) = poll(&mut polled, millis) {
                return ready == 1;
            }
        }
    }

    #[test]
    fn the_end_of_a_child_wakes_its_own_thread_and_no_other() {
        let cat = || OwnChild::spawn(Command::new("cat").stdin(Stdio::piped())).unwrap();
        let mut children: Vec<OwnChild> = (0..20).map(|_| cat()).collect();
        while let Some(mut child) = children.pop() {
            child.process.stdin = None;
            assert!(is_woken(&child, 60_000));
            assert!(!children.iter().any(|other| is_woken(other, 0)));
            assert!(child.process.wait().unwrap().success());
        }
    }
}
