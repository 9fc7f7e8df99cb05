//! `--adjust`, and the machine's state without it.

use mpitrial::analysis::{Comparison, Dataset, Overrides, compare_runs};
use mpitrial::model::{Launch, MachineState, Statistic};
use serde_json::json;

use super::made_up::{MadeUp, Random, assert_near};
use crate::support::{Json, Sandbox, needs, only};

/// A cell whose time is `factor` times a microsecond, and grows with the root of the distance between its
/// cores. They are 4 times as far apart in the launches that are `far`.
fn cell(run: MadeUp, words: &str, factor: f64, far: &[usize], seed: u64) -> MadeUp {
    let mut random = Random::new(seed);
    let distances = Vec::from_iter(
        (0..10).map(|launch| random.factor(0.2) * if far.contains(&launch) { 4.0 } else { 1.0 }),
    );
    let times = Vec::from_iter(
        distances
            .iter()
            .map(|distance| factor * 1e-6 * distance.sqrt() * random.factor(0.005)),
    );
    let mut run = run.cell(words, &times);
    for (launch, distance) in run.0.launches.iter_mut().rev().zip(distances.iter().rev()) {
        let [line, work, copy] = [
            50e-9 * distance,
            2e-6 * random.factor(0.02),
            3e-6 * random.factor(0.02),
        ]
        .map(Some);
        launch.sizes[0].state = MachineState {
            line,
            work,
            copy,
            syscall: None,
            cpus: Some(1),
        };
    }
    run
}

/// The second side is 15% slower.
fn along(axis: &str, [old, new]: [&str; 2], far: &[usize]) -> MadeUp {
    let run = cell(MadeUp::new(), &format!("{axis}={old}"), 1.0, &[1, 4, 8], 1);
    cell(run, &format!("{axis}={new}"), 1.15, far, 2).against(&format!("{axis}={old}"), Some(0.05))
}

fn compared(sandbox: &Sandbox, args: &str) -> Json {
    only(
        &sandbox
            .mpitrial(&format!("compare {args} --format json"))
            .rows(),
        json!({}),
    )
    .clone()
}

#[test]
fn on_request_a_slowdown_that_the_noise_hides_fails_the_gate_and_the_medians_stay() {
    let sandbox = along("mpi", ["old", "new"], &[2, 6]).stored();
    let adjusted = compared(&sandbox, "out --adjust");
    let plain = compared(&sandbox, "out");
    assert_eq!(
        (&adjusted["adjusted"], &adjusted["verdict"]),
        (&json!(true), &json!("regressed"))
    );
    assert_eq!(
        (&plain["adjusted"], &plain["verdict"]),
        (&json!(false), &json!("inconclusive"))
    );
    assert_eq!(compared(&sandbox, "out --no-adjust"), plain);
    assert_near(&adjusted["ratio"], 1.15, 0.02);
    assert_eq!(
        (&adjusted["baseline"], &adjusted["new"]),
        (&plain["baseline"], &plain["new"])
    );
    sandbox.mpitrial("compare out").exits(4);
    sandbox
        .mpitrial("report out --format md --adjust")
        .exits(0)
        .says("are adjusted");
    assert!(
        !sandbox
            .mpitrial("report out --format md")
            .exits(0)
            .stdout
            .contains("are adjusted")
    );
}

#[test]
fn a_setting_that_slows_the_probes_as_much_as_the_kernel_keeps_its_whole_effect() {
    let run = cell(MadeUp::new(), "env.X=0", 1.0, &[1], 1);
    let mut run = cell(run, "env.X=1", 1.08, &[1], 1).against("env.X=0", Some(0.05));
    for launch in &mut run.0.launches[10..] {
        let state = &mut launch.sizes[0].state;
        *state = MachineState {
            cpus: Some(1),
            ..MachineState::new(state.readings().map(|probe| Some(1.08 * probe?)))
        };
    }
    let sandbox = run.stored();
    assert_near(&compared(&sandbox, "out")["ratio"], 1.08, 1e-6);
    assert_near(
        &sandbox.mpitrial("best out --format json").rows()[0]["gain"],
        1.0,
        1e-6,
    );
    assert_near(
        &sandbox
            .mpitrial("best out --axis env.X --baseline 1 --format json")
            .rows()[0]["gain"],
        1.08,
        1e-6,
    );
}

#[test]
fn a_setting_that_slows_only_a_probe_gets_no_effect_from_it() {
    let Some(run) = needs::shared("cases/truth/state-run") else {
        return;
    };
    let args = "--axis env.SETTING --baseline seccomp --where env.SETTING=none,seccomp --margin 5% --format json";
    let rows = Sandbox::new()
        .mpitrial(&format!("compare {} {args}", run.display()))
        .rows();
    let row = only(&rows, json!({"size": 32768}));
    // Sixty further rounds gave 0.96 to 1.07.
    assert!(
        row["ci_low"].as_f64() < Some(1.07) && row["verdict"] == "inconclusive",
        "{row}"
    );
}

