//! The final check of a tuning: measures the written file against the library's default, and takes
//! out the rules that do not hold up. Whenever the file changes, it is checked in fresh launches.

use super::{cell_for_stage, fill_rounds, launch_up_to, move_on, races, time_left};
use crate::analysis::Dataset;
use crate::base::text::units::{plural, size};
use crate::engine::drive::RunLoop;
use crate::engine::execute::Stop;
use crate::model::{Key, StoredCell};
use crate::modes::tune::Deploy;
use crate::modes::tune::final_check::{CHECK_ROUNDS, FinalCheck, Sides};
use crate::modes::tune::{Rule, Stage, TUNED, Tuning};

/// Among more rules than this, the first look at the results could prove none.
const MAX_RULES_FOR_ONE_LOOK: usize = 15;

/// For each rule, why it is to be taken out, or `None` if it stays.
type Reasons = Vec<Option<String>>;

/// Writes the rules, and adds the cells of their check. Without any rules, the tuning is done.
pub fn begin(run_loop: &mut RunLoop, mut tuning: Tuning, deploy: &dyn Deploy) -> Result<(), Stop> {
    if tuning.rules.is_empty() {
        tuning.settings.clear();
        tuning.outranks = false;
    }
    end_rules_without_successor(&mut tuning.rules);
    tuning.stage = Stage::Check;
    let variables = deploy.write_rules(&mut tuning)?;
    if tuning.rules.is_empty() {
        tuning.stage = Stage::Done;
        return move_on(run_loop, tuning, Vec::new());
    }
    tuning.checks += 1;
    let added = cells_to_check(run_loop, &tuning, &variables);
    let rules = plural(tuning.rules.len(), "rule");
    run_loop.note(&format!("checking {rules} against the default"));
    move_on(run_loop, tuning, added)
}

/// A rule reaches up to the next size only as long as another rule begins there.
fn end_rules_without_successor(rules: &mut [Rule]) {
    let starts: Vec<_> = rules
        .iter()
        .map(|rule| (rule.baseline, rule.from))
        .collect();
    for rule in rules {
        if let Some(next) = rule.until
            && !starts.contains(&(rule.baseline, next))
        {
            rule.until = None;
        }
    }
}

/// A default cell and a tuned cell for each set of candidates that the file may change. `variables` are the
/// environment variables that put the file in force.
fn cells_to_check(
    run_loop: &RunLoop,
    tuning: &Tuning,
    variables: &[(String, String)],
) -> Vec<StoredCell> {
    let dataset = Dataset::of(run_loop.run());
    let mut cells = Vec::new();
    for race in races(&dataset, tuning) {
        let baseline = race.baseline();
        let base = race.base(tuning).unwrap_or(baseline);
        let has_rules = tuning
            .rules
            .iter()
            .any(|rule| rule.baseline == baseline.index);
        let has_settings = base.index != baseline.index;
        // Collectives call each other, so a rule for one may change another.
        let is_under_file = base.keys.contains_key(Key::Algorithm) && !variables.is_empty();
        if !has_rules && !has_settings && !is_under_file {
            continue;
        }
        let mut sizes = race.candidates.sizes();
        if has_rules && tuning.one_algorithm.contains(&baseline.index) {
            widen(&mut sizes);
        }
        let default = cell_for_stage(
            run_loop,
            baseline.index,
            tuning.check_name(),
            sizes.clone(),
            CHECK_ROUNDS[0],
        );
        let mut tuned = cell_for_stage(
            run_loop,
            base.index,
            tuning.check_name(),
            sizes,
            CHECK_ROUNDS[0],
        );
        if is_under_file {
            tuned.keys.set(Key::Algorithm, TUNED);
            tuned.tuned_by = variables.to_vec();
        }
        cells.extend([default, tuned]);
    }
    cells
}

/// Adds a small and a large size if the suite has none, for an algorithm that holds for all sizes.
fn widen(sizes: &mut Vec<u64>) {
    const SMALL: u64 = 64;
    const LARGE: u64 = 64 << 10;
    let smallest = sizes[0];
    let largest = sizes[sizes.len() - 1];
    if smallest > SMALL {
        sizes.insert(0, SMALL);
    }
    // A barrier has only the size 0.
    if (1..LARGE).contains(&largest) {
        sizes.push(LARGE);
    }
}

/// Measures the cells that [`begin`] added. If all rules hold up, the tuning moves on to the test
/// with legal calls. Otherwise the file is changed, and a new check begins.
pub fn check(run_loop: &mut RunLoop, mut tuning: Tuning, deploy: &dyn Deploy) -> Result<(), Stop> {
    // A resumed run may have moved, or lost the files.
    deploy.write_rules(&mut tuning.clone())?;

    // One launch of each cell shows whether the library follows the file.
    let first_round = with_final_check(run_loop, &tuning, first_round);
    launch_up_to(run_loop, &first_round)?;
    let (is_any_ignored, mut reasons) = with_final_check(run_loop, &tuning, |final_check| {
        let is_any_ignored = tuning.rules.iter().any(|rule| final_check.is_ignored(rule));
        (is_any_ignored, not_in_force(final_check, &tuning))
    });
    if is_any_ignored && !tuning.outranks && deploy.can_outrank() {
        tuning.outranks = true;
        return begin(run_loop, tuning, deploy);
    }

    if reasons.iter().all(Option::is_none) {
        fill_rounds(run_loop)?;
        if !tuning.is_proven {
            take_further_looks(run_loop, &tuning)?;
        }
        reasons = with_final_check(run_loop, &tuning, |final_check| {
            no_gain(final_check, &tuning)
        });
        tuning.is_proven = true;
    }
    if reasons.iter().all(Option::is_none) {
        tuning.stage = Stage::Verify;
        return move_on(run_loop, tuning, Vec::new());
    }

    let rules = std::mem::take(&mut tuning.rules);
    for (rule, reason) in rules.into_iter().zip(reasons) {
        match reason {
            Some(reason) => tuning.taken_out.push((rule, reason)),
            None => tuning.rules.push(rule),
        }
    }
    begin(run_loop, tuning, deploy)
}

