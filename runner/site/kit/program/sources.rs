//! The files that a program is known to be built from. All builds of one run must see the same
//! content.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard};

use miette::{Result, bail};

use crate::base::files::cannot;
use crate::base::snapshot::Snapshot;
use crate::base::text::source::Spanned;
use crate::site::kit::{cache, hash_library, say};

const MAX_ATTEMPTS: usize = 3;
const CHANGED_SOURCE_HELP: &str =
    "run it again once the sources are at rest, and keep what the build writes out of `inputs`";

/// Files that were taken for sources, until a build proved to write them. Programs may share a
/// folder, so the set is one for all of them.
static GENERATED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn generated() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    GENERATED.lock().expect("nothing panics with the lock")
}

/// Whether a build has proved to write this file.
pub fn is_generated(file: &Path) -> bool {
    generated().contains(file)
}

/// The files and folders that a program's builds read.
#[derive(Debug, Default)]
pub struct Sources {
    /// Each file with its hash, as the run first saw it.
    hashes: BTreeMap<PathBuf, String>,
    /// What the user has listed by name in `inputs`. No build may change such a file.
    listed: BTreeSet<PathBuf>,
    /// The folders that are inputs, or hold one. A build may write its intermediate files there.
    folders: Vec<PathBuf>,
}

impl Sources {
    /// Hashes `files`, which are those of `inputs`, including the ones inside folders. `unlisted`
    /// are the inputs that only the build's command names.
    pub fn new(
        inputs: &[Spanned<PathBuf>],
        unlisted: &[PathBuf],
        files: &[PathBuf],
    ) -> Result<Sources> {
        let mut sources = Sources::default();
        for file in files {
            sources.hashes.insert(file.clone(), hash_library(file)?);
        }
        for input in inputs {
            let folder = if input.is_dir() {
                Some(input.as_path())
            } else {
                input.parent()
            };
            sources.folders.extend(folder.map(Path::to_owned));
            if !unlisted.contains(&**input) {
                sources.listed.insert(input.to_path_buf());
            }
        }
        Ok(sources)
    }

    /// The hashes of all but the generated files.
    pub(super) fn watched(&self) -> BTreeMap<PathBuf, String> {
        let mut watched = self.hashes.clone();
        watched.retain(|file, _| !is_generated(file));
        watched
    }

    /// Calls `build` until it has run on sources that nobody else wrote to.
    ///
    /// A source that was edited and restored meanwhile may have been compiled as edited, so the
    /// build is repeated. If the same files are written each time, the build itself does that.
    pub(super) fn build_steadily(&self, build: impl Fn() -> Result<()>) -> Result<()> {
        let watched = self.watched();
        let mut snapshot = Snapshot::of(watched.keys());
        if let Some(file) = changed_files(&watched).first() {
            bail!(
                help = CHANGED_SOURCE_HELP,
                "{} has changed since the run began",
                file.display()
            );
        }
        let mut touched_before = Vec::new();
        for _ in 0..MAX_ATTEMPTS {
            build()?;
            let changed = changed_files(&watched);
            let touched = snapshot.touched();
            for file in &changed {
                if self.listed.contains(file) || !touched.contains(file) {
                    bail!(
                        help = CHANGED_SOURCE_HELP,
                        "{} has changed during the build",
                        file.display()
                    );
                }
            }
            if touched.is_empty() || touched == touched_before {
                for file in changed {
                    say(&format!(
                        "the build writes {}, so that is not one of its sources",
                        file.display()
                    ));
                    generated().insert(file);
                }
                return Ok(());
            }
            say(&format!(
                "{} was written to during the build, which is repeated",
                touched[0].display()
            ));
            touched_before = touched;
            snapshot = Snapshot::of(watched.keys());
        }
        bail!(
            help = CHANGED_SOURCE_HELP,
            "the sources were written to during each of {MAX_ATTEMPTS} builds"
        )
    }

    /// Locks the sources' folders and the suite's. All runs lock folders in the same order, so that
    /// no two wait for each other.
    pub(super) fn lock(&self, suite_folder: &Path) -> Result<Vec<File>> {
        let mut folders = BTreeSet::new();
        let own = self.folders.iter().map(PathBuf::as_path);
        for folder in own.chain([suite_folder]) {
            folders.insert(folder.canonicalize().map_err(cannot("find", folder))?);
        }
        let mut locks = Vec::new();
        for folder in folders {
            locks.extend(cache::lock_folder(&folder)?);
        }
        Ok(locks)
    }
}

/// Lists the files that no longer have their recorded hash.
pub(super) fn changed_files(hashes: &BTreeMap<PathBuf, String>) -> Vec<PathBuf> {
    let mut changed = Vec::new();
    for (file, hash) in hashes {
        if !hash_library(file).is_ok_and(|now| now == *hash) {
            changed.push(file.clone());
        }
    }
    changed
}
