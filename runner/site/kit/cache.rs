//! The cache, which keeps kits, compiled plugins and programs, and remembers facts about large
//! files, such as their hashes.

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

use crate::base::files::{FOLDER_MODE, cannot, create_folders, hash, hash_file, write_whole};

/// Folders that a host has for everybody's temporary files.
pub const TEMPORARY: [&str; 3] = ["/tmp", "/var/tmp", "/dev/shm"];

const GROUP_OR_OTHERS_WRITE: u32 = 0o022;
/// A file must be older than this for facts about it to be remembered. A file that has only just
/// changed could change again within the same tick of its clock.
const SETTLING_SECONDS: i64 = 2;

/// The cache that this process uses.
pub struct Cache {
    pub folder: PathBuf,
    /// Why the usual folder could not be used, if this is another.
    pub detour: Option<String>,
}

/// No folder can serve as the cache. The text lists the fault of each that was tried.
#[derive(Debug, thiserror::Error)]
#[error("there is no place to keep kits in: {}", faults.join("; "))]
struct NoCache {
    faults: Vec<String>,
}

/// A file whose content cannot be read.
#[derive(Debug, thiserror::Error, miette::Diagnostic)]
#[error("cannot read {}: {error}", path.display())]
pub struct Unreadable {
    path: PathBuf,
    error: io::Error,
}

impl Unreadable {
    pub fn new(path: &Path, error: io::Error) -> Unreadable {
        Unreadable {
            path: path.to_owned(),
            error,
        }
    }
}

fn user() -> u32 {
    // SAFETY: the call takes nothing and cannot fail.
    unsafe { libc::geteuid() }
}

/// The name of this user's folder within a shared temporary folder.
pub fn private_name() -> String {
    format!("mpitrial-{}", user())
}

/// The absolute path that an environment variable names.
fn variable(name: &str) -> Option<PathBuf> {
    std::path::absolute(var_os(name)?).ok()
}

/// The folder where the user expects the cache, whether or not it can be used.
fn usual() -> Option<PathBuf> {
    if let Some(folder) = variable("MPITRIAL_CACHE") {
        return Some(folder);
    }
    let caches = match variable("XDG_CACHE_HOME") {
        Some(caches) => caches,
        None => std::env::home_dir()?.join(".cache"),
    };
    Some(caches.join("mpitrial"))
}

/// The usual cache, if it exists and can be trusted. It may be read-only.
pub fn usual_for_reading() -> Option<PathBuf> {
    usual().filter(|folder| access::check(folder).is_ok())
}

static CHOSEN: OnceLock<Result<Cache, NoCache>> = OnceLock::new();

/// Returns the first cache where programs can be written and run, and creates it if need be.
pub fn chosen() -> Result<&'static Cache> {
    let help = "set MPITRIAL_CACHE to a folder where you may write and run programs";
    let chosen = CHOSEN.get_or_init(choose).as_ref();
    chosen.map_err(|no_cache| miette!(help = help, "{no_cache}"))
}

/// The folder of the [`chosen`] cache.
pub fn folder() -> Result<PathBuf> {
    Ok(chosen()?.folder.clone())
}

