//! Absolute bounds.

use mpitrial::model::{Limit, Value};

use super::made_up::{MadeUp, about, column};

fn limited(run: MadeUp, metric: &str, min: Option<f64>, max: Option<f64>) -> MadeUp {
    let filter = [("size".to_owned(), vec![Value::Int(8)])].into();
    run.header(|header| {
        header.limits.push(Limit {
            filter,
            metric: metric.into(),
            min,
            max,
            ..Limit::default()
        })
    })
}

#[test]
fn a_limit_fails_only_when_the_whole_interval_is_outside() {
    for (time, launches, verdict, exit) in [
        (1.0, 10, "within-margin", 0),
        (2.0, 10, "inconclusive", 0),
        (3.0, 10, "regressed", 1),
        (1.0, 5, "inconclusive", 4),
        (3.0, 5, "inconclusive", 4),
    ] {
        for (metric, min, max) in [("time", None, Some(2e-6)), ("bandwidth", Some(4e6), None)] {
            let run = MadeUp::new().sweep(
                "",
                &[(8, about(time, launches)), (16, about(99.0, launches))],
            );
            let rows = limited(run, metric, min, max)
                .stored()
                .mpitrial("compare out --format json")
                .exits(exit)
                .rows();
            assert_eq!(column(&rows, "verdict"), [verdict]);
        }
    }
}

#[test]
fn a_limit_that_cannot_be_checked_does_not_pass() {
    let check = |run, args: &str| {
        limited(run, "time", None, Some(2e-6))
            .stored()
            .mpitrial(&format!("compare out {args}"))
    };
    check(
        MadeUp::new()
            .cell("t=a", &about(1.0, 6))
            .skipped("t=b", "no device"),
        "",
    )
    .exits(4)
    .says("no device");
    check(MadeUp::new().sweep("", &[(16, about(1.0, 6))]), "")
        .exits(4)
        .says("matches no point");
    check(MadeUp::new().cell("", &about(2.0, 10)), "--strict")
        .exits(4)
        .says("straddling");
}
