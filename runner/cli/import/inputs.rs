//! From the paths on the command line to the files that are read, each once.

use std::collections::{BTreeMap, HashSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use jiff::Timestamp;
use miette::{Result, bail};

use super::{warn, warn_of};
use crate::files::cannot;
use crate::import::{Labelled, PathPattern, files_in};

pub struct Input {
    pub path: PathBuf,
    /// Whether the user named only its folder, and so may not mean it.
    pub is_from_folder: bool,
    pub labels: BTreeMap<String, String>,
    /// The folder that its labels do not tell from others.
    above: PathBuf,
    pub changed: Option<Timestamp>,
}

pub fn find(paths: &[PathBuf], pattern: Option<&PathPattern>) -> Result<Vec<Input>> {
    let mut typed = HashSet::new();
    if let Some(path) = paths.iter().find(|&path| !typed.insert(path)) {
        bail!(
            "{} is given twice, and its launches would count twice",
            path.display()
        );
    }
    let (mut inputs, mut seen) = (Vec::new(), HashSet::new());
    let (mut unmatched, mut repeated) = (Vec::new(), Vec::new());
    for given in paths {
        let folder = given.is_dir().then_some(given.as_path());
        for path in folder.map_or_else(|| Ok(vec![given.clone()]), files_in)? {
            let file = path.metadata().map_err(cannot("read", &path))?;
            let Labelled { labels, above } =
                match pattern.map(|pattern| (pattern, pattern.labels(&path, folder))) {
                    None => Labelled {
                        above: path.parent().unwrap_or(given).to_owned(),
                        ..Labelled::default()
                    },
                    Some((_, Some(labels))) => labels,
                    Some((pattern, None)) if folder.is_none() => return no_match(pattern, &path),
                    Some((_, None)) => {
                        unmatched.push(path.display().to_string());
                        continue;
                    }
                };
            if !seen.insert((file.dev(), file.ino())) {
                repeated.push(path.display().to_string());
                continue;
            }
            let changed = file.modified().ok().and_then(|time| time.try_into().ok());
            inputs.push(Input {
                path,
                is_from_folder: folder.is_some(),
                labels,
                above,
                changed,
            });
        }
    }
    match (&inputs[..], pattern.zip(unmatched.first())) {
        ([], Some((pattern, path))) => return no_match(pattern, path.as_ref()),
        ([], None) => bail!("there are no files to import in {}", paths[0].display()),
        _ => {}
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

fn no_match<T>(pattern: &PathPattern, path: &Path) -> Result<T> {
    bail!(
        help = "a pattern must match up to the end of the file's name; `*` stays within one name, and `**` does not",
        "--label-from '{}' does not match {}",
        pattern.text,
        path.display()
    )
}

/// Folders often stand for different machines or settings, which must not pass for noise.
pub fn warn_of_pooling(read: &[&Input]) {
    let mut first_with = BTreeMap::new();
    for input in read.iter().filter(|input| input.is_from_folder) {
        let first = *first_with.entry(&input.labels).or_insert(&input.above);
        if *first != input.above {
            return warn(format_args!(
                "no label tells {} from {}, so their tables of one benchmark count as repeats; if they differ, name them in --label-from",
                input.above.display(),
                first.display()
            ));
        }
    }
}

/// The same for as long as these files stay where and as they are.
pub fn origin(inputs: &[Input]) -> String {
    let of = |input: &Input| format!("{:?}{:?}", input.path.canonicalize().ok(), input.changed);
    let mut files: Vec<String> = inputs.iter().map(of).collect();
    files.sort();
    files.concat()
}
