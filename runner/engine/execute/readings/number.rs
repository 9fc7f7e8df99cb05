//! Reads one number in a program's output, and notices when a pattern took only part of it.

use std::sync::LazyLock;

use regex::{Match, Regex};

/// What may stand between groups of digits. A comma is left out, since it may also be a decimal mark.
const SEPARATORS: [char; 7] = [' ', '\u{a0}', '\u{2009}', '\u{202f}', '_', '\'', '’'];

/// Finds a number whose digits are in groups of three, as its first capture.
static GROUPED: LazyLock<Regex> = LazyLock::new(|| {
    let separators = String::from_iter(SEPARATORS);
    let number = format!(r"[1-9][0-9]{{0,2}}(?:[{separators}][0-9]{{3}})+(?:\.[0-9]+)?");
    Regex::new(&format!(r"(?:^|[^\w.])({number})(?:$|[^0-9])")).expect("the pattern is valid")
});

/// Reads a number, also as Fortran writes it: `1.5D-03`, `1.5Q-03`, or `0.1250-101`.
/// Its digits may be in groups of three, as in `1 234.5`.
pub fn parse_number(word: &str) -> Option<f64> {
    let mut word = without_separators(word).replace(['D', 'd', 'Q', 'q'], "e");
    if let Some(sign) = word.rfind(['+', '-'])
        && ends_in_fraction(&word[..sign])
        && starts_with_bare_exponent(&word[sign..])
    {
        word.insert(sign, 'e');
    }
    word.parse().ok()
}

/// Whether a text ends in a decimal point and digits, as Fortran's mantissas do.
fn ends_in_fraction(text: &str) -> bool {
    let rest = text.trim_end_matches(|c: char| c.is_ascii_digit());
    rest.len() < text.len() && rest.ends_with('.')
}

/// Whether a text starts with an exponent that has no letter. Fortran drops the letter of an
/// exponent that has three digits, and leaves `-101` or `+308`.
fn starts_with_bare_exponent(text: &str) -> bool {
    match text.as_bytes() {
        [
            b'+' | b'-',
            b'1'..=b'9',
            b'0'..=b'9',
            b'0'..=b'9',
            rest @ ..,
        ] => !matches!(rest, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..]),
        _ => false,
    }
}

/// Whether `rest` begins with the digits of an exponent without a letter, whose mantissa ends `before`.
fn is_within_bare_exponent(before: &str, rest: &str) -> bool {
    let Some(mantissa) = before.strip_suffix(['+', '-']) else {
        return false;
    };
    let digits: String = rest.chars().take(5).collect();
    ends_in_fraction(mantissa) && starts_with_bare_exponent(&format!("+{digits}"))
}

/// The whole word, if a pattern took only part of a number: `1` of `1,94` or of `1e-3`. `all` is
/// the pattern's whole match, and `group` the part of it that was taken for the number.
pub fn enclosing_number<'t>(
    text: &'t str,
    pattern: &str,
    all: Match,
    group: Match,
) -> Option<&'t str> {
    // A wildcard can swallow the rest of a number, unless the pattern has a comma and so may be
    // reading columns.
    let is_loose = (pattern.contains(".*") || pattern.contains(".+")) && !pattern.contains(',');
    let before = &text[..group.start()];
    let after = &text[group.end()..];
    let is_cut_at_end = (is_loose || all.end() == group.end()) && goes_on(group.as_str(), after);
    let is_cut_at_start = (is_loose || all.start() == group.start()) && began_earlier(text, group);
    if !is_cut_at_end && !is_cut_at_start {
        return enclosing_grouped_number(text, pattern, all, group);
    }
    let start = before.trim_end_matches(|c: char| !c.is_whitespace()).len();
    let end = group.end() + after.find(char::is_whitespace).unwrap_or(after.len());
    Some(&text[start..end])
}

/// Whether the number in `word` goes on in the text `after` it.
fn goes_on(word: &str, after: &str) -> bool {
    if word.ends_with(char::is_whitespace) {
        return false;
    }
    match after.as_bytes() {
        [b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] => true,
        [
            b'e' | b'E' | b'd' | b'D' | b'q' | b'Q',
            b'+' | b'-',
            b'0'..=b'9',
            ..,
        ] => true,
        // Old Fortran leaves a blank for the sign of an exponent.
        [b'E' | b'D', b' ', b'0'..=b'9', b'0'..=b'9', ..] => word.contains('.'),
        [b'd' | b'D', b'0'..=b'9', ..] => word.contains('.'),
        [b'+' | b'-', ..] => ends_in_fraction(word) && starts_with_bare_exponent(after),
        [b',' | b'.' | b'\'', b'0'..=b'9', ..] => !word.contains('.'),
        _ => false,
    }
}

/// Whether the number in `group` began earlier in the text, with digits or with a minus sign.
fn began_earlier(text: &str, group: Match) -> bool {
    if group.as_str().starts_with(char::is_whitespace) {
        return false;
    }
    let (before, rest) = text.split_at(group.start());
    is_within_bare_exponent(before, rest)
        || matches!(
            before.as_bytes(),
            [.., b'0'..=b'9']
                | [.., b'0'..=b'9', b',' | b'.' | b'\'' | b'e' | b'E']
                | [.., b'0'..=b'9', b'e' | b'E' | b'd' | b'D', b'+' | b'-']
                | [.., b' ' | b'=', b'-']
        )
}

