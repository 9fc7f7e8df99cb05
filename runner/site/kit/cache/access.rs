//! Keeping other users from choosing what we run out of the cache.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::Path;

const ANYONE_WRITES: u32 = 0o002;
const ANYONE_ENTERS: u32 = 0o001;

/// Makes the cache's folder if need be, for its owner alone, and then secures it.
pub fn create(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    secure(folder)
}

/// Fails if any user could have put a program into the folder.
pub fn check(folder: &Path) -> io::Result<()> {
    if folder.metadata()?.mode() & ANYONE_WRITES != 0 {
        return Err(io::Error::other(
            "anyone may write to it, so delete it or name another",
        ));
    }
    Ok(())
}

/// Prepares a cache for writing. Compilers and users' builds make the cache's files, and follow the
/// umask. So under a umask that lets anyone write, the folder is closed to all but its owner.
pub fn secure(folder: &Path) -> io::Result<()> {
    check(folder)?;
    if folder.metadata()?.mode() & ANYONE_ENTERS == 0 {
        return Ok(());
    }
    // A new file also shows what a default ACL allows, which takes the umask's place.
    let mut builder = tempfile::Builder::new();
    builder.permissions(Permissions::from_mode(0o666));
    let trial = builder
        .tempfile_in(folder)
        .map_err(|error| io::Error::from(error.kind()))?;
    if trial.as_file().metadata()?.mode() & ANYONE_WRITES != 0 {
        fs::set_permissions(folder, Permissions::from_mode(0o700))?;
    }
    Ok(())
}
