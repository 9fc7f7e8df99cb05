//! Planning: which cells a suite gives, and how its mistakes are reported. Nothing is launched.

mod cells;
mod commands;
mod finding;
mod hosts;
mod mistakes;
mod parallel;
mod site_limits;
mod sites;
mod topology;

use crate::support::{Json, Sandbox};

/// The rows of `plan --format json`.
#[track_caller]
fn planned(suite: &str, args: &str) -> Vec<Json> {
    Sandbox::with_suite(suite)
        .mpitrial(&format!("plan suite.toml --format json {args}"))
        .exits(0)
        .rows()
}

/// The values of some columns in each row, as words.
fn columns(rows: &[Json], keys: &[&str]) -> Vec<String> {
    let word = |value: &Json| value.as_str().map_or(value.to_string(), str::to_owned);
    rows.iter()
        .map(|row| {
            keys.iter()
                .map(|key| word(&row[key]))
                .collect::<Vec<_>>()
                .join(" ")
        })
        .collect()
}
