//! Tables of numbers among other text: which lines are rows, and whether a row is whole.

use super::text::{Line, quoted};

/// Of one table, which is all that is held in memory.
pub const MAX_ROWS: usize = 100_000;

pub const MIXED_JOBS: &str = "the rows of several jobs are mixed here, and cannot be told apart; was the benchmark \
                              started by another MPI's launcher, or built without MPI?";

pub fn too_many_rows() -> String {
    format!("the table has over {MAX_ROWS} rows")
}

pub fn add_row<T>(rows: &mut Vec<T>, row: T) -> Result<(), String> {
    if rows.len() == MAX_ROWS {
        return Err(too_many_rows());
    }
    rows.push(row);
    Ok(())
}

/// A decimal number as it was printed, which also tells how exact it is.
#[derive(Debug, Clone)]
pub struct Printed(String);

impl Printed {
    pub fn parse(word: &str) -> Result<Printed, String> {
        let (whole, fraction) = word.split_once('.').unwrap_or((word, "0"));
        // What C prints after a division by zero, or when the clock was set back.
        let broken = word
            .strip_prefix('-')
            .is_some_and(|rest| rest.parse::<f64>().is_ok());
        if (is_whole(whole) && is_whole(fraction) && word.len() < 64)
            || broken
            || ["nan", "inf"].contains(&word)
        {
            Ok(Printed(word.to_owned()))
        } else {
            Err(format!("{} is not a number like 12.34", quoted(word)))
        }
    }

    /// The value times a power of ten, without the rounding error that multiplying would add.
    pub fn scaled(&self, exponent: i32) -> f64 {
        format!("{}e{exponent}", self.0).parse().unwrap_or(f64::NAN)
    }

    pub fn value(&self) -> f64 {
        self.scaled(0)
    }

    /// How far rounding may have moved it, as a fraction of it.
    pub fn uncertainty(&self) -> f64 {
        0.5 * 10f64.powi(-(decimals(&self.0) as i32)) / self.value().abs()
    }
}

pub fn is_whole(word: &str) -> bool {
    !word.is_empty() && word.bytes().all(|byte| byte.is_ascii_digit())
}

/// A size or a count.
pub fn whole(word: &str) -> Result<u64, String> {
    let number = word.parse::<i64>().ok().filter(|_| is_whole(word));
    number
        .map(|number| number as u64)
        .ok_or_else(|| format!("{} is not a whole number", quoted(word)))
}

fn decimals(word: &str) -> usize {
    word.split_once('.')
        .map_or(0, |(_, fraction)| fraction.len())
}

/// Whether a line is a row or a piece of one, and not a message such as `2 processes killed`.
pub fn is_row(words: &[&str]) -> bool {
    let digits = |word: &str| {
        word.bytes()
            .all(|byte| byte.is_ascii_digit() || b".,".contains(&byte))
    };
    let starts_number = |word: &str| {
        let word = word.trim_start_matches('-');
        word.starts_with(|c: char| c.is_ascii_digit()) || ["nan", "inf"].contains(&word)
    };
    words.first().is_some_and(|first| {
        starts_number(first) && digits(first) && first.matches('.').count() < 2
    }) && words.get(1).is_none_or(|second| starts_number(second))
}

/// A warning, if a line that is no row ends as one does: a message without a newline may hide one.
pub fn hidden_row(line: &Line) -> Option<&'static str> {
    let (_, last) = line.text.rsplit_once("    ")?;
    (decimals(last) == 2 && Printed::parse(last).is_ok())
        .then_some("passed over this line; if a row has run into other text here, it is lost")
}

/// Notices a row that was cut off, also inside its last number, where it still reads as a row.
#[derive(Debug)]
pub struct Shape {
    columns: usize,
    /// Of the last column: as the tool prints it, and then as in the row before.
    decimals: usize,
    /// Of the heading, and then of the row before.
    width: usize,
    /// How many rows in a row have had these decimals.
    streak: usize,
}

impl Shape {
    pub fn new(columns: usize, decimals: usize, width: usize) -> Shape {
        Shape {
            columns,
            decimals,
            width,
            streak: 0,
        }
    }

    pub fn check(&mut self, line: &Line, words: &[&str]) -> Result<(), String> {
        let (found, due) = (words.len(), self.columns);
        if found != due {
            let fault = if found < due {
                "is cut off"
            } else {
                "runs into other text"
            };
            return Err(format!(
                "the row {fault}: it has {found} fields, and the table {due} columns"
            ));
        }
        let last = words[due - 1];
        let (decimals, width) = (decimals(last), line.text.len());
        let narrower = width < self.width && line.text.contains("  ");
        let cut = match line.ended {
            true => decimals < self.decimals && narrower && self.streak >= 3,
            false => decimals < self.decimals || (self.decimals == 0 && narrower),
        };
        if cut {
            return Err(format!(
                "the row is cut off inside its last field, {}",
                quoted(last)
            ));
        }
        self.streak = if decimals == self.decimals {
            self.streak + 1
        } else {
            1
        };
        (self.decimals, self.width) = (decimals, width);
        Ok(())
    }
}
