//! `--set`, `--where` and `--label`: `KEY=VALUE` from the command line.

use std::path::Path;
use std::sync::Arc;

use miette::Result;

use super::node::{Entry, Kind, Node};
use super::schema;
use super::source::{Source, Span};
use super::variables::Variables;
use crate::model::Value;

/// `KEY=VALUE` as if it had been typed in a table. The value is TOML, or bare words split at commas.
pub fn assignment(
    flag: &str,
    text: &str,
    folder: &Path,
    variables: &Arc<Variables>,
) -> Result<Entry> {
    let (name, folder, variables) = (flag.to_owned(), folder.to_owned(), variables.clone());
    let whole = Span::all_of(&Arc::new(Source {
        name,
        text: text.to_owned(),
        folder,
        variables,
    }));
    let Some((key, _)) = text
        .split_once('=')
        .filter(|(key, value)| !key.trim().is_empty() && !value.trim().is_empty())
    else {
        return Err(whole.error(
            format!("{flag} needs a key and a value"),
            "expected KEY=VALUE, like transport=shm,tcp",
        ));
    };
    let value = trimmed(whole.part(key.len() + 1..text.len()));
    let node = Node::value_at(&value).unwrap_or_else(|| {
        let mut words: Vec<Node> = split_words(&value).iter().map(bare_word).collect();
        if words.len() == 1 {
            words.remove(0)
        } else {
            Node {
                span: value.clone(),
                kind: Kind::List(words),
            }
        }
    });
    Ok(Entry {
        key: whole.part(0..key.len()).with(key.trim().to_owned()),
        node,
    })
}

fn text_of(span: &Span) -> &str {
    &span.source.text[span.range.clone()]
}

fn trimmed(span: Span) -> Span {
    let text = text_of(&span);
    let start = span.range.end - text.trim_start().len();
    span.part(start..start + text.trim().len())
}

fn bare_word(span: &Span) -> Node {
    Node::value_at(span).unwrap_or_else(|| Node {
        span: span.clone(),
        kind: Kind::Scalar(Value::from(text_of(span))),
    })
}

/// Splits at commas, but not those in `max(2, cores)` or `cpus:0,2`.
fn split_words(span: &Span) -> Vec<Span> {
    let (text, offset) = (text_of(span), span.range.start);
    let (mut words, mut start, mut depth) = (Vec::new(), 0, 0);
    for (at, c) in text.char_indices() {
        let in_cpu_list = || {
            text[start..at]
                .trim_start()
                .to_ascii_lowercase()
                .starts_with("cpus:")
                && text[at + 1..]
                    .trim_start()
                    .starts_with(|c: char| c.is_ascii_digit())
        };
        match c {
            '(' => depth += 1,
            ')' => depth -= 1,
            ',' if depth == 0 && !in_cpu_list() => {
                words.push(trimmed(span.part(offset + start..offset + at)));
                start = at + 1;
            }
            _ => {}
        }
    }
    words.push(trimmed(span.part(offset + start..span.range.end)));
    words
}

/// Applies one `--set` to a suite's tree.
pub fn apply(root: &mut Node, Entry { key, node }: Entry) -> Result<()> {
    let mut path: Vec<&str> = key.split('.').collect();
    if path.len() > 1 && matches!(path[0], "matrix" | "defaults") {
        path.remove(0);
    }
    let is_list = matches!(node.kind, Kind::List(_));
    let in_matrix = match path[..] {
        ["mpi"] | ["axis", _] => true,
        ["measure", _] => is_list,
        _ => !schema::names(schema::suite()).contains(&path[0]),
    };
    if in_matrix || path[0] == "measure" {
        remove(root, &[&["matrix"], &path[..]].concat());
        remove(root, &[&["defaults"], &path[..]].concat());
    }
    // As a default it reaches every matrix, and a parameter need suit the kernels of only one.
    if in_matrix {
        path.insert(0, "defaults");
    }
    insert(root, &path, &key.span, &node)
}

/// Removes a key, from each table where the path leads through a list of them.
pub fn remove(node: &mut Node, path: &[&str]) {
    match (&mut node.kind, path) {
        (Kind::List(tables), _) => tables.iter_mut().for_each(|table| remove(table, path)),
        (Kind::Table(entries), [first, rest @ ..]) => {
            entries.retain(|entry| *entry.key != path.join("."));
            entries
                .iter_mut()
                .filter(|entry| *entry.key == *first)
                .for_each(|entry| remove(&mut entry.node, rest));
        }
        _ => {}
    }
}

fn insert(node: &mut Node, path: &[&str], key_span: &Span, value: &Node) -> Result<()> {
    let [first, rest @ ..] = path else {
        *node = value.clone();
        return Ok(());
    };
    match &mut node.kind {
        Kind::List(tables) => tables
            .iter_mut()
            .try_for_each(|table| insert(table, path, key_span, value)),
        Kind::Table(entries) => {
            let at = entries
                .iter()
                .position(|entry| *entry.key == *first)
                .unwrap_or_else(|| {
                    let node = Node {
                        span: key_span.clone(),
                        kind: Kind::Table(Vec::new()),
                    };
                    entries.push(Entry {
                        key: key_span.with(first.to_string()),
                        node,
                    });
                    entries.len() - 1
                });
            insert(&mut entries[at].node, rest, key_span, value)
        }
        Kind::Scalar(_) => Err(key_span.error(
            format!("there is no table to set `{first}` in"),
            "what comes before it is a single value",
        )),
    }
}

/// `--label KEY=VALUE`. The `label.` that columns put before the key may be typed too.
pub fn parse_label(text: &str) -> Result<(String, String), String> {
    let (key, value) = text
        .split_once('=')
        .ok_or("expected KEY=VALUE, like kernel=6.12")?;
    let key = key.trim().strip_prefix("label.").unwrap_or(key.trim());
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
