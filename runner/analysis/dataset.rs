//! The cells of one or several runs, side by side.
//!
//! Runs that share their labels while others differ are repeats of one condition, such as several
//! boots of one kernel, and their equal cells are pooled. Runs that no label tells apart are kept
//! apart under the key `run`, and so are cells whose numbers do not mean the same.

use std::borrow::Cow;
use std::collections::HashMap;
use std::hash::Hash;

use itertools::Itertools;

use super::cell::CellResult;
use super::point::Point;
use super::sites;
use crate::model::{Key, Keys, MemoryKind, Selector, Value};
use crate::store::Run;

/// The evaluated cells of one or several runs. Every other analysis starts from this.
#[derive(Debug, Clone)]
pub struct Dataset<'a> {
    pub runs: &'a [Run],
    /// The keys that outputs show, in order: the matrix keys, the labels, then `run` if it is needed.
    pub columns: Vec<String>,
    pub cells: Vec<CellResult<'a>>,
    /// Whether comparisons take the machine's state out of their ratios, as `--adjust` asks.
    pub adjust: bool,
}

/// A point with its cell.
#[derive(Debug, Clone, Copy)]
pub struct CellPoint<'a> {
    pub cell: &'a CellResult<'a>,
    pub point: &'a Point<'a>,
}

/// Whether a key tells runs apart, and not the cells of one run.
pub fn is_run_axis(key: &str) -> bool {
    matches!(Key::of(key), Key::Run | Key::Label(_))
}

/// Gives each run a different name. The names are those of the folders if these differ, or else the
/// whole paths, or else the paths with a number.
pub fn run_names<'r>(runs: impl IntoIterator<Item = &'r Run>) -> Vec<String> {
    let mut folder_names = Vec::new();
    let mut paths = Vec::new();
    for run in runs {
        let path = run.folder.as_path();
        let folder_name = path.file_name().map_or(path, |name| name.as_ref());
        folder_names.push(folder_name.display().to_string());
        paths.push(path.display().to_string());
    }
    if folder_names.iter().all_unique() {
        return folder_names;
    }
    if paths.iter().all_unique() {
        return paths;
    }
    paths
        .iter()
        .zip(1..)
        .map(|(path, number)| format!("{path}#{number}"))
        .collect()
}

