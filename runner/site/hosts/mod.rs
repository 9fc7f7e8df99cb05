//! Says which hosts a run may use. They come from a list, a host file or a batch allocation.
//!
//! This module only reads names. It never resolves one or connects to it.

mod error;
mod file;
mod layout;
mod nodelist;
mod topology;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::net::Ipv6Addr;
use std::path::Path;

use miette::{Result, bail, miette};

pub use error::{HostError, PatternFault};
pub use file::parse as parse_file;
pub use layout::{Allocation, Hosts, RemoteStart};
pub use nodelist::expand as expand_nodelist;
pub use topology::from_topology;

use crate::base::files::cannot;

/// This is more than any machine has, and keeps `n[1-99999999999]` from filling the memory.
pub const MAX_HOSTS: usize = 1_000_000;
/// This leaves room for a line for each core of the largest machines.
const MAX_FILE_BYTES: u64 = 256 << 20;
const MAX_NAME_BYTES: usize = 255;
const MAX_QUOTED_CHARS: usize = 80;

/// A host on which ranks may run.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// The name is safe on a command line: it has only letters, digits and `._-`, and does not start
    /// with `-`. It may have `USER@` in front.
    pub name: String,
    /// How many ranks the host has room for, if the source says.
    pub slots: Option<u32>,
}

/// Reads an Open MPI or MPICH host file, or a batch system's node file. The result has each host
/// once, in order, and is never empty.
pub fn from_file(path: &Path) -> Result<Vec<Host>> {
    let text = read_text(path, "a host file")?;
    let help = "a line is `NAME`, `NAME slots=N`, `NAME:N` or `NAME N`, and a name may hold ranges: `n[01-16]`";
    let hosts = parse_file(&text)
        .map_err(|(line, cause)| miette!(help = help, "{}:{line}: {cause}", path.display()))?;
    if hosts.is_empty() {
        bail!(
            help = help,
            "{} names no host that has a slot",
            path.display()
        );
    }
    Ok(hosts)
}

/// Reads a file in UTF-8, or in UTF-16 if a byte-order mark says so. `kind` is what an error calls
/// the file.
fn read_text(path: &Path, kind: &str) -> Result<String> {
    let mut bytes = Vec::new();
    let file = File::open(path).map_err(cannot("read", path))?;
    file.take(MAX_FILE_BYTES + 1)
        .read_to_end(&mut bytes)
        .map_err(cannot("read", path))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("{} is too large for {kind}", path.display());
    }
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    Ok(text.into_owned())
}

/// Reads entries such as `n1`, `n1:4`, `n1,n2` and `n[01-16]`. The result has each host once, in
/// order, and is never empty.
pub fn from_list(entries: &[String]) -> Result<Vec<Host>> {
    let help = "a host is `NAME` or `NAME:SLOTS`, and a name may hold ranges: `n[01-16]`";
    let mut list = HostList::default();
    for entry in entries {
        list.add_entry(entry.trim())
            .map_err(|cause| miette!(help = help, "in the list of hosts: {cause}"))?;
    }
    if list.hosts.is_empty() {
        bail!(
            help = help,
            "the list of hosts is empty, or none of them has a slot"
        );
    }
    Ok(list.hosts)
}

/// Hosts in the order of their first mention. Each further mention adds slots.
///
/// A mention with 0 slots adds nothing: that is how host files keep ranks off a login node.
#[derive(Default)]
pub struct HostList {
    pub hosts: Vec<Host>,
    /// The index of each host, by its name in lower case, since host names ignore letter case.
    by_name: HashMap<String, usize>,
}

impl HostList {
    /// Adds one mention of a host. Where mentions add up, one without slots counts as one slot.
    pub fn add(&mut self, name: &str, slots: Option<u32>) -> Result<(), HostError> {
        check_name(name)?;
        if slots == Some(0) {
            return Ok(());
        }
        let index = *self
            .by_name
            .entry(name.to_ascii_lowercase())
            .or_insert(self.hosts.len());
        if let Some(host) = self.hosts.get_mut(index) {
            let Some(sum) = host.slots.unwrap_or(1).checked_add(slots.unwrap_or(1)) else {
                return Err(HostError::Slots(format!("{name} has too many slots")));
            };
            host.slots = Some(sum);
        } else if index == MAX_HOSTS {
            return Err(HostError::TooMany);
        } else {
            self.hosts.push(Host {
                name: name.to_owned(),
                slots,
            });
        }
        Ok(())
    }

