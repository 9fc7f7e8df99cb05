//! Trends and change points.

use mpitrial::analysis::stats::change_points;
use mpitrial::analysis::{Dataset, History};
use rand::RngExt;
use serde_json::json;

use super::made_up::{MadeUp, Random, about, assert_near};
use crate::support::{Sandbox, only, select};

/// A run a day in `runs/`, under names that sort the other way.
fn history(times: &[f64]) -> Sandbox {
    let (sandbox, mut random) = (Sandbox::new(), Random::new(9));
    for (day, time) in (1..).zip(times) {
        let sizes = [
            (8, about(time * random.factor(0.01), 6)),
            (16, about(random.factor(0.01), 6)),
        ];
        let run = MadeUp::new()
            .sweep("", &sizes)
            .on_day(day)
            .label("commit", &format!("c{day}"));
        run.store(&sandbox, &format!("runs/{}", 99 - day));
    }
    sandbox
}

#[test]
fn a_slowdown_and_its_repair_are_found_at_their_runs() {
    let sandbox = history(&[[1.0; 7], [1.4; 7], [1.0; 7]].concat());
    let outcome = sandbox.mpitrial("history runs --format json").exits(0);
    let rows = outcome.rows();
    assert_eq!(rows.len() - select(&rows, json!({"change": null})).len(), 2);
    assert_near(
        &only(
            &rows,
            json!({"change": "regressed", "size": 8, "run": "91"}),
        )["worse"],
        0.4,
        0.1,
    );
    only(&rows, json!({"change": "improved", "size": 8, "run": "84"}));
    assert_eq!(
        sandbox.mpitrial("history runs --format json").stdout,
        outcome.stdout
    );
    sandbox
        .mpitrial("history runs")
        .exits(0)
        .says("2 change points in 2 points")
        .says("c8");
    sandbox
        .mpitrial("history runs --margin 50%")
        .exits(0)
        .says("0 change points");
}

#[test]
fn eight_runs_can_show_a_change_and_fewer_say_that_they_cannot() {
    history(&[[1.0; 4], [1.5; 4]].concat())
        .mpitrial("history runs")
        .exits(0)
        .says("1 change point in");
    history(&[1.0, 1.0, 2.0])
        .mpitrial("history runs")
        .exits(0)
        .says("takes 8 runs");
}

#[test]
fn one_slow_run_is_no_change_point() {
    history(&[&[1.0; 6][..], &[3.0], &[1.0; 6]].concat())
        .mpitrial("history runs")
        .says("0 change points");
}

/// The index of the first run after each change in a series of medians.
fn changes_in(medians: &[f64]) -> Vec<usize> {
    let runs = Vec::from_iter(
        medians
            .iter()
            .map(|median| MadeUp::new().cell("", &[*median]).0),
    );
    let datasets = Vec::from_iter(runs.iter().map(Dataset::of));
    let history = History::of(&datasets, History::MARGIN);
    history.trends[0]
        .changes
        .iter()
        .map(|change| change.run)
        .collect()
}

#[test]
fn a_step_is_found_wherever_one_bad_or_lucky_night_falls() {
    let steady = [
        38.7, 39.0, 39.5, 41.9, 40.6, 41.4, 48.5, 46.5, 46.6, 46.5, 48.3,
    ];
    for odd_night in [59.5, 400.0, 20.0] {
        for place in 0..=steady.len() {
            let mut medians = steady.to_vec();
            medians.insert(place, odd_night);
            let first_after = medians.iter().position(|median| *median == 48.5).unwrap();
            assert_eq!(changes_in(&medians), [first_after], "{medians:?}");
        }
    }
}

#[test]
fn one_bad_night_does_not_make_two_slow_runs_a_lasting_change() {
    let mut medians = [1.0, 1.01, 0.99, 1.0].repeat(8);
    medians.extend([1.2, 1.21, 2.0]);
    assert_eq!(changes_in(&medians), [0; 0]);
}

