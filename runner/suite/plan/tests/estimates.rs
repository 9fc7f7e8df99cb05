//! How long launches and runs are expected to take.

use super::{plan, plan_on_cluster};
use crate::suite::plan::{Plan, RoundsToCount};

/// One cell with two ranks and one small size. Further keys of its matrix may be appended.
const PINGPONG: &str = "[matrix]
    kernel = 'pingpong'
    sizes = 8";

/// Open MPI 4 starts in 0.35 s, and each of two ranks adds 5 ms. The size takes 2.3 ms to warm up
/// and 1.5 ms to sample.
const PINGPONG_SECONDS: f64 = 0.35 + 2.0 * 0.005 + 0.0023 + 0.0015;

fn modelled(plan: &Plan) -> Vec<f64> {
    plan.cells
        .iter()
        .map(|cell| plan.modelled_seconds(cell))
        .collect()
}

#[track_caller]
fn assert_near(seconds: f64, expected: f64) {
    assert!(
        (seconds - expected).abs() < 1e-9,
        "{seconds} is not {expected}"
    );
}

#[test]
fn a_launch_takes_half_a_second_longer_on_other_hosts() {
    assert_near(modelled(&plan(PINGPONG))[0], PINGPONG_SECONDS);
    assert_near(
        modelled(&plan_on_cluster(PINGPONG))[0],
        PINGPONG_SECONDS + 0.5,
    );
}

#[test]
fn a_large_size_takes_as_long_as_its_fewest_samples() {
    let plan = plan(&PINGPONG.replace('8', "[8, 1000000000]"));
    // Two ranks move 2 GB at 4 GB/s, in each of 6 samples.
    assert_near(modelled(&plan)[0], PINGPONG_SECONDS + 0.0023 + 6.0 * 0.5);
}

#[test]
fn spinning_costs_time_only_where_ranks_share_cores() {
    let plan = plan(&format!(
        "{PINGPONG}\nranks = [4, 8]\nwait = ['yield', 'spin']"
    ));
    let seconds = modelled(&plan);
    assert_near(seconds[1], seconds[0]);
    // Eight ranks synchronise 5 times in 3 steps. In each step, a rank waits for the one other rank
    // on its core, for 50 ms in place of 7 ms.
    assert_near(seconds[3] - seconds[2], 5.0 * 3.0 * 0.043);
}

#[test]
fn no_launch_is_expected_to_outlast_its_timeout() {
    let plan = plan(&format!("{PINGPONG}\nmeasure.timeout = '100ms'"));
    assert_near(plan.launch_seconds(&plan.cells[0]), 0.1);
}

#[test]
fn a_run_takes_the_rounds_of_the_cells_that_are_not_skipped() {
    let plan = plan(&format!(
        "{PINGPONG}
        ranks = [1, 2]
        [measure]
        rounds = 3
        max_rounds = 5"
    ));
    let due = plan.estimate(RoundsToCount::Due);
    assert_eq!(due.launches, 3);
    assert_near(due.seconds, 3.0 * PINGPONG_SECONDS);
    let allowed = plan.estimate(RoundsToCount::Allowed);
    assert_eq!(allowed.launches, 5);
    assert_near(allowed.seconds, 5.0 * PINGPONG_SECONDS);
}

#[test]
fn a_budget_allows_as_many_rounds_as_it_pays_for() {
    let plan = plan(PINGPONG);
    let mut header = plan.header();
    let warning = plan.spend(20.5 * PINGPONG_SECONDS, &mut header);
    assert_eq!(header.cells[0].max_rounds, Some(20));
    assert!(warning.unwrap().contains("no [compare] or [[limit]]"));
}
