//! Kits: the worker and the bundled plugins, built against one MPI.
//!
//! Open MPI and MPICH are not binary compatible, and comparing them is a main use. So the command
//! links no MPI. It carries the kit's sources, and builds them for each MPI on first use.

mod build;
mod cache;
mod command;
mod compiler;
mod elf;
mod mpi;
mod parameters;
mod plugin;
pub mod prerequisites;
mod resolver;

use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::OnceLock;
use std::time::Duration;

use miette::{Result, bail, miette};
use serde::{Deserialize, Serialize};

pub use build::{SOURCES, report_builds};
pub use cache::folder as cache_folder;
pub use command::Ranks;
pub use compiler::Compiler;
pub use mpi::{Mpi, find_program};
pub use plugin::{Misfit, Plugin};
pub use resolver::{Kernel, Origin, Payload, Resolver};

use crate::files::cannot;
use crate::model::{CATALOG, LibraryInfo};
use crate::process::capture;
use crate::protocol::{Record, Request};
use crate::suite::Variable;

const WORKER: &str = "mpitrial-worker";
const MANIFEST: &str = "kit.json";

#[derive(Debug)]
pub struct Kit {
    pub folder: PathBuf,
    /// None for a kit that was built ahead of time.
    pub compiler: Option<Compiler>,
    library: OnceLock<LibraryInfo>,
}

/// `kit.json`. It is written last, so a kit that has one is whole.
#[derive(Debug, Clone, Serialize, Deserialize)]
struct Manifest {
    sources: String,
    target: String,
    flavour: String,
    major_version: u32,
    mpiexec: PathBuf,
    library: LibraryInfo,
}

impl Manifest {
    fn read(folder: &Path) -> Result<Manifest> {
        let path = folder.join(MANIFEST);
        let manifest: Manifest =
            serde_json::from_slice(&std::fs::read(&path).map_err(cannot("read", &path))?)
                .map_err(|error| miette!("{}: {error}", path.display()))?;
        if manifest.sources != *build::SOURCES_HASH {
            bail!("{} was built by another version of mpitrial", folder.display());
        }
        Ok(manifest)
    }
}

impl Kit {
    pub fn worker(&self) -> PathBuf {
        self.folder.join(WORKER)
    }

    /// The library of one of the [`CATALOG`]'s plugins.
    pub fn bundled(&self, plugin: &str) -> PathBuf {
        self.folder.join(format!("lib{plugin}.so"))
    }

    pub fn is_built(&self) -> bool {
        self.files().all(|file| file.exists())
    }

    fn files(&self) -> impl Iterator<Item = PathBuf> {
        CATALOG
            .iter()
            .map(|plugin| self.bundled(&plugin.name))
            .chain([self.worker(), self.folder.join(MANIFEST)])
    }

    /// A copy needs no compiler, and works wherever the same MPI is installed.
    pub fn copy_to(&self, folder: &Path) -> Result<()> {
        std::fs::create_dir_all(folder).map_err(cannot("create", folder))?;
        if folder.canonicalize().ok() == self.folder.canonicalize().ok() {
            return Ok(());
        }
        self.files()
            .try_for_each(|file| cache::install(&file, &folder.join(file.file_name().unwrap_or_default())))
    }
}

/// Has a worker answer a request that needs no launcher. The error says how it failed.
fn ask_worker<'a>(
    worker: &Path,
    request: &Request,
    env: impl Iterator<Item = &'a Variable>,
) -> Result<Record, String> {
    let mut command = Command::new(worker);
    command.args(request.to_args());
    command.envs(env.map(|variable| (variable.name.as_str(), &variable.value)));
    let answer = capture(&mut command, Duration::from_secs(30))
        .map_err(|error| format!("cannot start {}: {error}", worker.display()))?;
    match answer.stdout.lines().rev().find_map(Record::from_line) {
        Some(Ok(Record::Failed { reason })) => Err(reason),
        Some(Ok(record)) => Ok(record),
        Some(Err(error)) => Err(format!("the worker's answer cannot be read: {error}")),
        None => Err(format!("the worker {}\n{}", answer.ending.describe(), answer.stderr.tail(8))
            .trim_end()
            .to_owned()),
    }
}
