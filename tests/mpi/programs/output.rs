//! Reading a program's output.

use serde_json::json;

use super::{assert_all_confirmed, known};
use crate::support::{Sandbox, needs, only, select};

#[test]
fn netpipe_gets_the_matrix() {
    let Some(_) = needs::tool("NPopenmpi")
        .and(needs::tool("NPmpich2"))
        .and(needs::two_cores())
    else {
        return;
    };
    let sandbox = Sandbox::with_suite(
        r#"
        defaults = { kernel = "np/pingpong", affinity = "core", sizes = [8, 16] }
        # Over TCP, MPICH 4.0 now and then hangs in MPI_Finalize.
        matrix = [{ mpi = "openmpi", transport = ["shm", "tcp"] }, { mpi = "mpich", transport = "shm" }]
        [plugin.np]
        format          = "netpipe"
        command.openmpi = ["NPopenmpi", "-l", "{min_size}", "-u", "{max_size}", "-p", 0, "-n", 500]
        command.mpich   = ["NPmpich2", "-l", "{min_size}", "-u", "{max_size}", "-p", 0, "-n", 500]"#,
    );
    sandbox.run("--rounds 1").exits(0);
    let points = sandbox.export("point");
    for (mpi, transport, least) in [
        ("openmpi", "tcp", 1e-7),
        ("openmpi", "shm", 1e-8),
        ("mpich", "shm", 1e-8),
    ] {
        let point = only(
            &points,
            json!({ "mpi": mpi, "transport": transport, "size": 8, "metric": "time" }),
        );
        assert!(point["median"].as_f64().unwrap() > least);
    }
    assert_all_confirmed(&sandbox);
    assert!(!sandbox.path("np.out").exists());
}

fn with_program(script: &str, keys: &str) -> Sandbox {
    let plugin = r"command = ['./program']
        pattern = '^(?<size>\d+) B: (?<value>\S+)'
        unit = 'MB/s'";
    let sandbox = Sandbox::with_suite(&format!(
        "matrix = {{ kernel = 'own', mpi = 'mpich', ranks = 1 }}\n[plugin.own]\n{plugin}\n{keys}"
    ));
    sandbox.script("program", script);
    sandbox
}

#[test]
fn a_pattern_finds_sizes_and_values_and_a_limit_gates_them() {
    let sandbox = with_program(
        "echo '8 B: 1.5'; echo noise; echo '64 B: 12'",
        "[[limit]]\nwhere.size = 8\nmetric = 'bandwidth'\nmin = '2MB/s'",
    );
    sandbox.run("--rounds 6").exits(1);
    let points = sandbox.export("point");
    assert_eq!(
        select(
            &points,
            json!({ "metric": "bandwidth", "unit": "B/s", "launches": 6 })
        )
        .len(),
        2
    );
    assert_eq!(
        only(&points, json!({ "size": 8, "metric": "bandwidth" }))["median"],
        1.5e6
    );
}

#[test]
fn a_program_that_gives_no_sound_number_fails_its_cell() {
    with_program("echo '8 B: 1'; exit 9", "")
        .run("")
        .exits(3)
        .says("exited with status 9");
    with_program("echo '8 B: nan'", "")
        .run("")
        .exits(3)
        .says("not a finite number");
    with_program("echo nothing", "")
        .run("")
        .exits(3)
        .says("does not match");
    let comma = with_program(
        "echo '8 B: 1,94'",
        "metrics.time = { pattern = ': ([0-9.]+)', unit = 'us' }",
    );
    comma
        .run(r#"--set "plugin.own.pattern='(?<size>8) B: .*(?<value>94)'""#)
        .exits(3)
        .says(r#"part of "1,94""#);
}

#[test]
fn a_launch_without_the_text_of_success_fails_at_once() {
    let sandbox = with_program("echo '8 B: 1'; echo it diverged", "success = '[OK]'");
    sandbox
        .run("")
        .exits(3)
        .says(r#"lacks "[OK]": it diverged"#);
    assert_eq!(
        only(&sandbox.export("failure"), json!({}))["fault"],
        "wrong-data"
    );
}

#[test]
fn the_line_that_says_why_a_program_failed_is_quoted() {
    let sandbox = known(
        "mpi = ['openmpi', 'mpich']\ntransport = 'shm'",
        "command = ['{out}', 1, 'wrong']",
    );
    sandbox.run("").exits(3);
    let failures = sandbox.export("failure");
    let is_told = |failure: &&crate::support::Json| {
        failure["reason"]
            .as_str()
            .unwrap()
            .ends_with("VERIFICATION FAILED")
    };
    assert_eq!(failures.iter().filter(is_told).count(), 4, "{failures:#?}");
}

#[test]
fn an_output_file_from_before_is_never_taken_for_a_result() {
    let sandbox = with_program("true", "output = '${OLD}'");
    let old = sandbox.write("old", "8 B: 1\n");
    crate::support::Outcome::of(sandbox.command("run suite.toml").env("OLD", old))
        .exits(3)
        .says("did not write old");
}
