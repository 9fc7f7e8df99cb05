//! Counting bytes around the kernel's own calls. A collective or one-sided operation may take another
//! way than the messages of `traffic` do, and another at each size.
//!
//! Each rank reads its sockets just before and after one iteration. What it wrote in between is the
//! kernel's alone, however the ranks are scheduled, so a single small message shows.

use super::traffic::{add_counts, rdma_rises};
use crate::model::OperationTraffic;
use crate::system::{self, RdmaTotals};
use crate::worker::comm::Comm;
use crate::worker::rank::Rank;

/// A device counts for all programs, and may take milliseconds to read, so it is asked from this payload up.
const DEVICE_PAYLOAD: u64 = 64 * 1024;

/// This rank's part, with an entry for the same sizes on every rank.
#[derive(Default)]
pub struct Operations {
    pub(super) sizes: Vec<OperationTraffic>,
    pub(super) fault: Option<String>,
}

/// One size's counting.
pub struct Meter {
    counted: OperationTraffic,
    reads_devices: bool,
    /// Each socket's descriptor and interface, and its totals at the start.
    sockets: Vec<(i32, String, [u64; 2])>,
    devices: Option<RdmaTotals>,
    fault: Option<String>,
}

impl Operations {
    /// None if a single rank is active. The kernel says that an iteration moves so many `bytes`.
    pub fn meter(rank: &Rank, active: &[usize], size: u64, bytes: f64) -> Option<Meter> {
        let (me, payload) = (rank.world.rank, size.min(bytes as u64));
        let between_hosts = active
            .iter()
            .any(|&other| rank.host_of[other] != rank.host_of[active[0]]);
        let first_here = active
            .iter()
            .find(|&&other| rank.host_of[other] == rank.host_of[me]);
        (active.len() > 1).then(|| Meter {
            counted: OperationTraffic {
                size,
                payload,
                between_hosts,
                ..OperationTraffic::default()
            },
            reads_devices: first_here == Some(&me) && payload >= DEVICE_PAYLOAD,
            sockets: Vec::new(),
            devices: None,
            fault: None,
        })
    }

    pub fn add(&mut self, meter: Meter) {
        self.sizes.push(meter.counted);
        self.fault = self.fault.take().or(meter.fault);
    }
}

impl Meter {
    /// The slow part, which comes before the ranks meet.
    pub fn prepare(&mut self) {
        match system::connections() {
            Ok(open) => {
                self.sockets = open
                    .sockets
                    .into_iter()
                    .map(|(socket, name)| (socket, name, [0; 2]))
                    .collect();
                self.devices = (self.reads_devices && open.device_open).then(system::rdma_totals);
            }
            Err(fault) => self.fault = Some(fault),
        }
    }

    pub fn start(&mut self) {
        // One that the library has closed since carries nothing.
        self.sockets.retain_mut(|(socket, _, totals)| {
            system::socket_totals(*socket)
                .map(|now| *totals = now)
                .is_ok()
        });
    }

    /// Collective over the active ranks.
    pub fn stop(&mut self, active: Comm) {
        for (socket, interface, before) in self.sockets.drain(..) {
            let now = system::socket_totals(socket).unwrap_or(before);
            let written = now[0].saturating_sub(before[0]);
            add_counts(
                &mut self.counted.written,
                (written > 0).then_some((interface, written)),
            );
            self.counted.received += now[1].saturating_sub(before[1]);
        }
        if self.counted.payload >= DEVICE_PAYLOAD {
            active.barrier();
        }
        if let Some(before) = &self.devices {
            self.counted.rdma = rdma_rises(before, &system::rdma_totals());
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
        add_counts(&mut sum.rdma, part.rdma);
        sum.received += part.received;
    }
}
