//! The exact command that launches a cell, in a form that can be run or shown to the user.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::base::text::secrets::shell_word;

/// A launcher's program, with its arguments and the changes to its environment.
#[derive(Debug, Clone)]
pub struct Invocation {
    /// Variables in the runner's own environment that the launcher must not see.
    pub unset: Vec<&'static str>,
    pub env: Vec<Assignment>,
    pub program: PathBuf,
    pub args: Vec<String>,
}

/// The flags without their dashes, the variables and the MCA parameters that set one thing.
pub type Synonyms = &'static [&'static str];

/// An environment variable with its value.
#[derive(Debug, Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    /// Whether the value must never be shown.
    pub secret: bool,
}

impl Assignment {
    /// The assignment as a POSIX shell takes it. A secret is left to the shell's own environment.
    fn shell(&self) -> String {
        let name = &self.name;
        if self.secret {
            format!("{name}=\"${name}\"")
        } else {
            format!("{name}={}", shell_word(&self.value))
        }
    }
}

impl Invocation {
    /// A command without arguments or variables.
    pub fn new(program: &Path) -> Invocation {
        Invocation {
            unset: Vec::new(),
            env: Vec::new(),
            program: program.to_owned(),
            args: Vec::new(),
        }
    }

    /// Appends arguments.
    pub fn args<S: Into<String>>(&mut self, args: impl IntoIterator<Item = S>) -> &mut Invocation {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    /// Sets a variable whose value is no secret.
    pub fn set(&mut self, name: &str, value: &str) -> &mut Invocation {
        self.assign(Assignment {
            name: name.to_owned(),
            value: value.to_owned(),
            secret: false,
        });
        self
    }

    /// Sets a variable. One that is set already keeps its place and takes the new value.
    pub fn assign(&mut self, assignment: Assignment) {
        let known = self
            .env
            .iter_mut()
            .find(|known| known.name == assignment.name);
        match known {
            Some(known) => *known = assignment,
            None => self.env.push(assignment),
        }
    }

    /// Drops each option, with its values, that the user's `args` or `variables` also give in any
    /// spelling. Launchers refuse some options twice, and let a flag win over a variable.
    pub fn give_way(&mut self, synonyms: &[Synonyms], args: &[&str], variables: &[Assignment]) {
        for spellings in synonyms {
            let is_given_by_user = args.iter().any(|arg| is_option_among(arg, spellings))
                || variables
                    .iter()
                    .any(|set| is_name_among(&set.name, spellings));
            if !is_given_by_user {
                continue;
            }
            // The words after a flag are its values, and share its fate.
            let mut is_dropped = false;
            self.args.retain(|arg| {
                if arg.starts_with('-') {
                    is_dropped = is_option_among(arg, spellings);
                }
                !is_dropped
            });
            self.env.retain(|set| !is_name_among(&set.name, spellings));
        }
    }

    /// Whether the command, or the runner's own environment, sets the MCA parameter of this variable.
    pub fn mentions(&self, variable: &str) -> bool {
        let parameter = variable
            .split_once("_MCA_")
            .map_or(variable, |(_, parameter)| parameter);
        self.env.iter().any(|set| set.name == variable)
            || self.args.iter().any(|arg| arg == parameter)
            || std::env::var_os(variable).is_some()
    }

    /// The command, ready to be started.
    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        for name in &self.unset {
            command.env_remove(name);
        }
        command
            .args(&self.args)
            .envs(self.env.iter().map(|set| (&set.name, &set.value)));
        command
    }

    /// The command line as a POSIX shell takes it. A secret is left to the shell's own environment.
    pub fn shell(&self) -> String {
        let mut words = Vec::new();
        if !self.unset.is_empty() {
            words.push("env".to_owned());
        }
        words.extend(self.unset.iter().map(|name| format!("-u {name}")));
        words.extend(self.env.iter().map(Assignment::shell));
        words.push(shell_word(&self.program.to_string_lossy()));
        words.extend(self.args.iter().map(|arg| shell_word(arg)));
        words.join(" ")
    }
}

/// Whether a name is one of the spellings, without a prefix such as `OMPI_MCA_`.
fn is_name_among(name: &str, spellings: Synonyms) -> bool {
    let parameter = name.rsplit("_MCA_").next().unwrap_or(name);
    spellings.contains(&parameter)
}

/// Whether an argument is a flag or an MCA parameter with one of the spellings.
pub fn is_option_among(arg: &str, spellings: Synonyms) -> bool {
    let is_flag = arg.starts_with('-');
    // A parameter is a word of its own, after `--mca`.
    let may_be_parameter = arg.contains('_');
    let without_dashes = arg.trim_start_matches('-');
    let name = without_dashes.split('=').next().unwrap_or_default();
    (is_flag || may_be_parameter) && is_name_among(name, spellings)
}