#[test]
fn what_changed_on_a_bad_night_is_listed_with_the_step_that_follows() {
    let sandbox = history(&[&[1.0; 6][..], &[3.0], &[1.2; 6]].concat());
    let text = sandbox
        .mpitrial("history runs")
        .exits(0)
        .says("1 change point in")
        .stdout;
    let fact = text
        .lines()
        .find(|line| line.contains("label.commit"))
        .unwrap();
    assert!(
        fact.split_whitespace()
            .eq(["91", "label.commit", "c6", "c8"]),
        "{fact}"
    );
}

#[test]
fn eight_runs_of_which_one_is_a_bad_night_say_that_they_are_too_few() {
    history(&[1.0, 3.0, 1.0, 1.0, 1.2, 1.2, 1.2, 1.2])
        .mpitrial("history runs")
        .says("once their outliers");
}

#[test]
fn a_new_definition_of_a_metric_is_no_change_point() {
    let sandbox = Sandbox::new();
    for day in 1..=12 {
        let mut run = MadeUp::new()
            .cell("", &about(if day <= 6 { 1.0 } else { 2.0 }, 6))
            .on_day(day);
        if day <= 6 {
            run.0.header.kernels.get_mut("pingpong").unwrap().metrics[0].definition =
                "half of it".into();
        }
        run.store(&sandbox, &format!("runs/{day}"));
    }
    sandbox
        .mpitrial("history runs")
        .exits(0)
        .says("0 change points")
        .says("had another definition");
}

/// The share of 200 series of 12 to 24 runs that have a change. With a step, it must be within a run of its place.
fn share_with_change(scatter: f64, bad_nights: usize, step: f64) -> f64 {
    let mut random = Random::new(11);
    let mut found = 0;
    for _ in 0..200 {
        let runs = random.0.random_range(12..=24);
        let first_after = random.0.random_range(5..=runs - 5);
        let mut medians = Vec::from_iter((0..runs).map(|_| random.factor(scatter)));
        for median in &mut medians[first_after..] {
            *median *= 1.0 + step;
        }
        for _ in 0..bad_nights {
            medians[random.0.random_range(0..runs)] *= random.0.random_range(1.2..3.0);
        }
        if changes_in(&medians)
            .iter()
            .any(|run| step == 0.0 || run.abs_diff(first_after) <= 1)
        {
            found += 1;
        }
    }
    f64::from(found) / 200.0
}

#[test]
#[ignore = "searches 2,400 series"]
fn bad_nights_raise_no_false_alarms_and_hide_few_steps() {
    for scatter in [0.03, 0.08] {
        for bad_nights in [0, 1, 2] {
            let false_alarms = share_with_change(scatter, bad_nights, 0.0);
            let found = share_with_change(scatter, bad_nights, 0.16);
            println!(
                "scatter {scatter}, {bad_nights} bad nights: false alarms {false_alarms}, found {found}"
            );
            assert!(false_alarms <= 0.02);
            assert!(found >= 0.8 || scatter > 0.03);
        }
    }
}

#[test]
fn a_creep_shows_as_a_trend() {
    let times: Vec<f64> = (0..10).map(|day| 1.02_f64.powi(day)).collect();
    let rows = history(&times)
        .mpitrial("history runs --format json")
        .rows();
    assert_near(
        &select(&rows, json!({"size": 8}))[0]["worse_per_run"],
        0.02,
        0.2,
    );
}

#[test]
fn a_creep_is_the_answer_and_is_not_cut_into_steps() {
    let times: Vec<f64> = (0..30).map(|day| 1.02_f64.powi(day)).collect();
    let sandbox = history(&times);
    sandbox
        .mpitrial("history runs")
        .says("0 change points")
        .says("% slower little by little");
    let rows = sandbox.mpitrial("history runs --format json").rows();
    assert_near(&select(&rows, json!({"size": 8}))[0]["creep"], 0.776, 0.05);
    let report = sandbox
        .mpitrial("report runs --format md")
        .says("% slower little by little");
    assert!(!report.stdout.contains("no lasting change"));
}

