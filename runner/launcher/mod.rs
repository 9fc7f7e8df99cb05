//! Launchers, one file each: how they are told where ranks go, and what the ranks' environment is.

mod hydra;
mod invocation;
mod orte;
mod srun;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

pub use hydra::Hydra;
pub use invocation::{Assignment, Invocation};
pub use orte::Orte;
pub use srun::Srun;

use crate::batch::Resources;
use crate::hosts::Hosts;
use crate::model::Unavailable;
use crate::settings::Options;

/// The values of the key `launcher`. None stands for the MPI's own.
pub const NAMED: &[(&str, Option<&dyn Launcher>)] = &[("mpiexec", None), ("srun", Some(&srun::Srun))];

pub trait Launcher: Debug + Sync {
    /// The launcher with the arguments that place the ranks.
    fn start(&self, placement: &Placement) -> Invocation;

    /// Gets variables to the ranks. Most launchers pass their whole environment on.
    fn pass(&self, command: &mut Invocation, variables: Variables) {
        variables.assign_to(command);
    }

    /// Lets ranks start on hosts that lack our working folder. Most launchers then pick another.
    fn start_anywhere(&self, _: &mut Invocation) {}

    /// Whether it gets hosts from the batch system by itself, and so needs no agent.
    fn asks_for_hosts(&self) -> bool {
        false
    }

    fn is_available(&self, _: &Hosts) -> Result<(), Unavailable> {
        Ok(())
    }
}

/// The ranks of one launch, and what starts them.
pub struct Placement<'a> {
    pub hosts: &'a Hosts,
    /// How many on each of the first hosts.
    pub layout: &'a [u32],
    pub threads: u32,
    /// Whether the launcher must leave binding to the worker.
    pub unbound: bool,
    /// The program that reaches other hosts in place of ssh.
    pub agent: Option<PathBuf>,
    pub resources: &'a Resources,
    /// The MPI's own launcher, and its major version.
    pub mpiexec: (&'a Path, u32),
    /// How the MPI's ranks find each other, as Slurm calls it.
    pub pmi: &'static str,
}

pub struct Variables {
    pub ours: Options,
    /// The suite's, which replace ours.
    pub users: Vec<Assignment>,
    /// The names of the runner's own that bear on a result.
    pub inherited: Vec<String>,
}

impl Variables {
    fn assign_to(self, command: &mut Invocation) {
        for (name, value) in &self.ours {
            command.set(name, value);
        }
        for assignment in self.users {
            command.assign(assignment);
        }
    }
}

impl Placement<'_> {
    fn ranks(&self) -> String {
        self.layout.iter().sum::<u32>().to_string()
    }

    /// `a:2,b:1`
    fn host_list(&self) -> String {
        let hosts = self.hosts.list.iter().zip(self.layout);
        Vec::from_iter(hosts.map(|(host, ranks)| format!("{}:{ranks}", host.name))).join(",")
    }
}
