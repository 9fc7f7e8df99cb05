//! The user's own table and a bundled kernel of the same name.

use super::measure;
use crate::support::{Sandbox, checkout};

fn with_table(kernel: &str, table: &str) -> Sandbox {
    Sandbox::with_suite(&format!(
        "measure.rounds = 1\nmatrix = {{ kernel = {kernel}, mpi = 'mpich', ranks = 1 }}\n{table}"
    ))
}

#[test]
fn a_program_that_is_named_like_a_bundled_kernel_is_the_one_that_runs() {
    let table = "[plugin.stream]\ncommand = ['./mine']\npattern = 'took (\\S+)'\nunit = 's'";
    let sandbox = with_table("'stream'", table);
    sandbox.run("").exits(2).says("cannot find the program");
    sandbox.script("mine", "echo took 42");
    assert_eq!(measure(&sandbox, "out"), 42.0);
}

#[test]
fn a_bundled_kernel_never_stands_in_for_a_table_that_would_go_unused() {
    let other_case = with_table("'stream'", "[plugin.Stream]\ncommand = ['true']");
    other_case
        .mpitrial("plan suite.toml")
        .exits(2)
        .says("Stream");

    let plugin = with_table("'stream'", "[plugin.stream]\nsource = 'mine.c'");
    plugin.write("mine.c", include_str!("../gate/slowed.c"));
    plugin
        .mpitrial("plan suite.toml")
        .exits(2)
        .says("stream/trips");
    let both = "--set kernel=stream,stream/trips --set ranks=2";
    plugin
        .mpitrial(&format!("plan suite.toml {both}"))
        .exits(0)
        .says("2 cells");
}

#[test]
fn the_first_example_of_the_manual_runs_the_users_halo() {
    let page = std::fs::read_to_string(checkout().join("docs/programs.md")).unwrap();
    let sandbox = Sandbox::with_suite(
        page.split("```toml\n")
            .nth(1)
            .unwrap()
            .split("```")
            .next()
            .unwrap(),
    );
    sandbox.write("halo.c", include_str!("../programs/known.c"));
    sandbox
        .mpitrial("plan suite.toml")
        .exits(0)
        .says("24 cells");
    let one_cell = "--where mpi=mpich --where ranks=1 --where params.n=256 --where params.opt=-O2";
    sandbox.run(&format!("--rounds 1 {one_cell}")).exits(0);
    assert!(
        sandbox
            .export("point")
            .iter()
            .any(|point| point["median"] == 256.25)
    );
}
