//! Slurm's compressed lists, such as `gpu[01-02],r[1-2]n[1,7]`.

use super::{MAX_HOSTS, shortened};

/// The names in the order of `scontrol show hostnames`, repeats included.
pub fn expand(list: &str) -> Result<Vec<String>, String> {
    let mut names = Vec::new();
    let mut in_brackets = false;
    let patterns = list.split(|c| {
        in_brackets = c == '[' || (in_brackets && c != ']');
        c == ',' && !in_brackets
    });
    for pattern in patterns
        .map(str::trim)
        .filter(|pattern| !pattern.is_empty())
    {
        let more = expand_pattern(pattern, MAX_HOSTS - names.len());
        names.extend(more.map_err(|cause| format!("{:?} {cause}", shortened(pattern)))?);
    }
    Ok(names)
}

fn expand_pattern(pattern: &str, room: usize) -> Result<Vec<String>, String> {
    let mut names = vec![String::new()];
    let mut rest = pattern;
    while !rest.is_empty() {
        let (text, numbers);
        (text, numbers, rest) = match rest.split_once('[') {
            Some((text, after)) => {
                let (ranges, after) = after.split_once(']').ok_or("lacks a `]`")?;
                (text, expand_ranges(ranges, room / names.len())?, after)
            }
            None => (rest, vec![String::new()], ""),
        };
        let longest = |words: &[String]| words.iter().map(String::len).max().unwrap_or(0);
        if longest(&names) + text.len() + longest(&numbers) > 300 {
            return Err("is too long for a host name".into());
        }
        names = names
            .iter()
            .flat_map(|name| numbers.iter().map(move |n| format!("{name}{text}{n}")))
            .collect();
    }
    if names.len() > room {
        Err(too_many())
    } else {
        Ok(names)
    }
}

/// `08-10,3`. A range's numbers are padded to the width of its first.
fn expand_ranges(ranges: &str, room: usize) -> Result<Vec<String>, String> {
    let number = |text: &str| {
        let digits = text.len() <= 20 && text.bytes().all(|byte| byte.is_ascii_digit());
        text.parse::<u64>().ok().filter(|_| digits)
    };
    let mut numbers = Vec::new();
    for range in ranges.split(',') {
        let (from, to) = range.split_once('-').unwrap_or((range, range));
        let bounds = number(from)
            .zip(number(to))
            .filter(|(first, last)| first <= last);
        let (first, last) =
            bounds.ok_or_else(|| format!("has a bad range, {:?}", shortened(range)))?;
        if last - first >= (room - numbers.len()) as u64 {
            return Err(too_many());
        }
        numbers
            .extend((first..=last).map(|number| format!("{number:0width$}", width = from.len())));
    }
    Ok(numbers)
}

fn too_many() -> String {
    format!("makes more than {MAX_HOSTS} hosts")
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
            assert!(expand(list).unwrap_err().contains(cause), "{list}");
        }
    }
}
