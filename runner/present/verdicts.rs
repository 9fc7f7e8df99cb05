//! The document that `compare` shows: a section for each comparison and each limit, and the
//! outcome.
//!
//! Reports and exports take their words for pairs and limits from here too.

use std::cmp::Reverse;

use itertools::Itertools;
use serde_json::json;

use super::document::{Document, Outcome, Row, Section, Table, Tone, with_note};
use super::names::{self, Names, point_entries, point_heads};
use super::phrases::{self, Slowdown};
use super::{known_failures, profile, scaling, unchecked_in_verdicts};
use crate::analysis::stats::Interval;
use crate::analysis::{
    Basis, Comparison, Difference, GateResults, Judgement, LimitCheck, LimitOutcome, LimitPoint,
    Pair, Speedup,
};
use crate::base::text::change;
use crate::base::text::units::{self, or_missing, plural};
use crate::model::Exit;

/// More sizes than this are given as a range.
const MAX_LISTED_SIZES: usize = 3;
/// The most characters that are shown of a fact that differs between runs.
const MAX_FACT_LENGTH: usize = 120;
/// A fact that is cut starts this many characters before it differs.
const FACT_CONTEXT: usize = 20;

/// What `compare` shows.
pub fn verdicts(verdicts: &GateResults) -> Document {
    let names = Names::new(verdicts.dataset);
    let keys = verdicts.dataset.naming_keys();
    let mut sections = verdicts.comparisons.iter().map(comparison).collect_vec();
    for check in &verdicts.limits {
        sections.push(limit(check, &keys, &names));
    }
    for (index, section) in sections.iter_mut().enumerate() {
        section.id = format!("gate-{}", index + 1);
    }
    sections.extend(known_failures::section(verdicts.dataset));
    Document {
        outcome: outcome(&verdicts.judgement).outcome,
        notices: unchecked_in_verdicts(verdicts),
        ..Document::new("Comparison", sections)
    }
}

/// A document of the outcome alone.
pub fn outcome(judgement: &Judgement) -> Document {
    let outcome = Outcome {
        tone: tone(judgement),
        text: format!("{}.", judgement.headline),
        reasons: judgement.reasons.clone(),
    };
    Document {
        outcome: Some(outcome),
        ..Document::default()
    }
}

/// The colour of an outcome. Only a gate that passes without any reservation is good news.
pub fn tone(judgement: &Judgement) -> Tone {
    match judgement.exit {
        Exit::Ok if !judgement.is_gate => Tone::Plain,
        Exit::Ok if judgement.reasons.is_empty() => Tone::Good,
        Exit::Ok | Exit::Undecided => Tone::Caution,
        _ => Tone::Bad,
    }
}

/// What a format of plain rows has no place for: the comparison's notes, the points without a
/// partner, and what differs between the runs.
pub fn remarks(comparison: &Comparison) -> impl Iterator<Item = String> {
    let mut remarks = comparison.notes.clone();
    for Uncompared {
        cell,
        sizes,
        reason,
    } in uncompared(comparison)
    {
        if sizes.is_empty() {
            remarks.push(format!("{cell}: {reason}"));
        } else {
            remarks.push(format!("{cell} at {sizes}: {reason}"));
        }
    }
    for fact in &comparison.provenance {
        let [key, baseline, new] = difference(fact);
        remarks.push(format!(
            "{key} differs: {baseline} in the baseline, {new} on the new side"
        ));
    }
    remarks.into_iter()
}

fn comparison(comparison: &Comparison) -> Section {
    let uncompared = uncompared(comparison)
        .into_iter()
        .map(|each| Row::new([each.cell, each.sizes, each.reason]))
        .collect();
    let tables = vec![
        pair_table(comparison),
        scaling::table("Scaling", comparison),
        profile::shifts("Where the difference came from", comparison),
        Table::new("Not compared", ["cell", "sizes", "why"], uncompared),
        differences("The runs differ in", comparison),
    ];
    let mut section = Section::new("", &comparison.title, "", tables);
    section.notes.push(tally(comparison));
    for note in &comparison.notes {
        section.notes.push(format!("warning: {note}"));
    }
    section
}

