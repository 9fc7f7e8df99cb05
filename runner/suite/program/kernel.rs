//! An existing program as a kernel: its input files, its parameters and its metrics.

use std::path::PathBuf;
use std::sync::Arc;

use itertools::Itertools;
use miette::{IntoDiagnostic, Result};

use super::ProgramTable;
use crate::base::text::source::Spanned;
use crate::base::text::suggest;
use crate::model::{KernelInfo, Key, ParamInfo, ParamKind, Timing, Value};
use crate::site::kit::{BuildResults, Sources, is_generated};
use crate::suite::{MatrixKey, Suite};

/// A program that a suite's `[plugin]` table declares.
#[derive(Debug)]
pub struct Program {
    pub table: ProgramTable,
    /// The files of the table's `inputs`, including those inside folders.
    input_files: Vec<PathBuf>,
    /// The input files as the run first saw them. It is empty unless the program has a `build`.
    pub sources: Arc<Sources>,
    /// The results of the program's builds in this run.
    pub results: Arc<BuildResults>,
}

impl Program {
    pub(in crate::suite) fn new(table: &ProgramTable) -> Result<Program> {
        let mut input_files = Vec::new();
        for input in &table.inputs {
            let walk = walkdir::WalkDir::new(&**input)
                .follow_links(true)
                .sort_by_file_name();
            for entry in walk.into_iter().filter_entry(is_input) {
                let entry = entry
                    .into_diagnostic()
                    .map_err(|error| input.span.cause(error, "in this input"))?;
                if entry.file_type().is_file() {
                    input_files.push(entry.into_path());
                }
            }
        }
        let sources = if table.build.is_some() {
            Sources::new(&table.inputs, &table.unlisted_sources, &input_files)?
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

    /// The files of `inputs`, including those inside folders, except any that a build has proved to
    /// write.
    pub fn input_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.input_files.iter().filter(|file| !is_generated(file))
    }

    /// Describes the program as a kernel. A program with a `format` has no known metrics until it
    /// has run.
    pub(in crate::suite) fn info(&self, name: &str, suite: &Suite) -> Result<KernelInfo> {
        let placeholders = self.table.placeholders();
        let keys = placeholders
            .iter()
            .filter(|name| name.contains('.'))
            .unique_by(|name| name.as_str());
        let mut params = Vec::new();
        for placeholder in keys {
            let values = values_of(placeholder, suite)?;
            if let Key::Param(name) = Key::of(placeholder) {
                params.push(param(name, &values));
            }
        }
        let has_sizes =
            self.table.tells_sizes() || suite.matrices.iter().any(|matrix| matrix.sizes.is_some());
        let default_sizes = if has_sizes { Some(String::new()) } else { None };
        let metrics = if self.table.format.is_some() {
            Vec::new()
        } else {
            self.table.metrics()
        };
        Ok(KernelInfo {
            name: name.to_owned(),
            summary: "An existing program.".to_owned(),
            timing: Timing::SelfTimed,
            params,
            metrics,
            min_ranks: 1,
            default_ranks: Some(2),
            threaded: Some(Default::default()),
            default_sizes,
            ..KernelInfo::default()
        })
    }
}

/// Whether a file or folder within `inputs` counts. What version control and our own runs keep
/// there does not, since it changes all the time.
fn is_input(entry: &walkdir::DirEntry) -> bool {
    let name = entry.file_name().to_string_lossy();
    entry.depth() == 0 || !(name.starts_with('.') || name == "mpitrial-runs")
}

/// Returns the values that the matrices give a placeholder's key. Fails if no matrix has the key.
fn values_of<'s>(placeholder: &Spanned<String>, suite: &'s Suite) -> Result<Vec<&'s Value>> {
    let axes = || suite.matrices.iter().flat_map(|matrix| &matrix.axes);
    let named = axes()
        .filter(|axis| axis.key.to_string() == **placeholder)
        .collect_vec();
    if named.is_empty() {
        let known = axes()
            .filter(|axis| matches!(*axis.key, MatrixKey::Param(_) | MatrixKey::Axis(_)))
            .map(|axis| axis.key.to_string())
            .unique()
            .collect_vec();
        let hint = if known.is_empty() {
            format!("add `{}` to the matrix", **placeholder)
        } else {
            suggest(placeholder, known)
        };
        let message = format!("{{{}}} names no key of the matrix", **placeholder);
        return Err(placeholder.span.error(message, hint));
    }
    named
        .into_iter()
        .flat_map(|axis| &axis.values)
        .map(|node| node.scalar())
        .collect()
}

/// Describes a program's parameter by its values. Anything but whole numbers is text, so that the
/// program gets it as it was typed.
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
