//! Recognises copies of a run. A launch is no more evidence for being in several folders, so it must count once.

use std::cmp::Reverse;
use std::collections::HashMap;

use itertools::Itertools;

use super::point::series_value;
use super::stats::sorted;
use crate::base::text::units::plural;
use crate::model::Launch;
use crate::store::Run;

/// Whether one run is a copy or a baseline of the other, made before or after the original was finished.
pub fn is_copy(one: &Run, other: &Run) -> bool {
    shared_launches(one, other) == Some(one.launches.len().min(other.launches.len()))
}

/// Leaves out each copy of a run except the fullest, and returns a warning for each. Copies that were
/// resumed apart keep the launches that are their own.
pub fn drop_copies(runs: &mut Vec<Run>) -> Vec<String> {
    let fullest_first = runs
        .iter()
        .enumerate()
        .sorted_by_key(|(_, run)| Reverse((run.launches.len(), run.header.suite.is_some())));
    let mut kept_by_id: HashMap<&str, Vec<&Run>> = HashMap::new();
    // For each run that is a copy, the number of its first launches that a fuller run has too.
    let mut repeated = vec![None; runs.len()];
    let mut warnings = Vec::new();
    for (index, run) in fullest_first {
        let fuller_runs = kept_by_id.entry(&run.header.id).or_default();
        let greatest_overlap = fuller_runs
            .iter()
            .filter_map(|other| Some((shared_launches(run, other)?, other)))
            .max_by_key(|&(count, _)| count);
        if let Some((count, other)) = greatest_overlap {
            warnings.push(format!(
                "{} repeats {} of {}; copies of one run count once",
                run.folder.display(),
                plural(count, "launch"),
                other.folder.display()
            ));
            repeated[index] = Some(count);
        }
        if repeated[index] != Some(run.launches.len()) {
            fuller_runs.push(run);
        }
    }

    for (mut run, repeated) in std::mem::take(runs).into_iter().zip(repeated) {
        if let Some(count) = repeated {
            run.launches.drain(..count);
            run.header
                .parallel
                .recount(|earlier| earlier.saturating_sub(count));
            if run.launches.is_empty() {
                continue;
            }
        }
        runs.push(run);
    }
    warnings
}

/// Counts the launches that two runs begin with in common. Returns None if they are different runs, or if
/// the numbers of a launch were edited, since the runs then hold different data.
fn shared_launches(one: &Run, other: &Run) -> Option<usize> {
    if one.header.id.is_empty() || one.header.id != other.header.id {
        return None;
    }
    // The same logs give one id, in whatever order and on whatever day they are imported.
    if one.launches.len() == other.launches.len() && sorted_values(one) == sorted_values(other) {
        return Some(one.launches.len());
    }
    let mut count = 0;
    for (ours, theirs) in one.launches.iter().zip(&other.launches) {
        if !is_same_launch(ours, theirs) {
            break;
        }
        // The earlier copy still has the numbers of a launch that was set aside later.
        let is_set_aside = ours.is_set_aside || theirs.is_set_aside;
        if !is_set_aside && !values(one, ours).eq(values(other, theirs)) {
            return None;
        }
        count += 1;
    }
    Some(count)
}

/// Whether two records are of the same launch, whatever numbers they hold.
fn is_same_launch(one: &Launch, other: &Launch) -> bool {
    one.cell == other.cell
        && one.round == other.round
        && one.attempt == other.attempt
        && one.started == other.started
}

/// The values of all launches of a run, ascending.
fn sorted_values(run: &Run) -> Vec<f64> {
    let all = run.launches.iter().flat_map(|launch| values(run, launch));
    sorted(all.flatten())
}

/// A launch's value of each metric at each size. Unlike the samples, these are the same in a baseline.
fn values(run: &Run, launch: &Launch) -> impl Iterator<Item = Option<f64>> {
    let statistic = run.header.cells[launch.cell].statistic;
    launch.sizes.iter().flat_map(move |size| {
        size.series
            .iter()
            .map(move |series| series_value(size, series, statistic))
    })
}
