//! Finds the files to import, and reads labels from their paths.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use miette::{Result, miette};
use regex::Regex;
use thiserror::Error;
use unicode_normalization::UnicodeNormalization;
use walkdir::{DirEntry, WalkDir};

use crate::model::Key;

/// Numbers in file names are padded to this width for sorting.
const NUMBER_WIDTH: usize = 20;

/// Each wildcard of a [`PathPattern`] with its regular expression. Longer wildcards come first.
const WILDCARDS: [(&str, &str); 4] = [
    ("**/", "(?:.*/)?"),
    ("**", ".*"),
    ("*", "[^/]*?"),
    ("?", "[^/]"),
];

/// The plain files below a folder, with `size2` before `size10`. Hidden files and run folders are
/// left out.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let walk = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_key(|entry| natural_sort_key(entry.file_name()));
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            Err(error) if is_harmless(&error) => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder).display().to_string();
                let cause = io::Error::from(error).kind();
                return Err(miette!("cannot read {path}: {cause}"));
            }
        }
    }
    Ok(files)
}

fn is_wanted(entry: &DirEntry) -> bool {
    if entry.depth() == 0 {
        return true;
    }
    let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
    !is_hidden && !entry.path().join("launches.jsonl").exists()
}

/// A link to a folder above, or to nothing, hides no log.
fn is_harmless(error: &walkdir::Error) -> bool {
    let is_dangling = error
        .io_error()
        .is_some_and(|cause| cause.kind() == io::ErrorKind::NotFound);
    error.loop_ancestor().is_some() || is_dangling
}

/// The name with its numbers padded to one width, and then the name itself to break ties.
fn natural_sort_key(name: &OsStr) -> Vec<u8> {
    let bytes = name.as_encoded_bytes();
    let mut key = Vec::new();
    for part in bytes.chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit()) {
        if part[0].is_ascii_digit() {
            let padding = NUMBER_WIDTH.saturating_sub(part.len());
            key.resize(key.len() + padding, b'0');
        }
        key.extend(part);
    }
    key.push(0);
    key.extend(bytes);
    key
}

/// A pattern that takes labels from a path, such as `{cloud}/size{nodes}/*`.
///
/// `{NAME}` and `*` stay within one name of a path, and `**` does not.
#[derive(Debug, Clone)]
pub struct PathPattern {
    /// The pattern as the user wrote it.
    pub text: String,
    /// The names of its labels, in order.
    pub names: Vec<String>,
    regex: Regex,
}

/// Why a text is no [`PathPattern`].
#[derive(Debug, Error)]
pub enum PatternError {
    #[error("a `{{` lacks its `}}`")]
    Unclosed,
    #[error("it names no label; expected a path like '{{cloud}}/size{{nodes}}/*'")]
    NoLabel,
    #[error("{{{0}}} is not a label's name, such as {{cloud}}")]
    BadName(String),
    #[error("{{{0}}} is there twice")]
    Repeated(String),
    #[error("nothing says where {{{0}}} ends; put what follows it in the path")]
    OpenEnded(String),
    #[error("it is too long")]
    TooLong,
}

impl FromStr for PathPattern {
    type Err = PatternError;

    fn from_str(text: &str) -> Result<PathPattern, PatternError> {
        let composed: String = text.nfc().collect();
        let mut regex = String::from("(?s)^");
        let mut names = Vec::new();
        let mut rest = composed.trim_start_matches("./");
        while let Some(first) = rest.chars().next() {
            let wildcard = WILDCARDS.iter().find(|(start, _)| rest.starts_with(start));
            if let Some((wildcard, meaning)) = wildcard {
                regex += meaning;
                rest = &rest[wildcard.len()..];
            } else if first == '{' {
                let (name, after) = rest[1..].split_once('}').ok_or(PatternError::Unclosed)?;
                let name = Key::of(name).as_label().unwrap_or(name);
                check_label(name, after, &names)?;
                regex += "([^/]+?)";
                names.push(name.to_owned());
                rest = after;
            } else {
                let (literal, after) = rest.split_at(first.len_utf8());
                regex += &regex::escape(literal);
                rest = after;
            }
        }
        if names.is_empty() {
            return Err(PatternError::NoLabel);
        }
        regex.push('$');
        let regex = Regex::new(&regex).map_err(|_| PatternError::TooLong)?;
        Ok(PathPattern {
            text: text.to_owned(),
            names,
            regex,
        })
    }
}

