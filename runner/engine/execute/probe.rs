//! Looks at other hosts before measuring on them, and again when a launch on them has failed.
//!
//! A probe is a job with one rank on each host. Each rank checks that it sees the run's files, and
//! then has the worker describe the host. Files that a host lacks are sent to it.

mod answers;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use itertools::Itertools;
use miette::Result;

use answers::{HostAnswer, marked_lines, read_answers};

use super::agent::Agent;
use super::program;
use super::send::send;
use super::transcript::{Start, Transcript};
use super::waiting::with_progress;
use crate::base::files::cannot;
use crate::base::machine::HostInfo;
use crate::base::process::{Guard, ask};
use crate::base::text::script::on_one_line;
use crate::base::text::units::{duration, plural};
use crate::model::protocol::Request;
use crate::site::hosts::{Host, Hosts};
use crate::site::kit::{LaunchOptions, Mpi};
use crate::site::launcher::Invocation;
use crate::site::tables::LaunchTable;
use crate::suite::Suite;
use crate::suite::plan::{LaunchSpec, Plan};

/// The script that each rank of a probe runs. It prints the markers below.
const SCRIPT: &str = include_str!("probe.sh");

/// Marks the line with a host's rank, its name, and Slurm's name for it.
const HERE: &str = "mpitrial-here";
/// Marks the line of a host that lacks the runner's working folder.
const ELSEWHERE: &str = "mpitrial-elsewhere";
/// Marks the line of a host that does not see a folder which the runner has just made.
const UNSHARED: &str = "mpitrial-unshared";
/// Marks a line with a host's name, and a file that it lacks or that differs from the runner's copy.
const UNSEEN: &str = "mpitrial-cannot-see";
/// In place of a checksum, tells the script to accept any content.
const ANY_CONTENT: &str = "any";

/// A probe may take so long, and a second more for each [`HOSTS_PER_SECOND`] hosts.
const DEFAULT_TIMEOUT: Duration = Duration::from_secs(60);
const HOSTS_PER_SECOND: f64 = 10.0;
/// How long a launcher may take to end after the worker's last record.
const GRACE: Duration = Duration::from_secs(5);

/// What hosts need beside the worker.
#[derive(Default)]
struct Needs {
    /// Plugins, built programs and inputs. They are sent where they are missing, or differ from the runner's copy.
    sendable: BTreeSet<PathBuf>,
    /// Files that each host must be able to read. They are never sent.
    programs: BTreeSet<PathBuf>,
    /// A folder like those that are made for programs. A host may lack it, and then says so.
    fresh_folder: Option<PathBuf>,
    /// How long the hosts may take to answer, in place of [`DEFAULT_TIMEOUT`].
    timeout: Option<Duration>,
}

/// Fills in what the hosts have, and their names if Slurm had yet to pick them.
pub fn survey(hosts: &mut Hosts, suite: &Suite, mpi: &Mpi, guard: &Guard) -> Result<()> {
    // Only a new folder shows what is shared, since each host may have its own at the suite's path.
    let fresh_folder = program::trial_folder(suite);
    let needs = Needs {
        fresh_folder: fresh_folder.as_ref().map(|folder| folder.path().to_owned()),
        ..Needs::default()
    };
    let mut answers = probe(hosts, &suite.launch, mpi, &needs, guard)?;
    if hosts.unnamed {
        hosts.unnamed = false;
        hosts.list = answers
            .iter()
            .map(|answer| host_named(&answer.node))
            .collect();
    }
    if hosts.lost.is_some() {
        // Later launches on some of the hosts name them in the order of their ranks here. A
        // launcher that has an order of its own then keeps the same one.
        let answered = std::mem::take(&mut hosts.list).into_iter().zip(answers);
        (hosts.list, answers) = answered.sorted_by_key(|(_, answer)| answer.rank).unzip();
    }
    for answer in &answers {
        hosts.unshared |= answer.lacks_our_folder || answer.lacks_fresh_folder;
        if answer.lacks_fresh_folder {
            hosts.without_fresh_folders.push(answer.info.name.clone());
        }
    }
    hosts.seen = answers.into_iter().map(|answer| answer.info).collect();
    hosts.probed = true;
    Ok(())
}

