//! The `mpitrial run` line that measures one cell again. It names no file of the account that made the run.

use std::path::Path;

use itertools::{Itertools, chain};

use super::{Cell, Subject};
use crate::analysis::is_run_axis;
use crate::model::{ParamKind, SuiteSource, Value};
use crate::present::document::{CellEntry, Link};
use crate::suite;
use crate::text::escape::quote;

/// Gives the entry its line, and the suite that the line needs unless that is bundled. `suites` are those that
/// the report holds.
pub fn add<'a>(
    subject: &Subject<'a>,
    cell: Cell<'a>,
    suites: &[&SuiteSource],
    entry: &mut CellEntry,
) {
    let header = &subject.dataset.runs[cell.sources[0].0].header;
    // A cell that a driver added is in no suite.
    let Some(source) = header.suite.as_ref().filter(|_| cell.plan.like.is_none()) else {
        return;
    };
    let is_bundled =
        suite::bundled().any(|(name, text)| name == source.name && text == source.text);
    let mut file = Path::new(&source.name)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    if !is_bundled {
        file = format!(
            "{}.toml",
            file.trim_start_matches('-').trim_end_matches(".toml")
        );
        let place = suites.iter().position(|other| other.text == source.text);
        entry.suite = Some(Link {
            name: file.clone(),
            id: place.map(|place| format!("suite-{}", place + 1)),
        });
    }
    let telling = subject
        .names
        .telling(cell)
        .iter()
        .map(String::as_str)
        .filter(|key| !is_run_axis(key));
    let has_kernels = subject.names.axes.iter().any(|axis| axis == "kernel");
    let picks = chain(has_kernels.then_some("kernel"), telling);
    let picks =
        picks.filter_map(|key| Some(format!("{key}={}", typed(cell, key, cell.keys.get(key)?))));
    let variables = source
        .variables
        .iter()
        .filter(|(name, _)| is_portable(name))
        .filter_map(|(name, value)| Some(format!("{name}={}", quote(value.as_ref()?))));
    let input = source
        .stdin
        .as_deref()
        .and_then(Path::file_name)
        .filter(|_| cell.plan.code.is_some());
    let mut words = chain![
        variables,
        [format!("mpitrial run {}", quote(&file))],
        source.set.iter().map(|set| format!("--set {}", quote(set))),
        source
            .filter
            .iter()
            .cloned()
            .chain(picks)
            .unique()
            .map(|pick| format!("--where {}", quote(&pick))),
        source.rounds.map(|rounds| format!("--rounds {rounds}")),
        input.map(|name| format!("< {}", quote(&name.to_string_lossy())))
    ];
    entry.repeat = Some(words.join(" "));
}

/// Whether a variable may be set for another account, and a shell takes its name for no more than a name.
fn is_portable(name: &str) -> bool {
    name.chars()
        .all(|letter| letter.is_ascii_alphanumeric() || letter == '_')
        && !["HOME", "USER", "LOGNAME", "PATH", "PWD", "TMPDIR"].contains(&name)
}

/// As `--where` reads it back.
fn typed(cell: Cell, key: &str, value: &Value) -> String {
    let param = key
        .strip_prefix("params.")
        .and_then(|name| cell.kernel.params.iter().find(|p| p.name == name));
    let is_bare = |letter: char| letter.is_alphanumeric() || "_-:./".contains(letter);
    match value {
        Value::Float(_)
            if param.is_some_and(|param| matches!(param.kind, ParamKind::Duration { .. })) =>
        {
            format!("{value}s")
        }
        // A string in JSON is one in TOML.
        Value::Text(text) if text.is_empty() || !text.chars().all(is_bare) => {
            serde_json::Value::from(&**text).to_string()
        }
        _ => value.to_string(),
    }
}
