//! How live gates on unchanged code end, on this machine.

use std::fs;

use itertools::Itertools;
use mpitrial::analysis::stats::mean;
use mpitrial::analysis::{Dataset, Judgement, Overrides, compare_runs, judge};
use mpitrial::model::Exit;
use mpitrial::store::Run;

use crate::sides::{Side, at_most, print_figure, race};
use crate::workbench::{MPIS, Workbench};

const RUNS: usize = 20;
const ROUNDS: u32 = 10;

/// One side of 20 sizes.
fn suite(mpi: &str) -> String {
    format!(
        "[matrix]\nkernel = 'pingpong'\nmpi = '{mpi}'\ntransport = 'shm'\naffinity = 'core'\nsizes = '1..512KiB *2'\n"
    )
}

/// Runs a gate between two sides that differ in nothing.
fn gated_run(workbench: &Workbench, mpi: &str) -> Run {
    let gate = "axis.side = ['a', 'b']\n[axis.side.a]\n[axis.side.b]\n\
                [compare]\naxis = 'axis.side'\nbaseline = 'a'\nmargin = '5%'";
    fs::write(workbench.path("suite.toml"), suite(mpi) + gate).unwrap();
    workbench.shell(&format!(
        "rm -rf out; {} run suite.toml --out out || true",
        Workbench::program()
    ));
    Run::open(&workbench.path("out")).unwrap()
}

fn recommended_margin(workbench: &Workbench, mpi: &str) -> f64 {
    fs::write(workbench.path("suite.toml"), suite(mpi)).unwrap();
    workbench.shell("rm -rf out");
    let rows = workbench
        .mpitrial("self-check suite.toml --out out --format json")
        .text();
    let rows: serde_json::Value = serde_json::from_str(&rows).unwrap();
    rows[0]["recommended_margin_between_runs"].as_f64().unwrap()
}

/// The first rounds of a gated run's first side, as a run of their own.
fn as_plain_run(gated: &Run) -> Run {
    let mut run = gated.clone();
    run.launches
        .retain(|launch| launch.cell == 0 && launch.round <= ROUNDS);
    run.header.cells.truncate(1);
    run.header.cells[0].max_rounds = None;
    run.header.compare.clear();
    run
}

/// Holds each run against every so many consecutive other ones.
fn gates_between(runs: &[Run], baselines: usize, margin: f64) -> Vec<Exit> {
    let asked = Overrides {
        margin: Some(margin),
        ..Overrides::default()
    };
    let mut exits = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let new = Dataset::of(run);
        let mut others = runs.iter().map(Dataset::of).collect_vec();
        others.remove(index);
        for baselines in others.windows(baselines) {
            exits
                .push(Judgement::of(&new, &compare_runs(baselines, &new, &asked), &[], false).exit);
        }
    }
    exits
}

fn print_exits(what: &str, exits: &[Exit]) {
    let percent = |wanted| {
        100.0 * exits.iter().filter(|exit| **exit == wanted).count() as f64 / exits.len() as f64
    };
    print_figure(
        &format!("{what}: exit 0"),
        Some(90.0..=100.0),
        "%",
        percent(Exit::Ok),
    );
    print_figure(
        &format!("{what}: exit 1"),
        at_most(2.0),
        "%",
        percent(Exit::GateFailed),
    );
}

pub fn measure(workbench: &Workbench) {
    let margins = MPIS.map(|(mpi, _)| recommended_margin(workbench, mpi));
    let sides = MPIS.map(|(mpi, _)| Box::new(move || gated_run(workbench, mpi)) as Side<Run>);
    for (index, runs) in race(RUNS, &sides).iter().enumerate() {
        let name = MPIS[index].1;
        let exits = runs.iter().map(|run| judge(run, false).exit).collect_vec();
        print_exits(&format!("{} unchanged runs, {name}", runs.len()), &exits);
        let rounds = runs
            .iter()
            .map(|run| run.launches.len() as f64 / 2.0)
            .collect_vec();
        print_figure("their mean rounds", None, "", mean(&rounds).unwrap());

        print_figure(
            "the margin that `self-check` recommends against baselines",
            None,
            "%",
            100.0 * margins[index],
        );
        let plain = runs.iter().map(as_plain_run).collect_vec();
        for baselines in [1, 3] {
            let exits = gates_between(&plain, baselines, margins[index]);
            print_exits(
                &format!("unchanged against {baselines} stored at that margin, {name}"),
                &exits,
            );
        }
    }
}
