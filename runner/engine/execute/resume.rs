//! Checks that a stored run can go on here. Its launches and the new ones must be of the same things.

use std::collections::{BTreeMap, BTreeSet};

use miette::{Result, bail};

use crate::base::machine::{HostInfo, SchedExt};
use crate::model::Header;
use crate::suite::plan::Plan;

const START_ANEW: &str = "start a new run; its launches could not be pooled with these";

/// The facts of a host that decide which CPU scheduler it has.
const SCHEDULER_FACTS: [&str; 3] = ["kernel", "kernel_build", SchedExt::FACT];

/// A fact of the provenance that has changed, but that does not keep the run from going on.
struct Change {
    key: String,
    then: String,
    now: String,
}

/// Checks that a fresh plan of the stored suite measures what the run did. Adds new hosts and
/// changed facts to the stored header, and returns a sentence for each changed fact.
pub fn align(
    plan: &Plan,
    stored: &mut Header,
    provenance: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let changes = check_provenance(&stored.provenance, provenance)?;
    check_schedulers(&stored.hosts, &plan.hosts.seen)?;
    check_cells(plan, stored)?;

    for host in &plan.hosts.seen {
        if stored.hosts.iter().all(|known| known.name != host.name) {
            stored.hosts.push(host.clone());
        }
    }
    let mut sentences = Vec::new();
    for Change { key, then, now } in changes {
        sentences.push(format!(
            "{key} was {then} when the run began, and is now {now}"
        ));
        stored.provenance.insert(format!("resumed.{key}"), now);
    }
    Ok(sentences)
}

/// Fails if an MPI, a kit or a plugin has changed or gone. Returns the other changes.
fn check_provenance(
    stored: &BTreeMap<String, String>,
    current: &BTreeMap<String, String>,
) -> Result<Vec<Change>> {
    let has_changed = |key: &str| current.get(key) != stored.get(key);
    let keys: BTreeSet<&String> = current.keys().chain(stored.keys()).collect();
    let mut changes = Vec::new();
    for key in keys {
        if key.starts_with("resumed.") || !has_changed(key) {
            continue;
        }
        let then = stored.get(key);
        let now = current.get(key);
        let parts: Vec<&str> = key.split('.').collect();
        let what = match parts[..] {
            // An MPI, a plugin or a kit that is new to the machine does no harm: its cells stay skipped.
            ["mpi" | "plugin" | "kit", ..] if then.is_none() => continue,
            ["mpi", name, .., "sha256" | "version"] => format!("the build of the MPI {name}"),
            ["plugin", name, .., "sha256"] => format!("the plugin {name}"),
            ["kit", name, ..] if has_changed(&format!("mpi.{name}.sha256")) => {
                format!("the build of the MPI {name}")
            }
            ["kit", name, ..] => format!("the kit for {name}"),
            _ => {
                changes.push(Change {
                    key: key.clone(),
                    then: then.map_or("unset", String::as_str).to_owned(),
                    now: now.map_or("unset", String::as_str).to_owned(),
                });
                continue;
            }
        };
        let how = if now.is_some() { "changed" } else { "gone" };
        bail!(
            help = START_ANEW,
            "cannot resume: {what} has {how} since the run began"
        );
    }
    Ok(changes)
}

/// Fails if a host has another kernel or `sched_ext` scheduler than it had. A host that is new to the
/// run must have those of some earlier host.
fn check_schedulers(stored: &[HostInfo], current: &[HostInfo]) -> Result<()> {
    for host in current {
        let earlier_hosts = match stored.iter().find(|known| known.name == host.name) {
            Some(same) => std::slice::from_ref(same),
            None => stored,
        };
        for fact in SCHEDULER_FACTS {
            let mut earlier = earlier_hosts
                .iter()
                .filter_map(|known| known.facts.get(fact));
            if let Some(now) = host.facts.get(fact)
                && let Some(then) = earlier.next()
                && differs(fact, then, now)
                && earlier.all(|other| differs(fact, other, now))
            {
                bail!(
                    help =
                        "go back to that, or start a new run with a `--label` and compare the two",
                    "cannot resume: host.{fact} was {then} when the run began, and is now {now} on {}",
                    host.name
                );
            }
        }
    }
    Ok(())
}

/// Whether two values of one of the [`SCHEDULER_FACTS`] are known to differ.
fn differs(fact: &str, then: &str, now: &str) -> bool {
    if fact == SchedExt::FACT {
        return !SchedExt::may_be_same(then, now);
    }
    then != now
}

/// Fails unless the plan has the run's planned cells, and can run each that the run could.
fn check_cells(plan: &Plan, stored: &Header) -> Result<()> {
    let fresh = plan.header().cells;
    let planned_then = stored
        .cells
        .iter()
        .filter(|cell| cell.planned_cell.is_none())
        .count();
    let has_same_keys = fresh
        .iter()
        .zip(&stored.cells)
        .all(|(now, then)| now.keys == then.keys);
    if fresh.len() != planned_then || !has_same_keys {
        let machine_size = plan.hosts.machine_size();
        bail!(
            help = START_ANEW,
            "cannot resume: with cores = {} and hosts = {}, the suite gives other cells than it did",
            machine_size.cores,
            machine_size.hosts
        );
    }
    for (now, then) in plan.cells.iter().zip(&stored.cells) {
        if let Some(reason) = &now.skip
            && then.skip.is_none()
        {
            bail!(
                help = "resume it where it can run",
                "cannot resume: a cell that could run then cannot now: {reason}"
            );
        }
    }
    Ok(())
}
