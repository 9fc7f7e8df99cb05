//! How time and memory grow with the number of stored runs, and with their rounds.

use mpitrial::model::{
    Better, CompareSpec, Header, KernelInfo, Launch, Measurement, MetricInfo, Series, StoredCell,
};
use mpitrial::store::Store;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::sides::{Side, at_most, print_median, print_ratio, race};
use crate::workbench::{Cost, Workbench};

/// Two sweeps of 10 sizes, with few samples, so that reading them does not hide the analysis.
/// Launches differ by up to 10%, and whole runs by up to 3%.
fn store(workbench: &Workbench, name: &str, number: u64, rounds: u32, level: f64) {
    let mut noise = ChaCha8Rng::seed_from_u64(number);
    let time = MetricInfo {
        name: "time".into(),
        unit: "s".into(),
        better: Better::Lower,
        definition: String::new(),
    };
    let kernel = KernelInfo {
        name: "pingpong".into(),
        metrics: vec![time],
        ..KernelInfo::default()
    };
    let sizes: Vec<u64> = (0..10).map(|power| 8 << power).collect();
    let cell = |transport: &str| {
        let keys = [
            ("kernel".into(), "pingpong".into()),
            ("transport".into(), transport.into()),
        ]
        .into();
        StoredCell {
            keys,
            sizes: sizes.clone(),
            rounds,
            ..StoredCell::default()
        }
    };
    let header = Header {
        started: format!("{}-01-01T00:00:00Z", 2000 + number),
        columns: vec!["kernel".into(), "transport".into()],
        kernels: [(kernel.name.clone(), kernel)].into(),
        cells: vec![cell("shm"), cell("tcp")],
        compare: vec![CompareSpec::new("transport".into(), "shm".into())],
        ..Header::default()
    };
    let level = level * noise.random_range(0.97..1.03);
    let (mut store, mut launches) = (
        Store::create(&workbench.path(name), &header).unwrap(),
        Vec::new(),
    );
    for (round, cell) in (1..=rounds).flat_map(|round| [(round, 0), (round, 1)]) {
        let measurement = |&size: &u64| {
            let centre = level * (1e-6 + size as f64 * 1e-10) * noise.random_range(0.9..1.1);
            let samples = (0..5)
                .map(|_| centre * noise.random_range(0.97..1.03))
                .collect();
            let series = vec![Series {
                metric: "time".into(),
                samples,
                ..Series::default()
            }];
            Measurement {
                size,
                series,
                ..Measurement::default()
            }
        };
        launches.push(Launch {
            cell,
            round,
            sizes: sizes.iter().map(measurement).collect(),
            ..Launch::default()
        });
        // A child's peak memory is at least its parent's, which must therefore stay small.
        if launches.len() == 20 {
            store.append(&std::mem::take(&mut launches)).unwrap();
        }
    }
    store.append(&launches).unwrap();
}

pub fn measure(workbench: &Workbench) {
    for count in [100, 1000] {
        for number in 0..count {
            // Every point changes once, so that there is a change point to find.
            let level = if 2 * number < count { 1.0 } else { 1.5 };
            store(
                workbench,
                &format!("runs{count}/{number}"),
                number,
                10,
                level,
            );
        }
        store(workbench, &format!("rounds{count}"), 0, count as u32, 1.0);
    }
    store(workbench, "new", 1000, 10, 1.0);
    let of_runs = [
        "history runsN",
        "compare runsN new",
        "report runsN",
        "export runsN",
        "runs runsN",
    ];
    let of_rounds = [
        "compare roundsN",
        "report roundsN",
        "export roundsN --level launch",
    ];
    for (what, command) in of_runs
        .map(|line| ("runs", line))
        .into_iter()
        .chain(of_rounds.map(|line| ("rounds", line)))
    {
        let lines = ["100", "1000"].map(|count| command.replace('N', count) + " >/dev/null");
        let costs = race(
            6,
            &lines
                .each_ref()
                .map(|line| Box::new(|| workbench.mpitrial(line)) as Side<Cost>),
        );
        let name = command.split(' ').next().unwrap();
        let print = |figure: &str, of: fn(&Cost) -> f64| {
            let [few, many] = [0, 1].map(|side| Vec::from_iter(costs[side].iter().map(of)));
            print_ratio(
                &format!("`{name}`, 1,000 {what} over 100: {figure}"),
                at_most(12.0),
                &many,
                &few,
            );
        };
        let seconds = Vec::from_iter(costs[0].iter().map(|cost| cost.seconds));
        print_median(&format!("`{name}` of 100 {what}"), None, "s", &seconds);
        print("time", |cost| cost.seconds);
        print("memory", |cost| cost.megabytes);
    }
}
