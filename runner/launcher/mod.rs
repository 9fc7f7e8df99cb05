//! Launchers, one file each: how they are told where ranks go, and what the ranks' environment is.

mod custom;
mod flux;
mod hydra;
mod invocation;
mod orte;
mod pals;
mod srun;

use std::fmt::Debug;
use std::path::{Path, PathBuf};

pub use custom::Custom;
pub use flux::Flux;
pub use hydra::Hydra;
pub use invocation::{Assignment, Invocation, Synonyms};
pub use orte::Orte;
pub use pals::Pals;
pub use srun::Srun;

use crate::batch::Resources;
use crate::hosts::Hosts;
use crate::model::Unavailable;
use crate::settings::Options;

/// The values of the key `launcher`. None stands for the MPI's own.
pub const NAMED: &[(&str, Option<&dyn Launcher>)] = &[
    ("mpiexec", None),
    ("srun", Some(&Srun)),
    ("flux", Some(&Flux)),
    ("pals", Some(&Pals)),
];

pub trait Launcher: Debug + Sync {
    /// The launcher with the arguments that place the ranks.
    fn start(&self, placement: &Placement) -> Invocation;

    /// Its program, if that is not the MPI's `mpiexec`.
    fn program(&self) -> Option<&Path> {
        None
    }

    /// For each option that `start` may give, all the ways in which a user could give it too.
    fn synonyms(&self) -> &'static [Synonyms] {
        &[]
    }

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

    /// Whether it can start so many ranks on each of the first hosts.
    fn is_available(&self, _: &Hosts, _layout: &[u32]) -> Result<(), Unavailable> {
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
    /// How the MPI's ranks find each other, as Slurm calls it. Any of these will do, and the first is ours.
    pub pmi: &'static [&'static str],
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

    /// `a,b`
    fn host_names(&self) -> String {
        Vec::from_iter(
            self.hosts
                .list
                .iter()
                .take(self.layout.len())
                .map(|host| host.name.as_str()),
        )
        .join(",")
    }

    /// `a:2,b:1`
    fn host_list(&self) -> String {
        let hosts = self.hosts.list.iter().zip(self.layout);
        Vec::from_iter(hosts.map(|(host, ranks)| format!("{}:{ranks}", host.name))).join(",")
    }
}

fn cannot_deal(launcher: &str, layout: &[u32]) -> Unavailable {
    let counts = Vec::from_iter(layout.iter().map(u32::to_string)).join(", ");
    Unavailable(format!(
        "{launcher} cannot deal ranks to hosts as {counts}; set ranks_per_host"
    ))
}
