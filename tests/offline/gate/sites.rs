//! Runs of one suite from several sites.

use mpitrial::model::{SiteSource, StoredCell, SuiteSource};
use serde_json::json;

use super::made_up::{MadeUp, about, assert_near, column};
use crate::support::{Json, Sandbox, only, select};

/// Marks keys as supplied by the site. A word is `KEY`, or `KEY=SPELLING` for a value of the suite.
fn supplied(words: &str) -> impl FnOnce(&mut StoredCell) {
    move |cell| {
        for word in words.split_whitespace() {
            let (key, spelling) = word.split_once('=').unwrap_or((word, ""));
            cell.from_site.insert(key.into(), spelling.into());
        }
    }
}

/// A run with one cell, whose MPI and transport its site supplied.
fn run_at(site: &str, time: f64) -> MadeUp {
    MadeUp::new()
        .cell(
            &format!("mpi=mpi-{site} transport=tcp:{site}0 ranks=2"),
            &about(time, 10),
        )
        .planned(supplied("mpi transport=tcp:${IFACE}"))
        .label("site", site)
}

fn on_host(run: MadeUp, host: &str) -> MadeUp {
    run.header(|header| drop(header.provenance.insert("host.name".into(), host.into())))
}

fn without_site(run: MadeUp) -> MadeUp {
    run.header(|header| header.labels.clear())
}

fn stored(runs: &[(&str, MadeUp)]) -> Sandbox {
    let sandbox = Sandbox::new();
    for (name, run) in runs {
        run.store(&sandbox, name);
    }
    sandbox
}

/// The rows that have a ratio, by each of the two ways to compare the runs `a` and `b`.
fn ratios(sandbox: &Sandbox) -> Vec<Json> {
    let [along_site, between_runs] = ["--axis label.site --baseline a", ""].map(|flags| {
        let command = format!("compare a b {flags} --format json");
        let mut rows = sandbox.mpitrial(&command).exits(0).rows();
        rows.retain(|row| row["ratio"].is_number());
        rows
    });
    assert_eq!(column(&along_site, "ratio"), column(&between_runs, "ratio"));
    along_site
}

#[test]
fn cells_are_paired_despite_what_their_sites_supplied_and_the_report_says_what_that_is() {
    let with_variable = MadeUp::new()
        .cell("mpi=y transport=tcp:eth1 ranks=2 env.X=1", &about(2.0, 10))
        .planned(supplied("mpi transport=tcp:${IFACE} env.X"))
        .label("site", "b");
    let sandbox = stored(&[("a", run_at("a", 1.0)), ("b", with_variable)]);
    assert_near(&only(&ratios(&sandbox), json!({}))["ratio"], 2.0, 0.01);
    sandbox
        .mpitrial("report a b --format md")
        .exits(0)
        .says("site=b is 2.0x slower than site=a")
        .says("env.X is not set at a and 1 at b")
        .says("mpi is mpi-a at a and y at b")
        .says("transport is tcp:a0 at a and tcp:eth1 at b");
}

#[test]
fn each_value_of_the_suite_meets_its_own_counterpart() {
    let run = |site: &str, factor: f64| {
        MadeUp::new()
            .cell("transport=shm", &about(1.0, 10))
            .cell(&format!("transport=tcp:{site}"), &about(10.0 * factor, 10))
            .planned(supplied("transport=tcp:${IFACE}"))
            .cell(
                &format!("transport=ucx:{site}"),
                &about(factor * factor, 10),
            )
            .planned(supplied("transport=ucx:${CARD}"))
            .label("site", site)
    };
    let rows = ratios(&stored(&[("a", run("a", 1.0)), ("b", run("b", 2.0))]));
    assert_eq!(rows.len(), 3);
    for (transport, ratio) in [("shm", 1.0), ("tcp:b", 2.0), ("ucx:b", 4.0)] {
        let row = only(&rows, json!({ "transport": transport }));
        assert_near(&row["ratio"], ratio, 0.01);
    }
}

#[test]
fn cells_that_did_other_work_or_differ_by_a_flag_get_no_ratio() {
    for (key, from_site, why) in [
        ("ranks", "ranks", "different work, since ranks differs"),
        ("params.n", "params.n", "since params.n differs"),
        ("transport", "", "transport differs"),
    ] {
        let run = |site: &str, value: u32| {
            MadeUp::new()
                .cell(&format!("{key}={value}"), &about(1.0, 10))
                .planned(supplied(from_site))
                .label("site", site)
        };
        let sandbox = stored(&[("a", run("a", 2)), ("b", run("b", 4))]);
        assert_eq!(ratios(&sandbox).len(), 0, "{key}");
        sandbox.mpitrial("report a b --format md").says(why);
    }
}

#[test]
fn of_several_values_from_a_site_only_equal_ones_are_paired() {
    let run = |site: &str, mpis: &[&str]| {
        let mut run = MadeUp::new().label("site", site);
        for mpi in mpis {
            run = run
                .cell(&format!("mpi={mpi} transport=tcp:{site}"), &about(1.0, 10))
                .planned(supplied("mpi transport"));
        }
        run
    };
    let sandbox = stored(&[("a", run("a", &["x", "y"])), ("b", run("b", &["x", "z"]))]);
    assert_eq!(column(&ratios(&sandbox), "mpi"), ["x"]);
    for (ours, theirs) in [(&["x", "y"][..], &["z"][..]), (&["z"], &["x", "y"])] {
        let sandbox = stored(&[("a", run("a", ours)), ("b", run("b", theirs))]);
        assert_eq!(ratios(&sandbox).len(), 0);
        sandbox
            .mpitrial("report a b --format md")
            .says("a site has several values of mpi");
    }
}

