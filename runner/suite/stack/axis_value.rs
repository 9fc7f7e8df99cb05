//! Reads `[axis.NAME.VALUE]`, which says what a value of one of the user's own axes does.

use std::path::PathBuf;

use miette::Result;

use super::extras::{self, HasExtras};
use crate::site::tables::Extras;
use crate::suite::declaration::{Declaration, KeyReader, Names, key_names};
use crate::suite::node::{NodeKind, TomlEntry};
use crate::suite::schema::{amount, text};

/// The seconds that an axis's `before` or `after` may take, unless the suite gives a `timeout`.
const DEFAULT_COMMAND_TIMEOUT: f64 = 600.0;

/// One `[axis.NAME.VALUE]`: a value of one of the user's own axes.
#[derive(Debug, Clone, Default)]
pub struct AxisValue {
    pub axis: String,
    pub name: String,
    pub extras: Extras,
    /// A shell command that brings the value into force.
    pub before: Option<String>,
    /// A shell command that undoes `before`.
    pub after: Option<String>,
    /// Seconds that each of the two commands may take.
    pub timeout: f64,
    /// The folder that the two commands run in, unless it is the suite's.
    pub folder: Option<PathBuf>,
    /// The `[vars]` that the two commands get.
    pub vars: Vec<(String, String)>,
}

/// The keys of `[axis.NAME.VALUE]`.
pub(in crate::suite) const KEYS: &[Declaration<AxisValue>] = &[
    extras::env(),
    extras::launcher_args(),
    Declaration {
        name: "before",
        description: "A shell command that brings the value into force.",
        schema: text,
        read: Some(|value, node, _| {
            value.before = Some(node.text()?.to_owned());
            Ok(())
        }),
    },
    Declaration {
        name: "after",
        description: "A shell command that undoes it. It always runs.",
        schema: text,
        read: Some(|value, node, _| {
            value.after = Some(node.text()?.to_owned());
            Ok(())
        }),
    },
    Declaration {
        name: "timeout",
        description: "For each of the two commands.",
        schema: amount,
        read: Some(|value, node, _| {
            value.timeout = node.seconds()?;
            Ok(())
        }),
    },
];

impl HasExtras for AxisValue {
    fn extras_mut(&mut self) -> &mut Extras {
        &mut self.extras
    }
}

impl AxisValue {
    /// Reads one entry of `[axis.NAME]`, where `axis` is the NAME.
    pub(in crate::suite) fn read(
        axis: &str,
        TomlEntry { key, node }: &TomlEntry,
        names: &Names,
    ) -> Result<AxisValue> {
        if !matches!(node.kind, NodeKind::Table(_)) || key.as_str() == "env" {
            let hint = format!(
                "each value has a table of its own, like [axis.{axis}.on]; the matrix then lists them"
            );
            let message = format!("`{}` is not a value of the axis {axis:?}", key.value);
            return Err(key.span.error(message, hint));
        }
        let table = node.table(&key_names(KEYS))?;
        let mut value = AxisValue {
            axis: axis.to_owned(),
            name: key.to_string(),
            timeout: DEFAULT_COMMAND_TIMEOUT,
            ..AxisValue::default()
        };
        KeyReader::new(table, KEYS, names).read_remaining(&mut value)?;
        if let Some(command) = table.get("before").or(table.get("after")) {
            value.folder = command.span.folder_to_run_in();
            value.vars = command.span.source.variables.for_shell();
        }
        Ok(value)
    }

    /// Whether the value has a `before` or an `after`.
    pub fn has_commands(&self) -> bool {
        self.before.is_some() || self.after.is_some()
    }
}
