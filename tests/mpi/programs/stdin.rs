//! A program's standard input.

use serde_json::json;

use super::scripted;
use crate::support::{Json, MPIS, Sandbox, only, select};

/// A program that reports how many lines it read.
fn counting(matrix: &str, keys: &str) -> Sandbox {
    let metric = r"metrics.lines = { pattern = 'read (\d+)', unit = 'lines', better = 'higher' }";
    let sandbox = scripted(
        "echo read $(wc -l)",
        matrix,
        &format!("command = ['./program']\n{metric}\n{keys}"),
    );
    sandbox.write("three", "a\nb\nc\n");
    sandbox
}

fn lines_of_each_launch(sandbox: &Sandbox) -> Vec<Json> {
    let launches = sandbox.export("launch");
    select(&launches, json!({ "metric": "lines" }))
        .iter()
        .map(|launch| launch["value"].clone())
        .collect()
}

#[test]
fn every_launch_reads_the_file_that_the_suite_names() {
    for mpi in MPIS {
        let sandbox = counting("", "stdin = 'three'");
        sandbox.run(&format!("--rounds 2 --set mpi={mpi}")).exits(0);
        assert_eq!(lines_of_each_launch(&sandbox), [3.0; 2], "{mpi}");
        sandbox.write("three", "edited\n");
        sandbox
            .mpitrial("run --resume out --rounds 3")
            .exits(2)
            .says("has changed");
    }
    counting("", "stdin = 'absent'")
        .mpitrial("plan suite.toml")
        .exits(2)
        .says("there is no file");
}

#[test]
fn standard_input_may_be_a_template() {
    let sandbox = counting(
        "params.text = \"a\\nb\"",
        "templates = { deck = 'deck.in' }\nstdin = 'deck'",
    );
    sandbox.write("deck.in", "{params.text}\n");
    sandbox.run("").exits(0);
    assert_eq!(
        only(&sandbox.export("point"), json!({ "metric": "lines" }))["median"],
        2.0
    );
}

#[test]
fn a_redirected_file_reaches_every_launch_also_after_a_resume() {
    let sandbox = counting("", "");
    let outcome = sandbox
        .shell("mpitrial run suite.toml --out out --rounds 2 < three")
        .exits(0);
    assert!(
        !outcome.stderr.contains("standard input"),
        "{}",
        outcome.stderr
    );
    sandbox.mpitrial("run --resume out --rounds 3").exits(0);
    assert_eq!(lines_of_each_launch(&sandbox), [3.0; 3]);
    sandbox
        .shell("mpitrial run -n 1 --rounds 2 --set mpi=mpich -- sh -c 'cat >> got' < three")
        .exits(0);
    assert_eq!(sandbox.read("got"), "a\nb\nc\na\nb\nc\n");
}

#[test]
fn input_that_is_not_passed_on_gets_a_warning() {
    let sandbox = counting("", "");
    let not_passed = "standard input is not passed on";
    sandbox
        .shell("cat three | { until read -t 0; do :; done; mpitrial run suite.toml; }")
        .exits(0)
        .says(not_passed);
    sandbox
        .shell("{ read first; mpitrial run suite.toml; } < three")
        .exits(0)
        .says(not_passed);
    sandbox
        .shell("mpitrial run suite.toml --set plugin.app.stdin=three < program")
        .exits(0)
        .says(not_passed);
    sandbox
        .mpitrial("plan -n 1 -- ./program '<' three")
        .exits(0)
        .says("gets `<` as an argument");
}

#[test]
fn a_redirected_file_is_found_after_its_project_has_moved() {
    let sandbox = counting("", "");
    let script = "mkdir old && mv suite.toml program three old
        (cd old && mpitrial run suite.toml --out out --rounds 1 < three)
        mv old new && mpitrial run --resume new/out --rounds 2 && mv new/out out";
    sandbox.shell(script).exits(0);
    assert_eq!(lines_of_each_launch(&sandbox), [3.0; 2]);
}
