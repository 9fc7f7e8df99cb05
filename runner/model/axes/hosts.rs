//! Checks that the ranks ran on as many hosts as were planned. The hosts are not an axis, but the
//! evidence lists this check among those of the axes.

use std::collections::BTreeMap;

use super::evidence::{confirmed, contradicted, unchecked};
use super::{Claims, Evidence, Route};
use crate::base::text::units::{abbreviated_list, plural};
use crate::model::Observation;

/// The number of ranks that ran on each host, by the host's name.
pub fn ranks_by_host(observed: &Observation) -> BTreeMap<&str, u32> {
    let mut hosts = BTreeMap::new();
    for rank in &observed.ranks {
        *hosts.entry(rank.host.as_str()).or_default() += 1;
    }
    hosts
}

/// The planned number of ranks on each host that has any, in ascending order.
pub fn planned_counts(claims: &Claims) -> Vec<u32> {
    let mut counts = claims.ranks_by_host.to_vec();
    counts.retain(|&ranks| ranks > 0);
    counts.sort_unstable();
    counts
}

/// Judges whether the ranks ran on the planned number of separate machines.
pub fn check(claims: &Claims, observed: &Observation) -> Evidence {
    let hosts = ranks_by_host(observed);
    let names = abbreviated_list(hosts.keys().map(|name| name.to_string()));
    let planned_hosts = planned_counts(claims).len();
    let hosts_shared_memory = observed
        .traffic
        .iter()
        .any(|traffic| traffic.between_hosts && Route::of(traffic) == Route::SharedMemory);
    if hosts_shared_memory {
        contradicted(format!(
            "{names} are one machine, and their ranks shared memory"
        ))
    } else if planned_hosts == 0 {
        unchecked(names)
    } else if planned_hosts == hosts.len() {
        confirmed(names)
    } else {
        let planned = plural(planned_hosts, "host");
        contradicted(format!("planned for {planned}, but ran on {names}"))
    }
}
