//! A new run against stored ones.

use std::collections::{BTreeSet, HashMap, HashSet};

use itertools::Itertools;

use super::builder::Builder;
use super::cell::Cell;
use super::comparison::{Comparison, Overrides, UnpairedReason};
use super::copies::is_copy;
use super::dataset::{Dataset, is_run_axis};
use super::starts;
use crate::model::{CompareSpec, MEMORY_KEY, MemoryKind, RUN_KEY, Selector, Value};

/// By the gates of the new run's suite; the points that none of them picks come last. Each dataset is one
/// run, and the latest baseline comes last.
pub fn compare_runs<'a>(
    baselines: &'a [Dataset<'a>],
    new: &'a Dataset<'a>,
    asked: &Overrides,
) -> Vec<Comparison<'a>> {
    let gates = gates(&new.runs[0].header.compare, asked);
    let mut comparisons = Vec::new();
    for (scope, spec) in &gates {
        let builders = Builder::for_each_metric(spec, "", new.adjust).into_iter();
        comparisons.extend(builders.map(|builder| compare(baselines, new, builder, scope)));
    }
    let of_suite = comparisons.len();
    let scopes = gates.into_iter().map(|(scope, _)| scope).collect_vec();
    let others = asked.apply(between_runs());
    for mut builder in Builder::for_each_metric(&others, "", new.adjust) {
        if !scopes.iter().any(Selector::is_empty) {
            builder.except = &scopes;
            let mut comparison = compare(baselines, new, builder, &Selector::new());
            comparison.title += if scopes.is_empty() {
                ""
            } else {
                ", the other points"
            };
            comparisons.push(comparison);
        }
    }
    if comparisons.iter().any(|comparison| !comparison.is_empty()) {
        // A gate of the suite that compares nothing must say so, unless `--where` asked for that.
        let is_gate = |index: usize, comparison: &Comparison| {
            index < of_suite && asked.filter.is_empty() && comparison.margin.is_some()
        };
        let kept = comparisons
            .into_iter()
            .enumerate()
            .filter(|(index, each)| !each.is_empty() || is_gate(*index, each));
        return kept.map(|(_, comparison)| comparison).collect();
    }
    comparisons
}

fn between_runs() -> CompareSpec {
    CompareSpec::new(RUN_KEY.to_owned(), "".into())
}

/// The tables with `axis = "run"`, or else those along any axis that say how to judge. Each comes with
/// the suite's selection.
fn gates(tables: &[CompareSpec], asked: &Overrides) -> Vec<(Selector, CompareSpec)> {
    let has_own = tables.iter().any(|spec| spec.axis == RUN_KEY);
    let judges = |spec: &CompareSpec| {
        spec.margin.is_some() || !spec.require.is_empty() || !spec.metrics.is_empty()
    };
    let mut gates = Vec::new();
    for table in tables.iter().filter(|spec| {
        if has_own {
            spec.axis == RUN_KEY
        } else {
            judges(spec)
        }
    }) {
        let CompareSpec { axis, baseline, .. } = between_runs();
        let gate = (
            table.filter.clone(),
            asked.apply(CompareSpec {
                axis,
                baseline,
                ..table.clone()
            }),
        );
        if !gates.contains(&gate) {
            gates.push(gate);
        }
    }
    gates
}

fn compare<'a>(
    baselines: &'a [Dataset<'a>],
    new: &'a Dataset<'a>,
    mut builder: Builder<'a, '_>,
    scope: &Selector,
) -> Comparison<'a> {
    let matches: Vec<Matches> = baselines
        .iter()
        .map(|baseline| Matches::between(baseline, new))
        .collect();
    for cell in &new.cells {
        let partners: Vec<Cell> = matches
            .iter()
            .filter_map(|matches| matches.partners[cell.index])
            .collect();
        if partners.is_empty() {
            builder.alone(cell, UnpairedReason::NoPartner, "the baseline lacks it");
            if let Some(note) = starts::note_on_missing_partner(baselines, cell) {
                builder.note(note.to_owned());
            }
        }
        builder.cells(&partners, cell, false);
    }
    let mut listed = HashSet::new();
    for (baseline, matches) in baselines.iter().zip(&matches).rev() {
        let used: HashSet<usize> = matches
            .partners
            .iter()
            .flatten()
            .map(|cell| cell.index)
            .collect();
        let unused = baseline
            .cells
            .iter()
            .filter(|cell| !used.contains(&cell.index));
        let points = unused.flat_map(|cell| cell.usable());
        let unlisted = points.filter(|at| listed.insert((&at.cell.plan.keys, at.point.size)));
        builder.baseline_alone(unlisted, UnpairedReason::Missing, "the new run lacks it");
    }
    let mut keys = new.naming_keys();
    if let Some(latest) = baselines.last() {
        let switched = switched_keys(latest, new);
        for (key, theirs, ours) in &switched {
            builder.note(format!(
                "{key} is {theirs} in the baseline and {ours} in the new run; \
                 to compare those, add `--axis {key} --baseline {theirs}`"
            ));
        }
        let more = baselines
            .iter()
            .flat_map(Dataset::axes)
            .chain(switched.iter().map(|(key, ..)| (*key).clone()));
        keys.extend(
            more.filter(|key| !keys.contains(key))
                .collect::<BTreeSet<_>>(),
        );
    }
    let ignored: BTreeSet<&str> = matches
        .iter()
        .flat_map(|matches| &matches.ignored)
        .copied()
        .collect();
    if !ignored.is_empty() {
        let ignored = ignored.into_iter().join(", ");
        builder.note(format!(
            "points were matched without the keys that only one side states: {ignored}"
        ));
    }

    let baseline_runs: Vec<_> = baselines
        .iter()
        .flat_map(|baseline| baseline.runs)
        .collect();
    let against = match baseline_runs[..] {
        [only] => only.folder.display().to_string(),
        _ => format!("{} stored runs", baseline_runs.len()),
    };
    let mut comparison = builder.finish(
        &format!("{} against {against}", new.runs[0].folder.display()),
        scope,
    );
    comparison.note_runs(&baseline_runs, &[&new.runs[0]]);
    let is_against_itself = baseline_runs.iter().any(|run| is_copy(run, &new.runs[0]));
    Comparison {
        keys,
        is_against_itself,
        ..comparison
    }
}

