//! Judges whether the bytes took the route that the `transport` label names.
//!
//! The route of the test messages is judged here. The verdict also takes in the evidence of `layer`
//! and `lanes` about UCX and libfabric, and that of `operation` about the kernel's own calls.

use super::route::{Route, counted_by};
use super::{lanes, layer, operation, rdma};
use crate::base::machine::{LOOPBACK, RdmaPath, RdmaService};
use crate::model::Standing::{self, Confirmed, Contradicted, Unchecked};
use crate::model::axes::evidence::{confirmed, contradicted, unchecked, unobserved};
use crate::model::axes::{Claims, Evidence, Transport};
use crate::model::{Observation, Traffic};

/// How closely some traffic must keep to the label.
#[derive(Clone, Copy, PartialEq)]
pub(super) enum TrafficRole {
    /// The traffic that the label is about.
    Main,
    /// The traffic within the hosts of a launch that has several. It is judged more leniently,
    /// because there a label that names a network is about the route between the hosts. That does not
    /// hold if the ranks that the kernel timed were all on one host.
    Side,
}

/// Judges the `transport` label of one launch.
pub fn judge(claims: &Claims, observed: &Observation) -> Evidence {
    if observed.ranks.len() == 1 {
        let detail = "one rank has nobody to send to";
        return if claims.settings.transport == Transport::Default {
            confirmed(detail)
        } else {
            unchecked(detail)
        };
    }
    let has_unknown_route = observed
        .traffic
        .iter()
        .any(|traffic| Route::of(traffic) == Route::Unknown);
    if observed.traffic.is_empty() || has_unknown_route {
        return unobserved(observed, "traffic");
    }
    let routes = judge_test_messages(claims, observed);
    if routes.standing == Contradicted {
        return contradicted(format!("the bytes went by {}", routes.detail));
    }
    let parts = [
        routes,
        layer::judge(claims, observed),
        lanes::judge(claims, observed),
        operation::judge(claims, observed),
    ];
    let mut worst = Confirmed;
    let mut details = Vec::new();
    for Evidence { standing, detail } in parts {
        worst = worst.max(standing);
        if !detail.is_empty() {
            details.push(detail);
        }
    }
    Evidence {
        standing: worst,
        detail: details.join("; "),
    }
}

/// Judges the routes of the test messages, within hosts and between them. The detail lists them.
fn judge_test_messages(claims: &Claims, observed: &Observation) -> Evidence {
    let several_hosts = observed.traffic.iter().any(|traffic| traffic.between_hosts);
    let mut worst = Confirmed;
    let mut details = Vec::new();
    for traffic in &observed.traffic {
        let route = Route::of(traffic);
        let place = if traffic.between_hosts {
            " between hosts"
        } else if several_hosts {
            " within a host"
        } else {
            ""
        };
        let standing = if route == Route::SharedMemory && traffic.between_hosts {
            Contradicted
        } else {
            judge_route(claims, traffic, &route, role_of(traffic, observed))
        };
        let reason = reason_for(standing, &claims.settings.transport, traffic, &route);
        details.push(format!("{route}{place}{reason}"));
        worst = worst.max(standing);
    }
    Evidence {
        standing: worst,
        detail: details.join(", "),
    }
}

/// Words that follow a route's name, if that name alone does not explain its standing.
fn reason_for(
    standing: Standing,
    transport: &Transport,
    traffic: &Traffic,
    route: &Route,
) -> &'static str {
    let names_interface = matches!(transport, Transport::Tcp(_) | Transport::Ipoib(_));
    let has_device = !traffic.devices.open_devices.is_empty();
    match (standing, route) {
        (Unchecked, Route::Tcp(_)) if names_subnet(transport) => ", but a subnet cannot be checked",
        (Unchecked, Route::Tcp(_)) if names_interface => {
            " by the sockets' addresses, but the interfaces' counters do not bear that out"
        }
        (Contradicted, Route::NotTcp) if !names_interface && !has_device => {
            ", and no rank had an RDMA device open"
        }
        _ => "",
    }
}

/// Whether the transport names a subnet in place of interfaces, which Open MPI allows.
pub(super) fn names_subnet(transport: &Transport) -> bool {
    match transport {
        Transport::Tcp(Some(names)) | Transport::Ipoib(Some(names)) => names.contains('/'),
        _ => false,
    }
}

