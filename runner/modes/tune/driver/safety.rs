//! No rule may harm a legal MPI program. A candidate is screened as soon as it leads the search, so that
//! the next one can take its place, and the finished file is tested as a whole.

use std::collections::BTreeSet;

use itertools::Itertools;

use super::calls::Reach;
use super::{check, move_on, races, search};
use crate::analysis::Dataset;
use crate::engine::drive::RunLoop;
use crate::engine::execute::{CallsOutcome, Stop, TimedCalls};
use crate::model::{Key, LegalCall, StoredCell};
use crate::modes::tune::Deploy;
use crate::modes::tune::race::Race;
use crate::modes::tune::{Rule, Stage, TUNED, Tuning};

/// The cells between which legal calls are compared. Both are planned ones.
#[derive(Clone, Copy)]
struct CellPair {
    /// The untouched default.
    baseline: usize,
    /// The cell that has the file's settings, and leaves the algorithm to the library.
    with_settings: usize,
}

/// Why a file is not safe.
struct Objection {
    /// The calls to repeat in order to see the harm again.
    calls: Vec<LegalCall>,
    reason: String,
}

/// Tests each candidate that leads at some size, and has not been tested, under a file that has only a
/// rule for it. Returns whether any was rejected.
pub fn screen(
    run_loop: &mut RunLoop,
    tuning: &mut Tuning,
    deploy: &dyn Deploy,
) -> Result<bool, Stop> {
    let mut due = Vec::new();
    let dataset = Dataset::of(run_loop.run());
    for race in races(&dataset, tuning) {
        due.extend(unscreened_leaders(&race, tuning));
    }
    let mut has_rejected = false;
    for (rule, base) in due {
        let mut file = tuning.clone();
        file.rules = vec![rule.clone()];
        // The file outranks the library's other components. Otherwise one of them might take the
        // calls, and the rule would pass without having run.
        file.outranks = deploy.can_outrank();
        let cell = cell_under(run_loop, &mut file, base, deploy)?;
        let algorithm_rules = deploy.algorithm_rules(&file);
        let Some(ranks) = algorithm_rules
            .first()
            .map(|algorithm_rule| algorithm_rule.ranks)
        else {
            continue;
        };
        let reach = Reach {
            ranks,
            algorithm_rules: &algorithm_rules,
            is_global: false,
            assume_uniform_calls: tuning.assume_uniform_calls,
        };
        let calls = reach.direct_calls();
        match find_harm(run_loop, tuning, &cell, rule.baseline, calls)? {
            Some(objection) => {
                reject(run_loop, tuning, rule.candidate, objection.reason);
                has_rejected = true;
            }
            None => {
                tuning.safety.screened.insert(rule.candidate);
            }
        }
        save(run_loop, tuning)?;
    }
    Ok(has_rejected)
}

/// For each leading candidate that has not been screened: a rule for it over all sizes of the race,
/// and the cell that differs from it only in its algorithm.
fn unscreened_leaders(race: &Race, tuning: &Tuning) -> Vec<(Rule, usize)> {
    let sizes = race.candidates.sizes();
    let mut leaders = BTreeSet::from_iter(race.rules(tuning).iter().map(|rule| rule.candidate));
    // The report names the winner at each size, even if it gains too little for a rule.
    for &size in &sizes {
        if let Some(best) = race.candidates.best(size) {
            let winner = best.winner.cell;
            leaders.insert(winner.plan.planned_cell.unwrap_or(winner.index));
        }
    }
    let mut due = Vec::new();
    for candidate in leaders {
        if tuning.safety.screened.contains(&candidate) || !tuning.allows(candidate) {
            continue;
        }
        if let Some(base) = race.without_algorithm(candidate)
            && base != candidate
        {
            let rule = Rule {
                baseline: race.baseline().index,
                candidate,
                from: sizes[0],
                to: sizes[sizes.len() - 1],
                until: None,
            };
            due.push((rule, base));
        }
    }
    due
}

