use miette::{Report, Result};

use super::{About, BatchSystem, Environment, node_file};
use crate::hosts::{Allocation, HostList, parse_slots};

#[derive(Debug)]
pub struct Lsf;

impl BatchSystem for Lsf {
    fn about(&self) -> About {
        About {
            name: "lsf",
            title: "LSF",
            host_variables: &["LSB_MCPU_HOSTS", "LSB_DJOB_HOSTFILE", "LSB_HOSTS"],
        }
    }

    fn allocation(&self, variable: &str, value: &str, _: Environment) -> Result<Allocation> {
        if variable == "LSB_DJOB_HOSTFILE" {
            return node_file(value);
        }
        // `a 2 b 1`, or `a a b`.
        let (mut list, mut words) = (HostList::default(), value.split_whitespace());
        while let Some(name) = words.next() {
            let slots = if variable == "LSB_HOSTS" { "1" } else { words.next().unwrap_or_default() };
            parse_slots(slots).and_then(|slots| list.add(name, Some(slots))).map_err(Report::msg)?;
        }
        Ok(Allocation { hosts: list.hosts, ..Allocation::default() })
    }
}
