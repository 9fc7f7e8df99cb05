//! Where kits and compiled plugins are kept, and what is remembered of large files.

mod access;
mod lock;
mod seal;

use std::env::var_os;
use std::fs;
use std::io;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::sync::{LazyLock, OnceLock};
use std::time::SystemTime;

use miette::{Result, miette};
use serde::Serialize;
use serde::de::DeserializeOwned;

pub use lock::{lock_file, lock_folder};
pub use seal::Seal;

use crate::files::{FOLDER_MODE, cannot, create_folders, hash, hash_file, write_whole};

/// Folders that a host has for everybody's temporary files.
pub const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

pub struct Cache {
    pub folder: PathBuf,
    /// Why it is not the usual one.
    pub detour: Option<String>,
}

fn user() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// What our folder is called among everybody's.
pub fn private_name() -> String {
    format!("mpitrial-{}", user())
}

fn variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(var_os(name)?).ok()
}

/// Where the user expects it, whether or not that works.
fn usual() -> Option<PathBuf> {
    let caches =
        || variable("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")));
    variable("MPITRIAL_CACHE").or_else(|| Some(caches()?.join("mpitrial")))
}

/// The usual cache, if it exists and can be trusted. It may be read-only.
pub fn usual_for_reading() -> Option<PathBuf> {
    usual().filter(|folder| access::check(folder).is_ok())
}

static CHOSEN: OnceLock<Result<Cache, String>> = OnceLock::new();

/// The first place where programs can be written and run. It is made if need be.
pub fn chosen() -> Result<&'static Cache> {
    let help = "set MPITRIAL_CACHE to a folder where you may write and run programs";
    let chosen = CHOSEN.get_or_init(choose).as_ref();
    chosen.map_err(|faults| miette!(help = help, "there is no place to keep kits in: {faults}"))
}

pub fn folder() -> Result<PathBuf> {
    Ok(chosen()?.folder.clone())
}

fn choose() -> Result<Cache, String> {
    let mut faults = Vec::new();
    match usual() {
        Some(folder) => match access::create(&folder).and_then(|()| try_out(&folder)) {
            Ok(()) => {
                return Ok(Cache {
                    folder,
                    detour: None,
                });
            }
            Err(error) => faults.push(format!("{}: {error}", folder.display())),
        },
        None => faults.push("~/.cache: there is no home folder".to_owned()),
    }
    let roots = variable("TMPDIR")
        .into_iter()
        .chain(TEMPORARY.map(PathBuf::from));
    for folder in roots.map(|root| root.join(private_name())) {
        match make_private(&folder).and_then(|()| try_out(&folder)) {
            Ok(()) => {
                return Ok(Cache {
                    folder,
                    detour: Some(faults.swap_remove(0)),
                });
            }
            Err(error) => faults.push(format!("{}: {error}", folder.display())),
        }
    }
    Err(faults.join("; "))
}

/// Anyone could have made a folder of our name there, and would then choose what we run.
fn make_private(folder: &Path) -> io::Result<()> {
    let made = fs::DirBuilder::new().mode(0o700).create(folder);
    let Ok(found) = folder.symlink_metadata() else {
        return made;
    };
    if !found.is_dir() || found.uid() != user() || found.mode() & 0o022 != 0 {
        return Err(io::Error::other("others may write to it"));
    }
    Ok(())
}

/// Writes a file, since only that shows a full disk or quota.
fn try_out(folder: &Path) -> io::Result<()> {
    let file =
        tempfile::NamedTempFile::new_in(folder).map_err(|error| io::Error::from(error.kind()))?;
    fs::write(&file, [0; 8192])?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o700))?;
    if !is_executable(file.path()) {
        return Err(io::Error::other("programs may not run from it (noexec)"));
    }
    Ok(())
}

/// It is not, whatever its mode, on a file system that is mounted `noexec`.
pub fn is_executable(file: &Path) -> bool {
    which::which(file).is_ok()
}

/// The hash of a large file that rarely changes.
pub fn hash_library(path: &Path) -> Result<String> {
    remembered("hashes", path, || {
        hash_file(path).map_err(|error| error.to_string())
    })
    .map_err(|fault| miette!("{fault}"))
}

/// A file for what is worth remembering. No cache is made just for this.
pub fn memo(name: &str) -> Option<PathBuf> {
    static EXISTING: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| usual().filter(|folder| access::secure(folder).is_ok()));
    match CHOSEN.get() {
        Some(Ok(cache)) => Some(cache.folder.join(name)),
        _ => EXISTING.as_ref().map(|folder| folder.join(name)),
    }
}

/// What `find` says of a file is remembered for as long as the file's status is the same, which includes
/// the time of its last change, and no program can set that.
pub fn remembered<T: Serialize + DeserializeOwned>(
    kind: &str,
    path: &Path,
    find: impl FnOnce() -> Result<T, String>,
) -> Result<T, String> {
    let file = path
        .metadata()
        .map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    // Opening a FIFO would wait for ever.
    if !file.is_file() {
        return Err(format!(
            "cannot read {}: it is not a regular file",
            path.display()
        ));
    }
    let status = format!(
        "{:?}",
        (
            path,
            file.dev(),
            file.ino(),
            file.len(),
            file.mtime(),
            file.ctime(),
            file.ctime_nsec()
        )
    );
    let memo = memo(&format!("{kind}/{}.json", hash([status])));
    if let Some(known) = memo
        .as_ref()
        .and_then(|memo| serde_json::from_slice(&fs::read(memo).ok()?).ok())
    {
        return Ok(known);
    }
    let found = find()?;
    // A file that has only just changed could change again within the same tick of its clock.
    let is_settled = SystemTime::UNIX_EPOCH
        .elapsed()
        .is_ok_and(|now| now.as_secs() as i64 > file.ctime() + 2);
    if let (Some(memo), true, Ok(text)) = (memo, is_settled, serde_json::to_vec(&found)) {
        let _ = write_whole(&memo, &text);
    }
    Ok(found)
}

/// Writes a program or library in one step, which is safe while the old one is running.
pub fn install(to: &Path, bytes: &[u8]) -> Result<()> {
    let write = || -> io::Result<()> {
        let folder = to.parent().unwrap_or(to);
        create_folders(folder)?;
        let draft = tempfile::Builder::new()
            .permissions(fs::Permissions::from_mode(FOLDER_MODE))
            .tempfile_in(folder)?;
        fs::write(&draft, bytes)?;
        // Closed first, since a file that is open for writing cannot be run.
        Ok(draft.into_temp_path().persist(to)?)
    };
    write().map_err(cannot("write", to))
}
