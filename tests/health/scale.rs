//! Thousands of hosts.

use super::*;

fn launches(run: &Run, stage: &str) -> usize {
    let stage_of = |cell: usize| run.header.cells[cell].keys["stage"].to_string();
    run.launches.iter().filter(|launch| stage_of(launch.cell).starts_with(stage)).count()
}

#[test]
fn a_thousand_hosts_take_the_sweep_of_64_and_each_has_a_square_in_the_report() {
    let (sandbox, speed) = (Sandbox::new(), slow_in("bandwidth", 0.8, |from, to| from == 777 || to == 777));
    let cluster = Cluster { speed: &speed, ..Cluster::of(1000) };
    cluster.plan(&sandbox.path("out"));
    let run = cluster.drive(&sandbox.path("out")).0;
    assert_eq!(launches(&run, "sweep"), launches(&Cluster::of(64).run(), "sweep"));
    assert_eq!(named(&run), ["n777 slow"]);
    let page = sandbox.mpitrial("report out").exits(0).stdout;
    assert_eq!(page.matches("<title>n777: ").count(), 7);
}

/// Each run has a host that is 20% slow in each of three ways.
#[test]
#[ignore = "40 runs of 4,096 hosts take minutes"]
fn among_4096_hosts_one_that_is_a_fifth_slower_is_found_in_95_runs_of_100() {
    let runs = std::env::var("RUNS").map_or(0..40, |first| {
        let first = first.parse().unwrap();
        first..first + 10
    });
    let indicators = ["bandwidth", "compute time", "memory bandwidth"];
    let (mut found, mut others, mut most) = ([0; 3], Vec::new(), (0, 0));
    for seed in runs.clone() {
        let slow = [0, 1, 2].map(|place| (seed as usize * 97 + place * 1301) % 4096);
        let speed = |name: &str, from: usize, to: usize| {
            let is_slow =
                indicators.iter().zip(slow).any(|(it, host)| *it == name && [from, to].contains(&host));
            if is_slow { 0.8 } else { 1.0 }
        };
        let run = Cluster { seed, speed: &speed, ..Cluster::of(4096) }.run();
        let mut named = named(&run);
        for (found, host) in found.iter_mut().zip(slow) {
            *found += named.extract_if(.., |name| *name == format!("n{host} slow")).count();
        }
        others.extend(named);
        most = (most.0.max(launches(&run, "sweep")), most.1.max(launches(&run, "retest")));
    }
    let runs = runs.count();
    eprintln!("of {runs} runs, found in {found:?}; also named: {others:?}; most launches: {most:?}");
    assert!(found.iter().all(|found| 100 * found >= 95 * runs) && most.0 + most.1 <= 64);
    assert!(others.iter().filter(|name| name.ends_with("slow")).count() <= runs.div_ceil(10));
}
