//! What a self-check found, as rows and as a table.

use std::io;

use super::rows::{RowFormat, Sheet, fields};
use super::section::{Section, Table, key_cells};
use crate::analysis::{Dataset, SelfCheck, Sensitivity, Verdict, launches_to_fire, stats};
use crate::text::units::{self, MISSING, percent, plural};

pub fn self_check_rows(
    check: &SelfCheck,
    dataset: &Dataset,
    format: RowFormat,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let columns = "size metric unit median spread rounds smallest_change smallest_failure margin rounds_needed \
                   verdict consecutive_verdict";
    let mut rows = Sheet { keys: &dataset.columns, format, out }.with_columns(columns.split(' '))?;
    for point in &check.points {
        let (info, summary) = (point.metric.info, point.metric.summary);
        let noise = fields![
            point.at.point.size,
            &info.name,
            &info.unit,
            summary.median,
            summary.spread(),
            point.rounds
        ];
        let reach = fields![
            point.smallest_change,
            point.smallest_failure(check.margin),
            check.margin,
            point.rounds_needed
        ];
        let verdicts = fields![point.interleaved.name(), point.consecutive.name()];
        rows.of_cell(point.at.cell, noise.into_iter().chain(reach).chain(verdicts))?;
    }
    rows.finish()
}

pub fn self_check_section(check: &SelfCheck, dataset: &Dataset) -> Section {
    let keys = dataset.naming_keys();
    let heads =
        ["size", "median", "spread", "smallest change", "fails the gate", "rounds needed", "against itself"];
    let mut table = Table::new("", keys.iter().map(String::as_str).chain(heads));
    let fraction = |fraction: Option<f64>| fraction.map_or(MISSING.to_owned(), percent);
    for point in &check.points {
        let row = [
            units::quantity(point.metric.summary.median, &point.metric.info.unit),
            fraction(point.metric.summary.spread()),
            fraction(point.smallest_change),
            fraction(point.smallest_failure(check.margin)),
            rounds(point.rounds_needed),
            point.interleaved.to_string(),
        ];
        let name = key_cells(&keys, |key| point.at.cell.keys.get(key), point.at.point.size);
        table.add_ranked((0, -point.smallest_change.unwrap_or(f64::INFINITY)), name.chain(row));
    }
    Section { title: "Self-check".to_owned(), lines: summary(check), tables: vec![table] }
}

fn rounds(needed: Option<usize>) -> String {
    let most = SelfCheck::ROUNDS[SelfCheck::ROUNDS.len() - 1];
    needed.map_or(format!("over {most}"), |rounds| rounds.to_string())
}

fn summary(check: &SelfCheck) -> Vec<String> {
    let (points, margin) = (&check.points, percent(check.margin));
    let alarms = |verdict: fn(&Sensitivity) -> Verdict| {
        let wrong =
            points.iter().filter(|point| matches!(verdict(point), Verdict::Regressed | Verdict::Improved));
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
        _ => format!("{sides} rounds can show no change at all; it takes {}", launches_to_fire(points.len())),
    };
    let mut needed: Vec<Option<usize>> = points.iter().map(|point| point.rounds_needed).collect();
    needed.sort_by_key(|rounds| rounds.unwrap_or(usize::MAX));
    let [typical, worst] =
        [needed.get(needed.len() / 2), needed.last()].map(|at| rounds(at.copied().flatten()));
    vec![
        smallest,
        format!(
            "a margin of {margin} needs {typical} rounds at the median point and {worst} at the noisiest"
        ),
        format!(
            "{} against themselves at that margin: {} with the sides interleaved, {} with one after the other",
            plural(points.len(), "point"),
            alarms(|point| point.interleaved),
            alarms(|point| point.consecutive)
        ),
    ]
}
