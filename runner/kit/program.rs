//! Users' programs: what kernel one is, and building one.

mod build;
mod links;
mod sources;

use std::path::{Path, PathBuf};
use std::sync::Arc;

use itertools::Itertools;
use miette::{IntoDiagnostic, Result};

pub use build::Build;
use build::Results;
use sources::Sources;

use super::{Mpi, cache};
use crate::files::hash;
use crate::model::{KernelInfo, ParamInfo, ParamKind, Timing, Value};
use crate::process::ask;
use crate::suite::{Key, ProgramTable, Spanned, Suite};
use crate::text::suggest;

#[derive(Debug)]
pub struct Program {
    pub table: ProgramTable,
    /// The files of its `inputs`, with those in folders.
    input_files: Vec<PathBuf>,
    /// Those files as the run first saw them, if the program is built.
    pub sources: Arc<Sources>,
    /// What its builds have given in this run.
    pub results: Arc<Results>,
}

impl Program {
    pub(super) fn new(table: &ProgramTable) -> Result<Program> {
        let mut input_files = Vec::new();
        for input in &table.inputs {
            // What version control and our own runs keep there changes all the time.
            let is_wanted = |entry: &walkdir::DirEntry| {
                let name = entry.file_name().to_string_lossy();
                entry.depth() == 0 || !(name.starts_with('.') || name == "mpitrial-runs")
            };
            let walk = walkdir::WalkDir::new(&**input)
                .follow_links(true)
                .sort_by_file_name();
            for entry in walk.into_iter().filter_entry(is_wanted) {
                let entry = entry
                    .into_diagnostic()
                    .map_err(|error| input.span.cause(error, "in this input"))?;
                if entry.file_type().is_file() {
                    input_files.push(entry.into_path());
                }
            }
        }
        let sources = if table.build.is_some() {
            Sources::new(table, &input_files)?
        } else {
            Sources::default()
        };
        Ok(Program {
            table: table.clone(),
            input_files,
            sources: Arc::new(sources),
            results: Arc::default(),
        })
    }

    /// The files of its `inputs`, with those in folders, but without those that a build has proved to write.
    pub fn input_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.input_files
            .iter()
            .filter(|file| !sources::is_generated(file))
    }

    /// Until one with a `format` has run, its metrics are not known.
    pub(super) fn info(&self, name: &str, suite: &Suite) -> Result<KernelInfo> {
        let placeholders = self.table.placeholders();
        let keys = placeholders
            .iter()
            .filter(|name| name.contains('.'))
            .unique_by(|name| name.as_str());
        let mut params = Vec::new();
        for placeholder in keys {
            let values = values_of(placeholder, suite)?;
            params.extend(
                placeholder
                    .strip_prefix("params.")
                    .map(|name| param(name, &values)),
            );
        }
        let has_sizes =
            self.table.tells_sizes() || suite.matrices.iter().any(|matrix| matrix.sizes.is_some());
        Ok(KernelInfo {
            name: name.to_owned(),
            summary: "An existing program.".to_owned(),
            timing: Timing::SelfTimed,
            params,
            metrics: if self.table.format.is_some() {
                Vec::new()
            } else {
                self.table.metrics()
            },
            min_ranks: 1,
            default_ranks: Some(2),
            threaded: Some(Default::default()),
            default_sizes: has_sizes.then(String::new),
            ..KernelInfo::default()
        })
    }

    /// What `{out}` stands for before the build has run. `command` is filled in, except for `{out}`.
    pub fn unbuilt_out(plugin: &str, command: &str, folder: &Path, mpi: &Mpi) -> Result<PathBuf> {
        // These lead to the compilers behind the wrappers, or are their flags.
        let is_for_compilers = |name: &str| {
            let ends = ["CC", "CXX", "FC", "F90", "FLAGS", "CPATH", "LIBRARY_PATH"];
            ends.iter().any(|end| name.ends_with(end))
                || command.contains(&format!("${name}"))
                || command.contains(&format!("${{{name}"))
        };
        let inherited = std::env::vars_os()
            .map(|(name, value)| (name.display().to_string(), value.display().to_string()));
        let own = mpi
            .env
            .changes()
            .map(|(name, value)| (name.to_owned(), value.to_owned()));
        let variables = inherited
            .filter(|(name, _)| is_for_compilers(name) && name != "LD_LIBRARY_PATH")
            .sorted()
            .chain(own);
        let variables = variables
            .map(|(name, value)| format!("{name}={value}"))
            .join("\0");
        let identity = hash([
            plugin,
            command,
            &folder.to_string_lossy(),
            &mpi.found.hash,
            &variables,
        ]);
        let name = plugin.replace(|c: char| !c.is_alphanumeric() && c != '_', "-");
        let shelf = cache::folder()?.join("programs").join(&identity[..16]);
        Ok(shelf.join("unbuilt").join(format!("{name:-<1}")))
    }
}

/// The version of the compiler behind a wrapper, and the options that the wrapper gives it.
pub(super) fn describe_compiler(wrapper: &Path, mpi: &Mpi) -> Option<String> {
    let compiler = mpi.compiler.as_ref()?;
    let answer = |flag| ask(compiler.command(wrapper).arg(flag).env("LC_ALL", "C"));
    Some(answer("--version")? + &answer("-show").unwrap_or_default())
}

/// Those that the matrices give the key. An error if none has it.
fn values_of<'s>(placeholder: &Spanned<String>, suite: &'s Suite) -> Result<Vec<&'s Value>> {
    let axes = || suite.matrices.iter().flat_map(|matrix| &matrix.axes);
    let mut named = axes()
        .filter(|axis| axis.key.to_string() == **placeholder)
        .peekable();
    if named.peek().is_none() {
        let known = axes().filter(|axis| matches!(*axis.key, Key::Param(_) | Key::Axis(_)));
        let known = known
            .map(|axis| axis.key.to_string())
            .unique()
            .collect_vec();
        let hint = match known.is_empty() {
            true => format!("add `{}` to the matrix", **placeholder),
            false => suggest(placeholder, known),
        };
        return Err(placeholder.span.error(
            format!("{{{}}} names no key of the matrix", **placeholder),
            hint,
        ));
    }
    named
        .flat_map(|axis| &axis.values)
        .map(|node| node.scalar())
        .collect()
}

/// Anything but whole numbers is text, so that the program gets it as it was typed.
fn param(name: &str, values: &[&Value]) -> ParamInfo {
    let is_whole = values.iter().all(|value| matches!(value, Value::Int(_)));
    ParamInfo {
        name: name.to_owned(),
        summary: format!("What {{params.{name}}} stands for."),
        kind: if is_whole {
            ParamKind::Int {
                min: i64::MIN,
                max: i64::MAX,
            }
        } else {
            ParamKind::Text
        },
        default: if is_whole {
            values[0].clone()
        } else {
            values[0].to_string().into()
        },
    }
}
