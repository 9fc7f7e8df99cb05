//! Finds tables of numbers among other text. The readers ask here which lines are rows, and whether
//! a row is whole.

use super::damage::Damage;
use super::text::{Line, quoted};

/// The most rows of one table, which is all that is held in memory.
pub const MAX_ROWS: usize = 100_000;
const MAX_NUMBER_CHARS: usize = 63;
/// After this many rows with equal decimals, fewer decimals are a sign of a cut even before a newline.
const MIN_STREAK: usize = 3;

/// Adds a row, unless the table is full.
pub fn add_row<T>(rows: &mut Vec<T>, row: T) -> Result<(), Damage> {
    if rows.len() == MAX_ROWS {
        return Err(Damage::TooManyRows);
    }
    rows.push(row);
    Ok(())
}

/// A decimal number as it was printed, which also tells how exact it is.
#[derive(Debug, Clone)]
pub struct Printed(String);

impl Printed {
    /// Accepts `12` and `12.34`. It also accepts what C prints after a division by zero, or when the
    /// clock was set back: `nan`, `inf` and negative numbers.
    pub fn parse(word: &str) -> Result<Printed, Damage> {
        let (whole, fraction) = word.split_once('.').unwrap_or((word, "0"));
        let is_plain = is_whole(whole) && is_whole(fraction) && word.len() <= MAX_NUMBER_CHARS;
        let is_negative = word
            .strip_prefix('-')
            .is_some_and(|rest| rest.parse::<f64>().is_ok());
        if is_plain || is_negative || is_nan_or_inf(word) {
            Ok(Printed(word.to_owned()))
        } else {
            Err(Damage::Field(format!(
                "{} is not a number like 12.34",
                quoted(word)
            )))
        }
    }

    /// The value times a power of ten, without the rounding error that multiplying would add.
    pub fn scaled(&self, exponent: i32) -> f64 {
        format!("{}e{exponent}", self.0).parse().unwrap_or(f64::NAN)
    }

    pub fn value(&self) -> f64 {
        self.scaled(0)
    }

    /// How far rounding may have moved the value, as a fraction of the value.
    pub fn uncertainty(&self) -> f64 {
        let last_digit = 10f64.powi(-(decimals(&self.0) as i32));
        0.5 * last_digit / self.value().abs()
    }
}

/// Whether a word consists of digits alone.
pub fn is_whole(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// Parses a size or a count, which must fit an `i64`.
pub fn whole(word: &str) -> Result<u64, Damage> {
    match word.parse::<i64>() {
        Ok(number) if is_whole(word) => Ok(number as u64),
        _ => Err(Damage::Field(format!(
            "{} is not a whole number",
            quoted(word)
        ))),
    }
}

/// How many characters follow the decimal point.
pub fn decimals(word: &str) -> usize {
    word.split_once('.')
        .map_or(0, |(_, fraction)| fraction.len())
}

fn is_nan_or_inf(word: &str) -> bool {
    word == "nan" || word == "inf"
}

fn starts_as_number(word: &str) -> bool {
    let unsigned = word.trim_start_matches('-');
    unsigned.starts_with(|c: char| c.is_ascii_digit()) || is_nan_or_inf(unsigned)
}

/// Whether a line is a row or a piece of one, and not a message such as `2 processes killed`.
pub fn is_row(words: &[&str]) -> bool {
    let Some(first) = words.first() else {
        return false;
    };
    let first_is_number = starts_as_number(first)
        && first
            .bytes()
            .all(|byte| byte.is_ascii_digit() || b".,".contains(&byte))
        && first.matches('.').count() < 2;
    first_is_number && words.get(1).is_none_or(|second| starts_as_number(second))
}

/// A warning, if a line that is no row ends as a row does. A message without a newline may hide
/// the row that follows it.
pub fn hidden_row(line: &Line) -> Option<&'static str> {
    let (_, last) = line.text.rsplit_once("    ")?;
    if decimals(last) == 2 && Printed::parse(last).is_ok() {
        Some("passed over this line; if a row has run into other text here, it is lost")
    } else {
        None
    }
}

/// Notices a row that was cut off, also inside its last number, where it still reads as a row.
#[derive(Debug)]
pub struct RowShape {
    columns: usize,
    /// The decimals of the last column: at first the tool's usual number, then that of the previous row.
    decimals: usize,
    /// The width of the heading at first, and then of the previous row.
    width: usize,
    /// How many consecutive rows have had these decimals.
    streak: usize,
}

impl RowShape {
    /// Takes the number of columns, the usual decimals of the last one, and the heading's width.
    pub fn new(columns: usize, decimals: usize, width: usize) -> RowShape {
        RowShape {
            columns,
            decimals,
            width,
            streak: 0,
        }
    }

    /// Fails if the row is not whole. A whole row becomes the model for the next.
    pub fn check(&mut self, line: &Line, words: &[&str]) -> Result<(), Damage> {
        let fields = words.len();
        let columns = self.columns;
        if fields != columns {
            let fault = if fields < columns {
                "is cut off"
            } else {
                "runs into other text"
            };
            return Err(Damage::Row(format!(
                "the row {fault}: it has {fields} fields, and the table {columns} columns"
            )));
        }
        let last = words[columns - 1];
        let decimals = decimals(last);
        let width = line.text.len();
        let lacks_decimals = decimals < self.decimals;
        let is_narrower = width < self.width && line.text.contains("  ");
        let is_cut_off = if line.ended {
            lacks_decimals && is_narrower && self.streak >= MIN_STREAK
        } else {
            lacks_decimals || (self.decimals == 0 && is_narrower)
        };
        if is_cut_off {
            return Err(Damage::Row(format!(
                "the row is cut off inside its last field, {}",
                quoted(last)
            )));
        }
        if decimals == self.decimals {
            self.streak += 1;
        } else {
            self.streak = 1;
        }
        self.decimals = decimals;
        self.width = width;
        Ok(())
    }
}
