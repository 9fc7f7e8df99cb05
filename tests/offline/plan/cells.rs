use serde_json::json;

use super::{columns, planned};
use crate::support::Sandbox;

const TRANSPORTS: &str = r#"
[matrix]
kernel    = ["pingpong", "bandwidth"]
transport = ["shm", "tcp"]
affinity  = ["core", "none"]
sizes     = "1..4MiB *2"
exclude   = [{ transport = "tcp", affinity = "none" }]

[compare]
axis     = "transport"
baseline = "shm"
"#;

#[test]
fn cells_are_the_product_of_the_axes_less_what_is_excluded() {
    let rows = planned(TRANSPORTS, "--where kernel=pingpong");
    assert_eq!(
        columns(&rows, &["transport", "affinity"]),
        ["shm core", "shm none", "tcp core"]
    );
    assert_eq!(planned(TRANSPORTS, "").len(), 6);
    assert_eq!(rows[0]["sizes"].as_array().unwrap().len(), 23);
}

#[test]
fn excluding_a_size_of_a_program_that_chooses_its_own_is_warned_of() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'osu', exclude = [{ size = 8 }] }\n\
         plugin.osu = { command = 'true', format = 'osu' }",
    );
    let warning = "an `exclude` takes no size from osu";
    sandbox.mpitrial("plan suite.toml").exits(0).says(warning);

    let with_sizes = sandbox
        .mpitrial("plan suite.toml --format json --set sizes=8,16")
        .exits(0);
    assert!(!with_sizes.stderr.contains(warning));
    assert_eq!(with_sizes.rows()[0]["sizes"], json!([16]));
}

#[test]
fn a_byte_order_mark_crlf_and_letter_case_change_nothing() {
    let windows = format!(
        "\u{feff}{}",
        TRANSPORTS
            .replace('\n', "\r\n")
            .replace("shm", "SHM")
            .replace("pingpong", "PingPong")
    );
    assert_eq!(planned(&windows, ""), planned(TRANSPORTS, ""));
}

#[test]
fn matrices_share_defaults_and_a_cell_given_twice_gets_the_sizes_of_both() {
    let suite = r#"
        defaults = { kernel = "pingpong", transport = "shm", sizes = 8 }
        matrix = [{}, { sizes = ["1K", 4] }, { kernel = "barrier" }]"#;
    assert_eq!(
        columns(&planned(suite, ""), &["kernel", "transport", "sizes"]),
        ["pingpong shm [4,8,1024]", "barrier shm [0]"]
    );
}

#[test]
fn zipped_axes_move_together() {
    let suite = "[matrix]\nkernel = 'message-rate'\nranks = [4, 2]\nthreads = '1..2'\nzip = [['ranks', 'threads']]";
    assert_eq!(
        columns(&planned(suite, ""), &["ranks", "threads", "thread_level"]),
        ["4 1 single", "2 2 multiple"]
    );
}

#[test]
fn terms_resolve_to_numbers() {
    let rows = planned(
        "[matrix]\nkernel = 'barrier'\nranks = ['cores', '2*cores + hosts']",
        "",
    );
    assert_eq!(rows[1]["ranks"], 2 * rows[0]["ranks"].as_u64().unwrap() + 1);
    assert_eq!(
        planned("[matrix]\nkernel = 'barrier'\nranks_per_host = 3", "")[0]["ranks"],
        3
    );
}

#[test]
fn a_parameter_applies_only_to_the_kernels_that_declare_it() {
    let rows = planned(
        "[matrix]\nkernel = ['barrier', 'bandwidth']\nparams.window = [1, 16]",
        "",
    );
    assert_eq!(
        columns(&rows, &["kernel", "params.window"]),
        ["barrier null", "bandwidth 1", "bandwidth 16"]
    );
}

#[test]
fn setting_another_kernel_leaves_the_parameters_of_the_old_one_unused() {
    let suite = "[matrix]\nkernel = 'bandwidth'\nparams.window = [1, 16]";
    assert_eq!(
        columns(
            &planned(suite, "--set kernel=bcast"),
            &["kernel", "params.window"]
        ),
        ["bcast null"]
    );
    Sandbox::with_suite(suite)
        .mpitrial("plan suite.toml --set kernel=bcast --set params.window=2")
        .exits(2);
}

#[test]
fn set_replaces_a_key_and_where_picks_cells_and_sizes() {
    let rows = planned(
        TRANSPORTS,
        "--set kernel=bcast --set ranks=2,3 --set measure.rounds=4 --where affinity=none --where size=8,1K",
    );
    assert_eq!(
        columns(&rows, &["kernel", "ranks", "sizes", "rounds"]),
        ["bcast 2 [8,1024] 4", "bcast 3 [8,1024] 4"]
    );
}

#[test]
fn rounds_on_the_command_line_win_over_those_of_a_matrix() {
    let suite = "matrix = { kernel = 'barrier', measure.rounds = 5 }\nmeasure = { rounds = 2, max_rounds = 8 }";
    assert_eq!(
        (
            &planned(suite, "")[0]["rounds"],
            &planned(suite, "--rounds 30")[0]["rounds"]
        ),
        (&json!(5), &json!(30))
    );
}

#[test]
fn what_cannot_be_had_here_is_skipped_with_its_reason() {
    for (setting, reason) in [
        ("transport=verbs:nosuch0", "no RDMA device nosuch0"),
        ("transport=tcp:nosuch0", "no interface nosuch0"),
        ("affinity=cpus:60000", "60000"),
        ("affinity=core --set ranks=cores+1", "core"),
        ("ranks=1", "needs at least 2 ranks"),
        ("ranks_per_host=1 --set ranks=2", "need 2 hosts"),
        ("wait=yield --set mpi=mpich", "no switch to yield"),
        (
            "threads=2 --set kernel=task-farm",
            "does not support threads",
        ),
        (
            "threads=2 --set thread_level=single",
            "needs the thread level multiple",
        ),
    ] {
        let row = &planned("matrix.kernel = 'pingpong'", &format!("--set {setting}"))[0];
        assert!(
            row["skip"]
                .as_str()
                .is_some_and(|skip| skip.contains(reason))
                && row["command"].is_null(),
            "{setting}: {row}"
        );
    }
}

#[test]
fn a_gate_with_too_few_rounds_to_fire_is_pointed_out() {
    let sandbox = Sandbox::with_suite(TRANSPORTS);
    sandbox
        .mpitrial("plan suite.toml --set compare.margin=5% --rounds 3")
        .exits(0)
        .says("cannot fire");
    assert_eq!(
        sandbox
            .mpitrial("plan suite.toml --set compare.margin=5% --rounds 10")
            .exits(0)
            .stderr,
        ""
    );
}

#[test]
fn a_gate_that_where_leaves_without_points_is_dropped_aloud() {
    Sandbox::with_suite(TRANSPORTS)
        .mpitrial("plan suite.toml --where transport=tcp")
        .exits(0)
        .says("suite.toml:9: --where leaves nothing");
}
