//! Judges whether the kernel's own calls took the route that the test messages did.
//!
//! An MPI may send collectives or one-sided operations by another route than plain messages. So the
//! ranks also count the bytes of one iteration of the kernel at each size: an "operation".

use std::collections::BTreeMap;

use super::check::{TrafficRole, judge_route};
use super::layer::{Layer, Layers};
use super::rdma;
use super::route::{NOISE_SHARE, Route, hides_collectives, paths_of_queue_pairs};
use crate::base::machine::{LOOPBACK, RdmaPath, RdmaService};
use crate::base::text::units::size;
use crate::model::Standing::{Confirmed, Unchecked};
use crate::model::axes::evidence::{confirmed, unchecked, unobserved, worst};
use crate::model::axes::{Claims, Evidence, Transport};
use crate::model::{CATALOG, Observation, OperationTraffic, Traffic, TrafficKind};

/// A route that counted this share of an operation's payload carried the operation. The share is
/// low because an operation may leave part of its payload in place, as a scatter does with the root's block.
const MIN_CARRIED_SHARE: f64 = 0.25;
/// A payload of fewer bytes contradicts nothing. It may be mistaken for a library's own messages,
/// or wait in the library's buffer.
const MIN_CONCLUSIVE_PAYLOAD: u64 = 1024;
/// Only a payload of this many bytes shows that one-sided operations used TCP. Their
/// synchronisation alone may put a smaller payload's worth on the sockets.
const MIN_ONE_SIDED_PAYLOAD: u64 = 4 * MIN_CONCLUSIVE_PAYLOAD;

/// Judges the routes of the kernel's operations. The detail is empty if there is nothing to add to
/// the evidence of the test messages.
pub fn judge(claims: &Claims, observed: &Observation) -> Evidence {
    if observed.unobserved.contains_key("operations") {
        return unobserved(observed, "operations");
    }
    let mut evidence = Vec::new();
    evidence.extend(one_sided_bypass(claims, observed));
    evidence.extend(hierarchical_collectives(claims, observed));
    for operation in &observed.operations {
        evidence.extend(judge_operation(claims, observed, operation));
    }
    worst(evidence).unwrap_or_else(|| confirmed(""))
}

/// Leaves the label unchecked if one-sided operations within a host may have used shared memory in
/// place of the network that the label names.
fn one_sided_bypass(claims: &Claims, observed: &Observation) -> Option<Evidence> {
    let names_network = !matches!(
        claims.settings.transport,
        Transport::Default | Transport::Shm
    );
    if claims.kernel.traffic != TrafficKind::OneSided || !names_network {
        return None;
    }
    for operation in &observed.operations {
        if operation.between_hosts {
            continue;
        }
        let clearly_used_tcp = operation.payload >= MIN_ONE_SIDED_PAYLOAD
            && matches!(tcp_route_of(operation), Some(Route::Tcp(_)));
        if !clearly_used_tcp {
            return Some(unchecked(
                "but within a host, one-sided operations may use shared memory whatever messages do",
            ));
        }
    }
    None
}

/// Leaves the label unchecked if a collective may have taken the network between hosts, and shared
/// memory within each.
fn hierarchical_collectives(claims: &Claims, observed: &Observation) -> Option<Evidence> {
    let spans_hosts = observed
        .operations
        .iter()
        .any(|operation| operation.between_hosts);
    let is_default = claims.settings.transport == Transport::Default;
    if !spans_hosts || times_no_collective(claims) || is_default {
        return None;
    }
    if let Some(first) = observed.collectives_off_network.first() {
        return Some(unchecked(format!(
            "but within a host, collectives such as {first} go through shared memory"
        )));
    }
    if observed.traffic.iter().any(hides_collectives) {
        return Some(unchecked(
            "but within a host, collectives may go through shared memory unseen",
        ));
    }
    None
}

/// Whether the kernel is known to time no collective. A third party's kernel may time anything.
fn times_no_collective(claims: &Claims) -> bool {
    CATALOG
        .iter()
        .any(|plugin| plugin.name != "collective" && plugin.kernels.contains(claims.kernel))
}

