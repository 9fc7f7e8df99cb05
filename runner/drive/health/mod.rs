//! `mpitrial health`: a sweep over all hosts and pairs, and then the suspects again, until each is named or cleared.
//! Which units a step has follows from the seed and the launches before it, so a resume does those that it lacks.

mod launches;
mod units;

use launches::Launches;

use super::{Driver, RunLoop};
use crate::analysis::health::{FEWEST_PEERS, MOST_RETESTS, Peers, State, surveys, trials};
use crate::execute::Stop;
use crate::model::Step;
use crate::text::units::plural;

pub struct HealthCheck;

impl Driver for HealthCheck {
    fn drive(&self, run_loop: &mut RunLoop) -> Result<(), Stop> {
        let Some(mut launches) = Launches::new(run_loop) else { return Ok(()) };
        let (run, health) = launches.state();
        let peers = Peers::of(run, health);
        let can_run = |test: &usize| run.header.cells[health.tests[*test].cell].skip.is_none();
        let tests = Vec::from_iter((0..health.tests.len()).filter(can_run));
        let sweep = |&test: &usize| {
            let rounds = units::sweep(&health.tests[test], &peers, run.header.seed).into_iter().zip(1..);
            rounds.map(move |(units, round)| (test, Step::Sweep(round), units))
        };
        let sweeps = Vec::from_iter(tests.iter().flat_map(sweep));
        launches.measure(sweeps)?;

        for pass in 1..=MOST_RETESTS {
            let (run, health) = launches.state();
            let peers = Peers::of(run, health);
            let surveys = surveys(run, health, &peers, &trials(run, health), pass - 1);
            let suspects = surveys.iter().flat_map(|survey| survey.suspects.values());
            let open = suspects.filter(|suspect| suspect.state == State::Open).count();
            if open == 0 || health.live().count() < FEWEST_PEERS {
                break;
            }
            let retest = |&test: &usize| {
                let own = Vec::from_iter(surveys.iter().filter(|survey| survey.indicator.test == test));
                (test, Step::Retest(pass), units::retest(health, &peers, &own, run.header.seed, pass))
            };
            let retests = tests.iter().map(retest).collect();
            if pass == 1 {
                launches.run_loop.note(&format!("testing {} again", plural(open, "suspect")));
            }
            launches.measure(retests)?;
        }
        launches.change(|health| health.is_done = true)
    }
}
