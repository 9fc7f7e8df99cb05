//! Every suite that the manual shows is planned, and so is every fragment of one, and every site file.
//!
//! An example names files, programs, MPIs and modules of its reader's. Each gets a stand-in in a sandbox.

use regex::Regex;

use super::{docs_ending_in, pages};
use crate::support::fake_mpi::{self, FakeMpi};
use crate::support::{Outcome, Sandbox, needs};

/// The keys whose values are files that must exist when a suite is planned.
const FILE_KEYS: &str = "inputs|templates|source|stdin";

#[test]
fn every_suite_and_fragment_in_the_manual_plans_cleanly() {
    let mut examples = docs_ending_in("toml");
    for (path, text) in pages() {
        for rest in text.split("```toml\n").skip(1) {
            let (block, _) = rest.split_once("```").unwrap();
            examples.push((path.clone(), block.to_owned()));
        }
    }
    assert!(
        examples.len() >= 13,
        "only {} examples were found",
        examples.len()
    );
    for (path, example) in examples {
        if !strings_of("modules", &example).is_empty() && !has_environment_modules() {
            continue;
        }
        assert_clean(&plan(&example), &format!("{}:\n{example}", path.display()));
    }
}

#[test]
fn the_suite_that_each_ci_example_runs_plans_cleanly() {
    let examples = docs_ending_in("yml");
    assert!(!examples.is_empty());
    for (path, text) in examples {
        let suites = captures(r"mpitrial run (\S+)", &text);
        assert!(!suites.is_empty(), "{} runs no suite", path.display());
        for suite in suites {
            let outcome = Sandbox::new().mpitrial(&format!("plan {suite} --format json"));
            assert_clean(&outcome, &format!("{}: {suite}", path.display()));
        }
    }
}

fn has_environment_modules() -> bool {
    needs::required(
        "Environment Modules",
        std::fs::metadata("/etc/profile.d/modules.sh").ok(),
    )
    .is_some()
}

/// Asserts that a plan has no warning, and a cell that would be launched.
fn assert_clean(outcome: &Outcome, example: &str) {
    assert!(
        outcome.code == Some(0) && !outcome.stderr.contains("warning"),
        "{example}\n{}",
        outcome.stderr
    );
    assert!(
        outcome
            .rows()
            .iter()
            .any(|cell| cell["command"].is_string()),
        "{example}\n{}",
        outcome.stdout
    );
}

fn plan(example: &str) -> Outcome {
    let sandbox = Sandbox::new();
    write_files(&sandbox, example);
    write_programs(&sandbox, example);
    write_modules(&sandbox, example);
    let suite = install_mpis(&sandbox, example);
    let mut command = sandbox.command("plan suite.toml --format json");
    if strings_of("match", example).is_empty() {
        sandbox.write("suite.toml", suite);
    } else {
        sandbox.write("suite.toml", "");
        sandbox.write("site.toml", suite);
        command.args(["--site", "site.toml"]);
    }
    for setting in missing_settings(example) {
        command.args(["--set", &setting]);
    }
    command.env(
        "PATH",
        format!(
            "{}:{}",
            sandbox.path("programs").display(),
            std::env::var("PATH").unwrap()
        ),
    );
    command.env("MODULEPATH", sandbox.path("modules"));
    Outcome::of(&mut command)
}

/// What makes a suite of a fragment: a kernel that suits it, and a cell for each MPI that it defines.
fn missing_settings(example: &str) -> Vec<String> {
    let mut settings = Vec::new();
    if strings_of("kernel", example).is_empty() {
        let plugins = captures(r"(?m)^\s*\[plugin\.([\w-]+)\]", example);
        let kernel = match plugins.first() {
            Some(plugin) => plugin,
            None if !strings_of("worst", example).is_empty() => "all-pairs",
            None => "pingpong",
        };
        settings.push(format!("kernel={kernel}"));
    }
    let mpis = captures(r"(?m)^\s*\[mpi\.([\w-]+)\]", example);
    if !mpis.is_empty() && strings_of("mpi", example).is_empty() {
        settings.push(format!("mpi={}", mpis.join(",")));
    }
    settings
}

fn write_files(sandbox: &Sandbox, example: &str) {
    for file in strings_of(FILE_KEYS, example) {
        sandbox.write(&file.trim_start_matches('/').replace('*', "any"), "");
    }
    for file in strings_of("hostfile", example) {
        sandbox.write(file.trim_start_matches('/'), "n[1-4] slots=8\n");
    }
}

/// The program of each `command`, unless the example builds it.
fn write_programs(sandbox: &Sandbox, example: &str) {
    for program in captures(r#"(?m)^\s*command\b[^\[\n]*\[\s*"([\w./-]+)""#, example) {
        let path = if program.contains('/') {
            program
        } else {
            format!("programs/{program}")
        };

        sandbox.script(path.trim_start_matches('/'), "exit 1");
    }
}

/// A module that is named after an MPI puts one on `PATH`. Any other does nothing.
fn write_modules(sandbox: &Sandbox, example: &str) {
    for module in strings_of("modules", example) {
        let mut text = "#%Module\n".to_owned();
        if module.contains("mpi") {
            let prefix = format!("software/{module}");
            mpi_named_by(&module).install(sandbox, &prefix);
            text += &format!(
                "prepend-path PATH {}/bin\n",
                sandbox.path(&prefix).display()
            );
        }
        sandbox.write(&format!("modules/{module}"), text);
    }
}

/// Installs each `prefix` and `library`, and gives the example with its absolute paths moved into the sandbox.
fn install_mpis(sandbox: &Sandbox, example: &str) -> String {
    for prefix in strings_of("prefix", example) {
        mpi_named_by(&prefix).install(sandbox, prefix.trim_start_matches('/'));
    }
    for library in strings_of("library", example) {
        let build = format!("builds/{library}");
        mpi_named_by(&library).install(sandbox, &build);
        let content = std::fs::read(sandbox.path(&build).join("lib/libmpi.so")).unwrap();
        sandbox.write(library.trim_start_matches('/'), content);
    }
    example.replace("\"/", &format!("\"{}", sandbox.path("").display()))
}

fn mpi_named_by(name: &str) -> FakeMpi {
    if name.contains("mpich") || name.ends_with(".so.12") {
        fake_mpi::MPICH_5
    } else {
        fake_mpi::OPEN_MPI_5
    }
}

/// The strings on each line that sets one of these keys, which are given as `a|b`.
fn strings_of(keys: &str, example: &str) -> Vec<String> {
    let values = captures(&format!(r"(?m)^\s*(?:{keys})\s*=([^#\n]*)"), example);
    values
        .iter()
        .flat_map(|value| captures(r#"["']([^"']*)["']"#, value))
        .collect()
}

/// The first group of each match.
fn captures(pattern: &str, text: &str) -> Vec<String> {
    Regex::new(pattern)
        .unwrap()
        .captures_iter(text)
        .map(|found| found[1].to_owned())
        .collect()
}
