//! Where kits and compiled plugins are kept, and the hashes that name them.

use std::env::var_os;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use miette::{Result, miette};
use sha2::{Digest, Sha256};

use crate::results::cannot;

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

fn hex(hasher: Sha256) -> String {
    hasher.finalize().iter().map(|byte| format!("{byte:02x}")).collect()
}

pub fn hash<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref().len().to_le_bytes());
        hasher.update(part);
    }
    hex(hasher)
}

/// As `sha256sum` prints it.
pub fn hash_file(path: &Path) -> Result<String> {
    let read = || -> io::Result<String> {
        let (mut file, mut hasher, mut buffer) = (File::open(path)?, Sha256::new(), vec![0; 1 << 18]);
        loop {
            match file.read(&mut buffer)? {
                0 => return Ok(hex(hasher)),
                length => hasher.update(&buffer[..length]),
            }
        }
    };
    read().map_err(cannot("read", path))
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
