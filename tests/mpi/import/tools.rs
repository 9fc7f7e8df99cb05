//! What the real NetPIPE and the real launchers print.

use std::process::Command;

use mpitrial::model::Fault;
use mpitrial::store::import::parse;
use serde_json::json;

use crate::support::{Outcome, Sandbox, needs, only};

const TABLE: &str = "\
# OSU MPI Latency Test v7.4
# Datatype: MPI_INT.
# Size       Avg Latency(us)
8                      12.17
16                     22.17
";

/// Imports a log, which must hold exactly one launch of this kernel.
#[track_caller]
fn time_of_4_bytes(log: &str, kernel: &str) -> f64 {
    let sandbox = Sandbox::new();
    sandbox.write("log", log);
    sandbox.mpitrial("import log --out out").exits(0);
    let like =
        json!({"kernel": kernel, "size": 4, "metric": "time", "status": "ok", "launches": 1});
    only(&sandbox.export("point"), like)["median"]
        .as_f64()
        .unwrap()
}

#[test]
fn the_real_netpipe_reads_the_same_from_its_file_and_its_console() {
    let Some(_) = needs::tool("NPmpich2") else {
        return;
    };
    for (mode, kernel, kernel_of_file) in [
        ("-p0", "pingpong", "netpipe/unknown-mode"),
        ("-s", "netpipe/stream", "netpipe/unknown-mode"),
        ("-2", "netpipe/bidirectional", "netpipe/bidirectional"),
    ] {
        let sandbox = Sandbox::new();
        let mut netpipe = Command::new("mpiexec.mpich");
        netpipe
            .args(["-n", "2", "NPmpich2", "-u", "8", "-n", "20", mode])
            .current_dir(sandbox.path(""));
        let console = Outcome::of(&mut netpipe).exits(0);
        let (console, file) = (console.stdout + &console.stderr, sandbox.read("np.out"));
        let from_console = time_of_4_bytes(&console, kernel);
        let from_file = time_of_4_bytes(&file, kernel_of_file);
        assert!(time_of_4_bytes(&(console + &file), kernel) > 0.0);
        // The console has two decimals, of microseconds and of megabits.
        assert!(
            (from_console / from_file - 1.0).abs() < 0.02,
            "{from_console:?} {from_file:?}"
        );
    }
}

#[test]
fn the_real_launchers_reports_of_a_killed_rank_are_known() {
    for launcher in [
        &["mpiexec.openmpi", "--allow-run-as-root"][..],
        &["mpiexec.mpich"],
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("table", TABLE);
        let mut command = Command::new(launcher[0]);
        command
            .args(&launcher[1..])
            .args(["-n", "1", "sh", "-c", "cat table; kill -KILL $$"]);
        let outcome = Outcome::of(command.current_dir(sandbox.path("")));
        let log = outcome.stdout + &outcome.stderr;
        let outputs = parse(&log, None).unwrap();
        let faults = Vec::from_iter(
            outputs
                .into_iter()
                .map(|output| output.launch.unwrap().fault),
        );
        assert_eq!(faults, [Some(Fault::Crash)], "{log}");
    }
}
