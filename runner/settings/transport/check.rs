//! Whether the bytes took the way that the label names.

use super::route::{Route, counted_by};
use super::{layer, operation};
use crate::model::Standing::{self, Confirmed, Contradicted, Unchecked};
use crate::model::{LOOPBACK, Observation, Traffic};
use crate::settings::evidence::{confirmed, contradicted, unchecked, unobserved};
use crate::settings::{Claims, Evidence, Transport};

pub fn judge(claims: &Claims, observed: &Observation) -> Evidence {
    if observed.ranks.len() == 1 {
        let detail = "one rank has nobody to send to";
        return if claims.settings.transport == Transport::Default {
            confirmed(detail)
        } else {
            unchecked(detail)
        };
    }
    if observed.traffic.is_empty()
        || observed
            .traffic
            .iter()
            .any(|traffic| Route::of(traffic) == Route::Unknown)
    {
        return unobserved(observed, "traffic");
    }
    let several_hosts = observed.traffic.iter().any(|traffic| traffic.between_hosts);
    let mut standing = Confirmed;
    let mut details = Vec::new();
    for traffic in &observed.traffic {
        let route = Route::of(traffic);
        let place = match (several_hosts, traffic.between_hosts) {
            (false, _) => "",
            (true, false) => " within a host",
            (true, true) => " between hosts",
        };
        details.push(format!("{route}{place}"));
        standing = standing.max(match route {
            Route::SharedMemory if traffic.between_hosts => Contradicted,
            // With several hosts, a label that names a network is about the way between them.
            _ => along(
                claims,
                traffic,
                &route,
                several_hosts && !traffic.between_hosts,
            ),
        });
    }
    let detail = details.join(", ");
    if standing == Contradicted {
        return contradicted(format!("the bytes went by {detail}"));
    }
    let parts = [
        (standing, detail),
        layer::judge(claims, observed),
        operation::judge(claims, observed),
    ];
    let details = Vec::from_iter(
        parts
            .iter()
            .map(|(_, detail)| detail.as_str())
            .filter(|detail| !detail.is_empty()),
    );
    (
        parts
            .iter()
            .fold(Confirmed, |worst, (standing, _)| worst.max(*standing)),
        details.join("; "),
    )
}

/// Whether one route fits the label. `aside` is traffic within the hosts of a launch that has several.
pub(super) fn along(claims: &Claims, traffic: &Traffic, route: &Route, aside: bool) -> Standing {
    let is_infiniband = |name: &str| {
        claims
            .hosts
            .iter()
            .flat_map(|host| &host.interfaces)
            .any(|known| known.name == name && known.infiniband)
    };
    match &claims.settings.transport {
        Transport::Default if *route == Route::NotTcp => Unchecked,
        Transport::Default | Transport::Ucx(None) | Transport::Ofi(None) => Confirmed,
        Transport::Shm if traffic.between_hosts => Contradicted,
        Transport::Shm => by_memory(route),
        Transport::Tcp(None) => by_tcp(route),
        Transport::Tcp(_) | Transport::Ipoib(_) if aside => by_tcp(route),
        // Open MPI also takes a subnet.
        Transport::Tcp(Some(names)) | Transport::Ipoib(Some(names)) if names.contains('/') => {
            by_tcp(route).max(Unchecked)
        }
        Transport::Tcp(Some(names)) | Transport::Ipoib(Some(names)) => {
            by_interface(traffic, route, |name| {
                names.split(',').any(|named| named == name)
            })
        }
        Transport::Ipoib(None) if claims.hosts.is_empty() => by_tcp(route).max(Unchecked),
        Transport::Ipoib(None) => by_interface(traffic, route, is_infiniband),
        Transport::Verbs(_) if aside => Confirmed,
        Transport::Verbs(device) => by_rdma(traffic, route, device.as_deref()),
        Transport::Ucx(Some(names)) | Transport::Ofi(Some(names)) => {
            by_any_of(names, traffic, route, aside)
        }
    }
}

fn by_memory(route: &Route) -> Standing {
    match route {
        Route::SharedMemory => Confirmed,
        Route::Tcp(_) | Route::PartlyTcp(_) => Contradicted,
        // A device's counters may have risen for another program.
        Route::Rdma(_) | Route::NotTcp | Route::Unknown => Unchecked,
    }
}

fn by_tcp(route: &Route) -> Standing {
    if matches!(route, Route::Tcp(_)) {
        Confirmed
    } else {
        Contradicted
    }
}

/// A socket's address and an interface's counter can each mislead: routing may ignore the address,
/// and some drivers count late. So they must not disagree.
fn by_interface(traffic: &Traffic, route: &Route, chosen: impl Fn(&str) -> bool) -> Standing {
    let Route::Tcp(interfaces) = route else {
        return Contradicted;
    };
    let addressed = interfaces.iter().all(|name| chosen(name));
    let counted = counted_by(traffic, &chosen);
    let counted_elsewhere = counted_by(traffic, |name| !chosen(name) && name != LOOPBACK);
    match (addressed, counted) {
        (true, true) => Confirmed,
        (true, false) if !counted_elsewhere => Confirmed,
        (false, _) if route.is_loopback() => Contradicted,
        (false, false) => Contradicted,
        _ => Unchecked,
    }
}

fn by_rdma(traffic: &Traffic, route: &Route, device: Option<&str>) -> Standing {
    // A device may be named with its port.
    let device = device.and_then(|device| device.split(':').next());
    match route {
        Route::Rdma(devices) if device.is_none_or(|device| devices.contains(&device)) => Confirmed,
        Route::Tcp(_) => Contradicted,
        _ if !traffic.device_open => Contradicted,
        // Some devices count late or not at all.
        _ => Unchecked,
    }
}

/// UCX's transports or libfabric's provider. The library may use any that is listed.
fn by_any_of(names: &str, traffic: &Traffic, route: &Route, aside: bool) -> Standing {
    let by_device = |kind: &str| match route {
        Route::Rdma(devices) if !devices.iter().all(|device| device.starts_with(kind)) => Unchecked,
        _ => by_rdma(traffic, route, None),
    };
    let by = |name: &str| match name.split([';', '_']).next().unwrap_or(name) {
        "self" | "cuda" | "rocm" | "gdr" | "ze" => None,
        "tcp" | "sockets" | "net" => Some(by_tcp(route)),
        "sm" | "sm2" | "shm" | "mm" | "posix" | "sysv" | "cma" | "knem" | "xpmem" => {
            Some(by_memory(route))
        }
        "ib" | "rc" | "ud" | "dc" | "srd" | "verbs" | "efa" | "efa-direct" => {
            Some(by_rdma(traffic, route, None))
        }
        "cxi" => Some(by_device("cxi")),
        "psm2" | "opx" => Some(by_device("hfi")),
        // These two choose among shared memory, RDMA and TCP by themselves.
        "psm3" | "mlx" => Some(if *route == Route::NotTcp {
            Unchecked
        } else {
            Confirmed
        }),
        _ => Some(Unchecked),
    };
    if names.starts_with('^') {
        return Unchecked;
    }
    match names.split(',').filter_map(by).min().unwrap_or(Unchecked) {
        // Libraries and providers keep shared memory of their own for the ranks of one host.
        _ if aside && *route == Route::SharedMemory => Confirmed,
        standing => standing,
    }
}
