//! What mpitrial's kernels report, over what a bare loop does under the same launcher flags.

use mpitrial::analysis::series_value;
use mpitrial::import;
use mpitrial::model::{Measurement, Statistic};

use crate::peers::on_mpich;
use crate::sides::{Side, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

/// Kernel, size, further keys of the matrix, and how far from 1 the ratio may be.
type Case = (&'static str, u64, &'static str, f64);

const CASES: [Case; 5] = [
    ("pingpong", 8, "", 0.03),
    ("pingpong", 1 << 20, "", 0.03),
    ("message-rate", 8, "params.peer = 'null'", 0.05),
    ("bandwidth", 4096, "", 0.05),
    ("allreduce", 8, "params.datatype = 'float'", 0.05),
];

const FURTHER_CASES: [Case; 4] = [
    ("put", 8, "", 0.03),
    ("get", 8, "", 0.03),
    ("halo", 8, "", 0.03),
    ("iallreduce", 8, "", 0.03),
];

/// A kernel, and the program and the test of IMB that do the same. Exchange receives with `MPI_Recv`.
const IMB_TESTS: [(&str, &str, &str); 5] = [
    ("pingpong", "IMB-MPI1", "PingPong"),
    ("put", "IMB-RMA", "Unidir_put"),
    ("get", "IMB-RMA", "Unidir_get"),
    ("halo", "IMB-MPI1", "Exchange"),
    ("iallreduce", "IMB-NBC", "Iallreduce"),
];

/// Of a non-blocking operation, the time without work.
pub fn time(measurement: &Measurement) -> f64 {
    let named = |name| {
        measurement
            .series
            .iter()
            .find(|series| series.metric == name)
    };
    let series = ["pure", "time_pure", "time"]
        .into_iter()
        .find_map(named)
        .unwrap();
    series_value(measurement, series, Statistic::Median).unwrap()
}

fn imported(text: &str) -> f64 {
    time(
        import::parse(text, None).unwrap()[0]
            .launch
            .as_ref()
            .unwrap()
            .sizes
            .last()
            .unwrap(),
    )
}

/// Other benchmarks that are installed, with a command for this kernel and size.
fn rivals(
    workbench: &Workbench,
    mpi: &str,
    kernel: &str,
    size: u64,
) -> Vec<(&'static str, String)> {
    let repeats = if size < 4096 { 50_000 } else { 200 };
    let netpipe = which::which(if mpi == "mpich" {
        "NPmpich2"
    } else {
        "NPopenmpi"
    })
    .ok();
    let netpipe = netpipe.filter(|_| kernel == "pingpong").map(|program| {
        (
            "NetPIPE",
            format!(
                "{} -l {size} -u {size} -p 0 -n {} >/dev/null; cat np.out",
                program.display(),
                repeats / 3
            ),
        )
    });
    let mut imb = None;
    if mpi == "mpich"
        && let Some((_, program, test)) = IMB_TESTS.iter().find(|test| test.0 == kernel)
    {
        let log = size.ilog2();
        let command =
            format!("{program} {test} -msglog {log}:{log} -zero_size off -iter {repeats},1000");
        imb = on_mpich(workbench, &command).map(|command| ("IMB", command));
    }
    netpipe.into_iter().chain(imb).collect()
}

pub fn measure(workbench: &Workbench) {
    compare(workbench, &CASES);
}

pub fn further_kernels(workbench: &Workbench) {
    compare(workbench, &FURTHER_CASES);
}

fn compare(workbench: &Workbench, cases: &[Case]) {
    for (mpi, name) in MPIS {
        for &(kernel, size, keys, tolerance) in cases {
            // MPICH's launcher does not bind; the flag binds every side alike.
            let suite = format!(
                "measure.rounds = 1\nlaunch.launcher_args = ['--bind-to', 'core']\n\
                 [matrix]\nkernel = '{kernel}'\nmpi = '{mpi}'\nranks = 2\ntransport = 'shm'\nsizes = {size}\n{keys}"
            );
            let launcher = &workbench.launcher(&suite);
            let rivals = rivals(workbench, mpi, kernel, size);
            let mut sides: Vec<Side<f64>> = vec![
                Box::new(|| {
                    workbench
                        .shell(&format!("{launcher} ./bare-{mpi} {kernel} {size}"))
                        .text()
                        .trim()
                        .parse()
                        .unwrap()
                }),
                Box::new(|| time(&workbench.run(&suite).1.launches[0].sizes[0])),
            ];
            for (_, command) in &rivals {
                sides.push(Box::new(move || {
                    imported(&workbench.shell(&format!("{launcher} {command}")).text())
                }));
            }
            let times = race(100, &sides);
            let at = format!("at {}, {name}", mpitrial::text::units::size(size));
            print_ratio(
                &format!("`{kernel}` {at}, over the bare loop"),
                Some(1.0 - tolerance..=1.0 + tolerance),
                &times[1],
                &times[0],
            );
            for ((rival, _), own) in rivals.iter().zip(&times[2..]) {
                print_ratio(
                    &format!("{rival} {at}, over the bare loop"),
                    None,
                    own,
                    &times[0],
                );
            }
        }
    }
}