/// Groups the items by a key. The groups are in the order in which their keys first appear.
pub fn grouped<T, K: Eq + Hash>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Vec<Vec<T>> {
    let mut places = HashMap::new();
    let mut groups: Vec<Vec<T>> = Vec::new();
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
    /// Evaluates a single run.
    pub fn of(run: &'a Run) -> Dataset<'a> {
        Dataset::new(std::slice::from_ref(run))
    }

    /// Evaluates several runs, and pools the cells that repeat one condition.
    pub fn new(runs: &'a [Run]) -> Dataset<'a> {
        Dataset::combined(runs, true)
    }

    /// Evaluates several runs without pooling. If there is more than one run, every cell has the key `run`.
    pub fn apart(runs: &'a [Run]) -> Dataset<'a> {
        Dataset::combined(runs, false)
    }

    fn combined(runs: &'a [Run], may_pool: bool) -> Dataset<'a> {
        let mut cells = Vec::new();
        for (run_index, run) in runs.iter().enumerate() {
            cells.extend(cells_of(run_index, run));
        }
        imply_host_memory(&mut cells);
        if may_pool {
            sites::name_missing_sites(&mut cells);
        }
        sites::find_site_keys(&mut cells);
        if runs.len() > 1 {
            cells = combine(cells, runs, may_pool);
        }
        let uncleared = runs
            .iter()
            .map(|run| run.header.parallel.uncleared_cells(&run.launches))
            .collect_vec();
        for (index, cell) in cells.iter_mut().enumerate() {
            cell.index = index;
            cell.evaluate(runs);
            cell.note_lacking_controls(&uncleared);
            cell.find_known_failures(runs);
        }
        Dataset {
            runs,
            columns: columns(runs, &cells),
            cells,
            adjust: false,
        }
    }

    /// Sets whether comparisons are adjusted for the machine's state.
    pub fn adjusting(self, adjust: bool) -> Dataset<'a> {
        Dataset { adjust, ..self }
    }

    /// Keeps only the points that the selector picks, and their cells.
    pub fn select(mut self, selector: &Selector) -> Dataset<'a> {
        if let Some(sizes) = selector.get(&*Key::Size.name()) {
            for cell in &mut self.cells {
                cell.points.retain(|point| point.has_size(sizes));
            }
        }
        self.cells.retain(|cell| cell.matches(selector));
        for (index, cell) in self.cells.iter_mut().enumerate() {
            cell.index = index;
        }
        self
    }

    /// All points of all cells.
    pub fn points(&self) -> impl Iterator<Item = CellPoint<'_>> {
        self.cells.iter().flat_map(CellResult::cell_points)
    }

    /// Whether a run was stopped before the controls of some of these cells.
    pub fn awaits_controls(&self) -> bool {
        self.cells.iter().any(|cell| cell.awaits_controls)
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
        self.columns
            .iter()
            .filter(|key| self.varies_in(key) && self.is_essential(key))
            .cloned()
            .collect()
    }

    /// Whether the cells differ in the key's value, or in having the key.
    fn varies_in(&self, key: &str) -> bool {
        !self.cells.iter().map(|cell| cell.keys.get(key)).all_equal()
    }

    /// Whether some cell has the key, and it is more than incidental to that cell.
    fn is_essential(&self, key: &str) -> bool {
        self.cells
            .iter()
            .any(|cell| cell.keys.contains_key(key) && !cell.plan.is_incidental(key))
    }

    /// The kernel and the axes: the fewest keys that name a cell for a reader.
    pub fn naming_keys(&self) -> Vec<String> {
        let mut keys = vec![Key::Kernel.to_string()];
        keys.extend(
            self.axes()
                .into_iter()
                .filter(|axis| Key::of(axis) != Key::Kernel),
        );
        keys
    }

    /// Returns the axis, followed by the keys that a suite's `zip` moves together with it.
    pub fn zipped_with<'s>(&'s self, axis: &'s str) -> Vec<&'s str> {
        let mut varied_keys = vec![axis];
        for zip in self.runs.iter().flat_map(|run| &run.header.zips) {
            if zip.iter().any(|key| key == axis) {
                varied_keys.extend(zip.iter().map(String::as_str).filter(|&key| key != axis));
            }
        }
        varied_keys
    }
}

impl CellPoint<'_> {
    /// Whether the selector picks this point.
    pub fn matches(&self, selector: &Selector) -> bool {
        selector.iter().all(|(key, wanted)| self.has(key, wanted))
    }

    /// Whether the key, which may be `size`, has one of the wanted values.
    pub(super) fn has(&self, key: &str, wanted: &[Value]) -> bool {
        match Key::of(key) {
            Key::Size => self.point.has_size(wanted),
            _ => self.cell.has_key(key, wanted),
        }
    }

    /// Names the point by the given keys and its size, as in `kernel=pingpong transport=tcp size=8`.
    pub fn describe(&self, keys: &[String]) -> String {
        let name = format!("{} size={}", self.cell.describe(keys), self.point.size);
        name.trim_start().to_owned()
    }
}

/// A cell that does not state its memory uses the host's. This adds the key to such a cell if another cell of
/// its kernel does state it.
fn imply_host_memory(cells: &mut [CellResult]) {
    let kernels_with_memory: Vec<Value> = cells
        .iter()
        .filter(|cell| cell.keys.contains_key(Key::MEMORY))
        .map(|cell| cell.keys.kernel())
        .unique()
        .cloned()
        .collect();
    for cell in cells {
        if kernels_with_memory.contains(cell.keys.kernel()) && !cell.keys.contains_key(Key::MEMORY)
        {
            let host = Value::from(MemoryKind::Host.to_string());
            cell.keys.to_mut().set(Key::MEMORY, host);
        }
    }
}

