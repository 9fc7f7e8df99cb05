//! The keys `env` and `launcher_args`, by which a table adds to the launcher's command.

use miette::Result;
use serde_json::json;

use super::read_by_mpi;
use crate::base::text::Problem;
use crate::site::tables::{Extras, Variable};
use crate::suite::declaration::{Declaration, Names};
use crate::suite::node::{Node, NodeKind, TomlEntry};
use crate::suite::schema::{by_mpi, map_of, one_or_list, scalar};

/// A table that has the keys `env` and `launcher_args`.
pub(super) trait HasExtras {
    fn extras_mut(&mut self) -> &mut Extras;
}

/// Declares the key `env`.
pub(super) const fn env<T: HasExtras>() -> Declaration<T> {
    Declaration {
        name: "env",
        description: "Variables for every rank; an inner table is for the MPI of its name.",
        schema: || map_of(json!({ "anyOf": [scalar(), map_of(scalar())] })),
        read: Some(|table, node, names| read_env(table.extras_mut(), node, names)),
    }
}

/// Declares the key `launcher_args`.
pub(super) const fn launcher_args<T: HasExtras>() -> Declaration<T> {
    Declaration {
        name: "launcher_args",
        description: "Further arguments for the launcher.",
        schema: || by_mpi(one_or_list(scalar())),
        read: Some(|table, node, names| {
            table.extras_mut().args_by_mpi = read_by_mpi(node, &names.mpis, Node::words)?;
            Ok(())
        }),
    }
}

fn read_env(extras: &mut Extras, env: &Node, names: &Names) -> Result<()> {
    // An inner table holds the variables for the MPI of its name.
    let mut inner_tables = Vec::new();
    for entry in env.entries()? {
        match entry.node.kind {
            NodeKind::Table(_) => inner_tables.push(entry.clone()),
            _ => extras.common_env.push(read_variable(entry)?),
        }
    }
    let by_mpi = Node::new(env.span.clone(), NodeKind::Table(inner_tables));
    extras.env_by_mpi = read_by_mpi(&by_mpi, &names.mpis, read_variables)?;
    Ok(())
}

/// Fails unless a name can be that of an environment variable.
pub(in crate::suite) fn check_variable_name(name: &str) -> Result<(), Problem> {
    let is_valid = name.starts_with(|c: char| !c.is_ascii_digit())
        && name.chars().all(|c| c.is_ascii_alphanumeric() || c == '_');
    if !is_valid {
        let message = format!("{name:?} cannot name a variable");
        return Err(Problem::new(message, "use letters, digits and _"));
    }
    Ok(())
}

fn read_variable(TomlEntry { key, node }: &TomlEntry) -> Result<Variable> {
    check_variable_name(key).map_err(|problem| key.span.blame(problem))?;
    Ok(Variable {
        name: key.clone(),
        value: node.word()?,
        secret: node.is_secret(),
    })
}

fn read_variables(table: &Node) -> Result<Vec<Variable>> {
    table.entries()?.iter().map(read_variable).collect()
}
