//! A slow host makes a finding, and no other conclusion.

use mpitrial::analysis::findings::{self, Finding, FindingKind};
use mpitrial::analysis::{Dataset, LimitOutcome, References, Verdict};
use mpitrial::model::{MachineState, Observation, RankUsage, Value};
use mpitrial::store::Run;

use super::cluster::{Circumstances, Cluster, Study, slowed};
use super::study;
use crate::gate::made_up::{MadeUp, Random, about};

/// The findings of a run of ten rounds whose launches scatter by 3% around their truth.
fn findings_of(
    hosts: usize,
    studies: &[Study],
    truth: impl Fn(&Circumstances) -> f64,
) -> Vec<Finding> {
    let mut random = Random::new(1);
    let mut cluster = Cluster::new(hosts, studies, 10, |_| {});
    cluster
        .drive(|launch| slowed(launch, truth(launch) * random.factor(0.03)))
        .unwrap();
    findings::of(&cluster.run())
}

/// A truth in which launches on these hosts take `factor` times as long.
fn slow_on(hosts: &[usize], factor: f64) -> impl Fn(&Circumstances) -> f64 {
    move |launch| {
        let is_slow = launch.hosts.iter().any(|host| hosts.contains(host));
        if is_slow { factor } else { 1.0 }
    }
}

/// Asserts that the only finding is of these slow hosts.
#[track_caller]
fn assert_names(found: &[Finding], hosts: &[&str]) {
    assert_eq!(found.len(), 1, "{found:#?}");
    assert_eq!(found[0].kind, FindingKind::SlowHost);
    assert_eq!(found[0].hosts, hosts, "{found:#?}");
}

#[test]
fn a_slow_host_is_named_with_its_size_and_is_not_taken_for_two_groups() {
    let found = findings_of(8, &[study(2, 1); 4], slow_on(&[1], 3.0));
    assert_names(&found, &["n1"]);
    assert!(found[0].text.contains("x slower"), "{}", found[0].text);
    assert!(found[0].next_step.contains("`mpitrial health`"));

    let found = findings_of(8, &[study(2, 1); 4], slow_on(&[5], 1.3));
    assert_names(&found, &["n5"]);
}

#[test]
fn each_of_several_slow_hosts_is_named_the_slowest_first() {
    let truth = |launch: &Circumstances| slow_on(&[3], 1.3)(launch) * slow_on(&[9], 2.0)(launch);
    assert_names(&findings_of(16, &[study(2, 1); 8], truth), &["n9", "n3"]);
}

#[test]
fn hosts_that_always_ran_together_are_named_together_and_others_are_told_apart() {
    let found = findings_of(8, &[study(2, 2); 4], slow_on(&[5], 1.3));
    assert_names(&found, &["n4", "n5"]);
    assert!(found[0].text.contains("any of them"));

    // The last cell has the slow host without its partner.
    let mut run = going_round(5, 4, |_, _, host| if host == 3 { 1.3 } else { 1.0 }).0;
    for launch in run.launches.iter_mut().filter(|launch| launch.cell < 3) {
        launch.hosts.push(format!("beside-{}", launch.hosts[0]));
    }
    assert_names(&findings::of(&run), &["n3"]);
}

#[test]
fn a_slow_link_is_found_among_many_cells_that_do_not_use_it() {
    let studies = [&[study(2, 2); 3][..], &[study(2, 1); 12]].concat();
    let truth = |launch: &Circumstances| match launch.hosts {
        [_] => 1.0,
        _ => slow_on(&[2], 1.5)(launch),
    };
    let found = findings_of(8, &studies, truth);
    assert_eq!(found[0].kind, FindingKind::SlowHost);
    assert!(found[0].hosts.contains(&"n2".to_owned()), "{found:#?}");
    assert!(found[0].cells.iter().all(|cell| *cell < 6));
}

#[test]
fn a_slow_minute_is_not_blamed_on_the_hosts_that_were_at_work_in_it() {
    let mut run = going_round(10, 16, |_, round, _| if round < 2 { 1.5 } else { 1.0 });
    assert!(!names_a_host(&run.0), "the rounds ran one after the other");
    for launch in &mut run.0.launches {
        launch.started = f64::from((launch.round - 1) / 2 * 16) + launch.cell as f64;
    }
    assert!(!names_a_host(&run.0), "two rounds ran at once");
}

#[test]
fn two_slow_launches_are_too_few_for_a_slow_host_but_their_host_is_told() {
    let run = going_round(5, 1, |_, _, host| if host == 3 { 2.0 } else { 1.0 });
    let found = findings::of(&run.0);
    assert_eq!(found.len(), 1);
    assert_eq!(found[0].kind, FindingKind::TwoGroups);
    assert!(found[0].text.ends_with("those that ran on n3."));
    assert!(found[0].next_step.contains("`mpitrial health`"));
}

