//! Making the kit for one MPI: a copy of its family's kit, pointed at its library.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use miette::{Report, Result, bail, miette};

use super::files::{self, Files, MadeFor, Manifest, WORKER};
use super::find::Search;
use super::library::Library;
use super::worker::ask_worker;
use super::{Compiler, Mpi, build, cache, elf, say};
use crate::base::files::hash;
use crate::base::process::ask;
use crate::model::LibraryInfo;
use crate::model::protocol::{Record, Request};
use crate::site::mpi::abi;

/// The worker and the bundled plugins for one MPI library. They may not have been made yet.
#[derive(Debug)]
pub struct Kit {
    pub folder: PathBuf,
    source: KitSource,
    /// What the worker says of its library, once the kit is prepared.
    library: OnceLock<LibraryInfo>,
    /// For each file that the hosts could not see, the path of its copy on them.
    pub sent: Mutex<BTreeMap<PathBuf, PathBuf>>,
}

/// Where a kit's files come from.
#[derive(Debug, Clone)]
pub(super) enum KitSource {
    /// The kit that the packaged command carries for the family.
    Packaged,
    /// One build for all MPIs of the family.
    Family,
    /// A build for this MPI alone, and why it needs one.
    Own(String),
    /// A folder that `prepare --out` wrote.
    Folder(PathBuf),
}

impl fmt::Display for KitSource {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            KitSource::Packaged => write!(out, "the packaged kit of its family"),
            KitSource::Family => write!(out, "the kit that is built once for its family"),
            KitSource::Own(reason) => write!(out, "a kit built for it alone, since {reason}"),
            KitSource::Folder(folder) => write!(out, "the kit in {}", folder.display()),
        }
    }
}

impl KitSource {
    /// Chooses the source for a library whose table asks for nothing special.
    pub fn for_library(library: &Library) -> KitSource {
        if !library.has_family_abi() {
            KitSource::Own(format!(
                "version {} may have another binary interface",
                library.release()
            ))
        } else if files::is_packaged() {
            KitSource::Packaged
        } else {
            KitSource::Family
        }
    }
}

/// A kit's path within the cache. It is valid for one set of sources and one target.
fn place(name: &str, identity: &[&str]) -> PathBuf {
    let mut parts = vec![build::SOURCES_HASH.as_str(), build::TARGET];
    parts.extend(identity);
    let digest = hash(parts);
    Path::new("kits").join(format!("{name}-{}", &digest[..16]))
}

/// Checks that a kit is whole and may be run where it is, and returns which MPI it is for.
fn check_ready(folder: &Path) -> Result<MadeFor> {
    let made_for = Manifest::check(folder)?
        .made_for
        .ok_or_else(|| miette!("it is for no MPI"))?;
    if !cache::is_executable(&folder.join(WORKER)) {
        bail!("{WORKER} may not be run");
    }
    Ok(made_for)
}

fn is_ready_for(folder: &Path, library: &Library) -> bool {
    check_ready(folder).is_ok_and(|made| library.path == Path::new(&made.library.path))
}

impl Kit {
    /// Chooses the kit's folder. A kit serves one library, with one path and one content.
    pub(super) fn new(source: KitSource, library: &Library) -> Result<Kit> {
        let identity = [
            &*source.to_string(),
            &library.path.to_string_lossy(),
            &library.hash,
            &library.load_name(),
        ];
        let place = place(library.flavour.about().name, &identity);
        // An existing kit is used where it is, even if that folder is read-only.
        let existing = match &source {
            KitSource::Folder(folder) => Some(folder.clone()),
            _ => cache::usual_for_reading().map(|cache| cache.join(&place)),
        };
        let folder = match existing {
            Some(folder) if is_ready_for(&folder, library) => folder,
            _ => cache::folder()?.join(place),
        };
        Ok(Kit {
            folder,
            source,
            library: OnceLock::new(),
            sent: Mutex::default(),
        })
    }

    /// A kit whose folder does not exist.
    #[cfg(test)]
    pub(super) fn unmade() -> Kit {
        Kit {
            folder: "/nowhere/kit".into(),
            source: KitSource::Family,
            library: OnceLock::new(),
            sent: Mutex::default(),
        }
    }

    /// The path of the worker's program.
    pub fn worker(&self) -> PathBuf {
        self.folder.join(WORKER)
    }

    /// The library of one of the catalog's plugins.
    pub fn bundled_library(&self, plugin: &str) -> PathBuf {
        self.folder.join(files::plugin_name(plugin))
    }

