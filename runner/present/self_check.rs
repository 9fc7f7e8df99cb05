//! The document of a self-check, which compares a run with itself to tell how small a change this
//! machine can show, and which margin a gate needs.

use super::document::{Document, Row, Section, Table};
use super::names::{point_entries, point_heads};
use super::phrases;
use crate::analysis::{Dataset, Margins, SelfCheck, Sensitivity, Verdict, launches_to_fire, stats};
use crate::base::text::units::{or_missing, percent, plural};

/// What a self-check shows: a few sentences, and a row for each point.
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
    let rows = check
        .points
        .iter()
        .map(|point| row(point, &keys, check.margin))
        .collect();
    let table = Table::with_all_columns("", point_heads(&keys, &heads), rows);

    let mut section = Section::new("self-check", "Self-check", "", vec![table]);
    section.notes = vec![
        smallest_change(&check.points),
        rounds_needed(check),
        false_alarms(&check.points),
    ];
    if let Some(margins) = &check.recommended {
        section.notes.extend(recommendations(margins));
    }
    Document::new("Self-check", vec![section])
}

/// A point's row. Where not all rows fit, the noisiest points are kept.
fn row(point: &Sensitivity, keys: &[String], margin: f64) -> Row {
    let mut entries = point_entries(keys, |key| point.at.cell.keys.get(key), point.at);
    entries.extend([
        phrases::median(point.metric),
        or_missing(point.metric.summary.spread().map(percent)),
        or_missing(point.smallest_change.map(percent)),
        or_missing(point.smallest_failure(margin).map(percent)),
        rounds_text(point.rounds_needed),
        point.interleaved.to_string(),
    ]);
    Row::new(entries).ranked(0, -point.smallest_change.unwrap_or(f64::INFINITY))
}

/// A number of rounds. `None` stands for more than the most that the self-check tries.
fn rounds_text(needed: Option<usize>) -> String {
    match needed {
        Some(rounds) => rounds.to_string(),
        None => format!("over {}", SelfCheck::ROUNDS[SelfCheck::ROUNDS.len() - 1]),
    }
}

fn smallest_change(points: &[Sensitivity]) -> String {
    let rounds = points.iter().map(|point| point.rounds).min().unwrap_or(0);
    let changes = stats::sorted(points.iter().filter_map(|point| point.smallest_change));
    if let Some(typical) = stats::quantile(&changes, 0.5)
        && let Some(&worst) = changes.last()
    {
        format!(
            "with {rounds} rounds, the smallest change that shows is {} at the median point and {} at the noisiest",
            percent(typical),
            percent(worst)
        )
    } else {
        let needed = launches_to_fire(points.len());
        format!("{rounds} rounds can show no change at all; it takes {needed}")
    }
}

fn rounds_needed(check: &SelfCheck) -> String {
    let mut needed: Vec<Option<usize>> = check
        .points
        .iter()
        .map(|point| point.rounds_needed)
        .collect();
    needed.sort_by_key(|rounds| rounds.unwrap_or(usize::MAX));
    let typical = rounds_text(needed.get(needed.len() / 2).copied().flatten());
    let worst = rounds_text(needed.last().copied().flatten());
    let margin = percent(check.margin);
    format!(
        "a margin of {margin} needs {typical} rounds at the median point and {worst} at the noisiest"
    )
}

fn false_alarms(points: &[Sensitivity]) -> String {
    let is_alarm = |verdict| matches!(verdict, Verdict::Regressed | Verdict::Improved);
    let interleaved = points
        .iter()
        .filter(|point| is_alarm(point.interleaved))
        .count();
    let consecutive = points
        .iter()
        .filter(|point| is_alarm(point.consecutive))
        .count();
    format!(
        "{} against themselves at that margin: {} with the sides interleaved, {} with one after the other",
        plural(points.len(), "point"),
        plural(interleaved, "false alarm"),
        plural(consecutive, "false alarm")
    )
}

fn recommendations(margins: &Margins) -> Vec<String> {
    let rounds = margins.rounds;
    let mut notes = vec![format!(
        "recommended margin, with which 90% of unchanged gates of {rounds} rounds pass: {} within a run, \
         and {} against stored baselines",
        percent(margins.within_a_run),
        percent(margins.between_runs)
    )];
    if margins.between_longer_runs < margins.between_runs {
        let longer = Margins::LONGER * rounds;
        let margin = percent(margins.between_longer_runs);
        notes.push(format!(
            "with {longer} rounds in each run, {margin} would do against stored baselines"
        ));
    }
    notes
}
