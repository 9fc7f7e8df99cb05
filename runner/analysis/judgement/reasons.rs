//! Finds what speaks against a pass in the cells, comparisons and limits, and puts each finding in a sentence.

use itertools::Itertools;

use super::is_all_skipped;
use crate::analysis::cell::Cell;
use crate::analysis::comparison::{Basis, Comparison, Pair, UnpairedReason};
use crate::analysis::dataset::{CellPoint, Dataset};
use crate::analysis::limits::{FAR_OUTSIDE, LimitCheck, LimitOutcome, LimitPoint};
use crate::analysis::same_code::{SameCode, same_code};
use crate::analysis::verdict::Verdict;
use crate::base::text::change;
use crate::base::text::units::{percent, plural};
use crate::model::{Exit, MAX_ROUNDS, Standing, Status};

/// A sentence about undecided points names at most this many of them.
const MAX_NAMED_POINTS: usize = 5;

/// Collects the reasons of a judgement.
pub(super) struct Reasons {
    /// The keys that name a cell for a reader.
    keys: Vec<String>,
    /// Each sentence, with the exit code that it calls for. `Exit::Ok` marks a mere warning.
    found: Vec<(Exit, String)>,
}

struct UndecidedPoint {
    name: String,
    /// About how many rounds would decide the point. None if that would take too many.
    rounds_needed: Option<u32>,
}

impl Reasons {
    /// `keys` are the keys that name a cell for a reader.
    pub fn new(keys: Vec<String>) -> Reasons {
        Reasons {
            keys,
            found: Vec::new(),
        }
    }

    /// Returns the sentences in the order in which they were added, each with its exit code.
    pub fn into_found(self) -> Vec<(Exit, String)> {
        self.found
    }

    /// Records a sentence, with the exit code that it calls for.
    pub fn add(&mut self, exit: Exit, sentence: String) {
        self.found.push((exit, sentence));
    }

    /// Records a sentence like "2 cells failed, such as ...", unless there are no cases.
    fn add_cells(&mut self, exit: Exit, what: &str, cases: Vec<String>) {
        if let Some(summary) = summarize("cell", what, &cases) {
            self.add(exit, summary);
        }
    }

    /// Records a sentence like "3 points regressed, such as ...", unless there are no cases. `scope` is a
    /// prefix that names the comparison or the limit.
    fn add_points(&mut self, exit: Exit, scope: &str, what: &str, cases: Vec<String>) {
        if let Some(summary) = summarize("point", what, &cases) {
            self.add(exit, format!("{scope}{summary}"));
        }
    }

    /// Records which of `total` points are undecided, and how many rounds would decide them.
    fn add_undecided(&mut self, scope: &str, total: usize, points: &[UndecidedPoint]) {
        if points.is_empty() {
            return;
        }
        let mut names = points
            .iter()
            .take(MAX_NAMED_POINTS)
            .map(|point| &point.name)
            .join("; ");
        if points.len() > MAX_NAMED_POINTS {
            names += &format!("; and {} more", points.len() - MAX_NAMED_POINTS);
        }
        let count = format!("{} of {}", points.len(), plural(total, "point"));
        let remedy = rounds_to_decide(points);
        let sentence = format!("{scope}{count} undecided ({names}); {remedy}");
        self.add(Exit::Ok, sentence);
    }

    /// Records the cells that were stopped early. A gate cannot decide while there are any.
    pub fn add_unfinished(&mut self, cells: &[Cell]) {
        let cases = cells.iter().map(|cell| cell.describe(&self.keys)).collect();
        self.add_cells(Exit::Undecided, "with fewer launches than planned", cases);
    }

    /// Records the cells that were stopped before their controls. A gate cannot decide while there are any.
    pub fn add_awaiting_controls(&mut self, dataset: &Dataset) {
        let awaiting = dataset.cells.iter().filter(|cell| cell.awaits_controls);
        let cases = awaiting.map(|cell| cell.describe(&self.keys)).collect();
        let what = "never held against a control, which `mpitrial run --resume` launches";
        self.add_cells(Exit::Undecided, what, cases);
    }

