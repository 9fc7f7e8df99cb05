//! A run measures one thing from start to end.

use std::collections::BTreeSet;
use std::fs;
use std::process::Command;

use serde_json::json;

use super::erratic::{scripted, stored};
use super::keep_launches;
use crate::support::{Outcome, Sandbox, checkout, select};

fn costs(sandbox: &Sandbox) -> BTreeSet<String> {
    select(&sandbox.export("launch"), json!({ "metric": "cost" }))
        .iter()
        .map(|row| row["value"].to_string())
        .collect()
}

fn compile(sandbox: &Sandbox, args: &str) {
    let mut mpicc = Command::new("mpicc.mpich");
    mpicc
        .args(args.split(' '))
        .arg("-I")
        .arg(checkout().join("plugins/include"))
        .current_dir(sandbox.path(""));
    Outcome::of(&mut mpicc).exits(0);
}

#[test]
fn a_resume_gives_variables_their_first_values_and_stores_no_secret() {
    let sandbox = scripted(
        "",
        "[mpi.mpich.env]\nERRATIC_VALUE = '${V:-1}'\nA_TOKEN = '${T:-}'",
    );
    Outcome::of(
        sandbox
            .command("run suite.toml --out out --rounds 2")
            .envs([("V", "2"), ("T", "hush")]),
    )
    .exits(0);
    assert!(!sandbox.read("out/run.json").contains("hush"));
    keep_launches(&sandbox, 1);
    sandbox
        .mpitrial("run --resume out")
        .exits(0)
        .says("$V has changed");
    assert_eq!(
        (stored(&sandbox), costs(&sandbox)),
        ("..".into(), ["2.0".into()].into())
    );
}

#[test]
fn a_plugin_that_is_replaced_during_a_run_stops_it_until_the_old_one_is_back() {
    let sandbox = scripted("", "[plugin.t]\nlibrary = 'now.so'");
    compile(&sandbox, "-shared -fPIC erratic.c -o old.so");
    compile(&sandbox, "-shared -fPIC -DFACTOR=2 erratic.c -o new.so");
    fs::copy(sandbox.path("old.so"), sandbox.path("now.so")).unwrap();
    sandbox.script(
        "launcher",
        r#"[ "$(cat count)" = xx ] && mv new.so now.so; exec mpiexec.mpich "$@""#,
    );
    sandbox
        .run("--rounds 4 --set mpi.mpich.mpiexec=./launcher")
        .exits(3)
        .says("now.so has changed");
    sandbox
        .mpitrial("run --resume out")
        .exits(2)
        .says("the plugin t has changed");
    fs::copy(sandbox.path("old.so"), sandbox.path("now.so")).unwrap();
    sandbox.mpitrial("run --resume out").exits(0);
    assert_eq!(
        (stored(&sandbox), costs(&sandbox)),
        ("....".into(), ["1.0".into()].into())
    );
}

#[test]
fn a_programs_own_library_and_its_script_are_part_of_what_is_measured() {
    let plugin = "command = ['./app', 'job.sh']\npattern = 'took (\\S+)'\nunit = 's'\n[launch.env]\nLD_LIBRARY_PATH = '.'";
    let sandbox = Sandbox::with_suite(&format!(
        "matrix = {{ kernel = 'app', mpi = 'mpich', ranks = 1 }}\n[plugin.app]\n{plugin}"
    ));
    let build_library = |seconds: u32| {
        sandbox.write(
            "solver.c",
            format!("int solve(void) {{ return {seconds}; }}"),
        );
        compile(&sandbox, "-shared -fPIC solver.c -o libsolver.so");
    };
    build_library(1);
    sandbox.write("job.sh", "1");
    sandbox.write(
        "app.c",
        "#include <stdio.h>\nint solve(void);\nint main(void) { printf(\"took %d\\n\", solve()); }",
    );
    compile(&sandbox, "app.c -L. -lsolver -o app");
    sandbox.run("--rounds 1").exits(0);
    build_library(2);
    sandbox
        .mpitrial("run --resume out --rounds 2")
        .exits(2)
        .says("the plugin app has changed");
    build_library(1);
    sandbox.mpitrial("run --resume out --rounds 2").exits(0);
    sandbox.write("job.sh", "2");
    sandbox
        .mpitrial("run --resume out --rounds 3")
        .exits(2)
        .says("the plugin app has changed");
}

#[test]
fn a_run_resumes_when_its_suite_has_moved_with_it_or_to_the_working_folder() {
    let sandbox = scripted("", "");
    fs::create_dir(sandbox.path("one")).unwrap();
    for file in ["suite.toml", "erratic.c"] {
        fs::rename(sandbox.path(file), sandbox.path("one").join(file)).unwrap();
    }
    sandbox
        .mpitrial("run one/suite.toml --out one/out --rounds 1")
        .exits(0);
    fs::rename(sandbox.path("one"), sandbox.path("two")).unwrap();
    sandbox.mpitrial("run --resume two/out --rounds 2").exits(0);
    fs::rename(sandbox.path("two/out"), sandbox.path("out")).unwrap();
    Outcome::of(
        sandbox
            .command("run --resume ../out --rounds 3")
            .current_dir(sandbox.path("two")),
    )
    .exits(0);
    assert_eq!(stored(&sandbox), "...");
}

#[test]
fn lines_that_repeat_a_launch_or_are_another_runs_do_not_count() {
    let sandbox = scripted("", "");
    sandbox.run("--rounds 2").exits(0);
    sandbox
        .mpitrial("run suite.toml --out other --rounds 3")
        .exits(0);
    let (own, other) = (
        sandbox.read("out/launches.jsonl"),
        sandbox.read("other/launches.jsonl"),
    );
    sandbox.write("out/launches.jsonl", [own.as_str(), &own, &other].concat());
    let outcome = sandbox
        .mpitrial("export out --format json")
        .says("launches.jsonl:3: left out 5 lines");
    assert_eq!(outcome.rows()[0]["launches"], 2);
}

#[test]
fn a_job_runs_its_suite_as_it_was_submitted_and_refuses_a_plugin_that_has_changed() {
    let sandbox = scripted("", "[mpi.mpich.env]\nERRATIC_VALUE = '${V:-1}'");
    // The queue is this test, which decides when the job starts.
    sandbox.script("bin/sbatch", "echo 7");
    let path = format!(
        "{}:{}",
        sandbox.path("bin").display(),
        std::env::var("PATH").unwrap()
    );
    let mut submit =
        sandbox.command("run suite.toml --out out --rounds 2 --submit slurm --time-limit 1h");
    Outcome::of(submit.env("PATH", path).env("V", "3")).exits(0);
    sandbox.write("suite.toml", "matrix.kernel = 'barrier'");
    let start_job = || {
        let mut job = Command::new("sh");
        Outcome::of(
            job.arg("out/logs/job.sh")
                .current_dir(sandbox.path(""))
                .env("MPITRIAL_CACHE", crate::support::cache()),
        )
    };
    let source = sandbox.read("erratic.c");
    sandbox.write("erratic.c", source.replace("FACTOR 1", "FACTOR 2"));
    start_job()
        .exits(2)
        .says("changed since the job was submitted");
    sandbox.write("erratic.c", source);
    start_job().exits(0);
    assert_eq!(
        (stored(&sandbox), costs(&sandbox)),
        ("..".into(), ["3.0".into()].into())
    );
}
