//! The files that a run measures. If one changes, what follows would be filed under the old one's name.

use std::collections::{BTreeMap, BTreeSet};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use itertools::Itertools;
use miette::{Result, bail};

use crate::kit::{Kernel, Mpi, Origin, Payload, hash_library};
use crate::plan::Plan;
use crate::process::ask;
use crate::suite::Extras;

/// By their keys in the provenance.
#[derive(Default)]
pub struct Inputs(BTreeMap<String, Input>);

struct Input {
    path: PathBuf,
    hash: String,
    status: Option<Status>,
}

/// It differs after any change, and after some that change nothing.
type Status = (u64, u64, i64, i64);

fn status(path: &Path) -> Option<Status> {
    path.metadata().ok().map(|file| (file.ino(), file.len(), file.ctime(), file.ctime_nsec()))
}

impl Inputs {
    pub fn of(plan: &Plan) -> Result<Inputs> {
        let mut inputs = Inputs::default();
        for mpi in plan.mpis() {
            let name = &mpi.name;
            inputs.add(format!("mpi.{name}"), mpi.prepare()?.path.clone().into())?;
            inputs.add(format!("kit.{name}.worker"), mpi.kit.worker())?;
            for kernel in plan.kernels() {
                let Some(file) = plan.resolver.file(kernel, mpi) else { continue };
                let key = match &kernel.origin {
                    Origin::Bundled(plugin) => format!("kit.{name}.{plugin}"),
                    Origin::Plugin(plugin) | Origin::Unseen(plugin) | Origin::Program(plugin, _) => {
                        format!("plugin.{plugin}.{name}")
                    }
                };
                if inputs.add(key.clone(), file.clone())? && !matches!(kernel.origin, Origin::Bundled(_)) {
                    for needed in libraries(plan, &file, mpi).into_iter().chain(scripts(plan, kernel, mpi)) {
                        let file_name = needed.file_name().unwrap_or_default().display().to_string();
                        // An axis may choose among libraries of one name.
                        let mut key = format!("{key}.needs.{file_name}");
                        while !inputs.add(key.clone(), needed.clone())? {
                            key += "+";
                        }
                    }
                }
            }
        }
        Ok(inputs)
    }

    /// False if it was known.
    fn add(&mut self, key: String, path: PathBuf) -> Result<bool> {
        let key = key + ".sha256";
        if self.0.contains_key(&key) {
            return Ok(false);
        }
        self.0.insert(key, Input { status: status(&path), hash: hash_library(&path)?, path });
        Ok(true)
    }

    pub fn hashes(&self) -> impl Iterator<Item = (String, String)> {
        self.0.iter().map(|(key, input)| (key.clone(), input.hash.clone()))
    }

    /// An error if one has changed. Else one that was written to since the last look, if any.
    pub(super) fn check(&mut self) -> Result<Option<PathBuf>> {
        let mut touched = None;
        for input in self.0.values_mut() {
            let now = status(&input.path);
            if now == input.status {
                continue;
            }
            if hash_library(&input.path).ok().as_ref() != Some(&input.hash) {
                bail!(
                    help = "put the old file back to resume this run, or start a new run",
                    "{} has changed since the run began",
                    input.path.display()
                );
            }
            (input.status, touched) = (now, Some(input.path.clone()));
        }
        Ok(touched)
    }
}

/// The shared libraries that a file loads in any cell, except the operating system's own.
fn libraries(plan: &Plan, file: &Path, mpi: &Mpi) -> Vec<PathBuf> {
    let for_loader = |extras: &Extras| {
        let variables = extras.env(mpi.names()).filter(|set| set.name.starts_with("LD_"));
        Vec::from_iter(variables.map(|set| (set.name.to_string(), set.value.clone())))
    };
    let common = for_loader(&plan.suite.launch.extras);
    let ldd = |own| {
        let mut ldd = mpi.env.command(Path::new("ldd"));
        ask(ldd.arg(file).current_dir(&plan.suite.folder).envs(common.clone()).envs(own))
    };
    let listings = BTreeSet::from_iter(plan.extras(mpi).map(for_loader)).into_iter().filter_map(ldd).join("");
    // `name => path (address)`, or for one that is preloaded `path (address)`.
    let named = listings.lines().filter_map(|line| line.trim().rsplit_once(" (")?.0.rsplit(" => ").next());
    let paths = named.unique().map(|path| plan.suite.folder.join(path));
    let is_system = |path: &Path| {
        ["/lib", "/lib64", "/usr/lib", "/usr/lib64"].iter().any(|folder| path.starts_with(folder))
    };
    paths.filter(|path| path.is_file() && !is_system(path)).collect()
}

/// The arguments of a program that are its code, as in `python3 solve.py`.
fn scripts(plan: &Plan, kernel: &Kernel, mpi: &Mpi) -> Vec<PathBuf> {
    let Ok(Payload::Program(line)) = plan.resolver.payload(kernel, mpi) else { return Vec::new() };
    let is_script =
        |arg: &&String| [".py", ".sh", ".jl", ".pl", ".R"].iter().any(|ending| arg.ends_with(ending));
    let files = line.args.iter().filter(is_script).map(|arg| plan.suite.folder.join(arg));
    files.filter(|file| file.is_file()).collect()
}