    /// Describes each cell that has the given status, with the first line of its reason.
    fn cells_with<'a>(&self, status: Status, cells: impl Iterator<Item = Cell<'a>>) -> Vec<String> {
        let mut cases = Vec::new();
        for cell in cells.filter(|cell| cell.status == status) {
            let first_line = cell.reason.unwrap_or("").lines().next().unwrap_or("");
            cases.push(format!("{} ({first_line})", cell.describe(&self.keys)));
        }
        cases
    }

    /// Records the cells that failed or were contradicted without being known to, and whether no cell could run at all.
    pub fn check_cells(&mut self, dataset: &Dataset) {
        let unexcused = dataset.cells.iter().filter(|cell| cell.excuse.is_none());
        let failed = self.cells_with(Status::Failed, unexcused.clone());
        self.add_cells(Exit::CellFailed, "failed", failed);

        let contradicted = self.cells_with(Status::Contradicted, unexcused);
        self.add_cells(Exit::CellFailed, "did not run as specified", contradicted);

        if is_all_skipped(dataset) {
            let first_reason = dataset.cells.first().and_then(|cell| cell.reason);
            let reason = first_reason.unwrap_or("there are none");
            self.add(Exit::CellFailed, format!("no cell could run: {reason}"));
        }
    }

    /// Records the skipped points among `points`, and the dataset's skipped cells that have no points.
    pub fn require_no_skips<'a>(
        &mut self,
        dataset: &Dataset,
        points: impl Iterator<Item = CellPoint<'a>>,
    ) {
        let what = "skipped, and `no-skips` is required";
        let without_points = dataset.cells.iter().filter(|cell| cell.points.is_empty());
        let skipped_cells = self.cells_with(Status::Skipped, without_points);
        self.add_cells(Exit::Undecided, what, skipped_cells);

        let mut skipped_points = Vec::new();
        for at in points.filter(|at| at.point.status == Status::Skipped) {
            let reason = at.point.reason.unwrap_or("");
            skipped_points.push(format!("{} ({reason})", at.describe(&self.keys)));
        }
        self.add_points(Exit::Undecided, "", what, skipped_points);
    }

    /// Records the cells that ran well, but have a setting that no evidence confirms.
    pub fn require_confirmed<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) {
        let mut cases = Vec::new();
        for cell in cells {
            if cell.status == Status::Ok && cell.standing() != Standing::Confirmed {
                let why = why_unconfirmed(cell);
                cases.push(format!("{} ({why})", cell.describe(&self.keys)));
            }
        }
        let what = "with an unchecked setting, and `confirmed` is required";
        self.add_cells(Exit::Undecided, what, cases);
    }

    /// Records what keeps a comparison from passing. One without a margin is checked only if it must be decided.
    pub fn check_comparison(&mut self, comparison: &Comparison, must_be_decided: bool) {
        let is_gate = comparison.margin.is_some();
        if !is_gate && !must_be_decided {
            return;
        }
        let scope = format!("{}: ", comparison.title);
        if is_gate {
            self.check_regressions(comparison, &scope);
        }
        self.check_launch_counts(comparison, &scope);

        let missing = unpaired_points(comparison, UnpairedReason::Missing);
        self.add_points(Exit::Undecided, &scope, "missing on the new side", missing);
        let incomparable = unpaired_points(comparison, UnpairedReason::Incomparable);
        self.add_points(Exit::Undecided, &scope, "not comparable", incomparable);

        self.check_undecided_pairs(comparison, &scope, must_be_decided);
        self.check_identical_code(comparison, &scope);
        if comparison.is_against_itself {
            let sentence = format!("{scope}both sides are the same launches");
            self.add(Exit::Undecided, sentence);
        }
        let only_lacks_partners = comparison
            .unpaired
            .iter()
            .all(|point| point.kind == UnpairedReason::NoPartner);
        if comparison.pairs.is_empty() && only_lacks_partners && !comparison.has_excused_side {
            let sentence = format!("{scope}no point could be compared");
            self.add(Exit::Undecided, sentence);
        }
    }

    fn check_regressions(&mut self, comparison: &Comparison, scope: &str) {
        let mut cases = Vec::new();
        for pair in &comparison.pairs {
            if pair.verdict != Verdict::Regressed {
                continue;
            }
            let mut case = pair.describe(&comparison.keys);
            if let Some(worse) = pair.worse() {
                case += &format!(" ({})", change::of(1.0 + worse, &pair.metric.unit));
            }
            cases.push(case);
        }
        self.add_points(Exit::GateFailed, scope, "regressed", cases);
    }

    /// Records the pairs whose launches are too few to show any change.
    fn check_launch_counts(&mut self, comparison: &Comparison, scope: &str) {
        let mut cases = Vec::new();
        for pair in comparison.pairs.iter().filter(|pair| pair.lacks_launches()) {
            let name = pair.describe(&comparison.keys);
            let new = pair.new_summary.count;
            let baseline = pair.baseline_summary.count;
            cases.push(format!("{name} ({new} against {baseline})"));
        }
        let needed = comparison.launches_needed();
        let what = format!("with too few launches, as the gate needs {needed} a side in each run");
        self.add_points(Exit::Undecided, scope, &what, cases);
    }

    /// Records the pairs that are undecided although they have enough launches.
    fn check_undecided_pairs(
        &mut self,
        comparison: &Comparison,
        scope: &str,
        must_be_decided: bool,
    ) {
        let keys = &comparison.keys;
        let undecided: Vec<&Pair> = comparison
            .pairs
            .iter()
            .filter(|pair| pair.verdict == Verdict::Undecided && pair.enough_launches)
            .collect();
        if let Some(bound) = comparison.pairs.first().and_then(Pair::far_bound) {
            let what = format!(
                "undecided, and perhaps far worse (a pass must rule out {})",
                percent(bound)
            );
            let cases = undecided
                .iter()
                .filter(|pair| pair.may_be_far_worse())
                .map(|pair| pair.describe(keys) + &describe_worst_case(pair))
                .collect();
            self.add_points(Exit::Undecided, scope, &what, cases);
        }
        if must_be_decided {
            let what = "undecided, and `decided` is required";
            let cases = undecided.iter().map(|pair| pair.describe(keys)).collect();
            self.add_points(Exit::Undecided, scope, what, cases);
        }
        let mut points = Vec::new();
        for pair in undecided {
            points.push(UndecidedPoint {
                name: pair.describe(keys),
                rounds_needed: pair.rounds_needed,
            });
        }
        self.add_undecided(scope, comparison.pairs.len(), &points);
    }

    /// A gate between two programs cannot pass if the programs are identical. Other gates only warn that
    /// the code is the same.
    fn check_identical_code(&mut self, comparison: &Comparison, scope: &str) {
        let what = "where the two programs are identical (if they should differ, check that `inputs` lists \
                    all that the build reads)";
        let cases = pairs_with_same_code(comparison, SameCode::NothingDiffers);
        self.add_points(Exit::Undecided, scope, what, cases);

        let what = "with identical code in the files that both sides name (what a script starts is not compared)";
        let cases = pairs_with_same_code(comparison, SameCode::OnlyUseDiffers);
        self.add_points(Exit::Ok, scope, what, cases);
    }

    /// Records the points that break a limit, and the points that leave it undecided.
    pub fn check_limit(&mut self, check: &LimitCheck, must_be_decided: bool) {
        let scope = match &check.limit.name {
            Some(name) => format!("the limit {name}: "),
            None => format!("the limit on {}: ", check.limit.metric),
        };

        let broken = self.limit_points(check, |point| point.outcome == LimitOutcome::Broken);
        self.add_points(Exit::GateFailed, &scope, "outside it", broken);

        let unmeasured = self.limit_points(check, |point| point.summary.is_none());
        self.add_points(Exit::Undecided, &scope, "without a result", unmeasured);

        let what = "with too few launches for an interval";
        let too_few = self.limit_points(check, |point| {
            point.summary.is_some() && point.interval.is_none()
        });
        self.add_points(Exit::Undecided, &scope, what, too_few);

        if must_be_decided {
            let what = "straddling it, and `decided` is required";
            let straddling = self.limit_points(check, |point| {
                point.interval.is_some() && point.outcome == LimitOutcome::Undecided
            });
            self.add_points(Exit::Undecided, &scope, what, straddling);
        }

        let what = format!("that may be over {} outside it", percent(FAR_OUTSIDE));
        let far_outside = self.limit_points(check, |point| {
            point.interval.is_some() && point.may_be_far_outside
        });
        self.add_points(Exit::Undecided, &scope, &what, far_outside);

        let mut undecided = Vec::new();
        for point in &check.points {
            if point.doubt().is_some() && point.interval.is_some() {
                undecided.push(UndecidedPoint {
                    name: point.at.describe(&self.keys),
                    rounds_needed: point.rounds_needed,
                });
            }
        }
        self.add_undecided(&scope, check.points.len(), &undecided);

        let what = "far better than the reference, which is stale (`baseline RUN --references` prints new ones)";
        let stale = self.limit_points(check, |point| point.is_reference_stale);
        self.add_points(Exit::Ok, &scope, what, stale);

        if check.points.is_empty() {
            self.add(Exit::Undecided, format!("{scope}it matches no point"));
        }
    }

    /// Describes the points of a limit that meet a condition.
    fn limit_points(&self, check: &LimitCheck, condition: fn(&LimitPoint) -> bool) -> Vec<String> {
        check
            .points
            .iter()
            .filter(|point| condition(point))
            .map(|point| point.describe(&self.keys))
            .collect()
    }
}

