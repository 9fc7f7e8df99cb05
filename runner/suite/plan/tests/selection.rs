//! Which cells and sizes are left by `exclude` and by `--where`.

use super::{assert_fails, assert_refused, filtered_plan, names, plan, sizes};

/// Four cells, each with three sizes.
const MATRIX: &str = "[matrix]
    kernel = 'pingpong'
    ranks = [2, 4]
    transport = ['shm', 'tcp']
    sizes = [8, 16, 32]";

fn excluding(selectors: &str) -> String {
    format!("{MATRIX}\nexclude = {selectors}")
}

#[test]
fn an_exclusion_removes_only_the_cells_that_match_all_its_keys() {
    let plan = plan(&excluding("{ ranks = 'cores', transport = 'TCP' }"));
    assert_eq!(
        names(&plan),
        [
            "pingpong ranks=2 transport=shm",
            "pingpong ranks=2 transport=tcp",
            "pingpong ranks=4 transport=shm"
        ]
    );
    assert!(plan.warnings.is_empty());
}

#[test]
fn an_exclusion_of_sizes_removes_a_cell_only_with_its_last_size() {
    let plan = plan(&excluding(
        "[{ ranks = 4, size = [8, 32] }, { transport = 'tcp', size = 16 }]",
    ));
    let expected: [&[u64]; 3] = [&[8, 16, 32], &[8, 32], &[16]];
    assert_eq!(sizes(&plan), expected);
}

#[test]
fn an_exclusion_that_matches_nothing_gets_a_warning_with_its_line() {
    let plan = plan(&excluding("{ ranks = 3 }"));
    assert_eq!(plan.cells.len(), 4);
    assert_eq!(
        plan.warnings,
        ["suite.toml:6: an `exclude` matches no cell"]
    );
}

#[test]
fn a_suite_that_excludes_every_cell_is_refused() {
    assert_refused(&excluding("{ ranks = [2, 4] }"), "every cell is excluded");
}

#[test]
fn a_cell_and_a_size_must_match_every_filter() {
    let plan = filtered_plan(MATRIX, &["transport=tcp", "size=16,32,64"]).unwrap();
    assert_eq!(names(&plan), ["pingpong ranks=2", "pingpong ranks=4"]);
    assert_eq!(sizes(&plan), [[16, 32], [16, 32]]);
}

#[test]
fn a_filter_that_matches_nothing_is_refused() {
    for filter in ["ranks=3", "size=9"] {
        assert_fails(
            filtered_plan(MATRIX, &[filter]),
            "this selection matches no cell",
        );
    }
}
