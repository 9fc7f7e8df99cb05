//! Snapshots of all that commands print, on a machine that is the same everywhere.
//!
//! Each file of `commands/` has a command on each line, and a snapshot of its name. The commands
//! read `suites/` and `runs/`. The runs are of format 1, and like `tests/formats/` they are never
//! regenerated: `old`, `busy` and `tiny` were measured under MPICH, `baseline` is the baseline of
//! `old`, and `nightly/` has imported tables that get slower from the fifth on. `runs/mixed` in a
//! command is `tests/formats/1`.
//!
//! After a change that is meant, run the tests with `INSTA_UPDATE=always`, and read the diff.

mod machine;

use std::fs;
use std::path::PathBuf;

use crate::support::checkout;
use machine::Machine;

/// The start of a correct suite, to which each paragraph of `suites/mistakes.txt` is appended.
const CORRECT_START: &str = "[matrix]\nkernel = [\"pingpong\", \"bandwidth\"]\nsizes = [8, 64]\n";

fn folder() -> PathBuf {
    checkout().join("tests/offline/output")
}

fn assert_snapshot(name: &str, printed: &str) {
    insta::with_settings!({ prepend_module_to_snapshot => false, omit_expression => true }, {
        insta::assert_snapshot!(name, printed);
    });
}

/// Runs the commands in the file of this name, and compares their output with its snapshot.
fn check_commands(name: &str) {
    let Some(machine) = Machine::new() else {
        return;
    };
    let commands = fs::read_to_string(folder().join(format!("commands/{name}.txt"))).unwrap();
    let mut printed = String::new();
    for command in commands.lines() {
        printed += &machine.run(command);
    }
    assert_snapshot(name, &printed);
}

#[test]
fn suites_expand_into_cells() {
    check_commands("cells");
}

#[test]
fn settings_become_the_options_of_each_mpi() {
    check_commands("settings");
}

#[test]
fn hosts_and_allocations_become_the_options_of_each_launcher() {
    check_commands("hosts");
}

#[test]
fn mistakes_in_flags_and_allocations_are_explained() {
    check_commands("mistakes");
}

#[test]
fn mistakes_in_a_suite_are_underlined_and_explained() {
    let Some(machine) = Machine::new() else {
        return;
    };
    let mistakes = fs::read_to_string(folder().join("suites/mistakes.txt")).unwrap();
    let mut printed = String::new();
    for mistake in mistakes.trim_end().split("\n\n") {
        machine.write("suite.toml", &format!("{CORRECT_START}{mistake}\n"));
        printed += &machine.run("mpitrial plan suite.toml");
    }
    assert_snapshot("mistaken-suites", &printed);
}

#[test]
fn stored_runs_are_exported_at_each_level() {
    check_commands("export");
}

#[test]
fn stored_runs_are_compared_in_each_format() {
    check_commands("compare");
}

#[test]
fn a_series_of_runs_has_a_history_in_each_format() {
    check_commands("history");
}

#[test]
fn stored_runs_are_reported_in_text_and_markdown() {
    check_commands("report");
}
