//! `[compare]` and `[[limit]]`.

use miette::Result;

use super::key::Key;
use super::matrix::{Selector, read_key};
use super::node::Node;
use super::schema;
use super::source::{Span, Spanned};
use crate::model::Requirement;
use crate::text::quantity::fraction;

#[derive(Debug, Clone)]
pub struct CompareTable {
    pub span: Span,
    /// Without one, the table only sets the margin and requirements for comparing whole runs.
    pub axis: Option<Spanned<Key>>,
    /// Without one, the axis's first value.
    pub baseline: Option<Node>,
    pub filter: Option<Selector>,
    pub margin: Option<f64>,
    pub require: Vec<Requirement>,
}

#[derive(Debug, Clone)]
pub struct LimitTable {
    pub span: Span,
    pub filter: Option<Selector>,
    pub metric: Node,
    /// Their units depend on the metric.
    pub min: Option<Node>,
    pub max: Option<Node>,
}

impl CompareTable {
    pub fn read(node: &Node, own_axes: &[String]) -> Result<CompareTable> {
        use Requirement::*;
        let table = node.table(&schema::names(schema::compare()))?;
        let requirements = [("decided", Decided), ("no-skips", NoSkips), ("confirmed", Confirmed)];
        let require = table.get("require").map_or(&[][..], Node::items);
        Ok(CompareTable {
            span: node.span.clone(),
            axis: table.read("axis", |axis| read_key(axis, own_axes))?,
            baseline: table.get("baseline").cloned(),
            filter: table.read("where", |filter| Selector::read(filter, own_axes))?,
            margin: table.read("margin", |margin| margin.parse_word(fraction))?,
            require: require
                .iter()
                .map(|item| item.one_of("requirement", &requirements))
                .collect::<Result<_>>()?,
        })
    }
}

impl LimitTable {
    pub fn read(node: &Node, own_axes: &[String]) -> Result<LimitTable> {
        let table = node.table(&schema::names(schema::limit()))?;
        if table.get("min").is_none() {
            table.require("max", "\"2us\"")?;
        }
        Ok(LimitTable {
            span: node.span.clone(),
            filter: table.read("where", |filter| Selector::read(filter, own_axes))?,
            metric: table.require("metric", "\"time\"")?.clone(),
            min: table.get("min").cloned(),
            max: table.get("max").cloned(),
        })
    }
}