#[test]
fn a_self_check_of_a_stored_run_refuses_the_flags_of_a_new_run() {
    let sandbox = MadeUp::new().cell("mpi=a", &about(1.0, 8)).stored();
    for flag in ["--seed 1", "--label kernel=6.12", "-n 2", "--rounds 9"] {
        sandbox
            .mpitrial(&format!("self-check out {flag}"))
            .exits(2)
            .says("is a stored run");
    }
}

#[test]
fn where_picks_points_in_every_command_on_stored_runs() {
    let sandbox = history(&[1.0; 3]);
    let sweep = [8, 16, 32, 64].map(|size| (size, about(1.0, 8)));
    MadeUp::new()
        .sweep("mpi=a", &sweep)
        .sweep("mpi=b", &sweep)
        .against("mpi=a", None)
        .store(&sandbox, "out");
    for command in [
        "export out",
        "export out --level launch",
        "compare out",
        "self-check out",
        "history out",
    ] {
        let line = format!("{command} --where mpi=b --where size=16..32*2 --format json");
        let rows = sandbox.mpitrial(&line).exits(0).rows();
        let mut picked: Vec<_> = rows
            .iter()
            .map(|row| format!("{} {}", row["mpi"], row["size"]))
            .collect();
        picked.dedup();
        assert_eq!(picked, [r#""b" 16"#, r#""b" 32"#], "{command}");
        sandbox
            .mpitrial(&format!("{command} --where mpi=c"))
            .exits(2)
            .says("no point has mpi=c");
    }
}

#[test]
fn a_history_and_a_comparison_can_be_pages() {
    let sandbox = history(&[[1.0; 4], [1.5; 4]].concat());
    sandbox
        .mpitrial("history runs --format html")
        .exits(0)
        .says("<p>1 change point in 2 points</p>")
        .says("<svg");
    let page = sandbox
        .mpitrial("compare runs/98 runs/91 --margin 5% --format html")
        .exits(1);
    page.says("<strong>The gate failed.</strong>")
        .says(r#"<b class="bad">regressed</b>"#);
}

#[test]
fn a_long_history_has_each_change_once_wherever_it_lies() {
    let mut random = Random::new(10);
    for first in (40..=64).step_by(2) {
        let level = |run: usize| {
            if (first..first + 57).contains(&run) {
                0.3
            } else {
                0.0
            }
        };
        let logs: Vec<f64> = (0..130)
            .map(|run| level(run) + random.factor(0.01).ln())
            .collect();
        let found: Vec<usize> = change_points(&logs)
            .iter()
            .map(|change| change.at)
            .collect();
        let near = |planted: usize| {
            Vec::from_iter(found.iter().copied().filter(|at| at.abs_diff(planted) < 3))
        };
        assert_eq!(
            [near(first), near(first + 57)],
            [[first], [first + 57]],
            "{found:?}"
        );
    }
}

#[test]
fn the_trend_of_a_long_history_is_its_slope() {
    let run = |day: i32| MadeUp::new().cell("", &about(1.0001_f64.powi(day), 1)).0;
    let runs: Vec<_> = (0..350).map(run).collect();
    let datasets: Vec<Dataset> = runs.iter().map(Dataset::of).collect();
    assert_near(
        &History::of(&datasets, 0.05).trends[0].worse_per_run.into(),
        1e-4,
        1e-6,
    );
}

#[test]
fn the_change_to_synchronised_clocks_is_no_change_point_and_fails_no_gate() {
    let sandbox = Sandbox::new();
    for day in 1..=6 {
        let earlier = MadeUp::new().cell("", &about(1.0, 10)).of_earlier_release();
        earlier.on_day(day).store(&sandbox, &format!("runs/{day}"));
    }
    for day in 7..=12 {
        let later = MadeUp::new()
            .cell("", &about(2.0, 10))
            .timed_between_hosts();
        later.on_day(day).store(&sandbox, &format!("runs/{day}"));
    }
    sandbox
        .mpitrial("history runs")
        .exits(0)
        .says("0 change points")
        .says("began at a barrier");
    sandbox
        .mpitrial("compare runs/1 runs/12 --margin 5%")
        .exits(4)
        .says("measure that side again");
    sandbox
        .mpitrial("compare runs/1 runs/12")
        .exits(0)
        .says("measure that side again");
}
