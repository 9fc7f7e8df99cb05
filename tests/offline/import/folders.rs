//! Trees of logs: which files are read, what their paths say, and that no launch counts twice.

use serde_json::json;

use super::*;

/// A table whose times are from `micros` up, with enough digits to tell it from any other launch's.
fn table(name: &str, micros: f64) -> String {
    let rows = (3..8).map(|power| {
        format!(
            "{:<10}{:>20.2}\n",
            1 << power,
            micros * f64::from(power) / 3.0
        )
    });
    format!(
        "# OSU MPI {name}Latency Test v7.3\n# Size Avg Latency(us)\n{}",
        String::from_iter(rows)
    )
}

/// Six launches in each folder. `west` takes twice as long as `east`.
fn tree() -> Sandbox {
    let sandbox = Sandbox::new();
    for (cloud, micros) in [("east", 100.0), ("west", 200.0)] {
        for (nodes, launch) in [2, 16]
            .into_iter()
            .flat_map(|nodes| (1..=6).map(move |launch| (nodes, launch)))
        {
            let log = table(
                "Allreduce ",
                micros * f64::from(nodes) + 1.01 * f64::from(launch),
            );
            sandbox.write(&format!("logs/{cloud}/size{nodes}/osu-{launch}.out"), log);
        }
    }
    sandbox
}

#[test]
fn one_command_turns_a_tree_into_a_comparison() {
    let sandbox = tree();
    sandbox.write("logs/README", "Measured in March");
    let imported = imported(
        &sandbox,
        "logs --label-from '{cloud}/size{nodes}/*' --label year=2024",
    );
    imported.says("does not match: logs/README");
    assert_eq!(
        imported.values("label.cloud=west label.nodes=16 label.year=2024", 8, "time")[5],
        3206.06e-6
    );
    let said = imported.outcome.stdout.replace('\n', " ");
    assert!(said.contains("west is 2.0x slower than"), "{said}");
    assert!(sandbox.read("out/report.html").contains("west"));
    let rows = sandbox
        .mpitrial("compare out --margin 5% --format json")
        .exits(1)
        .rows();
    assert_eq!(
        select(
            &rows,
            json!({"label.cloud": "west", "label.nodes": "2", "verdict": "regressed"})
        )
        .len(),
        5
    );
    // In the order of their numbers, so that the smallest is the baseline.
    assert_eq!(imported.run.header.cells[0].keys["label.nodes"], "2".into());
}

#[test]
fn ranks_in_a_path_are_those_of_tables_that_state_none() {
    let sandbox = tree();
    let imported = imported(&sandbox, "logs/east --label-from '{cloud}/size{ranks}/*'");
    assert_eq!(imported.values("ranks=16", 8, "time").len(), 6);
    assert_eq!(imported.run.header.labels["cloud"], "east");
    let rows = sandbox
        .mpitrial("compare out --axis ranks --baseline 2 --format json")
        .exits(0)
        .rows();
    assert_eq!(
        select(&rows, json!({"ranks": 16, "verdict": "regressed"})).len(),
        5
    );
}

#[test]
fn a_pattern_that_fits_no_file_or_a_named_one_is_an_error() {
    let sandbox = tree();
    for (args, message) in [
        (
            "logs --label-from '{cloud}/np{ranks}/*'",
            "does not match logs/east/size2/osu-1.out",
        ),
        (
            "logs/east/size2/osu-1.out --label-from '{n}.log'",
            "does not match logs/east/size2/osu-1.out",
        ),
        (
            "logs --label-from '{cloud}/*/*' --label cloud=x",
            "by both --label and --label-from",
        ),
        ("logs --label-from '*/*'", "names no label"),
    ] {
        sandbox
            .mpitrial(&format!("import {args} --out out"))
            .exits(2)
            .says(message);
        assert!(!sandbox.path("out").exists());
    }
}

