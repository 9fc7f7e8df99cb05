//! A stall that comes once in 50 operations is in the samples of every launch.

use super::*;
use crate::kernels::compile;

/// In seconds.
const STALL: f64 = 0.05;
const PERIOD: f64 = 50.0;

#[test]
fn the_mean_of_each_launch_holds_a_stall_that_comes_once_in_50_operations() {
    let Some(_) = needs::two_cores() else { return };
    for mpi in MPIS {
        let sandbox = Sandbox::new();
        compile(
            &sandbox,
            mpi,
            "tests/mpi/truth/stall.c",
            "stall.so",
            &[&format!("-DSTALL_SECONDS={STALL}")],
        );
        let suite = format!(
            "launch.env.LD_PRELOAD = {:?}\nmeasure = {{ rounds = 1, evidence = false }}\n\
             [matrix]\nmpi = '{mpi}'\nkernel = ['bcast', 'allreduce']\nranks = 2\ntransport = 'shm'\n\
             affinity = 'core'\nsizes = ['256KiB', '1MiB']",
            sandbox.path("stall.so")
        );
        sandbox.write("suite.toml", suite);
        sandbox.run("").exits(0);
        let run = Run::open(&sandbox.path("out")).unwrap();
        let measurements: Vec<_> = run
            .launches
            .iter()
            .flat_map(|launch| &launch.sizes)
            .collect();
        assert_eq!(measurements.len(), 4);
        for measurement in measurements {
            let samples = &measurement.series[0].samples;
            let mean = samples.iter().sum::<f64>() / samples.len() as f64;
            // Whole batches may add up to a few more operations than 50.
            assert!(mean >= 0.8 * STALL / PERIOD, "{mpi}: {measurement:?}");
            let quickest = samples.iter().copied().fold(f64::INFINITY, f64::min);
            let quickest_batch = quickest * measurement.iterations.unwrap() as f64;
            assert!(
                quickest_batch < STALL,
                "the stall is in every sample, {mpi}: {measurement:?}"
            );
        }
    }
}
