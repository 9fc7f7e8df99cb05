//! The tables `[compare]` and `[[limit]]`, as they were typed. `plan` checks them against the
//! cells.

use miette::Result;
use serde_json::json;

use super::declaration::{Declaration, KeyReader, Names, key_names};
use super::key::MatrixKey;
use super::matrix::{SuiteSelector, read_key};
use super::node::{CheckedTable, Node};
use super::schema::{amount, count, flag, one_or_list, scalar, text, word, word_among};
use crate::base::text::Problem;
use crate::base::text::quantity::fraction;
use crate::base::text::source::{Span, Spanned};
use crate::model::{Key, LaunchPart, Requirement, Scaling};

const REQUIREMENTS: [(&str, Requirement); 3] = [
    ("decided", Requirement::Decided),
    ("no-skips", Requirement::NoSkips),
    ("confirmed", Requirement::Confirmed),
];

const SCALINGS: [(&str, Scaling); 2] = [("strong", Scaling::Strong), ("weak", Scaling::Weak)];

const PARTS: [(&str, LaunchPart); 2] = [("pair", LaunchPart::Pair), ("host", LaunchPart::Host)];

/// A comparison of the cells along one axis, or of two runs.
#[derive(Debug, Clone)]
pub struct CompareTable {
    pub span: Span,
    /// The key along which cells are compared. The default is the only key that varies.
    pub axis: Option<Spanned<MatrixKey>>,
    /// Whether the table says `axis = "run"`, and so is only for `compare BASE NEW`.
    pub between_runs: bool,
    /// The value that the others are compared with. The default is the axis's first value.
    pub baseline: Option<Node>,
    pub filter: Option<SuiteSelector>,
    pub margin: Option<f64>,
    pub require: Vec<Requirement>,
    pub metrics: Vec<Node>,
    pub scaling: Option<Spanned<Scaling>>,
}

/// An absolute bound on a metric.
#[derive(Debug, Clone)]
pub struct LimitTable {
    pub span: Span,
    pub name: Option<Spanned<String>>,
    pub filter: Option<SuiteSelector>,
    /// The name of the only suite that the limit holds for.
    pub suite: Option<String>,
    /// The number of hosts that a cell's ranks must be on.
    pub nodes: Option<u32>,
    /// Whether the settings that `filter` does not name must be at their defaults.
    pub exact: bool,
    pub metric: Node,
    /// `min`, `max` and `reference` stay as they were typed, since their units depend on the metric.
    pub min: Option<Node>,
    pub max: Option<Node>,
    pub reference: Option<Node>,
    /// A table has it exactly if it has a `reference`.
    pub tolerance: Option<f64>,
    pub worst: Option<LaunchPart>,
}

/// The keys of `[compare]`.
pub(super) const COMPARE_KEYS: &[Declaration<CompareTable>] = &[
    Declaration {
        name: "axis",
        description: "The key along which points are compared, or \"run\" for `compare BASE NEW`.",
        schema: text,
        read: Some(|compare, node, names| {
            if !compare.between_runs {
                compare.axis = Some(read_key(node, &names.own_axes)?);
            }
            Ok(())
        }),
    },
    Declaration {
        name: "baseline",
        description: "The value that the others are compared with.",
        schema: scalar,
        read: Some(|compare, node, _| {
            compare.baseline = Some(node.clone());
            Ok(())
        }),
    },
    Declaration {
        name: "where",
        description: "The points that it is about.",
        schema: || json!({ "type": "object" }),
        read: Some(|compare, node, names| {
            compare.filter = Some(SuiteSelector::read(node, &names.own_axes)?);
            Ok(())
        }),
    },
    Declaration {
        name: "metric",
        description: "The metrics that are compared; by default each kernel's first.",
        schema: || one_or_list(text()),
        read: Some(|compare, node, _| {
            compare.metrics = node.some_items("metric")?.to_vec();
            Ok(())
        }),
    },
    Declaration {
        name: "scaling",
        description: "Adds speed-up and efficiency along the axis.",
        schema: || word_among(&SCALINGS),
        read: Some(|compare, node, _| {
            compare.scaling = Some(node.span.with(node.one_of("scaling", &SCALINGS)?));
            Ok(())
        }),
    },
    Declaration {
        name: "margin",
        description: "Like \"5%\". It makes the comparison a gate.",
        schema: amount,
        read: Some(|compare, node, _| {
            compare.margin = Some(node.parse_word(fraction)?);
            Ok(())
        }),
    },
    Declaration {
        name: "require",
        description: "Each turns its lack into exit 4.",
        schema: || one_or_list(word_among(&REQUIREMENTS)),
        read: Some(|compare, node, _| {
            compare.require = node.read_items(|item| item.one_of("requirement", &REQUIREMENTS))?;
            Ok(())
        }),
    },
];

