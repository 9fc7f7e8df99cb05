//! What a gate can see on the machine that a run was made on.
//!
//! Nothing changed between the launches of a cell, so every difference among them is noise. Splitting
//! them shows whether a gate would raise a false alarm, and resampling them shows what it would catch.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::dataset::{At, Dataset};
use super::deciding::{self, Evidence};
use super::drift::{self, Allowance};
use super::margin::Margins;
use super::point::{LaunchValue, Metric};
use super::significance::{Method, Question, Tests};
use super::stats::{self, ALPHA};
use super::totals::{self, Costs, Totals};
use super::verdict::{Verdict, launches_to_fire, worse};
use crate::model::Better;

const TRIALS: usize = 200;
/// How many of the trials may miss, for "in 4 tries out of 5".
const MISSES: usize = TRIALS / 5;

#[derive(Debug, Clone)]
pub struct SelfCheck<'a> {
    pub margin: f64,
    pub points: Vec<Sensitivity<'a>>,
    /// The least margins with which 90% of unchanged gates pass. None without points.
    pub recommended: Option<Margins>,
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
    /// The rounds with which it is shown not to be worse than the margin in 4 tries out of 5.
    /// None if even the last of [`SelfCheck::ROUNDS`] will not do.
    pub rounds_needed: Option<usize>,
}

impl Sensitivity<'_> {
    /// The slowdown that fails a gate with this margin as reliably.
    pub fn smallest_failure(&self, margin: f64) -> Option<f64> {
        self.smallest_change
            .map(|change| (1.0 + change) * (1.0 + margin) - 1.0)
    }
}

impl<'a> SelfCheck<'a> {
    /// The round counts that are tried.
    pub const ROUNDS: [usize; 12] = [4, 6, 8, 10, 15, 20, 30, 40, 60, 80, 120, 160];
    /// Fewer say too little about the noise.
    pub const FEWEST_LAUNCHES: usize = 8;

    /// Of the points that are `ok`, and have enough launches and only positive values. `gate_rounds` are
    /// the rounds of the runs that are to be gated.
    pub fn of(dataset: &'a Dataset<'a>, margin: f64, gate_rounds: u32) -> SelfCheck<'a> {
        let usable = dataset.points().filter(|at| at.point.is_usable());
        let mut points: Vec<(At, &Metric)> = usable
            .filter_map(|at| Some((at, at.point.lead()?)))
            .collect();
        points.retain(|(_, metric)| {
            metric.summary.count >= Self::FEWEST_LAUNCHES && metric.summary.min > 0.0
        });

        let interleaved = against_themselves(&points, margin, Split::Interleaved);
        let gates =
            interleaved
                .into_iter()
                .zip(against_themselves(&points, margin, Split::Consecutive));
        let checked =
            points
                .iter()
                .zip(gates)
                .map(|(&(at, metric), (interleaved, consecutive))| {
                    let cost = |value: f64| {
                        if metric.info.better == Better::Lower {
                            value
                        } else {
                            1.0 / value
                        }
                    };
                    let mut noise = Noise {
                        values: metric.values().map(cost).collect(),
                        random: ChaCha8Rng::seed_from_u64(0),
                    };
                    let rounds = metric.summary.count / 2;
                    let fewest = launches_to_fire(points.len()) as usize;
                    let mut candidates =
                        Self::ROUNDS.into_iter().filter(|&rounds| rounds >= fewest);
                    Sensitivity {
                        at,
                        metric,
                        rounds,
                        interleaved,
                        consecutive,
                        smallest_change: noise
                            .smallest_change(rounds, points.len())
                            .filter(|_| rounds >= fewest),
                        rounds_needed: candidates.find(|&rounds| noise.is_cleared(rounds, margin)),
                    }
                });
        SelfCheck {
            margin,
            points: checked.collect(),
            recommended: Margins::recommend(&points, gate_rounds),
        }
    }
}

/// How a point's launches are dealt to the two sides.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Split {
    Interleaved,
    Consecutive,
}

/// The verdicts that `compare` would give if half of each point's launches were the new side.
fn against_themselves(points: &[(At, &Metric)], margin: f64, split: Split) -> Vec<Verdict> {
    let evidence = Vec::from_iter(
        points
            .iter()
            .map(|(at, metric)| split_evidence(*at, metric, margin, split)),
    );
    deciding::gate_verdicts(&evidence)
}

fn split_evidence(at: At, metric: &Metric, margin: f64, split: Split) -> Evidence {
    let mut halves: [Vec<LaunchValue>; 2] = Default::default();
    for (index, launch) in metric.launches.iter().enumerate() {
        let is_new = match split {
            Split::Interleaved => index % 2 == 1,
            Split::Consecutive => index >= metric.launches.len() / 2,
        };
        halves[usize::from(is_new)].push(*launch);
    }
    let values = halves
        .each_ref()
        .map(|half| stats::sorted(half.iter().map(|launch| launch.value)));
    let drift = if split == Split::Consecutive {
        drift::allowance_between(&values)
    } else {
        Allowance::NONE
    };
    let question = Question {
        better: metric.info.better,
        margin,
        drift,
    };
    let [baseline, new] = values.map(|values| vec![values]);
    let typical = Tests::of(&baseline, &new, question, Method::Ranks);
    let mut totals = None;
    if let Some(ratio) = typical.ratio
        && totals::apply_to(at, metric.info)
    {
        let slowdown = 1.0 + worse(ratio.estimate, metric.info.better);
        totals = Totals::of(
            &halves.map(|half| vec![half]),
            Costs::Means,
            question,
            slowdown,
        );
    }
    Evidence { typical, totals }
}

/// One point's launches as costs.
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

    fn is_cleared(&mut self, rounds: usize, margin: f64) -> bool {
        let Some(critical) = stats::critical_u(rounds, rounds, ALPHA / 2.0) else {
            return false;
        };
        let mut misses = (0..TRIALS).filter(|_| {
            let (baseline, new) = (self.draw(rounds), self.draw(rounds));
            let pairs_above =
                |new: &f64| baseline.partition_point(|baseline| baseline * (1.0 + margin) < *new);
            new.iter().map(pairs_above).sum::<usize>() > critical
        });
        misses.nth(MISSES).is_none()
    }
}
