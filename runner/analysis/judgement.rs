//! Turns the verdicts of comparisons and limits into an exit code, a headline and a list of reasons.
//!
//! This is the last step of the analysis. The `reasons` module finds everything that speaks against a
//! pass, and the gravest reason sets the exit code. The `known` module first takes out what known failures excuse.

mod known;
mod reasons;

use std::cmp::Reverse;

use itertools::Itertools;

use self::reasons::Reasons;
use super::comparison::{Comparison, Pair};
use super::dataset::{Dataset, is_run_axis};
use super::known_failures::KnownOutcome;
use super::limits::LimitCheck;
use super::provenance::extension;
use super::sequential::unfinished_cells;
use super::verdict::Verdict;
use crate::base::text::change;
use crate::base::text::units::{one_line, percent};
use crate::model::{Exit, Key, Requirement, Status};

/// All that a gate rests on, and its outcome. Every output and the exit code come from this.
#[derive(Debug, Clone)]
pub struct GateResults<'a> {
    /// The run or runs under judgement.
    pub dataset: &'a Dataset<'a>,
    pub comparisons: Vec<Comparison<'a>>,
    pub limits: Vec<LimitCheck<'a>>,
    pub judgement: Judgement,
}

/// The overall outcome of a run or a comparison.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgement {
    pub exit: Exit,
    /// Whether there is a margin or a limit.
    pub is_gate: bool,
    /// Whether all the demands of `--strict` applied.
    pub is_strict: bool,
    /// The outcome in a few words.
    pub headline: String,
    /// How many points of the gates and limits are undecided.
    pub undecided: usize,
    /// The gravest outcome of any cell that a known failure names. None if there is no such cell.
    pub known_outcome: Option<KnownOutcome>,
    /// A sentence for each thing that kept the exit code from 0 or that weakens a pass, the gravest first.
    pub reasons: Vec<String>,
}

impl<'a> GateResults<'a> {
    /// Judges by the comparisons and limits of the runs' suites. A run that was made with `--strict` is
    /// judged strictly, whatever `strict` says.
    pub fn as_planned(dataset: &'a Dataset, strict: bool) -> Self {
        let strict = strict || dataset.is_strict();
        GateResults::new(dataset, dataset.comparisons(), dataset.limits(), strict)
    }

    /// Judges by the given comparisons and limits. `strict` adds every requirement.
    pub fn new(
        dataset: &'a Dataset,
        comparisons: Vec<Comparison<'a>>,
        limits: Vec<LimitCheck<'a>>,
        strict: bool,
    ) -> Self {
        let judgement = Judgement::of(dataset, &comparisons, &limits, strict);
        GateResults {
            dataset,
            comparisons,
            limits,
            judgement,
        }
    }
}

impl Judgement {
    /// Judges the dataset's cells, and the given comparisons and limits. `strict` adds every requirement.
    pub fn of(
        dataset: &Dataset,
        comparisons: &[Comparison],
        limits: &[LimitCheck],
        strict: bool,
    ) -> Self {
        let is_gate = !limits.is_empty() || gates(comparisons).next().is_some();
        let comparisons = &known::judged_comparisons(comparisons);
        let limits = &known::judged_limits(dataset, limits);
        let mut reasons = collect_reasons(dataset, comparisons, limits, strict);
        let is_unfinished = is_gate && check_gated_runs(dataset, comparisons, &mut reasons);
        for warning in dataset.runs.iter().filter_map(extension) {
            reasons.add(Exit::Ok, warning);
        }

        let mut found = reasons.into_found();
        let is_otherwise_fine = found.iter().all(|&(exit, _)| exit == Exit::Ok);
        let cases = dataset.known_cases();
        let known_outcome = cases.iter().map(|case| case.outcome).max();
        found.extend(known::sentences(&cases, &dataset.naming_keys(), strict));
        found.sort_by_key(|&(exit, _)| Reverse(exit));
        let exit = found.first().map_or(Exit::Ok, |&(exit, _)| exit);
        let undecided = count_undecided(comparisons, limits);
        let headline = match exit {
            Exit::Ok if is_gate => &headline_of_pass(comparisons, limits, known_outcome),
            Exit::Ok if known_outcome == Some(KnownOutcome::Fails) => {
                "Nothing failed, apart from known failures"
            }
            Exit::Ok if known_outcome.is_some() => "Nothing failed",
            Exit::Ok => "Compared without a margin, so nothing was gated",
            Exit::GateFailed => "The gate failed",
            Exit::Undecided if is_otherwise_fine => {
                "A known failure passes now, which --strict does not allow"
            }
            Exit::Undecided if is_unfinished => {
                "The gate could not decide, since the run is not complete"
            }
            Exit::Undecided => "The gate could not decide",
            _ if is_all_skipped(dataset) => "No cell gave a result to go by",
            _ => "Not every cell ran as it should",
        };
        let sentences = found.iter().map(|(_, reason)| one_line(reason));
        Judgement {
            exit,
            is_gate,
            is_strict: strict,
            headline: headline.to_owned(),
            undecided,
            known_outcome,
            reasons: sentences.dedup().collect(),
        }
    }

    /// Whether there is an outcome to tell to someone who did not ask for one.
    pub fn is_worth_telling(&self) -> bool {
        self.is_gate || self.exit != Exit::Ok || self.known_outcome.is_some()
    }
}

