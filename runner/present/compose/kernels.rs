//! A section for each kernel, with as many of its small multiples as the budget allows.

use std::collections::HashMap;

use itertools::Itertools;

use super::layout::{self, Group};
use super::{Cell, Subject, figures, grouped, phrases, tables};
use crate::present::document::{Document, Fact, Panel, Section, Tone};
use crate::present::meanings;
use crate::present::plot::bounds;

const MOST_POINTS: usize = 2400;
const MOST_PANELS: usize = 60;
/// More marks than this on one line would only cover each other.
const MOST_POSITIONS: usize = 400;

pub fn add(subject: &Subject, document: &mut Document) {
    let has_numbers = |cell: &Cell| cell.points.iter().any(|point| !point.metrics.is_empty());
    let kernels = grouped(subject.wanted.iter().copied().filter(has_numbers), |cell| {
        &cell.keys["kernel"]
    });
    let mut lost = 0;
    for (cells, number) in kernels.iter().zip(1..) {
        let mut groups = layout::groups(subject, cells);
        lost += groups
            .iter_mut()
            .map(|group| group.thin(subject.budget(MOST_POSITIONS)))
            .sum::<usize>();
        let share = |whole| subject.budget(whole) / kernels.len();
        lost += keep_within(subject, &mut groups, share(MOST_PANELS), share(MOST_POINTS));
        document
            .sections
            .push(section(subject, number, cells, &groups));
    }
    document.leave_out(lost, "point");
}

/// Keeps at least one group, and first those in which something got worse. Returns the points lost.
fn keep_within(subject: &Subject, groups: &mut Vec<Group>, panels: usize, points: usize) -> usize {
    let tone = |group: &Group| {
        let pairs = (0..subject.comparisons.len()).cartesian_product(group.points().collect_vec());
        pairs
            .filter_map(|(index, at)| subject.pair(index, at))
            .map(phrases::tone)
            .min()
            .unwrap_or(Tone::Plain)
    };
    let mut order: Vec<usize> = (0..groups.len()).collect();
    order.sort_by_cached_key(|&index| tone(&groups[index]));
    let (mut kept, mut drawn, mut lost) = (vec![false; groups.len()], 0, 0);
    for (rank, index) in order.into_iter().enumerate() {
        let count = groups[index].points().count();
        kept[index] = rank == 0 || (rank < panels && drawn + count <= points);
        if kept[index] {
            drawn += count
        } else {
            lost += count
        }
    }
    let mut kept = kept.into_iter();
    groups.retain(|_| kept.next() == Some(true));
    lost
}

fn section<'a>(
    subject: &Subject<'a>,
    number: usize,
    cells: &[Cell<'a>],
    groups: &[Group<'a>],
) -> Section {
    let metrics = cells
        .iter()
        .flat_map(|cell| &cell.kernel.metrics)
        .filter(|m| !m.definition.is_empty());
    let metrics = metrics
        .map(|metric| (&metric.name, &metric.definition))
        .unique();
    let mut definitions = meanings::of(&subject.names, cells.iter().copied());
    definitions.extend(metrics.map(|(name, definition)| Fact::new(name, definition)));
    let statistics = cells
        .iter()
        .map(|cell| cell.plan.statistic)
        .unique()
        .join(" or ");
    definitions.push(Fact::new(
        "a launch's value",
        format!("the {statistics} of its samples"),
    ));
    let is_common = |key: &&String| {
        let value = cells[0].keys.get(*key);
        *key != "kernel" && value.is_some() && cells.iter().all(|cell| cell.keys.get(*key) == value)
    };
    let common = subject
        .names
        .settings(cells[0], subject.dataset.columns.iter().filter(is_common));
    if !common.is_empty() {
        definitions.push(Fact::new("in all cells", common));
    }

    // Small multiples share their scale, so that they can be compared by eye.
    let scale_of = |group: &Group| {
        (group.x_axis != layout::XAxis::Size).then(|| group.series[0].points[0].1.point.size)
    };
    let mut reaches: HashMap<Option<u64>, HashMap<&str, (f64, f64)>> = HashMap::new();
    for group in groups {
        let reach = reaches.entry(scale_of(group)).or_default();
        for metric in group.points().flat_map(|at| figures::drawn_metrics(at)) {
            let known = reach
                .get(metric.info.name.as_str())
                .into_iter()
                .flat_map(|&(low, high)| [low, high]);
            let wider = bounds(known.chain([metric.summary.min, metric.summary.max]));
            reach.extend(wider.map(|wider| (metric.info.name.as_str(), wider)));
        }
    }
    let panel = |group: &Group<'a>| Panel {
        title: group.title.clone(),
        filter: subject.names.filter(group.cells()),
        figures: group
            .plots()
            .flat_map(|plot| figures::of(subject, &plot, &reaches[&scale_of(group)]))
            .collect(),
        tables: tables::of(subject, group),
    };
    let (id, title) = (
        format!("kernel-{number}"),
        cells[0].keys["kernel"].to_string(),
    );
    let filter = subject.names.filter(groups.iter().flat_map(Group::cells));
    let panels = groups.iter().map(panel).collect();
    Section {
        filter,
        definitions,
        panels,
        ..Section::new(&id, title, &cells[0].kernel.summary, Vec::new())
    }
}
