//! Whether the kernel's own calls took the way that the test messages did.

use std::collections::BTreeMap;

use super::check::along;
use super::route::{NONE, Route};
use crate::model::Standing::{Confirmed, Contradicted, Unchecked};
use crate::model::{CATALOG, LOOPBACK, Observation, OperationTraffic, Traffic, TrafficKind};
use crate::settings::evidence::{confirmed, unchecked, unobserved};
use crate::settings::{Claims, Evidence, Transport};
use crate::text::units::size;

/// An operation may leave part of its payload where it is, as a scatter does the root's. A way that
/// counted this share carried it.
const CARRIED: f64 = 0.25;
/// A payload below this may be mistaken for a library's chatter, or wait in its buffer, so it contradicts nothing.
const TELLING: u64 = 1024;

pub fn judge(claims: &Claims, observed: &Observation) -> Evidence {
    if observed.unobserved.contains_key("operations") {
        return unobserved(observed, "operations");
    }
    let doubts = observed
        .operations
        .iter()
        .filter_map(|operation| doubt(claims, observed, operation));
    // Their synchronisation alone may put a small payload's worth on the sockets.
    let is_shown = |operation: &OperationTraffic| {
        operation.payload >= 4 * TELLING && matches!(route_of(operation), Route::Tcp(_))
    };
    let mut within_host = observed
        .operations
        .iter()
        .filter(|operation| !operation.between_hosts);
    let may_bypass = claims.kernel.traffic == TrafficKind::OneSided
        && !matches!(
            claims.settings.transport,
            Transport::Default | Transport::Shm
        )
        && !within_host.all(is_shown);
    let bypass = may_bypass.then(|| {
        unchecked(
            "but within a host, one-sided operations may use shared memory whatever messages do",
        )
    });
    let doubts = bypass
        .into_iter()
        .chain(hierarchical_collectives(claims, observed))
        .chain(doubts);
    doubts
        .max_by_key(|(standing, _)| *standing)
        .unwrap_or_else(|| confirmed(""))
}

/// A collective may take TCP between hosts, and shared memory within each.
fn hierarchical_collectives(claims: &Claims, observed: &Observation) -> Option<Evidence> {
    let first = observed.collectives_off_tcp.first()?;
    let spans_hosts = observed
        .operations
        .iter()
        .any(|operation| operation.between_hosts);
    let times_no_collective = CATALOG
        .iter()
        .any(|plugin| plugin.name != "collective" && plugin.kernels.contains(claims.kernel));
    if !spans_hosts || times_no_collective || claims.settings.transport == Transport::Default {
        return None;
    }
    Some(unchecked(format!(
        "but within a host, collectives such as {first} go through shared memory"
    )))
}

fn total(counts: &BTreeMap<String, u64>) -> f64 {
    counts.values().map(|&bytes| bytes as f64).sum()
}

fn carriers(counts: &BTreeMap<String, u64>) -> Vec<&str> {
    let large = counts
        .iter()
        .filter(|&(_, &bytes)| bytes as f64 >= NONE * total(counts));
    large.map(|(name, _)| name.as_str()).collect()
}

fn route_of(operation: &OperationTraffic) -> Route<'_> {
    let payload = operation.payload.max(1) as f64;
    // What a passive target sends is seen only as it arrives.
    let tcp = total(&operation.written).max(operation.received as f64) / payload;
    if !operation.written.is_empty() && tcp >= CARRIED {
        let mut interfaces = carriers(&operation.written);
        if interfaces.len() > 1 {
            interfaces.retain(|name| *name != LOOPBACK);
        }
        Route::Tcp(interfaces)
    } else if operation.payload >= TELLING && tcp >= NONE {
        Route::PartlyTcp(tcp.min(1.0))
    } else if total(&operation.rdma) >= CARRIED * payload {
        Route::Rdma(carriers(&operation.rdma))
    } else {
        Route::NotTcp
    }
}

/// None if the operation is seen to go the way of the test messages, as far as can be told.
fn doubt(
    claims: &Claims,
    observed: &Observation,
    operation: &OperationTraffic,
) -> Option<Evidence> {
    let test = observed
        .traffic
        .iter()
        .find(|traffic| traffic.between_hosts == operation.between_hosts)?;
    let (route, tested) = (route_of(operation), Route::of(test));
    // A kernel that names no bytes may have only its barriers on the sockets.
    let is_scant = operation.payload == 0
        && operation.size >= TELLING
        && total(&operation.written).max(operation.received as f64)
            < CARRIED * operation.size as f64;
    if is_scant
        && matches!((&route, &tested), (Route::Tcp(_), Route::Tcp(_)))
        && claims.settings.transport != Transport::Default
    {
        return Some(unchecked(format!(
            "but at {}, little of the kernel's own traffic went by TCP",
            size(operation.size)
        )));
    }
    let is_known = |name: &&str, known: &[&str]| *name == LOOPBACK || known.contains(name);
    let at_least = match (&route, &tested) {
        (Route::Tcp(used), Route::Tcp(known)) | (Route::Rdma(used), Route::Rdma(known)) => {
            if used.iter().all(|name| is_known(name, known)) {
                return None;
            }
            Confirmed
        }
        (Route::NotTcp, Route::Rdma(_)) if !operation.rdma.is_empty() => Unchecked,
        (Route::NotTcp, Route::Tcp(_)) => Unchecked,
        (Route::NotTcp, _) | (Route::Rdma(_), Route::NotTcp) => return None,
        _ => Unchecked,
    };
    let way = match (&route, &tested) {
        (Route::NotTcp, Route::Tcp(_)) => "did not go by TCP".to_owned(),
        (Route::NotTcp, _) => "did not cross that device".to_owned(),
        _ => format!("went by {route}"),
    };
    let detail = format!(
        "but at {}, the kernel's own calls {way}",
        size(operation.size)
    );
    if claims.settings.transport == Transport::Default {
        // A kernel that names no bytes may have sent none.
        return (operation.payload > 0 || route != Route::NotTcp).then_some((Confirmed, detail));
    }

    // Another's kernel that can run alone may count bytes that never leave its rank.
    let kernel = claims.kernel;
    let sends =
        kernel.min_ranks > 1 || CATALOG.iter().any(|plugin| plugin.kernels.contains(kernel));
    let by_tcp = |traffic: &Traffic| matches!(Route::of(traffic), Route::Tcp(_));
    let is_plain = operation.payload >= TELLING
        && !matches!(route, Route::PartlyTcp(_))
        && (sends || route != Route::NotTcp)
        // Otherwise the way depends on which ranks the kernel pairs.
        && observed.traffic.iter().all(|traffic| by_tcp(traffic) == by_tcp(test));
    let uncounted = Traffic {
        interfaces: None,
        ..test.clone()
    };
    let standing = along(claims, &uncounted, &route, false).max(at_least);
    Some((
        standing.min(if is_plain { Contradicted } else { Unchecked }),
        detail,
    ))
}
