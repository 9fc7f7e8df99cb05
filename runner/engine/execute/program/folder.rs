//! Makes the fresh folder of one launch of a program, with its templates and input files.

use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::{Component, Path, PathBuf};

use tempfile::TempDir;

use super::listing::change_unnoticed;
use super::output::OutputName;
use crate::base::files::empty_folder;
use crate::base::system::copy_and_write_back;
use crate::engine::execute::attempt::failure::SetupFailure;
use crate::suite::plan::CellProgram;

/// How the name of a fresh folder begins.
pub const PREFIX: &str = ".mpitrial-";

/// A private folder, which is removed when this is dropped.
pub struct FreshFolder {
    folder: TempDir,
    parent: PathBuf,
}

impl FreshFolder {
    /// Makes the folder in `parent`, which other hosts are likelier to see than a temporary folder.
    pub fn empty_in(parent: &Path) -> io::Result<FreshFolder> {
        let mut builder = tempfile::Builder::new();
        builder
            .prefix(PREFIX)
            .permissions(Permissions::from_mode(0o700));
        let made = change_unnoticed(parent, || builder.tempdir_in(parent));
        Ok(FreshFolder {
            folder: made.or_else(|_| builder.tempdir())?,
            parent: parent.to_owned(),
        })
    }

    pub fn path(&self) -> &Path {
        self.folder.path()
    }
}

impl Drop for FreshFolder {
    fn drop(&mut self) {
        // Emptying may take long, and a program's change to the parent would go unnoticed meanwhile.
        empty_folder(self.path());
        let _ = change_unnoticed(&self.parent, || fs::remove_dir(self.path()));
    }
}

/// Makes the folder, and puts each input in it under the name that it has from the program's folder.
pub fn make(
    program: CellProgram,
    output: Option<&OutputName>,
) -> Result<FreshFolder, SetupFailure> {
    let fresh = FreshFolder::empty_in(program.folder).map_err(SetupFailure::MakeFolder)?;
    let table = &program.program.table;
    for template in &table.templates {
        let path = fresh.path().join(&template.name);
        write_file(&path, &program.fill(&template.text))
            .map_err(|error| SetupFailure::WriteTemplate { path, error })?;
    }
    for file in program.program.input_files() {
        let name = name_in_folder(file, program.folder);
        // The program might append to the results of an earlier run that lie among its inputs.
        let is_listed = table.inputs.iter().any(|input| **input == *file);
        if !is_listed && output.is_some_and(|output| output.matches(&name)) {
            continue;
        }
        let path = fresh.path().join(name);
        let is_taken = path.symlink_metadata().is_ok();
        if !is_taken && let Err(error) = provide(file, &path) {
            return Err(SetupFailure::CopyInput {
                from: file.to_path_buf(),
                to: path,
                error,
            });
        }
    }
    Ok(fresh)
}

/// An input's path within the fresh folder. A file outside the program's folder keeps only its own name.
pub fn name_in_folder(file: &Path, program_folder: &Path) -> PathBuf {
    match file.strip_prefix(program_folder) {
        Ok(name) if !name.components().any(|part| part == Component::ParentDir) => name.to_owned(),
        _ => file.file_name().unwrap_or_default().into(),
    }
}

/// Copies an input, since the program could write through a link. Only a file that belongs to
/// another user and cannot be written is linked. A script could make the user's own file writable.
fn provide(file: &Path, to: &Path) -> io::Result<()> {
    make_parent(to)?;
    // SAFETY: the call takes nothing and cannot fail.
    let is_own = file.metadata()?.uid() == unsafe { libc::geteuid() };
    if !is_own && !is_writable(file)? {
        return symlink(file, to);
    }
    copy_and_write_back(file, to)
}

fn is_writable(file: &Path) -> io::Result<bool> {
    let path = std::ffi::CString::new(file.as_os_str().as_encoded_bytes())?;
    // SAFETY: the path is a C string that outlives the call.
    Ok(unsafe { libc::access(path.as_ptr(), libc::W_OK) } == 0)
}

fn write_file(path: &Path, text: &str) -> io::Result<()> {
    make_parent(path)?;
    fs::write(path, text)
}

fn make_parent(path: &Path) -> io::Result<()> {
    match path.parent() {
        Some(parent) => fs::create_dir_all(parent),
        None => Ok(()),
    }
}
