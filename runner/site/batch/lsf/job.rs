//! A job that was submitted to LSF. `bjobs` tells its state, and `bkill` cancels it.

use std::process::Command;

use miette::Result;

use crate::site::batch::job::{Answer, Job, JobState, with_reason};

/// The job with this id.
pub struct LsfJob(pub String);

impl Job for LsfJob {
    fn id(&self) -> &str {
        &self.0
    }

    fn state(&self) -> Result<JobState> {
        let mut bjobs = Command::new("bjobs");
        bjobs.args(["-noheader", "-o", "stat exit_reason", self.id()]);
        read_state(Answer::to(&mut bjobs)?)
    }

    fn cancel_command(&self) -> Command {
        let mut bkill = Command::new("bkill");
        bkill.arg(self.id());
        bkill
    }
}

fn read_state(answer: Answer) -> Result<JobState> {
    if answer.mentions("is not found") {
        return Ok(JobState::Unlisted);
    }
    let Some(line) = answer.last_line() else {
        return Err(answer.into_error());
    };
    // A field that has no value is a dash.
    let (state, reason) = line.split_once(' ').unwrap_or((line, "-"));
    let reason = reason.trim();
    let text = with_reason(state, (reason != "-").then_some(reason));
    // `UNKWN` is no end: it means that LSF has lost touch with the job's host for now.
    if matches!(state, "DONE" | "EXIT" | "ZOMBI") {
        Ok(JobState::Ended(text))
    } else {
        Ok(JobState::Active(text))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_ended_only_if_lsf_says_so() {
        let state = |stdout| read_state(Answer::printed(stdout)).unwrap();
        assert_eq!(state("UNKWN -\n"), JobState::Active("UNKWN".into()));
        assert_eq!(
            state("EXIT TERM_OWNER: job killed by owner\n"),
            JobState::Ended("EXIT (TERM_OWNER: job killed by owner)".into())
        );
        let forgotten = Answer::failed("Job <7> is not found");
        assert_eq!(read_state(forgotten).unwrap(), JobState::Unlisted);
        assert!(read_state(Answer::failed("LSF is down. Please wait ...")).is_err());
    }
}
