use std::process::Command;

use super::{Outcome, needs};

#[test]
#[ignore = "a helper of the test below"]
fn lacks_a_tool_or_data() {
    match std::env::var("LACKS").as_deref() {
        Ok("tool") => assert_eq!(needs::tool("no-such-tool"), None),
        Ok("data") => assert_eq!(needs::shared("no-such-file"), None),
        _ => {}
    }
}

#[test]
fn a_test_that_was_not_run_is_named_and_under_ci_a_missing_tool_fails() {
    const HELPER: &str = "support::tests::lacks_a_tool_or_data";
    let run = |lacks: &str, ci: &str| {
        let mut tests = Command::new(std::env::current_exe().unwrap());
        Outcome::of(
            tests
                .args(["--exact", HELPER, "--ignored"])
                .env("LACKS", lacks)
                .env("CI", ci),
        )
    };
    run("tool", "").exits(0).says(&format!(
        "NOT RUN for lack of no-such-tool:\n    {HELPER}\n"
    ));
    run("tool", "true")
        .exits(101)
        .says("this test needs no-such-tool");
    run("data", "true")
        .exits(0)
        .says(&format!("NOT RUN for lack of ../shared:\n    {HELPER}\n"));
}
