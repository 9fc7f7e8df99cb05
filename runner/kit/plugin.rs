//! Users' plugins: building one from C, and asking one what it holds.
//!
//! A plugin is only ever loaded by a worker, so none can crash the runner.

use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{Result, bail, miette};

use super::{Mpi, ask_worker, cache, elf};
use crate::files::{cannot, hash, write_whole};
use crate::model::{Family, PluginInfo};
use crate::process::capture;
use crate::protocol::{Record, Request};
use crate::suite::CSource;

const HEADER: &str = include_str!("../../plugins/include/mpitrial.h");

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
            bail!("{} is not a shared library: it is not a file", path.display());
        }
        let bytes = std::fs::read(&path).map_err(cannot("read the plugin", &path))?;
        let dynamic = elf::Dynamic::read(&bytes)
            .map_err(|fault| miette!("{} is not a shared library: {fault}", path.display()))?;
        // The library itself has said which family it is of, whatever its name suggests.
        let needed = elf::needed_mpi(&dynamic).filter(|(name, _)| Some(name) != mpi.found.soname.as_ref());
        let misfit = |family, needs| Misfit {
            path: path.clone(),
            family,
            needs,
            mpi: format!("{} ({})", mpi.name, mpi.flavour.about().family),
        };
        // Such a library would load, and crash at its first call.
        if let Some((name, family)) =
            needed.clone().filter(|(_, family)| *family != mpi.flavour.about().family)
        {
            return Ok(Err(misfit(family, Some(name))));
        }
        mpi.prepare()?;
        let info = match ask_worker(mpi, &Request::Describe(path.clone())) {
            Ok(Record::Plugin(info)) => info,
            Ok(other) => bail!("the worker answered {other:?} when asked about {}", path.display()),
            Err(fault) if fault.contains(&*path.to_string_lossy()) => bail!("{fault}"),
            Err(fault) => bail!("while loading {}: {fault}", path.display()),
        };
        Ok(match info.family.filter(|family| *family != mpi.flavour.about().family) {
            Some(family) => Err(misfit(family, None)),
            None => Ok(Plugin { path, info }),
        })
    }

    /// Builds a library from C, unless the cache has it. `folder` is what flags' paths are relative to.
    pub fn compile(source: &CSource, folder: &Path, mpi: &Mpi) -> Result<PathBuf> {
        let Some(compiler) = &mpi.compiler else {
            bail!(
                help = "give its table an `mpicc`, or give the plugin a `library`",
                "the MPI {} has no mpicc",
                mpi.name
            );
        };
        compiler.check().map_err(|lack| miette!("{lack}"))?;
        let plugins = cache::folder()?.join("plugins");
        let include = plugins.join(format!("include-{}", &hash([HEADER])[..16]));
        if !include.join("mpitrial.h").exists() {
            write_whole(&include.join("mpitrial.h"), HEADER.as_bytes())?;
        }
        if let Some(file) = source.files.iter().find(|file| !file.is_file()) {
            bail!("there is no file {}", file.display());
        }
        let mpicc = |last: &[String]| {
            let mut command = compiler.command(&compiler.mpicc);
            command.current_dir(folder).args(["-O2", "-fPIC", "-I"]).arg(&include);
            command.args(&source.cflags).args(source.files.iter().map(|file| &file.value)).args(last);
            let outcome =
                capture(&mut command, Duration::from_secs(600)).map_err(cannot("start", &compiler.mpicc))?;
            if !outcome.ending.success() {
                bail!(
                    "{} {}:\n{}",
                    compiler.mpicc.display(),
                    outcome.ending.describe(),
                    outcome.stderr.tail(30)
                );
            }
            Ok(outcome.stdout)
        };

        // The preprocessed text covers every header that the sources include.
        let mut inputs = vec![mpicc(&["-E".to_owned()])?, mpi.kit.folder.display().to_string()];
        inputs.extend(source.cflags.iter().chain(&source.libs).cloned());
        inputs.extend(
            linked_files(&source.libs, folder).iter().filter_map(|file| crate::files::hash_file(file).ok()),
        );
        let stem = source.files[0].file_stem().unwrap_or_default().to_string_lossy();
        let library = plugins.join(format!("lib{stem}-{}.so", &hash(inputs)[..16]));
        if !library.exists() {
            let draft = library.with_extension(format!("{}.tmp", std::process::id()));
            let output = ["-shared".to_owned(), "-o".to_owned(), draft.display().to_string()];
            mpicc(&[&source.libs[..], &output].concat())?;
            std::fs::rename(&draft, &library).map_err(cannot("write", &library))?;
        }
        Ok(library)
    }
}

/// The archives and objects that these flags may copy into a library.
fn linked_files(flags: &[String], folder: &Path) -> Vec<PathBuf> {
    let after = |prefix| flags.iter().filter_map(move |flag| flag.strip_prefix(prefix));
    let archives = after("-L")
        .flat_map(|place| after("-l").map(move |name| Path::new(place).join(format!("lib{name}.a"))));
    archives
        .chain(flags.iter().map(PathBuf::from))
        .map(|file| folder.join(file))
        .filter(|file| file.is_file())
        .collect()
}
