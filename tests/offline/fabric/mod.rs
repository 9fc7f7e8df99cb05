//! `mpitrial fabric`, on stored fabrics and on one that OpenSM routes during the test.

use std::fs;

use serde_json::json;

use crate::support::*;

#[test]
fn stored_fabrics_give_the_expected_figures() {
    let Some(folder) = shared("fabric") else {
        return;
    };
    let expected = fs::read_to_string(folder.join("expected.tsv")).unwrap();
    let mut lines = expected
        .lines()
        .map(|line| line.split('\t').collect::<Vec<_>>());
    let columns = lines.next().unwrap();
    let cases: Vec<_> = lines.collect();
    let mut files = String::new();
    for case in &cases {
        let stem = folder.join(case[0]).join(case[1]).display().to_string();
        let gzip = if fs::exists(format!("{stem}.lfts.dump")).unwrap() {
            ""
        } else {
            ".gz"
        };
        files += &format!(" '{stem}.ibnetdiscover.txt' '{stem}.lfts.dump{gzip}'");
    }
    let rows = Sandbox::new()
        .mpitrial(&format!("fabric --format json {files}"))
        .exits(0)
        .says("prediction")
        .rows();
    assert_eq!(rows.len(), cases.len());
    for (row, case) in rows.iter().zip(&cases) {
        for (column, value) in columns.iter().zip(case) {
            assert_eq!(
                row[column],
                value.parse().unwrap_or(json!(value)),
                "{column} of {case:?}"
            );
        }
    }
}

#[test]
fn the_tables_of_dump_fts_load_each_link_as_those_of_opensm_do() {
    let Some(folder) = shared("fabric/small") else {
        return;
    };
    let stem = folder.join("opensm3.3.23-lmc2").display().to_string();
    let links = |routes: &str| {
        let args =
            format!("fabric --links --format json '{stem}.ibnetdiscover.txt' '{stem}.{routes}'");
        Sandbox::new().mpitrial(&args).exits(0).rows()
    };
    let rows = links("dump_fts.txt");
    assert_eq!(rows, links("lfts.dump"));
    assert_eq!(only(&rows, json!({"from": "node001 HCA-1"}))["flows"], 31);
}

#[test]
fn files_that_do_not_go_together_are_refused() {
    let Some(folder) = shared("fabric/small") else {
        return;
    };
    let fabric = |first: &str, second: &str| {
        let [first, second] = [first, second].map(|name| folder.join(format!("opensm2008-{name}")));
        Outcome::of(
            Sandbox::new()
                .command("fabric")
                .args([first, second])
                .current_dir("/"),
        )
        .exits(2)
    };
    fabric("lmc0.ibnetdiscover.txt", "lmc2.lfts.dump").says("do not belong together");
    fabric("lmc0.lfts.dump", "lmc0.ibnetdiscover.txt").says("not a topology");
    fabric("lmc0.ibnetdiscover.txt", "lmc2.ibnetdiscover.txt").says("no forwarding tables follow");
}
