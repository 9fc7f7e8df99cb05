//! Writes the `mpitrial run` line that measures one cell again.
//!
//! The line names no file of the account that made the run, so that any reader of the report can
//! use it.

use std::path::Path;

use itertools::Itertools;

use super::Subject;
use crate::analysis::{Cell, is_run_axis};
use crate::base::text::escape::quote;
use crate::model::{Key, ParamKind, SuiteSource, Value};
use crate::present::document::{CellEntry, PageLink};
use crate::present::names;
use crate::suite;

/// The environment variables that belong to an account or a session.
const ACCOUNT_VARIABLES: [&str; 6] = ["HOME", "USER", "LOGNAME", "PATH", "PWD", "TMPDIR"];

/// Gives the entry its line, and a link to the suite that the line needs, unless that suite is
/// bundled. `suites` are those that the report holds.
pub fn add<'a>(
    subject: &Subject<'a>,
    cell: Cell<'a>,
    suites: &[&SuiteSource],
    entry: &mut CellEntry,
) {
    // A cell that a driver added is in no suite.
    if cell.plan.planned_cell.is_some() {
        return;
    }
    let (run, _) = cell.sources[0];
    let Some(source) = &subject.dataset.runs[run].header.suite else {
        return;
    };
    let mut file = Path::new(&source.name)
        .file_name()
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned();
    let is_bundled =
        suite::bundled().any(|(name, text)| name == source.name && text == source.text);
    if !is_bundled {
        let stem = file.trim_start_matches('-').trim_end_matches(".toml");
        file = format!("{stem}.toml");
        let place = suites.iter().position(|other| other.text == source.text);
        entry.suite = Some(PageLink {
            name: file.clone(),
            id: place.map(|place| format!("suite-{}", place + 1)),
        });
    }
    entry.repeat = Some(command_line(subject, cell, source, &file));
}

fn command_line<'a>(
    subject: &Subject<'a>,
    cell: Cell<'a>,
    source: &SuiteSource,
    file: &str,
) -> String {
    let mut words = Vec::new();
    for (name, value) in &source.variables {
        if is_portable(name)
            && let Some(value) = value
        {
            words.push(format!("{name}={}", quote(value)));
        }
    }
    words.push(format!("mpitrial run {}", quote(file)));
    if let Some(site) = &source.site {
        words.push(format!("--site {}", quote(&site.label())));
    }
    for set in &source.set {
        words.push(format!("--set {}", quote(set)));
    }
    let selectors = selectors(subject, cell);
    for selector in source.filter.iter().chain(&selectors).unique() {
        words.push(format!("--where {}", quote(selector)));
    }
    if let Some(rounds) = source.rounds {
        words.push(format!("--rounds {rounds}"));
    }
    if cell.plan.code.is_some()
        && let Some(input) = source.stdin.as_deref().and_then(Path::file_name)
    {
        words.push(format!("< {}", quote(&input.to_string_lossy())));
    }
    words.join(" ")
}

/// The `KEY=VALUE` arguments of `--where` that pick this cell out of its suite.
fn selectors<'a>(subject: &Subject<'a>, cell: Cell<'a>) -> Vec<String> {
    let mut keys = Vec::new();
    let axes = &subject.names.axes;
    if let Some(kernel) = axes.iter().find(|axis| Key::of(axis) == Key::Kernel) {
        keys.push(kernel.as_str());
    }
    for key in subject.names.distinguishing_axes(cell) {
        if !is_run_axis(key) {
            keys.push(key.as_str());
        }
    }
    let mut selectors = Vec::new();
    for key in keys {
        if let Some(value) = cell.keys.get(key) {
            selectors.push(format!("{key}={}", selector_value(cell, key, value)));
        }
    }
    selectors
}

/// Whether a variable may be set for another account, and a shell takes its name for no more than a
/// name.
fn is_portable(name: &str) -> bool {
    let is_plain = name
        .chars()
        .all(|character| character.is_ascii_alphanumeric() || character == '_');
    is_plain && !ACCOUNT_VARIABLES.contains(&name)
}

/// Spells a value so that `--where` reads it back as the same value.
fn selector_value(cell: Cell, key: &str, value: &Value) -> String {
    let is_duration = matches!(
        names::param_kind(cell, key),
        Some(ParamKind::Duration { .. })
    );
    let is_bare = |character: char| character.is_alphanumeric() || "_-:./".contains(character);
    match value {
        Value::Float(_) if is_duration => format!("{value}s"),
        // A string in JSON's syntax is also a string in TOML's.
        Value::Text(text) if text.is_empty() || !text.chars().all(is_bare) => {
            serde_json::Value::from(&**text).to_string()
        }
        _ => value.to_string(),
    }
}
