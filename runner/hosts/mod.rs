//! Which hosts a run may use: from a list, a host file or a batch allocation.
//!
//! This module only reads names. It never resolves one or connects to it.

mod file;
mod layout;
mod nodelist;
mod topology;

use std::collections::HashMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use miette::{Result, bail, miette};

pub use file::parse as parse_file;
pub use layout::{Allocation, Hosts};
pub use nodelist::expand as expand_nodelist;
pub use topology::from_topology;

use crate::files::cannot;

/// More than any machine has; it keeps `n[1-99999999999]` from filling the memory.
pub const MAX_HOSTS: usize = 1_000_000;
/// Room for a line for each core of the largest machines.
const MAX_FILE_BYTES: u64 = 256 << 20;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Host {
    /// Safe on a command line: letters, digits and `._-`, not starting with `-`; perhaps `USER@` first.
    pub name: String,
    /// How many ranks it has room for; none if the source does not say.
    pub slots: Option<u32>,
}

/// The hosts of an Open MPI or MPICH host file, or of a node file: each once, in order, and at least one.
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

/// The text of a file in UTF-8, or in UTF-16 if a byte-order mark says so. `kind` names the file in an error.
fn read_text(path: &Path, kind: &str) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes))
        .map_err(cannot("read", path))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        bail!("{} is too large for {kind}", path.display());
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.into_owned())
}

/// The hosts of entries such as `n1`, `n1:4`, `n1,n2` and `n[01-16]`: each once, in order, and at least one.
pub fn from_list(entries: &[String]) -> Result<Vec<Host>> {
    let help = "a host is `NAME` or `NAME:SLOTS`, and a name may hold ranges: `n[01-16]`";
    let mut list = HostList::default();
    for entry in entries {
        let mut add = || {
            expand_entry(entry.trim())?
                .iter()
                .try_for_each(|(name, slots)| list.add(name, *slots))
        };
        add().map_err(|cause| miette!(help = help, "in the list of hosts: {cause}"))?;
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
    /// Host names ignore letter case.
    by_name: HashMap<String, usize>,
}

impl HostList {
    pub fn add(&mut self, name: &str, slots: Option<u32>) -> Result<(), String> {
        check_name(name)?;
        if slots == Some(0) {
            return Ok(());
        }
        let index = *self
            .by_name
            .entry(name.to_ascii_lowercase())
            .or_insert(self.hosts.len());
        if let Some(host) = self.hosts.get_mut(index) {
            let sum = host.slots.unwrap_or(1).checked_add(slots.unwrap_or(1));
            host.slots = Some(sum.ok_or_else(|| format!("{name} has too many slots"))?);
        } else if index == MAX_HOSTS {
            return Err(format!("more than {MAX_HOSTS} hosts"));
        } else {
            self.hosts.push(Host {
                name: name.to_owned(),
                slots,
            });
        }
        Ok(())
    }
}

/// Names end up as arguments of ssh, which hands them to a shell.
fn check_name(name: &str) -> Result<(), String> {
    let plain = |part: &str| {
        part.starts_with(|first: char| first.is_ascii_alphanumeric() || first == '_')
            && part
                .chars()
                .all(|c| c.is_ascii_alphanumeric() || "._-".contains(c))
    };
    if name.len() <= 255 && name.splitn(2, '@').all(plain) {
        return Ok(());
    }
    Err(format!(
        "{:?} is not a host name: one has only letters, digits and `._-`, and does not start with `-` or `.`",
        shortened(name)
    ))
}

/// The names and slots of `n[1-2]:4,login`.
fn expand_entry(entry: &str) -> Result<Vec<(String, Option<u32>)>, String> {
    entry.split(',').try_for_each(refuse_ipv6)?;
    let split = |word: String| match word.split_once(':') {
        Some((name, slots)) => Ok((name.to_owned(), Some(parse_slots_or_zero(slots)?))),
        None => Ok((word, None)),
    };
    nodelist::expand(entry)?.into_iter().map(split).collect()
}

/// Launchers take a colon in a list of hosts for the start of the slots.
fn refuse_ipv6(word: &str) -> Result<(), String> {
    let address = word
        .trim_start_matches('[')
        .split([']', '%', '/'])
        .next()
        .unwrap_or(word);
    let without_slots = address
        .rsplit_once(':')
        .map_or(address, |(address, _)| address);
    if [address, without_slots]
        .iter()
        .any(|text| text.parse::<std::net::Ipv6Addr>().is_ok())
    {
        return Err(format!(
            "{:?} is an IPv6 address, which launchers do not take; give the host's name",
            shortened(word)
        ));
    }
    Ok(())
}

/// The slots of a host in a list or a host file, where 0 keeps ranks off it.
fn parse_slots_or_zero(text: &str) -> Result<u32, String> {
    text.parse()
        .map_err(|_| format!("{:?} is not a number of slots", shortened(text)))
}

/// The slots that a batch system has given to a job on one host.
pub fn parse_slots(text: &str) -> Result<u32, String> {
    let slots = text.parse().ok().filter(|&slots| slots > 0);
    slots.ok_or_else(|| format!("{:?} is not a number of slots, from 1 up", shortened(text)))
}

/// Enough of a word for a message.
fn shortened(text: &str) -> String {
    text.chars().take(80).collect()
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
