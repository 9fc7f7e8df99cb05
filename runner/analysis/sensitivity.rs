//! What a gate can see on the machine that a run was made on.
//!
//! Nothing changed between the launches of a cell, so every difference among them is noise. Splitting
//! them shows whether a gate would raise a false alarm, and resampling them shows what it would catch.

use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::IndexedRandom;

use super::dataset::{CellPoint, Dataset};
use super::deciding::{self, PairTests};
use super::drift::{self, Allowance};
use super::margin::Margins;
use super::point::{LaunchValue, Metric, as_cost};
use super::significance::{Method, Question, Tests};
use super::stats::{self, ALPHA};
use super::totals::{self, Costs, Totals};
use super::verdict::{Verdict, launches_to_fire, worse};

/// How many times a point's launches are resampled for each question.
const TRIALS: usize = 200;
/// How many of the trials may miss, for "in 4 tries out of 5".
const MISSES: usize = TRIALS / 5;

/// How well a gate with some margin would work on the points of a run.
#[derive(Debug, Clone)]
pub struct SelfCheck<'a> {
    pub margin: f64,
    pub points: Vec<Sensitivity<'a>>,
    /// The least margins with which 90% of unchanged gates pass. None without points.
    pub recommended: Option<Margins>,
}

/// How well a gate would work on one point.
#[derive(Debug, Clone)]
pub struct Sensitivity<'a> {
    pub at: CellPoint<'a>,
    pub metric: &'a Metric<'a>,
    /// Half of the point's launches, which is what one side gets when they are split.
    pub rounds: usize,
    /// The verdict of the odd launches against the even ones, which is like two cells of one run.
    pub interleaved: Verdict,
    /// The verdict of the later launches against the earlier ones, which is like two runs.
    pub consecutive: Verdict,
    /// The slowdown that a comparison without a margin finds in 4 tries out of 5, with `rounds` a side.
    /// None if that many rounds are too few for a gate over all the points.
    pub smallest_change: Option<f64>,
    /// The rounds with which the point is shown not to be worse than the margin in 4 tries out of 5.
    /// None if even the last of [`SelfCheck::ROUNDS`] will not do.
    pub rounds_needed: Option<usize>,
}

impl Sensitivity<'_> {
    /// The slowdown that fails a gate with this margin in 4 tries out of 5.
    pub fn smallest_failure(&self, margin: f64) -> Option<f64> {
        self.smallest_change
            .map(|change| (1.0 + change) * (1.0 + margin) - 1.0)
    }
}

impl<'a> SelfCheck<'a> {
    /// The round counts that are tried.
    pub const ROUNDS: [usize; 12] = [4, 6, 8, 10, 15, 20, 30, 40, 60, 80, 120, 160];
    /// Fewer launches say too little about the noise.
    pub const MIN_LAUNCHES: usize = 8;

    /// Checks the points that are `ok`, and have enough launches and only positive values. `gate_rounds` are
    /// the rounds of the runs that are to be gated.
    pub fn of(dataset: &'a Dataset<'a>, margin: f64, gate_rounds: u32) -> SelfCheck<'a> {
        let mut points: Vec<(CellPoint, &Metric)> = Vec::new();
        for cell_point in dataset.points() {
            if cell_point.point.is_usable()
                && let Some(metric) = cell_point.point.main_metric()
                && metric.summary.count >= Self::MIN_LAUNCHES
                && metric.summary.min > 0.0
            {
                points.push((cell_point, metric));
            }
        }
        let interleaved = against_themselves(&points, margin, Split::Interleaved);
        let consecutive = against_themselves(&points, margin, Split::Consecutive);
        let min_rounds = launches_to_fire(points.len()) as usize;

