use crate::support::Sandbox;

const START: &str = "[matrix]\nkernel = [\"pingpong\", \"bandwidth\"]\nsizes = [8, 64]\n";

/// Exit 2 with the place and the hint, and no run folder.
#[track_caller]
fn refused(suite: &str, args: &str, place: &str, hint: &str) {
    let sandbox = Sandbox::with_suite(suite);
    let outcome = sandbox.run(args).exits(2).says(place).says(hint);
    assert!(outcome.stdout.is_empty() && !sandbox.path("out").exists());
}

#[test]
fn an_error_shows_the_line_and_the_next_step() {
    let error = Sandbox::with_suite(&format!("{START}transport = [\"shm\", \"tpc\"]\n"))
        .run("")
        .exits(2)
        .stderr;
    let expected = r#"error: unknown transport "tpc"
   ,-[suite.toml:4:21]
 4 | transport = ["shm", "tpc"]
   :                     ^^|^^
   :                       `-- did you mean "tcp"?
   `----
"#;
    assert_eq!(error, expected);
}

#[test]
fn a_mistake_in_a_suite_names_its_line_and_what_was_meant() {
    for (rest, line, hint) in [
        ("trasport = 'shm'", 4, "did you mean \"transport\"?"),
        ("rounds = 3", 4, "did you mean \"measure.rounds\"?"),
        ("param.window = 3", 4, "did you mean \"params.window\"?"),
        ("params.windw = 3", 4, "did you mean \"window\"?"),
        ("params.window = 0", 4, "expected 1 to"),
        ("params.window = 'many'", 4, "expected an integer"),
        ("affinity = 'spred'", 4, "did you mean \"spread\""),
        ("mpi = 'mpitch'", 4, "did you mean \"mpich\"?"),
        ("ranks = true", 4, "expected an integer"),
        ("ranks = 'cors'", 4, "did you mean \"cores\"?"),
        ("transport = []", 4, "at least one value"),
        ("transport = [['shm']]", 4, "expected text"),
        ("axis.x = 'a'", 4, "[axis.x.VALUE]"),
        ("axis.x = 'of'\n[axis.x.off]", 4, "did you mean \"off\"?"),
        (
            "ranks = [2, 3, 4]\nzip = [['kernel', 'ranks']]",
            4,
            "as many values each",
        ),
        ("zip = [['kernel', 'ranks']]", 4, "expected one of: kernel"),
        (
            "exclude = [{ kernel = ['pingpong', 'bandwidth'] }]",
            4,
            "every cell is excluded",
        ),
        (
            "exclude = [{ kernel = 'pingpog' }]",
            4,
            "did you mean \"pingpong\"?",
        ),
        ("[mesure]", 4, "did you mean \"measure\"?"),
        ("[measure]\nround = 3", 5, "did you mean \"rounds\"?"),
        ("[measure]\ntimeout = 60", 5, "with its unit"),
        ("[measure]\nrounds = 9\nmax_rounds = 8", 6, "at least 9"),
        (
            "[launch]\nenv.A = '${MPITRIAL_UNSET}'",
            5,
            "MPITRIAL_UNSET is not set",
        ),
        (
            "[launch]\nlauncher_args = '--mca a b'",
            5,
            "[\"--mca\", \"a\", \"b\"]",
        ),
        (
            "[compare]\naxis = 'kernel'\nbaseline = 'bcast'",
            6,
            "expected one of: pingpong, bandwidth",
        ),
        (
            "[compare]\naxis = 'transport'",
            5,
            "expected one of: kernel",
        ),
        ("[compare]\nmargin = 5", 5, "did you mean \"5%\"?"),
        ("[compare]\nwhere = { ranks = 7 }", 5, "did you mean 2?"),
        (
            "[[limit]]\nwhere.size = 9\nmetric = 'time'\nmax = '1us'",
            5,
            "did you mean 8?",
        ),
        (
            "[[limit]]\nmetric = 'tme'\nmax = '1us'",
            5,
            "did you mean \"time\"?",
        ),
        (
            "[[limit]]\nmetric = 'time'\nmax = '1MB/s'",
            6,
            "a time with its unit",
        ),
        (
            "[plugin.a]\nlibrary = 'a.so'\ncflags = []",
            6,
            "does not go with",
        ),
        (
            "mpi = 'mine'\n[mpi.mine]\nmpicc = './nowhere'",
            6,
            "cannot find the program",
        ),
        ("ranks = [2", 4, "not valid TOML"),
    ] {
        refused(
            &format!("{START}{rest}\n"),
            "",
            &format!("suite.toml:{line}:"),
            hint,
        );
    }
    refused(
        "[matrix]\nkernel = 'pinpong'",
        "",
        "suite.toml:2:10",
        "did you mean \"pingpong\"?",
    );
    refused("", "", "suite.toml:1:1", "kernel = \"pingpong\"");
    refused(
        "kernel = 'pingpong'",
        "",
        "suite.toml:1:1",
        "under [matrix]",
    );
}

#[test]
fn a_mistake_in_a_flag_points_into_the_flag() {
    refused(
        START,
        "--set transport=shm,tpc",
        "[--set:1:15]",
        "did you mean \"tcp\"?",
    );
    refused(
        START,
        "--set launch.hostfil=h",
        "[--set:1:1]",
        "did you mean \"hostfile\"?",
    );
    refused(START, "--set transport", "[--set:1:1]", "KEY=VALUE");
    refused(
        START,
        "--where kernel=bcast",
        "[--where:1:8]",
        "expected one of: pingpong, bandwidth",
    );
}

#[test]
fn input_over_the_stated_limits_is_refused() {
    refused(
        &format!("{START}#{}", "x".repeat(1 << 20)),
        "",
        "suite.toml is over 1 MiB",
        "sweeps",
    );
    refused(
        &format!("{START}ranks = '1..1000'\nthreads = '1..1000'"),
        "",
        "suite.toml:5:",
        "over 1000000 cells",
    );
    refused(
        "matrix = { kernel = 'bcast', sizes = '1..100001 +1' }",
        "",
        "suite.toml:1:",
        "over 100000 sizes",
    );
    refused(
        "matrix = { kernel = 'bcast', sizes = ['1..60000 +1', '70000..130000 +1'] }",
        "",
        "suite.toml:1:",
        "over 100000 sizes",
    );
}

#[test]
fn a_suite_that_is_not_there_or_not_text_is_named() {
    let sandbox = Sandbox::new();
    sandbox
        .mpitrial("run quik")
        .exits(2)
        .says("did you mean \"quick\"?");
    sandbox.write("suite.toml", b"name = 'a'\n# caf\xe9\n");
    sandbox
        .run("")
        .exits(2)
        .says("suite.toml:2: this is not UTF-8");
}
