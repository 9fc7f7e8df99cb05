//! Building a program, and filling in its arguments and files.

use serde_json::json;

use super::{assert_all_confirmed, known, scripted};
use crate::support::{MPIS, Outcome, Sandbox, needs, only, select};

const METRICS: &str = r"success = 'checksum'
    metrics.solve = { pattern = 'solve time: (\S+)', unit = 's' }
    metrics.speed = { pattern = 'performance: (\S+)', unit = 'GFLOP/s' }";

#[test]
fn one_launch_of_a_built_program_gives_every_metric_with_its_labels_confirmed() {
    let Some(_) = needs::two_cores() else { return };
    let matrix = "mpi = ['openmpi', 'mpich']\nranks = [1, 2]\nparams.n = 7";
    let sandbox = known(
        matrix,
        &format!("command = ['{{out}}', '{{params.n}}']\n{METRICS}"),
    );
    sandbox.run("--strict").exits(0);
    let points = sandbox.export("point");
    for mpi in MPIS {
        let point = |metric| {
            only(
                &points,
                json!({ "mpi": mpi, "ranks": 2, "params.n": 7, "metric": metric }),
            )
        };
        assert_eq!(
            (&point("speed")["median"], &point("speed")["better"]),
            (&json!(7.25), &json!("higher"))
        );
        assert!(point("wall")["median"].as_f64() > point("solve")["median"].as_f64());
    }
    assert_eq!(
        Vec::from_iter(points[..3].iter().map(|point| &point["metric"])),
        ["solve", "speed", "elapsed"]
    );
    assert_all_confirmed(&sandbox);
}

#[test]
fn a_build_runs_once_for_each_distinct_command_of_a_run() {
    let keys = r#"build = "echo {params.opt} >> builds; cat head > {out}; echo echo {params.opt} >> {out}; chmod +x {out}"
        inputs = ['head']
        command = ['{out}', '{params.n}']
        metrics.opt = { pattern = '(\d+)', unit = 's' }"#;
    let sandbox = scripted("", "params.opt = [1, 2]\nparams.n = [5, 6]", keys);
    sandbox.write("head", "#!/bin/sh\n");
    sandbox.mpitrial("plan suite.toml").exits(0);
    assert!(!sandbox.path("builds").exists());
    sandbox.run("").exits(0);
    assert_eq!(
        select(
            &sandbox.export("point"),
            json!({ "params.opt": 2, "metric": "opt", "median": 2.0 })
        )
        .len(),
        2
    );
    sandbox.mpitrial("run --resume out --rounds 2").exits(0);
    assert_eq!(sandbox.read("builds"), "1\n2\n");

    sandbox.write("head", "#!/bin/sh\n# edited\n");
    sandbox
        .mpitrial("run --resume out --rounds 3")
        .exits(2)
        .says("has changed");
    sandbox.mpitrial("run suite.toml --out edited").exits(0);
    assert_eq!(sandbox.read("builds"), "1\n2\n1\n2\n");
    sandbox
        .mpitrial("compare out edited")
        .exits(0)
        .says("plugin.app.input.head.sha256");
}

