//! From matrices to cells: their order, names, defaults and sizes.

use super::{assert_refused, names, plan, plan_on_cluster, sizes};
use crate::model::Value;
use crate::suite::plan::Plan;

fn ranks(plan: &Plan) -> Vec<u32> {
    plan.cells
        .iter()
        .map(|cell| cell.settings.ranks.0)
        .collect()
}

#[test]
fn cells_follow_the_order_of_the_columns_and_not_that_of_the_typed_keys() {
    let plan = plan(
        "[matrix]
        transport = ['tcp', 'shm']
        ranks = [4, 2]
        kernel = 'pingpong'",
    );
    assert_eq!(
        names(&plan),
        [
            "pingpong ranks=4 transport=tcp",
            "pingpong ranks=4 transport=shm",
            "pingpong ranks=2 transport=tcp",
            "pingpong ranks=2 transport=shm"
        ]
    );
}

#[test]
fn zipped_axes_move_together() {
    let plan = plan(
        "[matrix]
        kernel = 'allreduce'
        ranks = [4, 2, 1]
        threads = [1, 2, 4]
        zip = [['ranks', 'threads']]",
    );
    assert_eq!(
        names(&plan),
        [
            "allreduce ranks=4 threads=1",
            "allreduce ranks=2 threads=2",
            "allreduce ranks=1 threads=4"
        ]
    );
}

#[test]
fn zipped_axes_of_different_lengths_are_refused() {
    assert_refused(
        "[matrix]
        kernel = 'allreduce'
        ranks = [4, 2, 1]
        threads = [1, 2]
        zip = [['ranks', 'threads']]",
        "`threads` has 2 values, but is zipped to an axis with 3",
    );
}

#[test]
fn a_product_of_over_a_million_cells_is_refused() {
    assert_refused(
        "[matrix]
        kernel = 'barrier'
        ranks = '1..1001'
        load = '1..1000'",
        "the suite has over 1000000 cells",
    );
}

#[test]
fn a_term_counts_the_cores_and_the_hosts() {
    let plan = plan_on_cluster(
        "[matrix]
        kernel = 'barrier'
        ranks = ['hosts..cores', 'hosts * cores / 2']",
    );
    assert_eq!(ranks(&plan), [3, 4, 6]);
}

#[test]
fn ranks_default_to_the_kernels_own_number_or_else_to_all_cores() {
    let plan = plan_on_cluster("matrix.kernel = ['pingpong', 'barrier']");
    assert_eq!(ranks(&plan), [2, 12]);
}

#[test]
fn in_a_cell_with_its_own_hosts_the_defaults_count_only_those() {
    let plan = plan_on_cluster(
        "[matrix]
        kernel = 'barrier'
        hosts = ['pairs', 'n3']",
    );
    assert_eq!(
        names(&plan),
        [
            "barrier hosts=n3",
            "barrier hosts=n1,n2",
            "barrier hosts=n1,n3",
            "barrier hosts=n2,n3"
        ]
    );
    assert_eq!(ranks(&plan), [4, 8, 8, 8]);
}

#[test]
fn a_parameter_multiplies_only_the_kernels_that_declare_it() {
    let plan = plan(
        "[matrix]
        kernel = ['pingpong', 'bandwidth']
        params.window = [1, 8]",
    );
    assert_eq!(
        names(&plan),
        [
            "pingpong",
            "bandwidth params.window=1",
            "bandwidth params.window=8"
        ]
    );
}

#[test]
fn a_parameter_that_no_kernel_declares_is_refused() {
    assert_refused(
        "[matrix]
        kernel = 'pingpong'
        params.window = 8",
        "unknown parameter \"window\"",
    );
}

#[test]
fn two_spellings_of_one_cell_give_one_cell_with_the_sizes_of_both() {
    let plan = plan(
        "[[matrix]]
        kernel = 'pingpong'
        sizes = [64, 8]
        [[matrix]]
        kernel = 'PingPong'
        ranks = 'cores / 2'
        transport = 'DEFAULT'
        sizes = '8..32 *2'",
    );
    assert_eq!(names(&plan), ["pingpong"]);
    assert_eq!(sizes(&plan), [[8, 16, 32, 64]]);
}

#[test]
fn a_kernel_without_sizes_ignores_those_of_its_matrix() {
    let plan = plan(
        "[matrix]
        kernel = ['bcast', 'barrier']
        sizes = '1KiB'",
    );
    assert_eq!(sizes(&plan), [[1024], [0]]);
}

#[test]
fn a_matrix_without_sizes_takes_the_kernels_own() {
    let plan = plan("matrix.kernel = 'pingpong'");
    let up_to_4_mib: Vec<u64> = (0..=22).map(|power| 1 << power).collect();
    assert_eq!(sizes(&plan), [up_to_4_mib]);
}

#[test]
fn a_name_has_a_key_that_only_some_cells_have_but_none_that_all_share() {
    let plan = plan(
        "[defaults]
        kernel = 'pingpong'
        transport = 'shm'
        [[matrix]]
        ranks = 2
        [[matrix]]
        ranks_per_host = 2",
    );
    assert_eq!(names(&plan), ["pingpong", "pingpong ranks_per_host=2"]);
}

#[test]
fn a_key_of_measure_is_in_a_name_only_if_cells_would_be_alike_without_it() {
    let matrix = "[matrix]
        kernel = 'pingpong'
        measure.rounds = [3, 5]";
    assert_eq!(
        names(&plan(matrix)),
        ["pingpong measure.rounds=3", "pingpong measure.rounds=5"]
    );

    let zipped = format!(
        "{matrix}
        transport = ['shm', 'tcp']
        zip = [['transport', 'measure.rounds']]"
    );
    assert_eq!(
        names(&plan(&zipped)),
        ["pingpong transport=shm", "pingpong transport=tcp"]
    );
}

#[test]
fn a_stored_cell_says_which_of_its_keys_were_defaulted() {
    let plan = plan(
        "[matrix]
        kernel = 'pingpong'
        threads = 2",
    );
    let header = plan.header();
    let stored = &header.cells[0];
    assert_eq!(stored.keys["thread_level"], Value::from("multiple"));
    assert!(stored.defaulted_keys.contains("thread_level"));
    assert!(!stored.defaulted_keys.contains("threads"));
}

#[test]
fn a_size_is_counted_in_whole_elements_of_one_ranks_block() {
    let plan = plan(
        "[matrix]
        kernel = 'alltoall'
        ranks = 4
        params.datatype = 'double'
        params.size_is = ['per-peer', 'total']",
    );
    // It takes 13 doubles to hold 100 bytes, and 4 ranks with 4 each to hold 13 doubles.
    assert_eq!(plan.cells[0].count(100), 13);
    assert_eq!(plan.cells[1].count(100), 4);
}
