//! Writes a run's references as `[[limit]]` tables, which can be appended to a site file or a suite.

use std::io;

use itertools::Itertools;
use sha2::{Digest, Sha256};

use crate::analysis::{PointReference, References};
use crate::base::text::escape::{toml_key, toml_text, visible};
use crate::base::text::units::{self, one_line};
use crate::model::{Header, Key, ParamKind, ProgramTime, Value};

/// The units in which a value in each base unit is written, from the greatest to the least.
const UNITS: [(&str, [(&str, f64); 4]); 3] = [
    ("s", [("s", 1.0), ("ms", 1e-3), ("us", 1e-6), ("ns", 1e-9)]),
    (
        "B/s",
        [("GB/s", 1e9), ("MB/s", 1e6), ("kB/s", 1e3), ("B/s", 1.0)],
    ),
    (
        "1/s",
        [("G/s", 1e9), ("M/s", 1e6), ("k/s", 1e3), ("/s", 1.0)],
    ),
];

/// Writes a comment on where the references come from, and then a table for each.
pub fn write_references(
    references: &References,
    header: &Header,
    out: &mut dyn io::Write,
) -> io::Result<()> {
    // The first line is empty, since the file that this is appended to may not end in a newline.
    writeln!(out)?;
    let (suite, started) = (&header.name, &header.started);
    write_comment(
        &format!("References from the run of {suite} at {started}."),
        out,
    )?;
    for left_out in &references.left_out {
        write_comment(
            &format!("Left out {}: {}", left_out.name, left_out.reason),
            out,
        )?;
    }
    // The label `site` does not tell the partition, since `--label` may replace it.
    let site = header.suite.as_ref().and_then(|suite| suite.site.as_ref());
    let table = match site.and_then(|site| site.partition.as_ref()) {
        Some(partition) => format!("partition.{}.limit", toml_key(partition)),
        None => "limit".to_owned(),
    };
    for (point, name) in references.points.iter().zip(names(&references.points)) {
        writeln!(out, "\n[[{table}]]")?;
        writeln!(out, "name      = {}", toml_text(&name))?;
        write_keys(point, out)?;
    }
    Ok(())
}

fn write_comment(text: &str, out: &mut dyn io::Write) -> io::Result<()> {
    writeln!(out, "# {}", visible(&one_line(text)))
}

/// Writes all keys of a limit but its name.
fn write_keys(point: &PointReference, out: &mut dyn io::Write) -> io::Result<()> {
    if let Some(suite) = &point.cell.suite {
        writeln!(out, "suite     = {}", toml_text(suite))?;
    }
    writeln!(out, "where     = {}", selection(point))?;
    writeln!(out, "nodes     = {}", point.cell.nodes)?;
    writeln!(out, "exact     = true")?;
    writeln!(out, "metric    = {}", toml_text(&point.metric.name))?;
    writeln!(out, "reference = {}", reference_value(point))?;
    writeln!(
        out,
        "tolerance = \"{:.0}%\"",
        100.0 * point.reference.tolerance
    )
}

/// The point's size, unless its kernel has none.
fn size_of(point: &PointReference) -> Option<u64> {
    let size = point.at.point.size;
    (size > 0 || point.at.cell.kernel.default_sizes.is_some()).then_some(size)
}

/// The limit's `where`.
fn selection(point: &PointReference) -> String {
    let mut entries = Vec::new();
    for (name, value) in &point.cell.keys {
        let key = name.splitn(2, '.').map(toml_key).join(".");
        let value = match value {
            _ if is_duration(Key::of(name), point) => format!("\"{value}s\""),
            Value::Text(text) => toml_text(text),
            Value::Float(number) => format!("{number:?}"),
            Value::Bool(_) | Value::Int(_) => value.to_string(),
        };
        entries.push(format!("{key} = {value}"));
    }
    if let Some(size) = size_of(point) {
        entries.push(format!("size = {size}"));
    }
    format!("{{ {} }}", entries.join(", "))
}

/// Whether a key's value is stored in seconds, and must be typed with a unit.
fn is_duration(key: Key, point: &PointReference) -> bool {
    match key {
        Key::Measure(name) => matches!(name, "timeout" | "time_per_size"),
        Key::Param(name) => point
            .at
            .cell
            .kernel
            .params
            .iter()
            .any(|param| param.name == name && matches!(param.kind, ParamKind::Duration { .. })),
        _ => false,
    }
}

/// The reference as TOML: text with a unit, or else a number in the metric's base unit.
fn reference_value(point: &PointReference) -> String {
    let value = point.reference.value;
    let metric = point.metric;
    // The unit of any other metric of a program may be unknown until the program has run.
    let has_known_unit = point.at.cell.is_bundled()
        || matches!(metric.name.as_str(), "time" | "bandwidth" | "rate")
        || ProgramTime::ALL
            .iter()
            .any(|time| time.name() == metric.name);
    if has_known_unit && let Some((_, units)) = UNITS.iter().find(|(base, _)| *base == metric.unit)
    {
        let fitting = units.iter().find(|(_, factor)| value >= *factor);
        let (unit, factor) = fitting.unwrap_or(&units[3]);
        return format!("\"{}{unit}\"", rounded(value / factor));
    }
    let comment = visible(&one_line(&metric.unit)).into_owned();
    match comment.as_str() {
        "" => format!("{:?}", rounded(value)),
        unit => format!("{:?}  # {unit}", rounded(value)),
    }
}

/// Rounds to four significant digits.
fn rounded(value: f64) -> f64 {
    format!("{value:.3e}").parse().unwrap_or(value)
}

/// A name for each reference. It follows from what the limit selects, so every run gives a point the same
/// name. Names that would be alike end in a hash of their selection.
fn names(points: &[PointReference]) -> Vec<String> {
    let mut names: Vec<String> = points.iter().map(readable_name).collect();
    let counts = names.iter().cloned().counts();
    for (name, point) in names.iter_mut().zip(points) {
        if counts[name.as_str()] > 1 {
            let hash = Sha256::digest(selection(point));
            *name += &format!("-{:02x}{:02x}{:02x}", hash[0], hash[1], hash[2]);
        }
    }
    names
}

/// Such as `pingpong-time-8B-ranks_2-shm-nodes_1`.
fn readable_name(point: &PointReference) -> String {
    let mut words: Vec<String> = point.cell.suite.iter().cloned().collect();
    words.push(point.at.cell.keys.kernel().to_string());
    words.push(point.metric.name.clone());
    words.extend(size_of(point).map(|size| units::size(size).replace(' ', "")));
    for (name, value) in &point.cell.keys {
        match Key::of(name) {
            Key::Kernel => {}
            Key::MPI | Key::TRANSPORT => words.push(value.to_string()),
            _ => words.push(format!("{}_{value}", Key::without_prefix(name))),
        }
    }
    words.push(format!("nodes_{}", point.cell.nodes));
    let is_forbidden = |letter: char| !letter.is_alphanumeric() && letter != '-';
    words.join("-").replace(is_forbidden, "_")
}
