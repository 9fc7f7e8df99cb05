//! Runs launches side by side, on hosts that no other launch has.
//!
//! Neither the hosts nor the neighbours may become the effect that a comparison finds. So the cells
//! that are compared take turns on the same hosts (`chain`), each cell goes round the hosts (`hosts`),
//! and cells that use the network are held against launches alone (`controls`).

mod chain;
mod controls;
mod hosts;
mod queue;
mod sample;
mod trouble;

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::{Event, RunLoop, Turn};
use crate::analysis::{comparison_groups, seconds_spent};
use crate::engine::execute::{Attempt, ParallelExecutor, Purpose, Stop};
use crate::model::{Fault, StoredCell};
use crate::suite::plan::{Demand, HostPool};
pub use chain::longest_chain_seconds;
use hosts::FreeHosts;
use queue::Queue;
pub use sample::control_seconds;
use trouble::{Patience, Trouble};

/// The rounds that are launched together take this many times as long as their longest chain. Hosts
/// idle only towards the end of them.
const CHAINS_PER_STRETCH: f64 = 16.0;
/// The same under a budget, which is looked at only between stretches.
const CHAINS_PER_STRETCH_ON_BUDGET: f64 = 2.0;

/// What the loop knows of the hosts, in a run whose launches go side by side.
#[derive(Default)]
pub(super) struct HostState {
    pool: HostPool,
    /// The hosts that no longer answer. They get only launches that cannot do without them.
    lost: BTreeSet<usize>,
    /// The hosts that a launch alone takes first. A witness gets those of the launch that failed.
    preferred: Vec<usize>,
}

impl HostState {
    pub fn of(executor: &dyn ParallelExecutor) -> HostState {
        HostState {
            pool: executor.pool().clone(),
            ..HostState::default()
        }
    }

    /// The indices of the hosts with these names, unless the run no longer has one of them.
    fn indices_of(&self, names: &[String]) -> Option<Vec<usize>> {
        let index_of = |name| self.pool.names.iter().position(|known| known == name);
        names.iter().map(index_of).collect()
    }
}

/// Whether the cells differ in the hooks that must be in force. They must then take turns in each round,
/// or drift would be their effect.
fn needs_switching(demands: &HashMap<usize, Demand>) -> bool {
    !demands.values().map(|demand| &demand.hooks).all_equal()
}

