//! Errors and warnings about how the cells use existing programs, found before anything is
//! launched.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use miette::Result;

use super::CellProgram;
use crate::base::files::hash;
use crate::base::text::source::Spanned;
use crate::suite::plan::{LaunchSpec, Plan, PlannedCell};
use crate::suite::{MatrixKey, names_in};

impl Plan {
    /// Fails for a program that cannot be launched as it was typed, and warns of likely mistakes.
    pub(in crate::suite::plan) fn check_programs(&mut self) -> Result<()> {
        for program in self.programs() {
            program.check()?;
        }
        let is_profiled = |cell: &PlannedCell| cell.measure.observe.profile;
        if self.runnable().any(is_profiled)
            && !self.programs().any(|program| is_profiled(program.cell))
        {
            let warning = "`profile` is for existing programs, and no cell that has it runs one";
            self.warnings.push(warning.to_owned());
        }
        self.warnings.extend(self.idle_key_warnings());
        let redirections: BTreeSet<String> = self
            .programs()
            .filter_map(CellProgram::redirection_warning)
            .collect();
        self.warnings.extend(redirections);
        Ok(())
    }

    /// A warning for each parameter and axis whose values give a program the very same launch.
    fn idle_key_warnings(&self) -> BTreeSet<String> {
        let (users_keys, other_keys): (Vec<&MatrixKey>, Vec<&MatrixKey>) = self
            .columns
            .iter()
            .partition(|key| matches!(key, MatrixKey::Param(_) | MatrixKey::Axis(_)));
        let mut first_with_launch: HashMap<String, &PlannedCell> = HashMap::new();
        let mut warnings = BTreeSet::new();
        for program in self.programs() {
            let cell = program.cell;
            let Ok(spec) = LaunchSpec::new(self, cell) else {
                continue;
            };
            let launch = program.hash_of_launch(&spec, &other_keys);
            let twin = *first_with_launch.entry(launch).or_insert(cell);
            for key in &users_keys {
                if twin.value(key) != cell.value(key) {
                    warnings.insert(format!(
                        "under {}, values of `{key}` run the same thing: they change neither the command of {}, \
                         nor a build that it runs, a template or the environment",
                        program.mpi.name, program.plugin
                    ));
                }
            }
        }
        warnings
    }
}

impl CellProgram<'_> {
    /// A hash of all that makes up the cell's launch, and of its values of `keys`.
    ///
    /// A build counts through `{out}`, whose path follows from the build.
    fn hash_of_launch(self, spec: &LaunchSpec<'_>, keys: &[&MatrixKey]) -> String {
        let settings = self.cell.describe(keys.iter().copied());
        let invocation = format!("{:?}", spec.invocation(&spec.request()));
        let templates = self.program.table.templates.iter();
        let filled_templates = templates
            .map(|template| self.fill(&template.text))
            .join("\0");
        let stdin = format!("{:?}", self.stdin());
        let with_commands = self.cell.axes.iter().filter(|value| value.has_commands());
        let axis_values = with_commands.map(|value| &value.name).join("\0");
        hash([settings, invocation, filled_templates, stdin, axis_values])
    }

    /// Warns of a `<` among the arguments. No shell reads the command, so it redirects nothing.
    fn redirection_warning(self) -> Option<String> {
        let arg = self
            .line
            .args
            .iter()
            .find(|arg| self.looks_like_redirection(arg))?;
        let plugin = self.plugin;
        Some(format!(
            "{plugin} gets `{arg}` as an argument, since no shell reads its command; for standard input, \
             put `< FILE` without quotes after mpitrial's own command, or set `stdin` in [plugin.{plugin}]"
        ))
    }

    /// Whether an argument is `<`, alone or followed by the name of a file that exists.
    fn looks_like_redirection(self, arg: &str) -> bool {
        let Some(file) = arg.strip_prefix('<') else {
            return false;
        };
        file.is_empty() || self.folder.join(self.fill_values(file)).is_file()
    }

    fn check(self) -> Result<()> {
        let build = self.build_text();
        let mut placeholders = self.line.placeholders();
        placeholders.extend(self.program.table.placeholders_of_files());
        if let Some(build) = build {
            placeholders.extend(names_in(build, build));
        }
        for name in &placeholders {
            self.check_placeholder(name)?;
        }
        self.check_sizes()?;
        self.check_stdin()?;
        // A program that has a build does not exist yet.
        if build.is_none() {
            self.file()?;
        }
        Ok(())
    }

    /// Fails for the placeholder of a size, a parameter or an axis that has no value in the cell.
    fn check_placeholder(self, name: &Spanned<String>) -> Result<()> {
        if self.value(name).is_some() {
            return Ok(());
        }
        match name.as_str() {
            "min_size" | "max_size" => {
                let program = self.line.program.display();
                let message = format!("{program} is to be given a size, but the matrix has none");
                Err(name.span.error(message, "add `sizes` to the matrix"))
            }
            key if key.contains('.') => {
                let kernel = &self.cell.kernel.name;
                let message = format!("{{{key}}} has no value in a cell of {kernel}");
                let hint = format!("add `{key}` to each matrix that has this kernel");
                Err(name.span.error(message, hint))
            }
            _ => Ok(()),
        }
    }

    /// Fails if the cell has several sizes, but the program's output cannot tell them apart.
    fn check_sizes(self) -> Result<()> {
        let table = &self.program.table;
        if self.cell.sizes.len() <= 1 || table.tells_sizes() {
            return Ok(());
        }
        let span = match table.patterns.first() {
            Some(pattern) => &pattern.regex.span,
            None => &self.line.program.span,
        };
        Err(span.error(
            "the matrix has several sizes, but no pattern has a group named `size`",
            r"add one, like '(?<size>\d+) B: (\S+)'; for a launch at each size, use `params`",
        ))
    }

    /// Fails unless `stdin` names a regular file or one of the program's templates.
    fn check_stdin(self) -> Result<()> {
        let table = &self.program.table;
        let (Some(typed), Some(path)) = (&table.stdin, self.stdin()) else {
            return Ok(());
        };
        if table.has_template(&path) || path.is_file() {
            return Ok(());
        }
        let shown = path.display();
        let message = if path.exists() {
            format!("{shown} is not a regular file, so launches cannot each read it anew")
        } else {
            format!("there is no file {shown}")
        };
        let hint = "name a file, or one of the program's `templates`";
        Err(typed.span.error(message, hint))
    }
}
