//! Ratios and medians in words, no stronger than their evidence.

use super::document::Tone;
use super::plot::Mark;
use crate::analysis::stats::{Interval, Summary};
use crate::analysis::{Pair, Verdict};
use crate::model::{Better, MetricInfo};
use crate::text::units;

/// How far a pair's difference may be believed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Strength {
    /// There are too few launches for an interval.
    Anecdote,
    /// The interval includes no difference.
    NotShown,
    /// The interval excludes it, but so would one in twenty by chance.
    Suggested,
    /// The interval excludes it, and the test stands after correcting for the other points.
    Shown,
}

/// In a gate the verdict is about a margin, so a smaller difference is told by its interval alone.
pub fn strength(pair: &Pair) -> Strength {
    match pair.interval {
        None => Strength::Anecdote,
        Some(Interval { low, high }) if low <= 1.0 && 1.0 <= high => Strength::NotShown,
        Some(_) if matches!(pair.verdict, Verdict::Regressed | Verdict::Improved) => Strength::Shown,
        Some(_) if pair.margin.is_some() && pair.verdict == Verdict::WithinMargin => Strength::NotShown,
        Some(_) => Strength::Suggested,
    }
}

/// A gate's verdict stands as it is. Elsewhere, colour needs the interval's support too.
pub fn tone(pair: &Pair) -> Tone {
    match pair.verdict {
        _ if pair.margin.is_none() && strength(pair) != Strength::Shown => Tone::Plain,
        Verdict::Regressed => Tone::Bad,
        Verdict::Improved => Tone::Good,
        _ => Tone::Plain,
    }
}

/// The words for one pair: "{new} {verb} {amount} {link} {baseline} ({evidence})".
#[derive(Debug)]
pub struct Phrase {
    /// Such as "takes 21 times as long".
    pub claim: String,
    pub link: &'static str,
    /// Such as "19-24".
    pub interval: Option<String>,
}

pub fn phrase(pair: &Pair) -> Phrase {
    let strength = strength(pair);
    let Some(ratio) = pair.ratio.filter(|&ratio| ratio > 0.0) else {
        let [new, baseline] = [pair.new_summary, pair.baseline_summary]
            .map(|side| units::quantity(side.median, &pair.metric.unit));
        let claim = format!("had a median {} of {new} against {baseline}", pair.metric.name);
        return Phrase { claim, link: "for", interval: None };
    };
    if strength == Strength::NotShown {
        let interval = pair.interval.map(|Interval { low, high }| {
            format!("{} to {}", units::signed_percent(low - 1.0), units::signed_percent(high - 1.0))
        });
        let (claim, link) = match pair.verdict {
            Verdict::WithinMargin if pair.margin.is_some() => ("is within the margin".to_owned(), "of"),
            _ => (format!("shows no clear difference in {}", pair.metric.name), "from"),
        };
        return Phrase { claim, link, interval };
    }

    let Wording([present, past, infinitive], amount, rest, link, joint) = wording(ratio, pair.metric);
    let verb = match strength {
        Strength::Shown => present.to_owned(),
        Strength::Anecdote => past.to_owned(),
        _ => format!("appears to {infinitive}"),
    };
    let interval = pair.interval.map(|Interval { low, high }| {
        let is_inverted = (joint == "-" && ratio < 1.0) || (0.5..1.0).contains(&ratio);
        let (one, other) = if is_inverted { (high, low) } else { (low, high) };
        // An end that rounds to the estimate would make the interval look narrower than it is.
        if joint == "-" && [one, other].map(amount).contains(&amount(ratio)) {
            let [one, other] =
                [one, other].map(|end| units::number(if ratio < 1.0 { 1.0 / end } else { end }));
            return format!("{one}-{other}");
        }
        format!("{}{joint}{}", amount(one), amount(other))
    });
    Phrase { claim: format!("{verb} {} {rest}", amount(ratio)), link, interval }
}

/// Puts a ratio as a sentence does.
type Amount = fn(f64) -> String;

/// The verb's three forms, the amount, the words after it, the link, and what joins an interval's ends.
struct Wording([&'static str; 3], Amount, String, &'static str, &'static str);

/// Factors for large differences and percentages for small ones, as people say them.
fn wording(ratio: f64, metric: &MetricInfo) -> Wording {
    const TAKE: [&str; 3] = ["takes", "took", "take"];
    const HAVE: [&str; 3] = ["has", "had", "have"];
    let (more, less): (Amount, Amount) =
        (|ratio| units::percent(ratio - 1.0), |ratio| units::percent(1.0 - ratio));
    let name = &metric.name;
    match (name == "time", ratio) {
        (true, 1.5..) => Wording(TAKE, factor, "times as long".to_owned(), "as", "-"),
        (true, 1.0..) => Wording(TAKE, more, "longer".to_owned(), "than", " to "),
        (true, 0.5..) => Wording(TAKE, less, "less time".to_owned(), "than", " to "),
        (true, _) => {
            Wording(["is", "was", "be"], |ratio| factor(1.0 / ratio), "times as fast".to_owned(), "as", "-")
        }
        (false, 1.5..) => Wording(HAVE, factor, format!("times the {name}"), "of", "-"),
        (false, 1.0..) => Wording(HAVE, more, format!("higher {name}"), "than", " to "),
        (false, 0.5..) => Wording(HAVE, less, format!("lower {name}"), "than", " to "),
        (false, _) => Wording(HAVE, small_share, format!("of the {name}"), "of", " to "),
    }
}

/// `21`, `2.4`, `1.08`: more digits than an interval of launches ever bears out are left off.
pub fn factor(ratio: f64) -> String {
    match ratio {
        1e9.. if ratio.is_finite() => units::number(ratio),
        1e9.. => "∞".to_owned(),
        9.95.. => units::count(ratio.round() as u64),
        1.995.. => format!("{ratio:.1}"),
        _ => units::number(ratio),
    }
}

fn small_share(ratio: f64) -> String {
    if ratio < 0.01 { units::number(ratio * 100.0) + "%" } else { units::percent(ratio) }
}

/// A median as a plot shows it.
pub fn mark(summary: &Summary, unit: &str) -> Mark {
    let tip = format!("{} ({})", units::quantity(summary.median, unit), certainty(summary, unit));
    Mark { value: summary.median, interval: summary.interval, launches: Vec::new(), tip }
}

/// What marks a number that rests on the good launches of cells that also had failed ones.
pub fn failed(launches: usize) -> Option<String> {
    (launches > 0).then(|| format!("{} failed", units::plural(launches, "launch")))
}

pub fn direction(metric: &MetricInfo) -> &'static str {
    if metric.better == Better::Lower { "lower is better" } else { "higher is better" }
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
            format!("range of {} launches {}", summary.count, units::range(summary.min, summary.max, unit))
        }
    }
}
