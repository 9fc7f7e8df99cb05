//! Running suites from end to end.

mod axes;
mod faults;
mod pilots;
mod repeat;
mod secrets;

use serde_json::json;

use crate::support::{Json, MPIS, Outcome, Sandbox, checkout, only, select};

/// A sandbox whose suite has the plugin `faults`, after these keys of `[matrix]`.
pub fn with_faults(matrix: &str) -> Sandbox {
    let source = checkout().join("tests/mpi/run/faults.c");
    Sandbox::with_suite(&format!(
        "plugin.faults.source = {source:?}\n[matrix]\nkernel = 'faults/sum'\n{matrix}"
    ))
}

pub fn header(sandbox: &Sandbox) -> Json {
    serde_json::from_str(&sandbox.read("out/run.json")).unwrap()
}

pub fn launches(sandbox: &Sandbox) -> Vec<Json> {
    sandbox
        .read("out/launches.jsonl")
        .lines()
        .map(|line| serde_json::from_str(line).unwrap())
        .collect()
}

#[test]
#[ignore = "makes many launches"]
fn with_no_arguments_it_runs_a_built_in_suite_to_a_report() {
    let sandbox = Sandbox::new();
    let said = sandbox
        .mpitrial("run")
        .exits(0)
        .says("x slower than shm")
        .says("[1/32]")
        .stdout;
    assert!(!said.contains("loopback"), "{said}");
    let folder = sandbox
        .path("mpitrial-runs")
        .read_dir()
        .unwrap()
        .next()
        .unwrap()
        .unwrap()
        .path();
    for report in ["report.html", "report.md"] {
        assert!(
            std::fs::read_to_string(folder.join(report))
                .unwrap()
                .contains("pingpong")
        );
    }
}

#[test]
#[ignore = "makes many launches"]
fn tcp_at_its_best_is_slower_than_shared_memory_under_both_mpis() {
    let Some(_) = crate::support::needs::two_cores() else {
        return;
    };
    let matrix = "kernel = 'pingpong'\nmpi = ['openmpi', 'mpich']\ntransport = ['shm', 'tcp']\naffinity = 'core'\nsizes = 8";
    let sandbox = Sandbox::with_suite(&format!("[matrix]\n{matrix}"));
    // Noise only adds time, so it would have to hit every one of these samples to change the least.
    sandbox
        .run("--rounds 3 --set measure.statistic=min --set measure.min_samples=300")
        .exits(0);
    let points = sandbox.export("point");
    for mpi in MPIS {
        let time = |transport| {
            only(
                &points,
                json!({ "mpi": mpi, "transport": transport, "metric": "time" }),
            )["min"]
                .as_f64()
                .unwrap()
        };
        assert!(
            time("tcp") > 2.0 * time("shm"),
            "{mpi}: {} against {}",
            time("tcp"),
            time("shm")
        );
    }
}

#[test]
fn a_run_records_what_it_was_made_with_and_no_secret() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', mpi = 'mpich' }\nlaunch.env.A = '${MY_TOKEN}'",
    );
    let git = "git init -q && git add . && git -c user.name=test -c user.email=test@example.invalid commit -qm suite && git rev-parse HEAD";
    let commit = Outcome::of(
        std::process::Command::new("sh")
            .args(["-c", git])
            .current_dir(sandbox.path("")),
    )
    .exits(0)
    .stdout;
    let mut run = sandbox.command("run suite.toml --out out --rounds 1 --seed 7 --label boot=new");
    Outcome::of(
        run.env("MY_TOKEN", "hush")
            .env("UCX_AUTH_KEY", "hush")
            .env("OMP_NUM_THREADS", "3"),
    )
    .exits(0);

    let header = header(&sandbox);
    let fact = |key: &str| {
        header["provenance"][key]
            .as_str()
            .unwrap_or_else(|| panic!("no {key}"))
    };
    assert!(fact("mpi.mpich.version").starts_with("MPICH Version"));
    assert_eq!(
        (fact("suite.commit"), fact("env.OMP_NUM_THREADS")),
        (commit.trim(), "3")
    );
    assert!(
        fact("kit.mpich.collective.sha256").len() == 64
            && fact("host.kernel").contains("Linux")
            && !fact("host.governor").is_empty()
    );
    assert_eq!(
        (&header["seed"], &sandbox.export("point")[0]["label.boot"]),
        (&json!(7), &json!("new"))
    );
    assert!(
        !sandbox.read("out/run.json").contains("hush")
            && !sandbox.read("out/report.html").contains("hush")
    );

    let command = header["cells"][0]["command"].as_str().unwrap();
    Outcome::of(std::process::Command::new("sh").args(["-c", command]))
        .exits(0)
        .says("\"done\"");
}

