//! Verdicts as people read them.

use std::collections::BTreeMap;

use super::Verdicts;
use crate::analysis::{Comparison, LimitCheck, LimitOutcome, LimitPoint, Pair, Unpaired, Verdict};
use crate::export::section::{Section, Table, key_cells};
use crate::text::units::{self, MISSING, plural};

impl Verdicts<'_> {
    /// The outcome, with the reasons for it.
    pub fn outcome(&self) -> Section {
        Section {
            title: self.headline().to_owned(),
            lines: self.judgement.reasons.clone(),
            tables: Vec::new(),
        }
    }

    pub fn sections(&self) -> Vec<Section> {
        let keys = self.dataset.naming_keys();
        self.comparisons
            .iter()
            .map(comparison)
            .chain(self.limits.iter().map(|check| limit(check, &keys)))
            .collect()
    }

    /// What rows have no place for: the notes, the points without a partner, and what differs between the runs.
    pub fn remarks(&self) -> Vec<String> {
        let remarks = self.comparisons.iter().flat_map(|comparison| {
            let alone =
                by_cell(comparison).into_iter().map(|[cell, sizes, why]| format!("{cell} at {sizes}: {why}"));
            let differences = differences(comparison).into_iter().map(|[key, baseline, new]| {
                format!("{key} differs: {baseline} in the baseline, {new} on the new side")
            });
            comparison.notes.iter().cloned().chain(alone).chain(differences)
        });
        remarks.collect()
    }
}

fn comparison(comparison: &Comparison) -> Section {
    let counts = Verdict::ALL.into_iter().map(|verdict| (comparison.count(verdict), verdict));
    let counts: Vec<String> =
        counts.filter(|&(count, _)| count > 0).map(|(n, verdict)| format!("{n} {verdict}")).collect();
    let margin = match comparison.margin {
        Some(margin) => format!("margin {}", units::percent(margin)),
        None => "no margin".to_owned(),
    };
    let mut tally = format!("{}, {margin}", plural(comparison.pairs.len(), "point"));
    if comparison.looks > 1 {
        tally += &format!(", up to {} looks", comparison.looks);
    }
    if !counts.is_empty() {
        tally += &format!(": {}", counts.join(", "));
    }

    let heads = ["size", "metric", "baseline", "new", "ratio (95% interval)", "% worse", "spread", "verdict"];
    let mut pairs = Table::new("", comparison.keys.iter().map(String::as_str).chain(heads));
    for pair in &comparison.pairs {
        let name = key_cells(&comparison.keys, |key| pair.key(key), pair.new.point.size);
        let change = pair.worse().map_or(f64::INFINITY, |worse| worse.ln_1p().abs());
        pairs.add_ranked(
            (pair.verdict as u8, -change),
            name.chain([pair.metric.name.clone()]).chain(pair_values(pair)),
        );
    }
    let mut unpaired = Table::new("Not compared", ["cell", "sizes", "why"]);
    by_cell(comparison).into_iter().for_each(|row| unpaired.add(row));
    let mut provenance = Table::new("The runs differ in", ["fact", "baseline", "new"]);
    differences(comparison).into_iter().for_each(|row| provenance.add(row));
    let notes = comparison.notes.iter().map(|note| format!("warning: {note}"));
    Section {
        title: comparison.title.clone(),
        lines: [tally].into_iter().chain(notes).collect(),
        tables: vec![pairs, unpaired, provenance],
    }
}

/// The baseline, the new value, the ratio, % worse, the two spreads and the verdict.
pub(super) fn pair_values(pair: &Pair) -> [String; 6] {
    let or_missing = |text: Option<String>| text.unwrap_or_else(|| MISSING.to_owned());
    let interval =
        pair.interval.map(|both| format!(" ({}-{})", units::number(both.low), units::number(both.high)));
    let [baseline, new] =
        [pair.baseline_summary, pair.new_summary].map(|side| or_missing(side.spread().map(units::percent)));
    [
        units::quantity(pair.baseline_summary.median, &pair.metric.unit),
        units::quantity(pair.new_summary.median, &pair.metric.unit),
        or_missing(pair.ratio.map(units::number)) + &interval.unwrap_or_default(),
        or_missing(pair.worse().map(units::signed_percent)),
        format!("{baseline} / {new}"),
        format!("{}{}", pair.verdict, if pair.lacks_launches() { ": too few launches" } else { "" }),
    ]
}

/// The points without a ratio: the cell, its sizes and the reason, with those that hold up a gate first.
fn by_cell(comparison: &Comparison) -> Vec<[String; 3]> {
    let alike = |one: &Unpaired, other: &Unpaired| {
        std::ptr::eq(one.at.cell, other.at.cell) && one.reason == other.reason
    };
    let mut by_lack: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for points in comparison.unpaired.chunk_by(alike) {
        let mut sizes = points.iter().map(|unpaired| units::size(unpaired.at.point.size));
        let sizes = match points.len() {
            ..=3 => sizes.collect::<Vec<_>>().join(", "),
            count => format!(
                "{} to {} ({count})",
                sizes.next().unwrap_or_default(),
                sizes.next_back().unwrap_or_default()
            ),
        };
        let first = &points[0];
        by_lack.entry(first.lack).or_default().push([
            first.at.cell.describe(&comparison.keys),
            sizes,
            first.reason.clone(),
        ]);
    }
    by_lack.into_values().rev().flatten().collect()
}

fn differences(comparison: &Comparison) -> Vec<[String; 3]> {
    let listed = |values: &[String]| if values.is_empty() { MISSING.to_owned() } else { values.join("; ") };
    comparison
        .provenance
        .iter()
        .map(|fact| [fact.key.clone(), listed(&fact.baseline), listed(&fact.new)])
        .collect()
}

fn limit(check: &LimitCheck, keys: &[String]) -> Section {
    let mut table =
        Table::new("", keys.iter().map(String::as_str).chain(["size", "median", "interval", "outcome"]));
    for point in &check.points {
        let name = key_cells(keys, |key| point.at.cell.keys.get(key), point.at.point.size);
        table.add_ranked((point.outcome as u8, 0.0), name.chain(limit_value(point)));
    }
    let met = check.points.iter().filter(|point| point.outcome == LimitOutcome::Met).count();
    let tally = format!("met by {met} of {}", plural(check.points.len(), "point"));
    Section { title: bounds(check), lines: vec![tally], tables: vec![table] }
}

/// Such as "limit: time at most 2.00 µs".
pub(super) fn bounds(check: &LimitCheck) -> String {
    let unit = check.points.first().map_or("", |point| &point.metric.unit);
    let bounds = [("at least", check.limit.min), ("at most", check.limit.max)];
    let bounds = bounds
        .into_iter()
        .filter_map(|(words, bound)| Some(format!("{words} {}", units::quantity(bound?, unit))));
    format!("limit: {} {}", check.limit.metric, bounds.collect::<Vec<_>>().join(" and "))
}

/// The median, its interval and the outcome.
pub(super) fn limit_value(point: &LimitPoint) -> [String; 3] {
    let unit = &point.metric.unit;
    [
        point.summary.map_or(MISSING.to_owned(), |summary| units::quantity(summary.median, unit)),
        point.interval.map_or(MISSING.to_owned(), |interval| units::range(interval.low, interval.high, unit)),
        format!("{}{}", point.outcome, point.doubt().map(|doubt| format!(": {doubt}")).unwrap_or_default()),
    ]
}
