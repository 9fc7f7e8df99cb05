//! The switches' linear forwarding tables, as OpenSM dumps them and as `dump_fts` and `ibroute` print them.

use std::collections::HashMap;

use super::{parse_guid, word_after};

/// What a table holds for a LID that it has no route to.
const NO_PORT: u8 = 255;

#[derive(Debug, Default)]
pub struct Tables {
    /// By a switch's GUID, and then by LID: the port to leave by.
    ports: HashMap<u64, Vec<u8>>,
    /// By LID, the GUID of the port that the comments say it belongs to.
    owners: HashMap<u16, u64>,
    /// The switch whose table is being read.
    current: Option<u64>,
}

impl Tables {
    pub(super) fn is_empty(&self) -> bool {
        self.ports.is_empty()
    }

    pub(super) fn covers(&self, switch: u64) -> bool {
        self.ports.contains_key(&switch)
    }

    pub(super) fn port(&self, switch: u64, lid: u16) -> Option<u8> {
        self.ports
            .get(&switch)?
            .get(usize::from(lid))
            .copied()
            .filter(|&port| port != NO_PORT)
    }

    pub(super) fn owner(&self, lid: u16) -> Option<u64> {
        self.owners.get(&lid).copied()
    }

    pub(super) fn read_line(&mut self, line: &str) -> Result<(), String> {
        if line.starts_with("Unicast lids") {
            let guid = word_after(line, " guid ").and_then(parse_guid);
            let guid = guid.ok_or("this table's heading names no switch GUID")?;
            if self.ports.insert(guid, Vec::new()).is_some() {
                return Err(format!(
                    "a second table of switch {guid:#018x}; give each routing a file of its own"
                ));
            }
            self.current = Some(guid);
        } else if line.starts_with("Multicast mlids") {
            self.current = None;
        } else if let (Some(switch), Some(entry)) = (self.current, line.strip_prefix("0x")) {
            self.read_entry(switch, entry)?;
        }
        Ok(())
    }

    /// `0004 001 # Channel Adapter portguid 0x0002c902000001b1: 'node001 HCA-1'`
    fn read_entry(&mut self, switch: u64, entry: &str) -> Result<(), String> {
        let mut words = entry.split_whitespace();
        let lid = words
            .next()
            .and_then(|lid| u16::from_str_radix(lid, 16).ok());
        // Both tools print three digits, so fewer are the start of another number.
        let port = words
            .next()
            .filter(|port| port.len() == 3)
            .and_then(|port| port.parse().ok());
        let (lid, port) = lid
            .zip(port)
            .ok_or("this entry is damaged or cut off; expected `0x0004 001`")?;
        let table = self.ports.entry(switch).or_default();
        let index = usize::from(lid);
        table.resize(table.len().max(index + 1), NO_PORT);
        if std::mem::replace(&mut table[index], port) != NO_PORT {
            return Err(format!("a second entry for LID {lid} in one table"));
        }
        if let Some(owner) = word_after(entry, "portguid")
            .filter(|guid| guid.len() == 18)
            .and_then(parse_guid)
        {
            self.owners.insert(lid, owner);
        }
        Ok(())
    }
}
