//! Cells on some of the hosts, and limits on the worst pair or host.

use super::*;

#[test]
#[ignore = "makes many launches"]
fn each_cell_runs_on_the_hosts_that_it_names() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster.suite("[[matrix]]\nkernel = 'barrier'\nhosts = 'each'\nranks = 1\n[[matrix]]\nkernel = 'pingpong'\nhosts = 'pairs'\n");
    cluster.run("--set launch.hosts=n1,n2,n3").exits(0);
    assert_eq!(
        cluster.layouts(),
        ["n1", "n2", "n3", "n1 n2", "n1 n3", "n2 n3"]
    );
}

#[test]
#[ignore = "makes many launches"]
fn a_slow_host_passes_a_limit_on_the_mean_and_breaks_those_on_the_worst_pair_and_host() {
    let Some(cluster) = Cluster::new() else {
        return;
    };
    cluster.shape("n3", "40mbit");
    let limit = |worst: &str| format!("[[limit]]\nmetric = 'bandwidth'\nmin = '8MB/s'\n{worst}\n");
    cluster.suite(&format!(
        "[matrix]\nkernel = 'all-pairs'\nwait = 'yield'\nranks_per_host = 1\nsizes = '256KiB'\nparams.window = 1\n\
         measure.min_samples = 1\nmeasure.max_samples = 1\n{}",
        ["", "worst = 'pair'", "worst = 'host'"].map(limit).concat()
    ));
    cluster
        .run("--set launch.hosts=n1,n2,n3 --rounds 6")
        .exits(1)
        .says("(worst: n3)");
    // A baseline has neither the pairs nor the threads' values.
    cluster
        .sandbox
        .mpitrial("baseline out --out small")
        .exits(0);
    let rows = cluster
        .sandbox
        .mpitrial("compare small --format json")
        .exits(1)
        .rows();
    assert!(
        rows[0]["verdict"] != "regressed" && rows[0]["worst"].is_null(),
        "{rows:#?}"
    );
    for row in &rows[1..] {
        assert!(
            row["verdict"] == "regressed" && row["worst"].as_str().unwrap().contains("n3"),
            "{row}"
        );
    }
    assert_eq!(rows.len(), 3);
}
