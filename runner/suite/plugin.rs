//! The tables `[plugin.NAME]`, which bring the user's own code: a library, sources, or a program.

use std::path::{Path, PathBuf};

use miette::Result;

use super::node::{Node, Table};
use super::program::ProgramTable;
use super::schema;
use super::source::Spanned;
use super::stack::ByMpi;

/// The keys that tell what kind a plugin is. A table has exactly one of them.
const KINDS: [&str; 3] = ["library", "source", "command"];

/// One `[plugin.NAME]`, by the kind of code that it names.
#[derive(Debug, Clone)]
pub enum PluginTable {
    Library(ByMpi<Spanned<PathBuf>>),
    Source(PluginSource),
    Program(Box<ProgramTable>),
}

/// The files that a plugin is built from, with the flags for building it.
#[derive(Debug, Clone, Default)]
pub struct PluginSource {
    pub files: Vec<Spanned<PathBuf>>,
    /// The compiler's flags for both C and C++.
    pub cflags: Vec<String>,
    pub fflags: Vec<String>,
    pub libs: Vec<String>,
}

/// The language of a source file. Each one's compiler can link the languages that sort before it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
    /// The language that a file's extension stands for. `.c` is C, but `.C` is C++.
    pub fn of(file: &Path) -> Option<Language> {
        let extension = file.extension()?.to_str()?;
        match extension.to_ascii_lowercase().as_str() {
            "c" if extension == "c" => Some(Language::C),
            "c" | "cc" | "cpp" | "cxx" | "c++" => Some(Language::Cxx),
            "f" | "for" | "f77" | "f90" | "f95" | "f03" | "f08" => Some(Language::Fortran),
            _ => None,
        }
    }
}

/// The words with their variables filled in.
pub(super) fn expanded(words: &[Spanned<String>]) -> Result<Vec<String>> {
    words
        .iter()
        .map(|word| Ok(word.span.expand(word)?.text))
        .collect()
}

impl PluginTable {
    /// Reads one `[plugin.NAME]`. `mpis` are the names of all MPIs that the suite may use.
    pub fn read(node: &Node, mpis: &[String]) -> Result<PluginTable> {
        let table = node.table(&schema::names(schema::plugin()))?;
        let Some(kind) = KINDS.into_iter().find(|key| table.get(key).is_some()) else {
            return Err(node.span.error(
                "this plugin names nothing to run",
                "give it a `library`, a `source` or a `command`",
            ));
        };
        for entry in table.entries {
            if kind_of_key(&entry.key) != kind {
                let message = format!("`{}` does not go with `{kind}`", entry.key.value);
                return Err(entry.key.span.error(message, "remove one of them"));
            }
        }
        let code = table.require(kind, "")?;
        let plugin = match kind {
            "library" => PluginTable::Library(ByMpi::read(code, mpis, Node::path)?),
            "source" => PluginTable::Source(PluginSource::read(table, code)?),
            _ => PluginTable::Program(Box::new(ProgramTable::read(table, code, mpis)?)),
        };
        Ok(plugin)
    }
}

/// The one of [`KINDS`] that a key goes with.
fn kind_of_key(key: &str) -> &'static str {
    match key {
        "library" => "library",
        "source" | "cflags" | "fflags" | "libs" => "source",
        _ => "command",
    }
}

impl PluginSource {
    fn read(table: Table<'_>, source: &Node) -> Result<PluginSource> {
        let files = source.some_items("source")?;
        Ok(PluginSource {
            files: files.iter().map(Node::path).collect::<Result<_>>()?,
            cflags: read_flags(table, "cflags")?,
            fflags: read_flags(table, "fflags")?,
            libs: read_flags(table, "libs")?,
        })
    }
}

fn read_flags(table: Table<'_>, key: &str) -> Result<Vec<String>> {
    match table.get(key) {
        Some(node) => expanded(&node.words()?),
        None => Ok(Vec::new()),
    }
}
