//! `[plugin.NAME]`.

use std::path::{Path, PathBuf};

use miette::Result;

use super::node::Node;
use super::program::ProgramTable;
use super::schema;
use super::source::Spanned;
use super::stack::ByMpi;

/// The keys of a plugin that is not a program. The first tells the kind.
const LIBRARY_KEYS: [&[&str]; 2] = [&["library"], &["source", "cflags", "fflags", "libs"]];

#[derive(Debug, Clone)]
pub enum PluginTable {
    Library(ByMpi<Spanned<PathBuf>>),
    Source(PluginSource),
    Program(Box<ProgramTable>),
}

#[derive(Debug, Clone, Default)]
pub struct PluginSource {
    pub files: Vec<Spanned<PathBuf>>,
    /// For C and C++.
    pub cflags: Vec<String>,
    pub fflags: Vec<String>,
    pub libs: Vec<String>,
}

/// In the order in which one's compiler can link the others.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Language {
    C,
    Cxx,
    Fortran,
}

impl Language {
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

pub(super) fn expanded(words: &[Spanned<String>]) -> Result<Vec<String>> {
    words
        .iter()
        .map(|word| Ok(word.span.expand(word)?.text))
        .collect()
}

impl PluginTable {
    pub fn read(node: &Node, mpis: &[String]) -> Result<PluginTable> {
        let table = node.table(&schema::names(schema::plugin()))?;
        let Some(kind) = ["library", "source", "command"]
            .into_iter()
            .find(|key| table.get(key).is_some())
        else {
            return Err(node.span.error(
                "this plugin names nothing to run",
                "give it a `library`, a `source` or a `command`",
            ));
        };
        let kind_of = |key: &str| {
            LIBRARY_KEYS
                .iter()
                .find(|keys| keys.contains(&key))
                .map_or("command", |keys| keys[0])
        };
        if let Some(stray) = table
            .entries
            .iter()
            .find(|entry| kind_of(&entry.key) != kind)
        {
            return Err(stray.key.span.error(
                format!("`{}` does not go with `{kind}`", *stray.key),
                "remove one of them",
            ));
        }
        let main = table.require(kind, "")?;
        let flags = |key| {
            Ok::<_, miette::Report>(
                table
                    .read(key, |node| expanded(&node.words()?))?
                    .unwrap_or_default(),
            )
        };
        Ok(match kind {
            "library" => PluginTable::Library(ByMpi::read(main, mpis, Node::path)?),
            "source" => PluginTable::Source(PluginSource {
                files: main
                    .some_items("source")?
                    .iter()
                    .map(Node::path)
                    .collect::<Result<_>>()?,
                cflags: flags("cflags")?,
                fflags: flags("fflags")?,
                libs: flags("libs")?,
            }),
            _ => PluginTable::Program(Box::new(ProgramTable::read(table, main, mpis)?)),
        })
    }
}
