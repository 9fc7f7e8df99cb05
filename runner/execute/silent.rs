//! Finding the hosts that do not answer, for a run that goes on without them.

use std::time::Duration;

use miette::{Result, bail};

use super::probe::{self, at_once, is_here};
use crate::hosts::{Host, Hosts};
use crate::kit::Mpi;
use crate::process::{Ending, Guard, capture, interrupted};
use crate::suite::LaunchTable;
use crate::text::units::{duration, one_line};

/// Like [`probe::survey`], but a host that does not answer is moved to the lost ones.
pub fn survey_those_that_answer(
    hosts: &mut Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    guard: &Guard,
) -> Result<()> {
    mpi.prepare()?;
    let lost = if hosts.unnamed {
        Vec::new()
    } else {
        silent(hosts, launch, mpi, guard)
    };
    if lost.len() == hosts.list.len() {
        let (name, cause) = &lost[0];
        let other = if hosts.list.iter().any(|host| is_here(&host.name)) && lost.len() > 1 {
            " other"
        } else {
            ""
        };
        bail!(
            help = "`mpitrial doctor --launch` tries the launcher",
            "no{other} host answers; {name}: {cause}"
        );
    }
    hosts
        .list
        .retain(|host| lost.iter().all(|(name, _)| *name != host.name));
    hosts.lost = Some(lost);
    probe::survey(hosts, launch, mpi, guard)
}

/// The hosts on which the worker does not start, each with the cause. That it starts on this one says nothing of
/// the way out, so if it starts on no other, all are given.
pub fn silent(
    hosts: &Hosts,
    launch: &LaunchTable,
    mpi: &Mpi,
    guard: &Guard,
) -> Vec<(String, String)> {
    let mut lost = tried(hosts, launch, mpi, guard);
    let left = Vec::from_iter(
        hosts
            .list
            .iter()
            .filter(|host| lost.iter().all(|(name, _)| *name != host.name)),
    );
    if !lost.is_empty() && left.iter().all(|host| is_here(&host.name)) {
        lost.extend(
            left.iter()
                .map(|host| (host.name.clone(), "it reaches no other host".to_owned())),
        );
    }
    lost
}

fn tried(hosts: &Hosts, launch: &LaunchTable, mpi: &Mpi, guard: &Guard) -> Vec<(String, String)> {
    // Outside an allocation, each launch of a batch system's own launcher may have to wait in the queue.
    let is_queued = launch.asks_for_hosts() && hosts.allocation.is_none();
    let patience = Duration::from_secs(if is_queued { 60 } else { 10 });
    let mut lost = match probe::agent(hosts, launch) {
        Some((agent, options)) => {
            // One login may fail by chance.
            let fault = |host: &Host| probe::agent_fault(host, &agent, options, patience);
            failing(&hosts.list, |host| fault(host).and_then(|_| fault(host)))
        }
        None => Vec::new(),
    };
    let mut rest = hosts.clone();
    rest.list
        .retain(|host| lost.iter().all(|(name, _)| *name != host.name));
    if rest.list.is_empty() || probe::all_answer(&rest, launch, mpi, patience, guard) {
        return lost;
    }
    // One host that is down takes the whole job with it, so each is given a job of its own.
    let alone = |host: &Host| {
        let invocation = probe::invocation(
            &hosts.only([host.name.as_str()]).ok()?,
            launch,
            mpi,
            &[],
            &[],
        );
        let program = invocation.program.display();
        match capture(&mut invocation.command(), patience) {
            Ok(answer) if answer.ending.success() => None,
            Ok(answer) if answer.ending == Ending::Overdue => Some((
                true,
                format!(
                    "a job on it alone hung for {}",
                    duration(patience.as_secs_f64())
                ),
            )),
            Ok(answer) => {
                let (log, none) = (answer.stderr.text(), Default::default());
                let cause =
                    super::cause::cause(&log, &none).map(|line| format!(": {}", one_line(&line)));
                let ending = answer.ending.describe();
                Some((
                    false,
                    format!(
                        "{program} on it alone {ending}{}",
                        cause.unwrap_or_default()
                    ),
                ))
            }
            Err(error) => Some((false, format!("cannot start {program}: {error}"))),
        }
    };
    // Launchers that start at the same moment can get in each other's way, so one that fails has another try.
    lost.extend(failing(&rest.list, |host| match alone(host)? {
        (true, cause) => Some(cause),
        (false, _) => Some(alone(host)?.1),
    }));
    if interrupted().is_some() {
        Vec::new()
    } else {
        lost
    }
}

fn failing(
    hosts: &[Host],
    fault: impl Fn(&Host) -> Option<String> + Sync,
) -> Vec<(String, String)> {
    at_once(hosts, &|host: &Host| {
        Some((host.name.clone(), fault(host)?))
    })
    .flatten()
    .collect()
}
