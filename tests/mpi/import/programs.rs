//! A program whose `format` is one of the importers', and whose wrapper hides its death behind exit status 0.

use serde_json::json;

use crate::support::*;

const TABLE: &str = "# OSU MPI Latency Test v7.4\n# Size Latency (us)\n8 1.25\n";
const ABORT: &str = "echo 'Abort(9) on node 1: Fatal error in internal_Wait'";

fn with_wrapper(script: &str, keys: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(&format!(
        "matrix = {{ kernel = 'own', mpi = 'mpich', ranks = 1 }}\n\
         [plugin.own]\ncommand = ['./wrapper']\nformat = 'osu'\n{keys}"
    ));
    sandbox.script("wrapper", script);
    sandbox
}

#[test]
fn an_abort_in_any_of_a_programs_output_is_a_crashed_launch() {
    let print = format!("printf '{TABLE}'");
    with_wrapper(&print, "").run("--rounds 1").exits(0);
    for (script, keys) in [
        (format!("{print}; {ABORT}"), ""),
        (format!("{print}; {ABORT} >&2"), ""),
        (
            format!("{print} >table.txt; {ABORT} >&2"),
            "output = 'table.txt'",
        ),
    ] {
        let sandbox = with_wrapper(&script, keys);
        sandbox
            .run("--rounds 1")
            .exits(3)
            .says("the job died: Abort(9) on node 1");
        assert!(
            !select(&sandbox.export("failure"), json!({ "fault": "crash" })).is_empty(),
            "{script}"
        );
    }
}
