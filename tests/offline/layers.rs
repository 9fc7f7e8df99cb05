//! The folders of `runner/` import in one direction, and shared code names no mode.

use std::fs;
use std::path::PathBuf;

use regex::Regex;
use walkdir::WalkDir;

use crate::support::checkout;

/// A Rust file of `runner/`.
struct SourceFile {
    /// The path below `runner/`.
    path: PathBuf,
    code: String,
}

impl SourceFile {
    /// The folder of `runner/` that holds the file.
    fn folder(&self) -> &str {
        self.path.iter().next().unwrap().to_str().unwrap()
    }

    /// How many times `super` leads from the file to the crate's root.
    fn depth(&self) -> usize {
        let module = self.path.with_extension("");
        module.iter().filter(|part| *part != "mod").count()
    }
}

/// The Rust files in the folders of `runner/`.
fn source_files() -> Vec<SourceFile> {
    let runner = checkout().join("runner");
    let mut files = Vec::new();
    for entry in WalkDir::new(&runner).min_depth(2) {
        let file = entry.unwrap().into_path();
        if file.extension().is_some_and(|ending| ending == "rs") {
            files.push(SourceFile {
                path: file.strip_prefix(&runner).unwrap().to_owned(),
                code: fs::read_to_string(&file).unwrap(),
            });
        }
    }
    files
}

/// The folders, in the order of the table in docs/architecture.md.
fn layers() -> Vec<String> {
    let page = fs::read_to_string(checkout().join("docs/architecture.md")).unwrap();
    let section = page.split("## Layers").nth(1).unwrap();
    let section = section.split("\n## ").next().unwrap();
    let mut layers = Vec::new();
    for line in section.lines() {
        if let Some(row) = line.strip_prefix("| `") {
            layers.push(row.split('`').next().unwrap().to_owned());
        }
    }
    layers
}

/// The modules that code names from the crate's root, which is `depth` times `super` away.
fn imports(code: &str, depth: usize) -> Vec<String> {
    let roots = ["crate::".to_owned(), "super::".repeat(depth)];
    let mut modules = Vec::new();
    for root in roots {
        for path in code.split(&root).skip(1) {
            match path.strip_prefix('{') {
                Some(group) => modules.extend(heads_of_group(group)),
                None => modules.push(first_word(path)),
            }
        }
    }
    modules
}

/// The first word of each path in a group of imports, which `group` holds from just after its `{`.
fn heads_of_group(group: &str) -> Vec<String> {
    let mut heads = vec![first_word(group)];
    let mut nesting = 0;
    for (index, character) in group.char_indices() {
        match character {
            '{' => nesting += 1,
            '}' if nesting == 0 => break,
            '}' => nesting -= 1,
            ',' if nesting == 0 => heads.push(first_word(&group[index + 1..])),
            _ => {}
        }
    }
    heads
}

fn first_word(text: &str) -> String {
    let characters = text.trim_start().chars();
    characters
        .take_while(|character| character.is_alphanumeric() || *character == '_')
        .collect()
}

#[test]
fn no_folder_imports_a_later_one() {
    let layers = layers();
    let mut faults = Vec::new();
    for file in source_files() {
        let folder = file.folder();
        let Some(own) = layers.iter().position(|layer| layer == folder) else {
            panic!("docs/architecture.md gives {folder} no layer");
        };
        for import in imports(&file.code, file.depth()) {
            let is_allowed = match folder {
                "worker" => ["base", "model", "worker"].contains(&import.as_str()),
                _ => layers[..=own].contains(&import),
            };
            if layers.contains(&import) && !is_allowed {
                faults.push(format!("{} imports {import}", file.path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn only_a_modes_own_folder_and_the_list_of_modes_name_it() {
    let files = source_files();
    let mut faults = Vec::new();
    for mode in mpitrial::modes::ALL {
        let name = mode.name();
        let path_to_mode = Regex::new(&format!(r"(modes|super)::{name}(::|;)")).unwrap();
        for file in &files {
            let is_own = file.path.starts_with(format!("modes/{name}"));
            let is_list = file.path.as_os_str() == "modes/mod.rs";
            let can_see_modes = ["modes", "cli"].contains(&file.folder());
            if can_see_modes && !is_own && !is_list && path_to_mode.is_match(&file.code) {
                faults.push(format!("{} names {name}", file.path.display()));
            }
        }
    }
    assert!(faults.is_empty(), "{faults:#?}");
}

#[test]
fn every_way_of_naming_a_module_is_seen() {
    let code = "use crate::cli::say;\nuse crate::{site::{kit, mpi}, suite};\nsuper::super::engine::drive(); super::x";
    assert_eq!(imports(code, 2), ["cli", "site", "suite", "engine"]);
}
