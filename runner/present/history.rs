//! Shows points over a series of runs, with the runs at which they changed.
//!
//! The `history` command shows this document, and the report of a series of runs includes its
//! sections.

use std::cmp::Ordering;

use itertools::Itertools;

use super::document::{Answer, Document, Figure, Row, Section, Table, Tone};
use super::names::{Names, at_size, point_entries, point_heads};
use super::phrases::{self, ends};
use super::plot::{Plot, PlotLine, Spacing, Ticks};
use super::verdicts::difference;
use crate::analysis::{Basis, Change, History, Trend, Verdict, differences, grouped};
use crate::base::text::change;
use crate::base::text::units::{self, or_missing, plural};

const MAX_FIGURES: usize = 12;
/// A sparkline shows only this many runs, the latest ones.
const MAX_SPARKLINE_RUNS: usize = 40;
/// A sparkline's scale spans at least this factor, so that noise looks flat.
const MIN_SPARKLINE_SPAN: f64 = 1.25;

/// A document with two sections: the change points, and the trends with their plots. `full` lifts
/// the budget of plots.
pub fn history(history: &History, full: bool) -> Document {
    let mut trends = trends(history);
    for trend in drawn(history, full) {
        trends.panels[0].figures.push(figure(history, trend));
    }
    Document::new("History", vec![change_points(history), trends])
}

/// All change points, each with the trend that it is in.
fn changes<'h, 'a>(history: &'h History<'a>) -> impl Iterator<Item = (&'h Trend<'a>, &'h Change)> {
    history
        .trends
        .iter()
        .flat_map(|trend| trend.changes.iter().map(move |change| (trend, change)))
}

fn run_name<'h>(history: &'h History, trend: &Trend, run: usize) -> &'h str {
    let (_, name) = &history.runs_of(trend)[run];
    name
}

/// A row that names the trend's point and metric, and goes on with `values`.
fn row(history: &History, trend: &Trend, values: [String; 5]) -> Row {
    let mut entries = point_entries(&history.keys, |key| trend.at.cell.keys.get(key), trend.at);
    entries.push(trend.metric.name.clone());
    entries.extend(values);
    Row::new(entries)
}

fn change_points(history: &History) -> Section {
    let rows = changes(history)
        .map(|(trend, change)| change_row(history, trend, change))
        .collect_vec();
    let mut notes = vec![format!(
        "{} in {}",
        plural(rows.len(), "change point"),
        plural(history.trends.len(), "point")
    )];
    if let Some(creep) = steepest_creep(history) {
        notes.push(creep.text);
    }
    for note in &history.notes {
        notes.push(format!("warning: {note}"));
    }
    let heads = [
        "metric",
        "first run after",
        "before",
        "after",
        "change",
        "verdict",
    ];
    let tables = vec![
        Table::with_all_columns("", point_heads(&history.keys, &heads), rows),
        changed_facts(history),
    ];
    Section {
        notes,
        ..Section::new("history", "Change points", "", tables)
    }
}

fn change_row(history: &History, trend: &Trend, change: &Change) -> Row {
    let unit = &trend.metric.unit;
    let values = [
        run_name(history, trend, change.run).to_owned(),
        units::quantity(change.before, unit),
        units::quantity(change.after, unit),
        change::of(1.0 + change.worse, unit),
        format!("{}{}", change.verdict, by_the_mean(change)),
    ];
    row(history, trend, values)
        .ending_in(tone(change))
        .ranked(change.verdict as u8, -change.worse.abs())
}

/// A table of how the machine and the software differ across each change point.
fn changed_facts(history: &History) -> Table {
    // Where points differ in their last run at the old level, the earliest of those runs counts.
    let spans = changes(history)
        .map(|(trend, change)| (trend.series, change.run, change.last_run_before))
        .sorted()
        .unique_by(|&(series, first_after, _)| (series, first_after));
    let mut rows = Vec::new();
    for (series, first_after, last_before) in spans {
        let runs = &history.series[series];
        let (before, _) = runs[last_before];
        let (after, name) = &runs[first_after];
        for fact in differences(&[before], &[*after]) {
            let [key, old, new] = difference(&fact);
            rows.push(Row::new([name.clone(), key, old, new]));
        }
    }
    Table::with_all_columns(
        "What else changed there",
        ["run", "fact", "before", "after"],
        rows,
    )
}

