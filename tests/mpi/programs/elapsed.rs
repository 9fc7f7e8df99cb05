//! `elapsed`, and the start-up and shutdown beside it.

use serde_json::json;

use super::planted;
use crate::support::noise::{in_some_attempt, require};
use crate::support::{MPIS, only, select};

#[test]
fn elapsed_is_the_slowest_ranks_time_between_the_start_and_the_end_of_mpi() {
    let own = r"metrics.own = { pattern = 'own time: (\S+)', unit = 's' }";
    for mpi in MPIS {
        let matrix = format!("mpi = '{mpi}'\ntransport = 'shm'");
        in_some_attempt(|| {
            let sandbox = planted(&matrix, "'slow-ends'", own);
            sandbox
                .run("--set measure.profile=true")
                .exits(0)
                .says("start-up  shutdown");
            let points = sandbox.export("point");
            let time = |name| {
                only(&points, json!({ "metric": name }))["median"]
                    .as_f64()
                    .unwrap()
            };
            let beyond_the_work = time("elapsed") - time("own");
            assert!(
                beyond_the_work >= 0.0 && time("startup") >= 0.3,
                "{points:#?}"
            );
            assert!(
                (time("startup") + time("elapsed") + time("shutdown") - time("wall")).abs() < 1e-6
            );
            // If the news of MPI's start is held up, time moves from the shutdown to the start-up.
            require(beyond_the_work < 0.1 && time("shutdown") >= 0.15, &points)
        });
    }
}

#[test]
fn a_program_without_a_pattern_is_judged_by_elapsed_also_without_evidence() {
    let sandbox = planted(
        "mpi = 'mpich'\nparams.n = [1, 2]",
        "'nothing', '{params.n}'",
        "[compare]",
    );
    sandbox
        .run("--set measure.evidence=false")
        .exits(0)
        .says("start-up  shutdown");
    let pairs = sandbox.mpitrial("compare out --format json").rows();
    assert_eq!(only(&pairs, json!({}))["metric"], "elapsed");
}

#[test]
fn one_launch_without_elapsed_has_all_cells_judged_by_wall() {
    // The first launch of the third cell never starts MPI.
    let script = r#"if [ $2 = 3 ] && mkdir once; then exit; fi; exec "$1" nothing"#;
    let sandbox = planted(
        "mpi = 'mpich'\nranks = 1\nparams.n = [1, 2, 3]",
        "'{params.n}'",
        "[compare]",
    );
    sandbox.script("wrapper", script);
    sandbox.write(
        "suite.toml",
        sandbox
            .read("suite.toml")
            .replace("['{out}'", "['./wrapper', '{out}'"),
    );
    sandbox
        .run("--rounds 2")
        .exits(0)
        .says("are judged by `wall`");
    let pairs = sandbox.mpitrial("compare out --format json").rows();
    assert_eq!(
        select(&pairs, json!({ "metric": "wall", "new_launches": 2 })).len(),
        2,
        "{pairs:#?}"
    );
    let points = sandbox.export("point");
    assert_eq!(select(&points, json!({ "metric": "elapsed" })).len(), 2);
    assert!(select(&points, json!({ "metric": "elapsed", "params.n": 3 })).is_empty());
}

#[test]
fn work_outside_of_elapsed_that_became_far_slower_gets_a_warning() {
    let matrix = "mpi = 'mpich'\nranks = 1\nparams.pause = [0, 0.4]";
    // The warning needs `wall` to rise more than `elapsed`, which here is a few microseconds of noise.
    let sandbox = in_some_attempt(|| {
        let sandbox = planted(matrix, "'{params.pause}'", "[compare]\nmargin = '1000%'");
        sandbox.script("wrapper", r#"sleep "$2"; exec "$1" nothing"#);
        sandbox.write(
            "suite.toml",
            sandbox
                .read("suite.toml")
                .replace("['{out}'", "['./wrapper', '{out}'"),
        );
        let outcome = sandbox.run("--rounds 5");
        let printed = format!("{}{}", outcome.stdout, outcome.stderr);
        require(printed.contains("by `wall`"), &printed)?;
        Ok(sandbox)
    });
    sandbox
        .mpitrial("compare out")
        .says("by `wall`")
        .says("which `elapsed` does not show");
}
