//! Which files to import, and what their paths say of them.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::path::{Path, PathBuf};
use std::str::FromStr;

use miette::{Result, miette};
use regex::Regex;
use unicode_normalization::UnicodeNormalization;
use walkdir::{DirEntry, WalkDir};

/// The plain files below a folder, with `size2` before `size10`. Hidden ones and run folders are left out.
pub fn files_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let is_wanted = |entry: &DirEntry| {
        let is_hidden = entry.file_name().as_encoded_bytes().starts_with(b".");
        entry.depth() == 0 || !(is_hidden || entry.path().join("launches.jsonl").exists())
    };
    let walk = WalkDir::new(folder)
        .follow_links(true)
        .sort_by_key(|entry| natural(entry.file_name()));
    let mut files = Vec::new();
    for entry in walk.into_iter().filter_entry(is_wanted) {
        match entry {
            Ok(entry) if entry.file_type().is_file() => files.push(entry.into_path()),
            Ok(_) => {}
            // A link to a folder above, or to nothing, hides no log.
            Err(error) if error.loop_ancestor().is_some() => {}
            Err(error)
                if error
                    .io_error()
                    .is_some_and(|io| io.kind() == std::io::ErrorKind::NotFound) => {}
            Err(error) => {
                let path = error.path().unwrap_or(folder).display().to_string();
                return Err(miette!(
                    "cannot read {path}: {}",
                    std::io::Error::from(error).kind()
                ));
            }
        }
    }
    Ok(files)
}

/// A name whose numbers are padded to one width.
fn natural(name: &OsStr) -> Vec<u8> {
    let mut key = Vec::new();
    for part in name
        .as_encoded_bytes()
        .chunk_by(|a, b| a.is_ascii_digit() && b.is_ascii_digit())
    {
        if part[0].is_ascii_digit() {
            key.resize(key.len() + 20usize.saturating_sub(part.len()), b'0');
        }
        key.extend(part);
    }
    key.extend([0].iter().chain(name.as_encoded_bytes()));
    key
}

/// Such as `{cloud}/size{nodes}/*`. `{NAME}` and `*` stay within one name of a path, and `**` does not.
#[derive(Debug, Clone)]
pub struct PathPattern {
    pub text: String,
    pub names: Vec<String>,
    regex: Regex,
}

impl FromStr for PathPattern {
    type Err = String;

    fn from_str(text: &str) -> Result<PathPattern, String> {
        let composed: String = text.nfc().collect();
        let (mut regex, mut names) = (String::from("(?s)^"), Vec::new());
        let mut rest = composed.trim_start_matches("./");
        while let Some(first) = rest.chars().next() {
            let wildcards = [
                ("**/", "(?:.*/)?"),
                ("**", ".*"),
                ("*", "[^/]*?"),
                ("?", "[^/]"),
            ];
            if let Some((wildcard, meaning)) =
                wildcards.iter().find(|(start, _)| rest.starts_with(start))
            {
                regex += meaning;
                rest = &rest[wildcard.len()..];
            } else if first == '{' {
                let (name, after) = rest[1..].split_once('}').ok_or("a `{` lacks its `}`")?;
                let name = name.strip_prefix("label.").unwrap_or(name).to_owned();
                if name.is_empty()
                    || !name
                        .chars()
                        .all(|c| c.is_alphanumeric() || "_-.".contains(c))
                {
                    return Err(format!(
                        "{{{name}}} is not a label's name, such as {{cloud}}"
                    ));
                } else if names.contains(&name) {
                    return Err(format!("{{{name}}} is there twice"));
                } else if after.starts_with(['{', '*']) {
                    return Err(format!(
                        "nothing says where {{{name}}} ends; put what follows it in the path"
                    ));
                }
                regex += "([^/]+?)";
                names.push(name);
                rest = after;
            } else {
                regex += &regex::escape(&rest[..first.len_utf8()]);
                rest = &rest[first.len_utf8()..];
            }
        }
        if names.is_empty() {
            return Err("it names no label; expected a path like '{cloud}/size{nodes}/*'".into());
        }
        let regex = Regex::new(&(regex + "$")).map_err(|_| "it is too long")?;
        Ok(PathPattern {
            text: text.to_owned(),
            names,
            regex,
        })
    }
}

/// What a path says of its file.
#[derive(Debug, Default)]
pub struct Labelled {
    pub labels: BTreeMap<String, String>,
    /// The folders above what the pattern matched.
    pub above: PathBuf,
}

impl PathPattern {
    /// From the path below `folder`, or else from the shortest end of the whole path that matches.
    pub fn labels(&self, path: &Path, folder: Option<&Path>) -> Option<Labelled> {
        // macOS keeps accents decomposed in the names of files.
        let text = |path: &Path| path.to_string_lossy().nfc().collect::<String>();
        let below = folder
            .and_then(|folder| path.strip_prefix(folder).ok())
            .map(text);
        let whole = text(&std::path::absolute(path).ok()?);
        let ends = whole
            .rmatch_indices('/')
            .map(|(slash, _)| &whole[slash + 1..]);
        let mut tried = below
            .as_deref()
            .into_iter()
            .chain(ends)
            .chain([whole.as_str()]);
        let found = tried.find_map(|path| self.regex.captures(path))?;
        let values = found
            .iter()
            .skip(1)
            .flatten()
            .map(|value| value.as_str().to_owned());
        let above = path
            .ancestors()
            .nth(found[0].split('/').count())
            .unwrap_or(Path::new(""));
        Some(Labelled {
            labels: self.names.iter().cloned().zip(values).collect(),
            above: above.to_owned(),
        })
    }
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
