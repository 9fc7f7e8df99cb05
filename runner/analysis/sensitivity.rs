//! What a gate can see on the machine that a run was made on.
//!
//! Nothing changed between the launches of a cell, so every difference among them is noise. Splitting
//! them shows whether a gate would raise a false alarm, and resampling them shows what it would catch.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::dataset::{At, Dataset};
use super::point::Metric;
use super::stats::{self, ALPHA};
use super::verdict::{self, Tests, Verdict, launches_to_fire};

const TRIALS: usize = 200;
/// How many of the trials may miss, for "in 4 tries out of 5".
const MISSES: usize = TRIALS / 5;

#[derive(Debug, Clone)]
pub struct SelfCheck<'a> {
    pub margin: f64,
    pub points: Vec<Sensitivity<'a>>,
}

#[derive(Debug, Clone)]
pub struct Sensitivity<'a> {
    pub at: At<'a>,
    pub metric: &'a Metric<'a>,
    /// Half of its launches: those of one side.
    pub rounds: usize,
    /// Of its odd launches against its even ones, which is like two cells of one run.
    pub interleaved: Verdict,
    /// Of its later launches against its earlier ones, which is like two runs.
    pub consecutive: Verdict,
    /// The slowdown that a comparison without a margin finds in 4 tries out of 5, with `rounds` a side.
    /// None if those are too few for a gate over all the points.
    pub smallest_change: Option<f64>,
    /// The rounds with which it is shown to be within the margin in 4 tries out of 5.
    /// None if even the last of [`SelfCheck::ROUNDS`] will not do.
    pub rounds_needed: Option<usize>,
}

impl Sensitivity<'_> {
    /// The slowdown that fails a gate with this margin as reliably.
    pub fn smallest_failure(&self, margin: f64) -> Option<f64> {
        self.smallest_change.map(|change| (1.0 + change) * (1.0 + margin) - 1.0)
    }
}

impl<'a> SelfCheck<'a> {
    /// The round counts that are tried.
    pub const ROUNDS: [usize; 12] = [4, 6, 8, 10, 15, 20, 30, 40, 60, 80, 120, 160];
    /// Fewer say too little about the noise.
    pub const FEWEST_LAUNCHES: usize = 8;

    /// Of the points that are `ok`, and have enough launches and only positive values.
    pub fn of(dataset: &'a Dataset<'a>, margin: f64) -> SelfCheck<'a> {
        let usable = dataset.points().filter(|at| at.point.is_usable());
        let mut points: Vec<(At, &Metric)> = usable.filter_map(|at| Some((at, at.point.lead()?))).collect();
        points
            .retain(|(_, metric)| metric.summary.count >= Self::FEWEST_LAUNCHES && metric.summary.min > 0.0);

        let gate = |is_new: fn(usize, usize) -> bool| {
            let tests = points.iter().map(|(_, metric)| {
                let side = |new| {
                    let ours = |&(index, _): &(usize, f64)| is_new(index, metric.summary.count) == new;
                    vec![stats::sorted(metric.values().enumerate().filter(ours).map(|(_, value)| value))]
                };
                Tests::of(&side(false), &side(true), metric.info.better, margin)
            });
            verdict::decide(&tests.collect::<Vec<_>>(), 1)
        };
        let gates = gate(|index, _| index % 2 == 1).into_iter().zip(gate(|index, count| index >= count / 2));
        let checked = points.iter().zip(gates).map(|(&(at, metric), (interleaved, consecutive))| {
            let mut noise = Noise { values: metric.values().collect(), random: ChaCha8Rng::seed_from_u64(0) };
            let rounds = metric.summary.count / 2;
            let fewest = launches_to_fire(points.len()) as usize;
            let mut candidates = Self::ROUNDS.into_iter().filter(|&rounds| rounds >= fewest);
            Sensitivity {
                at,
                metric,
                rounds,
                interleaved: interleaved.verdict,
                consecutive: consecutive.verdict,
                smallest_change: noise.smallest_change(rounds, points.len()).filter(|_| rounds >= fewest),
                rounds_needed: candidates.find(|&rounds| noise.stays_within(rounds, margin)),
            }
        });
        SelfCheck { margin, points: checked.collect() }
    }
}

struct Noise {
    values: Vec<f64>,
    random: ChaCha8Rng,
}

impl Noise {
    fn draw(&mut self, rounds: usize) -> Vec<f64> {
        stats::sorted((0..rounds).filter_map(|_| self.values.choose(&mut self.random).copied()))
    }

    /// A test rejects once no more than its critical number of ratios lie below 1, so the factor that
    /// lifts the next one to 1 is the smallest that it finds.
    fn smallest_change(&mut self, rounds: usize, points: usize) -> Option<f64> {
        let critical = stats::critical_u(rounds, rounds, ALPHA / points as f64)?;
        let factors = stats::sorted((0..TRIALS).map(|_| {
            let (baseline, new) = (self.draw(rounds), self.draw(rounds));
            1.0 / stats::Ratios::of(&new, &baseline).nth(critical)
        }));
        Some(factors[TRIALS - MISSES - 1] - 1.0)
    }

    fn stays_within(&mut self, rounds: usize, margin: f64) -> bool {
        let Some(critical) = stats::critical_u(rounds, rounds, ALPHA / 2.0) else { return false };
        let mut misses = (0..TRIALS).filter(|_| {
            let (baseline, new) = (self.draw(rounds), self.draw(rounds));
            let ratios_above = |bound: f64| -> usize {
                new.iter().map(|&new| baseline.partition_point(|baseline| baseline * bound < new)).sum()
            };
            ratios_above(1.0 + margin) > critical || rounds * rounds - ratios_above(1.0 - margin) > critical
        });
        misses.nth(MISSES).is_none()
    }
}
