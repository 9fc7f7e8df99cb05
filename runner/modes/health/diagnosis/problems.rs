//! Finds what went wrong with a health run itself: missing measurements, failed launches and wide scatter.

use itertools::Itertools;

use super::peers::MIN_PEERS;
use super::readings::Trial;
use super::{Condition, Diagnosis};
use crate::analysis::{grouped, why_failed};
use crate::base::text::units::{percent, plural};
use crate::model::{Exit, Fault, Launch, NoResult};
use crate::store::Run;

impl Diagnosis<'_> {
    /// Makes the hosts undecided that a test did not measure. A test of single hosts that was skipped on all of them
    /// is only noted as a problem.
    pub(super) fn find_missing_measurements(&mut self, run: &Run, trials: &[Trial], test: usize) {
        let Some(survey) = self
            .surveys
            .iter()
            .find(|survey| survey.indicator.test == test)
        else {
            return;
        };
        let planned = &self.health.tests[test];
        if planned.is_between_hosts && self.health.live().count() < 2 {
            return;
        }
        let name = &survey.indicator.name;
        let planned_skip = run.header.cells[planned.cell].skip.as_deref();
        let skipped = planned_skip.or_else(|| launches_of(trials, test).find_map(why_skipped));
        if let Some(reason) = skipped
            && survey.sweep.is_empty()
            && !planned.is_between_hosts
        {
            let exit = if run.header.strict {
                Exit::Undecided
            } else {
                Exit::Ok
            };
            let text = format!("{name} was not tested: {reason}");
            self.problems.push((exit, text));
            return;
        }

        let mut is_measured = vec![false; self.hosts.len()];
        for host in survey.sweep.iter().flat_map(|reading| reading.ends) {
            is_measured[host] = true;
        }
        let reason = skipped
            .or_else(|| launches_of(trials, test).find_map(why_failed))
            .unwrap_or("no launch ran as specified");
        let cause = format!("{name} was not measured: {reason}");
        for host in self.health.live() {
            if !is_measured[host] {
                self.hosts[host].add(Condition::Undecided, &cause, None);
            }
        }
    }

    /// Notes the problems for which no host or link is to blame.
    pub(super) fn find_problems(&mut self, trials: &[Trial]) {
        self.note_contradictions(trials);
        self.note_unexplained_failures(trials);
        self.note_scatter();
    }

    fn note_contradictions(&mut self, trials: &[Trial]) {
        let checks = trials.iter().flat_map(Trial::contradictions);
        for check in checks.unique_by(|check| &check.label) {
            let text = format!(
                "a launch did not run as specified: {}: {}",
                check.label, check.detail
            );
            self.problems.push((Exit::CellFailed, text));
        }
    }

    fn note_unexplained_failures(&mut self, trials: &[Trial]) {
        let unexplained = trials
            .iter()
            .filter(|trial| self.is_unexplained_failure(trial));
        for failed in grouped(unexplained, |trial| has_wrong_data(trial)) {
            let is_within_one_step = failed
                .iter()
                .map(|trial| (trial.test, trial.step))
                .all_equal();
            let exit = if has_wrong_data(failed[0]) {
                Exit::CellFailed
            } else if is_within_one_step {
                Exit::Ok
            } else {
                Exit::Undecided
            };
            let count = plural(failed.len(), "launch");
            let reason = why_failed(failed[0].launch).unwrap_or_default();
            let text = format!("{count} failed, and no host or link was found to blame: {reason}");
            self.problems.push((exit, text));
        }
    }

    /// Whether a launch failed although it used no host or link that is known to be dead.
    fn is_unexplained_failure(&self, trial: &Trial) -> bool {
        if matches!(trial.launch.fault, None | Some(Fault::Machine)) {
            return false;
        }
        let units = trial.units();
        if !units.into_iter().all(|unit| self.health.can_launch(unit)) {
            return false;
        }
        let spans_dead_link = self
            .health
            .dead_links
            .iter()
            .any(|(link, _)| link.iter().all(|host| trial.hosts.contains(host)));
        !spans_dead_link
    }

    /// Notes each indicator that scatters by more than half of its margin.
    fn note_scatter(&mut self) {
        if self.health.live().count() < MIN_PEERS {
            return;
        }
        for survey in &self.surveys {
            if 2.0 * survey.noise > survey.indicator.margin {
                let name = &survey.indicator.name;
                let scatter = percent(survey.noise.exp_m1());
                let text = format!(
                    "{name} scatters by {scatter} among like hosts, which may hide a loss of a few times that"
                );
                self.problems.push((Exit::Ok, text));
            }
        }
    }
}

fn launches_of<'a>(trials: &[Trial<'a>], test: usize) -> impl Iterator<Item = &'a Launch> {
    trials
        .iter()
        .filter(move |trial| trial.test == test)
        .map(|trial| trial.launch)
}

/// The reason why a launch, or else one of its sizes, was skipped.
fn why_skipped(launch: &Launch) -> Option<&str> {
    let of_sizes = launch
        .sizes
        .iter()
        .filter_map(|size| size.no_result.as_ref());
    for no_result in launch.no_result.iter().chain(of_sizes) {
        if let NoResult::Skipped(reason) = no_result {
            return Some(reason);
        }
    }
    None
}

fn has_wrong_data(trial: &Trial) -> bool {
    trial.launch.fault == Some(Fault::WrongData)
}
