//! Finding out which transport carries messages: ranks send a known number of bytes around a ring, and
//! read every counter that could have seen them.

use std::collections::{BTreeMap, BTreeSet};
use std::time::{Duration, Instant};

use super::counts::{Counts, add_if_known, rises};
use super::rdma::{self, QueuePairs};
use super::{Reasons, lanes};
use crate::base::machine::DeviceCounts;
use crate::base::system::{self, Connections};
use crate::model::{RdmaTraffic, Traffic};
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// The least length of a test message. It is far more than a few ranks' barriers and a launcher's chatter,
/// and still quick on a slow link.
const BYTES: usize = 128 * 1024;
/// A host's devices also count the barriers of all its ranks. So a message between hosts has [`BYTES`]
/// for each so many ranks of the fullest host.
const RANKS_PER_MESSAGE: usize = 8;
/// In one reading, the ranks of a host together may have the cards asked about so many queue pairs.
pub(super) const MAX_QUEUE_PAIRS: usize = 4096;
/// The devices are watched at rest for as long as the test messages took, but no longer than this.
const MAX_REST: Duration = Duration::from_millis(200);

/// This rank's part of a ring within each host, and of a ring through the hosts' first ranks.
pub fn count(rank: &Rank, is_program: bool, reasons: &mut Reasons) -> Vec<Traffic> {
    let me = rank.world.rank;
    let mut ranks_by_host = BTreeMap::<usize, Vec<usize>>::new();
    for (other, &first) in rank.host_of.iter().enumerate() {
        ranks_by_host.entry(first).or_default().push(other);
    }
    let firsts = Vec::from_iter(ranks_by_host.keys().copied());
    let most_on_a_host = ranks_by_host.values().map(Vec::len).max().unwrap_or(1);
    let mut parts = Vec::new();
    if most_on_a_host > 1 {
        let ring = Ring::through(rank.world, &ranks_by_host[&rank.host_of[me]], BYTES);
        parts.push(count_ring(rank, &ring, is_program, reasons));
    }
    if firsts.len() > 1 {
        let bytes = BYTES * most_on_a_host.div_ceil(RANKS_PER_MESSAGE);
        let ring = Ring::through(rank.world, &firsts, bytes);
        parts.push(Traffic {
            between_hosts: true,
            one_kernel: rank.one_kernel,
            ..count_ring(rank, &ring, is_program, reasons)
        });
    }
    parts
}

/// This rank's view of a ring, in which each member sends to the next.
struct Ring {
    world: Comm,
    /// The previous and the next member. It is `None` for a rank that only keeps step with the members.
    neighbours: Option<(usize, usize)>,
    /// The length of each member's message.
    bytes: usize,
}

impl Ring {
    fn through(world: Comm, members: &[usize], bytes: usize) -> Ring {
        let count = members.len();
        let neighbours = match members.iter().position(|&member| member == world.rank) {
            Some(place) if count > 1 => {
                let previous = members[(place + count - 1) % count];
                Some((previous, members[(place + 1) % count]))
            }
            _ => None,
        };
        Ring {
            world,
            neighbours,
            bytes,
        }
    }

    /// Sends so many bytes to the next member, and receives as many from the previous one.
    fn pass_on(&self, bytes: usize) {
        if let Some((previous, next)) = self.neighbours {
            let outgoing = vec![0x5a; bytes];
            self.world
                .exchange(next, &outgoing, previous, &mut vec![0; bytes]);
        }
    }
}

/// Sends the test messages, and counts where they went. What the barriers of other ranks than the members
/// send is left out: on a full host, it would weigh as much as a message.
fn count_ring(rank: &Rank, ring: &Ring, is_program: bool, reasons: &mut Reasons) -> Traffic {
    let is_member = ring.neighbours.is_some();
    let counts_host = is_member && rank.host.rank == 0;
    // Libraries connect at the first message, and a queue pair is counted only if it is there beforehand.
    // The barrier connects here too, or the datagrams that set its connections up could pass for the messages.
    ring.pass_on(1);
    rank.world.barrier();
    let sockets_before = system::connections();
    let open_devices = match &sockets_before {
        Ok(open) if is_member => open.devices.clone(),
        _ => BTreeSet::new(),
    };
    let read_interfaces = || {
        if counts_host {
            system::interface_totals()
        } else {
            Ok(Counts::new())
        }
    };

    let interfaces_before = read_interfaces();
    // Without a device, a kernel's own calls show all that lanes could. A program's calls are not counted.
    let asks_ucx = is_member && (is_program || !open_devices.is_empty());
    let devices = send_and_watch_devices(rank, ring, &open_devices, asks_ucx);
    let sockets_after = system::connections();
    let interfaces_after = read_interfaces();

    let mut interfaces = interfaces_before.and_then(|before| Ok(rises(&before, interfaces_after?)));
    if let Ok(interfaces) = &mut interfaces {
        interfaces.retain(|_, bytes| *bytes > 0);
    }
    let mut traffic = Traffic {
        sent: if is_member { ring.bytes as u64 } else { 0 },
        interfaces: reasons.keep("interfaces", interfaces),
        devices,
        ..Traffic::default()
    };
    let sockets = sockets_before.and_then(|before| Ok((before, sockets_after?)));
    if let Some((before, after)) = reasons.keep("traffic", sockets) {
        traffic.uncounted_sockets = after.uncounted_sockets;
        traffic.tcp = if is_member {
            Some(tcp_rises(&before, after))
        } else {
            Some(Counts::new())
        };
    }
    traffic
}

/// Sends the test messages, and returns what the open devices showed of them. Collective over the world.
fn send_and_watch_devices(
    rank: &Rank,
    ring: &Ring,
    open_devices: &BTreeSet<String>,
    asks_ucx: bool,
) -> RdmaTraffic {
    let reads_counters = rank.host.rank == 0 && !open_devices.is_empty();
    let read_counters = || {
        if reads_counters {
            system::rdma_totals()
        } else {
            DeviceCounts::default()
        }
    };

    let before = read_counters();
    let began = Instant::now();
    let queue_pairs = QueuePairs::read(open_devices, MAX_QUEUE_PAIRS / rank.host.size);
    rank.world.barrier();
    let lanes = if asks_ucx {
        lanes::chosen_for(|| ring.pass_on(ring.bytes))
    } else {
        ring.pass_on(ring.bytes);
        BTreeSet::new()
    };
    rank.world.barrier();
    let duration = began.elapsed();
    let after = read_counters();
    let mut traffic = queue_pairs.traffic_since();

    if reads_counters {
        std::thread::sleep(duration.min(MAX_REST));
    }
    let after_rest = read_counters();
    // No rank may send again before every host has rested.
    rank.world.barrier();

    traffic.counted = rdma::device_rises(&before, &after);
    traffic.at_rest = rdma::device_rises(&after, &after_rest);
    if !lanes.is_empty() {
        traffic.sent_on_lanes = ring.bytes as u64;
    }
    traffic.lanes = lanes;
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
    rdma::add(&mut sum.devices, part.devices);
    sum.sent += part.sent;
    sum.uncounted_sockets |= part.uncounted_sockets;
}
