//! Copies of a run. Its launches are no more evidence for being in several folders.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use super::point::series_value;
use super::stats::sorted;
use crate::model::Launch;
use crate::store::Run;
use crate::text::units::plural;

/// Whether one is a copy or a baseline of the other, made before or after it was finished.
pub fn is_copy(one: &Run, other: &Run) -> bool {
    shared(one, other) == Some(one.launches.len().min(other.launches.len()))
}

/// Leaves out each copy of a run except the fullest, and returns a warning for each. Copies that were
/// resumed apart keep the launches that are their own.
pub fn count_once(runs: &mut Vec<Run>) -> Vec<String> {
    let fullness = |run: &Run| (run.launches.len(), run.header.suite.is_some());
    let mut kept: HashMap<&str, Vec<&Run>> = HashMap::new();
    let (mut repeated, mut warnings) = (vec![None; runs.len()], Vec::new());
    for (index, run) in runs
        .iter()
        .enumerate()
        .sorted_by_key(|(_, run)| Reverse(fullness(run)))
    {
        let fuller = kept.entry(&run.header.id).or_default();
        let overlaps = fuller
            .iter()
            .filter_map(|other| Some((shared(run, other)?, other.folder.display())));
        if let Some((count, other)) = overlaps.max_by_key(|(count, _)| *count) {
            let (folder, launches) = (run.folder.display(), plural(count, "launch"));
            warnings.push(format!(
                "{folder} repeats {launches} of {other}; copies of one run count once"
            ));
            repeated[index] = Some(count);
        }
        if repeated[index] != Some(run.launches.len()) {
            fuller.push(run);
        }
    }
    let mut repeated = repeated.into_iter();
    runs.retain_mut(|run| match repeated.next().flatten() {
        Some(count) => {
            run.launches.drain(..count);
            !run.launches.is_empty()
        }
        None => true,
    });
    warnings
}

/// How many launches they begin with in common. None if they are different runs, or if the numbers of
/// a launch were edited, since they are then other data.
fn shared(one: &Run, other: &Run) -> Option<usize> {
    if one.header.id.is_empty() || one.header.id != other.header.id {
        return None;
    }
    // The same logs give one id, in whatever order and on whatever day they are imported.
    let numbers = |run: &Run| {
        sorted(
            run.launches
                .iter()
                .flat_map(|launch| values(run, launch))
                .flatten(),
        )
    };
    if one.launches.len() == other.launches.len() && numbers(one) == numbers(other) {
        return Some(one.launches.len());
    }
    let name = |launch: &Launch| (launch.cell, launch.round, launch.attempt, launch.started);
    let mut count = 0;
    for (a, b) in one
        .launches
        .iter()
        .zip(&other.launches)
        .take_while(|(a, b)| name(a) == name(b))
    {
        if !values(one, a).eq(values(other, b)) {
            return None;
        }
        count += 1;
    }
    Some(count)
}

/// They are the same in a baseline.
fn values(run: &Run, launch: &Launch) -> impl Iterator<Item = Option<f64>> {
    let statistic = run.header.cells[launch.cell].statistic;
    launch.sizes.iter().flat_map(move |size| {
        size.series
            .iter()
            .map(move |series| series_value(size, series, statistic))
    })
}
