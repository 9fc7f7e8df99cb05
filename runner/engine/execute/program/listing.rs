//! Notices that something was written in the folder in which programs run.
//!
//! A file that was made and removed again shows in its folder's time of change. What is not a program's
//! doing is left out: run folders, our own output, and the fresh folders of other launches.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fs::{File, Metadata};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, Mutex, MutexGuard};

use crate::base::system;
use crate::store::HEADER_FILE;

/// A listing has at most so many files and folders, the nearest first. The folder may be a user's home.
const MAX_ENTRIES: usize = 5000;

/// A file's ctime, in seconds and nanoseconds. No program can set it.
type ChangeTime = (i64, i64);

/// The device and inode of each file that takes our own output, or that of a `tee` behind us.
static OWN_OUTPUT: LazyLock<BTreeSet<(u64, u64)>> = LazyLock::new(|| {
    let mut files = BTreeSet::new();
    for path in system::descriptors_of_pipeline() {
        if let Ok(file) = path.metadata()
            && file.is_file()
        {
            files.insert((file.dev(), file.ino()));
        }
    }
    files
});

/// The last change that we have made to a folder ourselves.
struct OwnChange {
    time: ChangeTime,
    /// The time of the last change before it that was not ours.
    foreign_time: ChangeTime,
}

fn own_changes() -> MutexGuard<'static, BTreeMap<PathBuf, OwnChange>> {
    static CHANGES: Mutex<BTreeMap<PathBuf, OwnChange>> = Mutex::new(BTreeMap::new());
    CHANGES.lock().expect("nothing panics with the lock")
}

/// Makes or removes an entry of a folder in such a way that no [`Listing`] shows it.
pub fn change_unnoticed<T>(folder: &Path, change: impl FnOnce() -> T) -> T {
    let mut changes = own_changes();
    let before = foreign_time(folder, &changes);
    let outcome = change();
    if let Some(foreign_time) = before
        && let Some(status) = present_status(folder)
    {
        let time = change_time(&status);
        changes.insert(folder.to_owned(), OwnChange { time, foreign_time });
    }
    outcome
}

/// When a folder was last changed by anyone but us.
fn foreign_time(folder: &Path, changes: &BTreeMap<PathBuf, OwnChange>) -> Option<ChangeTime> {
    let time = change_time(&present_status(folder)?);
    match changes.get(folder) {
        Some(own) if own.time == time => Some(own.foreign_time),
        _ => Some(time),
    }
}

fn change_time(status: &Metadata) -> ChangeTime {
    (status.ctime(), status.ctime_nsec())
}

/// The status of a regular file or a folder. NFS tells what other hosts have written only on opening.
fn present_status(path: &Path) -> Option<Metadata> {
    let cached = path.metadata().ok()?;
    if !cached.is_file() && !cached.is_dir() {
        return None;
    }
    let opened = File::open(path).and_then(|file| file.metadata());
    Some(opened.unwrap_or(cached))
}

/// When each file and folder below a folder was last changed.
#[derive(Default)]
pub struct Listing(BTreeMap<PathBuf, ChangeTime>);

impl Listing {
    pub fn of(root: &Path) -> Listing {
        let mut times = BTreeMap::new();
        let mut unseen = VecDeque::from([root.to_owned()]);
        while let Some(path) = unseen.pop_front() {
            let Some(status) = present_status(&path) else {
                continue;
            };
            if status.is_file() {
                if !OWN_OUTPUT.contains(&(status.dev(), status.ino())) {
                    times.insert(path, change_time(&status));
                }
            } else if path == root || !is_left_out(&path) {
                let room = MAX_ENTRIES.saturating_sub(times.len() + unseen.len());
                unseen.extend(entries_of(&path).into_iter().take(room));
                let time = foreign_time(&path, &own_changes());
                times.insert(path, time.unwrap_or_default());
            }
        }
        Listing(times)
    }

    /// A file that was made or written to since an earlier listing, or else a folder that was changed.
    pub fn change_since(&self, earlier: &Listing) -> Option<&Path> {
        let mut last_first = self.0.iter().rev();
        let (path, _) = last_first.find(|(path, time)| earlier.0.get(*path) != Some(time))?;
        Some(path)
    }
}

/// The entries of a folder in the order of their names, but for the fresh folders of launches.
fn entries_of(folder: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    for entry in folder.read_dir().into_iter().flatten().flatten() {
        let name = entry.file_name();
        if !name.to_string_lossy().starts_with(super::folder::PREFIX) {
            paths.push(entry.path());
        }
    }
    paths.sort();
    paths
}

/// Whether a folder holds a run, or is hidden as those of version control and of caches are.
fn is_left_out(folder: &Path) -> bool {
    let name = folder.file_name().unwrap_or_default();
    name.to_string_lossy().starts_with('.') || folder.join(HEADER_FILE).exists()
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::time::Duration;

    use super::super::folder::FreshFolder;
    use super::*;

    /// What a listing shows of some work in a folder with a subfolder and a run.
    fn noticed(work: impl FnOnce(&Path)) -> Option<String> {
        let folder = tempfile::tempdir().unwrap();
        let root = folder.path();
        for file in ["data/result", "out/run.json"] {
            fs::create_dir(root.join(file).parent().unwrap()).unwrap();
            fs::write(root.join(file), "1").unwrap();
        }
        let before = Listing::of(root);
        // The clock of a file system may tick only a hundred times a second.
        std::thread::sleep(Duration::from_millis(20));
        work(root);
        let after = Listing::of(root);
        let changed = after.change_since(&before)?.strip_prefix(root).unwrap();
        Some(changed.display().to_string())
    }

    fn use_scratch_file(root: &Path) {
        fs::write(root.join("scratch"), "2").unwrap();
        fs::remove_file(root.join("scratch")).unwrap();
    }

    #[test]
    fn new_files_rewritten_files_and_files_that_are_gone_again_are_noticed() {
        for name in ["new", "data/result"] {
            let change = noticed(|root| fs::write(root.join(name), "2").unwrap());
            assert_eq!(change.as_deref(), Some(name));
        }
        assert_eq!(noticed(use_scratch_file).as_deref(), Some(""));
    }

    #[test]
    fn the_runners_own_files_are_not_noticed_and_hide_nothing() {
        let use_fresh_folder = |root: &Path| {
            let fresh = FreshFolder::empty_in(root).unwrap();
            fs::write(fresh.path().join("result"), "2").unwrap();
        };
        assert_eq!(noticed(use_fresh_folder), None);
        let store = |root: &Path| fs::write(root.join("out/launches.jsonl"), "2").unwrap();
        assert_eq!(noticed(store), None);
        let change = noticed(|root| {
            use_scratch_file(root);
            use_fresh_folder(root);
        });
        assert_eq!(change.as_deref(), Some(""));
    }
}
