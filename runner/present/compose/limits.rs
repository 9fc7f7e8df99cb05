//! The suite's absolute bounds, and how each point stands against them.

use super::{Subject, left_out, tables};
use crate::analysis::stats::Summary;
use crate::analysis::{LimitCheck, LimitOutcome, LimitPoint};
use crate::present::view::{Entry, Panel, Row, Section, Table, Tone, View};
use crate::text::units;

const MOST_ROWS: usize = 200;

pub fn add<'a>(subject: &Subject<'a>, view: &mut View) {
    let mut points: Vec<(&LimitCheck, &LimitPoint)> = subject
        .limits
        .iter()
        .flat_map(|check| check.points.iter().map(move |point| (check, point)))
        .collect();
    if points.is_empty() {
        return;
    }
    points.sort_by_key(|(_, point)| point.outcome);
    let lost = points.split_off(points.len().min(subject.budget(MOST_ROWS))).len();
    view.omitted.extend((lost > 0).then(|| left_out(lost, "limit check")));

    let row = |(check, point): (&LimitCheck, &LimitPoint<'a>)| {
        let unit = &point.metric.unit;
        let bound =
            |(words, bound): (&str, Option<f64>)| Some(format!("{words} {}", units::quantity(bound?, unit)));
        let bounds =
            [("at least", check.limit.min), ("at most", check.limit.max)].into_iter().filter_map(bound);
        let tone = match point.outcome {
            LimitOutcome::Broken => Tone::Bad,
            LimitOutcome::Inconclusive => Tone::Caution,
            LimitOutcome::Met => Tone::Good,
        };
        let tested = point.summary.map(|summary| Summary { interval: point.interval, ..summary });
        let entries = [
            subject.names.point(point.at).into(),
            format!("{} {}", point.metric.name, bounds.collect::<Vec<_>>().join(" and ")).into(),
            tested.map_or_else(
                || point.at.point.status.to_string().into(),
                |summary| tables::estimate(&summary, unit),
            ),
            Entry { tone, ..point.outcome.to_string().into() },
        ];
        Row::new(entries).under(subject.names.filter([point.at.cell]))
    };
    let heads = ["point", "limit", "median (interval)", "outcome"];
    let table = Table::new("Points against their limits", heads, points.into_iter().map(row).collect());
    view.sections.push(Section {
        id: "limits".to_owned(),
        title: "Limits".to_owned(),
        text: "A limit is broken when the whole interval lies outside it, and met when the whole interval lies inside.".to_owned(),
        panels: vec![Panel { tables: vec![table], ..Panel::default() }],
        ..Section::default()
    });
}
