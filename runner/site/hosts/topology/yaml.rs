//! Reads Slurm's `topology.yaml`. It is a list of topologies, of which the cluster's default counts.
//!
//! Keys that do not say where a host is, such as `block_sizes`, are passed over, since each release
//! of Slurm adds some.

use std::path::Path;

use miette::{Result, bail, miette};
use serde::Deserialize;
use serde_json::Value;

use super::Switch;
use crate::site::hosts::expand_nodelist;

/// What the default topology says about the hosts.
pub enum Network {
    /// All hosts are equally near to each other.
    Flat,
    Switched(Vec<Switch>),
}

#[derive(Deserialize)]
struct Topology {
    #[serde(rename = "topology")]
    name: String,
    #[serde(default)]
    cluster_default: bool,
    tree: Option<Tree>,
    block: Option<Blocks>,
    /// A flat topology has `true` here, or a table of options.
    flat: Option<Value>,
}

#[derive(Deserialize)]
struct Tree {
    switches: Vec<Group>,
}

#[derive(Deserialize)]
struct Blocks {
    blocks: Vec<Group>,
}

/// A switch or a block. Only one that has hosts of its own has `nodes`.
#[derive(Deserialize)]
struct Group {
    #[serde(rename = "switch", alias = "block")]
    name: String,
    nodes: Option<String>,
}

/// Reads the text of the file at `path`, which is only named in errors.
pub fn read(path: &Path, text: &str) -> Result<Network> {
    let file = path.display();
    let topologies: Vec<Topology> = serde_saphyr::from_str(text).map_err(|error| {
        miette!(
            "{file} is not a topology.yaml of Slurm: {}",
            error.without_snippet()
        )
    })?;
    let topology = default_topology(&topologies, path)?;
    let name = &topology.name;
    let is_flat = topology
        .flat
        .as_ref()
        .is_some_and(|flat| *flat != Value::Bool(false));
    let groups = match (&topology.tree, &topology.block, is_flat) {
        (Some(tree), None, false) => &tree.switches,
        (None, Some(block), false) => &block.blocks,
        (None, None, true) => return Ok(Network::Flat),
        _ => bail!(
            help = "rings and tori have no switches, and are not read",
            "{file}: the topology {name:?} must have exactly one of `tree`, `block` and `flat`"
        ),
    };
    let mut switches = Vec::new();
    for group in groups {
        let hosts = expand_nodelist(group.nodes.as_deref().unwrap_or_default())
            .map_err(|cause| miette!("{file}: in the nodes of {:?}: {cause}", group.name))?;
        switches.push(Switch {
            name: group.name.clone(),
            hosts,
            is_leaf: true,
        });
    }
    Ok(Network::Switched(switches))
}

/// The first topology that is marked as the default, as in Slurm, or else the only one.
fn default_topology<'a>(topologies: &'a [Topology], path: &Path) -> Result<&'a Topology> {
    if let Some(marked) = topologies.iter().find(|topology| topology.cluster_default) {
        return Ok(marked);
    }
    match topologies {
        [] => bail!("{} holds no topology", path.display()),
        [only] => Ok(only),
        _ => bail!(
            help = "mark the one that these hosts use, or pass what `scontrol show topology NAME` prints",
            "{} holds {} topologies, and none has `cluster_default: true`",
            path.display(),
            topologies.len()
        ),
    }
}
