//! From verdicts to an exit code, with the reasons for it.

use itertools::Itertools;

use super::cell::Cell;
use super::comparison::{Basis, Comparison, Pair, UnpairedReason};
use super::dataset::{At, Dataset, is_run_axis};
use super::limits::{FAR_OUTSIDE, LimitCheck, LimitOutcome, LimitPoint};
use super::provenance::extension;
use super::same_code::{SameCode, same_code};
use super::verdict::Verdict;
use crate::model::{Exit, MOST_ROUNDS, Requirement, Standing, Status};
use crate::store::Run;
use crate::text::change;
use crate::text::units::{one_line, percent, plural};

/// All that a gate rests on, and its outcome. Every output and the exit code come from this.
#[derive(Debug, Clone)]
pub struct Verdicts<'a> {
    /// The run or runs under judgement.
    pub dataset: &'a Dataset<'a>,
    pub comparisons: Vec<Comparison<'a>>,
    pub limits: Vec<LimitCheck<'a>>,
    pub judgement: Judgement,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgement {
    pub exit: Exit,
    /// Whether there is a margin or a limit.
    pub is_gate: bool,
    /// The outcome in a few words.
    pub headline: String,
    /// How many points of its gates and limits are undecided.
    pub undecided: usize,
    /// A sentence for each thing that kept it from 0 or that weakens a pass, the gravest first.
    pub reasons: Vec<String>,
}

/// By the comparisons and limits of the run's own suite. `strict` adds every requirement.
pub fn judge(run: &Run, strict: bool) -> Judgement {
    Verdicts::as_planned(&Dataset::of(run), strict).judgement
}

impl<'a> Verdicts<'a> {
    /// By the comparisons and limits of the runs' suites, and strictly if a run was made so.
    pub fn as_planned(dataset: &'a Dataset, strict: bool) -> Self {
        if let Some(diagnosis) = super::health::Diagnosis::of_dataset(dataset) {
            return Verdicts {
                dataset,
                comparisons: Vec::new(),
                limits: Vec::new(),
                judgement: diagnosis.judgement(),
            };
        }
        Verdicts::new(
            dataset,
            dataset.comparisons(),
            dataset.limits(),
            strict || dataset.is_strict(),
        )
    }

    pub fn new(
        dataset: &'a Dataset,
        comparisons: Vec<Comparison<'a>>,
        limits: Vec<LimitCheck<'a>>,
        strict: bool,
    ) -> Self {
        let judgement = Judgement::of(dataset, &comparisons, &limits, strict);
        Verdicts {
            dataset,
            comparisons,
            limits,
            judgement,
        }
    }
}

impl Judgement {
    pub fn of(
        dataset: &Dataset,
        comparisons: &[Comparison],
        limits: &[LimitCheck],
        strict: bool,
    ) -> Self {
        let mut reasons = Reasons {
            keys: dataset.naming_keys(),
            found: Vec::new(),
        };
        reasons.cells(dataset);
        if strict {
            reasons.no_skips(dataset, dataset.points());
            reasons.confirmed(dataset.cells.iter());
        }
        for comparison in comparisons {
            let requires = |what| comparison.require.contains(&what);
            reasons.comparison(comparison, strict || requires(Requirement::Decided));
            let paired = || {
                comparison
                    .pairs
                    .iter()
                    .flat_map(|pair| [pair.baseline, pair.new])
            };
            let points = || paired().chain(comparison.unpaired.iter().map(|unpaired| unpaired.at));
            if requires(Requirement::NoSkips) && !strict {
                reasons.no_skips(dataset, points());
            }
            if requires(Requirement::Confirmed) && !strict {
                let cells = points()
                    .map(|at| at.cell)
                    .unique_by(|&cell| std::ptr::from_ref(cell));
                reasons.confirmed(cells.sorted_by_key(|cell| cell.index));
            }
        }
        let decided = strict
            || comparisons
                .iter()
                .any(|each| each.require.contains(&Requirement::Decided));
        limits
            .iter()
            .for_each(|check| reasons.limit(check, decided));
        let gates = || {
            comparisons
                .iter()
                .filter(|comparison| comparison.margin.is_some())
        };
        let is_gate = !limits.is_empty() || gates().next().is_some();
        let doubts = limits
            .iter()
            .flat_map(|check| &check.points)
            .filter_map(LimitPoint::doubt);
        let undecided = gates()
            .map(|gate| gate.count(Verdict::Undecided))
            .sum::<usize>()
            + doubts.count();
        let unfinished = super::unfinished(dataset).into_iter();
        let unfinished = unfinished
            .map(|cell| cell.describe(&reasons.keys))
            .collect_vec();
        let is_unfinished = is_gate && !unfinished.is_empty();
        if is_gate {
            reasons.add(
                Exit::Undecided,
                ["", "cell", "with fewer launches than planned"],
                unfinished,
            );
        }
        if is_gate
            && comparisons
                .iter()
                .any(|each| is_run_axis(each.axis()) && each.margin.is_none())
        {
            let text = "the runs are not gated against each other here; `mpitrial compare BASE NEW` does that";
            reasons.found.push((Exit::Ok, text.to_owned()));
        }
        reasons.found.extend(
            dataset
                .runs
                .iter()
                .filter_map(extension)
                .map(|text| (Exit::Ok, text)),
        );
        reasons
            .found
            .sort_by_key(|&(exit, _)| std::cmp::Reverse(exit));
        let exit = reasons.found.first().map_or(Exit::Ok, |&(exit, _)| exit);
        let headline = match exit {
            Exit::Ok if is_gate => &passed(comparisons, undecided),
            Exit::Ok => "Compared without a margin, so nothing was gated",
            Exit::GateFailed => "The gate failed",
            Exit::Undecided if is_unfinished => {
                "The gate could not decide, since the run is not complete"
            }
            Exit::Undecided => "The gate could not decide",
            _ if dataset
                .cells
                .iter()
                .all(|cell| cell.status == Status::Skipped) =>
            {
                "No cell gave a result to go by"
            }
            _ => "Not every cell ran as it should",
        };
        let reasons = reasons
            .found
            .into_iter()
            .map(|(_, reason)| one_line(&reason))
            .dedup()
            .collect();
        Judgement {
            exit,
            is_gate,
            headline: headline.to_owned(),
            undecided,
            reasons,
        }
    }

