//! Reading what went through RDMA devices: the counters of the host's devices, and the sequence
//! numbers of this rank's own queue pairs.

use std::collections::BTreeSet;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;

use super::counts::{add_counts, rises};
use crate::base::machine::{DeviceCounts, QueuePair};
use crate::base::system;
use crate::model::{QueuePairTraffic, RdmaTraffic};

/// A short send returns as soon as it is queued. The device gets this long to send its packet.
const SENDING_TIME: Duration = Duration::from_millis(1);

/// A rank's queue pairs at one moment.
pub struct QueuePairs {
    open_devices: BTreeSet<String>,
    limit: usize,
    /// This is `None` if they could not be listed.
    found: Option<Vec<QueuePair>>,
}

impl QueuePairs {
    /// Lists this rank's queue pairs on the devices that it has open, unless those have more than `limit`
    /// for all programs together.
    pub fn read(open_devices: &BTreeSet<String>, limit: usize) -> QueuePairs {
        // A limit that was too low once would only cost time again.
        static HIGHEST_FAILED_LIMIT: AtomicUsize = AtomicUsize::new(0);
        let found = if open_devices.is_empty() {
            Some(Vec::new())
        } else if limit <= HIGHEST_FAILED_LIMIT.load(Ordering::Relaxed) {
            None
        } else {
            system::queue_pairs(|device| open_devices.contains(device), limit).ok()
        };
        if found.is_none() {
            HIGHEST_FAILED_LIMIT.fetch_max(limit, Ordering::Relaxed);
        }
        QueuePairs {
            open_devices: open_devices.clone(),
            limit,
            found,
        }
    }

    /// Reads the queue pairs again, and tells what they have sent and received since.
    pub fn traffic_since(self) -> RdmaTraffic {
        if self.found.as_ref().is_some_and(|found| !found.is_empty()) {
            std::thread::sleep(SENDING_TIME);
        }
        let now = QueuePairs::read(&self.open_devices, self.limit);
        let mut traffic = RdmaTraffic {
            open_devices: self.open_devices,
            ..RdmaTraffic::default()
        };
        match (self.found, now.found) {
            (Some(before), Some(after)) => traffic.queue_pairs = packets_between(&before, after),
            _ => traffic.unlisted_queue_pairs = true,
        }
        traffic
    }
}

/// The packets on each path between two readings. A new queue pair is left out, because its sequence
/// numbers may start anywhere.
fn packets_between(before: &[QueuePair], after: Vec<QueuePair>) -> Vec<QueuePairTraffic> {
    let mut sums = Vec::new();
    for now in after {
        let is_same =
            |earlier: &&QueuePair| earlier.number == now.number && earlier.path == now.path;
        if let Some(earlier) = before.iter().find(is_same) {
            let part = QueuePairTraffic {
                sent: advance(earlier.next_to_send, now.next_to_send),
                received: advance(earlier.next_to_receive, now.next_to_receive),
                path: now.path,
            };
            add_packets(&mut sums, part);
        }
    }
    sums
}

/// How far a sequence number has moved on. It has 24 bits, and steps back while packets are sent again.
fn advance(from: u32, to: u32) -> u64 {
    const RANGE: u32 = 1 << 24;
    let steps = to.wrapping_sub(from) % RANGE;
    if steps < RANGE / 2 { steps.into() } else { 0 }
}

fn add_packets(sums: &mut Vec<QueuePairTraffic>, part: QueuePairTraffic) {
    match sums.iter_mut().find(|sum| sum.path == part.path) {
        Some(sum) => {
            sum.sent += part.sent;
            sum.received += part.received;
        }
        None => sums.push(part),
    }
}

/// By how much each device's counter rose.
pub fn device_rises(before: &DeviceCounts, after: &DeviceCounts) -> DeviceCounts {
    DeviceCounts {
        bytes: rises(&before.bytes, after.bytes.clone()),
        packets: rises(&before.packets, after.packets.clone()),
    }
}

/// Adds one rank's part to the sum.
pub fn add(sum: &mut RdmaTraffic, part: RdmaTraffic) {
    sum.open_devices.extend(part.open_devices);
    add_counts(&mut sum.counted.bytes, part.counted.bytes);
    add_counts(&mut sum.counted.packets, part.counted.packets);
    add_counts(&mut sum.at_rest.bytes, part.at_rest.bytes);
    add_counts(&mut sum.at_rest.packets, part.at_rest.packets);
    for packets in part.queue_pairs {
        add_packets(&mut sum.queue_pairs, packets);
    }
    sum.unlisted_queue_pairs |= part.unlisted_queue_pairs;
    sum.lanes.extend(part.lanes);
    sum.sent_on_lanes += part.sent_on_lanes;
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::base::machine::RdmaPath;

    fn queue_pair(number: u32, next_to_send: u32) -> QueuePair {
        QueuePair {
            path: RdmaPath::through("mlx5_0"),
            number,
            next_to_send,
            next_to_receive: 0,
        }
    }

    #[test]
    fn packets_are_counted_across_a_wrap_but_not_for_a_repeat_or_a_new_queue_pair() {
        let before = [queue_pair(1, 0xff_fffe), queue_pair(2, 500)];
        let after = vec![queue_pair(1, 30), queue_pair(2, 490), queue_pair(3, 77_777)];
        let counted = packets_between(&before, after);
        assert_eq!(Vec::from_iter(counted.iter().map(|sum| sum.sent)), [32]);
    }
}
