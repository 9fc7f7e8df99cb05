//! Tests of several hosts and of Slurm once more, under current MPIs.

use std::cell::Cell;

use super::*;
use crate::evidence::ways::table_of;

thread_local! {
    /// The MPIs that this test runs in place of `openmpi` and `mpich`.
    static OTHERS: Cell<Option<[&'static str; 2]>> = const { Cell::new(None) };
}

pub fn in_place_of_debians(mut suite: String) -> String {
    for (debians, other) in MPIS.iter().zip(OTHERS.get().into_iter().flatten()) {
        suite = suite.replace(&format!("'{debians}'"), &format!("'{other}'"))
            + "\n"
            + &table_of(other).unwrap();
    }
    suite
}

fn under(others: [&'static str; 2], tests: &[fn()]) {
    if others.iter().all(|name| needs::mpi(name).is_some()) {
        OTHERS.set(Some(others));
        tests.iter().for_each(|test| test());
        OTHERS.set(None);
    }
}

const HOSTS: [fn(); 2] = [
    hosts::ranks_are_dealt_over_three_hosts_as_the_suite_says,
    hosts::the_environment_reaches_every_rank,
];
const SLURM: [fn(); 2] = [
    slurm::both_launchers_use_the_hosts_of_an_allocation_and_pass_the_environment_on,
    sites::a_job_of_one_task_a_node_still_has_all_of_its_cpus,
];

#[test]
#[ignore = "these MPIs are slow to start"]
fn several_hosts_serve_open_mpi_5_and_mpich_5() {
    under(["openmpi5", "mpich5"], &HOSTS);
}

#[test]
#[ignore = "these MPIs are slow to start"]
fn several_hosts_serve_intel_mpi_and_mvapich() {
    under(["intel", "mvapich"], &HOSTS);
}

#[test]
#[ignore = "these MPIs are slow to start"]
fn slurm_serves_open_mpi_5_and_mpich_5() {
    under(["openmpi5", "mpich5"], &SLURM);
}

#[test]
#[ignore = "these MPIs are slow to start"]
fn slurm_serves_intel_mpi_and_mvapich() {
    under(["intel", "mvapich"], &SLURM);
}
