//! Finds and reads the file that a program writes its results to, whose name may have `*` in it.

use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use crate::base::snapshot::Snapshot;
use crate::base::text::matches_wildcards;
use crate::engine::execute::attempt::failure::OutputFileFailure;
use crate::store::import;

/// A path in which `*` stands for any text within one name. No other character is special.
pub struct OutputName(PathBuf);

impl OutputName {
    pub fn new(text: &str) -> OutputName {
        let parts = Path::new(text).components();
        OutputName(parts.filter(|part| *part != Component::CurDir).collect())
    }

    /// Whether a path that is relative to the launch's folder has this name.
    pub fn matches(&self, path: &Path) -> bool {
        if self.0.iter().count() != path.iter().count() {
            return false;
        }
        let mut parts = self.0.iter().zip(path);
        parts.all(|(wanted, name)| name_matches(wanted, name))
    }

    /// The sorted paths that exist under this name, seen from `folder`.
    fn find(&self, folder: &Path) -> Vec<PathBuf> {
        let mut found = vec![folder.to_owned()];
        for wanted in &self.0 {
            found = found
                .iter()
                .flat_map(|parent| children_named(parent, wanted))
                .collect();
        }
        found.retain(|path| path.exists());
        found.sort();
        found
    }
}

/// The paths in `parent` that match one part of an output's name.
fn children_named(parent: &Path, wanted: &OsStr) -> Vec<PathBuf> {
    if !wanted.to_string_lossy().contains('*') {
        return vec![parent.join(wanted)];
    }
    let Ok(entries) = parent.read_dir() else {
        return Vec::new();
    };
    entries
        .flatten()
        .filter(|entry| name_matches(wanted, &entry.file_name()))
        .map(|entry| entry.path())
        .collect()
}

/// Whether one part of a path matches. As in a shell, `*` does not match the dot that hides a file.
fn name_matches(wanted: &OsStr, name: &OsStr) -> bool {
    let wanted = wanted.to_string_lossy();
    let name = name.to_string_lossy();
    if !wanted.contains('*') {
        return wanted == name;
    }
    if name.starts_with('.') && !wanted.starts_with('.') {
        return false;
    }
    matches_wildcards(&wanted, &name)
}

/// The file that one launch is to write.
pub struct OutputFile {
    name: OutputName,
    folder: PathBuf,
    /// The files of that name that were there before the launch.
    before: Snapshot,
}

impl OutputFile {
    /// Notes which files of that name exist. It is called before the launch, with the launch's folder.
    pub fn expect(name: OutputName, folder: &Path) -> OutputFile {
        let before = Snapshot::of(&name.find(folder));
        OutputFile {
            name,
            folder: folder.to_owned(),
            before,
        }
    }

    /// The text of the one file of that name that the launch wrote.
    pub fn read(&self) -> Result<String, OutputFileFailure> {
        let mut written = self.name.find(&self.folder);
        written.retain(|file| self.before.is_touched(file));
        let file_name = self.name.0.file_name().unwrap_or_default();
        let wanted = file_name.display().to_string();
        match &written[..] {
            [] => Err(OutputFileFailure::NotWritten { wanted }),
            // Opening a FIFO would wait for ever.
            [file] if !file.is_file() => Err(OutputFileFailure::Irregular {
                file: self.shown(file),
            }),
            [file] => import::read_file(file).map_err(OutputFileFailure::Unreadable),
            [first, second, ..] => Err(OutputFileFailure::Ambiguous {
                count: written.len(),
                wanted,
                first: self.shown(first),
                second: self.shown(second),
            }),
        }
    }

    /// A file's path from the launch's folder, for messages.
    fn shown(&self, file: &Path) -> String {
        let relative = file.strip_prefix(&self.folder).unwrap_or(file);
        relative.display().to_string()
    }
}
