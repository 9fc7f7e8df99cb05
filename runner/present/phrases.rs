//! Puts ratios and medians into words that are no stronger than their evidence.
//!
//! All documents take these words from here, so that one result reads the same everywhere.

use itertools::Itertools;

use super::document::{Entry, Tone};
use super::plot::Mark;
use crate::analysis::stats::{Interval, Ratio, Summary};
use crate::analysis::{Metric, Pair, Verdict};
use crate::base::text::{change, units};
use crate::model::{Better, MetricInfo};

/// Whether the pair's test stands after correcting for the other points, and its interval supports
/// that.
fn is_change_shown(pair: &Pair) -> bool {
    let excludes_parity = pair
        .interval
        .is_some_and(|Interval { low, high }| low > 1.0 || high < 1.0);
    excludes_parity && matches!(pair.verdict, Verdict::Regressed | Verdict::Improved)
}

/// The colour of a pair. A gate's verdict stands as it is. Elsewhere, colour needs the interval's
/// support too.
pub fn tone(pair: &Pair) -> Tone {
    if pair.margin.is_none() && !is_change_shown(pair) {
        return Tone::Plain;
    }
    match pair.verdict {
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
    /// The metric's unit, which chooses between "slower" and "worse".
    pub unit: &'a str,
}

impl<'a> Slowdown<'a> {
    /// The slowdown of a pair's new side, or `None` if zeros leave no ratio.
    pub fn of(pair: &Pair<'a>) -> Option<Slowdown<'a>> {
        let ratio = Ratio {
            estimate: pair.ratio?,
            interval: pair.interval,
        };
        Slowdown::new(ratio, pair.metric.better, &pair.metric.unit)
    }

    /// The slowdown that corresponds to a gain, which is the baseline's cost over the new cost.
    pub fn of_gain(gain: Ratio) -> Option<Slowdown<'a>> {
        Slowdown::new(gain, Better::Higher, "s")
    }

    fn new(ratio: Ratio, better: Better, unit: &'a str) -> Option<Slowdown<'a>> {
        let factor = as_slowdown(ratio.estimate, better);
        if !factor.is_normal() {
            return None;
        }
        let mut interval = None;
        if let Some(ends) = ratio.interval {
            let one = as_slowdown(ends.low, better);
            let other = as_slowdown(ends.high, better);
            if one.is_normal() && other.is_normal() {
                interval = Some(Interval {
                    low: one.min(other),
                    high: one.max(other),
                });
            }
        }
        Some(Slowdown {
            factor,
            interval,
            unit,
        })
    }

    /// Such as `48x slower`.
    pub fn text(&self) -> String {
        change::of(self.factor, self.unit)
    }

    /// The ends of the interval, such as `42x to 51x`.
    pub fn ends(&self) -> Option<String> {
        self.interval
            .map(|Interval { low, high }| change::interval(low, high, self.unit))
    }

    /// Such as `48x slower (95% interval 42x to 51x)`.
    pub fn in_full(&self) -> String {
        match self.ends() {
            Some(ends) => format!("{} (95% interval {ends})", self.text()),
            None => self.text(),
        }
    }

    /// An entry of a table, with the interval as its note.
    pub fn entry(&self, tone: Tone) -> Entry {
        Entry {
            text: self.text(),
            note: self.ends().unwrap_or_default(),
            tone,
        }
    }

    /// The factor between the sides, whichever is ahead. It is at least 1.
    pub fn size(&self) -> f64 {
        self.factor.max(1.0 / self.factor)
    }

    /// The least [`size`](Self::size) that the interval allows. Without an interval it is 1.
    pub fn least(&self) -> f64 {
        match self.interval {
            Some(Interval { low, high }) => low.max(1.0 / high).max(1.0),
            None => 1.0,
        }
    }
}

fn as_slowdown(ratio: f64, better: Better) -> f64 {
    if better == Better::Lower {
        ratio
    } else {
        1.0 / ratio
    }
}

/// "faster" for a time or a rate, and otherwise "better".
pub fn better_word(unit: &str) -> &'static str {
    change::direction(0.5, unit)
}

/// "slower" for a time or a rate, and otherwise "worse".
pub fn worse_word(unit: &str) -> &'static str {
    change::direction(2.0, unit)
}

/// A metric's median with its unit, such as `162 ns`.
pub fn median(metric: &Metric) -> String {
    units::quantity(metric.summary.median, &metric.info.unit)
}

/// A median as a plot shows it.
pub fn mark(summary: &Summary, unit: &str) -> Mark {
    let median = units::quantity(summary.median, unit);
    Mark {
        value: summary.median,
        interval: summary.interval,
        launches: Vec::new(),
        tip: format!("{median} ({})", certainty(summary, unit)),
    }
}

/// Such as "2 launches failed", or `None` for 0. It marks a number that rests on the good launches
/// of cells that also had failed ones.
pub fn failed(launches: usize) -> Option<String> {
    if launches == 0 {
        return None;
    }
    Some(format!("{} failed", units::plural(launches, "launch")))
}

/// Says which way is better, for the caption of a plot.
pub fn direction(metric: &MetricInfo) -> &'static str {
    if metric.better == Better::Lower {
        "lower is better"
    } else {
        "higher is better"
    }
}

/// A run's start, such as `2026-03-01 14:05 UTC`. Text that is no timestamp stays as it is.
pub fn date(started: &str) -> String {
    match started.parse::<jiff::Timestamp>() {
        Ok(time) => time.strftime("%Y-%m-%d %H:%M UTC").to_string(),
        Err(_) => started.to_owned(),
    }
}

/// The first and the last item, which stand for a whole sweep. A single item is returned once.
pub fn ends<T: Copy>(items: &[T]) -> Vec<T> {
    match *items {
        [first, .., last] => vec![first, last],
        _ => items.to_vec(),
    }
}

/// Joins the parts that are not empty with commas.
pub fn join_parts(parts: &[&str]) -> String {
    parts.iter().filter(|part| !part.is_empty()).join(", ")
}

/// What follows a median in brackets: its interval, or else the range of its launches.
pub fn certainty(summary: &Summary, unit: &str) -> String {
    match summary.interval {
        Some(Interval { low, high }) => format!("95% interval {}", units::range(low, high, unit)),
        None if summary.count == 1 => "1 launch".to_owned(),
        None => {
            let range = units::range(summary.min, summary.max, unit);
            format!("range of {} launches {range}", summary.count)
        }
    }
}
