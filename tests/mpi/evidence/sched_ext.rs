//! `sched_ext` schedulers that are dropped and loaded. No kernel of the tests has them, so a made-up
//! `/sys/kernel` stands in.

use std::process::{Command, Stdio};

use serde_json::json;

use super::ways::on_loopback;
use crate::support::{Outcome, Sandbox, only, select};

/// A program that runs the script `event` once, between the start and the end of MPI.
const PROGRAM: &str = r#"
#include <mpi.h>
#include <stdlib.h>
int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    int status = system("unset LD_PRELOAD; cd \"$SANDBOX\"; if [ -e event ]; then sh event; rm event; fi");
    MPI_Finalize();
    return status != 0;
}
"#;

const SUITE: &str = "
[defaults]
mpi = 'mpich'
ranks = 1
[[matrix]]
kernel = ['barrier', 'app']
[plugin.app]
build = '{mpicc} app.c -o {out}'
command = ['{out}']
[launch]
outage_timeout = '1ms'
";

/// Runs the command with the sandbox's folder `kernel` in the place of `/sys/kernel`.
fn with_made_up_sys(sandbox: &Sandbox, args: &str) -> Option<Outcome> {
    let setup = "mount --bind kernel /sys/kernel && export SANDBOX=$PWD &&";
    on_loopback(sandbox, setup, args)
}

fn set(sandbox: &Sandbox, file: &str, value: &str) {
    sandbox.write(&format!("kernel/sched_ext/{file}"), format!("{value}\n"));
}

#[test]
fn launches_that_lose_their_scheduler_do_not_count_and_a_resume_needs_it_back() {
    let sandbox = Sandbox::with_suite(SUITE);
    sandbox.write("app.c", PROGRAM);
    set(&sandbox, "state", "enabled");
    set(&sandbox, "switch_all", "1");
    set(&sandbox, "enable_seq", "1");
    set(&sandbox, "root/ops", "lavd");

    sandbox.write("event", "echo disabled >kernel/sched_ext/state");
    let Some(dropped) = with_made_up_sys(&sandbox, "run suite.toml --out out --rounds 2") else {
        return;
    };
    dropped
        .exits(3)
        .says("changed from lavd to built-in during a launch")
        .says("is built-in, but the run began with lavd");
    let resume = || with_made_up_sys(&sandbox, "run --resume out").unwrap();
    resume().exits(2).says("host.sched_ext was lavd");

    set(&sandbox, "state", "enabled");
    set(&sandbox, "enable_seq", "2");
    sandbox.write("event", "echo 3 >kernel/sched_ext/enable_seq");
    resume().exits(0).says("dropped and loaded in between");

    let hosts = sandbox.export("host");
    assert_eq!(hosts.len(), 4);
    for kernel in ["barrier", "app"] {
        let steady = json!({"kernel": kernel, "sched_ext": "lavd", "sched_ext_after": "lavd", "sched_ext_loads": 0});
        assert_eq!(select(&hosts, steady).len(), 2);
    }
    let points = sandbox.export("point");
    let elapsed = only(&points, json!({"kernel": "app", "metric": "elapsed"}));
    assert_eq!(elapsed["launches"], 2);
    let failures = sandbox.export("failure");
    assert_eq!(select(&failures, json!({"fault": "machine"})).len(), 3);
    let report = sandbox.mpitrial("report out --format md").exits(0);
    report.says("changed from lavd to built-in");
}

#[test]
fn a_schedulers_options_are_read_from_the_command_line_of_its_loader() {
    let sandbox = Sandbox::with_suite("[matrix]\nkernel = 'barrier'\nmpi = 'mpich'\nranks = 1");
    set(&sandbox, "state", "enabled");
    set(&sandbox, "root/ops", "idler_1.0");
    std::os::unix::fs::symlink("/bin/sh", sandbox.path("scx_idler")).unwrap();
    // A shell with the argument `-s` waits until its input is closed.
    let mut loader = Command::new(sandbox.path("scx_idler"))
        .arg("-s")
        .stdin(Stdio::piped())
        .spawn()
        .unwrap();
    let outcome = with_made_up_sys(&sandbox, "run suite.toml --out out --rounds 1");
    loader.wait().unwrap();
    let Some(outcome) = outcome else {
        return;
    };
    outcome.exits(0);
    let described = "idler_1.0 with -s";
    let hosts = sandbox.export("host");
    only(
        &hosts,
        json!({"sched_ext": described, "sched_ext_after": described}),
    );
    let header = sandbox.read("out/run.json");
    assert!(header.contains(&format!(r#""host.sched_ext":"{described}""#)));
}
