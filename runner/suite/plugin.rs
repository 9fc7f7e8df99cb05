//! The tables `[plugin.NAME]`, which bring the user's own code: a library, sources, or a program.

use std::path::PathBuf;

use miette::Result;
use serde_json::Value;

use super::declaration::{Declaration, KeyReader, Names, key_names};
use super::node::Node;
use super::program::{self, ProgramTable};
use super::schema::{self, by_mpi, key_schemas, one_or_list, text};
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

/// The keys of a plugin that is a shared library.
const LIBRARY_KEYS: &[Declaration<PluginTable>] = &[Declaration {
    name: "library",
    description: "A shared library, or one for each MPI.",
    schema: || by_mpi(text()),
    // `PluginTable::read` reads it.
    read: None,
}];

/// The keys of a plugin that is built from source.
const SOURCE_KEYS: &[Declaration<PluginSource>] = &[
    Declaration {
        name: "source",
        description: "C, C++ or Fortran files, built once for each MPI.",
        schema: || one_or_list(text()),
        read: Some(|source, node, _| {
            let files = node.some_items("source")?;
            source.files = files.iter().map(Node::path).collect::<Result<_>>()?;
            Ok(())
        }),
    },
    Declaration {
        name: "cflags",
        description: "For compiling C and C++.",
        schema: || one_or_list(text()),
        read: Some(|source, node, _| {
            source.cflags = node.plain_words()?;
            Ok(())
        }),
    },
    Declaration {
        name: "fflags",
        description: "For compiling Fortran.",
        schema: || one_or_list(text()),
        read: Some(|source, node, _| {
            source.fflags = node.plain_words()?;
            Ok(())
        }),
    },
    Declaration {
        name: "libs",
        description: "For linking the source.",
        schema: || one_or_list(text()),
        read: Some(|source, node, _| {
            source.libs = node.plain_words()?;
            Ok(())
        }),
    },
];

/// The names of the keys of all kinds of plugin.
fn all_key_names() -> Vec<&'static str> {
    [
        key_names(LIBRARY_KEYS),
        key_names(SOURCE_KEYS),
        key_names(program::KEYS),
        key_names(program::METRIC_KEYS),
    ]
    .concat()
}

/// The schema of one `[plugin.NAME]`.
pub(super) fn table_schema() -> Value {
    let mut keys = key_schemas(LIBRARY_KEYS);
    keys.extend(key_schemas(SOURCE_KEYS));
    keys.extend(key_schemas(program::KEYS));
    keys.extend(key_schemas(program::METRIC_KEYS));
    schema::table(keys)
}

impl PluginTable {
    /// Reads one `[plugin.NAME]`.
    pub(super) fn read(node: &Node, names: &Names) -> Result<PluginTable> {
        let table = node.table(&all_key_names())?;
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
            "library" => PluginTable::Library(read_by_mpi(code, &names.mpis, Node::path)?),
            "source" => {
                let mut source = PluginSource::default();
                KeyReader::new(table, SOURCE_KEYS, names).read_remaining(&mut source)?;
                PluginTable::Source(source)
            }
            _ => PluginTable::Program(Box::new(ProgramTable::read(table, code, names)?)),
        };
        Ok(plugin)
    }
}

/// The one of [`KINDS`] that a key goes with.
fn kind_of_key(key: &str) -> &'static str {
    if key_names(LIBRARY_KEYS).contains(&key) {
        "library"
    } else if key_names(SOURCE_KEYS).contains(&key) {
        "source"
    } else {
        "command"
    }
}