/// The section with a row for each trend, still without plots.
fn trends(history: &History) -> Section {
    let heads = [
        "metric",
        "runs",
        "first",
        "latest",
        "change a run",
        "medians",
    ];
    let rows = history
        .trends
        .iter()
        .map(|trend| trend_row(history, trend))
        .collect();
    let table = Table::with_all_columns("", point_heads(&history.keys, &heads), rows);

    let mut spans = Vec::new();
    for runs in &history.series {
        let (first_run, first) = &runs[0];
        let (_, last) = &runs[runs.len() - 1];
        let mut span = format!("{} from {first} to {last}", plural(runs.len(), "run"));
        if history.series.len() > 1 {
            span += &match first_run.header.site() {
                Some(site) => format!(" at {site}"),
                None => " without a site".to_owned(),
            };
        }
        spans.push(span);
    }
    let text = "Each run's median, oldest first. Dashes mark the levels before and after a change.";
    Section {
        notes: spans,
        ..Section::new("trends", "Trends", text, vec![table])
    }
}

fn trend_row(history: &History, trend: &Trend) -> Row {
    let unit = &trend.metric.unit;
    let medians = trend
        .runs
        .iter()
        .flatten()
        .map(|summary| summary.median)
        .collect_vec();
    let values = [
        medians.len().to_string(),
        or_missing(medians.first().map(|&first| units::quantity(first, unit))),
        or_missing(medians.last().map(|&last| units::quantity(last, unit))),
        or_missing(
            trend
                .worse_per_run
                .map(|worse| change::of(1.0 + worse, unit)),
        ),
        sparkline(trend),
    ];
    let slope = trend.worse_per_run.unwrap_or(0.0);
    row(history, trend, values).ranked(0, -slope.abs())
}

/// The latest medians as bars, with a dot for each run that lacks the point.
fn sparkline(trend: &Trend) -> String {
    const BARS: [char; 8] = ['▁', '▂', '▃', '▄', '▅', '▆', '▇', '█'];
    const HIGHEST: usize = BARS.len() - 1;
    let latest = &trend.runs[trend.runs.len().saturating_sub(MAX_SPARKLINE_RUNS)..];
    let medians = latest.iter().flatten().map(|summary| summary.median);
    let low = medians.clone().fold(f64::INFINITY, f64::min);
    let high = medians.fold(MIN_SPARKLINE_SPAN * low, f64::max);

    let mut line = String::new();
    for run in latest {
        match run {
            Some(summary) => {
                let height = (summary.median - low) / (high - low) * HIGHEST as f64;
                line.push(BARS[(height.round() as usize).min(HIGHEST)]);
            }
            None => line.push('·'),
        }
    }
    line
}

fn tone(change: &Change) -> Tone {
    if change.verdict == Verdict::Regressed {
        Tone::Bad
    } else {
        Tone::Good
    }
}

fn point_name(history: &History, trend: &Trend) -> String {
    Names::of_keys(&history.keys).settings(trend.at.cell, &history.keys) + &at_size(trend.at)
}

fn by_the_mean(change: &Change) -> &'static str {
    if change.basis == Basis::Mean {
        " by the mean"
    } else {
        ""
    }
}

/// Orders changes, each given as the fraction by which a point got worse. Any change for the worse
/// is graver than any for the better, and then the larger is the graver.
fn compare_gravity(one: f64, other: f64) -> Ordering {
    let gravity = |worse: f64| (worse > 0.0, worse.ln_1p().abs());
    gravity(one)
        .partial_cmp(&gravity(other))
        .unwrap_or(Ordering::Equal)
}