/// Counts the cases and names the first, as in "3 points regressed, such as ...". Returns None without cases.
pub(super) fn summarize(noun: &str, what: &str, cases: &[String]) -> Option<String> {
    let first = cases.first()?;
    let count = plural(cases.len(), noun);
    let joint = if cases.len() == 1 { ":" } else { ", such as" };
    Some(format!("{count} {what}{joint} {first}"))
}

/// Says how many rounds would decide the points.
fn rounds_to_decide(points: &[UndecidedPoint]) -> String {
    let rounds: Vec<u32> = points
        .iter()
        .filter_map(|point| point.rounds_needed)
        .collect();
    let decidable = rounds.len();
    let them = if points.len() == 1 { "it" } else { "them" };
    match rounds.iter().max() {
        None => format!("deciding {them} would take over {MAX_ROUNDS} rounds"),
        Some(most) if decidable == points.len() => {
            format!("about {most} rounds would decide {them}")
        }
        Some(most) => format!(
            "about {most} rounds would decide {decidable}, and the rest take over {MAX_ROUNDS}"
        ),
    }
}

/// Names the first label of a cell that is not confirmed, with what its check found.
fn why_unconfirmed(cell: Cell) -> String {
    let mut checks = cell.standings.iter();
    match checks.find(|check| check.standing != Standing::Confirmed) {
        Some(check) => format!("{}: {}", check.label, check.detail),
        None => "the run holds no evidence".to_owned(),
    }
}

