//! The part `gates`: how often a gate passes or fails on this machine when nothing has changed.
//!
//! It measures gates between two sides of one run, and gates against stored runs.

use itertools::Itertools;
use mpitrial::analysis::stats::mean;
use mpitrial::analysis::{Dataset, Judgement, Overrides, compare_runs};
use mpitrial::model::Exit;
use mpitrial::modes::stored::judge;
use mpitrial::store::Run;

use crate::sides::{Side, at_most, print_figure, race};
use crate::workbench::{MPIS, Workbench};

/// The number of gated runs under each MPI.
const RUNS: usize = 20;
/// The number of rounds that a run without a gate has.
const PLAIN_ROUNDS: u32 = 10;

/// The lines that add two equal sides to a suite, and a gate between them.
const GATE: &str = "axis.side = ['a', 'b']\n\
                    [axis.side.a]\n\
                    [axis.side.b]\n\
                    [compare]\n\
                    axis = 'axis.side'\n\
                    baseline = 'a'\n\
                    margin = '5%'";

/// The part `gates`.
pub fn measure(workbench: &Workbench) {
    let margins = MPIS.map(|(mpi, _)| recommended_margin(workbench, mpi));
    let sides = MPIS.map(|(mpi, _)| Box::new(move || gated_run(workbench, mpi)) as Side<Run>);
    let runs = race(RUNS, sides);
    for (index, (_, mpi_name)) in MPIS.into_iter().enumerate() {
        print_gates_within_runs(&runs[index], mpi_name);
        print_gates_between_runs(&runs[index], mpi_name, margins[index]);
    }
}

/// Prints how the runs' own gates ended, and how many rounds they needed.
fn print_gates_within_runs(runs: &[Run], mpi_name: &str) {
    let exits = runs.iter().map(|run| judge(run, false).exit).collect_vec();
    print_exits(
        &format!("{} unchanged runs, {mpi_name}", runs.len()),
        &exits,
    );

    // A round has one launch for each of the two sides.
    let rounds = runs
        .iter()
        .map(|run| run.launches.len() as f64 / 2.0)
        .collect_vec();
    print_figure("their mean rounds", None, "", mean(&rounds).unwrap());
}

/// Prints how gates end that take one or three of the other runs as baselines.
fn print_gates_between_runs(runs: &[Run], mpi_name: &str, margin: f64) {
    let what = "the margin that `self-check` recommends against baselines";
    print_figure(what, None, "%", 100.0 * margin);

    let plain_runs = runs.iter().map(as_plain_run).collect_vec();
    for baseline_count in [1, 3] {
        let exits = exits_between_runs(&plain_runs, baseline_count, margin);
        let what = format!("unchanged against {baseline_count} stored at that margin, {mpi_name}");
        print_exits(&what, &exits);
    }
}

/// Prints the shares of the gates that passed and that failed.
fn print_exits(what: &str, exits: &[Exit]) {
    let passed = percent_of(exits, Exit::Ok);
    let failed = percent_of(exits, Exit::GateFailed);
    print_figure(&format!("{what}: exit 0"), Some(90.0..=100.0), "%", passed);
    print_figure(&format!("{what}: exit 1"), at_most(2.0), "%", failed);
}

fn percent_of(exits: &[Exit], wanted: Exit) -> f64 {
    let count = exits.iter().filter(|exit| **exit == wanted).count();
    100.0 * count as f64 / exits.len() as f64
}

/// A suite of one cell with 20 sizes.
fn plain_suite(mpi: &str) -> String {
    format!(
        "[matrix]\n\
         kernel = 'pingpong'\n\
         mpi = '{mpi}'\n\
         transport = 'shm'\n\
         affinity = 'core'\n\
         sizes = '1..512KiB *2'\n"
    )
}

/// Runs a gate between two sides that differ in nothing.
fn gated_run(workbench: &Workbench, mpi: &str) -> Run {
    let suite = plain_suite(mpi) + GATE;
    workbench.write("suite.toml", &suite);
    let program = Workbench::program();
    workbench.shell(&format!(
        "rm -rf out; {program} run suite.toml --out out || true"
    ));
    Run::open(&workbench.path("out")).unwrap()
}

/// Runs `self-check`, and returns the margin that it recommends for gates against stored runs.
fn recommended_margin(workbench: &Workbench, mpi: &str) -> f64 {
    workbench.write("suite.toml", &plain_suite(mpi));
    workbench.shell("rm -rf out");
    let output = workbench
        .mpitrial("self-check suite.toml --out out --format json")
        .output();
    let rows: serde_json::Value = serde_json::from_str(&output).unwrap();
    rows[0]["recommended_margin_between_runs"].as_f64().unwrap()
}

/// The first rounds of a gated run's first side, as a run of their own.
fn as_plain_run(gated: &Run) -> Run {
    let mut run = gated.clone();
    run.launches
        .retain(|launch| launch.cell == 0 && launch.round <= PLAIN_ROUNDS);
    run.header.cells.truncate(1);
    run.header.cells[0].max_rounds = None;
    run.header.compare.clear();
    run
}

/// Compares each run with every window of `baseline_count` consecutive other runs, and returns how the gates end.
fn exits_between_runs(runs: &[Run], baseline_count: usize, margin: f64) -> Vec<Exit> {
    let overrides = Overrides {
        margin: Some(margin),
        ..Overrides::default()
    };
    let mut exits = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        let new = Dataset::of(run);
        let mut others = runs.iter().map(Dataset::of).collect_vec();
        others.remove(index);
        for baselines in others.windows(baseline_count) {
            let comparisons = compare_runs(baselines, &new, &overrides);
            let judgement = Judgement::of(&new, &comparisons, &[], false);
            exits.push(judgement.exit);
        }
    }
    exits
}
