//! The exact command that launches a cell.

use std::path::{Path, PathBuf};
use std::process::Command;

use crate::text::escape::quote;

#[derive(Debug, Clone)]
pub struct Invocation {
    pub env: Vec<Assignment>,
    pub program: PathBuf,
    pub args: Vec<String>,
}

#[derive(Debug, Clone)]
pub struct Assignment {
    pub name: String,
    pub value: String,
    pub secret: bool,
}

impl Invocation {
    pub fn new(program: &Path) -> Invocation {
        Invocation { env: Vec::new(), program: program.to_owned(), args: Vec::new() }
    }

    pub fn args<S: Into<String>>(&mut self, args: impl IntoIterator<Item = S>) -> &mut Invocation {
        self.args.extend(args.into_iter().map(Into::into));
        self
    }

    pub fn set(&mut self, name: &str, value: &str) -> &mut Invocation {
        self.assign(Assignment { name: name.to_owned(), value: value.to_owned(), secret: false });
        self
    }

    pub fn assign(&mut self, assignment: Assignment) {
        match self.env.iter_mut().find(|known| known.name == assignment.name) {
            Some(known) => *known = assignment,
            None => self.env.push(assignment),
        }
    }

    /// Whether it, or the runner's own environment, has a say on an MCA parameter.
    pub fn mentions(&self, variable: &str) -> bool {
        let parameter = variable.split_once("_MCA_").map_or(variable, |(_, parameter)| parameter);
        self.env.iter().any(|set| set.name == variable)
            || self.args.iter().any(|arg| arg == parameter)
            || std::env::var_os(variable).is_some()
    }

    pub fn command(&self) -> Command {
        let mut command = Command::new(&self.program);
        command.args(&self.args).envs(self.env.iter().map(|set| (&set.name, &set.value)));
        command
    }

    /// As a POSIX shell takes it. A secret is left to the shell's own environment.
    pub fn shell(&self) -> String {
        let env = self.env.iter().map(|Assignment { name, value, secret }| {
            if *secret { format!("{name}=\"${name}\"") } else { format!("{name}={}", quote(value)) }
        });
        let words = [self.program.to_string_lossy().as_ref()]
            .into_iter()
            .chain(self.args.iter().map(String::as_str))
            .map(quote)
            .collect::<Vec<_>>();
        env.chain(words).collect::<Vec<_>>().join(" ")
    }
}
