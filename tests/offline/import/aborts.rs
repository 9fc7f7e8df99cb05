//! Tables whose job died: with a message that says so, or in silence.

use mpitrial::model::{Fault, Launch};
use mpitrial::store::import::parse;

use super::layouts::{IMB_3, NETPIPE_3, SKAMPI};
use super::nccl::NCCL;
use super::*;

const ABORT: &str =
    "Abort(9) on node 3 (rank 3 in comm 0): Fatal error in internal_Wait: Other MPI error\n";

const IMB: &str = "\
# Benchmarking PingPong
# #processes = 2
       #bytes #repetitions      t[usec]   Mbytes/sec
            8         1000         1.25         6.40
           16         1000         1.60        10.00

# All processes entering MPI_Finalize
";

const NETPIPE_CONSOLE: &str = "\
Now starting the main loop
  0:       8 bytes   1000 times -->     61.04 Mbps in       1.00 usec
  1:      16 bytes   1000 times -->     61.04 Mbps in       2.00 usec
";

/// A launch of `osu_latency` with numbers of its own, for the first so many of the sizes 8, 16 and 32.
fn osu(launch: usize, rows: usize) -> String {
    let mut text =
        "# OSU MPI Latency Test v7.4\n# Datatype: MPI_INT.\n# Size       Avg Latency(us)\n"
            .to_owned();
    for row in 0..rows {
        text += &format!(
            "{:<10}{:>18}\n",
            8 << row,
            format!("{}2.{launch}7", row + 1)
        );
    }
    text
}

fn before<'a>(log: &'a str, text: &str) -> &'a str {
    &log[..log.find(text).unwrap()]
}

#[track_caller]
fn launches(log: &str) -> Vec<Launch> {
    let outputs = parse(log, None).unwrap_or_else(|error| panic!("{error} in\n{log}"));
    outputs
        .into_iter()
        .map(|output| output.launch.unwrap())
        .collect()
}

/// Whether each launch of a log has crashed.
#[track_caller]
fn crashes(log: &str) -> Vec<bool> {
    launches(log)
        .iter()
        .map(|launch| launch.fault == Some(Fault::Crash))
        .collect()
}

#[test]
fn a_launch_that_aborts_fails_the_gate_and_is_left_out_of_the_numbers() {
    let sandbox = Sandbox::new();
    sandbox.write(
        "whole.log",
        (0..6).map(|launch| osu(launch, 3)).collect::<String>(),
    );
    let tables = [
        osu(5, 3),
        osu(4, 3),
        osu(3, 2) + ABORT,
        osu(2, 3),
        osu(1, 3),
        osu(0, 3),
    ];
    sandbox.write("aborted.log", tables.concat());
    sandbox.mpitrial("import whole.log --out old").exits(0);

    let new = imported(&sandbox, "aborted.log");
    new.says("aborted.log:13: this table of pingpong is a crashed launch");
    assert!(
        new.outcome.stdout.contains("crashed launches")
            && !new.outcome.stderr.contains("its repeats")
    );
    assert_eq!(
        new.points("", 8, "time")[0].1,
        [12.57e-6, 12.47e-6, 12.27e-6, 12.17e-6, 12.07e-6]
    );
    sandbox
        .mpitrial("compare old out --margin 5%")
        .exits(3)
        .says("Abort(9) on node 3");
}

#[test]
fn every_tools_table_is_a_crashed_launch_wherever_its_job_dies() {
    let whole_osu = osu(1, 3);
    let skampi = before(SKAMPI, "# duration");
    // A whole log, and the texts before which it dies: between rows, inside a row, and before the first row.
    for (log, places) in [
        (
            whole_osu.as_str(),
            &["32 ", "2.17\n32", "8   ", "# Datatype"][..],
        ),
        (
            IMB,
            &["           16", "1.60", "            8", "       #bytes"],
        ),
        (
            NCCL,
            &[
                "     1048576",
                "104.9",
                "           8             2",
                "# Using",
            ],
        ),
        (skampi, &["count= 256", "90.0", "count= 1 "]),
        (NETPIPE_3, &[" 1048576", "000   0.001"]),
        (NETPIPE_CONSOLE, &["  1:", "61.04 Mbps in       2", "  0:"]),
    ] {
        for place in places {
            // Open MPI puts a rule before its message, which spoils a row that was cut off.
            for message in [
                ABORT,
                "----------\nMPI_ABORT was invoked on rank 1 in communicator MPI_COMM_WORLD\n",
            ] {
                let text = format!("{log}{}{message}{log}", before(log, place));
                assert_eq!(crashes(&text), [false, true, false], "{text}");
            }
        }
    }
}

