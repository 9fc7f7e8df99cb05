//! Runs commands and loads modules in one bash, by way of `shell.sh`, and reads what that reports.

use std::collections::BTreeMap;
use std::io;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use regex::Regex;

use crate::base::process::{Ending, Log, Stream, Supervised, capture};
use crate::base::text::secrets;
use crate::site::kit::environment::Environment;

const SCRIPT: &str = include_str!("shell.sh");

/// How many bytes the commands may print. [`Ending::Flooded`] names this amount.
const MAX_OUTPUT: usize = 16 << 20;

/// How many lines of the output an error shows.
const SHOWN_LINES: usize = 20;

/// The start of a message of bash about a command. Its number counts the lines of [`SCRIPT`], and
/// would mislead.
static BASH_PLACE: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"(?m)^bash: (eval: )?(line \d+: )?").expect("a valid pattern"));

/// What the shell reported and printed.
pub(super) struct Transcript {
    ending: Ending,
    /// The items of each section. Of several sections with one name, this has the last.
    sections: BTreeMap<String, Vec<String>>,
    output: Log,
}

impl Transcript {
    /// Runs `commands` and then loads `modules`. `bash` has the folder and variables to start with.
    pub fn record(
        mut bash: Command,
        commands: &[&str],
        modules: &[String],
        timeout: Duration,
    ) -> io::Result<Transcript> {
        bash.args(["-c", SCRIPT, "bash", &commands.len().to_string()]);
        bash.args(commands).args(modules);
        let mut report = Vec::new();
        let mut output = Log::default();
        let mut printed = 0;
        let mut ending = Supervised::piped(&mut bash, timeout)?.wait(|stream, line| {
            if stream == Stream::Out {
                report.extend(line);
                return None;
            }
            output.push(line);
            printed += line.len();
            (printed > MAX_OUTPUT).then_some(Duration::ZERO)
        })?;
        if printed > MAX_OUTPUT {
            ending = Ending::Flooded;
        }
        let transcript = Transcript {
            ending,
            sections: sections_of(&String::from_utf8_lossy(&report)),
            output,
        };
        transcript.learn_secrets();
        Ok(transcript)
    }

    /// Learns the secrets that any stage has set, or that `set -x` has printed.
    fn learn_secrets(&self) {
        for stage in ["end", "set-up", "last"] {
            for (name, value) in self.environment(stage).changes() {
                if secrets::looks_secret(name) {
                    secrets::learn_unless_trivial(name, value);
                }
            }
        }
        secrets::learn_typed(&self.output.unmasked());
    }

    fn first_item(&self, section: &str) -> Option<&str> {
        Some(self.sections.get(section)?.first()?)
    }

    /// The whole environment at a stage: `start`, `set-up`, `unloaded` or `end`.
    pub fn environment(&self, stage: &str) -> Environment {
        let mut environment = Environment::default();
        for entry in self.sections.get(stage).into_iter().flatten() {
            if let Some((name, value)) = entry.split_once('=') {
                environment.set(name, value);
            }
        }
        environment
    }

    /// Whether all commands have succeeded, and all modules are loaded.
    pub fn is_complete(&self) -> bool {
        self.ending.success()
            && self.sections.contains_key("complete")
            && !self.sections.contains_key("failed")
    }

    /// The index of the command at which the shell stopped, if it stopped at one.
    pub fn failed_command(&self) -> Option<usize> {
        if self.sections.contains_key("set-up") && !self.sections.contains_key("failed") {
            return None;
        }
        self.first_item("command")?.parse().ok()
    }

    /// Whether the shell ended by itself without a failed command, as after `exit` or `exec`.
    pub fn has_quit(&self) -> bool {
        let has_exited = matches!(self.ending, Ending::Exited(status) if status.code().is_some());
        has_exited && !self.sections.contains_key("failed")
    }

    /// What the last command did, to follow its name in a sentence.
    pub fn describe_ending(&self) -> String {
        match self.first_item("failed") {
            Some(status) => format!("failed with status {status}"),
            None => self.ending.describe(),
        }
    }

    /// Whether the commands have changed a limit of the shell, as `ulimit` does.
    pub fn has_changed_limits(&self) -> bool {
        self.sections.contains_key("limits")
    }

    /// Whether an `export` has named this variable.
    pub fn has_exported(&self, name: &str) -> bool {
        let exports = self.first_item("exports").unwrap_or_default();
        exports
            .split_whitespace()
            .any(|word| word.split('=').next() == Some(name))
    }

    /// The last lines that were printed, with secrets masked.
    pub fn printed(&self) -> String {
        let tail = self.output.tail(SHOWN_LINES);
        BASH_PLACE.replace_all(tail.trim(), "").into_owned()
    }
}

/// Splits the script's report into its sections.
fn sections_of(report: &str) -> BTreeMap<String, Vec<String>> {
    let mut sections = BTreeMap::new();
    let mut current = &mut Vec::new();
    for item in report.split('\0') {
        if let Some(name) = item.strip_prefix('=') {
            current = sections.entry(name.to_owned()).or_default();
            current.clear();
        } else {
            current.push(item.to_owned());
        }
    }
    sections
}

/// Whether a text ends where a command ends, and not within a quote, a loop or a here-document.
pub(super) fn is_whole_command(text: &str, timeout: Duration) -> bool {
    let mut bash = Command::new("bash");
    // Bash warns of an open here-document, but also of a locale that is not installed.
    bash.args(["-n", "-c", text]).env("LC_ALL", "C");
    bash.env_remove("BASH_ENV");
    !text.trim_end().ends_with('\\')
        && capture(&mut bash, timeout)
            .is_ok_and(|answer| answer.ending.success() && answer.stderr.unmasked().is_empty())
}
