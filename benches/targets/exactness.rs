//! The parts `exactness` and `kernels`: the time that a kernel reports, divided by the time of a bare
//! C loop that makes the same calls under the same launcher flags.
//!
//! NetPIPE and IMB are compared with the same loop, if they are installed.

use std::ops::RangeInclusive;

use mpitrial::analysis::series_value;
use mpitrial::base::text::units;
use mpitrial::model::{Measurement, Statistic};
use mpitrial::store::import;

use crate::peers::{Peer, on_mpich};
use crate::sides::{Side, print_ratio, race_all};
use crate::workbench::{MPIS, Workbench, bound_pair_suite};

/// The range for a kernel's time over the bare loop's.
const TARGET: RangeInclusive<f64> = 0.98..=1.02;

/// A kernel at one size.
struct Case {
    kernel: &'static str,
    size: u64,
    /// Further keys of the matrix.
    keys: &'static str,
}

const CASES: [Case; 5] = [
    Case {
        kernel: "pingpong",
        size: 8,
        keys: "",
    },
    Case {
        kernel: "pingpong",
        size: 1 << 20,
        keys: "",
    },
    Case {
        kernel: "message-rate",
        size: 8,
        keys: "params.peer = 'null'",
    },
    Case {
        kernel: "bandwidth",
        size: 4096,
        keys: "",
    },
    Case {
        kernel: "allreduce",
        size: 8,
        keys: "params.datatype = 'float'",
    },
];

/// The one-sided, halo and non-blocking kernels, which the part `kernels` measures.
const FURTHER_KERNELS: [&str; 4] = ["put", "get", "halo", "iallreduce"];

/// The part `exactness`.
pub fn measure(workbench: &Workbench) {
    compare_all(workbench, &CASES);
}

/// The part `kernels`.
pub fn further_kernels(workbench: &Workbench) {
    let cases = FURTHER_KERNELS.map(|kernel| Case {
        kernel,
        size: 8,
        keys: "",
    });
    compare_all(workbench, &cases);
}

fn compare_all(workbench: &Workbench, cases: &[Case]) {
    for (mpi, mpi_name) in MPIS {
        for case in cases {
            compare(workbench, mpi, mpi_name, case);
        }
    }
}

/// Prints the ratios of our kernel and of each peer to the bare loop.
fn compare(workbench: &Workbench, mpi: &str, mpi_name: &str, case: &Case) {
    let Case { kernel, size, keys } = *case;
    // MPICH's launcher does not bind by default. The flag binds every side alike.
    let suite = bound_pair_suite(mpi, kernel, &size.to_string(), keys);
    let launcher = workbench.launcher(&suite);
    let bare_loop = format!("{launcher} ./bare-{mpi} {kernel} {size}");
    let peers = installed_peers(workbench, mpi, case);

    let mut sides: Vec<Side<f64>> = vec![
        Box::new(|| bare_time(workbench, &bare_loop)),
        Box::new(|| kernel_time(workbench, &suite)),
    ];
    for peer in &peers {
        let command = format!("{launcher} {}", peer.command);
        sides.push(Box::new(move || peer_time(workbench, &command)));
    }
    let times = race_all(100, &sides);
    let bare_times = &times[0];
    let kernel_times = &times[1];

    let at = format!("at {}, {mpi_name}", units::size(size));
    let what = format!("`{kernel}` {at}, over the bare loop");
    print_ratio(&what, Some(TARGET), kernel_times, bare_times);
    for (peer, peer_times) in peers.iter().zip(&times[2..]) {
        let what = format!("{} {at}, over the bare loop", peer.name);
        print_ratio(&what, None, peer_times, bare_times);
    }
}

/// Runs the bare loop, which prints its time and nothing else.
fn bare_time(workbench: &Workbench, command: &str) -> f64 {
    let output = workbench.shell(command).output();
    output.trim().parse().unwrap()
}

/// Runs a suite of one launch at one size, and returns the time that its kernel reports.
pub fn kernel_time(workbench: &Workbench, suite: &str) -> f64 {
    let (_, run) = workbench.run(suite);
    median_time(&run.launches[0].sizes[0])
}

/// Runs another benchmark, and returns the time that it prints for its last size.
fn peer_time(workbench: &Workbench, command: &str) -> f64 {
    let output = workbench.shell(command).output();
    let tables = import::parse(&output, None).unwrap();
    let launch = tables[0].launch.as_ref().unwrap();
    median_time(launch.sizes.last().unwrap())
}

/// The median time of an operation. For a non-blocking one, this is the time without overlapping work.
fn median_time(measurement: &Measurement) -> f64 {
    for metric in ["pure", "time_pure", "time"] {
        if let Some(series) = measurement
            .series
            .iter()
            .find(|series| series.metric == metric)
        {
            return series_value(measurement, series, Statistic::Median).unwrap();
        }
    }
    panic!("the measurement has no time");
}

/// The other benchmarks that are installed and have a test for this case.
fn installed_peers(workbench: &Workbench, mpi: &str, case: &Case) -> Vec<Peer> {
    let Case { kernel, size, .. } = *case;
    let repeats = if size < 4096 { 50_000 } else { 200 };
    let mut peers = Vec::new();

    if kernel == "pingpong"
        && let Ok(program) = which::which(netpipe_program(mpi))
    {
        let command = format!(
            "{} -l {size} -u {size} -p 0 -n {} >/dev/null; cat np.out",
            program.display(),
            repeats / 3
        );
        peers.push(Peer {
            name: "NetPIPE",
            command,
        });
    }

    if mpi == "mpich"
        && let Some(test) = imb_test(kernel)
    {
        let log = size.ilog2();
        let command = format!("{test} -msglog {log}:{log} -zero_size off -iter {repeats},1000");
        if let Some(command) = on_mpich(workbench, &command) {
            peers.push(Peer {
                name: "IMB",
                command,
            });
        }
    }
    peers
}

/// The name of Debian's NetPIPE for an MPI.
pub fn netpipe_program(mpi: &str) -> &'static str {
    if mpi == "mpich" {
        "NPmpich2"
    } else {
        "NPopenmpi"
    }
}

/// The program and the test of IMB that do the same as a kernel.
fn imb_test(kernel: &str) -> Option<&'static str> {
    match kernel {
        "pingpong" => Some("IMB-MPI1 PingPong"),
        "put" => Some("IMB-RMA Unidir_put"),
        "get" => Some("IMB-RMA Unidir_get"),
        // Exchange receives with `MPI_Recv`.
        "halo" => Some("IMB-MPI1 Exchange"),
        "iallreduce" => Some("IMB-NBC Iallreduce"),
        _ => None,
    }
}
