//! A job that was submitted to Flux. `flux jobs` tells its state, and `flux cancel` cancels it.

use std::process::Command;

use miette::Result;

use crate::site::batch::job::{Answer, Job, JobState};

/// The job with this id.
pub struct FluxJob(pub String);

impl Job for FluxJob {
    fn id(&self) -> &str {
        &self.0
    }

    fn state(&self) -> Result<JobState> {
        let mut flux = Command::new("flux");
        // The long name of `-n`, which leaves the heading out, differs between versions.
        flux.args(["jobs", "-n", "--format={state} {result}", self.id()]);
        read_state(Answer::to(&mut flux)?)
    }

    fn cancel_command(&self) -> Command {
        let mut flux = Command::new("flux");
        flux.args(["cancel", self.id()]);
        flux
    }
}

fn read_state(answer: Answer) -> Result<JobState> {
    if answer.mentions("JobID") && answer.mentions("unknown") {
        return Ok(JobState::Unlisted);
    }
    let Some(line) = answer.last_line() else {
        return Err(answer.into_error());
    };
    Ok(match line.strip_prefix("INACTIVE") {
        Some(result) => JobState::Ended(result.trim().to_owned()),
        None => JobState::Active(line.to_owned()),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_ended_only_if_flux_says_so() {
        let state = |stdout| read_state(Answer::printed(stdout)).unwrap();
        assert_eq!(state("SCHED \n"), JobState::Active("SCHED".into()));
        assert_eq!(
            state("INACTIVE CANCELED\n"),
            JobState::Ended("CANCELED".into())
        );
        let forgotten = Answer::failed("JobID f2Ab unknown");
        assert_eq!(read_state(forgotten).unwrap(), JobState::Unlisted);
        assert!(read_state(Answer::failed("flux-jobs: ERROR: Connection refused")).is_err());
    }
}
