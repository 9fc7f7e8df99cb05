//! The part `health`: health runs on thousands of simulated hosts. It measures whether they name the
//! slow hosts, how many launches they need, and the time and memory of the report.

#[path = "../../tests/offline/health/fake.rs"]
mod fake;

use fake::{Cluster, Noise, RECORDED, launches};
use mpitrial::modes::health::diagnosis::{Condition, Diagnosis};

use crate::sides::{at_most, print_figure, print_median, race, scaled};
use crate::workbench::{Workbench, megabytes, seconds};

const HOSTS: usize = 4096;
/// In every simulated run, one host is slow by each of these indicators.
const INDICATORS: [&str; 3] = ["bandwidth", "compute time", "memory bandwidth"];
/// The speed of a slow host, as a fraction of the usual speed.
const SLOW_SPEED: f64 = 0.8;
/// The number of threads that share the simulated runs.
const THREADS: usize = 2;

/// What one simulated run found, and how many launches it needed.
struct Outcome {
    /// For each indicator, whether the run named the host that is slow by it.
    is_found: [bool; 3],
    /// The number of other hosts and links that the run did not call healthy.
    false_alarms: usize,
    sweep_launches: usize,
    retest_launches: usize,
}

/// The part `health`.
pub fn measure(workbench: &Workbench) {
    let noise = read_noise();
    let outcomes = simulate_all(&noise);
    print_detection(&outcomes);
    print_launches(&outcomes, &noise);
    measure_report(workbench, &noise);
}

/// The recorded noise, or that of a file like `noise.json` which the environment variable `NOISE` names.
fn read_noise() -> Noise {
    let Some(file) = std::env::var_os("NOISE") else {
        return RECORDED.clone();
    };
    let json = std::fs::read(file).unwrap();
    serde_json::from_slice(&json).unwrap()
}

/// Simulates 100 runs, each with its own seed.
fn simulate_all(noise: &Noise) -> Vec<Outcome> {
    std::thread::scope(|scope| {
        let mut threads = Vec::new();
        for first_seed in 0..THREADS {
            let seeds = (first_seed..scaled(100)).step_by(THREADS);
            threads.push(
                scope.spawn(move || seeds.map(|seed| simulate(noise, seed)).collect::<Vec<_>>()),
            );
        }
        let mut outcomes = Vec::new();
        for thread in threads {
            outcomes.extend(thread.join().unwrap());
        }
        outcomes
    })
}

/// Simulates a run that has one slow host for each indicator.
fn simulate(noise: &Noise, seed: usize) -> Outcome {
    let slow_hosts: [usize; 3] = std::array::from_fn(|index| (seed * 97 + index * 1301) % HOSTS);
    let cluster = Cluster {
        seed: seed as u64,
        noise,
        speed: &|indicator, from, to| speed(&slow_hosts, indicator, from, to),
        ..Cluster::of(HOSTS)
    };
    let run = cluster.run();

    let Diagnosis { hosts, links, .. } = Diagnosis::of(&run).unwrap();
    let wrongly_named_hosts = (0..HOSTS)
        .filter(|host| hosts[*host].verdict != Condition::Healthy && !slow_hosts.contains(host))
        .count();
    Outcome {
        is_found: slow_hosts.map(|host| hosts[host].verdict == Condition::Slow),
        false_alarms: wrongly_named_hosts + links.len(),
        sweep_launches: launches(&run, "sweep"),
        retest_launches: launches(&run, "retest"),
    }
}

/// The speed of an indicator from one host to another, or on one host, as a fraction of the usual speed.
fn speed(slow_hosts: &[usize; 3], indicator: &str, from: usize, to: usize) -> f64 {
    for (name, &slow_host) in INDICATORS.into_iter().zip(slow_hosts) {
        if name == indicator && (from == slow_host || to == slow_host) {
            return SLOW_SPEED;
        }
    }
    1.0
}

/// Prints how often the runs named the slow hosts, and how often anything else.
fn print_detection(outcomes: &[Outcome]) {
    let percent = |count: usize| 100.0 * count as f64 / outcomes.len() as f64;
    for (index, indicator) in INDICATORS.iter().enumerate() {
        let found = outcomes.iter().filter(|run| run.is_found[index]).count();
        let what = format!("runs that name the host that is 20% slow in {indicator}");
        print_figure(&what, Some(95.0..=100.0), "%", percent(found));
    }
    let alarmed = outcomes.iter().filter(|run| run.false_alarms > 0).count();
    let what = "runs in which anything else is not healthy";
    print_figure(what, None, "%", percent(alarmed));
}

/// Prints whether the sweep grows with the cluster, and how many launches the retests needed.
fn print_launches(outcomes: &[Outcome], noise: &Noise) {
    let small_cluster = Cluster {
        noise,
        ..Cluster::of(64)
    };
    let small_sweep = launches(&small_cluster.run(), "sweep");
    let max_sweep = outcomes.iter().map(|run| run.sweep_launches).max().unwrap();
    let what = "launches of the sweep, over those for 64 hosts";
    print_figure(
        what,
        at_most(1.0),
        "",
        max_sweep as f64 / small_sweep as f64,
    );

    let max_retests = outcomes
        .iter()
        .map(|run| run.retest_launches)
        .max()
        .unwrap();
    let what = "the most launches for suspects";
    print_figure(what, None, "", max_retests as f64);
}

/// Stores a run of many hosts with many cores, and prints the time and memory of its report.
fn measure_report(workbench: &Workbench, noise: &Noise) {
    let cluster = Cluster {
        cores: 64,
        noise,
        ..Cluster::of(HOSTS)
    };
    let folder = workbench.path("health");
    cluster.plan(&folder);
    // The run is dropped at once, because a child's peak memory is at least its parent's.
    cluster.drive(&folder).1.unwrap();

    let report = || workbench.mpitrial("report health --out health.html");
    let [costs] = race(6, [Box::new(report)]);
    let what = "verdicts and `report`, with 64 cores a host";
    print_median(
        &format!("{what}: time"),
        at_most(10.0),
        "s",
        &seconds(&costs),
    );
    print_median(
        &format!("{what}: memory"),
        at_most(1000.0),
        "MB",
        &megabytes(&costs),
    );
}
