//! Where kits and compiled plugins are kept, and the hashes that name them.

use std::env::var_os;
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

use miette::{Result, miette};

use crate::files::{cannot, hash, hash_file, write_whole};

pub fn folder() -> Result<PathBuf> {
    let set = |name| var_os(name).filter(|value| !value.is_empty()).map(PathBuf::from);
    let usual = || {
        Some(set("XDG_CACHE_HOME").or_else(|| Some(std::env::home_dir()?.join(".cache")))?.join("mpitrial"))
    };
    let folder = set("MPITRIAL_CACHE").or_else(usual);
    let folder = folder.ok_or_else(|| {
        miette!(help = "set MPITRIAL_CACHE to a folder", "there is no home folder to keep kits in")
    })?;
    std::path::absolute(&folder).map_err(cannot("find", &folder))
}

/// The hash of a large file that rarely changes. The hash is remembered for as long as the file's
/// status is the same, which includes the time of its last change, and no program can set that.
pub fn hash_library(path: &Path) -> Result<String> {
    let file = path.metadata().map_err(cannot("read", path))?;
    let status = format!(
        "{:?}",
        (path, file.dev(), file.ino(), file.len(), file.mtime(), file.ctime(), file.ctime_nsec())
    );
    let memo = folder().map(|folder| folder.join("hashes").join(hash([status]))).ok();
    if let Some(known) =
        memo.as_ref().and_then(|memo| fs::read_to_string(memo).ok()).filter(|known| known.len() == 64)
    {
        return Ok(known);
    }
    let found = hash_file(path)?;
    // A file that has only just changed could change again within the same tick of its clock.
    let is_settled =
        SystemTime::UNIX_EPOCH.elapsed().is_ok_and(|now| now.as_secs() as i64 > file.ctime() + 2);
    if let Some(memo) = memo.filter(|memo| is_settled && memo.ancestors().nth(2).is_some_and(Path::exists)) {
        let _ = write_whole(&memo, found.as_bytes());
    }
    Ok(found)
}

/// Copies a file into place in one step, which is safe while the old one is running.
pub fn install(from: &Path, to: &Path) -> Result<()> {
    let draft = to.with_extension(format!("{}.tmp", std::process::id()));
    fs::copy(from, &draft).and_then(|_| fs::rename(&draft, to)).map_err(cannot("write", to))
}

/// Makes a folder in the cache.
pub fn create(folder: &Path) -> Result<()> {
    fs::create_dir_all(folder).map_err(|error| {
        miette!(
            help = "set MPITRIAL_CACHE to a folder that you may write to",
            "cannot create {}: {error}",
            folder.display()
        )
    })
}