#[test]
fn other_files_in_a_folder_are_named_and_passed_over_but_a_damaged_log_is_not() {
    let (sandbox, log) = (Sandbox::new(), table("", 10.01));
    std::fs::create_dir(sandbox.path("logs")).unwrap();
    sandbox
        .mpitrial("import logs --out out")
        .exits(2)
        .says("no files to import in logs");
    sandbox.write("logs/job.sh", "mpiexec osu_latency\n");
    sandbox
        .mpitrial("import logs --out out")
        .exits(2)
        .says("none of the files has a row");
    sandbox.write("logs/deep/er/1.out", &log);
    sandbox.write(
        "logs/empty.out",
        "# OSU MPI Latency Test v7.3\n# Size Latency (us)\n",
    );
    sandbox.write("logs/.trash/2.out", table("", 20.02));
    std::os::unix::fs::symlink("..", sandbox.path("logs/deep/up")).unwrap();
    std::os::unix::fs::symlink("gone", sandbox.path("logs/latest")).unwrap();
    sandbox.mpitrial("import logs --out logs/earlier").exits(0);
    imported(&sandbox, "logs")
        .has("kernel=pingpong", 8, "time", 10.01e-6)
        .says("no benchmark's rows: logs/job.sh\n")
        .says("logs/empty.out:1: this table of pingpong has no rows");
    sandbox.write("logs/cut.out", &log[..log.len() - 2]);
    sandbox
        .mpitrial("import logs --out other")
        .exits(2)
        .says("logs/cut.out:7: the row is cut off");
}

#[test]
fn a_launch_counts_once_by_whatever_path_or_copy_it_comes() {
    let sandbox = Sandbox::new();
    let (first, second) = (table("", 123.45), table("", 124.56));
    sandbox.write("logs/1.out", &first);
    sandbox.write("logs/2.out", &second);
    sandbox.write(
        "logs/all.txt",
        format!("{first}{second}{}", table("", 125.67)),
    );
    sandbox.write("logs/mailed.txt", first.replace('\n', "\r\n"));
    std::os::unix::fs::symlink("1.out", sandbox.path("logs/latest")).unwrap();
    let imported = imported(&sandbox, "logs ./logs/2.out");
    assert_eq!(
        imported.values("", 8, "time"),
        [123.45e-6, 124.56e-6, 125.67e-6]
    );
    imported
        .says("logs/mailed.txt (as in logs/1.out)")
        .says("another path too: logs/latest, ./logs/2.out");
}

#[test]
fn short_tables_that_agree_are_repeats_but_a_whole_copied_export_is_not() {
    let sandbox = Sandbox::new();
    for launch in 1..=3 {
        sandbox.write(
            &format!("logs/{launch}"),
            "# OSU MPI Latency Test v7.3\n# Size Latency (us)\n8 0.15\n",
        );
    }
    assert_eq!(
        imported(&sandbox, "logs")
            .says("count as repeats")
            .values("", 8, "time"),
        [0.15e-6; 3]
    );

    let rows = (1..=6).map(|round| format!("pingpong,8,time,s,{round},1.23{round}e-6\n"));
    let export = format!(
        "kernel,size,metric,unit,round,value\n{}",
        String::from_iter(rows)
    );
    ["csv/a.csv", "csv/b.csv"]
        .iter()
        .for_each(|name| _ = sandbox.write(name, &export));
    assert_eq!(imported(&sandbox, "csv").values("", 8, "time").len(), 6);
}

#[test]
fn the_same_logs_give_the_same_id_and_others_another() {
    let sandbox = Sandbox::new();
    for (name, micros) in [("a", 123.45), ("b", 124.56), ("copy-of-a", 123.45)] {
        sandbox.write(name, table("Allreduce ", micros));
    }
    let id = |args: &str| imported(&sandbox, args).run.header.id;
    assert_eq!(
        id("a b"),
        id("b copy-of-a --label mpi=new --date 2020-01-01 --ranks 4")
    );
    assert_ne!(id("a b"), id("a"));
    // Two nights may well print the same one number.
    for night in ["monday", "tuesday"] {
        sandbox.write(
            night,
            "# OSU MPI Latency Test v7.3\n# Size Latency (us)\n8 0.15\n",
        );
    }
    assert!(id("monday") == id("./monday") && id("monday") != id("tuesday"));
}

#[test]
fn folders_that_no_label_tells_apart_are_not_pooled_in_silence() {
    let sandbox = tree();
    imported(&sandbox, "logs").says("no label tells logs/east/size16 from logs/east/size2");
    imported(&sandbox, "logs --label-from 'size{nodes}/*'")
        .says("no label tells logs/west from logs/east");
    assert_eq!(
        imported(&sandbox, "logs --label-from '*/size{nodes}/*'")
            .outcome
            .stderr
            .matches("warning")
            .count(),
        0
    );
}
