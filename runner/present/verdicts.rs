//! Verdicts as people read them.

use itertools::{Itertools, chain};
use serde_json::json;

use super::document::{Document, Outcome, Row, Section, Table, Tone, with_note};
use super::names::{self, Names, point_entries, point_heads};
use super::phrases::{self, Slowdown};
use super::{profile, scaling};
use crate::analysis::stats::Interval;
use crate::analysis::{
    Basis, Comparison, Difference, Judgement, LimitCheck, LimitOutcome, LimitPoint, Pair, Speedup,
    Verdicts,
};
use crate::model::Exit;
use crate::text::units::{self, or_missing, plural};

/// What `compare` shows.
pub fn verdicts(
    Verdicts {
        dataset,
        comparisons,
        limits,
        judgement,
    }: &Verdicts,
) -> Document {
    let (names, keys) = (Names::new(dataset), dataset.naming_keys());
    let limits = limits.iter().map(|check| limit(check, &keys, &names));
    let numbered = |(section, number)| Section {
        id: format!("gate-{number}"),
        ..section
    };
    let sections = comparisons
        .iter()
        .map(comparison)
        .chain(limits)
        .zip(1..)
        .map(numbered)
        .collect();
    Document {
        outcome: outcome(judgement).outcome,
        ..Document::new("Comparison", sections)
    }
}

/// A document of the outcome alone.
pub fn outcome(judgement: &Judgement) -> Document {
    let (text, reasons) = (
        format!("{}.", judgement.headline),
        judgement.reasons.clone(),
    );
    let outcome = Outcome {
        tone: tone(judgement),
        text,
        reasons,
    };
    Document {
        outcome: Some(outcome),
        ..Document::default()
    }
}

pub fn tone(judgement: &Judgement) -> Tone {
    match judgement.exit {
        Exit::Ok if !judgement.is_gate => Tone::Plain,
        Exit::Ok if judgement.reasons.is_empty() => Tone::Good,
        Exit::Ok | Exit::Undecided => Tone::Caution,
        _ => Tone::Bad,
    }
}

/// What rows have no place for: the notes, the points without a partner, and what differs between the runs.
pub fn remarks(comparison: &Comparison) -> impl Iterator<Item = String> {
    let alone = unpaired(comparison).map(|[cell, sizes, why]| match sizes.is_empty() {
        true => format!("{cell}: {why}"),
        false => format!("{cell} at {sizes}: {why}"),
    });
    let facts = comparison.provenance.iter().map(difference);
    let facts = facts.map(|[key, old, new]| {
        format!("{key} differs: {old} in the baseline, {new} on the new side")
    });
    chain![comparison.notes.clone(), alone, facts]
}

fn comparison(comparison: &Comparison) -> Section {
    let Comparison {
        title,
        pairs,
        keys,
        margin,
        looks,
        notes,
        ..
    } = comparison;
    let margin = margin.map_or("no margin".to_owned(), |margin| {
        format!("margin {}", units::percent(margin))
    });
    let mut tally = format!("{}, {margin}", plural(pairs.len(), "point"));
    if *looks > 1 {
        tally += &format!(", up to {looks} looks");
    }
    if !pairs.is_empty() {
        let counts = pairs
            .iter()
            .map(|pair| pair.verdict)
            .sorted()
            .dedup_with_count();
        tally += &format!(
            ": {}",
            counts
                .map(|(count, verdict)| format!("{count} {verdict}"))
                .join(", ")
        );
    }
    let row = |pair: &Pair| {
        let name = point_entries(keys, |key| pair.key(key), pair.new);
        let change = pair
            .worse()
            .map_or(f64::INFINITY, |worse| worse.ln_1p().abs());
        let row = Row::new(chain![name, [pair.metric.name.clone()], pair_values(pair)]);
        row.ending_in(phrases::tone(pair))
            .ranked(pair.verdict as u8, -change)
    };
    let heads = [
        "metric",
        "baseline",
        "new",
        "ratio (95% interval)",
        "change",
        "spread",
        "verdict",
    ];
    let tables = vec![
        Table::with_all_columns(
            "",
            point_heads(keys, &heads),
            pairs.iter().map(row).collect(),
        ),
        scaling::table("Scaling", comparison),
        profile::shifts("Where the difference came from", comparison),
        Table::new(
            "Not compared",
            ["cell", "sizes", "why"],
            unpaired(comparison).map(Row::new).collect(),
        ),
        differences("The runs differ in", comparison),
    ];
    let notes = chain([tally], notes.iter().map(|note| format!("warning: {note}"))).collect();
    Section {
        notes,
        ..Section::new("", title, "", tables)
    }
}