/// Names the point that has crept furthest for the worse, or else for the better.
fn steepest_creep(history: &History) -> Option<Answer> {
    let creeping = history
        .trends
        .iter()
        .filter_map(|trend| Some((trend, trend.creep?)));
    let (trend, worse) = creeping.max_by(|&(_, one), &(_, other)| compare_gravity(one, other))?;
    let name = point_name(history, trend);
    let amount = change::of(1.0 + worse, &trend.metric.unit);
    Some(Answer {
        tone: if worse > 0.0 { Tone::Bad } else { Tone::Good },
        text: format!("{name} became {amount} little by little, with no single step."),
        ..Answer::default()
    })
}

/// The worst change in a sentence, or else the greatest improvement, or else the steepest creep.
pub fn answer(history: &History) -> Answer {
    let scope = format!("history of {} runs", history.runs().count());
    let margin = units::percent(History::MARGIN);
    // Of equally grave changes, the first is taken.
    let gravest =
        changes(history).min_by(|(_, one), (_, other)| compare_gravity(other.worse, one.worse));
    let Some((trend, change)) = gravest else {
        return match steepest_creep(history) {
            Some(creep) => Answer { scope, ..creep },
            None => Answer {
                scope,
                text: format!("no lasting change of over {margin} was found."),
                ..Answer::default()
            },
        };
    };

    let name = point_name(history, trend);
    let metric = &trend.metric.name;
    let unit = &trend.metric.unit;
    let amount = change::of(1.0 + change.worse, unit) + by_the_mean(change);
    let run = run_name(history, trend, change.run);
    let before = units::quantity(change.before, unit);
    let after = units::quantity(change.after, unit);
    let all = plural(changes(history).count(), "lasting change");
    Answer {
        tone: tone(change),
        scope,
        text: format!(
            "{name} became {amount} with run {run}: its {metric} went from {before} to {after}."
        ),
        detail: format!("In all, {all} of over {margin}."),
        ..Answer::default()
    }
}

/// The trends that get a plot: of each sweep the sizes that changed, or its two ends if none did.
fn drawn<'h, 'a>(history: &'h History<'a>, full: bool) -> Vec<&'h Trend<'a>> {
    if full {
        return history.trends.iter().collect();
    }
    let mut drawn = Vec::new();
    for sweep in grouped(&history.trends, |trend| std::ptr::from_ref(trend.at.cell)) {
        if sweep.iter().all(|trend| trend.changes.is_empty()) {
            drawn.extend(ends(&sweep));
        } else {
            drawn.extend(sweep.into_iter().filter(|trend| !trend.changes.is_empty()));
        }
    }
    drawn.sort_by_key(|trend| trend.changes.is_empty());
    drawn.truncate(MAX_FIGURES);
    drawn
}

fn figure(history: &History, trend: &Trend) -> Figure {
    let unit = &trend.metric.unit;
    let runs = history.runs_of(trend);
    let mut line = PlotLine::default();
    for (index, (summary, (run, name))) in trend.runs.iter().zip(runs).enumerate() {
        if let Some(summary) = summary {
            let place = format!("{name}, {}", phrases::date(&run.header.started));
            line.marks
                .push((index as f64, phrases::mark(summary, unit).at(&place)));
        }
    }
    line.model.extend(levels(&trend.changes, runs.len()));
    let plot = Plot {
        values: (Ticks::Quantity(unit), Spacing::FromZero),
        reach: None,
        parity: None,
        lines: vec![line],
    };

    let run_names = runs.iter().map(|(_, name)| name.clone()).collect_vec();
    let drawing = plot.lines((Ticks::Named(&run_names), Spacing::Linear), "run");
    let caption = format!(
        "{}; {}",
        trend.metric.name,
        phrases::direction(trend.metric)
    );
    Figure::new(point_name(history, trend), caption, drawing)
}

/// The corners of a dashed line along the levels between the changes, or `None` without changes.
/// Each step lies halfway between two runs.
fn levels(changes: &[Change], run_count: usize) -> Option<Vec<(f64, f64)>> {
    let mut corners = vec![(0.0, changes.first()?.before)];
    for change in changes {
        let x = change.run as f64 - 0.5;
        corners.push((x, change.before));
        corners.push((x, change.after));
    }
    corners.push(((run_count - 1) as f64, changes.last()?.after));
    Some(corners)
}
