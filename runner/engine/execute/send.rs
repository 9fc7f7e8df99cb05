//! Sends the worker and plugins to hosts that a probe has found unable to see them.
//!
//! No `mpiexec` gets a large input to every host, so the files go the way that it goes itself: through
//! the agent, or through the batch system. A copy is named after its content, so none is ever stale.

mod route;

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::SystemTime;

use itertools::iproduct;
use miette::{Result, bail};

use route::{Destination, Route};

use crate::base::files::hash_file;
use crate::site::hosts::{Hosts, RemoteStart};
use crate::site::kit::{LaunchOptions, Mpi, TEMPORARY, private_name};
use crate::site::launcher::{Launcher, Srun};
use crate::site::tables::LaunchTable;

/// How many digits of a file's hash name the folder of its copy.
const HASH_DIGITS: usize = 16;

/// Puts each file at one path on all hosts, and tells the kit that path.
pub(super) fn send(
    files: &[&PathBuf],
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
) -> Result<()> {
    let copies = copy_to_hosts(files, hosts, launch, mpi)?;
    let mut sent = mpi.kit.sent.lock().expect("nothing panics with the lock");
    for (file, copy) in files.iter().zip(copies) {
        sent.insert(file.to_path_buf(), copy);
    }
    Ok(())
}

/// Puts each file at one path on all hosts, in a folder that only the user can read. Returns those paths.
pub(super) fn copy_to_hosts(
    files: &[&PathBuf],
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
) -> Result<Vec<PathBuf>> {
    // Each route is tried with each temporary folder. A pair that has failed is not tried for later files.
    let routes = routes(hosts, launch, mpi);
    let roots = TEMPORARY.map(|root| Path::new(root).join(private_name()));
    let mut choices = iproduct!(&routes, &roots).peekable();
    let mut faults = Vec::new();
    let mut copies = Vec::new();
    for file in files {
        let hash = hash_file(file)?;
        let name = file.file_name().unwrap_or_default();
        let below_root = Path::new("sent").join(&hash[..HASH_DIGITS]).join(name);
        let copy = loop {
            let Some(&(route, root)) = choices.peek() else {
                let help =
                    "put it on a file system that all hosts share; for a kit, set MPITRIAL_CACHE";
                bail!(
                    help = help,
                    "not all hosts can see {}, and it cannot be sent:\n{}",
                    file.display(),
                    faults.join("\n")
                );
            };
            let copy = root.join(&below_root);
            let destination = Destination { root, copy: &copy };
            let Some(fault) = route.copy(file, &destination, &hosts.list)? else {
                break copy;
            };
            if !faults.contains(&fault) {
                faults.push(fault);
            }
            choices.next();
        };
        copies.push(copy);
    }
    Ok(copies)
}

/// A name for something temporary on the hosts. It is made of this process's id, the time and a count.
pub(super) fn unique_name() -> String {
    static COUNT: AtomicU64 = AtomicU64::new(0);
    let count = COUNT.fetch_add(1, Ordering::Relaxed);
    let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    format!("{}-{}-{count}", std::process::id(), now.as_nanos())
}

/// The routes by which the hosts may be reached, the best first.
fn routes(hosts: &Hosts, launch: &LaunchTable, mpi: &Mpi) -> Vec<Route> {
    let launcher = mpi.launcher_kind(launch, hosts);
    if launcher.asks_for_hosts() {
        // The job is started as the probe was, so it has all that the site and the suite require.
        let options = LaunchOptions {
            ranks_by_host: vec![1; hosts.list.len()],
            anywhere: true,
            probe: true,
            ..LaunchOptions::default()
        };
        return vec![Route::Job {
            launcher: mpi.launcher(launch, hosts, &options),
            max_input_bytes: launcher.max_input_bytes(),
        }];
    }
    if let Some(agent) = launch.agent(hosts) {
        return vec![Route::Login(vec![agent.display().to_string()])];
    }
    if std::env::var_os("SLURM_JOB_ID").is_some() {
        return vec![Route::Job {
            launcher: mpi.slurm_step(launch, hosts),
            max_input_bytes: Srun.max_input_bytes(),
        }];
    }
    let mut routes = Vec::new();
    match hosts.allocation.as_ref().and_then(|job| job.remote_start) {
        Some(RemoteStart::LikeSsh(command)) => routes.push(Route::Login(owned(command))),
        Some(RemoteStart::WithoutInput(command)) => routes.push(Route::Arguments(owned(command))),
        None => {}
    }
    routes.push(Route::Login(owned(&["ssh", "-o", "BatchMode=yes"])));
    routes
}

fn owned(words: &[&str]) -> Vec<String> {
    words.iter().copied().map(String::from).collect()
}
