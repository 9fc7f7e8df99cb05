//! The short table of the terminal summary: each cell at its smallest and largest size.

use super::{Subject, ends, grouped, names, tables};
use crate::analysis::At;
use crate::present::document::{Document, Entry, Row, Section, Table};
use crate::text::units::plural;

const MOST_ROWS: usize = 16;
const MOST_COMPARISONS: usize = 2;
/// With longer names, each kernel gets a table with a column for each key.
const LONGEST_NAME: usize = 48;

pub fn add<'a>(subject: &Subject<'a>, document: &mut Document) {
    let comparisons = || subject.comparisons.iter().enumerate().take(MOST_COMPARISONS);
    let pair = |at: At| comparisons().find_map(|(index, _)| subject.pair(index, at));
    let cells = subject.dataset.cells.iter().map(|cell| ends(&cell.usable().collect::<Vec<_>>()));
    let mut cells: Vec<Vec<At>> = cells.filter(|points| !points.is_empty()).collect();
    let measured = cells.len();
    // Where room is short, the baselines go first: "% worse" speaks of them too.
    let is_compared = |points: &Vec<At>| points.iter().any(|&at| pair(at).is_some());
    if cells.iter().flatten().count() > MOST_ROWS && cells.iter().any(is_compared) {
        cells.retain(is_compared);
    }
    let mut rows = 0;
    cells.retain(|points| {
        rows += points.len();
        rows <= MOST_ROWS
    });
    let points = grouped(cells.concat(), |at| (&at.cell.keys["kernel"], at.point.size)).concat();

    let are_long = points.iter().any(|at| subject.names.cell(at.cell).len() > LONGEST_NAME);
    let groups = grouped(points, |at| are_long.then(|| &at.cell.keys["kernel"]));
    let tables = groups.iter().map(|points| table(subject, points, are_long)).collect();
    document.sections.push(Section::new("", "", "", tables));
    if cells.len() < measured {
        document.omitted.push(format!("and {} in the report", plural(measured - cells.len(), "more cell")));
    }
}

fn table<'a>(subject: &Subject<'a>, points: &[At<'a>], by_key: bool) -> Table {
    let (names, first) = (&subject.names, points[0].cell);
    let comparisons = || subject.comparisons.iter().enumerate().take(MOST_COMPARISONS);
    let varies = |key: &&String| points.iter().any(|at| at.cell.keys.get(*key) != first.keys.get(*key));
    let keys: Vec<&str> = names.telling(first).iter().filter(varies).map(String::as_str).collect();

    let naming = if by_key { keys.iter().map(|key| names.key(key)).collect() } else { vec!["cell"] };
    let mut heads: Vec<String> = naming.into_iter().chain(["size", "metric"]).map(str::to_owned).collect();
    heads.push(tables::estimate_title(points.iter().filter_map(|at| at.point.lead())).to_owned());
    heads.extend(comparisons().map(|(_, comparison)| {
        let baseline = comparison.pairs.first().map(|pair| tables::baseline_name(subject, comparison, pair));
        let metric = comparison.metric.iter().map(|metric| format!("{metric}: ")).collect::<String>();
        format!("{metric}% worse than {}", baseline.unwrap_or_default())
    }));
    let row = |&at: &At<'a>| {
        let tested = comparisons().find_map(|(index, _)| subject.pair(index, at));
        let metric = tested.map_or(at.point.lead(), |pair| at.point.metric(&pair.metric.name))?;
        let value = |key: &&str| at.cell.keys.get(*key).map(|value| names.value(at.cell, key, value)).into();
        let mut entries: Vec<Entry> =
            if by_key { keys.iter().map(value).collect() } else { vec![names.cell(at.cell).into()] };
        entries.extend([names::size(at).into(), metric.info.name.clone().into()]);
        entries.push(tables::estimate(at.cell, metric));
        let worse = |(index, _)| subject.pair(index, at).and_then(tables::worse).unwrap_or_default();
        entries.extend(comparisons().map(worse));
        Some(Row::new(entries))
    };
    let title = if by_key { names.cell_without(first, &keys) + ":" } else { String::new() };
    Table::new(&title, heads, points.iter().filter_map(row).collect())
}
