//! A `[plugin.NAME]` with a `command`: an existing program in the role of a kernel.

use std::path::{Component, Path, PathBuf};

use miette::Result;
use regex::{Regex, RegexBuilder};

use super::node::{Entry, Kind, Node, Table};
use super::plugin::{Language, expanded};
use super::source::Spanned;
use super::stack::ByMpi;
use super::{placeholder, schema};
use crate::import;
use crate::model::{Better, MetricInfo, ProgramTime, Statistic};
use crate::text::Problem;
use crate::text::quantity::base_unit;

const MAX_TEMPLATE_BYTES: u64 = 16 << 20;

#[derive(Debug, Clone)]
pub struct ProgramTable {
    pub command: ByMpi<CommandLine>,
    /// A shell command that writes `{out}`.
    pub build: Option<ByMpi<Spanned<String>>>,
    /// Files and folders: those that are listed, and the sources that `build` names.
    pub inputs: Vec<Spanned<PathBuf>>,
    /// Those of `inputs` that only `build` names.
    pub unlisted_sources: Vec<PathBuf>,
    pub templates: Vec<Template>,
    pub format: Option<import::Format>,
    /// That of `pattern`, then those of `metrics`.
    pub patterns: Vec<Pattern>,
    /// Text that must be in the output.
    pub success: Option<String>,
    /// Texts that must not be in the output.
    pub failure: Vec<String>,
    /// The file that it reads as its standard input. A relative path is the name of one of its templates.
    pub stdin: Option<Spanned<String>>,
    /// The file that it writes its results to, if not to standard output.
    pub output: Option<Spanned<String>>,
    pub preload: bool,
}

#[derive(Debug, Clone)]
pub struct CommandLine {
    pub program: Spanned<PathBuf>,
    pub args: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Template {
    /// Of the file that is written in the launch's folder.
    pub name: PathBuf,
    pub source: Spanned<PathBuf>,
    pub text: String,
}

/// Finds a metric's number in the output. The number is multiplied by `factor`.
#[derive(Debug, Clone)]
pub struct Pattern {
    pub regex: Spanned<Regex>,
    pub metric: MetricInfo,
    pub factor: f64,
    take: Take,
}

/// How several matches of a pattern become the launch's value.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Take {
    Worst,
    Last,
    Median,
    Sum,
}

const TAKES: [(&str, Take); 4] = [
    ("worst", Take::Worst),
    ("last", Take::Last),
    ("median", Take::Median),
    ("sum", Take::Sum),
];

/// The keys of a program's table that describe its `pattern`.
const PATTERN_KEYS: [&str; 5] = ["pattern", "unit", "metric", "better", "take"];

impl ProgramTable {
    pub(super) fn read(table: Table<'_>, command: &Node, mpis: &[String]) -> Result<ProgramTable> {
        let paths = |node: &Node| node.items().iter().map(input).collect::<Result<Vec<_>>>();
        let success = |node: &Node| match node.text()? {
            "" => Err(node.span.error(
                "`success` is empty",
                "give text that only a good launch prints",
            )),
            text => Ok(text.to_owned()),
        };
        let mut program = ProgramTable {
            command: ByMpi::read(command, mpis, CommandLine::read)?,
            build: table.read("build", |node| ByMpi::read(node, mpis, build))?,
            inputs: table.read("inputs", paths)?.unwrap_or_default(),
            unlisted_sources: Vec::new(),
            templates: table
                .read("templates", Template::read_all)?
                .unwrap_or_default(),
            format: format(table)?,
            patterns: patterns(table)?,
            success: table.read("success", success)?,
            failure: table.read("failure", failures)?.unwrap_or_default(),
            stdin: None,
            output: table.read("output", |node| Ok(node.span.with(node.expanded()?)))?,
            preload: table.read("preload", Node::flag)?.unwrap_or(true),
        };
        program.stdin = table.read("stdin", |node| program.read_stdin(node))?;
        let unclear = program
            .build
            .iter()
            .flat_map(ByMpi::values)
            .find(|build| hides_sources(build));
        if let (Some(build), None) = (unclear, table.get("inputs")) {
            return Err(build.span.error(
                "`build` does not name each source as a file that exists, so the run cannot record them",
                "list the files or folders that it reads in `inputs`; `inputs = []` says that there are none",
            ));
        }
        let sources = Vec::from_iter(
            program
                .build
                .iter()
                .flat_map(ByMpi::values)
                .flat_map(sources),
        );
        for source in sources {
            if program.inputs.iter().all(|known| **known != *source) {
                program.unlisted_sources.push(source.to_path_buf());
                program.inputs.push(source);
            }
        }
        Ok(program)
    }

