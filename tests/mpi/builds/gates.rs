//! Gates whose two sides have one hash.

use super::built_by;
use crate::support::Sandbox;

const IDENTICAL: &str = "the two programs are identical";

/// Its build reads the files `main` and `pr` unbeknown to `inputs`, as one that takes a git branch does.
fn gate(build: &str, matrix: &str, axis: &str) -> Sandbox {
    let sandbox = built_by(
        build,
        matrix,
        &format!("inputs = []\n[compare]\naxis = '{axis}'\nmargin = '5%'"),
    );
    sandbox.script("main", "echo time: 1");
    sandbox.script("pr", "echo time: 1");
    sandbox
}

#[test]
fn a_gate_between_two_builds_with_one_hash_does_not_pass() {
    let sandbox = gate(
        "cp {params.rev} {out}",
        "params.rev = ['main', 'pr']",
        "params.rev",
    );
    sandbox
        .mpitrial("run suite.toml --rounds 1")
        .exits(4)
        .says(IDENTICAL);
    sandbox.run("--rounds 5").exits(4).says(IDENTICAL);
    sandbox.mpitrial("baseline out --out kept").exits(0);
    sandbox.mpitrial("compare kept").exits(4).says(IDENTICAL);
    sandbox.script("pr", "echo time: 2");
    sandbox
        .mpitrial("run suite.toml --rounds 5")
        .exits(1)
        .says("regressed");
}

#[test]
fn one_program_passes_a_gate_between_settings_or_against_its_own_baseline() {
    let sandbox = gate("cp main {out}", "env.SETTING = ['a', 'b']", "env.SETTING");
    let within = sandbox.run("--rounds 6").exits(0).says("The gate passed");
    assert!(!within.stderr.contains("identical"), "{}", within.stderr);
    sandbox
        .mpitrial("run suite.toml --rounds 6 --out later")
        .exits(0);
    sandbox
        .mpitrial("compare out later")
        .exits(0)
        .says("identical code in the files that both sides name");
}

#[test]
fn identical_builds_with_other_arguments_pass_and_say_so() {
    let sandbox = gate(
        "cp {params.rev} {out}",
        "params.rev = ['main', 'pr']",
        "params.rev",
    );
    sandbox.write(
        "suite.toml",
        sandbox
            .read("suite.toml")
            .replace("['{out}']", "['{out}', '{params.rev}']"),
    );
    sandbox
        .run("--rounds 5")
        .exits(0)
        .says("identical code in the files that both sides name");
}

#[test]
fn two_copies_of_a_binary_or_of_a_plugin_are_identical_too() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = ['old', 'new'], mpi = 'mpich', ranks = 2 }\n\
         compare = { axis = 'kernel', margin = '5%' }\n\
         plugin = { old.command = ['./old'], new.command = ['./new'], a.source = 'p.c', b.source = 'p.c' }",
    );
    sandbox.write("p.c", include_str!("../gate/slowed.c"));
    sandbox.write("main.c", "int main(void) { return 0; }");
    sandbox.shell("cc main.c -o old; cp old new").exits(0);
    sandbox
        .mpitrial("run suite.toml --rounds 1")
        .exits(4)
        .says(IDENTICAL);
    sandbox
        .mpitrial("run suite.toml --rounds 1 --set kernel=a/trips,b/trips")
        .exits(4)
        .says(IDENTICAL);
}
