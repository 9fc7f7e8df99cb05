//! Export to CSV and import again.

use mpitrial::model::{
    Better, Check, FORMAT, Header, KernelInfo, Launch, Measurement, MetricInfo, NoResult, Series,
    Standing, Statistic, StoredCell, Value,
};
use mpitrial::store::Store;

use super::*;

/// Two kernels over an axis whose values are zipped to another's; one of each status; awkward text.
fn store_a_run(sandbox: &Sandbox) {
    let metric = |name: &str, unit: &str, better| MetricInfo {
        name: name.into(),
        unit: unit.into(),
        better,
        definition: "a, \"b\"".into(),
    };
    let kernels = [
        (
            "acme/lag",
            vec![
                metric("time", "s", Better::Lower),
                metric("bandwidth", "B/s", Better::Higher),
            ],
        ),
        ("acme/score", vec![metric("points", "", Better::Higher)]),
    ];
    let mut header = Header {
        format: FORMAT,
        columns: [
            "kernel",
            "threads",
            "thread_level",
            "axis.build",
            "params.x",
        ]
        .map(String::from)
        .into(),
        zips: vec![vec!["threads".into(), "axis.build".into()]],
        labels: [("boot".into(), "007".into())].into(),
        ..Header::default()
    };
    let mut launches = Vec::new();
    for (name, metrics) in kernels {
        for (threads, build) in (1u32..).zip([
            "base",
            "=slow, \"x\"",
            "1",
            "broken",
            "mislabelled",
            "absent",
        ]) {
            let level = if threads == 1 { "single" } else { "multiple" };
            let values = [
                name.into(),
                threads.into(),
                level.into(),
                build.into(),
                Value::Float(0.5),
            ];
            header.cells.push(StoredCell {
                keys: header.columns.iter().cloned().zip(values).collect(),
                defaulted_keys: ["thread_level".into()].into(),
                sizes: vec![8, 64],
                statistic: Statistic::Mean,
                rounds: 9,
                skip: (build == "absent").then(|| "not here".into()),
                ..StoredCell::default()
            });
            for round in (1..=9).filter(|_| build != "absent") {
                let typical = (if threads == 2 { 1.5e-6 } else { 1e-6 })
                    * (1.0 + f64::from(round + threads) / 999.0);
                let measure = |size: u64| {
                    let samples = vec![typical, typical, typical * 1.1];
                    let first = Series {
                        metric: metrics[0].name.clone(),
                        samples,
                        ..Series::default()
                    };
                    let derived = |m: &MetricInfo| Series {
                        metric: m.name.clone(),
                        per_time: Some(size as f64),
                        ..Series::default()
                    };
                    let series = [first]
                        .into_iter()
                        .chain(metrics.get(1).map(derived))
                        .collect();
                    let no_result = (build == "broken" && size == 64 && round == 3)
                        .then(|| NoResult::Failed("wrong\ndata".into()));
                    Measurement {
                        size,
                        no_result,
                        series,
                        ..Measurement::default()
                    }
                };
                let lie = Check {
                    label: "hosts".into(),
                    standing: Standing::Contradicted,
                    detail: "one host".into(),
                };
                let evidence = Vec::from_iter((build == "mislabelled").then_some(lie));
                let cell = header.cells.len() - 1;
                launches.push(Launch {
                    cell,
                    round,
                    sizes: [8, 64].map(measure).into(),
                    evidence,
                    ..Launch::default()
                });
            }
        }
        header.kernels.insert(
            name.into(),
            KernelInfo {
                name: name.into(),
                metrics,
                default_sizes: Some("8".into()),
                ..KernelInfo::default()
            },
        );
    }
    Store::create(&sandbox.path("out"), &header)
        .unwrap()
        .append(&launches)
        .unwrap();
}

fn csv(sandbox: &Sandbox, level: &str) -> String {
    sandbox
        .mpitrial(&format!("export out --format csv --level {level}"))
        .exits(0)
        .stdout
}

#[test]
fn export_and_import_give_the_same_verdicts() {
    let sandbox = Sandbox::new();
    store_a_run(&sandbox);
    let verdicts = |run: &str| {
        let outcome = sandbox.mpitrial(&format!(
            "compare {run} --axis axis.build --baseline base --margin 5% --format json"
        ));
        (outcome.code, outcome.rows())
    };
    let original = verdicts("out");
    for verdict in ["regressed", "improved", "within-margin"] {
        assert!(
            original.1.iter().any(|row| row["verdict"] == verdict),
            "{verdict}"
        );
    }
    for level in ["launch", "sample"] {
        sandbox.write("rows.csv", csv(&sandbox, level));
        sandbox
            .mpitrial(&format!("import rows.csv --out {level}"))
            .exits(0);
        assert_eq!(verdicts(level), original, "{level}");
        let again = sandbox
            .mpitrial(&format!("export {level} --format csv --level {level}"))
            .exits(0);
        assert_eq!(again.stdout, sandbox.read("rows.csv"));
    }
}