/// Tests the finished file with calls of every collective. If a rule does harm, the rules are chosen anew.
pub fn verify(run_loop: &mut RunLoop, mut tuning: Tuning, deploy: &dyn Deploy) -> Result<(), Stop> {
    run_loop.note("testing the file with legal calls");
    for (ranks, pair) in pairs_by_ranks(run_loop, &tuning) {
        let cell = cell_under(run_loop, &mut tuning, pair.with_settings, deploy)?;
        let mut algorithm_rules = deploy.algorithm_rules(&tuning);
        algorithm_rules.retain(|algorithm_rule| algorithm_rule.ranks == ranks);
        let reach = Reach {
            ranks,
            algorithm_rules: &algorithm_rules,
            is_global: tuning.outranks || pair.with_settings != pair.baseline,
            assume_uniform_calls: tuning.assume_uniform_calls,
        };
        let calls = reach.all_calls();
        if let Some(objection) = find_harm(run_loop, &mut tuning, &cell, pair.baseline, calls)? {
            for culprit in culprits(run_loop, &mut tuning, pair, &objection, deploy)? {
                reject(run_loop, &mut tuning, culprit, objection.reason.clone());
            }
            let tuning = with_new_rules(run_loop, tuning);
            return check::begin(run_loop, tuning, deploy);
        }
    }
    tuning.safety.has_passed = true;
    tuning.stage = Stage::Done;
    move_on(run_loop, tuning, Vec::new())
}

/// One pair for each rank count at which the file changes anything.
fn pairs_by_ranks(run_loop: &RunLoop, tuning: &Tuning) -> Vec<(u32, CellPair)> {
    let dataset = Dataset::of(run_loop.run());
    let mut pairs = Vec::new();
    for race in races(&dataset, tuning) {
        let baseline = race.baseline();
        let base = race.base(tuning).unwrap_or(baseline);
        let ranks = baseline
            .keys
            .get(Key::RANKS)
            .and_then(|ranks| ranks.as_number())
            .unwrap_or(1.0) as u32;
        let has_rules = tuning
            .rules
            .iter()
            .any(|rule| rule.baseline == baseline.index);
        if ranks > 1 && (has_rules || tuning.outranks || base.index != baseline.index) {
            let pair = CellPair {
                baseline: baseline.index,
                with_settings: base.index,
            };
            pairs.push((ranks, pair));
        }
    }
    pairs.into_iter().unique_by(|(ranks, _)| *ranks).collect()
}

/// The candidates to reject: the settings if they do the harm alone, or else the first algorithm that does.
/// If the harm takes several rules, or does not come again, no rule for that rank count is trusted.
fn culprits(
    run_loop: &mut RunLoop,
    tuning: &mut Tuning,
    pair: CellPair,
    objection: &Objection,
    deploy: &dyn Deploy,
) -> Result<Vec<usize>, Stop> {
    if pair.with_settings != pair.baseline {
        let cell = run_loop.cell_like(pair.with_settings);
        if make_calls(run_loop, tuning, &cell, &objection.calls)? != CallsOutcome::AllRight {
            return Ok(vec![pair.with_settings]);
        }
    }
    let cells = &run_loop.run().header.cells;
    let ranks = cells[pair.baseline].keys.get(Key::RANKS);
    let candidates = tuning
        .rules
        .iter()
        .map(|rule| rule.candidate)
        .unique()
        .collect_vec();
    let mut suspects = candidates.clone();
    suspects.retain(|&cell| cells[cell].keys.get(Key::RANKS) == ranks);
    if suspects.is_empty() {
        suspects = candidates;
    }
    for &suspect in &suspects {
        let mut file = tuning.clone();
        file.rules.retain(|rule| rule.candidate == suspect);
        let cell = cell_under(run_loop, &mut file, pair.with_settings, deploy)?;
        if make_calls(run_loop, tuning, &cell, &objection.calls)? != CallsOutcome::AllRight {
            return Ok(vec![suspect]);
        }
    }
    Ok(suspects)
}

/// Chooses the best settings and rules that are left, except rules that a check has taken out.
fn with_new_rules(run_loop: &RunLoop, mut tuning: Tuning) -> Tuning {
    search::choose_settings(run_loop.run(), &mut tuning);
    let old_rules = tuning.rules.clone();
    let mut tuning = search::with_rules(run_loop.run(), tuning);
    let taken_out = &tuning.taken_out;
    tuning
        .rules
        .retain(|rule| !taken_out.iter().any(|(taken, _)| is_same_rule(taken, rule)));
    let is_old = |rule: &Rule| old_rules.iter().any(|old| is_same_rule(old, rule));
    if !tuning.rules.iter().all(is_old) {
        tuning.is_proven = false;
    }
    tuning
}

