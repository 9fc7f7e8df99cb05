//! Tells whether RDMA devices carried some bytes, and by which paths.
//!
//! There are three witnesses. The ranks' own queue pairs are the best, but not every card shows them.
//! UCX's lanes say what the library chose. A device's counters are the weakest, since they also rise
//! for every other program on the host.

use crate::base::machine::{DeviceCounts, MAX_RDMA_PACKET_BYTES, RdmaPath, RdmaService};
use crate::model::{QueuePairTraffic, RdmaTraffic};

const MAX_PACKET_BYTES: f64 = MAX_RDMA_PACKET_BYTES as f64;
/// The fewest bytes of a long message for each packet that a device counts. Its packets hold at least
/// 1 KiB, and each may be answered by an empty acknowledgement.
const MIN_PACKET_BYTES: f64 = 512.0;
/// A path counts as a carrier if it has at least this share of what the average path has.
const MIN_CARRIER_SHARE: f64 = 0.2;
/// A device is quiet if it counts less than this share of the test messages' bytes. Barriers account for some.
const QUIET_SHARE: f64 = 0.25;
/// Devices that counted more than this many times the test messages' bytes counted something else.
const MAX_COUNTED_SHARE: f64 = 2.0;

/// The paths on which the ranks' own queue pairs moved at least `bytes`, if they did.
pub(super) fn by_queue_pairs(rdma: &RdmaTraffic, bytes: f64) -> Option<Vec<RdmaPath>> {
    let all = Vec::from_iter(&rdma.queue_pairs);
    // Beside connections that carry the bytes, datagrams only set those connections up.
    let mut connections = all.clone();
    connections.retain(|counted| counted.path.service != Some(RdmaService::Ud));
    carriers_among(&connections, bytes).or_else(|| carriers_among(&all, bytes))
}

fn carriers_among(candidates: &[&QueuePairTraffic], bytes: f64) -> Option<Vec<RdmaPath>> {
    // What a passive target sends is seen only as it arrives.
    let packets_of = |counted: &QueuePairTraffic| counted.sent.max(counted.received) as f64;
    let packets: f64 = candidates.iter().map(|counted| packets_of(counted)).sum();
    let has_sent = candidates.iter().any(|counted| counted.sent > 0);
    if !has_sent || packets * MAX_PACKET_BYTES < bytes {
        return None;
    }
    let min_packets = MIN_CARRIER_SHARE * packets / candidates.len() as f64;
    let mut paths = Vec::new();
    for counted in candidates {
        if packets_of(counted) >= min_packets {
            paths.push(counted.path.clone());
        }
    }
    Some(paths)
}

/// Whether the ranks could list their queue pairs, and each has sequence numbers, which a driver's own
/// kind may lack. This is also true if none was listed. It cannot tell that a card hides some.
pub(super) fn queue_pairs_would_show_packets(rdma: &RdmaTraffic) -> bool {
    let mut paths = rdma.queue_pairs.iter().map(|counted| &counted.path);
    !rdma.unlisted_queue_pairs && paths.all(|path| path.service.is_some())
}

/// The open devices that counted the test messages' bytes, if nothing else can explain their counts.
/// `needed` is the least that they must have counted of the `sent` bytes.
pub(super) fn by_quiet_devices(
    rdma: &RdmaTraffic,
    sent: f64,
    needed: f64,
) -> Option<Vec<RdmaPath>> {
    let open = || rdma.open_devices.iter().map(String::as_str);
    let at_most = most_bytes(&rdma.counted, open());
    let at_least = bytes_of(&rdma.counted, open(), MIN_PACKET_BYTES);
    if !were_quiet_at_rest(rdma, sent) || at_most < needed || at_least > MAX_COUNTED_SHARE * sent {
        return None;
    }
    let min_bytes = MIN_CARRIER_SHARE * at_most / rdma.open_devices.len() as f64;
    let carriers = open().filter(|device| most_bytes(&rdma.counted, [*device]) >= min_bytes);
    Some(carriers.map(RdmaPath::through).collect())
}

/// Whether the open devices counted little while the ranks sent nothing.
pub(super) fn were_quiet_at_rest(rdma: &RdmaTraffic, sent: f64) -> bool {
    let open = rdma.open_devices.iter().map(String::as_str);
    most_bytes(&rdma.at_rest, open) < QUIET_SHARE * sent
}

/// Whether the open devices may have carried the `sent` bytes, for all that is known.
pub(super) fn may_have_carried(rdma: &RdmaTraffic, sent: f64) -> bool {
    // Connections that showed the barriers' packets would have shown the bytes, however busy the device is.
    let is_live_connection = |counted: &QueuePairTraffic| {
        counted.path.service == Some(RdmaService::Rc) && counted.sent > 0
    };
    if queue_pairs_would_show_packets(rdma) && rdma.queue_pairs.iter().any(is_live_connection) {
        return by_queue_pairs(rdma, sent / 2.0).is_some();
    }
    let open = || rdma.open_devices.iter().map(String::as_str);
    let has_uncounted_device = open().any(|device| !is_counted(&rdma.counted, device));
    has_uncounted_device || most_bytes(&rdma.counted, open()) >= QUIET_SHARE * sent
}

/// Whether the devices of these paths counted fewer than `bytes`. Other programs only add to a count,
/// so this holds even on a busy host. It is false if one of the devices was not read.
pub(super) fn counted_less(rdma: &RdmaTraffic, paths: &[RdmaPath], bytes: f64) -> bool {
    let mut devices = Vec::from_iter(paths.iter().map(|path| path.device.as_str()));
    devices.sort_unstable();
    devices.dedup();
    were_read(rdma, paths) && most_bytes(&rdma.counted, devices) < bytes
}

/// Whether the counters of all devices of these paths were read.
pub(super) fn were_read(rdma: &RdmaTraffic, paths: &[RdmaPath]) -> bool {
    paths
        .iter()
        .all(|path| is_counted(&rdma.counted, &path.device))
}

fn is_counted(counts: &DeviceCounts, device: &str) -> bool {
    counts.bytes.contains_key(device) || counts.packets.contains_key(device)
}

/// The most bytes that these devices can have received together.
fn most_bytes<'a>(counts: &DeviceCounts, devices: impl IntoIterator<Item = &'a str>) -> f64 {
    bytes_of(counts, devices, MAX_PACKET_BYTES)
}

/// The bytes that these devices received together, if each counted packet held `packet_bytes`.
fn bytes_of<'a>(
    counts: &DeviceCounts,
    devices: impl IntoIterator<Item = &'a str>,
    packet_bytes: f64,
) -> f64 {
    let mut sum = 0.0;
    for device in devices {
        if let Some(&bytes) = counts.bytes.get(device) {
            sum += bytes as f64;
        } else if let Some(&packets) = counts.packets.get(device) {
            sum += packets as f64 * packet_bytes;
        }
    }
    sum
}
