//! A job that was submitted to PBS or Torque. `qstat` tells its state, and `qdel` cancels it.

use std::process::Command;

use miette::Result;

use super::status::{self, Attributes};
use crate::site::batch::job::{Answer, Job, JobState, with_reason};

/// The job with this id.
pub struct PbsJob(pub String);

impl Job for PbsJob {
    fn id(&self) -> &str {
        &self.0
    }

    fn state(&self) -> Result<JobState> {
        let mut answer = Answer::to(Command::new("qstat").args(["-f", self.id()]))?;
        // Only a server that keeps a history says this. To Torque, `-x` would mean XML.
        if answer.mentions("Job has finished") {
            answer = Answer::to(Command::new("qstat").args(["-x", "-f", self.id()]))?;
        }
        read_state(answer)
    }

    fn cancel_command(&self) -> Command {
        let mut qdel = Command::new("qdel");
        qdel.arg(self.id());
        qdel
    }
}

fn read_state(answer: Answer) -> Result<JobState> {
    if answer.mentions("Unknown Job Id") {
        return Ok(JobState::Unlisted);
    }
    let job = status::parse(&answer.stdout).pop().unwrap_or_default();
    let Some(state) = job.get("job_state") else {
        return Err(answer.into_error());
    };
    let comment = job.get("comment").map(String::as_str);
    Ok(match state.as_str() {
        // PBS calls an ended job finished, and Torque calls it completed.
        "F" | "C" => JobState::Ended(with_reason(&describe_ending(&job), comment)),
        "Q" => JobState::Active(with_reason("queued", comment)),
        "H" => JobState::Active(with_reason("held", comment)),
        "R" => JobState::Active("running".to_owned()),
        other => JobState::Active(format!("in the state {other}")),
    })
}

fn describe_ending(job: &Attributes) -> String {
    match job.get("Exit_status").or(job.get("exit_status")) {
        Some(status) => format!("exit status {status}"),
        None => "no exit status".to_owned(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_has_ended_only_if_the_server_says_so() {
        let state =
            |lines: &str| read_state(Answer::printed(&format!("Job Id: 7.a\n{lines}"))).unwrap();
        assert_eq!(
            state("    job_state = R\n"),
            JobState::Active("running".into())
        );
        assert_eq!(
            state("    job_state = F\n    comment = terminated\n    Exit_status = 271\n"),
            JobState::Ended("exit status 271 (terminated)".into())
        );
        assert_eq!(
            state("    job_state = C\n    exit_status = -11\n"),
            JobState::Ended("exit status -11".into())
        );
        let forgotten = Answer::failed("qstat: Unknown Job Id 7.a");
        assert_eq!(read_state(forgotten).unwrap(), JobState::Unlisted);
        assert!(read_state(Answer::failed("qstat: cannot connect to server a")).is_err());
    }
}
