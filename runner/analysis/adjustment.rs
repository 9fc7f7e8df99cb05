//! `--adjust`: takes the machine's state out of launches' values, by the probes that were read beside them.
//!
//! It is never done unasked. The probes are read while a setting is in force, so a setting that slows
//! them cannot be told from a slow moment of the machine, and would lose that part of its effect. An
//! interval that allows for this is as wide as the unadjusted one.

use itertools::{Itertools, izip};

use super::cell::Cell;
use super::comparison::{Comparison, Pair};
use super::point::{LaunchValue, cost_sign};
use super::stats::{self, CostSample, Fit};
use crate::base::text::units::{number, plural};
use crate::model::axes::BuiltIn;
use crate::model::{Better, Key, PROBES, Statistic};

/// With fewer launches a side, no slope can be fitted.
const MIN_LAUNCHES: usize = 6;
/// If the machine's state explains less of a ratio between runs than this logarithm, no note says so.
const NOTABLE_STATE: f64 = 0.03;

/// A side's launches, in groups that drift may have shifted as a whole.
pub(super) type Side<'a> = Vec<Vec<LaunchValue<'a>>>;

/// Whether a comparison of two cells may be adjusted. They must agree in every key that can move the probes.
pub(super) fn applies(one: Cell, other: Cell) -> bool {
    if !has_typical_statistic(one) || !has_typical_statistic(other) {
        return false;
    }
    let of_suite = one.plan.disturbing.iter().chain(&other.plan.disturbing);
    let mut disturbing = of_suite
        .map(|name| Key::of(name))
        .chain(keys_that_move_probes());
    disturbing.all(|key| one.keys.get(key) == other.keys.get(key))
}

/// The built-in keys that move the probes themselves, so that adjusting would take their effect away.
fn keys_that_move_probes<'k>() -> impl Iterator<Item = Key<'k>> {
    let axes = BuiltIn::ALL.iter().filter(|axis| axis.info().moves_probes);
    axes.map(|&axis| Key::BuiltIn(axis)).chain([Key::Hosts])
}

/// A mean or a tail cannot be adjusted. It is ruled by stalls, of which the probes' medians know nothing.
fn has_typical_statistic(cell: Cell) -> bool {
    matches!(cell.plan.statistic, Statistic::Median | Statistic::Min)
}

/// Returns the sides with each value as it would have been in the median state, and the error that the slopes
/// may add to the logarithm of the ratio. Returns None without enough launches that were probed.
pub(super) fn adjusted<'a>(sides: &[Side<'a>; 2], better: Better) -> Option<([Side<'a>; 2], f64)> {
    let usual: [Option<f64>; PROBES] = std::array::from_fn(|probe| usual_reading(sides, probe));
    if usual.iter().all(Option::is_none) || !can_be_fitted(sides) {
        return None;
    }
    let sign = cost_sign(better);
    let mut rows: Vec<Vec<CostSample<PROBES>>> = Vec::new();
    for group in sides.iter().flatten() {
        rows.push(
            group
                .iter()
                .map(|launch| row(launch, &usual, sign))
                .collect(),
        );
    }
    let fit = Fit::of(&rows);

    let mut adjusted_sides = sides.clone();
    let launches = adjusted_sides.iter_mut().flatten().flatten();
    let departures = rows.iter().flatten().map(|(_, departures)| departures);
    for (launch, departures, slopes) in izip!(launches, departures, fit.slopes_without_each()) {
        let factor = (sign * stats::dot(departures, &slopes)).exp();
        launch.value /= factor;
        launch.mean /= factor;
    }

    let (baseline_rows, new_rows) = rows.split_at(sides[0].len());
    let state_change = std::array::from_fn(|probe| {
        mean_departure(new_rows, probe) - mean_departure(baseline_rows, probe)
    });
    Some((adjusted_sides, fit.error_over(state_change)))
}

/// The median reading of a probe over both sides. Returns None unless it was read in enough launches of each.
fn usual_reading(sides: &[Side; 2], probe: usize) -> Option<f64> {
    let mut all_readings = Vec::new();
    for side in sides {
        let launches: usize = side.iter().map(Vec::len).sum();
        let readings = side
            .iter()
            .flatten()
            .filter_map(|launch| launch.measurement.state.readings()[probe])
            .collect_vec();
        if readings.len() < MIN_LAUNCHES.max(launches * 3 / 4) {
            return None;
        }
        all_readings.extend(readings);
    }
    stats::median(all_readings)
}

/// Whether all values have a logarithm, and all launches were bound to CPUs alike. Launchers differ in whether
/// they bind, which moves the probes as `affinity` does.
fn can_be_fitted(sides: &[Side; 2]) -> bool {
    let launches = || sides.iter().flatten().flatten();
    let are_bound_alike = launches()
        .map(|launch| launch.measurement.state.cpus)
        .all_equal();
    are_bound_alike && !launches().any(|launch| launch.value <= 0.0)
}

/// A launch's row for the fit: the logarithm of its cost, and the logarithm of each probe's reading over the
/// usual one. A probe that was not read counts as usual.
fn row(launch: &LaunchValue, usual: &[Option<f64>; PROBES], sign: f64) -> CostSample<PROBES> {
    let readings = launch.measurement.state.readings();
    let departures = std::array::from_fn(|probe| match (readings[probe], usual[probe]) {
        (Some(reading), Some(usual)) => (reading / usual).ln(),
        _ => 0.0,
    });
    (sign * launch.value.ln(), departures)
}

/// By how much a probe departs from its usual reading in the mean launch of one side.
fn mean_departure(side: &[Vec<CostSample<PROBES>>], probe: usize) -> f64 {
    let rows = side.iter().flatten();
    let count = rows.clone().count();
    rows.map(|(_, departures)| departures[probe]).sum::<f64>() / count as f64
}

/// Tells the reader whether a comparison was adjusted, and whether the machine's state explains much of it.
pub(super) fn notes(comparison: &Comparison) -> Vec<String> {
    let mut notes = Vec::new();
    notes.extend(note_on_adjusted(&comparison.pairs));
    notes.extend(note_on_unadjusted(&comparison.pairs));
    notes
}

fn note_on_adjusted(pairs: &[Pair]) -> Option<String> {
    let adjusted = pairs.iter().filter(|pair| pair.adjusted).count();
    if adjusted == 0 {
        return None;
    }
    let which = if adjusted == pairs.len() {
        String::new()
    } else {
        format!(" at {adjusted} of {}", plural(pairs.len(), "point"))
    };
    Some(format!(
        "ratios and verdicts are adjusted for the machine's state{which}, and leave out what a setting \
         does to that state; medians are as measured"
    ))
}

/// Counts the unadjusted pairs that the machine's state moves notably, and names the one that changed most.
fn note_on_unadjusted(pairs: &[Pair]) -> Option<String> {
    let mut notable = Vec::new();
    for pair in pairs {
        if !pair.adjusted
            && let Some(ratio) = pair.ratio
            && pair
                .state_ratio
                .is_some_and(|state| state.ln().abs() >= NOTABLE_STATE)
        {
            notable.push((pair, ratio));
        }
    }
    let &(pair, ratio) = notable
        .iter()
        .max_by(|(_, one), (_, other)| one.ln().abs().total_cmp(&other.ln().abs()))?;
    Some(format!(
        "the machine's state differs between the runs, and moves {} of {} by 3% or more: at {}, it explains {} of \
         the ratio {}. `--adjust` takes it out",
        notable.len(),
        plural(pairs.len(), "point"),
        pair.describe(&[Key::Kernel.to_string()]),
        number(pair.state_ratio?),
        number(ratio)
    ))
}
