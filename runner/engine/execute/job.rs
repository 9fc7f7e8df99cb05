//! The part of a launch that starts jobs: the trace of its algorithm, the launch itself, and a look at
//! its hosts if it has failed. It changes nothing in the executor, so any thread may do it.

use std::sync::Arc;

use miette::Result;

use super::algorithm::{AlgorithmCheck, Tracer};
use super::{Attempt, Purpose, Stop, attempt, probe, silent, stop_if_interrupted};
use crate::base::process::{Guard, suspensions};
use crate::base::system;
use crate::model::axes::Machine;
use crate::model::{Fault, NoResult};
use crate::suite::plan::{LaunchSpec, Plan, PlannedCell};

/// One launch whose hooks are in force.
pub struct Job<'a> {
    pub plan: &'a Plan,
    pub guard: &'a Guard,
    pub tracer: Arc<Tracer<'a>>,
    pub cell: PlannedCell,
    pub purpose: Purpose,
    /// The cell's value of the key `stage`, or nothing.
    pub stage: String,
    /// How often an input of the run had been found written to when the job was made.
    pub touches_before: usize,
}

impl Job<'_> {
    pub fn perform(&self) -> Result<Attempt, Stop> {
        let spec = match LaunchSpec::new(self.plan, &self.cell) {
            Ok(spec) => spec,
            Err(reason) => return Ok(Attempt::unlaunched(NoResult::Skipped(reason.0))),
        };
        let algorithm_check = if self.purpose == Purpose::Measure {
            self.tracer.examine(&spec, &self.stage)
        } else {
            AlgorithmCheck::default()
        };
        stop_if_interrupted()?;
        if let Some(skipped) = algorithm_check.skip(&self.cell) {
            return Ok(skipped);
        }

        let suspensions_before = suspensions();
        let mut attempt = attempt::attempt(self.plan, &spec, self.purpose, self.guard);
        algorithm_check.mark(&mut attempt.launch);
        match attempt.launch.fault {
            // Nothing that happened to the machine excuses wrong data.
            Some(Fault::WrongData) => {}
            _ if suspensions() > suspensions_before => {
                attempt.blame_machine("the run was suspended during the launch".to_owned());
            }
            Some(_) if !attempt.interrupted => self.look_at_hosts(&spec, &mut attempt),
            _ => {}
        }
        Ok(attempt)
    }

    /// Notes in a failed attempt if its hosts are down.
    fn look_at_hosts(&self, spec: &LaunchSpec, attempt: &mut Attempt) {
        let launch_table = &self.plan.suite.launch;
        let silent_hosts = || silent::silent_hosts(&spec.hosts, launch_table, spec.mpi, self.guard);
        if self.plan.hosts.lost.is_some() {
            attempt.silent = silent_hosts();
        } else if let Err(fault) = self.look_at_networks(spec, attempt) {
            attempt.blame_machine(format!(
                "a launch failed, and not all hosts answer: {fault}"
            ));
            // A run that chooses among its hosts can go on without some, once it knows which.
            if self.cell.placed_on.is_some() {
                attempt.silent = silent_hosts();
            }
        }
    }

    /// Fails unless all hosts of a failed launch answer. If they no longer offer its transport, as
    /// when a port has gone down since the run began, that is added to the launch's reason.
    fn look_at_networks(&self, spec: &LaunchSpec, attempt: &mut Attempt) -> Result<()> {
        let transport = &spec.cell.settings.transport;
        let ranks_by_host = &spec.ranks.ranks_by_host;
        let is_local = self.plan.hosts.is_local();
        let mut hosts = if is_local {
            Vec::from_iter(system::host_info())
        } else {
            probe::check_alive(self.plan, spec, self.guard)?
        };
        hosts.truncate(ranks_by_host.len());
        let machine = Machine {
            ranks_by_host,
            hosts: &hosts,
            is_local,
        };
        if let Err(lack) = transport.resolve_for(&machine)
            && let Some(NoResult::Failed(reason)) = &mut attempt.launch.no_result
        {
            *reason = format!("a network failed during the run ({lack}); {reason}");
        }
        Ok(())
    }
}
