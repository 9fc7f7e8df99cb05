//! From analysed runs to the view model.
//!
//! The first screen always speaks of all the data. The detail below it has a budget, so that the
//! page of a huge run still opens, and says what it left out.

mod answers;
mod cells;
mod digest;
mod figures;
mod history;
mod kernels;
mod layout;
mod limits;
mod matrices;
mod names;
mod notices;
mod overview;
mod phrases;
mod rows;
mod tables;
mod usage;

use std::collections::{HashMap, HashSet};

use super::Options;
use super::view::{Table, View};
use crate::analysis::{At, CellResult, Comparison, Dataset, LimitCheck, Pair};
use crate::findings::{self, Finding};
use crate::model::Status;
use names::Names;

type Cell<'a> = &'a CellResult<'a>;

/// What a report is about.
struct Subject<'a> {
    dataset: &'a Dataset<'a>,
    comparisons: &'a [Comparison<'a>],
    limits: Vec<LimitCheck<'a>>,
    /// Their cells are those of the dataset.
    findings: Vec<Finding>,
    names: Names<'a>,
    /// By comparison, cell and size; none for a point with several baselines.
    pairs: HashMap<(usize, usize, u64), Option<&'a Pair<'a>>>,
    /// The cells whose detail is wanted.
    wanted: Vec<Cell<'a>>,
    full: bool,
}

/// The whole report.
pub fn report(dataset: &Dataset, options: &Options) -> View {
    let comparisons = comparisons(dataset, options);
    let subject = Subject::new(dataset, &comparisons, options);
    let listed = cells::listed(&subject);
    let mut view = subject.first_screen(&listed.iter().map(|cell| cell.index).collect());
    if subject.wanted.len() < dataset.cells.len() {
        let (wanted, all) = (subject.wanted.len(), dataset.cells.len());
        view.omitted.push(format!("The detail is of the {wanted} of {all} cells that --where selects."));
    }
    limits::add(&subject, &mut view);
    history::add(&subject, &mut view);
    kernels::add(&subject, &mut view);
    matrices::add(&subject, &mut view);
    usage::add(&subject, &listed, &mut view);
    cells::add(&subject, &listed, &mut view);
    view.filters = subject.names.filters(&view);
    view.provenance = overview::provenance(&subject);
    view.suites = overview::suites(dataset.runs);
    // The bundled templates do not use these, and they grow with the run.
    if options.templates.is_some() {
        (view.points, view.ratios) = (rows::points(&subject), rows::ratios(&subject));
    }
    view
}

/// The first screen alone, and tables of the main numbers with how many cells they lack.
pub fn digest(dataset: &Dataset) -> (View, Vec<Table>, usize) {
    let options = Options::default();
    let comparisons = comparisons(dataset, &options);
    let subject = Subject::new(dataset, &comparisons, &options);
    let (tables, lacking) = digest::tables(&subject);
    (subject.first_screen(&HashSet::new()), tables, lacking)
}

/// One that the user asks for replaces the others, except for gates: their outcome must not change.
fn comparisons<'a>(dataset: &'a Dataset<'a>, options: &Options) -> Vec<Comparison<'a>> {
    let Some(asked) = &options.compare else { return dataset.comparisons() };
    let mut gates = dataset.compare_specs();
    gates.retain(|spec| spec.margin.is_some() || !spec.require.is_empty());
    let is_gate = gates.iter().any(|gate| {
        (&gate.axis, &gate.baseline, &gate.filter) == (&asked.axis, &asked.baseline, &asked.filter)
    });
    (!is_gate).then_some(asked).into_iter().chain(&gates).map(|spec| dataset.compare(spec)).collect()
}

impl<'a> Subject<'a> {
    fn new(dataset: &'a Dataset<'a>, comparisons: &'a [Comparison<'a>], options: &Options) -> Subject<'a> {
        let mut pairs = HashMap::new();
        for (index, comparison) in comparisons.iter().enumerate() {
            for pair in &comparison.pairs {
                let key = (index, pair.new.cell.index, pair.new.point.size);
                pairs.entry(key).and_modify(|known| *known = None).or_insert(Some(pair));
            }
        }
        let is_wanted = |cell: &Cell| options.only.iter().all(|(key, values)| cell.may_match(key, values));
        Subject {
            dataset,
            comparisons,
            limits: dataset.limits(),
            findings: findings_of(dataset),
            names: Names::new(dataset),
            pairs,
            wanted: dataset.cells.iter().filter(is_wanted).collect(),
            full: options.full,
        }
    }

    /// `listed` are the cells that a notice can link to.
    fn first_screen(&self, listed: &HashSet<usize>) -> View {
        let runs = self.dataset.runs;
        let names = distinct(runs.iter().map(|run| run.header.name.as_str()).filter(|name| !name.is_empty()));
        View {
            title: if names.is_empty() { "Report".to_owned() } else { names.join(", ") },
            description: runs.iter().find_map(|run| run.header.description.clone()),
            version: env!("CARGO_PKG_VERSION"),
            facts: overview::facts(self),
            outcome: overview::outcome(self),
            answers: answers::of(self),
            effects: overview::effects(self),
            notices: notices::of(self, listed),
            ..View::default()
        }
    }

    /// How many of something the detail may hold.
    fn budget(&self, usual: usize) -> usize {
        if self.full { usize::MAX } else { usual }
    }

    /// The point against its baseline in the comparison with this index.
    fn pair(&self, comparison: usize, at: At) -> Option<&'a Pair<'a>> {
        *self.pairs.get(&(comparison, at.cell.index, at.point.size))?
    }
}

fn findings_of(dataset: &Dataset) -> Vec<Finding> {
    let sources =
        dataset.cells.iter().flat_map(|cell| cell.sources.iter().map(|&source| (source, cell.index)));
    let places: HashMap<(usize, usize), usize> = sources.collect();
    let mut all = Vec::new();
    for (index, run) in dataset.runs.iter().enumerate() {
        for mut finding in findings::of(run) {
            finding.cells =
                finding.cells.iter().filter_map(|&cell| places.get(&(index, cell)).copied()).collect();
            all.push(finding);
        }
    }
    all
}

/// The points of a cell whose numbers may be believed.
fn sound<'a>(cell: Cell<'a>) -> impl Iterator<Item = At<'a>> {
    cell.located().filter(|at| at.point.status == Status::Ok)
}

/// Says that a budget ran out, and how to get the rest.
fn left_out(count: usize, what: &str) -> String {
    format!(
        "To keep this report small, {} left out. Pick cells with mpitrial report --where KEY=VALUE, or get everything with --full.",
        match count {
            1 => format!("1 {what} is"),
            _ => format!("{} are", crate::text::units::plural(count, what)),
        }
    )
}

/// The items under each key, with the keys in the order in which they first appear.
fn grouped<T, K: Eq + std::hash::Hash>(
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

fn distinct<T: Eq + std::hash::Hash + Clone>(items: impl IntoIterator<Item = T>) -> Vec<T> {
    let mut seen = HashSet::new();
    items.into_iter().filter(|item| seen.insert(item.clone())).collect()
}

/// The first and the last; only one if they are the same.
fn ends<T: Copy>(items: &[T]) -> Vec<T> {
    match *items {
        [first, .., last] => vec![first, last],
        _ => items.to_vec(),
    }
}
