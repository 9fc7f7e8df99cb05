//! Stalls that leave the median where it was, and double the total time.

use mpitrial::analysis::{Dataset, rounds_due};
use mpitrial::model::{Exit, Limit, Statistic};
use mpitrial::modes::stored::judge;
use rand::RngExt;
use serde_json::json;

use super::made_up::{MadeUp, Random, about, assert_near};
use crate::support::{Json, Sandbox, only};

/// Gives each launch of the last cell 50 samples. With `stalls`, one of them takes 51 times as long.
fn sampled(mut run: MadeUp, stalls: bool) -> MadeUp {
    let cell = run.0.header.cells.len() - 1;
    for launch in run
        .0
        .launches
        .iter_mut()
        .filter(|launch| launch.cell == cell)
    {
        let samples = &mut launch.sizes[0].series[0].samples;
        *samples = vec![samples[0]; 50];
        if stalls {
            samples[17] *= 51.0;
        }
    }
    run
}

fn stalling_operations(kernel: &str, margin: Option<f64>) -> MadeUp {
    let run = sampled(
        MadeUp::new().cell(&format!("kernel={kernel} mpi=old"), &about(100.0, 10)),
        false,
    );
    let run = sampled(
        run.cell(&format!("kernel={kernel} mpi=new"), &about(99.9, 10)),
        true,
    );
    run.against("mpi=old", margin)
}

/// Every fourth launch of the new side is five times as slow.
fn stalling_launches(rounds: usize, margin: Option<f64>) -> MadeUp {
    let mut times = about(100.0, rounds);
    for time in times.iter_mut().skip(3).step_by(4) {
        *time *= 5.0;
    }
    against_steady_launches(&times, margin)
}

fn against_steady_launches(times: &[f64], margin: Option<f64>) -> MadeUp {
    let mut run = MadeUp::new()
        .cell("mpi=old", &about(100.0, times.len()))
        .cell("mpi=new", times);
    for cell in &mut run.0.header.cells {
        cell.rounds = 10;
        cell.max_rounds = margin.map(|_| 80);
        cell.max_rounds_is_default = true;
    }
    run.against("mpi=old", margin)
}

fn row(sandbox: &Sandbox, args: &str) -> Json {
    only(
        &sandbox
            .mpitrial(&format!("compare {args} --format json"))
            .rows(),
        json!({}),
    )
    .clone()
}

#[test]
fn a_stall_in_every_launch_fails_the_gate_for_a_time_and_for_a_rate() {
    for (kernel, ratio) in [("pingpong", 2.0), ("bandwidth", 0.5)] {
        let sandbox = stalling_operations(kernel, Some(0.05)).stored();
        let row = row(&sandbox, "out");
        assert_eq!(
            (&row["verdict"], &row["basis"]),
            (&json!("regressed"), &json!("mean"))
        );
        assert_near(&row["ratio"], ratio, 0.01);
        assert_near(&row["median_ratio"], 1.0, 0.01);
        sandbox
            .mpitrial("compare out")
            .exits(1)
            .says("regressed by the mean")
            .says("departs from the median");
        sandbox
            .mpitrial("report out --format md")
            .exits(0)
            .says("2.0x slower on average");
    }
}

#[test]
fn a_gate_with_too_few_launches_to_fire_does_not_fire_by_the_mean() {
    let run = MadeUp::new().cell("mpi=old", &[100.0, 100.01]);
    let run = sampled(sampled(run, false).cell("mpi=new", &[1000.0, 1000.1]), true);
    let sandbox = run.against("mpi=old", Some(0.05)).stored();
    sandbox.mpitrial("compare out").exits(4);
}

#[test]
fn without_a_margin_the_stall_is_the_answer_too() {
    let sandbox = stalling_operations("pingpong", None).stored();
    sandbox
        .mpitrial("report out --format md")
        .exits(0)
        .says("is 2.0x slower on average");
}