#[test]
fn exported_medians_become_one_launch_each_and_say_so() {
    let sandbox = Sandbox::new();
    store_a_run(&sandbox);
    let medians = import(csv(&sandbox, "point"));
    medians
        .has(
            "kernel=acme/lag axis.build=base",
            8,
            "time",
            1.006e-6 * 3.1 / 3.0,
        )
        .says("--level launch");
}

#[test]
fn a_spreadsheets_semicolons_and_decimal_commas_are_read_but_never_guessed_at() {
    let heading = "My results\r\nKernel;size;metric;unit;round;value\r\n";
    import(format!("{heading}PingPong;8;time;s;1;1,5E-06\r\n;;;;;\r\n")).has(
        "kernel=pingpong",
        8,
        "time",
        1.5e-6,
    );
    for (rows, message) in [
        (
            "pingpong;8;time;s;1;0,5\r\npingpong;8;time;s;2;1.234",
            "log:4: the value \"1.234\" is not a number like 1234,5",
        ),
        (
            "pingpong;8;time;us;1;2",
            "log:3: time must be in the base unit \"s\"",
        ),
        (
            "pingpong;8;time;s;1;2\r\npingpong;8;time;s;1;3",
            "log:4: an earlier row has the same",
        ),
        ("pingpong;8;time;s", "log:3: the row is cut off"),
        ("", "log:2: there are no rows"),
    ] {
        refused(format!("{heading}{rows}")).says(message);
    }
}

#[test]
fn an_imported_export_matches_its_run_whatever_kind_its_keys_are() {
    let sandbox = Sandbox::new();
    store_a_run(&sandbox);
    let mut run = Run::open(&sandbox.path("out")).unwrap();
    let keys = [
        ("measure.timeout", Value::Float(60.0)),
        ("params.x", Value::Float(1e-7)),
        ("params.scale", Value::Float(2.0)),
        ("params.word", "8".into()),
        ("params.flag", "true".into()),
        ("params.version", "1.10".into()),
    ];
    run.header.columns.extend(
        keys.iter()
            .map(|(key, _)| key.to_string())
            .filter(|key| key != "params.x"),
    );
    for cell in &mut run.header.cells {
        cell.keys
            .extend(keys.clone().map(|(key, value)| (key.to_owned(), value)));
    }
    std::fs::remove_dir_all(sandbox.path("out")).unwrap();
    Store::create(&sandbox.path("out"), &run.header)
        .unwrap()
        .append(&run.launches)
        .unwrap();
    sandbox.write("rows.csv", csv(&sandbox, "launch"));
    sandbox.mpitrial("import rows.csv --out again").exits(0);
    let rows = sandbox
        .mpitrial("compare out again --where axis.build=base --format json")
        .rows();
    assert!(
        rows.len() == 4 && rows.iter().all(|row| row["ratio"] == 1.0),
        "{rows:#?}"
    );
}

#[test]
fn a_label_is_one_value_however_its_accents_are_spelled() {
    let mut text = b"kernel,label.site,size,metric,unit,round,value\n".to_vec();
    for (site, round) in [
        "Orl\u{e9}ans".as_bytes(),
        "Orle\u{301}ans".as_bytes(),
        b"Orl\xe9ans",
    ]
    .iter()
    .zip(1..)
    {
        text.extend(
            [
                b"pingpong,",
                *site,
                format!(",8,time,s,{round},{round}e-6\n").as_bytes(),
            ]
            .concat(),
        );
    }
    assert_eq!(
        import(text).values("label.site=Orl\u{e9}ans", 8, "time"),
        [1e-6, 2e-6, 3e-6]
    );
}

#[test]
fn values_that_nearly_agree_are_pointed_out_and_a_decimal_comma_in_a_key_is_a_number() {
    let rows = "kernel;label.site;params.x;size;metric;unit;round;value\n\
                pingpong;Lab;0,5;8;time;s;1;1\npingpong;lab\u{200b};0,5;8;time;s;2;2\n";
    import(rows).says("label.site has both \"Lab\" and").has(
        "label.site=Lab params.x=0.5",
        8,
        "time",
        1.0,
    );
}

#[test]
fn a_metric_in_another_letter_case_is_one_of_ours_or_is_pointed_out() {
    let rows = |kernel: &str| {
        format!(
            "kernel,size,metric,unit,round,value\n{kernel},8,Time,s,1,1\n{kernel},8,time,s,2,2\n"
        )
    };
    assert_eq!(import(rows("pingpong")).values("", 8, "time"), [1.0, 2.0]);
    import(rows("solver"))
        .says("the metric of solver has both \"Time\" and \"time\", which are kept apart");
}
