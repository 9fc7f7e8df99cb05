//! Whether the variables and parameters that a cell sets reached its ranks, and can have had an effect.

use std::collections::BTreeSet;

use itertools::Itertools;

use crate::model::{Check, LibraryInfo, Observation, ReadBack, Seen, Standing};
use crate::mpi::About;
use crate::settings::Evidence;

/// One thing that a label promises.
#[derive(Debug, Clone)]
pub struct Asked {
    pub label: String,
    /// `OMPI_MCA_x` stands for the MCA parameter `x`.
    pub variable: String,
    /// None if it is to be unset.
    pub value: Option<String>,
}

impl Asked {
    /// The library's parameter that it sets.
    fn parameter(&self, about: &About) -> Option<&str> {
        self.value
            .as_ref()
            .and((about.parameters.of_variable)(&self.variable))
    }

    fn file(&self, about: &About) -> Option<&String> {
        self.parameter(about)
            .filter(|name| about.tuning.names_a_file(name))?;
        self.value.as_ref().filter(|path| !path.is_empty())
    }
}

/// What the ranks are to read.
pub fn question(about: &About, all: &[Asked]) -> ReadBack {
    let mut question = ReadBack::default();
    for asked in all {
        question
            .variables
            .insert(asked.variable.clone(), Seen::new());
        question
            .files
            .extend(asked.file(about).map(|path| (path.clone(), Seen::new())));
        if let Some(parameter) = asked.parameter(about) {
            let names = about
                .tuning
                .companions(parameter)
                .into_iter()
                .chain([parameter.to_owned()]);
            question
                .parameters
                .extend(names.map(|name| (name, Seen::new())));
        }
    }
    question
}

