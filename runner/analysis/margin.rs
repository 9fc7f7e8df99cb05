//! Finds the least margin with which unchanged code passes a gate on this machine.
//!
//! Gates are played out on launches that are drawn from one run, in which nothing changed. A launch is
//! drawn whole, since its sizes move together.

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};
use statrs::distribution::{ContinuousCDF, Normal};

use super::comparison::{FAR_MARGINS_BETWEEN_RUNS, FAR_MARGINS_WITHIN_A_RUN};
use super::dataset::CellPoint;
use super::point::{Metric, as_cost};
use super::stats;
use super::verdict::launches_to_fire;
use super::{drift, totals};
use crate::model::default_max_rounds;

/// How many gates are played out for each margin.
const TRIALS: usize = 100;
/// The share of played gates that must pass, so that 90% of real ones do: a short recording is seldom
/// the whole truth about a machine.
const PASSING: f64 = 0.95;
/// The numbers of baselines that are tried. The recommendation suits both.
const BASELINES: [usize; 2] = [1, 3];

/// Margins as fractions, rounded up to whole percents.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Margins {
    /// The `rounds` of the runs that the margins are for.
    pub rounds: u32,
    /// The margin for a gate along an axis of one run.
    pub within_a_run: f64,
    /// The margin for a gate against stored runs.
    pub between_runs: f64,
    /// The margin against stored runs, if all runs have [`Margins::LONGER`] times the rounds.
    pub between_longer_runs: f64,
}

/// One point's launches as costs, in the order in which they ran.
struct Recording {
    values: Vec<f64>,
    /// The launches' means. Empty if a gate does not look at the total time here.
    means: Vec<f64>,
    /// The standard deviation of the logarithms of `values`.
    scatter: f64,
}

/// One side of a gate that is played out.
struct Draw {
    /// Indices into each recording, modulo its length.
    launches: Vec<usize>,
    /// How far the machine has drifted, in units of a point's scatter.
    drift: f64,
}

impl Margins {
    /// How many times the rounds the runs of [`Margins::between_longer_runs`] have.
    pub const LONGER: u32 = 4;

    /// Recommends margins for a gate over all these points, whose values must be positive. Returns None if
    /// there are no points.
    pub(super) fn recommend(points: &[(CellPoint, &Metric)], rounds: u32) -> Option<Margins> {
        let recordings: Vec<Recording> = points
            .iter()
            .map(|&(at, metric)| Recording::of(at, metric))
            .collect();
        let length = recordings
            .iter()
            .map(|recording| recording.values.len())
            .max()?;
        let rounds = rounds.max(launches_to_fire(points.len()));
        let mut random = ChaCha8Rng::seed_from_u64(0);

        let max_rounds = default_max_rounds(rounds);
        let within_a_run = least_margin(&recordings, FAR_MARGINS_WITHIN_A_RUN, || {
            let new = Draw::interleaved(&mut random, length, max_rounds);
            let baseline = Draw::interleaved(&mut random, length, max_rounds);
            vec![new, baseline]
        });
        let between_runs = against_baselines(&recordings, length, rounds, &mut random);
        let between_longer_runs =
            against_baselines(&recordings, length, Margins::LONGER * rounds, &mut random);
        Some(Margins {
            rounds,
            within_a_run,
            between_runs,
            between_longer_runs,
        })
    }
}

/// The least margin between runs that suits each number of baselines. `length` is that of the longest recording.
fn against_baselines(
    recordings: &[Recording],
    length: usize,
    rounds: u32,
    random: &mut ChaCha8Rng,
) -> f64 {
    let mut greatest: f64 = 0.0;
    for baselines in BASELINES {
        let margin = least_margin(recordings, FAR_MARGINS_BETWEEN_RUNS, || {
            (0..=baselines)
                .map(|_| Draw::separate_run(random, length, rounds))
                .collect()
        });
        greatest = greatest.max(margin);
    }
    greatest
}

