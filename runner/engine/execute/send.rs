//! Sends the worker and plugins to hosts that a probe has found unable to see them.
//!
//! No `mpiexec` gets a large input to every host, so the files go the way that it goes itself: through
//! the agent, `srun` or `flux run`. A copy is named after its content, so none is ever stale.

use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use miette::{Result, bail};

use super::agent::{first_faults, is_here};
use crate::base::files::hash_file;
use crate::base::process::capture;
use crate::base::text::escape::quote;
use crate::base::text::script::on_one_line;
use crate::site::hosts::Hosts;
use crate::site::kit::{Mpi, TEMPORARY, private_name};
use crate::site::launcher::{Launcher, Placement, Srun};
use crate::site::tables::LaunchTable;

/// How many digits of a file's hash name the folder of its copy.
const HASH_DIGITS: usize = 16;
/// How long one command may take to copy a file.
const TIMEOUT: Duration = Duration::from_secs(300);

/// A script that writes its input to the file `$2`, below the private folder `$1`.
const RECEIVE: &str = include_str!("receive.sh");

/// Puts each file at one path on all hosts, and tells the kit that path.
pub(super) fn send(
    files: &[&PathBuf],
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
) -> Result<()> {
    // The temporary folders are tried in turn. One that has failed is not tried for later files.
    let mut roots = TEMPORARY
        .map(|root| Path::new(root).join(private_name()))
        .into_iter()
        .peekable();
    let mut faults = Vec::new();
    for file in files {
        let hash = hash_file(file)?;
        let name = file.file_name().unwrap_or_default();
        let below_root = Path::new("sent").join(&hash[..HASH_DIGITS]).join(name);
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
            let copy = root.join(&below_root);
            let receive = receive_command(root, &copy);
            let Some(fault) = copy_to_all(file, &receive, hosts, launch, mpi) else {
                break copy;
            };
            if !faults.contains(&fault) {
                faults.push(fault);
            }
            roots.next();
        };
        let mut sent = mpi.kit.sent.lock().expect("nothing panics with the lock");
        sent.insert(file.to_path_buf(), copy);
    }
    Ok(())
}

/// The command by which a host writes its input to `copy`, below the private folder `root`.
fn receive_command(root: &Path, copy: &Path) -> Vec<String> {
    let root = root.to_string_lossy();
    let copy = copy.to_string_lossy();
    let script = on_one_line(RECEIVE);
    let words = ["/bin/sh", "-c", &script, "receive", &root, &copy];
    words.into_iter().map(String::from).collect()
}

/// Runs `receive` on every host with the file as its input, and says what went wrong, if anything did.
fn copy_to_all(
    file: &Path,
    receive: &[String],
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
) -> Option<String> {
    let launcher = mpi.launcher_kind(launch, hosts);
    if launcher.asks_for_hosts() {
        return copy_by_launcher(launcher, file, receive, hosts, launch, mpi);
    }
    if let Some(agent) = launch.agent(hosts) {
        return copy_by_agent(&[&agent.display().to_string()], file, receive, hosts);
    }
    if std::env::var_os("SLURM_JOB_ID").is_some() {
        return copy_by_launcher(&Srun, file, receive, hosts, launch, mpi);
    }
    copy_by_agent(&["ssh", "-o", "BatchMode=yes"], file, receive, hosts)
}

/// Copies with one job of a batch system's launcher, which hands its input to every task.
fn copy_by_launcher(
    launcher: &dyn Launcher,
    file: &Path,
    receive: &[String],
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
) -> Option<String> {
    let invocation = launcher.base_command(&Placement {
        hosts,
        ranks_by_host: &vec![1; hosts.list.len()],
        threads: 1,
        unbound: true,
        agent: None,
        resources: &launch.resources,
        mpiexec: (&mpi.mpiexec, mpi.major_version),
        pmi: &["none"],
    });
    let mut words = vec![invocation.program.display().to_string()];
    words.extend(invocation.args);
    words.extend_from_slice(receive);
    feed(file, &words)
}

/// Copies with one login to each host. `agent` is the program that logs in, and its options.
fn copy_by_agent(agent: &[&str], file: &Path, receive: &[String], hosts: &Hosts) -> Option<String> {
    let quoted: Vec<_> = receive.iter().map(|word| quote(word)).collect();
    let remote_command = quoted.join(" ");
    first_faults(&hosts.list, |host| {
        let fault = if is_here(&host.name) {
            feed(file, receive)?
        } else {
            let mut words: Vec<String> = agent.iter().copied().map(String::from).collect();
            words.push(host.name.clone());
            words.push(remote_command.clone());
            feed(file, &words)?
        };
        Some(format!("{}: {fault}", host.name))
    })
}

/// Runs a command with the file as its input, and says how it failed, if it did.
fn feed(file: &Path, words: &[String]) -> Option<String> {
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#"exec "$@" <"$0""#])
        .arg(file)
        .args(words);
    match capture(&mut command, TIMEOUT) {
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

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::{PermissionsExt, symlink};

    use tempfile::TempDir;

    use super::*;

    /// A folder that holds the file `original`.
    fn folder_with_original() -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        fs::write(folder.path().join("original"), "code").unwrap();
        folder
    }

    fn permissions(path: &Path) -> u32 {
        path.metadata().unwrap().permissions().mode() & 0o777
    }

    #[test]
    fn a_copy_arrives_whole_and_private_through_a_shell_like_that_of_a_login() {
        let folder = folder_with_original();
        let root = folder.path().join("it's private");
        let copy = root.join("sent/worker");
        let receive = receive_command(&root, &copy);
        let quoted: Vec<_> = receive.iter().map(|word| quote(word)).collect();
        let login = ["/bin/sh".to_owned(), "-c".to_owned(), quoted.join(" ")];

        assert_eq!(feed(&folder.path().join("original"), &login), None);
        assert_eq!(fs::read_to_string(&copy).unwrap(), "code");
        assert_eq!(permissions(&copy), 0o700);
        assert_eq!(permissions(&root), 0o700);
        assert_eq!(root.join("sent").read_dir().unwrap().count(), 1);
    }

    #[test]
    fn a_link_in_place_of_the_private_folder_is_refused() {
        let folder = folder_with_original();
        let root = folder.path().join("private");
        symlink(folder.path(), &root).unwrap();
        let copy = root.join("worker");

        let fault = feed(
            &folder.path().join("original"),
            &receive_command(&root, &copy),
        );
        assert!(fault.unwrap().ends_with("private is another user's"));
        assert!(!copy.exists());
    }

    #[test]
    fn a_copy_that_cannot_be_written_is_a_fault() {
        let folder = folder_with_original();
        let original = folder.path().join("original");
        let below_a_file = original.join("worker");
        let fault = feed(&original, &receive_command(folder.path(), &below_a_file));
        assert!(fault.unwrap().contains("exited with status 1"));
    }
}
