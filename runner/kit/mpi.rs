//! Finding an MPI by the name that a suite gives it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use miette::{Result, bail, miette};

use super::{Compiler, Kit, Manifest, ask_worker, build};
use crate::model::{LibraryInfo, Unavailable};
use crate::mpi::{self, Flavour};
use crate::protocol::{Record, Request};
use crate::suite::{Extras, MpiTable, Spanned, Variable};

#[derive(Debug)]
pub struct Mpi {
    pub name: String,
    pub flavour: &'static dyn Flavour,
    pub major_version: u32,
    pub mpiexec: PathBuf,
    pub extras: Extras,
    pub kit: Kit,
}

/// Where a program that the suite names is. The error points at the name.
pub fn find_program(path: &Spanned<PathBuf>) -> Result<PathBuf> {
    which::which(&**path).map_err(|_| {
        path.span.error(
            format!("cannot find the program {}", path.display()),
            "check its path and that it is executable",
        )
    })
}

/// The first compiler of a built-in name. The error says what to install.
fn find_compiler(name: &str, env: &[Variable]) -> Result<Compiler, String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let (folders, files) = match mpi::named(name) {
        None => (Vec::new(), vec!["mpicc".to_owned()]),
        Some(flavour) => (flavour.usual_prefixes(), vec![format!("mpicc.{name}"), "mpicc".to_owned()]),
    };
    let install = mpi::named(name).unwrap_or(mpi::ALL[0]).about().how_to_install;
    let folders = std::env::split_paths(&path).chain(folders.iter().map(|prefix| prefix.join("bin")));
    let mut fault = None;
    for mpicc in folders
        .flat_map(|folder| files.iter().map(move |file| folder.join(file)))
        .filter(|file| file.is_file())
    {
        match Compiler::examine(&std::path::absolute(&mpicc).unwrap_or(mpicc), env.iter()) {
            Ok(compiler) if name == "default" || name == compiler.flavour.about().name => {
                return Ok(compiler);
            }
            Ok(_) => {}
            Err(error) if name == "default" => {
                return Err(format!("{error}; {install}"));
            }
            Err(error) => fault = fault.or(Some(error)),
        }
    }
    let lack = if name == "default" {
        "there is no mpicc on PATH".to_owned()
    } else {
        format!("{name} was not found")
    };
    Err(format!("{lack}{}; {install}", fault.map(|fault| format!(" ({fault})")).unwrap_or_default()))
}

/// The launcher that belongs to a compiler. Debian tells its MPIs apart by a suffix.
fn find_launcher(mpicc: &Path, on_path: bool) -> Option<PathBuf> {
    let suffix = mpicc.file_name()?.to_str()?.strip_prefix("mpicc").unwrap_or_default();
    ["mpiexec", "mpirun"].iter().find_map(|launcher| {
        let file = format!("{launcher}{suffix}");
        let by_name = which::which(&file).ok().filter(|_| on_path);
        by_name.or_else(|| which::which(mpicc.with_file_name(file)).ok())
    })
}

impl Mpi {
    /// The outer error is a mistake in the suite. The inner one says why this machine has no such MPI.
    pub fn find(name: &str, table: Option<&MpiTable>) -> Result<Result<Mpi, Unavailable>> {
        let MpiTable { mpicc, mpiexec, kit, extras } = table.cloned().unwrap_or_default();
        let env = extras.common_env();
        let mpiexec = mpiexec.as_ref().map(find_program).transpose()?;
        let compiler = mpicc.as_ref().map(|mpicc| {
            Compiler::examine(&find_program(mpicc)?, env.iter())
                .map_err(|fault| mpicc.span.error(fault, "name an MPI's C compiler"))
        });
        let compiler = compiler.transpose()?;
        let name = name.to_owned();

        if let Some(folder) = kit {
            let manifest = Manifest::read(&folder).map_err(|error| {
                folder.span.error(error.to_string(), "make a kit here with `mpitrial prepare --out DIR`")
            })?;
            let mpiexec = mpiexec.unwrap_or(manifest.mpiexec);
            let kit = Kit { folder: folder.value, compiler, library: OnceLock::new() };
            return Ok(Ok(Mpi {
                name,
                flavour: mpi::named(&manifest.flavour)
                    .ok_or_else(|| folder.span.error("this kit is for an unknown MPI", "make it again"))?,
                major_version: manifest.major_version,
                mpiexec,
                extras,
                kit,
            }));
        }

        let built_in = if mpi::named(&name).is_some() { name.as_str() } else { "default" };
        let compiler = match compiler.map_or_else(|| find_compiler(built_in, env), Ok) {
            Ok(compiler) => compiler,
            Err(lack) => return Ok(Err(Unavailable(lack))),
        };
        let on_path = mpicc.is_none() && (built_in == "default" || compiler.mpicc.extension().is_some());
        let Some(mpiexec) = mpiexec.or_else(|| find_launcher(&compiler.mpicc, on_path)) else {
            let install = compiler.flavour.about().how_to_install;
            return Ok(Err(Unavailable(format!(
                "{} has no mpiexec beside it; {install}",
                compiler.mpicc.display()
            ))));
        };
        let (flavour, major_version) = (compiler.flavour, compiler.major_version);
        let kit =
            Kit { folder: build::folder_for(&compiler)?, compiler: Some(compiler), library: OnceLock::new() };
        Ok(Ok(Mpi { name, flavour, major_version, mpiexec, extras, kit }))
    }

    /// What a suite may call it where it gives a value for each MPI.
    pub fn names(&self) -> [&str; 2] {
        [&self.name, self.flavour.about().name]
    }

    pub fn env(&self) -> impl Iterator<Item = &Variable> {
        self.extras.env(self.names())
    }

    /// Builds the kit, unless it is there, and says which library it runs on.
    pub fn prepare(&self) -> Result<&LibraryInfo> {
        if let Some(library) = self.kit.library.get() {
            return Ok(library);
        }
        let is_ours = self.kit.folder.starts_with(super::cache::folder().unwrap_or("/nowhere".into()));
        match &self.kit.compiler {
            _ if self.kit.is_built() => {}
            Some(compiler) if is_ours => build::build(self, compiler)?,
            _ => bail!(
                help = "make it again with `mpitrial prepare --out DIR`",
                "the kit {} lacks some of its files",
                self.kit.folder.display()
            ),
        }
        // A kit that was moved, or that the suite gives an environment, may load another library
        // than it was built against.
        let library = if is_ours && self.env().next().is_none() {
            Manifest::read(&self.kit.folder)?.library
        } else {
            self.ask_library()?
        };
        Ok(self.kit.library.get_or_init(|| library))
    }

    /// The same, but none in place of a build.
    pub fn library(&self) -> Result<Option<&LibraryInfo>> {
        if self.kit.is_built() { self.prepare().map(Some) } else { Ok(None) }
    }

    /// The SHA-256 of the library that it runs on.
    pub fn library_hash(&self) -> Result<String> {
        super::cache::hash_library(Path::new(&self.prepare()?.path))
    }

    pub(super) fn ask_library(&self) -> Result<LibraryInfo> {
        match ask_worker(&self.kit.worker(), &Request::Library, self.env()) {
            Ok(Record::Library(library)) => Ok(library),
            Ok(other) => bail!("the worker answered {other:?} when asked for its library"),
            Err(fault) => Err(miette!("the kit {} does not run here: {fault}", self.kit.folder.display())),
        }
    }
}
