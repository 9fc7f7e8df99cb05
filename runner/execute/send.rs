//! Sending the worker and plugins to hosts that cannot see them.
//!
//! No `mpiexec` gets a large input to every host, so the files go the way that it goes itself: through
//! the agent, `srun` or `flux run`. A copy is named after its content, so none is ever stale.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use miette::{Result, bail};

use super::probe::{is_here, on_each};
use crate::files::hash_file;
use crate::hosts::{Host, Hosts};
use crate::kit::{Mpi, TEMPORARY, private_name};
use crate::launcher::{Placement, Srun};
use crate::process::capture;
use crate::suite::LaunchTable;
use crate::text::escape::quote;

/// Writes its input to the file `$2`, below the private folder `$1`.
const RECEIVE: &str = r#"umask 077; t="$2.$(uname -n).$$"; mkdir -p "$1" || exit; [ -O "$1" ] && [ ! -L "$1" ] || { echo "$1 is another user's" >&2; exit 1; }; mkdir -p "${2%/*}" && cat >"$t" && chmod 700 "$t" && { [ -x "$t" ] || ! echo "$1 is mounted noexec" >&2; } && mv -f "$t" "$2" || { rm -f "$t"; exit 1; }"#;

/// Puts each file at one path on all hosts, and tells the kit that path.
pub(super) fn send(
    files: &[&PathBuf],
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
) -> Result<()> {
    let mut roots = TEMPORARY
        .map(|root| Path::new(root).join(private_name()))
        .into_iter()
        .peekable();
    let mut faults = Vec::new();
    for file in files {
        let place = Path::new("sent")
            .join(&hash_file(file)?[..16])
            .join(file.file_name().unwrap_or_default());
        let copy = loop {
            let Some(root) = roots.peek() else {
                let help =
                    "put it on a file system that all hosts share; for a kit, set MPITRIAL_CACHE";
                bail!(
                    help = help,
                    "not all hosts can see {}, and it cannot be sent:\n{}",
                    file.display(),
                    faults.join("\n")
                );
            };
            let copy = root.join(&place);
            match copy_to_all(file, [root, &copy], hosts, launch, mpi) {
                None => break copy,
                Some(fault) if faults.contains(&fault) => {}
                Some(fault) => faults.push(fault),
            }
            roots.next();
        };
        mpi.kit
            .sent
            .lock()
            .expect("nothing panics with the lock")
            .insert(file.to_path_buf(), copy);
    }
    Ok(())
}

/// What went wrong, if anything did.
fn copy_to_all(
    file: &Path,
    to: [&Path; 2],
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
) -> Option<String> {
    let [root, copy] = to.map(Path::to_string_lossy);
    let receive = ["/bin/sh", "-c", RECEIVE, "receive", &root, &copy].map(String::from);
    let launcher =
        Some(mpi.launcher_kind(launch, hosts)).filter(|launcher| launcher.asks_for_hosts());
    let agent = launch.agent(hosts).filter(|_| launcher.is_none());
    if agent.is_none() && (launcher.is_some() || std::env::var_os("SLURM_JOB_ID").is_some()) {
        // It hands its input to every task.
        let srun = launcher.unwrap_or(&Srun).start(&Placement {
            hosts,
            layout: &vec![1; hosts.list.len()],
            threads: 1,
            unbound: true,
            agent: None,
            resources: &launch.resources,
            mpiexec: (&mpi.mpiexec, mpi.major_version),
            pmi: &["none"],
        });
        let words = [srun.program.display().to_string()]
            .into_iter()
            .chain(srun.args)
            .chain(receive);
        return feed(file, &Vec::from_iter(words));
    }
    let reach = agent.map_or(
        ["ssh", "-o", "BatchMode=yes"].map(String::from).into(),
        |agent| vec![agent.display().to_string()],
    );
    let remote = receive.each_ref().map(|word| quote(word)).join(" ");
    on_each(&hosts.list, |Host { name, .. }| {
        let words = if is_here(name) {
            receive.to_vec()
        } else {
            [&reach[..], &[name.clone(), remote.clone()]].concat()
        };
        Some(format!("{name}: {}", feed(file, &words)?))
    })
}

/// Runs a command with the file as its input, and says how it failed, if it did.
fn feed(file: &Path, words: &[String]) -> Option<String> {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#"exec "$@" <"$0""#])
        .arg(file)
        .args(words);
    match capture(&mut command, Duration::from_secs(300)) {
        Ok(answer) if answer.ending.success() => None,
        Ok(answer) => Some(format!(
            "{} {}: {}",
            words[0],
            answer.ending.describe(),
            answer.stderr.tail(3).trim()
        )),
        Err(error) => Some(format!("cannot start /bin/sh: {error}")),
    }
}
