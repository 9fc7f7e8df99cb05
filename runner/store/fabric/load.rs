//! Predicts the load on each link when, for each shift d, each host r sends one flow to host r + d.

use itertools::Itertools;
use miette::{Result, bail, miette};
use regex::Regex;
use serde::Serialize;

use super::paths::Router;
use super::topology::{DeviceKind, Endpoint};
use super::{Tables, Topology};

/// How evenly one routing spreads the flows of the `all-pairs` pattern.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Prediction {
    pub hosts: usize,
    /// The number of links from a switch with hosts to a switch without.
    pub leaf_uplinks: usize,
    /// How many of those links carry any flow.
    pub leaf_uplinks_used: usize,
    /// The most flows on one link in one shift.
    pub max_link_load: u32,
    /// A flow's share of a link's bandwidth is 1 over the greatest load on its path.
    pub harmonic_mean_share: f64,
    pub arithmetic_mean_share: f64,
    /// All links, in the order of the sender's name and port.
    #[serde(skip)]
    pub links: Vec<LinkLoad>,
    /// Where the fabric departs from what the model assumes.
    #[serde(skip)]
    pub warnings: Vec<String>,
}

/// The load on one direction of one cable.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct LinkLoad {
    pub from: String,
    pub from_port: u8,
    pub to: String,
    pub to_port: u8,
    pub leaf_uplink: bool,
    /// The number of flows over all shifts.
    pub flows: u64,
    /// The most flows in one shift.
    pub max_load: u32,
}

/// Routes every flow of the pattern, and sums up the loads.
///
/// The hosts are the adapter ports whose description matches `only`, or all of them.
pub fn predict(topology: &Topology, tables: &Tables, only: Option<&Regex>) -> Result<Prediction> {
    let mut hosts = topology.endpoints.clone();
    hosts.retain(|host| only.is_none_or(|only| only.is_match(topology.name_of(host))));
    if hosts.len() < 2 {
        bail!("the pattern needs 2 hosts, and there are {}", hosts.len());
    }
    let router = Router { topology, tables };
    router.check(&hosts)?;

    let mut links = idle_links(topology, &hosts);
    let mut paths = vec![Vec::new(); hosts.len()];
    let mut loads = vec![0; links.len()];
    let mut bottleneck_sum = 0.0;
    let mut share_sum = 0.0;
    for shift in 1..hosts.len() {
        loads.fill(0);
        for (rank, path) in paths.iter_mut().enumerate() {
            let to = &hosts[(rank + shift) % hosts.len()];
            router
                .follow(&hosts[rank], to, path)
                .map_err(|fault| miette!("{fault}"))?;
            for &link in path.iter() {
                loads[link] += 1;
            }
        }
        for path in &paths {
            let bottleneck: u32 = path.iter().map(|&link| loads[link]).max().unwrap_or(1);
            bottleneck_sum += f64::from(bottleneck);
            share_sum += 1.0 / f64::from(bottleneck);
        }
        for (link, &load) in links.iter_mut().zip(&loads) {
            link.flows += u64::from(load);
            link.max_load = link.max_load.max(load);
        }
    }

    links.sort_by(|a, b| (&a.from, a.from_port).cmp(&(&b.from, b.from_port)));
    let flows = (hosts.len() * (hosts.len() - 1)) as f64;
    Ok(Prediction {
        hosts: hosts.len(),
        leaf_uplinks: links.iter().filter(|link| link.leaf_uplink).count(),
        leaf_uplinks_used: links
            .iter()
            .filter(|link| link.leaf_uplink && link.flows > 0)
            .count(),
        max_link_load: links.iter().map(|link| link.max_load).max().unwrap_or(0),
        harmonic_mean_share: to_six_places(flows / bottleneck_sum),
        arithmetic_mean_share: to_six_places(share_sum / flows),
        links,
        warnings: warnings(topology, &hosts),
    })
}

fn to_six_places(share: f64) -> f64 {
    (share * 1e6).round() / 1e6
}

/// Each link of the topology, in its order, with no load yet.
fn idle_links(topology: &Topology, hosts: &[Endpoint]) -> Vec<LinkLoad> {
    let Topology { nodes, links, .. } = topology;
    let mut is_leaf = vec![false; nodes.len()];
    for host in hosts {
        is_leaf[links[host.link].to.node] = true;
    }
    let mut idle = Vec::with_capacity(links.len());
    for link in links {
        let from = link.from.node;
        let to = link.to.node;
        idle.push(LinkLoad {
            from: nodes[from].description.clone(),
            from_port: link.from.number,
            to: nodes[to].description.clone(),
            to_port: link.to.number,
            leaf_uplink: is_leaf[from] && !is_leaf[to] && nodes[to].kind == DeviceKind::Switch,
            flows: 0,
            max_load: 0,
        });
    }
    idle
}

/// Says where the fabric departs from what the prediction assumes.
fn warnings(topology: &Topology, hosts: &[Endpoint]) -> Vec<String> {
    let mut warnings = Vec::new();
    if topology.speeds.len() > 1 {
        let speeds = topology.speeds.iter().join(", ");
        warnings.push(format!(
            "the links differ in speed ({speeds}), and the prediction takes them as equal"
        ));
    }
    let names = hosts
        .iter()
        .map(|host| topology.name_of(host))
        .collect_vec();
    if names.iter().any(|name| name.contains("Aggregation Node")) {
        warnings.push(
            "the switches' aggregation nodes count as hosts; pick the real ones with --hosts"
                .into(),
        );
    } else if let Some(pair) = names.windows(2).find(|pair| pair[0] == pair[1]) {
        let name = pair[0];
        warnings.push(format!(
            "several ports are called {name:?}; each is a host, in the order of GUID and port"
        ));
    }
    warnings
}
