//! Looking at other hosts before measuring on them, and when a launch on them has failed.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use miette::{Result, bail};

use super::transcript::Start;
use crate::files::cannot;
use crate::hosts::{Host, Hosts};
use crate::kit::{Mpi, Ranks};
use crate::model::{HostInfo, NoResult};
use crate::plan::Plan;
use crate::process::{Ending, Guard, capture, interrupted};
use crate::protocol::{Record, Request};
use crate::suite::LaunchTable;

/// Its arguments are the request, the worker, and the other files that a host must see.
/// A shell goes first because no launcher says clearly which host lacks which file.
const SCRIPT: &str = r#"r=$1; shift; n=$(uname -n); echo "mpitrial-here ${OMPI_COMM_WORLD_RANK:-${PMI_RANK:-${SLURM_PROCID:-0}}} $n ${SLURMD_NODENAME:-$n}" >&2; for f; do [ -r "$f" ] || echo "mpitrial-cannot-see $n $f" >&2; done; [ ! -r "$1" ] || exec "$1" "$r""#;

/// What one host said.
struct Answer {
    rank: usize,
    /// What Slurm calls it.
    node: String,
    info: HostInfo,
}

/// Fills in what the hosts have, and their names if Slurm had yet to pick them.
pub fn survey(hosts: &mut Hosts, launch: &LaunchTable, mpi: &Mpi, guard: &Guard) -> Result<()> {
    let answers = probe(hosts, launch, mpi, &[], guard)?;
    if std::mem::take(&mut hosts.unnamed) {
        hosts.list = answers.iter().map(|answer| Host { name: answer.node.clone(), slots: None }).collect();
    }
    hosts.seen = answers.into_iter().map(|answer| answer.info).collect();
    hosts.probed = true;
    Ok(())
}

/// An error unless every host is up and sees the kit.
pub fn check_alive(plan: &Plan, mpi: &Mpi, guard: &Guard) -> Result<()> {
    probe(&plan.hosts, &plan.suite.launch, mpi, &[], guard).map(drop)
}

/// An error unless every host is up and sees every kit and plugin of the plan.
pub fn check_hosts(plan: &Plan, guard: &Guard) -> Result<()> {
    for mpi in plan.mpis().filter(|_| !plan.hosts.is_local()) {
        let cells = plan.runnable().filter(|cell| *cell.settings.mpi.0 == mpi.name);
        let used: BTreeSet<_> = cells.map(|cell| &cell.kernel.name).collect();
        let kernels = plan.kernels().filter(|kernel| used.contains(&kernel.name));
        let files: BTreeSet<PathBuf> = kernels.filter_map(|kernel| plan.resolver.file(kernel, mpi)).collect();
        probe(&plan.hosts, &plan.suite.launch, mpi, &Vec::from_iter(files), guard)?;
    }
    Ok(())
}

/// An answer for each of the hosts, in their order.
fn probe(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    files: &[PathBuf],
    guard: &Guard,
) -> Result<Vec<Answer>> {
    mpi.prepare()?;
    let agent = launch.agent(hosts).filter(|_| !launch.asks_for_hosts());
    if let Some(agent) = &agent {
        check_ssh(&hosts.list, agent, &[])?;
    }
    let mut invocation =
        mpi.launcher(launch, hosts, &Ranks { layout: vec![1; hosts.list.len()], ..Ranks::default() });
    invocation.args(["/bin/sh", "-c", SCRIPT, "probe"]).args(Request::Probe.to_args());
    invocation.args([mpi.kit.worker()].iter().chain(files).map(|file| file.display().to_string()));
    let timeout = 60.0 + hosts.list.len() as f64 / 10.0;
    let start = Start { guard, timeout, grace: Duration::from_secs(5), program_folder: None };
    let transcript = start.run(&invocation).map_err(cannot("start", &invocation.program))?;

    let log = transcript.log.text();
    let said = |marker| log.lines().filter_map(move |line| line.split_once(marker)?.1.trim().split_once(' '));
    let unseen = said("mpitrial-cannot-see").map(|(host, file)| format!("{host} cannot see {file}"));
    if let Some(unseen) = listed(BTreeSet::from_iter(unseen)) {
        let help = "put it on a file system that all hosts share; for a kit, set MPITRIAL_CACHE or use \
                    `mpitrial prepare --out DIR`";
        bail!(help = help, "{unseen}");
    }
    if let Some(NoResult::Failed(reason)) = transcript.objection() {
        bail!("cannot look at the hosts: {reason}");
    }
    let present: Vec<_> =
        said("mpitrial-here").filter_map(|(rank, names)| Some((rank, names.split_once(' ')?))).collect();
    let answers = transcript.records.iter().filter_map(|record| {
        let Record::Host(info) = record else { return None };
        let entry = present.iter().find(|(_, (name, _))| *name == info.name);
        let rank = entry.and_then(|(rank, _)| rank.parse().ok()).unwrap_or(usize::MAX);
        Some(Answer {
            rank,
            node: entry.map_or(&*info.name, |(_, (_, node))| node).to_owned(),
            info: info.clone(),
        })
    });
    in_order(hosts, answers.collect()).or_else(|silent| {
        if agent.is_none() && hosts.allocation.is_none() && !launch.asks_for_hosts() {
            check_ssh(&hosts.list, Path::new("ssh"), &["-o", "BatchMode=yes"])?;
        }
        let (death, tail) = (transcript.death("while looking at the hosts"), transcript.log.tail(12));
        let tail: Vec<&str> = tail.lines().filter(|line| !line.contains("mpitrial-here")).collect();
        bail!("no answer from {silent}: {death}\n{}", tail.join("\n"))
    })
}

