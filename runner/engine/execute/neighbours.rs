//! Notices another run on the same machine, through a lock file that all runs share.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

/// The path is the same for every user, whatever their TMPDIR. The file stays empty; only its lock counts.
const LOCK_FILE: &str = "/tmp/mpitrial.lock";

/// Shows other runs that this one is measuring, until it is dropped.
pub struct Presence {
    _lock: Option<File>,
    /// Whether another run was measuring when this one announced itself.
    pub has_company: bool,
}

impl Presence {
    /// Looks for other runs, and takes a shared lock. Without a lock file, the run goes on unseen.
    pub fn announce() -> Presence {
        let lock = open_lock_file();
        let mut has_company = false;
        if let Some(file) = &lock {
            has_company = matches!(file.try_lock(), Err(TryLockError::WouldBlock));
            let _ = file.try_lock_shared();
        }
        Presence {
            _lock: lock,
            has_company,
        }
    }
}

/// Creates the lock file so that all users can read it, or opens the one that exists.
fn open_lock_file() -> Option<File> {
    if let Ok(file) = File::create_new(LOCK_FILE) {
        let _ = file.set_permissions(Permissions::from_mode(0o644));
        return Some(file);
    }
    File::options()
        .read(true)
        .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
        .open(LOCK_FILE)
        .ok()
}
