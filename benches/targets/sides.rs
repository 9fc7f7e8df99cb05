//! Measuring several things side by side, and printing how they compare.

use std::ops::RangeInclusive;

use mpitrial::analysis::stats::{Interval, Summary, ratio};
use mpitrial::text::units::number;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

pub type Side<'a, T> = Box<dyn Fn() -> T + 'a>;

/// `ROUNDS` in the environment scales the number of rounds.
pub fn scaled(rounds: usize) -> usize {
    let scale: f64 = std::env::var("ROUNDS").map_or(1.0, |scale| {
        scale.parse().expect("ROUNDS is a factor, such as 0.5")
    });
    (rounds as f64 * scale).ceil() as usize
}

/// Each side's values, from rounds in shuffled order.
pub fn race<T>(rounds: usize, sides: &[Side<'_, T>]) -> Vec<Vec<T>> {
    let mut generator = ChaCha8Rng::seed_from_u64(1);
    let mut values: Vec<Vec<T>> = sides.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<usize> = (0..sides.len()).collect();
    for _ in 0..scaled(rounds) {
        order.shuffle(&mut generator);
        order
            .iter()
            .for_each(|&side| values[side].push(sides[side]()));
    }
    values
}

/// What a figure should be; none if it is there for comparison.
pub type Target = Option<RangeInclusive<f64>>;

pub fn at_most(most: f64) -> Target {
    Some(0.0..=most)
}

pub fn print_ratio(what: &str, target: Target, over: &[f64], under: &[f64]) {
    let ratio = ratio(over, under).expect("both sides have positive values");
    print(what, target, "", ratio.estimate, ratio.interval);
}

pub fn print_median(what: &str, target: Target, unit: &str, values: &[f64]) {
    let summary = Summary::of(values.iter().copied()).expect("there are values");
    print(
        what,
        target,
        &format!(" {unit}"),
        summary.median,
        summary.interval,
    );
}

pub fn print_figure(what: &str, target: Target, unit: &str, value: f64) {
    print(what, target, unit, value, None);
}

fn print(what: &str, target: Target, unit: &str, value: f64, interval: Option<Interval>) {
    let wanted = match &target {
        None => String::new(),
        Some(range) if *range.start() == 0.0 => format!("at most {}{unit}", range.end()),
        Some(range) => format!("{}-{}{unit}", range.start(), range.end()),
    };
    let holds = target.map_or("", |range| match (range.contains(&value), interval) {
        (true, Some(Interval { low, high })) if !range.contains(&low) || !range.contains(&high) => {
            "likely"
        }
        (true, _) => "yes",
        (false, _) => "no",
    });
    let interval =
        interval.map(|Interval { low, high }| format!(" ({}-{})", number(low), number(high)));
    println!(
        "| {what} | {wanted} | {}{unit}{} | {holds} |",
        number(value),
        interval.unwrap_or_default()
    );
}
