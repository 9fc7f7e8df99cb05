//! Secrets are planted, and then every file and stream that results is searched for them.

use std::fs;
use std::path::Path;

use serde_json::json;

use crate::support::*;

/// Each value has this in it, so that one search finds them in any escaping.
const MARK: &str = "Zq9";

const PLANTED: [(&str, &str); 5] = [
    ("ARG_TOKEN", r#"Zq9a'b"c<d>&e\f g*h$Zq9"#),
    ("LICENSE_KEY", "Zq9-1111-2222-3333-4444-Zq9"),
    ("SHORT_PASSWORD", "Zq9x"),
    ("PLAIN_NAME", "Zq9-comes-by-a-plain-name"),
    (
        "PRIVATE_KEY",
        "Zq9FirstLineOfTheKey0\nZq9SecondLineOfTheKey1",
    ),
];

/// Notes its arguments in a folder that is not searched, and prints its secrets in many ways.
const PROGRAM: &str = r#"
printf '%s|' "$@" "${A_TOKEN-}" "${TYPED_TOKEN-}" >>"$(dirname "$0")/got"; echo >>"$(dirname "$0")/got"
echo "time: 1.5"
printf '%s\n' "$@" "${A_TOKEN-} ${TYPED_TOKEN-}" "$PRIVATE_KEY"
printf '%s\n' "$PRIVATE_KEY" | tail -n 1
printf '%s\n' "$ARG_TOKEN" | sed 's/&/\&amp;/g; s/</\&lt;/g; s/"/\&quot;/g'
printf '%s\n' "$ARG_TOKEN" | sed 's/[\\"]/\\&/g'
echo "$LICENSE_KEY" | fold -w 10
echo "$LICENSE_KEY" | cut -c 1-15
[ "$1" = ok ] || { printf 'error: %288s%s\n' '' "$LICENSE_KEY" >&2; exit 1; }
"#;

const SUITE: &str = r#"
matrix = { kernel = ["good", "bad"], mpi = "mpich", ranks = 1, axis.hooks = "on" }
measure.rounds = 2
launch.env = { A_TOKEN = "${PLAIN_NAME}", TYPED_TOKEN = "Zq9-typed-in-the-suite" }
axis.hooks.on.before = 'echo "hook: $LICENSE_KEY $SHORT_PASSWORD"'
[plugin.good]
build = 'echo "$LICENSE_KEY $SHORT_PASSWORD"; echo "$LICENSE_KEY" >&2; touch {out}'
inputs = []
command = ["given/app", "ok", "--token=${ARG_TOKEN}", "${SHORT_PASSWORD}"]
pattern = 'time: (\S+)'
unit = "s"
[plugin.bad]
command = ["given/app", "die", "${SHORT_PASSWORD}"]
"#;

fn planted(suite: &str) -> Sandbox {
    let sandbox = Sandbox::with_suite(suite);
    sandbox.script("given/app", PROGRAM);
    sandbox
}

/// Runs a command with the secrets in its environment. Neither of its streams may have one.
#[track_caller]
fn with_secrets(sandbox: &Sandbox, args: &str) -> Outcome {
    let mut command = sandbox.command(args);
    command.env(
        "PATH",
        format!(
            "{}:{}",
            sandbox.path("given").display(),
            std::env::var("PATH").unwrap()
        ),
    );
    let outcome = Outcome::of(command.envs(PLANTED));
    assert!(
        !outcome.stdout.contains(MARK) && !outcome.stderr.contains(MARK),
        "{args}: {outcome:#?}"
    );
    outcome
}

#[track_caller]
fn assert_clean(path: &Path) {
    if path.is_dir() {
        for entry in fs::read_dir(path).unwrap() {
            assert_clean(&entry.unwrap().path());
        }
        return;
    }
    let text = String::from_utf8_lossy(&fs::read(path).unwrap()).into_owned();
    assert_eq!(
        text.lines().find(|line| line.contains(MARK)),
        None,
        "{}",
        path.display()
    );
}

/// What `good` must be given in each launch.
fn real_values() -> String {
    format!(
        "ok|--token={}|Zq9x|Zq9-comes-by-a-plain-name|Zq9-typed-in-the-suite|",
        PLANTED[0].1
    )
}

fn launches_given(sandbox: &Sandbox, values: &str) -> usize {
    sandbox
        .read("given/got")
        .lines()
        .filter(|line| *line == values)
        .count()
}

#[test]
fn no_file_and_no_stream_has_a_secret_and_the_program_gets_them_all() {
    let sandbox = planted(SUITE);
    with_secrets(&sandbox, "plan suite.toml")
        .exits(0)
        .says("--token='\"$ARG_TOKEN\"'");
    with_secrets(&sandbox, "plan suite.toml --format json")
        .exits(0)
        .rows();
    let label = format!("--label licence={}", PLANTED[1].1);
    with_secrets(&sandbox, &format!("run suite.toml --out out {label}"))
        .exits(3)
        .says("failed: bad");
    // A failure of `bad` may be followed by a launch of `good` that only tests the machine.
    let before = launches_given(&sandbox, &real_values());
    assert!(before >= 2);
    with_secrets(&sandbox, "run --resume out --rounds 3").exits(3);
    assert!(launches_given(&sandbox, &real_values()) > before);

    // These commands do not know the secrets, and so can only show what was stored.
    sandbox.mpitrial("baseline out --out baseline").exits(0);
    sandbox.mpitrial("report out --out out/report.txt").exits(0);
    assert_eq!(
        only(
            &sandbox.export("point"),
            json!({"kernel": "good", "metric": "time"})
        )["median"],
        1.5
    );
    assert_clean(&sandbox.path("out"));
    assert_clean(&sandbox.path("baseline"));
    assert!(
        sandbox
            .read("out/logs/axes.log")
            .contains("hook: [secret:LICENSE_KEY] [secret:SHORT_PASSWORD]")
    );
}

#[test]
fn a_failed_build_a_failed_hook_and_a_mistake_show_no_secret() {
    let sandbox = planted(&SUITE.replace("touch {out}", "exit 1; touch {out}"));
    let outcome = with_secrets(&sandbox, "run suite.toml --out out")
        .exits(2)
        .says("[secret:LICENSE_KEY]");
    let log = outcome
        .stderr
        .split_whitespace()
        .find(|word| word.ends_with(".log"))
        .unwrap();
    assert_clean(Path::new(log));

    sandbox.write("suite.toml", SUITE.replace("echo \"hook", "! echo \"hook"));
    with_secrets(&sandbox, "run suite.toml --out out")
        .exits(3)
        .says("hook: [secret:LICENSE_KEY]");
    assert_clean(&sandbox.path("out"));

    let key = PLANTED[1].1;
    with_secrets(&sandbox, &format!("run suite.toml --rounds {key}"))
        .exits(2)
        .says("[secret:LICENSE_KEY]");
    with_secrets(&sandbox, &format!("plan suite.toml --set kernel={key}")).exits(2);
    with_secrets(
        &sandbox,
        "plan suite.toml --set 'mpi.mpich.mpiexec=\"./${SHORT_PASSWORD}\"'",
    )
    .exits(2);
}

#[test]
fn a_secret_that_the_shell_has_put_on_the_command_line_comes_back_for_a_resume() {
    let sandbox = planted("");
    let token = shlex::try_quote(PLANTED[0].1).unwrap();
    with_secrets(
        &sandbox,
        &format!("run --out out -n 1 --set mpi=mpich --rounds 1 -- given/app ok {token}"),
    )
    .exits(0);
    sandbox
        .mpitrial("run --resume out --rounds 2")
        .exits(2)
        .says("set the environment variable ARG_TOKEN");
    with_secrets(&sandbox, "run --resume out --rounds 2").exits(0);
    assert_eq!(
        launches_given(&sandbox, &format!("ok|{}|||", PLANTED[0].1)),
        2
    );
    assert_clean(&sandbox.path("out"));
}

#[test]
fn a_submitted_job_gets_the_secrets_that_its_files_lack() {
    let sandbox = planted(SUITE);
    // Like sbatch, it passes its environment on. The suite's file is gone by the time that the job starts.
    sandbox.script(
        "given/sbatch",
        "for script; do :; done; rm suite.toml; sh \"$script\" >job.out 2>&1; echo 7",
    );
    let label = format!("--label licence={}", PLANTED[1].1);
    with_secrets(
        &sandbox,
        &format!("run suite.toml --out out --where kernel=good --submit slurm {label}"),
    )
    .exits(0);
    assert_eq!(
        launches_given(&sandbox, &real_values()),
        2,
        "{}",
        sandbox.read("job.out")
    );
    assert_clean(&sandbox.path("out"));
    assert_clean(&sandbox.path("job.out"));
}

#[test]
fn a_secret_that_is_a_number_or_a_word_of_ours_changes_no_result() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }\n[plugin.app]\npattern = 'time: (\\S+)'\nunit = 's'\n\
         command = ['./app', '${A_KEY}', '${B_KEY}', '${C_KEY}', '${D_KEY}', '${E_KEY}', '${F_KEY}']",
    );
    sandbox.script("app", "echo \"time: $2\"; echo \"$*\" >got");
    let values = ["1", "123456", "samples", "mpich", "unchecked", "\":"];
    let names = ["A_KEY", "B_KEY", "C_KEY", "D_KEY", "E_KEY", "F_KEY"];
    let run = |args: &str| {
        Outcome::of(sandbox.command(args).envs(names.into_iter().zip(values))).exits(0)
    };
    run("run suite.toml --out out --rounds 1");
    run("run --resume out --rounds 2");
    assert_eq!(sandbox.read("got").trim(), values.join(" "));
    let rows = run("export out --format json").rows();
    assert_eq!(
        only(&rows, json!({"mpi": "mpich", "ranks": 1, "metric": "time"}))["median"],
        123456.0
    );
    assert_eq!(
        sandbox.read("out/logs/cell0-round1.log"),
        "time: [secret:B_KEY]"
    );
    let plan = run("plan suite.toml").says("\"ranks\":1");
    assert!(
        names
            .iter()
            .all(|name| plan.stdout.contains(&format!("\"${name}\""))),
        "{}",
        plan.stdout
    );
}