    fn read_stdin(&self, node: &Node) -> Result<Spanned<String>> {
        let name = node.expanded()?;
        let is_template = self.has_template(Path::new(&name));
        Ok(node.span.with(if is_template {
            name
        } else {
            node.path()?.display().to_string()
        }))
    }

    /// Whether one of its templates is written under this name.
    pub fn has_template(&self, name: &Path) -> bool {
        let name = name.strip_prefix(".").unwrap_or(name);
        self.templates.iter().any(|template| template.name == name)
    }

    /// Each placeholder in the table, under any MPI, with where it was typed.
    pub fn placeholders(&self) -> Vec<Spanned<String>> {
        let builds = self
            .build
            .iter()
            .flat_map(ByMpi::values)
            .flat_map(|build| names_in(build, build));
        let commands = self.command.values().flat_map(CommandLine::placeholders);
        commands
            .chain(builds)
            .chain(self.placeholders_of_files())
            .collect()
    }

    /// Those in its templates and in the names of its input and output.
    pub fn placeholders_of_files(&self) -> impl Iterator<Item = Spanned<String>> {
        let templates = self
            .templates
            .iter()
            .flat_map(|template| names_in(&template.source, &template.text));
        templates.chain(
            self.output
                .iter()
                .chain(&self.stdin)
                .flat_map(|name| names_in(name, name)),
        )
    }

    /// Whether its output can hold results for several sizes.
    pub fn tells_sizes(&self) -> bool {
        self.format.is_some() || self.patterns.iter().any(Pattern::has_size)
    }

    /// Those that the suite states, and then its times.
    pub fn metrics(&self) -> Vec<MetricInfo> {
        let stated = self.patterns.iter().map(|pattern| pattern.metric.clone());
        stated
            .chain(self.times().into_iter().map(ProgramTime::metric))
            .collect()
    }

    /// The times that mpitrial takes, except those whose names the suite has given to metrics of its own.
    pub fn times(&self) -> Vec<ProgramTime> {
        let mut times = if self.preload {
            ProgramTime::ALL.to_vec()
        } else {
            vec![ProgramTime::Wall]
        };
        times.retain(|time| {
            self.patterns
                .iter()
                .all(|pattern| pattern.metric.name != time.name())
        });
        times
    }
}

/// The placeholders in a text that was typed at a place.
pub fn names_in<T>(place: &Spanned<T>, text: &str) -> Vec<Spanned<String>> {
    placeholder::names(text)
        .map(|name| place.span.with(name.to_owned()))
        .collect()
}

fn input(node: &Node) -> Result<Spanned<PathBuf>> {
    let path = node.path()?;
    if !path.exists() {
        return Err(node.span.error(
            format!("there is no {}", path.display()),
            "name a file or a folder",
        ));
    }
    if !path.is_file() && !path.is_dir() {
        let message = format!("{} is neither a regular file nor a folder", path.display());
        return Err(node.span.error(
            message,
            "save its content in a file, so that each launch gets the same",
        ));
    }
    Ok(path)
}

fn failures(node: &Node) -> Result<Vec<String>> {
    let mut texts = Vec::new();
    for item in node.items() {
        if item.text()?.is_empty() {
            return Err(item.span.error(
                "`failure` is empty",
                "give text that only a bad launch prints",
            ));
        }
        texts.push(item.text()?.to_owned());
    }
    Ok(texts)
}

fn build(node: &Node) -> Result<Spanned<String>> {
    if !placeholder::names(node.text()?).any(|name| name == "out") {
        let hint = "have it write the program to {out}, so that no build replaces another's";
        return Err(node.span.error("this build does not say {out}", hint));
    }
    Ok(node.span.with(node.text()?.to_owned()))
}

