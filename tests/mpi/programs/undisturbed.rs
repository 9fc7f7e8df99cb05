//! The preloaded libraries leave a program as it was.

use std::process::Command;

use serde_json::json;

use super::{assert_all_confirmed, known};
use crate::support::{MPIS, Outcome, Sandbox, needs, only};

/// With a suite that runs these tasks of `undisturbed.c`.
fn doing(tasks: &[&str], matrix: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "[measure]
        rounds = 1
        [matrix]
        kernel = 'app'
        ranks = 2
        transport = 'shm'
        params.task = {tasks:?}
        {matrix}
        [plugin.app]
        build = '{{mpicc}} undisturbed.c -fPIE -pie -Wl,-z,relro,-z,now -lm -o {{out}}'
        command = ['{{out}}', '{{params.task}}']"
    ));
    sandbox.write("undisturbed.c", include_str!("undisturbed.c"));
    sandbox
}

#[test]
fn a_program_that_closes_or_reuses_our_descriptors_is_unharmed_and_still_observed() {
    let sandbox = doing(
        &["close-before", "close-after", "reuse"],
        "mpi = ['openmpi', 'mpich']",
    );
    sandbox.run("--set measure.system=true").exits(0);
    assert_all_confirmed(&sandbox);
}

#[test]
fn a_program_that_leaves_no_way_to_the_launcher_is_unharmed_and_unobserved() {
    let sandbox = doing(&["reuse-all"], "mpi = 'mpich'");
    sandbox.run("").exits(0).says("could not be observed");
}

#[test]
fn protections_functions_policy_signals_and_environment_stay_the_programs() {
    let sandbox = doing(
        &["state"],
        "mpi = ['openmpi', 'mpich']\n[launch.env]\nLD_PRELOAD = 'libm.so.6'",
    );
    // The program takes the policy `batch` itself, so that is the right label.
    sandbox
        .run("--set scheduler=batch --set measure.profile=true")
        .exits(0);
    assert_all_confirmed(&sandbox);
}

#[test]
fn errno_and_the_floating_point_flags_stay_the_programs() {
    let sandbox = doing(&["errno"], "mpi = ['openmpi', 'mpich']");
    sandbox.run("--set measure.profile=true").exits(0);
    assert_all_confirmed(&sandbox);
}

#[test]
fn exceptions_pass_through_profiled_calls_and_every_call_is_counted() {
    let sandbox = Sandbox::with_suite(
        "measure = { rounds = 1, profile = true }
        matrix = { kernel = 'app', mpi = ['openmpi', 'mpich'], ranks = 2, transport = 'shm' }
        plugin.app = { build = '{mpicxx} throwing.cpp -o {out}', command = ['{out}'], success = 'caught 3' }",
    );
    sandbox.write("throwing.cpp", include_str!("throwing.cpp"));
    sandbox.run("").exits(0);
    let calls = sandbox.export("call");
    for mpi in MPIS {
        for function in ["MPI_Send", "MPI_Barrier"] {
            assert_eq!(
                only(&calls, json!({ "mpi": mpi, "function": function }))["calls"],
                6
            );
        }
    }
}

#[test]
fn a_jump_out_of_a_call_on_one_rank_gives_no_profile_in_place_of_a_wrong_one() {
    let sandbox = doing(&["jump"], "mpi = 'mpich'");
    sandbox
        .run("--set measure.profile=true")
        .exits(0)
        .says("has no profile: an MPI call never returned");
    assert_all_confirmed(&sandbox);
    assert!(
        sandbox
            .export("rank")
            .iter()
            .all(|rank| rank["mpi_time"].is_null())
    );
}

#[test]
#[ignore = "runs whole programs"]
fn a_program_that_loads_another_version_of_the_cells_mpi_fails_and_both_libraries_are_named() {
    let Some(prefix) = needs::mpi("openmpi5") else {
        return;
    };
    let table = format!("command = ['./app']\n[mpi.v5]\nprefix = {prefix:?}");
    let sandbox = known("mpi = 'v5'\nranks = 2\ntransport = 'shm'", &table);
    sandbox.write(
        "suite.toml",
        sandbox.read("suite.toml").replace("build = ", "# "),
    );
    let mut mpicc = Command::new("mpicc.openmpi");
    Outcome::of(
        mpicc
            .args(["known.c", "-o", "app"])
            .current_dir(sandbox.path("")),
    )
    .exits(0);
    sandbox
        .run("")
        .exits(3)
        .says("the program loads /")
        .says("Open MPI v4")
        .says("Open MPI v5");
}
