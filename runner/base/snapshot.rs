//! Noticing that a file was written to, even if its old content was put back.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// What the file system says of a file. It differs after any change to the file, and also after some
/// operations that leave the content as it was.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Status {
    inode: u64,
    length: u64,
    /// The file's ctime, in seconds and nanoseconds. No program can set it.
    changed: (i64, i64),
}

impl Status {
    /// Returns `None` if the file is missing or cannot be examined.
    fn of(path: &Path) -> Option<Status> {
        let file = path.metadata().ok()?;
        Some(Status {
            inode: file.ino(),
            length: file.len(),
            changed: (file.ctime(), file.ctime_nsec()),
        })
    }
}

/// The status of some files at one time.
#[derive(Debug, Default)]
pub struct Snapshot(BTreeMap<PathBuf, Option<Status>>);

impl Snapshot {
    /// Records the present status of each file.
    pub fn of<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Snapshot {
        let mut statuses = BTreeMap::new();
        for file in files {
            statuses.insert(file.clone(), Status::of(file));
        }
        Snapshot(statuses)
    }

    /// Whether a file was made, written to, replaced or removed since the snapshot.
    pub fn is_touched(&self, file: &Path) -> bool {
        let recorded = self.0.get(file).copied().flatten();
        recorded != Status::of(file)
    }

    /// The files of the snapshot that were touched since it was taken.
    pub fn touched(&self) -> Vec<PathBuf> {
        self.0
            .keys()
            .filter(|file| self.is_touched(file))
            .cloned()
            .collect()
    }
}
