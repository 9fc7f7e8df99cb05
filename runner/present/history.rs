//! Points over a series of runs, with the runs at which they changed.

use std::cmp::Ordering;

use itertools::{Itertools, chain};

use super::document::{Answer, Document, Figure, Row, Section, Table, Tone};
use super::names::{Names, at_size, point_entries, point_heads};
use super::phrases::{self, ends};
use super::plot::{Line, Plot, Spacing, Ticks};
use super::verdicts::difference;
use crate::analysis::{Basis, Change, History, Trend, Verdict, differences, grouped};
use crate::text::change;
use crate::text::units::{self, or_missing, plural};

/// What `history` shows, and a report of a series of runs. `full` lifts the budget of plots.
pub fn history(history: &History, full: bool) -> Document {
    let mut document = Document::new("History", vec![change_points(history), trends(history)]);
    let figures = drawn(history, full)
        .into_iter()
        .map(|trend| figure(history, trend));
    document.sections[1].panels[0].figures = figures.collect();
    document
}

fn changes<'h, 'a>(history: &'h History<'a>) -> impl Iterator<Item = (&'h Trend<'a>, &'h Change)> {
    history
        .trends
        .iter()
        .flat_map(|trend| trend.changes.iter().map(move |change| (trend, change)))
}

fn row(history: &History, trend: &Trend, entries: [String; 5]) -> Row {
    let name = point_entries(&history.keys, |key| trend.at.cell.keys.get(key), trend.at);
    Row::new(chain![name, [trend.metric.name.clone()], entries])
}

fn change_points(
    history @ History {
        runs,
        keys,
        trends,
        notes,
    }: &History,
) -> Section {
    let rows = changes(history).map(
        |(
            trend,
            change @ &Change {
                run,
                before,
                after,
                worse,
                verdict,
                ..
            },
        )| {
            let [before, after] =
                [before, after].map(|level| units::quantity(level, &trend.metric.unit));
            let entries = [
                runs[run].1.clone(),
                before,
                after,
                change::of(1.0 + worse, &trend.metric.unit),
                format!("{verdict}{}", by_the_mean(change)),
            ];
            row(history, trend, entries)
                .ending_in(tone(change))
                .ranked(verdict as u8, -worse.abs())
        },
    );
    let heads = point_heads(
        keys,
        &[
            "metric",
            "first run after",
            "before",
            "after",
            "change",
            "verdict",
        ],
    );
    let table = Table::with_all_columns("", heads, rows.collect());
    let mut facts = Vec::new();
    // Where points differ in their last run at the old level, the earliest of those counts.
    let spans = changes(history).map(|(_, change)| (change.run, change.last_run_before));
    for (run, run_before) in spans.sorted().unique_by(|&(run, _)| run) {
        let row = |fact| Row::new(chain([runs[run].1.clone()], difference(fact)));
        facts.extend(
            differences(&[runs[run_before].0], &[runs[run].0])
                .iter()
                .map(row),
        );
    }
    let facts = Table::with_all_columns(
        "What else changed there",
        ["run", "fact", "before", "after"],
        facts,
    );
    let tally = format!(
        "{} in {}",
        plural(table.rows.len(), "change point"),
        plural(trends.len(), "point")
    );
    let notes = chain![
        [tally],
        steepest_creep(history).map(|answer| answer.text),
        notes.iter().map(|note| format!("warning: {note}"))
    ]
    .collect();
    Section {
        notes,
        ..Section::new("history", "Change points", "", vec![table, facts])
    }
}

fn trends(history @ History { runs, keys, .. }: &History) -> Section {
    let rows = history.trends.iter().map(|trend| {
        let medians = trend
            .runs
            .iter()
            .flatten()
            .map(|summary| summary.median)
            .collect_vec();
        let quantity = |end: Option<&f64>| {
            or_missing(end.map(|&end| units::quantity(end, &trend.metric.unit)))
        };
        let (first, latest) = (quantity(medians.first()), quantity(medians.last()));
        let slope = or_missing(
            trend
                .worse_per_run
                .map(|worse| change::of(1.0 + worse, &trend.metric.unit)),
        );
        let entries = [
            medians.len().to_string(),
            first,
            latest,
            slope,
            sparkline(trend),
        ];
        row(history, trend, entries).ranked(0, -trend.worse_per_run.unwrap_or(0.0).abs())
    });
    let heads = point_heads(
        keys,
        &[
            "metric",
            "runs",
            "first",
            "latest",
            "change a run",
            "medians",
        ],
    );
    let table = Table::with_all_columns("", heads, rows.collect());
    let span = format!(
        "{} from {} to {}",
        plural(runs.len(), "run"),
        runs[0].1,
        runs[runs.len() - 1].1
    );
    let text = "Each run's median, oldest first. Dashes mark the levels before and after a change.";
    Section {
        notes: vec![span],
        ..Section::new("trends", "Trends", text, vec![table])
    }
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
    latest
        .iter()
        .map(|summary| summary.map_or('·', |summary| bar(summary.median)))
        .collect()
}

