//! The file that `./package.sh aarch64` writes, under QEMU and with Debian's MPI libraries for arm64.
//! Only the launchers are this machine's own programs.

use std::process::Command;

use serde_json::json;

use super::login_node_with;
use crate::run::header;
use crate::support::{MPIS, Outcome, Sandbox, checkout, needs, only, select};

/// Runs the aarch64 command on a login node, with these arguments.
fn emulate(sandbox: &Sandbox, args: &str) -> Option<Outcome> {
    let arm = needs::arm()?;
    let mut command = Command::new(checkout().join("tests/mpi/package/emulate.sh"));
    command
        .arg(arm)
        .arg("mpitrial")
        .args(shlex::split(args).unwrap())
        .current_dir(sandbox.path(""))
        .env("PATH", sandbox.path("bin"))
        .env("MPITRIAL_CACHE", sandbox.path("cache"));
    Some(Outcome::of(&mut command))
}

fn login_node() -> Sandbox {
    login_node_with(&checkout().join("dist-aarch64"))
}

/// Asserts that all was measured, and that each label is confirmed. QEMU does not pass on the counters
/// of a TCP socket, so for that reason alone a transport may be unchecked.
#[track_caller]
fn assert_confirmed_as_far_as_qemu_shows(sandbox: &Sandbox) {
    let evidence = sandbox.export("evidence");
    assert!(!select(&evidence, json!({"label": "affinity"})).is_empty());
    for check in evidence {
        let detail = check["detail"].as_str().unwrap();
        let lacks_counters = check["label"] == "transport" && detail.contains("a socket's bytes");
        let standing = if lacks_counters {
            "unchecked"
        } else {
            "confirmed"
        };
        assert_eq!(check["standing"], standing, "{check}");
    }
    for point in sandbox.export("point") {
        assert_eq!(point["status"], "ok", "{point}");
    }
    assert!(sandbox.path("out/report.html").exists());
}

#[test]
#[ignore = "needs ./package.sh aarch64"]
fn quick_runs_to_a_report_under_both_families() {
    let sandbox = login_node();
    let run = "run quick --rounds 1 --set mpi=openmpi,mpich --set sizes=8,32KiB --out out";
    let Some(outcome) = emulate(&sandbox, run) else {
        return;
    };
    outcome.exits(0);
    assert_confirmed_as_far_as_qemu_shows(&sandbox);

    // MPICH's ranks have no TCP socket under `shm`, so that transport can be confirmed.
    let evidence = sandbox.export("evidence");
    let shared_memory =
        json!({"mpi": "mpich", "transport": "shm", "label": "transport", "standing": "confirmed"});
    assert_eq!(select(&evidence, shared_memory).len(), 2);

    let provenance = &header(&sandbox)["provenance"];
    let points = sandbox.export("point");
    for mpi in MPIS {
        let library = provenance[format!("mpi.{mpi}.library")].as_str().unwrap();
        assert!(library.contains("/aarch64-linux-gnu/"), "{library}");
        // The suite has two kernels and two transports, here at two sizes.
        let rates = select(&points, json!({"mpi": mpi, "metric": "bandwidth"}));
        assert_eq!(rates.len(), 8);
        for transport in ["shm", "tcp"] {
            let median = |metric| {
                let like = json!({
                    "mpi": mpi, "transport": transport, "kernel": "pingpong", "size": 32768, "metric": metric
                });
                only(&points, like)["median"].as_f64().unwrap()
            };
            assert!(median("time") > 0.0);
            assert!((median("time") * median("bandwidth") - 32768.0).abs() < 1.0);
        }
    }
}

/// To count yields, calls are redirected through the relocations of the loaded libraries, which differ
/// between architectures.
#[test]
#[ignore = "needs ./package.sh aarch64"]
fn a_program_is_observed_and_its_calls_are_counted() {
    let sandbox = login_node();
    let mut compile = Command::new(checkout().join("target/package/aarch64/mpicc.openmpi"));
    compile
        .arg(checkout().join("tests/mpi/programs/known.c"))
        .args(["-static-libgcc", "-Wl,--allow-shlib-undefined", "-o"])
        .arg(sandbox.path("known"));
    Outcome::of(&mut compile).exits(0);
    sandbox.write(
        "suite.toml",
        "plugin.app.command = ['./known', 50]\nmeasure = { rounds = 1, profile = true }\n\
         [matrix]\nkernel = 'app'\nmpi = 'openmpi'\nranks = 2\ntransport = 'shm'\nwait = 'yield'",
    );
    let Some(outcome) = emulate(&sandbox, "run suite.toml --out out") else {
        return;
    };
    outcome.exits(0);
    assert_confirmed_as_far_as_qemu_shows(&sandbox);
    only(&sandbox.export("evidence"), json!({"label": "wait"}));
    let sends = json!({"function": "MPI_Isend", "calls": 100, "bytes": 80000});
    only(&sandbox.export("call"), sends);
}
