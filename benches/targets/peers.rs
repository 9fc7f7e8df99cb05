//! The part `peers`: our kernels beside the tests of OSU and IMB that do the same. It compares the
//! times that they report, and how long a launch takes.
//!
//! All sides run on Debian's MPICH, so the tools must have been built for its binary interface.

use std::path::PathBuf;

use mpitrial::analysis::series_value;
use mpitrial::base::text::escape::quote;
use mpitrial::base::text::units;
use mpitrial::model::{Measurement, Statistic};
use mpitrial::store::import;

use crate::sides::{Side, at_most, print_ratio, race_all};
use crate::workbench::{Workbench, bound_pair_suite};

/// The sizes of a sweep that get a row in the table.
const SHOWN_SIZES: [u64; 3] = [8, 64 << 10, 1 << 20];

/// A kernel, and the tests of the other tools that do the same.
struct Case {
    kernel: &'static str,
    /// Further keys of the matrix.
    keys: &'static str,
    /// The command of OSU's test, without its sizes.
    osu: Option<&'static str>,
    /// The command of IMB's test, whose default sizes end at 4 MiB.
    imb: Option<&'static str>,
}

const CASES: [Case; 7] = [
    Case {
        kernel: "pingpong",
        keys: "",
        osu: Some("osu_latency"),
        imb: Some("IMB-MPI1 PingPong"),
    },
    // With its default of 1,000 iterations, Uniband takes half a minute.
    Case {
        kernel: "bandwidth",
        keys: "",
        osu: Some("osu_bw"),
        imb: Some("IMB-MPI1 Uniband -iter 20"),
    },
    Case {
        kernel: "allreduce",
        keys: "",
        osu: Some("osu_allreduce -f"),
        imb: Some("IMB-MPI1 Allreduce"),
    },
    Case {
        kernel: "bcast",
        keys: "params.start = 'barrier'",
        osu: Some("osu_bcast -f"),
        imb: Some("IMB-MPI1 Bcast"),
    },
    Case {
        kernel: "put",
        keys: "",
        osu: Some("osu_put_latency"),
        imb: None,
    },
    Case {
        kernel: "put",
        keys: "params.window_kind = 'allocate-unaligned'",
        osu: Some("osu_put_latency"),
        imb: None,
    },
    Case {
        kernel: "put",
        keys: "params.window_kind = 'create'",
        osu: None,
        imb: Some("IMB-RMA Unidir_put"),
    },
];

/// Another benchmark that is installed, with its command for a case.
pub struct Peer {
    pub name: &'static str,
    pub command: String,
}

/// One launch that measures all sizes.
struct Sweep {
    /// The wall time of the launch.
    seconds: f64,
    sizes: Vec<Measurement>,
}

impl Sweep {
    /// The seconds for one message or call. The tools' bandwidth tests print no time, so it is
    /// computed from their bandwidth.
    fn time_at(&self, size: u64) -> f64 {
        let measurement = self
            .sizes
            .iter()
            .find(|measurement| measurement.size == size)
            .unwrap();
        match median(measurement, "time") {
            Some(time) => time,
            None => size as f64 / median(measurement, "bandwidth").unwrap(),
        }
    }
}

/// The median of a metric, if the measurement has that metric.
fn median(measurement: &Measurement, metric: &str) -> Option<f64> {
    let series = measurement
        .series
        .iter()
        .find(|series| series.metric == metric)?;
    series_value(measurement, series, Statistic::Median)
}

/// Rewrites a tool's command so that it runs on MPICH's library. Returns `None` if the tool is not installed.
///
/// The program is copied, since in its own folder it would load the library that it came with.
pub fn on_mpich(workbench: &Workbench, command: &str) -> Option<String> {
    let name = command.split(' ').next()?;
    let program = find_program(name)?;
    workbench.shell(&format!(
        "cp -f {} .
        library=$(ldd bare-mpich | awk '/libmpi/ {{ print $3; exit }}')
        for alias in libmpi.so.12 libmpi.so.0; do ln -sf \"$library\" $alias; done
        LD_LIBRARY_PATH=. ldd {name} | grep -E '=> \\./libmpi\\.so|libmpich\\.so'",
        quote(&program.to_string_lossy())
    ));
    Some(format!("env LD_LIBRARY_PATH=. ./{command}"))
}

