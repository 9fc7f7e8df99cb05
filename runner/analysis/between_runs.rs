//! Compares a new run with stored ones, as `mpitrial compare BASE NEW` does.
//!
//! This module chooses the gates and pairs the cells. The `builder` module does the comparing.

mod matches;

use std::collections::{BTreeSet, HashSet};

use itertools::Itertools;

pub(super) use self::matches::Matches;
use self::matches::are_of_two_sites;
use super::builder::Builder;
use super::cell::Cell;
use super::comparison::{Comparison, Overrides, UnpairedReason};
use super::copies::is_copy;
use super::dataset::{Dataset, is_run_axis};
use super::{sites, starts};
use crate::model::{CompareSpec, Key, Selector, Value};
use crate::store::Run;

/// A comparison between runs that the suite asks for.
#[derive(PartialEq)]
struct Gate {
    /// The suite's selection of points, before the user narrowed it.
    scope: Selector,
    spec: CompareSpec,
}

/// A key that has one value throughout each run, but not the same in both.
struct SwitchedKey<'a> {
    key: &'a String,
    baseline: &'a Value,
    new: &'a Value,
}

/// Compares by the gates of the new run's suite. The points that none of them picks are compared last.
/// Each dataset is one run, and the latest baseline comes last.
pub fn compare_runs<'a>(
    baselines: &'a [Dataset<'a>],
    new: &'a Dataset<'a>,
    asked: &Overrides,
) -> Vec<Comparison<'a>> {
    let gates = gates(&new.runs[0].header.compare, asked);
    let mut comparisons = Vec::new();
    for gate in &gates {
        for builder in Builder::for_each_metric(&gate.spec, "", new.adjust) {
            comparisons.push(compare(baselines, new, builder, &gate.scope));
        }
    }
    let scopes = gates.into_iter().map(|gate| gate.scope).collect_vec();
    let mut others = compare_other_points(baselines, new, asked, &scopes);

    if !comparisons.iter().chain(&others).all(Comparison::is_empty) {
        // A gate of the suite that compares nothing must say so, unless `--where` asked for that.
        let keeps_empty_gates = asked.filter.is_empty();
        comparisons.retain(|each| !each.is_empty() || (keeps_empty_gates && each.margin.is_some()));
        others.retain(|each| !each.is_empty());
    }
    comparisons.extend(others);
    comparisons
}

/// Compares the points that none of the `scopes` picks.
fn compare_other_points<'a>(
    baselines: &'a [Dataset<'a>],
    new: &'a Dataset<'a>,
    asked: &Overrides,
    scopes: &[Selector],
) -> Vec<Comparison<'a>> {
    let are_all_picked = scopes.iter().any(Selector::is_empty);
    if are_all_picked {
        return Vec::new();
    }
    let spec = asked.apply(plain_spec());
    let mut comparisons = Vec::new();
    for mut builder in Builder::for_each_metric(&spec, "", new.adjust) {
        builder.except = scopes;
        let mut comparison = compare(baselines, new, builder, &Selector::new());
        if !scopes.is_empty() {
            comparison.title += ", the other points";
        }
        comparisons.push(comparison);
    }
    comparisons
}

/// A comparison between runs with no margin, requirement or filter.
fn plain_spec() -> CompareSpec {
    CompareSpec::new(Key::Run.to_string(), "".into())
}

/// Makes a gate of each table with `axis = "run"`. If there is none, the tables along any axis that say how
/// to judge are used instead.
fn gates(tables: &[CompareSpec], asked: &Overrides) -> Vec<Gate> {
    let has_run_tables = tables.iter().any(|table| Key::of(&table.axis) == Key::Run);
    let mut gates = Vec::new();
    for table in tables {
        let applies = if has_run_tables {
            Key::of(&table.axis) == Key::Run
        } else {
            table.margin.is_some() || !table.require.is_empty() || !table.metrics.is_empty()
        };
        if !applies {
            continue;
        }
        let CompareSpec { axis, baseline, .. } = plain_spec();
        let between_runs = CompareSpec {
            axis,
            baseline,
            ..table.clone()
        };
        let gate = Gate {
            scope: table.filter.clone(),
            spec: asked.apply(between_runs),
        };
        if !gates.contains(&gate) {
            gates.push(gate);
        }
    }
    gates
}

