//! What a self-check found.

use itertools::chain;

use super::document::{Document, Row, Section, Table};
use super::names::{point_entries, point_heads};
use crate::analysis::{Dataset, Margins, SelfCheck, Sensitivity, Verdict, launches_to_fire, stats};
use crate::text::units::{self, or_missing, percent, plural};

pub fn self_check(check: &SelfCheck, dataset: &Dataset) -> Document {
    let keys = dataset.naming_keys();
    let heads = [
        "median",
        "spread",
        "smallest change",
        "fails the gate",
        "rounds needed",
        "against itself",
    ];
    let row = |point @ Sensitivity {
                   at,
                   metric,
                   smallest_change,
                   ..
               }: &Sensitivity| {
        let name = point_entries(&keys, |key| at.cell.keys.get(key), *at);
        let median = [units::quantity(metric.summary.median, &metric.info.unit)];
        let fractions = [
            metric.summary.spread(),
            *smallest_change,
            point.smallest_failure(check.margin),
        ];
        let fractions = fractions.map(|fraction| or_missing(fraction.map(percent)));
        let row = chain![
            name,
            median,
            fractions,
            [rounds(point.rounds_needed), point.interleaved.to_string()]
        ];
        Row::new(row).ranked(0, -smallest_change.unwrap_or(f64::INFINITY))
    };
    let table = Table::with_all_columns(
        "",
        point_heads(&keys, &heads),
        check.points.iter().map(row).collect(),
    );
    let section = Section::new("self-check", "Self-check", "", vec![table]);
    Document::new(
        "Self-check",
        vec![Section {
            notes: summary(check),
            ..section
        }],
    )
}

fn rounds(needed: Option<usize>) -> String {
    let most = SelfCheck::ROUNDS[SelfCheck::ROUNDS.len() - 1];
    needed.map_or(format!("over {most}"), |rounds| rounds.to_string())
}

fn summary(check: &SelfCheck) -> Vec<String> {
    let (points, margin) = (&check.points, percent(check.margin));
    let alarms = |verdict: fn(&Sensitivity) -> Verdict| {
        let wrong = points
            .iter()
            .filter(|point| matches!(verdict(point), Verdict::Regressed | Verdict::Improved));
        plural(wrong.count(), "false alarm")
    };
    let sides = points.iter().map(|point| point.rounds).min().unwrap_or(0);
    let changes = stats::sorted(points.iter().filter_map(|point| point.smallest_change));
    let smallest = match (stats::quantile(&changes, 0.5), changes.last()) {
        (Some(typical), Some(&worst)) => format!(
            "with {sides} rounds, the smallest change that shows is {} at the median point and {} at the noisiest",
            percent(typical),
            percent(worst)
        ),
        _ => format!(
            "{sides} rounds can show no change at all; it takes {}",
            launches_to_fire(points.len())
        ),
    };
    let mut needed: Vec<Option<usize>> = points.iter().map(|point| point.rounds_needed).collect();
    needed.sort_by_key(|rounds| rounds.unwrap_or(usize::MAX));
    let [typical, worst] =
        [needed.get(needed.len() / 2), needed.last()].map(|at| rounds(at.copied().flatten()));
    let needs = format!("needs {typical} rounds at the median point and {worst} at the noisiest");
    let false_alarms = format!(
        "{} against themselves at that margin: {} with the sides interleaved, {} with one after the other",
        plural(points.len(), "point"),
        alarms(|point| point.interleaved),
        alarms(|point| point.consecutive)
    );
    let mut notes = vec![
        smallest,
        format!("a margin of {margin} {needs}"),
        false_alarms,
    ];
    if let Some(Margins {
        rounds,
        within_a_run,
        between_runs,
        between_longer_runs,
    }) = check.recommended
    {
        notes.push(format!(
            "recommended margin, with which 90% of unchanged gates of {rounds} rounds pass: {} within a run, \
             and {} against stored baselines",
            percent(within_a_run),
            percent(between_runs)
        ));
        if between_longer_runs < between_runs {
            let longer = Margins::LONGER * rounds;
            let margin = percent(between_longer_runs);
            notes.push(format!(
                "with {longer} rounds in each run, {margin} would do against stored baselines"
            ));
        }
    }
    notes
}