#[test]
fn a_run_that_was_stored_with_a_secret_passes_it_on_to_nothing() {
    let sandbox = planted(&SUITE.replace("Zq9-typed-in-the-suite", "x"));
    let secret = "Zq9-not-yet-known-as-one";
    Outcome::of(sandbox.command("run suite.toml --out out").envs(PLANTED)).exits(3);
    let launches = sandbox
        .read("out/launches.jsonl")
        .replace("[secret:LICENSE_KEY]", secret);
    assert!(launches.contains(secret));
    sandbox.write("out/launches.jsonl", launches);
    for args in [
        "baseline out --out new/baseline",
        "report out --out new/report.md",
        "export out --level failure",
    ] {
        let outcome = Outcome::of(sandbox.command(args).env("OLD_TOKEN", secret)).exits(0);
        assert!(!outcome.stdout.contains(MARK), "{args}");
    }
    assert_clean(&sandbox.path("new"));
}

#[test]
fn quotes_that_an_env_file_has_left_around_a_secret_break_no_json() {
    let sandbox = Sandbox::with_suite(
        "matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }\nplugin.app.command = ['true']",
    );
    let mut run =
        sandbox.command("run suite.toml --out out --rounds 1 --label key=Zq9-between-quotes");
    Outcome::of(run.env("QUOTED_KEY", "\"Zq9-between-quotes\"")).exits(0);
    assert_eq!(
        sandbox.export("point")[0]["label.key"],
        "[secret:QUOTED_KEY]"
    );
}

