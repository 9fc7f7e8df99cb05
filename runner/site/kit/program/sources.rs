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
use crate::site::kit::steady::{BuildOutcome, repeat_until_steady};
use crate::site::kit::{cache, hash_library, say};

const CHANGED_SOURCE_HELP: &str =
    "run it again once the sources are at rest, and keep what the build writes out of `inputs`";

/// Files that were taken for sources, until a build proved to write them. Programs may share a
/// folder, so the set is one for all of them.
static GENERATED: Mutex<BTreeSet<PathBuf>> = Mutex::new(BTreeSet::new());

fn generated_files() -> MutexGuard<'static, BTreeSet<PathBuf>> {
    GENERATED.lock().expect("nothing panics with the lock")
}

/// Whether a build has proved to write this file.
pub fn is_generated(file: &Path) -> bool {
    generated_files().contains(file)
}

/// Records that a build writes these files, and tells the user.
fn mark_as_generated(files: Vec<PathBuf>) {
    for file in files {
        say(&format!(
            "the build writes {}, so that is not one of its sources",
            file.display()
        ));
        generated_files().insert(file);
    }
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
    pub(super) fn watched_hashes(&self) -> BTreeMap<PathBuf, String> {
        let mut watched = self.hashes.clone();
        watched.retain(|file, _| !is_generated(file));
        watched
    }

    /// Calls `build` until it has run on sources that nobody else wrote to.
    ///
    /// A source that was edited and restored meanwhile may have been compiled as edited, so the
    /// build is repeated. If the same files are written each time, the build itself does that.
    pub(super) fn build_steadily(&self, build: impl Fn() -> Result<()>) -> Result<()> {
        let watched = self.watched_hashes();
        let mut snapshot = Snapshot::of(watched.keys());
        if let Some(file) = changed_files(&watched).first() {
            bail!(
                help = CHANGED_SOURCE_HELP,
                "{} has changed since the run began",
                file.display()
            );
        }
        let mut touched_before = Vec::new();
        repeat_until_steady("the sources", CHANGED_SOURCE_HELP, || {
            build()?;
            let changed = changed_files(&watched);
            let touched = snapshot.touched();
            self.check_may_be_generated(&changed, &touched)?;
            if touched.is_empty() || touched == touched_before {
                mark_as_generated(changed);
                return Ok(BuildOutcome::Steady(()));
            }
            let notice = format!(
                "{} was written to during the build, which is repeated",
                touched[0].display()
            );
            touched_before = touched;
            snapshot = Snapshot::of(watched.keys());
            Ok(BuildOutcome::Disturbed(notice))
        })
    }

    /// Fails unless the build itself may have written each changed file. Such a file is among those
    /// `touched` during the last attempt, and the user has not listed it.
    fn check_may_be_generated(&self, changed: &[PathBuf], touched: &[PathBuf]) -> Result<()> {
        for file in changed {
            if self.listed.contains(file) || !touched.contains(file) {
                bail!(
                    help = CHANGED_SOURCE_HELP,
                    "{} has changed during the build",
                    file.display()
                );
            }
        }
        Ok(())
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

#[cfg(test)]
mod tests {
    use std::cell::Cell;
    use std::fs;

    use tempfile::tempdir;

    use super::*;
    use crate::site::kit::fixtures::{typed, write};

    /// The sources of a program whose `inputs` name `input`, in which `file` was found.
    fn sources(input: &Path, file: &Path) -> Sources {
        Sources::new(&[typed(input.to_owned())], &[], &[file.to_owned()]).unwrap()
    }

    /// Builds with a command that calls `effect` with the number of the attempt. Returns how many
    /// attempts there were.
    fn count_builds(sources: &Sources, effect: impl Fn(usize)) -> Result<usize> {
        let attempts = Cell::new(0);
        sources.build_steadily(|| {
            attempts.set(attempts.get() + 1);
            effect(attempts.get());
            Ok(())
        })?;
        Ok(attempts.get())
    }

    #[test]
    fn sources_at_rest_are_built_once() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "main.c", "old");
        assert_eq!(count_builds(&sources(&file, &file), |_| {}).unwrap(), 1);
    }

    #[test]
    fn a_source_that_has_changed_since_the_run_began_is_not_built() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "main.c", "old");
        let sources = sources(&file, &file);
        write(&folder, "main.c", "edited");
        let error = count_builds(&sources, |_| panic!("it was built")).unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("main.c has changed since the run began")
        );
    }

    #[test]
    fn a_listed_source_that_changes_during_the_build_fails_it() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "main.c", "old");
        let edit = |_| fs::write(&file, "edited").unwrap();
        let error = count_builds(&sources(&file, &file), edit).unwrap_err();
        assert!(
            error
                .to_string()
                .ends_with("main.c has changed during the build")
        );
    }

    #[test]
    fn a_source_that_is_replaced_by_an_equal_one_is_built_again() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "main.c", "old");
        let equal = write(&folder, "main.c.saved", "old");
        let restore_once = |attempt| {
            if attempt == 1 {
                fs::rename(&equal, &file).unwrap();
            }
        };
        assert_eq!(
            count_builds(&sources(&file, &file), restore_once).unwrap(),
            2
        );
        assert!(!is_generated(&file));
    }

    #[test]
    fn a_file_in_a_folder_that_each_build_writes_is_no_source() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "config.h", "");
        let sources = sources(folder.path(), &file);
        let generate = |attempt| fs::write(&file, "x".repeat(attempt)).unwrap();
        assert_eq!(count_builds(&sources, generate).unwrap(), 2);
        assert!(is_generated(&file));
        assert!(sources.watched_hashes().is_empty());
    }
}
