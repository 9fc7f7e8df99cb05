//! The table `[[known_failure]]`, as it was typed. `plan` checks it against the cells and limits.

use miette::Result;
use serde_json::json;

use super::declaration::{Declaration, KeyReader, Names, key_names};
use super::matrix::SuiteSelector;
use super::node::Node;
use super::schema::text;
use crate::base::text::source::Span;

/// Points that are expected to fail, or to break a limit.
#[derive(Debug, Clone)]
pub struct KnownFailureTable {
    pub span: Span,
    pub filter: Option<SuiteSelector>,
    /// The name of the only limit that is excused.
    pub limit: Option<String>,
    pub reason: String,
}

/// The keys of `[[known_failure]]`.
pub(super) const KEYS: &[Declaration<KnownFailureTable>] = &[
    Declaration {
        name: "where",
        description: "The points that are expected to fail.",
        schema: || json!({ "type": "object" }),
        read: Some(|known, node, names| {
            let selector = SuiteSelector::read(node, &names.own_axes)?;
            if selector.axes.is_empty() && selector.sizes.is_none() {
                let message = "this known failure would excuse every cell";
                let hint = "name the cells, as in `where = { transport = \"ucx\" }`";
                return Err(node.span.error(message, hint));
            }
            known.filter = Some(selector);
            Ok(())
        }),
    },
    Declaration {
        name: "limit",
        description: "The name of the only limit that is excused.",
        schema: text,
        read: Some(|known, node, _| {
            known.limit = Some(node.text()?.to_owned());
            Ok(())
        }),
    },
    Declaration {
        name: "reason",
        description: "Why they fail. Reports show it.",
        schema: text,
        // `KnownFailureTable::read` requires it.
        read: None,
    },
];

impl KnownFailureTable {
    /// Reads one `[[known_failure]]`.
    pub(super) fn read(node: &Node, names: &Names) -> Result<KnownFailureTable> {
        let table = node.table(&key_names(KEYS))?;
        if table.get("limit").is_none() {
            table.require("where", "{ transport = \"ucx\" }")?;
        }
        let reason = table.require("reason", "\"hangs since the last upgrade\"")?;
        if reason.text()?.trim().is_empty() {
            let hint = "say why it fails, or where that is tracked";
            return Err(reason.span.error("`reason` is empty", hint));
        }
        let mut known = KnownFailureTable {
            span: node.span.clone(),
            filter: None,
            limit: None,
            reason: reason.text()?.trim().to_owned(),
        };
        KeyReader::new(table, KEYS, names).read_remaining(&mut known)?;
        Ok(known)
    }
}
