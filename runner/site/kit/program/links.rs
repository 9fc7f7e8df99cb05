//! Making a build's result independent of the files that the next build will overwrite.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use miette::{IntoDiagnostic, Result, bail};
use walkdir::WalkDir;

use crate::base::files::cannot;

/// Puts a copy in place of each hard link in a folder, and of each symbolic link to a file outside
/// it.
pub(super) fn replace_by_copies(folder: &Path) -> Result<()> {
    let folder = folder.canonicalize().map_err(cannot("find", folder))?;
    let entries = WalkDir::new(&folder)
        .into_iter()
        .collect::<Result<Vec<_>, _>>()
        .into_diagnostic()?;
    for entry in entries {
        let path = entry.path();
        if entry.file_type().is_file() && path.metadata().map_err(cannot("read", path))?.nlink() > 1
        {
            replace_by_copy(path)?;
        }
        // A dangling link shares no file with another build.
        let Ok(target) = path.canonicalize() else {
            continue;
        };
        if target.starts_with(&folder) {
            continue;
        }
        if target.is_dir() {
            bail!(
                help = "copy the folder instead, as with `cp -RL`",
                "{} is a link to the folder {}, which another build could change",
                path.display(),
                target.display()
            );
        }
        if target.is_file() {
            replace_by_copy(path)?;
        }
    }
    Ok(())
}

fn replace_by_copy(link: &Path) -> Result<()> {
    let folder = link.parent().unwrap_or(link);
    let copy = tempfile::NamedTempFile::new_in(folder)
        .map_err(cannot("write to", folder))?
        .into_temp_path();
    fs::copy(link, &copy).map_err(cannot("copy", link))?;
    fs::rename(&copy, link).map_err(cannot("replace", link))
}
