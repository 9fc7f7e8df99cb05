//! The part `probes`: how much reading the machine's state changes a kernel's result.

use itertools::Itertools;
use mpitrial::analysis::Dataset;
use mpitrial::base::text::units;

use crate::sides::print_ratio;
use crate::workbench::{MPIS, Workbench};

/// The part `probes`.
pub fn measure(workbench: &Workbench) {
    for (mpi, mpi_name) in MPIS {
        let suite = format!(
            "[matrix]\n\
             kernel = 'pingpong'\n\
             mpi = '{mpi}'\n\
             transport = 'shm'\n\
             affinity = 'core'\n\
             sizes = [8, '16KiB', '1MiB']\n\
             measure.state = [true, false]\n\
             [measure]\n\
             rounds = 200"
        );
        let (_, run) = workbench.run(&suite);
        let dataset = Dataset::of(&run);
        let with_probes = &dataset.cells[0].points;
        let without_probes = &dataset.cells[1].points;
        for (with, without) in with_probes.iter().zip(without_probes) {
            let size = units::size(with.size);
            let what = format!("`pingpong` at {size} with probes over without, {mpi_name}");
            let times_with = with.main_metric().unwrap().values().collect_vec();
            let times_without = without.main_metric().unwrap().values().collect_vec();
            print_ratio(&what, Some(0.98..=1.02), &times_with, &times_without);
        }
    }
}
