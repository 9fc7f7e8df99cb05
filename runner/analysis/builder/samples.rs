//! Gathers the launches of both sides of one point, and runs the rank tests on them.

use itertools::Itertools;

use crate::analysis::adjustment::{self, Side};
use crate::analysis::cell::Cell;
use crate::analysis::drift::{self, Allowance};
use crate::analysis::point::Metric;
use crate::analysis::significance::{Groups, Method, Question, Tests};
use crate::analysis::stats::{self, Summary};
use crate::analysis::totals::Costs;
use crate::model::Better;

/// The launches of one point on both sides of a comparison.
pub(super) struct Samples<'a> {
    /// The baseline's launches, then the new side's launches.
    pub sides: [Side<'a>; 2],
    /// For each group in `sides`, the launches that timed out, as values that rank worst.
    timeouts: [Groups; 2],
    /// What stands for a launch's cost when the total times are compared.
    pub costs: Costs,
    /// How far the machine may have drifted between the sides.
    pub drift: Allowance,
    /// The number of failed launches of both sides together.
    pub failed_launches: usize,
}

/// What the rank tests found at one point.
pub(super) struct RankTestResult<'a> {
    pub tests: Tests,
    /// The launches at an equal state of the machine, if `tests` rests on those.
    pub adjusted_sides: Option<[Side<'a>; 2]>,
    /// The ratio that the sides' states alone would give, where that can be told.
    pub state_ratio: Option<f64>,
}

impl<'a> Samples<'a> {
    /// `baselines` has the baseline's cell in each run, with its metric at this point. `interleaved` says
    /// that both sides ran in the same runs.
    pub fn gather(
        baselines: &[(Cell<'a>, &'a Metric<'a>)],
        new_cell: Cell<'a>,
        new_metric: &'a Metric<'a>,
        interleaved: bool,
    ) -> Samples<'a> {
        let better = new_metric.info.better;
        let new_side = group_by_run(new_metric, interleaved);
        let new_timeouts = timeouts_by_group(new_cell, &new_side, better);

        let mut baseline_side = Side::new();
        let mut baseline_timeouts = Groups::new();
        let mut metrics = vec![new_metric];
        let mut costs = Costs::Means;
        let mut failed_launches = new_cell.failed_launches();
        for &(cell, metric) in baselines {
            if cell.has_earlier_timing != new_cell.has_earlier_timing {
                costs = Costs::Values;
            }
            let groups = group_by_run(metric, interleaved);
            baseline_timeouts.extend(timeouts_by_group(cell, &groups, better));
            baseline_side.extend(groups);
            metrics.push(metric);
            failed_launches += cell.failed_launches();
        }
        // Runs of one launch each need no groups, since their spread is the drift.
        if baseline_side.iter().all(|group| group.len() == 1) {
            baseline_side = vec![baseline_side.concat()];
            baseline_timeouts = vec![baseline_timeouts.concat()];
        }
        let drift = if interleaved {
            Allowance::NONE
        } else {
            drift::allowance(&metrics)
        };
        Samples {
            sides: [baseline_side, new_side],
            timeouts: [baseline_timeouts, new_timeouts],
            costs,
            drift,
            failed_launches,
        }
    }

    /// Summarises the baseline's launches of all runs together.
    pub fn baseline_summary(&self) -> Summary {
        let [baseline, _] = &self.sides;
        let values = baseline.iter().flatten().map(|launch| launch.value);
        Summary::of(values).expect("a metric has values")
    }

    /// Tests the launches as they were measured.
    pub fn test(&self, question: Question) -> RankTestResult<'a> {
        RankTestResult {
            tests: self.rank_tests(&self.sides, question, 1.0),
            adjusted_sides: None,
            state_ratio: None,
        }
    }

    /// Adds to the outcome how much of its ratio the machine's state explains. With `adjust`, the tests are
    /// also replaced by tests at an equal state. Nothing changes if the launches cannot be adjusted.
    pub fn account_for_state(
        &self,
        outcome: &mut RankTestResult<'a>,
        question: Question,
        adjust: bool,
    ) {
        let Some((adjusted_sides, error)) = adjustment::adjusted(&self.sides, question.better)
        else {
            return;
        };
        let adjusted_tests = self.adjusted_tests(&adjusted_sides, question, error);
        if let Some(measured) = outcome.tests.ratio
            && let Some(corrected) = adjusted_tests.ratio
        {
            outcome.state_ratio = Some(measured.estimate / corrected.estimate);
        }
        if adjust {
            outcome.tests = adjusted_tests;
            outcome.adjusted_sides = Some(adjusted_sides);
        }
    }

    /// Tests adjusted sides. The verdict must hold even if the correction is off by `error`, a logarithm,
    /// in either direction.
    fn adjusted_tests(&self, sides: &[Side; 2], mut question: Question, error: f64) -> Tests {
        // The probes do not see all of the drift between runs, so the remaining scatter still gets its allowance.
        if question.drift != Allowance::NONE {
            let mut runs = Vec::new();
            for run in sides.iter().flatten() {
                runs.push(run.iter().map(|launch| launch.value).collect_vec());
            }
            question.drift = drift::allowance_between(&runs);
        }
        let mut tests = self.rank_tests(sides, question, 1.0);
        for offset in [-error, error] {
            tests = tests.and(self.rank_tests(sides, question, offset.exp()));
        }
        tests
    }

    /// Tests the sides, with their time-outs, after multiplying the new side's values by `factor`.
    fn rank_tests(&self, sides: &[Side; 2], question: Question, factor: f64) -> Tests {
        let [baseline_side, new_side] = sides;
        let [baseline_timeouts, new_timeouts] = &self.timeouts;
        let baseline = values_to_rank(baseline_side, baseline_timeouts, 1.0);
        let new = values_to_rank(new_side, new_timeouts, factor);
        Tests::of(&baseline, &new, question, Method::Ranks)
    }
}

/// Returns each group's values multiplied by `factor`, together with its time-outs, ascending.
fn values_to_rank(side: &Side, timeouts: &Groups, factor: f64) -> Groups {
    let mut groups = Groups::new();
    for (launches, timeouts) in side.iter().zip(timeouts) {
        let measured = launches.iter().map(|launch| launch.value * factor);
        groups.push(stats::sorted(measured.chain(timeouts.iter().copied())));
    }
    groups
}

/// Makes a group of each run's launches. Interleaved launches stay in one group, and so do runs of one
/// launch each, since their spread is the drift.
fn group_by_run<'a>(metric: &Metric<'a>, interleaved: bool) -> Side<'a> {
    if interleaved || metric.launches_by_run().all(|run| run.len() == 1) {
        return vec![metric.launches.clone()];
    }
    metric.launches_by_run().map(<[_]>::to_vec).collect()
}

/// For each group of a side, returns the cell's time-outs in that group's runs, as values that rank worst.
fn timeouts_by_group(cell: Cell, side: &Side, better: Better) -> Groups {
    let mut groups = Groups::new();
    for group in side {
        let timeouts = cell
            .timeouts(better)
            .filter(|&(run, _)| side.len() == 1 || run == group[0].run)
            .map(|(_, worst)| worst);
        groups.push(timeouts.collect());
    }
    groups
}
