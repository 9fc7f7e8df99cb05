//! Numbers as people read them: three significant digits, in a unit that suits their size.
//!
//! Stored and exported values stay in base units. Sizes use powers of 1024 and are always exact;
//! bandwidths use powers of 1000.

use unicode_width::UnicodeWidthStr;

/// Stands for a number that was not observed.
pub const MISSING: &str = "-";

/// With three significant digits, this fraction of a power of ten rounds up to that power.
const ROUNDS_UP_FROM: f64 = 0.9995;

/// The text, or [`MISSING`] if there is none.
pub fn or_missing(text: Option<String>) -> String {
    text.unwrap_or_else(|| MISSING.to_owned())
}

/// Three significant digits, or all those before the point: `0.0123`, `1.20`, `456`, `78,901`.
pub fn number(value: f64) -> String {
    if !value.is_finite() {
        MISSING.to_owned()
    } else if value != 0.0 && !(1e-4..1e12).contains(&value.abs()) {
        format!("{value:.2e}")
    } else {
        fixed(value, decimals(value))
    }
}

/// A whole number, with its thousands set apart from 10,000 on.
pub fn count(count: u64) -> String {
    grouped(&count.to_string())
}

/// A count and its noun: `1 cell`, `3 launches`.
pub fn plural(number: usize, noun: &str) -> String {
    let ending = match number {
        1 => "",
        _ if noun.ends_with("ch") || noun.ends_with('s') => "es",
        _ => "s",
    };
    format!("{} {noun}{ending}", count(number as u64))
}

/// Lists the first few items and counts the rest, so that a sentence stays short on a large cluster.
pub fn abbreviated_list(items: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 4;
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > SHOWN + 1 {
        let more = items.split_off(SHOWN).len();
        items.push(format!("and {more} more"));
    }
    items.join(", ")
}

/// Formats a value that is given in a metric's base unit: `162 ns`, `11.3 GB/s`, `7.90 M/s`.
pub fn quantity(value: f64, unit: &str) -> String {
    SharedUnit::for_value(value, unit).quantity(value)
}

/// Two values in one unit: `158-171 ns`.
pub fn range(low: f64, high: f64, unit: &str) -> String {
    let scale = SharedUnit::for_value(if low == 0.0 { high } else { low }, unit);
    scale.with_unit(scale.range(low, high))
}

/// A message size, exactly: `8 B`, `1448 B`, `1.5 KiB`, `4 MiB`.
pub fn size(bytes: u64) -> String {
    // 3,200,000 is not easily recognised as 3125 KiB.
    let is_decimal = bytes.is_multiple_of(100_000) && !bytes.is_multiple_of(1 << 18);
    for (shift, name) in [(40, "TiB"), (30, "GiB"), (20, "MiB"), (10, "KiB")] {
        if !is_decimal && bytes >= 1 << shift && bytes.is_multiple_of(1 << (shift - 2)) {
            return format!("{} {name}", bytes as f64 / (1u64 << shift) as f64);
        }
    }
    format!("{} B", count(bytes))
}

/// A fraction: `5%`, `0.4%`, `2.5%`, `130%`.
pub fn percent(fraction: f64) -> String {
    if !fraction.is_finite() {
        return MISSING.to_owned();
    }
    let value = fraction * 100.0;
    let decimals = if value.abs() < 9.95 { 1 } else { 0 };
    let text = fixed(value, decimals);
    format!("{}%", text.strip_suffix(".0").unwrap_or(&text))
}

/// A change as a fraction, with its sign: `+12%`, `-0.4%`, `0%`.
pub fn signed_percent(fraction: f64) -> String {
    let text = percent(fraction);
    if fraction > 0.0 && fraction.is_finite() && text != "0%" {
        format!("+{text}")
    } else {
        text
    }
}

/// A length of time that someone waits for: `0.4 s`, `18 s`, `3 min 20 s`, `2 h 5 min`.
pub fn duration(seconds: f64) -> String {
    if seconds < 9.95 {
        return format!("{seconds:.1} s");
    }
    let whole = seconds.round() as u64;
    let minutes = (seconds / 60.0).round() as u64;
    match whole {
        ..60 => format!("{whole} s"),
        60..3600 => format!("{} min {} s", whole / 60, whole % 60),
        _ => format!("{} h {} min", minutes / 60, minutes % 60),
    }
}

/// One unit for several values of a metric, such as a value and its interval.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct SharedUnit<'a> {
    /// How many base units make one `unit`.
    pub factor: f64,
    pub unit: &'a str,
}