/// The role that one set of test messages has in the launch.
pub(super) fn role_of(traffic: &Traffic, observed: &Observation) -> TrafficRole {
    let several_hosts = observed.traffic.iter().any(|other| other.between_hosts);
    let mut operations = observed.operations.iter();
    let measured_within_host = operations.any(|operation| !operation.between_hosts);
    if several_hosts && !traffic.between_hosts && !measured_within_host {
        TrafficRole::Side
    } else {
        TrafficRole::Main
    }
}

/// Judges whether one route fits the label.
pub(super) fn judge_route(
    claims: &Claims,
    traffic: &Traffic,
    route: &Route,
    role: TrafficRole,
) -> Standing {
    match &claims.settings.transport {
        Transport::Default if *route == Route::NotTcp => Unchecked,
        Transport::Default | Transport::Ucx(None) | Transport::Ofi(None) => Confirmed,
        Transport::Shm if traffic.between_hosts => Contradicted,
        Transport::Shm => by_memory(route),
        Transport::Tcp(None) => by_tcp(route),
        Transport::Tcp(_) | Transport::Ipoib(_) if role == TrafficRole::Side => by_tcp(route),
        transport if names_subnet(transport) => by_tcp(route).max(Unchecked),
        Transport::Tcp(Some(names)) | Transport::Ipoib(Some(names)) => {
            by_interface(traffic, route, |name| {
                names.split(',').any(|named| named == name)
            })
        }
        Transport::Ipoib(None) if claims.hosts.is_empty() => by_tcp(route).max(Unchecked),
        Transport::Ipoib(None) => by_interface(traffic, route, |name| is_infiniband(claims, name)),
        Transport::Verbs(_) if role == TrafficRole::Side => Confirmed,
        Transport::Verbs(None) => by_rdma(traffic, route, |_| true),
        Transport::Verbs(Some(ports)) => by_ports(claims, ports, traffic, route),
        Transport::Ucx(Some(names)) | Transport::Ofi(Some(names)) => {
            by_any_of(names, traffic, route, role)
        }
    }
}

/// Whether an interface of this name is an InfiniBand interface on any host.
fn is_infiniband(claims: &Claims, name: &str) -> bool {
    let mut interfaces = claims.hosts.iter().flat_map(|host| &host.interfaces);
    interfaces.any(|interface| interface.name == name && interface.infiniband)
}

/// Judges the claim that the bytes went by shared memory.
fn by_memory(route: &Route) -> Standing {
    match route {
        Route::SharedMemory => Confirmed,
        Route::Tcp(_) | Route::PartlyTcp(_) | Route::Rdma(_) => Contradicted,
        Route::NotTcp | Route::Unknown => Unchecked,
    }
}

/// Judges the claim that the bytes went by TCP, on any interface.
fn by_tcp(route: &Route) -> Standing {
    if matches!(route, Route::Tcp(_)) {
        Confirmed
    } else {
        Contradicted
    }
}

/// Judges the claim that the bytes went by TCP on the chosen interfaces.
///
/// A socket's address and an interface's counter can each mislead: routing may ignore the address,
/// and some drivers count late. So they must not disagree.
fn by_interface(traffic: &Traffic, route: &Route, is_chosen: impl Fn(&str) -> bool) -> Standing {
    let Route::Tcp(interfaces) = route else {
        return Contradicted;
    };
    let addressed = interfaces.iter().all(|name| is_chosen(name));
    let counted = counted_by(traffic, &is_chosen);
    let counted_elsewhere = counted_by(traffic, |name| !is_chosen(name) && name != LOOPBACK);
    match (addressed, counted) {
        (true, true) => Confirmed,
        (true, false) if !counted_elsewhere => Confirmed,
        (false, _) if route.is_loopback() => Contradicted,
        (false, false) => Contradicted,
        _ => Unchecked,
    }
}

/// Judges the claim that the bytes went by RDMA, and only by paths that `is_allowed` accepts.
fn by_rdma(traffic: &Traffic, route: &Route, is_allowed: impl Fn(&RdmaPath) -> bool) -> Standing {
    match route {
        Route::Rdma(paths) if paths.iter().all(is_allowed) => Confirmed,
        Route::Rdma(_) | Route::Tcp(_) => Contradicted,
        _ if traffic.devices.open_devices.is_empty() => Contradicted,
        // Quiet counters alone prove nothing, since a card may not count what it sends to itself.
        Route::SharedMemory if traffic.devices.sent_on_lanes > 0 => Contradicted,
        Route::SharedMemory if rdma::queue_pairs_would_show_packets(&traffic.devices) => {
            Contradicted
        }
        _ => Unchecked,
    }
}

