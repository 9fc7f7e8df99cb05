//! Ratios and medians in words, no stronger than their evidence.

use super::document::{Entry, Tone, with_note};
use super::plot::Mark;
use crate::analysis::stats::{Interval, Ratio, Summary};
use crate::analysis::{Pair, Verdict};
use crate::model::{Better, MetricInfo};
use crate::text::{change, units};

/// Whether the test stands after correcting for the other points, and the interval supports it.
fn is_shown(pair: &Pair) -> bool {
    let excludes_parity = pair
        .interval
        .is_some_and(|Interval { low, high }| low > 1.0 || high < 1.0);
    excludes_parity && matches!(pair.verdict, Verdict::Regressed | Verdict::Improved)
}

/// A gate's verdict stands as it is. Elsewhere, colour needs the interval's support too.
pub fn tone(pair: &Pair) -> Tone {
    match pair.verdict {
        _ if pair.margin.is_none() && !is_shown(pair) => Tone::Plain,
        Verdict::Regressed => Tone::Bad,
        Verdict::Improved => Tone::Good,
        _ => Tone::Plain,
    }
}

/// A ratio of new to baseline as a factor that is above 1 where the new side is worse.
#[derive(Debug, Clone, Copy)]
pub struct Slowdown<'a> {
    pub factor: f64,
    pub interval: Option<Interval>,
    pub unit: &'a str,
}

impl<'a> Slowdown<'a> {
    /// None if zeros leave no ratio.
    pub fn of(pair: &Pair<'a>) -> Option<Slowdown<'a>> {
        Slowdown::new(
            Ratio {
                estimate: pair.ratio?,
                interval: pair.interval,
            },
            pair.metric.better,
            &pair.metric.unit,
        )
    }

    /// A gain is the baseline's cost over the new one.
    pub fn of_gain(gain: Ratio) -> Option<Slowdown<'a>> {
        Slowdown::new(gain, Better::Higher, "s")
    }

    fn new(
        Ratio { estimate, interval }: Ratio,
        better: Better,
        unit: &'a str,
    ) -> Option<Slowdown<'a>> {
        let turned = |ratio: f64| {
            if better == Better::Lower {
                ratio
            } else {
                1.0 / ratio
            }
        };
        let ends = interval.map(|Interval { low, high }| (turned(low), turned(high)));
        let ends = ends.filter(|(one, other)| one.is_normal() && other.is_normal());
        let interval = ends.map(|(one, other)| Interval {
            low: one.min(other),
            high: one.max(other),
        });
        Some(Slowdown {
            factor: turned(estimate),
            interval,
            unit,
        })
        .filter(|it| it.factor.is_normal())
    }

    /// Such as `48x slower`.
    pub fn text(&self) -> String {
        change::of(self.factor, self.unit)
    }

    /// Such as `42x to 51x`.
    pub fn ends(&self) -> Option<String> {
        self.interval
            .map(|Interval { low, high }| change::interval(low, high, self.unit))
    }

    /// Such as `48x slower (95% interval 42x to 51x)`.
    pub fn in_full(&self) -> String {
        with_note(
            &self.text(),
            &self
                .ends()
                .map(|ends| format!("95% interval {ends}"))
                .unwrap_or_default(),
        )
    }

    pub fn entry(&self, tone: Tone) -> Entry {
        Entry {
            text: self.text(),
            note: self.ends().unwrap_or_default(),
            tone,
        }
    }

    /// The factor between the sides, whichever is ahead.
    pub fn size(&self) -> f64 {
        self.factor.max(1.0 / self.factor)
    }

    /// The least such factor that the interval allows.
    pub fn least(&self) -> f64 {
        self.interval.map_or(1.0, |interval| {
            interval.low.max(1.0 / interval.high).max(1.0)
        })
    }
}

/// A median as a plot shows it.
pub fn mark(summary: &Summary, unit: &str) -> Mark {
    let tip = format!(
        "{} ({})",
        units::quantity(summary.median, unit),
        certainty(summary, unit)
    );
    Mark {
        value: summary.median,
        interval: summary.interval,
        launches: Vec::new(),
        tip,
    }
}

/// What marks a number that rests on the good launches of cells that also had failed ones.
pub fn failed(launches: usize) -> Option<String> {
    (launches > 0).then(|| format!("{} failed", units::plural(launches, "launch")))
}

pub fn direction(metric: &MetricInfo) -> &'static str {
    if metric.better == Better::Lower {
        "lower is better"
    } else {
        "higher is better"
    }
}

/// `2026-03-01 14:05 UTC`.
pub fn date(started: &str) -> String {
    match started.parse::<jiff::Timestamp>() {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        Err(_) => started.to_owned(),
    }
}

/// The first and the last, by which a sweep is told; only one if they are the same.
pub fn ends<T: Copy>(items: &[T]) -> Vec<T> {
    match *items {
        [first, .., last] => vec![first, last],
        _ => items.to_vec(),
    }
}

/// What follows a median in brackets.
pub fn certainty(summary: &Summary, unit: &str) -> String {
    match summary.interval {
        Some(Interval { low, high }) => format!("95% interval {}", units::range(low, high, unit)),
        None if summary.count == 1 => "1 launch".to_owned(),
        None => {
            format!(
                "range of {} launches {}",
                summary.count,
                units::range(summary.min, summary.max, unit)
            )
        }
    }
}