impl RunLoop<'_> {
    fn parallel_executor(&mut self) -> &mut dyn ParallelExecutor {
        let executor = self.executor.parallel();
        executor.expect("the loop has a state of the hosts only with such an executor")
    }

    fn hosts(&self) -> &HostState {
        self.host_state.as_ref().expect("the run is parallel")
    }

    fn hosts_mut(&mut self) -> &mut HostState {
        self.host_state.as_mut().expect("the run is parallel")
    }

    /// What a launch of each of these cells takes. A cell that has run takes as long as it has so far.
    fn demands(
        &mut self,
        cells: impl Iterator<Item = usize>,
    ) -> Result<HashMap<usize, Demand>, Stop> {
        let mut demands = HashMap::new();
        for index in cells.unique() {
            let cell = self.cell_like(index);
            let mut demand = self.parallel_executor().demand(&cell)?;
            if let Some(seconds) = self.tallies[index].mean_seconds() {
                demand.seconds = seconds;
            }
            demands.insert(index, demand);
        }
        Ok(demands)
    }

    /// How many rounds of these cells are to be launched together, so that they fill the hosts.
    /// `rounds_left` is the most that any of them lacks.
    pub(super) fn rounds_at_once(
        &mut self,
        cells: &[usize],
        rounds_left: u32,
    ) -> Result<u32, Stop> {
        if self.host_state.is_none() || cells.is_empty() {
            return Ok(1);
        }
        let demands = self.demands(cells.iter().copied())?;
        if needs_switching(&demands) {
            return Ok(1);
        }
        let host_seconds = |demand: &Demand| demand.hosts.width() as f64 * demand.seconds;
        let round_seconds =
            demands.values().map(host_seconds).sum::<f64>() / self.hosts().pool.alike.len() as f64;
        let chain_seconds = longest_chain_seconds(&comparison_groups(&self.run.header), &demands);
        let stretch_seconds = match self.run.header.budget {
            Some(budget) => {
                let time_left = (budget - seconds_spent(self.run)).max(chain_seconds);
                time_left.min(CHAINS_PER_STRETCH_ON_BUDGET * chain_seconds)
            }
            None => CHAINS_PER_STRETCH * chain_seconds,
        };
        let rounds = ((stretch_seconds / round_seconds).ceil() as u32).max(1);
        // A short last stretch would leave most hosts idle.
        if self.run.header.budget.is_none() && rounds_left < rounds.saturating_mul(2) {
            return Ok(rounds_left.max(1));
        }
        Ok(rounds.min(rounds_left).max(1))
    }

    /// Gives each turn a good launch that its neighbours have not disturbed, unless its cell is given up.
    pub(super) fn do_turns_side_by_side(&mut self, mut turns: Vec<Turn>) -> Result<(), Stop> {
        let cells: BTreeSet<usize> = turns.iter().map(|turn| turn.cell).collect();
        let mut patience = Patience::default();
        loop {
            let lacking = turns.iter().filter(|turn| self.lacks_launch(**turn));
            let lacking: Vec<Turn> = lacking.copied().unique().collect();
            if lacking.is_empty() {
                let set_aside = self.check_neighbours(&cells)?;
                if set_aside.is_empty() {
                    return Ok(());
                }
                turns.extend(set_aside);
                continue;
            }
            let mut queue = self.queue_for(&lacking)?;
            let trouble = self.work_off(&mut queue)?;
            self.settle(trouble, &mut patience)?;
        }
    }

    /// The queue of the first of these turns, and of the others that can run while its hooks are in force.
    fn queue_for(&mut self, turns: &[Turn]) -> Result<Queue, Stop> {
        let demands = self.demands(turns.iter().map(|turn| turn.cell))?;
        let mut turns = turns.to_vec();
        if needs_switching(&demands) {
            // Turns of many rounds come together after a resume or a disturbance.
            let first = turns[0];
            let hooks = &demands[&first.cell].hooks;
            turns.retain(|turn| turn.round == first.round && demands[&turn.cell].hooks == *hooks);
        }

        let chains = chain::chains(&turns, &demands, self.run, self.hosts());
        let free = FreeHosts::new(self.hosts(), self.run);
        let mut max_on_network = self.run.header.parallel.max_at_once().unwrap_or(u32::MAX);
        if !self.are_controls_worth_it(&chains, &demands) {
            max_on_network = 1;
        }
        Ok(Queue::new(chains, free, max_on_network as usize))
    }

    /// Launches a queue's turns until none is left, or one has failed. Whatever the outcome, no launch is
    /// running when this returns.
    fn work_off(&mut self, queue: &mut Queue) -> Result<Trouble, Stop> {
        let mut trouble = Trouble::default();
        let mut stop = None;
        loop {
            if stop.is_none() && trouble.allows_more_launches() {
                stop = self.start_all_that_fit(queue).err();
            }
            if queue.running() == 0 {
                break;
            }
            let (ticket, outcome) = self.parallel_executor().next_ended();
            let ended = queue.end(ticket);
            let taken = outcome.and_then(|mut attempt| {
                attempt.launch.neighbours = ended.neighbours;
                self.note_hosts(&mut attempt, &ended.hosts);
                self.take_attempt(ended.turn, attempt, &mut trouble)
            });
            stop = stop.or(taken.err());
        }
        match stop {
            Some(stop) => {
                self.record_failures(trouble)?;
                Err(stop)
            }
            None => Ok(trouble),
        }
    }

    fn start_all_that_fit(&mut self, queue: &mut Queue) -> Result<(), Stop> {
        while let Some(next) = queue.next(|turn| self.lacks_launch(turn)) {
            (self.on_event)(Event::Starting(next.turn));
            let cell = self.cell_like(next.turn.cell);
            let executor = self.parallel_executor();
            executor.begin(next.ticket, &cell, Purpose::Measure, &next.hosts)?;
            queue.begin(next);
        }
        Ok(())
    }

    /// Stores an attempt, unless it has a failure that may be the machine's or the neighbours'.
    fn take_attempt(
        &mut self,
        turn: Turn,
        mut attempt: Attempt,
        trouble: &mut Trouble,
    ) -> Result<(), Stop> {
        self.schedulers
            .check(&self.cell_like(turn.cell), &mut attempt);
        trouble.silent.append(&mut attempt.silent);
        let has_failed = matches!(attempt.launch.fault, Some(Fault::Crash | Fault::Timeout));
        if has_failed && !self.is_known_to_fail(turn.cell) {
            trouble.failures.push((turn, attempt));
            return Ok(());
        }
        match self.record(turn, attempt)? {
            Some(Fault::Machine) => trouble.has_machine_fault = true,
            Some(_) => self.tell_if_given_up(turn.cell),
            None => trouble.has_good_launch = true,
        }
        Ok(())
    }

    /// Launches a cell while nothing else runs.
    pub(super) fn launch_alone(
        &mut self,
        cell: &StoredCell,
        purpose: Purpose,
    ) -> Result<Attempt, Stop> {
        let demand = self.parallel_executor().demand(cell)?;
        let hosts = hosts::for_launch_alone(self.hosts(), &demand.hosts);
        let executor = self.parallel_executor();
        executor.begin(0, cell, purpose, &hosts)?;
        let (_, outcome) = executor.next_ended();
        let mut attempt = outcome?;
        self.note_hosts(&mut attempt, &hosts);
        Ok(attempt)
    }

    fn note_hosts(&self, attempt: &mut Attempt, hosts: &[usize]) {
        let names = &self.hosts().pool.names;
        attempt.launch.hosts = hosts.iter().map(|&host| names[host].clone()).collect();
    }

    /// Does some work whose launches alone take these hosts first.
    fn on_hosts<T>(&mut self, names: &[String], work: impl FnOnce(&mut Self) -> T) -> T {
        self.hosts_mut().preferred = self.hosts().indices_of(names).unwrap_or_default();
        let outcome = work(self);
        self.hosts_mut().preferred.clear();
        outcome
    }
}
