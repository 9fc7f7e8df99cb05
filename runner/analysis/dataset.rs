//! The cells of one or several runs, side by side.
//!
//! Runs that share their labels while others differ are repeats of one condition, such as several
//! boots of one kernel, and their equal cells are pooled. Runs that no label tells apart are kept
//! apart under the key `run`, and so are cells whose numbers do not mean the same.

use std::borrow::Cow;
use std::collections::{BTreeMap, HashMap};
use std::hash::Hash;

use itertools::Itertools;

use super::cell::{CellResult, is_among};
use super::point::Point;
use crate::model::{MEMORY_KEY, MemoryKind, RUN_KEY, Selector, Value};
use crate::store::Run;

#[derive(Debug, Clone)]
pub struct Dataset<'a> {
    pub runs: &'a [Run],
    /// The keys that outputs show, in order: the matrix keys, the labels, then `run` if it is needed.
    pub columns: Vec<String>,
    pub cells: Vec<CellResult<'a>>,
    pub adjust: bool,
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
pub fn run_names<'r>(runs: impl IntoIterator<Item = &'r Run>) -> Vec<String> {
    let folders = runs.into_iter().map(|run| run.folder.as_path());
    let (short, whole): (Vec<String>, Vec<String>) = folders
        .map(|path| (path.file_name().map_or(path, |name| name.as_ref()), path))
        .map(|(short, whole)| (short.display().to_string(), whole.display().to_string()))
        .unzip();
    let numbered = whole
        .iter()
        .zip(1..)
        .map(|(name, number)| format!("{name}#{number}"))
        .collect();
    [short, whole]
        .into_iter()
        .find(|names| names.iter().all_unique())
        .unwrap_or(numbered)
}

/// The items under each key, with the keys in the order in which they first appear.
pub fn grouped<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let (mut places, mut groups) = (HashMap::new(), Vec::<Vec<T>>::new());
    for item in items {
        let place = *places.entry(key(&item)).or_insert(groups.len());
        if place == groups.len() {
            groups.push(Vec::new());
        }
        groups[place].push(item);
    }
    groups
}

impl<'a> Dataset<'a> {
    pub fn of(run: &'a Run) -> Dataset<'a> {
        Dataset::new(std::slice::from_ref(run))
    }

    pub fn new(runs: &'a [Run]) -> Dataset<'a> {
        Dataset::combined(runs, true)
    }

    /// With nothing pooled: the cells of several runs all have the key `run`.
    pub fn apart(runs: &'a [Run]) -> Dataset<'a> {
        Dataset::combined(runs, false)
    }

    fn combined(runs: &'a [Run], may_pool: bool) -> Dataset<'a> {
        let mut cells: Vec<CellResult> = runs.iter().enumerate().flat_map(cells_of).collect();
        imply_host_memory(&mut cells);
        if runs.len() > 1 {
            cells = combine(cells, runs, may_pool);
        }
        for (index, cell) in cells.iter_mut().enumerate() {
            cell.index = index;
            cell.evaluate(runs);
        }
        Dataset {
            runs,
            columns: columns(runs, &cells),
            cells,
            adjust: false,
        }
    }

    pub fn adjusting(self, adjust: bool) -> Dataset<'a> {
        Dataset { adjust, ..self }
    }

    /// Keeps only the points that the selector picks, and their cells.
    pub fn select(mut self, selector: &Selector) -> Dataset<'a> {
        let sizes = selector.get("size");
        self.cells.retain_mut(|cell| {
            cell.points
                .retain(|point| sizes.is_none_or(|sizes| point.has_size(sizes)));
            cell.matches(selector)
        });
        self.cells
            .iter_mut()
            .enumerate()
            .for_each(|(index, cell)| cell.index = index);
        self
    }

    pub fn points(&self) -> impl Iterator<Item = At<'_>> {
        self.cells.iter().flat_map(CellResult::located)
    }

    /// Whether a run was made with `--strict`.
    pub fn is_strict(&self) -> bool {
        self.runs.iter().any(|run| run.header.strict)
    }

    /// The values of a key, in the order in which they first appear.
    pub fn values_of(&self, key: &str) -> Vec<&Value> {
        self.cells
            .iter()
            .filter_map(|cell| cell.keys.get(key))
            .unique()
            .collect()
    }

    /// The columns in which the cells differ.
    pub fn axes(&self) -> Vec<String> {
        let varies = |key: &&String| {
            self.cells
                .windows(2)
                .any(|two| two[0].keys.get(*key) != two[1].keys.get(*key))
        };
        let is_telling = |key: &&String| {
            self.cells
                .iter()
                .any(|cell| cell.keys.contains_key(*key) && !cell.plan.is_incidental(key))
        };
        self.columns
            .iter()
            .filter(varies)
            .filter(is_telling)
            .cloned()
            .collect()
    }

    /// The kernel and the axes: the fewest keys that name a cell for a reader.
    pub fn naming_keys(&self) -> Vec<String> {
        let others = self.axes().into_iter().filter(|axis| axis != "kernel");
        std::iter::once("kernel".to_owned()).chain(others).collect()
    }

    /// The axis and all that move with it.
    pub fn zipped_with<'s>(&'s self, axis: &'s str) -> Vec<&'s str> {
        let zips = self.runs.iter().flat_map(|run| &run.header.zips);
        let partners = zips
            .filter(|zip| zip.iter().any(|key| key == axis))
            .flatten();
        std::iter::once(axis)
            .chain(partners.map(String::as_str).filter(|&key| key != axis))
            .collect()
    }
}

impl At<'_> {
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.iter().all(|(key, wanted)| self.has(key, wanted))
    }

    pub(super) fn has(&self, key: &str, wanted: &[Value]) -> bool {
        match key {
            "size" => self.point.has_size(wanted),
            _ => self
                .cell
                .keys
                .get(key)
                .is_some_and(|value| is_among(value, wanted)),
        }
    }

    /// Such as `kernel=pingpong transport=tcp size=8`.
    pub fn describe(&self, keys: &[String]) -> String {
        format!("{} size={}", self.cell.describe(keys), self.point.size)
            .trim_start()
            .to_owned()
    }
}

