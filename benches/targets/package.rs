//! The file that `./package.sh` wrote, beside a build from source.

use mpitrial::text::escape::quote;

use crate::exactness::time;
use crate::sides::{Side, at_most, print_median, print_ratio, race};
use crate::workbench::{MPIS, Workbench};

/// The folder as a shell takes it, and the file's size. None, with a word on why, if it is not there.
fn dist() -> Option<(String, u64)> {
    let folder = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("dist");
    let Ok(file) = folder.join("mpitrial").metadata() else {
        eprintln!("there is no dist/mpitrial to measure: run ./package.sh");
        return None;
    };
    Some((quote(&folder.to_string_lossy()), file.len()))
}

pub fn first_report(workbench: &Workbench) {
    let Some((dist, bytes)) = dist() else { return };
    print_median(
        "the packaged file",
        at_most(25.0),
        "MB",
        &[bytes as f64 / 1e6],
    );

    let first_report = |install: String| -> Side<f64> {
        Box::new(move || {
            workbench.shell("rm -rf first && mkdir first");
            workbench
                .shell(&format!(
                    "cd first; {install}; MPITRIAL_CACHE=cache bin/mpitrial run"
                ))
                .seconds
        })
    };
    let copy = first_report(format!("mkdir bin; cp {dist}/mpitrial bin"));
    let wheel = first_report(format!(
        "python3 -m venv .; bin/pip install --no-index {dist}/*.whl"
    ));
    for (what, seconds) in ["copying the file", "making an environment for the wheel"]
        .iter()
        .zip(race(3, &[copy, wheel]))
    {
        print_median(
            &format!("from {what} to `quick`'s report"),
            at_most(15.0),
            "s",
            &seconds,
        );
    }
}

pub fn exactness(workbench: &Workbench) {
    let Some((dist, _)) = dist() else { return };
    for (mpi, name) in MPIS {
        workbench.shell(&format!(
            "{dist}/mpitrial prepare --mpi {mpi} --out packaged-{mpi}"
        ));
        let suite = format!(
            "measure.rounds = 1\nlaunch.launcher_args = ['--bind-to', 'core']\n\
             matrix = {{ kernel = 'pingpong', mpi = '{mpi}', transport = 'shm', sizes = 8 }}\n"
        );
        let side = |suite: String| -> Side<f64> {
            Box::new(move || time(&workbench.run(&suite).1.launches[0].sizes[0]))
        };
        let times = race(
            120,
            &[
                side(format!("{suite}mpi.{mpi}.kit = 'packaged-{mpi}'")),
                side(suite),
            ],
        );
        let what = format!("`pingpong` at 8 B, {name}: the packaged kit over one built in place");
        print_ratio(&what, Some(0.98..=1.02), &times[0], &times[1]);
    }
}
