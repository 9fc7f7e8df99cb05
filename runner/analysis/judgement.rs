//! From verdicts to an exit code, with the reasons for it.

use super::cell::CellResult;
use super::comparison::{Comparison, UnpairedReason};
use super::dataset::{At, Dataset};
use super::limits::{LimitCheck, LimitOutcome, LimitPoint};
use super::verdict::{Verdict, launches_to_fire_with_looks};
use crate::model::{Exit, Requirement, Standing, Status};
use crate::store::Run;
use crate::text::units::plural;

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Judgement {
    pub exit: Exit,
    /// A sentence for each thing that kept it from 0, the gravest first.
    pub reasons: Vec<String>,
}

/// By the comparisons and limits of the run's own suite. `strict` adds every requirement.
pub fn judge(run: &Run, strict: bool) -> Judgement {
    let dataset = Dataset::of(run);
    Judgement::of(&dataset, &dataset.comparisons(), &dataset.limits(), strict)
}

impl Judgement {
    pub fn of(
        dataset: &Dataset,
        comparisons: &[Comparison],
        limits: &[LimitCheck],
        strict: bool,
    ) -> Judgement {
        let mut court = Court { keys: dataset.naming_keys(), found: Vec::new() };
        court.cells(dataset);
        let all = || dataset.cells.iter();
        if strict {
            court.no_skips(all(), dataset.points());
            court.confirmed(all());
        }
        for comparison in comparisons {
            let requires = |what| comparison.require.contains(&what);
            court.comparison(comparison, strict || requires(Requirement::Decided));
            let paired = || comparison.pairs.iter().flat_map(|pair| [pair.baseline, pair.new]);
            let points = || paired().chain(comparison.unpaired.iter().map(|unpaired| unpaired.at));
            if requires(Requirement::NoSkips) && !strict {
                court.no_skips(all().filter(|cell| cell.points.is_empty()), points());
            }
            if requires(Requirement::Confirmed) && !strict {
                let mut cells: Vec<_> = points().map(|at| at.cell).collect();
                cells.sort_by_key(|cell| cell.index);
                cells.dedup_by_key(|cell| cell.index);
                court.confirmed(cells.into_iter());
            }
        }
        let decided = strict || comparisons.iter().any(|each| each.require.contains(&Requirement::Decided));
        limits.iter().for_each(|check| court.limit(check, decided));

        court.found.sort_by_key(|&(exit, _)| std::cmp::Reverse(exit));
        court.found.dedup();
        let exit = court.found.first().map_or(Exit::Ok, |&(exit, _)| exit);
        Judgement { exit, reasons: court.found.into_iter().map(|(_, reason)| reason).collect() }
    }
}

struct Court {
    keys: Vec<String>,
    found: Vec<(Exit, String)>,
}

impl Court {
    /// Records "3 points regressed, such as ...", if there are any.
    fn charge<T>(
        &mut self,
        exit: Exit,
        (scope, noun, what): (&str, &str, &str),
        mut cases: impl Iterator<Item = T>,
        describe: impl FnOnce(T, &[String]) -> String,
    ) {
        let Some(first) = cases.next() else { return };
        let count = 1 + cases.count();
        let joint = if count == 1 { ":" } else { ", such as" };
        let example = describe(first, &self.keys);
        self.found.push((exit, format!("{scope}{} {what}{joint} {example}", plural(count, noun))));
    }

    fn cells(&mut self, dataset: &Dataset) {
        for (status, what) in [(Status::Failed, "failed"), (Status::Contradicted, "did not run as labelled")]
        {
            let cells = dataset.cells.iter().filter(|cell| cell.status == status);
            self.charge(Exit::CellFailed, ("", "cell", what), cells, with_reason);
        }
        if dataset.cells.iter().all(|cell| cell.status == Status::Skipped) {
            let reason = dataset.cells.first().and_then(|cell| cell.reason).unwrap_or("there are none");
            self.found.push((Exit::CellFailed, format!("no cell could run: {reason}")));
        }
    }