/// A run whose cells differ in `load`, and have each of ten rounds on the next host. `truth` gets the
/// indices of the cell, the round and the host.
fn going_round(
    hosts: usize,
    cells: usize,
    mut truth: impl FnMut(usize, usize, usize) -> f64,
) -> MadeUp {
    let mut run = MadeUp::new();
    for cell in 0..cells {
        let mut times = about(1.0, 10);
        times.rotate_left(cell % 10);
        for (round, time) in times.iter_mut().enumerate() {
            *time *= truth(cell, round, round % hosts);
        }
        run = run.cell(&format!("ranks=2 load={cell}"), &times);
    }
    for launch in &mut run.0.launches {
        let round = launch.round as usize - 1;
        launch.hosts = vec![format!("n{}", round % hosts)];
        launch.started = (round * cells + launch.cell) as f64;
        launch.seconds = 1.0;
    }
    run
}

fn names_a_host(run: &Run) -> bool {
    let found = findings::of(run);
    found.iter().any(|one| one.kind == FindingKind::SlowHost)
}

/// A run of so many comparisons of two sides. Each has each of its rounds on the next host.
fn spread_over(hosts: usize, comparisons: usize) -> Run {
    let mut run = going_round(1, 2 * comparisons, |_, _, _| 1.0).0;
    for launch in &mut run.launches {
        let visit = launch.cell / 2 * 10 + launch.round as usize;
        launch.hosts = vec![format!("n{}", visit % hosts)];
    }
    run
}

/// In how many of `runs` a host is named, where the hosts are alike. The cells differ in their noise, and
/// in some a fifth of the launches take twice as long.
fn false_alarms(mut run: Run, runs: u64) -> usize {
    let mut alarms = 0;
    for seed in 0..runs {
        let mut random = Random::new(seed);
        for launch in &mut run.launches {
            let comparison = launch.cell / 2;
            let noise = [0.02, 0.1, 0.5][comparison % 3];
            let is_in_slow_mode = comparison % 2 == 0 && random.factor(1.0) > 2.3;
            let mode = if is_in_slow_mode { 2.0 } else { 1.0 };
            launch.sizes[0].series[0].samples[0] = 1e-6 * mode * random.factor(noise);
        }
        alarms += usize::from(names_a_host(&run));
    }
    println!("a host is named in {alarms} of {runs} runs");
    alarms
}

#[test]
fn noise_seldom_names_one_of_8_hosts() {
    assert!(false_alarms(spread_over(8, 6), 200) <= 4);
}

#[test]
#[ignore = "makes up large runs"]
fn among_1024_hosts_noise_names_none_and_a_slow_one_is_found() {
    let mut run = spread_over(1024, 400);
    assert!(false_alarms(run.clone(), 10) <= 1);
    for launch in &mut run.launches {
        if launch.hosts == ["n700"] {
            launch.sizes[0].series[0].samples[0] *= 1.3;
        }
    }
    assert_names(&findings::of(&run), &["n700"]);
}

#[test]
fn a_host_with_two_of_ten_launches_breaks_no_limit_and_loosens_no_reference() {
    let slow = |_, _, host| if host == 3 { 1.5 } else { 1.0 };
    let mut run = going_round(5, 4, slow).at_most(1.2);
    for launch in &mut run.0.launches {
        let rank = RankUsage {
            host: launch.hosts[0].clone(),
            ..RankUsage::default()
        };
        launch.observed = Some(Observation {
            ranks: vec![rank],
            ..Observation::default()
        });
    }
    let dataset = Dataset::of(&run.0);
    for point in &dataset.limits()[0].points {
        assert_ne!(point.outcome, LimitOutcome::Broken);
    }
    let references = References::of(&dataset, true);
    assert_eq!(references.points.len(), 4);
    for point in &references.points {
        assert!((point.reference.value / 1e-6 - 1.0).abs() < 0.01);
        assert_eq!(point.reference.tolerance, 0.1);
    }
    assert!(references.warnings[0].starts_with("A slow host: Launches on n3 were "));
}

#[test]
fn a_host_that_only_one_side_had_twice_gives_no_verdict_and_no_winner() {
    for factor in [1.3, 3.0, 100.0] {
        let truth = |cell, _, host| if (cell, host) == (1, 3) { factor } else { 1.0 };
        for (margin, adjust) in [(None, false), (Some(0.05), false), (None, true)] {
            let mut run = going_round(5, 2, truth).against("load=0", margin);
            for launch in &mut run.0.launches {
                // The probes are slow on the slow host too.
                let measurement = &mut launch.sizes[0];
                let reading = if measurement.series[0].samples[0] > 1.2e-6 {
                    factor
                } else {
                    1.0
                };
                measurement.state = MachineState::new([Some(1e-7 * reading); 4]);
            }
            let dataset = Dataset::of(&run.0).adjusting(adjust);
            let verdict = dataset.comparisons()[0].pairs[0].verdict;
            let is_change = matches!(verdict, Verdict::Regressed | Verdict::Improved);
            assert!(!is_change, "{factor} {margin:?} {adjust}");

            let axes = [("load".to_owned(), Value::from(0u32))];
            let best = dataset.candidate_sets(&axes)[0].best(8).unwrap();
            assert_eq!(best.ties.len(), 1, "{factor}");
        }
    }
}