/// The cells of one run that stand for those of another.
pub(super) struct Matches<'a> {
    /// For each cell of the new run.
    pub partners: Vec<Option<Cell<'a>>>,
    /// Keys that only one run has for some kernel. An imported log states few, and a plugin may gain a parameter.
    ignored: BTreeSet<&'a str>,
}

impl<'a> Matches<'a> {
    pub fn between(baseline: &'a Dataset<'a>, new: &'a Dataset<'a>) -> Matches<'a> {
        let (theirs, ours) = (keys_by_kernel(baseline), keys_by_kernel(new));
        let mut ignored = BTreeSet::new();
        let mut shared: HashMap<&Value, Vec<&str>> = HashMap::new();
        for (&kernel, ours) in &ours {
            if let Some(theirs) = theirs.get(kernel) {
                ignored.extend(
                    ours.symmetric_difference(theirs)
                        .filter(|&&key| key != MEMORY_KEY),
                );
                shared.insert(kernel, ours.intersection(theirs).copied().collect());
            }
        }
        // A run that does not state its memory has the host's, and is no baseline for any other.
        let host = Value::from(MemoryKind::Host.to_string());
        let identity = |cell: Cell<'a>, other: &Dataset| -> Option<Vec<Option<&Value>>> {
            let kernel = &cell.keys["kernel"];
            let memory = cell.keys.get(MEMORY_KEY).filter(|&memory| *memory != host);
            let values = shared
                .get(kernel)?
                .iter()
                .filter(|&&key| key != MEMORY_KEY)
                .map(|&key| cell.planned_key(key))
                .chain([Some(kernel), memory]);
            (!uses_gained_parameter(cell, other)).then(|| values.collect())
        };
        // Where several baseline cells would do, none is the partner.
        let mut index = HashMap::new();
        for cell in &baseline.cells {
            index
                .entry(identity(cell, new))
                .and_modify(|known| *known = None)
                .or_insert(Some(cell));
        }
        index.remove(&None);
        let partners = new
            .cells
            .iter()
            .map(|cell| index.get(&identity(cell, baseline)).copied().flatten())
            .collect();
        Matches { partners, ignored }
    }
}

/// Where its kernel did not have a parameter, it did what the default does.
fn uses_gained_parameter(cell: Cell, other: &Dataset) -> bool {
    let Some(theirs) = other.runs[0].header.kernel_of(cell.plan) else {
        return false;
    };
    let mut gained = cell
        .kernel
        .params
        .iter()
        .filter(|ours| theirs.params.iter().all(|param| param.name != ours.name));
    !theirs.params.is_empty()
        && gained.any(|param| {
            cell.keys
                .get(&format!("params.{}", param.name))
                .is_some_and(|value| *value != param.default)
        })
}

fn keys_by_kernel<'a>(dataset: &'a Dataset<'a>) -> HashMap<&'a Value, BTreeSet<&'a str>> {
    let mut keys: HashMap<_, BTreeSet<_>> = HashMap::new();
    for cell in &dataset.cells {
        // A label of the run tells the sides apart; one that an import left in the cells is a key like any other.
        let own = cell
            .plan
            .keys
            .keys()
            .map(String::as_str)
            .filter(|key| !cell.plan.is_incidental(key));
        keys.entry(&cell.keys["kernel"]).or_default().extend(own);
    }
    keys
}

/// The keys that have one value throughout each run, but not the same.
fn switched_keys<'a>(
    baseline: &'a Dataset,
    new: &'a Dataset,
) -> Vec<(&'a String, &'a Value, &'a Value)> {
    let keys = new.columns.iter().filter(|key| !is_run_axis(key));
    let switched =
        keys.filter_map(
            |key| match (&baseline.values_of(key)[..], &new.values_of(key)[..]) {
                (&[theirs], &[ours]) if theirs != ours => Some((key, theirs, ours)),
                _ => None,
            },
        );
    switched.collect()
}
