//! The files that a run measures. If one changes, what follows would be filed under the old one's name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::kit::{Build, Origin, hash_library};
use crate::plan::{CellProgram, Plan, is_script, libraries};
use crate::snapshot::Snapshot;

#[derive(Default)]
pub struct Inputs {
    /// By their keys in the provenance.
    files: BTreeMap<String, Input>,
    /// The hash of each build's whole result, by its key in the provenance.
    builds: BTreeMap<String, String>,
}

struct Input {
    path: PathBuf,
    hash: String,
    /// The file at the last look.
    snapshot: Snapshot,
}

impl Inputs {
    pub fn of(plan: &Plan) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for mpi in plan.mpis() {
            let name = &mpi.name;
            inputs.add(format!("mpi.{name}"), mpi.prepare()?.path.clone().into())?;
            inputs.add(format!("kit.{name}.worker"), mpi.kit.worker())?;
            for kernel in plan.kernels() {
                let Some(file) = plan.resolver.file(kernel, mpi) else {
                    continue;
                };
                let key = match &kernel.origin {
                    Origin::Bundled(plugin) => format!("kit.{name}.{plugin}"),
                    Origin::Plugin(plugin)
                    | Origin::Unseen(plugin)
                    | Origin::Program(plugin, _) => {
                        format!("plugin.{plugin}.{name}")
                    }
                };
                if inputs.add(key.clone(), file.clone())?
                    && !matches!(kernel.origin, Origin::Bundled(_))
                {
                    inputs.add_needed(&key, libraries(plan, &file, mpi))?;
                }
            }
        }
        plan.programs()
            .try_for_each(|program| inputs.add_program(program, plan))?;
        // Only after all builds is it known which files they write themselves.
        for program in plan.programs() {
            inputs.add_input_files(program, &plan.suite.folder)?;
        }
        Ok(inputs)
    }

    /// Gives a resumed or submitted run the builds that it began with. `recorded` has its [`Inputs::hashes`].
    pub fn reuse_builds(plan: &Plan, recorded: &BTreeMap<String, String>) -> Result<()> {
        for program in plan.programs() {
            if let Some(build) = program.build()?
                && let Some(digest) = recorded.get(&build_key(program, &build))
            {
                build.reuse(digest, program.mpi);
            }
        }
        Ok(())
    }

    fn add_input_files(&mut self, cell: CellProgram, folder: &Path) -> Result<()> {
        let templates = cell
            .program
            .table
            .templates
            .iter()
            .map(|template| &*template.source);
        for input in cell.program.input_files().chain(templates) {
            let name = input.strip_prefix(folder).unwrap_or(input).display();
            self.add(
                format!("plugin.{}.input.{name}", cell.plugin),
                input.clone(),
            )?;
        }
        Ok(())
    }

    /// Builds it first, if it has a build.
    fn add_program(&mut self, cell: CellProgram, plan: &Plan) -> Result<()> {
        let folder = &plan.suite.folder;
        let CellProgram {
            plugin,
            program,
            mpi,
            ..
        } = cell;
        let mut key = format!("plugin.{plugin}.{}", mpi.name);
        let mut needed = scripts(cell, folder);
        if let Some(build) = cell.build()? {
            build.ensure(folder, mpi)?;
            if !build.name.is_empty() {
                key = format!("{key}.{}", build.name);
            }
            self.builds
                .insert(build_key(cell, &build), build.digest().unwrap_or_default());
            needed.extend(Some(build.out()).filter(|out| out.is_file()));
        }
        let file = cell.file()?;
        needed.retain(|other| *other != file);
        // A placeholder in its name makes it several programs.
        if self
            .files
            .get(&format!("{key}.sha256"))
            .is_some_and(|known| known.path != file)
        {
            key = format!(
                "{key}.{}",
                file.strip_prefix(folder).unwrap_or(&file).display()
            );
        }
        if self.add(key.clone(), file.clone())? {
            needed.extend(libraries(plan, &file, mpi));
        }
        if let Some(input) = cell
            .stdin()
            .filter(|name| !program.table.has_template(name))
        {
            let name = input
                .strip_prefix(folder)
                .unwrap_or(&input)
                .display()
                .to_string();
            self.add(format!("plugin.{plugin}.input.{name}"), input)?;
        }
        self.add_needed(&key, needed)
    }

    fn add_needed(&mut self, key: &str, files: Vec<PathBuf>) -> Result<()> {
        for file in files {
            let name = file.file_name().unwrap_or_default().display().to_string();
            // An axis may choose among libraries of one name.
            let mut key = format!("{key}.needs.{name}");
            while !self.add(key.clone(), file.clone())?
                && self.files[&format!("{key}.sha256")].path != file
            {
                key += "+";
            }
        }
        Ok(())
    }

    /// False if it was known.
    fn add(&mut self, key: String, path: PathBuf) -> Result<bool> {
        let key = key + ".sha256";
        if self.files.contains_key(&key) {
            return Ok(false);
        }
        self.files.insert(
            key,
            Input {
                snapshot: Snapshot::of([&path]),
                hash: hash_library(&path)?,
                path,
            },
        );
        Ok(true)
    }

    pub fn hashes(&self) -> impl Iterator<Item = (String, String)> {
        let files = self
            .files
            .iter()
            .map(|(key, input)| (key.clone(), input.hash.clone()));
        files.chain(self.builds.clone())
    }

    /// An error if one has changed. Else one that was written to since the last look, if any.
    pub(super) fn check(&mut self) -> Result<Option<PathBuf>> {
        let mut touched = None;
        for input in self.files.values_mut() {
            if !input.snapshot.is_touched(&input.path) {
                continue;
            }
            let now = Snapshot::of([&input.path]);
            if hash_library(&input.path).ok().as_ref() != Some(&input.hash) {
                bail!(
                    help = "put the old file back to resume this run, or start a new run",
                    "{} has changed since the run began",
                    input.path.display()
                );
            }
            input.snapshot = now;
            touched = Some(input.path.clone());
        }
        Ok(touched)
    }
}

fn build_key(program: CellProgram, build: &Build) -> String {
    let separator = if build.name.is_empty() { "" } else { "." };
    format!(
        "plugin.{}.{}{separator}{}.build.sha256",
        program.plugin, program.mpi.name, build.name
    )
}

/// The arguments of a program that are its code, as in `python3 solve.py`.
fn scripts(program: CellProgram, folder: &Path) -> Vec<PathBuf> {
    let command = program.command();
    let files = command[1..]
        .iter()
        .filter(|arg| is_script(arg))
        .map(|arg| folder.join(arg));
    files.filter(|file| file.is_file()).collect()
}
