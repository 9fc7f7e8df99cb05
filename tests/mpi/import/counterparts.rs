//! Imported tests beside our own runs of the kernels that do the same.

use serde_json::json;

use crate::kernels::{BRIEFLY, number};
use crate::support::*;

const OSU: &str = "
# OSU MPI_Put Latency Test v7.5
# Window creation: MPI_Win_allocate
# Synchronization: MPI_Win_flush
# Size          Latency (us)
8                       2.00
# OSU MPI_Put Latency Test v7.5
# Window creation: MPI_Win_allocate
# Synchronization: MPI_Win_lock/unlock
# Size          Latency (us)
8                       9.00
# OSU MPI_Put Bandwidth Test v7.5
# Window creation: MPI_Win_allocate
# Synchronization: MPI_Win_flush
# Size      Bandwidth (MB/s)
8                      16.00
# OSU MPI Non-blocking Allreduce Latency Test v7.5
# Size           Overall(us)       Compute(us)    Pure Comm.(us)        Overlap(%)
8                      16.00              9.00              8.00             12.50
# OSU MPI Gatherv Latency Test v7.5
# Size       Avg Latency(us)
8                       3.00
# OSU MPI Init Test v7.5
nprocs: 2, min: 20 ms, max: 40 ms, avg: 30 ms
";

const IMB: &str = "
# Benchmarking Exchange
# #processes = 2
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec
            8         1000         3.00         4.00         3.50         8.00
# Benchmarking Stencil2D (2 x 2)
# #processes = 4
       #bytes #repetitions      t[usec]   Mbytes/sec      Msg/sec
            8         1000         1.00        25.60      3200000
# Benchmarking Unidir_put
# #processes = 2
#    MODE: NON-AGGREGATE
       #bytes #repetitions      t[usec]   Mbytes/sec
            8          100         5.00         1.60
# Benchmarking Unidir_put
# #processes = 2
#    MODE: AGGREGATE
       #bytes #repetitions      t[usec]   Mbytes/sec
            8         1000         0.50        16.00
";

#[test]
fn imported_tests_compare_with_the_cell_of_ours_that_does_the_same() {
    let sandbox = Sandbox::with_suite(&format!(
        "[defaults]
        mpi = 'mpich'
        ranks = 2
        sizes = 8
        measure.work = 1000000
        [[matrix]]
        kernel = ['put', 'iallreduce', 'gatherv', 'startup', 'halo']
        params = {{ window = [1, 64], window_kind = ['allocate', 'allocate-unaligned', 'create'], start = 'barrier', dimensions = 1 }}
        [[matrix]]
        kernel = 'halo'
        ranks = 4
        params.dimensions = 2
        {BRIEFLY}"
    ));
    sandbox.run("").exits(0);
    let compared = |name: &str, log: &str| {
        sandbox.write("log", log);
        sandbox
            .mpitrial(&format!("import log --out {name} --ranks 2"))
            .exits(0);
        let rows = sandbox
            .mpitrial(&format!(
                "compare {name} out --format json --metric time,bandwidth,pure,time_avg"
            ))
            .rows();
        Vec::from_iter(rows.into_iter().filter(|row| row["ratio"].is_number()))
    };
    let (osu, imb) = (compared("osu", OSU), compared("imb", IMB));
    for (rows, like, value) in [
        (
            &osu,
            json!({"kernel": "put", "params.window": 1, "metric": "time"}),
            2e-6,
        ),
        (
            &osu,
            json!({"kernel": "put", "params.window": 64, "metric": "time"}),
            0.5e-6,
        ),
        (
            &osu,
            json!({"kernel": "put", "params.window": 64, "metric": "bandwidth"}),
            16e6,
        ),
        (
            &osu,
            json!({"kernel": "iallreduce", "metric": "pure"}),
            8e-6,
        ),
        (
            &osu,
            json!({"kernel": "gatherv", "metric": "time_avg"}),
            3e-6,
        ),
        (&osu, json!({"kernel": "startup", "metric": "time"}), 0.04),
        (&imb, json!({"kernel": "put", "metric": "time"}), 5e-6),
        (
            &imb,
            json!({"kernel": "halo", "ranks": 2, "metric": "bandwidth"}),
            8e6,
        ),
        (
            &imb,
            json!({"kernel": "halo", "ranks": 4, "metric": "time"}),
            5e-6,
        ),
        (
            &imb,
            json!({"kernel": "halo", "ranks": 4, "metric": "time_avg"}),
            4e-6,
        ),
    ] {
        let row = only(rows, like);
        assert!(
            (number(row, "baseline") / value - 1.0).abs() < 1e-6,
            "{row}"
        );
    }
    for row in select(&osu, json!({"kernel": "put"})) {
        assert_eq!(row["params.window_kind"], "allocate-unaligned");
    }
    assert!(
        sandbox
            .mpitrial("export osu")
            .exits(0)
            .stdout
            .contains("osu/mpi-put-latency")
    );
}
