//! The parts `plan`, `report` and `kit`: the time and memory for large plans and runs, and the time
//! for building the first kit.

use mpitrial::model::{Launch, Measurement, StoredCell, Value};
use mpitrial::store::{Run, Store};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::sides::{MAX_TENFOLD_GROWTH, at_most, print_median, print_ratio, race};
use crate::workbench::{Workbench, megabytes, seconds};

/// The number of rounds of an enlarged run.
const ROUNDS: u32 = 10;
/// The number of samples in each series of an enlarged run.
const SAMPLES: usize = 30;
/// The number of launches that are held in memory before they are stored.
const BATCH_SIZE: usize = 100;

/// The targets for a command on the smaller of its two inputs.
struct Budget {
    seconds: f64,
    megabytes: f64,
}

const PLAN_BUDGET: Budget = Budget {
    seconds: 0.3,
    megabytes: 50.0,
};

/// The budget of both `report` and `compare`.
const ANALYSIS_BUDGET: Budget = Budget {
    seconds: 2.0,
    megabytes: 300.0,
};

/// Opens `large.html` in Chromium without any use of the network, and takes a screenshot.
const PAINT_REPORT: &str = "chromium --headless --disable-gpu --no-first-run \
    --disable-background-networking --disable-component-update --disable-sync --disable-quic \
    --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=browser \
    $([ \"$(id -u)\" != 0 ] || echo --no-sandbox) \
    --screenshot=page.png \"file://$PWD/large.html\"";

/// The part `plan`.
pub fn plan(workbench: &Workbench) {
    // The suite has 400 cells for each value of `load`.
    let suite = "[matrix]\n\
                 kernel = ['pingpong', 'bcast']\n\
                 mpi = ['openmpi', 'mpich']\n\
                 transport = ['shm', 'tcp']\n\
                 affinity = ['none', 'spread']\n\
                 scheduler = ['other', 'batch', 'idle', 'nice:1', 'nice:2']\n\
                 ranks = '2..6'";
    workbench.write("large.toml", suite);
    measure_growth(
        workbench,
        "`plan` of 10,000 cells",
        "plan large.toml --format json --set load=1..25 >/dev/null",
        "plan large.toml --format json --set load=1..250 >/dev/null",
        PLAN_BUDGET,
    );
}

/// The part `report`, which also measures `compare`, and Chromium if it is installed.
pub fn report(workbench: &Workbench) {
    let suite = "measure.rounds = 1\n\
                 compare.axis = 'transport'\n\
                 matrix = { kernel = 'pingpong', mpi = 'mpich', transport = ['shm', 'tcp'], sizes = '1..512KiB *2' }";
    let (_, real) = workbench.run(suite);
    store_enlarged(workbench, &real, "large", 500);
    store_enlarged(workbench, &real, "huge", 5000);
    measure_growth(
        workbench,
        "`report` of 10,000 points",
        "report large --out large.html",
        "report huge --out huge.html",
        ANALYSIS_BUDGET,
    );
    measure_growth(
        workbench,
        "`compare` of 10,000 points",
        "compare large --format json >/dev/null",
        "compare huge --format json >/dev/null",
        ANALYSIS_BUDGET,
    );

    if which::which("chromium").is_ok() {
        let [costs] = race(6, [Box::new(|| workbench.shell(PAINT_REPORT))]);
        let what = "starting Chromium and painting that report";
        print_median(what, at_most(3.0), "s", &seconds(&costs));
    }
}

/// The part `kit`, which builds both kits into a cache that is empty at first.
pub fn kit(workbench: &Workbench) {
    let prepare = format!("MPITRIAL_CACHE=cold {} prepare", Workbench::program());

    let first = workbench.shell(&format!("{prepare} --mpi openmpi"));
    let what = "the first kit's build, with its crates downloaded";
    print_median(what, at_most(45.0), "s", &[first.seconds]);

    let second = workbench.shell(&format!("{prepare} --mpi mpich"));
    print_median("the kit for the other family", None, "s", &[second.seconds]);
}

/// Runs `mpitrial` on an input and on one of ten times its size. Prints the time and memory for the
/// first, and how much they grow.
fn measure_growth(
    workbench: &Workbench,
    what: &str,
    args: &str,
    tenfold_args: &str,
    budget: Budget,
) {
    let [small, large] = race(
        6,
        [
            Box::new(|| workbench.mpitrial(args)),
            Box::new(|| workbench.mpitrial(tenfold_args)),
        ],
    );
    let time = seconds(&small);
    let memory = megabytes(&small);
    print_median(
        &format!("{what}: time"),
        at_most(budget.seconds),
        "s",
        &time,
    );
    print_median(
        &format!("{what}: memory"),
        at_most(budget.megabytes),
        "MB",
        &memory,
    );

    let growth = at_most(MAX_TENFOLD_GROWTH);
    print_ratio(
        "ten times that: time",
        growth.clone(),
        &seconds(&large),
        &time,
    );
    print_ratio(
        "ten times that: memory",
        growth,
        &megabytes(&large),
        &memory,
    );
}

/// Stores a run of `cell_count` cells, which are copies of the two cells of a real run with all their evidence.
fn store_enlarged(workbench: &Workbench, real: &Run, name: &str, cell_count: usize) {
    let mut header = real.header.clone();
    header.columns.push("axis.a".to_owned());
    header.columns.push("axis.b".to_owned());
    header.cells = (0..cell_count)
        .map(|index| copy_cell(real, index))
        .collect();
    let mut store = Store::create(&workbench.path(name), &header).unwrap();

    let mut noise = ChaCha8Rng::seed_from_u64(1);
    let cells: Vec<usize> = (0..cell_count).collect();
    for round in 1..=ROUNDS {
        for batch in cells.chunks(BATCH_SIZE) {
            let mut launches = Vec::with_capacity(batch.len());
            for &cell in batch {
                launches.push(copy_launch(real, cell, round, &mut noise));
            }
            store.append(&launches).unwrap();
        }
    }
}

/// A cell of the enlarged run. The real run's two cells take turns, and two axes tell the copies apart.
fn copy_cell(real: &Run, index: usize) -> StoredCell {
    let mut cell = real.header.cells[index % 2].clone();
    cell.rounds = ROUNDS;
    let a = format!("a{}", index / 2 % 10);
    let b = format!("b{}", index / 20);
    cell.keys.insert("axis.a".to_owned(), Value::Text(a));
    cell.keys.insert("axis.b".to_owned(), Value::Text(b));
    cell
}

/// A launch of the enlarged run: the real launch of the cell's original, with new samples.
fn copy_launch(real: &Run, cell: usize, round: u32, noise: &mut ChaCha8Rng) -> Launch {
    let original = real
        .launches
        .iter()
        .find(|launch| launch.cell == cell % 2)
        .unwrap();
    let mut launch = original.clone();
    launch.cell = cell;
    launch.round = round;
    for measurement in &mut launch.sizes {
        resample(measurement, noise);
    }
    launch
}

/// Replaces the samples by random ones of six digits. Their centre is within 10% of the first real
/// sample, and they are within 3% of that centre.
fn resample(measurement: &mut Measurement, noise: &mut ChaCha8Rng) {
    for series in &mut measurement.series {
        let Some(&first) = series.samples.first() else {
            continue;
        };
        let centre = first * noise.random_range(0.9..1.1);
        series.samples.clear();
        for _ in 0..SAMPLES {
            let sample = centre * noise.random_range(0.97..1.03);
            let rounded = format!("{sample:.5e}").parse().unwrap();
            series.samples.push(rounded);
        }
    }
}
