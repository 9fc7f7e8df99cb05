//! The numbers in a program's output.

use std::collections::{BTreeMap, BTreeSet};

use regex::Match;

use crate::import::{self, Format};
use crate::kit::Kernel;
use crate::model::{CATALOG, KernelInfo, Measurement, NoResult, Series};
use crate::suite::{Pattern, ProgramTable};
use crate::text::quantity;

/// Its results at each size, with what kernel it is if only its output says so. `wanted` are the matrix's sizes.
pub fn read(
    text: &str,
    table: &ProgramTable,
    (named, wanted): (&Kernel, &[u64]),
    wall: f64,
) -> Result<(Option<KernelInfo>, Vec<Measurement>), String> {
    let (mut kernel, mut sizes) = (None, BTreeMap::new());
    if let Some(format) = table.format {
        let (mut info, found) = known(text, format, named)?;
        if let Some(taken) =
            info.metrics.iter().find(|info| table.metrics().iter().any(|own| own.name == info.name))
        {
            return Err(format!(
                "the output's format has a metric {} already; rename the suite's",
                taken.name
            ));
        }
        info.metrics.extend(table.metrics());
        info.params.extend(named.info.params.iter().cloned());
        sizes.extend(found.into_iter().map(|measurement| (measurement.size, measurement)));
        kernel = Some(info);
    }
    let mut found = Vec::new();
    for pattern in &table.patterns {
        found.push((pattern.metric.name.clone(), matched(text, pattern)?));
    }
    found.extend(table.wall().map(|metric| (metric.name, Samples::from([(None, vec![wall])]))));

    let mut told: BTreeSet<u64> =
        found.iter().flat_map(|(_, samples)| samples.keys().flatten()).copied().collect();
    if !table.tells_sizes() {
        told.insert(wanted.first().copied().unwrap_or(0));
    }
    for size in told {
        sizes.entry(size).or_insert(Measurement { size, ..Measurement::default() });
    }
    // What has no size is of the whole launch, and stands beside each size's results.
    for measurement in sizes.values_mut().filter(|measurement| measurement.no_result.is_none()) {
        for (metric, samples) in &found {
            if let Some(samples) = samples.get(&Some(measurement.size)).or(samples.get(&None)) {
                measurement.series.push(Series {
                    metric: metric.clone(),
                    samples: samples.clone(),
                    ..Series::default()
                });
            }
        }
    }
    Ok((kernel, only_wanted(sizes, wanted)))
}

/// The table that the kernel's name picks, or the only one.
fn known(text: &str, format: Format, kernel: &Kernel) -> Result<(KernelInfo, Vec<Measurement>), String> {
    let named = &kernel.info;
    let mut tables = import::parse(text, Some(format))
        .map_err(|fault| format!("cannot read the program's output: {fault}"))?;
    let found = tables.iter().map(|table| table.kernel.name.as_str()).collect::<Vec<_>>().join(", ");
    let is_ours = CATALOG.iter().flat_map(|plugin| &plugin.kernels).any(|kernel| kernel.name == named.name);
    // A program that is merely named like a bundled kernel makes no claim about its table.
    if (is_ours && kernel.name.contains('/')) || tables.len() > 1 {
        let is_named = |test: &str| test == named.name || import::counterpart(test) == Some(&named.name);
        tables.retain(|table| is_named(&table.kernel.name));
    }
    match <[_; 1]>::try_from(tables) {
        Ok([import::Output { kernel, launch: Some(launch), .. }]) => match launch.no_result {
            Some(NoResult::Failed(reason) | NoResult::Skipped(reason)) => Err(reason),
            None => Ok((kernel, launch.sizes)),
        },
        _ => Err(format!("the output must hold one table of {}, and holds: {found}", named.name)),
    }
}

/// By size, if the pattern finds one.
type Samples = BTreeMap<Option<u64>, Vec<f64>>;

/// Each match is a sample.
fn matched(text: &str, Pattern { regex, factor, .. }: &Pattern) -> Result<Samples, String> {
    let names: Vec<_> = regex.capture_names().collect();
    let named_value = names.iter().position(|name| *name == Some("value"));
    let value = named_value.or(names.iter().rposition(|name| *name != Some("size")));
    let mut samples = Samples::new();
    for found in regex.captures_iter(text) {
        let group = found.get(value.unwrap_or(0));
        let word = group.map_or("", |word| word.as_str().trim());
        let number = parse_number(word).map_or(f64::NAN, |number| quantity::scaled(number, *factor));
        if !number.is_finite() {
            return Err(format!("the pattern found {word:?}, which is not a finite number"));
        }
        if let Some(whole) =
            found.get(0).zip(group).and_then(|(all, group)| cut_number(text, regex.as_str(), all, group))
        {
            return Err(format!(
                "the pattern found {word:?}, which is only part of {whole:?}; if a comma there parts two numbers, \
                 put it in the pattern"
            ));
        }
        let size = found.name("size").map(|size| quantity::bytes(size.as_str())).transpose();
        samples.entry(size.map_err(|problem| problem.message)?).or_default().push(number);
    }
    if samples.is_empty() {
        return Err(format!("the program's output does not match {}", regex.as_str()));
    }
    Ok(samples)
}

