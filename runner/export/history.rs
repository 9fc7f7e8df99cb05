//! Trends and change points, as rows and as tables.

use std::io;

use super::rows::{RowFormat, Sheet, fields};
use super::section::{Section, Table, key_cells};
use crate::analysis::{History, Trend, differences, run_names};
use crate::store::Run;
use crate::text::units::{self, MISSING, plural};

/// A row for each point in each run that has it. A change is on the first row after it.
pub fn history_rows(
    history: &History,
    runs: &[Run],
    format: RowFormat,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    let mut keys: Vec<String> = Vec::new();
    for key in runs.iter().rev().flat_map(|run| &run.header.columns) {
        if !keys.contains(key) {
            keys.push(key.clone());
        }
    }
    let columns = "size metric unit run started median ci_low ci_high launches change before after worse p worse_per_run";
    let mut rows = Sheet { keys: &keys, format, out }.with_columns(columns.split(' '))?;
    let names = run_names(runs);
    for trend in &history.trends {
        for (run, summary) in
            trend.runs.iter().enumerate().filter_map(|(run, summary)| Some((run, (*summary)?)))
        {
            let change = trend.changes.iter().find(|change| change.run == run);
            let row = fields![
                trend.at.point.size,
                &trend.metric.name,
                &trend.metric.unit,
                &names[run],
                &runs[run].header.started,
                summary.median,
                summary.interval.map(|interval| interval.low),
                summary.interval.map(|interval| interval.high),
                summary.count,
                change.map(|change| change.verdict.name()),
                change.map(|change| change.before),
                change.map(|change| change.after),
                change.map(|change| change.worse),
                change.map(|change| change.p),
                trend.worse_per_run,
            ];
            rows.of_cell(trend.at.cell, row)?;
        }
    }
    rows.finish()
}

pub fn history_sections(history: &History, runs: &[Run]) -> Vec<Section> {
    let names = run_names(runs);
    let keys = || history.keys.iter().map(String::as_str).chain(["size", "metric"]);
    let mut changes =
        Table::new("", keys().chain(["first run after", "before", "after", "% worse", "change"]));
    let mut trends = Table::new("", keys().chain(["runs", "first", "latest", "% worse a run", "medians"]));
    let mut changed_runs = Vec::new();
    for trend in &history.trends {
        let name = || {
            key_cells(&history.keys, |key| trend.at.cell.keys.get(key), trend.at.point.size)
                .chain([trend.metric.name.clone()])
        };
        let quantity = |value| units::quantity(value, &trend.metric.unit);
        for change in &trend.changes {
            let (worse, verdict) = (units::signed_percent(change.worse), change.verdict.to_string());
            let row =
                [names[change.run].clone(), quantity(change.before), quantity(change.after), worse, verdict];
            changes.add_ranked((change.verdict as u8, -change.worse.abs()), name().chain(row));
            changed_runs.push(change.run);
        }
        let medians: Vec<f64> = trend.runs.iter().flatten().map(|summary| summary.median).collect();
        let [first, latest] =
            [medians.first(), medians.last()].map(|end| quantity(end.copied().unwrap_or(f64::NAN)));
        let slope = trend.worse_per_run.map_or(MISSING.to_owned(), units::signed_percent);
        let row = [medians.len().to_string(), first, latest, slope, sparkline(trend)];
        trends.add_ranked((0, -trend.worse_per_run.unwrap_or(0.0).abs()), name().chain(row));
    }

    let tally = format!(
        "{} in {}",
        plural(changed_runs.len(), "change point"),
        plural(history.trends.len(), "point")
    );
    changed_runs.sort_unstable();
    changed_runs.dedup();
    let mut facts = Table::new("What else changed there", ["run", "fact", "before", "after"]);
    for run in changed_runs {
        for fact in differences(&[&runs[run - 1]], &[&runs[run]]) {
            facts.add([names[run].clone(), fact.key, fact.baseline.join("; "), fact.new.join("; ")]);
        }
    }
    let span = format!("{} from {} to {}", plural(runs.len(), "run"), names[0], names[runs.len() - 1]);
    let notes = history.notes.iter().map(|note| format!("warning: {note}"));
    vec![
        Section {
            title: "Change points".into(),
            lines: [tally].into_iter().chain(notes).collect(),
            tables: vec![changes, facts],
        },
        Section { title: "Trends".into(), lines: vec![span], tables: vec![trends] },
    ]
}

/// The latest medians as bars. The scale spans a factor of at least 1.25, so that noise looks flat.
fn sparkline(trend: &Trend) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const LONGEST: usize = 40;
    let latest = &trend.runs[trend.runs.len().saturating_sub(LONGEST)..];
    let medians = || latest.iter().flatten().map(|summary| summary.median);
    let low = medians().fold(f64::INFINITY, f64::min);
    let span = medians().fold(1.25 * low, f64::max) - low;
    let bar = |median: f64| BARS[(((median - low) / span * 7.0).round() as usize).min(7)];
    latest.iter().map(|summary| summary.map_or('·', |summary| bar(summary.median))).collect()
}
