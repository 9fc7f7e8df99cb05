//! Finding a suite's text: in a file, or bundled with the command.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use super::Suite;
use crate::files::cannot;
use crate::model::{CATALOG, SuiteSource};
use crate::store::masking;
use crate::text::suggest;

const MAX_BYTES: u64 = 1 << 20;
const BUNDLED: &[(&str, &str)] = include!(concat!(env!("OUT_DIR"), "/suites.rs"));

/// The names and texts of the suites that come with the command.
pub fn bundled() -> impl Iterator<Item = (&'static str, &'static str)> {
    BUNDLED.iter().map(|(path, text)| {
        (
            path.trim_start_matches("suites/").trim_end_matches(".toml"),
            *text,
        )
    })
}

/// `name` is a file, or else a bundled suite, whose paths are relative to the working folder.
pub fn load(name: &str) -> Result<SuiteSource> {
    let path = Path::new(name);
    let here = std::env::current_dir().map_err(cannot("find", Path::new("the working folder")))?;
    let (text, folder) = match bundled().find(|(known, _)| *known == name) {
        Some((_, text)) if !path.is_file() => (text.to_owned(), here.clone()),
        _ if !path.exists() => {
            let help = suggest(name, bundled().map(|(name, _)| name));
            bail!(
                help = help,
                "there is no file or bundled suite named {name}"
            );
        }
        _ => (
            read(path)?,
            here.join(path.parent().unwrap_or(Path::new("")))
                .components()
                .collect(),
        ),
    };
    let source = SuiteSource {
        name: name.to_owned(),
        folder,
        working_folder: here,
        text,
        ..SuiteSource::default()
    };
    // A suite that was copied from a report has masks, which its program must not be given.
    masking::restore_suite(&source)
}

/// The suite that runs one command as it was typed, in the working folder.
pub fn of_program(command: &[String]) -> Result<SuiteSource> {
    let here = std::env::current_dir().map_err(cannot("find", Path::new("the working folder")))?;
    let file = Path::new(&command[0])
        .file_name()
        .unwrap_or_default()
        .to_string_lossy();
    let mut name = file.replace(|c: char| !c.is_ascii_alphanumeric() && c != '_', "-");
    let mut kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
    if name.is_empty() || kernels.any(|kernel| kernel.name.eq_ignore_ascii_case(&name)) {
        name.insert_str(0, "my-");
    }
    // A string in JSON is one in TOML, except for DEL.
    let words = serde_json::Value::from(command)
        .to_string()
        .replace("${", "$${")
        .replace('\x7f', "\\u007f");
    let text = format!("[matrix]\nkernel = \"{name}\"\n\n[plugin.{name}]\ncommand = {words}\n");
    Ok(SuiteSource {
        name,
        folder: here.clone(),
        working_folder: here,
        text,
        ..SuiteSource::default()
    })
}

/// Finds what a stored suite needs to run again: its folders, which may have moved, and its secrets.
pub fn restore_stored(source: &mut SuiteSource, run_folder: &Path) -> Result<()> {
    if masking::restore_suite(source).is_err() {
        learn_typed_secrets(source, run_folder)?;
    }
    *source = masking::restore_suite(source)?;
    find_folders(source, run_folder)
}

/// The secrets that were typed into a suite's file are in no variable, so they are looked for there.
fn learn_typed_secrets(stored: &SuiteSource, run_folder: &Path) -> Result<()> {
    let mut moved = stored.clone();
    find_folders(&mut moved, run_folder)?;
    let file = moved
        .folder
        .join(Path::new(&moved.name).file_name().unwrap_or_default());
    if let Ok(mut typed) = load(&file.to_string_lossy()) {
        typed.variables = moved.variables;
        // Reading and masking it make its secrets known. The file may have any other fault by now.
        let _ = Suite::parse(&typed);
        masking::mask_suite(&mut typed);
    }
    Ok(())
}

/// Finds the folders of a stored suite that has moved: where they lie from the run's folder as they
/// did then, or else from the working folder.
fn find_folders(source: &mut SuiteSource, run_folder: &Path) -> Result<()> {
    if source.folder.is_dir() && source.working_folder.is_dir() {
        return Ok(());
    }
    let here = std::env::current_dir().map_err(cannot("find", Path::new("the working folder")))?;
    let run_folder = run_folder
        .canonicalize()
        .map_err(cannot("find", run_folder))?;
    let file = Path::new(&source.name)
        .file_name()
        .unwrap_or_default()
        .to_owned();
    let moves = [
        (source.run_folder.clone(), run_folder),
        (source.working_folder.clone(), here.clone()),
    ];
    let moved = |folder: &Path| {
        Vec::from_iter(
            moves
                .iter()
                .filter_map(|(then, now)| moved_along(folder, then, now)),
        )
    };
    if !source.folder.is_dir() {
        source.folder = moved(&source.folder)
            .into_iter()
            .find(|folder| folder.join(&file).is_file())
            .unwrap_or(here.clone());
    }
    if let Some(stdin) = &mut source.stdin
        && !stdin.is_file()
        && let Some(found) = moved(stdin).into_iter().find(|file| file.is_file())
    {
        *stdin = found;
    }
    if !source.working_folder.is_dir() {
        source.working_folder = moved(&source.working_folder)
            .into_iter()
            .find(|folder| folder.is_dir())
            .unwrap_or(here);
    }
    Ok(())
}

/// Where `path` is, if it has kept its place beside a folder that has moved.
fn moved_along(path: &Path, then: &Path, now: &Path) -> Option<PathBuf> {
    then.ancestors()
        .zip(now.ancestors())
        .find_map(|(then, now)| Some(now.join(path.strip_prefix(then).ok()?)))
}

fn read(path: &Path) -> Result<String> {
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
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()]
                .split(|byte| *byte == b'\n')
                .count();
            bail!(
                help = "save it as UTF-8",
                "{}:{line}: this is not UTF-8 text",
                path.display()
            )
        }
    }
}
