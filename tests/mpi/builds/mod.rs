//! The program that is measured is the one that the user named, as its sources now are.

mod children;
mod freshness;
mod gates;
mod known_failures;
mod names;
mod plugins;
mod programs;

use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use serde_json::json;

use crate::support::{Json, Outcome, Sandbox, only};

/// With a suite in which one rank runs what `build` writes. That is to print `time: SECONDS`.
fn built_by(build: &str, matrix: &str, rest: &str) -> Sandbox {
    Sandbox::with_suite(&format!(
        "[measure]\nrounds = 1\n[matrix]\nkernel = 'app'\nmpi = 'mpich'\nranks = 1\n{matrix}\n\
         [plugin.app]\nbuild = {build:?}\ncommand = ['{{out}}']\npattern = 'time: (\\S+)'\nunit = 's'\n{rest}"
    ))
}

/// Runs `suite.toml` into a folder, and returns the time of its only point.
#[track_caller]
fn measure(sandbox: &Sandbox, folder: &str) -> Json {
    sandbox
        .mpitrial(&format!("run suite.toml --out {folder}"))
        .exits(0);
    time_in(sandbox, folder)
}

#[track_caller]
fn time_in(sandbox: &Sandbox, folder: &str) -> Json {
    let points = sandbox
        .mpitrial(&format!("export {folder} --format json --level point"))
        .exits(0)
        .rows();
    only(&points, json!({ "metric": "time" }))["median"].clone()
}

fn start(command: &mut Command) -> Child {
    command
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .unwrap()
}

fn finish(runner: Child) -> Outcome {
    runner.wait_with_output().unwrap().into()
}

#[track_caller]
fn eventually(what: &str, is_so: impl Fn() -> bool) {
    // Long enough for a kit to be built first.
    let deadline = Instant::now() + Duration::from_secs(300);
    while !is_so() {
        assert!(Instant::now() < deadline, "never: {what}");
        std::thread::sleep(Duration::from_millis(10));
    }
}
