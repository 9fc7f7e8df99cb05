//! An existing program in one cell: its placeholders filled in, and the build that it needs.

use std::collections::{BTreeSet, HashMap};
use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::Result;

use super::{Cell, LaunchSpec, Plan};
use crate::files::hash;
use crate::kit::{Build, Mpi, Origin, Program, find_program};
use crate::launcher::Invocation;
use crate::model::Unavailable;
use crate::protocol::{self, ATTACH, OBSERVER, PROFILE};
use crate::suite::{CommandLine, Key, Language, Spanned, names_in, placeholder};
use crate::text::escape::quote;

#[derive(Clone, Copy)]
pub struct CellProgram<'p> {
    /// The name of its table.
    pub plugin: &'p str,
    pub program: &'p Program,
    pub cell: &'p Cell,
    pub mpi: &'p Mpi,
    line: &'p CommandLine,
    folder: &'p Path,
}

fn language(placeholder: &str) -> Option<Language> {
    match placeholder {
        "mpicc" => Some(Language::C),
        "mpicxx" => Some(Language::Cxx),
        "mpifort" | "mpif90" => Some(Language::Fortran),
        _ => None,
    }
}

impl Plan {
    /// None for a kernel, and for a program that has no command under the cell's MPI.
    pub fn program<'p>(&'p self, cell: &'p Cell) -> Option<CellProgram<'p>> {
        let Origin::Program(plugin, program) = &cell.kernel.origin else {
            return None;
        };
        let mpi = self.resolver.mpi(&cell.settings.mpi.0).ok()?;
        let line = program.table.command.get(mpi.names())?;
        Some(CellProgram {
            plugin,
            program,
            cell,
            mpi,
            line,
            folder: &self.suite.folder,
        })
    }

    /// One for each cell that will run one.
    pub fn programs(&self) -> impl Iterator<Item = CellProgram<'_>> {
        self.runnable().filter_map(|cell| self.program(cell))
    }

    pub(super) fn check_programs(&mut self) -> Result<()> {
        self.programs().try_for_each(CellProgram::check)?;
        let is_profiled = |cell: &Cell| cell.measure.observe.profile;
        if self.runnable().any(is_profiled)
            && !self.programs().any(|program| is_profiled(program.cell))
        {
            self.warnings.push(
                "`profile` is for existing programs, and no cell that has it runs one".to_owned(),
            );
        }
        self.warnings.extend(self.idle_keys());
        let redirections =
            BTreeSet::from_iter(self.programs().filter_map(CellProgram::redirection_warning));
        self.warnings.extend(redirections);
        Ok(())
    }

    /// A warning for each parameter and axis whose values give a program the very same launch.
    fn idle_keys(&self) -> BTreeSet<String> {
        let (mut first, mut warnings) = (HashMap::new(), BTreeSet::new());
        for program in self.programs() {
            let CellProgram {
                plugin, cell, mpi, ..
            } = program;
            let Ok(spec) = LaunchSpec::new(self, cell) else {
                continue;
            };
            let is_own = |key: &&Key| matches!(key, Key::Param(_) | Key::Axis(_));
            let (own, others): (Vec<&Key>, Vec<&Key>) = self.columns.iter().partition(is_own);
            // A build counts through `{out}`, whose path follows from it.
            let launch = hash([
                cell.describe(others),
                format!("{:?}", spec.invocation(&spec.request())),
                program
                    .program
                    .table
                    .templates
                    .iter()
                    .map(|template| program.fill(&template.text))
                    .join("\0"),
                format!("{:?}", program.stdin()),
                cell.axes
                    .iter()
                    .filter(|value| value.has_commands())
                    .map(|value| &value.name)
                    .join("\0"),
            ]);
            let twin: &Cell = first.entry(launch).or_insert(cell);
            warnings.extend(own.into_iter().filter(|key| twin.value(key) != cell.value(key)).map(|key| {
                format!(
                    "under {}, values of `{key}` run the same thing: they change neither the command of {plugin}, \
                     nor a build that it runs, a template or the environment",
                    mpi.name
                )
            }));
        }
        warnings
    }
}