        let mut sensitivities = Vec::with_capacity(points.len());
        for (index, &(cell_point, metric)) in points.iter().enumerate() {
            let mut noise = Noise::of(metric);
            let rounds = metric.summary.count / 2;
            // This draws even if its result is dropped, and the draws below go on from there.
            let mut smallest_change = noise.smallest_change(rounds, points.len());
            if rounds < min_rounds {
                smallest_change = None;
            }
            sensitivities.push(Sensitivity {
                at: cell_point,
                metric,
                rounds,
                interleaved: interleaved[index],
                consecutive: consecutive[index],
                smallest_change,
                rounds_needed: noise.rounds_needed(min_rounds, margin),
            });
        }
        SelfCheck {
            margin,
            points: sensitivities,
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
fn against_themselves(points: &[(CellPoint, &Metric)], margin: f64, split: Split) -> Vec<Verdict> {
    let evidence: Vec<PairTests> = points
        .iter()
        .map(|&(at, metric)| split_evidence(at, metric, margin, split))
        .collect();
    deciding::gate_verdicts(&evidence)
}

/// Tests one half of a point's launches against the other.
fn split_evidence(at: CellPoint, metric: &Metric, margin: f64, split: Split) -> PairTests {
    let mut baseline = Vec::new();
    let mut new = Vec::new();
    for (index, &launch) in metric.launches.iter().enumerate() {
        let is_new = match split {
            Split::Interleaved => index % 2 == 1,
            Split::Consecutive => index >= metric.launches.len() / 2,
        };
        if is_new {
            new.push(launch);
        } else {
            baseline.push(launch);
        }
    }
    let values = [sorted_values(&baseline), sorted_values(&new)];
    let drift = match split {
        Split::Interleaved => Allowance::NONE,
        Split::Consecutive => drift::allowance_between(&values),
    };
    let question = Question {
        better: metric.info.better,
        margin,
        drift,
    };
    let [baseline_values, new_values] = values;
    let typical = Tests::of(
        &vec![baseline_values],
        &vec![new_values],
        question,
        Method::Ranks,
    );
    let mut totals = None;
    if let Some(ratio) = typical.ratio
        && totals::apply_to(at, metric.info)
    {
        let slowdown = 1.0 + worse(ratio.estimate, metric.info.better);
        let sides = [vec![baseline], vec![new]];
        totals = Totals::of(&sides, Costs::Means, question, slowdown);
    }
    PairTests { typical, totals }
}

fn sorted_values(launches: &[LaunchValue]) -> Vec<f64> {
    stats::sorted(launches.iter().map(|launch| launch.value))
}

/// One point's launches as costs, from which the sides of gates are drawn.
struct Noise {
    costs: Vec<f64>,
    random: ChaCha8Rng,
}

impl Noise {
    fn of(metric: &Metric) -> Noise {
        let better = metric.info.better;
        Noise {
            costs: metric
                .values()
                .map(|value| as_cost(value, better))
                .collect(),
            random: ChaCha8Rng::seed_from_u64(0),
        }
    }

    /// Draws one side's costs with replacement, and returns them ascending.
    fn draw(&mut self, rounds: usize) -> Vec<f64> {
        stats::sorted((0..rounds).filter_map(|_| self.costs.choose(&mut self.random).copied()))
    }

    /// See [`Sensitivity::smallest_change`]. A test rejects once no more than its critical number of ratios
    /// lie below 1. So the factor that lifts the next ratio to 1 is the smallest change that it finds.
    fn smallest_change(&mut self, rounds: usize, points: usize) -> Option<f64> {
        let critical = stats::critical_u(rounds, rounds, ALPHA / points as f64)?;
        let mut factors = Vec::with_capacity(TRIALS);
        for _ in 0..TRIALS {
            let baseline = self.draw(rounds);
            let new = self.draw(rounds);
            factors.push(1.0 / stats::Ratios::of(&new, &baseline).nth(critical));
        }
        Some(stats::sorted(factors)[TRIALS - MISSES - 1] - 1.0)
    }

    /// See [`Sensitivity::rounds_needed`].
    fn rounds_needed(&mut self, min_rounds: usize, margin: f64) -> Option<usize> {
        SelfCheck::ROUNDS
            .into_iter()
            .find(|&rounds| rounds >= min_rounds && self.is_cleared(rounds, margin))
    }

    /// Whether so many rounds show in 4 tries out of 5 that the point is not worse than the margin.
    fn is_cleared(&mut self, rounds: usize, margin: f64) -> bool {
        let Some(critical) = stats::critical_u(rounds, rounds, ALPHA / 2.0) else {
            return false;
        };
        let mut misses = 0;
        for _ in 0..TRIALS {
            let baseline = self.draw(rounds);
            let new = self.draw(rounds);
            let mut pairs_beyond_margin = 0;
            for new_cost in new {
                pairs_beyond_margin +=
                    baseline.partition_point(|cost| cost * (1.0 + margin) < new_cost);
            }
            if pairs_beyond_margin > critical {
                misses += 1;
            }
            if misses > MISSES {
                return false;
            }
        }
        true
    }
}
