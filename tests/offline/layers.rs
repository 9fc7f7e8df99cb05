//! Data flows one way: the table in docs/architecture.md is the order in which modules may import.

use std::fs;
use std::path::{Path, PathBuf};

use regex::Regex;

use crate::support::checkout;

fn layers() -> Vec<String> {
    let page = fs::read_to_string(checkout().join("docs/architecture.md")).unwrap();
    let table = page
        .lines()
        .skip_while(|line| *line != "## Layers")
        .skip_while(|line| !line.starts_with('|'));
    let first_cells = table
        .take_while(|line| line.starts_with('|'))
        .filter_map(|row| row.split('|').nth(1));
    first_cells
        .flat_map(|cell| cell.split('`').skip(1).step_by(2))
        .map(str::to_owned)
        .collect()
}

fn sources(path: &Path) -> Vec<PathBuf> {
    match fs::read_dir(path) {
        Ok(entries) => entries
            .flat_map(|entry| sources(&entry.unwrap().path()))
            .collect(),
        Err(_) if path.extension().is_some_and(|ending| ending == "rs") => vec![path.to_owned()],
        Err(_) => Vec::new(),
    }
}

/// The modules that code names from the crate's root, which is `depth` times `super` away.
fn imports(code: &str, depth: usize) -> Vec<String> {
    // In ASCII, which compiles far quicker.
    let ascii = |pattern: &str| {
        Regex::new(
            &pattern
                .replace(r"\w", "[A-Za-z0-9_]")
                .replace(r"\b", r"(?-u:\b)"),
        )
        .unwrap()
    };
    let from_root = ascii(&format!(
        r"(?:\bcrate::|\b(?:super::){{{depth}}})(\{{[^;]*|\w+)"
    ));
    let (word, inner_path) = (ascii(r"\w+"), ascii(r"::(\{[^}]*\}|\w+)"));
    let mut modules = Vec::new();
    for found in from_root.captures_iter(code) {
        modules.extend(
            word.find_iter(&inner_path.replace_all(&found[1], ""))
                .map(|name| name.as_str().to_owned()),
        );
    }
    modules
}

#[test]
fn no_module_imports_a_later_one() {
    let (layers, runner) = (layers(), checkout().join("runner"));
    let mut faults = Vec::new();
    for file in sources(&runner) {
        let path = file.strip_prefix(&runner).unwrap().with_extension("");
        let module = path.iter().next().unwrap().to_str().unwrap();
        if ["lib", "main"].contains(&module) {
            continue;
        }
        let own = layers.iter().position(|layer| layer == module);
        let own = own.unwrap_or_else(|| panic!("docs/architecture.md gives {module} no layer"));
        let depth = path.iter().filter(|part| *part != "mod").count();
        for import in imports(&fs::read_to_string(&file).unwrap(), depth) {
            if layers[own + 1..].contains(&import) {
                faults.push(format!("{} imports {import}", path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_way_of_naming_a_module_is_seen() {
    let code = "use crate::cli::say;\nuse crate::{kit::{Mpi, plan}, suite};\nsuper::super::drive::usual(); super::x";
    assert_eq!(imports(code, 2), ["cli", "kit", "suite", "drive"]);
}
