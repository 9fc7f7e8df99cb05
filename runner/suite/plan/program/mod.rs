//! An existing program in one cell: its placeholders filled in, and the build that it needs.
//!
//! The program's `[plugin.NAME]` table is the same for all cells. This module applies it to one
//! cell and its MPI, and `checks` finds the mistakes that only show then.

mod checks;

use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::Result;

use super::{Plan, PlannedCell};
use crate::base::text::escape::quote;
use crate::base::text::source::Spanned;
use crate::model::protocol::{self, ATTACH, OBSERVER, PROFILE};
use crate::model::{Key, Unavailable};
use crate::site::kit::{Build, Mpi, find_program, unbuilt_out};
use crate::site::launcher::Invocation;
use crate::site::tables::Language;
use crate::suite::{CommandLine, MatrixKey, Origin, Program, placeholder};

/// A program as one cell runs it.
#[derive(Clone, Copy)]
pub struct CellProgram<'p> {
    /// The name of the program's `[plugin.NAME]` table.
    pub plugin: &'p str,
    pub program: &'p Program,
    pub cell: &'p PlannedCell,
    pub mpi: &'p Mpi,
    /// The program's command under the cell's MPI.
    line: &'p CommandLine,
    /// The folder of the file that has the program's `command`. The program runs there.
    pub folder: &'p Path,
}

/// The language of the compiler that a placeholder stands for.
fn language(placeholder: &str) -> Option<Language> {
    match placeholder {
        "mpicc" => Some(Language::C),
        "mpicxx" => Some(Language::Cxx),
        "mpifort" | "mpif90" => Some(Language::Fortran),
        _ => None,
    }
}

impl Plan {
    /// The program that a cell runs. It is `None` for a kernel, and for a program that has no
    /// command under the cell's MPI.
    pub fn program<'p>(&'p self, cell: &'p PlannedCell) -> Option<CellProgram<'p>> {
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
            folder: program.table.folder.as_ref().unwrap_or(&self.suite.folder),
        })
    }

    /// The program of each runnable cell that has one.
    pub fn programs(&self) -> impl Iterator<Item = CellProgram<'_>> {
        self.runnable().filter_map(|cell| self.program(cell))
    }
}

