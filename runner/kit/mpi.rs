//! Finding an MPI by the name that a suite gives it.

use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use miette::{Result, bail, miette};
use serde::{Deserialize, Serialize};

use super::{Compiler, Kit, Manifest, ask_worker, build, prerequisites};
use crate::model::{Family, LibraryInfo};
use crate::protocol::{Record, Request};
use crate::suite::{Extras, MpiTable, Spanned, Variable};

/// MPIs that take different options.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Flavour {
    OpenMpi,
    Mpich,
    Intel,
}

impl Flavour {
    /// As the key `mpi` spells it.
    pub fn name(self) -> &'static str {
        match self {
            Flavour::OpenMpi => "openmpi",
            Flavour::Mpich => "mpich",
            Flavour::Intel => "intel",
        }
    }

    pub fn family(self) -> Family {
        if self == Flavour::OpenMpi { Family::OpenMpi } else { Family::Mpich }
    }
}

#[derive(Debug)]
pub struct Mpi {
    pub name: String,
    pub flavour: Flavour,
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

/// Folders where distributions and vendors put an MPI that is not on `PATH`.
fn usual_folders(name: &str) -> Vec<PathBuf> {
    let intel = std::env::var_os("I_MPI_ROOT").unwrap_or("/opt/intel/oneapi/mpi/latest".into());
    let roots = match name {
        "intel" => vec![PathBuf::from(intel)],
        _ => ["/usr/lib64", "/usr/lib", "/usr/lib64/mpi/gcc", "/usr/local/mpi", "/opt"]
            .map(|root| Path::new(root).join(name))
            .into(),
    };
    roots.iter().map(|root| root.join("bin")).collect()
}

/// The first compiler of a built-in name. The error says what to install.
fn find_compiler(name: &str, env: &[Variable]) -> Result<Compiler, String> {
    let path = std::env::var_os("PATH").unwrap_or_default();
    let (folders, files) = match name {
        "default" => (Vec::new(), vec!["mpicc".to_owned()]),
        _ => (usual_folders(name), vec![format!("mpicc.{name}"), "mpicc".to_owned()]),
    };
    let folders = std::env::split_paths(&path).chain(folders);
    let mut fault = None;
    for mpicc in folders
        .flat_map(|folder| files.iter().map(move |file| folder.join(file)))
        .filter(|file| file.is_file())
    {
        match Compiler::examine(&std::path::absolute(&mpicc).unwrap_or(mpicc), env.iter()) {
            Ok(compiler) if name == "default" || name == compiler.flavour.name() => return Ok(compiler),
            Ok(_) => {}
            Err(error) if name == "default" => {
                return Err(format!("{error}; {}", prerequisites::install_mpi(name)));
            }
            Err(error) => fault = fault.or(Some(error)),
        }
    }
    let lack = if name == "default" {
        "there is no mpicc on PATH".to_owned()
    } else {
        format!("{name} was not found")
    };
    Err(format!(
        "{lack}{}; {}",
        fault.map(|fault| format!(" ({fault})")).unwrap_or_default(),
        prerequisites::install_mpi(name)
    ))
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
    pub fn find(name: &str, table: Option<&MpiTable>) -> Result<Result<Mpi, String>> {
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
                flavour: manifest.flavour,
                major_version: manifest.major_version,
                mpiexec,
                extras,
                kit,
            }));
        }

        let built_in =
            if crate::suite::BUILT_IN_MPIS.contains(&name.as_str()) { name.as_str() } else { "default" };
        let compiler = match compiler.map_or_else(|| find_compiler(built_in, env), Ok) {
            Ok(compiler) => compiler,
            Err(lack) => return Ok(Err(lack)),
        };
        let on_path = mpicc.is_none() && (built_in == "default" || compiler.mpicc.extension().is_some());
        let Some(mpiexec) = mpiexec.or_else(|| find_launcher(&compiler.mpicc, on_path)) else {
            let install = prerequisites::install_mpi(compiler.flavour.name());
            return Ok(Err(format!("{} has no mpiexec beside it; {install}", compiler.mpicc.display())));
        };
        let (flavour, major_version) = (compiler.flavour, compiler.major_version);
        let kit =
            Kit { folder: build::folder_for(&compiler)?, compiler: Some(compiler), library: OnceLock::new() };
        Ok(Ok(Mpi { name, flavour, major_version, mpiexec, extras, kit }))
    }

    /// What a suite may call it where it gives a value for each MPI.
    pub fn names(&self) -> [&str; 2] {
        [&self.name, self.flavour.name()]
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
        let library = match is_ours && self.env().next().is_none() {
            true => Manifest::read(&self.kit.folder)?.library,
            false => self.ask_library()?,
        };
        Ok(self.kit.library.get_or_init(|| library))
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
