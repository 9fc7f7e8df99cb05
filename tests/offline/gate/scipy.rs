//! Our tests and intervals against SciPy's, on the cases that `scipy_cases.py` wrote.

use mpitrial::analysis::launches_to_fire;
use mpitrial::analysis::stats::{self, Interval, Summary};
use mpitrial::model::Statistic;

use super::made_up::assert_near;
use crate::support::Json;

fn cases(name: &str) -> Vec<Json> {
    let all: Json = serde_json::from_str(include_str!("scipy_cases.json")).unwrap();
    all[name].as_array().unwrap().clone()
}

fn sample(json: &Json) -> Vec<f64> {
    stats::sorted(
        json.as_array()
            .unwrap()
            .iter()
            .map(|value| value.as_f64().unwrap()),
    )
}

#[track_caller]
fn assert_same(expected: &Json, interval: Option<Interval>) {
    assert_eq!(
        expected.is_null(),
        interval.is_none(),
        "{expected} against {interval:?}"
    );
    if let Some(interval) = interval {
        assert_near(&expected[0], interval.low, 1e-9);
        assert_near(&expected[1], interval.high, 1e-9);
    }
}

#[test]
fn rank_tests_and_ratios_agree_with_scipy_with_and_without_ties() {
    let cases = cases("two_samples");
    assert!(cases.iter().filter(|case| case["tied"] == true).count() >= 8);
    for case in cases {
        let (first, second) = (sample(&case["first"]), sample(&case["second"]));
        let tails = stats::rank_sum(&first, &second);
        assert_near(&case["p"][0], tails.less, 1e-8);
        assert_near(&case["p"][1], tails.greater, 1e-8);
        let ratio = stats::ratio(&first, &second).unwrap();
        assert_near(&case["ratio"], ratio.estimate, 1e-9);
        if let Some(expected) = case.get("interval") {
            assert_same(expected, ratio.interval);
        }
    }
}

#[test]
fn medians_and_their_intervals_agree_with_scipy() {
    for case in cases("one_sample") {
        let values = sample(&case["values"]);
        let summary = Summary::of(values.iter().copied()).unwrap();
        assert_near(&case["median"], summary.median, 1e-12);
        assert_near(&case["mean_abs_dev"], summary.mean_abs_dev, 1e-9);
        assert_near(
            &case["p99"],
            stats::reduce(&values, Statistic::P99).unwrap(),
            1e-12,
        );
        assert_same(&case["interval"], summary.interval);
    }
}

#[test]
fn holm_scales_each_p_by_those_left_and_keeps_their_order() {
    assert_eq!(
        stats::holm(&[0.25, 0.0625, 0.75, 0.078125]),
        [0.5, 0.25, 0.75, 0.25]
    );
}

#[test]
fn a_gate_needs_more_launches_the_more_points_it_has() {
    assert_eq!([1, 20, 100, 500].map(launches_to_fire), [4, 6, 7, 8]);
}

#[test]
fn identical_values_show_nothing_at_any_count() {
    for count in [1, 10, 100] {
        let tails = stats::rank_sum(&vec![2.0; count], &vec![2.0; count]);
        assert_eq!((tails.less, tails.greater), (1.0, 1.0));
    }
}
