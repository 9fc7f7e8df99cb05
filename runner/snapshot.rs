//! Noticing that a file was written to, even if its old content was put back.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

/// It differs after any change, and after some that change nothing. No program can set the time in it.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
struct Status {
    inode: u64,
    length: u64,
    changed: (i64, i64),
}

impl Status {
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
    pub fn of<'a>(files: impl IntoIterator<Item = &'a PathBuf>) -> Snapshot {
        Snapshot(
            files
                .into_iter()
                .map(|file| (file.clone(), Status::of(file)))
                .collect(),
        )
    }

    /// Whether a file was made, written to, replaced or removed since the snapshot.
    pub fn is_touched(&self, file: &Path) -> bool {
        self.0.get(file).copied().flatten() != Status::of(file)
    }

    /// Those of the snapshot's files that were touched.
    pub fn touched(&self) -> Vec<PathBuf> {
        self.0
            .keys()
            .filter(|file| self.is_touched(file))
            .cloned()
            .collect()
    }
}