#[test]
fn an_axis_that_may_move_the_probes_or_a_mean_is_never_adjusted() {
    let axes = [
        ("affinity", ["core", "spread"]),
        ("scheduler", ["other", "batch"]),
        ("wait", ["spin", "yield"]),
        ("load", ["0", "1"]),
        ("ranks", ["2", "4"]),
        ("ranks_per_host", ["1", "2"]),
        ("threads", ["1", "2"]),
        ("hosts", ["a", "b"]),
    ];
    let commanded = along("axis.governor", ["a", "b"], &[2, 6])
        .planned(|cell| cell.disturbing = ["axis.governor".into()].into());
    let by_mean =
        along("mpi", ["old", "new"], &[2, 6]).planned(|cell| cell.statistic = Statistic::Mean);
    for run in axes
        .map(|(axis, values)| along(axis, values, &[2, 6]))
        .into_iter()
        .chain([commanded, by_mean])
    {
        let sandbox = run.stored();
        assert_eq!(
            compared(&sandbox, "out --adjust"),
            compared(&sandbox, "out --no-adjust")
        );
    }
}

#[test]
fn between_runs_the_state_is_named_and_taken_out_only_on_request() {
    let sandbox = Sandbox::new();
    cell(MadeUp::new(), "", 1.0, &[3], 1).store(&sandbox, "old");
    cell(MadeUp::new(), "", 1.0, &[0, 1, 2, 3, 4, 5, 6, 7, 8], 2)
        .on_day(2)
        .store(&sandbox, "new");
    sandbox.mpitrial("baseline old --out kept").exits(0);
    let plain = compared(&sandbox, "kept new --margin 10%");
    assert_eq!(
        (&plain["adjusted"], &plain["verdict"]),
        (&json!(false), &json!("regressed"))
    );
    assert_near(
        &plain["state_ratio"],
        plain["ratio"].as_f64().unwrap(),
        0.03,
    );
    sandbox
        .mpitrial("compare kept new --margin 10%")
        .exits(1)
        .says("--adjust");
    let adjusted = compared(&sandbox, "kept new --margin 10% --adjust");
    assert_eq!(
        (&adjusted["adjusted"], &adjusted["verdict"]),
        (&json!(true), &json!("within-margin"))
    );
}

#[test]
fn sides_that_were_bound_differently_are_not_adjusted() {
    let mut run = along("mpi", ["openmpi", "mpich"], &[2, 6]);
    run.0.launches[10..]
        .iter_mut()
        .for_each(|launch| launch.sizes[0].state.cpus = Some(2));
    assert_eq!(compared(&run.stored(), "out --adjust")["adjusted"], false);
}

#[test]
#[ignore = "simulates many runs"]
fn intervals_cover_with_probes_that_explain_nothing_and_between_runs_whose_states_are_far_apart() {
    let mut random = Random::new(19);
    for (slope, shift, is_one_run) in [
        (0.0, 1.0, true),
        (0.0, 1.1, true),
        (1.0, 1.12, false),
        (1.0, 4.0, false),
    ] {
        let covers = |_: &usize| {
            let mut run = MadeUp::new()
                .cell("mpi=old", &[1.0; 10])
                .cell("mpi=new", &[1.0; 10])
                .against("mpi=old", None)
                .0;
            for launch in &mut run.launches {
                let factors = [[1.0, shift][launch.cell], 1.0, 1.0, 1.0]
                    .map(|level| level * random.factor(0.03));
                launch.sizes[0].state = MachineState::new(factors.map(Some));
                launch.sizes[0].series[0].samples =
                    vec![factors[0].powf(slope) * random.factor(0.02)];
            }
            let holds_one = |gates: Vec<Comparison>| {
                gates[0].pairs[0]
                    .interval
                    .is_some_and(|ends| ends.low <= 1.0 && 1.0 <= ends.high)
            };
            if is_one_run {
                return holds_one(Dataset::of(&run).adjusting(true).comparisons());
            }
            let [old, new] = [0, 1].map(|cell| {
                let mut own = MadeUp::new().cell("", &[]).0;
                own.launches.extend(
                    run.launches
                        .iter()
                        .filter(|launch| launch.cell == cell)
                        .map(|launch| Launch {
                            cell: 0,
                            ..launch.clone()
                        }),
                );
                own
            });
            holds_one(compare_runs(
                &[Dataset::of(&old)],
                &Dataset::of(&new).adjusting(true),
                &Overrides::default(),
            ))
        };
        let covered = (0..1000).filter(covers).count();
        println!("slope {slope}, shift {shift}: {covered} of 1000");
        assert!(covered >= 930, "{covered} of 1000 with a shift of {shift}");
    }
}

#[test]
fn exported_launches_come_back_with_their_state() {
    let sandbox = along("axis.build", ["old", "new"], &[2, 6]).stored();
    sandbox.write(
        "rows.csv",
        sandbox
            .mpitrial("export out --level launch")
            .exits(0)
            .stdout,
    );
    sandbox.mpitrial("import rows.csv --out back").exits(0);
    let [ours, theirs] = ["out", "back"].map(|run| {
        compared(
            &sandbox,
            &format!("{run} --axis axis.build --baseline old --adjust"),
        )
    });
    assert_eq!(
        (&theirs["adjusted"], &theirs["ratio"]),
        (&json!(true), &ours["ratio"])
    );
}
