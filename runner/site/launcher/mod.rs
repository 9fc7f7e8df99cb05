//! The programs that start an MPI job, one file each. A [`Launcher`] turns a [`Placement`] of ranks
//! and their environment into an [`Invocation`], the command that is then run.
//!
//! A launcher that a suite can name is listed in [`NAMED`]. One that serves a single MPI lies in
//! that MPI's folder.

mod custom;
mod flux;
mod hydra;
mod invocation;
mod pals;
mod srun;

use std::ffi::OsString;
use std::fmt::Debug;
use std::path::{Path, PathBuf};

use itertools::Itertools;

pub use custom::Custom;
pub use hydra::Hydra;
pub use invocation::{Assignment, Invocation, Synonyms, is_option_among};
pub use pals::Pals;
pub use srun::Srun;

use crate::model::Unavailable;
use crate::model::axes::EnvOptions;
use crate::site::batch::Resources;
use crate::site::hosts::Hosts;

/// The values of the key `launcher`. `None` stands for the MPI's own launcher.
pub const NAMED: &[(&str, Option<&dyn Launcher>)] = &[
    ("mpiexec", None),
    ("srun", Some(&Srun)),
    ("flux", Some(&flux::Flux)),
    ("pals", Some(&Pals)),
];

/// The options that choose hosts under any launcher that knows them.
pub const HOST_OPTIONS: Synonyms = &[
    "host",
    "hosts",
    "hostlist",
    "hostfile",
    "machine",
    "machinefile",
    "nodelist",
    "nodefile",
    "rankfile",
];

/// The launchers that a suite can name, apart from the MPI's own `mpiexec`.
pub fn nameable_launchers() -> impl Iterator<Item = &'static dyn Launcher> {
    NAMED.iter().filter_map(|(_, launcher)| *launcher)
}

/// How one kind of launcher is told where ranks go, and what their environment is.
pub trait Launcher: Debug + Sync {
    /// Composes the command: the launcher, and the arguments that place the ranks.
    fn base_command(&self, placement: &Placement) -> Invocation;

    /// The launcher's program, if that is not the MPI's `mpiexec`.
    fn program(&self) -> Option<&Path> {
        None
    }

    /// For each option that `base_command` may give, all the ways in which a user could give it too.
    fn synonyms(&self) -> &'static [Synonyms] {
        &[]
    }

    /// Whether [`Launcher::base_command`] names the hosts.
    fn is_told_hosts(&self) -> bool {
        true
    }

    /// Whether a user's argument, or the name of a variable, has a say in which hosts the ranks get.
    fn chooses_hosts(&self, word: &str) -> bool {
        is_option_among(word, HOST_OPTIONS)
    }

    /// Gets variables to the ranks. Most launchers pass their whole environment on.
    fn pass(&self, command: &mut Invocation, variables: RankVariables) {
        variables.assign_to(command);
    }

    /// Restates options of the finished command that the launcher would refuse beside the site's
    /// settings. `site_value` looks one of those up by its variable.
    fn fit_site(
        &self,
        _: &mut Invocation,
        _: &Placement,
        _site_value: &dyn Fn(&str) -> Option<String>,
    ) {
    }

    /// The most standard input that one job may be given.
    fn max_input_bytes(&self) -> u64 {
        u64::MAX
    }

    /// Lets ranks start on hosts that lack the runner's working folder. Most launchers pick
    /// another folder by themselves.
    fn start_anywhere(&self, _: &mut Invocation) {}

    /// Whether the launcher gets hosts from the batch system by itself, and so needs no agent.
    fn asks_for_hosts(&self) -> bool {
        false
    }

    /// Checks that the launcher can start so many ranks on each of the first hosts.
    fn is_available(&self, _: &Hosts, _ranks_by_host: &[u32]) -> Result<(), Unavailable> {
        Ok(())
    }

    /// Whether an `mpiexec` belongs to this launcher, whichever MPI it was found with.
    fn provides(&self, _mpiexec: &Path) -> bool {
        false
    }

    /// Whether this launcher must be used in a job of the batch system of this name.
    fn is_required_under(&self, _batch_system: &str) -> bool {
        false
    }

    /// Whether this launcher is likely to start an MPI that has no `mpiexec`. `version` is the
    /// library's version text, and `get` looks up a variable of the MPI's environment.
    fn can_replace_mpiexec(&self, _version: &str, _get: &dyn Fn(&str) -> Option<OsString>) -> bool {
        false
    }

    /// The likely cause if each rank took itself for the whole job. The result is `None` unless
    /// `program`, which started the ranks, belongs to this launcher.
    fn why_ranks_start_alone(&self, _program: &str) -> Option<&'static str> {
        None
    }

    /// How the lines start that the launcher adds when a rank fails. They never name the cause.
    fn failure_banners(&self) -> &'static [&'static str] {
        &[]
    }

    /// Regular expressions for the lines that the launcher prints only when a job dies.
    fn abort_signs(&self) -> &'static [&'static str] {
        &[]
    }
}

