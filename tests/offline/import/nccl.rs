//! nccl-tests, in layouts written after its source, with made-up numbers.

use super::*;

pub const NCCL: &str = "\
# nccl-tests version 2.17.0 nccl-headers=22703 nccl-library=22703
# Collective test starting: all_reduce_perf
# nThread 1 nGpus 1 minBytes 8 maxBytes 8589934592 step: 2(factor) warmup iters: 5 iters: 20 agg iters: 1 validation: 1 graph: 0
#
# Using devices
#  Rank  0 Group  0 Pid   4711 on     7f3a9c device  0 [0000:04:00] A GPU
#  Rank  1 Group  0 Pid   4712 on     7f3a9c device  1 [0000:05:00] A GPU
#  Rank  2 Group  0 Pid    815 on      node2 device  0 [0000:04:00] A GPU
#  Rank  3 Group  0 Pid    816 on      node2 device  1 [0000:05:00] A GPU
#
#                                                              out-of-place                       in-place
#       size         count      type   redop    root     time   algbw   busbw #wrong     time   algbw   busbw #wrong
#        (B)    (elements)                               (us)  (GB/s)  (GB/s)            (us)  (GB/s)  (GB/s)
           8             2     float     sum      -1    31.25    0.00    0.00      0    30.75    0.00    0.00      0
     1048576        262144     float     sum      -1    104.9   10.00   15.00      0    100.0   10.49   15.73      0
  8589934592    2147483648     float     sum      -1  1.7e+07    0.50    0.75      0   858993   10.00   15.00      0
# Out of bounds values : 0 OK
# Avg bus bandwidth    : 7.74667
";

const HEADING: &str =
    "# size count type redop root time algbw busbw #wrong time algbw busbw #wrong\n";

#[test]
fn both_halves_of_a_row_are_read_with_the_ranks_and_the_collective() {
    let imported = import(NCCL);
    imported
        .has("kernel=nccl/allreduce ranks=4", 8, "time", 31.25e-6)
        .has("", 8, "time_in_place", 30.75e-6)
        .has("", 8, "bandwidth", 8.0 / 31.25e-6)
        .has("", 1 << 20, "bandwidth_bus", 15e9)
        .has("", 1 << 20, "bandwidth_bus_in_place", 15.73e9)
        .has("", 8 << 30, "time", 17.0);
    assert_eq!(imported.values("", 8, "bandwidth_bus"), [0.0; 0]);
}

#[test]
fn an_output_that_does_not_name_its_collective_is_known_by_its_columns_or_its_file() {
    for (file, row, checks, kernel) in [
        ("log", "256 float sum -1", ["0", "0"], "allreduce"),
        ("log", "256 float sum -1", ["0", "N/A"], "sendrecv"),
        ("log", "64 float sum -1", ["0", "0"], "reduce-scatter"),
        ("log", "512 bfloat16 max 0", ["0", "0"], "reduce"),
        ("log", "1024 int8 none 0", ["0", "0"], "bcast"),
        ("log", "64 float none -1", ["0", "0"], "allgather"),
        ("log", "64 float -1", ["0", "N/A"], "alltoall"),
        (
            "AlltoAll_perf.out",
            "64 float none -1",
            ["N/A", "N/A"],
            "alltoall",
        ),
        ("scatter-3.log", "64 float none 0", ["0", "0"], "scatter"),
        ("log", "64 float none 0", ["0", "0"], "gather-or-scatter"),
    ] {
        let sandbox = Sandbox::new();
        let [first, second] = checks;
        sandbox.write(
            file,
            format!("{HEADING}1024 {row} 10.24 0.10 0.10 {first} 10.20 0.10 0.10 {second}\n"),
        );
        let imported = imported(&sandbox, file);
        imported.has(&format!("kernel=nccl/{kernel}"), 1024, "time", 10.24e-6);
        assert_eq!(
            imported
                .outcome
                .stderr
                .contains("may be of gather or scatter"),
            kernel.contains("-or-")
        );
    }
}

#[test]
fn datatypes_are_cells_and_further_cycles_are_samples_of_the_same_launch() {
    let row =
        |start: &str, time: &str| format!("{start} sum -1 {time} 0.00 0.00 0 9.00 0.00 0.00 0\n");
    let rows = [
        row("0 0 float", "0.20"),
        row("8 2 float", "10.00"),
        row("8 2 float", "12.00"),
        row("8 4 half", "20.00"),
    ];
    let imported = import(format!("{HEADING}{}", rows.concat()));
    imported.has("axis.datatype=float", 8, "time", 11e-6).has(
        "axis.datatype=half",
        8,
        "time",
        20e-6,
    );
    assert_eq!(imported.rows(), 2);
}

