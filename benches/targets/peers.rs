//! Our kernels beside the tests of OSU and IMB that do the same: what they report, and how long a launch takes.
//!
//! All sides run on Debian's MPICH, so the tools must have been built for its binary interface.

use std::path::PathBuf;

use mpitrial::analysis::series_value;
use mpitrial::import;
use mpitrial::model::{Measurement, Statistic};
use mpitrial::text::escape::quote;
use mpitrial::text::units;

use crate::sides::{Side, at_most, print_ratio, race};
use crate::workbench::Workbench;

const SHOWN_SIZES: [u64; 3] = [8, 64 << 10, 1 << 20];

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

/// One launch of a sweep.
struct Sweep {
    seconds: f64,
    sizes: Vec<Measurement>,
}

impl Sweep {
    /// The seconds for one message or call. Of a bandwidth test, the tools print only the bandwidth.
    fn time_at(&self, size: u64) -> f64 {
        let measurement = self
            .sizes
            .iter()
            .find(|measurement| measurement.size == size)
            .unwrap();
        let value = |metric: &str| {
            let series = measurement
                .series
                .iter()
                .find(|series| series.metric == metric)?;
            series_value(measurement, series, Statistic::Median)
        };
        value("time").unwrap_or_else(|| size as f64 / value("bandwidth").unwrap())
    }
}

/// Makes a tool's command run on MPICH's library, or gives none if the tool is not installed. The program is copied,
/// since in its own folder it would load the library that it came with.
pub fn on_mpich(workbench: &Workbench, command: &str) -> Option<String> {
    let name = command.split(' ').next()?;
    let named_imb =
        std::env::var_os("IMB").map(|program| PathBuf::from(program).with_file_name(name));
    let program = named_imb
        .filter(|program| program.exists())
        .or(which::which(name).ok())?;
    workbench.shell(&format!(
        "cp -f {} .
        library=$(ldd bare-mpich | awk '/libmpi/ {{ print $3; exit }}')
        for alias in libmpi.so.12 libmpi.so.0; do ln -sf \"$library\" $alias; done
        LD_LIBRARY_PATH=. ldd {name} | grep -E '=> \\./libmpi\\.so|libmpich\\.so'",
        quote(&program.to_string_lossy())
    ));
    Some(format!("env LD_LIBRARY_PATH=. ./{command}"))
}

pub fn measure(workbench: &Workbench) {
    for case in &CASES {
        compare(workbench, case);
    }
}

fn compare(workbench: &Workbench, case: &Case) {
    let Case { kernel, keys, .. } = case;
    // The tools' sums begin with one element.
    let smallest = if *kernel == "allreduce" { 4 } else { 1 };
    let mut tools = Vec::new();
    if let Some(command) = case.osu.and_then(|command| on_mpich(workbench, command)) {
        tools.push(("OSU", format!("{command} -m {smallest}:4194304")));
    }
    if let Some(command) = case.imb.and_then(|command| on_mpich(workbench, command)) {
        tools.push(("IMB", command));
    }
    if tools.is_empty() {
        eprintln!("neither OSU nor IMB is installed for {kernel}");
        return;
    }

    let suite = format!(
        "measure.rounds = 1\nlaunch.launcher_args = ['--bind-to', 'core']\n[matrix]\nkernel = '{kernel}'\n\
         mpi = 'mpich'\nranks = 2\ntransport = 'shm'\nsizes = '{smallest}..4MiB *2'\n{keys}"
    );
    let launcher = &workbench.launcher(&suite);
    let mut sides: Vec<Side<Sweep>> = vec![Box::new(|| our_sweep(workbench, &suite))];
    for (_, command) in &tools {
        sides.push(Box::new(move || {
            their_sweep(workbench, &format!("{launcher} {command}"))
        }));
    }
    let sweeps = race(20, &sides);

    let ours = &sweeps[0];
    let name = if keys.is_empty() {
        format!("`{kernel}`")
    } else {
        format!("`{kernel}` with `{keys}`")
    };
    for ((tool, _), theirs) in tools.iter().zip(&sweeps[1..]) {
        for size in SHOWN_SIZES {
            let times =
                |sweeps: &[Sweep]| Vec::from_iter(sweeps.iter().map(|sweep| sweep.time_at(size)));
            let what = format!("{name} at {}, over {tool}", units::size(size));
            print_ratio(&what, Some(0.85..=1.15), &times(ours), &times(theirs));
        }
        let seconds = |sweeps: &[Sweep]| Vec::from_iter(sweeps.iter().map(|sweep| sweep.seconds));
        let what = format!("a launch of {name} up to 4 MiB, over {tool}'s");
        print_ratio(&what, at_most(1.0), &seconds(ours), &seconds(theirs));
    }
}

fn our_sweep(workbench: &Workbench, suite: &str) -> Sweep {
    let launch = workbench.run(suite).1.launches.remove(0);
    Sweep {
        seconds: launch.seconds,
        sizes: launch.sizes,
    }
}

fn their_sweep(workbench: &Workbench, command: &str) -> Sweep {
    let cost = workbench.shell(command);
    let first_table = import::parse(&cost.text(), None).unwrap().remove(0);
    Sweep {
        seconds: cost.seconds,
        sizes: first_table.launch.unwrap().sizes,
    }
}
