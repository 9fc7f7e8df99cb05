//! Makes several launches at once, each in a thread of its own.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::{self, Scope};

use miette::{IntoDiagnostic, Result, WrapErr};

use super::job::Job;
use super::{Attempt, Executor, MpiExecutor, Prepared, Purpose, Stop, TimedCalls};
use crate::model::{LegalCall, StoredCell};
use crate::suite::plan::{Demand, HostPool};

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

/// What a launch's thread sends when it is done.
struct Done<'a> {
    ticket: usize,
    job: Job<'a>,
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
    /// The attempts that were over before they needed a thread, with their tickets.
    unlaunched: VecDeque<(usize, Attempt)>,
}

impl<'scope, 'a> ThreadedExecutor<'scope, 'a> {
    pub fn new(serial: MpiExecutor<'a>, scope: &'scope Scope<'scope, 'a>) -> Self {
        let (sender, receiver) = channel();
        ThreadedExecutor {
            pool: serial.plan.host_pool(),
            serial,
            scope,
            sender,
            receiver,
            unlaunched: VecDeque::new(),
        }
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
        let mut job = match self.serial.prepare(cell, purpose)? {
            Prepared::Ready(job) => *job,
            Prepared::Unlaunched(attempt) => {
                self.unlaunched.push_back((ticket, *attempt));
                return Ok(());
            }
        };
        let names = hosts.iter().map(|&host| self.pool.names[host].clone());
        job.cell.placed_on = Some(names.collect());
        let sender = self.sender.clone();
        let work = move || {
            let outcome = catch_unwind(AssertUnwindSafe(|| job.perform()));
            // The receiver is gone only if the main thread has panicked.
            let _ = sender.send(Done {
                ticket,
                job,
                outcome,
            });
        };
        let started = thread::Builder::new().spawn_scoped(self.scope, work);
        started
            .into_diagnostic()
            .wrap_err("cannot start a thread for a launch")?;
        Ok(())
    }

    fn next_ended(&mut self) -> (usize, Result<Attempt, Stop>) {
        if let Some((ticket, attempt)) = self.unlaunched.pop_front() {
            return (ticket, Ok(attempt));
        }
        let done = self.receiver.recv().expect("we hold a sender ourselves");
        let outcome = done.outcome.unwrap_or_else(|panic| resume_unwind(panic));
        let concluded = outcome.and_then(|attempt| self.serial.conclude(&done.job, attempt));
        (done.ticket, concluded)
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
