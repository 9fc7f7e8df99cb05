//! When a size has enough samples.
//!
//! The samples' mean must be the true time of an operation, rare stalls included. Samples that agree say nothing
//! about a stall that has not come yet, so the number of operations counts as well as their scatter.

use crate::model::protocol::Sampling;

/// So many operations are expected to meet a stall that comes once in 50.
const MIN_OPERATIONS: f64 = 50.0;
/// Operations are very long if `MIN_OPERATIONS` of them would take over this many seconds. Then only as
/// many are needed as fit in this time.
const TIME_FOR_MIN_OPERATIONS: f64 = 1.0;
/// A small error ends sampling only after so many operations. Otherwise launches that happened to meet no stall
/// would stop early, the others would dilute theirs, and the mean over launches would be too low.
const OPERATIONS_FOR_EARLY_STOP: f64 = 200.0;

/// The samples of one size so far.
pub struct Progress {
    operations_per_sample: f64,
    is_self_timed: bool,
    samples: u32,
    /// The seconds of the quickest sample, which a stall does not change.
    quickest_sample: f64,
    first_metric: RunningVariance,
}

impl Progress {
    pub fn new(operations_per_sample: f64, is_self_timed: bool) -> Progress {
        Progress {
            operations_per_sample,
            is_self_timed,
            samples: 0,
            quickest_sample: f64::INFINITY,
            first_metric: RunningVariance::default(),
        }
    }

    /// Counts a sample that took so many seconds.
    pub fn add(&mut self, seconds: f64, first_metric: Option<f64>) {
        self.samples += 1;
        self.quickest_sample = self.quickest_sample.min(seconds);
        if let Some(value) = first_metric {
            self.first_metric.add(value);
        }
    }

    /// Whether sampling may stop. `elapsed` is the seconds since the first sample began.
    pub fn is_enough(&self, sampling: &Sampling, elapsed: f64) -> bool {
        if self.samples >= sampling.max_samples {
            return true;
        }
        if self.samples < sampling.min_samples {
            return false;
        }
        let error = self.first_metric.relative_error();
        // A kernel that reports the same number each time, as `startup` does, is not timing operations.
        if self.is_self_timed && error == 0.0 && sampling.max_relative_error > 0.0 {
            return true;
        }
        let operations = f64::from(self.samples) * self.operations_per_sample;
        let are_very_long =
            f64::from(self.samples) * self.quickest_sample >= TIME_FOR_MIN_OPERATIONS;
        if operations < MIN_OPERATIONS && !are_very_long {
            return false;
        }
        let may_stop_early = operations >= OPERATIONS_FOR_EARLY_STOP || are_very_long;
        elapsed >= sampling.time_per_size || (may_stop_early && error < sampling.max_relative_error)
    }
}

/// Welford's running mean and variance.
#[derive(Default)]
struct RunningVariance {
    count: f64,
    mean: f64,
    squares: f64,
}

impl RunningVariance {
    fn add(&mut self, value: f64) {
        let step = value - self.mean;
        self.count += 1.0;
        self.mean += step / self.count;
        self.squares += step * (value - self.mean);
    }

    /// The standard error of the mean, as a fraction of it.
    fn relative_error(&self) -> f64 {
        if self.count < 2.0 {
            return f64::INFINITY;
        }
        if self.squares == 0.0 {
            return 0.0;
        }
        let variance = self.squares / (self.count - 1.0);
        (variance / self.count).sqrt() / self.mean.abs()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// How many samples are taken, if `seconds` gives the time of each from its index.
    fn samples_taken(
        sampling: &Sampling,
        operations_per_sample: f64,
        seconds: impl Fn(u32) -> f64,
    ) -> u32 {
        let mut progress = Progress::new(operations_per_sample, false);
        let mut elapsed = 0.0;
        while !progress.is_enough(sampling, elapsed) {
            let took = seconds(progress.samples);
            progress.add(took, Some(took));
            elapsed += took;
        }
        progress.samples
    }

    #[test]
    fn the_relative_error_is_the_standard_error_over_the_mean() {
        let mut spread = RunningVariance::default();
        for value in [2.0, 4.0, 4.0, 4.0, 5.0, 5.0, 7.0, 9.0] {
            spread.add(value);
        }
        assert!((spread.relative_error() - (32.0f64 / 7.0 / 8.0).sqrt() / 5.0).abs() < 1e-12);
    }

    #[test]
    fn fifty_operations_are_timed_unless_they_are_very_long() {
        let sampling = Sampling::default();
        assert_eq!(samples_taken(&sampling, 1.0, |_| 100e-6), 50);
        assert_eq!(samples_taken(&sampling, 1.0, |_| 19e-3), 50);
        assert_eq!(samples_taken(&sampling, 1.0, |_| 45e-3), 23);
        assert_eq!(samples_taken(&sampling, 1.0, |_| 1.0), 6);
        assert_eq!(samples_taken(&sampling, 64.0, |_| 60e-6), 6);
    }

    #[test]
    fn a_long_stall_does_not_pass_for_long_operations() {
        let seconds = |index| if index == 0 { 1.0 } else { 1e-3 };
        assert_eq!(samples_taken(&Sampling::default(), 1.0, seconds), 50);
    }

    #[test]
    fn samples_that_agree_end_a_size_early_only_after_200_operations() {
        assert_eq!(samples_taken(&Sampling::default(), 1.0, |_| 1e-6), 200);
    }

    #[test]
    fn min_samples_wins_over_the_time_and_max_samples_over_all_else() {
        let sampling = Sampling {
            min_samples: 8,
            max_samples: 20,
            ..Sampling::default()
        };
        assert_eq!(samples_taken(&sampling, 1.0, |_| 1.0), 8);
        assert_eq!(samples_taken(&sampling, 1.0, |_| 1e-6), 20);
    }
}
