//! Comparisons and limits: what they judge, and how many rounds their cells may get.

use std::sync::Arc;

use super::{assert_refused, filtered_plan, one_machine, plan, source, try_plan};
use crate::model::Value;
use crate::suite::plan::Plan;

/// Three cells, each with three sizes and the default of 10 rounds.
const MATRIX: &str = "[matrix]
    kernel = 'pingpong'
    transport = ['shm', 'tcp', 'default']
    sizes = [8, 16, 32]";

/// The suite whose `[compare]`, on line 5, has these lines.
fn comparing(lines: &str) -> String {
    format!("{MATRIX}\n[compare]\n{lines}")
}

fn gated(lines: &str) -> Arc<Plan> {
    plan(&comparing(&format!("margin = '5%'\n{lines}")))
}

fn max_rounds(plan: &Plan) -> Vec<Option<u32>> {
    plan.cells
        .iter()
        .map(|cell| cell.measure.max_rounds)
        .collect()
}

#[test]
fn a_comparison_is_by_default_along_the_only_varying_key_and_with_its_first_value() {
    let plan = gated("");
    assert_eq!(plan.compare[0].axis, "transport");
    assert_eq!(plan.compare[0].baseline, Value::from("shm"));
}

#[test]
fn a_baseline_that_no_cell_has_is_refused() {
    assert_refused(
        &comparing("baseline = 'ucx'"),
        "this baseline is not among the values of `transport`",
    );
}

#[test]
fn a_gate_has_a_point_for_each_size_and_metric_of_each_cell_but_the_baseline() {
    assert_eq!(gated("").gate_sizes[0].points, 2 * 3);
    assert_eq!(gated("where.size = [8, 16]").gate_sizes[0].points, 2 * 2);
    assert_eq!(
        gated("metric = ['time', 'bandwidth', 'TIME']").gate_sizes[0].points,
        2 * 3 * 2
    );
}

#[test]
fn a_skipped_cell_adds_no_points_to_a_gate() {
    let text = comparing("margin = '5%'").replace("'tcp'", "'verbs'");
    assert_eq!(plan(&text).gate_sizes[0].points, 3);
}

#[test]
fn a_gate_within_the_run_allows_its_own_cells_eight_times_their_rounds() {
    let plan = gated("where.transport = ['shm', 'tcp']");
    assert_eq!(max_rounds(&plan), [Some(80), Some(80), None]);
    let gate = &plan.gate_sizes[0];
    assert_eq!(gate.place, "suite.toml:5");
    assert_eq!(gate.rounds, 10);
    assert_eq!(gate.max_rounds, Some(80));
}

#[test]
fn a_gate_between_runs_judges_every_cell_and_gets_no_further_rounds() {
    let plan = gated("axis = 'run'\n[measure]\nmax_rounds = 20");
    assert_eq!(plan.gate_sizes[0].points, 3 * 3);
    assert_eq!(plan.gate_sizes[0].max_rounds, None);
}

#[test]
fn a_gate_has_the_rounds_of_the_judged_cell_that_may_get_the_fewest() {
    let plan = plan(&format!(
        "{MATRIX}
        measure.rounds = [2, 7, 4]
        zip = [['transport', 'measure.rounds']]
        [compare]
        axis = 'transport'
        margin = '5%'"
    ));
    assert_eq!(plan.gate_sizes[0].rounds, 4);
    assert_eq!(plan.gate_sizes[0].max_rounds, Some(32));
}

#[test]
fn a_comparison_without_a_margin_is_no_gate() {
    let plan = plan(&comparing("axis = 'transport'"));
    assert!(plan.gate_sizes.is_empty());
    assert_eq!(max_rounds(&plan), [None; 3]);
}

#[test]
fn rounds_from_the_command_line_are_never_exceeded() {
    let mut source = source(&comparing("margin = '5%'"));
    source.rounds = Some(4);
    let plan = try_plan(&source, one_machine()).unwrap();
    assert_eq!(plan.gate_sizes[0].rounds, 4);
    assert_eq!(max_rounds(&plan), [None; 3]);
}

#[test]
fn a_comparison_whose_baseline_is_filtered_out_is_dropped_with_a_warning() {
    let plan = filtered_plan(&comparing("margin = '5%'"), &["transport=tcp,default"]).unwrap();
    assert!(plan.compare.is_empty());
    assert_eq!(
        plan.warnings,
        ["suite.toml:5: --where leaves nothing for this comparison, so it is left out"]
    );
}

#[test]
fn a_limit_is_stored_in_the_base_unit_of_its_metric() {
    let limit = format!("{MATRIX}\n[[limit]]\nmetric = 'Time'\nmax = '500ms'");
    let plan = plan(&limit);
    assert_eq!(plan.limits[0].metric, "time");
    assert_eq!(plan.limits[0].max, Some(0.5));
    assert_refused(
        &format!("{limit}\nmin = '1s'"),
        "this limit's `min` is above its `max`",
    );
}
