//! What reading the probes adds to a result.

use itertools::Itertools;
use mpitrial::analysis::Dataset;
use mpitrial::text::units::size;

use crate::sides::print_ratio;
use crate::workbench::{MPIS, Workbench};

pub fn measure(workbench: &Workbench) {
    for (mpi, name) in MPIS {
        let suite = format!(
            "[matrix]\nkernel = 'pingpong'\nmpi = '{mpi}'\ntransport = 'shm'\naffinity = 'core'\n\
             sizes = [8, '16KiB', '1MiB']\nmeasure.state = [true, false]\n[measure]\nrounds = 200"
        );
        let run = workbench.run(&suite).1;
        let dataset = Dataset::of(&run);
        for (with, without) in dataset.cells[0].points.iter().zip(&dataset.cells[1].points) {
            let what = format!(
                "`pingpong` at {} with probes over without, {name}",
                size(with.size)
            );
            let with = with.lead().unwrap().values().collect_vec();
            let without = without.lead().unwrap().values().collect_vec();
            print_ratio(&what, Some(0.98..=1.02), &with, &without);
        }
    }
}