/// Its numbers under the names that `compare`'s rows and users' templates know them by.
pub fn pair_record(comparison: &Comparison, pair: &Pair) -> serde_json::Value {
    let Pair {
        baseline_summary: baseline,
        new_summary: new,
        interval,
        metric,
        ..
    } = pair;
    let speedup = comparison.speedup(pair);
    let (ends, efficiency) = (
        speedup.and_then(|of| of.interval),
        speedup.and_then(Speedup::efficiency_interval),
    );
    json!({
        "speedup": speedup.map(|of| of.value), "efficiency": speedup.map(Speedup::efficiency),
        "speedup_low": ends.map(|ends| ends.low), "speedup_high": ends.map(|ends| ends.high),
        "efficiency_low": efficiency.map(|ends| ends.low), "efficiency_high": efficiency.map(|ends| ends.high),
        "comparison": comparison.title, "margin": pair.margin,
        "size": pair.new.point.size, "metric": metric.name, "unit": metric.unit,
        "baseline": baseline.median, "baseline_launches": baseline.count, "baseline_spread": baseline.spread(),
        "new": new.median, "new_launches": new.count, "new_spread": new.spread(),
        "new_ci_low": new.interval.map(|ends| ends.low), "new_ci_high": new.interval.map(|ends| ends.high),
        "ratio": pair.ratio, "ci_low": interval.map(|ends| ends.low), "ci_high": interval.map(|ends| ends.high),
        "worse": pair.worse(), "verdict": pair.verdict.name(), "p": pair.p,
        "reason": pair.lacks_launches().then_some("too few launches"),
        "rounds_needed": pair.rounds_needed, "failed_launches": pair.failed_launches,
        "adjusted": pair.adjusted, "state_ratio": pair.state_ratio,
        "basis": pair.basis.name(), "median_ratio": pair.median_ratio, "mean_ratio": pair.mean_ratio,
    })
}

/// The baseline, the new value, the ratio, the change, the two spreads and the verdict.
pub fn pair_values(pair: &Pair) -> [String; 6] {
    let interval = pair.interval.map(|both| {
        format!(
            " ({}-{})",
            units::number(both.low),
            units::number(both.high)
        )
    });
    let [baseline, new] = [pair.baseline_summary, pair.new_summary]
        .map(|side| or_missing(side.spread().map(units::percent)));
    let mut verdict = pair.verdict.to_string();
    if pair.lacks_launches() {
        verdict += ": too few launches";
    } else if pair.basis == Basis::Mean {
        verdict += " by the mean";
    }
    [
        units::quantity(pair.baseline_summary.median, &pair.metric.unit),
        units::quantity(pair.new_summary.median, &pair.metric.unit),
        or_missing(pair.ratio.map(units::number)) + &interval.unwrap_or_default(),
        or_missing(Slowdown::of(pair).map(|slowdown| slowdown.text())),
        format!("{baseline} / {new}"),
        with_note(
            &verdict,
            &phrases::failed(pair.failed_launches).unwrap_or_default(),
        ),
    ]
}

/// The points without a ratio: the cell, its sizes and the reason, with those that hold up a gate first.
fn unpaired(comparison: &Comparison) -> impl Iterator<Item = [String; 3]> {
    let cells = comparison
        .unpaired
        .chunk_by(|a, b| std::ptr::eq(a.at.cell, b.at.cell) && a.reason == b.reason);
    cells
        .sorted_by_key(|points| std::cmp::Reverse(points[0].kind))
        .map(|points| {
            let sizes = points
                .iter()
                .filter_map(|unpaired| names::size(unpaired.at))
                .collect_vec();
            let sizes = match sizes.len() {
                ..=3 => sizes.join(", "),
                count => format!("{} to {} ({count})", sizes[0], sizes[count - 1]),
            };
            [
                points[0].at.cell.describe(&comparison.keys),
                sizes,
                points[0].reason.clone(),
            ]
        })
}

