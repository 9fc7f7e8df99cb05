//! Tests that `needs` reports the tests that were not run.

use std::process::Command;

use crate::support::{Outcome, needs};

const HELPER: &str = "needs::lacks_a_tool_or_data";

#[test]
#[ignore = "a helper of the test below"]
fn lacks_a_tool_or_data() {
    match std::env::var("LACKS").as_deref() {
        Ok("tool") => assert_eq!(needs::tool("no-such-tool"), None),
        Ok("data") => assert_eq!(needs::shared("no-such-file"), None),
        _ => {}
    }
}

/// Runs the helper test in a process of its own, with these values of `LACKS` and `CI`.
fn run_helper(lacks: &str, ci: &str) -> Outcome {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", HELPER, "--ignored"])
        .env("LACKS", lacks)
        .env("CI", ci);
    Outcome::of(&mut command)
}

#[test]
fn a_test_that_was_not_run_is_named_and_under_ci_a_missing_tool_fails() {
    run_helper("tool", "").exits(0).says(&format!(
        "NOT RUN for lack of no-such-tool:\n    {HELPER}\n"
    ));
    run_helper("tool", "true")
        .exits(101)
        .says("this test needs no-such-tool");
    run_helper("data", "true")
        .exits(0)
        .says(&format!("NOT RUN for lack of ../shared:\n    {HELPER}\n"));
}