/// Plays out gates, and returns the margin with which enough of them pass. A gate must rule out a slowdown
/// of `far_margins` margins. `draw_sides` gives the new side of one gate, and then its baselines.
fn least_margin(
    recordings: &[Recording],
    far_margins: f64,
    mut draw_sides: impl FnMut() -> Vec<Draw>,
) -> f64 {
    let mut margins = Vec::with_capacity(TRIALS);
    for _ in 0..TRIALS {
        let sides = draw_sides();
        let needed = recordings
            .iter()
            .map(|recording| recording.margin_to_pass(&sides, far_margins));
        margins.push(needed.fold(0.0, f64::max));
    }
    let margin = stats::sorted(margins)[(PASSING * TRIALS as f64) as usize];
    (100.0 * margin).ceil().max(1.0) / 100.0
}

impl Draw {
    /// A cell of a run, whose launches are shuffled among those of the other side.
    fn interleaved(random: &mut ChaCha8Rng, length: usize, rounds: u32) -> Draw {
        let launches = (0..rounds)
            .map(|_| random.random_range(0..length))
            .collect();
        Draw {
            launches,
            drift: 0.0,
        }
    }

    /// A run of its own. Its launches are neighbours, and so share the machine's slow spells. It also gets
    /// the usual drift, since real runs lie further apart than any part of one recording.
    fn separate_run(random: &mut ChaCha8Rng, length: usize, rounds: u32) -> Draw {
        let first = random.random_range(0..length);
        let deviations = Normal::standard().inverse_cdf(random.random_range(0.001..0.999));
        Draw {
            launches: (first..first + rounds as usize).collect(),
            drift: drift::USUAL * deviations,
        }
    }
}

impl Recording {
    fn of(at: CellPoint, metric: &Metric) -> Recording {
        let better = metric.info.better;
        let values: Vec<f64> = metric
            .values()
            .map(|value| as_cost(value, better))
            .collect();
        let mut means = Vec::new();
        if totals::apply_to(at, metric.info) {
            means.extend(
                metric
                    .launches
                    .iter()
                    .map(|launch| as_cost(launch.mean, better)),
            );
        }
        let scatter = drift::scatter(std::slice::from_ref(&values));
        Recording {
            values,
            means,
            scatter,
        }
    }

    /// For each side, picks the drawn launches from `costs` and applies the side's drift.
    fn drawn(&self, costs: &[f64], sides: &[Draw]) -> Vec<Vec<f64>> {
        let mut runs = Vec::new();
        for draw in sides {
            let factor = (draw.drift * self.scatter).exp();
            let launches = draw.launches.iter();
            runs.push(
                launches
                    .map(|launch| factor * costs[launch % costs.len()])
                    .collect(),
            );
        }
        runs
    }

    /// The least margin with which this point lets the gate pass. The new side is the first of `sides`.
    fn margin_to_pass(&self, sides: &[Draw], far_margins: f64) -> f64 {
        let runs = self.drawn(&self.values, sides);
        let has_drift = sides.iter().any(|draw| draw.drift != 0.0);
        let allowance = if has_drift {
            drift::allowance_between(&runs).interval
        } else {
            1.0
        };
        let mut low = f64::INFINITY;
        let mut high: f64 = 0.0;
        for baseline in &runs[1..] {
            if let Some(ends) = stats::ratio(&runs[0], baseline).and_then(|ratio| ratio.interval) {
                low = low.min(ends.low / allowance);
                high = high.max(ends.high * allowance);
            }
        }
        if !self.means.is_empty() {
            let means = self.drawn(&self.means, sides);
            if let Some(reach) = totals::suspect_reach(&means[1..], &means[..1]) {
                high = high.max(reach / allowance);
            }
        }
        let to_rule_out_far_slowdown = (high - 1.0) / far_margins;
        let to_show_no_regression = low.min(high) - 1.0;
        to_rule_out_far_slowdown.max(to_show_no_regression)
    }
}
