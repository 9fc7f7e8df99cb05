//! Finding out which transport carries messages: ranks send a known number of bytes around a ring, and
//! read every counter that could have seen them.

use std::collections::{BTreeMap, BTreeSet};

use super::Reasons;
use crate::base::system::{self, Connections, RdmaTotals, Unobserved};
use crate::model::Traffic;
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// The length of the test message. It is far more than the barriers around it and a launcher's chatter,
/// and still quick on a slow link.
const BYTES: usize = 128 * 1024;

/// Bytes, by the name of an interface or a device.
type Counts = BTreeMap<String, u64>;

/// This rank's part of a ring within each host, and of a ring through the hosts' first ranks.
pub fn count(rank: &Rank, reasons: &mut Reasons) -> Vec<Traffic> {
    let me = rank.world.rank;
    let firsts = Vec::from_iter(BTreeSet::from_iter(rank.host_of.iter().copied()));
    let here: Vec<usize> = (0..rank.world.size)
        .filter(|&other| rank.host_of[other] == rank.host_of[me])
        .collect();
    let mut parts = Vec::new();
    if firsts.len() < rank.world.size {
        parts.push(ring(rank, &here, reasons));
    }
    if firsts.len() > 1 {
        parts.push(Traffic {
            between_hosts: true,
            one_kernel: rank.one_kernel,
            ..ring(rank, &firsts, reasons)
        });
    }
    parts
}

/// The counters that belong to a whole host.
struct HostTotals {
    interfaces: Result<Counts, Unobserved>,
    rdma: RdmaTotals,
}

impl HostTotals {
    /// The counters that are not asked for stay empty.
    fn read(reads_interfaces: bool, reads_devices: bool) -> HostTotals {
        let rdma = if reads_devices {
            system::rdma_totals()
        } else {
            RdmaTotals::new()
        };
        let interfaces = if reads_interfaces {
            system::interface_totals()
        } else {
            Ok(Counts::new())
        };
        HostTotals { interfaces, rdma }
    }
}

/// Each member sends to the next. Other ranks only keep step, and what their barriers send is left out:
/// on a full host, it would weigh as much as the message.
fn ring(rank: &Rank, members: &[usize], reasons: &mut Reasons) -> Traffic {
    let world: Comm = rank.world;
    let place = if members.len() > 1 {
        members.iter().position(|&member| member == world.rank)
    } else {
        None
    };
    let counts_host = rank.host.rank == 0 && place.is_some();
    let sockets_before = system::connections();
    let reads_devices = counts_host && sockets_before.as_ref().is_ok_and(|open| open.device_open);

    let host_before = HostTotals::read(counts_host, reads_devices);
    world.barrier();
    if let Some(place) = place {
        let next = members[(place + 1) % members.len()];
        let previous = members[(place + members.len() - 1) % members.len()];
        world.exchange(next, &vec![0x5a; BYTES], previous, &mut vec![0; BYTES]);
    }
    world.barrier();
    let sockets_after = system::connections();
    let host_after = HostTotals::read(counts_host, reads_devices);

    let mut interfaces = host_before
        .interfaces
        .and_then(|before| Ok(rises(&before, host_after.interfaces?)));
    if let Ok(interfaces) = &mut interfaces {
        interfaces.retain(|_, bytes| *bytes > 0);
    }
    let mut traffic = Traffic {
        sent: if place.is_some() { BYTES as u64 } else { 0 },
        interfaces: reasons.keep("interfaces", interfaces),
        rdma: rdma_rises(&host_before.rdma, &host_after.rdma),
        uncounted_devices: host_after.rdma.values().any(Option::is_none),
        ..Traffic::default()
    };
    let sockets = sockets_before.and_then(|before| Ok((before, sockets_after?)));
    if let Some((before, after)) = reasons.keep("traffic", sockets) {
        traffic.uncounted_sockets = after.uncounted_sockets;
        traffic.device_open = after.device_open;
        traffic.tcp = match place {
            Some(_) => Some(tcp_rises(&before, after)),
            None => Some(Counts::new()),
        };
    }
    traffic
}

/// The bytes that TCP sockets received between two readings, for each interface on which any did.
fn tcp_rises(before: &Connections, after: Connections) -> Counts {
    let mut rises = Counts::new();
    for (socket, (interface, now)) in after.tcp {
        let earlier = before.tcp.get(&socket).map_or(0, |(_, bytes)| *bytes);
        if now > earlier {
            *rises.entry(interface).or_default() += now - earlier;
        }
    }
    rises
}

/// By how much each counter rose. A counter that is new, or has gone backwards, has risen by 0.
fn rises(before: &Counts, mut after: Counts) -> Counts {
    for (name, count) in &mut after {
        *count = before
            .get(name)
            .map_or(0, |earlier| count.saturating_sub(*earlier));
    }
    after
}

/// By how much the count rose on each RDMA device that keeps one.
pub fn rdma_rises(before: &RdmaTotals, after: &RdmaTotals) -> Counts {
    rises(&known_totals(before), known_totals(after))
}

fn known_totals(totals: &RdmaTotals) -> Counts {
    totals
        .iter()
        .filter_map(|(name, bytes)| Some((name.clone(), (*bytes)?)))
        .collect()
}

/// Adds each count to the sum of the same name.
pub fn add_counts(sums: &mut Counts, more: impl IntoIterator<Item = (String, u64)>) {
    for (name, bytes) in more {
        *sums.entry(name).or_default() += bytes;
    }
}

/// Like [`add_counts`], but the sums become unknown if either side is.
fn add_if_known(sums: &mut Option<Counts>, more: Option<Counts>) {
    match (sums.as_mut(), more) {
        (Some(sums), Some(more)) => add_counts(sums, more),
        _ => *sums = None,
    }
}

/// Adds one rank's part to the sums. What any rank could not count has no sum.
pub fn add(sums: &mut Vec<Traffic>, part: Traffic) {
    let Some(sum) = sums
        .iter_mut()
        .find(|sum| sum.between_hosts == part.between_hosts)
    else {
        sums.push(part);
        return;
    };
    add_if_known(&mut sum.tcp, part.tcp);
    add_if_known(&mut sum.interfaces, part.interfaces);
    add_counts(&mut sum.rdma, part.rdma);
    sum.sent += part.sent;
    sum.uncounted_sockets |= part.uncounted_sockets;
    sum.uncounted_devices |= part.uncounted_devices;
    sum.device_open |= part.device_open;
}
