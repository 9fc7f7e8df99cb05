//! Public logs from other people's clusters, where they lie beside the checkout.

use std::fs;

use super::*;

fn sample(name: &str) -> Option<String> {
    shared(&format!("samples/{name}")).map(|path| fs::read_to_string(path).unwrap())
}

#[test]
fn eight_osu_latency_logs_give_their_values_and_a_verdict() {
    let Some(folder) = shared("samples/osu") else {
        return;
    };
    let sandbox = Sandbox::new();
    for (side, small, large) in [
        (
            "fast",
            [7.79e-6, 7.78e-6, 7.79e-6, 7.77e-6],
            [238.19e-6, 238.91e-6, 237.25e-6, 239.43e-6],
        ),
        (
            "slow",
            [13.73e-6, 10.51e-6, 13.81e-6, 12.87e-6],
            [263.85e-6, 253.40e-6, 270.00e-6, 266.69e-6],
        ),
    ] {
        let files = (1..=4).map(|run| folder.join(format!("latency_v5.8_{side}_run{run}.out")));
        let outcome =
            Outcome::of(sandbox.command(&format!("import --out {side}")).args(files)).exits(0);
        let imported = Imported {
            run: Run::open(&sandbox.path(side)).unwrap(),
            outcome,
        };
        assert_eq!(imported.values("kernel=pingpong ranks=2", 8, "time"), small);
        assert_eq!(imported.values("", 4 << 20, "time"), large);
        assert_eq!(imported.rows(), 4 * 24);
    }
    let rows = sandbox.mpitrial("compare fast slow --format json").rows();
    let ratio = only(&rows, serde_json::json!({"size": 8, "metric": "time"}))["ratio"]
        .as_f64()
        .unwrap();
    assert!((1.6..1.8).contains(&ratio), "{ratio}");
}

#[test]
fn the_other_osu_logs_give_their_values() {
    let Some(pairs) = sample("osu/latency_v4.4.1_node_pairs.out") else {
        return;
    };
    let pairs = import(pairs);
    assert_eq!((pairs.run.launches.len(), pairs.rows()), (38, 38 * 24));
    assert_eq!(pairs.values("", 8, "time")[..2], [1.15e-6, 1.22e-6]);
    refused(sample("osu/latency_v5.8_no_rows.out").unwrap())
        .says("log:2: this table of pingpong is a crashed launch");

    let bandwidth = import(sample("osu/bw_v5.6.2.out").unwrap());
    bandwidth
        .has("kernel=bandwidth", 8, "bandwidth", 60.44e6)
        .has("", 4 << 20, "bandwidth", 12164.86e6);
    let rate = import(sample("osu/mbw_mr_v7.4.txt").unwrap());
    rate.has("ranks=208 params.window=64", 8, "bandwidth", 1309.04e6)
        .has("", 8, "rate", 163630175.26);
    let mean = import(sample("osu/allreduce_v7.4_avg_only.txt").unwrap());
    mean.has("kernel=allreduce", 8, "time", 12.68e-6)
        .has("", 8192, "time", 84.44e-6)
        .says("mean over ranks");
    assert_eq!(mean.run.header.provenance["import.datatype"], "MPI_CHAR");
    let full = import(sample("osu/allreduce_v5.7.1_full.txt").unwrap());
    full.has("", 8, "time", 130.89e-6)
        .has("", 8, "time_avg", 118.95e-6)
        .has("", 8, "time_min", 101.25e-6);
    assert_eq!(full.run.launches[0].sizes[1].iterations, Some(1000));
    assert_eq!(
        [bandwidth, rate, mean, full].map(|imported| imported.rows()),
        [23, 14, 14, 2]
    );
}

#[test]
fn imb_logs_give_their_values() {
    let Some(suite) = sample("imb/mpi1_v4.1_suite.txt") else {
        return;
    };
    let suite = import(suite);
    assert_eq!((suite.run.header.cells.len(), suite.rows()), (17, 379));
    suite
        .has("kernel=pingpong ranks=2", 8, "time", 152.61e-6)
        .has("kernel=barrier", 0, "time_avg", 287.38e-6);
    assert_eq!(suite.run.header.started, "2016-07-14T12:36:02Z");

    let multi = import(sample("imb/mpi1_2019u6_multi_pingpong.txt").unwrap());
    multi
        .has("ranks=4 params.groups=2", 1024, "time_avg", 59.15e-6)
        .has("", 1024, "bandwidth", 16.68e6);
    let pingpong = import(sample("imb/mpi1_2019u5_pingpong.out").unwrap());
    pingpong
        .has("", 8, "time", 0.84e-6)
        .has("", 4 << 20, "bandwidth", 11943.91e6);
    assert_eq!((multi.rows(), pingpong.rows()), (2, 24));
}

#[test]
fn imb_rows_that_ran_out_of_time_or_memory_are_failed_points() {
    let Some(log) = sample("imb/mpi1_2018_timeout_outofmem.txt") else {
        return;
    };
    let log = import(log);
    log.has("kernel=pingpong", 0, "time", 1.19e-6);
    let gaps = log
        .run
        .launches
        .iter()
        .flat_map(|launch| &launch.sizes)
        .filter_map(|size| size.no_result.as_ref());
    let count = |cause| {
        gaps.clone()
            .filter(|gap| format!("{gap:?}").contains(cause))
            .count()
    };
    assert_eq!(
        (
            log.run.launches.len(),
            count("memory"),
            count("time limit"),
            count("")
        ),
        (81, 14, 1, 15)
    );
    assert_eq!(
        log.points("kernel=alltoall ranks=9216", 65536, "time"),
        [(Status::Failed, vec![])]
    );
}

#[test]
fn skampi_and_netpipe_logs_give_their_values() {
    let Some(demo) = sample("skampi/demo.sko") else {
        return;
    };
    let halved = import(&demo);
    halved.has("params.iterations=1", 4, "time", 3e-6).has(
        "params.iterations=512",
        4,
        "time",
        1.5e-6,
    );
    import_with(&demo, "--skampi-pingpong one-way").has("params.iterations=1", 4, "time", 6e-6);
    let netpipe = import_with(
        sample("netpipe/np_3col.out").unwrap(),
        "--netpipe-mode ping-pong",
    );
    netpipe.has("kernel=pingpong", 8, "time", 0.00002758).has(
        "",
        8,
        "bandwidth",
        2.213085 * 131072.0,
    );
    assert_eq!(netpipe.run.header.cells[0].sizes.last(), Some(&8388611));
    assert_eq!((halved.rows(), netpipe.rows()), (18, 124));
}

#[test]
#[ignore = "imports many logs"]
fn each_log_reads_the_same_however_it_was_saved() {
    let Some(folder) = shared("samples") else {
        return;
    };
    let files = ["osu", "imb", "skampi", "netpipe"]
        .into_iter()
        .flat_map(|tool| folder.join(tool).read_dir().unwrap());
    for path in files
        .map(|file| file.unwrap().path())
        .filter(|path| !path.ends_with("latency_v5.8_no_rows.out"))
    {
        damage::assert_robust(&fs::read_to_string(path).unwrap());
    }
}
