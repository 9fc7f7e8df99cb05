//! Splits OSU's heading into columns, and tells which metric each column holds.

use std::sync::LazyLock;

use regex::Regex;

use crate::store::import::damage::Damage;
use crate::store::import::kernel::{FASTEST_RANK, ImportedMetric, MEAN_RANK, bundled};
use crate::store::import::text::slug;

/// Matches the name of one column, which may hold spaces, at the start of a text.
static COLUMN: LazyLock<Regex> = LazyLock::new(|| {
    let pattern = r"^(?:Size|Iterations|Validation|Transmit Size|MB/s(?:ec)?|Messages/s(?:ec)?|[^()]+\([^()]+\))";
    Regex::new(pattern).expect("a valid pattern")
});

/// What one column holds.
pub enum Column {
    Size,
    Iterations,
    Validation,
    Ignored,
    /// A metric, and the power of ten that turns the column's values into base units.
    Number(ImportedMetric, i32),
}

/// The names of a heading's columns, with their units.
pub fn column_names(heading: &str) -> Result<Vec<String>, Damage> {
    let single_spaced = Vec::from_iter(heading.split_whitespace()).join(" ");
    let mut rest = single_spaced.trim_start_matches(['#', ' ']);
    let mut names = Vec::new();
    while !rest.is_empty() {
        let Some(name) = COLUMN.find(rest) else {
            return Err(Damage::UnknownColumn(rest.to_string()));
        };
        names.push(name.as_str().to_owned());
        rest = rest[name.end()..].trim_start();
    }
    Ok(names)
}

impl Column {
    /// Reads one column's heading. `has_max` says whether the table has the slowest rank's time.
    pub fn parse(heading: &str, kernel: &str, has_max: bool) -> Result<Column, Damage> {
        let (name, unit) = heading
            .trim_end_matches(')')
            .split_once('(')
            .unwrap_or((heading, heading));
        let name = slug(name);
        let column = match (name.as_str(), unit) {
            ("size", _) => Column::Size,
            ("iterations", _) => Column::Iterations,
            ("validation", _) => Column::Validation,
            ("transmit-size", _) => Column::Ignored,
            (_, "us") => Column::Number(time_metric(&name, heading, kernel, has_max), -6),
            (_, "MB/s" | "MB/sec") => Column::Number(bandwidth_metric(&name, heading, kernel), 6),
            (_, "Messages/s" | "Messages/sec") => {
                let definition =
                    "the messages that all pairs together send in a second, one way only";
                Column::Number(ImportedMetric::own("rate", definition), 0)
            }
            ("overlap", "%") => {
                let definition = "OSU's column \"Overlap\", as a fraction";
                Column::Number(ImportedMetric::own("overlap", definition), -2)
            }
            _ => return Err(Damage::UnknownColumn(heading.to_string())),
        };
        Ok(column)
    }

    pub fn is_number(&self) -> bool {
        matches!(self, Column::Number(..))
    }
}

fn time_metric(name: &str, heading: &str, kernel: &str, has_max: bool) -> ImportedMetric {
    let is_collective = bundled(kernel).is_some() || name != "latency";
    match name {
        "latency" | "avg-latency" if kernel == "pingpong" => ImportedMetric::ours("time"),
        "latency" | "avg-latency" if has_max => ImportedMetric::own("time_avg", MEAN_RANK),
        "latency" | "avg-latency" if is_collective => ImportedMetric::own("time", MEAN_RANK),
        "min-latency" => ImportedMetric::own("time_min", FASTEST_RANK),
        "max-latency" => ImportedMetric::slowest_rank(kernel),
        "latency" | "overall" => as_printed("time", heading),
        _ => further_metric("time", name, heading),
    }
}

fn bandwidth_metric(name: &str, heading: &str, kernel: &str) -> ImportedMetric {
    if name.contains("tail") {
        return further_metric("bandwidth", name, heading);
    }
    match kernel {
        "bandwidth" | "bibandwidth" => ImportedMetric::ours("bandwidth"),
        "message-rate" => ImportedMetric::own(
            "bandwidth",
            "the bytes that all pairs together send in a second, one way only",
        ),
        _ => as_printed("bandwidth", heading),
    }
}

/// A metric that is defined only by the heading of its column.
fn as_printed(metric: &str, heading: &str) -> ImportedMetric {
    ImportedMetric::own(metric, format!("OSU's column \"{heading}\""))
}

/// A time or a bandwidth besides the main one, named after its column, such as `time_p99`.
fn further_metric(quantity: &str, name: &str, heading: &str) -> ImportedMetric {
    let detail = name
        .trim_end_matches("-tail-lat")
        .trim_end_matches("-tail-bw")
        .replace('-', "_");
    as_printed(&format!("{quantity}_{detail}"), heading)
}