/// The ranks of one launch, and what starts them.
pub struct Placement<'a> {
    pub hosts: &'a Hosts,
    /// How many ranks go on each of the first hosts.
    pub ranks_by_host: &'a [u32],
    /// The number of threads in each rank.
    pub threads: u32,
    /// Whether the launcher must leave binding to the worker.
    pub unbound: bool,
    /// The program that reaches other hosts in place of ssh.
    pub agent: Option<PathBuf>,
    pub resources: &'a Resources,
    /// The MPI's own launcher, and its major version.
    pub mpiexec: (&'a Path, u32),
    /// Slurm's names for the PMIs by which the MPI's ranks can find each other. Any of these will
    /// do, and the first is preferred.
    pub pmi: &'static [&'static str],
}

/// The environment variables that the ranks must get.
pub struct RankVariables {
    /// The variables that carry out the cell's built-in settings.
    pub ours: EnvOptions,
    /// The suite's variables, which replace those of the same name in `ours`.
    pub users: Vec<Assignment>,
    /// The names of the variables in the runner's own environment that bear on a result.
    pub inherited: Vec<String>,
}

impl RankVariables {
    /// Sets our variables and then the suite's in the launcher's environment.
    pub(super) fn assign_to(self, command: &mut Invocation) {
        for (name, value) in &self.ours {
            command.set(name, value);
        }
        for assignment in self.users {
            command.assign(assignment);
        }
    }
}

impl Placement<'_> {
    /// The number of all ranks, as an argument.
    pub(super) fn ranks(&self) -> String {
        self.ranks_by_host.iter().sum::<u32>().to_string()
    }

    /// Whether every host that is used gets the same number of ranks.
    fn is_even(&self) -> bool {
        self.ranks_by_host.iter().all_equal()
    }

    /// The hosts that get ranks, as `a,b`.
    fn host_names(&self) -> String {
        let used = self.hosts.list.iter().take(self.ranks_by_host.len());
        used.map(|host| &host.name).join(",")
    }

    /// The hosts with their numbers of ranks, as `a:2,b:1`.
    pub(super) fn host_list(&self) -> String {
        let hosts = self.hosts.list.iter().zip(self.ranks_by_host);
        hosts
            .map(|(host, ranks)| format!("{}:{ranks}", host.name))
            .join(",")
    }
}

/// Whether a layout comes of filling the hosts in turn with one number of ranks, so that only the
/// last host may have fewer.
fn fills_hosts_in_turn(ranks_by_host: &[u32]) -> bool {
    let Some((last, full)) = ranks_by_host.split_last() else {
        return false;
    };
    full.iter()
        .all(|ranks| *ranks == ranks_by_host[0] && ranks >= last)
}

/// The reason for skipping a cell whose layout a launcher cannot be told.
fn cannot_deal(launcher: &str, ranks_by_host: &[u32]) -> Unavailable {
    let counts = ranks_by_host.iter().join(", ");
    Unavailable(format!(
        "{launcher} cannot deal ranks to hosts as {counts}; set ranks_per_host"
    ))
}
