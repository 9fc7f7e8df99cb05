//! Tidy rows.

use mpitrial::base::machine::CpuUsage;
use mpitrial::model::{
    Attachments, Check, HostUsage, NoResult, Observation, PairRow, RankUsage, Standing, Statistic,
    Stay, ThreadUsage, Timeline,
};
use serde_json::json;

use super::made_up::{MadeUp, about, assert_near, column, measurement};
use crate::support::{Json, Sandbox, only, select};

#[test]
fn a_point_has_the_statistics_of_its_launches() {
    let run = MadeUp::new()
        .cell("ranks=2", &[1.0, 2.0, 3.0, 4.0, 5.0, 9.0])
        .label("os", "new");
    let rows = run.cell("ranks=4", &[2.0]).stored().export("point");
    let numbers = json!({"median": 3.5, "ci_low": 1.0, "ci_high": 9.0, "mean": 4.0, "mean_abs_dev": 2.0, "launches": 6});
    let point = only(&rows, numbers);
    assert_eq!(
        [&point["label.os"], &point["unit"], &point["status"]],
        ["new", "s", "ok"]
    );
    only(
        &rows,
        json!({"ranks": 4, "metric": "bandwidth", "median": 4.0, "ci_low": null, "mean_abs_dev": null}),
    );
}

#[test]
fn a_launchs_value_is_its_statistic_and_its_bandwidth_follows_from_that() {
    for (statistic, time) in [
        (Statistic::Median, 2.0),
        (Statistic::Mean, 4.0),
        (Statistic::Min, 1.0),
        (Statistic::P99, 8.86),
    ] {
        let run = MadeUp::new()
            .cell("", &[0.0])
            .planned(|cell| cell.statistic = statistic);
        let sandbox = run
            .launched(|launch| launch.sizes = vec![measurement(8, vec![9.0, 1.0, 2.0])])
            .stored();
        let rows = sandbox.export("launch");
        assert_near(&rows[0]["value"], time, 1e-12);
        assert_near(&rows[1]["value"], 8.0 / time, 1e-12);
        only(
            &sandbox.export("sample"),
            json!({"metric": "bandwidth", "sample": 3, "value": 4.0, "iterations": 100}),
        );
        only(
            &sandbox.export("point"),
            json!({"metric": "time", "sample_max": 9.0, "sample_mean": 4.0}),
        );
    }
}

#[test]
fn every_cell_has_a_row_with_its_status_and_reason() {
    let sizes = [(8, about(1.0, 1)), (16, about(1.0, 1))];
    let check = Check {
        label: "transport".into(),
        standing: Standing::Contradicted,
        detail: "it was lo".into(),
    };
    let run = MadeUp::new()
        .skipped("c=skipped", "no device")
        .cell("c=unlaunched", &[]);
    let run = run
        .skipped("c=sizeless", "no program")
        .planned(|cell| cell.sizes.clear());
    let run = run
        .sweep("c=crashed", &sizes)
        .launched(|launch| launch.sizes.truncate(1))
        .crashed();
    let run = run
        .cell("c=mislabelled", &about(1.0, 2))
        .launched(|launch| launch.evidence = vec![check]);
    let sandbox = (run.sweep("c=large", &sizes))
        .launched(|launch| {
            (launch.sizes[1].no_result, launch.sizes[1].series) =
                (Some(NoResult::Skipped("no memory".into())), vec![])
        })
        .stored();
    let rows: Vec<Json> = select(&sandbox.export("point"), json!({"metric": "time"}))
        .into_iter()
        .cloned()
        .collect();
    let lines = rows.iter().map(|row| {
        format!(
            "{} {} {} {} {}",
            row["size"],
            row["launches"],
            row["median"].is_number(),
            row["status"],
            row["reason"]
        )
    });
    assert_eq!(
        lines.collect::<Vec<_>>(),
        [
            r#"8 0 false "skipped" "no device""#,
            r#"8 0 false "skipped" "the run ended before its first launch""#,
            r#"null 0 false "skipped" "no program""#,
            r#"8 0 false "failed" "signal 11""#,
            r#"16 0 false "failed" "signal 11""#,
            r#"8 0 false "contradicted" "it was lo""#,
            r#"8 1 true "ok" null"#,
            r#"16 0 false "skipped" "no memory""#,
        ]
    );
    only(
        &rows,
        json!({"c": "mislabelled", "standing.transport": "contradicted"}),
    );
    only(
        &sandbox.export("evidence"),
        json!({"round": 2, "label": "transport", "detail": "it was lo"}),
    );
    only(
        &sandbox.export("launch"),
        json!({"c": "skipped", "metric": "time", "value": null, "status": "skipped"}),
    );
}

