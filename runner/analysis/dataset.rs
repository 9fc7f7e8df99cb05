//! The cells of one or several runs, side by side.
//!
//! Runs that share their labels while others differ are repeats of one condition, such as several
//! boots of one kernel, and their equal cells are pooled. Runs that no label tells apart are kept
//! apart under the key `run`, and so are cells whose numbers do not mean the same.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap, HashSet};
use std::path::Path;

use super::cell::{CellResult, Draft, is_among};
use super::point::Point;
use crate::model::{Selector, Value};
use crate::store::Run;

/// The key whose values are the names of the runs.
pub const RUN_KEY: &str = "run";

#[derive(Debug, Clone)]
pub struct Dataset<'a> {
    pub runs: &'a [Run],
    /// The keys that outputs show, in order: the matrix keys, the labels, then `run` if it is needed.
    pub columns: Vec<String>,
    pub cells: Vec<CellResult<'a>>,
}

/// A point with its cell.
#[derive(Debug, Clone, Copy)]
pub struct At<'a> {
    pub cell: &'a CellResult<'a>,
    pub point: &'a Point<'a>,
}

/// Whether a key tells runs apart, and not the cells of one run.
pub fn is_run_axis(key: &str) -> bool {
    key == RUN_KEY || key.starts_with("label.")
}

/// A different name for each run: its folder's, or else its whole path, or else that with a number.
pub fn run_names(runs: &[Run]) -> Vec<String> {
    let whole = |folder: &Path| folder.display().to_string();
    let short =
        |folder: &Path| folder.file_name().map_or(whole(folder), |name| name.to_string_lossy().into());
    let differ = |names: &Vec<String>| names.iter().collect::<HashSet<_>>().len() == names.len();
    let named = |name: &dyn Fn(&Path) -> String| runs.iter().map(|run| name(&run.folder)).collect::<Vec<_>>();
    let numbered =
        || named(&whole).iter().zip(1..).map(|(name, number)| format!("{name}#{number}")).collect();
    [named(&short), named(&whole)].into_iter().find(differ).unwrap_or_else(numbered)
}

impl<'a> Dataset<'a> {
    pub fn of(run: &'a Run) -> Dataset<'a> {
        Dataset::new(std::slice::from_ref(run))
    }

    pub fn new(runs: &'a [Run]) -> Dataset<'a> {
        let mut drafts: Vec<Draft> = runs.iter().enumerate().flat_map(drafts).collect();
        if runs.len() > 1 {
            drafts = combine(drafts, runs);
        }
        let cells: Vec<_> =
            drafts.into_iter().enumerate().map(|(index, draft)| draft.finish(index)).collect();
        Dataset { runs, columns: columns(runs, &cells), cells }
    }

    pub fn points(&self) -> impl Iterator<Item = At<'_>> {
        self.cells.iter().flat_map(CellResult::located)
    }

    /// The values of a key, in the order in which they first appear.
    pub fn values_of(&self, key: &str) -> Vec<&Value> {
        let mut seen = HashSet::new();
        self.cells.iter().filter_map(|cell| cell.keys.get(key)).filter(|&value| seen.insert(value)).collect()
    }

    /// The columns in which the cells differ.
    pub fn axes(&self) -> Vec<String> {
        let varies =
            |key: &&String| self.cells.windows(2).any(|two| two[0].keys.get(*key) != two[1].keys.get(*key));
        let is_telling = |key: &&String| {
            self.cells.iter().any(|cell| cell.keys.contains_key(*key) && !cell.plan.is_incidental(key))
        };
        self.columns.iter().filter(varies).filter(is_telling).cloned().collect()
    }

    /// The kernel and the axes: the fewest keys that name a cell for a reader.
    pub fn naming_keys(&self) -> Vec<String> {
        let others = self.axes().into_iter().filter(|axis| axis != "kernel");
        std::iter::once("kernel".to_owned()).chain(others).collect()
    }

    /// The axis and all that move with it.
    pub fn zipped_with<'s>(&'s self, axis: &'s str) -> Vec<&'s str> {
        let zips = self.runs.iter().flat_map(|run| &run.header.zips);
        let partners = zips.filter(|zip| zip.iter().any(|key| key == axis)).flatten();
        std::iter::once(axis).chain(partners.map(String::as_str).filter(|&key| key != axis)).collect()
    }
}

impl<'a> CellResult<'a> {
    pub fn located(&'a self) -> impl Iterator<Item = At<'a>> {
        self.points.iter().map(move |point| At { cell: self, point })
    }
}

impl At<'_> {
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.iter().all(|(key, wanted)| self.has(key, wanted))
    }

