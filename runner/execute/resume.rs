//! Going on with a stored run. Its launches and the new ones must be of the same things.

use std::collections::BTreeMap;

use miette::{Result, bail};

use crate::model::Header;
use crate::plan::Plan;

/// Checks that a fresh plan of the stored suite measures what the run did. Returns what has changed since.
pub fn align(
    plan: &Plan,
    stored: &mut Header,
    provenance: &BTreeMap<String, String>,
) -> Result<Vec<String>> {
    let help = "start a new run; its launches could not be pooled with these";
    let (mut changes, mut noted) = (Vec::new(), Vec::new());
    let has_changed = |key: &str| provenance.get(key) != stored.provenance.get(key);
    let keys: std::collections::BTreeSet<&String> =
        provenance.keys().chain(stored.provenance.keys()).collect();
    for key in keys.into_iter().filter(|key| !key.starts_with("resumed.")) {
        let (then, now) = (stored.provenance.get(key), provenance.get(key));
        if then == now {
            continue;
        }
        let what = match key.split('.').collect::<Vec<_>>()[..] {
            // It is new to the machine, and its cells stay skipped.
            ["mpi" | "plugin" | "kit", ..] if then.is_none() => continue,
            ["mpi", name, .., "sha256" | "version"] => format!("the build of the MPI {name}"),
            ["plugin", name, .., "sha256"] => format!("the plugin {name}"),
            ["kit", name, ..] if has_changed(&format!("mpi.{name}.sha256")) => {
                format!("the build of the MPI {name}")
            }
            ["kit", name, ..] => format!("the kit for {name}"),
            _ => {
                let [then, now] = [then, now].map(|value| value.map_or("unset", String::as_str));
                changes.push(format!(
                    "{key} was {then} when the run began, and is now {now}"
                ));
                noted.push((format!("resumed.{key}"), now.to_owned()));
                continue;
            }
        };
        bail!(
            help = help,
            "cannot resume: {what} has {} since the run began",
            if now.is_some() { "changed" } else { "gone" }
        );
    }

    let fresh = plan.header().cells;
    if fresh.len()
        != stored
            .cells
            .iter()
            .filter(|cell| cell.like.is_none())
            .count()
        || fresh
            .iter()
            .zip(&stored.cells)
            .any(|(now, then)| now.keys != then.keys)
    {
        let scale = plan.hosts.scale();
        bail!(
            help = help,
            "cannot resume: with cores = {} and hosts = {}, the suite gives other cells than it did",
            scale.cores,
            scale.hosts
        );
    }
    for (cell, then) in plan.cells.iter().zip(&stored.cells) {
        if let (Some(reason), None) = (&cell.skip, &then.skip) {
            bail!(
                help = "resume it where it can run",
                "cannot resume: a cell that could run then cannot now: {reason}"
            );
        }
    }

    for host in &plan.hosts.seen {
        if stored.hosts.iter().all(|known| known.name != host.name) {
            stored.hosts.push(host.clone());
        }
    }
    stored.provenance.extend(noted);
    Ok(changes)
}
