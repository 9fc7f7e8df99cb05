//! A job that we have submitted: how its batch system is asked for its state, and told to cancel it.

use std::process::Command;
use std::time::Duration;

use miette::{Report, Result, miette};

use crate::base::process::capture_through_interrupts;
use crate::base::text::units::one_line;

/// How long a command that asks about a job, or cancels one, may take.
const TIME_TO_ANSWER: Duration = Duration::from_secs(30);

/// One submitted job. Each batch system has a type that implements it.
pub trait Job {
    fn id(&self) -> &str;

    /// Asks the batch system for the job's state. An error means that it gave no answer.
    fn state(&self) -> Result<JobState>;

    /// The command that cancels this job, and no other.
    fn cancel_command(&self) -> Command;

    /// Why the job ended, from the records of jobs that the batch system no longer lists.
    fn recorded_cause(&self) -> Option<String> {
        None
    }

    /// Cancels the job.
    fn cancel(&self) -> Result<()> {
        let answer = Answer::to(&mut self.cancel_command())?;
        if answer.succeeded {
            Ok(())
        } else {
            Err(answer.into_error())
        }
    }
}

/// What a batch system says about a job. Each text is in that system's own words.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum JobState {
    /// The job is waiting, running or being cleaned up.
    Active(String),
    /// The job has failed to start, and stays in the queue until somebody removes it.
    Stuck(String),
    Ended(String),
    /// The batch system does not list the job. Some forget a job as soon as it ends.
    Unlisted,
}

/// What a batch system's command printed.
pub(super) struct Answer {
    pub succeeded: bool,
    pub stdout: String,
    pub stderr: String,
    /// The command's name and how it ended, as the start of a sentence.
    ending: String,
}

impl Answer {
    /// Runs a command. Ctrl-C does not end it, since the job is cancelled and followed after that.
    pub fn to(command: &mut Command) -> Result<Answer> {
        let program = command.get_program().display().to_string();
        // Some answers are recognised by their words, which Grid Engine translates.
        command.env("LC_ALL", "C");
        let captured = capture_through_interrupts(command, TIME_TO_ANSWER)
            .map_err(|error| miette!("cannot start {program}: {error}"))?;
        Ok(Answer {
            succeeded: captured.ending.success(),
            stdout: captured.stdout,
            stderr: captured.stderr.unmasked(),
            ending: format!("{program} {}", captured.ending.describe()),
        })
    }

    /// Whether the command printed this text, on either stream.
    pub fn mentions(&self, text: &str) -> bool {
        self.stdout.contains(text) || self.stderr.contains(text)
    }

    /// The last line of standard output that is not blank, if the command succeeded.
    pub fn last_line(&self) -> Option<&str> {
        if !self.succeeded {
            return None;
        }
        let mut lines = self.stdout.lines().map(str::trim);
        lines.rfind(|line| !line.is_empty())
    }

    /// The error for an answer that is of no use.
    pub fn into_error(self) -> Report {
        let mut lines = self.stderr.lines().chain(self.stdout.lines());
        match lines.find(|line| !line.trim().is_empty()) {
            Some(line) => miette!("{}: {}", self.ending, one_line(line.trim())),
            None => miette!("{}", self.ending),
        }
    }
}

/// A state with its reason in parentheses, if there is one.
pub(super) fn with_reason(state: &str, reason: Option<&str>) -> String {
    match reason {
        Some(reason) => format!("{state} ({reason})"),
        None => state.to_owned(),
    }
}

#[cfg(test)]
impl Answer {
    /// The answer of a command that printed `stdout` and succeeded.
    pub fn printed(stdout: &str) -> Answer {
        Answer {
            succeeded: true,
            stdout: stdout.to_owned(),
            stderr: String::new(),
            ending: "it exited with status 0".to_owned(),
        }
    }

    /// The answer of a command that printed `stderr` and failed.
    pub fn failed(stderr: &str) -> Answer {
        Answer {
            succeeded: false,
            stdout: String::new(),
            stderr: stderr.to_owned(),
            ending: "it exited with status 1".to_owned(),
        }
    }
}