#[test]
fn a_suite_that_asks_for_the_least_sample_gets_no_mean() {
    let mut run = stalling_operations("pingpong", Some(0.05));
    for cell in &mut run.0.header.cells {
        cell.statistic = Statistic::Min;
    }
    assert_eq!(judge(&run.0, false).exit, Exit::Ok);
}

#[test]
fn baselines_and_exported_launches_keep_the_stalls() {
    let sandbox = stalling_operations("bandwidth", Some(0.05)).stored();
    sandbox.mpitrial("baseline out --out kept").exits(0);
    sandbox.write(
        "rows.csv",
        sandbox
            .mpitrial("export out --level launch")
            .exits(0)
            .stdout,
    );
    sandbox.mpitrial("import rows.csv --out back").exits(0);
    for run in ["kept", "back"] {
        let row = row(
            &sandbox,
            &format!("{run} --axis mpi --baseline old --margin 5%"),
        );
        assert_eq!(row["verdict"], "regressed", "{run}");
        assert_near(&row["ratio"], 0.5, 0.01);
    }
}

#[test]
fn a_baseline_without_means_is_not_held_against_the_means_of_a_new_run() {
    let sandbox = Sandbox::new();
    MadeUp::new()
        .cell("", &about(100.0, 10))
        .store(&sandbox, "old");
    sampled(MadeUp::new().cell("", &about(100.0, 10)), true)
        .on_day(2)
        .store(&sandbox, "new");
    assert_eq!(row(&sandbox, "old new --margin 5%")["basis"], "median");
    sandbox
        .mpitrial("compare old new")
        .says("no means to hold them against");
}

#[test]
fn slow_launches_get_more_rounds_until_they_fail_the_gate() {
    let mut rounds = 10;
    loop {
        let run = stalling_launches(rounds, Some(0.05)).0;
        let due = rounds_due(&run)[1] as usize;
        if due == rounds {
            assert_eq!(judge(&run, false).exit, Exit::GateFailed);
            let ratio = Dataset::of(&run).comparisons()[0].pairs[0].ratio.unwrap();
            return assert_near(&json!(ratio), 2.0, 0.02);
        }
        assert_eq!(
            judge(&run, false).exit,
            Exit::Undecided,
            "after {rounds} rounds"
        );
        rounds = due;
    }
}

#[test]
fn slow_launches_that_come_at_random_pass_a_gate_only_if_its_first_rounds_met_none() {
    let mut random = Random::new(4);
    for _ in 0..40 {
        let mut times = about(100.0, 80);
        for time in &mut times {
            if random.0.random_bool(0.25) {
                *time *= 5.0;
            }
        }
        let mut run = against_steady_launches(&times[..10], Some(0.05)).0;
        while rounds_due(&run)[1] as usize * 2 > run.launches.len() {
            run = against_steady_launches(&times[..rounds_due(&run)[1] as usize], Some(0.05)).0;
        }
        let met_none = times[..10].iter().all(|time| *time < 200e-6);
        assert_eq!(judge(&run, false).exit == Exit::Ok, met_none, "{times:?}");
    }
}

#[test]
fn rare_slow_launches_that_double_the_mean_let_no_gate_pass() {
    for (rounds, slow, factor) in [(10, 1, 5.0), (20, 4, 2.5), (80, 4, 21.0), (80, 1, 100.0)] {
        let mut times = about(100.0, rounds);
        for time in &mut times[..slow] {
            *time *= factor;
        }
        let exit = judge(&against_steady_launches(&times, Some(0.05)).0, false).exit;
        assert_eq!(exit, Exit::Undecided, "{slow} of {rounds}");
    }
}

#[test]
fn a_gate_that_passes_in_wide_scatter_names_a_mean_that_is_far_worse() {
    let with_slow_launch = |factor: f64| {
        let mut times = about(100.0, 10);
        times[3] *= factor;
        times
    };
    let run = MadeUp::new()
        .cell("mpi=old", &with_slow_launch(6.0))
        .cell("mpi=new", &with_slow_launch(10.0));
    let sandbox = run.against("mpi=old", Some(0.05)).stored();
    sandbox
        .mpitrial("compare out")
        .exits(0)
        .says("in the typical launch")
        .says("made a point 27% slower");
}

