//! Finds the folder that an existing program runs in, or makes one on a host that lacks it.
//!
//! A launcher would start the program in `/` or the home folder instead, where it would miss its
//! templates, and could read what an earlier launch has left.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use crate::base::system;
use crate::model::protocol::{OwnFolder, Program};

/// A larger copy is written back to the disk before the program starts.
const MAX_UNSYNCED_BYTES: u64 = 1 << 20;

/// Why a host could not make its own folder.
#[derive(Debug, thiserror::Error)]
#[error("cannot make a folder for the program in {} on {host}: {error}", parent.display())]
pub struct FolderError {
    parent: PathBuf,
    host: String,
    error: io::Error,
}

/// The folder to run the program in. It is `None` if the launcher has picked the right one.
pub fn folder_of(program: &Program) -> Result<Option<PathBuf>, FolderError> {
    if let Some(folder) = &program.folder
        && folder.is_dir()
    {
        return Ok(Some(folder.clone()));
    }
    let Some(own) = &program.own_folder else {
        return Ok(None);
    };
    let mut temporary = std::env::temp_dir();
    if !temporary.is_dir() {
        // A launcher may have passed on the `TMPDIR` of another host.
        temporary = "/tmp".into();
    }
    // All folders in this one get removed, so no request may make it the temporary folder itself.
    let parent = temporary.join(format!("mpitrial-work-{}", own.run));
    match make(own, &parent) {
        Ok(folder) => Ok(Some(folder)),
        Err(error) => Err(FolderError {
            parent,
            host: system::host_name(),
            error,
        }),
    }
}

/// Makes the launch's folder in `parent`, and removes that of the launch before. All ranks of a host
/// call this, and the first does the work.
fn make(own: &OwnFolder, parent: &Path) -> io::Result<PathBuf> {
    make_private(parent)?;
    let lock = File::create(parent.join("lock"))?;
    lock.lock()?;
    let folder = parent.join(&own.launch);
    if folder.is_dir() {
        return Ok(folder);
    }
    for entry in parent.read_dir()? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            // What cannot be removed takes only space, since no launch uses that name again.
            let _ = fs::remove_dir_all(entry.path());
        }
    }
    // The folder gets its name last, so that no rank takes one that is half filled for ready.
    let unfinished = folder.with_extension("new");
    fs::create_dir(&unfinished)?;
    for (name, source) in &own.files {
        copy_file(source, &path_with_parent(&unfinished, name)?)?;
    }
    fs::rename(&unfinished, &folder)?;
    Ok(folder)
}

/// Copies a file that was sent. Writing a large copy back to the disk must not fall into the program's own time.
fn copy_file(source: &Path, copy: &Path) -> io::Result<()> {
    if fs::copy(source, copy)? > MAX_UNSYNCED_BYTES {
        File::open(copy)?.sync_data()?;
    }
    Ok(())
}

/// Makes a folder that only we can use, unless it is there. Its parent is open to all users.
fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    let metadata = folder.symlink_metadata()?;
    if !metadata.is_dir() || metadata.uid() != geteuid().as_raw() {
        return Err(io::Error::other("it is another user's"));
    }
    Ok(())
}

/// The path of a file in `folder`, once the folders that lead to it are made.
fn path_with_parent(folder: &Path, name: &Path) -> io::Result<PathBuf> {
    let path = folder.join(name);
    fs::create_dir_all(path.parent().unwrap_or(folder))?;
    Ok(path)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranks_share_a_launchs_folder_and_the_next_launch_removes_only_that() {
        let temporary = tempfile::tempdir().unwrap();
        let sent = temporary.path().join("sent/data");
        fs::create_dir(temporary.path().join("sent")).unwrap();
        let data = vec![5; 2 * MAX_UNSYNCED_BYTES as usize];
        fs::write(&sent, &data).unwrap();
        let parent = temporary.path().join("run");
        let folder_for = |launch: &str| {
            let own = OwnFolder {
                launch: launch.to_owned(),
                files: [("in/data".into(), sent.clone())].into(),
                ..OwnFolder::default()
            };
            make(&own, &parent).unwrap()
        };

        let first = folder_for("1");
        fs::write(first.join("result"), "7").unwrap();
        assert!(folder_for("1").join("result").exists());

        let second = folder_for("2");
        assert!(!first.exists() && !second.join("result").exists());
        assert!(fs::read(second.join("in/data")).unwrap() == data);
        assert!(sent.exists());
    }
}