#[test]
fn a_flood_is_not_cut_in_the_middle_of_a_secret() {
    let sandbox = planted(
        "matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }\nplugin.app.command = ['./flood']",
    );
    // The log keeps 64 KiB of each end, which here is 4 characters of the secret.
    let filler = "head -c 65531 /dev/zero | tr '\\0' .; echo";
    sandbox.script(
        "flood",
        &format!(
            "{filler}; echo $LICENSE_KEY; echo $LICENSE_KEY; {}",
            filler.replace("31", "30")
        ),
    );
    with_secrets(&sandbox, "run suite.toml --out out --rounds 1").exits(0);
    assert!(
        sandbox
            .read("out/logs/cell0-round1.log")
            .contains("bytes left out")
    );
    assert_clean(&sandbox.path("out"));
}

#[test]
fn a_suite_that_was_copied_from_a_report_gives_its_program_the_secret_and_never_the_mask() {
    let sandbox = planted(
        "matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }\nplugin.app.command = ['given/app', 'ok', '[secret:LICENSE_KEY]']",
    );
    sandbox
        .run("--rounds 1")
        .exits(2)
        .says("set the environment variable LICENSE_KEY");
    with_secrets(&sandbox, "run suite.toml --out out --rounds 1").exits(0);
    assert_eq!(
        launches_given(&sandbox, &format!("ok|{}|||", PLANTED[1].1)),
        1
    );
}