/// Judges the claim that the bytes went by the devices or ports in a list like `mlx5_0,mlx5_1:2`.
fn by_ports(claims: &Claims, ports: &str, traffic: &Traffic, route: &Route) -> Standing {
    let standing = by_rdma(traffic, route, |path| is_among(path, ports));
    let Route::Rdma(paths) = route else {
        return standing;
    };
    // A device's counters do not tell its ports apart.
    let may_be_another_port = |path: &RdmaPath| {
        let allows_any_port = ports.split(',').any(|named| named == path.device);
        path.port.is_none() && !allows_any_port && has_several_active_ports(claims, &path.device)
    };
    if paths.iter().any(may_be_another_port) {
        return standing.max(Unchecked);
    }
    standing
}

/// Whether a device of this name has more than one active port on any host.
fn has_several_active_ports(claims: &Claims, name: &str) -> bool {
    let mut devices = claims.hosts.iter().flat_map(|host| &host.verbs_devices);
    devices.any(|device| {
        let active_ports = device.ports.iter().filter(|port| port.is_active());
        device.name == name && active_ports.count() > 1
    })
}

/// Whether a path is through one of the devices or ports in a list like `mlx5_0,mlx5_1:2`.
fn is_among(path: &RdmaPath, ports: &str) -> bool {
    ports.split(',').any(|named| match named.split_once(':') {
        Some((device, port)) => {
            device == path.device && path.port.is_none_or(|used| port == used.to_string())
        }
        None => named == path.device,
    })
}

/// Judges the claim that the bytes went by a list of UCX transports or libfabric providers. The
/// library may use any that is listed, so the best standing counts.
fn by_any_of(names: &str, traffic: &Traffic, route: &Route, role: TrafficRole) -> Standing {
    // A list that starts with a caret only says what is excluded.
    if names.starts_with('^') {
        return Unchecked;
    }
    // Libraries and providers keep shared memory of their own for the ranks of one host.
    if role == TrafficRole::Side && *route == Route::SharedMemory {
        return Confirmed;
    }
    // Each path may be allowed by another name.
    if let Route::Rdma(paths) = route
        && paths.len() > 1
    {
        let judge_path = |path: &RdmaPath| {
            let alone = Route::Rdma(vec![path.clone()]);
            by_any_of(names, traffic, &alone, role)
        };
        return paths.iter().map(judge_path).max().unwrap_or(Unchecked);
    }
    let standings = names
        .split(',')
        .filter_map(|name| by_provider(name, traffic, route));
    standings.min().unwrap_or(Unchecked)
}

/// Judges the claim that the bytes went by one UCX transport or libfabric provider. Returns `None`
/// for those that only serve a rank itself or a GPU, since they say nothing about the route.
fn by_provider(name: &str, traffic: &Traffic, route: &Route) -> Option<Standing> {
    if name == "self" || layer::serves_gpu(name) {
        return None;
    }
    let base_name = name.split([';', '_']).next().unwrap_or(name);
    let standing = match base_name {
        "tcp" | "sockets" | "net" => by_tcp(route),
        kind if layer::uses_shared_memory(kind) => by_memory(route),
        "rc" => by_service(RdmaService::Rc, traffic, route),
        "ud" => by_service(RdmaService::Ud, traffic, route),
        "dc" => by_service(RdmaService::Dc, traffic, route),
        "ib" | "srd" | "verbs" | "efa" | "efa-direct" => by_rdma(traffic, route, |_| true),
        "cxi" => by_device_kind("cxi", traffic, route),
        "psm2" | "opx" => by_device_kind("hfi", traffic, route),
        // These two choose among shared memory, RDMA and TCP by themselves.
        "psm3" | "mlx" if *route != Route::NotTcp => Confirmed,
        _ => Unchecked,
    };
    Some(standing)
}

/// Judges the claim that the bytes went by one service of RDMA. Where a path's service is unknown,
/// `layer` still checks that UCX was allowed no other.
fn by_service(service: RdmaService, traffic: &Traffic, route: &Route) -> Standing {
    by_rdma(traffic, route, |path| {
        path.service.is_none_or(|used| used == service)
    })
}

/// Judges the claim that the bytes went by RDMA, on devices whose names start with `prefix`.
fn by_device_kind(prefix: &str, traffic: &Traffic, route: &Route) -> Standing {
    let standing = by_rdma(traffic, route, |path| path.device.starts_with(prefix));
    // These devices have no queue pairs to show, and a site may have renamed them.
    let may_have_used_device = !traffic.devices.open_devices.is_empty();
    if may_have_used_device && !matches!(route, Route::Tcp(_)) {
        return standing.min(Unchecked);
    }
    standing
}