/// Checks the name in a `{NAME}`, given the pattern after it and the names before it.
fn check_label(name: &str, after: &str, earlier: &[String]) -> Result<(), PatternError> {
    let is_plain = name
        .chars()
        .all(|c| c.is_alphanumeric() || "_-.".contains(c));
    if name.is_empty() || !is_plain {
        return Err(PatternError::BadName(name.to_owned()));
    }
    if earlier.iter().any(|known| known == name) {
        return Err(PatternError::Repeated(name.to_owned()));
    }
    if after.starts_with(['{', '*']) {
        return Err(PatternError::OpenEnded(name.to_owned()));
    }
    Ok(())
}

/// What a path says of its file.
#[derive(Debug, Default)]
pub struct Labelled {
    pub labels: BTreeMap<String, String>,
    /// The folders above what the pattern matched.
    pub above: PathBuf,
}

impl PathPattern {
    /// Takes the labels from the part of the path below `folder`, or else from the shortest end of
    /// the whole path that matches.
    pub fn labels(&self, path: &Path, folder: Option<&Path>) -> Option<Labelled> {
        let below_folder = folder
            .and_then(|folder| path.strip_prefix(folder).ok())
            .map(composed_text);
        let whole = composed_text(&std::path::absolute(path).ok()?);

        let mut candidates = Vec::new();
        candidates.extend(below_folder.as_deref());
        for (slash, _) in whole.rmatch_indices('/') {
            candidates.push(&whole[slash + 1..]);
        }
        candidates.push(whole.as_str());

        let found = candidates
            .into_iter()
            .find_map(|candidate| self.regex.captures(candidate))?;
        let groups = found.iter().skip(1).flatten();
        let values = groups.map(|value| value.as_str().to_owned());
        let matched_depth = found[0].split('/').count();
        let above = path.ancestors().nth(matched_depth).unwrap_or(Path::new(""));
        Some(Labelled {
            labels: self.names.iter().cloned().zip(values).collect(),
            above: above.to_owned(),
        })
    }
}

/// A path as text with its accents composed. macOS keeps them decomposed in the names of files.
fn composed_text(path: &Path) -> String {
    path.to_string_lossy().nfc().collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn labels(pattern: &str, path: &str) -> Option<String> {
        let labels = pattern
            .parse::<PathPattern>()
            .unwrap()
            .labels(path.as_ref(), Some("/x/logs".as_ref()))?;
        Some(Vec::from_iter(labels.labels.into_values()).join(" "))
    }

    #[test]
    fn a_pattern_matches_below_the_folder_or_at_the_end_of_the_path() {
        for (pattern, path, expected) in [
            ("{a}/size{b}/*", "/x/logs/aws/size32/1.out", Some("aws 32")),
            (
                "{a}/size{b}/*",
                "/x/logs/2024/aws/size32/1.out",
                Some("aws 32"),
            ),
            ("{a}/size{b}/*", "/x/logs/aws/size32/osu/1.out", None),
            (
                "{a}/size{b}/**",
                "/x/logs/aws/size32/osu/1.out",
                Some("aws 32"),
            ),
            ("{a}/**/*.out", "/x/logs/aws/size32/osu/1.out", Some("aws")),
            ("{a}/{b}/*", "/x/logs/aws/1.out", Some("logs aws")),
            (
                "{a}-{b}-*.out",
                "/x/logs/c5+-v1.2-run-3.out",
                Some("c5+ v1.2"),
            ),
            ("{a}.out", "/x/logs/aXout", None),
            ("{a}/*", "/x/logs/ge\u{301}nes/1", Some("g\u{e9}nes")),
        ] {
            assert_eq!(
                labels(pattern, path).as_deref(),
                expected,
                "{pattern} on {path}"
            );
        }
    }

    #[test]
    fn a_pattern_that_could_mean_several_things_is_refused() {
        for pattern in ["*/*", "{a", "{}", "{a,b}", "{a}/{a}", "{a}{b}", "{a}*"] {
            assert!(pattern.parse::<PathPattern>().is_err(), "{pattern}");
        }
    }
}