fn host_named(name: &str) -> Host {
    Host {
        name: name.to_owned(),
        slots: None,
    }
}

/// Fails unless every host of the cell is up and sees the kit. Returns what the hosts have now.
pub fn check_alive(plan: &Plan, spec: &LaunchSpec, guard: &Guard) -> Result<Vec<HostInfo>> {
    let needs = Needs::default();
    let answers = probe(&spec.hosts, &plan.suite.launch, spec.mpi, &needs, guard)?;
    Ok(answers.into_iter().map(|answer| answer.info).collect())
}

/// Whether every host answers a probe in time.
pub(super) fn all_answer(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    timeout: Duration,
    guard: &Guard,
) -> bool {
    let needs = Needs {
        timeout: Some(timeout),
        ..Needs::default()
    };
    probe(hosts, launch, mpi, &needs, guard).is_ok()
}

/// Fails unless every host is up and sees every kit and plugin of the plan.
pub fn check_hosts(plan: &Plan, guard: &Guard) -> Result<()> {
    if plan.hosts.is_local() {
        return Ok(());
    }
    for mpi in plan.mpis() {
        let needs = needs_of(plan, mpi)?;
        probe(&plan.hosts, &plan.suite.launch, mpi, &needs, guard)?;
    }
    Ok(())
}

/// The files that the plan's cells need under one MPI. Programs that have a build are built.
fn needs_of(plan: &Plan, mpi: &Mpi) -> Result<Needs> {
    let mut needs = Needs::default();
    let used_kernels: BTreeSet<_> = plan
        .runnable()
        .filter(|cell| *cell.settings.mpi.0 == mpi.name)
        .map(|cell| &cell.kernel.name)
        .collect();
    for kernel in plan.kernels() {
        if used_kernels.contains(&kernel.name)
            && let Some(file) = plan.resolver.file(kernel, mpi)
        {
            needs.sendable.insert(file);
        }
    }
    let mut inputs = BTreeSet::new();
    for program in plan.built_programs()? {
        if program.mpi.name != mpi.name {
            continue;
        }
        for name in program.kit_libraries() {
            needs.sendable.insert(mpi.kit.folder.join(name));
        }
        if let Some(build) = program.build()? {
            let built = build.out();
            if built.is_file() {
                needs.sendable.insert(built);
            }
        }
        needs.programs.insert(program.file()?);
        if !plan.hosts.without_fresh_folders.is_empty() {
            inputs.extend(program::inputs_to_send(program).into_iter().cloned());
        }
    }
    needs
        .programs
        .retain(|program| !needs.sendable.contains(program));
    // A program that is among its own inputs is still started from its own path.
    needs.sendable.append(&mut inputs);
    Ok(needs)
}

/// An answer for each of the hosts, in their order, once they have been sent what they lack.
fn probe(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    needs: &Needs,
    guard: &Guard,
) -> Result<Vec<HostAnswer>> {
    mpi.prepare()?;
    if launch.agent(hosts).is_some()
        && let Some(agent) = Agent::of(hosts, launch)
    {
        agent.check_logins(&hosts.list)?;
    }
    let worker = mpi.kit.worker();
    // Files that were sent before are checked again, since a host that has restarted has lost them.
    let mut sendable = needs.sendable.clone();
    sendable.extend(sent_files(mpi));
    sendable.remove(&worker);
    let sendable = Vec::from_iter(&sendable);
    let programs = Vec::from_iter(&needs.programs);
    let timeout = needs.timeout.unwrap_or(DEFAULT_TIMEOUT);
    let paths = Paths {
        sendable: &sendable,
        programs: &programs,
        fresh_folder: needs.fresh_folder.as_deref(),
    };

    let first_job = invocation(hosts, launch, mpi, &paths);
    let transcript = run_probe(&first_job, hosts, timeout, guard)?;
    let log = transcript.log.unmasked();
    let mut unseen = vec![&worker];
    unseen.extend(&sendable);
    unseen.retain(|file| is_unseen(file, &log, mpi));
    if unseen.is_empty() {
        return read_answers(&transcript, hosts, launch);
    }

    let mut hosts = hosts.clone();
    if hosts.unnamed {
        // The nodes are named from here on, since another job step might be given other nodes.
        hosts.unnamed = false;
        hosts.list = nodes_in(&log);
    }
    send(&unseen, &hosts, launch, mpi)?;
    let second_job = invocation(&hosts, launch, mpi, &paths);
    let transcript = run_probe(&second_job, &hosts, timeout, guard)?;
    read_answers(&transcript, &hosts, launch)
}

