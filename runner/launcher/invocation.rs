//! The exact command that launches a cell.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::text::secrets::shell_word;

#[derive(Debug, Clone)]
pub struct Invocation {
    /// Variables of the runner's own that the launcher must not see.
    pub unset: Vec<&'static str>,
    pub env: Vec<Assignment>,
    pub program: PathBuf,
    pub args: Vec<String>,
}

/// The flags without their dashes, the variables and the MCA parameters that set one thing.
pub type Synonyms = &'static [&'static str];

#[derive(Debug, Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    pub secret: bool,
}

impl Invocation {
    pub fn new(program: &Path) -> Invocation {
        Invocation {
            unset: Vec::new(),
            env: Vec::new(),
            program: program.to_owned(),
            args: Vec::new(),
        }
    }

    pub fn args<S: Into<String>>(&mut self, args: impl IntoIterator<Item = S>) -> &mut Invocation {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Invocation {
        self.assign(Assignment {
            name: name.to_owned(),
            value: value.to_owned(),
            secret: false,
        });
        self
    }

    pub fn assign(&mut self, assignment: Assignment) {
        match self
            .env
            .iter_mut()
            .find(|known| known.name == assignment.name)
        {
            Some(known) => *known = assignment,
            None => self.env.push(assignment),
        }
    }

    /// Drops each of its options, with its values, of which the user has given any spelling. Launchers
    /// refuse some options twice, and let a flag win over a variable.
    pub fn give_way(&mut self, synonyms: &[Synonyms], args: &[&str], variables: &[Assignment]) {
        let name = |arg: &str| {
            arg.trim_start_matches('-')
                .split('=')
                .next()
                .unwrap_or_default()
                .to_owned()
        };
        for spellings in synonyms {
            let is_meant =
                |name: &str| spellings.contains(&name.rsplit("_MCA_").next().unwrap_or(name));
            // A parameter is a word of its own, after `--mca`.
            let is_option =
                |arg: &str| (arg.starts_with('-') || arg.contains('_')) && is_meant(&name(arg));
            if !args.iter().any(|arg| is_option(arg))
                && !variables.iter().any(|set| is_meant(&set.name))
            {
                continue;
            }
            let mut is_dropped = false;
            self.args.retain(|arg| {
                if arg.starts_with('-') {
                    is_dropped = is_option(arg);
                }
                !is_dropped
            });
            self.env.retain(|set| !is_meant(&set.name));
        }
    }

    /// Whether it, or the runner's own environment, has a say on an MCA parameter.
    pub fn mentions(&self, variable: &str) -> bool {
        let parameter = variable
            .split_once("_MCA_")
            .map_or(variable, |(_, parameter)| parameter);
        self.env.iter().any(|set| set.name == variable)
            || self.args.iter().any(|arg| arg == parameter)
            || std::env::var_os(variable).is_some()
    }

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

    /// As a POSIX shell takes it. A secret is left to the shell's own environment.
    pub fn shell(&self) -> String {
        let env = self.env.iter().map(
            |Assignment {
                 name,
                 value,
                 secret,
             }| {
                if *secret {
                    format!("{name}=\"${name}\"")
                } else {
                    format!("{name}={}", shell_word(value))
                }
            },
        );
        let words = [self.program.to_string_lossy().as_ref()]
            .into_iter()
            .chain(self.args.iter().map(String::as_str))
            .map(shell_word)
            .collect::<Vec<_>>();
        let unset = self.unset.iter().map(|name| format!("-u {name}"));
        let prefix = self
            .unset
            .first()
            .map(|_| "env".to_owned())
            .into_iter()
            .chain(unset);
        prefix.chain(env).chain(words).collect::<Vec<_>>().join(" ")
    }
}
