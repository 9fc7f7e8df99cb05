//! The layouts of each tool's versions and options, with made-up numbers.

use super::*;

pub const OSU_3: &str = "\
# OSU MPI Latency Test v3.1.1
# Size            Latency (us)
0                         1.50
1                         1.61
2                         1.62
4                         1.64
8                        12.68
# OSU MPI Bi-Directional Bandwidth Test v3.3
# Size     Bi-Bandwidth (MB/s)
8                        20.25
# OSU One Sided MPI_Put latency Test v3.3
# Size            Latency (us)
8                         3.75
";

pub const OSU_7: &str = "\
# OSU MPI Barrier Latency Test v7.3
# Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
             4.25              3.50              5.75        1000

# OSU MPI Broadcast Latency Test v7.3
# Datatype: MPI_CHAR.
# Size       Avg Latency(us)        Validation  P50 Tail Lat(us)
4                       2.25              Pass              2.10
8                       2.50              Fail              2.20
# Datatype: MPI_INT.
# Size       Avg Latency(us)        Validation  P50 Tail Lat(us)
4                       3.25              Pass              3.10

# OSU MPI Non-blocking Allreduce Latency Test v6.1
# Overall = Coll. Init + Compute + MPI_Test + MPI_Wait

# Size           Overall(us)       Compute(us)    Pure Comm.(us)        Overlap(%)
4                       9.50              5.25              5.00             15.00

# OSU MPI-CUDA Reduce_scatter Latency Test v6.1
# Size       Avg Latency(us)   Min Latency(us)   Max Latency(us)  Iterations
64                      7.00              6.00              8.00        1000
";

pub const IMB_3: &str = "\
#---------------------------------------------------
#    Intel (R) MPI Benchmark Suite V3.2.2, MPI-1 part
#---------------------------------------------------
# Date                  : Tue Mar  1 09:30:00 2011
# Release               : 2.6.18

#-----------------------------------------------------------------------------
# Benchmarking Sendrecv
# #processes = 4
# ( 4 additional processes waiting in MPI_Barrier)
#-----------------------------------------------------------------------------
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]   Mbytes/sec
            0         1000         1.00         2.00         1.50         0.00
      1048576           40       900.00      1000.00       950.00      2000.00

#----------------------------------------------------------------
# Benchmarking Reduce_scatter
# #processes = 8
#----------------------------------------------------------------
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
            0         1000         0.00         0.00         0.00
           64         1000         5.00         7.00         6.00
      4194304 out-of-mem.; needed X=   1.008 GB; use flag \"-mem X\"

# All processes entering MPI_Finalize
";

pub const IMB_2021: &str = "\
#    Intel(R) MPI Benchmarks 2021.7, MPI-1 part
#---------------------------------------------------
# Benchmarking Multi-PingPong
# ( 2 groups of 2 processes each running simultaneous )
# Group  0:     0    1
#---------------------------------------------------
        Group       #bytes #repetitions      t[usec]   Mbytes/sec

            0            4         1000         2.00         2.00
            1            4         1000         4.00         1.00

#---------------------------------------------------
# Benchmarking Reduce_scatter
# #processes = 2
       #bytes #repetitions  t_min[usec]  t_max[usec]  t_avg[usec]
           64         1000         5.00         7.00         6.00
#---------------------------------------------------
# Benchmarking Uniband
# #processes = 2
#---------------------------------------------------
       #bytes #repetitions   Mbytes/sec      Msg/sec
            0         1000         0.00        14000
            1         1000         0.01        12345
      4194304           10       115.00           27
";

pub const SKAMPI: &str = "\
# SKaMPI Version 5.0.4 rev. 355

# Started at Fri Jun  1 08:00:00 2012

# begin result \"Pingpong_Send_Recv\"
count= 1        4      50.0       0.4        8      49.0      50.0
count= 256     1024      90.0       0.4       16      89.0      90.0
# end result \"Pingpong_Send_Recv\"
# duration = 0.10 sec

# begin result \"MPI_Bcast-procs-short\"
procs= 2     1024      12.5       0.1        8       3.0      12.5
procs= 3     1024      20.5       0.1        8       3.0    ---         20.5
# end result \"MPI_Bcast-procs-short\"
";

pub const NETPIPE_3: &str = "\
       1 30.042267   0.00000025
       8 241.245677   0.00000025
 1048576 8000.000000   0.00100000
";

pub const NETPIPE_5: &str = "\
        1     0.006     0.005     0.007    1.25
     1000     4.000     3.900     4.100    2.00
  1000000    80.000    79.000    81.000  100.00
";

