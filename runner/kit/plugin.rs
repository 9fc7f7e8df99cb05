//! Users' plugins: building one from its source, and asking one what it holds.
//!
//! A plugin is only ever loaded by a worker, so none can crash the runner.

use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::time::Duration;

use miette::{Result, bail, miette};

use super::{Mpi, ask_worker, cache, elf};
use crate::files::{cannot, hash, write_whole};
use crate::model::{Family, PluginInfo};
use crate::process::capture;
use crate::protocol::{Record, Request};
use crate::suite::{Language, PluginSource};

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

    /// Builds a library, unless the cache has it. `folder` is what flags' paths are relative to.
    pub fn compile(source: &PluginSource, folder: &Path, mpi: &Mpi) -> Result<PathBuf> {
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
        let scratch = tempfile::tempdir_in(&plugins).map_err(cannot("write in", &plugins))?;
        let run = |language: Language, args: &mut dyn Iterator<Item = &OsStr>| {
            let Some(wrapper) = compiler.wrapper(language) else {
                let name = if language == Language::Cxx { "mpicxx" } else { "mpifort" };
                bail!("the MPI {} has no {name} beside {}", mpi.name, compiler.mpicc.display());
            };
            let mut command = compiler.command(&wrapper);
            command.current_dir(folder).args(["-O2", "-fPIC", "-I"]).arg(&include).args(args);
            let outcome =
                capture(&mut command, Duration::from_secs(600)).map_err(cannot("start", &wrapper))?;
            if !outcome.ending.success() {
                bail!("{} {}:\n{}", wrapper.display(), outcome.ending.describe(), outcome.stderr.tail(30));
            }
            Ok(outcome.stdout)
        };
        let compile = |file: &Path, more: &[&OsStr]| {
            let flags = if language(file) == Language::Fortran { &source.fflags } else { &source.cflags };
            run(
                language(file),
                &mut flags.iter().map(OsStr::new).chain([file.as_os_str()]).chain(more.iter().copied()),
            )
        };

        // The preprocessed text covers every header that C and C++ include. Fortran has no such text, so it
        // is always compiled, and its objects stand for it.
        let mut inputs = vec![mpi.kit.folder.display().to_string()];
        let object = |index: usize| scratch.path().join(format!("{index}.o"));
        for (index, file) in source.files.iter().enumerate() {
            if language(file) == Language::Fortran {
                let is_gnu = run(Language::Fortran, &mut ["--version".as_ref()].into_iter())
                    .is_ok_and(|text| text.contains("GNU"));
                let (modules, object) = (if is_gnu { "-J" } else { "-module" }, object(index));
                compile(
                    file,
                    &[
                        "-c".as_ref(),
                        modules.as_ref(),
                        scratch.path().as_ref(),
                        "-o".as_ref(),
                        object.as_ref(),
                    ],
                )?;
                inputs.push(crate::files::hash_file(&object)?);
            } else {
                inputs.push(compile(file, &["-E".as_ref()])?);
            }
        }
        inputs.extend(source.cflags.iter().chain(&source.fflags).chain(&source.libs).cloned());
        inputs.extend(
            linked_files(&source.libs, folder).iter().filter_map(|file| crate::files::hash_file(file).ok()),
        );
        let stem = source.files[0].file_stem().unwrap_or_default().to_string_lossy();
        let library = plugins.join(format!("lib{stem}-{}.so", &hash(inputs)[..16]));
        if library.exists() {
            return Ok(library);
        }
        let mut words: Vec<PathBuf> = Vec::new();
        for (index, file) in source.files.iter().enumerate() {
            if language(file) != Language::Fortran && Language::of(file).is_some() {
                compile(file, &["-c".as_ref(), "-o".as_ref(), object(index).as_ref()])?;
            }
            words.push(if Language::of(file).is_some() { object(index) } else { file.value.clone() });
        }
        let linker = source.files.iter().map(|file| language(file)).max().unwrap_or(Language::C);
        let flags = if linker == Language::Fortran { &source.fflags } else { &source.cflags };
        words.extend(flags.iter().chain(&source.libs).map(PathBuf::from));
        if linker == Language::Fortran && source.files.iter().any(|file| language(file) == Language::Cxx) {
            words.push("-lstdc++".into());
        }
        let draft = scratch.path().join("plugin.so");
        words.extend(["-shared".into(), "-o".into(), draft.clone()]);
        run(linker, &mut words.iter().map(|word| word.as_os_str()))?;
        std::fs::rename(&draft, &library).map_err(cannot("write", &library))?;
        Ok(library)
    }
}

/// The C compiler knows what to do with other files, such as assembly.
fn language(file: &Path) -> Language {
    Language::of(file).unwrap_or(Language::C)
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
