//! Users' plugins: building one from its source, and asking one what it holds.
//!
//! A plugin is only ever loaded by a worker, so none can crash the runner.

mod compile;

use std::path::{Path, PathBuf};

use miette::{Result, bail, miette};

use super::worker::ask_worker;
use super::{Mpi, elf};
use crate::base::files::cannot;
use crate::model::protocol::{Record, Request};
use crate::model::{Family, PluginInfo};
use crate::site::tables::PluginSource;

/// A user's plugin that a worker has loaded and described.
#[derive(Debug, Clone)]
pub struct Plugin {
    pub path: PathBuf,
    pub info: PluginInfo,
}

/// A sound plugin that was built for another MPI.
#[derive(Debug, Clone, thiserror::Error, miette::Diagnostic)]
#[error(
    "{} was built for {family}{}, so it cannot run under {mpi}",
    path.display(),
    needs_note(needs.as_deref())
)]
#[diagnostic(help("build it with that MPI's mpicc; a suite can name one library for each MPI"))]
pub struct WrongFamily {
    pub path: PathBuf,
    pub family: Family,
    needs: Option<String>,
    mpi: String,
}

impl WrongFamily {
    fn new(path: PathBuf, family: Family, needs: Option<String>, mpi: &Mpi) -> WrongFamily {
        WrongFamily {
            path,
            family,
            needs,
            mpi: format!("{} ({})", mpi.name, mpi.flavour.about().family),
        }
    }
}

/// The part of a [`WrongFamily`]'s message that names the MPI library which the plugin needs.
fn needs_note(library: Option<&str>) -> String {
    match library {
        Some(name) => format!(" (it needs {name})"),
        None => String::new(),
    }
}

impl Plugin {
    /// Has a worker load the library and describe it. The inner error is for another MPI's plugin.
    pub fn open(path: &Path, mpi: &Mpi) -> Result<Result<Plugin, WrongFamily>> {
        let path = std::path::absolute(path).map_err(cannot("find", path))?;
        if path.exists() && !path.is_file() {
            bail!(
                "{} is not a shared library: it is not a file",
                path.display()
            );
        }
        let bytes = std::fs::read(&path).map_err(cannot("read the plugin", &path))?;
        let dynamic = elf::Dynamic::read(&bytes)
            .map_err(|fault| miette!("{} is not a shared library: {fault}", path.display()))?;
        let own_family = mpi.flavour.about().family;
        // A plugin for another family would load, and crash at its first call. The name of this
        // MPI's own library is no such sign, since the library itself has said what its family is.
        if let Some((name, family)) = elf::needed_mpi(&dynamic)
            && Some(&name) != mpi.shared_library.soname.as_ref()
            && family != own_family
        {
            return Ok(Err(WrongFamily::new(path, family, Some(name), mpi)));
        }
        mpi.prepare()?;
        let info = match ask_worker(mpi, &Request::Describe(path.clone())) {
            Ok(Record::Plugin(info)) => info,
            Ok(other) => bail!(
                "the worker answered {other:?} when asked about {}",
                path.display()
            ),
            Err(fault) if fault.to_string().contains(&*path.to_string_lossy()) => bail!("{fault}"),
            Err(fault) => bail!("while loading {}: {fault}", path.display()),
        };
        if let Some(family) = info.family
            && family != own_family
        {
            return Ok(Err(WrongFamily::new(path, family, None, mpi)));
        }
        Ok(Ok(Plugin { path, info }))
    }

    /// Builds a library, unless the cache has it intact. `folder` is what flags' paths are relative
    /// to.
    pub fn compile(source: &PluginSource, folder: &Path, mpi: &Mpi) -> Result<PathBuf> {
        compile::compile(source, folder, mpi)
    }
}
