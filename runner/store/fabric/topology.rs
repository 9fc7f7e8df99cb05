//! Reads the cabling as `ibnetdiscover` prints it: a record for each node, and in it a line for each cable.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::LazyLock;

use regex::Regex;

use super::error::LineError;
use super::{parse_guid, word_after};

/// The nodes of a fabric and the cables between them.
#[derive(Debug)]
pub struct Topology {
    pub(super) nodes: Vec<FabricNode>,
    /// One link for each direction of each cable.
    pub(super) links: Vec<Link>,
    /// The connected ports of channel adapters, in the order of their descriptions.
    pub(super) endpoints: Vec<Endpoint>,
    /// The link speeds that occur, such as `4xSDR`.
    pub(super) speeds: BTreeSet<String>,
}

/// A switch, a channel adapter or a router.
#[derive(Debug)]
pub(super) struct FabricNode {
    pub kind: DeviceKind,
    pub guid: u64,
    pub description: String,
    /// For each connected port, the index of the link that leaves there.
    pub links: BTreeMap<u8, usize>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum DeviceKind {
    Switch,
    Adapter,
    Router,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) struct Port {
    /// An index into the nodes.
    pub node: usize,
    pub number: u8,
}

/// One direction of a cable.
#[derive(Debug, Clone, Copy)]
pub(super) struct Link {
    pub from: Port,
    pub to: Port,
}

/// A connected port of a channel adapter, which counts as a host.
#[derive(Debug, Clone, Copy)]
pub(super) struct Endpoint {
    /// The index of the link that leaves the port.
    pub link: usize,
    pub guid: Option<u64>,
    /// The port's base LID.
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

/// A cable as a port's line gives it. Its peer may be a node whose record comes later.
#[derive(Debug)]
struct Cable {
    line: usize,
    from: Port,
    peer: String,
    peer_port: u8,
}

/// Builds a [`Topology`] from the lines of a file.
#[derive(Debug, Default)]
pub(super) struct Reader {
    nodes: Vec<FabricNode>,
    /// The index of each node, by an identifier such as `S-0002c90200100040`.
    by_id: HashMap<String, usize>,
    cables: Vec<Cable>,
    endpoints: Vec<Endpoint>,
    speeds: BTreeSet<String>,
}

/// Captures the identifier and the description from the first line of a node's record:
/// `Switch 24 "S-0002c90200100040" # "leaf04" base port 0 lid 52 lmc 0`
static NODE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\S+\s+[0-9]+\s+"([^"]+)"(?:\s*#\s*"(.*)")?"#).expect("a valid pattern")
});

/// Captures the port, its GUID, the peer, the peer's port and the comment from a port's line:
/// `[1](2c902000000c1) "S-0002c90200100010"[3] # lid 116 lmc 2 "leaf01" lid 16 4xSDR`
static CABLE: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^\[([0-9]+)\](?:\[ext [0-9]+\])?(?:\(([0-9a-fA-F]+)\))?\s*"([^"]+)"\[([0-9]+)\][^#]*(.*)"#)
        .expect("a valid pattern")
});

impl Reader {
    pub fn is_empty(&self) -> bool {
        self.nodes.is_empty()
    }

    /// Takes the line with this number. A line that is neither a node's nor a port's is ignored.
    pub fn read_line(&mut self, line: &str, number: usize) -> Result<(), LineError> {
        if !self.is_empty() && starts_with_port(line) {
            return self.read_cable(line, number);
        }
        match line.split_whitespace().next() {
            Some("Switch") => self.read_node(line, DeviceKind::Switch),
            Some("Ca" | "Hca") => self.read_node(line, DeviceKind::Adapter),
            Some("Rt") => self.read_node(line, DeviceKind::Router),
            _ => Ok(()),
        }
    }

    fn read_node(&mut self, line: &str, kind: DeviceKind) -> Result<(), LineError> {
        let fields = NODE.captures(line).ok_or_else(|| {
            LineError::Malformed("the first line of this node's record is damaged".into())
        })?;
        let id = &fields[1];
        let Some(guid) = id.split_once('-').and_then(|(_, guid)| parse_guid(guid)) else {
            return Err(LineError::Malformed(format!(
                "{id:?} holds no GUID; expected the output of ibnetdiscover"
            )));
        };
        if self.by_id.insert(id.to_owned(), self.nodes.len()).is_some() {
            return Err(LineError::Repeated(format!("record of {id:?}")));
        }
        let description = fields.get(2).map_or(id, |text| text.as_str());
        self.nodes.push(FabricNode {
            kind,
            guid,
            description: description.replace(char::is_control, " "),
            links: BTreeMap::new(),
        });
        Ok(())
    }

