//! Whether the variables and parameters that a cell sets reached its ranks, and can have had an
//! effect.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::axes::{Evidence, confirmed, contradicted, unchecked};
use crate::model::{Check, Collective, LibraryInfo, Observation, ReadBack, Seen};
use crate::site::mpi::About;

/// TCP counts as unused if it carried less than one in so many of the bytes that were sent.
const TCP_NOISE_DIVISOR: u64 = 20;
/// MPICH hands out only so many bytes of a parameter's text.
const MAX_READ_BACK_LENGTH: usize = 383;

/// One variable that a cell's label promises to set or unset.
#[derive(Debug, Clone)]
pub struct Asked {
    pub label: String,
    /// The variable's name. `OMPI_MCA_x` stands for the MCA parameter `x`.
    pub variable: String,
    /// The promised value, or `None` if the variable is to be unset.
    pub value: Option<String>,
}

impl Asked {
    /// The library's parameter that the variable sets. An unset variable sets none.
    fn parameter(&self, about: &About) -> Option<&str> {
        match self.value {
            Some(_) => (about.parameters.of_variable)(&self.variable),
            None => None,
        }
    }

    /// The path of the file of rules that the variable names, if it names one.
    fn file(&self, about: &About) -> Option<&String> {
        if !about.tuning.names_a_file(self.parameter(about)?) {
            return None;
        }
        self.value.as_ref().filter(|path| !path.is_empty())
    }
}

/// Lists the variables, files and parameters that the ranks must read back to check these promises.
pub fn question(about: &About, all: &[Asked]) -> ReadBack {
    let mut question = ReadBack::default();
    for asked in all {
        question
            .variables
            .insert(asked.variable.clone(), Seen::new());
        if let Some(path) = asked.file(about) {
            question.files.insert(path.clone(), Seen::new());
        }
        if let Some(parameter) = asked.parameter(about) {
            for companion in about.tuning.companions(parameter) {
                question.parameters.insert(companion, Seen::new());
            }
            question
                .parameters
                .insert(parameter.to_owned(), Seen::new());
        }
    }
    question
}

/// Returns one check for each label: that of its worst promise, or of the first among equals.
/// `collective` is the one that the cell times, if any.
pub fn judge(
    about: &About,
    library: &LibraryInfo,
    collective: Option<Collective>,
    all: &[Asked],
    observed: Option<&Observation>,
) -> Vec<Check> {
    let observed = observed.filter(|observed| observed.read_back != ReadBack::default());
    let mut checks: Vec<Check> = Vec::new();
    for asked in all {
        let Evidence { standing, detail } = match observed {
            Some(observed) => {
                let readings = Readings {
                    observed,
                    library,
                    collective,
                };
                check(about, asked, &readings)
            }
            None => not_observed(),
        };
        let check = Check {
            label: asked.label.clone(),
            standing,
            detail,
        };
        match checks.iter_mut().find(|known| known.label == asked.label) {
            Some(known) if standing > known.standing => *known = check,
            Some(_) => {}
            None => checks.push(check),
        }
    }
    checks
}

/// A view of a launch's observation that gives only values on which all ranks agree.
pub struct Readings<'a> {
    pub observed: &'a Observation,
    pub library: &'a LibraryInfo,
    /// The collective that the launch timed, if it timed one.
    pub collective: Option<Collective>,
}

impl Readings<'_> {
    /// A parameter's value, if all ranks read back the same one.
    pub(in crate::site::mpi) fn text(&self, parameter: &str) -> Option<&str> {
        let values = self.observed.read_back.parameters.get(parameter)?;
        values.iter().exactly_one().ok()?.as_deref()
    }

    /// A parameter's value as a number, if all ranks read back the same one.
    pub(in crate::site::mpi) fn number(&self, parameter: &str) -> Option<i128> {
        let spellings = spellings(self.text(parameter)?);
        parse_integer(spellings.last()?)
    }

    /// The number of hosts that the ranks ran on.
    pub(in crate::site::mpi) fn hosts(&self) -> usize {
        BTreeSet::from_iter(self.observed.ranks.iter().map(|rank| &rank.host)).len()
    }

    /// Whether the traffic was counted, and TCP carried next to none of it.
    pub(in crate::site::mpi) fn avoided_tcp(&self) -> bool {
        for part in &self.observed.traffic {
            let Some(tcp) = &part.tcp else {
                return false;
            };
            let tcp_bytes: u64 = tcp.values().sum();
            if TCP_NOISE_DIVISOR * tcp_bytes >= part.sent {
                return false;
            }
        }
        !self.observed.traffic.is_empty()
    }
}

fn not_observed() -> Evidence {
    unchecked("not observed")
}

/// Checks one promise against what the ranks read back. The worst evidence counts.
fn check(about: &About, asked: &Asked, readings: &Readings) -> Evidence {
    let library = readings.library;
    let read_back = &readings.observed.read_back;
    let Some(parameter) = asked.parameter(about) else {
        return in_environment(asked, read_back);
    };
    if let Some(path) = asked.file(about) {
        let seen = read_back.files.get(path);
        if seen.is_some_and(|seen| seen.contains(&None)) {
            let detail = format!("{parameter} names {path}, which a rank cannot read");
            return contradicted(detail);
        }
        if let Ok(bytes) = crate::base::files::read_regular(path)
            && let Some(fault) = about
                .tuning
                .fault_in_file(&String::from_utf8_lossy(&bytes), library)
        {
            let detail = format!("the library ignores {path}: {fault}");
            return contradicted(detail);
        }
    }
    let mut evidence = Vec::new();
    for read in read_back.parameters.get(parameter).into_iter().flatten() {
        evidence.push(compare(
            about,
            library,
            asked,
            parameter,
            read.as_deref(),
            read_back,
        ));
    }
    evidence.extend(about.tuning.obstacle(parameter, readings));
    let worst = evidence
        .into_iter()
        .max_by_key(|evidence| evidence.standing);
    worst.unwrap_or_else(not_observed)
}