/// Checks the cells, the comparisons and the limits, each with the requirements that apply to it.
fn collect_reasons(
    dataset: &Dataset,
    comparisons: &[Comparison],
    limits: &[LimitCheck],
    strict: bool,
) -> Reasons {
    let mut reasons = Reasons::new(dataset.naming_keys());
    reasons.check_cells(dataset);
    if strict {
        reasons.require_no_skips(dataset, dataset.points());
        reasons.require_confirmed(dataset.cells.iter());
    }
    let mut limits_must_be_decided = strict;
    for comparison in comparisons {
        let must_be_decided = strict || comparison.require.contains(&Requirement::Decided);
        limits_must_be_decided |= must_be_decided;
        reasons.check_comparison(comparison, must_be_decided);
        if strict {
            // The other requirements were checked above, for the whole dataset.
            continue;
        }
        if comparison.require.contains(&Requirement::NoSkips) {
            reasons.require_no_skips(dataset, comparison.all_points());
        }
        if comparison.require.contains(&Requirement::Confirmed) {
            let cells = comparison
                .all_points()
                .map(|at| at.cell)
                .unique_by(|&cell| std::ptr::from_ref(cell))
                .sorted_by_key(|cell| cell.index);
            reasons.require_confirmed(cells);
        }
    }
    for check in limits {
        reasons.check_limit(check, limits_must_be_decided);
    }
    reasons
}

/// Records what a gate says of its runs as a whole. Returns whether a run is not complete.
fn check_gated_runs(dataset: &Dataset, comparisons: &[Comparison], reasons: &mut Reasons) -> bool {
    let unfinished = unfinished_cells(dataset);
    reasons.add_unfinished(&unfinished);
    reasons.add_awaiting_controls(dataset);
    if comparisons.iter().any(is_between_runs_without_margin) {
        let text =
            "the runs are not gated against each other here; `mpitrial compare BASE NEW` does that";
        reasons.add(Exit::Ok, text.to_owned());
    }
    !unfinished.is_empty() || dataset.awaits_controls()
}

/// The comparisons that have a margin.
fn gates<'c, 'a>(comparisons: &'c [Comparison<'a>]) -> impl Iterator<Item = &'c Comparison<'a>> {
    comparisons
        .iter()
        .filter(|comparison| comparison.margin.is_some())
}

/// Whether runs are compared that `compare BASE NEW` would gate. It gates no site against another.
fn is_between_runs_without_margin(comparison: &Comparison) -> bool {
    let axis = comparison.axis();
    is_run_axis(axis) && Key::of(axis) != Key::SITE && comparison.margin.is_none()
}

fn is_all_skipped(dataset: &Dataset) -> bool {
    let mut cells = dataset.cells.iter();
    cells.all(|cell| cell.status == Status::Skipped)
}

/// Counts the undecided points of the gates and of the limits.
fn count_undecided(comparisons: &[Comparison], limits: &[LimitCheck]) -> usize {
    let of_gates: usize = gates(comparisons)
        .map(|gate| gate.count(Verdict::Undecided))
        .sum();
    let of_limits = limits
        .iter()
        .flat_map(|check| &check.points)
        .filter(|point| point.doubt().is_some())
        .count();
    of_gates + of_limits
}

/// The headline of a gate that passed, with the greatest slowdown that any point's interval allows.
fn headline_of_pass(
    comparisons: &[Comparison],
    limits: &[LimitCheck],
    known_outcome: Option<KnownOutcome>,
) -> String {
    let pairs: Vec<&Pair> = gates(comparisons).flat_map(|gate| &gate.pairs).collect();
    if pairs.is_empty() && limits.is_empty() {
        return "Nothing was gated, since known failures leave the gate no point".to_owned();
    }
    let mut headline = "The gate passed".to_owned();
    if known_outcome.is_some_and(|outcome| outcome != KnownOutcome::Passes) {
        headline += ", apart from known failures";
    }
    if count_undecided(comparisons, limits) > 0 {
        headline += ", though some points are undecided";
    }
    let greatest_slowdown = pairs
        .iter()
        .filter_map(|pair| greatest_possible_slowdown(pair))
        .reduce(f64::max);
    match greatest_slowdown {
        Some(slowdown) if slowdown > 0.0 => {
            let bound = percent(round_up_for_percent(slowdown));
            headline += &format!(". It rules out a slowdown of more than {bound}");
        }
        Some(_) => headline += ". It rules out any slowdown",
        None => {}
    }
    let worst_mean = pairs
        .iter()
        .filter_map(|pair| Some((pair.far_worse_mean()?, &pair.metric.unit)))
        .max_by(|(one, _), (other, _)| one.total_cmp(other));
    if let Some((slowdown, unit)) = worst_mean {
        let change = change::of(1.0 + slowdown, unit);
        headline += &format!(
            " in the typical launch. By the mean, a few slow launches made a point {change}"
        );
    }
    headline
}

/// The greatest slowdown that is not ruled out for a pair of a gate that passed.
fn greatest_possible_slowdown(pair: &Pair) -> Option<f64> {
    match pair.worse_interval() {
        Some(interval) => Some(interval.high),
        // A point without an interval passes only with a verdict, and that verdict rules out its margin.
        None => pair.margin,
    }
}

/// Rounds a fraction up to the last digit that is printed. Percentages have a decimal only below 10%.
fn round_up_for_percent(fraction: f64) -> f64 {
    let steps = if fraction < 0.099 { 1000.0 } else { 100.0 };
    (fraction * steps).ceil() / steps
}
