//! Expands Slurm's compressed lists of hosts, such as `gpu[01-02],r[1-2]n[1,7]`.

use super::{HostError, MAX_HOSTS, PatternFault};

/// This is more than a host's name and its slots can have, and bounds the memory of an expansion.
const MAX_EXPANDED_BYTES: usize = 300;
/// A `u64` has at most this many digits.
const MAX_DIGITS: usize = 20;

/// The names in the order of `scontrol show hostnames`, repeats included.
pub fn expand(list: &str) -> Result<Vec<String>, HostError> {
    let mut names = Vec::new();
    for pattern in split_outside_brackets(list) {
        let pattern = pattern.trim();
        if pattern.is_empty() {
            continue;
        }
        match expand_pattern(pattern, MAX_HOSTS - names.len()) {
            Ok(more) => names.extend(more),
            Err(fault) => {
                let pattern = pattern.to_owned();
                return Err(HostError::Pattern { pattern, fault });
            }
        }
    }
    Ok(names)
}

/// Splits a list at the commas that are not between brackets.
fn split_outside_brackets(list: &str) -> impl Iterator<Item = &str> {
    let mut in_brackets = false;
    list.split(move |c| {
        match c {
            '[' => in_brackets = true,
            ']' => in_brackets = false,
            _ => {}
        }
        c == ',' && !in_brackets
    })
}

/// Expands one pattern, such as `r[1-2]n[1,7]`, into at most `room` names.
fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>, PatternFault> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while let Some((text, after)) = rest.split_once('[') {
        let (ranges, after) = after.split_once(']').ok_or(PatternFault::Unclosed)?;
        let numbers = expand_ranges(ranges, room / names.len())?;
        names = combine(&names, text, &numbers)?;
        rest = after;
    }
    if !rest.is_empty() {
        names = combine(&names, rest, &[String::new()])?;
    }
    if names.len() > room {
        return Err(PatternFault::TooMany);
    }
    Ok(names)
}

/// Every name that consists of one of the starts, the text, and one of the numbers.
fn combine(starts: &[String], text: &str, numbers: &[String]) -> Result<Vec<String>, PatternFault> {
    if max_length(starts) + text.len() + max_length(numbers) > MAX_EXPANDED_BYTES {
        return Err(PatternFault::TooLong);
    }
    let mut names = Vec::new();
    for start in starts {
        for number in numbers {
            names.push(format!("{start}{text}{number}"));
        }
    }
    Ok(names)
}

fn max_length(words: &[String]) -> usize {
    words.iter().map(String::len).max().unwrap_or(0)
}

/// Expands ranges such as `08-10,3` into at most `room` numbers. A range's numbers are padded to
/// the width of its first.
fn expand_ranges(ranges: &str, room: usize) -> Result<Vec<String>, PatternFault> {
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (from, to) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = match (parse_bound(from), parse_bound(to)) {
            (Some(first), Some(last)) if first <= last => (first, last),
            _ => return Err(PatternFault::BadRange(range.to_owned())),
        };
        if last - first >= (room - numbers.len()) as u64 {
            return Err(PatternFault::TooMany);
        }
        let width = from.len();
        for number in first..=last {
            numbers.push(format!("{number:0width$}"));
        }
    }
    Ok(numbers)
}

/// Parses one end of a range, which must be digits alone.
fn parse_bound(text: &str) -> Option<u64> {
    if text.len() > MAX_DIGITS || !text.bytes().all(|byte| byte.is_ascii_digit()) {
        return None;
    }
    text.parse().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ranges_keep_their_padding_and_multiply() {
        assert_eq!(
            expand("n[099-100,7],io").unwrap(),
            ["n099", "n100", "n7", "io"]
        );
        assert_eq!(
            expand("a[1-2]b[9-10]-ib").unwrap(),
            ["a1b9-ib", "a1b10-ib", "a2b9-ib", "a2b10-ib"]
        );
    }

    #[test]
    fn a_bad_or_endless_list_is_refused() {
        for (list, cause) in [
            ("n[1-2", "lacks a `]`"),
            ("n[]", "bad range"),
            ("n[3-1]", "bad range"),
            ("n[+1]", "bad range"),
            ("n[0-18446744073709551615]", "more than"),
            ("n[1-2000]x[1-2000]", "more than"),
        ] {
            let error = expand(list).unwrap_err().to_string();
            assert!(error.contains(cause), "{list}");
        }
    }
}
