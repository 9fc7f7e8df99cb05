//! Keeps secrets out of a run's records, and gets them back for a resume.
//!
//! The store masks all of its JSON in [`Scope::Output`]. A secret that is too short for that scope
//! might equal one of our own keys or numbers. It is masked only in the fields that hold free text,
//! which this file lists.

use std::borrow::Cow;

use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Run;
use crate::base::text::secrets::{self, Scope, mask_in_place};
use crate::model::{Header, Launch, NoResult, SuiteSource};

/// A record as masked JSON.
pub fn to_json(record: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(record).into_diagnostic()?;
    Ok(match secrets::mask_output(&json) {
        Cow::Owned(masked) => masked,
        Cow::Borrowed(_) => json,
    })
}

/// Masks a run that has just been measured as if it had been read back, so that its report is
/// masked too.
pub fn mask_run(run: &mut Run) -> Result<()> {
    mask_header(&mut run.header);
    mask_all_fields(&mut run.header)?;
    for launch in &mut run.launches {
        mask_launch(launch);
        mask_all_fields(launch)?;
    }
    Ok(())
}

/// Masks the secrets of [`Scope::Output`] in every field of a record, by way of its JSON.
pub(super) fn mask_all_fields<T: Serialize + DeserializeOwned>(record: &mut T) -> Result<()> {
    if !secrets::any(Scope::Output) {
        return Ok(());
    }
    let json = serde_json::to_vec(record).into_diagnostic()?;
    if let Cow::Owned(masked) = secrets::mask_output(&json) {
        *record = serde_json::from_slice(&masked).into_diagnostic()?;
    }
    Ok(())
}

/// Every text of a suite that may hold a secret.
fn texts_of(suite: &mut SuiteSource) -> Vec<&mut String> {
    let mut texts = vec![&mut suite.text];
    texts.extend(suite.included.values_mut());
    if let Some(site) = &mut suite.site {
        texts.push(&mut site.text);
        texts.extend(site.included.values_mut());
    }
    texts.extend(&mut suite.set);
    texts.extend(&mut suite.filter);
    texts.extend(suite.variables.values_mut().flatten());
    texts
}

/// Masks the texts of a suite's files, and the settings, filters and variables that came with it.
pub fn mask_suite(suite: &mut SuiteSource) {
    for text in texts_of(suite) {
        secrets::mask_suite(text);
    }
}

/// Gives a stored suite its secrets again, from the environment and from the suites that have been read.
pub fn restore_suite(suite: &SuiteSource) -> Result<SuiteSource> {
    let mut suite = suite.clone();
    for text in texts_of(&mut suite) {
        *text = restore_text(text)?;
    }
    restore(&suite)
}

/// Gives one text of a suite its secrets again.
pub fn restore_text(text: &str) -> Result<String> {
    secrets::restore_suite(text).map_err(|missing| {
        let name = &missing.name;
        miette!(
            help = format!("set the environment variable {name} to the value that it had"),
            "{missing}"
        )
    })
}

/// Gives a stored header its secrets again, so that it can be compared with a fresh plan.
pub fn restore_header(header: &mut Header) -> Result<()> {
    let suite = match header.suite.take() {
        Some(stored) => Some(restore_suite(&stored)?),
        None => None,
    };
    *header = restore(header)?;
    header.suite = suite;
    Ok(())
}

/// The record with the secrets that [`to_json`] took out, as far as they are known.
fn restore<T: Serialize + DeserializeOwned>(record: &T) -> Result<T> {
    let json = serde_json::to_string(record).into_diagnostic()?;
    serde_json::from_str(&secrets::restore_json(&json)).into_diagnostic()
}

/// Masks the fields of a header that hold free text.
pub(super) fn mask_header(header: &mut Header) {
    if let Some(suite) = &mut header.suite {
        mask_suite(suite);
    }
    for text in header.description.iter_mut() {
        mask_in_place(text, Scope::Configuration);
    }
    for entry in &mut header.known_failures {
        mask_in_place(&mut entry.reason, Scope::Configuration);
    }
    for text in header.provenance.values_mut() {
        mask_in_place(text, Scope::Configuration);
    }
    for cell in &mut header.cells {
        for text in cell.command.iter_mut().chain(&mut cell.skip) {
            mask_in_place(text, Scope::Configuration);
        }
    }
}

/// Masks the fields in which a launch quotes the output of its ranks.
pub fn mask_launch(launch: &mut Launch) {
    let mut texts = Vec::from_iter(launch.warnings.iter_mut().chain(&mut launch.log));
    texts.extend(launch.no_result.as_mut().map(reason_of));
    for measurement in &mut launch.sizes {
        texts.extend(measurement.no_result.as_mut().map(reason_of));
        texts.extend(&mut measurement.note);
    }
    for text in texts {
        mask_in_place(text, Scope::Text);
    }
}

fn reason_of(no_result: &mut NoResult) -> &mut String {
    match no_result {
        NoResult::Skipped(reason) | NoResult::Failed(reason) => reason,
    }
}
