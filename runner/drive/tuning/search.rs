//! One launch of every candidate, and then more only of those that are in a close call.

use std::collections::BTreeMap;

use super::{launch_up_to, move_on, races, safety, staged, time_left};
use crate::analysis::{Cell, Dataset, LOOKS, Race, best_settings};
use crate::drive::RunLoop;
use crate::execute::{Deploy, Stop};
use crate::model::{Stage, Status, Tuning};
use crate::store::Run;
use crate::text::units::size;

/// Without a budget, a contest gets this much of its cells' rounds, or these launches if that is more.
const PERCENT: u32 = 29;
const FEWEST_LAUNCHES: u32 = 12;
/// The cells of one contest that are launched between two looks at the results.
const AT_ONCE: usize = 2;
/// With a budget. Without one, the sizes in between get one.
const REFINING_ROUNDS: u32 = 3;

pub fn search(run_loop: &mut RunLoop, mut tuning: Tuning, deploy: &dyn Deploy) -> Result<(), Stop> {
    let mut due = Vec::from_iter((0..run_loop.run.header.cells.len()).map(|cell| (cell, 1)));
    while !due.is_empty() {
        launch_up_to(run_loop, &due)?;
        tuning.left_out = left_out(run_loop.run, deploy);
        loop {
            tuning.settings =
                best_settings(&races(&Dataset::of(run_loop.run), &tuning), &tuning.axes);
            if !safety::screen(run_loop, &mut tuning, deploy)? {
                break;
            }
        }
        let dataset = Dataset::of(run_loop.run);
        let races = races(&dataset, &tuning);
        // What follows the search is kept in hand: two checks, and the sizes in between.
        let later = f64::from(4 * LOOKS[0] + 3 * REFINING_ROUNDS);
        let reserve: f64 = races
            .iter()
            .map(|race| later * race.baseline().launches[0].1.seconds)
            .sum();
        let has_time = time_left(run_loop.run, &tuning) > reserve;
        due = races
            .iter()
            .filter(|_| has_time)
            .flat_map(|race| next(run_loop, race, &tuning))
            .collect();
    }

    let dataset = Dataset::of(run_loop.run);
    let races = races(&dataset, &tuning);
    for race in &races {
        for (cell, loses_at) in race.mixed_results(&tuning) {
            let reason = format!(
                "it is slower at {}, and its rule would hold for all sizes",
                size(loses_at)
            );
            tuning.left_out.insert(cell, reason);
        }
    }
    let has_time = time_left(run_loop.run, &tuning) > 0.0;
    let rounds = if tuning.budget.is_some() {
        REFINING_ROUNDS
    } else {
        1
    };
    let wanted = races
        .iter()
        .filter(|_| has_time)
        .flat_map(|race| race.sizes_between(&tuning));
    let added = wanted.map(|(cell, sizes)| staged(run_loop, cell, "refine".into(), sizes, rounds));
    let added = Vec::from_iter(added);
    if !added.is_empty() {
        run_loop.note("measuring the sizes where the winner changes");
    }
    move_on(
        run_loop,
        Tuning {
            stage: Stage::Refine,
            ..tuning
        },
        added,
    )
}

/// Cells, each with the launches that it is to have.
fn next(run_loop: &RunLoop, race: &Race, tuning: &Tuning) -> Vec<(usize, u32)> {
    let good = |cell: Cell| run_loop.tallies[cell.index].good;
    let cells = race
        .contest
        .candidates
        .iter()
        .map(|candidate| candidate.planned());
    let measured = cells.filter(|cell| good(cell) > 0);
    let (made, planned) = measured.fold((0, 0), |(made, planned), cell| {
        (made + good(cell), planned + cell.plan.rounds)
    });
    let allowed = if tuning.budget.is_some() {
        planned
    } else {
        (planned.saturating_mul(PERCENT) / 100).max(FEWEST_LAUNCHES)
    };
    let mut open = race.close_calls();
    // Every gain is over the baseline, so one launch of it is never enough.
    if good(race.baseline()) < 2 {
        open.retain(|cell| cell.index != race.baseline().index);
        open.insert(0, race.baseline());
    }
    open.retain(|cell| run_loop.is_open(cell.index) && good(cell) < cell.plan.rounds);
    open.truncate(AT_ONCE.min(allowed.saturating_sub(made) as usize));
    open.into_iter()
        .map(|cell| (cell.index, good(cell) + 1))
        .collect()
}

/// The cells that ran well, but that no file can hold, with the reason.
fn left_out(run: &Run, deploy: &dyn Deploy) -> BTreeMap<usize, String> {
    let mut reasons = BTreeMap::new();
    for cell in &Dataset::of(run).cells {
        if cell.status == Status::Ok
            && let Some(reason) = deploy.why_no_rule(cell.index)
        {
            reasons.insert(cell.index, reason.to_owned());
        }
    }
    reasons
}

/// With the rules that the search suggests.
pub fn with_rules(run: &Run, tuning: Tuning) -> Tuning {
    let dataset = Dataset::of(run);
    Tuning {
        rules: races(&dataset, &tuning)
            .iter()
            .flat_map(|race| race.rules(&tuning))
            .collect(),
        ..tuning
    }
}
