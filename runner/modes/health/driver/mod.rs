//! The driver of `mpitrial health`. It sweeps over all hosts and pairs, and then retests the
//! suspects until each is named or cleared. Last, it measures again the wide gaps between the best
//! hosts and typical ones.
//!
//! The units of a step follow from the seed and the launches before it, so a resumed run measures
//! just those that it lacks.

mod launches;
mod units;

use std::collections::BTreeSet;

use launches::{Batch, Launches};

use crate::base::text::units::plural;
use crate::engine::drive::shuffled;
use crate::engine::drive::{Driver, RunLoop};
use crate::engine::execute::Stop;
use crate::modes::health::diagnosis::{
    GapState, MAX_CONTRAST_PASSES, MAX_RETESTS, MIN_PEERS, Peers, SuspectState, surveys, trials,
};
use crate::modes::health::{Health, Step};
use crate::store::Run;

/// The driver of a health check. It does nothing in any other run.
pub struct HealthCheck;

impl Driver for HealthCheck {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        let Some(mut launches) = Launches::new(run_loop) else {
            return Ok(());
        };
        let (run, health) = launches.state();
        let tests = runnable_tests(run, health);
        let sweep = sweep_batches(run, health, &tests);
        launches.measure(sweep)?;
        retest_suspects(&mut launches, &tests)?;
        retest_gaps(&mut launches)?;
        launches.change(|health| health.is_done = true)
    }
}

/// The indices of the tests whose cells are not skipped.
fn runnable_tests(run: &Run, health: &Health) -> Vec<usize> {
    (0..health.tests.len())
        .filter(|&test| run.header.cells[health.tests[test].cell].skip.is_none())
        .collect()
}

/// One batch for each round of each test's sweep.
fn sweep_batches(run: &Run, health: &Health, tests: &[usize]) -> Vec<Batch> {
    let peers = Peers::of(run, health);
    let mut batches = Vec::new();
    for &test in tests {
        let rounds = units::sweep(&health.tests[test], &peers, run.header.seed);
        for (round, units) in (1..).zip(rounds) {
            let step = Step::Sweep(round);
            batches.push(Batch { test, step, units });
        }
    }
    batches
}

/// Measures the suspects that have no verdict yet, pass by pass.
fn retest_suspects(launches: &mut Launches, tests: &[usize]) -> Result<(), Stop> {
    for pass in 1..=MAX_RETESTS {
        let (run, health) = launches.state();
        let peers = Peers::of(run, health);
        let surveys = surveys(run, health, &peers, &trials(run, health), pass - 1);
        let open_suspects = surveys
            .iter()
            .flat_map(|survey| survey.suspects.values())
            .filter(|suspect| suspect.state == SuspectState::Open)
            .count();
        if open_suspects == 0 || health.live().count() < MIN_PEERS {
            break;
        }
        let step = Step::Retest(pass);
        let mut batches = Vec::new();
        for &test in tests {
            let of_test: Vec<_> = surveys
                .iter()
                .filter(|survey| survey.indicator.test == test)
                .collect();
            let units = units::retest(health, &peers, &of_test, run.header.seed, pass);
            batches.push(Batch { test, step, units });
        }
        if pass == 1 {
            let note = format!("testing {} again", plural(open_suspects, "suspect"));
            launches.run_loop.note(&note);
        }
        launches.measure(batches)?;
    }
    Ok(())
}

/// Measures the gaps between the best hosts and typical ones that have no verdict yet, pass by pass.
fn retest_gaps(launches: &mut Launches) -> Result<(), Stop> {
    for pass in 1..=MAX_CONTRAST_PASSES {
        let (run, health) = launches.state();
        let batches = contrast_batches(run, health, pass);
        if batches.is_empty() || health.live().count() < MIN_PEERS {
            break;
        }
        if pass == 1 {
            let note = "some hosts seem far better than the typical one; testing that again";
            launches.run_loop.note(note);
        }
        launches.measure(batches)?;
    }
    Ok(())
}

/// For each test with a gap that the earlier passes left open, the hosts or pairs on both sides of
/// the gap.
fn contrast_batches(run: &Run, health: &Health, pass: u32) -> Vec<Batch> {
    let peers = Peers::of(run, health);
    let surveys = surveys(run, health, &peers, &trials(run, health), pass - 1);
    let step = Step::Contrast(pass);
    let mut batches = Vec::new();
    for test in 0..health.tests.len() {
        let mut units = BTreeSet::new();
        for survey in &surveys {
            if survey.indicator.test != test {
                continue;
            }
            for contrast in &survey.contrasts {
                if contrast.state == GapState::Open {
                    units.extend(contrast.units());
                }
            }
        }
        if !units.is_empty() {
            let units = shuffled(Vec::from_iter(units), run.header.seed, pass);
            batches.push(Batch { test, step, units });
        }
    }
    batches
}