/// A check for each label: that of its worst promise, or else of its first.
pub fn judge(
    about: &About,
    library: &LibraryInfo,
    all: &[Asked],
    observed: Option<&Observation>,
) -> Vec<Check> {
    let observed = observed.filter(|observed| observed.read_back != ReadBack::default());
    let mut checks: Vec<Check> = Vec::new();
    for asked in all {
        let (standing, detail) = match observed {
            Some(observed) => check(about, library, asked, &Readings { observed }),
            None => (Standing::Unchecked, "not observed".to_owned()),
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

/// What all ranks of a launch agree on.
pub struct Readings<'a> {
    pub observed: &'a Observation,
}

impl Readings<'_> {
    pub(super) fn text(&self, parameter: &str) -> Option<&str> {
        self.observed
            .read_back
            .parameters
            .get(parameter)?
            .iter()
            .exactly_one()
            .ok()?
            .as_deref()
    }

    pub(super) fn number(&self, parameter: &str) -> Option<i128> {
        spellings(self.text(parameter)?).last().and_then(whole)
    }

    pub(super) fn hosts(&self) -> usize {
        BTreeSet::from_iter(self.observed.ranks.iter().map(|rank| &rank.host)).len()
    }

    pub(super) fn avoided_tcp(&self) -> bool {
        let traffic = &self.observed.traffic;
        !traffic.is_empty()
            && traffic.iter().all(|part| {
                part.tcp
                    .as_ref()
                    .is_some_and(|tcp| 20 * tcp.values().sum::<u64>() < part.sent)
            })
    }
}

fn check(about: &About, library: &LibraryInfo, asked: &Asked, readings: &Readings) -> Evidence {
    let (
        Asked {
            variable, value, ..
        },
        read_back,
    ) = (asked, &readings.observed.read_back);
    let Some(parameter) = asked.parameter(about) else {
        return in_environment(asked, read_back);
    };
    if let Some(path) = asked.file(about) {
        if read_back
            .files
            .get(path)
            .is_some_and(|seen| seen.contains(&None))
        {
            return (
                Standing::Contradicted,
                format!("{parameter} names {path}, which a rank cannot read"),
            );
        }
        let text = crate::files::read_regular(path)
            .ok()
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        if let Some(fault) = text.and_then(|text| about.tuning.fault_in_file(&text, library)) {
            return (
                Standing::Contradicted,
                format!("the library ignores {path}: {fault}"),
            );
        }
    }
    let seen = read_back.parameters.get(parameter).into_iter().flatten();
    let compare = |seen: &Option<String>| {
        let (Some(read), Some(typed)) = (seen, value) else {
            return (
                Standing::Unchecked,
                format!("the ranks' library cannot be asked for {parameter}"),
            );
        };
        let is_text = read.parse::<f64>().is_err();
        if is_text
            && about.tuning.may_read_back_default_text()
            && is_same(typed, read) != Some(true)
        {
            return in_environment(asked, read_back);
        }
        let named = about.tuning.name_of_value(parameter, read, library);
        let read = named.map_or(read.clone(), |name| format!("{name} ({read})"));
        match is_same(typed, &read) {
            Some(true) => (
                Standing::Confirmed,
                format!("{parameter} was read back as {read}"),
            ),
            Some(false) => (
                Standing::Contradicted,
                format!("{parameter} was {read} in a rank, not {typed}"),
            ),
            None => (
                Standing::Unchecked,
                format!("{variable} was read back as {read}, which may be {typed}"),
            ),
        }
    };
    let obstacle = about.tuning.obstacle(parameter, readings);
    let worst = seen
        .map(compare)
        .chain(obstacle)
        .max_by_key(|(standing, _)| *standing);
    worst.unwrap_or((Standing::Unchecked, "not observed".to_owned()))
}

fn in_environment(
    Asked {
        variable, value, ..
    }: &Asked,
    read_back: &ReadBack,
) -> Evidence {
    let spelt = |value: &Option<String>| {
        value
            .as_ref()
            .map_or("unset".to_owned(), |value| format!("{value:?}"))
    };
    // A launcher may put its own folders into a search path.
    let is_kept = |seen: &Option<String>| match (seen, value) {
        (Some(seen), Some(value)) if variable.ends_with("PATH") || variable == "LD_PRELOAD" => {
            seen.contains(value)
        }
        _ => seen == value,
    };
    match read_back
        .variables
        .get(variable)
        .map(|seen| seen.iter().find(|seen| !is_kept(seen)))
    {
        None => (Standing::Unchecked, "not observed".to_owned()),
        Some(None) => (
            Standing::Confirmed,
            format!("{variable} was {} in every rank", spelt(value)),
        ),
        Some(Some(other)) => (
            Standing::Contradicted,
            format!(
                "{variable} was {} in a rank, not {}",
                spelt(other),
                spelt(value)
            ),
        ),
    }
}

/// `ring (4)` is `ring` and `4`.
fn spellings(read: &str) -> impl Iterator<Item = &str> {
    let both = read
        .strip_suffix(')')
        .and_then(|rest| rest.rsplit_once(" ("));
    both.map_or(vec![read], |(name, number)| vec![name, number])
        .into_iter()
}

/// A number or a flag, in the ways that the libraries take them.
pub(super) fn whole(text: &str) -> Option<i128> {
    let text = text.trim().to_ascii_lowercase();
    match text.as_str() {
        "true" | "t" | "yes" | "y" | "on" | "enabled" => Some(1),
        "false" | "f" | "no" | "n" | "off" | "disabled" => Some(0),
        _ => match text.strip_prefix("0x") {
            Some(digits) => i128::from_str_radix(digits, 16).ok(),
            None => text
                .parse()
                .ok()
                .or(crate::text::quantity::bytes(&text).ok().map(i128::from)),
        },
    }
}

/// None if a word was typed, and only a number is known.
fn is_same(typed: &str, read: &str) -> Option<bool> {
    /// MPICH hands out only so much of a text.
    const MOST_READ: usize = 383;
    let is_flag = read.ends_with("true (1)");
    let matches = |read: &str| {
        read.eq_ignore_ascii_case(typed.trim())
            || whole(typed).is_some_and(|typed| {
                whole(read) == Some(if is_flag { typed.abs().min(1) } else { typed })
            })
            || typed
                .parse::<f64>()
                .is_ok_and(|typed| read.parse() == Ok(typed))
            || (read.len() >= MOST_READ && typed.starts_with(read))
    };
    if read == typed || spellings(read).any(matches) {
        return Some(true);
    }
    let is_opaque = read.parse::<i128>().is_ok() && whole(typed).is_none();
    (!is_opaque).then_some(false)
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
