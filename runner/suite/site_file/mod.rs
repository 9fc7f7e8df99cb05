//! Site files, which hold what is one cluster's: its MPIs, its batch system, its interfaces and the
//! numbers that it should reach.
//!
//! A site file has some of a suite's tables. It is merged below the suite before any of them is read.

mod find;
mod partition;
mod trust;

use miette::Result;
use serde_json::Value;

use super::compose::{Composer, FileAccess};
use super::node::{Node, TomlEntry};
use super::read;
use super::schema::{KeySchema, key_schemas, map_of, one_or_list, table, text};
use crate::model::SuiteSource;
pub(super) use find::NO_SITE;
use find::{Found, Search};
pub use partition::check_job_partition;
pub(super) use partition::{check_requested_partition, tables_for};
pub(super) use trust::refuse_if_strangers_write;

/// The environment variable that stands in for `--site`.
const SITE_VARIABLE: &str = "MPITRIAL_SITE";

/// The tables of a suite that a site file and each of its partitions may have.
const TABLES: [&str; 6] = [
    "mpi",
    "launch",
    "defaults",
    "vars",
    "limit",
    "known_failure",
];

/// Reads the files that a new suite needs besides its own: the site file, and all that the two
/// include. `choice` is the value of `--site`. `submit_flag` says whether `--submit`, if it is given,
/// asks for a job. Returns a line for the user about the site, if there is something to say.
pub fn attach_site(
    source: &mut SuiteSource,
    choice: Option<&str>,
    submit_flag: Option<bool>,
) -> Result<Option<String>> {
    let choice = with_environment(choice);
    let Found {
        mut site,
        named_partition,
        access,
    } = match find::find(&choice, source)? {
        Search::Found(found) => found,
        Search::Nothing(note) => {
            attach_includes(source)?;
            return Ok(note);
        }
    };
    let composed = Composer::new(source)?.site(&site, access)?;
    site.included = composed.included;
    source.site = Some(site.clone());

    site.partition = partition::choose(&composed.tree, named_partition, source, submit_flag)?;
    let line = site.describe();
    source.site = Some(site);
    attach_includes(source)?;
    Ok(Some(line))
}

/// The value of `--site`, with what it leaves open taken from [`SITE_VARIABLE`].
fn with_environment(choice: Option<&str>) -> String {
    let variable = std::env::var(SITE_VARIABLE).unwrap_or_default();
    match choice.map(str::trim) {
        None => variable.trim().to_owned(),
        Some(partition) if partition.starts_with(':') => {
            let (site, _) = find::split_partition(variable.trim());
            format!("{site}{partition}")
        }
        Some(choice) => choice.to_owned(),
    }
}

/// Reads the files that the suite itself includes.
fn attach_includes(source: &mut SuiteSource) -> Result<()> {
    source.included = Composer::new(source)?.all(FileAccess::Disk)?.included;
    Ok(())
}

/// Checks the outermost keys of a site file, and those of its partitions.
pub(super) fn check_keys(tree: &Node) -> Result<()> {
    check_table(tree, &file_keys())?;
    if let Some(partitions) = tree.get("partition") {
        if partitions.scalar().is_ok() {
            let hint = "put it under [launch], or write a table [partition.NAME]";
            return Err(partitions.span.error("`partition` is no table", hint));
        }
        for partition in partitions.entries()? {
            check_table(&partition.node, &partition_keys())?;
        }
    }
    Ok(())
}

fn check_table(node: &Node, keys: &[KeySchema]) -> Result<()> {
    let known: Vec<&str> = keys.iter().map(|key| key.name).collect();
    for TomlEntry { key, .. } in node.entries()? {
        let is_suites = read::KEYS.iter().any(|suites| suites.name == key.as_str());
        if is_suites && !known.contains(&key.as_str()) {
            let hint = match key.as_str() {
                "matrix" => "a site gives keys of the matrix under [defaults]",
                "measure" => "write `measure.KEY` under [defaults]",
                _ => "move it",
            };
            let message = format!(
                "`{}` does not belong in this part of a site file",
                key.value
            );
            return Err(key.span.error(message, hint));
        }
    }
    node.table(&known)?;
    Ok(())
}

/// The keys of a `[partition.NAME]`.
fn partition_keys() -> Vec<KeySchema> {
    let mut keys = vec![
        KeySchema {
            name: "description",
            description: "What it is.",
            value: text(),
        },
        KeySchema {
            name: "match",
            description: "Patterns with `*`, for the name of a host or of a Slurm cluster.",
            value: one_or_list(text()),
        },
    ];
    let tables = key_schemas(read::KEYS).into_iter();
    keys.extend(tables.filter(|key| TABLES.contains(&key.name)));
    keys
}

/// The outermost keys of a site file.
fn file_keys() -> Vec<KeySchema> {
    let mut keys = vec![
        KeySchema {
            name: "name",
            description: "The site's name in results. The default is the file's.",
            value: text(),
        },
        KeySchema {
            name: "partition",
            description: "What differs in each of the site's partitions.",
            value: map_of(table(partition_keys())),
        },
    ];
    let of_suites = key_schemas(read::KEYS).into_iter();
    keys.extend(of_suites.filter(|key| key.name == "include"));
    keys.extend(partition_keys());
    keys
}

/// The schema of a site file's outermost table.
pub(super) fn table_schema() -> Value {
    table(file_keys())
}
