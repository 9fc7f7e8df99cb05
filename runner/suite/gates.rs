//! The tables `[compare]` and `[[limit]]`, as they were typed. `plan` checks them against the
//! cells.

use miette::Result;

use super::key::Key;
use super::matrix::{Selector, read_key};
use super::node::Node;
use super::schema;
use crate::base::text::quantity::fraction;
use crate::base::text::source::{Span, Spanned};
use crate::model::{Part, RUN_KEY, Requirement, Scaling};

const REQUIREMENTS: [(&str, Requirement); 3] = [
    ("decided", Requirement::Decided),
    ("no-skips", Requirement::NoSkips),
    ("confirmed", Requirement::Confirmed),
];

const SCALINGS: [(&str, Scaling); 2] = [("strong", Scaling::Strong), ("weak", Scaling::Weak)];

const PARTS: [(&str, Part); 2] = [("pair", Part::Pair), ("host", Part::Host)];

/// A comparison of the cells along one axis, or of two runs.
#[derive(Debug, Clone)]
pub struct CompareTable {
    pub span: Span,
    /// The key along which cells are compared. The default is the only key that varies.
    pub axis: Option<Spanned<Key>>,
    /// Whether the table says `axis = "run"`, and so is only for `compare BASE NEW`.
    pub between_runs: bool,
    /// The value that the others are compared with. The default is the axis's first value.
    pub baseline: Option<Node>,
    pub filter: Option<Selector>,
    pub margin: Option<f64>,
    pub require: Vec<Requirement>,
    pub metrics: Vec<Node>,
    pub scaling: Option<Spanned<Scaling>>,
}

/// An absolute bound on a metric.
#[derive(Debug, Clone)]
pub struct LimitTable {
    pub span: Span,
    pub filter: Option<Selector>,
    pub metric: Node,
    /// `min` and `max` stay as they were typed, since their units depend on the metric.
    pub min: Option<Node>,
    pub max: Option<Node>,
    pub worst: Option<Part>,
}

impl CompareTable {
    /// Reads one `[compare]`. `own_axes` are the names of the user's own axes, for suggestions.
    pub fn read(node: &Node, own_axes: &[String]) -> Result<CompareTable> {
        let table = node.table(&schema::names(schema::compare()))?;
        let between_runs = table.get("axis").is_some_and(names_run);
        if between_runs && let Some(baseline) = table.get("baseline") {
            let message = "a comparison between runs has no `baseline`";
            let hint = "leave it out: the baseline is the BASE of `mpitrial compare BASE NEW`";
            return Err(baseline.span.error(message, hint));
        }
        if between_runs && let Some(scaling) = table.get("scaling") {
            let hint = "compare along `ranks` or `threads`";
            return Err(scaling.span.error("runs do not scale", hint));
        }
        let scaling = table.read("scaling", read_scaling)?;
        let axis = if between_runs {
            None
        } else {
            table.read("axis", |axis| read_key(axis, own_axes))?
        };
        let metrics = table.read("metric", |metric| metric.some_items("metric"))?;
        Ok(CompareTable {
            span: node.span.clone(),
            scaling,
            axis,
            between_runs,
            metrics: metrics.unwrap_or_default().to_vec(),
            baseline: table.get("baseline").cloned(),
            filter: table.read("where", |filter| Selector::read(filter, own_axes))?,
            margin: table.read("margin", |margin| margin.parse_word(fraction))?,
            require: table
                .read_each("require", |item| item.one_of("requirement", &REQUIREMENTS))?,
        })
    }
}

fn names_run(axis: &Node) -> bool {
    axis.text().is_ok_and(|name| name == RUN_KEY)
}

fn read_scaling(node: &Node) -> Result<Spanned<Scaling>> {
    let scaling = node.one_of("scaling", &SCALINGS)?;
    Ok(node.span.with(scaling))
}

impl LimitTable {
    /// Reads one `[[limit]]`. `own_axes` are the names of the user's own axes, for suggestions.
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
            worst: table.read("worst", |node| node.one_of("part", &PARTS))?,
        })
    }
}