    fn no_skips<'a>(
        &mut self,
        cells: impl Iterator<Item = &'a CellResult<'a>>,
        points: impl Iterator<Item = At<'a>>,
    ) {
        let what = "skipped, and `no-skips` is required";
        let sizeless = cells.filter(|cell| cell.points.is_empty() && cell.status == Status::Skipped);
        self.charge(Exit::Undecided, ("", "cell", what), sizeless, with_reason);
        let skipped = points.filter(|at| at.point.status == Status::Skipped);
        self.charge(Exit::Undecided, ("", "point", what), skipped, |at, keys| {
            format!("{} ({})", at.describe(keys), at.point.reason.unwrap_or_default())
        });
    }

    fn confirmed<'a>(&mut self, cells: impl Iterator<Item = &'a CellResult<'a>>) {
        let unchecked =
            cells.filter(|cell| cell.status == Status::Ok && cell.standing() != Standing::Confirmed);
        let what = "with an unchecked label, and `confirmed` is required";
        self.charge(Exit::Undecided, ("", "cell", what), unchecked, |cell, keys| {
            let check = cell.standings.iter().find(|check| check.standing != Standing::Confirmed);
            let why = check.map(|check| format!("{}: {}", check.label, check.detail));
            format!("{} ({})", cell.describe(keys), why.as_deref().unwrap_or("the run holds no evidence"))
        });
    }

    fn comparison(&mut self, comparison: &Comparison, decided: bool) {
        let Comparison { title, pairs, unpaired, keys, looks, .. } = comparison;
        let scope = format!("{title}: ");
        let with = |verdict| pairs.iter().filter(move |pair| pair.verdict == verdict);
        if comparison.margin.is_some() {
            self.charge(
                Exit::GateFailed,
                (&scope, "point", "regressed"),
                with(Verdict::Regressed),
                |pair, _| {
                    let worse = pair.worse().map(|worse| format!(" ({:.1}% worse)", 100.0 * worse));
                    pair.describe(keys) + &worse.unwrap_or_default()
                },
            );
        } else if !decided {
            return;
        }

        let needed = launches_to_fire_with_looks(pairs.len(), *looks);
        let what = format!("with too few launches, as the gate needs {needed} a side in each run");
        let too_few = pairs.iter().filter(|pair| pair.lacks_launches());
        self.charge(Exit::Undecided, (&scope, "point", &what), too_few, |pair, _| {
            format!(
                "{} ({} against {})",
                pair.describe(keys),
                pair.new_summary.count,
                pair.baseline_summary.count
            )
        });
        for (lack, what) in [
            (UnpairedReason::Missing, "missing on the new side"),
            (UnpairedReason::Incomparable, "not comparable"),
        ] {
            let points = unpaired.iter().filter(|unpaired| unpaired.lack == lack);
            self.charge(Exit::Undecided, (&scope, "point", what), points, |unpaired, _| {
                format!("{} ({})", unpaired.at.describe(keys), unpaired.reason)
            });
        }
        if pairs.is_empty() && unpaired.iter().all(|unpaired| unpaired.lack == UnpairedReason::NoPartner) {
            self.found.push((Exit::Undecided, format!("{scope}no point could be compared")));
        }
        if decided {
            let open = with(Verdict::Inconclusive).filter(|pair| pair.enough_launches);
            let what = "inconclusive, and `decided` is required";
            self.charge(Exit::Undecided, (&scope, "point", what), open, |pair, _| pair.describe(keys));
        }
    }

    fn limit(&mut self, check: &LimitCheck, decided: bool) {
        let scope = format!("the limit on {}: ", check.limit.metric);
        let mut charge = |exit, what, applies: &dyn Fn(&LimitPoint) -> bool| {
            let points = check.points.iter().filter(|point| applies(point));
            self.charge(exit, (&scope, "point", what), points, |point, keys| point.at.describe(keys));
        };
        charge(Exit::GateFailed, "outside it", &|point| point.outcome == LimitOutcome::Broken);
        charge(Exit::Undecided, "without a result", &|point| point.summary.is_none());
        charge(Exit::Undecided, "with too few launches for an interval", &|point| {
            point.summary.is_some() && point.interval.is_none()
        });
        charge(Exit::Undecided, "straddling it, and `decided` is required", &|point| {
            decided && point.interval.is_some() && point.outcome == LimitOutcome::Inconclusive
        });
        if check.points.is_empty() {
            self.found.push((Exit::Undecided, format!("{scope}it matches no point")));
        }
    }
}

fn with_reason(cell: &CellResult, keys: &[String]) -> String {
    let first_line = cell.reason.and_then(|reason| reason.lines().next()).unwrap_or_default();
    format!("{} ({first_line})", cell.describe(keys))
}
