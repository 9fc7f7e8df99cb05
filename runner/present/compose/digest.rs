//! The short table of the summary on a terminal.
//!
//! It shows where each cell differs most from its baseline, and if there is room, the cell's
//! smallest and largest size.

use std::collections::{BTreeMap, HashSet};

use itertools::Itertools;

use super::claims::Claim;
use super::pairs::{baseline_name, cell_indices};
use super::{Subject, entries};
use crate::analysis::{CellPoint, Comparison, Pair, grouped};
use crate::base::text::units::plural;
use crate::model::ProgramTime;
use crate::present::document::{Document, Entry, Row, Section, Table};
use crate::present::names;
use crate::present::phrases::ends;
use crate::present::profile::median_time;

const MAX_ROWS: usize = 20;
/// Only the first comparisons get a column.
const MAX_COMPARISONS: usize = 2;
/// With longer names of cells, each kernel gets a table with a column for each key.
const MAX_NAME_LENGTH: usize = 48;

/// Adds the digest as a section without a title, and says how many cells it leaves out.
pub fn add(subject: &Subject, document: &mut Document) {
    let mut points = Vec::new();
    for mut of_kernel in grouped(choose(subject), |at| at.cell.keys.kernel()) {
        sort_under_baselines(subject, &mut of_kernel);
        points.extend(of_kernel);
    }
    let measured = subject
        .dataset
        .cells
        .iter()
        .filter(|cell| cell.usable().next().is_some())
        .count();
    let shown = points.iter().unique_by(|at| at.cell.index).count();

    let has_long_names = points
        .iter()
        .any(|at| subject.names.cell(at.cell).len() > MAX_NAME_LENGTH);
    let mut tables = Vec::new();
    if has_long_names {
        for of_kernel in grouped(points, |at| at.cell.keys.kernel()) {
            tables.push(Digest::with_key_columns(subject, &of_kernel).table());
        }
    } else if !points.is_empty() {
        tables.push(
            Digest {
                subject,
                points: &points,
                key_columns: None,
            }
            .table(),
        );
    }
    document.sections.push(Section::new("", "", "", tables));
    if shown < measured {
        let more = plural(measured - shown, "more cell");
        document.omitted.push(format!("and {more} in the report"));
    }
}

/// Sorts points by size, and puts each compared point after its baseline.
fn sort_under_baselines(subject: &Subject, points: &mut [CellPoint]) {
    points.sort_by_key(|&at| {
        let pair = (0..MAX_COMPARISONS).find_map(|index| subject.pair(index, at));
        let baseline = pair.map_or(at.cell.index, |pair| pair.baseline.cell.index);
        (at.point.size, baseline, pair.is_some())
    });
}

/// The chosen points, by cell and size.
#[derive(Default)]
struct Chosen<'a>(BTreeMap<(usize, u64), CellPoint<'a>>);

impl<'a> Chosen<'a> {
    /// Adds all the points, or none if they do not all fit.
    fn add(&mut self, points: impl IntoIterator<Item = CellPoint<'a>>) {
        let mut all = self.0.clone();
        for at in points.into_iter().take(4 * MAX_ROWS) {
            all.insert((at.cell.index, at.point.size), at);
        }
        if all.len() <= MAX_ROWS {
            self.0 = all;
        }
    }
}

fn sides<'a>(pair: &Pair<'a>) -> [CellPoint<'a>; 2] {
    [pair.baseline, pair.new]
}

/// Chooses the points to show, the most important first. A compared point comes with its baseline.
fn choose<'a>(subject: &Subject<'a>) -> Vec<CellPoint<'a>> {
    let pairs = subject
        .comparisons
        .iter()
        .take(MAX_COMPARISONS)
        .flat_map(|comparison| &comparison.pairs);
    let sweeps = grouped(pairs, |pair| cell_indices(pair));
    let leads = subject.ranked_by_lead(&sweeps);

    let mut chosen = Chosen::default();
    for &(lead, sweep) in leads.iter().take(MAX_ROWS) {
        // A gap that may be chance is not picked for its size.
        let shown = if subject.claim(lead) == Claim::Nothing {
            sweep[0]
        } else {
            lead
        };
        chosen.add(sides(shown));
    }

    let compared: HashSet<usize> = leads
        .iter()
        .flat_map(|(lead, _)| sides(lead))
        .map(|at| at.cell.index)
        .collect();
    let uncompared = subject
        .dataset
        .cells
        .iter()
        .filter(|cell| !compared.contains(&cell.index) && cell.usable().next().is_some());
    for cell in uncompared.take(MAX_ROWS) {
        chosen.add(ends(&cell.usable().collect_vec()));
    }

    let opposites = leads
        .iter()
        .filter_map(|(lead, sweep)| subject.opposite(lead, sweep));
    chosen.add(opposites.flat_map(sides));
    let sweep_ends = sweeps.iter().flat_map(|sweep| ends(sweep));
    chosen.add(sweep_ends.flat_map(sides));
    chosen.0.into_values().collect()
}

