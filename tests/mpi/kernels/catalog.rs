//! `plugins/catalog.json` lets a suite be planned before any kit is built, so it must not drift.

use std::path::Path;

use super::*;

#[test]
fn the_catalog_is_what_the_bundled_plugins_say_of_themselves() {
    let sandbox = Sandbox::new();
    let prepared = sandbox.mpitrial("prepare --mpi mpich").exits(0).stdout;
    let kit = Path::new(prepared.trim().split_once(": ").unwrap().1);
    let mut list = sandbox.command("kernels --mpi mpich --format json");
    list.args(
        ["p2p", "collective", "threads", "compute"].map(|name| kit.join(format!("lib{name}.so"))),
    );
    let described = Outcome::of(&mut list)
        .exits(0)
        .stdout
        .replace("    \"family\": \"mpich\",\n", "");

    let path = checkout().join("plugins/catalog.json");
    if std::env::var_os("UPDATE_CATALOG").is_some() {
        std::fs::write(&path, &described).unwrap();
    }
    assert!(
        described == std::fs::read_to_string(path).unwrap(),
        "run this test with UPDATE_CATALOG=1"
    );
}

#[test]
fn every_kernel_is_listed_and_documented_with_its_parameters_and_metrics_without_an_mpi() {
    let sandbox = Sandbox::new();
    let listed = |args| Outcome::of(sandbox.command(args).env("PATH", "")).exits(0);
    let (text, plugins) = (
        listed("kernels").stdout,
        listed("kernels --format json").rows(),
    );
    let docs = std::fs::read_to_string(checkout().join("docs/kernels.md")).unwrap();
    let kernels: Vec<&Json> = plugins
        .iter()
        .flat_map(|plugin| plugin["kernels"].as_array().unwrap())
        .collect();
    assert_eq!(kernels.len(), 41);
    for kernel in kernels {
        let [params, metrics] = ["params", "metrics"].map(|part| kernel[part].as_array().unwrap());
        for name in params
            .iter()
            .chain(metrics)
            .chain([kernel])
            .map(|item| item["name"].as_str().unwrap())
        {
            assert!(
                text.contains(name) && docs.contains(&format!("`{name}")),
                "{name}"
            );
        }
        assert!(
            metrics
                .iter()
                .all(|metric| text.contains(metric["definition"].as_str().unwrap()))
        );
    }
    assert!(
        !listed("kernels spin")
            .says("params.work = 10.0 ms")
            .stdout
            .contains("task-farm")
    );
    sandbox
        .mpitrial("kernels pingpnog")
        .exits(2)
        .says("did you mean \"pingpong\"?");
}

#[test]
#[ignore = "makes many launches"]
fn the_bundled_kernels_keep_the_contract() {
    Sandbox::new()
        .mpitrial("kernels --check --mpi mpich")
        .exits(0)
        .says("41 kernels passed, 0 failed");
}

/// `released/` is a run of the first release, from before these kernels had layouts and further metrics.
#[test]
fn a_kernel_that_gained_parameters_and_metrics_compares_with_its_baseline_at_their_defaults() {
    let baseline = checkout().join("tests/mpi/kernels/released");
    let header: Json =
        serde_json::from_slice(&std::fs::read(baseline.join("run.json")).unwrap()).unwrap();
    let sandbox = Sandbox::with_suite(header["suite"]["text"].as_str().unwrap());
    sandbox
        .run("--set params.layout=contiguous,strided")
        .exits(0);
    let rows = sandbox
        .mpitrial(&format!("compare {baseline:?} out --format json"))
        .exits(0)
        .rows();
    let compared = rows
        .iter()
        .filter(|row| row["metric"] == "time" && row["ratio"].is_number());
    let mut compared =
        Vec::from_iter(compared.map(|row| (row["kernel"].as_str(), row["params.layout"].as_str())));
    compared.sort();
    assert_eq!(
        compared,
        [
            (Some("barrier"), None),
            (Some("pingpong"), Some("contiguous"))
        ]
    );
    // That release started `bcast` with a barrier.
    let said = sandbox
        .mpitrial(&format!("compare {baseline:?} out"))
        .says("params.start=barrier")
        .stdout;
    assert!(!said.contains("definitions"));
}
