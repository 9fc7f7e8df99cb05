//! Sending a known number of bytes, and reading every counter that could have seen them.

use std::collections::{BTreeMap, BTreeSet};

use super::Reasons;
use crate::model::Traffic;
use crate::system::{self, RdmaTotals};
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// Far more than the barriers around it and a launcher's chatter, and still quick on a slow link.
const BYTES: usize = 128 * 1024;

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

/// Each member sends to the next. Other ranks only keep step, and what their barriers send is left out:
/// a full host's would weigh as much as the message.
fn ring(rank: &Rank, members: &[usize], reasons: &mut Reasons) -> Traffic {
    let world: Comm = rank.world;
    let place = members
        .iter()
        .position(|&member| member == world.rank)
        .filter(|_| members.len() > 1);
    let counts_host = rank.host.rank == 0 && place.is_some();
    let sockets_before = system::connections();
    let reads_devices = counts_host && sockets_before.as_ref().is_ok_and(|open| open.device_open);
    let host_totals = || {
        let rdma = if reads_devices {
            system::rdma_totals()
        } else {
            RdmaTotals::new()
        };
        (
            if counts_host {
                system::interface_totals()
            } else {
                Ok(Counts::new())
            },
            rdma,
        )
    };

    let (interfaces_before, rdma_before) = host_totals();
    world.barrier();
    if let Some(place) = place {
        let neighbour = |step: usize| members[(place + step) % members.len()];
        world.exchange(
            neighbour(1),
            &vec![0x5a; BYTES],
            neighbour(members.len() - 1),
            &mut vec![0; BYTES],
        );
    }
    world.barrier();
    let (sockets, (interfaces, rdma)) = (system::connections(), host_totals());

    let mut interfaces = interfaces_before.and_then(|before| Ok(rises(&before, interfaces?)));
    if let Ok(interfaces) = &mut interfaces {
        interfaces.retain(|_, bytes| *bytes > 0);
    }
    let mut traffic = Traffic {
        sent: if place.is_some() { BYTES as u64 } else { 0 },
        interfaces: reasons.keep("interfaces", interfaces),
        rdma: rdma_rises(&rdma_before, &rdma),
        uncounted_devices: rdma.values().any(Option::is_none),
        ..Traffic::default()
    };
    if let Some((before, after)) = reasons.keep(
        "traffic",
        sockets_before.and_then(|before| Ok((before, sockets?))),
    ) {
        let risen = after.tcp.into_iter().map(|(socket, (interface, now))| {
            (
                interface,
                now.saturating_sub(before.tcp.get(&socket).map_or(0, |earlier| earlier.1)),
            )
        });
        add_counts(
            traffic.tcp.insert(Counts::new()),
            risen.filter(|&(_, bytes)| bytes > 0 && place.is_some()),
        );
        (traffic.uncounted_sockets, traffic.device_open) =
            (after.uncounted_sockets, after.device_open);
    }
    traffic
}

/// A counter that is new, or has gone backwards, has risen by 0.
fn rises(before: &Counts, mut after: Counts) -> Counts {
    for (name, count) in &mut after {
        *count = before
            .get(name)
            .map_or(0, |earlier| count.saturating_sub(*earlier));
    }
    after
}

/// Of the devices that keep a count.
pub fn rdma_rises(before: &RdmaTotals, after: &RdmaTotals) -> Counts {
    let known = |totals: &RdmaTotals| {
        totals
            .iter()
            .filter_map(|(name, bytes)| Some((name.clone(), (*bytes)?)))
            .collect()
    };
    rises(&known(before), known(after))
}

pub fn add_counts(sums: &mut Counts, more: impl IntoIterator<Item = (String, u64)>) {
    for (name, bytes) in more {
        *sums.entry(name).or_default() += bytes;
    }
}

/// Adds one rank's part to the sums. What any rank could not count has no sum.
pub fn add(sums: &mut Vec<Traffic>, part: Traffic) {
    let Some(sum) = sums
        .iter_mut()
        .find(|sum| sum.between_hosts == part.between_hosts)
    else {
        return sums.push(part);
    };
    for (sums, more) in [
        (&mut sum.tcp, part.tcp),
        (&mut sum.interfaces, part.interfaces),
    ] {
        match (sums.as_mut(), more) {
            (Some(sums), Some(more)) => add_counts(sums, more),
            _ => *sums = None,
        }
    }
    add_counts(&mut sum.rdma, part.rdma);
    sum.sent += part.sent;
    sum.uncounted_sockets |= part.uncounted_sockets;
    sum.uncounted_devices |= part.uncounted_devices;
    sum.device_open |= part.device_open;
}
