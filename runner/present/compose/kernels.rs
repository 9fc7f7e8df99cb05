//! The report's section for each kernel, with as many of its small multiples as the budget allows.

use std::collections::HashMap;

use itertools::Itertools;

use super::figures::{self, Reaches};
use super::group::{Group, XAxis};
use super::{Subject, layout, tables};
use crate::analysis::{Cell, grouped};
use crate::model::Key;
use crate::present::document::{Document, Fact, Panel, Section, Tone};
use crate::present::plot::bounds;
use crate::present::{meanings, phrases};

/// The budget of points, which the kernels share evenly.
const MAX_POINTS: usize = 2400;
/// The budget of panels, which the kernels share evenly.
const MAX_PANELS: usize = 60;
/// More marks than this on one line would only cover each other.
const MAX_POSITIONS: usize = 400;

/// Adds a section for each kernel that has wanted cells with numbers.
pub fn add(subject: &Subject, document: &mut Document) {
    let with_numbers = subject
        .wanted
        .iter()
        .copied()
        .filter(|cell| cell.points.iter().any(|point| !point.metrics.is_empty()));
    let kernels = grouped(with_numbers, |cell| cell.keys.kernel());
    let mut omitted = 0;
    for (index, cells) in kernels.iter().enumerate() {
        let mut groups = layout::groups(subject, cells);
        for group in &mut groups {
            omitted += group.thin(subject.budget(MAX_POSITIONS));
        }
        let max_panels = subject.budget(MAX_PANELS) / kernels.len();
        let max_points = subject.budget(MAX_POINTS) / kernels.len();
        omitted += keep_within(subject, &mut groups, max_panels, max_points);
        document
            .sections
            .push(section(subject, index + 1, cells, &groups));
    }
    document.leave_out(omitted, "point");
}

/// Removes the groups that exceed the budget, and returns how many points they had. Groups in which
/// something got worse are kept first, and one group is always kept.
fn keep_within(
    subject: &Subject,
    groups: &mut Vec<Group>,
    max_panels: usize,
    max_points: usize,
) -> usize {
    let mut order: Vec<usize> = (0..groups.len()).collect();
    order.sort_by_cached_key(|&index| gravest_tone(subject, &groups[index]));

    let mut is_kept = vec![false; groups.len()];
    let mut drawn = 0;
    let mut omitted = 0;
    for (rank, index) in order.into_iter().enumerate() {
        let count = groups[index].points().count();
        if rank == 0 || (rank < max_panels && drawn + count <= max_points) {
            is_kept[index] = true;
            drawn += count;
        } else {
            omitted += count;
        }
    }
    let mut is_kept = is_kept.into_iter();
    groups.retain(|_| is_kept.next() == Some(true));
    omitted
}

/// The gravest tone that any comparison gives to any of the group's points.
fn gravest_tone(subject: &Subject, group: &Group) -> Tone {
    let mut gravest = Tone::Plain;
    for comparison in 0..subject.comparisons.len() {
        for pair in group.points().filter_map(|at| subject.pair(comparison, at)) {
            gravest = gravest.min(phrases::tone(pair));
        }
    }
    gravest
}

fn section<'a>(
    subject: &Subject<'a>,
    number: usize,
    cells: &[Cell<'a>],
    groups: &[Group<'a>],
) -> Section {
    let reaches = shared_reaches(groups);
    let mut panels = Vec::new();
    for group in groups {
        let reaches = &reaches[&scale_key(group)];
        panels.push(Panel {
            title: group.title.clone(),
            filter: subject.names.filter(group.cells()),
            figures: group
                .plots()
                .flat_map(|plot| figures::of(subject, &plot, reaches))
                .collect(),
            tables: tables::of(subject, group),
        });
    }
    Section {
        id: format!("kernel-{number}"),
        title: cells[0].keys.kernel().to_string(),
        text: cells[0].kernel.summary.clone(),
        notes: Vec::new(),
        filter: subject.names.filter(groups.iter().flat_map(Group::cells)),
        definitions: definitions(subject, cells),
        panels,
    }
}

/// What the kernel's settings and metrics mean, and the settings that all its cells share.
fn definitions<'a>(subject: &Subject<'a>, cells: &[Cell<'a>]) -> Vec<Fact> {
    let mut definitions = meanings::of(&subject.names, cells.iter().copied());
    let metrics = cells
        .iter()
        .flat_map(|cell| &cell.kernel.metrics)
        .filter(|metric| !metric.definition.is_empty())
        .unique_by(|metric| (&metric.name, &metric.definition));
    for metric in metrics {
        definitions.push(Fact::new(&metric.name, &metric.definition));
    }

    let statistics = cells
        .iter()
        .map(|cell| cell.plan.statistic)
        .unique()
        .join(" or ");
    definitions.push(Fact::new(
        "a launch's value",
        format!("the {statistics} of its samples"),
    ));

    let common_keys = subject
        .dataset
        .columns
        .iter()
        .filter(|key| Key::of(key) != Key::Kernel && is_common(cells, key));
    let common = subject.names.settings(cells[0], common_keys);
    if !common.is_empty() {
        definitions.push(Fact::new("in all cells", common));
    }
    definitions
}

/// Whether all the cells have the key, with one value.
fn is_common(cells: &[Cell], key: &str) -> bool {
    let value = cells[0].keys.get(key);
    value.is_some() && cells.iter().all(|cell| cell.keys.get(key) == value)
}

/// Groups with the same key share their scales. It is the size of the group's points, or `None` for
/// sweeps.
fn scale_key(group: &Group) -> Option<u64> {
    if group.x_axis == XAxis::Size {
        None
    } else {
        Some(group.series[0].first_point().point.size)
    }
}

/// What the axes must reach, by [`scale_key`]. Small multiples share their scale, so that they can
/// be compared by eye.
fn shared_reaches<'a>(groups: &[Group<'a>]) -> HashMap<Option<u64>, Reaches<'a>> {
    let mut by_scale: HashMap<Option<u64>, Reaches> = HashMap::new();
    for group in groups {
        let reaches = by_scale.entry(scale_key(group)).or_default();
        for metric in group.points().flat_map(figures::drawn_metrics) {
            let name = metric.info.name.as_str();
            let min = metric.summary.min;
            let max = metric.summary.max;
            let widened = match reaches.get(name) {
                Some(&(low, high)) => bounds([low, high, min, max]),
                None => bounds([min, max]),
            };
            if let Some(widened) = widened {
                reaches.insert(name, widened);
            }
        }
    }
    by_scale
}
