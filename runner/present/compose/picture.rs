//! The first screen's picture of all comparisons: a row for each pair of cells, and a square for
//! each size.

use itertools::Itertools;

use super::Subject;
use super::pairs::{baseline_name, cell_indices, common_unit, is_within_margin, scope};
use crate::analysis::{Comparison, Pair, Verdict, grouped};
use crate::present::document::{Document, Figure, Tone};
use crate::present::meanings;
use crate::present::names::{self, at_size};
use crate::present::phrases::{self, Slowdown, join_parts};
use crate::present::plot::{GridBlock, GridRow, Square, SquareStanding, grid};

const MAX_ROWS: usize = 16;
/// With longer names of rows, the settings that a kernel's rows share are named once above them.
const MAX_NAME_LENGTH: usize = 32;

/// One cell against its baseline at each size, which makes one row of the picture.
struct ComparedSweep<'a> {
    /// The index of its comparison.
    comparison: usize,
    /// The pair with the greatest weight.
    lead: &'a Pair<'a>,
    pairs: Vec<&'a Pair<'a>>,
}

/// Gives the document its picture, and the meanings of the settings in it, if anything has a ratio.
pub fn add(subject: &Subject, document: &mut Document) {
    let mut sweeps = compared_sweeps(subject);
    if sweeps.is_empty() {
        return;
    }
    let mut caption = "a deeper colour is a larger change".to_owned();
    if sweeps.len() > subject.budget(MAX_ROWS) {
        caption += &format!("; the {MAX_ROWS} of {} rows with the largest", sweeps.len());
        sweeps.sort_by(|one, other| subject.compare_weight(other.lead, one.lead));
        sweeps.truncate(MAX_ROWS);
        sweeps.sort_by_key(|sweep| (sweep.comparison, sweep.lead.new.cell.index));
    }

    let blocks = sweeps
        .chunk_by(|one, other| one.comparison == other.comparison)
        .flat_map(|sweeps| blocks(subject, sweeps))
        .collect_vec();
    let unit = common_unit(sweeps.iter().map(|sweep| sweep.lead));
    document.overview = Some(Figure::new(
        "All comparisons".to_owned(),
        caption,
        grid(&blocks, unit),
    ));
    let cells = sweeps
        .iter()
        .flat_map(|sweep| [sweep.lead.baseline.cell, sweep.lead.new.cell]);
    document.terms = meanings::of(&subject.names, cells);
}

/// The sweeps of all comparisons, with only those pairs that have a ratio.
fn compared_sweeps<'a>(subject: &Subject<'a>) -> Vec<ComparedSweep<'a>> {
    let mut sweeps = Vec::new();
    for (index, comparison) in subject.comparisons.iter().enumerate() {
        let with_ratio = comparison
            .pairs
            .iter()
            .filter(|pair| Slowdown::of(pair).is_some());
        for pairs in grouped(with_ratio, |pair| cell_indices(pair)) {
            if let Some(lead) = subject.leading(pairs.iter().copied()) {
                sweeps.push(ComparedSweep {
                    comparison: index,
                    lead,
                    pairs,
                });
            }
        }
    }
    sweeps
}

/// The rows of one comparison. They form one block, unless their names are long: then each kernel's
/// rows form a block, under the settings that they share.
fn blocks<'a>(subject: &Subject<'a>, sweeps: &[ComparedSweep<'a>]) -> Vec<GridBlock> {
    let comparison = &subject.comparisons[sweeps[0].comparison];
    let only_value = sweeps
        .iter()
        .map(|sweep| new_value(subject, comparison, sweep))
        .all_equal_value()
        .ok();
    let rows = sweeps
        .iter()
        .map(|sweep| row(subject, sweep, only_value.is_none()))
        .collect_vec();

    let new =
        only_value.unwrap_or_else(|| format!("each {}", subject.names.key(comparison.axis())));
    let baseline = baseline_name(subject, comparison, sweeps[0].pairs[0]);
    let mut title = format!("{new} against {baseline}");
    if let Some(metric) = &comparison.metric {
        title += &format!(", in {metric}");
    }

    if rows.iter().all(|row| row.name.len() <= MAX_NAME_LENGTH) {
        return vec![GridBlock {
            title,
            shared: String::new(),
            rows,
        }];
    }
    let kernels = sweeps
        .iter()
        .map(|sweep| sweep.pairs[0].new.cell.keys.kernel());
    let mut blocks = Vec::new();
    for of_kernel in grouped(kernels.zip(rows), |(kernel, _)| *kernel) {
        let mut rows = of_kernel.into_iter().map(|(_, row)| row).collect_vec();
        let shared = if rows.len() > 1 {
            take_shared(&mut rows)
        } else {
            String::new()
        };
        blocks.push(GridBlock {
            title: title.clone(),
            shared,
            rows,
        });
    }
    blocks
}

/// The new side's value of the compared axis.
fn new_value(subject: &Subject, comparison: &Comparison, sweep: &ComparedSweep) -> String {
    subject
        .names
        .settings(sweep.pairs[0].new.cell, [comparison.axis()])
}

/// The row of a sweep. With `names_value`, its name ends in the new side's value.
fn row<'a>(subject: &Subject<'a>, sweep: &ComparedSweep<'a>, names_value: bool) -> GridRow {
    let comparison = &subject.comparisons[sweep.comparison];
    let first = sweep.pairs[0];
    let mut name = scope(subject, comparison, first);
    if names_value {
        name = join_parts(&[&name, &new_value(subject, comparison, sweep)]);
    }
    let squares = sweep
        .pairs
        .iter()
        .filter_map(|pair| square(&name, pair))
        .collect();
    GridRow {
        name,
        filter: subject.names.filter([first.new.cell, first.baseline.cell]),
        squares,
    }
}

/// Takes the settings that all rows have out of their names, and returns those settings.
fn take_shared(rows: &mut [GridRow]) -> String {
    let mut shared = Vec::new();
    for setting in rows[0].name.split(", ") {
        if rows
            .iter()
            .all(|row| row.name.split(", ").contains(&setting))
        {
            shared.push(setting.to_owned());
        }
    }
    for row in rows {
        row.name = row
            .name
            .split(", ")
            .filter(|setting| !shared.iter().any(|known| known == setting))
            .join(", ");
    }
    shared.join(", ")
}

fn square(row_name: &str, pair: &Pair) -> Option<Square> {
    let slowdown = Slowdown::of(pair)?;
    let (standing, note) = match phrases::tone(pair) {
        Tone::Plain if is_within_margin(pair) => {
            (SquareStanding::WithinMargin, ", within the margin")
        }
        Tone::Plain if pair.verdict == Verdict::NotWorse => {
            (SquareStanding::WithinMargin, ", not worse than the margin")
        }
        Tone::Plain => (SquareStanding::Undecided, ", undecided"),
        Tone::Bad if pair.margin.is_some() => (SquareStanding::FailsGate, ""),
        _ => (SquareStanding::Decided, ""),
    };
    let tip = format!(
        "{row_name}{}: {}{note}",
        at_size(pair.new),
        slowdown.in_full()
    );
    Some(Square {
        size: names::size_in_bytes(pair.new),
        slowdown: slowdown.factor,
        interval: slowdown.interval,
        standing,
        // The row's name and the size may both be empty.
        tip: tip.trim_start_matches([' ', ':']).to_owned(),
    })
}
