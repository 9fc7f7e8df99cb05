//! A program that chooses its own threads.

use serde_json::json;

use super::planted;
use crate::support::{Outcome, Sandbox, needs, only};

fn scaling(task: &str) -> Sandbox {
    let rest = r"pattern = 'solve: (\S+)'
        unit = 's'
        [compare]
        scaling = 'strong'";
    planted("mpi = 'mpich'\nranks = [1, 2]", &format!("'{task}'"), rest)
}

#[test]
fn a_team_is_reported_as_observed_and_efficiency_counts_the_cpus_that_it_had() {
    let Some(cpus) = needs::two_cores() else {
        return;
    };
    let sandbox = scaling("team");
    let run = |folder: &str, team: &str| {
        sandbox.shell(&format!(
            "{team} taskset -c {},{} mpitrial run suite.toml --out {folder}",
            cpus[0], cpus[1]
        ))
    };
    run("out", "env -u OMP_NUM_THREADS")
        .exits(0)
        .says("an efficiency of 100%");
    assert!(
        sandbox
            .export("point")
            .iter()
            .all(|point| point["threads"] == 2)
    );
    sandbox.mpitrial("baseline out --out kept").exits(0);
    for folder in ["out", "kept"] {
        let pairs = sandbox
            .mpitrial(&format!("compare {folder} --format json"))
            .rows();
        let pair = only(&pairs, json!({}));
        assert_eq!(
            (&pair["speedup"], &pair["efficiency"]),
            (&json!(1.0), &json!(1.0)),
            "{folder}"
        );
    }

    // The cells of a run with another team are still the same cells.
    run("single", "OMP_NUM_THREADS=1")
        .exits(0)
        .says("a speed-up of 2.00")
        .says("an efficiency of 100%");
    let pairs = sandbox.mpitrial("compare out single --format json").rows();
    assert_eq!(only(&pairs, json!({ "ranks": 1 }))["ratio"], 2.0);
}

#[test]
fn threads_that_cannot_be_counted_give_no_number_and_no_efficiency() {
    let sandbox = scaling("plain-thread");
    Outcome::of(
        sandbox
            .command("run suite.toml --out out")
            .env_remove("OMP_NUM_THREADS"),
    )
    .exits(0)
    .says("not OpenMP's; state `threads`");
    assert!(
        sandbox
            .export("point")
            .iter()
            .all(|point| point["threads"].is_null())
    );
    let pairs = sandbox.mpitrial("compare out --format json").rows();
    let pair = only(&pairs, json!({ "ratio": 1.0 }));
    assert!(pair["efficiency"].is_null(), "{pair}");
}
