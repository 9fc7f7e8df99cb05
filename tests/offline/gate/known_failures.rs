//! What a known failure excuses, what it does not, and when it has started to pass.

use mpitrial::model::{Check, Fault, KnownFailure, NoResult, Standing};
use serde_json::json;

use super::made_up::{MadeUp, about, column, keys};
use crate::support::{Outcome, Sandbox, only};

const REASON: &str = "bug <7> & more";

impl MadeUp {
    /// Adds a known failure for the points that words such as `t=b size=8` name.
    fn known(self, words: &str, limit: Option<&str>) -> MadeUp {
        let filter = keys(words)
            .into_iter()
            .map(|(key, value)| (key, vec![value]));
        let entry = KnownFailure {
            filter: filter.collect(),
            limit: limit.map(str::to_owned),
            reason: REASON.to_owned(),
            place: "site.toml:9".to_owned(),
        };
        self.header(|header| header.known_failures.push(entry))
    }

    /// Adds a limit with a name on the time of every point.
    fn limited(self, name: &str, microseconds: f64) -> MadeUp {
        self.at_most(microseconds)
            .header(|header| header.limits.last_mut().unwrap().name = Some(name.to_owned()))
    }

    /// Adds a cell that was given up after two launches with this fault.
    fn given_up(self, words: &str, fault: Fault) -> MadeUp {
        self.cell(words, &[])
            .planned(|cell| cell.rounds = 10)
            .after_faults(fault, 2)
    }

    fn compare(&self, args: &str) -> Outcome {
        self.stored().mpitrial(&format!("compare out {args}"))
    }
}

impl Outcome {
    /// Asserts that standard output has the text, however its lines are wrapped.
    #[track_caller]
    fn tells(self, text: &str) -> Outcome {
        let words: Vec<&str> = self.stdout.split_whitespace().collect();
        assert!(
            words.join(" ").contains(text),
            "no {text:?} in\n{}",
            self.stdout
        );
        self
    }
}

/// A run with one sound cell, `t=a`.
fn sound() -> MadeUp {
    MadeUp::new().cell("t=a", &about(1.0, 10))
}

/// A sound cell beside `t=b`, for each way in which `t=b` can fail.
fn failing_runs() -> Vec<MadeUp> {
    let contradiction = Check {
        label: "t".into(),
        standing: Standing::Contradicted,
        detail: "it was a".into(),
    };
    let with_b = || sound().cell("t=b", &about(1.0, 10));
    vec![
        sound().given_up("t=b", Fault::Crash),
        sound().given_up("t=b", Fault::Timeout),
        with_b().after_faults(Fault::Timeout, 3),
        with_b()
            .crashed()
            .launched(|launch| launch.fault = Some(Fault::WrongData)),
        with_b().launched(|launch| launch.evidence.push(contradiction)),
    ]
}

/// Confirms the settings of every launch, as `--strict` demands.
fn confirmed(mut run: MadeUp) -> MadeUp {
    for launch in &mut run.0.launches {
        launch.evidence.push(Check {
            label: "ranks".into(),
            standing: Standing::Confirmed,
            detail: String::new(),
        });
    }
    run
}

#[test]
fn a_known_failure_fails_neither_the_run_nor_a_gate_or_limit_that_lacks_its_point() {
    for baseline in ["t=a", "t=b"] {
        for run in failing_runs() {
            let run = confirmed(run).against(baseline, Some(0.05)).at_most(2.0);
            run.compare("").exits(3);
            run.known("t=b", None)
                .compare("--strict")
                .exits(0)
                .tells("apart from known failures")
                .tells("1 cell failing as expected")
                .tells(REASON);
        }
    }
}

#[test]
fn a_gate_that_has_only_known_failures_does_not_claim_to_have_passed() {
    let run = sound()
        .given_up("t=b", Fault::Crash)
        .against("t=a", Some(0.05));
    run.known("t=b", None)
        .compare("")
        .exits(0)
        .tells("Nothing was gated");
}

#[test]
fn a_program_that_never_ran_has_no_points_and_is_excused_all_the_same() {
    let mut run = sound().given_up("kernel=app", Fault::Crash).at_most(2.0);
    let header = &mut run.0.header;
    header.cells[1].sizes.clear();
    header.kernels.get_mut("app").unwrap().metrics.clear();
    header.limits[0].filter = [("kernel".to_owned(), vec!["app".into()])].into();
    for launch in run.0.launches.iter_mut().filter(|launch| launch.cell == 1) {
        launch.sizes.clear();
    }
    run.compare("").exits(3);
    run.known("kernel=app", None).compare("").exits(0);
}

#[test]
fn a_known_failure_excuses_no_other_cell_size_or_limit() {
    let two_failed = sound()
        .given_up("t=b", Fault::Crash)
        .given_up("t=c", Fault::Crash);
    two_failed
        .known("t=b", None)
        .compare("")
        .exits(3)
        .tells("1 cell failed: kernel=pingpong t=c");

    let sweep =
        |small: f64| MadeUp::new().sweep("", &[(8, about(small, 10)), (16, about(9.0, 10))]);
    sweep(1.0)
        .at_most(2.0)
        .known("size=16", None)
        .compare("")
        .exits(0);
    sweep(3.0)
        .at_most(2.0)
        .known("size=16", None)
        .compare("")
        .exits(1);
    let crashed = sweep(1.0).crashed().known("size=16", None);
    crashed
        .compare("")
        .exits(3)
        .tells("does not name all sizes");
    let failure = Some(NoResult::Failed("too large".into()));
    let one_size = sweep(1.0).launched(|launch| launch.sizes[1].no_result = failure);
    one_size.known("size=16", None).compare("").exits(0);

    let named = |run: MadeUp| run.limited("tight", 0.5).known("", Some("tight"));
    named(sound()).limited("loose", 2.0).compare("").exits(0);
    named(sound())
        .limited("loose", 0.7)
        .compare("")
        .exits(1)
        .tells("the limit loose: 1 point outside");
    named(sound().given_up("t=b", Fault::Crash))
        .compare("")
        .exits(3);
}