/// Compares the promised value of a parameter with one value that ranks have read back.
fn compare(
    about: &About,
    library: &LibraryInfo,
    asked: &Asked,
    parameter: &str,
    read: Option<&str>,
    read_back: &ReadBack,
) -> Evidence {
    let (Some(read), Some(typed)) = (read, &asked.value) else {
        let detail = format!("the ranks' library cannot be asked for {parameter}");
        return unchecked(detail);
    };
    let is_text = read.parse::<f64>().is_err();
    if is_text && about.tuning.may_read_back_default_text() && is_same(typed, read) != Some(true) {
        return in_environment(asked, read_back);
    }
    let read = match about.tuning.name_of_value(parameter, read, library) {
        Some(name) => format!("{name} ({read})"),
        None => read.to_owned(),
    };
    let variable = &asked.variable;
    match is_same(typed, &read) {
        Some(true) => confirmed(format!("{parameter} was read back as {read}")),
        Some(false) => contradicted(format!("{parameter} was {read} in a rank, not {typed}")),
        None => unchecked(format!(
            "{variable} was read back as {read}, which may be {typed}"
        )),
    }
}

/// Checks that every rank had the promised value in its environment.
fn in_environment(asked: &Asked, read_back: &ReadBack) -> Evidence {
    let variable = &asked.variable;
    let Some(values) = read_back.variables.get(variable) else {
        return not_observed();
    };
    let promised = describe(&asked.value);
    for seen in values {
        if !is_kept(asked, seen) {
            let detail = format!(
                "{variable} was {} in a rank, not {promised}",
                describe(seen)
            );
            return contradicted(detail);
        }
    }
    let detail = format!("{variable} was {promised} in every rank");
    confirmed(detail)
}

/// Whether a value in a rank's environment keeps the promise.
fn is_kept(asked: &Asked, seen: &Option<String>) -> bool {
    // A launcher may put its own folders into a search path.
    let is_search_path = asked.variable.ends_with("PATH") || asked.variable == "LD_PRELOAD";
    match (seen, &asked.value) {
        (Some(seen), Some(value)) if is_search_path => seen.contains(value),
        _ => *seen == asked.value,
    }
}

/// A variable's value as messages show it.
fn describe(value: &Option<String>) -> String {
    match value {
        Some(value) => format!("{value:?}"),
        None => "unset".to_owned(),
    }
}

/// The spellings of a value that was read back: `ring (4)` stands for both `ring` and `4`.
fn spellings(read: &str) -> Vec<&str> {
    if let Some(rest) = read.strip_suffix(')')
        && let Some((name, number)) = rest.rsplit_once(" (")
    {
        return vec![name, number];
    }
    vec![read]
}

/// Reads a number or a flag, in any spelling that the libraries take.
pub(in crate::site::mpi) fn parse_integer(text: &str) -> Option<i128> {
    let text = text.trim().to_ascii_lowercase();
    match text.as_str() {
        "true" | "t" | "yes" | "y" | "on" | "enabled" => Some(1),
        "false" | "f" | "no" | "n" | "off" | "disabled" => Some(0),
        _ => match text.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => text
                .parse()
                .ok()
                .or(crate::base::text::quantity::bytes(&text)
                    .ok()
                    .map(i128::from)),
        },
    }
}

/// Whether the value that was read back is the one that was typed. Returns `None` if that cannot be
/// told, because a word was typed and only a number was read.
fn is_same(typed: &str, read: &str) -> Option<bool> {
    let is_flag = read.ends_with("true (1)");
    let matches = |spelling| is_spelling_of(typed, spelling, is_flag);
    if read == typed || spellings(read).into_iter().any(matches) {
        return Some(true);
    }
    let is_opaque = read.parse::<i128>().is_ok() && parse_integer(typed).is_none();
    if is_opaque { None } else { Some(false) }
}

/// Whether `read` spells the typed value. A flag that is on stands for any number but 0.
fn is_spelling_of(typed: &str, read: &str, is_flag: bool) -> bool {
    if read.eq_ignore_ascii_case(typed.trim()) {
        return true;
    }
    if let Some(number) = parse_integer(typed) {
        let expected = if is_flag { number.abs().min(1) } else { number };
        if parse_integer(read) == Some(expected) {
            return true;
        }
    }
    if let Ok(number) = typed.parse::<f64>()
        && read.parse() == Ok(number)
    {
        return true;
    }
    read.len() >= MAX_READ_BACK_LENGTH && typed.starts_with(read)
}

#[cfg(test)]
mod tests {
    use super::is_same;

    #[test]
    fn a_value_is_the_same_in_any_spelling_that_a_library_takes() {
        for (typed, read) in [
            ("64k", "65536"),
            ("ring", "ring (4)"),
            ("4", "ring (4)"),
            ("yes", "true (1)"),
        ] {
            assert_eq!(is_same(typed, read), Some(true), "{typed}");
        }
        assert_eq!(
            [is_same("5", "ring (4)"), is_same("rnig", "ignore (0)")],
            [Some(false); 2]
        );
        assert_eq!(is_same("send,put", "3"), None);
    }
}