/// Whether the kernel's bytes cannot take shared memory where the test messages took RDMA, at any size.
///
/// Within a host, a library may have shared memory for its collectives alone. UCX may also have it for
/// short messages alone, which only its lanes would show.
fn cannot_take_shared_memory(claims: &Claims, observed: &Observation, test: &Traffic) -> bool {
    if test.between_hosts {
        return true;
    }
    let may_use_ucx = match &observed.layers {
        Some(layers) => Layers(layers).has_loaded(Layer::Ucx),
        None => true,
    };
    let lanes_are_known = test.devices.sent_on_lanes >= test.sent;
    times_no_collective(claims) && (lanes_are_known || !may_use_ucx)
}

/// Judges one operation against the test messages. Returns `None` if it took their route, as far as
/// can be told.
fn judge_operation(
    claims: &Claims,
    observed: &Observation,
    operation: &OperationTraffic,
) -> Option<Evidence> {
    let test = observed
        .traffic
        .iter()
        .find(|traffic| traffic.between_hosts == operation.between_hosts)?;
    let may_infer = cannot_take_shared_memory(claims, observed, test);
    let route = route_of(operation, test, may_infer);
    let test_route = Route::of(test);
    let is_default = claims.settings.transport == Transport::Default;
    let both_tcp = matches!((&route, &test_route), (Route::Tcp(_), Route::Tcp(_)));
    if both_tcp && !is_default && may_be_only_barriers(operation) {
        return Some(unchecked(format!(
            "but at {}, little of the kernel's own traffic went by TCP",
            size(operation.size)
        )));
    }

    // Where the routes differ, the label can stand no better than this.
    let best_standing = match (&route, &test_route) {
        (Route::Rdma(used), Route::Rdma(tested)) => {
            if used.iter().all(|path| tested.contains(path)) {
                return None;
            }
            Confirmed
        }
        (Route::Tcp(used), Route::Tcp(tested)) => {
            if used
                .iter()
                .all(|name| *name == LOOPBACK || tested.contains(name))
            {
                return None;
            }
            Confirmed
        }
        (Route::NotTcp, Route::Tcp(_) | Route::Rdma(_)) => Unchecked,
        (Route::NotTcp, _) | (Route::Rdma(_), Route::NotTcp) => return None,
        _ => Unchecked,
    };
    let detail = describe_difference(operation, &route, &test_route);
    if is_default {
        // A kernel that states no payload may have sent nothing.
        if operation.payload == 0 && route == Route::NotTcp {
            return None;
        }
        return Some(confirmed(detail));
    }

    // The interfaces' counts are those of the test messages, and say nothing about the operation.
    let without_interfaces = Traffic {
        interfaces: None,
        ..test.clone()
    };
    let mut standing =
        judge_route(claims, &without_interfaces, &route, TrafficRole::Main).max(best_standing);
    if !can_contradict(claims, observed, operation, &route, test) {
        standing = standing.min(Unchecked);
    }
    Some(Evidence { standing, detail })
}

/// Whether a kernel that states no payload put so little on the sockets that it may have been only
/// its barriers.
fn may_be_only_barriers(operation: &OperationTraffic) -> bool {
    operation.payload == 0
        && operation.size >= MIN_CONCLUSIVE_PAYLOAD
        && tcp_bytes(operation) < MIN_CARRIED_SHARE * operation.size as f64
}

/// Says how the route of an operation differed from that of the test messages.
fn describe_difference(operation: &OperationTraffic, route: &Route, test_route: &Route) -> String {
    let difference = match (route, test_route) {
        (Route::NotTcp, Route::Tcp(_)) => "did not go by TCP".to_owned(),
        (Route::NotTcp, Route::Rdma(_)) => "were not seen to go by RDMA".to_owned(),
        _ => format!("went by {route}"),
    };
    format!(
        "but at {}, the kernel's own calls {difference}",
        size(operation.size)
    )
}

