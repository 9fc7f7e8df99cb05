//! Whether the bytes took the way that the label names.

use super::route::{Route, counted_by};
use crate::model::Standing::{self, Confirmed, Contradicted, Unchecked};
use crate::model::{Family, LOOPBACK, Observation, Traffic};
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
        || observed.traffic.iter().any(|traffic| Route::of(traffic) == Route::Unknown)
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
            _ => along(claims, traffic, &route, several_hosts && !traffic.between_hosts),
        });
    }
    let within_host = observed.traffic.iter().any(|traffic| !traffic.between_hosts);
    if claims.one_sided
        && within_host
        && !matches!(claims.settings.transport, Transport::Default | Transport::Shm)
    {
        details.push(
            "but within a host, one-sided operations may use shared memory whatever messages do".to_owned(),
        );
        standing = standing.max(Unchecked);
    }
    let detail = details.join(", ");
    match (layer(claims, observed), standing) {
        ((Contradicted, why), _) => contradicted(format!("{detail}; {why}")),
        (_, Contradicted) => contradicted(format!("the bytes went by {detail}")),
        ((_, why), _) if why.is_empty() => (standing, detail),
        ((layer, why), _) => (standing.max(layer), format!("{detail}; {why}")),
    }
}

/// Whether one route fits the label. `aside` is traffic within the hosts of a launch that has several.
fn along(claims: &Claims, traffic: &Traffic, route: &Route, aside: bool) -> Standing {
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
            by_interface(traffic, route, |name| names.split(',').any(|named| named == name))
        }
        Transport::Ipoib(None) if claims.hosts.is_empty() => by_tcp(route).max(Unchecked),
        Transport::Ipoib(None) => by_interface(traffic, route, is_infiniband),
        Transport::Verbs(_) if aside => Confirmed,
        Transport::Verbs(device) => by_rdma(traffic, route, device.as_deref()),
        Transport::Ucx(Some(names)) | Transport::Ofi(Some(names)) => by_any_of(names, traffic, route, aside),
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
    if matches!(route, Route::Tcp(_)) { Confirmed } else { Contradicted }
}

/// A socket's address and an interface's counter can each mislead: routing may ignore the address,
/// and some drivers count late. So they must not disagree.
fn by_interface(traffic: &Traffic, route: &Route, chosen: impl Fn(&str) -> bool) -> Standing {
    let Route::Tcp(interfaces) = route else { return Contradicted };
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
    let by = |name: &str| match name.split([';', '_']).next().unwrap_or(name) {
        "self" => None,
        "tcp" | "sockets" | "net" => Some(by_tcp(route)),
        "sm" | "shm" | "mm" | "posix" | "sysv" | "cma" | "knem" | "xpmem" => Some(by_memory(route)),
        "ib" | "rc" | "ud" | "dc" | "verbs" => Some(by_rdma(traffic, route, None)),
        _ => Some(Unchecked),
    };
    if names.starts_with('^') {
        return Unchecked;
    }
    match names.split(',').filter_map(by).min().unwrap_or(Unchecked) {
        // MPICH keeps its own shared memory beside the layer.
        Contradicted if aside && *route == Route::SharedMemory => Unchecked,
        standing => standing,
    }
}

/// Counted bytes show the medium, but not the library that drove it.
fn layer(claims: &Claims, observed: &Observation) -> Evidence {
    let (layer, name, component) = match &claims.settings.transport {
        Transport::Ucx(_) => ("ucx", "UCX", "pml_ucx"),
        Transport::Ofi(_) => ("ofi", "libfabric", "mtl_ofi"),
        _ => return confirmed(""),
    };
    let Some(layers) = &observed.layers else { return unobserved(observed, "layers") };
    let has = |wanted: &str| layers.iter().any(|layer| layer == wanted);
    // Open MPI unloads the components that it did not choose, where they are separate files.
    let chosen: Vec<&str> =
        layers.iter().map(String::as_str).filter(|layer| layer.starts_with("pml_")).collect();
    let by_network =
        observed.traffic.iter().any(|traffic| matches!(Route::of(traffic), Route::Tcp(_) | Route::Rdma(_)));
    if !has(layer) {
        contradicted(format!("{name} was not loaded"))
    } else if chosen.len() == 1 && has(component) {
        confirmed(format!("Open MPI chose {component}"))
    } else if chosen.len() == 1 {
        contradicted(format!("Open MPI chose {}, not {component}", chosen[0]))
    } else if claims.library.family == Family::Mpich && by_network && !(has("ucx") && has("ofi")) {
        confirmed(format!("{name} is the only network layer loaded"))
    } else {
        unchecked(format!("{name} was loaded, but nothing shows that it carried the bytes"))
    }
}
