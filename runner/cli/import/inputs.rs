//! Turns the paths on the command line of `import` into the files to read, each only once.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use miette::{Report, Result, bail, miette};

use super::warn_of;
use crate::base::files::cannot;
use crate::present::terminal::warn;
use crate::store::import::{Labelled, PathPattern, files_in};

/// A file to import.
pub struct InputFile {
    pub path: PathBuf,
    /// Whether the user named only its folder, and so may not mean it.
    pub is_from_folder: bool,
    /// The labels that `--label-from` takes from its path.
    pub labels: BTreeMap<String, String>,
    /// The folder above the part of its path that gives the labels.
    above: PathBuf,
    /// When it was last changed.
    pub changed: Option<Timestamp>,
}

/// The files that `paths` are or hold, with the labels that `pattern` gives them.
pub fn find(paths: &[PathBuf], pattern: Option<&PathPattern>) -> Result<Vec<InputFile>> {
    refuse_duplicates(paths)?;
    let mut inputs = Vec::new();
    let mut seen = HashSet::new();
    let mut unmatched = Vec::new();
    let mut repeated = Vec::new();
    for given in paths {
        let folder = given.is_dir().then_some(given.as_path());
        let files = match folder {
            Some(folder) => files_in(folder)?,
            None => vec![given.clone()],
        };
        for path in files {
            let file = path.metadata().map_err(cannot("read", &path))?;
            let Some(Labelled { labels, above }) = labels_of(&path, folder, pattern)? else {
                unmatched.push(path.display().to_string());
                continue;
            };
            if !seen.insert((file.dev(), file.ino())) {
                repeated.push(path.display().to_string());
                continue;
            }
            let changed = file.modified().ok().and_then(|time| time.try_into().ok());
            inputs.push(InputFile {
                path,
                is_from_folder: folder.is_some(),
                labels,
                above,
                changed,
            });
        }
    }
    if inputs.is_empty() {
        if let Some(pattern) = pattern
            && let Some(path) = unmatched.first()
        {
            return Err(no_match(pattern, path.as_ref()));
        }
        bail!("there are no files to import in {}", paths[0].display());
    }
    warn_of(
        "passed over, for a path that --label-from does not match",
        &unmatched,
    );
    warn_of(
        "read only once, though reached by another path too",
        &repeated,
    );
    Ok(inputs)
}

fn refuse_duplicates(paths: &[PathBuf]) -> Result<()> {
    let mut seen = HashSet::new();
    for path in paths {
        if !seen.insert(path) {
            bail!(
                "{} is given twice, and its launches would count twice",
                path.display()
            );
        }
    }
    Ok(())
}

/// The labels of a file, which was found in `folder` or else named by itself. If the pattern does
/// not match, a file from a folder gives `None`, and a file that was named is an error.
fn labels_of(
    path: &Path,
    folder: Option<&Path>,
    pattern: Option<&PathPattern>,
) -> Result<Option<Labelled>> {
    let Some(pattern) = pattern else {
        let above = path.parent().or(folder).unwrap_or(path).to_owned();
        return Ok(Some(Labelled {
            above,
            ..Labelled::default()
        }));
    };
    let labelled = pattern.labels(path, folder);
    if labelled.is_none() && folder.is_none() {
        return Err(no_match(pattern, path));
    }
    Ok(labelled)
}

fn no_match(pattern: &PathPattern, path: &Path) -> Report {
    miette!(
        help = "a pattern must match up to the end of the file's name; `*` stays within one name, and `**` does not",
        "--label-from '{}' does not match {}",
        pattern.text,
        path.display()
    )
}

/// Warns if files from different folders have the same labels, and so count as repeats. Folders
/// often stand for different machines or settings, whose differences must not pass for noise.
pub fn warn_of_pooling(read: &[&InputFile]) {
    let mut first_folders = BTreeMap::new();
    for input in read.iter().filter(|input| input.is_from_folder) {
        let first = *first_folders.entry(&input.labels).or_insert(&input.above);
        if *first != input.above {
            warn(format_args!(
                "no label tells {} from {}, so their tables of one benchmark count as repeats; if they differ, name them in --label-from",
                input.above.display(),
                first.display()
            ));
            return;
        }
    }
}

/// A text that identifies a set of files. It stays the same for as long as none is moved or changed.
pub fn origin(inputs: &[InputFile]) -> String {
    let mut files = Vec::new();
    for input in inputs {
        let path = input.path.canonicalize().ok();
        files.push(format!("{path:?}{:?}", input.changed));
    }
    files.sort();
    files.concat()
}
