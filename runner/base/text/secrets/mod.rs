//! The one place that knows the secrets, and masks them in text.
//!
//! A secret is the value of a variable whose name [`looks_secret`], in our environment or in a suite. Its mask is
//! `[secret:NAME]`, which needs no escaping in any format that we write, and from which a resumed run gets the
//! value back. What children print is masked in `process::Log`, a run folder in `store`, and the terminal in `cli`.

mod secret;
mod typed;
mod writer;

use std::borrow::Cow;
use std::ops::Range;
use std::sync::{LazyLock, RwLock, RwLockReadGuard};

use regex::{Captures, Regex};

use super::escape::quote;
pub use secret::Scope;
use secret::Secret;
pub use typed::learn_typed;
pub use writer::MaskingWriter;

/// All secrets that this process knows. Those of the environment are known from the start.
static SECRETS: LazyLock<RwLock<Vec<Secret>>> = LazyLock::new(|| RwLock::new(of_environment()));

/// Matches a mask. The first group is the secret's name. The second is there if the value stood in
/// a quoted string of TOML, with escapes.
static MASK: LazyLock<Regex> = LazyLock::new(|| {
    Regex::new(r"\[secret:([A-Za-z0-9_]+)(:escaped)?\]").expect("a valid pattern")
});

/// Whether a variable's name suggests a secret. Such variables reach the ranks, but their values
/// are never stored or printed.
pub fn looks_secret(name: &str) -> bool {
    const PARTS: [&str; 8] = [
        "SECRET",
        "TOKEN",
        "PASSW",
        "PASSPHRASE",
        "CREDENTIAL",
        "COOKIE",
        "APIKEY",
        "PRECONDITION_TRANSPORTS",
    ];
    const WORDS: [&str; 5] = ["KEY", "PASS", "AUTH", "JWT", "PWD"];
    let name = name.to_ascii_uppercase();
    if name == "PWD" {
        return false;
    }
    PARTS.iter().any(|part| name.contains(part))
        || name.split('_').any(|word| WORDS.contains(&word))
}

/// The secrets in our environment. Every child inherits them, and so may print a secret that the
/// suite never names.
fn of_environment() -> Vec<Secret> {
    let mut secrets = Vec::new();
    for (name, value) in std::env::vars_os() {
        let name = name.to_string_lossy();
        if looks_secret(&name)
            && let Some(secret) = Secret::new(&name, &value.to_string_lossy())
            && !secret.is_trivial()
        {
            secrets.push(secret);
        }
    }
    secrets.sort_by(|a, b| a.name.cmp(&b.name));
    secrets
}

fn known() -> RwLockReadGuard<'static, Vec<Secret>> {
    SECRETS.read().expect("nothing panics with the lock")
}

/// Makes a value secret from now on, and returns the name in its mask. If another value already
/// has the name, a number is appended to it.
pub fn learn(name: &str, value: &str) -> String {
    let mut secrets = SECRETS.write().expect("nothing panics with the lock");
    if let Some(secret) = secrets.iter().find(|secret| secret.value == value) {
        return secret.name.clone();
    }
    let mut free_name = name.to_owned();
    let mut number = 1;
    while secrets.iter().any(|secret| secret.name == free_name) {
        number += 1;
        free_name = format!("{name}_{number}");
    }
    secrets.extend(Secret::new(&free_name, value));
    free_name
}

/// Learns the value of a variable with a secret's name, unless the value is so short that it is
/// more likely a setting.
pub fn learn_unless_trivial(name: &str, value: &str) {
    if Secret::new(name, value).is_some_and(|secret| !secret.is_trivial()) {
        learn(name, value);
    }
}

/// Learns one of several values that together make up a secret. A plain word among them, such as the user's name in
/// `${USER}:${PIN}`, is no secret by itself.
pub fn learn_part(name: &str, value: &str) {
    if Secret::new(name, value).is_some_and(|secret| secret.is_masked_in(Scope::Configuration)) {
        learn(name, value);
    }
}

/// Whether there is anything to mask in this scope.
pub fn any(scope: Scope) -> bool {
    known().iter().any(|secret| secret.is_masked_in(scope))
}

/// The secrets that our environment lacks, as the variables from which another mpitrial would restore them.
pub fn missing_from_environment() -> Vec<(String, String)> {
    let mut missing = Vec::new();
    for secret in known().iter() {
        if std::env::var_os(&secret.name).is_none() {
            missing.push((secret.name.clone(), secret.value.clone()));
        }
    }
    missing
}

/// The text with a mask in place of each secret. Masking it again changes nothing.
pub fn mask(text: &str, scope: Scope) -> Cow<'_, str> {
    mask_these(&known(), text, scope)
}

/// Like [`mask`], but it changes the text itself.
pub fn mask_in_place(text: &mut String, scope: Scope) {
    if let Cow::Owned(masked) = mask(text, scope) {
        *text = masked;
    }
}

/// Masks JSON, CSV, XML or any other finished output. What is not UTF-8 is no output of ours, and stays as it is.
pub fn mask_output(bytes: &[u8]) -> Cow<'_, [u8]> {
    if any(Scope::Output)
        && let Ok(text) = std::str::from_utf8(bytes)
        && let Cow::Owned(masked) = mask(text, Scope::Output)
    {
        return Cow::Owned(masked.into_bytes());
    }
    Cow::Borrowed(bytes)
}