/// Fills the builder with all cells, and finishes it. `scope` is the selection that the title names.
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
    add_new_cells(&mut builder, baselines, new, &matches);
    add_missing_points(&mut builder, baselines, &matches);

    // Between sites, the builder's own note says which settings differ.
    let switched = match baselines.last() {
        Some(latest) if !are_of_two_sites(latest, new) => switched_keys(latest, new),
        _ => Vec::new(),
    };
    note_switched_keys(&mut builder, &switched);
    note_ignored_keys(&mut builder, &matches);

    let new_run = &new.runs[0];
    let baseline_runs: Vec<&Run> = baselines
        .iter()
        .flat_map(|baseline| baseline.runs)
        .collect();
    let against = match baseline_runs[..] {
        [only] => only.folder.display().to_string(),
        _ => format!("{} stored runs", baseline_runs.len()),
    };
    let title = format!("{} against {against}", new_run.folder.display());
    let mut comparison = builder.finish(&title, scope);
    comparison.note_runs(&baseline_runs, &[new_run]);
    comparison.keys = naming_keys(baselines, new, &switched);
    comparison.is_against_itself = baseline_runs.iter().any(|run| is_copy(run, new_run));
    comparison
}

/// Compares each cell of the new run with its partners. `matches` has an entry for each baseline.
fn add_new_cells<'a>(
    builder: &mut Builder<'a, '_>,
    baselines: &'a [Dataset<'a>],
    new: &'a Dataset<'a>,
    matches: &[Matches<'a>],
) {
    for cell in &new.cells {
        let partners: Vec<Cell> = matches
            .iter()
            .filter_map(|matches| matches.partners[cell.index])
            .collect();
        if partners.is_empty() {
            let mut reason = "the baseline lacks it".to_owned();
            if let Some(latest) = baselines.last()
                && are_of_two_sites(latest, new)
                && let Some(why) = sites::why_unpaired(cell, &latest.cells)
            {
                reason += &format!(": {why}");
            }
            builder.add_lone_cell(cell, UnpairedReason::NoPartner, &reason);
            if let Some(note) = starts::note_on_missing_partner(baselines, cell) {
                builder.note(note.to_owned());
            }
        } else {
            builder.compare_cells(&partners, cell, false);
        }
    }
}

/// Lists the points of the baselines' cells that the new run lacks. Each is listed once, from the latest
/// baseline that has it.
fn add_missing_points<'a>(
    builder: &mut Builder<'a, '_>,
    baselines: &'a [Dataset<'a>],
    matches: &[Matches],
) {
    let mut listed = HashSet::new();
    for (baseline, matches) in baselines.iter().zip(matches).rev() {
        let partners = matches.partners.iter().flatten();
        let used: HashSet<usize> = partners.map(|cell| cell.index).collect();
        let mut missing = Vec::new();
        for at in baseline.points() {
            if used.contains(&at.cell.index) || !at.point.is_usable() {
                continue;
            }
            if listed.insert((&at.cell.plan.keys, at.point.size)) {
                missing.push(at);
            }
        }
        builder.add_lone_baseline_points(missing, UnpairedReason::Missing, "the new run lacks it");
    }
}

fn switched_keys<'a>(baseline: &'a Dataset, new: &'a Dataset) -> Vec<SwitchedKey<'a>> {
    let mut switched = Vec::new();
    for key in &new.columns {
        if !is_run_axis(key)
            && let [baseline_value] = baseline.values_of(key)[..]
            && let [new_value] = new.values_of(key)[..]
            && baseline_value != new_value
        {
            switched.push(SwitchedKey {
                key,
                baseline: baseline_value,
                new: new_value,
            });
        }
    }
    switched
}

fn note_switched_keys(builder: &mut Builder, switched: &[SwitchedKey]) {
    for SwitchedKey { key, baseline, new } in switched {
        builder.note(format!(
            "{key} is {baseline} in the baseline and {new} in the new run; \
             to compare those, add `--axis {key} --baseline {baseline}`"
        ));
    }
}

fn note_ignored_keys(builder: &mut Builder, matches: &[Matches]) {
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
}

/// The keys that name a point of either side: those of the new run, and then any others by name.
fn naming_keys(baselines: &[Dataset], new: &Dataset, switched: &[SwitchedKey]) -> Vec<String> {
    let mut keys = new.naming_keys();
    let mut others: BTreeSet<String> = baselines.iter().flat_map(Dataset::axes).collect();
    others.extend(switched.iter().map(|switched| switched.key.clone()));
    others.retain(|key| !keys.contains(key));
    keys.extend(others);
    keys
}
