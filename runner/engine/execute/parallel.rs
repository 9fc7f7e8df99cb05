//! Makes several launches at once, each in a thread of its own.
//!
//! The caller keeps launches apart on the hosts. This module keeps them apart in what else they share:
//! a launch waits while descriptors are short, or while another may write to its program's folder.

use std::collections::VecDeque;
use std::fs::{self, DirBuilder};
use std::os::unix::fs::DirBuilderExt;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::path::PathBuf;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope};
use std::time::Instant;

use miette::{IntoDiagnostic, Result, WrapErr};

use super::job::Job;
use super::program::{SharedFolders, Sharer};
use super::{Attempt, Executor, MpiExecutor, Prepared, Purpose, Stop, TimedCalls};
use crate::base::process::max_children;
use crate::model::{LegalCall, StoredCell};
use crate::suite::plan::{Demand, HostPool, Plan};

/// Launches cells on the hosts that it is told, without waiting for one launch before the next.
pub trait ParallelExecutor {
    /// The hosts that there are.
    fn pool(&self) -> &HostPool;

    /// What one launch of a cell takes.
    fn demand(&self, cell: &StoredCell) -> Result<Demand, Stop>;

    /// Starts a launch on these hosts of the pool. The caller sees to it that they are free, and that
    /// all running launches have the same [`Demand::hooks`].
    fn begin(
        &mut self,
        ticket: usize,
        cell: &StoredCell,
        purpose: Purpose,
        hosts: &[usize],
    ) -> Result<(), Stop>;

    /// Waits until any launch that has begun ends, and returns its ticket with what came of it.
    fn next_ended(&mut self) -> (usize, Result<Attempt, Stop>);
}

/// A launch that the caller has asked for.
struct Order {
    ticket: usize,
    cell: StoredCell,
    purpose: Purpose,
    hosts: Vec<String>,
    /// The cell's program, if it runs in a folder that other launches may use too.
    sharer: Option<Sharer>,
}

/// What a launch's thread sends when it is done.
struct Done<'a> {
    order: Order,
    job: Job<'a>,
    ended: Instant,
    /// The outer error is a panic of the thread.
    outcome: thread::Result<Result<Attempt, Stop>>,
}

/// An [`MpiExecutor`] that can also launch side by side.
pub struct ThreadedExecutor<'scope, 'a> {
    serial: MpiExecutor<'a>,
    scope: &'scope Scope<'scope, 'a>,
    pool: HostPool,
    sender: Sender<Done<'a>>,
    receiver: Receiver<Done<'a>>,
    /// The orders that may not start yet.
    waiting: VecDeque<Order>,
    /// The outcomes of the orders that were over before they needed a thread, with their tickets.
    unlaunched: VecDeque<(usize, Result<Attempt, Stop>)>,
    /// How many more threads may be started now.
    free_threads: usize,
    folders: SharedFolders,
    _placeholders: Vec<Placeholder>,
}

/// An empty folder that keeps its parent from being removed.
struct Placeholder(PathBuf);

impl Placeholder {
    /// Holds each folder that launchers have in common. One launcher could otherwise remove it just
    /// after another has made it, and that one's start would fail.
    fn in_session_folders(plan: &Plan) -> Vec<Placeholder> {
        let mut placeholders = Vec::new();
        for mpi in plan.mpis() {
            if let Some(folder) = mpi.flavour.common_session_folder(mpi.major_version) {
                let path = folder.join(format!("mpitrial.{}", std::process::id()));
                // If the folder cannot be made, the launcher says why.
                let _ = DirBuilder::new().recursive(true).mode(0o700).create(&path);
                placeholders.push(Placeholder(path));
            }
        }
        placeholders
    }
}

impl Drop for Placeholder {
    fn drop(&mut self) {
        // The parent goes too if it is empty, as it would with the last launcher.
        for folder in self.0.ancestors().take(2) {
            let _ = fs::remove_dir(folder);
        }
    }
}

impl<'scope, 'a> ThreadedExecutor<'scope, 'a> {
    pub fn new(serial: MpiExecutor<'a>, scope: &'scope Scope<'scope, 'a>) -> Self {
        let (sender, receiver) = channel();
        ThreadedExecutor {
            pool: serial.plan.host_pool(),
            _placeholders: Placeholder::in_session_folders(serial.plan),
            serial,
            scope,
            sender,
            receiver,
            waiting: VecDeque::new(),
            unlaunched: VecDeque::new(),
            free_threads: max_children(),
            folders: SharedFolders::default(),
        }
    }

    fn may_start(&self, order: &Order) -> bool {
        let sharer = order.sharer.as_ref();
        self.free_threads > 0 && sharer.is_none_or(|sharer| self.folders.admits(sharer))
    }

