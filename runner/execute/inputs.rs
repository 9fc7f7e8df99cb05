//! The files that a run measures. If one changes, what follows would be filed under the old one's name.

use std::collections::BTreeMap;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use miette::{Result, bail};

use crate::kit::{Kernel, Mpi, Origin, Payload, hash_library};
use crate::plan::Plan;
use crate::process::ask;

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
                    for needed in libraries(&file, mpi).into_iter().chain(scripts(plan, kernel, mpi)) {
                        let file_name = needed.file_name().unwrap_or_default().display().to_string();
                        inputs.add(format!("{key}.needs.{file_name}"), needed)?;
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

/// The shared libraries that a file needs, except the operating system's own.
fn libraries(file: &Path, mpi: &Mpi) -> Vec<PathBuf> {
    let listing = ask(mpi.env.command(Path::new("ldd")).arg(file)).unwrap_or_default();
    let paths = listing
        .lines()
        .filter_map(|line| Some(PathBuf::from(line.split_once(" => ")?.1.rsplit_once(" (")?.0)));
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