    /// Whether there is an outcome to tell to someone who did not ask for one.
    pub fn is_worth_telling(&self) -> bool {
        self.is_gate || self.exit != Exit::Ok
    }
}

/// The headline of a gate that passed, with the greatest slowdown that any point's interval allows.
fn passed(comparisons: &[Comparison], undecided: usize) -> String {
    let mut headline = "The gate passed".to_owned();
    if undecided > 0 {
        headline += ", though some points are undecided";
    }
    let gates = comparisons
        .iter()
        .filter(|comparison| comparison.margin.is_some());
    let pairs = gates.flat_map(|gate| &gate.pairs);
    let far_means = pairs
        .clone()
        .filter_map(|pair| Some((pair.far_worse_mean()?, &pair.metric.unit)));
    let worst_mean = far_means.max_by(|one, other| one.0.total_cmp(&other.0));
    // A point without an interval passes only with a verdict, and that rules out its margin.
    let limits =
        pairs.filter_map(|pair| pair.worse_interval().map(|ends| ends.high).or(pair.margin));
    match limits.reduce(f64::max) {
        Some(most) if most > 0.0 => {
            // Percentages have a decimal only below 10%.
            let steps = if most < 0.099 { 1000.0 } else { 100.0 };
            let rounded_up = (most * steps).ceil() / steps;
            headline += &format!(
                ". It rules out a slowdown of more than {}",
                percent(rounded_up)
            );
        }
        Some(_) => headline += ". It rules out any slowdown",
        None => {}
    }
    if let Some((slowdown, unit)) = worst_mean {
        let change = change::of(1.0 + slowdown, unit);
        headline += &format!(
            " in the typical launch. By the mean, a few slow launches made a point {change}"
        );
    }
    headline
}

/// How much worse an undecided pair may be, in brackets.
fn reach(pair: &Pair) -> String {
    let unit = &pair.metric.unit;
    if pair.new.cell.timeouts(pair.metric.better).next().is_some() {
        return " (a launch timed out)".to_owned();
    }
    if pair
        .baseline
        .cell
        .timeouts(pair.metric.better)
        .next()
        .is_some()
    {
        return " (the baseline's time-outs may hide a regression)".to_owned();
    }
    let basis = if pair.basis == Basis::Mean {
        " by the mean"
    } else {
        ""
    };
    match (pair.worse_interval(), pair.worse()) {
        (Some(ends), _) => format!(" (up to {}{basis})", change::of(1.0 + ends.high, unit)),
        (None, Some(worse)) => format!(
            " ({}{basis}, with no interval)",
            change::of(1.0 + worse, unit)
        ),
        (None, None) => String::new(),
    }
}

struct Reasons {
    /// Those that name a cell.
    keys: Vec<String>,
    found: Vec<(Exit, String)>,
}

impl Reasons {
    /// Records "{scope}3 points regressed, such as ...", if there are any cases.
    fn add(&mut self, exit: Exit, [scope, noun, what]: [&str; 3], cases: Vec<String>) {
        if let Some(first) = cases.first() {
            let joint = if cases.len() == 1 { ":" } else { ", such as" };
            self.found.push((
                exit,
                format!("{scope}{} {what}{joint} {first}", plural(cases.len(), noun)),
            ));
        }
    }

