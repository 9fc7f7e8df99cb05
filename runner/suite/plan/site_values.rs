//! The values of a matrix that the site supplied. A run stores them, so that its cells find their partners
//! among those of another site, which supplied others.

use miette::Result;

use super::choice::choices;
use super::space::Space;
use crate::model::Value;
use crate::site::hosts::Hosts;
use crate::suite::{Axis, MatrixKey, Node, Resolver};

/// One value of an axis, which was typed in the site file or uses one of its variables.
#[derive(Debug, Clone)]
pub struct SiteValue {
    pub key: MatrixKey,
    pub value: Value,
    /// The value as the suite spells it. It is empty if the value was typed in the site file.
    pub spelling: String,
}

/// Lists the values that the site supplied to one matrix.
pub fn site_values(space: &Space, resolver: &Resolver, hosts: &Hosts) -> Result<Vec<SiteValue>> {
    let mut found = Vec::new();
    for axis in &space.matrix.axes {
        // What a parameter's value means depends on the kernel, and no parameter may differ between sites.
        if matches!(*axis.key, MatrixKey::Param(_)) {
            continue;
        }
        for node in axis.values.iter().filter(|node| node.depends_on_site()) {
            let alone = Axis {
                key: axis.key.clone(),
                values: vec![node.clone()],
            };
            for choice in choices(&alone, resolver, hosts, space.machine_size)? {
                for value in choice.values(resolver)? {
                    found.push(SiteValue {
                        key: axis.key.value.clone(),
                        value,
                        spelling: spelling(node).to_owned(),
                    });
                }
            }
        }
    }
    Ok(found)
}

fn spelling(node: &Node) -> &str {
    if node.span.is_in_site_file() {
        return "";
    }
    let typed = &node.span.source.text[node.span.range.clone()];
    typed.trim_matches(['"', '\''])
}