/// One line with the comparison's number of points, its margin, and how often each verdict fell.
fn tally(comparison: &Comparison) -> String {
    let pairs = &comparison.pairs;
    let margin = match comparison.margin {
        Some(margin) => format!("margin {}", units::percent(margin)),
        None => "no margin".to_owned(),
    };
    let mut tally = format!("{}, {margin}", plural(pairs.len(), "point"));
    if comparison.looks > 1 {
        tally += &format!(", up to {} looks", comparison.looks);
    }
    if !pairs.is_empty() {
        let verdicts = pairs.iter().map(|pair| pair.verdict).sorted();
        let counts = verdicts
            .dedup_with_count()
            .map(|(count, verdict)| format!("{count} {verdict}"))
            .join(", ");
        tally += &format!(": {counts}");
    }
    tally
}

/// A table with a row for each pair. Rows rank by their verdict, and then by the size of their
/// change.
fn pair_table(comparison: &Comparison) -> Table {
    let keys = &comparison.keys;
    let mut rows = Vec::new();
    for pair in &comparison.pairs {
        let mut entries = point_entries(keys, |key| pair.key(key), pair.new);
        entries.push(pair.metric.name.clone());
        entries.extend(pair_values(pair));
        let change = pair
            .worse()
            .map_or(f64::INFINITY, |worse| worse.ln_1p().abs());
        let row = Row::new(entries).ending_in(phrases::tone(pair));
        rows.push(row.ranked(pair.verdict as u8, -change));
    }
    let heads = [
        "metric",
        "baseline",
        "new",
        "ratio (95% interval)",
        "change",
        "spread",
        "verdict",
    ];
    Table::with_all_columns("", point_heads(keys, &heads), rows)
}

/// A pair's numbers, under the names that `compare`'s rows and users' templates know them by.
pub fn pair_record(comparison: &Comparison, pair: &Pair) -> serde_json::Value {
    let baseline = &pair.baseline_summary;
    let new = &pair.new_summary;
    let speedup = comparison.speedup(pair);
    let speedup_interval = speedup.and_then(|speedup| speedup.interval);
    let efficiency_interval = speedup.and_then(Speedup::efficiency_interval);
    json!({
        "speedup": speedup.map(|speedup| speedup.value),
        "efficiency": speedup.map(Speedup::efficiency),
        "speedup_low": speedup_interval.map(|ends| ends.low),
        "speedup_high": speedup_interval.map(|ends| ends.high),
        "efficiency_low": efficiency_interval.map(|ends| ends.low),
        "efficiency_high": efficiency_interval.map(|ends| ends.high),
        "comparison": comparison.title,
        "margin": pair.margin,
        "size": pair.new.point.size,
        "metric": pair.metric.name,
        "unit": pair.metric.unit,
        "baseline": baseline.median,
        "baseline_launches": baseline.count,
        "baseline_spread": baseline.spread(),
        "new": new.median,
        "new_launches": new.count,
        "new_spread": new.spread(),
        "new_ci_low": new.interval.map(|ends| ends.low),
        "new_ci_high": new.interval.map(|ends| ends.high),
        "ratio": pair.ratio,
        "ci_low": pair.interval.map(|ends| ends.low),
        "ci_high": pair.interval.map(|ends| ends.high),
        "worse": pair.worse(),
        "verdict": pair.verdict.name(),
        "p": pair.p,
        "reason": pair.lacks_launches().then_some("too few launches"),
        "rounds_needed": pair.rounds_needed,
        "failed_launches": pair.failed_launches,
        "adjusted": pair.adjusted,
        "state_ratio": pair.state_ratio,
        "basis": pair.basis.name(),
        "median_ratio": pair.median_ratio,
        "mean_ratio": pair.mean_ratio,
        "known_failure": pair.excuse().map(|entry| &entry.reason),
    })
}

