//! How long a run will take, before any of it has been seen.

use super::{Cell, Plan};
use crate::kit::Flavour;
use crate::model::{Timing, Transport};
use crate::protocol::Warmup;

impl Plan<'_> {
    /// Seconds for one launch: a rough figure from launches on a small machine.
    pub fn launch_seconds(&self, cell: &Cell) -> f64 {
        let Ok(mpi) = self.toolbox.mpi(&cell.mpi) else { return 0.0 };
        let picks_itself = !matches!(cell.transport, Transport::Shm | Transport::Tcp(_));
        let start = match (mpi.flavour, mpi.major_version) {
            (Flavour::Mpich, ..5) => 0.06,
            (Flavour::OpenMpi, ..5) => {
                if picks_itself {
                    0.35
                } else {
                    0.15
                }
            }
            _ => {
                if picks_itself {
                    1.5
                } else {
                    0.5
                }
            }
        };
        let remote = if self.site.is_local() { 0.0 } else { 0.5 };
        let sampling = &cell.measure.sampling;
        let warmup = match sampling.warmup {
            Warmup::Seconds(seconds) => seconds,
            Warmup::Settling(seconds) => seconds + 2e-3,
            Warmup::Iterations(_) => 0.0,
        };
        let least = |size: &u64| {
            // A kernel that times itself may take any time; most are calibrated to tens of milliseconds.
            let fixed = if cell.kernel.info.timing == Timing::SelfTimed { 0.02 } else { 0.0 };
            (fixed + *size as f64 * f64::from(cell.ranks) / 4e9) * f64::from(sampling.min_samples)
        };
        let measuring: f64 =
            cell.sizes.iter().map(|size| warmup + least(size).max(sampling.time_per_size)).sum();
        (start + remote + 0.005 * f64::from(cell.ranks) + measuring).min(cell.measure.timeout)
    }

    /// Launches and seconds: for the rounds that are due, or with `most` for all that `max_rounds` allows.
    pub fn estimate(&self, most: bool) -> (u64, f64) {
        self.runnable().fold((0, 0.0), |(launches, seconds), cell| {
            let rounds = cell.measure.max_rounds.filter(|_| most).unwrap_or(cell.measure.rounds);
            (launches + u64::from(rounds), seconds + f64::from(rounds) * self.launch_seconds(cell))
        })
    }
}