impl<'p> CellProgram<'p> {
    /// The program's `build` under the cell's MPI, as it was typed.
    fn build_text(self) -> Option<&'p Spanned<String>> {
        self.program.table.build.as_ref()?.get(self.mpi.names())
    }

    /// The value of a placeholder that stands for one of the cell's settings, sizes or parameters.
    fn value(self, name: &str) -> Option<String> {
        let cell = self.cell;
        if let Key::Param(param) = Key::of(name) {
            return Some(cell.stated_param(param)?.to_string());
        }
        if let Key::Axis(axis) = Key::of(name) {
            return Some(cell.value(&MatrixKey::Axis(axis.into()))?.to_string());
        }
        match name {
            "ranks" => Some(cell.settings.ranks.0.to_string()),
            "threads" => Some(cell.settings.threads.0.to_string()),
            "min_size" => cell.sizes.first().map(u64::to_string),
            "max_size" => cell.sizes.last().map(u64::to_string),
            _ => None,
        }
    }

    /// The MPI's compiler wrapper that a placeholder stands for.
    fn compiler(self, placeholder: &str) -> Option<PathBuf> {
        self.mpi.compiler.as_ref()?.wrapper(language(placeholder)?)
    }

    /// Fails if the program has to be built, but cannot be under the cell's MPI.
    pub(super) fn is_available(self) -> Result<(), Unavailable> {
        let plugin = self.plugin;
        let mpi = &self.mpi.name;
        let Some(build) = self.build_text() else {
            let has_other_builds = self.program.table.build.is_some();
            if has_other_builds && self.line.placeholders().iter().any(|name| **name == "out") {
                let reason = format!("the plugin {plugin} has no build for {mpi}");
                return Err(Unavailable(reason));
            }
            return Ok(());
        };
        for name in placeholder::names(build) {
            if language(name).is_some() && self.compiler(name).is_none() {
                let reason = format!("the MPI {mpi} has no {name} to build {plugin} with");
                return Err(Unavailable(reason));
            }
        }
        Ok(())
    }

    /// The value of a placeholder in a build, quoted for the shell.
    fn shell_value(self, name: &str) -> Option<String> {
        if let Some(compiler) = self.compiler(name) {
            return Some(quote(&compiler.to_string_lossy()));
        }
        // A value may be several flags, but is never a shell's syntax.
        Some(self.value(name)?.split_whitespace().map(quote).join(" "))
    }

    /// The build that the cell needs, if the program has one under the cell's MPI.
    pub fn build(self) -> Result<Option<Build>> {
        let Some(text) = self.build_text() else {
            return Ok(None);
        };
        let mut wrappers = Vec::new();
        let mut assignments = Vec::new();
        for name in placeholder::names(text).unique() {
            if let Some(wrapper) = self.compiler(name) {
                wrappers.push(wrapper);
            }
            if let Some(value) = self.value(name) {
                assignments.push(format!("{name}={value}"));
            }
        }
        assignments.sort();

        let without_out = placeholder::fill(text, |name| self.shell_value(name));
        let folder = text
            .span
            .folder_to_run_in()
            .unwrap_or(self.folder.to_owned());
        let vars = text.span.source.variables.for_shell();
        let out = unbuilt_out(self.plugin, &without_out, &folder, &vars, self.mpi)?;
        let command = placeholder::fill(text, |name| match name {
            "out" => Some(quote(&out.to_string_lossy())),
            _ => self.shell_value(name),
        });
        Ok(Some(Build {
            command,
            folder,
            unbuilt_out: out,
            wrappers,
            name: assignments.join(","),
            span: text.span.clone(),
            sources: self.program.sources.clone(),
            results: self.program.results.clone(),
        }))
    }

    /// Fills in the placeholders of a word of the command or of a template, as the ranks need them.
    pub fn fill(self, text: &str) -> String {
        placeholder::fill(text, |name| match name {
            "out" => self.out_on_hosts(),
            _ => self.value(name),
        })
    }

    /// The path at which the ranks find the built program.
    fn out_on_hosts(self) -> Option<String> {
        let Ok(Some(build)) = self.build() else {
            return None;
        };
        let path = self.mpi.kit.path_on_hosts(&build.out());
        Some(path.display().to_string())
    }

    /// Like [`CellProgram::fill`], but leaves `{out}` as it is, so that the result does not depend
    /// on where a build is cached.
    pub fn fill_values(self, text: &str) -> String {
        placeholder::fill(text, |name| self.value(name))
    }

    /// The words of the command, with their placeholders not yet filled in.
    pub fn typed_words(self) -> impl Iterator<Item = String> {
        self.line.words()
    }

    /// The file that the program reads as its standard input. A relative path is the name of one
    /// of its templates.
    pub fn stdin(self) -> Option<PathBuf> {
        let typed = self.program.table.stdin.as_ref()?;
        Some(self.fill_values(typed).into())
    }

    /// The words that each rank runs. The first is a full path if it is found on `PATH`.
    pub fn command(self) -> Vec<String> {
        let mut words = self.line.words().map(|word| self.fill(&word)).collect_vec();
        if let Ok(found) = which::which(&words[0]) {
            words[0] = found.display().to_string();
        }
        words
    }

    /// The path on this machine of the file that is started.
    pub fn file(self) -> Result<PathBuf> {
        let out = self.build()?.map(|build| build.out().display().to_string());
        let typed = &self.line.program;
        let filled = placeholder::fill(&typed.to_string_lossy(), |name| match name {
            "out" => out.clone(),
            _ => self.value(name),
        });
        find_program(&typed.span.with(filled.into()))
    }

    /// The names of the kit's libraries that the program's ranks load.
    pub fn kit_libraries(self) -> impl Iterator<Item = &'static str> {
        let mut names = Vec::new();
        if self.program.table.preload {
            names.extend([ATTACH, OBSERVER]);
            if self.cell.measure.observe.profile {
                names.push(PROFILE);
            }
        }
        names.into_iter()
    }

    /// What the worker is asked for, to run the program once under this launcher.
    pub(super) fn request(self, launcher: &Invocation) -> protocol::Program {
        let kit = &self.mpi.kit;
        let measure = &self.cell.measure;
        let worker = kit.path_on_hosts(&kit.worker());
        // The worker only has to be told of the libraries that do not lie beside it.
        let copies = self
            .kit_libraries()
            .map(|name| (name.to_owned(), kit.path_on_hosts(&kit.folder.join(name))))
            .filter(|(name, copy)| *copy != worker.with_file_name(name));
        protocol::Program {
            command: self.command(),
            setting: self.cell.settings.rank_setup(measure.timeout),
            observe: measure.observe,
            no_preload: !self.program.table.preload,
            set_omp_num_threads: self.is_stated("threads") && !sets_omp_num_threads(launcher),
            copies: copies.collect(),
            folder: None,
            own_folder: None,
        }
    }

    /// Whether the cell's matrix states a key.
    pub fn is_stated(self, key: &str) -> bool {
        self.cell
            .stated
            .iter()
            .any(|stated| stated.to_string() == key)
    }
}

/// Whether the suite already sets `OMP_NUM_THREADS`, in the launcher's environment or arguments.
fn sets_omp_num_threads(launcher: &Invocation) -> bool {
    const VARIABLE: &str = "OMP_NUM_THREADS";
    launcher.env.iter().any(|set| set.name == VARIABLE)
        || launcher.args.iter().any(|arg| arg.starts_with(VARIABLE))
}