impl<'p> CellProgram<'p> {
    fn build_text(self) -> Option<&'p Spanned<String>> {
        self.program.table.build.as_ref()?.get(self.mpi.names())
    }

    /// Of the placeholders that stand for something of the cell.
    fn value(self, name: &str) -> Option<String> {
        let Cell {
            settings,
            sizes,
            params,
            ..
        } = self.cell;
        match (name, name.split_once('.')) {
            ("ranks", _) => Some(settings.ranks.0.to_string()),
            ("threads", _) => Some(settings.threads.0.to_string()),
            ("min_size", _) => sizes.first().map(u64::to_string),
            ("max_size", _) => sizes.last().map(u64::to_string),
            (_, Some(("params", name))) => Some(
                params
                    .iter()
                    .find(|(known, _)| **known == *name)?
                    .1
                    .to_string(),
            ),
            (_, Some(("axis", name))) => {
                Some(self.cell.value(&Key::Axis(name.into()))?.to_string())
            }
            _ => None,
        }
    }

    fn compiler(self, placeholder: &str) -> Option<PathBuf> {
        self.mpi.compiler.as_ref()?.wrapper(language(placeholder)?)
    }

    pub(super) fn is_available(self) -> Result<(), Unavailable> {
        let (plugin, mpi) = (self.plugin, &self.mpi.name);
        let Some(build) = self.build_text() else {
            let is_built = self.program.table.build.is_some();
            if is_built && self.line.placeholders().iter().any(|name| **name == "out") {
                return Err(Unavailable(format!(
                    "the plugin {plugin} has no build for {mpi}"
                )));
            }
            return Ok(());
        };
        match placeholder::names(build)
            .find(|name| language(name).is_some() && self.compiler(name).is_none())
        {
            Some(name) => Err(Unavailable(format!(
                "the MPI {mpi} has no {name} to build {plugin} with"
            ))),
            None => Ok(()),
        }
    }

    pub fn build(self) -> Result<Option<Build>> {
        let Some(text) = self.build_text() else {
            return Ok(None);
        };
        // A value may be several flags, but is never a shell's syntax.
        let word = |name: &str| match self.compiler(name) {
            Some(compiler) => Some(quote(&compiler.to_string_lossy())),
            None => Some(self.value(name)?.split_whitespace().map(quote).join(" ")),
        };
        let wrappers = placeholder::names(text)
            .unique()
            .filter_map(|name| self.compiler(name))
            .collect_vec();
        let out = Program::unbuilt_out(
            self.plugin,
            &placeholder::fill(text, word),
            self.folder,
            self.mpi,
        )?;
        let command = placeholder::fill(text, |name| match name {
            "out" => Some(quote(&out.to_string_lossy())),
            _ => word(name),
        });
        let values = placeholder::names(text)
            .unique()
            .filter_map(|name| Some(format!("{name}={}", self.value(name)?)));
        Ok(Some(Build {
            command,
            unbuilt_out: out,
            wrappers,
            name: values.sorted().join(","),
            span: text.span.clone(),
            sources: self.program.sources.clone(),
            results: self.program.results.clone(),
        }))
    }

    /// Text of the command or of a template, as ranks need it.
    pub fn fill(self, text: &str) -> String {
        placeholder::fill(text, |name| match name {
            "out" => Some(
                self.mpi
                    .kit
                    .on_hosts(&self.build().ok()??.out())
                    .display()
                    .to_string(),
            ),
            _ => self.value(name),
        })
    }

    /// The same with `{out}` left as it is, so that it does not depend on where a build is cached.
    pub fn fill_values(self, text: &str) -> String {
        placeholder::fill(text, |name| self.value(name))
    }

    /// The words of its command, with their placeholders.
    pub fn typed_words(self) -> impl Iterator<Item = String> {
        self.line.words()
    }

    /// The file that it reads as its standard input. A relative path is the name of one of its templates.
    pub fn stdin(self) -> Option<PathBuf> {
        Some(self.fill_values(self.program.table.stdin.as_ref()?).into())
    }

    /// No shell reads a command, so a `<` in it redirects nothing.
    fn redirection_warning(self) -> Option<String> {
        let is_redirection = |arg: &&String| match arg.strip_prefix('<') {
            Some(file) => file.is_empty() || self.folder.join(self.fill_values(file)).is_file(),
            None => false,
        };
        let arg = self.line.args.iter().find(is_redirection)?;
        let plugin = self.plugin;
        Some(format!(
            "{plugin} gets `{arg}` as an argument, since no shell reads its command; for standard input, \
             put `< FILE` without quotes after mpitrial's own command, or set `stdin` in [plugin.{plugin}]"
        ))
    }

    fn check_stdin(self) -> Result<()> {
        let table = &self.program.table;
        let (Some(typed), Some(path)) = (&table.stdin, self.stdin()) else {
            return Ok(());
        };
        if table.has_template(&path) || path.is_file() {
            return Ok(());
        }
        let message = if path.exists() {
            format!(
                "{} is not a regular file, so launches cannot each read it anew",
                path.display()
            )
        } else {
            format!("there is no file {}", path.display())
        };
        Err(typed
            .span
            .error(message, "name a file, or one of the program's `templates`"))
    }

    pub fn command(self) -> Vec<String> {
        let mut words = self.line.words().map(|word| self.fill(&word)).collect_vec();
        if let Ok(found) = which::which(&words[0]) {
            words[0] = found.display().to_string();
        }
        words
    }

    /// The file that is started, where it is on this machine.
    pub fn file(self) -> Result<PathBuf> {
        let out = self.build()?.map(|build| build.out().display().to_string());
        let value = |name: &str| {
            if name == "out" {
                out.clone()
            } else {
                self.value(name)
            }
        };
        find_program(
            &self
                .line
                .program
                .span
                .with(placeholder::fill(&self.line.program.to_string_lossy(), value).into()),
        )
    }

    /// The names of those that its ranks load.
    pub fn kit_libraries(self) -> impl Iterator<Item = &'static str> {
        let profile = self.cell.measure.observe.profile.then_some(PROFILE);
        [ATTACH, OBSERVER]
            .into_iter()
            .chain(profile)
            .filter(move |_| self.program.table.preload)
    }

    pub(super) fn request(self, invocation: &Invocation) -> protocol::Program {
        const VARIABLE: &str = "OMP_NUM_THREADS";
        let (kit, measure) = (&self.mpi.kit, &self.cell.measure);
        let worker = kit.on_hosts(&kit.worker());
        let copies = self
            .kit_libraries()
            .map(|name| (name.to_owned(), kit.on_hosts(&kit.folder.join(name))));
        let is_suites = invocation.env.iter().any(|set| set.name == VARIABLE)
            || invocation.args.iter().any(|arg| arg.starts_with(VARIABLE));
        protocol::Program {
            command: self.command(),
            setting: self.cell.settings.for_ranks(measure.timeout),
            observe: measure.observe,
            no_preload: !self.program.table.preload,
            set_omp_num_threads: self.is_stated("threads") && !is_suites,
            copies: copies
                .filter(|(name, copy)| *copy != worker.with_file_name(name))
                .collect(),
            folder: None,
        }
    }

    pub fn is_stated(self, key: &str) -> bool {
        self.cell
            .stated
            .iter()
            .any(|stated| stated.to_string() == key)
    }

    fn check(self) -> Result<()> {
        let (table, build) = (&self.program.table, self.build_text());
        let of_build = build.into_iter().flat_map(|build| names_in(build, build));
        for name in self
            .line
            .placeholders()
            .into_iter()
            .chain(table.placeholders_of_files())
            .chain(of_build)
        {
            let (message, hint) = match name.as_str() {
                known if self.value(known).is_some() => continue,
                "min_size" | "max_size" => (
                    format!(
                        "{} is to be given a size, but the matrix has none",
                        self.line.program.display()
                    ),
                    "add `sizes` to the matrix".to_owned(),
                ),
                key if key.contains('.') => (
                    format!(
                        "{{{key}}} has no value in a cell of {}",
                        self.cell.kernel.name
                    ),
                    format!("add `{key}` to each matrix that has this kernel"),
                ),
                _ => continue,
            };
            return Err(name.span.error(message, hint));
        }
        if self.cell.sizes.len() > 1 && !table.tells_sizes() {
            let span = table
                .patterns
                .first()
                .map_or(&self.line.program.span, |pattern| &pattern.regex.span);
            return Err(span.error(
                "the matrix has several sizes, but no pattern has a group named `size`",
                r"add one, like '(?<size>\d+) B: (\S+)'; for a launch at each size, use `params`",
            ));
        }
        self.check_stdin()?;
        // What is built is not there yet.
        if build.is_none() {
            self.file()?;
        }
        Ok(())
    }
}
