//! What builds, compilers and the commands of axes start ends with the run.

use std::process::Command;

use super::{built_by, eventually, finish, start};
use crate::support::Sandbox;

/// Starts two children, of which one leaves the process group, and notes their ids.
const START_CHILDREN: &str = "sleep 400 >/dev/null 2>&1 & a=$!; setsid sleep 400 >/dev/null 2>&1 & \
                              echo $a $! > draft; mv draft children";

fn living_children(sandbox: &Sandbox) -> usize {
    // A process that has ended has no command line, even if nobody has waited for it.
    let is_alive =
        |id: &&str| std::fs::read(format!("/proc/{id}/cmdline")).is_ok_and(|line| !line.is_empty());
    sandbox
        .read("children")
        .split_whitespace()
        .filter(is_alive)
        .count()
}

fn assert_children_end_on(signal: i32, command: &mut Command, sandbox: &Sandbox) {
    let runner = start(command);
    eventually("the children start", || {
        sandbox.path("children").exists() && living_children(sandbox) == 2
    });
    // SAFETY: a plain system call, on our own child.
    unsafe { libc::kill(runner.id() as libc::pid_t, signal) };
    assert_ne!(finish(runner).code, Some(0));
    eventually("the children end", || living_children(sandbox) == 0);
}

#[test]
fn the_children_of_a_build_end_with_an_interrupted_or_killed_run() {
    for signal in [libc::SIGTERM, libc::SIGKILL] {
        let sandbox = built_by(
            &format!("{START_CHILDREN}; wait; touch {{out}}"),
            "",
            "inputs = []",
        );
        assert_children_end_on(signal, &mut sandbox.command("run suite.toml"), &sandbox);
    }
}

#[test]
fn what_a_build_leaves_running_ends_with_it() {
    let sandbox = built_by(
        &format!("{START_CHILDREN}; cp source {{out}}"),
        "",
        "inputs = ['source']",
    );
    sandbox.script("source", "echo time: 1");
    sandbox.run("").exits(0);
    assert_eq!(living_children(&sandbox), 0);
}

#[test]
fn the_children_of_a_plugins_compiler_end_with_the_run() {
    let sandbox =
        Sandbox::with_suite("matrix = { kernel = 'p/k', mpi = 'mpich' }\nplugin.p.source = 'p.c'");
    sandbox.write("p.c", "");
    let hang = format!(r#"case " $* " in *" -E "*) {START_CHILDREN}; wait;; esac; exec cc "$@""#);
    let compiler = sandbox.script("compiler", &hang);
    assert_children_end_on(
        libc::SIGTERM,
        sandbox.command("run suite.toml").env("MPICH_CC", compiler),
        &sandbox,
    );
}

#[test]
fn what_a_before_command_leaves_running_lasts_until_its_after_command_has_run() {
    let after = "kill -0 $(cat children) && touch were-alive";
    let axis =
        format!("inputs = ['source']\n[axis.a.b]\nbefore = {START_CHILDREN:?}\nafter = {after:?}");
    let sandbox = built_by("cp source {out}", "axis.a = 'b'", &axis);
    sandbox.script("source", "echo time: 1");
    sandbox.run("").exits(0);
    assert!(sandbox.path("were-alive").exists());
    eventually("the children end", || living_children(&sandbox) == 0);
}

#[test]
fn an_after_command_ends_with_a_killed_run() {
    let after = "sleep 400 & a=$!; sleep 400 & echo $a $! > draft; mv draft children; wait";
    let axis = format!("inputs = ['source']\n[axis.a.b]\nafter = {after:?}");
    let sandbox = built_by("cp source {out}", "axis.a = 'b'", &axis);
    sandbox.script("source", "echo time: 1");
    assert_children_end_on(
        libc::SIGKILL,
        &mut sandbox.command("run suite.toml"),
        &sandbox,
    );
}
