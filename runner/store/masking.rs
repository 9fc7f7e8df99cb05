//! Keeping secrets out of a run's records, and getting them back for a resume.
//!
//! The store masks all of its JSON in [`Scope::Output`]. A shorter secret might be one of our own keys or numbers, so
//! it is masked only in the fields that hold free text, which this file lists.

use std::borrow::Cow;

use miette::{IntoDiagnostic, Result, miette};
use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Run;
use crate::model::{Header, Launch, NoResult, SuiteSource};
use crate::text::secrets::{self, Scope, mask_in_place};

/// A record as masked JSON.
pub fn to_json(record: &impl Serialize) -> Result<Vec<u8>> {
    let json = serde_json::to_vec(record).into_diagnostic()?;
    Ok(match secrets::mask_output(&json) {
        Cow::Owned(masked) => masked,
        Cow::Borrowed(_) => json,
    })
}

/// Makes a run that has just been measured what it would be if it were read back, so that its report is masked too.
pub fn mask_run(run: &mut Run) -> Result<()> {
    mask_header(&mut run.header);
    mask_all_fields(&mut run.header)?;
    for launch in &mut run.launches {
        mask_launch(launch);
        mask_all_fields(launch)?;
    }
    Ok(())
}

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

fn texts_of(suite: &mut SuiteSource) -> impl Iterator<Item = &mut String> {
    let variables = suite.variables.values_mut().flatten();
    [&mut suite.text]
        .into_iter()
        .chain(&mut suite.set)
        .chain(&mut suite.filter)
        .chain(variables)
}

pub fn mask_suite(suite: &mut SuiteSource) {
    texts_of(suite).for_each(secrets::mask_suite);
}

/// Gives a stored suite its secrets again, from the environment and from the suites that have been read.
pub fn restore_suite(suite: &SuiteSource) -> Result<SuiteSource> {
    let mut suite = suite.clone();
    for text in texts_of(&mut suite) {
        *text = secrets::restore_suite(text).map_err(|name| {
            miette!(
                help = format!("set the environment variable {name} to the value that it had"),
                "the suite was stored without the secret {name}"
            )
        })?;
    }
    restore(&suite)
}

/// Gives a stored header its secrets again, so that it can be compared with a fresh plan.
pub fn restore_header(header: &mut Header) -> Result<()> {
    let suite = header
        .suite
        .take()
        .as_ref()
        .map(restore_suite)
        .transpose()?;
    *header = Header {
        suite,
        ..restore(header)?
    };
    Ok(())
}

/// The record with the secrets that [`to_json`] took out, as far as they are known.
fn restore<T: Serialize + DeserializeOwned>(record: &T) -> Result<T> {
    let json = serde_json::to_string(record).into_diagnostic()?;
    serde_json::from_str(&secrets::restore_json(&json)).into_diagnostic()
}

pub(super) fn mask_header(header: &mut Header) {
    if let Some(suite) = &mut header.suite {
        mask_suite(suite);
    }
    for text in header
        .description
        .iter_mut()
        .chain(header.provenance.values_mut())
    {
        mask_in_place(text, Scope::Suite);
    }
    for cell in &mut header.cells {
        for text in cell.command.iter_mut().chain(&mut cell.skip) {
            mask_in_place(text, Scope::Suite);
        }
    }
}

/// Masks what a launch quotes of its ranks.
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