/// A pair as text: the baseline, the new value, the ratio, the change, the two spreads and the
/// verdict.
pub fn pair_values(pair: &Pair) -> [String; 6] {
    let mut ratio = or_missing(pair.ratio.map(units::number));
    if let Some(Interval { low, high }) = pair.interval {
        ratio += &format!(" ({}-{})", units::number(low), units::number(high));
    }
    let baseline_spread = or_missing(pair.baseline_summary.spread().map(units::percent));
    let new_spread = or_missing(pair.new_summary.spread().map(units::percent));
    let mut verdict = pair.verdict.to_string();
    if pair.lacks_launches() {
        verdict += ": too few launches";
    } else if pair.basis == Basis::Mean {
        verdict += " by the mean";
    }
    let mut notes = Vec::from_iter(phrases::failed(pair.failed_launches));
    notes.extend(pair.excuse().map(known_failures::note));
    [
        units::quantity(pair.baseline_summary.median, &pair.metric.unit),
        units::quantity(pair.new_summary.median, &pair.metric.unit),
        ratio,
        or_missing(Slowdown::of(pair).map(|slowdown| slowdown.text())),
        format!("{baseline_spread} / {new_spread}"),
        with_note(&verdict, &notes.join("; ")),
    ]
}

/// Points of one cell that have no ratio for the same reason.
struct Uncompared {
    cell: String,
    /// It is empty for a kernel that has no size.
    sizes: String,
    reason: String,
}

/// The points without a ratio, with those that hold up a gate first.
fn uncompared(comparison: &Comparison) -> Vec<Uncompared> {
    let groups = comparison
        .unpaired
        .chunk_by(|one, other| {
            std::ptr::eq(one.at.cell, other.at.cell)
                && one.reason == other.reason
                && one.excuse == other.excuse
        })
        .sorted_by_key(|points| Reverse(points[0].kind));
    let mut uncompared = Vec::new();
    for points in groups {
        let sizes = points
            .iter()
            .filter_map(|point| names::size(point.at))
            .collect_vec();
        let sizes = match sizes.len() {
            ..=MAX_LISTED_SIZES => sizes.join(", "),
            count => format!("{} to {} ({count})", sizes[0], sizes[count - 1]),
        };
        let known = points[0].excuse.map(known_failures::note);
        uncompared.push(Uncompared {
            cell: points[0].at.cell.describe(&comparison.keys),
            sizes,
            reason: with_note(&points[0].reason, &known.unwrap_or_default()),
        });
    }
    uncompared
}

/// A table of what else differs between the runs of the two sides.
pub fn differences(title: &str, comparison: &Comparison) -> Table {
    let rows = comparison
        .provenance
        .iter()
        .map(|fact| Row::new(difference(fact)))
        .collect();
    Table::with_all_columns(title, ["fact", "baseline", "new"], rows)
}

/// A fact that differs, as text: its key, the baseline's values and the new side's values.
pub fn difference(difference: &Difference) -> [String; 3] {
    let baseline = list_values(&difference.baseline);
    let new = list_values(&difference.new);
    let common = baseline
        .chars()
        .zip(new.chars())
        .take_while(|(one, other)| one == other)
        .count();
    [
        difference.key.clone(),
        excerpt(&baseline, common),
        excerpt(&new, common),
    ]
}

fn list_values(values: &[String]) -> String {
    if values.is_empty() {
        units::MISSING.to_owned()
    } else {
        values.join("; ")
    }
}

/// Cuts a long value, such as an MPI's version, which can fill a screen. The excerpt starts a
/// little before the character with the index `differs_at`.
fn excerpt(text: &str, differs_at: usize) -> String {
    let length = text.chars().count();
    let latest_start = length.saturating_sub(MAX_FACT_LENGTH);
    let start = differs_at.saturating_sub(FACT_CONTEXT).min(latest_start);

    let mut excerpt = String::new();
    if start > 0 {
        excerpt += "...";
    }
    excerpt.extend(text.chars().skip(start).take(MAX_FACT_LENGTH));
    if start + MAX_FACT_LENGTH < length {
        excerpt += "...";
    }
    excerpt
}

