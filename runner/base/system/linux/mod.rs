//! What we learn and control through Linux's system calls, `/proc` and `/sys`.
//!
//! This file has the parsers that the submodules share. `portable` stands in for this module on
//! other systems, so whatever is exported here needs a counterpart there.

mod cards;
mod container;
mod counters;
mod gpus;
mod held;
mod host;
mod network;
mod numa;
mod pages;
mod processor;
mod queue_pairs;
mod rdma_counters;
mod rdma_ports;
mod redirect;
mod sched_ext;
mod scheduling;
mod verbs;

use std::ops::Range;
use std::path::Path;

pub use cards::*;
pub use container::*;
pub use counters::*;
pub use host::*;
pub use network::*;
pub use numa::*;
pub use pages::*;
pub use processor::*;
pub use queue_pairs::*;
pub use rdma_counters::*;
pub use redirect::*;
pub use sched_ext::*;
pub use scheduling::*;
pub(super) use verbs::*;

use super::{Unobserved, page_size};

/// Reads a small file of `/proc` or `/sys`, without its last newline.
fn read(path: impl AsRef<Path>) -> Result<String, Unobserved> {
    let path = path.as_ref();
    let bytes = std::fs::read(path).map_err(|error| Unobserved::because(path.display(), error))?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

/// The names in a folder, sorted. The list is empty if the folder cannot be read.
fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// The number in a file's line `name: 123 unit`.
fn number_in(path: &str, name: &str) -> Result<u64, Unobserved> {
    for line in read(path)?.lines() {
        if let Some((key, value)) = line.split_once(':')
            && key.trim() == name
            && let Some(word) = value.split_whitespace().next()
            && let Ok(number) = word.parse()
        {
            return Ok(number);
        }
    }
    Err(Unobserved(format!("{path} has no {name}")))
}

/// A field of a task's `stat` file, numbered as in proc(5).
fn stat_field<T: std::str::FromStr>(stat: &str, number: usize) -> Option<T> {
    // The second field is the task's name in brackets, which may hold any character. So fields are
    // counted from the third.
    let (_, after_name) = stat.rsplit_once(')')?;
    let field = after_name.split_whitespace().nth(number - 3)?;
    field.parse().ok()
}

/// Splits a line of `/proc/self/cgroup` into its controllers and the path of our group. In version
/// 2 of control groups, the list of controllers is empty.
fn parse_cgroup_line(line: &str) -> Option<(&str, &str)> {
    let (_hierarchy, rest) = line.split_once(':')?;
    rest.split_once(':')
}

/// Reads a range of addresses as `/proc/self/maps` spells it, such as `7f00a000-7f00c000`.
fn parse_address_range(text: &str) -> Option<Range<usize>> {
    let (start, end) = text.split_once('-')?;
    let start = usize::from_str_radix(start, 16).ok()?;
    let end = usize::from_str_radix(end, 16).ok()?;
    Some(start..end)
}

/// A folder with these files, for a made-up `/sys`.
#[cfg(test)]
fn made_up(files: &[(&str, &str)]) -> tempfile::TempDir {
    let root = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = root.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, format!("{text}\n")).unwrap();
    }
    root
}