/// Describes the points that got no ratio for the given kind of reason.
fn unpaired_points(comparison: &Comparison, kind: UnpairedReason) -> Vec<String> {
    comparison
        .unpaired
        .iter()
        .filter(|point| point.kind == kind)
        .map(|point| format!("{} ({})", point.at.describe(&comparison.keys), point.reason))
        .collect()
}

/// Describes the pairs whose sides ran the same code in the given way.
fn pairs_with_same_code(comparison: &Comparison, kind: SameCode) -> Vec<String> {
    comparison
        .pairs
        .iter()
        .filter(|pair| same_code(comparison, pair) == Some(kind))
        .map(|pair| pair.describe(&comparison.keys))
        .collect()
}

/// Says in brackets how much worse an undecided pair may be. The text is appended to the pair's name.
fn describe_worst_case(pair: &Pair) -> String {
    if pair.new.cell.has_timeouts() {
        return " (a launch timed out)".to_owned();
    }
    if pair.baseline.cell.has_timeouts() {
        return " (the baseline's time-outs may hide a regression)".to_owned();
    }
    let unit = &pair.metric.unit;
    let basis = match pair.basis {
        Basis::Mean => " by the mean",
        Basis::Median => "",
    };
    if let Some(interval) = pair.worse_interval() {
        let change = change::of(1.0 + interval.high, unit);
        return format!(" (up to {change}{basis})");
    }
    if let Some(worse) = pair.worse() {
        let change = change::of(1.0 + worse, unit);
        return format!(" ({change}{basis}, with no interval)");
    }
    String::new()
}
