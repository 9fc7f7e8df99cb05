//! Patterns that match several times.

use serde_json::json;

use super::scripted;
use crate::support::{Sandbox, only};

const DIFFERENT: &str = "the definitions of time differ";

#[test]
fn take_makes_one_value_of_the_matches_and_the_default_is_the_worst() {
    let keys = r"command = ['./program']
        metrics.slowest = { pattern = 'is (\S+)', unit = 's' }
        metrics.least = { pattern = 'is (\S+)', unit = 'B/s' }
        metrics.last = { pattern = 'is (\S+)', unit = 's', take = 'last' }
        metrics.median = { pattern = 'is (\S+)', unit = 's', take = 'median' }
        metrics.sum = { pattern = 'is (\S+)', unit = 's', take = 'sum' }";
    let sandbox = scripted("echo is 4 is 20 is 1 is 2", "", keys);
    sandbox.run("").exits(0);
    let points = sandbox.export("point");
    let samples = sandbox.export("sample");
    for (metric, value) in [
        ("slowest", 20.0),
        ("least", 1.0),
        ("last", 2.0),
        ("median", 3.0),
        ("sum", 27.0),
    ] {
        assert_eq!(
            only(&points, json!({ "metric": metric }))["median"],
            value,
            "{metric}"
        );
        assert_eq!(
            only(&samples, json!({ "metric": metric }))["value"],
            value,
            "{metric}"
        );
    }
}

fn timed(script: &str, matrix: &str, keys: &str) -> Sandbox {
    let command = if matrix.is_empty() {
        "['./program']"
    } else {
        "['./program', '{params.n}']"
    };
    scripted(
        script,
        matrix,
        &format!("command = {command}\npattern = 'is (\\S+)'\nunit = 's'\n{keys}"),
    )
}

#[test]
fn each_size_has_its_own_worst_match() {
    let keys = r"command = ['./program']
        pattern = '(?<size>\d+) B: (?<value>\S+)'
        unit = 's'";
    let sandbox = scripted("echo 8 B: 1 16 B: 5 8 B: 2 16 B: 3", "", keys);
    sandbox.run("").exits(0);
    let points = sandbox.export("point");
    for (size, worst) in [(8, 2.0), (16, 5.0)] {
        assert_eq!(
            only(&points, json!({ "metric": "time", "size": size }))["median"],
            worst
        );
    }
}

#[test]
fn runs_are_compared_silently_only_if_their_values_mean_the_same() {
    // Only one of the cells has several matches, whichever runs last.
    let sandbox = timed("seq $1 | sed 's/^/is /'", "params.n = [1, 3]", "");
    for (folder, flags) in [
        ("worst", ""),
        ("median", "--set plugin.app.take=median"),
        ("one-worst", "--where params.n=1"),
        (
            "one-median",
            "--where params.n=1 --set plugin.app.take=median",
        ),
    ] {
        sandbox
            .mpitrial(&format!("run suite.toml --out {folder} {flags}"))
            .exits(0);
    }
    sandbox
        .mpitrial("compare median worst")
        .says(DIFFERENT)
        .says("the worst is taken");
    assert!(
        !sandbox
            .mpitrial("compare one-median one-worst")
            .stdout
            .contains(DIFFERENT)
    );

    // This is what runs from before `take` have stored, when the median was taken.
    for folder in ["median", "one-worst"] {
        let points = sandbox
            .mpitrial(&format!("export {folder} --format json --level point"))
            .rows();
        let point = only(&points, json!({ "metric": "time", "params.n": 1 }));
        assert_eq!(
            point["definition"],
            r"What the program prints, in s, where its output matches is (\S+)."
        );
    }
}

#[test]
fn an_unknown_take_is_refused() {
    timed("", "", "take = 'mean'")
        .mpitrial("plan suite.toml")
        .exits(2)
        .says("suite.toml:")
        .says("mean");
}
