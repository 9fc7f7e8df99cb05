//! Existing programs as kernels.

mod applications;
mod bypass;
mod elapsed;
mod evidence;
mod files;
mod output;
mod profile;
mod scaling;
mod stdin;
mod suite;
mod take;
mod threads;
mod undisturbed;

use serde_json::json;

use crate::support::{Json, Sandbox, select};

/// With `known.c` beside a suite of these lines, after the plugin `app` that builds and runs it.
pub fn known(matrix: &str, rest: &str) -> Sandbox {
    let command = if rest.contains("command") {
        ""
    } else {
        "command = ['{out}']"
    };
    let sandbox = Sandbox::with_suite(&format!(
        "[measure]\nrounds = 1\n[matrix]\nkernel = 'app'\n{matrix}\n\
         [plugin.app]\nbuild = '{{mpicc}} known.c -o {{out}}'\n{command}\n{rest}"
    ));
    sandbox.write("known.c", include_str!("known.c"));
    sandbox
}

/// With a suite that builds `planted.c` and runs it with these arguments.
fn planted(matrix: &str, arguments: &str, rest: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "[measure]\nrounds = 1\n[matrix]\nkernel = 'app'\n{matrix}\n[plugin.app]\n\
         build = '{{mpicc}} -fopenmp planted.c -o {{out}}'\ncommand = ['{{out}}', {arguments}]\n{rest}"
    ));
    sandbox.write("planted.c", include_str!("planted.c"));
    sandbox
}

/// With a suite in which one rank runs a script.
fn scripted(script: &str, matrix: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "[measure]\nrounds = 1\n[matrix]\nkernel = 'app'\nmpi = 'mpich'\nranks = 1\n{matrix}\n[plugin.app]\n{keys}"
    ));
    sandbox.script("program", script);
    sandbox
}

#[track_caller]
fn assert_all_confirmed(sandbox: &Sandbox) {
    let evidence = sandbox.export("evidence");
    let doubted = Vec::from_iter(
        evidence
            .iter()
            .filter(|check| check["standing"] != "confirmed"),
    );
    assert!(!evidence.is_empty() && doubted.is_empty(), "{doubted:#?}");
}

fn label<'a>(evidence: &'a [Json], name: &str) -> Vec<&'a Json> {
    select(evidence, json!({ "label": name }))
}
