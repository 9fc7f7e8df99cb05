//! The first screen's picture of all comparisons.

use itertools::Itertools;

use super::answers::{common_unit, is_within, scope};
use super::names::{self, at_size};
use super::phrases::{self, Slowdown};
use super::{Subject, grouped, tables};
use crate::analysis::{Comparison, Pair, Verdict};
use crate::present::document::{Document, Figure, Tone};
use crate::present::meanings;
use crate::present::plot::{Block, GridRow, Square, Standing, grid};

const MOST_ROWS: usize = 16;
const LONGEST_NAME: usize = 32;

pub fn add<'a>(subject: &Subject<'a>, document: &mut Document) {
    let mut rows = Vec::new();
    for (index, comparison) in subject.comparisons.iter().enumerate() {
        let pairs = comparison
            .pairs
            .iter()
            .filter(|pair| Slowdown::of(pair).is_some());
        let sweeps = grouped(pairs, |pair| {
            (pair.new.cell.index, pair.baseline.cell.index)
        })
        .into_iter();
        rows.extend(
            sweeps
                .filter_map(|pairs| Some((index, subject.leading(pairs.iter().copied())?, pairs))),
        );
    }
    let (all, most) = (rows.len(), subject.budget(MOST_ROWS));
    let mut caption = "a deeper colour is a larger change".to_owned();
    if all > most {
        caption += &format!("; the {most} of {all} rows with the largest");
        rows.sort_by(|one, other| subject.by_weight(other.1, one.1));
        rows.truncate(most);
        rows.sort_by_key(|(index, lead, _)| (*index, lead.new.cell.index));
    }
    let of_comparison = |rows: &[(usize, &Pair<'a>, Vec<&Pair<'a>>)]| {
        blocks(
            subject,
            &subject.comparisons[rows[0].0],
            &rows.iter().map(|(.., pairs)| &pairs[..]).collect_vec(),
        )
    };
    let blocks = rows
        .chunk_by(|one, other| one.0 == other.0)
        .flat_map(of_comparison)
        .collect_vec();
    let drawing = grid(&blocks, common_unit(rows.iter().map(|(_, lead, _)| *lead)));
    document.overview =
        (all > 0).then(|| Figure::new("All comparisons".to_owned(), caption, drawing));
    document.terms = meanings::of(
        &subject.names,
        rows.iter()
            .flat_map(|(_, lead, _)| [lead.baseline.cell, lead.new.cell]),
    );
}

/// One, unless the names are long: then each kernel's rows stand under the settings that they share.
fn blocks<'a>(subject: &Subject<'a>, comparison: &Comparison, rows: &[&[&Pair<'a>]]) -> Vec<Block> {
    let (axis, names) = (comparison.axis(), &subject.names);
    let value = |pair: &Pair| names.settings(pair.new.cell, [axis]);
    let only_value = rows
        .iter()
        .map(|pairs| value(pairs[0]))
        .all_equal_value()
        .ok();
    let row = |pairs: &&[&Pair<'a>]| {
        let parts = [
            Some(scope(subject, comparison, pairs[0])),
            only_value.is_none().then(|| value(pairs[0])),
        ];
        let name = parts
            .iter()
            .flatten()
            .filter(|part| !part.is_empty())
            .join(", ");
        let squares = pairs
            .iter()
            .filter_map(|pair| square(&name, pair))
            .collect();
        GridRow {
            name,
            filter: names.filter([pairs[0].new.cell, pairs[0].baseline.cell]),
            squares,
        }
    };
    let new = only_value
        .clone()
        .unwrap_or_else(|| format!("each {}", names.key(axis)));
    let metric = comparison
        .metric
        .iter()
        .map(|metric| format!(", in {metric}"))
        .join("");
    let title = format!(
        "{new} against {}{metric}",
        tables::baseline_name(subject, comparison, rows[0][0])
    );
    let are_long = rows
        .iter()
        .any(|pairs| row(pairs).name.len() > LONGEST_NAME);
    let kernels = grouped(rows, |pairs| pairs[0].key("kernel").filter(|_| are_long));
    let block = |rows: Vec<_>| {
        let mut rows = rows.into_iter().map(row).collect_vec();
        let shared = if are_long && rows.len() > 1 {
            take_shared(&mut rows)
        } else {
            String::new()
        };
        Block {
            title: title.clone(),
            shared,
            rows,
        }
    };
    kernels.into_iter().map(block).collect()
}

/// Takes the settings that all rows have out of their names.
fn take_shared(rows: &mut [GridRow]) -> String {
    let is_shared = |part: &&str| rows.iter().all(|row| row.name.split(", ").contains(part));
    let shared = rows[0]
        .name
        .split(", ")
        .filter(is_shared)
        .map(str::to_owned)
        .collect_vec();
    for row in rows {
        row.name = row
            .name
            .split(", ")
            .filter(|part| !shared.iter().any(|known| known == part))
            .join(", ");
    }
    shared.join(", ")
}

fn square(name: &str, pair: &Pair) -> Option<Square> {
    let slowdown = Slowdown::of(pair)?;
    let (standing, note) = match phrases::tone(pair) {
        Tone::Plain if is_within(pair) => (Standing::WithinMargin, ", within the margin"),
        Tone::Plain if pair.verdict == Verdict::NotWorse => {
            (Standing::WithinMargin, ", not worse than the margin")
        }
        Tone::Plain => (Standing::Undecided, ", undecided"),
        Tone::Bad if pair.margin.is_some() => (Standing::FailsGate, ""),
        _ => (Standing::Decided, ""),
    };
    Some(Square {
        size: names::size(pair.new).map(|_| pair.new.point.size),
        slowdown: slowdown.factor,
        interval: slowdown.interval,
        standing,
        tip: format!("{name}{}: {}{note}", at_size(pair.new), slowdown.in_full())
            .trim_start_matches([' ', ':'])
            .to_owned(),
    })
}
