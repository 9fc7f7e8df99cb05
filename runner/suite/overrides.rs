//! `KEY=VALUE` from the command line, for `--set`, `--where` and `--label`.
//!
//! `--set` and `--rounds` change the suite's TOML tree before it is read, so their values are
//! checked like any others.

use std::path::Path;
use std::sync::Arc;

use miette::Result;

use super::compose::merge;
use super::declaration::key_names;
use super::node::{Node, NodeKind, TomlEntry};
use super::read;
use crate::base::text::source::{Layer, Source, Span};
use crate::base::text::variables::Variables;
use crate::model::{Key, Value};

/// Reads a flag's `KEY=VALUE` as if it had been typed in a table. The value is TOML, or else bare
/// words that are split at commas.
pub fn assignment(
    flag: &str,
    text: &str,
    folder: &Path,
    variables: &Arc<Variables>,
) -> Result<TomlEntry> {
    let source = Source {
        name: flag.to_owned(),
        text: text.to_owned(),
        folder: folder.to_owned(),
        layer: Layer::Flag,
        variables: variables.clone(),
    };
    let whole = Span::all_of(&Arc::new(source));
    let (key, value) = text.split_once('=').unwrap_or_default();
    if key.trim().is_empty() || value.trim().is_empty() {
        return Err(whole.error(
            format!("{flag} needs a key and a value"),
            "expected KEY=VALUE, like transport=shm,tcp",
        ));
    }
    let key_span = whole.part(0..key.len());
    let value_span = trimmed(whole.part(key.len() + 1..text.len()));
    Ok(TomlEntry {
        key: key_span.with(key.trim().to_owned()),
        node: Node::value_at(&value_span).unwrap_or_else(|| bare_words(&value_span)),
    })
}

/// The span without the white space at its ends.
fn trimmed(span: Span) -> Span {
    let text = span.text();
    let start = span.range.end - text.trim_start().len();
    span.part(start..start + text.trim().len())
}

/// A value that is not TOML: a single word, or a list of the words between its commas.
fn bare_words(span: &Span) -> Node {
    let mut words: Vec<Node> = split_words(span).iter().map(bare_word).collect();
    if words.len() == 1 {
        return words.remove(0);
    }
    Node::new(span.clone(), NodeKind::List(words))
}

/// One word: a TOML value if it is one, and otherwise text.
fn bare_word(span: &Span) -> Node {
    let text = NodeKind::Scalar(Value::from(span.text()));
    Node::value_at(span).unwrap_or_else(|| Node::new(span.clone(), text))
}

/// Splits at commas, but not at those in `max(2, cores)` or `cpus:0,2`.
fn split_words(span: &Span) -> Vec<Span> {
    let text = span.text();
    let offset = span.range.start;
    let mut words = Vec::new();
    let mut word_start = 0;
    let mut depth = 0;
    for (at, c) in text.char_indices() {
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            ',' if depth == 0 && !continues_cpu_list(&text[word_start..at], &text[at + 1..]) => {
                words.push(trimmed(span.part(offset + word_start..offset + at)));
                word_start = at + 1;
            }
            _ => {}
        }
    }
    words.push(trimmed(span.part(offset + word_start..span.range.end)));
    words
}

/// Whether a comma between the `word` so far and the `rest` of the text is inside `cpus:0,2`.
fn continues_cpu_list(word: &str, rest: &str) -> bool {
    word.trim_start().to_ascii_lowercase().starts_with("cpus:")
        && rest.trim_start().starts_with(|c: char| c.is_ascii_digit())
}

/// Applies one `--set` to a suite's tree. Paths in its value are relative to `folder`.
pub fn apply_set(
    root: &mut Node,
    text: &str,
    folder: &Path,
    variables: &Arc<Variables>,
) -> Result<()> {
    let mut entry = assignment("--set", text, folder, variables)?;
    if let Some((name, key)) = limit_name_and_key(&entry.key) {
        return set_in_limit(root, name, key, &entry);
    }
    // A variable holds one text, in which a comma means nothing.
    if entry.key.starts_with("vars.") && entry.node.is_list() {
        let span = entry.node.span;
        entry.node = Node::new(span.clone(), NodeKind::Scalar(span.text().into()));
    }
    // The two ways of naming hosts replace each other.
    if matches!(entry.key.as_str(), "launch.hosts" | "launch.hostfile") {
        remove(root, &["launch", "hosts"]);
        remove(root, &["launch", "hostfile"]);
    }
    apply(root, entry)
}

/// Splits the key `limit.NAME.KEY` into NAME and KEY. The result is `None` for any other key, and so
/// for `limit.KEY`, which is set in every limit.
fn limit_name_and_key(key: &str) -> Option<(&str, &str)> {
    let (name, key) = key.strip_prefix("limit.")?.split_once('.')?;
    (name != "where").then_some((name, key))
}

/// Sets a key in the limit that has this name.
fn set_in_limit(root: &mut Node, name: &str, key: &str, entry: &TomlEntry) -> Result<()> {
    let span = &entry.key.span;
    let limits = root.get_mut("limit").map(Node::items_mut);
    let mut names = Vec::new();
    for limit in limits.unwrap_or_default() {
        if merge::name_of(limit) == Some(name) {
            let path: Vec<&str> = key.split('.').collect();
            // A flag that changes what a limit is about leaves the rest of that as it is.
            if !matches!(path[0], "metric" | "where") {
                merge::remove_rivals("limit", limit, path[0]);
            }
            return insert(limit, &path, span, &entry.node);
        }
        names.extend(merge::name_of(limit).map(str::to_owned));
    }
    if names.is_empty() {
        let message = format!("there is no limit named {name:?}");
        return Err(span.error(message, "give a [[limit]] that `name`"));
    }
    Err(span.unknown("limit", name, names))
}