/// One table of the digest.
struct Digest<'s, 'a> {
    subject: &'s Subject<'a>,
    points: &'s [CellPoint<'a>],
    /// The keys that each get a column, or `None` if one column has the cells' whole names.
    key_columns: Option<Vec<&'s str>>,
}

impl<'s, 'a> Digest<'s, 'a> {
    /// The table for points of one kernel, with a column for each key in which they differ.
    fn with_key_columns(subject: &'s Subject<'a>, points: &'s [CellPoint<'a>]) -> Digest<'s, 'a> {
        let first = points[0].cell;
        let mut keys = Vec::new();
        for key in subject.names.distinguishing_axes(first) {
            if points
                .iter()
                .any(|at| at.cell.keys.get(key) != first.keys.get(key))
            {
                keys.push(key.as_str());
            }
        }
        Digest {
            subject,
            points,
            key_columns: Some(keys),
        }
    }

    fn comparisons(&self) -> &'a [Comparison<'a>] {
        let all = self.subject.comparisons;
        &all[..all.len().min(MAX_COMPARISONS)]
    }

    fn table(&self) -> Table {
        let title = match &self.key_columns {
            Some(keys) => self.subject.names.cell_without(self.points[0].cell, keys) + ":",
            None => String::new(),
        };
        let rows = self.points.iter().filter_map(|&at| self.row(at)).collect();
        Table::new(&title, self.heads(), rows)
    }

    fn heads(&self) -> Vec<String> {
        let mut heads = match &self.key_columns {
            Some(keys) => keys
                .iter()
                .map(|key| self.subject.names.key(key).to_owned())
                .collect(),
            None => vec!["cell".to_owned()],
        };
        heads.push("size".to_owned());
        heads.push("metric".to_owned());
        let main_metrics = self.points.iter().filter_map(|at| at.point.main_metric());
        heads.push(entries::estimate_title(main_metrics).to_owned());
        for comparison in self.comparisons() {
            let baseline = match comparison.pairs.first() {
                Some(pair) => baseline_name(self.subject, comparison, pair),
                None => String::new(),
            };
            heads.push(match &comparison.metric {
                Some(metric) => format!("{metric}: against {baseline}"),
                None => format!("against {baseline}"),
            });
        }
        heads.push("start-up".to_owned());
        heads.push("shutdown".to_owned());
        heads
    }

    /// A point's row, which shows the metric that it is compared in, or else its main metric.
    fn row(&self, cell_point: CellPoint<'a>) -> Option<Row> {
        let comparisons = 0..self.comparisons().len();
        let compared = comparisons.clone().find_map(|index| {
            self.subject
                .pair(index, cell_point)
                .or_else(|| self.pair_against(index, cell_point))
        });
        let metric = match compared {
            Some(pair) => cell_point.point.metric(&pair.metric.name)?,
            None => cell_point.point.main_metric()?,
        };

        let mut row = self.name_entries(cell_point);
        row.push(names::size(cell_point).into());
        row.push(metric.info.name.clone().into());
        row.push(entries::estimate(cell_point.cell, metric));
        row.extend(comparisons.map(|index| self.change_entry(index, cell_point)));
        if ProgramTime::of(metric.info) == Some(ProgramTime::Elapsed) {
            row.push(median_time(cell_point.cell, ProgramTime::Startup).into());
            row.push(median_time(cell_point.cell, ProgramTime::Shutdown).into());
        } else {
            row.extend([Entry::default(), Entry::default()]);
        }
        Some(Row::new(row))
    }

    fn name_entries(&self, at: CellPoint<'a>) -> Vec<Entry> {
        let names = &self.subject.names;
        let Some(keys) = &self.key_columns else {
            return vec![names.cell(at.cell).into()];
        };
        let mut entries = Vec::new();
        for &key in keys {
            let value = at
                .cell
                .keys
                .get(key)
                .map(|value| names.value(at.cell, key, value));
            entries.push(Entry::from(value));
        }
        entries
    }

    fn change_entry(&self, comparison: usize, at: CellPoint) -> Entry {
        if let Some(pair) = self.subject.pair(comparison, at) {
            entries::change(pair).unwrap_or_default()
        } else if self.pair_against(comparison, at).is_some() {
            "baseline".to_owned().into()
        } else {
            Entry::default()
        }
    }

    /// The first pair of this table that has the given point as its baseline.
    fn pair_against(&self, comparison: usize, baseline: CellPoint) -> Option<&'a Pair<'a>> {
        self.points
            .iter()
            .filter_map(|&new| self.subject.pair(comparison, new))
            .find(|pair| std::ptr::eq(pair.baseline.point, baseline.point))
    }
}
