//! Keeps launches side by side from overwriting each other's files in the folder of their suite.
//!
//! Programs without a fresh folder run there together as long as nothing in it changes. If something
//! does, all launches that were running count for nothing, and each of their programs is tried alone.
//! One that writes then has the folder to itself for the rest of the run.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::listing::Listing;
use super::needs_fresh_folder;
use crate::site::kit::say;
use crate::suite::plan::CellProgram;

/// A program that runs in a folder which other launches may use too.
#[derive(Debug, Clone)]
pub struct Sharer {
    folder: PathBuf,
    /// The name of the program's `[plugin.NAME]` table.
    plugin: String,
}

impl Sharer {
    /// Returns `None` for a program that gets a fresh folder.
    pub fn of(program: CellProgram) -> Option<Sharer> {
        if needs_fresh_folder(program) {
            return None;
        }
        Some(Sharer {
            folder: program.folder.to_owned(),
            plugin: program.plugin.to_owned(),
        })
    }
}

/// What is known of a program's writing to its folder.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
enum Writing {
    #[default]
    NeverSeen,
    /// The folder has changed while the program and others ran.
    Suspected,
    /// The folder has stayed as it was while the suspected program ran alone.
    Cleared,
    /// The folder has changed while the program ran alone, or again after it was cleared.
    Seen,
}

/// The folders in which programs run, by their paths.
#[derive(Default)]
pub struct SharedFolders(BTreeMap<PathBuf, SharedFolder>);

#[derive(Default)]
struct SharedFolder {
    /// The folder as it was before the running launches.
    listing: Listing,
    /// When the folder was last found to be as in `listing`.
    unchanged_at: Option<Instant>,
    /// The launches that run in the folder, by their tickets.
    running: BTreeMap<usize, RunningLaunch>,
    /// By the programs' names.
    writing: BTreeMap<String, Writing>,
}

struct RunningLaunch {
    plugin: String,
    is_spoilt: bool,
}

impl SharedFolders {
    /// Whether a launch of the program may begin now.
    pub fn admits(&self, sharer: &Sharer) -> bool {
        let Some(folder) = self.0.get(&sharer.folder) else {
            return true;
        };
        let mut others = folder.running.values();
        folder.running.is_empty()
            || (folder.may_share(&sharer.plugin)
                && others.all(|other| folder.may_share(&other.plugin)))
    }

    /// Notes that a launch is about to begin.
    pub fn enter(&mut self, sharer: &Sharer, ticket: usize) {
        let folder = self.0.entry(sharer.folder.clone()).or_default();
        if folder.running.is_empty() && folder.writing_of(&sharer.plugin) != Writing::Seen {
            folder.listing = Listing::of(&sharer.folder);
        }
        let launch = RunningLaunch {
            plugin: sharer.plugin.clone(),
            is_spoilt: false,
        };
        folder.running.insert(ticket, launch);
    }

    /// Notes that a launch has ended, at the time `ended`. Returns whether it must be made again.
    pub fn leave(&mut self, sharer: &Sharer, ticket: usize, ended: Instant) -> bool {
        let folder = self
            .0
            .get_mut(&sharer.folder)
            .expect("the launch has entered");
        if !folder.running[&ticket].is_spoilt {
            if folder.running.len() > 1 {
                folder.check_company(&sharer.folder, ended);
            } else if folder.writing_of(&sharer.plugin) == Writing::Suspected {
                folder.judge_suspect(sharer);
            }
        }
        let launch = folder.running.remove(&ticket);
        launch.is_some_and(|launch| launch.is_spoilt)
    }
}

impl SharedFolder {
    fn writing_of(&self, plugin: &str) -> Writing {
        self.writing.get(plugin).copied().unwrap_or_default()
    }

    fn may_share(&self, plugin: &str) -> bool {
        matches!(
            self.writing_of(plugin),
            Writing::NeverSeen | Writing::Cleared
        )
    }

