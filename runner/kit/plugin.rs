//! Users' plugins: building one from its source, and asking one what it holds.
//!
//! A plugin is only ever loaded by a worker, so none can crash the runner.

mod compile;

use std::path::{Path, PathBuf};

use miette::{Result, bail, miette};

use super::{Mpi, ask_worker, elf};
use crate::files::cannot;
use crate::model::{Family, PluginInfo};
use crate::protocol::{Record, Request};
use crate::suite::PluginSource;

#[derive(Debug, Clone)]
pub struct Plugin {
    pub path: PathBuf,
    pub info: PluginInfo,
}

/// A sound plugin that was built for another MPI.
#[derive(Debug, Clone, thiserror::Error, miette::Diagnostic)]
#[error("{} was built for {family}{}, so it cannot run under {mpi}", path.display(), needs.as_ref().map(|name| format!(" (it needs {name})")).unwrap_or_default())]
#[diagnostic(help("build it with that MPI's mpicc; a suite can name one library for each MPI"))]
pub struct Misfit {
    pub path: PathBuf,
    pub family: Family,
    needs: Option<String>,
    mpi: String,
}

impl Plugin {
    pub fn open(path: &Path, mpi: &Mpi) -> Result<Result<Plugin, Misfit>> {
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
        // The library itself has said which family it is of, whatever its name suggests.
        let needed =
            elf::needed_mpi(&dynamic).filter(|(name, _)| Some(name) != mpi.found.soname.as_ref());
        let misfit = |family, needs| Misfit {
            path: path.clone(),
            family,
            needs,
            mpi: format!("{} ({})", mpi.name, mpi.flavour.about().family),
        };
        // Such a library would load, and crash at its first call.
        if let Some((name, family)) = needed
            .clone()
            .filter(|(_, family)| *family != mpi.flavour.about().family)
        {
            return Ok(Err(misfit(family, Some(name))));
        }
        mpi.prepare()?;
        let info = match ask_worker(mpi, &Request::Describe(path.clone())) {
            Ok(Record::Plugin(info)) => info,
            Ok(other) => bail!(
                "the worker answered {other:?} when asked about {}",
                path.display()
            ),
            Err(fault) if fault.contains(&*path.to_string_lossy()) => bail!("{fault}"),
            Err(fault) => bail!("while loading {}: {fault}", path.display()),
        };
        Ok(
            match info
                .family
                .filter(|family| *family != mpi.flavour.about().family)
            {
                Some(family) => Err(misfit(family, None)),
                None => Ok(Plugin { path, info }),
            },
        )
    }

    /// Builds a library, unless the cache has it intact. `folder` is what flags' paths are relative to.
    pub fn compile(source: &PluginSource, folder: &Path, mpi: &Mpi) -> Result<PathBuf> {
        compile::compile(source, folder, mpi)
    }
}
