//! The tables `[plugin.NAME]`, which bring the user's own code: a library, sources, or a program.

use std::path::PathBuf;

use miette::Result;

use super::node::{Node, Table};
use super::program::ProgramTable;
use super::schema;
use super::stack::read_by_mpi;
use crate::base::text::source::Spanned;
use crate::site::tables::{ByMpi, PluginSource};

/// The keys that tell what kind a plugin is. A table has exactly one of them.
const KINDS: [&str; 3] = ["library", "source", "command"];

/// One `[plugin.NAME]`, by the kind of code that it names.
#[derive(Debug, Clone)]
pub enum PluginTable {
    Library(ByMpi<Spanned<PathBuf>>),
    Source(PluginSource),
    Program(Box<ProgramTable>),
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
            "library" => PluginTable::Library(read_by_mpi(code, mpis, Node::path)?),
            "source" => PluginTable::Source(read_plugin_source(table, code)?),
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

fn read_plugin_source(table: Table<'_>, source: &Node) -> Result<PluginSource> {
    let files = source.some_items("source")?;
    Ok(PluginSource {
        files: files.iter().map(Node::path).collect::<Result<_>>()?,
        cflags: read_flags(table, "cflags")?,
        fflags: read_flags(table, "fflags")?,
        libs: read_flags(table, "libs")?,
    })
}

fn read_flags(table: Table<'_>, key: &str) -> Result<Vec<String>> {
    match table.get(key) {
        Some(node) => expanded(&node.words()?),
        None => Ok(Vec::new()),
    }
}