/// A place where a suite holds a secret. It has copies of the name and the value, so that the lock
/// on the secrets is free for [`learn`].
struct Occurrence {
    place: Range<usize>,
    name: String,
    value: String,
}

/// Masks the text of a suite, such that [`restore_suite`] gives it back with the same meaning.
pub fn mask_suite(text: &mut String) {
    let mut found = Vec::new();
    for (place, secret) in places(&known(), text, Scope::Configuration) {
        found.push(Occurrence {
            place,
            name: secret.name.clone(),
            value: secret.value.clone(),
        });
    }
    // Going backwards keeps the earlier places valid.
    for Occurrence { place, name, value } in found.into_iter().rev() {
        let typed = &text[place.clone()];
        let mask = if typed == value {
            format!("[secret:{name}]")
        } else if typed == escaped(&value) {
            format!("[secret:{name}:escaped]")
        } else {
            // No rule gives this spelling back from the value, so it is a secret of its own.
            let own_name = learn(&format!("SUITE_{name}"), typed);
            format!("[secret:{own_name}]")
        };
        text.replace_range(place, &mask);
    }
}

/// The text with a mask in place of each of the given secrets.
fn mask_these<'t>(secrets: &[Secret], text: &'t str, scope: Scope) -> Cow<'t, str> {
    let found = places(secrets, text, scope);
    if found.is_empty() {
        return Cow::Borrowed(text);
    }
    let mut masked = String::with_capacity(text.len());
    let mut copied = 0;
    for (place, secret) in found {
        masked += &text[copied..place.start];
        masked += &format!("[secret:{}]", secret.name);
        copied = place.end;
    }
    Cow::Owned(masked + &text[copied..])
}

/// Where the secrets stand in a text, in order. Two places that overlap are merged, under the first
/// one's secret. A place inside a mask is left out.
fn places<'s>(secrets: &'s [Secret], text: &str, scope: Scope) -> Vec<(Range<usize>, &'s Secret)> {
    let mut found = Vec::new();
    for secret in secrets.iter().filter(|secret| secret.is_masked_in(scope)) {
        for place in secret.places_in(text, scope) {
            found.push((place, secret));
        }
    }
    if found.is_empty() {
        return found;
    }
    found.sort_by_key(|(place, _)| (place.start, std::cmp::Reverse(place.end)));
    let masks: Vec<Range<usize>> = MASK.find_iter(text).map(|mask| mask.range()).collect();
    let mut merged: Vec<(Range<usize>, &Secret)> = Vec::new();
    for (place, secret) in found {
        let is_inside_mask = masks
            .iter()
            .any(|mask| mask.start <= place.start && place.end <= mask.end);
        if is_inside_mask {
            continue;
        }
        match merged.last_mut() {
            Some((last, _)) if place.start < last.end => last.end = last.end.max(place.end),
            _ => merged.push((place, secret)),
        }
    }
    merged
}

/// Quotes one word for a POSIX shell. Each secret in it becomes `"$NAME"`, so that the shell takes
/// the value from its own environment.
pub fn shell_word(word: &str) -> String {
    let masked = mask(word, Scope::Configuration);
    let mut quoted = String::new();
    let mut copied = 0;
    for found in MASK.captures_iter(&masked) {
        let place = found.get_match().range();
        if place.start > copied {
            quoted += &quote(&masked[copied..place.start]);
        }
        quoted += &format!("\"${}\"", &found[1]);
        copied = place.end;
    }
    if copied < masked.len() || masked.is_empty() {
        quoted += &quote(&masked[copied..]);
    }
    quoted
}

/// The value of the known secret with this name, or else of the environment variable.
fn value_of(name: &str) -> Option<String> {
    if let Some(secret) = known().iter().find(|secret| secret.name == name) {
        return Some(secret.value.clone());
    }
    std::env::var(name).ok()
}

/// A value as it stands between the quotes of a string in JSON, and so in TOML.
fn escaped(value: &str) -> String {
    let quoted = serde_json::Value::from(value).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

/// A secret whose variable is not set, so that its value cannot be restored.
#[derive(Debug, thiserror::Error)]
#[error("the suite was stored without the secret {name}")]
pub struct MissingSecret {
    pub name: String,
}

/// Undoes [`mask_suite`].
pub fn restore_suite(text: &str) -> Result<String, MissingSecret> {
    let mut restored = text.to_owned();
    let masks: Vec<Captures> = MASK.captures_iter(text).collect();
    // Going backwards keeps the earlier places valid.
    for found in masks.iter().rev() {
        let name = &found[1];
        let Some(value) = value_of(name) else {
            return Err(MissingSecret {
                name: name.to_owned(),
            });
        };
        learn(name, &value);
        let spelled = if found.get(2).is_some() {
            escaped(&value)
        } else {
            value
        };
        restored.replace_range(found.get_match().range(), &spelled);
    }
    Ok(restored)
}

/// Undoes [`mask_output`] of JSON. The mask of a secret that is no longer known stays.
pub fn restore_json(json: &str) -> Cow<'_, str> {
    MASK.replace_all(json, |found: &Captures| match value_of(&found[1]) {
        Some(value) => {
            learn(&found[1], &value);
            escaped(&value)
        }
        None => found[0].to_owned(),
    })
}
