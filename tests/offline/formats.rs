//! A run folder of each format version, as the release that introduced it stored it.
//! These files are never regenerated: every later release must open them whole.

use serde_json::json;

use crate::support::{Outcome, Sandbox, checkout, only, select};

fn on_format(format: u32, command: &str, args: &str) -> Outcome {
    let folder = checkout().join(format!("tests/formats/{format}"));
    Sandbox::new().mpitrial(&format!(
        "{command} {} {args}",
        mpitrial::base::text::escape::quote(&folder.to_string_lossy())
    ))
}

#[test]
fn each_format_opens_with_nothing_lost() {
    /// Whether all that was stored is still there; later formats may add to it.
    fn holds(now: &serde_json::Value, then: &serde_json::Value) -> bool {
        match (then.as_object(), then.as_array()) {
            (Some(fields), _) => fields.iter().all(|(key, value)| holds(&now[key], value)),
            (_, Some(items)) => items
                .iter()
                .enumerate()
                .all(|(index, value)| holds(&now[index], value)),
            _ => now == then,
        }
    }
    for format in 1..=mpitrial::model::FORMAT {
        let folder = checkout().join(format!("tests/formats/{format}"));
        let stored = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
        let run = mpitrial::store::Run::open(&folder).unwrap();
        assert!(holds(
            &json!(run.header),
            &serde_json::from_str(&stored("run.json")).unwrap()
        ));
        assert_eq!(run.launches.len(), stored("launches.jsonl").lines().count());
        for (launch, line) in run.launches.iter().zip(stored("launches.jsonl").lines()) {
            let mut now = json!(launch);
            now["run"] = json!(run.header.id);
            assert!(holds(&now, &serde_json::from_str(line).unwrap()), "{line}");
        }
    }
}

#[test]
fn format_1_gives_the_same_numbers_and_verdicts() {
    let export = |level: &str| {
        on_format(1, "export", &format!("--format json --level {level}"))
            .exits(0)
            .rows()
    };
    let points = export("point");
    let shm = only(
        &points,
        json!({ "kernel": "pingpong", "transport": "shm", "size": 8, "metric": "time" }),
    );
    assert_eq!(
        (&shm["median"], &shm["launches"], &shm["label.boot"]),
        (&json!(2.0704350000000002e-7), &json!(6), &json!("stock"))
    );
    for status in ["ok", "skipped", "failed", "contradicted"] {
        assert!(
            !select(&points, json!({ "status": status })).is_empty(),
            "{status}"
        );
    }
    assert_eq!((export("pair").len(), export("rank").len()), (16, 30));

    let verdicts = on_format(1, "compare", "--format json").exits(3).rows();
    assert_eq!(
        only(
            &verdicts,
            json!({ "transport": "tcp", "size": 8, "metric": "time" })
        )["verdict"],
        "regressed"
    );
    on_format(1, "report", "--format text")
        .exits(0)
        .says("x slower than shm");
}

#[test]
fn format_2_gives_the_same_numbers_failures_and_verdicts() {
    let export = |level: &str| {
        on_format(2, "export", &format!("--format json --level {level}"))
            .exits(0)
            .rows()
    };
    let points = export("point");
    only(
        &points,
        json!({ "transport": "shm", "metric": "time", "median": 1.46659e-7, "launches": 6 }),
    );
    only(
        &points,
        json!({ "kernel": "flaky", "median": 0.003, "failed_launches": 1, "status": "ok" }),
    );
    only(
        &export("failure"),
        json!({ "round": 1, "attempt": 0, "fault": "crash" }),
    );
    on_format(2, "compare", "")
        .exits(1)
        .says("1 regressed")
        .says("extended after a look");
}

#[test]
fn a_newer_format_is_refused_and_not_misread() {
    let sandbox = Sandbox::new();
    sandbox.write("out/run.json", r#"{"format": 999}"#);
    sandbox
        .mpitrial("export out --format csv")
        .exits(2)
        .says("format 999")
        .says("upgrade");
}
