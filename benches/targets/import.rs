//! Time and memory for importing large logs.

use std::fs::File;
use std::io::{BufWriter, Write};

use rand::rngs::ChaCha8Rng;
use rand::{RngExt, SeedableRng};

use crate::sides::{Side, at_most, print_median, print_ratio, race};
use crate::workbench::{Cost, Workbench};

/// Tables of `osu_latency`, no two of them alike.
fn write_log(workbench: &Workbench, name: &str, mebibytes: usize) {
    let mut file = BufWriter::new(File::create(workbench.path(name)).unwrap());
    let (mut noise, mut bytes) = (ChaCha8Rng::seed_from_u64(1), 0);
    while bytes < mebibytes << 20 {
        let mut table = "# OSU MPI Latency Test v7.3\n# Size          Latency (us)\n".to_owned();
        for size in (0..23).map(|power| 1 << power) {
            let time = (1.5 + f64::from(size) / 1e4) * noise.random_range(1.0..1.1);
            table += &format!("{size:<10}{time:>18.2}\n");
        }
        file.write_all(table.as_bytes()).unwrap();
        bytes += table.len();
    }
    file.flush().unwrap();
}

pub fn measure(workbench: &Workbench) {
    let sides = [10, 100].map(|mebibytes| {
        write_log(workbench, &format!("{mebibytes}.log"), mebibytes);
        Box::new(move || {
            let cost = workbench.mpitrial(&format!("import {mebibytes}.log --out imported"));
            std::fs::remove_dir_all(workbench.path("imported")).unwrap();
            cost
        }) as Side<Cost>
    });
    let costs = race(6, &sides);
    let seconds: fn(&Cost) -> f64 = |cost| cost.seconds;
    for (what, unit, figure) in [
        ("time", "s", seconds),
        ("memory", "MB", |cost| cost.megabytes),
    ] {
        let [small, large] = [0, 1].map(|side| Vec::from_iter(costs[side].iter().map(figure)));
        print_median(
            &format!("`import` of 10 MiB of OSU tables: {what}"),
            None,
            unit,
            &small,
        );
        print_ratio(
            &format!("ten times that: {what}"),
            at_most(12.0),
            &large,
            &small,
        );
    }
}
