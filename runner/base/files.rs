//! Reading and writing files so that nothing is lost, and errors name the file.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::Path;

use miette::{Result, miette};
use sha2::{Digest, Sha256};

/// The widest permissions of a file that we write, whatever the umask. Run folders and kits hold
/// commands and programs that we run later, so a group may get to write them, but never everyone.
pub const FILE_MODE: u32 = 0o664;
/// Like [`FILE_MODE`], for a folder or a program.
pub const FOLDER_MODE: u32 = 0o775;

/// Makes a folder and those above it, with at most [`FOLDER_MODE`].
pub fn create_folders(folder: &Path) -> io::Result<()> {
    fs::DirBuilder::new()
        .recursive(true)
        .mode(FOLDER_MODE)
        .create(folder)
}

/// Opens a file for writing, and empties it. A new file has at most [`FILE_MODE`].
fn create_file(path: &Path) -> io::Result<File> {
    File::options()
        .write(true)
        .create(true)
        .truncate(true)
        .mode(FILE_MODE)
        .open(path)
}

/// Like [`fs::write`], but a new file has at most [`FILE_MODE`].
pub fn write_file(path: &Path, text: impl AsRef<[u8]>) -> io::Result<()> {
    create_file(path)?.write_all(text.as_ref())
}

/// Like [`fs::read`], but it refuses a FIFO or a device, which could keep us waiting for ever.
pub fn read_regular(path: impl AsRef<Path>) -> io::Result<Vec<u8>> {
    if !fs::metadata(&path)?.is_file() {
        return Err(io::Error::other("it is not a regular file"));
    }
    fs::read(path)
}

/// Replaces a file in one step, so that a crash leaves the old one or the new one.
pub fn write_whole(path: &Path, bytes: &[u8]) -> Result<()> {
    let mut draft = path.as_os_str().to_owned();
    draft.push(format!(".{}.tmp", std::process::id()));
    if let Err(error) = write_and_rename(Path::new(&draft), path, bytes) {
        let _ = fs::remove_file(&draft);
        return Err(cannot("write", path)(error));
    }
    Ok(())
}

/// Writes the bytes to `draft`, waits until they are on disk, and renames it to `path`.
fn write_and_rename(draft: &Path, path: &Path, bytes: &[u8]) -> io::Result<()> {
    create_folders(path.parent().unwrap_or(Path::new("")))?;
    let mut file = create_file(draft)?;
    file.write_all(bytes)?;
    file.sync_data()?;
    fs::rename(draft, path)
}

/// Turns an I/O error into one that names the file: "cannot read x: ...".
pub fn cannot(verb: &str, path: &Path) -> impl FnOnce(io::Error) -> miette::Report {
    move |error| miette!("cannot {verb} {}: {error}", path.display())
}

/// Finishes a hash, and writes it in hexadecimal digits.
fn hex(hasher: Sha256) -> String {
    hasher
        .finalize()
        .iter()
        .map(|byte| format!("{byte:02x}"))
        .collect()
}

/// One SHA-256 hash of several parts. Their lengths count too, so it matters where each one ends.
pub fn hash<P: AsRef<[u8]>>(parts: impl IntoIterator<Item = P>) -> String {
    let mut hasher = Sha256::new();
    for part in parts {
        hasher.update(part.as_ref().len().to_le_bytes());
        hasher.update(part);
    }
    hex(hasher)
}

/// The SHA-256 hash of a file, as `sha256sum` prints it.
pub fn hash_file(path: &Path) -> Result<String> {
    read_and_hash(path).map_err(cannot("read", path))
}

fn read_and_hash(path: &Path) -> io::Result<String> {
    let mut file = File::open(path)?;
    let mut hasher = Sha256::new();
    let mut buffer = vec![0; 1 << 18];
    loop {
        let length = file.read(&mut buffer)?;
        if length == 0 {
            return Ok(hex(hasher));
        }
        hasher.update(&buffer[..length]);
    }
}

/// Removes all that can be removed from a folder.
pub fn empty_folder(folder: &Path) {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return;
    };
    for entry in entries.flatten() {
        let path = entry.path();
        if std::fs::remove_file(&path).is_err() {
            let _ = std::fs::remove_dir_all(&path);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_fifo_is_refused_and_not_waited_for() {
        let folder = tempfile::tempdir().unwrap();
        let fifo = folder.path().join("rules");
        assert!(
            std::process::Command::new("mkfifo")
                .arg(&fifo)
                .status()
                .unwrap()
                .success()
        );
        assert_eq!(
            read_regular(&fifo).unwrap_err().to_string(),
            "it is not a regular file"
        );
    }
}
