//! Running a program's `build`, so that what the cache holds was made from the sources that its name says.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use miette::{Result, bail};

use super::LAST_USED;
use crate::files::{cannot, hash, write_whole};
use crate::kit::cache::{self, Seal};
use crate::kit::{Mpi, hash_library, say};
use crate::process::capture_build;
use crate::snapshot::Snapshot;
use crate::suite::{Span, Spanned};
use crate::text::secrets::{Scope, mask};

const TIMEOUT: Duration = Duration::from_secs(4 * 3600);
const MAX_ATTEMPTS: usize = 3;
const CHANGED_SOURCE_HELP: &str =
    "run it again once the sources are at rest, and keep what the build writes out of `inputs`";

/// What all builds of one program are made from.
#[derive(Debug, Default)]
pub struct Sources {
    /// Each file with its hash, as the run first saw it.
    hashes: BTreeMap<PathBuf, String>,
    /// One hash of them all.
    pub(super) digest: String,
    /// The folders that are inputs, or hold one. A build may write its intermediate files there.
    folders: Vec<PathBuf>,
    /// For each `{out}` that this run has verified: the hash of its content.
    verified: Mutex<BTreeMap<PathBuf, String>>,
}

impl Sources {
    /// `files` are those of `inputs`, with the ones in its folders.
    pub(super) fn new(inputs: &[Spanned<PathBuf>], files: &[PathBuf]) -> Result<Sources> {
        let mut sources = Sources::default();
        for file in files {
            sources.hashes.insert(file.clone(), hash_library(file)?);
        }
        sources.digest =
            hash(files.iter().map(|file| format!("{} {}", file.display(), sources.hashes[file])));
        for input in inputs {
            let folder = if input.is_dir() { Some(input.as_path()) } else { input.parent() };
            sources.folders.extend(folder.map(Path::to_owned));
        }
        Ok(sources)
    }

    /// `when` ends the error's sentence.
    fn check_unchanged(&self, when: &str) -> Result<()> {
        for (file, first_seen) in &self.hashes {
            if !hash_library(file).is_ok_and(|now| now == *first_seen) {
                bail!(help = CHANGED_SOURCE_HELP, "{} has changed {when}", file.display());
            }
        }
        Ok(())
    }

    /// All runs lock folders in the same order, so that no two wait for each other.
    fn lock(&self, suite_folder: &Path) -> Result<Vec<File>> {
        let mut folders = BTreeSet::new();
        for folder in self.folders.iter().map(PathBuf::as_path).chain([suite_folder]) {
            folders.insert(folder.canonicalize().map_err(cannot("find", folder))?);
        }
        let mut locks = Vec::new();
        for folder in folders {
            locks.extend(cache::lock_folder(&folder)?);
        }
        Ok(locks)
    }
}

/// One distinct build of a program.
#[derive(Debug, Clone)]
pub struct Build {
    /// For a shell, in the suite's folder.
    pub command: String,
    pub out: PathBuf,
    /// The values that tell it from the program's other builds under its MPI, like `params.opt=-O2`.
    pub name: String,
    pub span: Span,
    pub sources: Arc<Sources>,
}

impl Build {
    /// Runs the build, unless the cache has its result intact.
    pub fn ensure(&self, folder: &Path, mpi: &Mpi) -> Result<()> {
        let mut verified = self.sources.verified.lock().expect("nothing panics with the lock");
        if verified.contains_key(&self.out) {
            return Ok(());
        }
        let seal = self.find_or_build(folder, mpi).map_err(|error| self.span.cause(error, "this build"))?;
        self.note_as_last_used();
        verified.insert(self.out.clone(), seal.digest());
        Ok(())
    }

    /// The hash of its result, once [`Build::ensure`] has verified that.
    pub fn digest(&self) -> Option<String> {
        self.sources.verified.lock().expect("nothing panics with the lock").get(&self.out).cloned()
    }