    pub(super) fn has(&self, key: &str, wanted: &[Value]) -> bool {
        match key {
            "size" => is_among(&Value::Int(self.point.size as i64), wanted),
            _ => self.cell.may_match(key, wanted),
        }
    }

    /// Such as `kernel=pingpong transport=tcp size=8`.
    pub fn describe(&self, keys: &[String]) -> String {
        format!("{} size={}", self.cell.describe(keys), self.point.size).trim_start().to_owned()
    }
}

fn drafts((index, run): (usize, &Run)) -> Vec<Draft<'_>> {
    let header = &run.header;
    let mut launches = vec![Vec::new(); header.cells.len()];
    for launch in &run.launches {
        launches[launch.cell].push((index, launch));
    }
    let cells = header.cells.iter().zip(launches).enumerate();
    let drafts = cells.map(|(place, (cell, launches))| {
        let mut keys = Cow::Borrowed(&cell.keys);
        for (name, value) in &header.labels {
            keys.to_mut().insert(format!("label.{name}"), value.as_str().into());
        }
        let kernel = header.kernel_of(cell).expect("a run describes the kernel of each of its cells");
        Draft { keys, kernel, plans: vec![cell], sources: vec![(index, place)], launches }
    });
    drafts.collect()
}

fn combine<'a>(mut drafts: Vec<Draft<'a>>, runs: &[Run]) -> Vec<Draft<'a>> {
    let mut first_with: HashMap<&BTreeMap<String, Value>, usize> = HashMap::new();
    let firsts: Vec<usize> = drafts
        .iter()
        .enumerate()
        .map(|(index, draft)| *first_with.entry(&draft.keys).or_insert(index))
        .collect();
    let overlap = first_with.len() < drafts.len();
    let unlabelled = runs.iter().all(|run| run.header.labels == runs[0].header.labels);
    let mut apart = vec![overlap && unlabelled; drafts.len()];
    for (draft, &first) in drafts.iter().zip(&firsts) {
        let (ours, theirs) = (draft.plans[0], drafts[first].plans[0]);
        apart[first] |= (ours.work, ours.statistic) != (theirs.work, theirs.statistic)
            || draft.kernel.metrics != drafts[first].kernel.metrics;
    }

    let names = run_names(runs);
    let mut combined: Vec<Draft> = Vec::new();
    let mut places = vec![0; drafts.len()];
    for (index, (mut draft, first)) in drafts.drain(..).zip(firsts).enumerate() {
        if apart[first] {
            draft.keys.to_mut().insert(RUN_KEY.to_owned(), names[draft.sources[0].0].as_str().into());
        } else if first != index {
            let pool = &mut combined[places[first]];
            pool.plans.extend(draft.plans);
            pool.sources.extend(draft.sources);
            pool.launches.extend(draft.launches);
            continue;
        }
        places[index] = combined.len();
        combined.push(draft);
    }
    combined
}

fn columns(runs: &[Run], cells: &[CellResult]) -> Vec<String> {
    let headers = || runs.iter().map(|run| &run.header);
    let planned = headers().flat_map(|header| header.columns.iter().cloned());
    let labels = headers().flat_map(|header| header.labels.keys().map(|name| format!("label.{name}")));
    let run = cells.iter().any(|cell| cell.keys.contains_key(RUN_KEY)).then(|| RUN_KEY.to_owned());
    let mut seen = HashSet::new();
    planned.chain(labels).chain(run).filter(|column| seen.insert(column.clone())).collect()
}
