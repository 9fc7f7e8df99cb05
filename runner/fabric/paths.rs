//! Following the tables from host to host, and saying where they go wrong.

use std::collections::{BTreeSet, HashMap};

use miette::{Result, bail};

use super::topology::{Endpoint, Kind};
use super::{Tables, Topology};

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
    ) -> Result<(), String> {
        let Topology { nodes, links, .. } = self.topology;
        let goal = || format!("LID {} ({:?})", to.lid, self.topology.name_of(to));
        path.clear();
        let mut link = from.link;
        loop {
            if let Some(start) = path.iter().position(|&earlier| earlier == link) {
                return Err(format!(
                    "a loop on the way to {}: {}",
                    goal(),
                    self.circle(&path[start..])
                ));
            }
            path.push(link);
            let arrival = links[link].to;
            if arrival == self.topology.port_of(to) {
                return Ok(());
            }
            let node = &nodes[arrival.node];
            let name = &node.description;
            if node.kind != Kind::Switch {
                let sender = &nodes[links[link].from.node].description;
                return Err(format!(
                    "a wrong route: {sender:?} delivers {} to {name:?}",
                    goal()
                ));
            }
            let Some(port) = self.tables.port(node.guid, to.lid) else {
                return Err(if self.tables.covers(node.guid) {
                    format!("a missing route: switch {name:?} has none to {}", goal())
                } else {
                    format!(
                        "missing routes: switch {name:?} ({:#018x}) has no table",
                        node.guid
                    )
                });
            };
            link = *node.links.get(&port).ok_or_else(|| {
                format!(
                    "a missing route: switch {name:?} sends {} to port {port}, which has no cable",
                    goal()
                )
            })?;
        }
    }

    /// The switches of a loop, from the same one wherever the flow came in.
    fn circle(&self, path: &[usize]) -> String {
        let name =
            |&link: &usize| &self.topology.nodes[self.topology.links[link].from.node].description;
        let start = (0..path.len())
            .min_by_key(|&index| name(&path[index]))
            .unwrap_or(0);
        let round = path.iter().cycle().skip(start).take(path.len() + 1);
        round
            .map(|link| format!("{:?}", name(link)))
            .collect::<Vec<_>>()
            .join(" -> ")
    }

    /// Succeeds if each host can reach each other one.
    pub fn check(&self, hosts: &[Endpoint]) -> Result<()> {
        const SHOWN: usize = 10;
        self.check_lids(hosts)?;
        // The hosts of one switch take the same way from there on; two of them stand for all.
        let mut seen = HashMap::new();
        let mut senders = hosts.to_vec();
        senders.retain(|host| {
            *seen
                .entry(self.topology.links[host.link].to.node)
                .and_modify(|n| *n += 1)
                .or_insert(1)
                <= 2
        });
        let (mut faults, mut path) = (BTreeSet::new(), Vec::new());
        for to in hosts {
            for from in senders.iter().filter(|from| from.link != to.link) {
                faults.extend(self.follow(from, to, &mut path).err());
            }
            if faults.len() > SHOWN {
                break;
            }
        }
        if faults.is_empty() {
            return Ok(());
        }
        let more = if faults.len() > SHOWN {
            "\nand more"
        } else {
            ""
        };
        bail!(
            help = "take the topology and the tables at the same time, once the subnet manager has settled",
            "{}{more}",
            faults
                .into_iter()
                .take(SHOWN)
                .collect::<Vec<_>>()
                .join("\n")
        )
    }

    /// Tables from another assignment of LIDs would give figures that mean nothing.
    fn check_lids(&self, hosts: &[Endpoint]) -> Result<()> {
        let mut by_lid = HashMap::new();
        for host in hosts {
            let (name, lid) = (self.topology.name_of(host), host.lid);
            if lid == 0 {
                bail!(
                    help = "run ibnetdiscover once a subnet manager is up",
                    "{name:?} has no LID"
                );
            }
            if let Some(other) = by_lid.insert(lid, name) {
                bail!("{other:?} and {name:?} both have LID {lid}");
            }
            if let Some((own, owner)) = host.guid.zip(self.tables.owner(lid))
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
