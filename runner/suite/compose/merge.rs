//! Lays one file's tree over another's.
//!
//! Tables are merged key by key, and any other value replaces the earlier one. The exceptions are
//! the lists of tables, which add up, and the keys that are rivals.

use crate::suite::node::{Node, NodeKind, TomlEntry};

/// The outermost keys whose tables always add up, even if a file has just one.
const LISTS: [&str; 3] = ["compare", "limit", "known_failure"];

/// Keys that replace others of their table, because all of them answer the same question.
struct Rivals {
    /// The outermost key that the table is under.
    section: &'static str,
    later: &'static [&'static str],
    earlier: &'static [&'static str],
}

/// A mix of two files' ways to an MPI would pair one's library with the other's launcher.
const WAYS_TO_AN_MPI: Rivals = Rivals {
    section: "mpi",
    later: &["library", "prefix", "modules", "setup", "kit"],
    earlier: &[
        "library", "prefix", "modules", "setup", "kit", "mpicc", "mpiexec",
    ],
};

const RIVALS: [Rivals; 6] = [
    Rivals {
        section: "launch",
        later: &["hosts", "hostfile"],
        earlier: &["hosts", "hostfile"],
    },
    WAYS_TO_AN_MPI,
    // A limit that says what it is about is not narrowed by an earlier one of its name.
    Rivals {
        section: "limit",
        later: &["metric"],
        earlier: &["where", "nodes", "exact", "suite", "worst"],
    },
    Rivals {
        section: "limit",
        later: &["where"],
        earlier: &["nodes", "exact", "suite"],
    },
    Rivals {
        section: "limit",
        later: &["min", "max"],
        earlier: &["reference", "tolerance"],
    },
    Rivals {
        section: "limit",
        later: &["reference"],
        earlier: &["min", "max"],
    },
];

/// The tree that has all of `later`, and what that leaves of `earlier`.
pub fn merged(mut earlier: Node, later: Node) -> Node {
    let NodeKind::Table(entries) = later.kind else {
        return later;
    };
    earlier.span = later.span;
    for TomlEntry { key, node } in entries {
        let node = match earlier.take(&key) {
            Some(old) => merged_section(&key, old, node),
            None => node,
        };
        earlier.put(TomlEntry { key, node });
    }
    earlier
}

/// Merges two values of one outermost key.
fn merged_section(section: &str, mut earlier: Node, later: Node) -> Node {
    let has_list = earlier.is_list() || later.is_list();
    if LISTS.contains(&section) || (section == "matrix" && has_list) {
        return added_up(section, &earlier, later);
    }
    match section {
        // Each partition is like a file of its own.
        "partition" => merge_each(&mut earlier, later, merged),
        "mpi" | "plugin" => merge_each(&mut earlier, later, |mut old, new| {
            merge_table(section, &mut old, new);
            old
        }),
        _ => merge_table(section, &mut earlier, later),
    }
    earlier
}

/// Both lists' tables. A later table that has the `name` of an earlier one changes that one.
fn added_up(section: &str, earlier: &Node, later: Node) -> Node {
    let mut tables = earlier.items().to_vec();
    let mut changeable: Vec<usize> = (0..tables.len()).collect();
    for table in later.items() {
        let has_same_name =
            |index: &usize| name_of(table).is_some() && name_of(table) == name_of(&tables[*index]);
        match changeable.iter().position(has_same_name) {
            // A second table of that name in the later file is a mistake, which its reader reports.
            Some(at) => merge_table(section, &mut tables[changeable.remove(at)], table.clone()),
            None => tables.push(table.clone()),
        }
    }
    Node::new(later.span, NodeKind::List(tables))
}

/// The `name` of a table in a list.
pub fn name_of(table: &Node) -> Option<&str> {
    table.get("name")?.text().ok()
}