/// The C, C++ and Fortran files that a build names, which need not be listed in `inputs`.
fn sources(build: &Spanned<String>) -> impl Iterator<Item = Spanned<PathBuf>> {
    let files = shlex::split(build).unwrap_or_default().into_iter();
    let files = files.map(|word| {
        build
            .span
            .source
            .folder
            .join(word)
            .components()
            .collect::<PathBuf>()
    });
    files
        .filter(|file| Language::of(file).is_some() && file.is_file())
        .map(|file| build.span.with(file))
}

/// As `make` and `src/*.c` do.
fn hides_sources(build: &Spanned<String>) -> bool {
    let words = shlex::split(build).unwrap_or_default();
    let is_vague =
        |word: &String| word.contains(['*', '?', '{']) && Language::of(Path::new(word)).is_some();
    sources(build).next().is_none() || words.iter().any(is_vague)
}

impl CommandLine {
    fn read(node: &Node) -> Result<CommandLine> {
        let first = &node.some_items("command")?[0];
        let is_built = first.text()?.starts_with("{out}");
        Ok(CommandLine {
            program: if is_built {
                first.span.with(first.expanded()?.into())
            } else {
                first.program()?
            },
            args: expanded(&node.words()?[1..])?,
        })
    }

    pub fn words(&self) -> impl Iterator<Item = String> {
        [self.program.display().to_string()]
            .into_iter()
            .chain(self.args.iter().cloned())
    }

    pub fn placeholders(&self) -> Vec<Spanned<String>> {
        self.words()
            .flat_map(|word| names_in(&self.program, &word))
            .collect()
    }
}

impl Template {
    /// A list of files that keep their names, or a table from each new file's name to its template.
    fn read_all(node: &Node) -> Result<Vec<Template>> {
        let Kind::Table(entries) = &node.kind else {
            let named = |item: &Node| {
                Template::read(item.path()?.file_name().unwrap_or_default().as_ref(), item)
            };
            return node.items().iter().map(named).collect();
        };
        let named = |Entry { key, node }: &Entry| {
            let name = Path::new(key.as_str());
            if matches!(node.kind, Kind::Table(_)) {
                return Err(key
                    .span
                    .error("this name has a dot in it", "put the whole name in quotes"));
            }
            if key.is_empty()
                || !name
                    .components()
                    .all(|part| matches!(part, Component::Normal(_)))
            {
                return Err(key.span.error(
                    "this is no name in the launch's folder",
                    "give one like \"input.dat\"",
                ));
            }
            Template::read(name, node)
        };
        entries.iter().map(named).collect()
    }

    fn read(name: &Path, node: &Node) -> Result<Template> {
        let source = node.path()?;
        let text = match source.metadata() {
            Ok(file) if !file.is_file() => Err("it is not a file".to_owned()),
            Ok(file) if file.len() > MAX_TEMPLATE_BYTES => Err("it is over 16 MiB".to_owned()),
            _ => std::fs::read_to_string(&*source).map_err(|error| error.to_string()),
        };
        let text = text.map_err(|fault| {
            let hint = "a template is text; list other files under `inputs`";
            node.span
                .error(format!("cannot read {}: {fault}", source.display()), hint)
        })?;
        Ok(Template {
            name: name.to_owned(),
            source,
            text,
        })
    }
}

fn format(table: Table<'_>) -> Result<Option<import::Format>> {
    let Some(format) = table.get("format") else {
        return Ok(None);
    };
    if let Some(stray) = PATTERN_KEYS.iter().find_map(|key| table.get(key)) {
        return Err(stray.span.error(
            "a known `format` says all there is to say of the output",
            "remove this key, or `format`",
        ));
    }
    format
        .parse(|name| {
            name.parse()
                .map_err(|hint| Problem::new("cannot read this format", hint))
        })
        .map(Some)
}

fn patterns(table: Table<'_>) -> Result<Vec<Pattern>> {
    let mut patterns = Vec::new();
    if PATTERN_KEYS.iter().any(|key| table.get(key).is_some()) {
        patterns.push(Pattern::read(table, table.read("metric", Node::text)?)?);
    }
    for Entry { key, node } in table.read("metrics", Node::entries)?.unwrap_or_default() {
        if key.is_empty()
            || patterns
                .iter()
                .any(|known| known.metric.name.eq_ignore_ascii_case(key))
        {
            return Err(key
                .span
                .error("each metric needs a name of its own", "rename this one"));
        }
        patterns.push(Pattern::read(
            node.table(&schema::names(schema::metric()))?,
            Some(key),
        )?);
    }
    Ok(patterns)
}

