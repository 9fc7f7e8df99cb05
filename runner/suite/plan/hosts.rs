//! The key `hosts` of a matrix, which picks some of the run's hosts for a cell.

use itertools::Itertools;
use miette::Result;

use super::choice::too_many_cells;
use crate::base::text::{Problem, closest};
use crate::model::Value;
use crate::site::hosts::{self, Hosts};
use crate::suite::Node;

const NAME_HOSTS_HINT: &str =
    "`hosts` picks among the run's hosts; name those with `hosts` or `hostfile` under [launch]";

/// The values that one item of the axis stands for. Each is host names joined by commas.
///
/// `room` is the greatest number of values that `"pairs"` may give.
pub fn values(node: &Node, all: &Hosts, room: usize) -> Result<Vec<Value>> {
    let known = all.names();
    let keyword = node.text().map(str::to_ascii_lowercase);
    match keyword.as_deref() {
        Ok("each") => Ok(known.into_iter().map(Value::from).collect()),
        Ok("pairs") => pairs(node, &known, room),
        _ => Ok(vec![host_list_value(node, &known, all)?]),
    }
}

/// One value for each pair of the run's hosts.
fn pairs(node: &Node, known: &[&str], room: usize) -> Result<Vec<Value>> {
    if known.len() < 2 {
        let message = "there is only one host, so there are no pairs";
        return Err(node.span.error(message, NAME_HOSTS_HINT));
    }
    if known.len() * (known.len() - 1) / 2 > room {
        return Err(node.span.blame(too_many_cells()));
    }
    let pairs = known.iter().tuple_combinations();
    Ok(pairs
        .map(|(one, other)| format!("{one},{other}").into())
        .collect())
}

/// The value for an item that lists hosts by name.
fn host_list_value(node: &Node, known: &[&str], all: &Hosts) -> Result<Value> {
    let mut names = Vec::new();
    for item in node.some_items("hosts")? {
        let expanded = expand_names(&item.word()?, known, all);
        names.extend(expanded.map_err(|problem| item.span.blame(problem))?);
    }
    if let Some(name) = names.iter().duplicates().next() {
        let hint = "`ranks_per_host` says how many ranks a host gets";
        return Err(node.span.error(format!("{name} is named twice"), hint));
    }
    if names.is_empty() {
        return Err(node.span.error("this names no host", NAME_HOSTS_HINT));
    }
    Ok(names.join(",").into())
}

/// The names in a list like `n[1-2],n7`, spelled as the run spells them.
///
/// `known` are the names of `all`. Others are let through if the batch system has yet to pick the
/// hosts.
fn expand_names(list: &str, known: &[&str], all: &Hosts) -> Result<Vec<String>, Problem> {
    let hint = "expected \"each\", \"pairs\", or names like \"n[1-2],n7\"";
    let typed =
        hosts::expand_nodelist(list).map_err(|cause| Problem::new(cause.to_string(), hint))?;
    let mut names = Vec::new();
    for name in typed {
        match known.iter().find(|known| known.eq_ignore_ascii_case(&name)) {
            Some(known) => names.push(known.to_string()),
            None if all.unnamed => names.push(name),
            None => return Err(unknown_host(&name, known)),
        }
    }
    Ok(names)
}

fn unknown_host(name: &str, known: &[&str]) -> Problem {
    let hint = match closest(name, known.iter().chain(&["each", "pairs"])) {
        Some(near) => format!("did you mean {near:?}?"),
        None => NAME_HOSTS_HINT.to_owned(),
    };
    Problem::new(format!("{name:?} is not among the run's hosts"), hint)
}

/// The number of hosts in a value of the key.
pub fn count(value: &Value) -> u32 {
    value.to_string().split(',').count() as u32
}