/// The files that have been sent to the hosts so far.
fn sent_files(mpi: &Mpi) -> Vec<PathBuf> {
    let sent = mpi.kit.sent.lock().expect("nothing panics with the lock");
    sent.keys().cloned().collect()
}

/// Whether a probe's log says that some host lacks this file.
fn is_unseen(file: &Path, log: &str, mpi: &Mpi) -> bool {
    marked_lines(log, UNSEEN).any(|(_, path)| mpi.kit.path_on_hosts(file) == Path::new(path))
}

/// The hosts in a probe's log, sorted by the names that Slurm has for them.
fn nodes_in(log: &str) -> Vec<Host> {
    let mut nodes = BTreeSet::new();
    for (_, names) in marked_lines(log, HERE) {
        if let Some((_, node)) = names.split_once(' ') {
            nodes.insert(node);
        }
    }
    nodes.into_iter().map(host_named).collect()
}

/// Runs a probe's job, and tells the user if that takes long.
fn run_probe(
    invocation: &Invocation,
    hosts: &Hosts,
    base_timeout: Duration,
    guard: &Guard,
) -> Result<Transcript> {
    let timeout = base_timeout.as_secs_f64() + hosts.list.len() as f64 / HOSTS_PER_SECOND;
    let start = Start {
        guard,
        timeout,
        grace: GRACE,
        program_folder: None,
    };
    let message = format!(
        "waiting up to {} for a job on {} to answer",
        duration(timeout),
        plural(hosts.list.len(), "host")
    );
    with_progress(|| message.clone(), || start.run(invocation))
        .map_err(cannot("start", &invocation.program))
}

/// What one probe looks for beside the worker. [`Needs`] says what each kind is.
#[derive(Default)]
pub(super) struct Paths<'a> {
    sendable: &'a [&'a PathBuf],
    programs: &'a [&'a PathBuf],
    fresh_folder: Option<&'a Path>,
}

/// The command of a probe: one rank on each host, which checks that it sees the worker and these
/// paths, and then runs the worker.
pub(super) fn invocation(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    paths: &Paths,
) -> Invocation {
    let options = LaunchOptions {
        ranks_by_host: vec![1; hosts.list.len()],
        anywhere: true,
        probe: true,
        ..LaunchOptions::default()
    };
    let mut invocation = mpi.launcher(launch, hosts, &options);
    invocation.args(["/bin/sh", "-c", &on_one_line(SCRIPT), "probe"]);
    invocation.args(Request::Probe.to_args());
    let working_folder = std::env::current_dir().unwrap_or("/".into());
    invocation.args([working_folder.display().to_string()]);
    let fresh_folder = paths.fresh_folder.unwrap_or(Path::new("/"));
    invocation.args([fresh_folder.display().to_string()]);
    for file in [&mpi.kit.worker()].iter().chain(paths.sendable) {
        invocation.args([
            checksum(file),
            mpi.kit.path_on_hosts(file).display().to_string(),
        ]);
    }
    for file in paths.programs {
        invocation.args([ANY_CONTENT.to_owned(), file.display().to_string()]);
    }
    invocation
}

