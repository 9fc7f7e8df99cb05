//! Asks a tool a question whose failure the user is to be told of.

use std::process::Command;
use std::time::Duration;

use super::{Ending, capture};

/// Why a tool gave no answer.
#[derive(Debug, thiserror::Error)]
#[error("`{question}` {fault}")]
pub struct Unanswered {
    question: String,
    fault: String,
    pub timed_out: bool,
}

impl Unanswered {
    /// Whether the tool's last words contain this text.
    pub fn mentions(&self, text: &str) -> bool {
        self.fault.contains(text)
    }

    /// Gives the question another name in the message, as when a shell asked it.
    pub fn named(self, question: String) -> Unanswered {
        Unanswered { question, ..self }
    }
}

/// Like [`super::ask`], but the error names the command and says how it failed.
pub fn answer_of(command: &mut Command, timeout: Duration) -> Result<String, Unanswered> {
    let mut question = command.get_program().display().to_string();
    for arg in command.get_args() {
        question += &format!(" {}", arg.display());
    }
    let answer = capture(command, timeout).map_err(|error| Unanswered {
        question: question.clone(),
        fault: format!("cannot be started: {error}"),
        timed_out: false,
    })?;
    if answer.ending.success() {
        return Ok(answer.stdout);
    }
    let mut fault = answer.ending.describe();
    let last_words = answer.stderr.tail(1);
    if !last_words.trim().is_empty() {
        fault += &format!(": {}", last_words.trim());
    }
    Err(Unanswered {
        question,
        fault,
        timed_out: answer.ending == Ending::TimedOut,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tool_that_hangs_is_ended_and_named() {
        let mut sleep = Command::new("sleep");
        let fault = answer_of(sleep.arg("600"), Duration::from_millis(50)).unwrap_err();
        assert!(fault.timed_out);
        assert_eq!(fault.to_string(), "`sleep 600` did not end in time");
    }
}