/// Whether a unit of the program's own counts something in a time, as `GFLOP/s` and `ns/day` do.
fn is_rate(unit: &str) -> bool {
    let unit = unit.to_lowercase();
    [
        "/s", "/sec", "/second", "/min", "/h", "/hour", "/day", "flops", "lups",
    ]
    .iter()
    .any(|end| unit.ends_with(end))
}

impl Pattern {
    fn read(table: Table<'_>, name: Option<&str>) -> Result<Pattern> {
        let node = table.require("pattern", r"'time: (\S+)'")?;
        let regex = RegexBuilder::new(node.text()?)
            .multi_line(true)
            .crlf(true)
            .build()
            .map_err(|error| {
                node.span.error(
                    "this is not a regular expression",
                    error.to_string().lines().last().unwrap_or_default(),
                )
            })?;
        let named = |name| regex.capture_names().any(|found| found == Some(name));
        if !named("value") && regex.captures_len() != 2 + usize::from(named("size")) {
            let hint = r"put it in a group, like 'time: (?<value>\S+)'; a group named `size` gives the size";
            return Err(node
                .span
                .error("this pattern does not say where the number is", hint));
        }
        let unit = table.require("unit", "\"us\"")?.text()?;
        let (base, factor) = base_unit(unit).unwrap_or((unit, 1.0));
        let (usual_name, usual) = match base {
            "s" => ("time", Some(Better::Lower)),
            "B/s" => ("bandwidth", Some(Better::Higher)),
            "1/s" => ("rate", Some(Better::Higher)),
            _ => ("value", is_rate(unit).then_some(Better::Higher)),
        };
        let directions = [("lower", Better::Lower), ("higher", Better::Higher)];
        let better = table
            .read("better", |node| node.one_of("direction", &directions))?
            .or(usual);
        let hint = "add `better = \"lower\"` or `better = \"higher\"`";
        let metric = MetricInfo {
            name: name.unwrap_or(usual_name).to_owned(),
            unit: base.to_owned(),
            better: better.ok_or_else(|| table.span.error("`better` is missing", hint))?,
            definition: format!(
                "What the program prints, in {unit}, where its output matches {}.",
                regex.as_str()
            ),
        };
        let take = table
            .read("take", |node| node.one_of("value of `take`", &TAKES))?
            .unwrap_or(Take::Worst);
        Ok(Pattern {
            regex: node.span.with(regex),
            metric,
            factor,
            take,
        })
    }

    /// A launch's value, from the numbers that the pattern found, in their order. None if there are none.
    pub fn value_of(&self, numbers: &[f64]) -> Option<f64> {
        let mut ascending = numbers.to_vec();
        ascending.sort_by(f64::total_cmp);
        let last = numbers.len().checked_sub(1)?;
        Some(match (self.take, self.metric.better) {
            (Take::Worst, Better::Lower) => ascending[last],
            (Take::Worst, Better::Higher) => ascending[0],
            (Take::Last, _) => numbers[last],
            (Take::Median, _) => ascending[last / 2].midpoint(ascending[last.div_ceil(2)]),
            (Take::Sum, _) => numbers.iter().sum(),
        })
    }

    /// What the metric's definition gains once the pattern has matched several times.
    ///
    /// Stored runs whose definition says nothing of it have the cell's `statistic` of the matches. So the
    /// definition stays as it is exactly where the value means the same as theirs.
    pub fn definition_of_take(&self, statistic: Statistic) -> &'static str {
        match self.take {
            Take::Worst => " Of several matches, the worst is taken.",
            Take::Last => " Of several matches, the last is taken.",
            Take::Median if statistic == Statistic::Median => "",
            Take::Median => " Of several matches, the median is taken.",
            Take::Sum => " Several matches are added up.",
        }
    }

    pub fn has_size(&self) -> bool {
        self.regex.capture_names().any(|name| name == Some("size"))
    }
}