/// A file's POSIX checksum, which every host can compute, as the digits of its sum and its length.
fn checksum(file: &Path) -> String {
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"cksum <"$0""#]).arg(file);
    match ask(&mut command) {
        Some(printed) => printed.replace(|c: char| !c.is_ascii_digit(), ""),
        None => ANY_CONTENT.to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use std::fs::{self, Permissions};
    use std::os::unix::fs::PermissionsExt;

    use super::*;

    /// A folder with a worker that prints its request, and a plugin whose name has a blank.
    struct Files {
        folder: tempfile::TempDir,
        worker: PathBuf,
        plugin: PathBuf,
    }

    /// What the script and its worker printed.
    struct Printed {
        by_worker: String,
        log: String,
    }

    impl Printed {
        /// The paths on the lines with this marker.
        fn paths<'a>(&'a self, marker: &'a str) -> Vec<&'a Path> {
            let lines = marked_lines(&self.log, marker);
            lines.map(|(_, path)| Path::new(path)).collect()
        }
    }

    impl Files {
        fn new() -> Files {
            let folder = tempfile::tempdir().unwrap();
            let plugin = folder.path().join("a plugin.so");
            fs::write(&plugin, "code").unwrap();
            Files {
                folder,
                worker: "/bin/echo".into(),
                plugin,
            }
        }

        /// Runs the script as rank 3, with this working folder and this checksum for the plugin.
        fn probe(&self, working_folder: &Path, plugin_checksum: &str) -> Printed {
            let mut shell = Command::new("/bin/sh");
            shell.args(["-c", &on_one_line(SCRIPT), "probe", "the request"]);
            shell.arg(working_folder).arg(working_folder);
            shell.arg(checksum(&self.worker)).arg(&self.worker);
            shell.arg(plugin_checksum).arg(&self.plugin);
            shell.env("OMPI_COMM_WORLD_RANK", "3");
            shell.env("SLURMD_NODENAME", "node7");
            let output = shell.output().unwrap();
            assert!(output.status.success(), "{output:?}");
            Printed {
                by_worker: String::from_utf8(output.stdout).unwrap(),
                log: String::from_utf8(output.stderr).unwrap(),
            }
        }
    }

    #[test]
    fn a_host_that_sees_all_files_introduces_itself_and_starts_the_worker() {
        let files = Files::new();
        let printed = files.probe(files.folder.path(), &checksum(&files.plugin));
        assert_eq!(printed.by_worker, "the request\n");
        assert!(
            printed.log.starts_with("mpitrial-here 3 "),
            "{}",
            printed.log
        );
        assert_eq!(printed.log.lines().count(), 1);
        assert_eq!(nodes_in(&printed.log), [host_named("node7")]);
    }

    #[test]
    fn a_file_with_other_content_is_unseen_unless_any_content_will_do() {
        let files = Files::new();
        let printed = files.probe(files.folder.path(), "1234");
        assert_eq!(printed.paths(UNSEEN), [&files.plugin]);
        assert_eq!(printed.by_worker, "");

        let printed = files.probe(files.folder.path(), ANY_CONTENT);
        assert_eq!(printed.by_worker, "the request\n");
    }

    #[test]
    fn a_worker_that_may_not_be_run_and_a_missing_file_are_both_reported() {
        let mut files = Files::new();
        files.worker = files.folder.path().join("worker");
        fs::write(&files.worker, "code").unwrap();
        fs::set_permissions(&files.worker, Permissions::from_mode(0o600)).unwrap();
        fs::remove_file(&files.plugin).unwrap();
        let printed = files.probe(files.folder.path(), ANY_CONTENT);
        assert_eq!(printed.paths(UNSEEN), [&files.worker, &files.plugin]);
    }

    #[test]
    fn a_host_without_the_working_folder_says_so_and_still_starts_the_worker() {
        let files = Files::new();
        let missing = files.folder.path().join("missing");
        let printed = files.probe(&missing, ANY_CONTENT);
        assert_eq!(printed.paths(ELSEWHERE), [&missing]);
        assert_eq!(printed.paths(UNSHARED), [&missing]);
        assert_eq!(printed.by_worker, "the request\n");
    }
}
