//! Follows the forwarding tables from host to host, and says where they go wrong.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;
use miette::{Result, bail};

use super::error::RouteError;
use super::topology::{DeviceKind, Endpoint, Link};
use super::{Tables, Topology};

/// An error lists at most this many faults of a routing.
const MAX_FAULTS_SHOWN: usize = 10;
/// The hosts of one switch all take the same way from there on, so this many of them are checked as senders.
const SENDERS_PER_SWITCH: usize = 2;

/// A fabric's cabling together with one routing of it.
pub(super) struct Router<'a> {
    pub topology: &'a Topology,
    pub tables: &'a Tables,
}

impl Router<'_> {
    /// Fills `path` with the links of a flow to the base LID of `to`.
    pub fn follow(
        &self,
        from: &Endpoint,
        to: &Endpoint,
        path: &mut Vec<usize>,
    ) -> Result<(), RouteError> {
        path.clear();
        let mut link = from.link;
        loop {
            if let Some(start) = path.iter().position(|&earlier| earlier == link) {
                return Err(RouteError::Loop {
                    destination: self.describe_destination(to),
                    switches: self.describe_loop(&path[start..]),
                });
            }
            path.push(link);
            let current = self.topology.links[link];
            if current.to == self.topology.port_of(to) {
                return Ok(());
            }
            link = self.next_link(current, to)?;
        }
    }

    /// The link on which a flow to `to` leaves the switch that it has reached by `arrival`.
    fn next_link(&self, arrival: Link, to: &Endpoint) -> Result<usize, RouteError> {
        let nodes = &self.topology.nodes;
        let node = &nodes[arrival.to.node];
        let name = &node.description;
        if node.kind != DeviceKind::Switch {
            return Err(RouteError::WrongHost {
                sender: nodes[arrival.from.node].description.clone(),
                destination: self.describe_destination(to),
                receiver: name.clone(),
            });
        }
        let Some(port) = self.tables.port(node.guid, to.lid) else {
            if !self.tables.covers(node.guid) {
                return Err(RouteError::NoTable {
                    switch: name.clone(),
                    guid: node.guid,
                });
            }
            return Err(RouteError::NoEntry {
                switch: name.clone(),
                destination: self.describe_destination(to),
            });
        };
        let Some(&link) = node.links.get(&port) else {
            return Err(RouteError::NoCable {
                switch: name.clone(),
                destination: self.describe_destination(to),
                port,
            });
        };
        Ok(link)
    }

    fn describe_destination(&self, to: &Endpoint) -> String {
        format!("LID {} ({:?})", to.lid, self.topology.name_of(to))
    }

    /// Names the switches of a loop. It starts at the first by name, so that the text is the same wherever a flow
    /// enters the loop.
    fn describe_loop(&self, links: &[usize]) -> String {
        let mut names = Vec::new();
        for &link in links {
            let sender = self.topology.links[link].from.node;
            names.push(&self.topology.nodes[sender].description);
        }
        let start = names.iter().position_min().unwrap_or(0);
        names.rotate_left(start);
        let round_trip = names.iter().chain(names.first());
        round_trip.map(|name| format!("{name:?}")).join(" -> ")
    }

    /// Succeeds if each host can reach each other one.
    pub fn check(&self, hosts: &[Endpoint]) -> Result<()> {
        self.check_lids(hosts)?;
        let senders = self.representative_senders(hosts);
        let mut faults = BTreeSet::new();
        let mut path = Vec::new();
        for to in hosts {
            for from in &senders {
                if from.link != to.link
                    && let Err(fault) = self.follow(from, to, &mut path)
                {
                    faults.insert(fault.to_string());
                }
            }
            if faults.len() > MAX_FAULTS_SHOWN {
                break;
            }
        }
        if faults.is_empty() {
            return Ok(());
        }
        let mut message = faults.iter().take(MAX_FAULTS_SHOWN).join("\n");
        if faults.len() > MAX_FAULTS_SHOWN {
            message += "\nand more";
        }
        bail!(
            help = "take the topology and the tables at the same time, once the subnet manager has settled",
            "{message}"
        )
    }

    /// The first hosts of each switch, whose routes stand for those of all its hosts.
    fn representative_senders(&self, hosts: &[Endpoint]) -> Vec<Endpoint> {
        let mut counts_by_switch = HashMap::new();
        let mut senders = Vec::new();
        for host in hosts {
            let switch = self.topology.links[host.link].to.node;
            let count = counts_by_switch.entry(switch).or_insert(0);
            *count += 1;
            if *count <= SENDERS_PER_SWITCH {
                senders.push(*host);
            }
        }
        senders
    }

    /// Checks that each host has a LID of its own, and the same one in both files. Tables from another assignment of
    /// LIDs would give figures that mean nothing.
    fn check_lids(&self, hosts: &[Endpoint]) -> Result<()> {
        let mut by_lid = HashMap::new();
        for host in hosts {
            let name = self.topology.name_of(host);
            let lid = host.lid;
            if lid == 0 {
                bail!(
                    help = "run ibnetdiscover once a subnet manager is up",
                    "{name:?} has no LID"
                );
            }
            if let Some(other) = by_lid.insert(lid, name) {
                bail!("{other:?} and {name:?} both have LID {lid}");
            }
            if let Some(own) = host.guid
                && let Some(owner) = self.tables.owner(lid)
                && own != owner
            {
                bail!(
                    help = "LIDs change with the LMC; give each routing the ibnetdiscover output of its time",
                    "they do not belong together: LID {lid} is port {own:#018x} ({name:?}) in the topology, \
                     and port {owner:#018x} in the tables"
                );
            }
        }
        Ok(())
    }
}
