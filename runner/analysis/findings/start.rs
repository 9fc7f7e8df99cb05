//! The rule on times that depend on which rank left a barrier first.

use super::{Subject, Symptom, worst};
use crate::analysis::series_value;
use crate::base::text::units::{quantity, size};
use crate::model::{Measurement, Series, Statistic};

/// A skew of this share of an operation's time distorts that time.
const DISTORTING_SHARE: f64 = 0.25;

/// Finds ranks that left the barrier so far apart that the timed operation is distorted.
pub fn barrier_skew(subject: &Subject) -> Option<Symptom> {
    let mut by_launch = Vec::new();
    for launch in &subject.launches {
        let symptoms = launch
            .sizes
            .iter()
            .filter_map(|measurement| skew_at(measurement, launch.round));
        by_launch.extend(worst(symptoms));
    }
    // The middle launch speaks for the cell, so that one disturbed launch makes no finding.
    by_launch.sort_by(|a, b| a.severity.total_cmp(&b.severity));
    let middle = by_launch.len().checked_sub(1)? / 2;
    let typical = by_launch.swap_remove(middle);
    if typical.severity >= DISTORTING_SHARE {
        Some(typical)
    } else {
        None
    }
}

/// Describes the skew at one size, however small it is.
fn skew_at(measurement: &Measurement, round: u32) -> Option<Symptom> {
    let skew = measurement.barrier_skew?;
    // The `time` of a non-blocking operation includes work, so its `pure` time comes first.
    let series = series_named(measurement, "pure").or(series_named(measurement, "time"))?;
    let time = series_value(measurement, series, Statistic::Median)?;
    Some(Symptom {
        severity: skew / time,
        round: Some(round),
        text: format!(
            "ranks left the barrier {} apart, and an operation of {} was timed at {}. A rank that leaves late \
             may find its data waiting, and one that leaves early waits for the others.",
            quantity(skew, "s"),
            size(measurement.size),
            quantity(time, "s")
        ),
        next_step: "Set params.start = \"timed\", unless the aim is to compare with OSU's or IMB's figures. \
                    A plugin asks for the timed start in its `setup`.",
    })
}

fn series_named<'a>(measurement: &'a Measurement, metric: &str) -> Option<&'a Series> {
    measurement
        .series
        .iter()
        .find(|series| series.metric == metric)
}
