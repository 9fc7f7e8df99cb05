//! Whether today's output holds all of the release's. It may add to it, and may change or drop nothing.

use std::sync::LazyLock;

use regex::Regex;

use super::changes::{RESTATED, REWORDED};
use super::transcript::Case;
use crate::support::Json;

type Fault = String;

pub fn case(now: &Case, then: &Case) -> Result<(), Fault> {
    if now.code != then.code {
        return Err(format!(
            "exits {:?}, not {:?}\n{}",
            now.code, then.code, now.stderr
        ));
    }
    let (stdout, stderr) = (reworded(&then.stdout), reworded(&then.stderr));
    let has = |words: &str| then.command.contains(words);
    if stdout.is_empty() {
        same_lines(&now.stdout, "")?;
    } else if has("generate schema") {
        schema(&parse(&now.stdout)?, &parse(&stdout)?, "")?;
    } else if has("--format json") || has("--format perfetto") {
        json(&parse(&now.stdout)?, &parse(&stdout)?, "")?;
    } else if has("--format csv") || has("mpitrial export") {
        json(&rows(&now.stdout)?, &rows(&stdout)?, "")?;
    } else if has("mpitrial plan") {
        // The estimate follows from what earlier runs took: drive::budget has the test.
        let untimed = |text: &str| {
            let lines = text.lines().map(|line| {
                line.split_once("launches, about ")
                    .map_or(line, |(start, _)| start)
            });
            lines.collect::<Vec<_>>().join("\n")
        };
        same_lines(&untimed(&now.stdout), &untimed(&stdout))?;
    } else {
        prose(&now.stdout, &stdout)?;
    }
    prose(&now.stderr, &stderr)
}

fn reworded(text: &str) -> String {
    static PATTERNS: LazyLock<Vec<(Regex, &str)>> = LazyLock::new(|| {
        RESTATED
            .iter()
            .map(|(old, new)| (Regex::new(old).unwrap(), *new))
            .collect()
    });
    let text = REWORDED
        .iter()
        .fold(text.to_owned(), |text, (old, new)| text.replace(old, new));
    PATTERNS.iter().fold(text, |text, (old, new)| {
        old.replace_all(&text, *new).into_owned()
    })
}

fn parse(text: &str) -> Result<Json, Fault> {
    serde_json::from_str(text).map_err(|error| format!("no JSON: {error}"))
}

fn rows(csv: &str) -> Result<Json, Fault> {
    let mut reader = csv::Reader::from_reader(csv.as_bytes());
    let names = reader.headers().map_err(|error| error.to_string())?.clone();
    // The heading counts as a row, so that a table without rows keeps its columns too.
    let mut rows = vec![Json::from_iter(names.iter().map(|name| (name, name)))];
    for row in reader.records() {
        rows.push(Json::from_iter(
            names.iter().zip(&row.map_err(|error| error.to_string())?),
        ));
    }
    Ok(rows.into())
}

/// Objects may gain fields.
fn json(now: &Json, then: &Json, path: &str) -> Result<(), Fault> {
    match (now, then) {
        (Json::Object(now), Json::Object(then)) => then.iter().try_for_each(|(key, then)| {
            json(
                now.get(key).ok_or(format!("{path}/{key} is gone"))?,
                then,
                &format!("{path}/{key}"),
            )
        }),
        (Json::Array(now), Json::Array(then)) if now.len() != then.len() => Err(format!(
            "{path}/ has {} items, not {}",
            now.len(),
            then.len()
        )),
        (Json::Array(now), Json::Array(then)) => (0..then.len())
            .try_for_each(|index| json(&now[index], &then[index], &format!("{path}/{index}"))),
        _ if now == then => Ok(()),
        _ => Err(format!("{path}\n then: {then}\n  now: {now}")),
    }
}

