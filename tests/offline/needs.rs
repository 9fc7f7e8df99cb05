//! `needs` reports the tests that were not run.

use std::process::Command;

use crate::support::{Outcome, needs};

const TEST: &str = "needs::a_test_that_was_not_run_is_named_and_under_ci_a_missing_tool_fails";

/// Runs the test below in a process of its own, with these values of `LACKS` and `CI`.
fn run_lacking(lacks: &str, ci: &str) -> Outcome {
    let mut command = Command::new(std::env::current_exe().unwrap());
    command
        .args(["--exact", TEST])
        .env("LACKS", lacks)
        .env("CI", ci);
    Outcome::of(&mut command)
}

#[test]
fn a_test_that_was_not_run_is_named_and_under_ci_a_missing_tool_fails() {
    match std::env::var("LACKS").as_deref() {
        Ok("tool") => assert_eq!(needs::tool("no-such-tool"), None),
        Ok("data") => assert_eq!(needs::shared("no-such-file"), None),
        _ => {
            run_lacking("tool", "")
                .exits(0)
                .says(&format!("NOT RUN for lack of no-such-tool:\n    {TEST}\n"));
            run_lacking("tool", "true")
                .exits(101)
                .says("this test needs no-such-tool");
            run_lacking("data", "true")
                .exits(0)
                .says(&format!("NOT RUN for lack of ../shared:\n    {TEST}\n"));
        }
    }
}
