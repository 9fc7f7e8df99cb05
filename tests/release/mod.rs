//! What release 28f03c3 printed, and the promise that today's build prints it too. `README.md` says how
//! the files are made, and what to do about a change that is meant.

mod changes;
mod holds;
mod machine;
mod transcript;

use std::path::{Path, PathBuf};

use crate::support::{checkout, needs};
use machine::Machine;
use transcript::Case;

fn folder() -> PathBuf {
    checkout().join("tests/release")
}

#[track_caller]
fn assert_prints_the_same(name: &str) {
    let Some(machine) = Machine::new(Path::new(env!("CARGO_BIN_EXE_mpitrial"))) else {
        return;
    };
    let cases = transcript::read(&folder().join("printed").join(name));
    assert!(!cases.is_empty());
    let mut faults = Vec::new();
    for then in &cases {
        let now = machine.run(&then.command);
        if changes::CORRECTED.contains(&then.command.as_str()) {
            continue;
        }
        if let Err(fault) = holds::case(&now, then) {
            faults.push(format!("$ {}\n{fault}", then.command));
        }
    }
    assert!(
        faults.is_empty(),
        "{} of {} commands differ from tests/release/printed/{name}; see tests/release/README.md\n\n{}",
        faults.len(),
        cases.len(),
        faults.join("\n\n")
    );
}

#[test]
fn suites_give_the_same_cells() {
    assert_prints_the_same("cells.txt");
}

#[test]
fn settings_give_each_mpi_the_same_options() {
    assert_prints_the_same("settings.txt");
}

#[test]
fn hosts_and_allocations_give_the_same_commands() {
    assert_prints_the_same("hosts.txt");
}

#[test]
fn mistakes_give_the_same_messages() {
    assert_prints_the_same("mistakes.txt");
}

#[test]
fn the_schema_keeps_every_key_and_value() {
    assert_prints_the_same("schema.txt");
}

#[test]
fn exports_keep_every_column_and_value() {
    assert_prints_the_same("export.txt");
}

#[test]
fn comparisons_give_the_same_verdicts_and_exit_codes() {
    assert_prints_the_same("compare.txt");
}

#[test]
fn histories_give_the_same_changes() {
    assert_prints_the_same("history.txt");
}

#[test]
fn logs_are_imported_as_the_same_numbers() {
    assert_prints_the_same("import.txt");
}

#[test]
fn the_releases_templates_render_the_same() {
    assert_prints_the_same("templates.txt");
}

/// Not a test of today's build: it writes `printed/` anew, from the commands that are in it.
#[test]
#[ignore = "needs the release's binary in MPITRIAL_RELEASE"]
fn record() {
    let Some(release) = needs::optional("MPITRIAL_RELEASE", std::env::var_os("MPITRIAL_RELEASE"))
    else {
        return;
    };
    for file in std::fs::read_dir(folder().join("printed")).unwrap() {
        let (path, machine) = (
            file.unwrap().path(),
            Machine::new(Path::new(&release)).unwrap(),
        );
        let cases: Vec<Case> = transcript::read(&path)
            .iter()
            .map(|old| machine.run(&old.command))
            .collect();
        transcript::write(&path, &cases);
    }
}