/// Lists may gain items too, in any place, and descriptions may be rewritten.
fn schema(now: &Json, then: &Json, path: &str) -> Result<(), Fault> {
    match (now, then) {
        (Json::Object(now), Json::Object(then)) => then.iter().try_for_each(|(key, then)| {
            schema(
                now.get(key).ok_or(format!("{path}/{key} is gone"))?,
                then,
                &format!("{path}/{key}"),
            )
        }),
        (Json::Array(now), Json::Array(then)) => {
            match then
                .iter()
                .find(|then| now.iter().all(|now| schema(now, then, path).is_err()))
            {
                Some(lost) => Err(format!(
                    "{path} has lost {lost}\n  now: {}",
                    Json::from(now.clone())
                )),
                None => Ok(()),
            }
        }
        (Json::Array(now), Json::String(_)) if path.ends_with("/type") && now.contains(then) => {
            Ok(())
        }
        (Json::String(_), Json::String(_)) if path.ends_with("/description") => Ok(()),
        _ => json(now, then, path),
    }
}

/// A word that is added to a command line changes what it does.
fn same_lines(now: &str, then: &str) -> Result<(), Fault> {
    let (mut now, mut then) = (now.lines(), then.lines());
    loop {
        match (now.next(), then.next()) {
            (None, None) => return Ok(()),
            (now, then) if now == then => {}
            (now, then) => {
                return Err(format!(
                    " then: {}\n  now: {}",
                    then.unwrap_or(""),
                    now.unwrap_or("")
                ));
            }
        }
    }
}

/// Without the padding and the rules of tables, which follow the width of their columns.
fn words(line: &str) -> Vec<&str> {
    let words = line
        .split([' ', '<', '>'])
        .map(|word| word.trim_end_matches([',', '.', ';', ':']));
    words
        .filter(|word| word.chars().any(char::is_alphanumeric))
        .collect()
}

/// Each line is still there, in order. Text may gain lines, and a line may gain words.
fn prose(now: &str, then: &str) -> Result<(), Fault> {
    let mut rest = now.lines();
    for line in then.lines().filter(|line| !words(line).is_empty()) {
        let (wanted, next) = (
            words(line),
            rest.clone().filter(|line| !line.is_empty()).take(3),
        );
        let holds = |candidate: &str| {
            let mut found = words(candidate).into_iter();
            wanted.iter().all(|word| found.any(|found| found == *word))
        };
        if !rest.any(holds) {
            return Err(format!(
                " then: {line}\n  now: {}",
                Vec::from_iter(next).join("\n       ")
            ));
        }
    }
    Ok(())
}

#[test]
fn additions_pass_and_changes_do_not() {
    let holds = |command: &str, then: &str, now: &str| {
        let printed = |stdout: &str| Case {
            command: command.into(),
            stdout: stdout.into(),
            ..Case::default()
        };
        case(&printed(now), &printed(then)).is_ok()
    };
    for (command, then, added, changed) in [
        (
            "mpitrial export",
            "a,b\n1,2\n",
            "a,c,b\n1,3,2\n",
            &["a,b\n1,3\n", "a\n1\n", "a,b\n1,2\n1,2\n"][..],
        ),
        (
            "--format json",
            r#"[{"a":null}]"#,
            r#"[{"a":null,"b":1}]"#,
            &["[{}]", r#"[{"a":0}]"#, "[]"],
        ),
        (
            "generate schema",
            r#"{"enum":[1]}"#,
            r#"{"enum":[0,1]}"#,
            &[r#"{"enum":[0]}"#],
        ),
        (
            "mpitrial plan",
            "mpiexec -n 2",
            "mpiexec -n 2",
            &["mpiexec -n 2 -x A", "mpiexec -n 2\nmore"],
        ),
        (
            "mpitrial compare",
            "8 B  1.5\nok",
            "8 B new 1.5\nmore\nok",
            &["8 B  1.55\nok", "ok\n8 B  1.5"],
        ),
    ] {
        assert!(holds(command, then, added), "{added}");
        changed
            .iter()
            .for_each(|changed| assert!(!holds(command, then, changed), "{changed}"));
    }
}