/// Calls `look` with the results of the latest check so far.
fn with_final_check<T>(
    run_loop: &RunLoop,
    tuning: &Tuning,
    look: impl FnOnce(&FinalCheck) -> T,
) -> T {
    let dataset = Dataset::of(run_loop.run());
    look(&FinalCheck::of(&dataset, tuning))
}

/// Each cell of the check, as being due one launch.
fn first_round(final_check: &FinalCheck) -> Vec<(usize, u32)> {
    let mut due = Vec::new();
    for sides in &final_check.sides {
        due.push((sides.default.index, 1));
        due.push((sides.tuned.index, 1));
    }
    due
}

/// Gives the undecided rules more launches for as long as the budget lasts. A file with many rules
/// gets one further look even beyond the budget.
fn take_further_looks(run_loop: &mut RunLoop, tuning: &Tuning) -> Result<(), Stop> {
    if tuning.rules.len() > MAX_RULES_FOR_ONE_LOOK && time_left(run_loop.run(), tuning) <= 0.0 {
        look_again(run_loop, tuning)?;
    }
    while time_left(run_loop.run(), tuning) > 0.0 {
        if !look_again(run_loop, tuning)? {
            break;
        }
    }
    Ok(())
}

/// Takes the sets of candidates with an undecided rule to their next look. Returns false if there are none.
fn look_again(run_loop: &mut RunLoop, tuning: &Tuning) -> Result<bool, Stop> {
    let due = with_final_check(run_loop, tuning, |final_check| {
        next_looks(final_check, &tuning.rules)
    });
    if due.is_empty() {
        return Ok(false);
    }
    run_loop.change_cells(|cells| {
        for (cell, rounds) in due {
            cells[cell].rounds = rounds;
        }
    })?;
    fill_rounds(run_loop)?;
    Ok(true)
}

/// The cells of the rules that are promising but not proven, each with its rounds at the next look.
fn next_looks(final_check: &FinalCheck, rules: &[Rule]) -> Vec<(usize, u32)> {
    let mut due = Vec::new();
    for (rule, is_proven) in rules.iter().zip(final_check.proven(rules)) {
        if is_proven
            || !final_check
                .gain(rule)
                .is_some_and(|gain| gain.is_promising())
        {
            continue;
        }
        let Some(sides) = final_check.sides_of(rule) else {
            continue;
        };
        if sides.fault().is_some() {
            continue;
        }
        for cell in [sides.default, sides.tuned] {
            if let Some(rounds) = CHECK_ROUNDS
                .into_iter()
                .find(|look| *look > cell.plan.rounds)
            {
                due.push((cell.index, rounds));
            }
        }
    }
    due
}

/// Blames what is wrong in a set of candidates on its own rules, or on all if it has none. A rule that
/// already has a reason keeps it.
fn blame(reasons: &mut Reasons, rules: &[Rule], sides: &Sides, reason: &str) {
    let has_own_rules = rules.iter().any(|rule| sides.has(rule));
    for (rule, slot) in rules.iter().zip(reasons) {
        if !has_own_rules || sides.has(rule) {
            slot.get_or_insert_with(|| reason.to_owned());
        }
    }
}

/// The reasons against rules under which launches went wrong, or which the library ignored.
fn not_in_force(final_check: &FinalCheck, tuning: &Tuning) -> Reasons {
    let mut reasons = vec![None; tuning.rules.len()];
    for sides in &final_check.sides {
        if let Some(fault) = sides.fault() {
            blame(&mut reasons, &tuning.rules, sides, &fault);
        }
    }
    for (rule, slot) in tuning.rules.iter().zip(&mut reasons) {
        if final_check.is_ignored(rule) {
            slot.get_or_insert_with(|| "the library did not follow it".to_owned());
        }
    }
    reasons
}

/// The reasons against rules that are not in force, make some size slower, or show no gain.
fn no_gain(final_check: &FinalCheck, tuning: &Tuning) -> Reasons {
    let rules = &tuning.rules;
    let mut reasons = not_in_force(final_check, tuning);
    for sides in &final_check.sides {
        for slower_size in sides.slower(rules) {
            let reason = format!(
                "the file was slower at {} of {}",
                size(slower_size),
                sides.default.kernel.name
            );
            let covering = rules
                .iter()
                .position(|rule| sides.has(rule) && rule.covers(slower_size));
            match covering {
                Some(index) if !tuning.one_algorithm.contains(&rules[index].baseline) => {
                    reasons[index].get_or_insert(reason);
                }
                _ => blame(&mut reasons, rules, sides, &reason),
            }
        }
    }
    for ((rule, is_proven), slot) in rules
        .iter()
        .zip(final_check.proven(rules))
        .zip(&mut reasons)
    {
        // A rule that an earlier check has proven only needs an estimate that is still a gain.
        let still_gains = tuning.is_proven
            && final_check
                .gain(rule)
                .is_some_and(|gain| gain.ratio.estimate > 1.0);
        if !is_proven && !still_gains {
            slot.get_or_insert_with(|| "fresh launches did not show a gain".to_owned());
        }
    }
    reasons
}
