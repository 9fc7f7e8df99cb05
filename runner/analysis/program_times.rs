//! Notes on a program that took far longer in a way that the compared metric does not show.

use super::comparison::Pair;
use super::dataset::CellPoint;
use super::stats;
use super::verdict::Verdict;
use crate::base::text::change;
use crate::model::ProgramTime;

/// A time gets a note only if its whole interval is above this many times the slowdown of the compared metric.
const DEPARTURE: f64 = 1.25;

/// Names the first of `elapsed` and `wall` that became far slower, unless the pair regressed anyway.
pub(super) fn note_on_other_times(pair: &Pair) -> Option<String> {
    if pair.verdict == Verdict::Regressed {
        return None;
    }
    let compared_slowdown = 1.0 + pair.worse()?.max(0.0);
    for time in [ProgramTime::Elapsed, ProgramTime::Wall] {
        let Some(baseline) = values(pair.baseline, time) else {
            continue;
        };
        let Some(new) = values(pair.new, time) else {
            continue;
        };
        let ratio = stats::ratio(&new, &baseline)?;
        if ratio.interval?.low > DEPARTURE * compared_slowdown {
            return Some(format!(
                "by `{}`, {} is {}, which `{}` does not show; to judge that time too, name it in `metric`",
                time.name(),
                pair.new.cell.keys.kernel(),
                change::of(ratio.estimate, "s"),
                pair.metric.name,
            ));
        }
    }
    None
}

/// The launches' values of one of a program's times, ascending.
fn values(at: CellPoint, time: ProgramTime) -> Option<Vec<f64>> {
    let metric = at
        .point
        .metrics
        .iter()
        .find(|metric| ProgramTime::of(metric.info) == Some(time))?;
    Some(stats::sorted(metric.values()))
}