    /// Spoils all running launches if the folder has changed. One look serves all that ended before it.
    fn check_company(&mut self, path: &Path, ended: Instant) {
        if self.unchanged_at.is_some_and(|looked| looked > ended) {
            return;
        }
        let looked = Instant::now();
        let listing = Listing::of(path);
        let Some(changed) = listing.change_since(&self.listing) else {
            self.unchanged_at = Some(looked);
            return;
        };
        for launch in self.running.values_mut() {
            launch.is_spoilt = true;
            let writing = self.writing.entry(launch.plugin.clone()).or_default();
            match writing {
                Writing::NeverSeen => *writing = Writing::Suspected,
                Writing::Cleared => {
                    *writing = Writing::Seen;
                    warn_of_writing(&launch.plugin, changed);
                }
                Writing::Suspected | Writing::Seen => {}
            }
        }
    }

    /// Decides on a suspected program, which has just run alone.
    fn judge_suspect(&mut self, sharer: &Sharer) {
        let listing = Listing::of(&sharer.folder);
        let mut writing = Writing::Cleared;
        if let Some(changed) = listing.change_since(&self.listing) {
            warn_of_writing(&sharer.plugin, changed);
            writing = Writing::Seen;
        }
        self.writing.insert(sharer.plugin.clone(), writing);
    }
}

fn warn_of_writing(plugin: &str, changed: &Path) {
    say(&format!(
        "warning: {} changed while {plugin} ran, so its launches take turns in that folder; with `output` or \
         `templates`, each gets a folder of its own and they run side by side",
        changed.display()
    ));
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Suite {
        folder: tempfile::TempDir,
        folders: SharedFolders,
    }

    impl Suite {
        fn sharer(&self, plugin: &str) -> Sharer {
            Sharer {
                folder: self.folder.path().to_owned(),
                plugin: plugin.to_owned(),
            }
        }

        /// Launches these programs at once, during which a new file may be written. Returns which are spoilt.
        fn launch(&mut self, plugins: &[&str], file: Option<&str>) -> Vec<bool> {
            let sharers: Vec<Sharer> = plugins.iter().map(|name| self.sharer(name)).collect();
            for (ticket, sharer) in sharers.iter().enumerate() {
                assert!(self.folders.admits(sharer));
                self.folders.enter(sharer, ticket);
            }
            if let Some(file) = file {
                std::fs::write(self.folder.path().join(file), "").unwrap();
            }
            let mut spoilt = Vec::new();
            for (ticket, sharer) in sharers.iter().enumerate() {
                spoilt.push(self.folders.leave(sharer, ticket, Instant::now()));
            }
            spoilt
        }

        fn admits_beside(&mut self, running: &str, plugin: &str) -> bool {
            let running = self.sharer(running);
            self.folders.enter(&running, 0);
            let admits = self.folders.admits(&self.sharer(plugin));
            self.folders.leave(&running, 0, Instant::now());
            admits
        }
    }

    #[test]
    fn a_write_spoils_all_who_share_the_folder_and_only_the_writer_stays_alone() {
        let mut suite = Suite {
            folder: tempfile::tempdir().unwrap(),
            folders: SharedFolders::default(),
        };
        assert_eq!(suite.launch(&["reader", "writer"], None), [false, false]);
        assert_eq!(suite.launch(&["reader", "writer"], Some("a")), [true, true]);
        assert_eq!(suite.launch(&["writer"], Some("b")), [false]);
        assert!(!suite.admits_beside("reader", "reader"));

        assert!(suite.admits_beside("reader", "reader"));
        assert!(!suite.admits_beside("reader", "writer"));
        assert!(!suite.admits_beside("writer", "reader"));

        assert_eq!(suite.launch(&["reader", "reader"], Some("c")), [true, true]);
        assert_eq!(suite.launch(&["reader"], None), [false]);
        assert!(!suite.admits_beside("reader", "reader"));
    }
}