/// One launch of two ranks with two threads each, with everything that can be observed.
fn observed() -> Sandbox {
    let thread = |cpu, migrations| ThreadUsage {
        cpus: Some(vec![cpu]),
        policy: Some("batch".into()),
        wall_time: 2.0,
        cpu_time: Some(0.5),
        migrations,
        ..ThreadUsage::default()
    };
    let rank = |host: &str, threads| RankUsage {
        host: host.into(),
        threads,
        ..RankUsage::default()
    };
    let ranks = vec![
        rank("a", vec![thread(1, Some(3)), thread(0, Some(4))]),
        rank("b", vec![thread(0, None), thread(0, Some(1))]),
    ];
    let cpus = [0, 1]
        .map(|cpu| CpuUsage {
            cpu,
            idle_time: Some(0.25),
            ..CpuUsage::default()
        })
        .into();
    let hosts = vec![HostUsage {
        name: "a".into(),
        cpus,
        ..HostUsage::default()
    }];
    let run = MadeUp::new()
        .cell(
            "ranks=2 threads=2 thread_level=multiple axis.o==1+1",
            &[1.0],
        )
        .launched(|launch| {
            launch.observed = Some(Observation {
                ranks,
                hosts,
                ..Observation::default()
            });
            launch.sizes[0].series[0].by_thread = vec![Some(1.0), Some(2.0), Some(3.0), None];
            launch.has_attachments = true;
        });
    let stays = vec![
        Stay {
            cpu: 1,
            start: 0.0,
            end: 0.25,
        },
        Stay {
            cpu: 0,
            start: 0.25,
            end: 1.0,
        },
    ];
    let attachments = Attachments {
        pairs: vec![PairRow {
            size: 8,
            metric: "time".into(),
            from: 1,
            to: vec![Some(7.0), None],
        }],
        timelines: vec![Timeline {
            rank: 1,
            thread: 0,
            stays,
        }],
    };
    let sandbox = Sandbox::new();
    run.store(&sandbox, "out")
        .write_attachments(&run.0.launches[0], &attachments)
        .unwrap();
    sandbox
}

#[test]
fn a_rank_sums_its_threads_and_what_was_not_observed_is_null() {
    let sandbox = observed();
    let ranks = sandbox.export("rank");
    only(
        &ranks,
        json!({"rank": 0, "host": "a", "cpus": "0,1", "policy": "batch", "cpu_time": 1.0, "migrations": 7}),
    );
    only(
        &ranks,
        json!({"rank": 1, "thread": null, "wall_time": 2.0, "migrations": null, "wait_time": null}),
    );
    only(
        &sandbox.export("thread"),
        json!({"rank": 0, "thread": 1, "cpus": "0", "cpu_share": 0.25}),
    );
    only(
        &sandbox.export("thread-value"),
        json!({"rank": 1, "thread": 0, "host": "b", "value": 3.0}),
    );
    only(
        &sandbox.export("host"),
        json!({"host": "a", "idle_time": 0.5, "stolen_time": null}),
    );
    assert_eq!(column(&sandbox.export("cpu"), "cpu"), ["0", "1"]);
    let pairs = sandbox.export("pair");
    assert_eq!(pairs.len(), 1);
    only(
        &pairs,
        json!({"from_rank": 1, "from_host": "b", "to_rank": 0, "to_host": "a", "value": 7.0, "unit": "s"}),
    );
}

#[test]
fn csv_has_the_columns_of_json_and_no_formulas() {
    let sandbox = observed();
    for level in [
        "point",
        "launch",
        "sample",
        "rank",
        "thread",
        "thread-value",
        "pair",
        "host",
        "cpu",
    ] {
        let text = sandbox
            .mpitrial(&format!("export out --format csv --level {level}"))
            .exits(0)
            .stdout;
        let mut reader = csv::Reader::from_reader(text.as_bytes());
        let mut names: Vec<String> = reader
            .headers()
            .unwrap()
            .iter()
            .map(str::to_owned)
            .collect();
        names.sort();
        let rows = sandbox.export(level);
        let mut keys: Vec<String> = rows[0].as_object().unwrap().keys().cloned().collect();
        keys.sort();
        assert_eq!(names, keys, "{level}");
        let guarded = reader
            .records()
            .filter(|record| &record.as_ref().unwrap()[4] == "'=1+1");
        assert_eq!(
            (guarded.count(), &rows[0]["axis.o"]),
            (rows.len(), &json!("=1+1"))
        );
    }
    assert!(sandbox.export("model").is_empty());
}

#[test]
fn a_timeline_becomes_a_trace_with_a_slice_for_each_stay() {
    let trace: Json = serde_json::from_str(
        &observed()
            .mpitrial("export out --format perfetto")
            .exits(0)
            .stdout,
    )
    .unwrap();
    let events = trace["traceEvents"].as_array().unwrap();
    let track = only(events, json!({"args": {"name": "rank 1 thread 0 on b"}}));
    only(
        events,
        json!({"ph": "X", "name": "cpu0", "ts": 250_000, "dur": 750_000, "tid": track["tid"]}),
    );
    let without = MadeUp::new().cell("", &[1.0]).stored();
    without
        .mpitrial("export out --format perfetto")
        .exits(2)
        .says("measure.timeline");
}
