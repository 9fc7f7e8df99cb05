//! Points over a series of runs, with the runs at which they changed.

use super::{Subject, ends, figures, grouped, left_out, names, overview, phrases};
use crate::analysis::{Change, Dataset, History, Trend, Verdict, is_run_axis, run_names};
use crate::present::plot::{Line, Lines, Mark, Spacing, Ticks};
use crate::present::view::{Answer, Entry, Figure, Panel, Row, Section, Table, Tone, View};
use crate::text::units;

const FEWEST_RUNS: usize = 3;
const MOST_FIGURES: usize = 12;
const MOST_ROWS: usize = 200;

pub fn add(subject: &Subject, view: &mut View) {
    let runs = subject.dataset.runs;
    // Runs that share a label are repeats of a condition, not steps in time.
    let tells_all_apart =
        |axis: &String| is_run_axis(axis) && subject.dataset.values_of(axis).len() == runs.len();
    if runs.len() < FEWEST_RUNS || !subject.names.axes.iter().any(tells_all_apart) {
        return;
    }
    let mut order: Vec<_> = runs.iter().zip(run_names(runs)).collect();
    order.sort_by_key(|(run, _)| run.header.started.parse::<jiff::Timestamp>().ok());
    let datasets: Vec<Dataset> = order.iter().map(|(run, _)| Dataset::of(run)).collect();
    let history = History::of(&datasets, History::MARGIN);
    let (names, dates): (Vec<String>, Vec<String>) =
        order.iter().map(|(run, name)| (name.clone(), overview::started(run))).unzip();
    let name_of =
        |trend: &Trend| subject.names.settings(trend.at.cell, &history.keys) + &names::at_size(trend.at);

    let mut changes: Vec<(&Trend, &Change)> = history
        .trends
        .iter()
        .flat_map(|trend| trend.changes.iter().map(move |change| (trend, change)))
        .collect();
    changes.sort_by(|one, other| other.1.worse.total_cmp(&one.1.worse));
    if runs.len() >= History::FEWEST_RUNS {
        view.answers.insert(0, answer(&changes, &names, name_of));
    }
    let row = |&(trend, change): &(&Trend, &Change)| {
        let [before, after] =
            [change.before, change.after].map(|level| units::quantity(level, &trend.metric.unit).into());
        let worse = Entry { tone: tone(change), ..units::signed_percent(change.worse).into() };
        Row::new([name_of(trend).into(), names[change.run].clone().into(), before, after, worse])
    };
    let rows: Vec<Row> = changes.iter().take(subject.budget(MOST_ROWS)).map(row).collect();
    view.omitted
        .extend((changes.len() > rows.len()).then(|| left_out(changes.len() - rows.len(), "change point")));
    let tables = (!rows.is_empty())
        .then(|| Table::new("Change points", ["point", "from run", "before", "after", "% worse"], rows));

    // Of a sweep, the sizes that changed are drawn, and otherwise its two ends.
    let mut drawn: Vec<&Trend> = Vec::new();
    for sweep in grouped(&history.trends, |trend| std::ptr::from_ref(trend.at.cell)) {
        let changed: Vec<&Trend> = sweep.iter().copied().filter(|trend| !trend.changes.is_empty()).collect();
        drawn.extend(if subject.full {
            sweep
        } else if changed.is_empty() {
            ends(&sweep)
        } else {
            changed
        });
    }
    drawn.sort_by_key(|trend| trend.changes.is_empty());
    drawn.truncate(subject.budget(MOST_FIGURES));
    let lost = history.trends.len() - drawn.len();
    view.omitted.extend(
        (lost > 0).then(|| {
            format!("The history of {} is not drawn; --full draws it.", units::plural(lost, "point"))
        }),
    );
    let figures = drawn.into_iter().map(|trend| figure(trend, name_of(trend), &names, &dates)).collect();

    let notes: String = history.notes.iter().map(|note| format!(" Note: {note}.")).collect();
    view.sections.push(Section {
        id: "history".to_owned(),
        title: "History".to_owned(),
        text: format!(
            "Each run's median, oldest first. Dashes mark the levels before and after a change.{notes}"
        ),
        panels: vec![Panel { figures, tables: tables.into_iter().collect(), ..Panel::default() }],
        ..Section::default()
    });
}

fn tone(change: &Change) -> Tone {
    if change.verdict == Verdict::Regressed { Tone::Bad } else { Tone::Good }
}

/// The changes are sorted, the worst first.
fn answer(changes: &[(&Trend, &Change)], runs: &[String], name_of: impl Fn(&Trend) -> String) -> Answer {
    let (scope, margin) = (format!("history of {} runs", runs.len()), units::percent(History::MARGIN));
    let Some(&(trend, change)) = changes.first() else {
        let text = format!("no lasting change of over {margin} was found.");
        return Answer { scope, text, ..Answer::default() };
    };
    let [before, after] =
        [change.before, change.after].map(|level| units::quantity(level, &trend.metric.unit));
    Answer {
        tone: tone(change),
        scope,
        medians: String::new(),
        text: format!(
            "{} of {} went from {before} to {after} with run {}.",
            trend.metric.name,
            name_of(trend),
            runs[change.run]
        ),
        detail: format!("In all, {} of over {margin}.", units::plural(changes.len(), "lasting change")),
    }
}

fn figure(trend: &Trend, title: String, names: &[String], dates: &[String]) -> Figure {
    let unit = &trend.metric.unit;
    let marks = trend.runs.iter().enumerate().filter_map(|(run, summary)| {
        let summary = summary.as_ref()?;
        let value = units::quantity(summary.median, unit);
        let tip = format!("{}, {}: {value} ({})", names[run], dates[run], phrases::certainty(summary, unit));
        let interval = summary.interval.map(|interval| (interval.low, interval.high));
        Some((run as f64, Mark { value: summary.median, interval, launches: Vec::new(), tip }))
    });
    let mut steps = Vec::from_iter(trend.changes.first().map(|change| (0.0, change.before)));
    for change in &trend.changes {
        steps.extend([change.before, change.after].map(|level| (change.run as f64 - 0.5, level)));
    }
    steps.extend(trend.changes.last().map(|change| ((names.len() - 1) as f64, change.after)));
    let model = Vec::from_iter((!steps.is_empty()).then_some(steps));
    let plot = Lines {
        x: (Ticks::Named(names), Spacing::Linear),
        x_title: "run",
        y: (Ticks::Quantity(unit), Spacing::FromZero),
        reach: None,
        parity: None,
        lines: vec![Line { marks: marks.collect(), model, ..Line::default() }],
    };
    Figure::new(title, format!("{}; {}", trend.metric.name, figures::direction(trend.metric)), plot.draw())
}
