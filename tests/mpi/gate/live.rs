//! The gate on real launches.

use serde_json::json;

use crate::support::{Sandbox, needs, only};

/// A build that makes this many round trips, against one that makes two.
fn builds(trips: u32, measure: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        r#"
        plugin.slowed.source = "slowed.c"
        axis.build.old.env = {{ TRIPS = "2" }}
        axis.build.new.env = {{ TRIPS = "{trips}" }}
        matrix = {{ kernel = "slowed/trips", mpi = "mpich", affinity = "core", axis.build = ["old", "new"] }}
        measure = {{ {measure} }}
        compare = {{ axis = "axis.build", baseline = "old", margin = "5%" }}
        "#
    ));
    sandbox.write("slowed.c", include_str!("slowed.c"));
    sandbox
}

#[test]
fn a_plugin_slowed_by_half_fails_the_gate() {
    let Some(_) = needs::two_cores() else { return };
    // Load hardly moves a launch's least sample, and the further looks settle what noise is left.
    let sandbox = builds(
        3,
        "rounds = 10, max_rounds = 160, statistic = 'min', min_samples = 100",
    );
    sandbox.run("").exits(1).says("1 point regressed");
    let rows = sandbox
        .mpitrial("compare out --format json")
        .exits(1)
        .rows();
    println!(
        "{}",
        only(&rows, json!({"axis.build": "new", "verdict": "regressed"}))
    );
}

#[test]
fn a_self_check_runs_a_suite_and_says_the_same_of_the_stored_run() {
    let sandbox = Sandbox::with_suite("matrix = { kernel = 'pingpong', mpi = 'mpich', sizes = 8 }");
    // With this margin, no noise is a false alarm.
    let options = "--margin 10000% --format json";
    let rows = sandbox
        .mpitrial(&format!(
            "self-check suite.toml --rounds 8 --out out {options}"
        ))
        .exits(0)
        .rows();
    assert!(only(&rows, json!({"size": 8, "rounds": 4}))["smallest_change"].as_f64() > Some(0.0));
    assert_eq!(
        sandbox
            .mpitrial(&format!("self-check out {options}"))
            .exits(0)
            .rows(),
        rows
    );
    sandbox
        .mpitrial("self-check out --rounds 9")
        .exits(2)
        .says("is a stored run");
    sandbox
        .mpitrial("self-check suite.toml --rounds 4")
        .exits(2)
        .says("at least 8 rounds");
}

#[test]
fn a_strict_run_and_its_report_have_one_outcome() {
    let sandbox = builds(2, "rounds = 1, evidence = false");
    sandbox
        .run("--strict")
        .exits(4)
        .says("The gate could not decide")
        .says("unchecked setting");
    assert!(
        sandbox
            .read("out/report.html")
            .contains("unchecked setting")
    );
    sandbox
        .mpitrial("compare out")
        .exits(4)
        .says("unchecked setting");
}

/// The good launches of the old and of the new build. A launch that was done again counts once.
fn rounds_of_each_side(sandbox: &Sandbox) -> [u64; 2] {
    let points = sandbox.export("point");
    ["old", "new"].map(|side| {
        let point = only(&points, json!({"axis.build": side, "metric": "time"}));
        point["launches"].as_u64().unwrap()
    })
}

#[test]
#[ignore = "makes many launches"]
fn a_gate_with_too_few_rounds_gets_more_by_itself_but_none_with_the_flag() {
    let Some(_) = needs::two_cores() else { return };
    let measure = "rounds = 2, tolerate = 2";
    let sandbox = builds(20, measure);
    sandbox
        .mpitrial("plan suite.toml")
        .exits(0)
        .says("up to 32 launches");
    sandbox.run("").exits(1);
    // Each look doubles the rounds, and the noise says which look decides.
    let rounds = rounds_of_each_side(&sandbox);
    assert!([[4, 4], [8, 8], [16, 16]].contains(&rounds), "{rounds:?}");

    let sandbox = builds(20, measure);
    sandbox.run("--rounds 2").exits(4);
    assert_eq!(rounds_of_each_side(&sandbox), [2, 2]);
}
