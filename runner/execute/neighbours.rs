//! Noticing another run on the same machine.

use std::fs::{File, Permissions, TryLockError};
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};

/// The same for every user, whatever their TMPDIR. It stays empty; only its lock counts.
const PATH: &str = "/tmp/mpitrial.lock";

/// Shows other runs that this one is measuring, until it is dropped.
pub struct Presence {
    _lock: Option<File>,
    pub has_company: bool,
}

impl Presence {
    pub fn announce() -> Presence {
        let open = || {
            File::options()
                .read(true)
                .custom_flags(libc::O_NOFOLLOW | libc::O_NONBLOCK)
                .open(PATH)
        };
        let create = || {
            File::create_new(PATH)
                .inspect(|file| drop(file.set_permissions(Permissions::from_mode(0o644))))
        };
        let lock = create().or_else(|_| open()).ok();
        let has_company = lock
            .as_ref()
            .is_some_and(|file| matches!(file.try_lock(), Err(TryLockError::WouldBlock)));
        if let Some(file) = &lock {
            let _ = file.try_lock_shared();
        }
        Presence {
            _lock: lock,
            has_company,
        }
    }
}
