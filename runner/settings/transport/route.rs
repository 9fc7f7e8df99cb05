//! From counted bytes to the way that they took.

use std::collections::BTreeMap;
use std::fmt;

use crate::model::{LOOPBACK, Traffic};

/// A counter with this share of the bytes sent carried them all. Headers only add to it.
const ALL: f64 = 0.9;
/// A counter with less than this share saw only other traffic.
pub(super) const NONE: f64 = 0.05;

#[derive(Debug, Clone, PartialEq)]
pub enum Route<'a> {
    SharedMemory,
    /// With the interfaces of the sockets.
    Tcp(Vec<&'a str>),
    /// TCP carried this share, and something else the rest.
    PartlyTcp(f64),
    /// With the devices that counted the bytes.
    Rdma(Vec<&'a str>),
    /// The ranks' TCP sockets did not carry them, and nothing shows what did.
    NotTcp,
    /// Nothing could be counted.
    Unknown,
}

impl<'a> Route<'a> {
    /// The ranks' own sockets decide first. Interfaces and devices also count for other programs, so
    /// they matter only if a rank had the means to use them.
    pub fn of(traffic: &'a Traffic) -> Route<'a> {
        let Some(sockets) = traffic.tcp.as_ref().filter(|_| traffic.sent > 0) else {
            return Route::Unknown;
        };
        let total = |counts: &BTreeMap<String, u64>| share(traffic, counts.values().copied());
        let carriers = |counts: &'a BTreeMap<String, u64>| {
            counts
                .iter()
                .filter(|&(_, &bytes)| share(traffic, [bytes]) >= NONE)
                .map(|(name, _)| name.as_str())
                .collect()
        };
        let quiet_interfaces = traffic
            .interfaces
            .as_ref()
            .is_some_and(|counts| total(counts) < NONE);
        let (tcp, rdma) = (total(sockets), total(&traffic.rdma));
        if tcp >= ALL {
            Route::Tcp(carriers(sockets))
        } else if tcp >= NONE {
            Route::PartlyTcp(tcp)
        } else if traffic.device_open && rdma >= ALL {
            Route::Rdma(carriers(&traffic.rdma))
        } else if traffic.uncounted_sockets && !quiet_interfaces
            || traffic.device_open
                && (rdma >= NONE || traffic.rdma.is_empty() || traffic.uncounted_devices)
            || traffic.between_hosts && !traffic.one_kernel
        {
            Route::NotTcp
        } else {
            Route::SharedMemory
        }
    }

    pub fn is_loopback(&self) -> bool {
        *self == Route::Tcp(vec![LOOPBACK])
    }
}

fn share(traffic: &Traffic, counts: impl IntoIterator<Item = u64>) -> f64 {
    counts.into_iter().map(|bytes| bytes as f64).sum::<f64>() / traffic.sent as f64
}

/// Whether the counters of the interfaces that are `chosen` rose by all the bytes.
pub(super) fn counted_by(traffic: &Traffic, chosen: impl Fn(&str) -> bool) -> bool {
    let counts = traffic
        .interfaces
        .iter()
        .flatten()
        .filter(|(name, _)| chosen(name));
    share(traffic, counts.map(|(_, &bytes)| bytes)) >= ALL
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
