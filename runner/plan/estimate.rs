//! How long a run will take, before any of it has been seen.

use super::{Cell, Plan};
use crate::model::Timing;
use crate::protocol::Warmup;
use crate::settings::Transport;

impl Plan {
    /// Seconds for one launch: a rough figure from launches on a small machine.
    pub fn launch_seconds(&self, cell: &Cell) -> f64 {
        let Ok(mpi) = self.resolver.mpi(&cell.settings.mpi.0) else { return 0.0 };
        let searches = !matches!(cell.settings.transport, Transport::Shm | Transport::Tcp(_));
        let start = mpi.flavour.start_seconds(mpi.major_version, searches);
        let remote = if self.hosts.is_local() { 0.0 } else { 0.5 };
        let sampling = &cell.measure.sampling;
        let warmup = match sampling.warmup {
            Warmup::Seconds(seconds) => seconds,
            Warmup::Settling(seconds) => seconds + 2e-3,
            Warmup::Iterations(_) => 0.0,
        };
        let least = |size: &u64| {
            // A kernel that times itself may take any time; most are calibrated to tens of milliseconds.
            let fixed = if cell.kernel.info.timing == Timing::SelfTimed { 0.02 } else { 0.0 };
            (fixed + *size as f64 * f64::from(cell.settings.ranks.0) / 4e9) * f64::from(sampling.min_samples)
        };
        let measuring: f64 =
            cell.sizes.iter().map(|size| warmup + least(size).max(sampling.time_per_size)).sum();
        (start + remote + 0.005 * f64::from(cell.settings.ranks.0) + measuring).min(cell.measure.timeout)
    }

    /// Launches and seconds: for the rounds that are due, or with `most` for all that `max_rounds` allows.
    pub fn estimate(&self, most: bool) -> (u64, f64) {
        self.runnable().fold((0, 0.0), |(launches, seconds), cell| {
            let rounds = cell.measure.max_rounds.filter(|_| most).unwrap_or(cell.measure.rounds);
            (launches + u64::from(rounds), seconds + f64::from(rounds) * self.launch_seconds(cell))
        })
    }
}
