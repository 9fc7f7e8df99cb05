//! Each cell of a new run gets a program that is built from what its command reads now.

use serde_json::json;

use super::{built_by, measure, time_in};
use crate::support::{Sandbox, only};

const SAME_PROGRAM: &str = "gave the very same program";

/// Runs the suite, in which each cell is to print its value of `params.v`.
#[track_caller]
fn assert_each_cell_has_its_own_program(sandbox: &Sandbox, arguments: &str, folder: &str) {
    let said = sandbox
        .mpitrial(&format!("run {arguments} {folder}"))
        .exits(0);
    assert!(!said.stderr.contains(SAME_PROGRAM), "{}", said.stderr);
    let points = sandbox
        .mpitrial(&format!("export {folder} --format json --level point"))
        .exits(0)
        .rows();
    for value in [2, 7] {
        let point = only(&points, json!({ "metric": "time", "params.v": value }));
        assert_eq!(point["median"], f64::from(value));
    }
}

#[test]
fn a_new_run_sees_an_edit_of_an_unlisted_file_and_a_resumed_one_keeps_its_build() {
    let sandbox = built_by("cd sub && sh build.sh {out}", "", "inputs = []");
    sandbox.write("sub/build.sh", "cp source $1");
    sandbox.script("sub/source", "echo time: 2");
    assert_eq!(measure(&sandbox, "old"), 2.0);
    sandbox.script("sub/source", "echo time: 7");
    assert_eq!(measure(&sandbox, "new"), 7.0);
    sandbox.write("sub/build.sh", "exit 1");
    sandbox.mpitrial("run --resume old --rounds 3").exits(0);
    assert_eq!(time_in(&sandbox, "old"), 2.0);
}

#[test]
fn an_edited_header_is_compiled() {
    let sandbox = built_by("{mpicc} main.c -o {out}", "", "");
    sandbox.write(
        "main.c",
        "#include <stdio.h>\n#include \"v.h\"\nint main(void) { puts(TEXT); }",
    );
    sandbox.write("v.h", "#define TEXT \"time: 2\"");
    assert_eq!(measure(&sandbox, "old"), 2.0);
    sandbox.write("v.h", "#define TEXT \"time: 7\"");
    assert_eq!(measure(&sandbox, "new"), 7.0);
}

#[test]
fn a_run_warns_if_one_cells_program_is_handed_to_the_next() {
    let build = "[ -e made ] || sed s/V/{params.v}/ source > made; install made {out}";
    let sandbox = built_by(build, "params.v = [2, 7]", "inputs = ['source']");
    sandbox.script("source", "echo time: V");
    sandbox
        .run("")
        .exits(0)
        .says("the builds for params.v=2 and for params.v=7 gave the very same program");
}

#[test]
fn a_build_may_generate_a_source_or_write_into_an_input_folder() {
    for (made, inputs) in [("gen.c", "src/source"), ("src/made", "src")] {
        let build = format!("sed s/V/{{params.v}}/ src/source > {made} && install {made} {{out}}");
        let sandbox = built_by(
            &build,
            "params.v = [2, 7]",
            &format!("inputs = ['{inputs}']"),
        );
        sandbox.script("src/source", "echo time: V");
        assert_each_cell_has_its_own_program(&sandbox, "suite.toml --out", "first");
        assert_each_cell_has_its_own_program(&sandbox, "suite.toml --out", "second");
        assert_each_cell_has_its_own_program(&sandbox, "--rounds 2 --resume", "second");
    }
}

#[test]
fn a_link_to_a_shared_file_is_replaced_by_a_copy() {
    for link in ["ln -s", "ln"] {
        // A hard link cannot leave the cache's file system.
        let shared = "$(dirname {out})/../../shared-$PPID";
        let build = format!(
            "sed s/V/{{params.v}}/ source > {shared}; chmod +x {shared}; {link} {shared} {{out}}"
        );
        let sandbox = built_by(&build, "params.v = [2, 7]", "inputs = ['source']");
        sandbox.script("source", "echo time: V");
        assert_each_cell_has_its_own_program(&sandbox, "suite.toml --out", "out");
    }
}

#[test]
fn a_link_to_a_shared_folder_is_refused() {
    built_by("ln -s $PWD {out}", "", "inputs = []")
        .run("")
        .exits(2)
        .says("is a link to the folder");
}

#[test]
fn input_that_mpichs_launcher_cannot_pass_on_is_named_as_the_cause() {
    let sandbox = built_by(
        "cp source {out}",
        "",
        "inputs = ['source']\nstdin = 'large'",
    );
    sandbox.script("source", "sleep 1; echo time: 1");
    sandbox.write("large", "line\n".repeat(200_000));
    sandbox
        .mpitrial("run suite.toml")
        .says("could not pass on the standard input")
        .says("exec ./app <");
}
