//! Which cells cannot run on a machine, and the reasons that are given.

use super::{plan, plan_on_cluster};
use crate::suite::plan::Plan;

/// Each cell's reason to be skipped. It is empty for a cell that runs.
fn reasons(plan: &Plan) -> Vec<&str> {
    let skips = plan.cells.iter().map(|cell| cell.skip.as_ref());
    skips
        .map(|skip| skip.map_or("", |reason| &reason.0))
        .collect()
}

#[test]
fn a_missing_mpi_skips_only_its_own_cells() {
    let plan = plan(
        "[matrix]
        kernel = 'pingpong'
        mpi = ['intel', 'mpich']",
    );
    assert_eq!(reasons(&plan), ["intel is not installed", ""]);
    let used: Vec<_> = plan.mpis().map(|mpi| mpi.name.as_str()).collect();
    assert_eq!(used, ["mpich"]);
}

#[test]
fn a_setting_that_does_not_suit_the_kernel_is_a_skip_that_names_the_kernel() {
    let plan = plan(
        "[matrix]
        kernel = 'pingpong'
        ranks = [1, 2]",
    );
    assert_eq!(reasons(&plan), ["pingpong needs at least 2 ranks", ""]);
}

#[test]
fn a_transport_that_the_hosts_lack_is_a_skip_that_names_the_first_of_them() {
    let plan = plan_on_cluster(
        "[matrix]
        kernel = 'pingpong'
        transport = ['verbs', 'default']",
    );
    assert_eq!(reasons(&plan), ["n1 has no RDMA device", ""]);
}

#[test]
fn ranks_that_need_more_hosts_than_there_are_are_skipped() {
    let plan = plan_on_cluster(
        "[matrix]
        kernel = 'barrier'
        ranks = [6, 7]
        ranks_per_host = 2",
    );
    assert_eq!(
        reasons(&plan),
        ["", "7 ranks at 2 a host need 4 hosts, and there are 3"]
    );
}
