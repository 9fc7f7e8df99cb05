//! Working starting points for a suite and for a plugin.
//!
//! The templates are real files whose name is "example" throughout, and the C kernel is the one in
//! `plugins/example-c`. The Rust manifests lie here under other names, since `cargo package` leaves
//! out any folder with a `Cargo.toml`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use miette::{Report, Result, bail, miette};

use crate::site::kit::SOURCES;

const PLACEHOLDER: &str = "example";
const C_KERNEL: &str = include_str!("../../../plugins/example-c/ring.c");
const C_SUITE: &str = include_str!("../../../plugins/example-c/suite.toml");
const C_HEADER: &str = include_str!("../../../plugins/include/mpitrial.h");

/// The files of a plugin: each one's path within the plugin's folder, and its text.
type PluginFiles = Vec<(&'static str, String)>;

/// The languages for which there is a plugin to start from.
#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Language {
    C,
    Fortran,
    Rust,
}

/// Files that are yet to be written.
#[derive(Debug)]
pub struct Scaffold {
    pub name: String,
    files: Vec<(PathBuf, String)>,
}

impl Scaffold {
    /// A small suite of bundled kernels, named after its file.
    pub fn suite(file: &Path) -> Scaffold {
        let name = words_of(file.file_stem(), "-");
        let text = include_str!("suite.toml").replace(PLACEHOLDER, &name);
        Scaffold {
            name,
            files: vec![(file.to_owned(), text)],
        }
    }

    /// A suite for an existing program, and beside it a sample program to stand in for the user's program.
    pub fn program(file: &Path) -> Scaffold {
        let name = words_of(file.file_stem(), "-");
        let suite = include_str!("program/suite.toml").replace(PLACEHOLDER, &name);
        let sample_file = file.with_file_name(format!("{name}-sample.c"));
        let sample = include_str!("program/sample.c").to_owned();
        let files = vec![(file.to_owned(), suite), (sample_file, sample)];
        Scaffold { name, files }
    }

    /// A plugin with one kernel, its build file and a suite. It is named after its folder.
    pub fn plugin(folder: &Path, language: Language) -> Scaffold {
        let name = plugin_name(folder);
        let files = match language {
            Language::C => c_files(&name),
            Language::Fortran => fortran_files(&name),
            Language::Rust => rust_files(&name),
        };
        let files = files
            .into_iter()
            .map(|(path, text)| (folder.join(path), text))
            .collect();
        Scaffold { name, files }
    }

    /// Writes the files. If any of them is there already, it fails before writing one.
    pub fn write(&self) -> Result<()> {
        for (path, _) in &self.files {
            refuse_existing(path)?;
        }
        for (path, text) in &self.files {
            create(path, text).map_err(|error| cannot_write(path, error))?;
        }
        Ok(())
    }
}

/// Fails if there is anything at this path, even a link that leads nowhere.
pub fn refuse_existing(path: &Path) -> Result<()> {
    if path.symlink_metadata().is_ok() {
        bail!(
            help = "choose another name, or remove it first",
            "{} exists already",
            path.display()
        );
    }
    Ok(())
}

/// The error for a new file that could not be written.
pub fn cannot_write(path: &Path, error: std::io::Error) -> Report {
    miette!(
        help = "choose a place that you can write to",
        "cannot write {}: {error}",
        path.display()
    )
}

fn plugin_name(folder: &Path) -> String {
    let folder = std::path::absolute(folder).unwrap_or_default();
    let name = words_of(folder.file_name(), "_");
    // These names would be taken for the SDK or for MPI itself.
    let is_taken = ["mpi", "mpich", "mpitrial"].contains(&name.as_str());
    // A crate's name cannot begin with a digit.
    if is_taken || name.starts_with(|c: char| c.is_ascii_digit()) {
        return format!("my_{name}");
    }
    name
}

fn c_files(name: &str) -> PluginFiles {
    let named = |template: &str| template.replace(PLACEHOLDER, name);
    vec![
        ("Makefile", named(include_str!("c/Makefile"))),
        ("ring.c", named(C_KERNEL)),
        ("suite.toml", named(C_SUITE)),
        ("mpitrial.h", C_HEADER.to_owned()),
    ]
}

fn fortran_files(name: &str) -> PluginFiles {
    let named = |template: &str| template.replace(PLACEHOLDER, name);
    let sources = r#"["mpitrial.f90", "ring.f90", "plugin.c"]"#;
    let bindings = include_str!("fortran/mpitrial.f90");
    vec![
        ("Makefile", named(include_str!("fortran/Makefile"))),
        ("ring.f90", include_str!("fortran/ring.f90").to_owned()),
        ("plugin.c", named(&fortran_description())),
        ("suite.toml", named(C_SUITE).replace(r#""ring.c""#, sources)),
        ("mpitrial.f90", bindings.to_owned()),
        ("mpitrial.h", C_HEADER.to_owned()),
    ]
}

/// The files of a Rust plugin, which include a copy of the SDK.
fn rust_files(name: &str) -> PluginFiles {
    let named = |template: &str| template.replace(PLACEHOLDER, name);
    let sdk_manifest = include_str!("rust/sdk-manifest.toml");
    let sdk_root = "#[path = \"mod.rs\"]\npub mod sdk;\n";
    let mut files = vec![
        ("Cargo.toml", named(include_str!("rust/manifest.toml"))),
        ("src/lib.rs", named(include_str!("rust/lib.rs"))),
        ("suite.toml", named(include_str!("rust/suite.toml"))),
        ("sdk/Cargo.toml", sdk_manifest.to_owned()),
        ("sdk/LICENSE", include_str!("../../../LICENSE").to_owned()),
        ("sdk/lib.rs", sdk_root.to_owned()),
        ("sdk/mpitrial.h", C_HEADER.to_owned()),
    ];
    for (path, text) in SOURCES.iter() {
        if let Some(path) = path.strip_prefix("plugins/")
            && path.starts_with("sdk/")
        {
            files.push((path, text.to_string()));
        }
    }
    files
}

/// The C file that describes the Fortran plugin: the C kernel's description, with the Fortran
/// kernel's callbacks in place of its own.
fn fortran_description() -> String {
    let start = C_KERNEL.find("static const mpitrial_param").unwrap_or(0);
    let mut text = include_str!("fortran/plugin-head.c").to_owned() + &C_KERNEL[start..];
    for callback in ["setup", "run", "verify", "teardown"] {
        text = text.replace(&format!("= {callback},"), &format!("= ring_{callback},"));
    }
    text
}

/// Writes a new file, and makes the folders above it.
fn create(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::File::create_new(path)?.write_all(text.as_bytes())
}

/// The words of a file's name, in lower case and joined by `separator`. The result needs no quoting
/// in a Makefile, in TOML or in a string.
pub fn words_of(file: Option<&std::ffi::OsStr>, separator: &str) -> String {
    let file = file
        .unwrap_or_default()
        .to_string_lossy()
        .to_ascii_lowercase();
    let words: Vec<&str> = file
        .split(|c: char| !c.is_ascii_alphanumeric())
        .filter(|word| !word.is_empty())
        .collect();
    if words.is_empty() {
        PLACEHOLDER.to_owned()
    } else {
        words.join(separator)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn any_folder_name_gives_a_plugin_name_that_needs_no_quoting() {
        let name = |folder: &str| Scaffold::plugin(Path::new(folder), Language::C).name;
        assert_eq!(name("/a/Acme Net-\"x\"/"), "acme_net_x");
        assert_eq!(
            [name("3com"), name("mpi"), name("é")],
            ["my_3com", "my_mpi", "example"]
        );
    }
}