#[test]
fn a_sites_limits_and_gates_judge_only_its_own_points() {
    let run = |site: &str, time: f64| {
        run_at(site, time)
            .cell(
                &format!("mpi=mpi-{site} transport=shm ranks=2"),
                &about(time / 2.0, 10),
            )
            .against(&format!("transport=tcp:{site}0"), Some(0.05))
            .at_most(1.5 * time)
    };
    let sandbox = stored(&[("a", run("a", 1.0)), ("b", run("b", 10.0))]);
    sandbox
        .mpitrial("report a b --format md")
        .says("The gate passed");
}

#[test]
fn an_export_keeps_the_sites_apart_and_can_be_compared_again() {
    let sandbox = stored(&[("one", run_at("a", 1.0)), ("two", run_at("b", 2.0))]);
    let rows = sandbox.mpitrial("export one two --format json").rows();
    let row = only(&rows, json!({"label.site": "b", "metric": "time"}));
    assert_eq!(row["launches"], 10);
    for (run, site) in [("one", "a"), ("two", "b")] {
        let csv = sandbox.mpitrial(&format!("export {run} --level launch"));
        sandbox.write(&format!("{run}.csv"), csv.stdout);
        sandbox
            .mpitrial(&format!("import {run}.csv --out {site}"))
            .exits(0);
    }
    assert_near(&only(&ratios(&sandbox), json!({}))["ratio"], 2.0, 0.01);
}

#[test]
fn a_history_has_a_series_for_each_site_and_a_change_of_site_is_no_step() {
    let sandbox = Sandbox::new();
    for day in 1..=20 {
        let (site, time) = match day {
            1..=10 => ("a", 1.0),
            11..=15 => ("b", 3.0),
            _ => ("b", 6.0),
        };
        MadeUp::new()
            .cell("", &about(time * (1.0 + 0.001 * (day % 3) as f64), 6))
            .label("site", site)
            .on_day(day)
            .store(&sandbox, &format!("runs/{day}"));
    }
    let rows = sandbox.mpitrial("history runs --format json").rows();
    assert_eq!(select(&rows, json!({"label.site": "a"})).len(), 10);
    assert_eq!(select(&rows, json!({"change": null})).len(), 19);
    let step = only(&rows, json!({"change": "regressed"}));
    assert_eq!([&step["run"], &step["label.site"]], ["16", "b"]);
    for command in ["history runs", "report runs --format md"] {
        sandbox
            .mpitrial(command)
            .says("1 change point in 2 points")
            .says("10 runs from 11 to 20 at b");
    }
}

#[test]
fn a_gate_takes_the_baselines_of_its_own_site() {
    let sandbox = stored(&[
        ("fast", run_at("a", 1.0).on_day(1)),
        ("slow", run_at("b", 5.0).on_day(2)),
        ("worse", run_at("a", 2.0).on_day(3)),
        ("elsewhere", run_at("c", 1.0).on_day(3)),
    ]);
    for run in ["fast", "slow"] {
        sandbox
            .mpitrial(&format!("baseline {run} --out base/{run}"))
            .exits(0);
    }
    let rows = sandbox
        .mpitrial("compare base worse --margin 5% --last 1 --format json")
        .exits(1)
        .rows();
    assert_near(&only(&rows, json!({}))["ratio"], 2.0, 0.01);
    for base in ["base", "base/fast"] {
        sandbox
            .mpitrial(&format!("compare {base} elsewhere --margin 5%"))
            .exits(2)
            .says("at the site c, and has no baseline");
    }
}

#[test]
fn older_runs_without_a_site_count_only_for_the_site_that_has_their_machine() {
    let old = |host| on_host(without_site(run_at("a", 1.0)), host);
    let sandbox = stored(&[
        ("same", old("alpha07")),
        ("other", old("beta07")),
        ("unknown", without_site(run_at("a", 1.0))),
        ("new", on_host(run_at("a", 2.0), "alpha12").on_day(2)),
    ]);
    let gate = |base: &str| sandbox.mpitrial(&format!("compare {base} new --margin 5%"));
    gate("same").exits(1).says("counts as a run of a");
    gate("other").exits(2).says("has no baseline");
    gate("unknown").exits(1);
    sandbox
        .mpitrial("history same new")
        .says("2 runs from same to new");
    sandbox
        .mpitrial("report other new --format md")
        .says("site=a is 2.0x slower than site=none");
}

#[test]
fn a_report_shows_the_site_file_and_all_included_files() {
    let site = SiteSource {
        name: "a".into(),
        file: "sites/a.toml".into(),
        text: "# the site".into(),
        included: [("mpis.toml".into(), "# its part".into())].into(),
        ..SiteSource::default()
    };
    let suite = SuiteSource {
        name: "suite.toml".into(),
        included: [("common.toml".into(), "# the shared part".into())].into(),
        site: Some(site),
        ..SuiteSource::default()
    };
    let run = run_at("a", 1.0).header(|header| header.suite = Some(suite));
    let sandbox = run.stored();
    for format in ["html", "md"] {
        sandbox
            .mpitrial(&format!("report out --format {format}"))
            .says("# the site")
            .says("# its part")
            .says("# the shared part");
    }
}

#[test]
fn a_variable_that_differs_between_the_sites_is_named() {
    let run = |site: &str, size: &str| {
        run_at(site, 1.0)
            .header(|header| drop(header.provenance.insert("var.N".into(), size.into())))
    };
    stored(&[("a", run("a", "100")), ("b", run("b", "200"))])
        .mpitrial("report a b --format md")
        .says("which a program may depend on: N");
}
