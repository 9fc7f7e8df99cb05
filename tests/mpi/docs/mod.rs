//! The docs are held to the product.

mod suites;

use std::path::PathBuf;

use crate::support::{Sandbox, checkout, needs};

/// The README and every page under `docs/`, each with its text.
fn pages() -> Vec<(PathBuf, String)> {
    let mut pages = docs_ending_in("md");
    let readme = checkout().join("README.md");
    pages.push((readme.clone(), std::fs::read_to_string(readme).unwrap()));
    pages
}

fn docs_ending_in(extension: &str) -> Vec<(PathBuf, String)> {
    let mut files = Vec::new();
    for entry in walkdir::WalkDir::new(checkout().join("docs")).sort_by_file_name() {
        let path = entry.unwrap().into_path();
        if path.extension().is_some_and(|found| found == extension) {
            let text = std::fs::read_to_string(&path).unwrap();
            files.push((path, text));
        }
    }
    files
}

#[test]
fn every_link_between_pages_leads_somewhere() {
    let anchor = |heading: &str| {
        let kept = heading
            .trim_start_matches('#')
            .trim()
            .chars()
            .filter(|c| c.is_alphanumeric() || " -_".contains(*c));
        kept.collect::<String>().to_lowercase().replace(' ', "-")
    };
    for (path, text) in pages() {
        for link in text
            .split("](")
            .skip(1)
            .map(|rest| rest.split(')').next().unwrap())
            .filter(|link| !link.contains("://"))
        {
            let (file, place) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() {
                path.clone()
            } else {
                path.with_file_name(file)
            };
            assert!(target.exists(), "{}: {link}", path.display());
            let has_place = || {
                std::fs::read_to_string(&target)
                    .unwrap()
                    .lines()
                    .any(|line| line.starts_with('#') && anchor(line) == place)
            };
            assert!(
                place.is_empty() || has_place(),
                "{}: {link}",
                path.display()
            );
        }
    }
}

#[test]
fn the_reference_names_every_key_of_a_suite_and_every_command() {
    let read = |page: &str| std::fs::read_to_string(checkout().join("docs").join(page)).unwrap();
    let (reference, schema) = (read("suites.md"), mpitrial::suite::schema());
    let mut open = vec![&schema];
    while let Some(node) = open.pop() {
        for key in node["properties"]
            .as_object()
            .into_iter()
            .flat_map(|keys| keys.keys())
        {
            assert!(
                ["`", "`[", "`[["]
                    .iter()
                    .any(|start| reference.contains(&format!("{start}{key}"))),
                "{key}"
            );
        }
        open.extend(
            node.as_object()
                .into_iter()
                .flat_map(|fields| fields.values())
                .chain(node.as_array().into_iter().flatten()),
        );
    }
    let help = Sandbox::new().mpitrial("--help").exits(0).stdout;
    let listed = help
        .split("Commands:\n")
        .nth(1)
        .unwrap()
        .split("\n\n")
        .next()
        .unwrap()
        .lines()
        .filter(|line| !line.starts_with("   "));
    for command in listed
        .filter_map(|line| line.split_whitespace().next())
        .filter(|command| *command != "help")
    {
        assert!(
            read("commands.md").contains(&format!("`{command}")),
            "{command}"
        );
    }
}

/// Each line of a `sh` block must exit with 0, or with a code that its comment names. A `toml` block is saved
/// under the name that comes last before it.
#[test]
#[ignore = "makes many launches"]
fn the_guides_commands_run() {
    let Some(_) = needs::two_cores() else { return };
    let (guide, sandbox) = (
        std::fs::read_to_string(checkout().join("docs/guide.md")).unwrap(),
        Sandbox::new(),
    );
    let (parts, mut commands) = (guide.split("```").collect::<Vec<_>>(), 0);
    for (prose, block) in parts.chunks_exact(2).map(|two| (two[0], two[1])) {
        if let Some(suite) = block.strip_prefix("toml\n") {
            sandbox.write(prose.rsplit('`').nth(1).unwrap(), suite);
        }
        for line in block.strip_prefix("sh\n").unwrap_or_default().lines() {
            let named = line
                .split_once("# exit ")
                .map_or("0", |(_, comment)| comment);
            let allowed: Vec<i32> = named
                .split([' ', ','])
                .filter_map(|word| word.parse().ok())
                .collect();
            // Open MPI starts in half the time if it need not look for a fast network.
            let outcome = sandbox.shell(&format!("export OMPI_MCA_pml=ob1; {line}"));
            println!("$ {line}\n{}", outcome.stdout);
            assert!(
                outcome.code.is_some_and(|code| allowed.contains(&code)),
                "{line}\n{outcome:?}"
            );
            commands += 1;
        }
    }
    assert!(commands >= 20);
}
