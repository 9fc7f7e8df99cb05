//! Any other launcher, as the suite spells its command.

use std::path::{Path, PathBuf};

use super::{Invocation, Launcher, Placement};
use crate::text::Problem;

const PLACEHOLDERS: [&str; 6] = [
    "{ranks}",
    "{threads}",
    "{nodes}",
    "{ranks_per_host}",
    "{hosts}",
    "{host_slots}",
];

#[derive(Debug)]
pub struct Custom {
    pub program: PathBuf,
    pub args: Vec<String>,
}

impl Custom {
    /// Refuses a word in braces that would be passed on as it is.
    pub fn check(arg: &str) -> Result<String, Problem> {
        for (start, _) in arg
            .match_indices('{')
            .filter(|(start, _)| !arg[..*start].ends_with('$'))
        {
            let Some(word) = arg[start..]
                .split_inclusive('}')
                .next()
                .filter(|word| word.ends_with('}'))
            else {
                continue;
            };
            let is_name = word.len() > 2
                && word
                    .chars()
                    .all(|c| c.is_ascii_alphabetic() || "{_}".contains(c));
            if is_name && !PLACEHOLDERS.contains(&word) {
                return Err(Problem::unknown("placeholder", word, PLACEHOLDERS));
            }
        }
        Ok(arg.to_owned())
    }
}

impl Launcher for Custom {
    fn start(&self, placement: &Placement) -> Invocation {
        let (hosts, slots) = match placement.hosts.is_local() {
            true => (
                "localhost".to_owned(),
                format!("localhost:{}", placement.ranks()),
            ),
            false => (placement.host_names(), placement.host_list()),
        };
        let most = placement.layout.iter().max().unwrap_or(&1);
        let values = [
            placement.ranks(),
            placement.threads.to_string(),
            placement.layout.len().to_string(),
            most.to_string(),
            hosts,
            slots,
        ];
        let fill = |arg: &String| {
            PLACEHOLDERS
                .iter()
                .zip(&values)
                .fold(arg.clone(), |arg, (name, value)| arg.replace(name, value))
        };
        let mut command = Invocation::new(&self.program);
        command.args(self.args.iter().map(fill));
        command
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }
}