/// Makes the cells of one run with their launches. They are not evaluated yet.
fn cells_of(run_index: usize, run: &Run) -> Vec<CellResult<'_>> {
    let header = &run.header;
    let mut launches_by_cell = vec![Vec::new(); header.cells.len()];
    for launch in &run.launches {
        launches_by_cell[launch.cell].push((run_index, launch));
    }
    let mut cells = Vec::with_capacity(header.cells.len());
    for (index, launches) in launches_by_cell.into_iter().enumerate() {
        let mut keys = Cow::Borrowed(&header.cells[index].keys);
        for (name, value) in &header.labels {
            keys.to_mut().set(Key::Label(name), value.as_str());
        }
        cells.push(CellResult::new(keys, run_index, index, header, launches));
    }
    cells
}

/// Pools the cells of several runs that have equal keys, or else tells them apart by the key `run`.
fn combine<'a>(cells: Vec<CellResult<'a>>, runs: &[Run], may_pool: bool) -> Vec<CellResult<'a>> {
    let firsts = first_with_equal_keys(&cells);
    let has_repeats = firsts
        .iter()
        .enumerate()
        .any(|(index, &first)| first != index);
    let have_same_labels = runs.iter().map(|run| &run.header.labels).all_equal();
    let keeps_all_apart = !may_pool || (has_repeats && have_same_labels);

    // The entry of the first cell with some keys decides for all cells with those keys.
    let mut keeps_apart = vec![keeps_all_apart; cells.len()];
    for (cell, &first) in cells.iter().zip(&firsts) {
        if !measure_the_same(cell, &cells[first]) {
            keeps_apart[first] = true;
        }
    }

    let names = run_names(runs);
    let mut combined: Vec<CellResult> = Vec::new();
    let mut place_in_combined = vec![0; cells.len()];
    for (index, mut cell) in cells.into_iter().enumerate() {
        let first = firsts[index];
        if keeps_apart[first] {
            let (run, _) = cell.sources[0];
            let name = Value::from(names[run].as_str());
            cell.keys.to_mut().set(Key::Run, name);
        } else if first != index {
            let pool = &mut combined[place_in_combined[first]];
            pool.sources.extend(cell.sources);
            pool.launches.extend(cell.launches);
            continue;
        }
        place_in_combined[index] = combined.len();
        combined.push(cell);
    }
    combined
}

/// For each cell, returns the index of the first cell that has the same keys.
fn first_with_equal_keys(cells: &[CellResult]) -> Vec<usize> {
    let mut first_with: HashMap<&Keys, usize> = HashMap::new();
    let mut firsts = Vec::with_capacity(cells.len());
    for (index, cell) in cells.iter().enumerate() {
        firsts.push(*first_with.entry(&cell.keys).or_insert(index));
    }
    firsts
}

/// Whether the numbers of two cells mean the same, so that their launches may be pooled.
fn measure_the_same(one: &CellResult, other: &CellResult) -> bool {
    one.plan.work == other.plan.work
        && one.plan.statistic == other.plan.statistic
        && one.kernel.metrics == other.kernel.metrics
        && one.scheduler == other.scheduler
}

/// See [`Dataset::columns`].
fn columns(runs: &[Run], cells: &[CellResult]) -> Vec<String> {
    let mut columns = Vec::new();
    for run in runs {
        columns.extend(run.header.columns.iter().cloned());
    }
    for run in runs {
        columns.extend(
            run.header
                .labels
                .keys()
                .map(|name| Key::Label(name).to_string()),
        );
    }
    if cells.iter().any(|cell| cell.keys.contains_key(Key::Run)) {
        columns.push(Key::Run.to_string());
    }
    columns.into_iter().unique().collect()
}
