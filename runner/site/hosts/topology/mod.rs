//! Tells which switch each host is on, from Slurm's `topology.conf`, `topology.yaml` or
//! `scontrol show topology`.
//!
//! A block of the plugin `topology/block` counts as a switch: both are sets of hosts that reach
//! each other by the shortest way.

mod conf;
mod yaml;

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::path::Path;

use miette::{Result, bail};

use super::read_text;

/// A switch or a block, with the hosts that the file lists for it.
struct Switch {
    name: String,
    hosts: Vec<String>,
    /// Whether no switch is below this one. `scontrol` also lists a host under each switch above its
    /// own leaf.
    is_leaf: bool,
}

/// Reads each host's switch, by the host's name in lower case. The map is empty for a flat
/// topology, which has no switches.
pub fn from_topology(path: &Path) -> Result<BTreeMap<String, String>> {
    let text = read_text(path, "a topology")?;
    let switches = if is_yaml(path, &text) {
        match yaml::read(path, &text)? {
            yaml::Network::Flat => return Ok(BTreeMap::new()),
            yaml::Network::Switched(switches) => switches,
        }
    } else {
        conf::read(path, &text)?
    };
    let by_host = nearest_switches(switches);
    if by_host.is_empty() {
        bail!(
            help = "a switch or a block lists its hosts as its nodes",
            "{} puts no host on a switch",
            path.display()
        );
    }
    Ok(by_host)
}

fn is_yaml(path: &Path, text: &str) -> bool {
    let extension = path.extension().unwrap_or_default();
    if extension == "yaml" || extension == "yml" {
        return true;
    }
    // The YAML document is a list. No line of `topology.conf` starts as a list or a document does.
    let first = text
        .lines()
        .map(str::trim)
        .find(|line| !line.is_empty() && !line.starts_with('#'));
    first.is_some_and(|line| line.starts_with(['-', '[', '%']))
}

/// Of the switches that list a host, a leaf wins, and then the one with the fewest hosts.
fn nearest_switches(mut switches: Vec<Switch>) -> BTreeMap<String, String> {
    // The best switches are sorted last, so that they overwrite the others.
    switches.sort_by_key(|switch| (switch.is_leaf, Reverse(switch.hosts.len())));
    let mut by_host = BTreeMap::new();
    for switch in switches {
        for host in switch.hosts {
            by_host.insert(host.to_ascii_lowercase(), switch.name.clone());
        }
    }
    by_host
}