/// Whether two rules choose the same candidate for the same measured sizes.
fn is_same_rule(one: &Rule, other: &Rule) -> bool {
    one.candidate == other.candidate && one.from == other.from && one.to == other.to
}

/// Writes a file's rules, and returns a cell that runs under them.
fn cell_under(
    run_loop: &RunLoop,
    file: &mut Tuning,
    base: usize,
    deploy: &dyn Deploy,
) -> Result<StoredCell, Stop> {
    let mut cell = run_loop.cell_like(base);
    cell.tuned_by = deploy.write_rules(file)?;
    if !cell.tuned_by.is_empty() {
        cell.keys.set(Key::Algorithm, TUNED);
    }
    Ok(cell)
}

/// Finds the first call that goes wrong in `cell` but not under the untouched default. A call that
/// the default gets wrong too is passed over, and the calls after it are still made.
fn find_harm(
    run_loop: &mut RunLoop,
    tuning: &mut Tuning,
    cell: &StoredCell,
    baseline: usize,
    calls: Vec<LegalCall>,
) -> Result<Option<Objection>, Stop> {
    let mut remaining = &calls[..];
    while !remaining.is_empty() {
        let (index, harm) = match make_calls(run_loop, tuning, cell, remaining)? {
            CallsOutcome::AllRight => break,
            CallsOutcome::Failed { index, harm } => (index, harm),
            CallsOutcome::NotMade(cause) => {
                let reason = format!("it could not be tested with legal calls: {cause}");
                return Ok(Some(Objection {
                    calls: remaining[..1].to_vec(),
                    reason,
                }));
            }
        };
        let (made, rest) = remaining.split_at(index + 1);
        remaining = rest;
        let call = made[index];
        // The kind of failure is not compared: one bug that damages memory can show as any of them.
        let is_known = tuning
            .safety
            .default_faults
            .iter()
            .any(|(known, _)| *known == call);
        if is_known || default_fails(run_loop, tuning, baseline, &[call])? {
            continue;
        }
        let reason = format!("{call} {harm}");
        if index == 0 || make_calls(run_loop, tuning, cell, &[call])? != CallsOutcome::AllRight {
            return Ok(Some(Objection {
                calls: vec![call],
                reason,
            }));
        }
        // The call fails only after the earlier ones, so the default must go through those too.
        if !default_fails(run_loop, tuning, baseline, made)? {
            return Ok(Some(Objection {
                calls: made.to_vec(),
                reason,
            }));
        }
    }
    Ok(None)
}

/// Whether one of `calls` goes wrong under the untouched default. That call is remembered.
fn default_fails(
    run_loop: &mut RunLoop,
    tuning: &mut Tuning,
    baseline: usize,
    calls: &[LegalCall],
) -> Result<bool, Stop> {
    let default = run_loop.cell_like(baseline);
    let outcome = make_calls(run_loop, tuning, &default, calls)?;
    let CallsOutcome::Failed { index, harm } = outcome else {
        return Ok(false);
    };
    let fault = (calls[index], harm);
    if !tuning.safety.default_faults.contains(&fault) {
        tuning.safety.default_faults.push(fault);
    }
    Ok(true)
}

/// Makes `calls` under a cell's settings, and charges the time to the tuning's budget.
fn make_calls(
    run_loop: &mut RunLoop,
    tuning: &mut Tuning,
    cell: &StoredCell,
    calls: &[LegalCall],
) -> Result<CallsOutcome, Stop> {
    let TimedCalls { outcome, seconds } = run_loop.make_legal_calls(cell, calls)?;
    tuning.safety.seconds += seconds;
    Ok(outcome)
}

/// Bars a candidate from all rules, and tells the user why.
fn reject(run_loop: &mut RunLoop, tuning: &mut Tuning, candidate: usize, reason: String) {
    let dataset = Dataset::of(run_loop.run());
    let mut keys = vec![Key::Kernel.to_string()];
    keys.extend_from_slice(&tuning.axes);
    let name = dataset.cells[candidate].describe(&keys);
    run_loop.note(&format!("{name} gets no rule: {reason}"));
    tuning.safety.rejected.insert(candidate, reason);
}

/// Stores what has been found, so that a resumed run does not test it again.
fn save(run_loop: &mut RunLoop, tuning: &Tuning) -> Result<(), Stop> {
    tuning.put_into(run_loop.run_mut());
    run_loop.store_header()
}
