//! The written file against the default. Whenever the file changes, it is checked again in fresh launches.

use super::{fill_rounds, launch_up_to, move_on, races, staged, time_left};
use crate::analysis::{Closing, Dataset, LOOKS, Sides};
use crate::drive::RunLoop;
use crate::execute::{Deploy, Stop};
use crate::model::{ALGORITHM_KEY, Rule, Stage, TUNED, Tuning};
use crate::text::units::{plural, size};

/// For each rule, why it is to be taken out.
type Reasons = Vec<Option<String>>;

/// Writes the rules, and adds the cells of their check. Without any, the tuning is done.
pub fn begin(run_loop: &mut RunLoop, mut tuning: Tuning, deploy: &dyn Deploy) -> Result<(), Stop> {
    if tuning.rules.is_empty() {
        (tuning.settings, tuning.outranks) = Default::default();
    }
    let starts = Vec::from_iter(tuning.rules.iter().map(|rule| (rule.baseline, rule.from)));
    for rule in &mut tuning.rules {
        rule.until = rule
            .until
            .filter(|next| starts.contains(&(rule.baseline, *next)));
    }
    tuning.stage = Stage::Check;
    let variables = deploy.write_rules(&mut tuning)?;
    if tuning.rules.is_empty() {
        return move_on(
            run_loop,
            Tuning {
                stage: Stage::Done,
                ..tuning
            },
            Vec::new(),
        );
    }
    tuning.checks += 1;
    let (dataset, mut added) = (Dataset::of(run_loop.run), Vec::new());
    for race in races(&dataset, &tuning) {
        let (baseline, base) = (
            race.baseline(),
            race.base(&tuning).unwrap_or(race.baseline()),
        );
        let has_rules = tuning
            .rules
            .iter()
            .any(|rule| rule.baseline == baseline.index);
        // Collectives call each other, so a rule for one may change another.
        let is_collective = base.keys.contains_key(ALGORITHM_KEY);
        if has_rules || base.index != baseline.index || (is_collective && !variables.is_empty()) {
            let mut sizes = race.contest.sizes();
            if has_rules && tuning.one_algorithm.contains(&baseline.index) {
                widen(&mut sizes);
            }
            let cell = |planned| {
                staged(
                    run_loop,
                    planned,
                    tuning.check_name(),
                    sizes.clone(),
                    LOOKS[0],
                )
            };
            let mut tuned = cell(base.index);
            if is_collective && !variables.is_empty() {
                tuned.keys.insert(ALGORITHM_KEY.to_owned(), TUNED.into());
                tuned.tuned_by = variables.clone();
            }
            added.extend([cell(baseline.index), tuned]);
        }
    }
    run_loop.note(&format!(
        "checking {} against the default",
        plural(tuning.rules.len(), "rule")
    ));
    move_on(run_loop, tuning, added)
}

/// An algorithm that holds for all sizes is also checked at a small and a large one, if the suite has none.
fn widen(sizes: &mut Vec<u64>) {
    const SMALL: u64 = 64;
    const LARGE: u64 = 64 << 10;
    let (least, most) = (sizes[0], sizes[sizes.len() - 1]);
    if least > SMALL {
        sizes.insert(0, SMALL);
    }
    // A barrier has only the size 0.
    if (1..LARGE).contains(&most) {
        sizes.push(LARGE);
    }
}

pub fn check(run_loop: &mut RunLoop, mut tuning: Tuning, deploy: &dyn Deploy) -> Result<(), Stop> {
    // A resumed run may have moved, or lost the files.
    deploy.write_rules(&mut tuning.clone())?;
    let first = with_closing(run_loop, &tuning, |closing| {
        Vec::from_iter(
            closing
                .sides
                .iter()
                .flat_map(|sides| [(sides.default.index, 1), (sides.tuned.index, 1)]),
        )
    });
    launch_up_to(run_loop, &first)?;
    let (is_ignored, mut reasons) = with_closing(run_loop, &tuning, |closing| {
        (
            tuning.rules.iter().any(|rule| closing.is_ignored(rule)),
            not_in_force(closing, &tuning),
        )
    });
    if is_ignored && !tuning.outranks && deploy.can_outrank() {
        return begin(
            run_loop,
            Tuning {
                outranks: true,
                ..tuning
            },
            deploy,
        );
    }
    if reasons.iter().all(Option::is_none) {
        fill_rounds(run_loop)?;
        // Among more rules, the first look could prove none.
        if !tuning.is_proven && tuning.rules.len() > 15 && time_left(run_loop.run, &tuning) <= 0.0 {
            look_again(run_loop, &tuning)?;
        }
        while !tuning.is_proven
            && time_left(run_loop.run, &tuning) > 0.0
            && look_again(run_loop, &tuning)?
        {}
        reasons = with_closing(run_loop, &tuning, |closing| no_gain(closing, &tuning));
        tuning.is_proven = true;
    }
    if reasons.iter().all(Option::is_none) {
        return move_on(
            run_loop,
            Tuning {
                stage: Stage::Verify,
                ..tuning
            },
            Vec::new(),
        );
    }
    for (rule, reason) in std::mem::take(&mut tuning.rules).into_iter().zip(reasons) {
        match reason {
            Some(reason) => tuning.taken_out.push((rule, reason)),
            None => tuning.rules.push(rule),
        }
    }
    begin(run_loop, tuning, deploy)
}

