//! Runs of every shape get the right plots and tables.

use mpitrial::model::Statistic;

use super::made_up::{MadeUp, assert_has, assert_lacks, is, report};

/// The HTML and the text; no format may hold what a division by zero leaves.
fn rendered(run: MadeUp) -> (String, String) {
    let sandbox = run.stored();
    let [html, markdown, text] =
        ["html", "md", "text"].map(|format| report(&sandbox, &format!("out --format {format}")));
    for (report, wrong) in [&html, &markdown, &text]
        .into_iter()
        .flat_map(|report| ["NaN", "inf ", "inf\""].map(|wrong| (report, wrong)))
    {
        assert_lacks(report, wrong);
    }
    (html, text)
}

#[test]
fn one_cell_at_one_size_shows_each_launch_and_its_numbers() {
    let (html, text) = rendered(MadeUp::plan("", &[8]).measured(9, |_, _| 2e-7));
    assert_has(
        &text,
        "pingpong: the time is 200 ns at 8 B (95% interval 197-203 ns). Also bandwidth 40.0 MB/s",
    );
    let dots = html
        .split("class=\"launches large\" d=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    assert_eq!(dots.matches('M').count(), 9);
}

#[test]
fn size_zero_has_a_time_and_a_place_on_the_axis_but_no_drawn_bandwidth() {
    let (html, text) = rendered(
        MadeUp::plan("", &[0, 1, 16, 256, 4096, 65536])
            .measured(6, |_, size| 1e-7 + size as f64 * 1e-10),
    );
    assert_has(&text, "time is 100 ns at 0 B");
    assert_has(&html, ">0 B</text>");
    assert_eq!(html.matches("<title>0 B: ").count(), 1);
    assert_has(
        &text,
        "100 ns (98.3-102) 0 B 9.85 GB/s (9.69-10.0) 64 KiB 4 KiB",
    );
    assert_has(
        &rendered(MadeUp::plan("", &[0]).measured(6, |_, _| 1e-7)).1,
        "time is 100 ns at 0 B",
    );
}

#[test]
fn a_run_in_which_all_cells_failed_shows_why_and_how_to_repeat_it() {
    let mut run = MadeUp::plan("transport=shm,tcp", &[8]).compared("transport", "shm");
    run.header.cells[1].command = Some("mpiexec -n 2 worker".into());
    let (html, text) = rendered(run.failed(0, "it timed out", "").failed(
        1,
        "it crashed",
        "Segmentation fault",
    ));
    assert_has(&text, "Not every cell ran as it should. - 2 cells failed");
    assert_has(
        &text,
        "failed: it timed out. - pingpong, shm failed: it crashed. - pingpong, tcp",
    );
    assert_has(&html, "<pre>Segmentation fault</pre>");
    assert_has(&html, "mpiexec -n 2 worker");
    assert_lacks(&html, "<svg");
}

#[test]
fn skipped_cells_and_runs_without_launches_or_cells_say_so() {
    let mut run = MadeUp::transports("", 6);
    run.launches.retain(|launch| launch.cell == 0);
    run.header.cells[1].skip = Some("there is no network".into());
    let (_, text) = rendered(run);
    assert_has(&text, "skipped: there is no network. - pingpong, tcp");
    assert_has(&text, "pingpong, shm: the time is 200 ns at 8 B");
    assert_has(
        &rendered(MadeUp::plan("", &[8])).1,
        "the run ended before its first launch",
    );
    let mut empty = MadeUp::plan("", &[8]);
    empty.header.cells.clear();
    assert_has(&rendered(empty).1, "no cell could run");
}

#[test]
fn five_axes_become_small_multiples_and_the_one_that_matters_comes_first() {
    let (html, text) = rendered(MadeUp::transports(
        "mpi=openmpi,mpich affinity=core,none scheduler=other,batch wait=spin,yield",
        8,
    ));
    assert_eq!(html.matches("<h3>").count(), 16);
    assert_eq!(html.matches("<select>").count(), 5);
    assert!(
        html.split("<svg")
            .all(|plot| plot.matches("class=\"line\"").count() <= 2)
    );
    assert_has(&text, "Of all 112 points: 112 slower.");
    assert_has(&text, "worst value): - pingpong, time: transport, ");
    assert_has(&text, "time: wait, 0%: no clear effect");
}

#[test]
fn forty_values_of_an_axis_share_their_tables_but_never_one_plot() {
    let values: Vec<String> = (0..40).map(|value| format!("v{value}")).collect();
    let (html, _) = rendered(
        MadeUp::plan(&format!("axis.x={}", values.join(",")), &[8, 64]).measured(1, |_, _| 1e-6),
    );
    let lines: Vec<usize> = html
        .split("<svg")
        .map(|plot| plot.matches("class=\"line\"").count())
        .collect();
    assert_eq!((lines.iter().max(), lines.iter().sum()), (Some(&6), 2 * 40));
    assert_eq!(
        html.matches("<summary>time: one launch</summary>").count(),
        1
    );
    let run = MadeUp::plan(&format!("axis.x={} mpi=old,new", values.join(",")), &[8])
        .compared("mpi", "old");
    assert_eq!(
        rendered(run.measured(1, |_, _| 1e-6))
            .0
            .matches("<summary>one launch</summary>")
            .count(),
        1
    );
}

#[test]
fn ranks_run_across_a_table_of_means_and_their_deviations() {
    let time = |cell: &_, _| {
        if is(cell, "scheduler", "rr") && is(cell, "ranks", "6") {
            600.0
        } else {
            250.0
        }
    };
    let mut run = MadeUp::plan("scheduler=other,rr ranks=4,5,6", &[0])
        .compared("scheduler", "other")
        .measured(10, time);
    run.header
        .cells
        .iter_mut()
        .for_each(|cell| cell.statistic = Statistic::Mean);
    let (html, text) = rendered(run);
    assert_has(&html, ">ranks</text>");
    assert_has(&html, " open><summary>time: mean (mean absolute deviation)");
    assert_has(
        &text,
        "5 250 s (2.50) 250 s (2.50) 6 250 s (2.50) 600 s (6.00)",
    );
}

#[test]
fn a_line_across_threads_is_compared_with_its_own_start() {
    let mut run = MadeUp::plan("threads=1,2 thread_level=single,multiple", &[0]);
    // The cells: one thread with its default level, one that asks for `multiple`, and two that need it.
    run.header.cells.remove(2);
    for cell in [0, 2] {
        run.header.cells[cell]
            .defaulted_keys
            .insert("thread_level".into());
    }
    let time = |cell: &_, _| {
        if is(cell, "thread_level", "single") {
            1e-6
        } else {
            3e-6
        }
    };
    run = run.compared("threads", "1").measured(8, time);
    let (_, text) = rendered(run);
    assert_has(&text, "threads=2 is 3.0x slower than threads=1");
    assert_has(&text, "2 3.00 µs (2.95-3.05) 3.0x slower");
    assert_lacks(&text, "no clear difference");
}

#[test]
fn a_matrix_of_120_hosts_names_the_slow_one() {
    let (html, text) = rendered(MadeUp::cluster());
    let values = html
        .split("data-values=\"")
        .nth(1)
        .unwrap()
        .split('"')
        .next()
        .unwrap();
    assert_eq!(values.split_whitespace().count(), 120 * 119);
    assert_has(&html, "worst: node77, ");
    assert_has(&html, "119 pairs</title>");
    assert_has(&text, "-- node77 100 MB/s 100 MB/s 100 MB/s");
    assert!(html.len() < 500_000, "{} bytes", html.len());
}

#[test]
fn each_rank_has_its_share_its_timeline_and_its_place() {
    let mut run = MadeUp::plan("", &[8])
        .measured(3, |_, _| 1e-3)
        .observed("box");
    run.launches[2].sizes[0].series[0].by_thread = vec![Some(1e-3), Some(7e-4)];
    let (html, _) = rendered(run);
    assert_has(&html, "<td>rank 1</td><td class=\"n\">700 µs</td>");
    for tip in [
        "rank 1: 58% waiting for a CPU",
        "rank 0 on CPU 1, 0-100 ms",
        "rank 0 ran on CPU 0-1",
    ] {
        assert_has(&html, &format!("<title>{tip}</title>"));
    }
    assert_has(&html, "both on box");
    assert_has(&html, "<b>Ranks shared a core while another was free.</b>");
}

#[test]
fn a_cell_never_shows_the_numbers_of_another_cells_finding() {
    let (html, _) = rendered(
        MadeUp::plan("mpi=one,other", &[8])
            .measured(3, |_, _| 1e-3)
            .observed("box"),
    );
    let (first, second) = html.split_once("id=\"cell-1\"").unwrap();
    assert_has(first, "another was free. Ranks 0");
    assert_has(second, "another was free; most of all in pingpong, one.");
}

#[test]
fn lost_attachments_cost_only_their_plots() {
    let sandbox = MadeUp::cluster().stored();
    std::fs::remove_dir_all(sandbox.path("out/side")).unwrap();
    let text = report(&sandbox, "out --format text");
    assert_has(
        &text,
        "Some plots are missing: cannot read out/side/cell0-round1.json",
    );
    assert_has(&text, "time is 2.60 ms");
}

#[test]
fn a_large_run_keeps_what_got_worse_and_says_how_to_get_the_rest() {
    let values: Vec<String> = (0..110).map(|value| format!("v{value}")).collect();
    let time = |cell: &_, _| {
        if is(cell, "axis.x", "v109") && is(cell, "mpi", "new") {
            2e-6
        } else {
            1e-6
        }
    };
    let run = MadeUp::plan(
        &format!("axis.x={} mpi=old,new", values.join(",")),
        &[8, 64],
    )
    .compared("mpi", "old");
    let sandbox = run.measured(8, time).stored();
    let html = report(&sandbox, "out");
    assert_has(&html, "200 points are left out");
    assert_has(&html, "20 cells are left out");
    assert_has(&html, "<h3>x=v109</h3>");
    assert_lacks(&html, "<h3>x=v100<");

    let picked = report(&sandbox, "out --where axis.x=v100,v101");
    assert_eq!(picked.matches("<h3>").count(), 2);
    assert_has(&picked, "x=v109:</b> new is 2.0x slower than old");
    let full = report(&sandbox, "out --full --format text");
    assert_has(&full, "x=v100; time");
    assert_lacks(&full, "left out");
}
