//! A launcher that is not built in. The suite spells its command, with placeholders for the placement.

use std::path::{Path, PathBuf};

use super::{Invocation, Launcher, Placement};
use crate::base::text::Problem;

/// [`Custom::start`] lists the values of these in the same order.
const PLACEHOLDERS: [&str; 6] = [
    "{ranks}",
    "{threads}",
    "{nodes}",
    "{ranks_per_host}",
    "{hosts}",
    "{host_slots}",
];

/// The suite's own launcher command. Its arguments may hold placeholders such as `{ranks}`.
#[derive(Debug)]
pub struct Custom {
    pub program: PathBuf,
    pub args: Vec<String>,
}

impl Custom {
    /// Refuses a name in braces that is no placeholder, and would be passed on as it is.
    pub fn check(arg: &str) -> Result<String, Problem> {
        for (start, _) in arg.match_indices('{') {
            let is_shell_variable = arg[..start].ends_with('$');
            if is_shell_variable {
                continue;
            }
            let Some(length) = arg[start..].find('}') else {
                continue;
            };
            let word = &arg[start..=start + length];
            if is_name_in_braces(word) && !PLACEHOLDERS.contains(&word) {
                return Err(Problem::unknown("placeholder", word, PLACEHOLDERS));
            }
        }
        Ok(arg.to_owned())
    }
}

fn is_name_in_braces(word: &str) -> bool {
    word.len() > "{}".len()
        && word
            .chars()
            .all(|c| c.is_ascii_alphabetic() || "{_}".contains(c))
}

impl Launcher for Custom {
    fn start(&self, placement: &Placement) -> Invocation {
        let mut hosts = placement.host_names();
        let mut host_slots = placement.host_list();
        if placement.hosts.is_local() {
            hosts = "localhost".to_owned();
            host_slots = format!("localhost:{}", placement.ranks());
        }
        let ranks_per_host = placement.layout.iter().max().unwrap_or(&1);
        let values = [
            placement.ranks(),
            placement.threads.to_string(),
            placement.layout.len().to_string(),
            ranks_per_host.to_string(),
            hosts,
            host_slots,
        ];
        let mut command = Invocation::new(&self.program);
        for arg in &self.args {
            let mut filled = arg.clone();
            for (placeholder, value) in PLACEHOLDERS.iter().zip(&values) {
                filled = filled.replace(placeholder, value);
            }
            command.args([filled]);
        }
        command
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }
}
