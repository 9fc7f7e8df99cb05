//! `[compare]` and `[[limit]]`.

use miette::Result;

use super::key::Key;
use super::matrix::{Selector, read_key};
use super::node::Node;
use super::schema;
use super::source::{Span, Spanned};
use crate::model::{Part, RUN_KEY, Requirement, Scaling};
use crate::text::quantity::fraction;

#[derive(Debug, Clone)]
pub struct CompareTable {
    pub span: Span,
    /// Without one, the only axis of the matrix.
    pub axis: Option<Spanned<Key>>,
    /// `axis = "run"`: it is for `compare BASE NEW` alone.
    pub between_runs: bool,
    /// Without one, the axis's first value.
    pub baseline: Option<Node>,
    pub filter: Option<Selector>,
    pub margin: Option<f64>,
    pub require: Vec<Requirement>,
    pub metrics: Vec<Node>,
    pub scaling: Option<Spanned<Scaling>>,
}

#[derive(Debug, Clone)]
pub struct LimitTable {
    pub span: Span,
    pub filter: Option<Selector>,
    pub metric: Node,
    /// Their units depend on the metric.
    pub min: Option<Node>,
    pub max: Option<Node>,
    pub worst: Option<Part>,
}

impl CompareTable {
    pub fn read(node: &Node, own_axes: &[String]) -> Result<CompareTable> {
        use Requirement::*;
        let table = node.table(&schema::names(schema::compare()))?;
        let requirements = [
            ("decided", Decided),
            ("no-skips", NoSkips),
            ("confirmed", Confirmed),
        ];
        let require = table.get("require").map_or(&[][..], Node::items);
        let between_runs = table
            .get("axis")
            .is_some_and(|axis| axis.text().is_ok_and(|name| name == RUN_KEY));
        if let Some(baseline) = table.get("baseline").filter(|_| between_runs) {
            let hint = "leave it out: the baseline is the BASE of `mpitrial compare BASE NEW`";
            return Err(baseline
                .span
                .error("a comparison between runs has no `baseline`", hint));
        }
        let scaling = |node: &Node| {
            if between_runs {
                return Err(node
                    .span
                    .error("runs do not scale", "compare along `ranks` or `threads`"));
            }
            Ok(node.span.with(node.one_of(
                "scaling",
                &[("strong", Scaling::Strong), ("weak", Scaling::Weak)],
            )?))
        };
        Ok(CompareTable {
            scaling: table.read("scaling", scaling)?,
            span: node.span.clone(),
            axis: if between_runs {
                None
            } else {
                table.read("axis", |axis| read_key(axis, own_axes))?
            },
            between_runs,
            metrics: table
                .read("metric", |metric| metric.some_items("metric"))?
                .unwrap_or_default()
                .to_vec(),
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
            worst: table.read("worst", |node| {
                node.one_of("part", &[("pair", Part::Pair), ("host", Part::Host)])
            })?,
        })
    }
}