impl<'a> SharedUnit<'a> {
    /// The largest multiple of a base unit of which the value is at least one.
    pub fn for_value(value: f64, unit: &'a str) -> SharedUnit<'a> {
        let steps: &[(f64, &str)] = match unit {
            "s" => &[(1e-9, "ns"), (1e-6, "µs"), (1e-3, "ms"), (1.0, "s")],
            "B/s" => &[
                (1.0, "B/s"),
                (1e3, "kB/s"),
                (1e6, "MB/s"),
                (1e9, "GB/s"),
                (1e12, "TB/s"),
            ],
            "1/s" => &[(1.0, "/s"), (1e3, "k/s"), (1e6, "M/s"), (1e9, "G/s")],
            "B" => &[
                (1.0, "B"),
                (1024.0, "KiB"),
                (1048576.0, "MiB"),
                (1073741824.0, "GiB"),
            ],
            _ => return SharedUnit { factor: 1.0, unit },
        };
        // 999.6 ns would round to 1000 ns.
        let size = if value == 0.0 {
            1.0
        } else {
            value.abs() / ROUNDS_UP_FROM
        };
        let &(factor, unit) = steps
            .iter()
            .rfind(|(factor, _)| size >= *factor)
            .unwrap_or(&steps[0]);
        SharedUnit { factor, unit }
    }

    /// Formats a value in this unit, without the unit's name.
    pub fn number(&self, value: f64) -> String {
        number(value / self.factor)
    }

    /// Formats a value in this unit, with the unit's name.
    pub fn quantity(&self, value: f64) -> String {
        if value.is_finite() {
            self.with_unit(self.number(value))
        } else {
            MISSING.to_owned()
        }
    }

    /// Formats both ends of a range in this unit, without the unit's name.
    pub fn range(&self, low: f64, high: f64) -> String {
        let low = self.number(low);
        let high = self.number(high);
        if low.contains('-') || high.contains('-') {
            format!("{low} to {high}")
        } else {
            format!("{low}-{high}")
        }
    }

    /// Appends the unit's name to a formatted number.
    pub fn with_unit(&self, mut number: String) -> String {
        if !self.unit.is_empty() {
            number.push(' ');
            number.push_str(self.unit);
        }
        number
    }
}

/// How many decimals give a value three significant digits.
fn decimals(value: f64) -> usize {
    if value == 0.0 {
        return 0;
    }
    // 9.996 rounds to 10.0, which has one decimal less.
    let magnitude = (value.abs() / ROUNDS_UP_FROM).log10().floor();
    (2.0 - magnitude).max(0.0) as usize
}

/// Formats a value with so many decimals. One that rounds to zero gets no minus sign.
fn fixed(value: f64, decimals: usize) -> String {
    let digits = format!("{:.decimals$}", value.abs());
    let negative = value < 0.0 && digits.bytes().any(|digit| matches!(digit, b'1'..=b'9'));
    let digits = if decimals == 0 {
        grouped(&digits)
    } else {
        digits
    };
    if negative {
        format!("-{digits}")
    } else {
        digits
    }
}

/// Puts commas between the thousands of a whole number that has more than four digits.
fn grouped(digits: &str) -> String {
    let mut text = String::with_capacity(digits.len() * 4 / 3);
    for (index, digit) in digits.char_indices() {
        if digits.len() > 4 && index > 0 && (digits.len() - index).is_multiple_of(3) {
            text.push(',');
        }
        text.push(digit);
    }
    text
}

/// The text on one line, without the control characters that a terminal would obey.
pub fn one_line(text: &str) -> String {
    text.chars()
        .map(|character| {
            if character.is_control() {
                ' '
            } else {
                character
            }
        })
        .collect()
}

/// The layout of one column of a [`table`].
struct Column {
    width: usize,
    is_right_aligned: bool,
}

impl Column {
    /// The layout that suits the cells at `index` of the rows.
    fn fit(head: &str, rows: &[Vec<String>], index: usize) -> Column {
        let cells = rows
            .iter()
            .filter_map(|row| row.get(index))
            .map(String::as_str);
        let widest_cell = cells.clone().map(|cell| cell.width()).max().unwrap_or(0);
        Column {
            width: widest_cell.max(head.width()),
            is_right_aligned: are_numbers(cells),
        }
    }
}

/// A plain-text table for terminals and mail. Columns of numbers are set flush right.
pub fn table<H: AsRef<str>, C: AsRef<str>>(heads: &[H], rows: &[Vec<C>]) -> String {
    let heads = one_line_each(heads);
    let rows: Vec<Vec<String>> = rows.iter().map(|row| one_line_each(row)).collect();
    let mut columns = Vec::new();
    let mut rule = Vec::new();
    for (index, head) in heads.iter().enumerate() {
        let column = Column::fit(head, &rows, index);
        rule.push("-".repeat(column.width));
        columns.push(column);
    }
    let mut text = String::new();
    push_row(&mut text, &heads, &columns);
    push_row(&mut text, &rule, &columns);
    for row in &rows {
        push_row(&mut text, row, &columns);
    }
    text
}

/// Applies [`one_line`] to each cell of a row.
fn one_line_each<C: AsRef<str>>(row: &[C]) -> Vec<String> {
    row.iter().map(|cell| one_line(cell.as_ref())).collect()
}

/// Appends one line of a table, without spaces at its end.
fn push_row(text: &mut String, row: &[String], columns: &[Column]) {
    for (cell, column) in row.iter().zip(columns) {
        let padding = " ".repeat(column.width - cell.width());
        if column.is_right_aligned {
            text.push_str(&padding);
            text.push_str(cell);
        } else {
            text.push_str(cell);
            text.push_str(&padding);
        }
        text.push_str("  ");
    }
    text.truncate(text.trim_end_matches(' ').len());
    text.push('\n');
}

/// Whether at least half of a column's filled cells begin with a number.
pub fn are_numbers<'a>(cells: impl Iterator<Item = &'a str>) -> bool {
    let mut numbers = 0;
    let mut filled = 0;
    for cell in cells {
        if cell.is_empty() || cell == MISSING {
            continue;
        }
        filled += 1;
        let unsigned = cell.trim_start_matches(['+', '-']);
        if unsigned.starts_with(|c: char| c.is_ascii_digit()) {
            numbers += 1;
        }
    }
    numbers > 0 && 2 * numbers >= filled
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn numbers_have_three_significant_digits_also_when_rounding_carries() {
        let shown = [
            0.0,
            0.012345,
            1.2,
            9.996,
            99.96,
            456.4,
            78901.2,
            -2.5,
            1e-7,
            f64::NAN,
        ]
        .map(number);
        assert_eq!(
            shown,
            [
                "0", "0.0123", "1.20", "10.0", "100", "456", "78,901", "-2.50", "1.00e-7", "-"
            ]
        );
    }

    #[test]
    fn a_quantity_takes_the_unit_that_suits_it() {
        assert_eq!(quantity(162e-9, "s"), "162 ns");
        assert_eq!(quantity(999.6e-9, "s"), "1.00 µs");
        assert_eq!(quantity(0.0, "s"), "0 s");
        assert_eq!(quantity(11.3e9, "B/s"), "11.3 GB/s");
        assert_eq!(quantity(7.9e6, "1/s"), "7.90 M/s");
        assert_eq!(quantity(0.5, ""), "0.500");
        assert_eq!(quantity(3.0, "flop"), "3.00 flop");
        assert_eq!(range(950e-9, 1.1e-6, "s"), "950-1100 ns");
    }

    #[test]
    fn sizes_are_never_rounded() {
        let shown = [0, 8, 1024, 1448, 1536, 3_200_000, 4 << 20].map(size);
        assert_eq!(
            shown,
            [
                "0 B",
                "8 B",
                "1 KiB",
                "1448 B",
                "1.5 KiB",
                "3,200,000 B",
                "4 MiB"
            ]
        );
    }

    #[test]
    fn a_change_that_rounds_to_nothing_has_no_sign() {
        let shown = [0.05, 0.123, -0.004, -0.0001, 0.0001, 20.3].map(signed_percent);
        assert_eq!(shown, ["+5%", "+12%", "-0.4%", "0%", "0%", "+2030%"]);
    }

    #[test]
    fn durations_use_two_units_at_most() {
        assert_eq!(
            [0.42, 18.2, 200.0, 7199.0].map(duration),
            ["0.4 s", "18 s", "3 min 20 s", "2 h 0 min"]
        );
    }

    #[test]
    fn a_table_aligns_numbers_right_and_keeps_each_row_on_one_line() {
        let text = table(
            &["name", "time"],
            &[vec!["a\nb", "1.20 µs"], vec!["longer", "162 ns"]],
        );
        assert_eq!(
            text,
            "name       time\n------  -------\na b     1.20 µs\nlonger   162 ns\n"
        );
    }
}