fn tone(change: &Change) -> Tone {
    if change.verdict == Verdict::Regressed {
        Tone::Bad
    } else {
        Tone::Good
    }
}

fn name_of(history: &History, trend: &Trend) -> String {
    Names::of_keys(&history.keys).settings(trend.at.cell, &history.keys) + &at_size(trend.at)
}

fn by_the_mean(change: &Change) -> &'static str {
    if change.basis == Basis::Mean {
        " by the mean"
    } else {
        ""
    }
}

/// Names the point that has crept furthest for the worse, or else for the better.
fn steepest_creep(history: &History) -> Option<Answer> {
    let creeping = history
        .trends
        .iter()
        .filter_map(|trend| Some((trend, trend.creep?)));
    let weight = |worse: f64| (worse > 0.0, worse.ln_1p().abs());
    let (trend, worse) = creeping.max_by(|one, other| {
        weight(one.1)
            .partial_cmp(&weight(other.1))
            .unwrap_or(Ordering::Equal)
    })?;
    let text = format!(
        "{} became {} little by little, with no single step.",
        name_of(history, trend),
        change::of(1.0 + worse, &trend.metric.unit)
    );
    Some(Answer {
        tone: if worse > 0.0 { Tone::Bad } else { Tone::Good },
        text,
        ..Answer::default()
    })
}

/// The worst change in a sentence, or else the greatest improvement.
pub fn answer(history: &History) -> Answer {
    let (scope, margin) = (
        format!("history of {} runs", history.runs.len()),
        units::percent(History::MARGIN),
    );
    let weight = |change: &Change| (change.worse > 0.0, change.worse.ln_1p().abs());
    let gravest = changes(history).min_by(|a, b| {
        weight(b.1)
            .partial_cmp(&weight(a.1))
            .unwrap_or(Ordering::Equal)
    });
    let Some((trend, change)) = gravest else {
        let text = format!("no lasting change of over {margin} was found.");
        let answer = steepest_creep(history).unwrap_or(Answer {
            text,
            ..Answer::default()
        });
        return Answer { scope, ..answer };
    };
    let [before, after] =
        [change.before, change.after].map(|level| units::quantity(level, &trend.metric.unit));
    let (metric, name, run) = (
        &trend.metric.name,
        name_of(history, trend),
        &history.runs[change.run].1,
    );
    let change_text = change::of(1.0 + change.worse, &trend.metric.unit) + by_the_mean(change);
    let text = format!(
        "{name} became {change_text} with run {run}: its {metric} went from {before} to {after}."
    );
    let detail = format!(
        "In all, {} of over {margin}.",
        plural(changes(history).count(), "lasting change")
    );
    Answer {
        tone: tone(change),
        scope,
        text,
        detail,
        ..Answer::default()
    }
}

/// Of a sweep, the sizes that changed, and otherwise its two ends.
fn drawn<'h, 'a>(history: &'h History<'a>, full: bool) -> Vec<&'h Trend<'a>> {
    const MOST_FIGURES: usize = 12;
    if full {
        return history.trends.iter().collect();
    }
    let mut drawn = Vec::new();
    for sweep in grouped(&history.trends, |trend| std::ptr::from_ref(trend.at.cell)) {
        let changed = sweep
            .iter()
            .copied()
            .filter(|trend| !trend.changes.is_empty())
            .collect_vec();
        drawn.extend(if changed.is_empty() {
            ends(&sweep)
        } else {
            changed
        });
    }
    drawn
        .into_iter()
        .sorted_by_key(|trend| trend.changes.is_empty())
        .take(MOST_FIGURES)
        .collect()
}

fn figure(history: &History, trend: &Trend) -> Figure {
    let unit = &trend.metric.unit;
    let marks = trend.runs.iter().zip(&history.runs).enumerate().filter_map(
        |(x, (summary, (run, name)))| {
            let mark = phrases::mark(summary.as_ref()?, unit);
            Some((
                x as f64,
                mark.at(&format!("{name}, {}", phrases::date(&run.header.started))),
            ))
        },
    );
    let mut steps = Vec::from_iter(trend.changes.first().map(|change| (0.0, change.before)));
    for change in &trend.changes {
        steps.extend([change.before, change.after].map(|level| (change.run as f64 - 0.5, level)));
    }
    steps.extend(
        trend
            .changes
            .last()
            .map(|change| ((history.runs.len() - 1) as f64, change.after)),
    );
    let model = if steps.is_empty() {
        Vec::new()
    } else {
        vec![steps]
    };
    let lines = vec![Line {
        marks: marks.collect(),
        model,
        ..Line::default()
    }];
    let plot = Plot {
        values: (Ticks::Quantity(unit), Spacing::FromZero),
        reach: None,
        parity: None,
        lines,
    };
    let names = history
        .runs
        .iter()
        .map(|(_, name)| name.clone())
        .collect_vec();
    let caption = format!(
        "{}; {}",
        trend.metric.name,
        phrases::direction(trend.metric)
    );
    Figure::new(
        name_of(history, trend),
        caption,
        plot.lines((Ticks::Named(&names), Spacing::Linear), "run"),
    )
}
