//! `${VAR}` and `[vars]`.

use serde_json::json;

use super::{origin, origins, with_files};
use crate::support::only;

#[test]
fn a_variable_may_stand_in_any_text_and_for_a_number() {
    let sandbox = with_files(&[(
        "suite.toml",
        "vars = { K = 'bandwidth', N = 3, W = '${N}2', ON = false }
        matrix = { kernel = '${K}', sizes = '${N}KiB', params.window = '${W}', transport = 'tcp:${IF:-lo}' }
        measure = { rounds = '${N}', evidence = '${ON}' }
        launch.account = '${N}'
        limit = { metric = 'bandwidth', min = '${N}MB/s', where.kernel = '${K}' }",
    )]);
    for (prefix, flags, count) in [("", "", 3), ("N=4", "", 4), ("N=4", "--set vars.N=5", 5)] {
        let line = format!("{prefix} mpitrial plan suite.toml --format json {flags}");
        let rows = sandbox.shell(&line).exits(0).rows();
        let expected = json!({
            "kernel": "bandwidth", "transport": "tcp:lo", "rounds": count,
            "sizes": [1024 * count], "params.window": 10 * count + 2,
        });
        only(&rows, expected);
    }
}

#[test]
fn patterns_and_shell_lines_stay_as_they_are() {
    let sandbox = with_files(&[(
        "suite.toml",
        "matrix.kernel = 'app'
        axis.a.on = { before = 'echo ${B}', after = 'echo ${A}' }
        [plugin.app]
        command = ['echo', '$${C}']
        build = 'cc ${FLAGS} -o {out}'
        inputs = []
        pattern = '(1)${0}'
        unit = 's'",
    )]);
    let rows = origins(&sandbox, "plan").exits(0).rows();
    for (key, value) in [
        ("axis.a.on.before", "echo ${B} "),
        ("plugin.app.command", "[echo, ${C}] "),
        ("plugin.app.build", "cc ${FLAGS} "),
        ("plugin.app.pattern", "(1)${0} "),
    ] {
        assert!(origin(&rows, key).starts_with(value), "{key}");
    }
}

#[test]
fn plan_shows_where_each_variable_came_from_but_no_secret() {
    let sandbox = with_files(&[
        (
            "sites/a.toml",
            "match = '*'\n[vars]\nA = 'a'\nB = 'b'\nAPI_TOKEN = 'hunter2hunter2'",
        ),
        (
            "suite.toml",
            "description = '${A}${B}${C:-c}'\nmatrix.kernel = 'barrier'\nlaunch.env.X = '${API_TOKEN}'",
        ),
    ]);
    let outcome = sandbox
        .shell("B=e mpitrial plan suite.toml --origins")
        .exits(0);
    assert!(!outcome.stdout.contains("hunter2"));
    outcome
        .says("description = aec")
        .says("# suite.toml:1, A from sites/a.toml:3, B from the environment, C from its default");
    let outcome = sandbox.mpitrial("plan suite.toml").exits(0);
    assert!(!outcome.stdout.contains("hunter2"));
}

#[test]
fn a_mistake_in_vars_is_shown_where_it_is_defined() {
    for (vars, cause) in [
        ("A = '${MISSING}'", "MISSING is not set"),
        ("A = '${B}'\nB = '${A}'", "A -> B -> A"),
        ("A = [1]", "wrong type"),
        ("'a b' = 1", "cannot name a variable"),
    ] {
        let sandbox = with_files(&[("sites/a.toml", &format!("match = '*'\n[vars]\n{vars}"))]);
        origins(&sandbox, "plan")
            .exits(2)
            .says("sites/a.toml:3")
            .says(cause);
    }
}
