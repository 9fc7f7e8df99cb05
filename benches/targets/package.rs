//! The parts `first-report` and `packaged-kit`, which measure the file that `./package.sh` wrote.

use std::path::Path;

use mpitrial::base::text::escape::quote;

use crate::exactness::kernel_time;
use crate::sides::{at_most, print_median, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

/// What `./package.sh` wrote.
struct Package {
    /// The folder `dist`, quoted for the shell.
    dist: String,
    /// The size of `dist/mpitrial`.
    bytes: u64,
}

/// Finds the package. If there is none, it tells the user how to make one.
fn find_package() -> Option<Package> {
    let folder = Path::new(env!("CARGO_MANIFEST_DIR")).join("dist");
    let Ok(file) = folder.join("mpitrial").metadata() else {
        eprintln!("there is no dist/mpitrial to measure: run ./package.sh");
        return None;
    };
    Some(Package {
        dist: quote(&folder.to_string_lossy()),
        bytes: file.len(),
    })
}

/// The part `first-report`: the package's size, and the time from installing it to the first report.
pub fn first_report(workbench: &Workbench) {
    let Some(Package { dist, bytes }) = find_package() else {
        return;
    };
    let megabytes = bytes as f64 / 1e6;
    print_median("the packaged file", at_most(40.0), "MB", &[megabytes]);

    let copy_file = format!("mkdir bin; cp {dist}/mpitrial bin");
    let install_wheel = format!("python3 -m venv .; bin/pip install --no-index {dist}/*.whl");
    let [with_file, with_wheel] = race(
        3,
        [
            Box::new(|| time_to_first_report(workbench, &copy_file)),
            Box::new(|| time_to_first_report(workbench, &install_wheel)),
        ],
    );
    let what = "from copying the file to `quick`'s report";
    print_median(what, at_most(15.0), "s", &with_file);
    let what = "from making an environment for the wheel to `quick`'s report";
    print_median(what, at_most(15.0), "s", &with_wheel);
}

/// The seconds for installing `bin/mpitrial` into an empty folder, and running it with an empty cache.
fn time_to_first_report(workbench: &Workbench, install: &str) -> f64 {
    workbench.shell("rm -rf first && mkdir first");
    let script = format!("cd first; {install}; MPITRIAL_CACHE=cache bin/mpitrial run");
    workbench.shell(&script).seconds
}

/// The part `packaged-kit`: whether the packaged kit reports the same time as one that is built from source.
pub fn exactness(workbench: &Workbench) {
    let Some(Package { dist, .. }) = find_package() else {
        return;
    };
    for (mpi, mpi_name) in MPIS {
        workbench.shell(&format!(
            "{dist}/mpitrial prepare --mpi {mpi} --out packaged-{mpi}"
        ));
        let suite = format!(
            "measure.rounds = 1\n\
             launch.launcher_args = ['--bind-to', 'core']\n\
             matrix = {{ kernel = 'pingpong', mpi = '{mpi}', transport = 'shm', sizes = 8 }}\n"
        );
        let packaged_suite = format!("{suite}mpi.{mpi}.kit = 'packaged-{mpi}'");
        let [packaged, built] = race(
            120,
            [
                Box::new(|| kernel_time(workbench, &packaged_suite)),
                Box::new(|| kernel_time(workbench, &suite)),
            ],
        );
        let what =
            format!("`pingpong` at 8 B, {mpi_name}: the packaged kit over one built in place");
        print_ratio(&what, Some(0.98..=1.02), &packaged, &built);
    }
}