#[test]
fn a_build_runs_again_for_another_compiler_behind_the_wrapper_and_not_for_lack_of_one() {
    let keys = "build = ': {mpicc}; cc --version >> builds; cp program {out}'\ninputs = []\ncommand = ['{out}']";
    let sandbox = scripted(
        "true",
        "",
        &format!("{keys}\n[mpi.mpich]\nmpicc = 'mpicc.mpich'"),
    );
    sandbox.mpitrial("prepare --mpi mpich").exits(0);
    let path = format!(
        "{}:{}",
        sandbox.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    for (compiler, builds) in [
        ("echo 1", "1\n"),
        ("echo 2", "1\n2\n"),
        ("exit 127", "1\n2\n"),
    ] {
        // The wrapper may call its compiler by any of these names.
        for name in [
            "cc",
            "gcc",
            &format!("{}-linux-gnu-gcc", std::env::consts::ARCH),
        ] {
            sandbox.script(&format!("bin/{name}"), compiler);
        }
        let said = Outcome::of(sandbox.command("run suite.toml").env("PATH", &path)).exits(0);
        assert_eq!(
            said.stderr.contains("so the last build is measured"),
            compiler == "exit 127"
        );
        assert_eq!(sandbox.read("builds"), builds, "{compiler}");
    }
}

#[test]
fn values_that_give_the_same_launch_are_warned_of() {
    let (axis, param) = (
        "axis.x = ['a', 'b']\n[axis.x.a]\n[axis.x.b]",
        "params.x = [1, 2]",
    );
    let (plain, build) = (
        "command = ['./program']",
        "inputs = []\nbuild = ': {params.x} {out}'",
    );
    for (matrix, keys, is_idle) in [
        (axis, plain, true),
        (&format!("{axis}\nenv.A = 1"), plain, false),
        (&format!("{axis}\nbefore = 'true'"), plain, false),
        (
            param,
            "command = { mpich = ['./program'], openmpi = ['./program', '{params.x}'] }",
            true,
        ),
        (param, &format!("{plain}\noutput = '{{params.x}}'"), true),
        (param, &format!("{plain}\n{build}"), true),
        (param, &format!("command = ['{{out}}']\n{build}"), false),
        (param, &format!("{plain}\ntemplates = ['deck']"), false),
    ] {
        let sandbox = scripted("", matrix, keys);
        sandbox.write("deck", "{params.x}");
        let said = sandbox.mpitrial("plan suite.toml").exits(0);
        assert_eq!(
            (said.stdout + &said.stderr).contains(".x` run the same thing"),
            is_idle,
            "{matrix} {keys}"
        );
    }
}

#[test]
fn a_build_that_fails_or_writes_nothing_stops_the_run_before_it_begins() {
    for (build, cause) in [
        ("echo no {out} >&2; exit 3", "exited with status 3"),
        (": {out}", "did not write {out}"),
    ] {
        let sandbox = scripted(
            "",
            "",
            &format!("build = '{build}'\ninputs = []\ncommand = ['{{out}}']"),
        );
        sandbox.run("").exits(2).says(cause).says("suite.toml:9");
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn a_value_is_text_in_a_build_and_other_braces_stay() {
    let keys = r#"build = "printf '<%s>' {params.flags} > flags; touch {out}"
        inputs = []
        command = ['./program', '{params.flags}', '{axis.n}', '{x} {} {print $1}']"#;
    let matrix = "params.flags = '-a $(id);b'\naxis.n = 256\n[axis.n.256]";
    let sandbox = scripted(r#"printf '<%s>' "$@" > arguments"#, matrix, keys);
    sandbox.run("").exits(0);
    assert_eq!(sandbox.read("flags"), "<-a><$(id);b>");
    assert_eq!(
        sandbox.read("arguments"),
        "<-a $(id);b><256><{x} {} {print $1}>"
    );
}

#[test]
fn a_template_is_filled_in_in_a_fresh_folder_that_has_the_inputs() {
    let keys = r"command = ['./program']
        templates = { 'in/deck' = 'deck.in' }
        inputs = ['data']
        pattern = 'n = (\S+) \$\{ranks\} table'
        unit = 's'";
    let script = "test ! -e left || exit 1; touch left data/left; echo $(cat in/deck data/table)";
    let sandbox = scripted(script, "params.n = [1.50, 3]", keys);
    sandbox.write("deck.in", "n = {params.n} ${ranks}\n");
    sandbox.write("data/table", "table\n");
    sandbox.run("--rounds 2").exits(0);
    assert_eq!(
        only(
            &sandbox.export("point"),
            json!({ "params.n": "1.50", "metric": "time" })
        )["median"],
        1.5
    );
    assert!(!sandbox.path("left").exists() && !sandbox.path("data/left").exists());
}

#[test]
fn mistakes_in_a_programs_table_are_found_by_plan() {
    for (matrix, keys, message) in [
        (
            "params.n = 1",
            "command = ['./program', '{params.m}']",
            "{params.m} names no key",
        ),
        (
            "",
            "command = ['./program', '{axis.n}']",
            "{axis.n} names no key",
        ),
        (
            "",
            "command = ['./program']\ntemplates = ['deck']",
            "{params.size} names no key",
        ),
        (
            "",
            "command = ['./program']\noutput = 'out.{params.n}'",
            "{params.n} names no key",
        ),
        (
            "",
            "command = ['./program']\noutput = 'out.{max_size}'",
            "the matrix has none",
        ),
        (
            "params.n = [1, 2]",
            "command = ['./program']",
            "unknown parameter",
        ),
        (
            "sizes = [1, 2]",
            "command = ['./program']\npattern = '(1)'\nunit = 's'",
            "group named `size`",
        ),
        (
            "",
            "command = ['./program']\nbuild = 'make'",
            "does not say {out}",
        ),
        (
            "",
            "command = ['{out}']\nbuild = '{mpicc} src/*.c -o {out}'",
            "the run cannot record them",
        ),
        (
            "",
            "command = ['./program']\ninputs = ['absent']",
            "there is no",
        ),
        (
            "",
            "command = ['./program']\ntemplates = { '../deck' = 'deck' }",
            "no name in the launch's folder",
        ),
        (
            "",
            "command = ['./program']\nmetrics.x = { pattern = '(1)', unit = 'J' }",
            "`better` is missing",
        ),
        (
            "transport = ['shm', 'tcp']",
            "command = ['./program']\n[compare]\nscaling = 'weak'",
            "nothing scales",
        ),
    ] {
        let sandbox = scripted("", matrix, keys);
        sandbox.write("deck", "{params.size}");
        sandbox
            .mpitrial("plan suite.toml")
            .exits(2)
            .says(message)
            .says("suite.toml:");
    }
}

#[test]
fn a_command_needs_no_suite_and_takes_axes_from_set() {
    let sandbox = Sandbox::new();
    sandbox.script("barrier", r#"printf '<%s>' "$@" >> arguments; sleep 0.1"#);
    let flags = "-n 1 --set mpi=mpich --set params.n=4,5 --rounds 1 --out out";
    sandbox
        .mpitrial(&format!(
            r#"run {flags} -- ./barrier --set 'a "b" ${{C}}' {{params.n}}"#
        ))
        .exits(0);
    assert!(
        sandbox
            .read("arguments")
            .contains(r#"<--set><a "b" ${C}><5>"#)
    );
    let points = sandbox.export("point");
    assert!(
        only(
            &points,
            json!({ "params.n": 4, "ranks": 1, "metric": "wall" })
        )["median"]
            .as_f64()
            > Some(0.1)
    );
    sandbox.mpitrial("run --resume out --rounds 2").exits(0);
    sandbox
        .mpitrial("run -n 1 -- ./absent")
        .exits(2)
        .says("cannot find the program");
}

#[test]
fn the_suite_that_new_writes_for_a_program_runs() {
    let sandbox = Sandbox::new();
    sandbox.mpitrial("new suite solver.toml --program").exits(0);
    sandbox
        .mpitrial("run solver.toml --set mpi=mpich --rounds 1")
        .exits(0)
        .says("Strong scaling");
}