#[test]
fn each_launchers_way_of_reporting_a_death_is_known() {
    for message in [
        "[n7:4711] *** Process received signal ***",
        "[n7:00000] *** An error occurred in MPI_Send",
        "mpirun noticed that process rank 1 with PID 0 on node n7 exited on signal 9 (Killed).",
        "prterun noticed that process rank 1 with PID 4711 on node n7 exited on\nsignal 9 (Killed).",
        "prterun detected that one or more processes exited with non-zero status,",
        "ORTE has lost communication with a remote daemon.",
        "Assertion failed in file ch4_recv.c at line 7: done",
        "=   BAD TERMINATION OF ONE OF YOUR APPLICATION PROCESSES",
        "[n7:4711:0:4711] Caught signal 11 (Segmentation fault)\n 0 0x000000000004a5c0 ucs_handle_error()",
        "[n7:mpi_rank_0][error_sighandler] Caught error: Bus error (signal 7)",
        "MPICH ERROR [Rank 3] [job id 17.0] - Abort(874): Fatal error in PMPI_Wait",
        "srun: error: n7: tasks 0-3: Exited with exit code 1",
        "srun: error: n7: task 2: Out Of Memory",
        "slurmstepd: error: *** JOB 17 ON n7 CANCELLED AT 2025-01-02T03:04:05 DUE TO TIME LIMIT ***",
        "n7.example: rank 12 died from signal 6",
        "n7.example: rank 12 exited with code 1",
        "Application 1234 exit signals: Killed",
        "flux-job: task(s) exited with exit code 135",
        "=>> PBS: job killed: walltime 610 exceeded limit 600",
        "TERM_RUNLIMIT: job killed after reaching LSF run time limit.",
        "n7: Test NCCL failure common.cu:401 'unhandled system error'",
        "job.sh: line 4:  4711 Killed                  mpiexec ./osu_latency",
        "Aborted (core dumped)",
        "Segmentation fault",
        "forrtl: severe (174): SIGSEGV, segmentation fault occurred",
        "Program received signal SIGSEGV: Segmentation fault - invalid memory reference.",
        "double free or corruption (out)",
        "[1,1]<stderr>:osu_latency: osu.c:7: main: Assertion `size' failed.",
    ] {
        assert_eq!(
            crashes(&format!("{}{message}\n{}", osu(1, 2), osu(2, 3))),
            [true, false],
            "{message}"
        );
    }
}

#[test]
fn errors_that_a_job_survives_are_no_crash() {
    for message in [
        "srun: error: ioctl(TIOCGWINSZ): Inappropriate ioctl for device",
        "[1700000000.1] [n7:4711 :0] ib_md.c:1 UCX  ERROR ibv_reg_mr failed: Cannot allocate memory",
        "n7.example: rank 0 exited with code 0",
        "export OMPI_MCA_opal_abort_print_stack=1",
        "Terminated at Thu Jan  2 03:04:05 2025",
        "+ grep -c Segmentation fault",
        "Segmentation fault count: 0",
    ] {
        assert_eq!(
            crashes(&format!("{}{message}\n", osu(1, 3))),
            [false],
            "{message}"
        );
    }
}

#[test]
fn rows_that_were_buffered_until_after_the_abort_belong_to_the_crashed_launch() {
    let log = osu(1, 3).replace("32  ", &format!("{ABORT}32  "));
    assert_eq!(crashes(&log), [true]);
}

#[test]
fn only_the_table_during_which_a_job_dies_has_crashed() {
    assert_eq!(
        crashes(&format!("{}{ABORT}", before(IMB_3, "      4194304"))),
        [false, true]
    );
    // An abort excuses no damage in another table.
    refused(osu(1, 3).replace("22.17", "22,17") + &osu(2, 2) + ABORT)
        .says("log:5: \"22,17\" is not a number");
    refused(osu(2, 2) + ABORT + &osu(1, 3).replace("22.17", "22,17"))
        .says("log:11: \"22,17\" is not a number");
}

#[test]
fn an_abort_after_a_table_that_marks_its_end_is_warned_of() {
    for log in [IMB, NCCL, SKAMPI] {
        let imported = import(format!("{log}{ABORT}{ABORT}"));
        assert!(
            imported
                .run
                .launches
                .iter()
                .all(|launch| launch.fault.is_none())
        );
        imported.says(&format!(
            "log:{}: this abort is outside any table",
            log.lines().count() + 1
        ));
    }
}

#[test]
fn a_job_that_dies_before_its_first_row_counts_against_the_cell_of_its_repeats() {
    let whole_osu = osu(1, 3);
    let unnamed_nccl = &NCCL[NCCL.find("# nThread").unwrap()..];
    for (log, place) in [
        (whole_osu.as_str(), "# Datatype"),
        (unnamed_nccl, "# Using"),
        (IMB, "       #bytes"),
        (NETPIPE_CONSOLE, "  0:"),
    ] {
        let sandbox = Sandbox::new();
        sandbox.write("logs/1.out", format!("{}{ABORT}", before(log, place)));
        sandbox.write("logs/2.out", log);
        let both = imported(&sandbox, "logs");
        let cells = &both.run.header.cells;
        assert!(
            cells.len() == 1 && cells[0].keys == import(log).run.header.cells[0].keys,
            "{cells:?}"
        );
        assert_eq!(both.points("", 8, "time")[0].0, Status::Failed);
    }
}

#[test]
fn a_table_that_ends_before_its_repeats_is_warned_of_with_its_file_and_line() {
    let sandbox = Sandbox::new();
    sandbox.write("a.log", osu(1, 3) + &osu(2, 1));
    sandbox.write("b.log", osu(3, 3));
    sandbox.write("c.log", osu(4, 2));
    let imported = imported(&sandbox, "c.log a.log b.log");
    imported
        .says("a.log:7: this table ends at 8 B, before its repeats do, at 32 B")
        .says("c.log:1: this table ends");
    assert_eq!(
        imported
            .outcome
            .stderr
            .matches("before its repeats")
            .count(),
        2
    );

    import(format!("{}{IMB}", before(IMB, "           16"))).says("log:1: this table ends at 8 B");
    import(format!("{NCCL}{}", before(NCCL, "  8589934592    2")))
        .says("log:19: this table ends at 1 MiB");
    import(format!("{NETPIPE_3}{}", before(NETPIPE_3, " 1048576")))
        .says("log:4: this table ends at 8 B");
}

#[test]
fn tables_of_different_ranges_are_not_taken_for_short_repeats() {
    let large_sizes = osu(2, 0) + "1024                   52.25\n";
    assert_eq!(import(osu(1, 3) + &large_sizes).outcome.stderr, "");
}
