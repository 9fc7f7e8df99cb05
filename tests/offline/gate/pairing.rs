//! Which points are compared with which.

use mpitrial::analysis::{Dataset, UnpairedReason};
use mpitrial::model::{Statistic, Value};

use super::made_up::{MadeUp, about};

fn cells(all: &[&str]) -> MadeUp {
    all.iter()
        .fold(MadeUp::new(), |run, words| run.cell(words, &about(1.0, 6)))
}

/// The indices of the cells of each pair, the baseline's first.
fn pairs(run: &MadeUp) -> Vec<(usize, usize)> {
    let dataset = Dataset::of(&run.0);
    dataset.comparisons()[0]
        .pairs
        .iter()
        .map(|pair| (pair.baseline.cell.index, pair.new.cell.index))
        .collect()
}

#[test]
fn a_point_whose_partner_was_excluded_is_listed_and_is_not_missing() {
    let run = cells(&[
        "t=shm a=core",
        "t=shm a=none",
        "t=tcp a=core",
        "t=tcp a=packed",
    ])
    .against("t=shm", Some(0.05));
    assert_eq!(pairs(&run), [(0, 2)]);
    run.stored()
        .mpitrial("compare out")
        .exits(0)
        .says("t=shm a=none")
        .says("t=tcp a=packed");
}

#[test]
fn a_gate_that_compares_nothing_does_not_pass() {
    let run = cells(&["t=shm a=none", "t=tcp a=core"]).against("t=shm", Some(0.05));
    run.stored()
        .mpitrial("compare out")
        .exits(4)
        .says("no point could be compared");
}

#[test]
fn zipped_axes_move_with_the_compared_one() {
    let run = cells(&[
        "ranks=1 threads=4 t=a",
        "ranks=4 threads=1 t=a",
        "ranks=4 threads=1 t=b",
    ])
    .against("ranks=1", None);
    assert_eq!(pairs(&run), []);
    assert_eq!(
        pairs(&run.header(|header| header.zips = vec![vec!["ranks".into(), "threads".into()]])),
        [(0, 1)]
    );
}

#[test]
fn a_default_may_follow_the_axis_but_a_setting_may_not() {
    let mut run = cells(&[
        "threads=1 thread_level=single",
        "threads=2 thread_level=multiple",
    ])
    .against("threads=1", None);
    run.0.header.cells[0]
        .defaulted_keys
        .insert("thread_level".into());
    assert_eq!(pairs(&run), []);
    run.0.header.cells[1]
        .defaulted_keys
        .insert("thread_level".into());
    assert_eq!(pairs(&run), [(0, 1)]);
    run.stored()
        .mpitrial("compare out")
        .says("the default of thread_level differs");
    assert_eq!(
        pairs(&run.cell("threads=1 thread_level=multiple", &about(1.0, 6))),
        [(0, 1)]
    );
}

#[test]
fn a_parameter_that_only_one_kernel_has_does_not_keep_them_apart() {
    let run = cells(&[
        "kernel=a params.root=0 params.window=1",
        "kernel=a params.root=0 params.window=64",
        "kernel=a params.root=1 params.window=1",
        "kernel=b params.root=0 params.peer=far",
    ]);
    assert_eq!(pairs(&run.against("kernel=a", None)), [(0, 3), (1, 3)]);
}

#[test]
fn a_filter_picks_values_of_the_axis_and_sizes() {
    let sizes = [(8, about(1.0, 6)), (16, about(1.0, 6))];
    let mut run = ["t=shm", "t=tcp", "t=ucx"]
        .iter()
        .fold(MadeUp::new(), |run, words| run.sweep(words, &sizes));
    run = run.against("t=shm", None);
    run.0.header.compare[0].filter = [
        ("t".into(), vec!["ucx".into()]),
        ("size".into(), vec![Value::Int(16)]),
    ]
    .into();
    assert_eq!(pairs(&run), [(0, 2)]);
}

#[test]
fn cells_that_did_different_work_are_never_compared() {
    let run = cells(&["t=a"])
        .planned(|cell| cell.work = Some(100))
        .cell("t=b", &about(1.0, 6));
    let run = run
        .planned(|cell| cell.work = Some(101))
        .against("t=a", Some(0.05));
    assert_eq!(
        Dataset::of(&run.0).comparisons()[0].unpaired[0].kind,
        UnpairedReason::Incomparable
    );
    run.stored()
        .mpitrial("compare out")
        .exits(4)
        .says("different work, 100 and 101");
}

#[test]
fn differing_definitions_and_statistics_and_blocks_are_said_aloud() {
    let mut run = cells(&["kernel=a", "kernel=b"]).planned(|cell| cell.statistic = Statistic::Mean);
    run.0.header.kernels.get_mut("b").unwrap().metrics[0].definition = "a whole round trip".into();
    run.0.header.blocked_axes = vec!["kernel".into()];
    let outcome = run
        .against("kernel=a", None)
        .stored()
        .mpitrial("compare out --format json")
        .exits(0);
    outcome
        .says("a whole round trip")
        .says("its mean on the new side")
        .says("switched in blocks");
}

#[test]
fn repeats_of_a_label_pool_and_runs_without_one_stay_apart() {
    let counts = |runs: &[MadeUp]| {
        let runs: Vec<_> = runs.iter().map(|run| run.0.clone()).collect();
        let dataset = Dataset::new(&runs);
        (
            dataset.axes().join(" "),
            dataset
                .cells
                .iter()
                .map(|cell| cell.launches.len())
                .collect::<Vec<_>>(),
        )
    };
    let booted = |os| cells(&[""]).label("os", os);
    assert_eq!(
        counts(&[booted("a"), booted("b"), booted("a")]),
        ("label.os".into(), vec![12, 6])
    );
    assert_eq!(
        counts(&[cells(&[""]), cells(&[""])]),
        ("run".into(), vec![6, 6])
    );
    assert_eq!(
        counts(&[cells(&["t=a"]), cells(&["t=b"])]),
        ("t".into(), vec![6, 6])
    );
    let other_work = booted("a").planned(|cell| cell.work = Some(7));
    assert_eq!(
        counts(&[booted("a"), booted("b"), other_work]),
        ("label.os run".into(), vec![6, 6, 6])
    );
}