/// Applies `--rounds` to a suite's tree. It sets `rounds` and removes every `max_rounds`.
pub fn apply_rounds(root: &mut Node, rounds: u32, variables: &Arc<Variables>) -> Result<()> {
    let text = format!("measure.rounds={rounds}");
    let entry = assignment("--rounds", &text, Path::new(""), variables)?;
    apply(root, entry)?;
    remove(root, &["measure", "max_rounds"]);
    remove_from_matrices(root, &["measure", "max_rounds"]);
    Ok(())
}

/// Sets a key in a suite's tree. A key of the matrix is replaced in every matrix.
fn apply(root: &mut Node, TomlEntry { key, node }: TomlEntry) -> Result<()> {
    let mut path: Vec<&str> = key.split('.').collect();
    if path.len() > 1 && matches!(path[0], "matrix" | "defaults") {
        path.remove(0);
    }
    let is_matrix_key = match path[..] {
        ["mpi"] | ["axis", _] => true,
        ["measure", _] => matches!(node.kind, NodeKind::List(_)),
        _ => !key_names(read::KEYS).contains(&path[0]),
    };
    if is_matrix_key || path[0] == "measure" {
        remove_from_matrices(root, &path);
    }
    // Under `[defaults]` the key reaches every matrix, and a parameter there need suit the kernels
    // of only one of them.
    if is_matrix_key {
        path.insert(0, "defaults");
    }
    insert(root, &path, &key.span, &node)
}

/// Removes a key from every matrix and from `[defaults]`.
fn remove_from_matrices(root: &mut Node, path: &[&str]) {
    remove(root, &[&["matrix"], path].concat());
    remove(root, &[&["defaults"], path].concat());
}

/// Removes the key at a path. Where the path leads through a list of tables, it goes from each.
fn remove(node: &mut Node, path: &[&str]) {
    let [first, rest @ ..] = path else {
        return;
    };
    match &mut node.kind {
        NodeKind::List(tables) => {
            for table in tables {
                remove(table, path);
            }
        }
        NodeKind::Table(entries) => {
            // The rest of the path may have been typed as one key in quotes.
            let dotted = path.join(".");
            entries.retain(|entry| *entry.key != dotted);
            for entry in entries {
                if *entry.key == *first {
                    remove(&mut entry.node, rest);
                }
            }
        }
        NodeKind::Scalar(_) => {}
    }
}

/// Sets the key at a path, and adds any tables on the way that are missing. Where the path leads
/// through a list of tables, the key is set in each.
fn insert(node: &mut Node, path: &[&str], key_span: &Span, value: &Node) -> Result<()> {
    let [first, rest @ ..] = path else {
        *node = value.clone();
        return Ok(());
    };
    match &mut node.kind {
        NodeKind::List(tables) => {
            for table in tables {
                insert(table, path, key_span, value)?;
            }
            Ok(())
        }
        NodeKind::Table(entries) => {
            let inner = value_or_new_table(entries, first, key_span);
            insert(inner, rest, key_span, value)
        }
        NodeKind::Scalar(_) => Err(key_span.error(
            format!("there is no table to set `{first}` in"),
            "what comes before it is a single value",
        )),
    }
}

/// The value of a key among a table's entries. A missing key is added, with an empty table.
fn value_or_new_table<'e>(entries: &'e mut Vec<TomlEntry>, key: &str, span: &Span) -> &'e mut Node {
    let found = entries.iter().position(|entry| *entry.key == key);
    let index = found.unwrap_or(entries.len());
    if found.is_none() {
        entries.push(TomlEntry {
            key: span.with(key.to_owned()),
            node: Node::new(span.clone(), NodeKind::Table(Vec::new())),
        });
    }
    &mut entries[index].node
}

/// Reads `--label KEY=VALUE`. The key may be typed with the prefix `label.` that it has as a
/// column.
pub fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text
        .split_once('=')
        .ok_or("expected KEY=VALUE, like kernel=6.12")?;
    let key = key.trim();
    let key = Key::of(key).as_label().unwrap_or(key);
    if key.is_empty() || value.is_empty() {
        return Err("a label needs both a key and a value".to_owned());
    }
    Ok((key.to_owned(), value.to_owned()))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn values(text: &str) -> Vec<Value> {
        let entry = assignment("--set", text, Path::new(""), &Arc::default()).unwrap();
        entry
            .node
            .items()
            .iter()
            .map(|item| item.scalar().unwrap().clone())
            .collect()
    }

    #[test]
    fn a_value_is_toml_or_bare_words() {
        assert_eq!(values("transport=shm, tcp"), ["shm".into(), "tcp".into()]);
        assert_eq!(values("transport=['ucx:sm,self']"), ["ucx:sm,self".into()]);
        assert_eq!(
            values("ranks=2,max(2,cores)"),
            [Value::Int(2), "max(2,cores)".into()]
        );
        assert_eq!(
            values("affinity=cpus:0,2,none"),
            ["cpus:0,2".into(), "none".into()]
        );
        assert_eq!(values("sizes=1..4MiB *2"), ["1..4MiB *2".into()]);
    }
}