pub const ALL: [&str; 8] = [
    OSU_3,
    OSU_7,
    IMB_3,
    IMB_2021,
    super::nccl::NCCL,
    SKAMPI,
    NETPIPE_3,
    NETPIPE_5,
];

#[test]
fn osu_3_gives_our_kernels_and_keeps_the_others_under_its_name() {
    import(OSU_3)
        .has("kernel=pingpong ranks=2", 4, "time", 1.64e-6)
        .has("kernel=pingpong", 4, "bandwidth", 4.0 / 1.64e-6)
        .has("kernel=bibandwidth", 8, "bandwidth", 20.25e6)
        .has("kernel=osu/one-sided-mpi-put-latency", 8, "time", 3.75e-6);
}

#[test]
fn osu_7_columns_are_read_by_their_heading() {
    let osu = import_with(OSU_7, "--ranks 16 --label site=old --date 2024-02-03");
    osu.has("kernel=barrier ranks=16 label.site=old", 0, "time", 5.75e-6)
        .has("kernel=bcast axis.datatype=MPI_CHAR", 4, "time", 2.25e-6)
        .has("kernel=bcast axis.datatype=MPI_INT", 4, "time_p50", 3.1e-6)
        .has(
            "kernel=osu/non-blocking-allreduce-latency",
            4,
            "time",
            9.5e-6,
        )
        .has(
            "kernel=osu/non-blocking-allreduce-latency",
            4,
            "overlap",
            0.15,
        )
        .has(
            "kernel=reduce-scatter params.size_is=total",
            64,
            "time",
            8e-6,
        )
        .says("note: bcast: unlike in mpitrial's own runs, time is the mean over ranks");
    assert_eq!(
        osu.points("kernel=bcast", 8, "time"),
        [(Status::Failed, vec![])]
    );
    assert_eq!(osu.run.header.provenance["import.device"], "CUDA");
    assert_eq!(osu.run.header.started, "2024-02-03T00:00:00Z");
}

#[test]
fn the_megabyte_of_imb_3_is_binary_and_a_time_of_zero_is_no_time() {
    let imb = import(IMB_3);
    imb.has(
        "kernel=imb/sendrecv ranks=4",
        1 << 20,
        "bandwidth",
        2000.0 * 1048576.0,
    )
    .has(
        "kernel=reduce-scatter params.size_is=total",
        64,
        "time",
        7e-6,
    );
    assert_eq!(
        imb.points("kernel=reduce-scatter", 0, "time"),
        [(Status::Skipped, vec![])]
    );
    assert_eq!(
        imb.points("kernel=reduce-scatter", 4 << 20, "time"),
        [(Status::Failed, vec![])]
    );
    assert_eq!(imb.run.header.started, "2011-03-01T09:30:00Z");
}

#[test]
fn imb_2021_gives_each_group_a_cell_and_takes_the_more_exact_column() {
    import(IMB_2021)
        .has(
            "kernel=imb/multi-pingpong ranks=4 params.group=1",
            4,
            "time",
            4e-6,
        )
        .has("params.size_is=per-peer", 64, "time", 7e-6)
        .has("kernel=bandwidth", 1, "bandwidth", 12345.0)
        .has("kernel=bandwidth", 4 << 20, "bandwidth", 115e6);
}

#[test]
fn without_a_banner_the_numbers_tell_imbs_megabyte() {
    for (printed, bandwidth) in [("1000.00", 1048.576e6), ("1048.58", 1048.58e6)] {
        let table =
            "# Benchmarking Unidir_put\n#bytes #repetitions t[usec] Mbytes/sec\n1048576 40 1000.00";
        import(format!("{table} {printed}\n")).has("", 1 << 20, "bandwidth", bandwidth);
    }
}

#[test]
fn skampi_round_trips_are_halved_unless_the_user_says_otherwise() {
    import(SKAMPI)
        .has("kernel=pingpong", 1024, "time", 45e-6)
        .has("kernel=bcast ranks=3", 1024, "time", 20.5e-6);
    let one_way = import_with(SKAMPI, "--skampi-pingpong one-way");
    one_way.has("kernel=pingpong", 1024, "time", 90e-6).has(
        "kernel=bcast ranks=3",
        1024,
        "time",
        20.5e-6,
    );
    assert_eq!(one_way.run.header.cells[0].sizes, [4, 1024]);
}

