//! Linux's system calls, `/proc` and `/sys`.

mod cards;
mod container;
mod counters;
mod held;
mod host;
mod network;
mod pages;
mod redirect;
mod scheduling;

use std::path::Path;

pub use cards::*;
pub use container::*;
pub use counters::*;
pub use host::*;
pub use network::*;
pub use pages::*;
pub use redirect::*;
pub use scheduling::*;

/// A small file of `/proc` or `/sys`, without its last newline.
fn read(path: impl AsRef<Path>) -> Result<String, String> {
    let path = path.as_ref();
    let bytes = std::fs::read(path).map_err(|error| format!("{}: {error}", path.display()))?;
    Ok(String::from_utf8_lossy(&bytes).trim_end().to_owned())
}

/// The names in a folder, sorted; none if it cannot be read.
fn names_in(folder: impl AsRef<Path>) -> Vec<String> {
    let entries = std::fs::read_dir(folder).into_iter().flatten().flatten();
    let mut names: Vec<String> = entries
        .filter_map(|entry| entry.file_name().into_string().ok())
        .collect();
    names.sort();
    names
}

/// The number in a file's line `name: 123 unit`.
fn number_in(path: &str, name: &str) -> Result<u64, String> {
    let number = |line: &str| {
        let (_, value) = line.split_once(':').filter(|(key, _)| key.trim() == name)?;
        value.split_whitespace().next()?.parse().ok()
    };
    read(path)?
        .lines()
        .find_map(number)
        .ok_or_else(|| format!("{path} has no {name}"))
}

/// A field of a task's `stat` file, numbered as in proc(5). The second, its name, may hold anything.
fn stat_field<T: std::str::FromStr>(stat: &str, number: usize) -> Option<T> {
    stat.rsplit_once(')')?
        .1
        .split_whitespace()
        .nth(number - 3)?
        .parse()
        .ok()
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
