//! Finds bad nights: runs that stand alone, far from the runs around them.
//!
//! One such run widens the scatter that a change must stand out from, and can pass for the start of a change. So the
//! search for changes leaves it out. The history itself still shows it.

use crate::analysis::stats;

/// A run is held against the median of so many runs around it. That median follows a change that lasts three runs.
const NEIGHBOURHOOD: usize = 5;
/// A run stands alone if it is further from that median than so many usual steps from one run to the next.
const USUAL_STEPS: f64 = 4.0;

/// Takes each run's index and the logarithm of its median, and returns the runs that do not stand alone.
/// A run that is within the margin of its neighbours always stays.
pub(super) fn without_bad_nights(logs: &[(usize, f64)], margin: f64) -> Vec<(usize, f64)> {
    let steps = logs.windows(2).map(|pair| (pair[1].1 - pair[0].1).abs());
    let usual_step = stats::median(steps).unwrap_or(0.0);
    let bound = (USUAL_STEPS * usual_step).max(margin.ln_1p());
    let mut kept = logs.to_vec();
    // A bad night can shield two odd runs beside it, so the search is repeated.
    loop {
        let fewer = without_distant_runs(&kept, bound);
        if fewer.len() == kept.len() {
            return kept;
        }
        kept = fewer;
    }
}

/// Removes the runs that are further than `bound` from their neighbours. Beside a change, a bad night makes
/// its neighbour seem to stand alone too. So the furthest run goes first, and the rest are measured again.
fn without_distant_runs(logs: &[(usize, f64)], bound: f64) -> Vec<(usize, f64)> {
    let mut furthest_first: Vec<usize> = (0..logs.len()).collect();
    furthest_first.retain(|&place| distance(logs, place) > bound);
    furthest_first.sort_by(|&one, &other| distance(logs, other).total_cmp(&distance(logs, one)));
    let mut kept = logs.to_vec();
    for candidate in furthest_first {
        let (candidate_run, _) = logs[candidate];
        let place = kept.partition_point(|&(run, _)| run < candidate_run);
        if distance(&kept, place) > bound {
            kept.remove(place);
        }
    }
    kept
}

/// How far one run is from the median of its neighbourhood, which at either end is the first or last runs.
fn distance(logs: &[(usize, f64)], place: usize) -> f64 {
    let last_start = logs.len().saturating_sub(NEIGHBOURHOOD);
    let start = place.saturating_sub(NEIGHBOURHOOD / 2).min(last_start);
    let neighbourhood = logs[start..]
        .iter()
        .take(NEIGHBOURHOOD)
        .map(|&(_, log)| log);
    stats::median(neighbourhood).map_or(0.0, |median| (logs[place].1 - median).abs())
}
