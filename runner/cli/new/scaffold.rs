//! Working starting points for a suite and for a plugin.
//!
//! The templates are real files whose name is "example" throughout, and the C kernel is the one in
//! `plugins/example-c`. The Rust manifests lie here under other names, since `cargo package` leaves
//! out any folder with a `Cargo.toml`.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use miette::{Result, miette};

use crate::kit::SOURCES;

const PLACEHOLDER: &str = "example";
const C_KERNEL: &str = include_str!("../../../plugins/example-c/ring.c");
const C_SUITE: &str = include_str!("../../../plugins/example-c/suite.toml");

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
    pub fn suite(file: &Path) -> Scaffold {
        let name = words_of(file.file_stem(), "-");
        let text = include_str!("suite.toml").replace(PLACEHOLDER, &name);
        Scaffold {
            name,
            files: vec![(file.to_owned(), text)],
        }
    }

    pub fn program(file: &Path) -> Scaffold {
        let name = words_of(file.file_stem(), "-");
        let suite = include_str!("program/suite.toml").replace(PLACEHOLDER, &name);
        let sample = file.with_file_name(format!("{name}-sample.c"));
        Scaffold {
            name,
            files: vec![
                (file.to_owned(), suite),
                (sample, include_str!("program/sample.c").to_owned()),
            ],
        }
    }

    /// Named after its folder.
    pub fn plugin(folder: &Path, language: Language) -> Scaffold {
        let mut name = words_of(
            std::path::absolute(folder).unwrap_or_default().file_name(),
            "_",
        );
        // A crate cannot begin with a digit, and these would be taken for the SDK or for MPI itself.
        if name.starts_with(|c: char| c.is_ascii_digit())
            || ["mpi", "mpich", "mpitrial"].contains(&&*name)
        {
            name.insert_str(0, "my_");
        }
        let named = |template: &str| template.replace(PLACEHOLDER, &name);
        let mut files = match language {
            Language::C => vec![
                ("Makefile", named(include_str!("c/Makefile"))),
                ("ring.c", named(C_KERNEL)),
                ("suite.toml", named(C_SUITE)),
                (
                    "mpitrial.h",
                    include_str!("../../../plugins/include/mpitrial.h").to_owned(),
                ),
            ],
            Language::Fortran => vec![
                ("Makefile", named(include_str!("fortran/Makefile"))),
                ("ring.f90", include_str!("fortran/ring.f90").to_owned()),
                ("plugin.c", named(&fortran_description())),
                (
                    "suite.toml",
                    named(C_SUITE)
                        .replace(r#""ring.c""#, r#"["mpitrial.f90", "ring.f90", "plugin.c"]"#),
                ),
                (
                    "mpitrial.f90",
                    include_str!("fortran/mpitrial.f90").to_owned(),
                ),
                (
                    "mpitrial.h",
                    include_str!("../../../plugins/include/mpitrial.h").to_owned(),
                ),
            ],
            Language::Rust => vec![
                ("Cargo.toml", named(include_str!("rust/manifest.toml"))),
                ("src/lib.rs", named(include_str!("rust/lib.rs"))),
                ("suite.toml", named(include_str!("rust/suite.toml"))),
                (
                    "sdk/Cargo.toml",
                    include_str!("rust/sdk-manifest.toml").to_owned(),
                ),
                ("sdk/LICENSE", include_str!("../../../LICENSE").to_owned()),
                (
                    "sdk/lib.rs",
                    "#[path = \"mod.rs\"]\npub mod sdk;\n".to_owned(),
                ),
                (
                    "sdk/mpitrial.h",
                    include_str!("../../../plugins/include/mpitrial.h").to_owned(),
                ),
            ],
        };
        if language == Language::Rust {
            let plugins = SOURCES
                .iter()
                .filter_map(|(path, text)| Some((path.strip_prefix("plugins/")?, text)));
            files.extend(
                plugins
                    .filter(|(path, _)| path.starts_with("sdk/"))
                    .map(|(path, text)| (path, text.to_string())),
            );
        }
        let files = files
            .into_iter()
            .map(|(path, text)| (folder.join(path), text))
            .collect();
        Scaffold { name, files }
    }

    /// Writes nothing if any of the files is there already.
    pub fn write(&self) -> Result<()> {
        if let Some((path, _)) = self
            .files
            .iter()
            .find(|(path, _)| path.symlink_metadata().is_ok())
        {
            return Err(miette!(
                help = "choose another name, or remove it first",
                "{} exists already",
                path.display()
            ));
        }
        self.files.iter().try_for_each(|(path, text)| {
            create(path, text).map_err(|error| {
                miette!(
                    help = "choose a place that you can write to",
                    "cannot write {}: {error}",
                    path.display()
                )
            })
        })
    }
}

/// The C kernel's description, with the Fortran one's callbacks.
fn fortran_description() -> String {
    let description = &C_KERNEL[C_KERNEL.find("static const mpitrial_param").unwrap_or(0)..];
    let text = include_str!("fortran/plugin-head.c").to_owned() + description;
    let callbacks = ["setup", "run", "verify", "teardown"].iter();
    callbacks.fold(text, |text, name| {
        text.replace(&format!("= {name},"), &format!("= ring_{name},"))
    })
}

fn create(path: &Path, text: &str) -> std::io::Result<()> {
    if let Some(folder) = path.parent() {
        fs::create_dir_all(folder)?;
    }
    fs::File::create_new(path)?.write_all(text.as_bytes())
}

/// A name that needs no quoting in a Makefile, in TOML or in a string.
fn words_of(file: Option<&std::ffi::OsStr>, separator: &str) -> String {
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
