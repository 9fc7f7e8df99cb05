//! The first stage of a tuning. Every candidate gets one launch, and only those that are in a close
//! call get more.

use std::collections::{BTreeMap, HashSet};

use super::{cell_for_stage, launch_up_to, move_on, races, safety, time_left};
use crate::analysis::{Cell, Dataset};
use crate::base::text::units::size;
use crate::engine::drive::RunLoop;
use crate::engine::execute::Stop;
use crate::model::REFINE_STAGE;
use crate::model::{Status, StoredCell};
use crate::modes::tune::Deploy;
use crate::modes::tune::final_check::CHECK_ROUNDS;
use crate::modes::tune::race::{Race, best_settings};
use crate::modes::tune::{Stage, Tuning};
use crate::store::Run;

/// Without a budget, a set of candidates gets this share of its cells' planned rounds.
const PERCENT_OF_PLANNED_ROUNDS: u32 = 29;
/// Without a budget, a set of candidates may have this many launches, however small its share is.
const MIN_LAUNCH_ALLOWANCE: u32 = 12;
/// The cells of one set of candidates that are launched between two looks at the results, unless more
/// fit the hosts at once.
const CELLS_PER_LOOK: usize = 2;
/// However many fit, one look gets no more than one in so many of the launches that are left. Later
/// looks know better where they are needed.
const MIN_LOOKS_LEFT: usize = 3;
/// The rounds of the sizes in between, if there is a budget. Without a budget they get one round.
const REFINING_ROUNDS: u32 = 3;

/// Runs the search, and adds the cells of the next stage, which measures the sizes in between
/// those where the winner changes.
pub fn search(run_loop: &mut RunLoop, mut tuning: Tuning, deploy: &dyn Deploy) -> Result<(), Stop> {
    let cell_count = run_loop.run().header.cells.len();
    let mut due: Vec<_> = (0..cell_count).map(|cell| (cell, 1)).collect();
    while !due.is_empty() {
        launch_up_to(run_loop, &due)?;
        tuning.left_out = left_out(run_loop.run(), deploy);
        loop {
            choose_settings(run_loop.run(), &mut tuning);
            let has_rejected = safety::screen(run_loop, &mut tuning, deploy)?;
            if !has_rejected {
                break;
            }
        }
        due = next_launches(run_loop, &tuning);
    }

    let dataset = Dataset::of(run_loop.run());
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
    let added = refining_cells(run_loop, &races, &tuning);
    if !added.is_empty() {
        run_loop.note("measuring the sizes where the winner changes");
    }
    tuning.stage = Stage::Refine;
    move_on(run_loop, tuning, added)
}

/// Sets the tuning's settings to the best ones by the launches so far.
pub fn choose_settings(run: &Run, tuning: &mut Tuning) {
    let dataset = Dataset::of(run);
    let races = races(&dataset, tuning);
    tuning.settings = best_settings(&races, &tuning.axes);
}

/// The cells to launch before the next look, each with the number of good launches that it is to
/// have then. The list is empty when the search is over.
fn next_launches(run_loop: &RunLoop, tuning: &Tuning) -> Vec<(usize, u32)> {
    let dataset = Dataset::of(run_loop.run());
    let races = races(&dataset, tuning);
    // Time is reserved for what follows the search: two checks, and the sizes in between.
    let later_launches = f64::from(4 * CHECK_ROUNDS[0] + 3 * REFINING_ROUNDS);
    let reserve: f64 = races
        .iter()
        .map(|race| later_launches * race.baseline().launches[0].1.seconds)
        .sum();
    let mut due = Vec::new();
    if time_left(run_loop.run(), tuning) > reserve {
        let hosts_per_race = hosts_in_use(run_loop.run()) / races.len().max(1);
        for race in &races {
            due.extend(next_launches_in_race(
                run_loop,
                race,
                tuning,
                hosts_per_race,
            ));
        }
    }
    due
}

/// How many hosts have had launches side by side. It is 0 in a serial run.
fn hosts_in_use(run: &Run) -> usize {
    let hosts: HashSet<_> = run
        .launches
        .iter()
        .flat_map(|launch| &launch.hosts)
        .collect();
    hosts.len()
}

/// How many cells of a race are launched before the next look, if `fitting` launches can run at once.
fn cells_per_look(fitting: usize, launches_left: usize) -> usize {
    let affordable = fitting.min(launches_left / MIN_LOOKS_LEFT);
    affordable.max(CELLS_PER_LOOK).min(launches_left)
}

/// One race's part of [`next_launches`]. It has so many `hosts` to fill.
fn next_launches_in_race(
    run_loop: &RunLoop,
    race: &Race,
    tuning: &Tuning,
    hosts: usize,
) -> Vec<(usize, u32)> {
    let good = |cell: Cell| run_loop.good_launches(cell.index);
    let mut made = 0;
    let mut planned: u32 = 0;
    for candidate in &race.candidates.all {
        let cell = candidate.planned_cell();
        if good(cell) > 0 {
            made += good(cell);
            planned += cell.plan.rounds;
        }
    }
    let allowed = if tuning.budget.is_some() {
        planned
    } else {
        let share = planned.saturating_mul(PERCENT_OF_PLANNED_ROUNDS) / 100;
        share.max(MIN_LAUNCH_ALLOWANCE)
    };
    let mut open = race.close_calls();
    // Every gain is over the baseline, so one launch of the baseline is never enough.
    let baseline = race.baseline();
    if good(baseline) < 2 {
        open.retain(|cell| cell.index != baseline.index);
        open.insert(0, baseline);
    }
    open.retain(|cell| run_loop.is_open(cell.index) && good(cell) < cell.plan.rounds);
    let launches_left = allowed.saturating_sub(made) as usize;
    let width = baseline.launches[0].1.hosts.len().max(1);
    let max_at_once = run_loop.run().header.parallel.max_at_once();
    let fitting = (hosts / width).min(max_at_once.unwrap_or(u32::MAX) as usize);
    open.truncate(cells_per_look(fitting, launches_left));
    open.into_iter()
        .map(|cell| (cell.index, good(cell) + 1))
        .collect()
}

/// The cells that measure the sizes where the winner changes, unless the budget is spent.
fn refining_cells(run_loop: &RunLoop, races: &[Race], tuning: &Tuning) -> Vec<StoredCell> {
    let rounds = if tuning.budget.is_some() {
        REFINING_ROUNDS
    } else {
        1
    };
    let mut cells = Vec::new();
    if time_left(run_loop.run(), tuning) > 0.0 {
        for race in races {
            for (cell, sizes) in race.sizes_between(tuning) {
                cells.push(cell_for_stage(
                    run_loop,
                    cell,
                    REFINE_STAGE.into(),
                    sizes,
                    rounds,
                ));
            }
        }
    }
    cells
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

/// Replaces the tuning's rules by those that the search suggests.
pub fn with_rules(run: &Run, mut tuning: Tuning) -> Tuning {
    let dataset = Dataset::of(run);
    let races = races(&dataset, &tuning);
    tuning.rules = races.iter().flat_map(|race| race.rules(&tuning)).collect();
    tuning
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_look_fills_the_hosts_but_leaves_launches_for_later_looks() {
        assert_eq!(cells_per_look(0, 30), 2);
        assert_eq!(cells_per_look(4, 30), 4);
        assert_eq!(cells_per_look(32, 30), 10);
        assert_eq!(cells_per_look(32, 1), 1);
    }
}
