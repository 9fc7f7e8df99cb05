//! Making the kit for one MPI: a copy of its family's kit, pointed at its library.

use std::collections::BTreeMap;
use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, OnceLock};

use miette::{Report, Result, bail, miette};

use super::files::{self, Files, MadeFor, Manifest, WORKER};
use super::find::Search;
use super::library::Library;
use super::{Compiler, Mpi, ask_worker, build, cache, elf, say};
use crate::files::hash;
use crate::model::LibraryInfo;
use crate::process::ask;
use crate::protocol::{Record, Request};

#[derive(Debug)]
pub struct Kit {
    pub folder: PathBuf,
    source: Source,
    library: OnceLock<LibraryInfo>,
    /// Where on the hosts the copies are of files that they could not see.
    pub sent: Mutex<BTreeMap<PathBuf, PathBuf>>,
}

/// Where a kit's files come from.
#[derive(Debug, Clone)]
pub(super) enum Source {
    Packaged,
    /// One build for all MPIs of the family.
    Family,
    /// A build for this MPI alone, and why it needs one.
    Own(String),
    /// From `prepare --out`.
    Folder(PathBuf),
}

impl fmt::Display for Source {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Source::Packaged => write!(out, "the packaged kit of its family"),
            Source::Family => write!(out, "the kit that is built once for its family"),
            Source::Own(reason) => write!(out, "a kit built for it alone, since {reason}"),
            Source::Folder(folder) => write!(out, "the kit in {}", folder.display()),
        }
    }
}

impl Source {
    pub fn for_library(library: &Library) -> Source {
        if !library.has_family_abi() {
            Source::Own(format!(
                "version {} may have another binary interface",
                library.release()
            ))
        } else if files::is_packaged() {
            Source::Packaged
        } else {
            Source::Family
        }
    }
}

/// A kit's place below the cache. It is good for one set of sources and one target.
fn place(name: &str, identity: &[&str]) -> PathBuf {
    let identity = hash(
        [&**build::SOURCES_HASH, build::TARGET]
            .iter()
            .chain(identity),
    );
    Path::new("kits").join(format!("{name}-{}", &identity[..16]))
}

/// What is recorded of a kit that is whole and may be run where it is.
fn ready(folder: &Path) -> Result<MadeFor> {
    let made_for = Manifest::check(folder)?
        .made_for
        .ok_or_else(|| miette!("it is for no MPI"))?;
    if !cache::is_executable(&folder.join(WORKER)) {
        bail!("{WORKER} may not be run");
    }
    Ok(made_for)
}

impl Kit {
    /// Chooses its folder: it is for one library, at one path and to the byte.
    pub(super) fn new(source: Source, library: &Library) -> Result<Kit> {
        let identity = [
            &*source.to_string(),
            &library.path.to_string_lossy(),
            &library.hash,
            &library.load_name(),
        ];
        let place = place(library.flavour.about().name, &identity);
        // These may be read-only.
        let existing = match &source {
            Source::Folder(folder) => Some(folder.clone()),
            _ => cache::usual_for_reading().map(|cache| cache.join(&place)),
        };
        let serves = |folder: &PathBuf| {
            ready(folder).is_ok_and(|made| library.path == Path::new(&made.library.path))
        };
        let folder = match existing.filter(serves) {
            Some(folder) => folder,
            None => cache::folder()?.join(place),
        };
        Ok(Kit {
            folder,
            source,
            library: OnceLock::new(),
            sent: Mutex::default(),
        })
    }

    pub fn worker(&self) -> PathBuf {
        self.folder.join(WORKER)
    }

    /// The library of one of the catalog's plugins.
    pub fn bundled(&self, plugin: &str) -> PathBuf {
        self.folder.join(files::plugin_name(plugin))
    }

    /// The path by which ranks know the worker or a plugin.
    pub fn on_hosts(&self, file: &Path) -> PathBuf {
        let sent = self.sent.lock().expect("nothing panics with the lock");
        sent.get(file).map_or(file, PathBuf::as_path).to_owned()
    }

    pub fn is_built(&self) -> bool {
        self.library.get().is_some() || ready(&self.folder).is_ok()
    }

    /// What is wrong with it, if it was made and has come to harm.
    pub fn damage(&self) -> Option<Report> {
        ready(&self.folder)
            .err()
            .filter(|_| files::is_kit(&self.folder))
    }

    /// Where it comes from, in words.
    pub fn source(&self) -> String {
        ready(&self.folder).map_or_else(|_| self.source.to_string(), |made| made.source)
    }
}