/// A cell that does not state its memory has the host's. That shows where another of its kernel does state it.
fn imply_host_memory(cells: &mut [CellResult]) {
    let stating = cells
        .iter()
        .filter(|cell| cell.keys.contains_key(MEMORY_KEY));
    let kernels: Vec<Value> = stating
        .map(|cell| &cell.keys["kernel"])
        .unique()
        .cloned()
        .collect();
    for cell in cells
        .iter_mut()
        .filter(|cell| kernels.contains(&cell.keys["kernel"]))
    {
        if !cell.keys.contains_key(MEMORY_KEY) {
            cell.keys
                .to_mut()
                .insert(MEMORY_KEY.to_owned(), MemoryKind::Host.to_string().into());
        }
    }
}

/// With their launches, and nothing derived from those yet.
fn cells_of((index, run): (usize, &Run)) -> Vec<CellResult<'_>> {
    let header = &run.header;
    let mut launches = vec![Vec::new(); header.cells.len()];
    for launch in &run.launches {
        launches[launch.cell].push((index, launch));
    }
    let cells = header.cells.iter().zip(launches).enumerate();
    let cells = cells.map(|(place, (plan, launches))| {
        let mut keys = Cow::Borrowed(&plan.keys);
        for (name, value) in &header.labels {
            keys.to_mut()
                .insert(format!("label.{name}"), value.as_str().into());
        }
        CellResult::new(keys, (index, place), header, launches)
    });
    cells.collect()
}

fn combine<'a>(cells: Vec<CellResult<'a>>, runs: &[Run], may_pool: bool) -> Vec<CellResult<'a>> {
    let mut first_with: HashMap<&BTreeMap<String, Value>, usize> = HashMap::new();
    let firsts = cells
        .iter()
        .zip(0..)
        .map(|(cell, n)| *first_with.entry(&cell.keys).or_insert(n))
        .collect_vec();
    let overlap = first_with.len() < cells.len();
    let unlabelled = runs
        .iter()
        .all(|run| run.header.labels == runs[0].header.labels);
    let mut apart = vec![!may_pool || (overlap && unlabelled); cells.len()];
    for (cell, &first) in cells.iter().zip(&firsts) {
        let (ours, theirs) = (cell.plan, cells[first].plan);
        apart[first] |= (ours.work, ours.statistic) != (theirs.work, theirs.statistic)
            || cell.kernel.metrics != cells[first].kernel.metrics;
    }

    let names = run_names(runs);
    let mut combined: Vec<CellResult> = Vec::new();
    let mut places = vec![0; cells.len()];
    for (index, (mut cell, first)) in cells.into_iter().zip(firsts).enumerate() {
        if apart[first] {
            cell.keys
                .to_mut()
                .insert(RUN_KEY.to_owned(), names[cell.sources[0].0].as_str().into());
        } else if first != index {
            let pool = &mut combined[places[first]];
            pool.sources.extend(cell.sources);
            pool.launches.extend(cell.launches);
            continue;
        }
        places[index] = combined.len();
        combined.push(cell);
    }
    combined
}

fn columns(runs: &[Run], cells: &[CellResult]) -> Vec<String> {
    let headers = || runs.iter().map(|run| &run.header);
    let planned = headers().flat_map(|header| header.columns.iter().cloned());
    let labels =
        headers().flat_map(|header| header.labels.keys().map(|name| format!("label.{name}")));
    let run = cells
        .iter()
        .any(|cell| cell.keys.contains_key(RUN_KEY))
        .then(|| RUN_KEY.to_owned());
    planned.chain(labels).chain(run).unique().collect()
}