    fn add_entry(&mut self, entry: &str) -> Result<(), HostError> {
        for (name, slots) in expand_entry(entry)? {
            self.add(&name, slots)?;
        }
        Ok(())
    }
}

/// Refuses a name that is not plain. Names end up as arguments of ssh, which hands them to a shell.
fn check_name(name: &str) -> Result<(), HostError> {
    if name.len() <= MAX_NAME_BYTES && name.splitn(2, '@').all(is_plain) {
        return Ok(());
    }
    Err(HostError::Name {
        word: name.to_owned(),
        reason: "is not a host name: one has only letters, digits and `._-`, and does not start with `-` or `.`",
    })
}

/// Whether the name of a user or a host can be taken neither for an option nor for shell syntax.
fn is_plain(name: &str) -> bool {
    name.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
        && name
            .chars()
            .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
}

/// The names and slots in an entry such as `n[1-2]:4,login`.
fn expand_entry(entry: &str) -> Result<Vec<(String, Option<u32>)>, HostError> {
    for word in entry.split(',') {
        refuse_ipv6(word)?;
    }
    let mut hosts = Vec::new();
    for word in nodelist::expand(entry)? {
        match word.split_once(':') {
            Some((name, slots)) => hosts.push((name.to_owned(), Some(parse_slots_or_zero(slots)?))),
            None => hosts.push((word, None)),
        }
    }
    Ok(hosts)
}

/// Refuses an IPv6 address, because launchers take a colon in a list of hosts for the start of the
/// slots.
fn refuse_ipv6(word: &str) -> Result<(), HostError> {
    let unbracketed = word.trim_start_matches('[');
    let address = unbracketed.split([']', '%', '/']).next().unwrap_or(word);
    let without_slots = address
        .rsplit_once(':')
        .map_or(address, |(address, _)| address);
    if address.parse::<Ipv6Addr>().is_ok() || without_slots.parse::<Ipv6Addr>().is_ok() {
        return Err(HostError::Name {
            word: word.to_owned(),
            reason: "is an IPv6 address, which launchers do not take; give the host's name",
        });
    }
    Ok(())
}

/// The slots of a host in a list or a host file, where 0 keeps ranks off it.
fn parse_slots_or_zero(text: &str) -> Result<u32, HostError> {
    text.parse()
        .map_err(|_| HostError::Slots(format!("{:?} is not a number of slots", shortened(text))))
}

/// The slots that a batch system has given to a job on one host.
pub fn parse_slots(text: &str) -> Result<u32, HostError> {
    match text.parse() {
        Ok(slots) if slots > 0 => Ok(slots),
        _ => Err(HostError::Slots(format!(
            "{:?} is not a number of slots, from 1 up",
            shortened(text)
        ))),
    }
}

/// The start of a text, for a message.
fn shortened(text: &str) -> String {
    text.chars().take(MAX_QUOTED_CHARS).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn summary(hosts: &[Host]) -> String {
        let word = |host: &Host| match host.slots {
            Some(slots) => format!("{}:{slots}", host.name),
            None => host.name.clone(),
        };
        hosts.iter().map(word).collect::<Vec<_>>().join(" ")
    }

    fn list(entries: &[&str]) -> Result<String> {
        let entries: Vec<String> = entries.iter().map(|&entry| entry.to_owned()).collect();
        Ok(summary(&from_list(&entries)?))
    }

    #[test]
    fn a_list_takes_slots_repeats_and_ranges() {
        assert_eq!(list(&["b", "a:4", "B", "me@c"]).unwrap(), "b:2 a:4 me@c");
        assert_eq!(list(&["n[09-10]:2,login"]).unwrap(), "n09:2 n10:2 login");
    }

    #[test]
    fn a_name_that_could_be_an_option_or_shell_text_is_refused() {
        for name in [
            "-x", "me@-x", "a;b", "$(a)", "`a`", "a b", "a|b", "a'", "../a", "a@b@c", "a\nb", "é",
        ] {
            let error = list(&[name]).unwrap_err().to_string();
            assert!(error.contains("is not a host name"), "{name}: {error}");
        }
    }

    #[test]
    fn an_empty_list_is_not_taken_for_this_machine() {
        assert!(list(&[]).is_err());
        assert!(list(&[" "]).is_err());
    }
}