#[test]
fn a_slight_regression_of_the_medians_does_not_hide_the_size_of_the_stalls() {
    let run = sampled(MadeUp::new().cell("mpi=old", &about(100.0, 10)), false);
    let run = sampled(run.cell("mpi=new", &about(110.0, 10)), true);
    assert_near(
        &row(&run.against("mpi=old", Some(0.05)).stored(), "out")["ratio"],
        2.2,
        0.01,
    );
}

#[test]
fn a_limit_that_the_median_meets_names_a_mean_that_is_far_outside() {
    let run = sampled(MadeUp::new().cell("", &about(100.0, 10)), true);
    let limit = Limit {
        filter: Default::default(),
        metric: "time".into(),
        min: None,
        max: Some(120e-6),
        ..Limit::default()
    };
    let sandbox = run
        .header(|header| header.limits.push(limit.clone()))
        .stored();
    sandbox
        .mpitrial("compare out")
        .exits(0)
        .says("but stalls make the mean 200 µs");
}

#[test]
fn history_finds_the_run_with_which_stalls_began() {
    let sandbox = Sandbox::new();
    for day in 1..=12 {
        let run = sampled(MadeUp::new().cell("", &about(100.0, 6)), day > 6);
        run.on_day(day).store(&sandbox, &format!("runs/{day}"));
    }
    sandbox
        .mpitrial("history runs")
        .exits(0)
        .says("1 change point")
        .says("regressed by the mean");
}

#[test]
fn a_winner_whose_slow_launches_may_make_it_the_slower_one_ties() {
    let mut times = about(90.0, 12);
    for time in &mut times[..3] {
        *time *= 6.0;
    }
    let rows = against_steady_launches(&times, None)
        .stored()
        .mpitrial("best out --format json")
        .rows();
    assert_eq!(rows[0]["baseline_ties"], true);
}

#[test]
fn the_means_of_an_earlier_release_are_not_held_against_those_of_a_new_run() {
    let sandbox = Sandbox::new();
    sampled(MadeUp::new().cell("", &about(100.0, 10)), false)
        .of_earlier_release()
        .store(&sandbox, "old");
    sampled(MadeUp::new().cell("", &about(100.0, 10)), true)
        .on_day(2)
        .store(&sandbox, "new");
    assert_eq!(
        row(&sandbox, "old new --margin 5%")["verdict"],
        "within-margin"
    );
}

#[test]
fn without_a_margin_a_few_slow_launches_get_a_warning() {
    stalling_launches(12, None)
        .stored()
        .mpitrial("compare out")
        .exits(0)
        .says("2.0x slower by the mean");
}

#[test]
fn best_agrees_with_compare_about_a_candidate_that_stalls() {
    let sandbox = stalling_operations("pingpong", None).stored();
    let rows = sandbox.mpitrial("best out --format json").exits(0).rows();
    assert_eq!(
        (&rows[0]["winner"], &rows[0]["baseline_ties"]),
        (&json!("old"), &json!(true))
    );
    let rows = sandbox
        .mpitrial("best out --axis mpi --baseline new --format json")
        .exits(0)
        .rows();
    assert_eq!(rows[0]["baseline_ties"], false);
    assert_near(&rows[0]["gain"], 2.0, 0.01);
}

#[test]
fn with_few_rounds_a_far_slower_candidate_is_no_tie_and_the_ties_are_cut_short() {
    let mut run = MadeUp::new().cell("env.X=unset", &about(46.0, 4));
    for value in 0..300 {
        run = run.cell(&format!("env.X=v{value}"), &about(1.0, 4));
    }
    let sandbox = run.stored();
    assert_eq!(
        sandbox.mpitrial("best out --format json").exits(0).rows()[0]["baseline_ties"],
        false
    );
    let outcome = sandbox.mpitrial("best out");
    let outcome = outcome.exits(0).says("46x faster").says("and 295 more");
    assert!(outcome.stdout.lines().all(|line| line.len() < 300));
}
