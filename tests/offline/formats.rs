//! A run folder of each format version, as the release that introduced it stored it.
//! These files are never regenerated: every later release must open them whole.

use mpitrial::model::Sections;
use mpitrial::modes;
use mpitrial::modes::health::Health;
use mpitrial::modes::tune::Tuning;
use serde_json::json;

use crate::support::{Json, Outcome, Sandbox, checkout, only, select};

fn on_format(format: u32, command: &str, args: &str) -> Outcome {
    let folder = checkout().join(format!("tests/formats/{format}"));
    Sandbox::new().mpitrial(&format!(
        "{command} {} {args}",
        mpitrial::base::text::escape::quote(&folder.to_string_lossy())
    ))
}

/// Whether all that was stored is still there; later formats may add to it.
fn holds(now: &Json, then: &Json) -> bool {
    match then {
        Json::Object(fields) => fields.iter().all(|(key, value)| holds(&now[key], value)),
        Json::Array(items) => {
            let mut items = items.iter().enumerate();
            items.all(|(index, value)| holds(&now[index], value))
        }
        _ => now == then,
    }
}

/// A sandbox whose folder `out` has the run of format 2, with these keys added to its header.
fn with_sections(sections: Json) -> Sandbox {
    let folder = checkout().join("tests/formats/2");
    let stored = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
    let mut header: Json = serde_json::from_str(&stored("run.json")).unwrap();
    for (key, section) in sections.as_object().unwrap() {
        header[key] = section.clone();
    }
    let sandbox = Sandbox::new();
    sandbox.write("out/run.json", header.to_string());
    sandbox.write("out/launches.jsonl", stored("launches.jsonl"));
    sandbox
}

#[test]
fn a_tuning_of_format_2_is_read_whole() {
    let rule = json!({"baseline": 0, "candidate": 1, "from": 8, "to": 64, "until": 512});
    let tuning = json!({
        "budget": 60.0, "axes": ["algorithm"], "stage": "done", "settings": {"wait": "spin"},
        "rules": [rule], "taken_out": [[rule, "no gain"]], "left_out": {"2": "it falls back"},
        "checks": 2, "is_proven": true, "outranks": true, "variables": [["NAME", "value"]],
        "by_hand": ["affinity=core"], "site_rules": ["The site's rules are kept."],
    });
    let sandbox = with_sections(json!({ "tuning": tuning }));
    let run = modes::stored::open(&sandbox.path("out")).unwrap();
    assert!(holds(&json!(Tuning::of(&run)), &tuning));
}

#[test]
fn a_health_check_of_format_2_is_read_whole() {
    let health = json!({
        "margin": 0.1, "switches": {"n1": "leaf1"},
        "hosts": [{"name": "n1", "own_name": "n1.site", "place": 1}, {"name": "n2", "own_name": null, "place": 0}],
        "tests": [{"cell": 2, "is_between_hosts": true, "ranks_per_host": 1, "rounds": 3, "timeout": 20.0}],
        "unreachable": {"1": "no answer"}, "dead_links": [[[0, 1], "timed out"]], "is_done": true,
    });
    let sandbox = with_sections(json!({ "health": health }));
    let run = modes::stored::open(&sandbox.path("out")).unwrap();
    assert_eq!(json!(Health::of(&run)), health);
}

#[test]
fn a_damaged_section_of_a_mode_is_named() {
    let cases = [
        (json!({"tuning": {"stage": "lost"}}), "`tuning` is damaged"),
        (json!({"health": {"hosts": 3}}), "`health` is damaged"),
        (
            json!({"health": {"unreachable": {"7": "no answer"}}}),
            "names a host or a cell that the run lacks",
        ),
        (
            json!({"health": {}, "tuning": {}}),
            "cannot have both `tuning` and `health`",
        ),
    ];
    for (sections, message) in cases {
        let sandbox = with_sections(sections);
        for command in ["report out", "compare out", "run --resume out"] {
            let outcome = sandbox.mpitrial(command).exits(2);
            outcome.says("run.json").says(message);
        }
    }
}

#[test]
fn each_format_opens_with_nothing_lost() {
    for format in 1..=mpitrial::model::FORMAT {
        let folder = checkout().join(format!("tests/formats/{format}"));
        let stored = |name: &str| std::fs::read_to_string(folder.join(name)).unwrap();
        let run = mpitrial::store::Run::open(&folder).unwrap();
        // A key that the header has no field for would end up here.
        assert_eq!(run.header.sections, Sections::default());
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
