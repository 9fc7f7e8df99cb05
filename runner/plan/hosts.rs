//! The key `hosts`: which of the run's hosts a cell has.

use itertools::Itertools;
use miette::Result;

use super::choice::too_many_cells;
use crate::hosts::{self, Hosts};
use crate::model::Value;
use crate::suite::Node;
use crate::text::{Problem, closest};

/// What one item of the axis stands for. Each value is names joined by commas.
pub fn values(node: &Node, all: &Hosts, room: usize) -> Result<Vec<Value>> {
    let known = all.names();
    match node.text().map(str::to_ascii_lowercase).as_deref() {
        Ok("each") => Ok(known.into_iter().map(Value::from).collect()),
        Ok("pairs") if known.len() < 2 => Err(node
            .span
            .error("there is only one host, so there are no pairs", NAME_THEM)),
        Ok("pairs") if known.len() * (known.len() - 1) / 2 > room => {
            Err(node.span.blame(too_many_cells()))
        }
        Ok("pairs") => Ok(known
            .iter()
            .tuple_combinations()
            .map(|(one, other)| format!("{one},{other}").into())
            .collect()),
        _ => {
            let mut names = Vec::new();
            for item in node.some_items("hosts")? {
                names.extend(
                    named(&item.word()?, &known, all.unnamed)
                        .map_err(|problem| item.span.blame(problem))?,
                );
            }
            match names.iter().duplicates().next() {
                Some(name) => Err(node.span.error(format!("{name} is named twice"), RANKS)),
                None if names.is_empty() => Err(node.span.error("this names no host", NAME_THEM)),
                None => Ok(vec![names.join(",").into()]),
            }
        }
    }
}

const NAME_THEM: &str =
    "`hosts` picks among the run's hosts; name those with `hosts` or `hostfile` under [launch]";
const RANKS: &str = "`ranks_per_host` says how many ranks a host gets";

/// As the run spells them. Any name will do while the batch system has yet to pick the hosts.
fn named(list: &str, known: &[&str], is_open: bool) -> Result<Vec<String>, Problem> {
    let help = "expected \"each\", \"pairs\", or names like \"n[1-2],n7\"";
    let find = |name: String| match known.iter().find(|known| known.eq_ignore_ascii_case(&name)) {
        Some(known) => Ok(known.to_string()),
        None if is_open => Ok(name),
        None => {
            let near = closest(&name, known.iter().chain(&["each", "pairs"]));
            let hint = near.map_or(NAME_THEM.to_owned(), |near| {
                format!("did you mean {near:?}?")
            });
            Err(Problem::new(
                format!("{name:?} is not among the run's hosts"),
                hint,
            ))
        }
    };
    hosts::expand_nodelist(list)
        .map_err(|cause| Problem::new(cause, help))?
        .into_iter()
        .map(find)
        .collect()
}

pub fn count(value: &Value) -> u32 {
    value.to_string().split(',').count() as u32
}
