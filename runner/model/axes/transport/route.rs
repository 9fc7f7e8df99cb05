//! Infers the route of the test messages from what sockets, interfaces, RDMA devices and UCX showed.
//! The other modules of `transport` compare that route with the cell's label.

use std::collections::BTreeMap;
use std::fmt;

use itertools::Itertools;

use super::{layer, rdma};
use crate::base::machine::{LOOPBACK, RdmaPath, RdmaService};
use crate::model::{Lane, Traffic};

/// A counter with this share of the bytes sent carried them all. Headers only add to a count.
const MIN_FULL_SHARE: f64 = 0.9;
/// A counter with less than this share saw only other traffic.
pub(super) const NOISE_SHARE: f64 = 0.05;

/// What carried the bytes that the ranks sent.
#[derive(Debug, Clone, PartialEq)]
pub enum Route<'a> {
    SharedMemory,
    /// TCP, with the interfaces of the sockets.
    Tcp(Vec<&'a str>),
    /// TCP carried this share, and something else the rest.
    PartlyTcp(f64),
    /// RDMA, with the paths that carried the bytes.
    Rdma(Vec<RdmaPath>),
    /// The ranks' TCP sockets did not carry the bytes, and nothing shows what did.
    NotTcp,
    /// Nothing could be counted.
    Unknown,
}