impl Mpi {
    /// Makes the kit, unless it is there and whole, and says which library it runs on.
    pub fn prepare(&self) -> Result<&LibraryInfo> {
        if let Some(library) = self.kit.library.get() {
            return Ok(library);
        }
        let is_brought = matches!(self.kit.source, Source::Folder(_));
        let library = match ready(&self.kit.folder) {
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

    /// The same, but none in place of making a kit.
    pub fn library(&self) -> Result<Option<&LibraryInfo>> {
        if self.kit.is_built() {
            self.prepare().map(Some)
        } else {
            Ok(None)
        }
    }

    /// A copy needs no compiler, and works wherever an MPI of the family is installed.
    pub fn copy_kit_to(&self, folder: &Path) -> Result<()> {
        let library = self.prepare()?.clone();
        let made_for = self.made_for(library, self.kit.source());
        files::write(folder, &files::read(&self.kit.folder)?)?;
        Manifest::write(folder, Some(made_for))
    }

    fn make_kit(&self) -> Result<LibraryInfo> {
        if let Some(fault) = &cache::chosen()?.detour {
            say(&format!(
                "the kit for {} goes into {}, not {fault}",
                self.name,
                cache::folder()?.display()
            ));
        }
        let mut source = self.kit.source.clone();
        let library = match (self.install(self.files_from(&source)?)?, &source) {
            (Ok(library), _) => library,
            (Err(misfit), Source::Packaged | Source::Family) => {
                source = Source::Own(format!("its family's does not fit: {misfit}"));
                self.install(self.files_from(&source)?)??
            }
            (Err(misfit), _) => return Err(misfit),
        };
        let library = self.describe(library)?;
        Manifest::write(
            &self.kit.folder,
            Some(self.made_for(library.clone(), source.to_string())),
        )?;
        Ok(library)
    }

    fn files_from(&self, source: &Source) -> Result<Files> {
        let (library, family) = (&self.found, self.flavour.about().family);
        let (place, purpose) = match source {
            Source::Packaged => return files::unpack(family),
            Source::Folder(folder) => return files::read(folder),
            Source::Family => (
                place(&format!("family-{}", files::family_name(family)), &[]),
                format!("the {family} family"),
            ),
            Source::Own(reason) => {
                let mpicc = self
                    .compiler
                    .as_ref()
                    .map(|compiler| compiler.mpicc.to_string_lossy());
                (
                    place("own", &[&library.hash, &mpicc.unwrap_or_default()]),
                    format!("{}, since {reason}", self.name),
                )
            }
        };
        let folder = cache::folder()?.join(place);
        if Manifest::check(&folder).is_err() {
            let compiler = if let Source::Family = source {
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

    /// This MPI's own, or else another's. One that lacks something is returned last, to say what it lacks.
    fn family_compiler(&self) -> Option<Compiler> {
        let family = self.flavour.about().family;
        let relatives = crate::mpi::ALL
            .iter()
            .filter(|flavour| flavour.about().family == family);
        let others = relatives.filter_map(|flavour| {
            Search::new(Some(*flavour), &self.env)
                .anywhere()
                .ok()?
                .compiler
        });
        let is_plain =
            |compiler: &Compiler| !compiler.interposes && compiler.library.has_family_abi();
        let mut compilers = self
            .compiler
            .clone()
            .into_iter()
            .chain(others)
            .filter(is_plain);
        compilers
            .find(|compiler| compiler.check().is_ok())
            .or_else(|| self.compiler.clone().filter(is_plain))
    }

    /// Writes the files, pointed at the library, and starts the worker. The inner error says how they do not fit it.
    fn install(&self, mut files: Files) -> Result<Result<LibraryInfo, Report>> {
        let path = &self.found.path;
        let library = std::fs::read(path).map_err(crate::files::cannot("read", path))?;
        let exports = elf::exports(&library);
        for (name, bytes) in &mut files {
            if let Some(symbol) = elf::mpi_imports(bytes).difference(&exports).next() {
                return Ok(Err(miette!(
                    "{name} needs {symbol}, which {} lacks",
                    path.display()
                )));
            }
            elf::point_at(
                bytes,
                &self.found.load_name(),
                &self.found.folder().to_string_lossy(),
            )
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

    /// Checks that the worker loaded the library that was found, and adds the launcher's parameters,
    /// which no rank knows.
    fn describe(&self, mut library: LibraryInfo) -> Result<LibraryInfo> {
        if self.found.path != Path::new(&library.path) {
            bail!(
                help = "take it out of LD_PRELOAD, or name it as `library` under [mpi.NAME]",
                "{} is {}, but its kit loads {}",
                self.name,
                self.found.path.display(),
                library.path
            );
        }
        let folder = self.found.prefix().unwrap_or(Path::new("/")).join("bin");
        let places = [folder.as_path()].into_iter().chain(self.mpiexec.parent());
        for tool in self.flavour.about().parameters.launcher_tools {
            let tool = places
                .clone()
                .map(|folder| folder.join(tool))
                .find(|tool| tool.exists());
            let listing =
                tool.and_then(|tool| ask(self.env.command(&tool).args(["--all", "--parsable"])));
            let name =
                |line: &str| Some(line.split_once(":param:")?.1.split(':').next()?.to_owned());
            library
                .variables
                .extend(listing.unwrap_or_default().lines().filter_map(name));
        }
        library.variables.sort();
        library.variables.dedup();
        Ok(library)
    }

    fn made_for(&self, library: LibraryInfo, source: String) -> MadeFor {
        MadeFor {
            mpiexec: self.mpiexec.clone(),
            library,
            environment: self.environment_hash(),
            source,
        }
    }

    /// Variables decide which of its components a library loads, and so which parameters it lists.
    fn environment_hash(&self) -> String {
        let preloaded = self.env.get("LD_PRELOAD").unwrap_or_default();
        // Without a home, Open MPI 5 does not start, and lists none.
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