#[test]
fn a_time_out_of_its_own_neither_names_a_cell_nor_keeps_it_from_being_compared() {
    let sandbox = Sandbox::with_suite(
        "defaults = { kernel = 'barrier', mpi = 'mpich', ranks = 1 }\ncompare.axis = 'scheduler'\n\
         matrix = [{ scheduler = 'other' }, { scheduler = 'batch', measure.timeout = '9s' }]",
    );
    assert!(
        !sandbox
            .run("--rounds 1")
            .exits(0)
            .stderr
            .contains("measure.timeout")
    );
    assert_eq!(
        sandbox.mpitrial("compare out --format json").rows().len(),
        1
    );
    sandbox
        .mpitrial("run suite.toml --out later --rounds 1 --set measure.timeout=8s")
        .exits(0);
    assert_eq!(
        sandbox
            .mpitrial("compare out later --format json")
            .rows()
            .len(),
        2
    );
}

#[test]
fn out_never_overwrites_a_run() {
    let sandbox = Sandbox::with_suite("matrix = { kernel = 'barrier', mpi = 'mpich' }");
    sandbox.run("--rounds 1").exits(0);
    let stored = sandbox.read("out/launches.jsonl");
    sandbox
        .run("--rounds 1")
        .exits(2)
        .says("out already holds a run");
    assert_eq!(sandbox.read("out/launches.jsonl"), stored);
}

#[test]
fn more_ranks_than_cores_just_work() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', mpi = ['openmpi', 'mpich'], ranks = 'cores + 1', transport = 'shm' }",
    );
    sandbox.run("--rounds 1").exits(0);
    assert_eq!(
        select(
            &sandbox.export("point"),
            json!({ "status": "ok", "metric": "time" })
        )
        .len(),
        2
    );
}

#[test]
fn a_skipped_cell_keeps_its_row_and_a_run_of_only_such_cells_exits_3() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'barrier', mpi = 'mpich', transport = ['shm', 'verbs:nosuch0'] }",
    );
    sandbox.run("--rounds 1").exits(0);
    assert_eq!(
        select(
            &sandbox.export("point"),
            json!({ "transport": "verbs:nosuch0" })
        )[0]["status"],
        "skipped"
    );
    sandbox
        .mpitrial("run suite.toml --where transport=verbs:nosuch0")
        .exits(3)
        .says("no RDMA device nosuch0");
}

#[test]
fn a_real_run_keeps_to_its_budget_and_teaches_the_estimate() {
    let sandbox = Sandbox::with_suite(
        r#"
        matrix = { kernel = "nap", mpi = "mpich", ranks = 1, axis.side = ["a", "b"] }
        plugin.nap.command = ["sleep", "0.4"]
        axis.side = { a = {}, b = {} }
        measure.rounds = 100
        compare = { axis = "axis.side", baseline = "a" }
        "#,
    );
    sandbox
        .run("--budget 0.5s")
        .exits(0)
        .says("the budget is spent after 1 round");
    // 200 launches of over 0.4 s. The model alone gives 13 s.
    sandbox.mpitrial("plan suite.toml").exits(0).says("min");
    sandbox.mpitrial("run --resume out --budget 1s").exits(2);
}
