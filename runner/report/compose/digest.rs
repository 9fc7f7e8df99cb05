//! The short table of the terminal summary: each cell at its smallest and largest size.

use super::{Subject, ends, grouped, names, sound, tables};
use crate::analysis::At;
use crate::report::view::{Entry, Row, Table};

const MOST_ROWS: usize = 16;
const MOST_COMPARISONS: usize = 2;

/// The table, and how many cells with numbers it lacks.
pub fn table<'a>(subject: &Subject<'a>) -> (Table, usize) {
    let comparisons = || subject.comparisons.iter().enumerate().take(MOST_COMPARISONS);
    let pair = |at: At| comparisons().find_map(|(index, _)| subject.pair(index, at));
    let cells = subject.dataset.cells.iter().map(|cell| ends(&sound(cell).collect::<Vec<_>>()));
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

    let mut heads = ["cell", "size", "metric"].map(str::to_owned).to_vec();
    heads.push(format!("median{}", tables::brackets(points.iter().filter_map(|at| at.point.lead()))));
    heads.extend(comparisons().map(|(_, comparison)| {
        let baseline = comparison.pairs.first().map(|pair| tables::baseline_name(subject, comparison, pair));
        format!("% worse than {}", baseline.unwrap_or_default())
    }));
    let row = |&at: &At<'a>| {
        let metric = pair(at).map_or(at.point.lead(), |pair| at.point.metric(&pair.metric.name))?;
        let mut entries: Vec<Entry> =
            vec![subject.names.cell(at.cell).into(), names::size(at).into(), metric.info.name.clone().into()];
        entries.push(tables::estimate(&metric.summary, &metric.info.unit));
        let worse = |(index, comparison)| tables::worse(subject.pair(index, at)?, comparison);
        entries.extend(comparisons().map(|each| worse(each).unwrap_or_default()));
        Some(Row::new(entries))
    };
    (Table::new("", heads, points.iter().filter_map(row).collect()), measured - cells.len())
}