#[test]
fn wrong_elements_fail_their_row_and_an_old_versions_verdict_fails_all() {
    let failed =
        |log: String| Vec::from_iter(import(log).failures().iter().map(|failure| failure.0));
    let verdict = |log: &str| log.replace("0 OK", "2 FAILED");
    assert_eq!(
        failed(verdict(&NCCL.replace("15.73      0", "15.73 1.04858e+06"))),
        [1 << 20]
    );

    let old = "# size count type redop time algbw busbw error time algbw busbw error\n\
               8 2 float sum 31.25 0.00 0.00 2e-07 30.75 0.00 0.00 1e-07\n# Out of bounds values : 0 OK\n";
    import(old).has("kernel=nccl/allreduce", 8, "time", 31.25e-6);
    assert_eq!(failed(verdict(old)), [8]);
}

#[test]
fn times_of_single_iterations_and_time_stamps_are_passed_over() {
    let half = "time algbw busbw #wrong i_min i_max i_p99 i_cv%";
    let row = "8 2 float sum -1 31.25 0.00 0.00 0 1.00 2.00 3.00 4.00 30.75 0.00 0.00 0 1.00 2.00 3.00 4.00";
    import(format!(
        "# size count type redop root {half} {half} timestamp\n{row} 2026-01-02 03:04:05\n"
    ))
    .has("", 8, "time", 31.25e-6)
    .has("", 8, "time_in_place", 30.75e-6);
}

#[test]
fn a_row_that_nccls_messages_break_into_is_put_together_again() {
    let message = |host: &str| format!("{host}:4711:4720 [0] NCCL INFO Connected all rings\n");
    let (ours, other) = (message("7f3a9c"), message("node9"));
    let broken = NCCL
        .replace("-1    31.25", &format!("-1{ours}{other}    31.25"))
        .replace("0    100.0", &format!("0{other}    100.0"))
        .replace("15.73      0\n", &format!("15.73      0{ours}\n"));
    assert!(damage::outputs(broken) == damage::outputs(NCCL));
    let crashed = format!("{}{ours}", &NCCL[..NCCL.find("    104.9").unwrap()]);
    refused(crashed).says("log:15: the row is cut off");
}

#[test]
fn jobs_that_print_into_one_file_at_once_are_refused() {
    let start =
        "# nThread 1 nGpus 1 minBytes 8 maxBytes 16\n#  Rank  0 Group  0 Pid 7 on n1 device 0\n";
    let end = "# Out of bounds values : 0 OK\n";
    let row = |size: u32, time: &str| {
        format!(
            "{size} {} float sum -1 {time} 0.00 0.00 0 9.00 0.00 0.00 0\n",
            size / 4
        )
    };
    let (fast, slow) = (
        [row(8, "10.00"), row(16, "11.00")],
        [row(8, "30.00"), row(16, "31.00")],
    );
    for lines in [
        &[
            start, start, HEADING, HEADING, &fast[0], &slow[0], &fast[1], &slow[1],
        ][..],
        &[
            start, HEADING, start, HEADING, &fast[0], &slow[0], &fast[1], &slow[1], end, end,
        ],
        &[
            start, HEADING, &fast[0], start, HEADING, &slow[0], &fast[1], end, &slow[1],
        ],
    ] {
        refused(lines.concat()).says("the rows of several jobs are mixed");
    }
    let mixed = [start, start, HEADING, HEADING, &fast[0], &slow[0], end, end].concat();
    let one_by_one = [start, HEADING, &fast[0], end, start, HEADING, &slow[0], end].concat();
    assert_eq!(
        import_with(mixed + &one_by_one, "--skip-damaged").values("", 8, "time"),
        [10e-6, 30e-6]
    );
}

/// As rccl-tests prints it when one of the two measurements is turned off.
fn one_place(place: &str, row: &str) -> String {
    format!("#       {place}\n# size count type redop root time algbw busbw #wrong\n{row}\n")
}

#[test]
fn a_table_that_is_only_in_place_adds_only_to_the_metrics_in_place() {
    let in_place = one_place(
        "in-place",
        "1048576 262144 float sum -1 50.00 20.97 31.46 0",
    );
    let both = format!(
        "# out-of-place   in-place\n{HEADING}1048576 262144 float sum -1 80.00 13.11 19.66 0 40.00 26.21 39.32 0\n"
    );
    let imported = import([in_place.as_str(), &both, &in_place].concat());
    imported
        .has("", 1 << 20, "time", 80e-6)
        .has("", 1 << 20, "bandwidth", 13.1072e9);
    imported.has("", 1 << 20, "bandwidth_bus", 19.66e9);
    assert_eq!(
        imported.values("", 1 << 20, "time_in_place"),
        [50e-6, 40e-6, 50e-6]
    );
    assert_eq!(
        imported.values("", 1 << 20, "bandwidth_bus_in_place"),
        [31.46e9, 39.32e9, 31.46e9]
    );
    assert_eq!(
        imported.run.header.kernels["nccl/allreduce"].metrics[0].name,
        "time"
    );
}

#[test]
fn a_table_that_is_only_out_of_place_does_not_show_that_its_collective_works_in_place() {
    import(one_place(
        "out-of-place",
        "1024 64 float none -1 10.24 0.10 0.10 0",
    ))
    .has("kernel=nccl/allgather-or-alltoall", 1024, "time", 10.24e-6);
}
