//! Reads the switches' linear forwarding tables, as OpenSM dumps them and as `dump_fts` and `ibroute` print them.

use std::collections::HashMap;

use super::error::LineError;
use super::{parse_guid, word_after};

/// What a table holds for a LID that it has no route to.
const NO_PORT: u8 = 255;
/// Both tools print a port with this many digits, so fewer are the start of a number that was cut off.
const PORT_DIGITS: usize = 3;
/// The length of a whole GUID with its `0x`.
const GUID_LENGTH: usize = 18;

/// One routing of a fabric: the forwarding table of each switch.
#[derive(Debug, Default)]
pub struct Tables {
    /// The port by which a packet leaves a switch, by the switch's GUID and then by the destination's LID.
    ports: HashMap<u64, Vec<u8>>,
    /// The GUID of the port that has each LID, according to the comments in the tables.
    owners: HashMap<u16, u64>,
    /// The switch whose table is being read.
    current: Option<u64>,
}

impl Tables {
    pub(super) fn is_empty(&self) -> bool {
        self.ports.is_empty()
    }

    /// Whether there is a table for the switch with this GUID.
    pub(super) fn covers(&self, switch: u64) -> bool {
        self.ports.contains_key(&switch)
    }

    /// The port to which a switch forwards packets for a LID, if it has a route.
    pub(super) fn port(&self, switch: u64, lid: u16) -> Option<u8> {
        let table = self.ports.get(&switch)?;
        let port = *table.get(usize::from(lid))?;
        if port == NO_PORT { None } else { Some(port) }
    }

    /// The GUID of the port that has this LID, if the tables say.
    pub(super) fn owner(&self, lid: u16) -> Option<u64> {
        self.owners.get(&lid).copied()
    }

    /// Takes the next line of a file. A line that is no heading or entry of a unicast table is ignored.
    pub(super) fn read_line(&mut self, line: &str) -> Result<(), LineError> {
        if line.starts_with("Unicast lids") {
            let guid = word_after(line, " guid ").and_then(parse_guid);
            let guid = guid.ok_or_else(|| {
                LineError::Malformed("this table's heading names no switch GUID".into())
            })?;
            if self.ports.insert(guid, Vec::new()).is_some() {
                return Err(LineError::Repeated(format!(
                    "table of switch {guid:#018x}; give each routing a file of its own"
                )));
            }
            self.current = Some(guid);
        } else if line.starts_with("Multicast mlids") {
            self.current = None;
        } else if let Some(switch) = self.current
            && let Some(entry) = line.strip_prefix("0x")
        {
            self.read_entry(switch, entry)?;
        }
        Ok(())
    }

    /// Reads an entry after its `0x`, such as
    /// `0004 001 # Channel Adapter portguid 0x0002c902000001b1: 'node001 HCA-1'`
    fn read_entry(&mut self, switch: u64, entry: &str) -> Result<(), LineError> {
        let (lid, port) = parse_route(entry).ok_or_else(|| {
            LineError::Malformed("this entry is damaged or cut off; expected `0x0004 001`".into())
        })?;
        let table = self.ports.entry(switch).or_default();
        let index = usize::from(lid);
        if table.len() <= index {
            table.resize(index + 1, NO_PORT);
        }
        if table[index] != NO_PORT {
            return Err(LineError::Repeated(format!(
                "entry for LID {lid} in one table"
            )));
        }
        table[index] = port;
        if let Some(guid) = word_after(entry, "portguid")
            && guid.len() == GUID_LENGTH
            && let Some(owner) = parse_guid(guid)
        {
            self.owners.insert(lid, owner);
        }
        Ok(())
    }
}

/// The LID and the port with which an entry begins.
fn parse_route(entry: &str) -> Option<(u16, u8)> {
    let mut words = entry.split_whitespace();
    let lid = u16::from_str_radix(words.next()?, 16).ok()?;
    let port = words.next()?;
    if port.len() != PORT_DIGITS {
        return None;
    }
    Some((lid, port.parse().ok()?))
}
