//! Which switch each host is on, from Slurm's `topology.conf` or `scontrol show topology`.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::Path;

use miette::{Result, bail, miette};

use super::{MAX_FILE_BYTES, expand_nodelist};
use crate::files::cannot;

/// Each host's switch, by the host's name in lower case.
pub fn from_topology(path: &Path) -> Result<BTreeMap<String, String>> {
    let mut text = String::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_BYTES).read_to_string(&mut text))
        .map_err(cannot("read", path))?;
    let help = "a line is like `SwitchName=leaf1 Nodes=n[01-16]`";
    let switches =
        parse(&text).map_err(|(line, cause)| miette!(help = help, "{}:{line}: {cause}", path.display()))?;
    if switches.is_empty() {
        bail!(help = help, "{} puts no host on a switch", path.display());
    }
    Ok(switches)
}

fn parse(text: &str) -> Result<BTreeMap<String, String>, (usize, String)> {
    let mut switches = Vec::new();
    for (line, number) in text.lines().zip(1..) {
        let words = || line.split('#').next().unwrap_or_default().split_whitespace();
        let field = |name: &str| {
            let mut fields = words().filter_map(|word| word.split_once('='));
            fields.find(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value)
        };
        match (field("SwitchName"), field("Nodes")) {
            (Some(name), Some(nodes)) => {
                switches.push((name, expand_nodelist(nodes).map_err(|cause| (number, cause))?))
            }
            (None, _) if words().next().is_some() => return Err((number, "it names no switch".to_owned())),
            _ => {}
        }
    }
    // `scontrol` also lists a host under each switch above its own, and those have more hosts.
    switches.sort_by_key(|(_, hosts)| std::cmp::Reverse(hosts.len()));
    let mut by_host = BTreeMap::new();
    for (name, hosts) in switches {
        by_host.extend(hosts.iter().map(|host| (host.to_ascii_lowercase(), name.to_owned())));
    }
    Ok(by_host)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_host_is_on_the_smallest_switch_that_lists_it() {
        let text = "# leaves\nSwitchName=a Level=0 Nodes=n[1-2]\nswitchname=b nodes=N3\n\n\
                    SwitchName=top Level=1 Nodes=n[1-3] Switches=a,b\nSwitchName=root Switches=top";
        let found = Vec::from_iter(parse(text).unwrap().into_iter().map(|(host, switch)| host + &switch));
        assert_eq!(found, ["n1a", "n2a", "n3b"]);
    }

    #[test]
    fn a_line_that_is_not_of_a_switch_is_refused() {
        assert_eq!(parse("\nn1 n2").unwrap_err(), (2, "it names no switch".to_owned()));
        assert!(parse("SwitchName=a Nodes=n[2-1]").unwrap_err().1.contains("bad range"));
    }
}