/// What else differs between the two sides' runs.
pub fn differences(title: &str, comparison: &Comparison) -> Table {
    let rows = comparison
        .provenance
        .iter()
        .map(difference)
        .map(Row::new)
        .collect();
    Table::with_all_columns(title, ["fact", "baseline", "new"], rows)
}

pub fn difference(Difference { key, baseline, new }: &Difference) -> [String; 3] {
    let listed = |values: &[String]| {
        if values.is_empty() {
            or_missing(None)
        } else {
            values.join("; ")
        }
    };
    let (baseline, new) = (listed(baseline), listed(new));
    // An MPI's version can fill a screen, so a long value is shown from a little before it differs.
    let same = baseline
        .chars()
        .zip(new.chars())
        .take_while(|(theirs, ours)| theirs == ours)
        .count();
    let cut = |text: String| {
        const LONGEST: usize = 120;
        let count = text.chars().count();
        let from = same.saturating_sub(20).min(count.saturating_sub(LONGEST));
        let [before, after] =
            [from > 0, from + LONGEST < count].map(|is_cut| if is_cut { "..." } else { "" });
        format!(
            "{before}{}{after}",
            text.chars().skip(from).take(LONGEST).collect::<String>()
        )
    };
    [key.clone(), cut(baseline), cut(new)]
}

pub fn limit<'a>(check: &LimitCheck<'a>, keys: &[String], names: &Names<'a>) -> Section {
    let row = |point: &LimitPoint<'a>| {
        let name = point_entries(keys, |key| point.at.cell.keys.get(key), point.at);
        let row = Row::new(chain(name, limit_values(point))).under(names.filter([point.at.cell]));
        row.ending_in(limit_outcome(point).1)
            .ranked(point.outcome as u8, 0.0)
    };
    let heads = point_heads(keys, &["median", "interval", "outcome"]);
    let table = Table::with_all_columns("", heads, check.points.iter().map(row).collect());
    let met = check
        .points
        .iter()
        .filter(|point| point.outcome == LimitOutcome::Met)
        .count();
    let notes = vec![format!(
        "met by {met} of {}",
        plural(check.points.len(), "point")
    )];
    Section {
        notes,
        ..Section::new("", limit_title(check), "", vec![table])
    }
}

/// Such as "limit: time at most 2.00 µs".
pub fn limit_title(LimitCheck { limit, points }: &LimitCheck) -> String {
    let unit = points.first().map_or("", |point| &point.metric.unit);
    let min = limit
        .min
        .map(|min| format!("at least {}", units::quantity(min, unit)));
    let max = limit
        .max
        .map(|max| format!("at most {}", units::quantity(max, unit)));
    let whose = limit
        .worst
        .map(|part| format!(" of the worst {part}"))
        .unwrap_or_default();
    format!(
        "limit: {}{whose} {}",
        limit.metric,
        chain(min, max).join(" and ")
    )
}

/// The median, its interval and the outcome.
pub fn limit_values(point: &LimitPoint) -> [String; 3] {
    let unit = &point.metric.unit;
    let interval = point.interval.map(|Interval { low, high }| {
        if (high - low).is_finite() {
            units::range(low, high, unit)
        } else {
            "reaches a time-out".to_owned()
        }
    });
    let outcome = chain([limit_outcome(point).0], point.doubt()).join(": ");
    let failed =
        phrases::failed(point.at.cell.failed_launches()).filter(|_| point.summary.is_some());
    let median = point
        .summary
        .map(|summary| units::quantity(summary.median, unit));
    let mean = point
        .mean_outside
        .map(|mean| format!("but stalls make the mean {}", units::quantity(mean, unit)));
    let note = chain![
        point.worst.map(|name| format!("worst: {name}")),
        mean,
        failed
    ]
    .join("; ");
    [
        or_missing(median),
        or_missing(interval),
        with_note(&outcome, &note),
    ]
}

fn limit_outcome(point: &LimitPoint) -> (&'static str, Tone) {
    match point.outcome {
        LimitOutcome::Broken => ("broken", Tone::Bad),
        LimitOutcome::Undecided => ("undecided", Tone::Caution),
        LimitOutcome::Met => ("met", Tone::Good),
    }
}
