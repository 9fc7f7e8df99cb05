//! Counting bytes around the kernel's own calls. A collective or one-sided operation may take another
//! way than the messages of `traffic` do, and another at each size.
//!
//! Each rank reads its sockets and queue pairs just before and after one iteration. What it sent in between
//! is the kernel's alone, however the ranks are scheduled, so a single small message shows.

use std::collections::BTreeSet;

use super::counts::add_counts;
use super::rdma::{self, QueuePairs};
use crate::base::machine::DeviceCounts;
use crate::base::system::{self, Unobserved};
use crate::model::OperationTraffic;
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// An RDMA device counts the bytes of all programs, and may take milliseconds to read. So it is read only
/// for a payload of at least so many bytes.
const MIN_DEVICE_PAYLOAD: u64 = 64 * 1024;
/// In one reading, the ranks of a host together may have the cards asked about so many queue pairs. It is
/// less than for the test messages, since each size takes two readings.
const MAX_QUEUE_PAIRS: usize = 256;

/// This rank's part of the counts. Every rank has entries for the same sizes.
#[derive(Default)]
pub struct Operations {
    pub(super) sizes: Vec<OperationTraffic>,
    /// The first reason for which a size could not be counted.
    pub(super) fault: Option<Unobserved>,
}

/// Counts the bytes of one iteration at one size.
pub struct Meter {
    counted: OperationTraffic,
    reads_devices: bool,
    /// This rank's share of [`MAX_QUEUE_PAIRS`].
    queue_pair_limit: usize,
    sockets: Vec<Socket>,
    open_devices: BTreeSet<String>,
    /// The rank's queue pairs at the start.
    queue_pairs: Option<QueuePairs>,
    /// The RDMA devices' totals at the start, if they are read.
    devices: Option<DeviceCounts>,
    fault: Option<Unobserved>,
}

/// A TCP socket, with its totals at the start of the iteration.
struct Socket {
    descriptor: i32,
    interface: String,
    written: u64,
    received: u64,
}

impl Operations {
    /// A meter for one size, or `None` if only one rank is active. The kernel says that an iteration
    /// moves so many `bytes`.
    pub fn meter(rank: &Rank, active: &[usize], size: u64, bytes: f64) -> Option<Meter> {
        if active.len() <= 1 {
            return None;
        }
        let me = rank.world.rank;
        let payload = size.min(bytes as u64);
        let between_hosts = active
            .iter()
            .any(|&other| rank.host_of[other] != rank.host_of[active[0]]);
        let first_here = active
            .iter()
            .find(|&&other| rank.host_of[other] == rank.host_of[me]);
        Some(Meter {
            counted: OperationTraffic {
                size,
                payload,
                between_hosts,
                ..OperationTraffic::default()
            },
            reads_devices: first_here == Some(&me) && payload >= MIN_DEVICE_PAYLOAD,
            queue_pair_limit: MAX_QUEUE_PAIRS / rank.host.size,
            sockets: Vec::new(),
            open_devices: BTreeSet::new(),
            queue_pairs: None,
            devices: None,
            fault: None,
        })
    }

    /// Keeps what a meter has counted.
    pub fn add(&mut self, meter: Meter) {
        self.sizes.push(meter.counted);
        self.fault = self.fault.take().or(meter.fault);
    }
}

impl Meter {
    /// Finds the sockets and reads the devices. This is slow, so it comes before the ranks meet.
    pub fn prepare(&mut self) {
        match system::connections() {
            Ok(open) => {
                self.sockets = open
                    .sockets
                    .into_iter()
                    .map(|(descriptor, interface)| Socket {
                        descriptor,
                        interface,
                        written: 0,
                        received: 0,
                    })
                    .collect();
                if self.reads_devices && !open.devices.is_empty() {
                    self.devices = Some(system::rdma_totals());
                }
                self.open_devices = open.devices;
            }
            Err(fault) => self.fault = Some(fault),
        }
    }

    /// Reads the sockets and queue pairs, just before the iteration.
    pub fn start(&mut self) {
        self.queue_pairs = Some(QueuePairs::read(&self.open_devices, self.queue_pair_limit));
        self.sockets.retain_mut(|socket| {
            // A socket that the library has closed since `prepare` carries nothing.
            let Ok([written, received]) = system::socket_totals(socket.descriptor) else {
                return false;
            };
            socket.written = written;
            socket.received = received;
            true
        });
    }

    /// Reads all counters again, just after the iteration. Collective over the active ranks.
    pub fn stop(&mut self, active: Comm) {
        for socket in self.sockets.drain(..) {
            let Ok([written, received]) = system::socket_totals(socket.descriptor) else {
                continue;
            };
            let newly_written = written.saturating_sub(socket.written);
            if newly_written > 0 {
                add_counts(
                    &mut self.counted.written,
                    [(socket.interface, newly_written)],
                );
            }
            self.counted.received += received.saturating_sub(socket.received);
        }
        if let Some(queue_pairs) = self.queue_pairs.take() {
            self.counted.devices = queue_pairs.traffic_since();
        }
        if self.counted.payload >= MIN_DEVICE_PAYLOAD {
            active.barrier();
        }
        if let Some(before) = &self.devices {
            self.counted.devices.counted = rdma::device_rises(before, &system::rdma_totals());
        }
    }
}

/// Adds one rank's part to the sums.
pub fn add(sums: &mut Vec<OperationTraffic>, part: Vec<OperationTraffic>) {
    if sums.is_empty() {
        *sums = part;
        return;
    }
    for (sum, part) in sums.iter_mut().zip(part) {
        add_counts(&mut sum.written, part.written);
        rdma::add(&mut sum.devices, part.devices);
        sum.received += part.received;
    }
}
