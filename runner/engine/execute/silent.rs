//! Finds the hosts that do not answer, for a run that goes on without them.

use std::time::Duration;

use miette::{Result, bail};

use super::agent::{Agent, in_batches, is_here};
use super::cause::cause;
use super::probe;
use crate::base::process::{Ending, Guard, capture, interrupted};
use crate::base::text::units::{duration, one_line};
use crate::site::hosts::{Host, Hosts};
use crate::site::kit::Mpi;
use crate::site::tables::LaunchTable;
use crate::suite::Suite;

/// How long a host may take to answer.
const TIMEOUT: Duration = Duration::from_secs(10);
/// How long a host may take to answer if each launch may have to wait in a queue.
const TIMEOUT_IN_QUEUE: Duration = Duration::from_secs(60);

/// The name of a host that does not answer, and the cause.
type LostHost = (String, String);

/// How a job on a single host failed.
struct JobFault {
    has_hung: bool,
    cause: String,
}

/// Like [`probe::survey`], but a host that does not answer is moved to the lost ones.
pub fn survey_those_that_answer(
    hosts: &mut Hosts,
    suite: &Suite,
    mpi: &Mpi,
    guard: &Guard,
) -> Result<()> {
    mpi.prepare()?;
    let lost = if hosts.unnamed {
        Vec::new()
    } else {
        silent_hosts(hosts, &suite.launch, mpi, guard)
    };
    if lost.len() == hosts.list.len() {
        let (name, cause) = &lost[0];
        let includes_this_host = hosts.list.iter().any(|host| is_here(&host.name));
        let other = if includes_this_host && lost.len() > 1 {
            " other"
        } else {
            ""
        };
        bail!(
            help = "`mpitrial doctor --launch` tries the launcher",
            "no{other} host answers; {name}: {cause}"
        );
    }
    hosts.list.retain(|host| !is_lost(host, &lost));
    hosts.lost = Some(lost);
    probe::survey(hosts, suite, mpi, guard)
}

/// The hosts on which the worker does not start, each with the cause. A start on the runner's own
/// host says nothing of the way out of it, so if the worker starts on no other, all hosts are given.
pub fn silent_hosts(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    guard: &Guard,
) -> Vec<LostHost> {
    let mut lost = try_hosts(hosts, launch, mpi, guard);
    let left: Vec<&Host> = hosts
        .list
        .iter()
        .filter(|host| !is_lost(host, &lost))
        .collect();
    if !lost.is_empty() && left.iter().all(|host| is_here(&host.name)) {
        for host in left {
            lost.push((host.name.clone(), "it reaches no other host".to_owned()));
        }
    }
    lost
}

fn is_lost(host: &Host, lost: &[LostHost]) -> bool {
    lost.iter().any(|(name, _)| *name == host.name)
}

/// Tries a login to each host, then one job on all that are left, and if that fails a job on each.
fn try_hosts(hosts: &Hosts, launch: &LaunchTable, mpi: &Mpi, guard: &Guard) -> Vec<LostHost> {
    // Outside an allocation, each launch of a batch system's own launcher may have to wait in the queue.
    let is_queued = launch.asks_for_hosts() && hosts.allocation.is_none();
    let timeout = if is_queued { TIMEOUT_IN_QUEUE } else { TIMEOUT };
    let mut lost = Vec::new();
    if let Some(agent) = Agent::of(hosts, launch) {
        lost = failing_hosts(&hosts.list, |host| {
            // One login may fail by chance, so only a second failure counts.
            agent.login_fault(host, timeout)?;
            agent.login_fault(host, timeout)
        });
    }
    let mut rest = hosts.clone();
    rest.list.retain(|host| !is_lost(host, &lost));
    if rest.list.is_empty() || probe::all_answer(&rest, launch, mpi, timeout, guard) {
        return lost;
    }
    // One host that is down takes the whole job with it, so each is given a job of its own.
    lost.extend(failing_hosts(&rest.list, |host| {
        let first = job_fault(host, hosts, launch, mpi, timeout)?;
        if first.has_hung {
            return Some(first.cause);
        }
        // Launchers that start at the same moment can get in each other's way, so one that fails
        // has another try.
        let second = job_fault(host, hosts, launch, mpi, timeout)?;
        Some(second.cause)
    }));
    if interrupted().is_some() {
        return Vec::new();
    }
    lost
}

/// Runs a probe on one of the hosts alone, and says how it failed, if it did.
fn job_fault(
    host: &Host,
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    timeout: Duration,
) -> Option<JobFault> {
    let alone = hosts.only([host.name.as_str()]).ok()?;
    let invocation = probe::invocation(&alone, launch, mpi, &probe::Paths::default());
    let program = invocation.program.display();
    match capture(&mut invocation.command(), timeout) {
        Ok(answer) if answer.ending.success() => None,
        Ok(answer) if answer.ending == Ending::TimedOut => {
            let waited = duration(timeout.as_secs_f64());
            Some(JobFault {
                has_hung: true,
                cause: format!("a job on it alone hung for {waited}"),
            })
        }
        Ok(answer) => {
            let mut text = format!("{program} on it alone {}", answer.ending.describe());
            if let Some(line) = cause(&answer.stderr.text(), &Default::default()) {
                text += &format!(": {}", one_line(&line));
            }
            Some(JobFault {
                has_hung: false,
                cause: text,
            })
        }
        Err(error) => Some(JobFault {
            has_hung: false,
            cause: format!("cannot start {program}: {error}"),
        }),
    }
}

/// The hosts for which `fault` gives a cause.
fn failing_hosts(hosts: &[Host], fault: impl Fn(&Host) -> Option<String> + Sync) -> Vec<LostHost> {
    let named_fault = |host: &Host| Some((host.name.clone(), fault(host)?));
    in_batches(hosts, &named_fault).flatten().collect()
}
