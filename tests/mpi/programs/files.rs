//! The files that a program reads and writes, its standard input, and the texts that mean failure.

use serde_json::json;

use super::scripted;
use crate::support::{Json, Sandbox, only};

const TIME: &str = "command = ['./program']\npattern = 'time: (\\S+)'\nunit = 's'";

fn timed(script: &str, keys: &str) -> Sandbox {
    scripted(script, "", &format!("{TIME}\n{keys}"))
}

#[track_caller]
fn time(sandbox: &Sandbox) -> Json {
    only(&sandbox.export("point"), json!({ "metric": "time" }))["median"].clone()
}

#[test]
fn a_program_never_writes_to_the_users_files() {
    let script = "echo time: $(cat data/n) >> res.txt; for file in log data/n deck deck.in; do echo x > $file; done";
    let sandbox = timed(
        script,
        "inputs = ['.']\noutput = 'res.txt'\ntemplates = { deck = 'deck.in' }",
    );
    let files = [
        ("res.txt", "time: 100\n"),
        ("log", "mine"),
        ("data/n", "3"),
        ("deck", "a"),
        ("deck.in", "b"),
    ];
    for (name, text) in files {
        sandbox.write(name, text);
    }
    sandbox.run("--rounds 2").exits(0);
    assert_eq!(time(&sandbox), 3.0);
    for (name, text) in files {
        assert_eq!(sandbox.read(name), text);
    }
}

#[test]
fn a_fifo_in_place_of_a_file_is_an_error_and_no_hang() {
    timed("mkfifo res.txt", "output = 'res.txt'")
        .run("")
        .exits(3)
        .says("res.txt is not a regular file");
    for keys in [
        "inputs = ['pipe']",
        "stdin = 'pipe'",
        "templates = ['pipe']",
    ] {
        let sandbox = timed("", keys);
        sandbox.shell("mkfifo pipe").exits(0);
        sandbox.run("").exits(2).says("pipe").says("suite.toml:");
    }
}

#[test]
fn a_star_in_output_finds_the_one_file_that_the_launch_wrote() {
    let keys = "output = 'run*/result[1]_*.txt'\ninputs = ['run0', 'run0/result[1]_named.txt']";
    let sandbox = timed(
        r#"mkdir run$$; echo time: 12.5 > "run$$/result[1]_$$.txt""#,
        keys,
    );
    sandbox.write("run0/result[1]_old.txt", "time: 99");
    sandbox.write("run0/result[1]_named.txt", "time: 99");
    sandbox.run("--rounds 2").exits(0);
    assert_eq!(time(&sandbox), 12.5);

    let two = timed("echo time: 1 | tee r_a.txt r_b.txt", "output = 'r_*.txt'");
    two.run("")
        .exits(3)
        .says("2 files that match r_*.txt, such as r_a.txt and r_b.txt");
    timed("true", "output = 'r_*.txt'")
        .run("")
        .exits(3)
        .says("did not write r_*.txt");
}

#[test]
fn a_launch_that_prints_a_text_of_failure_got_wrong_data() {
    let solves = "printf 'time: 4 PASSED\\ntime: 9 FAILED\\n'";
    for (script, keys) in [
        (solves.to_owned(), ""),
        (format!("{solves} >&2"), ""),
        (format!("{solves}; exit 1"), ""),
        (format!("{solves} > res"), "output = 'res'"),
        (
            r"printf 'PASSED\ntime: 9 FAI\033[31mLED\033[0m\n'".to_owned(),
            "",
        ),
    ] {
        let sandbox = timed(
            &script,
            &format!("success = 'PASSED'\nfailure = ['NaN', 'FAILED']\n{keys}"),
        );
        sandbox
            .run("--set measure.tolerate=5")
            .exits(3)
            .says(r#"has "FAILED": time: 9 FAILED"#);
        assert_eq!(
            only(&sandbox.export("failure"), json!({}))["fault"],
            "wrong-data"
        );
    }
    timed("echo time: 4", "failure = 'FAILED'").run("").exits(0);
    timed("", "failure = ''")
        .run("")
        .exits(2)
        .says("`failure` is empty");
}

#[test]
fn an_exponent_without_its_letter_is_read_whole_or_not_at_all() {
    let sandbox = timed("echo time: 0.1250-101", "");
    sandbox.run("").exits(0);
    assert_eq!(time(&sandbox), 1.25e-102);
    let partial = timed(
        "echo time: 0.1250-101",
        "metrics.error = { pattern = ': ([0-9.]+)', unit = 's' }",
    );
    partial
        .run("")
        .exits(3)
        .says(r#"only part of "0.1250-101""#);
}
