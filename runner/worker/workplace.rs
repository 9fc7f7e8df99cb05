//! Finds the folder that an existing program runs in, or makes one on a host that lacks it.
//!
//! A launcher would start the program in `/` or the home folder instead, where it would miss its
//! templates, and could read what an earlier launch has left. Files are copied and removed in a job
//! before the launch, so that none of that falls into the program's times.

use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use nix::unistd::geteuid;

use crate::base::system;
use crate::model::protocol::{OwnFolder, Program};

/// The name of the folder that launches without templates or an output file share.
const COMMON_FOLDER: &str = "common";

/// Why a host has no folder of its own.
#[derive(Debug, thiserror::Error)]
pub enum FolderError {
    #[error("cannot make a folder for the program on {host}: {}", faults.join("; "))]
    NotMade { host: String, faults: Vec<String> },
    #[error(
        "the folder that was made for the program on {host} is gone, as when each job gets a /tmp of its \
         own; put the suite on a file system that all hosts share"
    )]
    Gone { host: String },
}

/// Makes the folder for the next launch, unless this host sees the folder `shared`.
pub fn prepare(shared: &Path, own: &OwnFolder) -> Result<(), FolderError> {
    if let Some(launch) = &own.launch
        && !shared.is_dir()
    {
        in_first_usable_parent(own, |parent| make(own, parent, launch))?;
    }
    Ok(())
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
    let folder = match &own.launch {
        Some(launch) => find_prepared(own, launch)?,
        None => in_first_usable_parent(own, make_common)?,
    };
    Ok(Some(folder))
}

/// The places where the folder that holds the run's own folders may be.
fn parents(own: &OwnFolder) -> impl Iterator<Item = PathBuf> {
    // Folders in a parent get removed, so no request may make it a temporary folder itself.
    let name = format!("mpitrial-work-{}", own.run);
    own.roots.iter().map(move |root| root.join(&name))
}

/// Calls `make_in` with one parent after another, until it has made a folder.
fn in_first_usable_parent(
    own: &OwnFolder,
    make_in: impl Fn(&Path) -> io::Result<PathBuf>,
) -> Result<PathBuf, FolderError> {
    let mut faults = Vec::new();
    for parent in parents(own) {
        match make_private(&parent).and_then(|()| make_in(&parent)) {
            Ok(folder) => return Ok(folder),
            Err(error) => faults.push(format!("{}: {error}", parent.display())),
        }
    }
    Err(FolderError::NotMade {
        host: system::host_name(),
        faults,
    })
}

/// The folder that [`prepare`] has made for a launch.
fn find_prepared(own: &OwnFolder, launch: &str) -> Result<PathBuf, FolderError> {
    for parent in parents(own) {
        let folder = parent.join(launch);
        if is_our_folder(&parent) && folder.is_dir() {
            return Ok(folder);
        }
    }
    Err(FolderError::Gone {
        host: system::host_name(),
    })
}

fn make_common(parent: &Path) -> io::Result<PathBuf> {
    let folder = parent.join(COMMON_FOLDER);
    fs::create_dir_all(&folder)?;
    Ok(folder)
}

/// Makes a launch's folder in `parent`, and removes that of the launch before. If hosts share
/// `parent`, the first does the work.
fn make(own: &OwnFolder, parent: &Path, launch: &str) -> io::Result<PathBuf> {
    let lock = File::create(parent.join("lock"))?;
    lock.lock()?;
    let folder = parent.join(launch);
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
    if let Err(error) = fill(&unfinished, own) {
        // The copies may be what has filled the disk.
        let _ = fs::remove_dir_all(&unfinished);
        return Err(error);
    }
    fs::rename(&unfinished, &folder)?;
    Ok(folder)
}

/// Makes a folder with copies of the templates and inputs.
fn fill(folder: &Path, own: &OwnFolder) -> io::Result<()> {
    fs::create_dir(folder)?;
    for (name, source) in &own.files {
        let copy = path_with_parent(folder, name)?;
        if let Err(error) = system::copy_and_write_back(source, &copy) {
            let source = source.display();
            return Err(io::Error::other(format!("cannot copy {source}: {error}")));
        }
    }
    Ok(())
}

/// Makes a folder that only we can use, unless it is there. Its parent is open to all users.
fn make_private(folder: &Path) -> io::Result<()> {
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    if !is_our_folder(folder) {
        return Err(io::Error::other("it is another user's"));
    }
    Ok(())
}

/// Whether the path is a folder of this user's, and not a link to one.
fn is_our_folder(path: &Path) -> bool {
    path.symlink_metadata()
        .is_ok_and(|metadata| metadata.is_dir() && metadata.uid() == geteuid().as_raw())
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

    /// A launch with the input `in/data`, on a host whose first temporary folder is unusable.
    fn launch(temporary: &Path, name: Option<&str>) -> Program {
        let sent = temporary.join("sent");
        fs::write(&sent, "5").unwrap();
        let own = OwnFolder {
            roots: vec![sent.clone(), temporary.to_owned()],
            run: "run".to_owned(),
            launch: name.map(String::from),
            files: [("in/data".into(), sent)].into(),
        };
        Program {
            folder: Some(temporary.join("unshared")),
            own_folder: Some(own),
            ..Program::default()
        }
    }

    fn prepared_folder(program: &Program) -> PathBuf {
        let shared = program.folder.as_ref().unwrap();
        prepare(shared, program.own_folder.as_ref().unwrap()).unwrap();
        folder_of(program).unwrap().unwrap()
    }

    #[test]
    fn hosts_may_share_a_launchs_folder_and_the_next_launch_removes_only_that() {
        let temporary = tempfile::tempdir().unwrap();
        let first_launch = launch(temporary.path(), Some("1"));
        let first = prepared_folder(&first_launch);
        fs::write(first.join("result"), "7").unwrap();
        assert!(prepared_folder(&first_launch).join("result").exists());

        let second = prepared_folder(&launch(temporary.path(), Some("2")));
        assert!(!first.exists() && !second.join("result").exists());
        assert_eq!(fs::read(second.join("in/data")).unwrap(), b"5");
        assert!(temporary.path().join("sent").exists());
    }

    #[test]
    fn the_timed_launch_copies_nothing_and_removes_nothing() {
        let temporary = tempfile::tempdir().unwrap();
        let earlier = prepared_folder(&launch(temporary.path(), Some("1")));

        let unprepared = folder_of(&launch(temporary.path(), Some("2")));
        assert!(matches!(unprepared, Err(FolderError::Gone { .. })));

        let common = folder_of(&launch(temporary.path(), None)).unwrap().unwrap();
        assert_eq!(common.read_dir().unwrap().count(), 0);
        assert!(earlier.join("in/data").exists());
    }
}