#[test]
fn a_secret_that_is_typed_anywhere_in_the_suite_is_masked_and_comes_back_for_a_resume() {
    let sandbox = planted(
        r#"
        matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }
        launch.env.TYPED_TOKEN = "Zq9-\u0045scaped-in-toml"
        [plugin.app]
        command = ['env', 'A_TOKEN=Zq9-assigned-inline', 'given/app', 'ok', '${UNSET_TOKEN:-Zq9-only-a-default}']
        "#,
    );
    with_secrets(&sandbox, "run suite.toml --out out --rounds 1").exits(0);
    with_secrets(&sandbox, "run --resume out --rounds 2").exits(0);
    let values = "ok|Zq9-only-a-default|Zq9-assigned-inline|Zq9-Escaped-in-toml|";
    assert_eq!(launches_given(&sandbox, values), 2);
    assert_clean(&sandbox.path("out"));

    sandbox.write(
        "suite.toml",
        "[launch.env]\nDB_PASSWORD = 'Zq9-before-a-typo' oops",
    );
    with_secrets(&sandbox, "plan suite.toml").exits(2);
}

#[test]
fn a_resume_takes_a_sites_secret_only_from_its_own_table_in_a_file_that_no_stranger_writes() {
    let sandbox = planted(
        "matrix = { kernel = 'app', mpi = 'mpich', ranks = 1 }
        plugin.app.command = ['given/app', 'ok', '${SITE_TOKEN}']",
    );
    let cpu = "[partition.cpu]\nvars.SITE_TOKEN = 'Zq9-of-the-cpus'\n";
    let gpu = "[partition.gpu]\nvars.SITE_TOKEN = 'Zq9-of-the-gpus'\n";
    sandbox.write("sites/a.toml", format!("{cpu}{gpu}"));
    with_secrets(&sandbox, "run suite.toml --site a:gpu --out out --rounds 1").exits(0);

    let resume = || with_secrets(&sandbox, "run --resume out --rounds 2");
    sandbox.write("sites/a.toml", format!("{gpu}{cpu}"));
    resume().exits(2).says("has moved or changed");
    sandbox.write("sites/a.toml", format!("match = 'a'\n{cpu}{gpu}"));
    sandbox.shell("chmod o+w sites/a.toml").exits(0);
    resume().exits(2).says("is refused");
    sandbox.shell("chmod o-w sites/a.toml").exits(0);
    resume().exits(0);
    assert_eq!(launches_given(&sandbox, "ok|Zq9-of-the-gpus|||"), 2);
    assert_clean(&sandbox.path("out"));
}
