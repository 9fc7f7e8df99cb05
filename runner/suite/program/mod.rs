//! A `[plugin.NAME]` with a `command`: an existing program in the role of a kernel.
//!
//! The table says how to build and start the program, and how to find the numbers in its output.
//! Its placeholders stay as they were typed, and `plan` fills them in for each cell.

mod kernel;
mod pattern;
mod template;

use std::path::{Path, PathBuf};

use miette::Result;

pub use kernel::Program;
pub(super) use pattern::METRIC_KEYS;
pub use pattern::Pattern;
use pattern::{any_pattern_key, read_patterns};
use template::Template;

use super::declaration::{Declaration, KeyReader, Names};
use super::node::{CheckedTable, Node};
use super::placeholder;
use super::schema::{self, by_mpi, flag, key_schemas, map_of, one_or_list, scalar, text, word};
use super::stack::read_by_mpi;
use crate::base::text::Problem;
use crate::base::text::source::Spanned;
use crate::model::{MetricInfo, ProgramTime};
use crate::site::tables::{ByMpi, Language};
use crate::store::import;

/// The table of a plugin that is an existing program.
#[derive(Debug, Clone)]
pub struct ProgramTable {
    /// The folder that the program runs in, unless it is the suite's.
    pub folder: Option<PathBuf>,
    pub command: ByMpi<CommandLine>,
    /// A shell command that writes the program to `{out}`.
    pub build: Option<ByMpi<Spanned<String>>>,
    /// The files and folders that the table lists, and the sources that `build` names.
    pub inputs: Vec<Spanned<PathBuf>>,
    /// The files among `inputs` that only `build` names.
    pub unlisted_sources: Vec<PathBuf>,
    pub templates: Vec<Template>,
    pub format: Option<import::LogFormat>,
    /// The table's own `pattern`, and then one for each of its `metrics`.
    pub patterns: Vec<Pattern>,
    /// Text that must be in the output.
    pub success: Option<String>,
    /// Texts that must not be in the output.
    pub failure: Vec<String>,
    /// The file that the program reads as its standard input. A relative path is the name of one
    /// of its templates.
    pub stdin: Option<Spanned<String>>,
    /// The file that the program writes its results to, if not to standard output.
    pub output: Option<Spanned<String>>,
    /// Whether mpitrial's libraries are loaded into the program, to observe it from inside.
    pub preload: bool,
}

/// A program and its arguments, with variables expanded but placeholders not yet filled in.
#[derive(Debug, Clone)]
pub struct CommandLine {
    pub program: Spanned<PathBuf>,
    pub args: Vec<String>,
}

/// The keys of a program's table, apart from the [`METRIC_KEYS`] of its own `pattern`.
pub(super) const KEYS: &[Declaration<ProgramTable>] = &[
    Declaration {
        name: "command",
        description: "An existing program with its arguments, or one for each MPI.",
        schema: || by_mpi(one_or_list(scalar())),
        // `ProgramTable::read` reads it.
        read: None,
    },
    Declaration {
        name: "format",
        description: "The format of the program's output.",
        schema: || word(["osu", "imb", "nccl", "skampi", "netpipe"]),
        // `read_format` reads it.
        read: None,
    },
    Declaration {
        name: "output",
        description: "The file that the program writes its results to; `*` matches any text.",
        schema: text,
        read: Some(|program, node, _| {
            program.output = Some(node.span.with(node.text()?.to_owned()));
            Ok(())
        }),
    },
    Declaration {
        name: "stdin",
        description: "The file or template that the program reads as its standard input.",
        schema: text,
        read: Some(|program, node, _| {
            program.stdin = Some(program.read_stdin(node)?);
            Ok(())
        }),
    },
    Declaration {
        name: "metric",
        description: "A name for what the pattern finds.",
        schema: text,
        // `read_patterns` reads it.
        read: None,
    },
    Declaration {
        name: "metrics",
        description: "Further numbers in the output, by their names.",
        schema: || map_of(schema::table(key_schemas(METRIC_KEYS))),
        // `read_patterns` reads it.
        read: None,
    },
    Declaration {
        name: "success",
        description: "Text that must be in the program's output.",
        schema: text,
        read: Some(|program, node, _| {
            program.success = Some(read_success(node)?);
            Ok(())
        }),
    },
    Declaration {
        name: "failure",
        description: "Texts that must not be in the program's output.",
        schema: || one_or_list(text()),
        read: Some(|program, node, _| {
            program.failure = node.read_items(read_failure)?;
            Ok(())
        }),
    },
    Declaration {
        name: "build",
        description: "A shell command that writes the program to {out}, or one for each MPI.",
        schema: || by_mpi(text()),
        read: Some(|program, node, names| {
            program.build = Some(read_by_mpi(node, &names.mpis, read_build)?);
            Ok(())
        }),
    },
    Declaration {
        name: "inputs",
        description: "The files and folders that the build or the program reads.",
        schema: || one_or_list(text()),
        read: Some(|program, node, _| {
            program.inputs = node.read_items(read_input)?;
            Ok(())
        }),
    },
    Declaration {
        name: "templates",
        description: "Files to fill in for each launch, or new names for them.",
        schema: || by_mpi(one_or_list(text())),
        read: Some(|program, node, _| {
            program.templates = Template::read_all(node)?;
            Ok(())
        }),
    },
    Declaration {
        name: "preload",
        description: "Observe the program from inside.",
        schema: flag,
        read: Some(|program, node, _| {
            program.preload = node.flag()?;
            Ok(())
        }),
    },
];