    /// The folder in the cache that holds `{out}`.
    fn place(&self) -> &Path {
        self.out.parent().unwrap_or(&self.out)
    }

    fn seal_path(&self) -> PathBuf {
        self.place().with_extension("built")
    }

    fn intact_seal(&self) -> Option<Seal> {
        Seal::read(&self.seal_path()).filter(|seal| seal.matches(&self.out))
    }

    fn note_as_last_used(&self) {
        let note = self.place().with_file_name(LAST_USED);
        let name = self.place().file_name().unwrap_or_default().as_encoded_bytes();
        if !fs::read(&note).is_ok_and(|last| last == name) {
            // A cache that can only be read still serves.
            let _ = write_whole(&note, name);
        }
    }

    fn find_or_build(&self, folder: &Path, mpi: &Mpi) -> Result<Seal> {
        if let Some(seal) = self.intact_seal() {
            return Ok(seal);
        }
        let _locks = self.sources.lock(folder)?;
        // The run that held the locks may have made this very build.
        if let Some(seal) = self.intact_seal() {
            return Ok(seal);
        }
        if Seal::read(&self.seal_path()).is_some() {
            say(&format!("{} has changed in the cache, so it is built again", self.out.display()));
        }
        let _ = fs::remove_file(self.seal_path());
        self.build_from_steady_sources(folder, mpi)?;
        let seal = Seal::of(&self.out)?;
        seal.write(&self.seal_path())?;
        Ok(seal)
    }

    /// A source that was edited and restored meanwhile may have been compiled as edited, so the build is
    /// repeated. If the same files are rewritten each time, and stay the same, the build itself does that.
    fn build_from_steady_sources(&self, folder: &Path, mpi: &Mpi) -> Result<()> {
        let mut touched_before = Vec::new();
        for _ in 0..MAX_ATTEMPTS {
            let snapshot = Snapshot::of(self.sources.hashes.keys());
            self.sources.check_unchanged("since the run began")?;
            self.run_command(folder, mpi)?;
            self.sources.check_unchanged("during the build")?;
            let touched = snapshot.touched();
            if touched.is_empty() || touched == touched_before {
                return Ok(());
            }
            say(&format!("{} was written to during the build", touched[0].display()));
            touched_before = touched;
        }
        bail!(help = CHANGED_SOURCE_HELP, "the sources were written to during each of {MAX_ATTEMPTS} builds")
    }

    fn run_command(&self, folder: &Path, mpi: &Mpi) -> Result<()> {
        let place = self.place();
        if place.exists() {
            fs::remove_dir_all(place).map_err(cannot("empty", place))?;
        }
        fs::create_dir_all(place).map_err(cannot("create", place))?;
        say(&format!("building for {}: {}", mpi.name, self.command));
        let sh = Path::new("/bin/sh");
        let mut shell = match &mpi.compiler {
            Some(compiler) => compiler.command(sh),
            None => mpi.env.command(sh),
        };
        // Not every wrapper says where its library is. The linker uses this unless it is told so.
        if mpi.env.get("LD_RUN_PATH").is_none() {
            shell.env("LD_RUN_PATH", mpi.found.folder());
        }
        shell.args(["-c", &self.command]).current_dir(folder);
        let outcome = capture_build(&mut shell, TIMEOUT).map_err(cannot("start", sh))?;
        let log = place.with_extension("log");
        let printed = mask(&outcome.stdout, Scope::Text).into_owned() + &outcome.stderr.text();
        write_whole(&log, printed.as_bytes())?;
        if !outcome.ending.success() {
            let ending = outcome.ending.describe();
            let tail = outcome.stderr.tail(20);
            bail!("the build for {} {ending}:\n{tail}\nall of its output is in {}", mpi.name, log.display());
        }
        if !self.out.exists() {
            bail!("the build for {} did not write {{out}}, which is {}", mpi.name, self.out.display());
        }
        Ok(())
    }
}
