//! `mpitrial health`: a sweep over all hosts and pairs, and then the suspects again, until each is named or cleared.
//! Last, wide gaps between the best hosts and typical ones are measured again.
//! Which units a step has follows from the seed and the launches before it, so a resume does those that it lacks.

mod launches;
mod units;

use std::collections::BTreeSet;

use launches::Launches;

use super::rounds::shuffled;
use super::{Driver, RunLoop};
use crate::analysis::health::{
    FEWEST_PEERS, GapState, MAX_CONTRAST_PASSES, MOST_RETESTS, Peers, State, surveys, trials,
};
use crate::execute::Stop;
use crate::model::{Health, Step, Unit};
use crate::store::Run;
use crate::text::units::plural;

pub struct HealthCheck;

impl Driver for HealthCheck {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        let Some(mut launches) = Launches::new(run_loop) else {
            return Ok(());
        };
        let (run, health) = launches.state();
        let peers = Peers::of(run, health);
        let can_run = |test: &usize| run.header.cells[health.tests[*test].cell].skip.is_none();
        let tests = Vec::from_iter((0..health.tests.len()).filter(can_run));
        let sweep = |&test: &usize| {
            let rounds = units::sweep(&health.tests[test], &peers, run.header.seed)
                .into_iter()
                .zip(1..);
            rounds.map(move |(units, round)| (test, Step::Sweep(round), units))
        };
        let sweeps = Vec::from_iter(tests.iter().flat_map(sweep));
        launches.measure(sweeps)?;

        for pass in 1..=MOST_RETESTS {
            let (run, health) = launches.state();
            let peers = Peers::of(run, health);
            let surveys = surveys(run, health, &peers, &trials(run, health), pass - 1);
            let suspects = surveys.iter().flat_map(|survey| survey.suspects.values());
            let open = suspects
                .filter(|suspect| suspect.state == State::Open)
                .count();
            if open == 0 || health.live().count() < FEWEST_PEERS {
                break;
            }
            let retest = |&test: &usize| {
                let own = Vec::from_iter(
                    surveys
                        .iter()
                        .filter(|survey| survey.indicator.test == test),
                );
                (
                    test,
                    Step::Retest(pass),
                    units::retest(health, &peers, &own, run.header.seed, pass),
                )
            };
            let retests = tests.iter().map(retest).collect();
            if pass == 1 {
                launches
                    .run_loop
                    .note(&format!("testing {} again", plural(open, "suspect")));
            }
            launches.measure(retests)?;
        }
        for pass in 1..=MAX_CONTRAST_PASSES {
            let (run, health) = launches.state();
            let steps = contrast_steps(run, health, pass);
            if steps.is_empty() || health.live().count() < FEWEST_PEERS {
                break;
            }
            if pass == 1 {
                launches
                    .run_loop
                    .note("some hosts seem far better than the typical one; testing that again");
            }
            launches.measure(steps)?;
        }
        launches.change(|health| health.is_done = true)
    }
}

/// For each test that has a gap which the earlier passes left open, the hosts or pairs on both sides of it.
fn contrast_steps(run: &Run, health: &Health, pass: u32) -> Vec<(usize, Step, Vec<Unit>)> {
    let surveys = surveys(
        run,
        health,
        &Peers::of(run, health),
        &trials(run, health),
        pass - 1,
    );
    let mut steps = Vec::new();
    for test in 0..health.tests.len() {
        let mut units = BTreeSet::new();
        for survey in surveys
            .iter()
            .filter(|survey| survey.indicator.test == test)
        {
            for contrast in survey
                .contrasts
                .iter()
                .filter(|contrast| contrast.state == GapState::Open)
            {
                units.extend(contrast.units());
            }
        }
        if !units.is_empty() {
            steps.push((
                test,
                Step::Contrast(pass),
                shuffled(Vec::from_iter(units), run.header.seed, pass),
            ));
        }
    }
    steps
}
