//! The table `[vars]`, and the expansion of `${VAR}` in a suite's tree.

use std::sync::Arc;

use miette::Result;

use crate::base::text::secrets::looks_secret;
use crate::base::text::variables::{Definition, Expanded};
use crate::model::Value;
use crate::suite::node::{Node, NodeKind, TomlEntry};
use crate::suite::stack::extras::check_variable_name;
use crate::suite::stack::mpi_table;

/// Makes the `[vars]` of a tree known, in place of earlier ones of the same names.
pub(super) fn define_vars(tree: &Node) -> Result<()> {
    let Some(vars) = tree.get("vars") else {
        return Ok(());
    };
    for TomlEntry { key, node } in vars.entries()? {
        check_variable_name(key).map_err(|problem| key.span.blame(problem))?;
        let definition = Definition {
            text: node.word()?,
            place: node.span.place(),
            layer: node.span.source.layer,
        };
        node.span.source.variables.define(key, definition);
    }
    Ok(())
}

/// Expands the variables in each text of a tree, except in patterns and shell lines.
pub fn expand_tree(tree: &mut Node) -> Result<()> {
    // A mistake in `[vars]` is reported there, and not where the variable is used.
    if let Some(vars) = tree.get_mut("vars") {
        expand_below(vars, &["vars"])?;
    }
    expand_below(tree, &[])
}

/// Expands one `[mpi.NAME]`, and so reports what [`expand_tree`] has passed over in a site's.
pub fn expand_mpi_table(name: &str, table: &mut Node) -> Result<()> {
    expand_below(table, &["mpi", name])
}

/// Expands the texts in a node. `path` has the keys that lead to the node.
fn expand_below(node: &mut Node, path: &[&str]) -> Result<()> {
    if node.expanded.is_some() || is_pattern_or_shell_line(path) {
        return Ok(());
    }
    match &mut node.kind {
        NodeKind::Table(entries) => {
            for entry in entries {
                let below = [path, &[entry.key.as_str()]].concat();
                let outcome = expand_below(&mut entry.node, &below);
                // A fault in a site's MPI counts only once that MPI is used.
                let is_deferred = path == ["mpi"] && mpi_table::is_of_site(&entry.node);
                if !is_deferred {
                    outcome?;
                }
            }
        }
        NodeKind::List(items) => {
            for item in items {
                expand_below(item, path)?;
            }
        }
        NodeKind::Scalar(_) => expand_scalar(node, path)?,
    }
    Ok(())
}

/// Whether `${` has a meaning of its own at this path.
fn is_pattern_or_shell_line(path: &[&str]) -> bool {
    matches!(
        path,
        ["plugin", _, "pattern" | "build"]
            | ["plugin", _, "metrics", _, "pattern"]
            | ["axis", _, _, "before" | "after"]
            | ["mpi", _, "setup"]
    )
}

fn expand_scalar(node: &mut Node, path: &[&str]) -> Result<()> {
    let typed = node.word()?;
    let variables = &node.span.source.variables;
    let expanded = match path {
        ["vars", name] => variables.value_of(name),
        [.., "env", name] | [.., "env", _, name] if looks_secret(name) => {
            variables.expand_secret(name, &typed)
        }
        _ if !typed.contains("${") => return Ok(()),
        // Each batch job has a node file of its own, so a resume must expand the path anew.
        ["launch", "hostfile"] => variables.unpinned().expand(&typed),
        _ => variables.expand(&typed),
    };
    let expanded = expanded.map_err(|problem| node.span.blame(problem))?;
    node.kind = NodeKind::Scalar(value_of(&expanded));
    node.expanded = Some(Arc::new(expanded));
    Ok(())
}

/// The value that an expanded text stands for. Variables hold only text, so one that spells a number
/// or a boolean exactly serves as that too.
fn value_of(expanded: &Expanded) -> Value {
    let text = &expanded.text;
    let finite = text.parse().ok().filter(|number: &f64| number.is_finite());
    let readings = [
        text.parse().ok().map(Value::Int),
        text.parse().ok().map(Value::Bool),
        finite.map(Value::Float),
    ];
    let mut readings = readings.into_iter().flatten();
    match readings.find(|value| value.to_string() == *text) {
        Some(value) => value,
        None => Value::Text(text.clone()),
    }
}