impl<'a> Route<'a> {
    /// Infers the route from the counters.
    ///
    /// The ranks' own sockets and queue pairs decide first, and then the lanes that UCX chose. Interfaces
    /// and devices also count for other programs, so they matter only if a rank had the means to use them.
    pub fn of(traffic: &'a Traffic) -> Route<'a> {
        let Some(sockets) = &traffic.tcp else {
            return Route::Unknown;
        };
        if traffic.sent == 0 {
            return Route::Unknown;
        }
        let tcp_share = total_share(traffic, sockets);
        if tcp_share >= MIN_FULL_SHARE {
            Route::Tcp(carriers(traffic, sockets))
        } else if tcp_share >= NOISE_SHARE {
            Route::PartlyTcp(tcp_share)
        } else if let Some(paths) = paths_of_queue_pairs(traffic) {
            Route::Rdma(paths)
        } else if let Some(route) = route_of_lanes(traffic) {
            route
        } else if let Some(paths) = paths_of_devices(traffic) {
            Route::Rdma(paths)
        } else if may_have_used_network(traffic) {
            Route::NotTcp
        } else {
            Route::SharedMemory
        }
    }

    /// The route of one of UCX's lanes. Returns `None` for a lane to a GPU, or of an unknown transport.
    pub(super) fn of_lane(lane: &'a Lane) -> Option<Route<'a>> {
        let service = match lane.transport.split('_').next()? {
            kind if layer::uses_shared_memory(kind) => return Some(Route::SharedMemory),
            "tcp" => return Some(Route::Tcp(vec![&lane.device])),
            "rc" => Some(RdmaService::Rc),
            "ud" => Some(RdmaService::Ud),
            "dc" => Some(RdmaService::Dc),
            "srd" => None,
            _ => return None,
        };
        let (device, port) = lane.device.split_once(':')?;
        Some(Route::Rdma(vec![RdmaPath {
            device: device.to_owned(),
            port: port.parse().ok(),
            service,
        }]))
    }

    /// Whether the route is TCP over the loopback interface alone.
    pub fn is_loopback(&self) -> bool {
        *self == Route::Tcp(vec![LOOPBACK])
    }
}

/// The paths on which the ranks' own queue pairs carried the test messages, if they did.
pub(super) fn paths_of_queue_pairs(traffic: &Traffic) -> Option<Vec<RdmaPath>> {
    rdma::by_queue_pairs(&traffic.devices, MIN_FULL_SHARE * traffic.sent as f64)
}

/// Whether test messages within a host took RDMA on a card that hides its queue pairs. The test
/// collectives are counted on queue pairs, so there nothing shows whether they use shared memory.
pub(super) fn hides_collectives(traffic: &Traffic) -> bool {
    !traffic.between_hosts
        && matches!(Route::of(traffic), Route::Rdma(_))
        && paths_of_queue_pairs(traffic).is_none()
}

/// The route that UCX chose, if UCX carried all the test messages and its lanes leave only one.
fn route_of_lanes(traffic: &Traffic) -> Option<Route<'_>> {
    if traffic.devices.sent_on_lanes < traffic.sent {
        return None;
    }
    let mut paths = Vec::new();
    let mut has_memory = false;
    for route in traffic.devices.lanes.iter().filter_map(Route::of_lane) {
        match route {
            Route::SharedMemory => has_memory = true,
            Route::Rdma(more) => paths.extend(more),
            // The sockets have shown that TCP's lanes were not used.
            _ => {}
        }
    }
    paths.sort();
    paths.dedup();
    if paths.is_empty() {
        return has_memory.then_some(Route::SharedMemory);
    }
    if has_memory {
        return None;
    }
    // A card may not count what it sends to itself.
    let needed = MIN_FULL_SHARE * traffic.sent as f64;
    if traffic.between_hosts && rdma::counted_less(&traffic.devices, &paths, needed) {
        return Some(Route::NotTcp);
    }
    Some(Route::Rdma(paths))
}

/// The devices whose counters show that they carried the test messages, if any do.
fn paths_of_devices(traffic: &Traffic) -> Option<Vec<RdmaPath>> {
    // If the ranks' queue pairs stayed idle and shared memory was open to them, they most likely used that.
    // What the device counted is then another program's burst, even if it has the right size.
    let devices = &traffic.devices;
    let has_idle_queue_pairs =
        !devices.queue_pairs.is_empty() && rdma::queue_pairs_would_show_packets(devices);
    if has_idle_queue_pairs && can_share_memory(traffic) {
        return None;
    }
    let sent = traffic.sent as f64;
    rdma::by_quiet_devices(devices, sent, MIN_FULL_SHARE * sent)
}

fn can_share_memory(traffic: &Traffic) -> bool {
    !traffic.between_hosts || traffic.one_kernel
}

/// Whether bytes that no counter accounts for may have taken a network, and not shared memory.
fn may_have_used_network(traffic: &Traffic) -> bool {
    let interfaces_were_quiet = match &traffic.interfaces {
        Some(counts) => total_share(traffic, counts) < NOISE_SHARE,
        None => false,
    };
    let maybe_other_sockets = traffic.uncounted_sockets && !interfaces_were_quiet;
    let maybe_device = rdma::may_have_carried(&traffic.devices, traffic.sent as f64);
    maybe_other_sockets || maybe_device || !can_share_memory(traffic)
}

/// The sum of `counts`, as a share of the bytes sent.
fn share(traffic: &Traffic, counts: impl IntoIterator<Item = u64>) -> f64 {
    let counted: f64 = counts.into_iter().map(|bytes| bytes as f64).sum();
    counted / traffic.sent as f64
}

/// The share of the bytes sent that these interfaces counted together.
fn total_share(traffic: &Traffic, counts: &BTreeMap<String, u64>) -> f64 {
    share(traffic, counts.values().copied())
}

/// The names of the interfaces that counted more than noise.
fn carriers<'a>(traffic: &Traffic, counts: &'a BTreeMap<String, u64>) -> Vec<&'a str> {
    counts
        .iter()
        .filter(|&(_, &bytes)| share(traffic, [bytes]) >= NOISE_SHARE)
        .map(|(name, _)| name.as_str())
        .collect()
}

/// Whether the counters of the chosen interfaces rose by all the bytes that were sent.
pub(super) fn counted_by(traffic: &Traffic, is_chosen: impl Fn(&str) -> bool) -> bool {
    let counts = traffic.interfaces.iter().flatten();
    let chosen_counts = counts
        .filter(|(name, _)| is_chosen(name))
        .map(|(_, &bytes)| bytes);
    share(traffic, chosen_counts) >= MIN_FULL_SHARE
}

impl fmt::Display for Route<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Route::SharedMemory => f.write_str("shared memory"),
            Route::Tcp(interfaces) => write!(f, "TCP over {}", interfaces.join(" and ")),
            Route::PartlyTcp(share) => write!(f, "TCP for only {:.0}% of the bytes", share * 100.0),
            Route::Rdma(paths) => write!(f, "RDMA over {}", paths.iter().join(" and ")),
            Route::NotTcp => f.write_str("something other than TCP"),
            Route::Unknown => f.write_str("a way that could not be counted"),
        }
    }
}