/// The section for one limit, with a row for each point that it applies to. `keys` name the points.
pub fn limit<'a>(check: &LimitCheck<'a>, keys: &[String], names: &Names<'a>) -> Section {
    let has_reference = check.limit.reference.is_some();
    let mut rows = Vec::new();
    for point in &check.points {
        let cell = point.at.cell;
        let mut entries = point_entries(keys, |key| cell.keys.get(key), point.at);
        let [median, interval, outcome] = limit_values(point);
        entries.extend([median, interval]);
        if has_reference {
            entries.push(or_missing(distance_from_reference(point)));
        }
        entries.push(outcome);
        let (_, tone) = limit_outcome(point);
        let row = Row::new(entries)
            .under(names.filter([cell]))
            .ending_in(tone);
        rows.push(row.ranked(point.outcome as u8, 0.0));
    }
    let heads = if has_reference {
        point_heads(
            keys,
            &["median", "interval", "against reference", "outcome"],
        )
    } else {
        point_heads(keys, &["median", "interval", "outcome"])
    };
    let table = Table::with_all_columns("", heads, rows);

    let met = check
        .points
        .iter()
        .filter(|point| point.outcome == LimitOutcome::Met)
        .count();
    let all = plural(check.points.len(), "point");
    Section {
        notes: vec![format!("met by {met} of {all}")],
        ..Section::new("", limit_title(check), "", vec![table])
    }
}

/// Such as "limit: time at most 2.00 µs", or "limit latency: time at most 1.32 µs (reference 1.20 µs, tolerance 10%)".
pub fn limit_title(check: &LimitCheck) -> String {
    let limit = check.limit;
    let mut title = match &limit.name {
        Some(name) => format!("limit {name}: {}", limit.metric),
        None => format!("limit: {}", limit.metric),
    };
    if let Some(part) = limit.worst {
        title += &format!(" of the worst {part}");
    }
    let metric = check.points.first().map(|point| point.metric);
    let unit = metric.map_or("", |metric| &metric.unit);
    // Without a point, the side on which a reference's bound lies is not known.
    let min = metric.map_or(limit.min, |metric| limit.lower_bound(metric.better));
    let max = metric.map_or(limit.max, |metric| limit.upper_bound(metric.better));
    let mut bounds = Vec::new();
    if let Some(min) = min {
        bounds.push(format!(" at least {}", units::quantity(min, unit)));
    }
    if let Some(max) = max {
        bounds.push(format!(" at most {}", units::quantity(max, unit)));
    }
    title += &bounds.join(" and");
    if let Some(reference) = limit.reference {
        let value = units::quantity(reference.value, unit);
        let tolerance = units::percent(reference.tolerance);
        title += &format!(" (reference {value}, tolerance {tolerance})");
    }
    title
}

/// How far a point's median is from its limit's reference, such as `4% slower`.
pub fn distance_from_reference(point: &LimitPoint) -> Option<String> {
    Some(change::of(point.slowdown?, &point.metric.unit))
}

/// A point under a limit as text: its median, its interval and its outcome.
pub fn limit_values(point: &LimitPoint) -> [String; 3] {
    let unit = &point.metric.unit;
    let median = point
        .summary
        .map(|summary| units::quantity(summary.median, unit));
    let interval = match point.interval {
        Some(Interval { low, high }) if (high - low).is_finite() => units::range(low, high, unit),
        Some(_) => "reaches a time-out".to_owned(),
        None => units::MISSING.to_owned(),
    };
    let (word, _) = limit_outcome(point);
    let outcome = match point.doubt() {
        Some(doubt) => format!("{word}: {doubt}"),
        None => word.to_owned(),
    };

    let mut notes = Vec::from_iter(point.excuse.map(known_failures::note));
    if let Some(name) = point.worst {
        notes.push(format!("worst: {name}"));
    }
    if point.is_reference_stale {
        notes.push("stale reference".to_owned());
    }
    if let Some(mean) = point.mean_outside {
        notes.push(format!(
            "but stalls make the mean {}",
            units::quantity(mean, unit)
        ));
    }
    if point.summary.is_some() {
        notes.extend(phrases::failed(point.at.cell.failed_launches()));
    }
    [
        or_missing(median),
        interval,
        with_note(&outcome, &notes.join("; ")),
    ]
}

fn limit_outcome(point: &LimitPoint) -> (&'static str, Tone) {
    match point.outcome {
        LimitOutcome::Broken if point.excuse.is_some() => ("broken", Tone::Caution),
        LimitOutcome::Broken => ("broken", Tone::Bad),
        LimitOutcome::Undecided => ("undecided", Tone::Caution),
        LimitOutcome::Met => ("met", Tone::Good),
    }
}
