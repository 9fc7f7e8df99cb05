//! The part `stored`: how time and memory grow with the number of stored runs, and with their rounds.

use mpitrial::model::{
    Better, CompareSpec, Header, KernelInfo, Launch, Measurement, MetricInfo, Series, StoredCell,
};
use mpitrial::store::Store;
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::sides::{MAX_TENFOLD_GROWTH, at_most, print_median, print_ratio, race};
use crate::workbench::{Workbench, megabytes, seconds};

/// The commands that read a folder of many runs. `N` stands for the number of runs.
const COMMANDS_ON_RUNS: [&str; 5] = [
    "history runsN",
    "compare runsN new",
    "report runsN",
    "export runsN",
    "runs runsN",
];

/// The commands that read one run of many rounds. `N` stands for the number of rounds.
const COMMANDS_ON_ROUNDS: [&str; 3] = [
    "compare roundsN",
    "report roundsN",
    "export roundsN --level launch",
];

/// The number of samples at each size. It is small, so that reading them does not hide the analysis.
const SAMPLES: usize = 5;

/// The number of launches that are held in memory before they are stored. A child's peak memory is
/// at least its parent's, which must therefore stay small.
const BATCH_SIZE: usize = 20;

/// The part `stored`.
pub fn measure(workbench: &Workbench) {
    for count in [100, 1000] {
        for number in 0..count {
            // Every point changes once, so that there is a change point to find.
            let level = if 2 * number < count { 1.0 } else { 1.5 };
            let name = format!("runs{count}/{number}");
            store_run(workbench, &name, number, 10, level);
        }
        store_run(workbench, &format!("rounds{count}"), 0, count as u32, 1.0);
    }
    store_run(workbench, "new", 1000, 10, 1.0);

    for command in COMMANDS_ON_RUNS {
        measure_growth(workbench, command, "runs");
    }
    for command in COMMANDS_ON_ROUNDS {
        measure_growth(workbench, command, "rounds");
    }
}

/// Runs a command with 100 and with 1,000 for its `N`, and prints how time and memory grow.
/// `counted` says what `N` counts.
fn measure_growth(workbench: &Workbench, command: &str, counted: &str) {
    let small_args = command.replace('N', "100") + " >/dev/null";
    let large_args = command.replace('N', "1000") + " >/dev/null";
    let [small, large] = race(
        6,
        [
            Box::new(|| workbench.mpitrial(&small_args)),
            Box::new(|| workbench.mpitrial(&large_args)),
        ],
    );

    let name = command.split(' ').next().unwrap();
    let what = format!("`{name}` of 100 {counted}");
    print_median(&what, None, "s", &seconds(&small));

    let growth = at_most(MAX_TENFOLD_GROWTH);
    let what = format!("`{name}`, 1,000 {counted} over 100: time");
    print_ratio(&what, growth.clone(), &seconds(&large), &seconds(&small));
    let what = format!("`{name}`, 1,000 {counted} over 100: memory");
    print_ratio(&what, growth, &megabytes(&large), &megabytes(&small));
}

/// Stores a simulated run of two cells with 10 sizes.
///
/// `number` seeds the noise and dates the run, and `level` multiplies all its times. Launches differ
/// by up to 10%, and whole runs by up to 3%.
fn store_run(workbench: &Workbench, name: &str, number: u64, rounds: u32, level: f64) {
    let mut noise = ChaCha8Rng::seed_from_u64(number);
    let level = level * noise.random_range(0.97..1.03);
    let sizes: Vec<u64> = (0..10).map(|power| 8 << power).collect();
    let header = header(number, &sizes, rounds);
    let mut store = Store::create(&workbench.path(name), &header).unwrap();

    let mut launches = Vec::new();
    for round in 1..=rounds {
        for cell in 0..header.cells.len() {
            let mut launch = Launch {
                cell,
                round,
                ..Launch::default()
            };
            for &size in &sizes {
                launch.sizes.push(measurement(size, level, &mut noise));
            }
            launches.push(launch);
            if launches.len() == BATCH_SIZE {
                store.append(&launches).unwrap();
                launches.clear();
            }
        }
    }
    store.append(&launches).unwrap();
}

/// The header of a run that compares `pingpong` over two transports. Runs are a year apart.
fn header(number: u64, sizes: &[u64], rounds: u32) -> Header {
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
    Header {
        started: format!("{}-01-01T00:00:00Z", 2000 + number),
        columns: vec!["kernel".into(), "transport".into()],
        kernels: [(kernel.name.clone(), kernel)].into(),
        cells: vec![cell("shm", sizes, rounds), cell("tcp", sizes, rounds)],
        compare: vec![CompareSpec::new("transport".into(), "shm".into())],
        ..Header::default()
    }
}

fn cell(transport: &str, sizes: &[u64], rounds: u32) -> StoredCell {
    let keys = [
        ("kernel".into(), "pingpong".into()),
        ("transport".into(), transport.into()),
    ];
    StoredCell {
        keys: keys.into(),
        sizes: sizes.to_vec(),
        rounds,
        ..StoredCell::default()
    }
}

/// Random times of a link with a latency of 1 µs and a bandwidth of 10 GB/s, multiplied by `level`.
fn measurement(size: u64, level: f64, noise: &mut ChaCha8Rng) -> Measurement {
    let centre = level * (1e-6 + size as f64 * 1e-10) * noise.random_range(0.9..1.1);
    let samples = (0..SAMPLES)
        .map(|_| centre * noise.random_range(0.97..1.03))
        .collect();
    let series = Series {
        metric: "time".into(),
        samples,
        ..Series::default()
    };
    Measurement {
        size,
        series: vec![series],
        ..Measurement::default()
    }
}