fn with_closing<T>(run_loop: &RunLoop, tuning: &Tuning, look: impl FnOnce(&Closing) -> T) -> T {
    look(&Closing::of(&Dataset::of(run_loop.run), tuning))
}

/// Takes the contests with an open rule to their next look. False if there are none.
fn look_again(run_loop: &mut RunLoop, tuning: &Tuning) -> Result<bool, Stop> {
    let due = with_closing(run_loop, tuning, |closing| {
        let unproven = tuning
            .rules
            .iter()
            .zip(closing.proven(&tuning.rules))
            .filter(|(_, is_proven)| !is_proven);
        let open =
            unproven.filter(|(rule, _)| closing.gain(rule).is_some_and(|gain| gain.is_promising()));
        let sides = open
            .filter_map(|(rule, _)| closing.sides_of(rule))
            .filter(|sides| sides.fault().is_none());
        let cells = sides.flat_map(|sides| [sides.default, sides.tuned]);
        let next = |rounds: u32| LOOKS.into_iter().find(|look| *look > rounds);
        Vec::from_iter(cells.filter_map(|cell| Some((cell.index, next(cell.plan.rounds)?))))
    });
    if !due.is_empty() {
        run_loop.change_cells(|cells| {
            due.iter()
                .for_each(|&(cell, rounds)| cells[cell].rounds = rounds)
        })?;
        fill_rounds(run_loop)?;
    }
    Ok(!due.is_empty())
}

/// Blames a contest's own rules for what is wrong there, or all rules if it has none.
fn blame(reasons: &mut Reasons, rules: &[Rule], sides: &Sides, reason: &str) {
    let has_none = !rules.iter().any(|rule| sides.has(rule));
    for (_, slot) in rules
        .iter()
        .zip(reasons)
        .filter(|(rule, _)| has_none || sides.has(rule))
    {
        slot.get_or_insert_with(|| reason.to_owned());
    }
}

fn not_in_force(closing: &Closing, tuning: &Tuning) -> Reasons {
    let mut reasons = vec![None; tuning.rules.len()];
    for sides in &closing.sides {
        sides
            .fault()
            .iter()
            .for_each(|fault| blame(&mut reasons, &tuning.rules, sides, fault));
    }
    for (_, slot) in tuning
        .rules
        .iter()
        .zip(&mut reasons)
        .filter(|(rule, _)| closing.is_ignored(rule))
    {
        slot.get_or_insert_with(|| "the library did not follow it".to_owned());
    }
    reasons
}

fn no_gain(closing: &Closing, tuning: &Tuning) -> Reasons {
    let (rules, mut reasons) = (&tuning.rules, not_in_force(closing, tuning));
    for sides in &closing.sides {
        for slower in sides.slower(rules) {
            let reason = format!(
                "the file was slower at {} of {}",
                size(slower),
                sides.default.kernel.name
            );
            match rules
                .iter()
                .position(|rule| sides.has(rule) && rule.covers(slower))
            {
                Some(rule) if !tuning.one_algorithm.contains(&rules[rule].baseline) => {
                    reasons[rule].get_or_insert(reason);
                }
                _ => blame(&mut reasons, rules, sides, &reason),
            }
        }
    }
    for ((rule, is_proven), slot) in rules.iter().zip(closing.proven(rules)).zip(&mut reasons) {
        let still_gains = tuning.is_proven
            && closing
                .gain(rule)
                .is_some_and(|gain| gain.ratio.estimate > 1.0);
        if !is_proven && !still_gains {
            slot.get_or_insert_with(|| "fresh launches did not show a gain".to_owned());
        }
    }
    reasons
}
