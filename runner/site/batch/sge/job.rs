//! A job that was submitted to Grid Engine. `qstat` lists it until it ends, `qacct` has a record of it
//! some seconds later, and `qdel` cancels it.

use std::process::Command;

use miette::Result;

use crate::base::process::ask;
use crate::site::batch::job::{Answer, Job, JobState};

/// The job with this id.
pub struct GridEngineJob(pub String);

impl GridEngineJob {
    /// Whether the job is in the error state, in which Grid Engine never starts it.
    fn is_in_error_state(&self) -> bool {
        let table = ask(Command::new("qstat").args(["-s", "p"])).unwrap_or_default();
        table.lines().any(|line| {
            let mut words = line.split_whitespace();
            words.next() == Some(self.id()) && words.any(|word| word == "Eqw")
        })
    }
}

impl Job for GridEngineJob {
    fn id(&self) -> &str {
        &self.0
    }

    fn state(&self) -> Result<JobState> {
        let answer = Answer::to(Command::new("qstat").args(["-j", self.id()]))?;
        if answer.mentions("Following jobs do not exist") {
            return Ok(JobState::Unlisted);
        }
        if !answer.succeeded {
            return Err(answer.into_error());
        }
        // The reason alone does not prove the state, since the job may be getting another try.
        if let Some(reason) = last_value(&answer.stdout, "error reason")
            && self.is_in_error_state()
        {
            return Ok(JobState::Stuck(format!("Eqw ({reason})")));
        }
        Ok(JobState::Active("queued or running".to_owned()))
    }

    fn cancel_command(&self) -> Command {
        let mut qdel = Command::new("qdel");
        qdel.arg(self.id());
        qdel
    }

    fn recorded_cause(&self) -> Option<String> {
        let records = ask(Command::new("qacct").args(["-j", self.id()]))?;
        let failed = last_value(&records, "failed")?;
        let status = last_value(&records, "exit_status")?;
        Some(format!("failed {failed}, exit_status {status}"))
    }
}

/// The rest of the last line that starts with `name`, with single spaces between its words.
fn last_value(text: &str, name: &str) -> Option<String> {
    let value = text
        .lines()
        .rev()
        .find_map(|line| line.strip_prefix(name))?;
    Some(Vec::from_iter(value.split_whitespace()).join(" "))
}