/// Reads a number, also as Fortran writes it: `1.5D-03`, `1.5Q-03`, or `0.1250-101`.
fn parse_number(word: &str) -> Option<f64> {
    let mut word = word.replace(['D', 'd', 'Q', 'q'], "e");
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

/// Fortran drops the letter of an exponent that has three digits, and leaves `-101` or `+308`.
fn starts_with_bare_exponent(text: &str) -> bool {
    match text.as_bytes() {
        [b'+' | b'-', b'1'..=b'9', b'0'..=b'9', b'0'..=b'9', rest @ ..] => {
            !matches!(rest, [b'0'..=b'9', ..] | [b'.', b'0'..=b'9', ..])
        }
        _ => false,
    }
}

/// Whether `rest` begins with the digits of an exponent without a letter, whose mantissa ends `before`.
fn is_within_bare_exponent(before: &str, rest: &str) -> bool {
    let Some(mantissa) = before.strip_suffix(['+', '-']) else { return false };
    let digits: String = rest.chars().take(5).collect();
    ends_in_fraction(mantissa) && starts_with_bare_exponent(&format!("+{digits}"))
}

/// The word that a number was cut out of, if it goes on where the pattern ends: `1` of `1,94` or `1e-3`.
/// A wildcard can swallow the rest too, unless the pattern has a comma and so may be reading columns.
fn cut_number<'t>(text: &'t str, pattern: &str, all: Match, group: Match) -> Option<&'t str> {
    let is_loose = (pattern.contains(".*") || pattern.contains(".+")) && !pattern.contains(',');
    let (before, word, after) = (&text[..group.start()], group.as_str(), &text[group.end()..]);
    let goes_on = (is_loose || all.end() == group.end())
        && !word.ends_with(char::is_whitespace)
        && match after.as_bytes() {
            [b'0'..=b'9', ..] | [b'e' | b'E', b'0'..=b'9', ..] => true,
            [b'e' | b'E' | b'd' | b'D' | b'q' | b'Q', b'+' | b'-', b'0'..=b'9', ..] => true,
            // Old Fortran leaves a blank for the sign of an exponent.
            [b'E' | b'D', b' ', b'0'..=b'9', b'0'..=b'9', ..] => word.contains('.'),
            [b'd' | b'D', b'0'..=b'9', ..] => word.contains('.'),
            [b'+' | b'-', ..] => ends_in_fraction(word) && starts_with_bare_exponent(after),
            [b',' | b'.' | b'\'', b'0'..=b'9', ..] => !word.contains('.'),
            _ => false,
        };
    let began_before = (is_loose || all.start() == group.start())
        && !word.starts_with(char::is_whitespace)
        && (is_within_bare_exponent(before, &text[group.start()..])
            || matches!(
                before.as_bytes(),
                [.., b'0'..=b'9']
                    | [.., b'0'..=b'9', b',' | b'.' | b'\'' | b'e' | b'E']
                    | [.., b'0'..=b'9', b'e' | b'E' | b'd' | b'D', b'+' | b'-']
                    | [.., b' ' | b'=', b'-']
            ));
    let start = || before.trim_end_matches(|c: char| !c.is_whitespace()).len();
    let end = || group.end() + after.find(char::is_whitespace).unwrap_or(after.len());
    (goes_on || began_before).then(|| &text[start()..end()])
}

/// A program sweeps as it likes. If the matrix has sizes, they pick among its rows.
fn only_wanted(mut sizes: BTreeMap<u64, Measurement>, wanted: &[u64]) -> Vec<Measurement> {
    if wanted.is_empty() {
        return sizes.into_values().collect();
    }
    let absent = |size| Measurement {
        size,
        no_result: Some(NoResult::Skipped("the program printed no result for this size".to_owned())),
        ..Measurement::default()
    };
    wanted.iter().map(|size| sizes.remove(size).unwrap_or_else(|| absent(*size))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cut(pattern: &str, text: &'static str) -> Option<&'static str> {
        let found = regex::Regex::new(pattern).unwrap().captures(text).unwrap();
        cut_number(text, pattern, found.get(0).unwrap(), found.get(1).unwrap())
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
        for (word, number) in [("0.1250-101", 1.25e-102), ("-.5+300", -0.5e300), ("1.5D-03", 1.5e-3)] {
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
    fn columns_and_sentences_cut_no_number() {
        assert_eq!(cut("^8,([0-9.]+)", "8,1.5,300"), None);
        assert_eq!(cut("^8,([0-9]+),", "8,15,300"), None);
        assert_eq!(cut("took ([0-9]+)", "took 15, then 3"), None);
        assert_eq!(cut("([0-9.]+)s", "12.5s"), None);
        assert_eq!(cut("time.*?([0-9.]+) s", "time = 12.75 s"), None);
    }
}