impl ProgramTable {
    /// Reads a `[plugin.NAME]` whose `command` has this value.
    pub(super) fn read(
        table: CheckedTable<'_>,
        command: &Node,
        names: &Names,
    ) -> Result<ProgramTable> {
        let mut program = ProgramTable {
            folder: command.span.folder_to_run_in(),
            command: read_by_mpi(command, &names.mpis, CommandLine::read)?,
            build: None,
            inputs: Vec::new(),
            unlisted_sources: Vec::new(),
            templates: Vec::new(),
            format: None,
            patterns: Vec::new(),
            success: None,
            failure: Vec::new(),
            stdin: None,
            output: None,
            preload: true,
        };
        let mut reader = KeyReader::new(table, KEYS, names);
        // The templates must be known before `stdin`, which may name one of them.
        reader.read_first(&mut program, &["build", "inputs", "templates"])?;
        program.format = read_format(table)?;
        program.patterns = read_patterns(table, names)?;
        // The order of these keys only decides which of several mistakes is reported.
        reader.read_first(&mut program, &["success", "failure", "output", "preload"])?;
        reader.read_remaining(&mut program)?;

        let lists_inputs = table.get("inputs").is_some();
        if !lists_inputs && let Some(build) = program.builds().find(|build| hides_sources(build)) {
            return Err(build.span.error(
                "`build` does not name each source as a file that exists, so the run cannot record them",
                "list the files or folders that it reads in `inputs`; `inputs = []` says that there are none",
            ));
        }
        program.add_sources_to_inputs();
        Ok(program)
    }

    /// Reads `stdin`. A template's name stays as it is, and any other name becomes a full path.
    fn read_stdin(&self, node: &Node) -> Result<Spanned<String>> {
        let name = node.text()?.to_owned();
        if self.has_template(Path::new(&name)) {
            return Ok(node.span.with(name));
        }
        Ok(node.span.with(node.path()?.display().to_string()))
    }

    /// The program's builds, for whichever MPI.
    fn builds(&self) -> impl Iterator<Item = &Spanned<String>> {
        self.build.iter().flat_map(ByMpi::values)
    }

    fn add_sources_to_inputs(&mut self) {
        let sources: Vec<_> = self.builds().flat_map(sources_of).collect();
        for source in sources {
            let is_known = self.inputs.iter().any(|input| input.value == source.value);
            if !is_known {
                self.unlisted_sources.push(source.value.clone());
                self.inputs.push(source);
            }
        }
    }

    /// Whether one of the program's templates is written under this name.
    pub fn has_template(&self, name: &Path) -> bool {
        let name = name.strip_prefix(".").unwrap_or(name);
        self.templates.iter().any(|template| template.name == name)
    }

    /// Each placeholder in the table, under any MPI, with where it was typed.
    pub fn placeholders(&self) -> Vec<Spanned<String>> {
        let in_commands = self.command.values().flat_map(CommandLine::placeholders);
        let in_builds = self.builds().flat_map(|build| names_in(build, build));
        in_commands
            .chain(in_builds)
            .chain(self.placeholders_of_files())
            .collect()
    }

    /// The placeholders in the program's templates, and in the names of its output and its input.
    pub fn placeholders_of_files(&self) -> impl Iterator<Item = Spanned<String>> {
        let in_templates = self
            .templates
            .iter()
            .flat_map(|template| names_in(&template.source, &template.text));
        let file_names = self.output.iter().chain(&self.stdin);
        let in_file_names = file_names.flat_map(|name| names_in(name, name));
        in_templates.chain(in_file_names)
    }

    /// Whether the program's output can hold results for several sizes.
    pub fn tells_sizes(&self) -> bool {
        self.format.is_some() || self.patterns.iter().any(Pattern::has_size)
    }

    /// The metrics that the suite states, and then the program's [`ProgramTable::times`].
    pub fn metrics(&self) -> Vec<MetricInfo> {
        let stated = self.patterns.iter().map(|pattern| pattern.metric.clone());
        let times = self.times().into_iter().map(ProgramTime::metric);
        stated.chain(times).collect()
    }

