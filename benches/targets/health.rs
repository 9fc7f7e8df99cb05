//! A health run of thousands of made-up hosts: whom it names, and what its verdicts and its report cost.

#[path = "../../tests/health/fake.rs"]
mod fake;

use fake::{Cluster, Noise, RECORDED, launches};
use mpitrial::analysis::health::{Condition, Diagnosis};

use crate::sides::{Side, at_most, print_figure, print_median, race, scaled};
use crate::workbench::{Cost, Workbench};

const HOSTS: usize = 4096;
const WAYS: [&str; 3] = ["bandwidth", "compute time", "memory bandwidth"];

struct Outcome {
    is_found: [bool; 3],
    /// How many other hosts and links are not healthy.
    others: usize,
    sweep: usize,
    retests: usize,
}

/// With a host that is 20% slow in each of the ways.
fn run(noise: &Noise, seed: usize) -> Outcome {
    let slow = [0, 1, 2].map(|place| (seed * 97 + place * 1301) % HOSTS);
    let speed = |name: &str, from: usize, to: usize| {
        let is_slow = WAYS
            .iter()
            .zip(slow)
            .any(|(way, host)| *way == name && [from, to].contains(&host));
        if is_slow { 0.8 } else { 1.0 }
    };
    let run = Cluster {
        seed: seed as u64,
        noise,
        speed: &speed,
        ..Cluster::of(HOSTS)
    }
    .run();
    let Diagnosis { hosts, links, .. } = Diagnosis::of(&run).unwrap();
    let others = (0..HOSTS)
        .filter(|host| hosts[*host].verdict != Condition::Healthy && !slow.contains(host));
    Outcome {
        is_found: slow.map(|host| hosts[host].verdict == Condition::Slow),
        others: others.count() + links.len(),
        sweep: launches(&run, "sweep"),
        retests: launches(&run, "retest"),
    }
}

/// `NOISE` in the environment names a file like `noise.json`, to take its place.
pub fn measure(workbench: &Workbench) {
    let read = |file| serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let noise = &std::env::var_os("NOISE").map_or(RECORDED.clone(), read);
    let outcomes: Vec<Outcome> = std::thread::scope(|scope| {
        let half = |first| {
            move || Vec::from_iter((first..scaled(100)).step_by(2).map(|seed| run(noise, seed)))
        };
        [0, 1]
            .map(|first| scope.spawn(half(first)))
            .into_iter()
            .flat_map(|it| it.join().unwrap())
            .collect()
    });
    let share = |holds: &dyn Fn(&Outcome) -> bool| {
        100.0 * outcomes.iter().filter(|it| holds(it)).count() as f64 / outcomes.len() as f64
    };
    for (index, way) in WAYS.iter().enumerate() {
        let what = format!("runs that name the host that is 20% slow in {way}");
        print_figure(
            &what,
            Some(95.0..=100.0),
            "%",
            share(&|it| it.is_found[index]),
        );
    }
    print_figure(
        "runs in which anything else is not healthy",
        None,
        "%",
        share(&|it| it.others > 0),
    );
    let few = launches(
        &Cluster {
            noise,
            ..Cluster::of(64)
        }
        .run(),
        "sweep",
    );
    let most = |count: fn(&Outcome) -> usize| outcomes.iter().map(count).max().unwrap() as f64;
    print_figure(
        "launches of the sweep, over those for 64 hosts",
        at_most(1.0),
        "",
        most(|it| it.sweep) / few as f64,
    );
    print_figure(
        "the most launches for suspects",
        None,
        "",
        most(|it| it.retests),
    );

    let (cluster, folder) = (
        Cluster {
            cores: 64,
            noise,
            ..Cluster::of(HOSTS)
        },
        workbench.path("health"),
    );
    cluster.plan(&folder);
    cluster.drive(&folder).1.unwrap();
    let costs = race(
        6,
        &[Box::new(|| workbench.mpitrial("report health --out health.html")) as Side<Cost>],
    );
    let of = |figure: fn(&Cost) -> f64| costs[0].iter().map(figure).collect::<Vec<_>>();
    let what = "verdicts and `report`, with 64 cores a host";
    print_median(
        &format!("{what}: time"),
        at_most(10.0),
        "s",
        &of(|cost| cost.seconds),
    );
    print_median(
        &format!("{what}: memory"),
        at_most(1000.0),
        "MB",
        &of(|cost| cost.megabytes),
    );
}
