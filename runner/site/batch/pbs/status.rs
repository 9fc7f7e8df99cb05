//! Reads what `qstat` and `pbsnodes` print about jobs, queues, the server and hosts.
//!
//! Each object has a heading, and then indented lines `NAME = VALUE`. A long value continues on
//! lines that start with a tab.

use std::collections::BTreeMap;
use std::process::Command;

use crate::base::process::ask;

/// The attributes of one object, by name.
pub type Attributes = BTreeMap<String, String>;

/// The objects that a command lists. There are none if it fails.
pub fn list(program: &str, args: &[&str]) -> Vec<Attributes> {
    let text = ask(Command::new(program).args(args));
    parse(&text.unwrap_or_default())
}

/// The attributes of the one object that `qstat` is asked about. There are none if it fails.
pub fn qstat(args: &[&str]) -> Attributes {
    list("qstat", args).pop().unwrap_or_default()
}

pub fn parse(text: &str) -> Vec<Attributes> {
    let objects = parse_with_headings(text).into_iter();
    objects.map(|(_, attributes)| attributes).collect()
}

/// Each object's heading, such as `Queue: workq`, with its attributes.
pub fn parse_with_headings(text: &str) -> Vec<(String, Attributes)> {
    let mut objects = Vec::new();
    for line in text.replace("\n\t", "").lines() {
        if line.starts_with(|first: char| !first.is_whitespace()) {
            objects.push((line.trim().to_owned(), Attributes::new()));
        } else if let Some((name, value)) = line.trim().split_once(" = ")
            && let Some((_, object)) = objects.last_mut()
        {
            object.insert(name.to_owned(), value.to_owned());
        }
    }
    objects
}