    /// Records which of so many points are undecided, and the rounds that each would take.
    fn undecided(&mut self, scope: &str, all: usize, points: Vec<(String, Option<u32>)>) {
        const MOST_NAMED: usize = 5;
        if points.is_empty() {
            return;
        }
        let mut names = points
            .iter()
            .take(MOST_NAMED)
            .map(|(name, _)| name)
            .join("; ");
        if points.len() > MOST_NAMED {
            names += &format!("; and {} more", points.len() - MOST_NAMED);
        }
        let rounds = points
            .iter()
            .filter_map(|(_, rounds)| *rounds)
            .collect_vec();
        let them = if points.len() == 1 { "it" } else { "them" };
        let remedy = match rounds.iter().max() {
            None => format!("deciding {them} would take over {MOST_ROUNDS} rounds"),
            Some(most) if rounds.len() == points.len() => {
                format!("about {most} rounds would decide {them}")
            }
            Some(most) => format!(
                "about {most} rounds would decide {}, and the rest take over {MOST_ROUNDS}",
                rounds.len()
            ),
        };
        let count = format!("{} of {}", points.len(), plural(all, "point"));
        self.found.push((
            Exit::Ok,
            format!("{scope}{count} undecided ({names}); {remedy}"),
        ));
    }

    fn cells_with<'a>(&self, status: Status, cells: impl Iterator<Item = Cell<'a>>) -> Vec<String> {
        let first_line = |cell: Cell<'a>| {
            cell.reason
                .and_then(|text| text.lines().next())
                .unwrap_or("")
        };
        let cells = cells.filter(|cell| cell.status == status);
        cells
            .map(|cell| format!("{} ({})", cell.describe(&self.keys), first_line(cell)))
            .collect()
    }

    fn cells(&mut self, Dataset { cells, .. }: &Dataset) {
        self.add(
            Exit::CellFailed,
            ["", "cell", "failed"],
            self.cells_with(Status::Failed, cells.iter()),
        );
        let contradicted = self.cells_with(Status::Contradicted, cells.iter());
        self.add(
            Exit::CellFailed,
            ["", "cell", "did not run as specified"],
            contradicted,
        );
        if cells.iter().all(|cell| cell.status == Status::Skipped) {
            let reason = cells
                .first()
                .and_then(|cell| cell.reason)
                .unwrap_or("there are none");
            self.found
                .push((Exit::CellFailed, format!("no cell could run: {reason}")));
        }
    }

    fn no_skips<'a>(&mut self, dataset: &Dataset, points: impl Iterator<Item = At<'a>>) {
        let what = "skipped, and `no-skips` is required";
        let sizeless = dataset.cells.iter().filter(|cell| cell.points.is_empty());
        self.add(
            Exit::Undecided,
            ["", "cell", what],
            self.cells_with(Status::Skipped, sizeless),
        );
        let describe = |at: At| {
            format!(
                "{} ({})",
                at.describe(&self.keys),
                at.point.reason.unwrap_or("")
            )
        };
        let skipped = points
            .filter(|at| at.point.status == Status::Skipped)
            .map(describe)
            .collect();
        self.add(Exit::Undecided, ["", "point", what], skipped);
    }

    fn confirmed<'a>(&mut self, cells: impl Iterator<Item = Cell<'a>>) {
        let describe = |cell: Cell| {
            let check = cell
                .standings
                .iter()
                .find(|check| check.standing != Standing::Confirmed);
            let why = check.map(|check| format!("{}: {}", check.label, check.detail));
            let why = why.as_deref().unwrap_or("the run holds no evidence");
            format!("{} ({why})", cell.describe(&self.keys))
        };
        let cells = cells
            .filter(|cell| cell.status == Status::Ok && cell.standing() != Standing::Confirmed);
        let what = "with an unchecked setting, and `confirmed` is required";
        self.add(
            Exit::Undecided,
            ["", "cell", what],
            cells.map(describe).collect(),
        );
    }

    fn comparison(&mut self, comparison: &Comparison, decided: bool) {
        let Comparison {
            title,
            pairs,
            unpaired,
            keys,
            margin,
            ..
        } = comparison;
        let scope = format!("{title}: ");
        let mut add = |exit, what: &str, cases| self.add(exit, [&scope, "point", what], cases);
        let with = |verdict| pairs.iter().filter(move |pair| pair.verdict == verdict);
        if margin.is_some() {
            let worse = |pair: &Pair| {
                Some(format!(
                    " ({})",
                    change::of(1.0 + pair.worse()?, &pair.metric.unit)
                ))
            };
            let describe = |pair: &Pair| pair.describe(keys) + &worse(pair).unwrap_or_default();
            add(
                Exit::GateFailed,
                "regressed",
                with(Verdict::Regressed).map(describe).collect(),
            );
        } else if !decided {
            return;
        }

        let needed = comparison.launches_needed();
        let what = format!("with too few launches, as the gate needs {needed} a side in each run");
        let too_few = pairs
            .iter()
            .filter(|pair| pair.lacks_launches())
            .map(|pair| {
                let (new, baseline) = (pair.new_summary.count, pair.baseline_summary.count);
                format!("{} ({new} against {baseline})", pair.describe(keys))
            });
        add(Exit::Undecided, &what, too_few.collect());
        let of_kind = |kind| {
            let points = unpaired.iter().filter(|point| point.kind == kind);
            points
                .map(|point| format!("{} ({})", point.at.describe(keys), point.reason))
                .collect()
        };
        add(
            Exit::Undecided,
            "missing on the new side",
            of_kind(UnpairedReason::Missing),
        );
        add(
            Exit::Undecided,
            "not comparable",
            of_kind(UnpairedReason::Incomparable),
        );
        let open = || with(Verdict::Undecided).filter(|pair| pair.enough_launches);
        if let Some(bound) = pairs.first().and_then(Pair::far_bound) {
            let what = format!(
                "undecided, and perhaps far worse (a pass must rule out {})",
                percent(bound)
            );
            let far = open().filter(|pair| pair.may_be_far_worse());
            add(
                Exit::Undecided,
                &what,
                far.map(|pair| pair.describe(keys) + &reach(pair)).collect(),
            );
        }
        if decided {
            let what = "undecided, and `decided` is required";
            add(
                Exit::Undecided,
                what,
                open().map(|pair| pair.describe(keys)).collect(),
            );
        }
        self.undecided(
            &scope,
            pairs.len(),
            open()
                .map(|pair| (pair.describe(keys), pair.rounds_needed))
                .collect(),
        );
        self.identical_code(comparison, &scope);
        if comparison.is_against_itself {
            self.found.push((
                Exit::Undecided,
                format!("{scope}both sides are the same launches"),
            ));
        }
        if pairs.is_empty()
            && unpaired
                .iter()
                .all(|point| point.kind == UnpairedReason::NoPartner)
        {
            self.found.push((
                Exit::Undecided,
                format!("{scope}no point could be compared"),
            ));
        }
    }

    /// A gate between two programs cannot pass if they are one. Other gates only say that the code is the same.
    fn identical_code(&mut self, comparison: &Comparison, scope: &str) {
        let points = |kind| {
            let pairs = comparison
                .pairs
                .iter()
                .filter(|pair| same_code(comparison, pair) == Some(kind));
            pairs.map(|pair| pair.describe(&comparison.keys)).collect()
        };
        let what = "where the two programs are identical (if they should differ, check that `inputs` lists \
                    all that the build reads)";
        self.add(
            Exit::Undecided,
            [scope, "point", what],
            points(SameCode::NothingDiffers),
        );
        let what = "with identical code in the files that both sides name (what a script starts is not compared)";
        self.add(
            Exit::Ok,
            [scope, "point", what],
            points(SameCode::OnlyUseDiffers),
        );
    }

    fn limit(&mut self, check: &LimitCheck, decided: bool) {
        let scope = format!("the limit on {}: ", check.limit.metric);
        let mut add = |exit, what: &str, applies: &dyn Fn(&&LimitPoint) -> bool| {
            let points = check
                .points
                .iter()
                .filter(applies)
                .map(|point| point.describe(&self.keys));
            self.add(exit, [&scope, "point", what], points.collect());
        };
        add(Exit::GateFailed, "outside it", &|point| {
            point.outcome == LimitOutcome::Broken
        });
        add(Exit::Undecided, "without a result", &|point| {
            point.summary.is_none()
        });
        add(
            Exit::Undecided,
            "with too few launches for an interval",
            &|point| point.summary.is_some() && point.interval.is_none(),
        );
        add(
            Exit::Undecided,
            "straddling it, and `decided` is required",
            &|point| {
                decided && point.interval.is_some() && point.outcome == LimitOutcome::Undecided
            },
        );
        let far = format!("that may be over {} outside it", percent(FAR_OUTSIDE));
        add(Exit::Undecided, &far, &|point| {
            point.interval.is_some() && point.may_be_far_outside
        });
        let open = check
            .points
            .iter()
            .filter(|point| point.doubt().is_some() && point.interval.is_some());
        let open = open
            .map(|point| (point.at.describe(&self.keys), point.rounds_needed))
            .collect();
        self.undecided(&scope, check.points.len(), open);
        if check.points.is_empty() {
            self.found
                .push((Exit::Undecided, format!("{scope}it matches no point")));
        }
    }
}