#[test]
fn each_netpipe_has_its_own_units() {
    import(NETPIPE_3)
        .has("", 8, "time", 0.253e-6)
        .has("", 1 << 20, "bandwidth", 1048.576e6);
    import(NETPIPE_5)
        .has("ranks=2", 1, "time", 1.25e-6)
        .has("", 1_000_000, "bandwidth", 10e9);
    import_with("1000 8.000 7.900 8.100 2.00\n", "--netpipe-mode ping-pong")
        .has("ranks=4", 1000, "time", 2e-6)
        .has("", 1000, "bandwidth", 1e9);
    refused("1 0.500000 0.00010000\n2 1.500000 0.00020000\n")
        .says("log:1: size, rate and time do not agree");
}

#[test]
fn netpipes_file_is_a_pingpong_or_a_stream_only_if_the_user_says_so() {
    for (file, size, time) in [(NETPIPE_3, 8, 0.253e-6), (NETPIPE_5, 1, 1.25e-6)] {
        import(file)
            .has("kernel=netpipe/unknown-mode", size, "time", time)
            .says("--netpipe-mode");
        import_with(file, "--netpipe-mode ping-pong").has("kernel=pingpong", size, "time", time);
        import_with(file, "--netpipe-mode stream").has("kernel=netpipe/stream", size, "time", time);
    }
}

#[test]
fn numbers_that_mean_different_things_never_share_a_cell() {
    let mean = "# OSU MPI Barrier Latency Test v7.3\n# Avg Latency(us)\n4.00\n";
    let mixed = import_with(
        [NETPIPE_3, OSU_3, OSU_7, mean, SKAMPI].concat(),
        "--netpipe-mode ping-pong",
    );
    mixed
        .has("kernel=pingpong axis.tool=osu", 4, "time", 1.64e-6)
        .has("kernel=pingpong axis.tool=skampi", 4, "time", 25e-6)
        .has("kernel=pingpong axis.tool=netpipe", 8, "time", 0.253e-6)
        .has("kernel=barrier axis.tool=osu", 0, "time", 5.75e-6)
        .has("kernel=barrier axis.tool=osu-2", 0, "time", 4e-6)
        .says("axis.tool keeps them apart");
}

#[test]
fn a_rounded_time_does_not_turn_netpipes_megabits_decimal() {
    // 4 bytes in 105.1 ns are 290.367 times 2^20 bit/s. The time that is printed would fit 10^6 bit/s.
    let times = import("       4 290.367061   0.00000011\n").values("", 4, "time");
    assert!((times[0] / 105.1e-9 - 1.0).abs() < 0.001, "{times:?}");
}

#[test]
fn osu_names_where_its_buffers_are_as_its_arguments_do() {
    let table = |comment: &str, time: &str| {
        format!("# OSU MPI-CUDA Latency Test v7.2\n# {comment}\n# Size Latency (us)\n8 {time}\n")
    };
    let tables = [
        table(
            "Send Buffer on DEVICE (D) and Receive Buffer on DEVICE (D)",
            "3.10",
        ),
        table(
            "Send Buffer on HOST (H) and Receive Buffer on MANAGED (MD)",
            "4.10",
        ),
        table(
            "Rank 0 Memory on DEVICE (D) and Rank 1 Memory on HOST (H)",
            "5.10",
        ),
    ];
    import(tables.concat())
        .has("axis.buffers=D-D", 8, "time", 3.1e-6)
        .has("axis.buffers=H-MD", 8, "time", 4.1e-6)
        .has("axis.buffers=D-H", 8, "time", 5.1e-6);
}

#[test]
fn a_datatype_under_osus_heading_is_that_of_the_rows_below_it() {
    let title = "# OSU MPI Latency Test v7.2\n# Size Latency (us)\n";
    import(format!("{title}# Datatype: MPI_INT.\n4 1.10\n8 1.20\n# Datatype: MPI_FLOAT.\n4 2.10\n{title}# Datatype: MPI_CHAR.\n4 3.10\n"))
        .has("axis.datatype=MPI_INT", 8, "time", 1.2e-6)
        .has("axis.datatype=MPI_FLOAT", 4, "time", 2.1e-6)
        .has("axis.datatype=MPI_CHAR", 4, "time", 3.1e-6);
}

#[test]
fn imbs_report_of_a_wrong_buffer_fails_the_row_that_it_is_about() {
    // The benchmark, the size in the message, the rows before it, and the size that failed.
    for (name, buffer, rows_before, failed) in [
        ("PingPong", 8, 1, 8),
        ("PingPong", 8, 2, 8),
        ("Allgather", 32, 1, 8),
        ("Allgather", 64, 3, 16),
        ("PingPong", 32, 3, 32),
    ] {
        let mut lines = [4, 8, 16]
            .map(|size| format!("{size:13}   1000   0.30   25.00   0.00\n"))
            .to_vec();
        let message = format!("Error {name},size = {buffer},sample #0");
        lines.insert(
            rows_before,
            format!(
                "1: {message}\nProcess 1: Got invalid buffer:\nBuffer entry: 0.100000\npos: 0\n"
            ),
        );
        let ranks = if name == "PingPong" { 2 } else { 4 };
        let heading = "#bytes #repetitions t[usec] Mbytes/sec defects";
        let imported = import(format!(
            "# Benchmarking {name}\n# #processes = {ranks}\n{heading}\n{}",
            lines.concat()
        ));
        assert_eq!(
            imported.failures(),
            [(failed, &*format!("IMB's check found wrong data: {message}"))]
        );
        imported.has("", 4, "time", 0.3e-6);
    }
}

