//! A program that is known not to build.

use serde_json::json;

use super::built_by;
use crate::support::only;

#[test]
fn a_build_that_is_known_to_fail_fails_only_its_cells_and_is_tried_once() {
    let build = "echo {params.kind} >> builds; test {params.kind} = good && cp source {out}";
    let known = "inputs = ['source']\n[[known_failure]]\nwhere.params.kind = 'bad'\nreason = 'needs a newer compiler'";
    let sandbox = built_by(build, "params.kind = ['good', 'bad']", known);
    sandbox.script("source", "echo time: 3");
    sandbox
        .mpitrial("run suite.toml --out out")
        .exits(0)
        .says("Nothing failed, apart from known failures");
    assert_eq!(sandbox.read("builds"), "good\nbad\n");

    let points = sandbox.export("point");
    let failed = only(&points, json!({ "params.kind": "bad", "metric": "time" }));
    assert_eq!(failed["known_failure"], "needs a newer compiler");
    let reason = failed["reason"].as_str().unwrap();
    assert!(reason.contains("the build for mpich"), "{reason}");

    let suite = sandbox.read("suite.toml");
    sandbox.write("suite.toml", suite.replace("kind = 'bad'", "kind = 'good'"));
    sandbox.mpitrial("run --resume out").exits(0);
    sandbox.mpitrial("run suite.toml --out other").exits(2);
}
