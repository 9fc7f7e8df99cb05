//! Runs that had different CPU schedulers are compared, but never pooled.

use super::made_up::{MadeUp, about, column};
use crate::support::Sandbox;

/// A run of 10 launches that take this many microseconds.
fn run(time: f64, kernel: &str, sched_ext: &str) -> MadeUp {
    let facts = [("host.kernel", kernel), ("host.sched_ext", sched_ext)];
    let run = MadeUp::new().cell("ranks=2", &about(time, 10));
    run.header(|header| {
        for (key, value) in facts {
            header.provenance.insert(key.into(), value.into());
        }
    })
}

#[test]
fn runs_with_one_label_are_pooled_only_under_one_scheduler() {
    for (kernel, sched_ext, launches, difference) in [
        ("Linux 6.12.9-amd64", "built-in", "20", None),
        ("Linux 6.1.0", "built-in", "10", Some("that of Linux 6.1")),
        ("Linux 6.12.1", "lavd", "10", Some("lavd on Linux 6.12")),
    ] {
        let sandbox = Sandbox::new();
        let usual = |time| run(time, "Linux 6.12.1", "built-in");
        usual(1.0).label("boot", "old").store(&sandbox, "a");
        let second = run(1.01, kernel, sched_ext).label("boot", "old");
        second.store(&sandbox, "b");
        usual(1.02).label("boot", "new").store(&sandbox, "c");

        let compared = sandbox
            .mpitrial("compare a b c --axis label.boot --baseline old --format json")
            .exits(0);
        assert_eq!(column(&compared.rows(), "baseline_launches")[0], launches);
        if let Some(difference) = difference {
            compared.says(&format!("a had that of Linux 6.12, b had {difference}"));
            let report = sandbox.mpitrial("report a b c --format md").exits(0);
            report.says("their CPU schedulers differ");
        }
    }
}

#[test]
fn a_gate_takes_the_baselines_of_one_scheduler_and_prefers_that_of_the_new_run() {
    let sandbox = Sandbox::new();
    for (day, time, sched_ext) in [(1, 1.0, "lavd"), (2, 1.01, "lavd"), (3, 3.0, "built-in")] {
        let stored = run(time, "Linux 6.12.1", sched_ext).on_day(day);
        stored.store(&sandbox, &format!("run{day}"));
        let shrink = format!("baseline run{day} --out baselines/{day}");
        sandbox.mpitrial(&shrink).exits(0);
    }
    run(2.0, "Linux 6.12.1", "lavd").store(&sandbox, "slow");
    let rows = sandbox
        .mpitrial("compare baselines slow --margin 10% --format json")
        .exits(1)
        .says("those that did not have lavd on Linux 6.12 are left out")
        .rows();
    assert_eq!(column(&rows, "baseline_launches"), ["20"]);

    run(2.0, "Linux 6.12.1", "rusty").store(&sandbox, "other");
    let rows = sandbox
        .mpitrial("compare baselines other --format json")
        .says("that of Linux 6.12 in the baseline, and rusty on Linux 6.12 on the new side")
        .rows();
    assert_eq!(column(&rows, "baseline_launches"), ["10"]);

    let history = sandbox.mpitrial("history run1 run2 run3").exits(0);
    history.says("runs under another sched_ext scheduler than built-in are left out");
}

#[test]
fn runs_are_pooled_in_silence_only_if_their_schedulers_options_are_known_to_be_equal() {
    let fast = "lavd with --performance";
    let from_file = "layered with file:/etc/layers.json";
    for (first, second, launches, has_note) in [
        (fast, fast, "20", false),
        (fast, "lavd with --powersave", "10", false),
        (fast, "lavd", "10", true),
        ("lavd", "lavd", "20", true),
        (from_file, from_file, "20", true),
    ] {
        let sandbox = Sandbox::new();
        for (folder, boot, sched_ext) in [
            ("a", "old", first),
            ("b", "old", second),
            ("c", "new", "built-in"),
        ] {
            let stored = run(1.0, "Linux 6.12.1", sched_ext).label("boot", boot);
            stored.store(&sandbox, folder);
        }
        let compared = sandbox
            .mpitrial("compare a b c --axis label.boot --baseline old --format json")
            .exits(0);
        assert_eq!(column(&compared.rows(), "baseline_launches")[0], launches);
        let printed = format!("{}{}", compared.stdout, compared.stderr);
        assert_eq!(printed.contains("not all options"), has_note, "{printed}");
    }
}
