//! Runs the main job with the portable back end in the command and in the ranks, as on FreeBSD.
//!
//! These tests need a build of their own: `MPITRIAL_BUILD_PORTABLE=1 cargo test --test portable`.

#[allow(unused_imports, reason = "the other test programs use them")]
#[path = "../support/mod.rs"]
mod support;

use serde_json::json;
use support::{Json, Outcome, Sandbox, needs, only, select};

const SUITE: &str = "
[defaults]
mpi = 'mpich'
ranks = 2
sizes = 8

[[matrix]]
kernel = 'pingpong'
transport = ['shm', 'tcp']
affinity = 'core'

[[matrix]]
kernel = 'allreduce'
scheduler = ['nice:1', 'batch']
load = 1
measure.timeline = true
measure.system = true

[[matrix]]
kernel = 'bandwidth'
memory = ['host', 'huge']

[[matrix]]
kernel = 'app'

[plugin.app]
build = '{mpicc} app.c -o {out}'
command = ['{out}']

[compare]
axis = 'transport'
baseline = 'shm'
where = { kernel = 'pingpong' }
";

const PROGRAM: &str = "
#include <mpi.h>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
";

/// Runs the suite into the folder `out`, after building a kit if there is none.
fn run(sandbox: &Sandbox) -> Outcome {
    let mut command = sandbox.command("run suite.toml --out out --rounds 2");
    // No test here judges a time, and the kit builds much sooner without optimisation.
    command.env("CARGO_PROFILE_KIT_OPT_LEVEL", "0");
    Outcome::of(&mut command)
}

/// Asserts that there are rows, and that each of these columns is null in all of them.
#[track_caller]
fn assert_all_null(rows: &[Json], columns: &[&str]) {
    assert!(!rows.is_empty());
    for row in rows {
        for column in columns {
            assert!(row[column].is_null(), "{column} in {row}");
        }
    }
}

/// Asserts that every launch gave these labels this standing.
#[track_caller]
fn assert_all_stand(evidence: &[Json], labels: &[&str], standing: &str) {
    for label in labels {
        let checks = select(evidence, json!({ "label": label }));
        assert!(!checks.is_empty(), "{label}");
        for check in checks {
            assert_eq!(check["standing"], standing, "{check}");
        }
    }
}

#[test]
fn a_suite_runs_to_a_report_and_what_cannot_be_observed_is_unchecked() {
    let Some(_) = needs::two_cores() else { return };
    let sandbox = Sandbox::with_suite(SUITE);
    sandbox.write("app.c", PROGRAM);
    run(&sandbox).exits(0);

    // The Linux back end would have recorded the boot in the command, and the policies in the ranks.
    let is_portable = !sandbox.read("out/run.json").contains("boot_id");
    assert!(is_portable, "build with MPITRIAL_BUILD_PORTABLE=1");
    let threads = sandbox.export("thread");
    assert_all_null(
        &threads,
        &["policy", "cpus_used", "wait_time", "migrations"],
    );
    let hosts = sandbox.export("host");
    assert_all_null(
        &hosts,
        &["idle_time", "other_load", "sched_ext", "kernel_messages"],
    );
    assert_all_null(&hosts, &["scheduler_settings"]);

    let evidence = sandbox.export("evidence");
    assert_all_stand(&evidence, &["transport", "scheduler"], "unchecked");
    assert_all_stand(
        &evidence,
        &["mpi", "ranks", "affinity", "load"],
        "confirmed",
    );
    let contradicted = select(&evidence, json!({"standing": "contradicted"}));
    assert!(contradicted.is_empty(), "{contradicted:#?}");

    let points = sandbox.export("point");
    for point in &points {
        let needs_linux = point["scheduler"] == "batch" || point["memory"] == "huge";
        let status = if needs_linux { "skipped" } else { "ok" };
        assert_eq!(point["status"], status, "{point}");
    }
    let tcp = only(&points, json!({"transport": "tcp", "metric": "time"}));
    assert_eq!(tcp["launches"], 2);
    let report = sandbox.read("out/report.md");
    assert!(report.contains("transport against shm"), "{report}");
    assert!(report.contains("observed only on Linux"), "{report}");
}
