//! Says where each value of a suite came from: which file or flag, and which variables.

use itertools::Itertools;
use serde::Serialize;

use super::Suite;
use super::compose::merge::name_of;
use super::node::{Node, NodeKind};
use crate::base::text::source::Layer;
use crate::base::text::variables::ValueFrom;

/// One value that holds, after all files and flags have been merged.
#[derive(Debug, Serialize)]
pub struct ValueOrigin {
    /// The dotted key. A table of a list has its `name`, or else its number from 1.
    pub key: String,
    pub value: String,
    /// The `file:line`, or the flag.
    pub place: String,
    /// Each variable that the value was made from, with where its own value came from.
    pub variables: Vec<String>,
}

impl Suite {
    /// The origin of each value, without those of `[defaults]` that every matrix replaces.
    pub fn origins(&self) -> Vec<ValueOrigin> {
        let matrices = self.tree.get("matrix").map_or(&[][..], Node::items);
        let in_matrices: Vec<_> = matrices
            .iter()
            .map(|table| list(table, "defaults"))
            .collect();
        let is_replaced = |key: &str| {
            let has_key = |origins: &Vec<ValueOrigin>| origins.iter().any(|one| one.key == key);
            !in_matrices.is_empty() && in_matrices.iter().all(has_key)
        };
        let mut origins = list(&self.tree, "");
        origins.retain(|origin| !is_replaced(&origin.key));
        origins.sort_by_key(|origin| origin.key.split('.').next().map(str::to_owned));
        origins
    }
}

/// The origins of the values in a node, whose own key is `key`.
fn list(node: &Node, key: &str) -> Vec<ValueOrigin> {
    let below = |part: &str| match key {
        "" => part.to_owned(),
        _ => format!("{key}.{part}"),
    };
    let mut origins = Vec::new();
    match &node.kind {
        NodeKind::Table(entries) => {
            for entry in entries {
                origins.extend(list(&entry.node, &below(&entry.key)));
            }
        }
        NodeKind::List(items) if items.iter().any(|item| item.entries().is_ok()) => {
            for (index, item) in items.iter().enumerate() {
                let name = name_of(item).map_or((index + 1).to_string(), str::to_owned);
                origins.extend(list(item, &below(&name)));
            }
        }
        _ => origins.push(origin_of(node, key)),
    }
    origins
}

fn origin_of(node: &Node, key: &str) -> ValueOrigin {
    let source = &node.span.source;
    let place = match source.layer {
        Layer::Flag => source.name.clone(),
        _ => node.span.place(),
    };
    let mut variables = Vec::new();
    for expanded in node
        .items()
        .iter()
        .filter_map(|item| item.expanded.as_ref())
    {
        for (name, from) in &expanded.uses {
            let from = match from {
                ValueFrom::Environment => "the environment",
                ValueFrom::Default => "its default",
                // A key of `[vars]` need not say that its value is its own.
                ValueFrom::Vars(_) if key == format!("vars.{name}") => continue,
                ValueFrom::Vars(definition) => &definition.place,
            };
            variables.push(format!("{name} from {from}"));
        }
    }
    ValueOrigin {
        key: key.to_owned(),
        value: shown(node),
        place,
        variables: variables.into_iter().unique().collect(),
    }
}

fn shown(node: &Node) -> String {
    if node.is_secret() {
        return "[secret]".to_owned();
    }
    match &node.kind {
        NodeKind::List(items) => format!("[{}]", items.iter().map(shown).join(", ")),
        _ => node.word().unwrap_or_default(),
    }
}