/// Looks for a program beside the one that the environment variable `IMB` names, and then on `PATH`.
fn find_program(name: &str) -> Option<PathBuf> {
    if let Some(imb) = std::env::var_os("IMB") {
        let program = PathBuf::from(imb).with_file_name(name);
        if program.exists() {
            return Some(program);
        }
    }
    which::which(name).ok()
}

/// The part `peers`.
pub fn measure(workbench: &Workbench) {
    for case in &CASES {
        compare(workbench, case);
    }
}

fn compare(workbench: &Workbench, case: &Case) {
    let Case { kernel, keys, .. } = *case;
    // The tools' reductions begin with one element, which has 4 bytes.
    let min_size = if kernel == "allreduce" { 4 } else { 1 };
    let peers = installed_peers(workbench, case, min_size);
    if peers.is_empty() {
        eprintln!("neither OSU nor IMB is installed for {kernel}");
        return;
    }

    let suite = bound_pair_suite("mpich", kernel, &format!("'{min_size}..4MiB *2'"), keys);
    let launcher = workbench.launcher(&suite);
    let mut sides: Vec<Side<Sweep>> = vec![Box::new(|| our_sweep(workbench, &suite))];
    for peer in &peers {
        let command = format!("{launcher} {}", peer.command);
        sides.push(Box::new(move || peer_sweep(workbench, &command)));
    }
    let sweeps = race_all(20, &sides);

    let label = if keys.is_empty() {
        format!("`{kernel}`")
    } else {
        format!("`{kernel}` with `{keys}`")
    };
    let ours = &sweeps[0];
    for (peer, theirs) in peers.iter().zip(&sweeps[1..]) {
        print_ratios(&label, peer.name, ours, theirs);
    }
}

/// The tools that are installed and have a test for this case.
fn installed_peers(workbench: &Workbench, case: &Case, min_size: u64) -> Vec<Peer> {
    let mut peers = Vec::new();
    if let Some(test) = case.osu
        && let Some(command) = on_mpich(workbench, test)
    {
        let command = format!("{command} -m {min_size}:4194304");
        peers.push(Peer {
            name: "OSU",
            command,
        });
    }
    if let Some(test) = case.imb
        && let Some(command) = on_mpich(workbench, test)
    {
        peers.push(Peer {
            name: "IMB",
            command,
        });
    }
    peers
}

/// Prints our times over a peer's: those reported at some sizes, and that of a whole launch.
fn print_ratios(label: &str, peer: &str, ours: &[Sweep], theirs: &[Sweep]) {
    for size in SHOWN_SIZES {
        let what = format!("{label} at {}, over {peer}", units::size(size));
        print_ratio(
            &what,
            Some(0.85..=1.15),
            &times_at(ours, size),
            &times_at(theirs, size),
        );
    }
    let what = format!("a launch of {label} up to 4 MiB, over {peer}'s");
    print_ratio(&what, at_most(1.0), &wall_times(ours), &wall_times(theirs));
}

fn times_at(sweeps: &[Sweep], size: u64) -> Vec<f64> {
    sweeps.iter().map(|sweep| sweep.time_at(size)).collect()
}

fn wall_times(sweeps: &[Sweep]) -> Vec<f64> {
    sweeps.iter().map(|sweep| sweep.seconds).collect()
}

fn our_sweep(workbench: &Workbench, suite: &str) -> Sweep {
    let (_, mut run) = workbench.run(suite);
    let launch = run.launches.remove(0);
    Sweep {
        seconds: launch.seconds,
        sizes: launch.sizes,
    }
}

fn peer_sweep(workbench: &Workbench, command: &str) -> Sweep {
    let cost = workbench.shell(command);
    let first_table = import::parse(&cost.output(), None).unwrap().remove(0);
    Sweep {
        seconds: cost.seconds,
        sizes: first_table.launch.unwrap().sizes,
    }
}