    /// Reads a port's line, which belongs to the last node that was read.
    fn read_cable(&mut self, line: &str, number: usize) -> Result<(), LineError> {
        let fields = CABLE
            .captures(line)
            .ok_or_else(|| LineError::Malformed("this port's line is damaged or cut off".into()))?;
        let comment = &fields[5];
        let from = Port {
            node: self.nodes.len() - 1,
            number: parse_port(&fields[1])?,
        };
        let node = &mut self.nodes[from.node];
        let link = self.cables.len();
        if node.links.insert(from.number, link).is_some() {
            return Err(LineError::Repeated(format!(
                "line for port {} of {:?}",
                from.number, node.description
            )));
        }
        if node.kind == DeviceKind::Adapter {
            let lid = own_lid(comment).ok_or_else(|| {
                LineError::Malformed("this port's line lacks `# lid N lmc N`".into())
            })?;
            let guid = fields.get(2).and_then(|guid| parse_guid(guid.as_str()));
            self.endpoints.push(Endpoint { link, guid, lid });
        }
        if let Some(speed) = link_speed(comment) {
            self.speeds.insert(speed.to_owned());
        }
        self.cables.push(Cable {
            line: number,
            from,
            peer: fields[3].to_owned(),
            peer_port: parse_port(&fields[4])?,
        });
        Ok(())
    }

    /// Connects the nodes once all lines are read. An error comes with the number of its line.
    pub fn finish(mut self) -> Result<Topology, (usize, LineError)> {
        let links = self.resolve_cables()?;
        self.check_both_ends_agree(&links)?;
        self.endpoints.sort_by_key(|endpoint| {
            let port = links[endpoint.link].from;
            let node = &self.nodes[port.node];
            (&node.description, node.guid, port.number)
        });
        Ok(Topology {
            nodes: self.nodes,
            links,
            endpoints: self.endpoints,
            speeds: self.speeds,
        })
    }

    /// Makes a link of each cable, by finding the node that the cable names as its peer.
    fn resolve_cables(&self) -> Result<Vec<Link>, (usize, LineError)> {
        let mut links = Vec::new();
        for cable in &self.cables {
            let peer = &cable.peer;
            let Some(&node) = self.by_id.get(peer) else {
                let cause = format!("{peer:?} has no record of its own; is the file cut off?");
                return Err((cable.line, LineError::LooseCable(cause)));
            };
            let to = Port {
                node,
                number: cable.peer_port,
            };
            links.push(Link {
                from: cable.from,
                to,
            });
        }
        Ok(links)
    }

    /// Checks that each link has one in the opposite direction.
    fn check_both_ends_agree(&self, links: &[Link]) -> Result<(), (usize, LineError)> {
        for (link, cable) in links.iter().zip(&self.cables) {
            let peer = &self.nodes[link.to.node];
            let port = link.to.number;
            let back = peer.links.get(&port);
            if back.is_none_or(|&back| links[back].to != link.from) {
                let name = &peer.description;
                let cause = format!("port {port} of {name:?} does not lead back to this port");
                return Err((cable.line, LineError::LooseCable(cause)));
            }
        }
        Ok(())
    }
}

/// Whether a line begins like a port's, with `[` and nothing but digits up to `]` or the line's end.
fn starts_with_port(line: &str) -> bool {
    let Some(rest) = line.strip_prefix('[') else {
        return false;
    };
    rest.bytes()
        .take_while(|&byte| byte != b']')
        .all(|byte| byte.is_ascii_digit())
}

fn parse_port(text: &str) -> Result<u8, LineError> {
    text.parse()
        .map_err(|_| LineError::Malformed(format!("there is no port {text}")))
}

/// The LID of an adapter's port, from the comment on its line. It stands before `lmc`; the LID
/// after that belongs to the peer.
fn own_lid(comment: &str) -> Option<u16> {
    let (before_lmc, _) = comment.split_once(" lmc")?;
    word_after(before_lmc, "lid")?.parse().ok()
}

/// The speed, such as `4xSDR`, that follows the last quoted name in the comment on a port's line.
fn link_speed(comment: &str) -> Option<&str> {
    let after_names = comment.rsplit('"').next()?;
    after_names
        .split_whitespace()
        .find(|word| word.contains('x') && word.contains("DR"))
}
