//! Locks by which builds take turns. Each is held until its file is dropped, or the process ends.

use std::fs::{self, File, TryLockError};
use std::path::Path;
use std::time::Duration;

use miette::{Result, bail};

use crate::base::files::{cannot, hash};
use crate::base::process::interrupted;
use crate::site::kit::say;

/// Locks a file in the cache, and creates it if need be. Messages about waiting name `subject`.
pub fn lock_file(path: &Path, subject: &Path) -> Result<File> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder).map_err(cannot("create", folder))?;
    }
    let file = File::create(path).map_err(cannot("lock", path))?;
    wait_for(&file, subject)?;
    Ok(file)
}

/// Locks one of the user's folders, without writing to it.
///
/// The lock on the folder itself excludes runs with another cache, but a network file system keeps
/// it to one host. The lock in the cache excludes the runs on all hosts that share the cache.
pub fn lock_folder(folder: &Path) -> Result<Vec<File>> {
    let mut locks = Vec::new();
    // A folder that we may enter but not list cannot be opened.
    if let Ok(itself) = File::open(folder) {
        wait_for(&itself, folder)?;
        locks.push(itself);
    }
    let name = hash([folder.as_os_str().as_encoded_bytes()]);
    let lock_in_cache = super::folder()?.join("locks").join(&name[..16]);
    locks.push(lock_file(&lock_in_cache, folder)?);
    Ok(locks)
}

/// Waits until the file is locked. It polls, since an interrupt would not end a blocking call.
fn wait_for(file: &File, subject: &Path) -> Result<()> {
    let mut has_told_user = false;
    loop {
        match file.try_lock() {
            // Some clusters' file systems have no locks. A build there is still checked before and
            // after it runs.
            Ok(()) | Err(TryLockError::Error(_)) => return Ok(()),
            Err(TryLockError::WouldBlock) => {}
        }
        if interrupted().is_some() {
            bail!(
                "the wait for another build in {} was interrupted",
                subject.display()
            );
        }
        if !has_told_user {
            say(&format!(
                "waiting for another build in {}",
                subject.display()
            ));
            has_told_user = true;
        }
        std::thread::sleep(Duration::from_millis(50));
    }
}
