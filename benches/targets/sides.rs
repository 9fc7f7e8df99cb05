//! Measures several things side by side, and prints the rows of the table. All parts use it.

use std::ops::RangeInclusive;

use mpitrial::analysis::stats::{Interval, Summary, ratio};
use mpitrial::base::text::units::number;
use rand::SeedableRng;
use rand::rngs::ChaCha8Rng;
use rand::seq::SliceRandom;

/// One of the things that are compared. Each call measures it once.
pub type Side<'a, T> = Box<dyn Fn() -> T + 'a>;

/// The range in which a figure should lie. `None` marks a figure that is only there for comparison.
pub type Target = Option<RangeInclusive<f64>>;

/// The most by which time or memory may grow when the input grows tenfold.
pub const MAX_TENFOLD_GROWTH: f64 = 12.0;

/// Multiplies a number of rounds by the factor in the environment variable `ROUNDS`, if that is set.
pub fn scaled(rounds: usize) -> usize {
    let scale: f64 = match std::env::var("ROUNDS") {
        Ok(scale) => scale.parse().expect("ROUNDS is a factor, such as 0.5"),
        Err(_) => 1.0,
    };
    (rounds as f64 * scale).ceil() as usize
}

/// Measures every side once in each round, in shuffled order, and returns the values of each side.
pub fn race<T, const N: usize>(rounds: usize, sides: [Side<'_, T>; N]) -> [Vec<T>; N] {
    let mut values = race_all(rounds, &sides).into_iter();
    std::array::from_fn(|_| values.next().unwrap())
}

/// Like [`race`], for a number of sides that is only known at run time.
pub fn race_all<T>(rounds: usize, sides: &[Side<'_, T>]) -> Vec<Vec<T>> {
    let mut generator = ChaCha8Rng::seed_from_u64(1);
    let mut values: Vec<Vec<T>> = sides.iter().map(|_| Vec::new()).collect();
    let mut order: Vec<usize> = (0..sides.len()).collect();
    for _ in 0..scaled(rounds) {
        order.shuffle(&mut generator);
        for &side in &order {
            let value = sides[side]();
            values[side].push(value);
        }
    }
    values
}

/// A target that has only an upper bound.
pub fn at_most(max: f64) -> Target {
    Some(0.0..=max)
}

/// Prints a row with the ratio of two sides' values, and its interval.
pub fn print_ratio(what: &str, target: Target, numerator: &[f64], denominator: &[f64]) {
    let ratio = ratio(numerator, denominator).expect("both sides have positive values");
    print_row(what, target, "", ratio.estimate, ratio.interval);
}

/// Prints a row with the median of the values, and its interval.
pub fn print_median(what: &str, target: Target, unit: &str, values: &[f64]) {
    let summary = Summary::of(values.iter().copied()).expect("there are values");
    let unit = format!(" {unit}");
    print_row(what, target, &unit, summary.median, summary.interval);
}

/// Prints a row with a single value. The unit follows it without a space.
pub fn print_figure(what: &str, target: Target, unit: &str, value: f64) {
    print_row(what, target, unit, value, None);
}

fn print_row(what: &str, target: Target, unit: &str, value: f64, interval: Option<Interval>) {
    let wanted = match &target {
        None => String::new(),
        Some(range) if *range.start() == 0.0 => format!("at most {}{unit}", range.end()),
        Some(range) if range.end().is_infinite() => format!("at least {}{unit}", range.start()),
        Some(range) => format!("{}-{}{unit}", range.start(), range.end()),
    };
    let mut measured = format!("{}{unit}", number(value));
    if let Some(Interval { low, high }) = interval {
        measured += &format!(" ({}-{})", number(low), number(high));
    }
    let holds = match &target {
        None => "",
        Some(range) => verdict(range, value, interval),
    };
    println!("| {what} | {wanted} | {measured} | {holds} |");
}

/// Says whether a value meets its target. It only "likely" does if its interval reaches outside.
fn verdict(target: &RangeInclusive<f64>, value: f64, interval: Option<Interval>) -> &'static str {
    if !target.contains(&value) {
        return "no";
    }
    match interval {
        Some(Interval { low, high }) if !target.contains(&low) || !target.contains(&high) => {
            "likely"
        }
        _ => "yes",
    }
}
