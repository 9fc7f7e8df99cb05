//! The bundled suites, each for one round and by name.

use serde_json::json;

use crate::support::*;

/// The points of one round, none of which failed.
#[track_caller]
fn one_round(sandbox: &Sandbox, study: &str) -> Vec<Json> {
    sandbox
        .mpitrial(&format!("run {study} --out out --rounds 1"))
        .exits(0);
    sandbox.export("point")
}

fn measured(points: &[Json], like: Json) -> usize {
    select(points, like)
        .iter()
        .filter(|point| point["status"] == "ok")
        .count()
}

#[test]
fn every_bundled_suite_plans_under_both_mpis() {
    for suite in std::fs::read_dir(checkout().join("suites")).unwrap() {
        let name = suite
            .unwrap()
            .path()
            .file_stem()
            .unwrap()
            .to_str()
            .unwrap()
            .to_owned();
        let cells = Sandbox::new()
            .mpitrial(&format!(
                "plan {name} --set mpi=openmpi,mpich --format json"
            ))
            .exits(0)
            .rows();
        assert!(
            MPIS.iter()
                .all(|mpi| !select(&cells, json!({"mpi": mpi, "skip": null})).is_empty()),
            "{name}"
        );
    }
}

#[test]
#[ignore = "makes many launches"]
fn scheduler_collectives_gives_times_bandwidths_and_each_ranks_share() {
    let sandbox = Sandbox::new();
    let points = one_round(&sandbox, "scheduler-collectives --set mpi=mpich");
    for metric in ["time", "bandwidth"] {
        assert_eq!(measured(&points, json!({"metric": metric})), 3 * 3 * 8);
    }
    assert!(
        sandbox
            .export("rank")
            .iter()
            .all(|rank| rank["cpu_time"].is_number() && !rank["cpus"].is_null())
    );
}

#[test]
#[ignore = "makes many launches"]
fn scheduler_farm_gives_makespans_and_slowdowns() {
    let points = one_round(&Sandbox::new(), "scheduler-farm --set mpi=mpich");
    assert!(
        measured(
            &points,
            json!({"kernel": "task-farm", "metric": "efficiency"})
        ) >= 4
    );
    assert_eq!(
        measured(&points, json!({"kernel": "spin", "metric": "slowdown"})),
        4
    );
}

#[test]
#[ignore = "makes many launches"]
fn transport_pingpong_sweeps_the_transports_that_are_there() {
    let points = one_round(&Sandbox::new(), "transport-pingpong --set mpi=openmpi");
    for transport in ["tcp", "shm"] {
        assert!(measured(&points, json!({"transport": transport, "metric": "time"})) > 250);
    }
}

#[test]
fn thread_rate_gives_a_rate_for_every_cell_and_every_thread() {
    let sandbox = Sandbox::new();
    let points = one_round(&sandbox, "thread-rate --set mpi=mpich");
    assert!(measured(&points, json!({"metric": "rate"})) >= 30);
    let second = json!({"kernel": "message-rate", "metric": "rate", "thread": 1});
    assert!(select(&sandbox.export("thread-value"), second).len() >= 8);
}

#[test]
#[ignore = "makes many launches"]
fn mpi_shootout_measures_the_same_points_under_both_mpis() {
    let points = one_round(&Sandbox::new(), "mpi-shootout");
    assert_eq!(
        MPIS.map(|mpi| measured(&points, json!({"mpi": mpi, "metric": "time"}))),
        [31, 31]
    );
}

#[test]
fn the_ci_gate_cannot_decide_on_one_round() {
    let sandbox = Sandbox::new();
    sandbox
        .mpitrial("run ci --set mpi=mpich --out out --rounds 1")
        .exits(4);
    assert_eq!(
        measured(&sandbox.export("point"), json!({"metric": "time"})),
        6
    );
}

#[test]
fn routing_lmc_measures_the_present_routing_and_says_so() {
    let sandbox = Sandbox::new();
    let reroute = sandbox.script("reroute", "echo $1 >> calls");
    let mut run = sandbox.command("run routing-lmc --set mpi=mpich --out out --rounds 1");
    let said = Outcome::of(run.env("REROUTE", reroute))
        .exits(0)
        .stdout
        .replace('\n', " ");
    assert!(said.contains("the subnet manager is not touched"), "{said}");
    assert!(
        sandbox
            .read("out/report.md")
            .contains("the subnet manager is not touched")
    );
    assert!(!sandbox.export("pair").is_empty() && !sandbox.path("calls").exists());
}

#[test]
fn routing_lmc_reroutes_only_through_the_users_command() {
    let sandbox = Sandbox::new();
    let reroute = sandbox.script("reroute", "echo $1 >> calls");
    let run = |out| {
        sandbox.command(&format!(
            "run routing-lmc --set mpi=mpich --set axis.routing=lmc1,lmc2 --rounds 1 --out {out}"
        ))
    };
    Outcome::of(run("without").env_remove("REROUTE"))
        .exits(3)
        .says("REROUTE");
    Outcome::of(run("out").env("REROUTE", reroute)).exits(0);
    assert!(["1\n0\n2\n0\n", "2\n0\n1\n0\n"].contains(&sandbox.read("calls").as_str()));
    assert!(
        !select(
            &sandbox.mpitrial("compare out --format json").rows(),
            json!({"kernel": "alltoall"})
        )
        .is_empty()
    );
}

#[test]
#[ignore = "makes many launches"]
fn acceptance_measures_every_cell() {
    let Some(_) = needs::two_cores() else { return };
    let points = one_round(&Sandbox::new(), "acceptance --set mpi=mpich");
    assert_eq!(measured(&points, json!({})), points.len());
    for (kernel, metric) in [
        ("get-accumulate", "time"),
        ("ibarrier", "overlap"),
        ("startup", "memory"),
    ] {
        assert_eq!(
            measured(&points, json!({"kernel": kernel, "metric": metric})),
            1,
            "{kernel}"
        );
    }
}
