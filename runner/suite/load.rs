//! Finding a suite's text: in a file, bundled with the command, or stored in a run's folder.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use super::typed_secrets::learn_typed_secrets;
use crate::base::files::cannot;
use crate::base::text::escape::toml_list;
use crate::base::text::suggest;
use crate::model::{CATALOG, SuiteSource};
use crate::store::masking;

const MAX_BYTES: u64 = 1 << 20;
/// The path and the text of each file in `suites/`, as the build script lists them.
const BUNDLED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/suites.rs"));

/// The names and texts of the suites that come with the command.
pub fn bundled() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUNDLED.iter().map(|(path, text)| {
        let name = path.trim_start_matches("suites/").trim_end_matches(".toml");
        (name, *text)
    })
}

fn working_folder() -> Result<PathBuf> {
    std::env::current_dir().map_err(cannot("find", Path::new("the working folder")))
}

/// Loads the file of this name, or else the bundled suite. The paths in a bundled suite are
/// relative to the working folder.
pub fn load(name: &str) -> Result<SuiteSource> {
    let path = Path::new(name);
    let here = working_folder()?;
    let (text, folder) = match bundled().find(|(known, _)| *known == name) {
        Some((_, text)) if !path.is_file() => (text.to_owned(), here.clone()),
        _ if !path.exists() => {
            let help = suggest(name, bundled().map(|(name, _)| name));
            bail!(
                help = help,
                "there is no file or bundled suite named {name}"
            );
        }
        _ => {
            let folder = here.join(path.parent().unwrap_or(Path::new("")));
            (read_text(path)?, folder.components().collect())
        }
    };
    let source = SuiteSource {
        name: name.to_owned(),
        folder,
        working_folder: here,
        text,
        ..SuiteSource::default()
    };
    // A suite that was copied from a report has masks in place of its secrets, and its program
    // must not be given those masks.
    masking::restore_suite(&source)
}

/// The suite that runs one command as it was typed, in the working folder.
pub fn of_program(command: &[String]) -> Result<SuiteSource> {
    let here = working_folder()?;
    let name = plugin_name(&command[0]);
    let words = toml_list(command);
    let text = format!("[matrix]\nkernel = \"{name}\"\n\n[plugin.{name}]\ncommand = {words}\n");
    Ok(SuiteSource {
        name,
        folder: here.clone(),
        working_folder: here,
        text,
        ..SuiteSource::default()
    })
}

/// A plugin's name for a program: its file's name as a bare TOML key that no bundled kernel has.
fn plugin_name(program: &str) -> String {
    let file = Path::new(program).file_name().unwrap_or_default();
    let name = file
        .to_string_lossy()
        .replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let mut kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
    if name.is_empty() || kernels.any(|kernel| kernel.name.eq_ignore_ascii_case(&name)) {
        return format!("my-{name}");
    }
    name
}

/// Finds what a stored suite needs to run again: its folders, which may have moved, and its
/// secrets.
pub fn restore_stored(source: &mut SuiteSource, run_folder: &Path) -> Result<()> {
    if masking::restore_suite(source).is_err() {
        let mut moved = source.clone();
        find_folders(&mut moved, run_folder)?;
        learn_typed_secrets(&moved)?;
    }
    *source = masking::restore_suite(source)?;
    find_folders(source, run_folder)
}

/// Finds the folders and the input of a stored suite that has moved.
///
/// Each is looked for where it lay relative to the run's folder, or else relative to the working
/// folder.
fn find_folders(source: &mut SuiteSource, run_folder: &Path) -> Result<()> {
    let has_site_folder = source.site.iter().all(|site| site.folder.is_dir());
    if source.folder.is_dir() && source.working_folder.is_dir() && has_site_folder {
        return Ok(());
    }
    let here = working_folder()?;
    let run_folder = run_folder
        .canonicalize()
        .map_err(cannot("find", run_folder))?;
    let moves = [
        FolderMove {
            from: source.run_folder.clone(),
            to: run_folder,
        },
        FolderMove {
            from: source.working_folder.clone(),
            to: here.clone(),
        },
    ];
    if !source.folder.is_dir() {
        let file_name = Path::new(&source.name).file_name().unwrap_or_default();
        let has_suite = |folder: &Path| folder.join(file_name).is_file();
        source.folder = find_moved(&source.folder, &moves, has_suite).unwrap_or(here.clone());
    }
    if let Some(site) = &mut source.site
        && !site.folder.is_dir()
    {
        let found = find_moved(&site.folder, &moves, Path::is_dir);
        site.folder = found.unwrap_or(source.folder.clone());
    }
    if let Some(stdin) = &mut source.stdin
        && !stdin.is_file()
        && let Some(found) = find_moved(stdin, &moves, Path::is_file)
    {
        *stdin = found;
    }
    if !source.working_folder.is_dir() {
        let found = find_moved(&source.working_folder, &moves, Path::is_dir);
        source.working_folder = found.unwrap_or(here);
    }
    Ok(())
}

/// Where a folder was when a run began, and where it is now.
struct FolderMove {
    from: PathBuf,
    to: PathBuf,
}

impl FolderMove {
    /// Where a path is now, if it has kept its place relative to the folder.
    fn apply(&self, path: &Path) -> Option<PathBuf> {
        for (from, to) in self.from.ancestors().zip(self.to.ancestors()) {
            if let Ok(relative) = path.strip_prefix(from) {
                return Some(to.join(relative));
            }
        }
        None
    }
}

/// The first place that one of the moves takes a path to and that `is_right` accepts.
fn find_moved(
    path: &Path,
    moves: &[FolderMove],
    is_right: impl Fn(&Path) -> bool,
) -> Option<PathBuf> {
    moves
        .iter()
        .filter_map(|folder_move| folder_move.apply(path))
        .find(|candidate| is_right(candidate))
}

/// Reads a suite, a site file or an included one, which must be UTF-8 and at most [`MAX_BYTES`] long.
pub(super) fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_BYTES + 1).read_to_end(&mut bytes))
        .map_err(cannot("read", path))?;
    if bytes.len() as u64 > MAX_BYTES {
        bail!(
            help = "use sweeps, terms and [defaults] in place of long lists",
            "{} is over 1 MiB, the limit for a suite",
            path.display()
        );
    }
    if bytes.starts_with(&[0xff, 0xfe]) || bytes.starts_with(&[0xfe, 0xff]) {
        bail!(help = "save it as UTF-8", "{} is in UTF-16", path.display());
    }
    match String::from_utf8(bytes) {
        Ok(text) => Ok(text),
        Err(error) => {
            let valid = &error.as_bytes()[..error.utf8_error().valid_up_to()];
            let line = valid.split(|byte| *byte == b'\n').count();
            bail!(
                help = "save it as UTF-8",
                "{}:{line}: this is not UTF-8 text",
                path.display()
            )
        }
    }
}
