//! `--adjust`: takes the machine's state out of launches' values, by the probes that were read beside them.
//!
//! It is never done unasked. The probes are read while a setting is in force, so a setting that slows
//! them cannot be told from a slow moment of the machine, and would lose that part of its effect. An
//! interval that allows for this is as wide as the unadjusted one.

use itertools::Itertools;

use super::cell::Cell;
use super::comparison::{Comparison, Pair};
use super::point::LaunchValue;
use super::stats::{self, Fit, Row};
use crate::model::{Better, PROBES, Statistic};
use crate::text::units::{number, plural};

/// These move the probes themselves, so adjusting would take their effect away.
const DISTURBING: [&str; 8] = [
    "affinity",
    "scheduler",
    "load",
    "wait",
    "ranks",
    "ranks_per_host",
    "threads",
    "hosts",
];
/// With fewer launches a side, no slope can be fitted.
const FEWEST_LAUNCHES: usize = 6;

/// A side's launches, in groups that drift may have shifted as a whole.
pub(super) type Side<'a> = Vec<Vec<LaunchValue<'a>>>;

/// Whether nothing that tells the cells apart can move the probes, as far as their keys say. A mean or a
/// tail is ruled by stalls, of which the probes' medians know nothing.
pub(super) fn applies(one: Cell, other: Cell) -> bool {
    let is_typical = |cell: Cell| matches!(cell.plan.statistic, Statistic::Median | Statistic::Min);
    let own = one
        .plan
        .disturbing
        .iter()
        .chain(&other.plan.disturbing)
        .map(String::as_str);
    is_typical(one)
        && is_typical(other)
        && own
            .chain(DISTURBING)
            .all(|key| one.keys.get(key) == other.keys.get(key))
}

fn readings<'a>(
    launches: impl Iterator<Item = &'a LaunchValue<'a>>,
    probe: usize,
) -> impl Iterator<Item = f64> {
    launches.filter_map(move |launch| launch.measurement.state.readings()[probe])
}

/// With each value as it would have been in the median state, and the error that the slopes may
/// add to the logarithm of the ratio. None without enough launches that were probed.
pub(super) fn adjusted<'a>(sides: &[Side<'a>; 2], better: Better) -> Option<([Side<'a>; 2], f64)> {
    let launches = || sides.iter().flatten().flatten();
    let count = |side: &Side| side.iter().map(Vec::len).sum::<usize>();
    let usual: [Option<f64>; PROBES] = std::array::from_fn(|probe| {
        let is_read = |side: &Side| {
            readings(side.iter().flatten(), probe).count()
                >= FEWEST_LAUNCHES.max(count(side) * 3 / 4)
        };
        sides
            .iter()
            .all(is_read)
            .then(|| stats::median(readings(launches(), probe)))?
    });
    // Launchers differ in whether they bind, which moves the probes as `affinity` does.
    let are_bound_alike = launches()
        .map(|launch| launch.measurement.state.cpus)
        .all_equal();
    if !are_bound_alike
        || usual.iter().all(Option::is_none)
        || launches().any(|launch| launch.value <= 0.0)
    {
        return None;
    }
    let sign = if better == Better::Lower { 1.0 } else { -1.0 };
    let row = |launch: &LaunchValue| -> Row<PROBES> {
        let state = launch.measurement.state.readings();
        let departure = |probe: usize| Some((state[probe]? / usual[probe]?).ln());
        (
            sign * launch.value.ln(),
            std::array::from_fn(|probe| departure(probe).unwrap_or(0.0)),
        )
    };
    let rows = sides
        .iter()
        .flatten()
        .map(|group| group.iter().map(row).collect_vec())
        .collect_vec();
    let mut sides = sides.clone();
    let fit = Fit::of(&rows);
    let fits = rows.iter().flatten().zip(fit.slopes_without_each());
    for (launch, ((_, state), slopes)) in sides.iter_mut().flatten().flatten().zip(fits) {
        let factor = (sign * stats::dot(state, &slopes)).exp();
        launch.value /= factor;
        launch.mean /= factor;
    }
    let (old, new) = rows.split_at(sides[0].len());
    let mean = |side: &[Vec<Row<PROBES>>], probe: usize| {
        side.iter().flatten().map(|row| row.1[probe]).sum::<f64>()
            / side.iter().flatten().count() as f64
    };
    Some((
        sides,
        fit.error_over(std::array::from_fn(|probe| {
            mean(new, probe) - mean(old, probe)
        })),
    ))
}

/// What a reader should know of it.
pub(super) fn notes(Comparison { pairs, .. }: &Comparison) -> Vec<String> {
    /// A smaller share of a change between runs is not worth a word, as a logarithm.
    const NOTABLE: f64 = 0.03;
    let of_all = |count: usize| format!("{count} of {}", plural(pairs.len(), "point"));
    let adjusted = pairs.iter().filter(|pair| pair.adjusted).count();
    let mut notes = Vec::new();
    if adjusted > 0 {
        let which = if adjusted == pairs.len() {
            String::new()
        } else {
            format!(" at {}", of_all(adjusted))
        };
        notes.push(format!(
            "ratios and verdicts are adjusted for the machine's state{which}, and leave out what a setting \
             does to that state; medians are as measured"
        ));
    }
    let explained = pairs.iter().filter_map(|pair| {
        Some((
            pair,
            pair.ratio?,
            pair.state_ratio.filter(|_| !pair.adjusted)?,
        ))
    });
    let notable = explained
        .filter(|(.., state)| state.ln().abs() >= NOTABLE)
        .collect_vec();
    let change = |(_, ratio, _): &&(&Pair, f64, f64)| ratio.ln().abs();
    if let Some((pair, ratio, state)) = notable
        .iter()
        .max_by(|a, b| change(a).total_cmp(&change(b)))
    {
        notes.push(format!(
            "the machine's state differs between the runs, and moves {} by 3% or more: at {}, it explains {} of \
             the ratio {}. `--adjust` takes it out",
            of_all(notable.len()),
            pair.describe(&["kernel".to_owned()]),
            number(*state),
            number(*ratio)
        ));
    }
    notes
}
