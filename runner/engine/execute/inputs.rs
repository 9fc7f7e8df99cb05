//! Hashes and watches the files that a run measures: libraries, kits, plugins, programs and their
//! inputs. If one changed unnoticed, later launches would be filed under the old file's name.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::base::snapshot::Snapshot;
use crate::site::kit::{Build, Mpi, hash_library};
use crate::suite::Origin;
use crate::suite::plan::{CellProgram, Plan, is_script, libraries};

/// The files and builds that a run's results depend on.
#[derive(Default)]
pub struct Inputs {
    /// Each file, by its key in the provenance.
    files: BTreeMap<String, Input>,
    /// The hash of each build's whole result, by its key in the provenance.
    builds: BTreeMap<String, String>,
}

struct Input {
    path: PathBuf,
    hash: String,
    /// The state of the file when it was last checked.
    snapshot: Snapshot,
}

impl Inputs {
    /// Finds and hashes the inputs of a plan. Programs that have a build are built.
    pub fn of(plan: &Plan) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for mpi in plan.mpis() {
            inputs.add_mpi(mpi, plan)?;
        }
        let programs = plan.built_programs()?;
        for &program in &programs {
            inputs.add_program(program, plan)?;
        }
        // Only after all builds is it known which files they write themselves.
        for program in programs {
            inputs.add_input_files(program)?;
        }
        Ok(inputs)
    }

    /// Adds an MPI's library, its worker, and the plugins of the plan's kernels.
    fn add_mpi(&mut self, mpi: &Mpi, plan: &Plan) -> Result<()> {
        let name = &mpi.name;
        let library = mpi.prepare()?;
        self.add(&format!("mpi.{name}"), library.path.clone().into())?;
        self.add(&format!("kit.{name}.worker"), mpi.kit.worker())?;
        for kernel in plan.kernels() {
            let Some(file) = plan.resolver.file(kernel, mpi) else {
                continue;
            };
            match &kernel.origin {
                Origin::Bundled(plugin) => {
                    self.add(&format!("kit.{name}.{plugin}"), file)?;
                }
                Origin::Plugin(plugin) | Origin::Unseen(plugin) | Origin::Program(plugin, _) => {
                    let key = format!("plugin.{plugin}.{name}");
                    let is_new = self.add(&key, file.clone())?;
                    if is_new {
                        self.add_needed(&key, libraries(plan, &file, &plan.suite.folder, mpi))?;
                    }
                }
            }
        }
        Ok(())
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

    /// Adds a program's input files and the sources of its templates.
    fn add_input_files(&mut self, cell: CellProgram) -> Result<()> {
        let templates = &cell.program.table.templates;
        let sources = templates.iter().map(|template| &*template.source);
        for input in cell.program.input_files().chain(sources) {
            let name = name_from(cell.folder, input);
            self.add(
                &format!("plugin.{}.input.{name}", cell.plugin),
                input.clone(),
            )?;
        }
        Ok(())
    }

    /// Adds a program with its scripts, libraries and standard input. Any build of it has run.
    fn add_program(&mut self, cell: CellProgram, plan: &Plan) -> Result<()> {
        let CellProgram {
            folder,
            plugin,
            program,
            mpi,
            ..
        } = cell;
        let mut key = format!("plugin.{plugin}.{}", mpi.name);
        let mut needed = scripts(cell);
        if let Some(build) = cell.build()? {
            if !build.name.is_empty() {
                key = format!("{key}.{}", build.name);
            }
            let digest = build.digest().unwrap_or_default();
            self.builds.insert(build_key(cell, &build), digest);
            let built = build.out();
            if built.is_file() {
                needed.push(built);
            }
        }
        let file = cell.file()?;
        needed.retain(|other| *other != file);
        // A placeholder in a program's name makes it several programs, and each needs its own key.
        if self.is_taken_by_another(&key, &file) {
            key = format!("{key}.{}", name_from(folder, &file));
        }
        let is_new = self.add(&key, file.clone())?;
        if is_new {
            needed.extend(libraries(plan, &file, folder, mpi));
        }
        if let Some(input) = cell.stdin()
            && !program.table.has_template(&input)
        {
            let name = name_from(folder, &input);
            self.add(&format!("plugin.{plugin}.input.{name}"), input)?;
        }
        self.add_needed(&key, needed)
    }

    /// Adds the files that the plugin or program with this key needs.
    fn add_needed(&mut self, key: &str, files: Vec<PathBuf>) -> Result<()> {
        for file in files {
            let name = file.file_name().unwrap_or_default().display();
            let mut key = format!("{key}.needs.{name}");
            // An axis may choose among libraries of one name.
            while self.is_taken_by_another(&key, &file) {
                key += "+";
            }
            self.add(&key, file)?;
        }
        Ok(())
    }

    /// Whether the key already stands for another file than this one.
    fn is_taken_by_another(&self, key: &str, file: &Path) -> bool {
        let known = self.files.get(&hash_key(key));
        known.is_some_and(|known| known.path != file)
    }

    /// Hashes a file under a key, unless the key is taken. Returns whether the key was new.
    fn add(&mut self, key: &str, path: PathBuf) -> Result<bool> {
        let key = hash_key(key);
        if self.files.contains_key(&key) {
            return Ok(false);
        }
        let input = Input {
            snapshot: Snapshot::of([&path]),
            hash: hash_library(&path)?,
            path,
        };
        self.files.insert(key, input);
        Ok(true)
    }

    /// The hash of each file and build, with its key in the provenance.
    pub fn hashes(&self) -> impl Iterator<Item = (String, String)> {
        let files = self
            .files
            .iter()
            .map(|(key, input)| (key.clone(), input.hash.clone()));
        files.chain(self.builds.clone())
    }

    /// Fails if the content of a file has changed. Otherwise returns a file that was written to
    /// since the last check, if there is one.
    pub(super) fn check(&mut self) -> Result<Option<PathBuf>> {
        let mut touched = None;
        for input in self.files.values_mut() {
            if !input.snapshot.is_touched(&input.path) {
                continue;
            }
            let now = Snapshot::of([&input.path]);
            let is_unchanged = hash_library(&input.path).is_ok_and(|hash| hash == input.hash);
            if !is_unchanged {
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

fn hash_key(key: &str) -> String {
    format!("{key}.sha256")
}

/// A file's path from `folder`, or its whole path if it lies elsewhere.
fn name_from(folder: &Path, file: &Path) -> String {
    let name = file.strip_prefix(folder).unwrap_or(file);
    name.display().to_string()
}

/// The key of a build's hash in the provenance.
fn build_key(program: CellProgram, build: &Build) -> String {
    let separator = if build.name.is_empty() { "" } else { "." };
    format!(
        "plugin.{}.{}{separator}{}.build.sha256",
        program.plugin, program.mpi.name, build.name
    )
}

/// The arguments of a program that are its code, as in `python3 solve.py`.
fn scripts(program: CellProgram) -> Vec<PathBuf> {
    let folder = program.folder;
    program.command()[1..]
        .iter()
        .filter(|arg| is_script(arg))
        .map(|arg| folder.join(arg))
        .filter(|file| file.is_file())
        .collect()
}
