//! Running a program's `build`.
//!
//! Nobody can tell all that a shell command reads, so each new run builds again. Each result gets a
//! folder of its own in the cache, where it stays for the runs that began with it: running, resumed
//! or submitted ones.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard};
use std::time::Duration;

use miette::{Report, Result, bail};
use serde::{Deserialize, Serialize};

use super::sources::{Sources, changed_files};
use super::{describe_compiler, links};
use crate::base::files::{cannot, create_folders, write_whole};
use crate::base::process::capture_build;
use crate::base::text::escape::quote;
use crate::base::text::secrets::{Scope, mask};
use crate::base::text::source::Span;
use crate::site::kit::cache::Seal;
use crate::site::kit::{Mpi, say};

const TIMEOUT: Duration = Duration::from_secs(4 * 3600);
const SEAL_EXTENSION: &str = "built";

/// The results that this run uses for the builds of one program, by each build's `unbuilt_out`.
#[derive(Debug, Default)]
pub struct BuildResults {
    built: Mutex<BTreeMap<PathBuf, Built>>,
    /// Why each build that failed did so. A run goes on after that if its cells are known to fail.
    failures: Mutex<BTreeMap<PathBuf, String>>,
    /// Is held during a build, so that launches side by side do not each make the same one.
    building: Mutex<()>,
}

/// The result of one build.
#[derive(Debug, Clone)]
struct Built {
    out: PathBuf,
    digest: String,
    mpi: String,
    /// The [`Build::name`].
    name: String,
}

/// A note of a command's latest build, for a node that has no compiler.
#[derive(Serialize, Deserialize)]
struct LastBuild {
    digest: String,
    sources: BTreeMap<PathBuf, String>,
}

/// One distinct build of a program.
#[derive(Debug, Clone)]
pub struct Build {
    /// The shell command. It has `unbuilt_out` in place of `{out}`.
    pub command: String,
    /// Where the command runs: in the folder of the file that has it.
    pub folder: PathBuf,
    /// What `{out}` stands for until there is a result. The results' folders lie beside this path's
    /// folder.
    pub unbuilt_out: PathBuf,
    /// The MPI's compiler wrappers that the command names.
    pub wrappers: Vec<PathBuf>,
    /// The values that tell this build from the program's others under one MPI: `params.opt=-O2`.
    pub name: String,
    pub span: Span,
    pub sources: Arc<Sources>,
    pub results: Arc<BuildResults>,
}

impl Build {
    /// Runs the build, unless this run has a result of it, or has seen it fail.
    pub fn ensure(&self, mpi: &Mpi) -> Result<()> {
        if self.digest().is_some() {
            return Ok(());
        }
        let _building = self.results.building.lock();
        if self.digest().is_some() {
            return Ok(());
        }
        if let Some(failure) = self.failures().get(&self.unbuilt_out) {
            return Err(self.span.error(failure.clone(), "this build"));
        }
        let built = match self.result_for_lack_of_a_compiler(mpi) {
            Some(built) => built,
            None => self.build(mpi).map_err(|error| self.fail(error))?,
        };
        self.accept(built);
        Ok(())
    }

    /// Takes the result that a resumed or submitted run began with, if the cache has it intact.
    pub fn reuse(&self, digest: &str, mpi: &Mpi) {
        if self.digest().is_none()
            && let Some(built) = self.find_cached(digest, mpi)
        {
            self.accept(built);
        }
    }

    /// What `{out}` stands for.
    pub fn out(&self) -> PathBuf {
        match self.results().get(&self.unbuilt_out) {
            Some(built) => built.out.clone(),
            None => self.unbuilt_out.clone(),
        }
    }

    /// The hash of the build's result, once there is one.
    pub fn digest(&self) -> Option<String> {
        self.results()
            .get(&self.unbuilt_out)
            .map(|built| built.digest.clone())
    }

