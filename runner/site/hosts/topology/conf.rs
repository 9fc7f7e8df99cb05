//! Reads Slurm's `topology.conf`, and what `scontrol show topology` prints, which has the same
//! `KEY=VALUE` syntax.

use std::collections::HashMap;
use std::path::Path;
use std::sync::LazyLock;

use miette::{Result, bail, miette};
use regex::Regex;

use super::Switch;
use crate::site::hosts::{HostError, expand_nodelist, read_text, shortened};

const HELP: &str =
    "a line is like `SwitchName=leaf1 Nodes=n[01-16]` or `BlockName=rack1 Nodes=n[01-16]`";
/// This limit stops a file that includes itself.
const MAX_INCLUDE_DEPTH: usize = 8;

/// Matches one `KEY=VALUE`. Slurm allows spaces around the equals sign, and quotes around the value.
static FIELD: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r#"^(?<key>[A-Za-z]+)\s*=\s*(?:"(?<quoted>[^"]*)"|(?<bare>\S*))\s*"#)
        .expect("a valid pattern")
});

/// The switches and blocks of a file, and of the files that it includes.
pub fn read(path: &Path, text: &str) -> Result<Vec<Switch>> {
    let mut switches = Vec::new();
    read_into(&mut switches, path, text, 0)?;
    Ok(switches)
}

fn read_into(switches: &mut Vec<Switch>, path: &Path, text: &str, depth: usize) -> Result<()> {
    for (number, line) in joined_lines(text) {
        let place = format!("{}:{number}", path.display());
        if let Some(name) = included_file(&line) {
            if depth == MAX_INCLUDE_DEPTH {
                bail!("{place}: the files include each other without end");
            }
            let included = path.parent().unwrap_or(path).join(name);
            let text =
                read_text(&included, "a topology").map_err(|error| miette!("{place}: {error}"))?;
            read_into(switches, &included, &text, depth + 1)?;
        } else {
            let switch =
                read_line(&line).map_err(|cause| miette!(help = HELP, "{place}: {cause}"))?;
            switches.extend(switch);
        }
    }
    Ok(())
}

/// The lines that are not blank, without comments, each with its number. A line that ends in `\` is
/// joined with the next.
fn joined_lines(text: &str) -> Vec<(usize, String)> {
    let mut lines: Vec<(usize, String)> = Vec::new();
    let mut goes_on = false;
    for (index, line) in text.replace("\r\n", "\n").split(['\n', '\r']).enumerate() {
        let line = line.split('#').next().unwrap_or_default().trim_end();
        let content = line.strip_suffix('\\').unwrap_or(line);
        match lines.last_mut() {
            Some((_, start)) if goes_on => start.push_str(content),
            _ => lines.push((index + 1, content.trim_start().to_owned())),
        }
        goes_on = line.ends_with('\\');
    }
    lines.retain(|(_, line)| !line.is_empty());
    lines
}

/// The file that a line `Include FILE` names.
fn included_file(line: &str) -> Option<&str> {
    let (word, name) = line.split_once(char::is_whitespace)?;
    if word.eq_ignore_ascii_case("include") {
        Some(name.trim())
    } else {
        None
    }
}

/// Reads a switch or a block. It gives `None` for a valid line that puts no hosts on one.
fn read_line(line: &str) -> Result<Option<Switch>, HostError> {
    let fields = fields(line)?;
    if fields.contains_key("ringname") {
        return Err(HostError::Syntax(
            "a ring has no switches; use a tree or a block topology, or none".to_owned(),
        ));
    }
    let Some(name) = fields.get("switchname").or(fields.get("blockname")) else {
        // An aggregated block is several blocks together, each of which has its own line.
        if fields.contains_key("blocksizes") || fields.contains_key("aggregatedblock") {
            return Ok(None);
        }
        return Err(HostError::Syntax("it names no switch or block".to_owned()));
    };
    let Some(nodes) = fields.get("nodes") else {
        return Ok(None);
    };
    let hosts = expand_nodelist(nodes)?;
    Ok(Some(Switch {
        name: (*name).to_owned(),
        hosts,
        is_leaf: !fields.contains_key("switches"),
    }))
}

/// A line's values that are not empty, by their keys in lower case.
fn fields(line: &str) -> Result<HashMap<String, &str>, HostError> {
    let mut fields = HashMap::new();
    let mut rest = line;
    while !rest.is_empty() {
        let Some(field) = FIELD.captures(rest) else {
            return Err(HostError::Syntax(format!(
                "{:?} is not of the form KEY=VALUE",
                shortened(rest)
            )));
        };
        let value = field
            .name("quoted")
            .or(field.name("bare"))
            .map_or("", |value| value.as_str());
        rest = &rest[field[0].len()..];
        // `scontrol` prints an empty list as `(null)`.
        if value.is_empty() || value == "(null)" {
            continue;
        }
        let key = field["key"].to_ascii_lowercase();
        if fields.insert(key, value).is_some() {
            return Err(HostError::Syntax(format!(
                "{} is given twice",
                shortened(&field["key"])
            )));
        }
    }
    Ok(fields)
}
