//! The common clock of the ranks that take samples, which is their leader's.
//!
//! The first rank of each host compares its clock with that of a host which already knows the common time. The
//! hosts that know it double in each round. Times are in nanoseconds.

use std::collections::BTreeSet;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

use crate::base::system;
use crate::worker::comm::Comm;

const MIN_TRIPS: u32 = 6;
const MAX_TRIPS: u32 = 12;
/// After `MIN_TRIPS` round trips, no further one begins once this time has passed.
const TIME_FOR_TRIPS: u64 = 5_000_000;
/// Clocks that drift by 10 µs a second part by a twentieth of a round trip in the time of this many trips.
const TRIPS_UNTIL_STALE: u64 = 5000;
const MIN_VALIDITY: u64 = 50_000_000;

// The messages of a rank that learns the common time: it asks for the time again, or has finished.
const ASK: u64 = 1;
const DONE: u64 = 0;

/// The offset that kernels see, or `HIDDEN`.
static PUBLISHED_OFFSET: AtomicI64 = AtomicI64::new(HIDDEN);
const HIDDEN: i64 = i64::MIN;

/// The context's `common_now`.
pub extern "C" fn common_now() -> f64 {
    match PUBLISHED_OFFSET.load(Relaxed) {
        HIDDEN => f64::NAN,
        offset => system::nanoseconds().saturating_add_signed(-offset) as f64 * 1e-9,
    }
}

/// Leaves kernels without a common clock.
pub fn hide_from_kernels() {
    PUBLISHED_OFFSET.store(HIDDEN, Relaxed);
}

/// The offset of this host's clock from the leader's. It stays valid from size to size, while the same
/// ranks take part.
#[derive(Default)]
pub struct CommonClock {
    /// The ranks that take part.
    ranks: Vec<usize>,
    /// The host of each rank in `ranks`.
    hosts: Vec<usize>,
    /// This host's clock minus the leader's clock.
    offset: i64,
    /// When the offset must be measured again, on this host's clock.
    valid_until: u64,
}

impl CommonClock {
    /// Forgets the offset unless it was found among these same ranks. `host_of` has the host of each rank of the job.
    pub fn use_among(&mut self, ranks: &[usize], host_of: &[usize]) {
        if ranks != self.ranks {
            let hosts = ranks.iter().map(|&rank| host_of[rank]).collect();
            *self = CommonClock {
                ranks: ranks.to_vec(),
                hosts,
                offset: 0,
                valid_until: 0,
            };
        }
    }

    /// Whether the ranks that take part are on more than one host.
    pub fn spans_hosts(&self) -> bool {
        self.hosts.iter().any(|&host| host != self.hosts[0])
    }

    /// Whether the clocks must be aligned again. Only the leader's answer counts.
    pub fn is_stale(&self) -> bool {
        system::nanoseconds() > self.valid_until && self.spans_hosts()
    }

    pub fn to_local(&self, common: u64) -> u64 {
        common.saturating_add_signed(self.offset)
    }

    pub fn to_common(&self, local: u64) -> u64 {
        local.saturating_add_signed(-self.offset)
    }

    /// Makes [`common_now`] use this clock's offset.
    pub fn show_to_kernels(&self) {
        PUBLISHED_OFFSET.store(self.offset, Relaxed);
    }

    /// Measures each host's offset. Collective over the ranks that take part. Waiting ranks sleep, and
    /// leave the CPUs to the others.
    pub fn align(&mut self, comm: Comm) {
        let comm = comm.sleeping_if(true);
        let mut seen = BTreeSet::new();
        let first_ranks: Vec<usize> = (0..comm.size)
            .filter(|&rank| seen.insert(self.hosts[rank]))
            .collect();
        let mut round_trip = i64::MAX;
        if let Ok(place) = first_ranks.binary_search(&comm.rank) {
            let mut informed = 1;
            while informed < first_ranks.len() {
                if (informed..2 * informed).contains(&place) {
                    round_trip = self.learn_from(comm, first_ranks[place - informed]);
                } else if place < informed && place + informed < first_ranks.len() {
                    self.teach(comm, first_ranks[place + informed]);
                }
                informed *= 2;
            }
        }

        let found = comm.all_gather(&[self.offset, round_trip]);
        let mut quickest_trip = i64::MAX;
        for rank in first_ranks {
            if self.hosts[rank] == self.hosts[comm.rank] {
                self.offset = found[2 * rank];
            }
            quickest_trip = quickest_trip.min(found[2 * rank + 1]);
        }
        let validity = TRIPS_UNTIL_STALE
            .saturating_mul(quickest_trip.max(0) as u64)
            .max(MIN_VALIDITY);
        self.valid_until = system::nanoseconds().saturating_add(validity);
    }

    /// Tells the common time to a rank as often as it asks.
    fn teach(&self, comm: Comm, learner: usize) {
        let mut request = [ASK];
        comm.send(learner, &request);
        loop {
            comm.receive_promptly(learner, &mut request);
            if request == [DONE] {
                return;
            }
            comm.send(learner, &[self.to_common(system::nanoseconds())]);
        }
    }

    /// Sets the offset, and returns the time of a round trip. The teacher reads its clock between a question and
    /// its answer, so each trip bounds the offset from both sides.
    fn learn_from(&mut self, comm: Comm, teacher: usize) -> i64 {
        let mut told = [0u64];
        comm.receive(teacher, &mut told);
        let began = system::nanoseconds();
        let mut at_least = i64::MIN;
        let mut at_most = i64::MAX;
        for trip in 0..MAX_TRIPS {
            let asked = system::nanoseconds();
            if trip >= MIN_TRIPS && asked - began > TIME_FOR_TRIPS {
                break;
            }
            comm.send(teacher, &[ASK]);
            comm.receive_promptly(teacher, &mut told);
            let answered = system::nanoseconds();
            at_least = at_least.max(asked.wrapping_sub(told[0]) as i64);
            at_most = at_most.min(answered.wrapping_sub(told[0]) as i64);
        }
        comm.send(teacher, &[DONE]);
        self.offset = at_least.midpoint(at_most);
        at_most - at_least
    }
}