    /// The path by which ranks know the worker or a plugin.
    pub fn path_on_hosts(&self, file: &Path) -> PathBuf {
        let sent = self.sent.lock().expect("nothing panics with the lock");
        sent.get(file).map_or(file, PathBuf::as_path).to_owned()
    }

    /// Whether the kit can be used without making it first.
    pub fn is_built(&self) -> bool {
        self.library.get().is_some() || check_ready(&self.folder).is_ok()
    }

    /// Says what is wrong with a kit that was once finished and has been damaged since.
    pub fn damage(&self) -> Option<Report> {
        match check_ready(&self.folder) {
            Err(fault) if files::is_kit(&self.folder) => Some(fault),
            _ => None,
        }
    }

    /// Says in words where the kit comes from.
    pub fn source(&self) -> String {
        match check_ready(&self.folder) {
            Ok(made) => made.source,
            Err(_) => self.source.to_string(),
        }
    }
}

impl Mpi {
    /// Makes the kit, unless it is there and whole, and says which library it runs on.
    pub fn prepare(&self) -> Result<&LibraryInfo> {
        if let Some(library) = self.kit.library.get() {
            return Ok(library);
        }
        let is_brought = matches!(self.kit.source, KitSource::Folder(_));
        let library = match check_ready(&self.kit.folder) {
            Ok(made) if !is_brought && made.environment == self.environment_hash() => made.library,
            Ok(_) => self.describe(self.ask_library()?)?,
            Err(_) => {
                if let Some(fault) = self.kit.damage() {
                    say(&format!(
                        "the kit for {} is damaged, and is made again: {fault}",
                        self.name
                    ));
                }
                self.make_kit()?
            }
        };
        Ok(self.kit.library.get_or_init(|| library))
    }

    /// Like [`Mpi::prepare`], but returns `None` instead of making a kit.
    pub fn library(&self) -> Result<Option<&LibraryInfo>> {
        if self.kit.is_built() {
            self.prepare().map(Some)
        } else {
            Ok(None)
        }
    }

    /// Copies the kit. The copy needs no compiler, and works wherever an MPI of the family is
    /// installed.
    pub fn copy_kit_to(&self, folder: &Path) -> Result<()> {
        let library = self.prepare()?.clone();
        let made_for = self.made_for(library, self.kit.source());
        files::write(folder, &files::read(&self.kit.folder)?)?;
        Manifest::write(folder, Some(made_for))
    }

    /// Writes the kit. If the family's kit does not fit the library, one is built for the library
    /// alone.
    fn make_kit(&self) -> Result<LibraryInfo> {
        if let Some(fault) = &cache::chosen()?.detour {
            say(&format!(
                "the kit for {} goes into {}, not {fault}",
                self.name,
                cache::folder()?.display()
            ));
        }
        let mut source = self.kit.source.clone();
        let mut installed = self.install(self.files_from(&source)?)?;
        if let Err(misfit) = &installed
            && matches!(source, KitSource::Packaged | KitSource::Family)
        {
            source = KitSource::Own(format!("its family's does not fit: {misfit}"));
            installed = self.install(self.files_from(&source)?)?;
        }
        let library = self.describe(installed?)?;
        let made_for = self.made_for(library.clone(), source.to_string());
        Manifest::write(&self.kit.folder, Some(made_for))?;
        Ok(library)
    }

    /// Gets a kit's files from their source, and builds them first if need be.
    fn files_from(&self, source: &KitSource) -> Result<Files> {
        let family = self.flavour.about().family;
        let (place, purpose) = match source {
            KitSource::Packaged => return files::unpack(family),
            KitSource::Folder(folder) => return files::read(folder),
            KitSource::Family => {
                let name = format!("family-{}", abi::of(family).folder_name);
                (place(&name, &[]), format!("the {family} family"))
            }
            KitSource::Own(reason) => {
                let mpicc = match &self.compiler {
                    Some(compiler) => compiler.mpicc.to_string_lossy(),
                    None => "".into(),
                };
                let purpose = format!("{}, since {reason}", self.name);
                (place("own", &[&self.shared_library.hash, &mpicc]), purpose)
            }
        };
        let folder = cache::folder()?.join(place);
        if Manifest::check(&folder).is_err() {
            let compiler = if let KitSource::Family = source {
                self.family_compiler()
            } else {
                self.compiler.clone()
            };
            let Some(compiler) = compiler else {
                bail!(
                    help = self.flavour.about().how_to_install,
                    "cannot build the kit for {purpose}: there is no mpicc for it"
                );
            };
            build::build(&compiler, &folder, &purpose)?;
        }
        files::read(&folder)
    }