/// The whole number, if a pattern took only some of its groups of three digits: `1` or `234.5` of
/// `1 234.5`. These might be two numbers, so a pattern that itself says what lies beside its group
/// is believed.
fn enclosing_grouped_number<'t>(
    text: &'t str,
    pattern: &str,
    all: Match,
    group: Match,
) -> Option<&'t str> {
    let follows_wildcard = [".*(", ".*?(", ".+(", ".+?("]
        .iter()
        .any(|part| pattern.contains(part));
    let precedes_wildcard = [").*", ").+"].iter().any(|part| pattern.contains(part));
    let is_open_at_start = all.start() == group.start() || follows_wildcard;
    let is_open_at_end = all.end() == group.end() || precedes_wildcard;

    // The search stays near the group, since the output may be one very long line.
    const MAX_NUMBER_CHARS: usize = 64;
    let from = text[..group.start()]
        .char_indices()
        .nth_back(MAX_NUMBER_CHARS)
        .map_or(0, |(index, _)| index);
    let to = text[group.end()..]
        .char_indices()
        .nth(MAX_NUMBER_CHARS)
        .map_or(text.len(), |(index, _)| group.end() + index);
    for found in GROUPED.captures_iter(&text[from..to]) {
        let number = found.get(1)?;
        let span = from + number.start()..from + number.end();
        let overlaps = span.start < group.end() && group.start() < span.end;
        let is_cut = (is_open_at_start && span.start < group.start())
            || (is_open_at_end && span.end > group.end());
        if overlaps && is_cut {
            return Some(&text[span]);
        }
    }
    None
}

/// The word without the separators between its number's groups of digits.
fn without_separators(word: &str) -> String {
    let Some(number) = GROUPED.captures(word).and_then(|found| found.get(1)) else {
        return word.to_owned();
    };
    let joined = number.as_str().replace(SEPARATORS, "");
    word.replacen(number.as_str(), &joined, 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(pattern: &str, text: &'static str) -> Option<&'static str> {
        let found = regex::Regex::new(pattern).unwrap().captures(text).unwrap();
        enclosing_number(text, pattern, found.get(0).unwrap(), found.get(1).unwrap())
    }

    #[test]
    fn part_of_a_number_is_not_taken_for_the_number() {
        for number in ["1,94", "1.5e-3", "1,234.5", "1'234.5", "2.0D+01"] {
            let text = format!("time {number} us").leak();
            assert_eq!(cut("([0-9.]+)", text), Some(number));
            assert_eq!(cut("([0-9.]+) us", text), Some(number));
        }
        assert_eq!(cut("([0-9.]+) s", "time -5 s"), Some("-5"));
        assert_eq!(cut("time.*([0-9.]+) s", "time 12.75 s"), Some("12.75"));
        assert_eq!(cut("time.*?([0-9.]+) us", "time 1,94 us"), Some("1,94"));
        assert_eq!(cut("([0-9.]+).*us", "time 1,94 us"), Some("1,94"));
    }

    #[test]
    fn an_exponent_is_read_however_fortran_writes_it() {
        for (word, number) in [
            ("0.1250-101", 1.25e-102),
            ("-.5+300", -0.5e300),
            ("1.5D-03", 1.5e-3),
        ] {
            assert_eq!(parse_number(word), Some(number));
        }
        for range in ["12-130", "1.5-20", "1.5-2000", "1.5-200.5"] {
            assert_eq!(parse_number(range), None);
        }
        assert_eq!(cut("([0-9.]+)", "error 0.1250-101"), Some("0.1250-101"));
        assert_eq!(cut("([0-9.]+)$", "error 0.1250+101"), Some("0.1250+101"));
        assert_eq!(cut("([0-9.]+)", "range 1.5-200.5"), None);
    }

    #[test]
    fn digits_in_groups_are_one_number() {
        for number in [
            "1 234.5",
            "12 345 678",
            "1\u{a0}234.5",
            "1\u{202f}234",
            "1_234.5",
            "1’234.5",
        ] {
            let text = format!("time: {number} us").leak();
            for pattern in [
                "time: ([0-9.]+)",
                "([0-9.]+) us",
                "time.*?([0-9.]+) us",
                ": ([0-9.]+).*us",
            ] {
                assert_eq!(cut(pattern, text), Some(number), "{pattern}");
            }
            assert_eq!(cut("time: (.+) us", text), None);
        }
        assert_eq!(parse_number("1 234.5"), Some(1234.5));
        assert_eq!(
            parse_number("-12\u{202f}345\u{202f}678"),
            Some(-12_345_678.0)
        );
        assert_eq!(parse_number("1 23"), None);
        assert_eq!(parse_number("1 234 5"), None);
    }

    #[test]
    fn numbers_that_cannot_be_groups_or_that_the_pattern_parts_are_two() {
        for text in ["1.5 234", "1 2345", "1 23.5", "1234 567", "1  234", "0 234"] {
            assert_eq!(cut(r"^(\S+)", text), None, "{text}");
            assert_eq!(cut(r"(\S+)$", text), None, "{text}");
        }
        assert_eq!(cut(r"^(\S+) ", "1 234.5"), None);
        assert_eq!(cut(r"rank \d+ (\S+)", "rank 1 234.5"), None);
        assert_eq!(cut(r"(\S+) s", "rank1 234.5 s"), None);
    }

    #[test]
    fn columns_and_sentences_cut_no_number() {
        assert_eq!(cut("^8,([0-9.]+)", "8,1.5,300"), None);
        assert_eq!(cut("^8,([0-9]+),", "8,15,300"), None);
        assert_eq!(cut("took ([0-9]+)", "took 15, then 3"), None);
        assert_eq!(cut("([0-9.]+)s", "12.5s"), None);
        assert_eq!(cut("time.*?([0-9.]+) s", "time = 12.75 s"), None);
    }
}
