//! Gets variables to the ranks where the MCA parameter `mca_base_env_list` is set.
//!
//! That parameter does the job of `-x`, and before version 5 `mpiexec` refuses to have both. So each
//! `-x` becomes an entry of the list.

use super::mca_variable;
use crate::base::text::secrets::looks_secret;
use crate::site::launcher::{Assignment, Invocation};

const LIST: &str = "mca_base_env_list";
const DELIMITER: &str = "mca_base_env_list_delimiter";

/// Moves each `-x` of the command into the list, if there is a list. `site_value` looks up the
/// variable of a parameter in the shell and the configuration files.
pub(super) fn absorb_flags(command: &mut Invocation, site_value: &dyn Fn(&str) -> Option<String>) {
    let Some(list) = parameter_value(LIST, command, site_value) else {
        return;
    };
    let operands = take_operands(command);
    if operands.is_empty() {
        return;
    }
    let delimiter = parameter_value(DELIMITER, command, site_value).unwrap_or(";".to_owned());
    let mut old_entries = Vec::from_iter(list.split(&delimiter).filter(|entry| !entry.is_empty()));
    // The new entries come first, because `mpiexec` stops at an entry whose variable is unset.
    let mut entries = Vec::new();
    for operand in &operands {
        // A later entry wins. That is right only for a variable which merely comes from the shell.
        if operand.contains('=') || assigned(command, operand).is_some() {
            old_entries.retain(|entry| name_in(entry) != name_in(operand));
        }
        entries.push(entry_for(operand, entries.len(), command));
    }
    entries.extend(old_entries.into_iter().map(str::to_owned));
    let list = entries.join(&delimiter);
    match position_of_value(LIST, command) {
        Some(index) => command.args[index] = list,
        None => {
            command.args(["--mca", LIST, &list]);
        }
    }
}

/// The variable's name in `NAME` or `NAME=value`.
fn name_in(entry: &str) -> &str {
    entry.split_once('=').map_or(entry, |(name, _)| name)
}

fn assigned<'a>(command: &'a Invocation, variable: &str) -> Option<&'a Assignment> {
    command.env.iter().find(|set| set.name == variable)
}

/// The index of the argument that is an MCA parameter's value.
fn position_of_value(parameter: &str, command: &Invocation) -> Option<usize> {
    let mut triples = command.args.windows(3);
    let flag = triples.position(|words| words[0].ends_with("mca") && words[1] == parameter)?;
    Some(flag + 2)
}

/// The value that `mpiexec` will find for an MCA parameter.
fn parameter_value(
    parameter: &str,
    command: &Invocation,
    site_value: &dyn Fn(&str) -> Option<String>,
) -> Option<String> {
    if let Some(index) = position_of_value(parameter, command) {
        return Some(command.args[index].clone());
    }
    let variable = mca_variable(parameter);
    if let Some(set) = assigned(command, &variable) {
        return Some(set.value.clone());
    }
    // The site's value is `None` if it is empty, but an empty list clashes with `-x` too.
    site_value(&variable).or_else(|| std::env::var(&variable).ok())
}

/// Removes each `-x` from the command, and returns what followed them.
fn take_operands(command: &mut Invocation) -> Vec<String> {
    let mut operands = Vec::new();
    while let Some(index) = command.args.windows(2).position(|pair| pair[0] == "-x") {
        operands.push(command.args.remove(index + 1));
        command.args.remove(index);
    }
    operands
}

/// The entry of the list that does what `-x OPERAND` does.
///
/// No value goes into the list, where it might be a secret or hold the delimiter. An entry that is
/// only a name passes that variable on, unless the value has a `=`: then `mpiexec` takes the value
/// for an assignment. So such a variable travels as the value of another one, which is added to the
/// command and made unique by `number`.
fn entry_for(operand: &str, number: usize, command: &mut Invocation) -> String {
    let mut secret = looks_secret(name_in(operand));
    let mut assignment = operand.to_owned();
    if !operand.contains('=') {
        let value = match assigned(command, operand) {
            Some(set) => {
                secret = set.secret;
                set.value.clone()
            }
            None => std::env::var(operand).unwrap_or_default(),
        };
        if !value.contains('=') {
            return operand.to_owned();
        }
        assignment = format!("{operand}={value}");
    }
    let carrier = format!("MPITRIAL_CARRIER_{number}");
    command.assign(Assignment {
        name: carrier.clone(),
        value: assignment,
        secret,
    });
    carrier
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The command line after the flags were absorbed, at a site that sets these parameters.
    fn absorbed(env: &[(&str, &str)], args: &str, site: &[(&str, &str)]) -> String {
        let mut command = Invocation::new("mpiexec".as_ref());
        command.args(args.split(' '));
        for (name, value) in env {
            command.set(name, value);
        }
        absorb_flags(&mut command, &|variable| {
            let (_, value) = site
                .iter()
                .find(|(name, _)| mca_variable(name) == variable)?;
            Some(value.to_string())
        });
        command.shell().replace('\'', "")
    }

    #[test]
    fn flags_stay_without_a_list_and_a_list_stays_without_flags() {
        assert_eq!(absorbed(&[], "-x A", &[]), "mpiexec -x A");
        assert_eq!(absorbed(&[], "-n 2", &[(LIST, "A")]), "mpiexec -n 2");
    }

    #[test]
    fn the_sites_entry_gives_way_to_an_assignment_but_not_to_the_shell() {
        assert_eq!(
            absorbed(&[("A", "1")], "-x A -x B", &[(LIST, "A=2;B=3;C")]),
            "A=1 mpiexec --mca mca_base_env_list A;B;B=3;C"
        );
    }

    #[test]
    fn a_list_among_the_arguments_is_extended_with_its_own_delimiter() {
        assert_eq!(
            absorbed(&[], "-x A -mca mca_base_env_list B+C", &[(DELIMITER, "+")]),
            "mpiexec -mca mca_base_env_list A+B+C"
        );
    }

    #[test]
    fn a_value_with_an_equals_sign_travels_inside_another_variable() {
        assert_eq!(
            absorbed(&[("A", "k=v")], "-x A -x B=2", &[(LIST, "C")]),
            "A=k=v MPITRIAL_CARRIER_0=A=k=v MPITRIAL_CARRIER_1=B=2 mpiexec \
             --mca mca_base_env_list MPITRIAL_CARRIER_0;MPITRIAL_CARRIER_1;C"
        );
    }
}
