//! The part `import`: the time and memory for importing large logs.

use std::fs::File;
use std::io::{BufWriter, Write};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::sides::{MAX_TENFOLD_GROWTH, at_most, print_figure, print_median, print_ratio, race};
use crate::workbench::{Cost, Workbench, megabytes, seconds};

/// The memory that the largest inputs may take.
const MAX_MEGABYTES: f64 = 1000.0;

/// The part `import`.
pub fn measure(workbench: &Workbench) {
    write_log(workbench, "10.log", 10);
    write_log(workbench, "100.log", 100);
    let [small, large] = race(
        6,
        [
            Box::new(|| import(workbench, "10.log")),
            Box::new(|| import(workbench, "100.log")),
        ],
    );
    print_growth("time", "s", &seconds(&small), &seconds(&large));
    print_growth("memory", "MB", &megabytes(&small), &megabytes(&large));
    let what = "`import` of 100 MiB of OSU tables: memory";
    print_median(what, at_most(MAX_MEGABYTES), "MB", &megabytes(&large));
    for line in ["not a benchmark's line", "1 2"] {
        print_refusal(workbench, line);
    }
}

/// Prints the memory that it takes to refuse a large file with nothing but this line.
fn print_refusal(workbench: &Workbench, line: &str) {
    let program = Workbench::program();
    let cost = workbench.shell(&format!(
        "yes \"{line}\" | head -c 250M >other.log; {program} import other.log --out imported || [ $? = 2 ]"
    ));
    let what = format!("refusing 250 MiB of `{line}`: memory");
    print_figure(&what, at_most(MAX_MEGABYTES), " MB", cost.megabytes);
}

/// Prints a figure for the small log, and how much it grows for the large one.
fn print_growth(figure: &str, unit: &str, small: &[f64], large: &[f64]) {
    let what = format!("`import` of 10 MiB of OSU tables: {figure}");
    print_median(&what, None, unit, small);
    let what = format!("ten times that: {figure}");
    print_ratio(&what, at_most(MAX_TENFOLD_GROWTH), large, small);
}

/// Imports a log, and deletes the result.
fn import(workbench: &Workbench, log: &str) -> Cost {
    let cost = workbench.mpitrial(&format!("import {log} --out imported"));
    std::fs::remove_dir_all(workbench.path("imported")).unwrap();
    cost
}

/// Fills a file with tables of `osu_latency`, no two of which are alike.
fn write_log(workbench: &Workbench, name: &str, mebibytes: usize) {
    let mut file = BufWriter::new(File::create(workbench.path(name)).unwrap());
    let mut noise = ChaCha8Rng::seed_from_u64(1);
    let mut bytes = 0;
    while bytes < mebibytes << 20 {
        let mut table = "# OSU MPI Latency Test v7.3\n# Size          Latency (us)\n".to_owned();
        for power in 0..23 {
            let size = 1 << power;
            let time = (1.5 + f64::from(size) / 1e4) * noise.random_range(1.0..1.1);
            table += &format!("{size:<10}{time:>18.2}\n");
        }
        file.write_all(table.as_bytes()).unwrap();
        bytes += table.len();
    }
    file.flush().unwrap();
}
