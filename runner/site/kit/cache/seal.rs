//! The record of what a build wrote, by which a cached result is verified before it is used.
//!
//! A seal is written last, so a build that was cut short has none.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use miette::{IntoDiagnostic, Result, bail};
use serde::{Deserialize, Serialize};
use walkdir::WalkDir;

use super::hash_library;
use crate::base::files::{cannot, hash, write_whole};

const OWNER_EXECUTES: u32 = 0o100;

/// The names, hashes and modes of the files that a build wrote.
#[derive(Debug, Serialize, Deserialize)]
pub struct Seal {
    files: Vec<SealedFile>,
}

#[derive(Debug, PartialEq, Serialize, Deserialize)]
struct SealedFile {
    /// The path relative to the build's result. It is empty if the result is one file.
    name: PathBuf,
    sha256: String,
    is_executable: bool,
}

impl Seal {
    /// Describes a build's result, which is a file or a folder.
    pub fn of(result: &Path) -> Result<Seal> {
        let mut files = Vec::new();
        for entry in WalkDir::new(result).sort_by_file_name() {
            let path = entry.into_diagnostic()?.into_path();
            if path.is_file() {
                let name = path.strip_prefix(result).into_diagnostic()?;
                files.push(SealedFile::of(result, name)?);
            }
        }
        if files.is_empty() && !result.is_dir() {
            bail!(
                "{} is neither a regular file nor a folder",
                result.display()
            );
        }
        Ok(Seal { files })
    }

    /// Reads a seal. Returns `None` if the seal is missing or damaged.
    pub fn read(path: &Path) -> Option<Seal> {
        serde_json::from_slice(&fs::read(path).ok()?).ok()
    }

    pub fn write(&self, path: &Path) -> Result<()> {
        write_whole(path, &serde_json::to_vec(self).into_diagnostic()?)
    }

    /// Whether all that the build wrote is unchanged. Files added since, such as logs, do not
    /// count.
    pub fn matches(&self, result: &Path) -> bool {
        result.exists() && self.files.iter().all(|file| file.is_intact(result))
    }

    /// One hash of the names and contents of all the files.
    pub fn digest(&self) -> String {
        hash(
            self.files
                .iter()
                .map(|file| format!("{} {}", file.name.display(), file.sha256)),
        )
    }
}

impl SealedFile {
    fn is_intact(&self, result: &Path) -> bool {
        SealedFile::of(result, &self.name).is_ok_and(|now| now == *self)
    }

    fn of(result: &Path, name: &Path) -> Result<SealedFile> {
        // Joining an empty name would add a slash.
        let path = if name.as_os_str().is_empty() {
            result.to_owned()
        } else {
            result.join(name)
        };
        let mode = path.metadata().map_err(cannot("read", &path))?.mode();
        Ok(SealedFile {
            name: name.to_owned(),
            sha256: hash_library(&path)?,
            is_executable: mode & OWNER_EXECUTES != 0,
        })
    }
}

#[cfg(test)]
mod tests {
    use tempfile::tempdir;

    use super::*;
    use crate::site::kit::fixtures::{set_mode, write};

    #[test]
    fn a_stored_seal_matches_until_the_files_content_or_mode_changes() {
        let folder = tempdir().unwrap();
        let program = write(&folder, "program", "one");
        let stored = folder.path().join("program.built");
        Seal::of(&program).unwrap().write(&stored).unwrap();
        let seal = Seal::read(&stored).unwrap();
        assert!(seal.matches(&program));
        write(&folder, "program", "two");
        assert!(!seal.matches(&program));
        write(&folder, "program", "one");
        assert!(seal.matches(&program));
        set_mode(&program, 0o700);
        assert!(!seal.matches(&program));
    }

    #[test]
    fn a_sealed_folder_may_gain_files_but_not_lose_any() {
        let folder = tempdir().unwrap();
        let program = write(&folder, "bin/program", "one");
        let seal = Seal::of(folder.path()).unwrap();
        write(&folder, "run.log", "started");
        assert!(seal.matches(folder.path()));
        fs::remove_file(program).unwrap();
        assert!(!seal.matches(folder.path()));
    }

    #[test]
    fn a_digest_depends_on_names_and_contents_but_not_on_the_place() {
        let digest = digest_of_folder_with("a", "one");
        assert_eq!(digest_of_folder_with("a", "one"), digest);
        assert_ne!(digest_of_folder_with("b", "one"), digest);
        assert_ne!(digest_of_folder_with("a", "two"), digest);
    }

    fn digest_of_folder_with(name: &str, text: &str) -> String {
        let folder = tempdir().unwrap();
        write(&folder, name, text);
        Seal::of(folder.path()).unwrap().digest()
    }

    #[test]
    fn a_missing_or_damaged_seal_is_none() {
        let folder = tempdir().unwrap();
        assert!(Seal::read(&folder.path().join("missing")).is_none());
        assert!(Seal::read(&write(&folder, "damaged", "{\"files\":[")).is_none());
    }
}