/// Whether the route of an operation is certain enough to contradict the label.
fn can_contradict(
    claims: &Claims,
    observed: &Observation,
    operation: &OperationTraffic,
    route: &Route,
    test: &Traffic,
) -> bool {
    if operation.payload < MIN_CONCLUSIVE_PAYLOAD || matches!(route, Route::PartlyTcp(_)) {
        return false;
    }
    if may_be_only_housekeeping(route, &Route::of(test)) {
        return false;
    }
    // A third party's kernel that can run on one rank may count bytes that never leave the rank.
    let kernel = claims.kernel;
    let surely_sends =
        kernel.min_ranks > 1 || CATALOG.iter().any(|plugin| plugin.kernels.contains(kernel));
    if !surely_sends && *route == Route::NotTcp {
        return false;
    }
    // If only some test messages took TCP, the route depends on which ranks the kernel pairs.
    let took_tcp = |traffic: &Traffic| matches!(Route::of(traffic), Route::Tcp(_));
    observed
        .traffic
        .iter()
        .all(|traffic| took_tcp(traffic) == took_tcp(test))
}

/// Whether an operation showed datagrams where the test messages took another service of RDMA.
///
/// UCX sets connections up and acknowledges that by datagrams, at times of its own. Where the card
/// hides the connections, one such packet looks like the whole of a small operation.
fn may_be_only_housekeeping(route: &Route, test_route: &Route) -> bool {
    let (Route::Rdma(used), Route::Rdma(tested)) = (route, test_route) else {
        return false;
    };
    let has_datagrams = |path: &RdmaPath| path.service == Some(RdmaService::Ud);
    used.iter().all(has_datagrams) && !tested.iter().any(has_datagrams)
}

/// The route of an operation, as its counters show it. If they show nothing and `may_infer` is set,
/// it is taken to be the RDMA route of the test messages.
fn route_of<'a>(operation: &'a OperationTraffic, test: &'a Traffic, may_infer: bool) -> Route<'a> {
    if let Some(route) = tcp_route_of(operation) {
        return route;
    }
    let test_route = Route::of(test);
    let needed = MIN_CARRIED_SHARE * operation.payload as f64;
    if let Some(paths) = rdma::by_queue_pairs(&operation.devices, needed) {
        let route = Route::Rdma(paths);
        if may_infer || !may_be_only_housekeeping(&route, &test_route) {
            return route;
        }
    }
    let Route::Rdma(tested) = test_route else {
        return Route::NotTcp;
    };
    // Queue pairs that showed the test messages would have shown the operation too.
    if paths_of_queue_pairs(test).is_some() && !operation.devices.unlisted_queue_pairs {
        return Route::NotTcp;
    }
    // Only the devices' counters are left. They are read only for a large operation, and vouch for it
    // only if they were quiet at rest.
    if rdma::counted_less(&operation.devices, &tested, needed) {
        return Route::NotTcp;
    }
    let was_counted = rdma::were_read(&operation.devices, &tested)
        && rdma::were_quiet_at_rest(&test.devices, test.sent as f64);
    if was_counted || may_infer {
        Route::Rdma(tested)
    } else {
        Route::NotTcp
    }
}

/// The route of an operation of which TCP carried all or a part.
fn tcp_route_of(operation: &OperationTraffic) -> Option<Route<'_>> {
    let payload = operation.payload.max(1) as f64;
    let tcp_share = tcp_bytes(operation) / payload;
    if !operation.written.is_empty() && tcp_share >= MIN_CARRIED_SHARE {
        let mut interfaces = carriers(&operation.written);
        if interfaces.len() > 1 {
            interfaces.retain(|name| *name != LOOPBACK);
        }
        Some(Route::Tcp(interfaces))
    } else if operation.payload >= MIN_CONCLUSIVE_PAYLOAD && tcp_share >= NOISE_SHARE {
        Some(Route::PartlyTcp(tcp_share.min(1.0)))
    } else {
        None
    }
}

/// The bytes that an operation moved over TCP. Received bytes count too, because what a passive
/// target sends is seen only as it arrives.
fn tcp_bytes(operation: &OperationTraffic) -> f64 {
    total(&operation.written).max(operation.received as f64)
}

fn total(counts: &BTreeMap<String, u64>) -> f64 {
    counts.values().map(|&bytes| bytes as f64).sum()
}

/// The names of the interfaces whose part of the counted bytes is more than noise.
fn carriers(counts: &BTreeMap<String, u64>) -> Vec<&str> {
    let min_bytes = NOISE_SHARE * total(counts);
    counts
        .iter()
        .filter(|&(_, &bytes)| bytes as f64 >= min_bytes)
        .map(|(name, _)| name.as_str())
        .collect()
}
