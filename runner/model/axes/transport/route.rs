//! Infers the route of the test messages from the bytes that sockets, interfaces and RDMA devices
//! counted. The other modules of `transport` compare that route with the cell's label.

use std::collections::BTreeMap;
use std::fmt;

use crate::base::machine::LOOPBACK;
use crate::model::Traffic;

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
    /// RDMA, with the devices that counted the bytes.
    Rdma(Vec<&'a str>),
    /// The ranks' TCP sockets did not carry the bytes, and nothing shows what did.
    NotTcp,
    /// Nothing could be counted.
    Unknown,
}

impl<'a> Route<'a> {
    /// Infers the route from the counters.
    ///
    /// The ranks' own sockets decide first. Interfaces and devices also count for other programs,
    /// so they matter only if a rank had the means to use them.
    pub fn of(traffic: &'a Traffic) -> Route<'a> {
        let Some(sockets) = &traffic.tcp else {
            return Route::Unknown;
        };
        if traffic.sent == 0 {
            return Route::Unknown;
        }
        let tcp_share = total_share(traffic, sockets);
        let rdma_share = total_share(traffic, &traffic.rdma);
        if tcp_share >= MIN_FULL_SHARE {
            Route::Tcp(carriers(traffic, sockets))
        } else if tcp_share >= NOISE_SHARE {
            Route::PartlyTcp(tcp_share)
        } else if traffic.device_open && rdma_share >= MIN_FULL_SHARE {
            Route::Rdma(carriers(traffic, &traffic.rdma))
        } else if may_have_used_network(traffic, rdma_share) {
            Route::NotTcp
        } else {
            Route::SharedMemory
        }
    }

    /// Whether the route is TCP over the loopback interface alone.
    pub fn is_loopback(&self) -> bool {
        *self == Route::Tcp(vec![LOOPBACK])
    }
}

/// Whether bytes that no counter accounts for may have taken a network, and not shared memory.
fn may_have_used_network(traffic: &Traffic, rdma_share: f64) -> bool {
    let interfaces_were_quiet = match &traffic.interfaces {
        Some(counts) => total_share(traffic, counts) < NOISE_SHARE,
        None => false,
    };
    let maybe_other_sockets = traffic.uncounted_sockets && !interfaces_were_quiet;
    let maybe_device = traffic.device_open
        && (rdma_share >= NOISE_SHARE || traffic.rdma.is_empty() || traffic.uncounted_devices);
    let cannot_share_memory = traffic.between_hosts && !traffic.one_kernel;
    maybe_other_sockets || maybe_device || cannot_share_memory
}

/// The sum of `counts`, as a share of the bytes sent.
fn share(traffic: &Traffic, counts: impl IntoIterator<Item = u64>) -> f64 {
    let counted: f64 = counts.into_iter().map(|bytes| bytes as f64).sum();
    counted / traffic.sent as f64
}

/// The share of the bytes sent that these interfaces or devices counted together.
fn total_share(traffic: &Traffic, counts: &BTreeMap<String, u64>) -> f64 {
    share(traffic, counts.values().copied())
}

/// The names of the interfaces or devices that counted more than noise.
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
            Route::Rdma(devices) => write!(f, "RDMA over {}", devices.join(" and ")),
            Route::NotTcp => f.write_str("something other than TCP"),
            Route::Unknown => f.write_str("a way that could not be counted"),
        }
    }
}