#[test]
fn the_full_statistics_that_osu_7_3_does_not_head_are_read() {
    let gather = "# OSU MPI Gather Latency Test v7.3\n# Size       Avg Latency(us)\n";
    let rows =
        "1      4.20      1.10      9.30      1000\n2      4.40      1.20      9.70       100\n";
    import(format!("{gather}{rows}"))
        .has("", 2, "time", 9.7e-6)
        .has("", 2, "time_avg", 4.4e-6)
        .has("", 2, "time_min", 1.2e-6);
    import("# OSU MPI Barrier Latency Test v7.3\n# Avg Latency(us)\n  4.20  1.10  9.30  1000\n")
        .has("", 0, "time", 9.3e-6);
    import(gather.replace("(us)", "(us)  Validation") + "1  4.20  1.10  9.30  1000  Pass\n")
        .has("", 1, "time", 9.3e-6);
    // Three more numbers that are no least, greatest and count.
    refused(format!("{gather}1  4.20  5.10  9.30  1000\n"))
        .says("log:3: the row runs into other text");
    refused(format!("{gather}{rows}4      4.50\n")).says("log:5: the row is cut off");
}

#[test]
fn percentiles_that_osu_heads_and_never_prints_are_left_out() {
    let heading = "# OSU MPI Multi Latency Test v7.4\n# Size  Avg Latency(us)  P50 Tail Lat(us)  P99 Tail Lat(us)\n";
    let imported = import(format!("{heading}1  2.31\n2  2.37\n"));
    assert_eq!(
        imported
            .has("", 2, "time", 2.37e-6)
            .values("", 2, "time_p50"),
        [0.0; 0]
    );
    refused(format!(
        "{heading}1  2.31  2.30  2.90\n2  2.37\n4  2.41  2.40  2.95\n"
    ))
    .says("log:4: the row is cut off");
    refused(format!("{heading}1  2.31\n2  2.37  2.30  2.90\n"))
        .says("log:4: the row runs into other text");
}

#[test]
fn the_validation_words_of_osus_atomic_tests_are_read() {
    let heading = "# OSU MPI_Get_accumulate latency Test v7.4\n# Size  Latency (us)  Validation\n";
    let imported = import(format!(
        "{heading}1  3.10  passed\n2  3.20  failed\n4  3.30  skipped\n"
    ));
    imported
        .has("", 1, "time", 3.1e-6)
        .has("", 4, "time", 3.3e-6);
    assert_eq!(
        imported.failures(),
        [(2, "OSU's validation found wrong data")]
    );
    assert_eq!(
        imported.run.launches[0].sizes[2].note.as_deref(),
        Some("OSU's validation did not check this size")
    );
}

#[test]
fn an_osu_heading_without_a_hash_is_read_if_its_columns_are_known() {
    let title = "# OSU MPI Non-blocking Barrier Latency Test v5.7\nSize of the job (nodes)\n";
    let table = "    Overall(us)   Compute(us)  Pure Comm.(us)  Overlap(%)\n   14.50    10.25    9.75    56.41\n";
    import(format!("{title}{table}"))
        .has("", 0, "time", 14.5e-6)
        .has("", 0, "overlap", 0.5641);
}

#[test]
fn two_imb_jobs_that_print_at_once_are_refused_but_a_size_may_be_asked_for_twice() {
    let heading = "# Benchmarking Bcast\n# #processes = 1\n#bytes #repetitions t_min[usec] t_max[usec] t_avg[usec]\n";
    let rows =
        "8 1000 1.00 1.00 1.00\n8 1000 3.00 3.00 3.00\n# All processes entering MPI_Finalize\n";
    refused(format!("{heading}{heading}{rows}")).says("log:4: the rows of several jobs are mixed");
    import(format!("{heading}{rows}")).has("", 8, "time", 2e-6);
    assert_eq!(
        import(format!("{heading}{rows}{heading}{rows}"))
            .run
            .launches
            .len(),
        2
    );
}
