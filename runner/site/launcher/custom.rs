//! A launcher that is not built in. The suite spells its command, with placeholders for the placement.

use std::path::{Path, PathBuf};

use super::{Invocation, Launcher, Placement};
use crate::base::text::Problem;

/// [`Custom::base_command`] lists the values of these in the same order.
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
            if is_shell_variable(arg, start) {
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

/// Replaces each of the [`PLACEHOLDERS`] by its value. A shell's variable such as `${ranks}` stays.
fn fill_in(arg: &str, values: &[String]) -> String {
    let mut filled = String::new();
    let mut copied = 0;
    for (start, _) in arg.match_indices('{') {
        if is_shell_variable(arg, start) {
            continue;
        }
        for (placeholder, value) in PLACEHOLDERS.iter().zip(values) {
            if arg[start..].starts_with(placeholder) {
                filled += &arg[copied..start];
                filled += value;
                copied = start + placeholder.len();
            }
        }
    }
    filled + &arg[copied..]
}

/// Whether the opening brace at this index of an argument follows a dollar sign.
fn is_shell_variable(arg: &str, brace: usize) -> bool {
    arg[..brace].ends_with('$')
}

impl Launcher for Custom {
    fn base_command(&self, placement: &Placement) -> Invocation {
        let mut hosts = placement.host_names();
        let mut host_slots = placement.host_list();
        if placement.hosts.is_local() {
            hosts = "localhost".to_owned();
            host_slots = format!("localhost:{}", placement.ranks());
        }
        let ranks_per_host = placement.ranks_by_host.iter().max().unwrap_or(&1);
        let values = [
            placement.ranks(),
            placement.threads.to_string(),
            placement.ranks_by_host.len().to_string(),
            ranks_per_host.to_string(),
            hosts,
            host_slots,
        ];
        let mut command = Invocation::new(&self.program);
        for arg in &self.args {
            command.args([fill_in(arg, &values)]);
        }
        command
    }

    fn program(&self) -> Option<&Path> {
        Some(&self.program)
    }

    fn is_told_hosts(&self) -> bool {
        self.args.iter().any(|arg| {
            let mut starts = arg
                .match_indices("{hosts}")
                .chain(arg.match_indices("{host_slots}"));
            starts.any(|(start, _)| !is_shell_variable(arg, start))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::site::hosts::{self, Hosts};

    /// Returns an argument as it is passed for three ranks on two hosts.
    fn filled(arg: &str) -> String {
        let custom = Custom {
            program: "start".into(),
            args: vec![Custom::check(arg).unwrap()],
        };
        let hosts = Hosts {
            list: hosts::from_list(&["a,b".to_owned()]).unwrap(),
            ..Hosts::default()
        };
        let placement = Placement {
            hosts: &hosts,
            ranks_by_host: &[2, 1],
            threads: 4,
            unbound: true,
            agent: None,
            resources: &Default::default(),
            mpiexec: (Path::new("mpiexec"), 4),
            pmi: &[],
        };
        custom.base_command(&placement).args.remove(0)
    }

    #[test]
    fn each_placeholder_is_filled_in() {
        assert_eq!(filled(&PLACEHOLDERS.join(" ")), "3 4 2 2 a,b a:2,b:1");
        assert_eq!(filled("-n{ranks}{ranks} {} {"), "-n33 {} {");
    }

    #[test]
    fn a_shells_variable_that_is_named_like_a_placeholder_stays() {
        assert_eq!(
            filled("ranks={ranks}; exec start -n ${ranks} ${other}"),
            "ranks=3; exec start -n ${ranks} ${other}"
        );
    }

    #[test]
    fn a_misspelt_placeholder_is_refused() {
        let problem = Custom::check("-n={rank}").unwrap_err();
        assert_eq!(problem.message, "unknown placeholder \"{rank}\"");
    }
}