    /// Chooses the compiler for the family's kit: this MPI's own compiler, or else that of a relative.
    ///
    /// If none works, this MPI's own is returned anyway, so that the build says what it lacks.
    fn family_compiler(&self) -> Option<Compiler> {
        let own = self.compiler.clone().filter(suits_family_kit);
        if let Some(compiler) = &own
            && compiler.check().is_ok()
        {
            return own;
        }
        let family = self.flavour.about().family;
        for &flavour in crate::site::mpi::ALL {
            if flavour.about().family == family
                && let Ok(relative) = Search::new(Some(flavour), &self.env).anywhere()
                && let Some(compiler) = relative.compiler
                && suits_family_kit(&compiler)
                && compiler.check().is_ok()
            {
                return Some(compiler);
            }
        }
        own
    }

    /// Writes the files, pointed at the library, and starts the worker. The inner error says how
    /// the files do not fit the library.
    fn install(&self, mut files: Files) -> Result<Result<LibraryInfo, Report>> {
        let path = &self.shared_library.path;
        let library = std::fs::read(path).map_err(crate::base::files::cannot("read", path))?;
        let exports = elf::exports(&library);
        for (name, bytes) in &mut files {
            if let Some(symbol) = elf::mpi_imports(bytes).difference(&exports).next() {
                return Ok(Err(miette!(
                    "{name} needs {symbol}, which {} lacks",
                    path.display()
                )));
            }
            let folder = self.shared_library.folder().to_string_lossy();
            elf::point_at(bytes, &self.shared_library.load_name(), &folder)
                .map_err(|fault| miette!("cannot point {name} at {}: {fault}", path.display()))?;
        }
        files::write(&self.kit.folder, &files)?;
        Ok(self.ask_library())
    }

    fn ask_library(&self) -> Result<LibraryInfo> {
        match ask_worker(self, &Request::Library) {
            Ok(Record::Library(library)) => Ok(library),
            Ok(other) => bail!("the worker answered {other:?} when asked for its library"),
            Err(fault) => bail!(
                "the kit {} does not run here: {fault}",
                self.kit.folder.display()
            ),
        }
    }

    /// Checks that the worker loaded the library that was found, and adds the launcher's
    /// parameters, which no rank knows.
    fn describe(&self, mut library: LibraryInfo) -> Result<LibraryInfo> {
        if self.shared_library.path != Path::new(&library.path) {
            bail!(
                help = "take it out of LD_PRELOAD, or name it as `library` under [mpi.NAME]",
                "{} is {}, but its kit loads {}",
                self.name,
                self.shared_library.path.display(),
                library.path
            );
        }
        for tool in self.flavour.about().parameters.launcher_tools {
            let listing = self.list_launcher_parameters(tool).unwrap_or_default();
            library
                .variables
                .extend(listing.lines().filter_map(parameter_name));
        }
        library.variables.sort();
        library.variables.dedup();
        Ok(library)
    }

    /// Runs a tool like `ompi_info`, from the library's prefix or else from beside the launcher.
    fn list_launcher_parameters(&self, tool: &str) -> Option<String> {
        let bin = self
            .shared_library
            .prefix()
            .unwrap_or(Path::new("/"))
            .join("bin");
        let mut program = bin.join(tool);
        if !program.exists() {
            program = self.mpiexec.parent()?.join(tool);
        }
        if !program.exists() {
            return None;
        }
        ask(self.env.command(&program).args(["--all", "--parsable"]))
    }

    fn made_for(&self, library: LibraryInfo, source: String) -> MadeFor {
        MadeFor {
            mpiexec: self.mpiexec.clone(),
            library,
            environment: self.environment_hash(),
            source,
        }
    }

    /// Hashes the variables that decide which components a library loads, and so which parameters
    /// it lists.
    fn environment_hash(&self) -> String {
        let preloaded = self.env.get("LD_PRELOAD").unwrap_or_default();
        // Without a home folder, Open MPI 5 does not start, and so lists no parameters.
        let home = if self.env.get("HOME").is_some() {
            ""
        } else {
            "no home"
        };
        hash(
            self.env
                .changes()
                .flat_map(|(name, value)| [name, value])
                .chain([&*preloaded.to_string_lossy(), home]),
        )
    }
}

/// Whether what a compiler builds can serve every MPI of its family.
fn suits_family_kit(compiler: &Compiler) -> bool {
    !compiler.interposes && compiler.library.has_family_abi()
}

/// Extracts the name from a line like `mca:plm:base:param:NAME:value:...`.
fn parameter_name(line: &str) -> Option<String> {
    let (_, rest) = line.split_once(":param:")?;
    let name = rest.split(':').next()?;
    Some(name.to_owned())
}
