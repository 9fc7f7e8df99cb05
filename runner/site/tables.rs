//! What a suite says about its site: where its MPIs are, how ranks are launched, and what its
//! plugins are built from.
//!
//! These are plain descriptions. `suite` reads them from TOML, and `kit` acts on them.

use std::path::{Path, PathBuf};

use miette::Result;

use super::batch::{self, Resources};
use super::hosts::{self, Allocation, Hosts};
use super::launcher::Launcher;
use crate::base::text::source::{Span, Spanned};

/// One value for all MPIs, or a value for each of some MPIs.
#[derive(Debug, Clone, Default)]
pub struct ByMpi<T> {
    pub all: Option<T>,
    pub each: Vec<(String, T)>,
}

impl<T> ByMpi<T> {
    /// Every value, for whichever MPI.
    pub fn values(&self) -> impl Iterator<Item = &T> {
        self.all
            .iter()
            .chain(self.each.iter().map(|(_, value)| value))
    }

    /// The value for an MPI that goes by two names. The first is the MPI's own name, and wins.
    pub fn get(&self, names: [&str; 2]) -> Option<&T> {
        for name in names {
            if let Some((_, value)) = self.each.iter().find(|(key, _)| key == name) {
                return Some(value);
            }
        }
        self.all.as_ref()
    }
}

/// An environment variable that a suite sets for the ranks.
#[derive(Debug, Clone)]
pub struct Variable {
    pub name: Spanned<String>,
    pub value: String,
    /// Whether the variable's name, or that of one which its value was made from, looks secret.
    pub secret: bool,
}

/// What a table adds to the launcher's command.
#[derive(Debug, Clone, Default)]
pub struct Extras {
    /// The variables that are set under every MPI.
    pub common_env: Vec<Variable>,
    pub env_by_mpi: ByMpi<Vec<Variable>>,
    pub args_by_mpi: ByMpi<Vec<Spanned<String>>>,
}

impl Extras {
    /// The variables under the MPI with these names: the common ones, and then its own.
    pub fn env(&self, mpi: [&str; 2]) -> impl Iterator<Item = &Variable> + use<'_> {
        self.common_env
            .iter()
            .chain(self.env_by_mpi.get(mpi).into_iter().flatten())
    }

    /// Whether the launcher gets arguments under any MPI.
    pub fn has_args(&self) -> bool {
        self.args_by_mpi.values().any(|args| !args.is_empty())
    }

    /// The launcher's arguments under the MPI with these names.
    pub fn args(&self, mpi: [&str; 2]) -> &[Spanned<String>] {
        self.args_by_mpi.get(mpi).map_or(&[], Vec::as_slice)
    }
}

/// One `[mpi.NAME]`, which says where to find an MPI.
#[derive(Debug, Clone, Default)]
pub struct MpiTable {
    pub prefix: Option<Spanned<PathBuf>>,
    pub library: Option<Spanned<PathBuf>>,
    pub setup: Option<Setup>,
    pub modules: Option<Spanned<Vec<String>>>,
    pub mpicc: Option<Spanned<PathBuf>>,
    pub mpiexec: Option<Spanned<PathBuf>>,
    pub kit: Option<Spanned<PathBuf>>,
    pub extras: Extras,
}

impl MpiTable {
    /// The texts of the table's `setup`, as they were typed.
    pub fn setup_texts(&self) -> Vec<String> {
        let texts = self.setup.iter().flat_map(|setup| &setup.texts);
        texts.map(|text| text.value.clone()).collect()
    }
}

/// The shell lines that make an MPI's environment. They run in the folder of the span's source.
#[derive(Debug, Clone)]
pub struct Setup {
    pub span: Span,
    /// Each text may have several lines.
    pub texts: Vec<Spanned<String>>,
    /// The `[vars]` that the lines get.
    pub variables: Vec<(String, String)>,
}

/// Where a run's hosts come from.
#[derive(Debug, Clone, Default)]
pub enum HostSource {
    /// The batch allocation, or else this machine.
    #[default]
    Surroundings,
    File(Spanned<PathBuf>),
    List(Span, Vec<String>),
}

/// The table `[launch]`, which says where and how ranks start.
#[derive(Debug, Clone, Default)]
pub struct LaunchTable {
    /// The launcher for all MPIs. `None` stands for each MPI's own `mpiexec`.
    pub launcher: Option<&'static dyn Launcher>,
    /// Whether the suite explicitly asks for each MPI's own `mpiexec`.
    pub names_mpiexec: bool,
    pub host_source: HostSource,
    /// The agent that the table names. See [`LaunchTable::agent`].
    pub named_agent: Option<Spanned<PathBuf>>,
    pub extras: Extras,
    /// Whether launches go side by side, each on hosts of its own.
    pub parallel: bool,
    /// Whether to let through MCA and CVAR names that the library does not list.
    pub trust_options: bool,
    /// For how many seconds launches are tried again while the machine is at fault.
    pub outage_timeout: Option<f64>,
    /// The batch system to which a run submits itself from outside a job.
    pub submit: Option<&'static dyn batch::BatchSystem>,
    /// What a submitted job asks the batch system for.
    pub resources: Resources,
}

impl LaunchTable {
    /// Whether the launcher itself asks the batch system for hosts.
    pub fn asks_for_hosts(&self) -> bool {
        self.launcher.is_some_and(Launcher::asks_for_hosts)
    }

    /// The hosts that the table names, or else those of the allocation, or else this machine.
    pub fn hosts_within(&self, allocation: Option<Allocation>) -> Result<Hosts> {
        let named = match &self.host_source {
            HostSource::Surroundings => None,
            HostSource::File(path) => {
                Some(hosts::from_file(path).map_err(|error| path.span.cause(error, "named here"))?)
            }
            HostSource::List(span, names) => {
                Some(hosts::from_list(names).map_err(|error| span.cause(error, "named here"))?)
            }
        };
        Hosts::new(named, allocation, self.asks_for_hosts())
    }

    /// The hosts that a run would use here and now.
    pub fn hosts(&self) -> Result<Hosts> {
        let hosts = self.hosts_within(batch::allocation()?)?;
        if self.asks_for_hosts() {
            return Ok(hosts.or_unnamed(self.resources.nodes.unwrap_or(1)));
        }
        Ok(hosts)
    }

    /// The program that reaches other hosts in place of ssh.
    pub fn agent(&self, hosts: &Hosts) -> Option<PathBuf> {
        match &self.named_agent {
            // Hydra does not search `PATH` for the agent, so it is given the full path.
            Some(agent) => Some(which::which(&**agent).unwrap_or(agent.value.clone())),
            None => hosts.allocation.as_ref()?.agent.clone(),
        }
    }
}

/// The files that a plugin is built from, with the flags for building it.
#[derive(Debug, Clone, Default)]
pub struct PluginSource {
    pub files: Vec<Spanned<PathBuf>>,
    /// The compiler's flags for both C and C++.
    pub cflags: Vec<String>,
    pub fflags: Vec<String>,
    pub libs: Vec<String>,
}

/// The language of a source file. Each one's compiler can link the languages that sort before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    /// The language that a file's extension stands for. `.c` is C, but `.C` is C++.
    pub fn of(file: &Path) -> Option<Language> {
        let extension = file.extension()?.to_str()?;
        match extension.to_ascii_lowercase().as_str() {
            "c" if extension == "c" => Some(Language::C),
            "c" | "cc" | "cpp" | "cxx" | "c++" => Some(Language::Cxx),
            "f" | "for" | "f77" | "f90" | "f95" | "f03" | "f08" => Some(Language::Fortran),
            _ => None,
        }
    }
}