    /// Prepares a launch and gives it a thread.
    fn start(&mut self, order: Order) -> Result<(), Stop> {
        let ticket = order.ticket;
        let mut job = match self.serial.prepare(&order.cell, order.purpose)? {
            Prepared::Ready(job) => *job,
            Prepared::Unlaunched(attempt) => {
                self.unlaunched.push_back((ticket, Ok(*attempt)));
                return Ok(());
            }
        };
        job.cell.placed_on = Some(order.hosts.clone());
        let sharer = order.sharer.clone();
        if let Some(sharer) = &sharer {
            self.folders.enter(sharer, ticket);
        }
        let sender = self.sender.clone();
        let work = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| job.perform()));
            // The receiver is gone only if the main thread has panicked.
            let _ = sender.send(Done {
                order,
                job,
                ended: Instant::now(),
                outcome,
            });
        };
        let started = thread::Builder::new().spawn_scoped(self.scope, work);
        if started.is_err()
            && let Some(sharer) = &sharer
        {
            self.folders.leave(sharer, ticket, Instant::now());
        }
        started
            .into_diagnostic()
            .wrap_err("cannot start a thread for a launch")?;
        self.free_threads -= 1;
        Ok(())
    }

    /// Starts the waiting orders that now may start, the oldest first.
    fn start_waiting(&mut self) {
        for order in std::mem::take(&mut self.waiting) {
            let ticket = order.ticket;
            if !self.may_start(&order) {
                self.waiting.push_back(order);
            } else if let Err(stop) = self.start(order) {
                self.unlaunched.push_back((ticket, Err(stop)));
            }
        }
    }

    /// What came of a launch whose thread is done. It is `None` if the launch waits to be made again.
    fn take(&mut self, done: Done<'a>) -> Option<Result<Attempt, Stop>> {
        self.free_threads += 1;
        let outcome = done.outcome.unwrap_or_else(|panic| resume_unwind(panic));
        if let Some(sharer) = &done.order.sharer
            && self.folders.leave(sharer, done.order.ticket, done.ended)
        {
            self.waiting.push_back(done.order);
            return None;
        }
        Some(outcome.and_then(|attempt| self.serial.conclude(&done.job, attempt)))
    }
}

impl ParallelExecutor for ThreadedExecutor<'_, '_> {
    fn pool(&self) -> &HostPool {
        &self.pool
    }

    fn demand(&self, cell: &StoredCell) -> Result<Demand, Stop> {
        let plan = self.serial.plan;
        Ok(plan.demand(&plan.cell_for(cell)?, &self.pool))
    }

    fn begin(
        &mut self,
        ticket: usize,
        cell: &StoredCell,
        purpose: Purpose,
        hosts: &[usize],
    ) -> Result<(), Stop> {
        let plan = self.serial.plan;
        let planned = plan.cell_for(cell)?;
        let names = hosts.iter().map(|&host| self.pool.names[host].clone());
        let order = Order {
            ticket,
            cell: cell.clone(),
            purpose,
            hosts: names.collect(),
            sharer: plan.program(&planned).and_then(Sharer::of),
        };
        // Waiting orders go first, or a host that has just ended a launch would always get the next.
        self.start_waiting();
        if self.may_start(&order) {
            return self.start(order);
        }
        self.waiting.push_back(order);
        Ok(())
    }

    fn next_ended(&mut self) -> (usize, Result<Attempt, Stop>) {
        loop {
            self.start_waiting();
            if let Some(ended) = self.unlaunched.pop_front() {
                return ended;
            }
            let done = self.receiver.recv().expect("we hold a sender ourselves");
            let ticket = done.order.ticket;
            if let Some(outcome) = self.take(done) {
                return (ticket, outcome);
            }
        }
    }
}

impl Executor for ThreadedExecutor<'_, '_> {
    fn launch(&mut self, cell: &StoredCell, purpose: Purpose) -> Result<Attempt, Stop> {
        self.serial.launch(cell, purpose)
    }

    fn parallel(&mut self) -> Option<&mut dyn ParallelExecutor> {
        Some(self)
    }

    fn make_legal_calls(
        &mut self,
        cell: &StoredCell,
        calls: &[LegalCall],
    ) -> Result<TimedCalls, Stop> {
        self.serial.make_legal_calls(cell, calls)
    }

    fn command(&self, cell: &StoredCell) -> Option<String> {
        self.serial.command(cell)
    }

    fn pause(&mut self, seconds: f64) -> Result<(), Stop> {
        self.serial.pause(seconds)
    }

    fn finish(&mut self) -> Result<()> {
        self.serial.finish()
    }
}
