//! Every kernel under every library that the tests know.

use std::collections::BTreeSet;

use super::*;

/// What a library may lack.
const TRUE_REASONS: [&str; 2] = ["has no MPI_Psend_init", "has no MPI_Precv_init"];

fn assert_every_kernel_runs(mpi: &str, table: &str) {
    let plugins = Sandbox::new().mpitrial("kernels --format json").rows();
    let kernels = plugins
        .iter()
        .flat_map(|plugin| plugin["kernels"].as_array().unwrap());
    let kernels = BTreeSet::from_iter(kernels.map(|kernel| kernel["name"].as_str().unwrap()));
    // These give wrong data from the second start of a persistent allgather, also in plain C.
    let is_sound = |name: &&str| *name != "iallgather" || !["mpich", "intel"].contains(&mpi);
    let persistent = Vec::from_iter(NON_BLOCKING.into_iter().filter(is_sound));
    let points = points(&format!(
        "{table}
        [defaults]
        mpi = {mpi:?}
        ranks = 2
        transport = 'shm'
        sizes = [8, 70000]
        measure.work = 1000000
        [[matrix]]
        kernel = {:?}
        [[matrix]]
        kernel = ['fetch-and-op', 'compare-and-swap']
        sizes = 4
        [[matrix]]
        kernel = 'get-accumulate'
        params.sync = ['flush-local', 'lock', 'lock-all', 'fence', 'pscw', 'flush']
        params.window_kind = ['allocate', 'create', 'dynamic', 'create', 'allocate', 'dynamic']
        zip = [['params.sync', 'params.window_kind']]
        [[matrix]]
        kernel = {persistent:?}
        params.form = 'persistent'
        [[matrix]]
        kernel = 'isend'
        params.form = 'partitioned'
        [[matrix]]
        kernel = 'halo'
        params.method = 'collective'
        [[matrix]]
        kernel = 'pingpong'
        params.layout = ['strided', 'indexed']
        {BRIEFLY}",
        Vec::from_iter(
            kernels
                .iter()
                .filter(|&&name| name != "fetch-and-op" && name != "compare-and-swap")
        )
    ));
    for point in points.iter().filter(|point| point["status"] != "ok") {
        let reason = point["reason"].as_str().unwrap();
        assert!(
            TRUE_REASONS.iter().any(|known| reason.contains(known)),
            "{point}"
        );
    }
    let measured = points.iter().filter(|point| point["status"] == "ok");
    assert_eq!(
        BTreeSet::from_iter(measured.map(|point| point["kernel"].as_str().unwrap())),
        kernels
    );
}

macro_rules! libraries {
    ($($name:ident),*; $($installed:ident),*) => {
        $(#[test]
        #[ignore = "makes many launches"]
        fn $name() {
            assert_every_kernel_runs(stringify!($name), "");
        })*
        $(#[test]
        #[ignore = "makes many launches"]
        fn $installed() {
            let Some(prefix) = needs::mpi(stringify!($installed)) else { return };
            let name = stringify!($installed);
            assert_every_kernel_runs(name, &format!("[mpi.{name}]\nprefix = {prefix:?}"));
        })*
    };
}

mod every_kernel_runs_or_skips_with_a_true_reason_under {
    use super::*;

    libraries!(openmpi, mpich; openmpi5, mpich5, mvapich, intel);
}
