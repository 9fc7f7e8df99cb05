//! Time and memory for large plans and runs, and for the first kit.

use std::fs;

use mpitrial::model::{Launch, Measurement, StoredCell, Value};
use mpitrial::store::{Run, Store};
use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::sides::{Side, at_most, print_median, print_ratio, race};
use crate::workbench::{Cost, Workbench};

/// Runs a command on an input and on one ten times its size.
fn tenfold(workbench: &Workbench, what: &str, args: [String; 2], seconds: f64, megabytes: f64) {
    let sides = args
        .each_ref()
        .map(|args| Box::new(|| workbench.mpitrial(args)) as Side<Cost>);
    let costs = race(6, &sides);
    let of =
        |side: usize, figure: fn(&Cost) -> f64| costs[side].iter().map(figure).collect::<Vec<_>>();
    print_median(
        &format!("{what}: time"),
        at_most(seconds),
        "s",
        &of(0, |cost| cost.seconds),
    );
    print_median(
        &format!("{what}: memory"),
        at_most(megabytes),
        "MB",
        &of(0, |cost| cost.megabytes),
    );
    print_ratio(
        "ten times that: time",
        at_most(12.0),
        &of(1, |cost| cost.seconds),
        &of(0, |cost| cost.seconds),
    );
    print_ratio(
        "ten times that: memory",
        at_most(12.0),
        &of(1, |cost| cost.megabytes),
        &of(0, |cost| cost.megabytes),
    );
}

pub fn plan(workbench: &Workbench) {
    let suite = "[matrix]\nkernel = ['pingpong', 'bcast']\nmpi = ['openmpi', 'mpich']\ntransport = ['shm', 'tcp']\n\
                 affinity = ['none', 'spread']\nscheduler = ['other', 'batch', 'idle', 'nice:1', 'nice:2']\nranks = '2..6'";
    fs::write(workbench.path("large.toml"), suite).unwrap();
    let args = [25, 250]
        .map(|loads| format!("plan large.toml --format json --set load=1..{loads} >/dev/null"));
    tenfold(workbench, "`plan` of 10,000 cells", args, 0.3, 50.0);
}

/// Stores a run that is like a real one, with all its evidence, but has this many sweeps of 20 sizes.
fn enlarge(workbench: &Workbench, real: &Run, name: &str, cells: usize) {
    let mut header = real.header.clone();
    header
        .columns
        .extend(["axis.a".to_owned(), "axis.b".to_owned()]);
    let cell = |index: usize| {
        let mut cell = StoredCell {
            rounds: 10,
            ..real.header.cells[index % 2].clone()
        };
        cell.keys.insert(
            "axis.a".to_owned(),
            Value::Text(format!("a{}", index / 2 % 10)),
        );
        cell.keys
            .insert("axis.b".to_owned(), Value::Text(format!("b{}", index / 20)));
        cell
    };
    header.cells = (0..cells).map(cell).collect();
    let mut store = Store::create(&workbench.path(name), &header).unwrap();
    let mut noise = ChaCha8Rng::seed_from_u64(1);
    for round in 1..=10 {
        let mut launch = |cell: usize| {
            let model = real
                .launches
                .iter()
                .find(|launch| launch.cell == cell % 2)
                .unwrap();
            let mut resample = |measurement: &Measurement| {
                let mut measurement = measurement.clone();
                for series in measurement
                    .series
                    .iter_mut()
                    .filter(|series| !series.samples.is_empty())
                {
                    let centre = series.samples[0] * noise.random_range(0.9..1.1);
                    series.samples = (0..30)
                        .map(|_| {
                            format!("{:.5e}", centre * noise.random_range(0.97..1.03))
                                .parse()
                                .unwrap()
                        })
                        .collect();
                }
                measurement
            };
            Launch {
                cell,
                round,
                sizes: model.sizes.iter().map(&mut resample).collect(),
                ..model.clone()
            }
        };
        for chunk in Vec::from_iter(0..cells).chunks(100) {
            store
                .append(&Vec::from_iter(chunk.iter().map(|cell| launch(*cell))))
                .unwrap();
        }
    }
}

pub fn report(workbench: &Workbench) {
    let suite = "measure.rounds = 1\ncompare.axis = 'transport'\n\
                 matrix = { kernel = 'pingpong', mpi = 'mpich', transport = ['shm', 'tcp'], sizes = '1..512KiB *2' }";
    let real = workbench.run(suite).1;
    enlarge(workbench, &real, "large", 500);
    enlarge(workbench, &real, "huge", 5000);
    let runs = ["large", "huge"];
    tenfold(
        workbench,
        "`report` of 10,000 points",
        runs.map(|run| format!("report {run} --out {run}.html")),
        2.0,
        300.0,
    );
    tenfold(
        workbench,
        "`compare` of 10,000 points",
        runs.map(|run| format!("compare {run} --format json >/dev/null")),
        2.0,
        300.0,
    );

    if which::which("chromium").is_ok() {
        let open = "chromium --headless --disable-gpu --no-first-run --disable-background-networking --disable-component-update \
                    --disable-sync --disable-quic --host-resolver-rules='MAP * ~NOTFOUND' --user-data-dir=browser \
                    $([ \"$(id -u)\" != 0 ] || echo --no-sandbox) --screenshot=page.png \"file://$PWD/large.html\"";
        let seconds = race(6, &[Box::new(|| workbench.shell(open).seconds)]);
        print_median(
            "starting Chromium and painting that report",
            at_most(3.0),
            "s",
            &seconds[0],
        );
    }
}

pub fn kit(workbench: &Workbench) {
    let prepare = |mpi| {
        workbench
            .shell(&format!(
                "MPITRIAL_CACHE=cold {} prepare --mpi {mpi}",
                Workbench::program()
            ))
            .seconds
    };
    print_median(
        "the first kit's build, with its crates downloaded",
        at_most(45.0),
        "s",
        &[prepare("openmpi")],
    );
    print_median(
        "the kit for the other family",
        None,
        "s",
        &[prepare("mpich")],
    );
}
