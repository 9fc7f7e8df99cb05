//! `[plugin.NAME]`.

use std::path::PathBuf;

use miette::Result;
use regex::{Regex, RegexBuilder};

use super::node::{Node, Table};
use super::schema;
use super::source::Spanned;
use super::stack::ByMpi;
use crate::import;
use crate::model::{Better, MetricInfo};
use crate::text::Problem;
use crate::text::quantity::base_unit;

/// Each kind of plugin has its own keys, and the first tells the kind.
const PLUGIN_KEYS: [&[&str]; 3] = [
    &["library"],
    &["source", "cflags", "libs"],
    &["command", "format", "output", "pattern", "unit", "metric", "better"],
];

#[derive(Debug, Clone)]
pub enum PluginTable {
    Library(ByMpi<Spanned<PathBuf>>),
    Source(CSource),
    Program(Box<ProgramTable>),
}

#[derive(Debug, Clone)]
pub struct CSource {
    pub files: Vec<Spanned<PathBuf>>,
    pub cflags: Vec<String>,
    pub libs: Vec<String>,
}

/// An existing program in the role of a kernel.
#[derive(Debug, Clone)]
pub struct ProgramTable {
    pub command: ByMpi<CommandLine>,
    pub reader: Reader,
    /// The file that it writes its results to, if not to standard output.
    pub output: Option<String>,
}

#[derive(Debug, Clone)]
pub struct CommandLine {
    pub program: Spanned<PathBuf>,
    pub args: Vec<String>,
}

#[derive(Debug, Clone)]
pub enum Reader {
    Known(import::Format),
    /// Each match is a sample of the metric, once multiplied by `factor`.
    Pattern {
        pattern: Regex,
        metric: MetricInfo,
        factor: f64,
    },
}

fn expanded(words: &[Spanned<String>]) -> Result<Vec<String>> {
    words.iter().map(|word| Ok(word.span.expand(word)?.text)).collect()
}

impl PluginTable {
    pub fn read(node: &Node, mpis: &[String]) -> Result<PluginTable> {
        let table = node.table(&schema::names(schema::plugin()))?;
        let Some(keys) = PLUGIN_KEYS.iter().find(|keys| table.get(keys[0]).is_some()) else {
            return Err(node.span.error(
                "this plugin names nothing to run",
                "give it a `library`, a `source` or a `command`",
            ));
        };
        if let Some(stray) = table.entries.iter().find(|entry| !keys.contains(&entry.key.as_str())) {
            return Err(stray
                .key
                .span
                .error(format!("`{}` does not go with `{}`", *stray.key, keys[0]), "remove one of them"));
        }
        let main = table.require(keys[0], "")?;
        let flags = |key| {
            Ok::<_, miette::Report>(table.read(key, |node| expanded(&node.words()?))?.unwrap_or_default())
        };
        Ok(match keys[0] {
            "library" => PluginTable::Library(ByMpi::read(main, mpis, Node::path)?),
            "source" => PluginTable::Source(CSource {
                files: main.some_items("source")?.iter().map(Node::path).collect::<Result<_>>()?,
                cflags: flags("cflags")?,
                libs: flags("libs")?,
            }),
            _ => PluginTable::Program(Box::new(ProgramTable {
                command: ByMpi::read(main, mpis, CommandLine::read)?,
                reader: Reader::read(table)?,
                output: table.read("output", Node::expanded)?,
            })),
        })
    }
}

impl CommandLine {
    fn read(node: &Node) -> Result<CommandLine> {
        Ok(CommandLine {
            program: node.some_items("command")?[0].program()?,
            args: expanded(&node.words()?[1..])?,
        })
    }
}

impl Reader {
    fn read(table: Table<'_>) -> Result<Reader> {
        if let Some(format) = table.get("format") {
            if let Some(stray) = ["pattern", "unit", "metric", "better"].iter().find_map(|key| table.get(key))
            {
                return Err(stray.span.error(
                    "a known `format` says all there is to say of the output",
                    "remove this key, or `format`",
                ));
            }
            let known = format
                .parse(|name| name.parse().map_err(|hint| Problem::new("cannot read this format", hint)))?;
            return Ok(Reader::Known(known));
        }
        let Some(node) = table.get("pattern") else {
            return Err(table.span.error(
                "it is not said how to read this program's output",
                "give a `format`, or a `pattern` and a `unit`",
            ));
        };
        let pattern =
            RegexBuilder::new(node.text()?).multi_line(true).crlf(true).build().map_err(|error| {
                node.span.error(
                    "this is not a regular expression",
                    error.to_string().lines().last().unwrap_or_default(),
                )
            })?;
        let named = |name| pattern.capture_names().any(|found| found == Some(name));
        if !named("value") && pattern.captures_len() != 2 + usize::from(named("size")) {
            let hint = r"put it in a group, like 'time: (?<value>\S+)'; a group named `size` gives the size";
            return Err(node.span.error("this pattern does not say where the number is", hint));
        }
        let unit = table.require("unit", "\"us\"")?.text()?;
        let (base, factor) = base_unit(unit).unwrap_or((unit, 1.0));
        let (name, usual) = match base {
            "s" => ("time", Some(Better::Lower)),
            "B/s" => ("bandwidth", Some(Better::Higher)),
            "1/s" => ("rate", Some(Better::Higher)),
            _ => ("value", None),
        };
        let directions = [("lower", Better::Lower), ("higher", Better::Higher)];
        let better = match usual {
            Some(usual) if table.get("better").is_none() => usual,
            _ => table.require("better", "\"lower\"")?.one_of("direction", &directions)?,
        };
        let metric = MetricInfo {
            name: table.read("metric", Node::text)?.unwrap_or(name).to_owned(),
            unit: base.to_owned(),
            better,
            definition: format!(
                "What the program prints, in {unit}, where its output matches {}.",
                pattern.as_str()
            ),
        };
        Ok(Reader::Pattern { pattern, metric, factor })
    }
}
