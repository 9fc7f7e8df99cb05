//! The exact command that launches a cell.

use std::path::{Path, PathBuf};
use std::process::Command;

use super::Site;
use super::flags::Options;
use super::launcher::{self, Placement};
use crate::kit::{Flavour, Mpi};
use crate::suite::{Extras, LaunchTable, Launcher};

/// Variables that change what an MPI does, by how their names start.
const RELEVANT: [&str; 19] = [
    "OMPI_",
    "PRTE_MCA_",
    "PMIX_MCA_",
    "OPAL_",
    "MPIR_",
    "MPICH_",
    "HYDRA_",
    "I_MPI_",
    "MV2_",
    "UCX_",
    "FI_",
    "PSM",
    "HCOLL_",
    "HWLOC_",
    "OMP_",
    "MALLOC_",
    "GLIBC_TUNABLES",
    "LD_LIBRARY_PATH",
    "LD_PRELOAD",
];

/// The runner's own variables that bear on a result.
pub fn relevant_env() -> impl Iterator<Item = (String, String)> {
    let all = std::env::vars_os()
        .map(|(name, value)| (name.to_string_lossy().into_owned(), value.to_string_lossy().into_owned()));
    all.filter(|(name, _)| RELEVANT.iter().any(|start| name.starts_with(start)))
}

#[derive(Debug, Clone)]
pub struct Invocation {
    env: Vec<Assignment>,
    pub program: PathBuf,
    pub args: Vec<String>,
}

#[derive(Debug, Clone)]
struct Assignment {
    name: String,
    value: String,
    secret: bool,
}

impl Invocation {
    pub fn new(program: &Path) -> Invocation {
        Invocation { env: Vec::new(), program: program.to_owned(), args: Vec::new() }
    }

    /// A launcher with all of its options; what it is to start comes after.
    /// An option that the suite sets replaces ours, and the evidence then shows whether the label held.
    pub fn launcher<'a>(
        mpi: &'a Mpi,
        launch: &'a LaunchTable,
        site: &Site,
        placement: &Placement<'_>,
        options: &Options,
        own: impl Iterator<Item = &'a Extras>,
    ) -> Invocation {
        let mut command = launcher::start(mpi, launch, site, placement);
        let extras: Vec<&Extras> = [&launch.extras, &mpi.extras].into_iter().chain(own).collect();
        let user_args: Vec<&str> =
            extras.iter().flat_map(|extras| extras.args(mpi.names())).map(|arg| arg.as_str()).collect();
        let user_env = || extras.iter().flat_map(|extras| extras.env(mpi.names()));
        let is_orte = mpi.flavour == Flavour::OpenMpi && launch.launcher == Launcher::Mpiexec;

        let for_launcher = command.env.len();
        for (name, value) in &options.mca {
            let variable = format!("OMPI_MCA_{name}");
            if user_args.windows(2).any(|pair| pair[0].ends_with("mca") && pair[1] == *name)
                || user_env().any(|set| *set.name == variable)
            {
                continue;
            } else if is_orte {
                command.args(["--mca", name, value]);
            } else {
                command.set(&variable, value);
            }
        }
        for (name, value) in &options.env {
            command.set(name, value);
        }
        for variable in user_env() {
            command.assign(Assignment {
                name: variable.name.to_string(),
                value: variable.value.clone(),
                secret: variable.secret,
            });
        }
        // The other launchers pass the whole environment on; this one only what it is told to.
        if is_orte {
            let inherited = (!site.is_local()).then(relevant_env).into_iter().flatten().map(|(name, _)| name);
            let mut names: Vec<String> =
                command.env[for_launcher..].iter().map(|set| set.name.clone()).chain(inherited).collect();
            names.sort();
            names.dedup();
            command
                .args(names.iter().filter(|name| !name.starts_with("OMPI_")).flat_map(|name| ["-x", name]));
        }
        command.args(user_args);
        command
    }

    pub fn args<S: Into<String>>(&mut self, args: impl IntoIterator<Item = S>) -> &mut Invocation {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Invocation {
        self.assign(Assignment { name: name.to_owned(), value: value.to_owned(), secret: false });
        self
    }

    fn assign(&mut self, assignment: Assignment) {
        match self.env.iter_mut().find(|known| known.name == assignment.name) {
            Some(known) => *known = assignment,
            None => self.env.push(assignment),
        }
    }

    /// Whether it, or the runner's own environment, has a say on an MCA parameter.
    pub fn mentions(&self, variable: &str) -> bool {
        let parameter = variable.split_once("_MCA_").map_or(variable, |(_, parameter)| parameter);
        self.env.iter().any(|set| set.name == variable)
            || self.args.iter().any(|arg| arg == parameter)
            || std::env::var_os(variable).is_some()
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).envs(self.env.iter().map(|set| (&set.name, &set.value)));
        command
    }

    /// As a POSIX shell takes it. A secret is left to the shell's own environment.
    pub fn shell(&self) -> String {
        let env = self.env.iter().map(|Assignment { name, value, secret }| match secret {
            true => format!("{name}=\"${name}\""),
            false => format!("{name}={}", quote(value)),
        });
        let words = [self.program.to_string_lossy().as_ref()]
            .into_iter()
            .chain(self.args.iter().map(String::as_str))
            .map(quote)
            .collect::<Vec<_>>();
        env.chain(words).collect::<Vec<_>>().join(" ")
    }
}

/// One word for a POSIX shell. Lists such as `self,tcp` stay bare, which `shlex` would quote.
pub fn quote(word: &str) -> String {
    let is_plain =
        !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "_-+=.,:/@%".contains(c));
    if is_plain { word.to_owned() } else { format!("'{}'", word.replace('\'', r"'\''")) }
}