/// Merges a table that may have rival keys.
fn merge_table(section: &str, earlier: &mut Node, later: Node) {
    for entry in later.entries().unwrap_or_default() {
        remove_rivals(section, earlier, &entry.key);
    }
    // A selection is one value: a mix of two would pick cells that neither file meant.
    if later.get("where").is_some() {
        earlier.take("where");
    }
    merge_each(earlier, later, merged_value);
}

/// Removes from a table under `section` the keys that `key` replaces.
pub fn remove_rivals(section: &str, table: &mut Node, key: &str) {
    for rivals in &RIVALS {
        if rivals.section == section && rivals.later.contains(&key) {
            for rival in rivals.earlier {
                table.take(rival);
            }
        }
    }
}

fn merged_value(mut earlier: Node, later: Node) -> Node {
    merge_each(&mut earlier, later, merged_value);
    earlier
}

/// Puts each entry of `later` into `earlier`, and has `combine` merge the values of a key that both
/// have. Unless both are tables, `later` replaces `earlier`.
fn merge_each(earlier: &mut Node, later: Node, combine: impl Fn(Node, Node) -> Node) {
    let (Ok(_), Ok(entries)) = (earlier.entries(), later.entries()) else {
        *earlier = later;
        return;
    };
    for TomlEntry { key, node } in entries.iter().cloned() {
        let node = match earlier.take(&key) {
            Some(old) => combine(old, node),
            None => node,
        };
        earlier.put(TomlEntry { key, node });
    }
    earlier.span = later.span;
}

/// Removes the site's keys that would win over the suite's or a flag's by being in a more particular
/// table, as the `env` of an MPI wins over that of `[launch]`, or by being looked at first, as the
/// `library` of an MPI wins over its `prefix`.
pub fn drop_overruled_site_keys(tree: &mut Node) {
    for name in mpis_located_outside_site(tree) {
        for key in WAYS_TO_AN_MPI.earlier {
            remove_site_key(tree, &["mpi", &name, key]);
        }
    }
    for key in keys_not_from_site(tree.get("measure")) {
        remove_site_key(tree, &["defaults", "measure", &key]);
    }
    let common_env = tree.get("launch").and_then(|launch| launch.get("env"));
    for name in keys_not_from_site(common_env) {
        remove_site_key(tree, &["defaults", "env", &name]);
        remove_site_key(tree, &["launch", "env", "*", &name]);
        remove_site_key(tree, &["mpi", "*", "env", &name]);
        remove_site_key(tree, &["mpi", "*", "env", "*", &name]);
    }
}

/// The names of the MPIs for which the suite or a flag says where they are.
fn mpis_located_outside_site(tree: &Node) -> Vec<String> {
    let mpis = tree.get("mpi").and_then(|mpis| mpis.entries().ok());
    let mut names = Vec::new();
    for mpi in mpis.unwrap_or_default() {
        let keys = keys_not_from_site(Some(&mpi.node));
        if keys
            .iter()
            .any(|key| WAYS_TO_AN_MPI.later.contains(&key.as_str()))
        {
            names.push(mpi.key.to_string());
        }
    }
    names
}

fn keys_not_from_site(table: Option<&Node>) -> Vec<String> {
    let entries = table.and_then(|table| table.entries().ok());
    entries
        .unwrap_or_default()
        .iter()
        .filter(|entry| !entry.node.span.is_in_site_file())
        .map(|entry| entry.key.to_string())
        .collect()
}

/// Removes the key at a path, if a site file gave its value. `*` in the path stands for any key.
fn remove_site_key(table: &mut Node, path: &[&str]) {
    let (NodeKind::Table(entries), [first, rest @ ..]) = (&mut table.kind, path) else {
        return;
    };
    // The rest of the path may have been typed as one key in quotes.
    let dotted = path.join(".");
    entries.retain(|entry| *entry.key != dotted || !entry.node.span.is_in_site_file());
    for entry in entries {
        if *first == "*" || *entry.key == *first {
            remove_site_key(&mut entry.node, rest);
        }
    }
}
