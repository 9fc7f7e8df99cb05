//! Chooses the cells that get controls. A control holds all hosts, so a control for each cell would cost
//! as much as a serial round. The cells that are likeliest to show a disturbance go first, for as long
//! as an allowance of time lasts.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use crate::analysis::{CrowdedLaunches, grouped, seconds_spent, traffic_groups};
use crate::model::{Header, Key};
use crate::store::Run;
use crate::suite::plan::Demand;

/// Of the cells that move the same data over the same network, at most this many get controls.
const MAX_PER_GROUP: usize = 3;
/// Cells get their first controls while all controls have taken less than this share of the run,
const SHARE_OF_RUN: f64 = 0.05;
/// or less than so many seconds.
const MIN_ALLOWANCE: f64 = 30.0;
/// So many cells get controls however long that takes, and at least one for each transport.
const MIN_CELLS: usize = 2;

/// About how many seconds the controls of a run take that shows no disturbance. `demands` are those of
/// its cells that use the network, and `seconds` is the time of all its other launches.
pub fn control_seconds(header: &Header, demands: &HashMap<usize, Demand>, seconds: f64) -> f64 {
    let groups = traffic_groups(header);
    let mut each = Vec::new();
    for members in grouped(demands.keys().sorted(), |cell| groups[**cell]) {
        let controlled = members.into_iter().take(MAX_PER_GROUP);
        each.extend(controlled.map(|cell| demands[cell].seconds));
    }
    let at_least: f64 = each.iter().take(MIN_CELLS).sum();
    each.iter()
        .sum::<f64>()
        .min(allowance(seconds).max(at_least))
}

fn allowance(run_seconds: f64) -> f64 {
    MIN_ALLOWANCE.max(SHARE_OF_RUN * run_seconds)
}

/// Those of `cells` that stand for the others. In each group of like traffic they are the quickest
/// cell, which presses the network hardest, the slowest, and one in between.
pub fn representatives<'a>(run: &'a Run, cells: &BTreeSet<usize>) -> Vec<CrowdedLaunches<'a>> {
    let groups = traffic_groups(&run.header);
    let mut crowded = CrowdedLaunches::of_run(run);
    crowded.retain(|launches| cells.contains(&launches.cell()));
    let mut chosen = Vec::new();
    for mut members in grouped(crowded, |launches| groups[launches.cell()]) {
        members.sort_by(|one, other| one.typical_cost().total_cmp(&other.typical_cost()));
        let last = members.len() - 1;
        let picked = [0, last / 2, last];
        // A cell that has controls keeps its part, so that new results do not call for ever more.
        let has_enough = members.iter().filter(|one| one.has_controls()).count() >= MAX_PER_GROUP;
        for (index, launches) in members.into_iter().enumerate() {
            if launches.has_controls() || (!has_enough && picked.contains(&index)) {
                chosen.push(launches);
            }
        }
    }
    chosen
}

/// The representative that gets its first control next, if the run can afford another.
pub fn next_to_control<'r, 'a>(
    run: &Run,
    representatives: &'r [CrowdedLaunches<'a>],
) -> Option<&'r CrowdedLaunches<'a>> {
    let (controlled, mut others): (Vec<_>, Vec<_>) =
        representatives.iter().partition(|one| one.has_controls());
    others.sort_by(|one, other| other.pressure().total_cmp(&one.pressure()));

    let transport = |one: &CrowdedLaunches| run.header.cells[one.cell()].keys.get(Key::TRANSPORT);
    let is_on_new_transport = |one: &&CrowdedLaunches| {
        controlled
            .iter()
            .all(|known| transport(known) != transport(one))
    };
    if let Some(first) = others.iter().copied().find(is_on_new_transport) {
        return Some(first);
    }

    let controls = &run.header.parallel.controls;
    let spent: f64 = controls.iter().map(|control| control.seconds).sum();
    if controlled.len() >= MIN_CELLS && spent >= allowance(seconds_spent(run) - spent) {
        return None;
    }
    // A disturbance comes and goes with the neighbours, so it also shows as scatter. That finds the
    // programs, whose traffic is not known.
    if controlled.len() % 2 == 1 {
        others.sort_by(|one, other| other.scatter().total_cmp(&one.scatter()));
    }
    others.first().copied()
}
