//! What commands make of a stored run whose launches went side by side.

use mpitrial::analysis::{Dataset, References, drop_copies};
use mpitrial::engine::execute::{Attempt, Stop};
use mpitrial::model::Limit;
use mpitrial::store::Run;

use super::cluster::{Circumstances, Cluster, number, slowed};
use super::study;
use crate::gate::made_up::{MadeUp, about, column};

/// A gate of two sides and a limit of 1.5 µs, with room for all launches of a side at once.
fn gate() -> Cluster {
    Cluster::new(20, &[study(2, 2)], 10, |header| {
        header.compare[0].margin = Some(0.05);
        header.limits.push(Limit {
            metric: "time".into(),
            max: Some(1.5e-6),
            ..Limit::default()
        });
    })
}

/// The new side takes three times as long beside others.
fn disturbed(launch: &Circumstances) -> Result<Attempt, Stop> {
    let is_disturbed = launch.on_network > 1 && number(launch.cell, "load") == 1;
    slowed(launch, if is_disturbed { 3.0 } else { 1.0 })
}

fn undisturbed(launch: &Circumstances) -> Result<Attempt, Stop> {
    slowed(launch, 1.0)
}

/// A gate that has all its launches, and was stopped at its first control.
fn stopped_gate(truth: fn(&Circumstances) -> Result<Attempt, Stop>) -> Cluster {
    let mut cluster = gate();
    let stopped = cluster.drive(|launch| match launch.on_network {
        1 => Err(Stop::OutOfTime),
        _ => truth(launch),
    });
    assert!(stopped.is_err());
    assert_eq!(cluster.run().launches.len(), 20);
    cluster
}

#[test]
fn a_gate_neither_passes_nor_fails_until_a_resume_has_launched_the_controls() {
    for truth in [disturbed, undisturbed] {
        let mut cluster = stopped_gate(truth);
        let outcome = cluster.sandbox.mpitrial("compare out").exits(4);
        outcome
            .says("never held against a control")
            .says("--resume");
        let report = cluster.sandbox.mpitrial("report out --format text");
        report.says("the run was stopped before its launches beside others");
        let run = cluster.run();
        let dataset = Dataset::of(&run);
        let left_out = References::of(&dataset, true).left_out;
        assert!(left_out[0].reason.contains("never held against a control"));

        cluster
            .sandbox
            .mpitrial("baseline out --out early")
            .exits(0);
        cluster.drive(truth).unwrap();
        cluster.sandbox.mpitrial("compare out").exits(0);
        cluster.sandbox.mpitrial("compare early").exits(4);
    }
}

#[test]
fn a_baseline_that_lacks_its_controls_gates_no_other_run() {
    let base = stopped_gate(disturbed);
    let mut new = gate();
    new.drive(undisturbed).unwrap();
    let mut run = new.run();
    run.header.id = "another".into();
    MadeUp(run).store(&base.sandbox, "new");
    let outcome = base.sandbox.mpitrial("compare out new").exits(4);
    outcome.says("the baseline: its launches beside others were never held");
}

#[test]
fn a_report_tells_of_the_controls_and_the_disturbance_and_of_no_outage() {
    let mut cluster = gate();
    cluster.drive(disturbed).unwrap();
    let report = cluster
        .sandbox
        .mpitrial("report out --format text")
        .exits(0);
    let text = Vec::from_iter(report.stdout.split_whitespace()).join(" ");
    println!("{}", report.stdout);
    assert!(text.contains("up to 10 launches ran at once. 2 cells had "));
    assert!(text.contains("Set aside as disturbed: "));
    assert!(text.contains("with 10 launches at once it was 3.0x slower than alone"));
    assert!(!text.contains("fault of the machine"));
    assert!(cluster.sandbox.export("failure").is_empty());
}

#[test]
fn a_report_names_the_cells_that_had_no_control_of_their_own() {
    let mut cluster = Cluster::new(20, &[study(2, 2)], 10, |_| {});
    cluster.drive(undisturbed).unwrap();
    let mut run = cluster.run();
    let controls = &mut run.header.parallel.controls;
    controls.retain(|control| control.cell == 0);
    let report = MadeUp(run).stored().mpitrial("report out --format text");
    println!("{}", report.stdout);
    let report = report.exits(0).says("1 cell had 1 control");
    report.says("with no control of its own");
}

#[test]
fn a_baseline_has_the_launches_that_count_and_a_copy_from_before_counts_once() {
    let mut cluster = stopped_gate(disturbed);
    let early = cluster.run();
    cluster.drive(disturbed).unwrap();
    let sandbox = &cluster.sandbox;
    sandbox.mpitrial("baseline out --out base").exits(0);
    let baseline = Run::open(&sandbox.path("base")).unwrap();
    let set_aside = |run: &Run| Vec::from_iter(run.launches.iter().map(|one| one.is_set_aside));
    assert_eq!(set_aside(&baseline), set_aside(&cluster.run()));
    for cell in &Dataset::of(&baseline).cells {
        let summary = cell.points[0].metrics[0].summary;
        assert_eq!((summary.count, summary.max), (10, 1e-6));
        assert!(!cell.awaits_controls);
    }
    let mut runs = vec![early, baseline];
    drop_copies(&mut runs);
    assert_eq!(runs.len(), 1);
    assert!(runs[0].folder.ends_with("base"));
}

#[test]
fn launches_in_the_place_of_lost_lines_get_controls_of_their_own() {
    let mut cluster = gate();
    cluster.drive(undisturbed).unwrap();
    cluster.sandbox.write("out/launches.jsonl", "");
    let stopped = cluster.drive(|launch| match launch.on_network {
        1 => Err(Stop::OutOfTime),
        _ => disturbed(launch),
    });
    assert!(stopped.is_err());
    cluster.sandbox.mpitrial("compare out").exits(4);
}

#[test]
fn an_export_says_where_each_launch_ran_and_can_be_imported() {
    let mut cluster = gate();
    cluster.drive(undisturbed).unwrap();
    let sandbox = &cluster.sandbox;
    let rows = sandbox.export("launch");
    assert_eq!(rows[0]["launch_hosts"], "n0 n1");
    assert_eq!(rows[0]["neighbours"], 9);

    let csv = sandbox.mpitrial("export out --level launch").exits(0);
    sandbox.write("launches.csv", csv.stdout);
    sandbox.mpitrial("import launches.csv --out in").exits(0);
    let imported = sandbox.mpitrial("export in --level launch --format json");
    assert_eq!(column(&imported.rows(), "value"), column(&rows, "value"));
}

#[test]
fn a_comparison_of_runs_says_that_only_one_went_side_by_side() {
    let serial = || MadeUp::new().cell("", &about(1.0, 10));
    let sandbox = serial().stored();
    let parallel = serial().on_day(2).launched(|launch| launch.neighbours = 1);
    parallel.store(&sandbox, "new");
    let outcome = sandbox.mpitrial("compare out new").exits(0);
    outcome
        .says("launch.parallel")
        .says("one at a time")
        .says("side by side");
}
