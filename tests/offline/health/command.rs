//! What the command prints, and what the others make of its run.

use mpitrial::base::machine::HostInfo;
use mpitrial::model::{Check, Fault, Launch, Standing, Traffic};
use mpitrial::store::Store;
use serde_json::json;

use super::*;

fn stored(cluster: Cluster) -> Sandbox {
    let sandbox = Sandbox::new();
    cluster.plan(&sandbox.path("out"));
    cluster.drive(&sandbox.path("out")).1.unwrap();
    sandbox
}

/// Stores a run of healthy hosts in the folder `out`, after a change to each launch.
fn stored_with(cluster: Cluster, change: impl Fn(&mut Launch)) -> Sandbox {
    let mut run = cluster.run();
    for launch in &mut run.launches {
        launch.has_attachments = false;
        change(launch);
    }
    let sandbox = Sandbox::new();
    let mut store = Store::create(&sandbox.path("out"), &run.header).unwrap();
    store.append(&run.launches).unwrap();
    sandbox
}

/// Asserts that the verdicts in each format, and each report, hold the text.
fn assert_every_output_says(sandbox: &Sandbox, text: &str) {
    for format in ["text", "md", "json", "exclude"] {
        let verdicts = sandbox.mpitrial(&format!("health --resume out --format {format}"));
        verdicts.exits(0).says(text);
    }
    for format in ["html", "md"] {
        let report = sandbox.mpitrial(&format!("report out --format {format}"));
        report.exits(0).says("Before you rely on it").says(text);
    }
}

#[test]
fn every_output_names_an_unchecked_setting() {
    let sandbox = stored_with(Cluster::of(4), |launch| {
        launch.evidence.push(Check {
            label: "transport".into(),
            standing: Standing::Unchecked,
            detail: "no counter rose".into(),
        });
    });
    assert_every_output_says(&sandbox, "cells: no counter rose.");
}

#[test]
fn every_output_says_that_the_library_fell_back_on_tcp() {
    let describe = |_, info: &mut HostInfo| info.rdma_devices = vec!["mlx5_0".into()];
    let cluster = Cluster {
        describe: &describe,
        ..Cluster::of(4)
    };
    let sandbox = stored_with(cluster, |launch| {
        launch.observed.as_mut().unwrap().traffic = vec![Traffic {
            between_hosts: true,
            sent: 1000,
            tcp: Some([("eth0".to_owned(), 1010)].into()),
            ..Traffic::default()
        }];
    });
    assert_every_output_says(&sandbox, "The library chose TCP over eth0 between hosts");
}

#[test]
fn every_output_has_the_same_verdicts() {
    let describe = |host: usize, info: &mut HostInfo| {
        let card = if host == 2 {
            "<b>100 Gb/sec"
        } else {
            "200 Gb/sec"
        };
        let memory = if host == 9 {
            48 << 30
        } else {
            (64_usize << 30) + 4096 * host
        };
        info.facts.extend([
            ("nic.mlx5_0".into(), card.into()),
            ("memory".into(), memory.to_string()),
        ]);
    };
    let speed = slow_in("bandwidth", 0.5, |from, to| {
        from == 2 || (from, to) == (7, 4)
    });
    let fault = |hosts: &[usize], _: &[_]| hosts.contains(&10).then_some(Fault::Timeout);
    let sandbox = stored(Cluster {
        describe: &describe,
        speed: &speed,
        fault: &fault,
        ..Cluster::of(12)
    });
    let told = |format: &str| {
        sandbox
            .mpitrial(&format!("health --resume out --format {format}"))
            .exits(1)
    };

    assert_eq!(told("exclude").stdout, "n2,n10\n");
    let rows = told("json").rows();
    assert_eq!(
        (
            rows.len(),
            select(&rows, json!({"verdict": "healthy", "cause": null})).len()
        ),
        (13, 10)
    );
    let host = only(
        &rows,
        json!({"host": "n2", "verdict": "slow", "metric": "bandwidth", "direction": "send"}),
    );
    let ratio = host["value"].as_f64().unwrap() / host["reference"].as_f64().unwrap();
    assert!(
        (0.45..0.55).contains(&ratio) && host["retests"].as_u64() >= Some(3),
        "{host}"
    );
    assert_eq!(
        host["differs"],
        "nic.mlx5_0 is <b>100 Gb/sec, not 200 Gb/sec"
    );
    only(
        &rows,
        json!({"host": "n9", "verdict": "healthy", "differs": "memory is 48.0 GiB, not 64.0 GiB"}),
    );
    assert_eq!(select(&rows, json!({"differs": null})).len(), 11);
    only(
        &rows,
        json!({"host": "n10", "verdict": "unreachable", "send_bandwidth": null}),
    );
    only(
        &rows,
        json!({"kind": "link", "host": "n4,n7", "from": "n7", "to": "n4", "verdict": "slow"}),
    );
    assert_eq!(sandbox.export("health"), rows);
    sandbox.mpitrial("baseline out --out small").exits(0);
    assert_eq!(
        sandbox
            .mpitrial("export small --level health --format json")
            .rows(),
        rows
    );

    for outcome in [
        told("text"),
        told("md"),
        sandbox.mpitrial("report out --format text").exits(0),
    ] {
        outcome
            .says("n2 is slow: send bandwidth")
            .says("the link n4,n7 is slow: bandwidth from n7 to n4");
    }
    let page = sandbox.mpitrial("report out").exits(0).stdout;
    assert!(
        page.find("n10 is unreachable").unwrap() < page.find("<svg").unwrap()
            && !page.contains("<b>100")
    );
    let markdown = sandbox.mpitrial("report out --format md").exits(0).stdout;
    assert!(!page.contains("Hodges-Lehmann") && !markdown.contains("Hodges-Lehmann"));
    only(
        &sandbox.mpitrial("runs out --format json").rows(),
        json!({"state": "complete", "exit_code": 1}),
    );
    sandbox
        .mpitrial("health --resume out --rounds 3")
        .exits(2)
        .says("chooses its own launches");
}
