//! `mpitrial new site`: surveys this cluster, and writes its site file.

mod text;

use std::fs::{DirBuilder, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use miette::Result;

use super::scaffold::{cannot_write, refuse_existing, words_of};
use crate::present::terminal::{say, warn_all};
use crate::site::survey::Survey;

/// A site file can run commands, so only its owner may write it or its folder, whatever the umask.
const FILE_MODE: u32 = 0o644;
const FOLDER_MODE: u32 = 0o755;

/// Writes the site file, by default as `sites/NAME.toml`, and returns its path.
pub fn write(file: Option<&Path>) -> Result<PathBuf> {
    if let Some(file) = file {
        refuse_existing(file)?;
    }
    say("Looking for MPIs, modules, a batch system and interfaces");
    let survey = Survey::take();
    let name = match file {
        Some(file) => site_name(file.file_stem().unwrap_or_default()),
        None => site_name(survey.recognition.name.as_ref()),
    };
    let file = match file {
        Some(file) => file.to_owned(),
        None => Path::new("sites").join(format!("{name}.toml")),
    };
    refuse_existing(&file)?;
    let text = text::site_file(&name, &survey);
    create(&file, &text).map_err(|error| cannot_write(&file, error))?;
    warn_all(&survey.faults);
    Ok(file)
}

/// A name that `--site` can take.
fn site_name(wanted: &std::ffi::OsStr) -> String {
    let name = words_of(Some(wanted), "-");
    // `--site none` asks for no site at all.
    if name == "none" {
        return format!("my-{name}");
    }
    name
}

fn create(file: &Path, text: &str) -> io::Result<()> {
    if let Some(folder) = file.parent() {
        let mut builder = DirBuilder::new();
        builder.recursive(true).mode(FOLDER_MODE).create(folder)?;
    }
    let mut options = File::options();
    options.write(true).create_new(true).mode(FILE_MODE);
    options.open(file)?.write_all(text.as_bytes())
}