    fn results(&self) -> MutexGuard<'_, BTreeMap<PathBuf, Built>> {
        let built = self.results.built.lock();
        built.expect("nothing panics with the lock")
    }

    fn failures(&self) -> MutexGuard<'_, BTreeMap<PathBuf, String>> {
        let failures = self.results.failures.lock();
        failures.expect("nothing panics with the lock")
    }

    /// Records that the build failed, and makes the error point at its command.
    fn fail(&self, error: Report) -> Report {
        let error = self.span.cause(error, "this build");
        self.failures()
            .insert(self.unbuilt_out.clone(), error.to_string());
        error
    }

    /// Records a result, and warns if another build of the program gave the same one.
    fn accept(&self, built: Built) {
        let mut results = self.results();
        if let Some(twin) = results
            .values()
            .find(|other| other.digest == built.digest && other.mpi == built.mpi)
        {
            say(&format!(
                "warning: under {}, the builds for {} and for {} gave the very same program; if they should \
                 differ, have the build compile everything anew, as `make -B` does",
                built.mpi, twin.name, built.name
            ));
        }
        results.insert(self.unbuilt_out.clone(), built);
    }

    /// The folder in the cache that holds a folder and a seal for each result of this command.
    fn command_folder(&self) -> &Path {
        self.unbuilt_out
            .ancestors()
            .nth(2)
            .expect("the path lies in the cache")
    }

    /// The path of `{out}` within a result's folder.
    fn out_in(&self, place: &Path) -> PathBuf {
        place.join(self.unbuilt_out.file_name().unwrap_or_default())
    }

    fn last_build_path(&self) -> PathBuf {
        self.command_folder().join("last.json")
    }

    fn built(&self, out: PathBuf, digest: &str, mpi: &Mpi) -> Built {
        Built {
            out,
            digest: digest.to_owned(),
            mpi: mpi.name.clone(),
            name: self.name.clone(),
        }
    }

    /// Finds an intact result with this hash in the cache.
    fn find_cached(&self, digest: &str, mpi: &Mpi) -> Option<Built> {
        for entry in fs::read_dir(self.command_folder()).ok()?.flatten() {
            let path = entry.path();
            if path
                .extension()
                .is_none_or(|extension| extension != SEAL_EXTENSION)
            {
                continue;
            }
            let out = self.out_in(&path.with_extension(""));
            if Seal::read(&path).is_some_and(|seal| seal.digest() == digest && seal.matches(&out)) {
                return Some(self.built(out, digest, mpi));
            }
        }
        None
    }

    /// On a node without a compiler, returns what was last built elsewhere, unless a known source
    /// has changed since.
    fn result_for_lack_of_a_compiler(&self, mpi: &Mpi) -> Option<Built> {
        let note = fs::read(self.last_build_path()).ok()?;
        let last: LastBuild = serde_json::from_slice(&note).ok()?;
        let wrapper = self
            .wrappers
            .iter()
            .find(|wrapper| describe_compiler(wrapper, mpi).is_none())?;
        if !changed_files(&last.sources).is_empty() {
            return None;
        }
        let built = self.find_cached(&last.digest, mpi)?;
        say(&format!(
            "warning: {} has no compiler here, so the last build is measured; it lacks any later edit of a \
             file that is not in `inputs`",
            wrapper.display()
        ));
        Some(built)
    }

    /// Runs the build in a new folder of the cache, and seals its result.
    fn build(&self, mpi: &Mpi) -> Result<Built> {
        let _locks = self.sources.lock(&self.folder)?;
        let parent = self.command_folder();
        create_folders(parent).map_err(cannot("create", parent))?;
        let place = tempfile::Builder::new()
            .prefix("")
            .tempdir_in(parent)
            .map_err(cannot("write to", parent))?;
        self.sources
            .build_steadily(|| self.run_command(place.path(), mpi))?;
        links::replace_by_copies(place.path())?;
        let out = self.out_in(place.path());
        let seal = Seal::of(&out)?;
        let digest = seal.digest();

        // Most builds give what they gave before, and the cache keeps that only once.
        let built = match self.find_cached(&digest, mpi) {
            Some(earlier) if seal.matches(&earlier.out) => earlier,
            _ => {
                seal.write(&place.keep().with_extension(SEAL_EXTENSION))?;
                self.built(out, &digest, mpi)
            }
        };
        let last = LastBuild {
            digest,
            sources: self.sources.watched_hashes(),
        };
        // JSON cannot hold a name that is not UTF-8. Such a program must then be built wherever it
        // runs.
        let note = serde_json::to_vec(&last).unwrap_or_default();
        write_whole(&self.last_build_path(), &note)?;
        Ok(built)
    }

    /// Runs the command, with its `{out}` in `place`.
    fn run_command(&self, place: &Path, mpi: &Mpi) -> Result<()> {
        fs::remove_dir_all(place).map_err(cannot("empty", place))?;
        create_folders(place).map_err(cannot("create", place))?;
        let out = self.out_in(place);
        let command = self.command.replace(
            &quote(&self.unbuilt_out.to_string_lossy()),
            &quote(&out.to_string_lossy()),
        );
        say(&format!("building for {}: {command}", mpi.name));
        let sh = Path::new("/bin/sh");
        let mut shell = match &mpi.compiler {
            Some(compiler) => compiler.command(sh),
            None => mpi.env.command(sh),
        };
        // Not every wrapper records where its library is. The linker uses `LD_RUN_PATH` unless it
        // is given a run path.
        if mpi.env.get("LD_RUN_PATH").is_none() {
            shell.env("LD_RUN_PATH", mpi.shared_library.folder());
        }
        shell.envs(self.span.source.variables.for_shell());
        shell.args(["-c", &command]).current_dir(&self.folder);
        let outcome = capture_build(&mut shell, TIMEOUT).map_err(cannot("start", sh))?;
        let log = self.command_folder().join("build.log");
        let printed = mask(&outcome.stdout, Scope::Text).into_owned() + &outcome.stderr.text();
        write_whole(&log, printed.as_bytes())?;
        if !outcome.ending.success() {
            let ending = outcome.ending.describe();
            let tail = outcome.stderr.tail(20);
            bail!(
                "the build for {} {ending}:\n{tail}\nall of its output is in {}",
                mpi.name,
                log.display()
            );
        }
        if !out.exists() {
            bail!(
                "the build for {} did not write {{out}}, which is {}",
                mpi.name,
                out.display()
            );
        }
        Ok(())
    }
}