/// The error names the hosts that did not answer.
fn in_order(hosts: &Hosts, mut answers: Vec<Answer>) -> Result<Vec<Answer>, String> {
    let short =
        |name: &str| name.rsplit('@').next().unwrap_or(name).split('.').next().unwrap_or(name).to_lowercase();
    answers.sort_by_key(|answer| answer.rank);
    let mut by_name = |host: &Host| {
        let place = answers.iter().position(|answer| short(&answer.info.name) == short(&host.name));
        place.filter(|_| !hosts.unnamed).map(|place| answers.remove(place))
    };
    let named: Vec<Option<Answer>> = hosts.list.iter().map(&mut by_name).collect();
    let silent = hosts.list.iter().zip(&named).filter(|(_, answer)| answer.is_none());
    let silent: Vec<&str> = silent.map(|(host, _)| host.name.as_str()).collect();
    if answers.len() < silent.len() {
        return Err(if hosts.unnamed { "the nodes that srun was to pick".into() } else { silent.join(", ") });
    }
    // A host that calls itself something else than we do is known by its rank.
    let mut others = answers.into_iter();
    Ok(named.into_iter().filter_map(|answer| answer.or_else(|| others.next())).collect())
}

/// Tries the agent on each host. When one is down, Open MPI gives up on all, and MPICH waits for ever.
fn check_ssh(hosts: &[Host], agent: &Path, options: &[&str]) -> Result<()> {
    const AT_ONCE: usize = 64;
    let here = crate::system::host_name();
    // Launchers need no agent for the host that they run on.
    let is_here = |name: &str| name == "localhost" || name.split('.').next() == here.split('.').next();
    let fault = |host: &Host| {
        let mut command = Command::new(agent);
        let cause = match capture(command.args(options).args([&host.name, "true"]), Duration::from_secs(30)) {
            Ok(answer) if answer.ending.success() => return None,
            Ok(answer) if answer.ending == Ending::Overdue => "no answer in 30 s".to_owned(),
            Ok(answer) => {
                format!("{} {}: {}", agent.display(), answer.ending.describe(), answer.stderr.tail(1).trim())
            }
            Err(error) => format!("cannot start {}: {error}", agent.display()),
        };
        Some(format!("cannot reach {}: {cause}", host.name))
    };
    let others: Vec<&Host> = hosts.iter().filter(|host| !is_here(&host.name)).collect();
    for batch in others.chunks(AT_ONCE).take_while(|_| interrupted().is_none()) {
        let faults = std::thread::scope(|scope| {
            let tries: Vec<_> = batch.iter().map(|host| scope.spawn(|| fault(host))).collect();
            tries.into_iter().filter_map(|thread| thread.join().ok()?).collect()
        });
        if let Some(faults) = listed(faults) {
            bail!(
                help = "each host must let the agent in without a password; bring it up or leave it out",
                "{faults}"
            );
        }
    }
    Ok(())
}

/// The first few, a line each; none if there are none.
fn listed(faults: BTreeSet<String>) -> Option<String> {
    const SHOWN: usize = 10;
    let more = (faults.len() > SHOWN).then(|| format!("and {} more", faults.len() - SHOWN));
    faults.into_iter().take(SHOWN).chain(more).reduce(|text, line| text + "\n" + &line)
}
