//! Whether the ranks ran on as many hosts as were planned.

use std::collections::BTreeMap;

use super::evidence::{confirmed, contradicted, unchecked};
use super::{Claims, Evidence, Route};
use crate::model::Observation;
use crate::text::units::{plural, some_of};

pub fn ranks_by_host(observed: &Observation) -> BTreeMap<&str, u32> {
    let mut hosts = BTreeMap::new();
    for rank in &observed.ranks {
        *hosts.entry(rank.host.as_str()).or_default() += 1;
    }
    hosts
}

pub fn planned(claims: &Claims) -> Vec<u32> {
    let mut planned: Vec<u32> = claims
        .ranks_on_hosts
        .iter()
        .copied()
        .filter(|&ranks| ranks > 0)
        .collect();
    planned.sort_unstable();
    planned
}

pub fn check(claims: &Claims, observed: &Observation) -> Evidence {
    let hosts = ranks_by_host(observed);
    let names = some_of(hosts.keys().map(|name| name.to_string()));
    let planned = planned(claims).len();
    if observed
        .traffic
        .iter()
        .any(|traffic| traffic.between_hosts && Route::of(traffic) == Route::SharedMemory)
    {
        contradicted(format!(
            "{names} are one machine, and their ranks shared memory"
        ))
    } else if planned == 0 {
        unchecked(names)
    } else if planned == hosts.len() {
        confirmed(names)
    } else {
        contradicted(format!(
            "planned for {}, but ran on {names}",
            plural(planned, "host")
        ))
    }
}