#[test]
fn a_known_failure_excuses_no_regression_and_no_skip() {
    let slow = sound()
        .cell("t=b", &about(2.0, 10))
        .after_faults(Fault::Crash, 1);
    let slow = slow.against("t=a", Some(0.05)).known("t=b", None);
    slow.compare("").exits(1).tells("1 point regressed");

    let skipped = confirmed(sound())
        .skipped("t=b", "no device")
        .known("t=b", None);
    skipped
        .compare("")
        .exits(0)
        .tells("neither failing nor shown to pass");
    skipped
        .compare("--strict")
        .exits(4)
        .tells("`no-skips` is required");
}

#[test]
fn each_cell_that_passes_now_is_named_and_fails_a_strict_run() {
    let run = confirmed(sound())
        .given_up("t=b", Fault::Crash)
        .known("kernel=pingpong", None);
    run.compare("")
        .exits(0)
        .tells("1 cell now passing, which site.toml:9 need not excuse: kernel=pingpong t=a");
    run.compare("--strict")
        .exits(4)
        .tells("A known failure passes now");
}

#[test]
fn a_cell_that_is_not_shown_to_be_good_has_not_started_to_pass() {
    let sweep = MadeUp::new().sweep("t=a", &[(8, about(1.0, 10)), (16, about(9.0, 10))]);
    let tolerated = sound()
        .planned(|cell| cell.tolerate = 1)
        .after_faults(Fault::Crash, 1);
    for (run, args) in [
        (sound().at_most(1.0), ""),
        (sound().planned(|cell| cell.rounds = 20), ""),
        (tolerated, ""),
        (sweep.at_most(2.0), "--where size=8"),
    ] {
        let run = confirmed(run).known("t=a", None);
        run.compare(&format!("--strict {args}")).exits(0);
    }
}

#[test]
fn junit_skips_a_known_failure_and_fails_one_that_passes_only_if_strict() {
    let run = confirmed(sound())
        .given_up("t=b", Fault::Crash)
        .against("t=a", Some(0.05));
    let run = run.known("kernel=pingpong", None);
    let lenient = run.compare("--format junit").exits(0).stdout;
    assert!(lenient.contains(r#"failures="0" errors="0""#), "{lenient}");
    assert!(
        !lenient.contains("<failure") && !lenient.contains("<error"),
        "{lenient}"
    );
    assert_eq!(
        lenient.matches(r#"type="known-failure""#).count(),
        2,
        "{lenient}"
    );
    let strict = run.compare("--format junit --strict").exits(4).stdout;
    let failure = r#"<failure message="known failure: bug &lt;7&gt; &amp; more; it passes now""#;
    assert!(strict.contains(failure), "{strict}");
}

#[test]
fn rows_and_reports_show_the_reason_and_no_numbers_of_a_failed_cell() {
    let run = sound().given_up("t=b", Fault::Crash).at_most(2.0);
    let sandbox = run.known("t=b", None).stored();
    let points = sandbox.export("point");
    let expected = json!({ "t": "b", "metric": "time", "status": "failed", "median": null });
    assert_eq!(only(&points, expected)["known_failure"], REASON);
    let verdicts = sandbox
        .mpitrial("compare out --format json")
        .exits(0)
        .rows();
    assert_eq!(column(&verdicts, "known_failure"), ["null", REASON]);
    let listed = sandbox.mpitrial("runs . --format json").exits(0).rows();
    assert_eq!(column(&listed, "outcome"), ["known-failures"]);

    for format in ["html", "md"] {
        sandbox
            .mpitrial(&format!("report out --format {format} --out page"))
            .exits(0);
        let page = sandbox.read("page");
        assert!(
            page.contains("Known failures") && page.contains("fails as expected"),
            "{page}"
        );
        assert!(page.contains("bug ") && !page.contains("bug <7>"), "{page}");
    }
}

#[test]
fn the_known_failure_of_one_site_does_not_excuse_another() {
    let sandbox = Sandbox::new();
    let failing = |site: &str| sound().given_up("t=b", Fault::Crash).label("site", site);
    failing("alpha").known("t=b", None).store(&sandbox, "alpha");
    failing("beta").store(&sandbox, "beta");
    let both = "compare alpha beta --axis label.site --baseline alpha";
    sandbox
        .mpitrial(both)
        .exits(3)
        .tells("1 cell failed: kernel=pingpong t=b label.site=beta");
    sandbox.mpitrial("compare alpha beta").exits(3);
    sandbox.mpitrial("compare beta alpha").exits(0);
}

#[test]
fn a_baselines_known_failure_excuses_its_gap_only_while_the_new_run_has_the_entry_too() {
    let sandbox = Sandbox::new();
    let failing = sound().given_up("t=b", Fault::Crash);
    failing.known("t=b", None).store(&sandbox, "old");
    let mended = || sound().cell("t=b", &about(1.0, 10));
    mended().known("t=b", None).store(&sandbox, "listed");
    mended().store(&sandbox, "unlisted");
    let gate = |new| sandbox.mpitrial(&format!("compare old {new} --margin 50% --where t=b"));
    gate("listed").exits(0);
    gate("unlisted").exits(4);
}