/// Tries the usual folder, and then the temporary ones.
fn choose() -> Result<Cache, NoCache> {
    let mut faults = Vec::new();
    match usual() {
        Some(folder) => match access::create(&folder).and_then(|()| check_usable(&folder)) {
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
        match make_private(&folder).and_then(|()| check_usable(&folder)) {
            Ok(()) => {
                return Ok(Cache {
                    folder,
                    detour: Some(faults.swap_remove(0)),
                });
            }
            Err(error) => faults.push(format!("{}: {error}", folder.display())),
        }
    }
    Err(NoCache { faults })
}

/// Creates a folder for this user alone, or checks that an existing one is such. Anyone could have
/// made a folder of our name in a shared place, and would then choose what we run.
fn make_private(folder: &Path) -> io::Result<()> {
    let made = fs::DirBuilder::new().mode(0o700).create(folder);
    let Ok(found) = folder.symlink_metadata() else {
        return made;
    };
    if !found.is_dir() || found.uid() != user() || found.mode() & GROUP_OR_OTHERS_WRITE != 0 {
        return Err(io::Error::other("others may write to it"));
    }
    Ok(())
}

/// Checks that programs can be stored and run in a folder. It writes a file, since only that
/// reveals a full disk or quota.
fn check_usable(folder: &Path) -> io::Result<()> {
    let file =
        tempfile::NamedTempFile::new_in(folder).map_err(|error| io::Error::from(error.kind()))?;
    fs::write(&file, [0; 8192])?;
    fs::set_permissions(&file, fs::Permissions::from_mode(0o700))?;
    if !is_executable(file.path()) {
        return Err(io::Error::other("programs may not run from it (noexec)"));
    }
    Ok(())
}

/// Whether a file may be run. On a file system that is mounted `noexec` none may, whatever its
/// mode.
pub fn is_executable(file: &Path) -> bool {
    which::which(file).is_ok()
}

/// Returns the hash of a large file that rarely changes, from the cache if possible.
pub fn hash_library(path: &Path) -> Result<String> {
    remembered("hashes", path, || {
        hash_file(path).map_err(|error| miette!("{error}"))
    })
}

/// The path in the cache of a file for something worth remembering. Returns `None` if there is no
/// cache, since none is created just for this.
pub fn memo(name: &str) -> Option<PathBuf> {
    static EXISTING: LazyLock<Option<PathBuf>> =
        LazyLock::new(|| usual().filter(|folder| access::secure(folder).is_ok()));
    match CHOSEN.get() {
        Some(Ok(cache)) => Some(cache.folder.join(name)),
        _ => EXISTING.as_ref().map(|folder| folder.join(name)),
    }
}

/// Returns what `find` says of a file, and remembers it for as long as the file's status is the
/// same. The status includes the time of the last change, which no program can set.
pub fn remembered<T: Serialize + DeserializeOwned, E: From<Unreadable>>(
    kind: &str,
    path: &Path,
    find: impl FnOnce() -> Result<T, E>,
) -> Result<T, E> {
    let file = path
        .metadata()
        .map_err(|error| Unreadable::new(path, error))?;
    // Opening a FIFO would wait for ever.
    if !file.is_file() {
        let error = io::Error::other("it is not a regular file");
        return Err(Unreadable::new(path, error).into());
    }
    let status = (
        path,
        file.dev(),
        file.ino(),
        file.len(),
        file.mtime(),
        file.ctime(),
        file.ctime_nsec(),
    );
    let key = hash([format!("{status:?}")]);
    let memo = memo(&format!("{kind}/{key}.json"));
    if let Some(memo) = &memo
        && let Ok(text) = fs::read(memo)
        && let Ok(known) = serde_json::from_slice(&text)
    {
        return Ok(known);
    }
    let found = find()?;
    let is_settled = SystemTime::UNIX_EPOCH
        .elapsed()
        .is_ok_and(|now| now.as_secs() as i64 > file.ctime() + SETTLING_SECONDS);
    if is_settled
        && let Some(memo) = memo
        && let Ok(text) = serde_json::to_vec(&found)
    {
        let _ = write_whole(&memo, &text);
    }
    Ok(found)
}

/// Writes a program or library in one step, which is safe while the old one is running.
pub fn install(to: &Path, bytes: &[u8]) -> Result<()> {
    replace_executable(to, bytes).map_err(cannot("write", to))
}

fn replace_executable(to: &Path, bytes: &[u8]) -> io::Result<()> {
    let folder = to.parent().unwrap_or(to);
    create_folders(folder)?;
    let draft = tempfile::Builder::new()
        .permissions(fs::Permissions::from_mode(FOLDER_MODE))
        .tempfile_in(folder)?;
    fs::write(&draft, bytes)?;
    // The draft is closed first, since a file that is open for writing cannot be run.
    Ok(draft.into_temp_path().persist(to)?)
}

#[cfg(test)]
mod tests {
    use tempfile::tempdir;

    use super::*;
    use crate::site::kit::fixtures::{set_mode, write};

    #[test]
    fn a_files_hash_follows_its_content() {
        let folder = tempdir().unwrap();
        let file = write(&folder, "library", "old");
        let old = hash_library(&file).unwrap();
        assert_eq!(old, hash_file(&file).unwrap());
        write(&folder, "library", "new");
        assert_ne!(hash_library(&file).unwrap(), old);
    }

    #[test]
    fn only_a_regular_file_is_hashed() {
        let folder = tempdir().unwrap();
        assert_eq!(
            hash_library(folder.path()).unwrap_err().to_string(),
            format!(
                "cannot read {}: it is not a regular file",
                folder.path().display()
            )
        );
    }

    #[test]
    fn a_private_folder_is_made_for_its_owner_and_used_again() {
        let root = tempdir().unwrap();
        let folder = root.path().join("private");
        make_private(&folder).unwrap();
        assert_eq!(folder.metadata().unwrap().mode() & 0o777, 0o700);
        assert!(make_private(&folder).is_ok());
    }

    #[test]
    fn a_link_or_a_folder_that_others_may_write_to_is_not_private() {
        let root = tempdir().unwrap();
        let folder = root.path().join("private");
        make_private(&folder).unwrap();
        let link = root.path().join("link");
        std::os::unix::fs::symlink(&folder, &link).unwrap();
        assert!(make_private(&link).is_err());
        set_mode(&folder, 0o770);
        assert!(make_private(&folder).is_err());
    }

    #[test]
    fn a_cache_that_anyone_may_write_to_is_refused() {
        let folder = tempdir().unwrap();
        set_mode(&folder, 0o770);
        assert!(access::create(folder.path()).is_ok());
        set_mode(&folder, 0o777);
        let error = access::create(folder.path()).unwrap_err();
        assert!(error.to_string().starts_with("anyone may write to it"));
    }

    #[test]
    fn installing_a_program_leaves_an_open_copy_of_the_old_one_whole() {
        let folder = tempdir().unwrap();
        let program = folder.path().join("kit/worker");
        install(&program, b"old").unwrap();
        let running = fs::File::open(&program).unwrap();
        install(&program, b"new").unwrap();
        assert_eq!(io::read_to_string(running).unwrap(), "old");
        assert_eq!(fs::read_to_string(&program).unwrap(), "new");
        assert_ne!(program.metadata().unwrap().mode() & 0o100, 0);
    }

    #[test]
    fn a_locked_file_cannot_be_locked_again() {
        let folder = tempdir().unwrap();
        let path = folder.path().join("locks/one");
        let _lock = lock_file(&path, folder.path()).unwrap();
        let second = fs::File::open(&path).unwrap();
        assert!(matches!(
            second.try_lock(),
            Err(fs::TryLockError::WouldBlock)
        ));
    }
}