    /// The times that mpitrial takes of the program, except any whose name the suite has given to
    /// a metric of its own.
    pub fn times(&self) -> Vec<ProgramTime> {
        let mut times = if self.preload {
            ProgramTime::ALL.to_vec()
        } else {
            vec![ProgramTime::Wall]
        };
        times.retain(|time| !self.states_metric(time.name()));
        times
    }

    fn states_metric(&self, name: &str) -> bool {
        self.patterns
            .iter()
            .any(|pattern| pattern.metric.name == name)
    }
}

impl CommandLine {
    fn read(node: &Node) -> Result<CommandLine> {
        let first = &node.some_items("command")?[0];
        // `{out}` becomes a full path later, so it must not be joined to the suite's folder.
        let program = if first.text()?.starts_with("{out}") {
            first.span.with(first.text()?.into())
        } else {
            first.program()?
        };
        let args = node.plain_words()?[1..].to_vec();
        Ok(CommandLine { program, args })
    }

    /// The program, and then its arguments.
    pub fn words(&self) -> impl Iterator<Item = String> {
        let program = self.program.display().to_string();
        [program].into_iter().chain(self.args.iter().cloned())
    }

    /// The placeholders in all words. Each has the place of the first word.
    pub fn placeholders(&self) -> Vec<Spanned<String>> {
        self.words()
            .flat_map(|word| names_in(&self.program, &word))
            .collect()
    }
}

/// The names of the placeholders in a text, each with the span of `place`.
pub fn names_in<T>(place: &Spanned<T>, text: &str) -> Vec<Spanned<String>> {
    placeholder::names(text)
        .map(|name| place.span.with(name.to_owned()))
        .collect()
}

/// Reads one item of `inputs`, which must be a regular file or a folder.
fn read_input(node: &Node) -> Result<Spanned<PathBuf>> {
    let path = node.path()?;
    if !path.exists() {
        let message = format!("there is no {}", path.display());
        return Err(node.span.error(message, "name a file or a folder"));
    }
    if !path.is_file() && !path.is_dir() {
        let message = format!("{} is neither a regular file nor a folder", path.display());
        let hint = "save its content in a file, so that each launch gets the same";
        return Err(node.span.error(message, hint));
    }
    Ok(path)
}

fn read_success(node: &Node) -> Result<String> {
    let text = node.text()?;
    if text.is_empty() {
        let hint = "give text that only a good launch prints";
        return Err(node.span.error("`success` is empty", hint));
    }
    Ok(text.to_owned())
}

fn read_failure(node: &Node) -> Result<String> {
    let text = node.text()?;
    if text.is_empty() {
        let hint = "give text that only a bad launch prints";
        return Err(node.span.error("`failure` is empty", hint));
    }
    Ok(text.to_owned())
}

/// Reads `format`, which rules out the keys of a `pattern`.
fn read_format(table: CheckedTable<'_>) -> Result<Option<import::LogFormat>> {
    let Some(node) = table.get("format") else {
        return Ok(None);
    };
    if let Some(stray) = any_pattern_key(table) {
        return Err(stray.span.error(
            "a known `format` says all there is to say of the output",
            "remove this key, or `format`",
        ));
    }
    match node.text()?.parse::<import::LogFormat>() {
        Ok(format) => Ok(Some(format)),
        Err(unknown) => Err(node
            .span
            .blame(Problem::new("cannot read this format", unknown.to_string()))),
    }
}

fn read_build(node: &Node) -> Result<Spanned<String>> {
    let text = node.text()?;
    if !placeholder::names(text).any(|name| name == "out") {
        let hint = "have it write the program to {out}, so that no build replaces another's";
        return Err(node.span.error("this build does not say {out}", hint));
    }
    Ok(node.span.with(text.to_owned()))
}

/// The C, C++ and Fortran files that a build names. They need not be listed in `inputs`.
fn sources_of(build: &Spanned<String>) -> Vec<Spanned<PathBuf>> {
    let folder = &build.span.source.folder;
    let mut sources = Vec::new();
    for word in shlex::split(build).unwrap_or_default() {
        let file: PathBuf = folder.join(word).components().collect();
        if Language::of(&file).is_some() && file.is_file() {
            sources.push(build.span.with(file));
        }
    }
    sources
}

/// Whether a build reads sources that it does not name one by one, as `make` and `cc src/*.c` do.
fn hides_sources(build: &Spanned<String>) -> bool {
    let words = shlex::split(build).unwrap_or_default();
    sources_of(build).is_empty() || words.iter().any(|word| is_source_pattern(word))
}

/// Whether a word stands for source files through a wildcard or a placeholder.
fn is_source_pattern(word: &str) -> bool {
    word.contains(['*', '?', '{']) && Language::of(Path::new(word)).is_some()
}