/// The keys of `[[limit]]`.
pub(super) const LIMIT_KEYS: &[Declaration<LimitTable>] = &[
    Declaration {
        name: "name",
        description: "What outputs call the limit; `--set limit.NAME.KEY=VALUE` reaches it.",
        schema: text,
        read: Some(|limit, node, _| {
            limit.name = Some(node.span.with(node.parse(limit_name)?));
            Ok(())
        }),
    },
    Declaration {
        name: "where",
        description: "The points that it is about.",
        schema: || json!({ "type": "object" }),
        // `LimitTable::read` reads it.
        read: None,
    },
    Declaration {
        name: "suite",
        description: "It holds only for the suite of this name.",
        schema: text,
        read: Some(|limit, node, _| {
            limit.suite = Some(node.text()?.to_owned());
            Ok(())
        }),
    },
    Declaration {
        name: "nodes",
        description: "It holds only for cells whose ranks are on this many hosts.",
        schema: count,
        read: Some(|limit, node, _| {
            limit.nodes = Some(node.count(1)?);
            Ok(())
        }),
    },
    Declaration {
        name: "exact",
        description: "It holds only for cells that change no setting but those in `where`.",
        schema: flag,
        read: Some(|limit, node, _| {
            limit.exact = node.flag()?;
            Ok(())
        }),
    },
    Declaration {
        name: "metric",
        description: "The metric that is bounded.",
        schema: || word(["time", "bandwidth", "rate"]),
        // `LimitTable::read` requires it.
        read: None,
    },
    Declaration {
        name: "min",
        description: "With its unit, like \"10GB/s\".",
        schema: amount,
        read: Some(|limit, node, _| {
            limit.min = Some(node.clone());
            Ok(())
        }),
    },
    Declaration {
        name: "max",
        description: "With its unit, like \"2us\".",
        schema: amount,
        read: Some(|limit, node, _| {
            limit.max = Some(node.clone());
            Ok(())
        }),
    },
    Declaration {
        name: "reference",
        description: "The expected value with its unit, like \"1.2us\"; in place of `min` and `max`.",
        schema: amount,
        read: Some(|limit, node, _| {
            limit.reference = Some(node.clone());
            Ok(())
        }),
    },
    Declaration {
        name: "tolerance",
        description: "How much worse than `reference` a result may be, like \"10%\".",
        schema: amount,
        read: Some(|limit, node, _| {
            limit.tolerance = Some(node.parse_word(fraction)?);
            Ok(())
        }),
    },
    Declaration {
        name: "worst",
        description: "Bounds each launch's worst pair or host, in place of its value.",
        schema: || word_among(&PARTS),
        read: Some(|limit, node, _| {
            limit.worst = Some(node.one_of("part", &PARTS)?);
            Ok(())
        }),
    },
];

impl CompareTable {
    /// Reads one `[compare]`.
    pub(super) fn read(node: &Node, names: &Names) -> Result<CompareTable> {
        let table = node.table(&key_names(COMPARE_KEYS))?;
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
        let mut compare = CompareTable {
            span: node.span.clone(),
            axis: None,
            between_runs,
            baseline: None,
            filter: None,
            margin: None,
            require: Vec::new(),
            metrics: Vec::new(),
            scaling: None,
        };
        let mut reader = KeyReader::new(table, COMPARE_KEYS, names);
        reader.read_first(&mut compare, &["scaling", "axis", "metric"])?;
        reader.read_remaining(&mut compare)?;
        Ok(compare)
    }
}

fn names_run(axis: &Node) -> bool {
    axis.text().is_ok_and(|name| Key::of(name) == Key::Run)
}

impl LimitTable {
    /// Reads one `[[limit]]`.
    pub(super) fn read(node: &Node, names: &Names) -> Result<LimitTable> {
        let table = node.table(&key_names(LIMIT_KEYS))?;
        check_bound_keys(table)?;
        let mut limit = LimitTable {
            span: node.span.clone(),
            name: None,
            filter: table.read("where", |filter| {
                SuiteSelector::read(filter, &names.own_axes)
            })?,
            suite: None,
            nodes: None,
            exact: false,
            metric: table.require("metric", "\"time\"")?.clone(),
            min: None,
            max: None,
            reference: None,
            tolerance: None,
            worst: None,
        };
        KeyReader::new(table, LIMIT_KEYS, names).read_remaining(&mut limit)?;
        Ok(limit)
    }
}

/// Fails unless a limit has `reference` and `tolerance`, or else `min`, `max` or both.
fn check_bound_keys(table: CheckedTable<'_>) -> Result<()> {
    let bound = table.get("min").or(table.get("max"));
    if table.get("reference").is_some() {
        if let Some(bound) = bound {
            let message = "a limit with a `reference` has no `min` or `max`";
            let hint = "its bound follows from `reference` and `tolerance`; change those, or add a second limit";
            return Err(bound.span.error(message, hint));
        }
        table.require("tolerance", "\"10%\"")?;
    } else if let Some(tolerance) = table.get("tolerance") {
        let hint = "write `reference = \"2us\"` in place of `min` and `max`";
        return Err(tolerance
            .span
            .error("`tolerance` needs a `reference`", hint));
    } else if bound.is_none() {
        table.require("max", "\"2us\"")?;
    }
    Ok(())
}

/// Checks a limit's name, which must fit between the dots of `--set limit.NAME.KEY=VALUE`.
fn limit_name(name: &str) -> Result<String, Problem> {
    let is_allowed = |letter: char| letter.is_alphanumeric() || letter == '-' || letter == '_';
    if name.chars().all(is_allowed) && name.chars().any(char::is_alphabetic) {
        return Ok(name.to_owned());
    }
    let hint = "use letters, and if you like digits, `-` and `_`, as in \"latency-8B\"";
    Err(Problem::new(format!("{name:?} cannot name a limit"), hint))
}
