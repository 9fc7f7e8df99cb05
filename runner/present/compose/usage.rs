//! The report's section on CPU use, with a row for each cell, and the counters that `launch` shows
//! too.

use itertools::Itertools;

use super::Subject;
use crate::analysis::{Cell, stats};
use crate::base::text::units;
use crate::model::{Observation, ThreadUsage};
use crate::present::document::{Document, Row, Section, Table};
use crate::present::plot;

/// A time or count that is read for each thread, and has a column in the tables.
pub struct Counter {
    pub name: &'static str,
    pub read: fn(&ThreadUsage) -> Option<f64>,
    pub show: fn(f64) -> String,
}

/// The counters, in the order of their columns.
pub const COUNTERS: [Counter; 6] = [
    Counter {
        name: "user",
        read: |thread| thread.user_time,
        show: show_time,
    },
    Counter {
        name: "system",
        read: |thread| thread.system_time,
        show: show_time,
    },
    Counter {
        name: "waiting",
        read: |thread| thread.wait_time,
        show: show_time,
    },
    Counter {
        name: "migrations",
        read: |thread| Some(thread.migrations? as f64),
        show: show_count,
    },
    Counter {
        name: "preemptions",
        read: |thread| Some(thread.involuntary_switches? as f64),
        show: show_count,
    },
    Counter {
        name: "cache misses",
        read: |thread| Some(thread.cache_misses? as f64),
        show: show_count,
    },
];

fn show_time(seconds: f64) -> String {
    units::quantity(seconds, "s")
}

fn show_count(count: f64) -> String {
    units::count(count.round() as u64)
}

fn all_threads(seen: &Observation) -> impl Iterator<Item = &ThreadUsage> {
    seen.ranks.iter().flat_map(|rank| &rank.threads)
}

/// The least and the greatest CPU share of any thread in a launch.
pub fn share_bounds(seen: &Observation) -> Option<(f64, f64)> {
    plot::bounds(all_threads(seen).filter_map(ThreadUsage::cpu_share))
}

/// Adds the section on CPU use, if any of the listed cells has CPU shares.
pub fn add<'a>(subject: &Subject<'a>, listed: &[Cell<'a>], document: &mut Document) {
    let rows: Vec<Row> = listed
        .iter()
        .filter_map(|cell| cell_row(subject, cell))
        .collect();
    if rows.is_empty() {
        return;
    }
    let mut heads = vec!["cell", "least CPU share", "greatest"];
    heads.extend(COUNTERS.iter().map(|counter| counter.name));
    let text = "A thread's CPU share is the part of the measurement in which it had a CPU; waiting is the time in which \
                it wanted one. Times and counts are sums over the threads. Each cell below shows its ranks.";
    let table = Table::new("Medians over the launches", heads, rows);
    document
        .sections
        .push(Section::new("cpu", "CPU use", text, vec![table]));
}

/// A cell's CPU shares and counters, as medians over its launches.
fn cell_row<'a>(subject: &Subject<'a>, cell: Cell<'a>) -> Option<Row> {
    let launches: Vec<&Observation> = cell
        .launches
        .iter()
        .filter_map(|(_, launch)| launch.observed.as_ref())
        .collect();
    let shares = launches
        .iter()
        .filter_map(|seen| share_bounds(seen))
        .collect_vec();
    let least = stats::median(shares.iter().map(|&(least, _)| least))?;
    let greatest = stats::median(shares.iter().map(|&(_, greatest)| greatest));

    let mut entries = vec![
        Some(subject.names.cell(cell)),
        Some(units::percent(least)),
        greatest.map(units::percent),
    ];
    for counter in &COUNTERS {
        let sums = launches
            .iter()
            .filter_map(|seen| all_threads(seen).map(counter.read).sum::<Option<f64>>());
        entries.push(stats::median(sums).map(counter.show));
    }
    Some(Row::new(entries).under(subject.names.filter([cell])))
}
