//! The cabling, as `ibnetdiscover` prints it: a record for each node, and in it a line for each cable.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use super::{parse_guid, word_after};

#[derive(Debug)]
pub struct Topology {
    pub(super) nodes: Vec<Node>,
    /// One for each direction of each cable.
    pub(super) links: Vec<Link>,
    /// The connected ports of channel adapters, in the order of their descriptions.
    pub(super) endpoints: Vec<Endpoint>,
    /// Such as `4xSDR`.
    pub(super) speeds: BTreeSet<String>,
}

#[derive(Debug)]
pub(super) struct Node {
    pub kind: Kind,
    pub guid: u64,
    pub description: String,
    /// By port, the link that leaves there.
    pub links: BTreeMap<u8, usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Switch,
    Adapter,
    Router,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Port {
    pub node: usize,
    pub number: u8,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Link {
    pub from: Port,
    pub to: Port,
}

#[derive(Debug, Clone, Copy)]
pub(super) struct Endpoint {
    /// The link that leaves it.
    pub link: usize,
    pub guid: Option<u64>,
    /// Its base LID.
    pub lid: u16,
}

impl Topology {
    pub(super) fn port_of(&self, endpoint: &Endpoint) -> Port {
        self.links[endpoint.link].from
    }

    pub(super) fn name_of(&self, endpoint: &Endpoint) -> &str {
        &self.nodes[self.port_of(endpoint).node].description
    }
}

/// A port's line. It may name a node whose record comes later.
#[derive(Debug)]
struct Cable {
    line: usize,
    from: Port,
    peer: String,
    peer_port: u8,
}

#[derive(Debug, Default)]
pub(super) struct Reader {
    nodes: Vec<Node>,
    by_id: HashMap<String, usize>,
    cables: Vec<Cable>,
    endpoints: Vec<Endpoint>,
    speeds: BTreeSet<String>,
}

/// `Switch 24 "S-0002c90200100040" # "leaf04" base port 0 lid 52 lmc 0`
static NODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\S+\s+[0-9]+\s+"([^"]+)"(?:\s*#\s*"(.*)")?"#).expect("a valid pattern")
});

/// `[1](2c902000000c1) "S-0002c90200100010"[3] # lid 116 lmc 2 "leaf01" lid 16 4xSDR`
static CABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\[([0-9]+)\](?:\[ext [0-9]+\])?(?:\(([0-9a-fA-F]+)\))?\s*"([^"]+)"\[([0-9]+)\][^#]*(.*)"#)
        .expect("a valid pattern")
});

impl Reader {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    pub fn read_line(&mut self, line: &str, number: usize) -> Result<(), String> {
        let is_cable = line
            .strip_prefix('[')
            .and_then(|rest| rest.split(']').next());
        if !self.is_empty()
            && is_cable.is_some_and(|port| port.bytes().all(|byte| byte.is_ascii_digit()))
        {
            return self.read_cable(line, number);
        }
        let kind = match line.split_whitespace().next() {
            Some("Switch") => Kind::Switch,
            Some("Ca" | "Hca") => Kind::Adapter,
            Some("Rt") => Kind::Router,
            _ => return Ok(()),
        };
        let fields = NODE
            .captures(line)
            .ok_or("the first line of this node's record is damaged")?;
        let id = &fields[1];
        let guid = id.split_once('-').and_then(|(_, guid)| parse_guid(guid));
        let guid = guid
            .ok_or_else(|| format!("{id:?} holds no GUID; expected the output of ibnetdiscover"))?;
        if self.by_id.insert(id.to_owned(), self.nodes.len()).is_some() {
            return Err(format!("a second record of {id:?}"));
        }
        let description = fields
            .get(2)
            .map_or(id, |text| text.as_str())
            .replace(char::is_control, " ");
        self.nodes.push(Node {
            kind,
            guid,
            description,
            links: BTreeMap::new(),
        });
        Ok(())
    }

    fn read_cable(&mut self, line: &str, number: usize) -> Result<(), String> {
        let fields = CABLE
            .captures(line)
            .ok_or("this port's line is damaged or cut off")?;
        let port = |text: &str| {
            text.parse::<u8>()
                .map_err(|_| format!("there is no port {text}"))
        };
        let from = Port {
            node: self.nodes.len() - 1,
            number: port(&fields[1])?,
        };
        let (node, link, comment) = (&mut self.nodes[from.node], self.cables.len(), &fields[5]);
        if node.links.insert(from.number, link).is_some() {
            return Err(format!(
                "a second line for port {} of {:?}",
                from.number, node.description
            ));
        }
        if node.kind == Kind::Adapter {
            // The port's own LID stands before its `lmc`; the one after that is its peer's.
            let lid = comment
                .split_once(" lmc")
                .and_then(|(own, _)| word_after(own, "lid")?.parse().ok());
            let lid = lid.ok_or("this port's line lacks `# lid N lmc N`")?;
            let guid = fields.get(2).and_then(|guid| parse_guid(guid.as_str()));
            self.endpoints.push(Endpoint { link, guid, lid });
        }
        let after_names = comment.rsplit('"').next().unwrap_or_default();
        let speed = after_names
            .split_whitespace()
            .find(|word| word.contains('x') && word.contains("DR"));
        self.speeds.extend(speed.map(str::to_owned));
        self.cables.push(Cable {
            line: number,
            from,
            peer: fields[3].to_owned(),
            peer_port: port(&fields[4])?,
        });
        Ok(())
    }

    /// An error comes with the number of its line.
    pub fn finish(mut self) -> Result<Topology, (usize, String)> {
        let mut links = Vec::new();
        for Cable {
            line,
            from,
            peer,
            peer_port,
        } in &self.cables
        {
            let lack = || {
                (
                    *line,
                    format!("{peer:?} has no record of its own; is the file cut off?"),
                )
            };
            let node = *self.by_id.get(peer).ok_or_else(lack)?;
            links.push(Link {
                from: *from,
                to: Port {
                    node,
                    number: *peer_port,
                },
            });
        }
        for (link, cable) in links.iter().zip(&self.cables) {
            let peer = &self.nodes[link.to.node];
            if peer
                .links
                .get(&link.to.number)
                .is_none_or(|&back| links[back].to != link.from)
            {
                let (port, name) = (link.to.number, &peer.description);
                return Err((
                    cable.line,
                    format!("port {port} of {name:?} does not lead back to this port"),
                ));
            }
        }
        self.endpoints.sort_by_key(|endpoint| {
            let Port { node, number } = links[endpoint.link].from;
            (&self.nodes[node].description, self.nodes[node].guid, number)
        });
        Ok(Topology {
            nodes: self.nodes,
            links,
            endpoints: self.endpoints,
            speeds: self.speeds,
        })
    }
}
