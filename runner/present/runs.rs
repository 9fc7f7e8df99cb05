//! The list of stored runs.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

use super::document::{Document, Row, Section, Table};
use super::{phrases, verdicts};
use crate::analysis::{Dataset, Verdicts, unfinished};
use crate::model::{Exit, Value};
use crate::store::Run;
use crate::text::units::plural;

/// What `runs` says of one run. The fields are the columns of its rows.
#[derive(Debug, Default, Serialize)]
pub struct ListedRun {
    /// Its folder.
    pub run: String,
    pub started: Option<String>,
    suite: Option<String>,
    /// By `label.NAME`.
    pub labels: BTreeMap<String, Value>,
    state: &'static str,
    /// None until it is complete.
    outcome: Option<&'static str>,
    exit_code: Option<u8>,
    undecided_points: Option<usize>,
    /// The gravest.
    reason: Option<String>,
    id: Option<String>,
    cells: Option<usize>,
    launches: Option<usize>,
    failed_launches: Option<usize>,
    #[serde(skip)]
    tone: super::document::Tone,
}

impl ListedRun {
    /// `is_locked` tells whether a runner is writing to it.
    pub fn of(run: &Run, is_locked: impl FnOnce() -> bool) -> ListedRun {
        let (header, dataset) = (&run.header, Dataset::of(run));
        let labels = header
            .labels
            .iter()
            .map(|(name, value)| (format!("label.{name}"), value.as_str().into()));
        let listed = ListedRun {
            run: run.folder.display().to_string(),
            started: Some(header.started.clone()),
            suite: Some(header.name.clone()),
            labels: labels.collect(),
            state: "complete",
            id: Some(header.id.clone()),
            cells: Some(dataset.cells.len()),
            launches: Some(run.launches.len()),
            failed_launches: Some(
                dataset
                    .cells
                    .iter()
                    .map(|cell| cell.failed_launches())
                    .sum(),
            ),
            ..ListedRun::default()
        };
        let is_tuned = header
            .tuning
            .as_ref()
            .map(|tuning| tuning.stage == crate::model::Stage::Done);
        let is_checked = header.health.as_ref().map(|health| health.is_done);
        if !is_tuned
            .or(is_checked)
            .unwrap_or_else(|| unfinished(&dataset).is_empty())
        {
            return ListedRun {
                state: if is_locked() { "running" } else { "incomplete" },
                ..listed
            };
        }
        let judgement = Verdicts::as_planned(&dataset, false).judgement;
        let outcome = match judgement.exit {
            Exit::Ok if judgement.undecided > 0 => "partly-undecided",
            Exit::Ok if judgement.is_gate => "passed",
            Exit::Ok => "ok",
            Exit::GateFailed => "gate-failed",
            Exit::Undecided => "undecided",
            _ => "cell-failed",
        };
        ListedRun {
            outcome: Some(outcome),
            exit_code: Some(judgement.exit.code()),
            undecided_points: Some(judgement.undecided),
            tone: verdicts::tone(&judgement),
            reason: judgement.reasons.into_iter().next(),
            ..listed
        }
    }

    pub fn unreadable(folder: &Path, reason: String) -> ListedRun {
        ListedRun {
            run: folder.display().to_string(),
            state: "unreadable",
            reason: Some(reason),
            ..Default::default()
        }
    }
}

pub fn runs(runs: &[ListedRun]) -> Document {
    let row = |(index, run): (usize, &ListedRun)| {
        let mut labels = run
            .labels
            .iter()
            .map(|(key, value)| format!("{}={value}", &key["label.".len()..]));
        let launches = run.launches.map(|launches| match run.failed_launches {
            Some(failed @ 1..) => format!("{launches} ({failed} failed)"),
            _ => launches.to_string(),
        });
        let (name, started) = (
            Some(run.run.clone()),
            run.started.as_deref().map(phrases::date),
        );
        let [state, outcome] = [Some(run.state), run.outcome].map(|word| word.map(str::to_owned));
        let entries = [
            name,
            started,
            run.suite.clone(),
            Some(labels.join(", ")),
            launches,
            state,
            outcome,
        ];
        // Where not all fit, the latest are kept.
        Row::new(entries)
            .ending_in(run.tone)
            .ranked(0, -(index as f64))
    };
    let heads = [
        "run", "started", "suite", "labels", "launches", "state", "outcome",
    ];
    let table = Table::new("", heads, runs.iter().enumerate().map(row).collect()).unfolded();
    Document::new(
        "Runs",
        vec![Section::new(
            "runs",
            plural(runs.len(), "run"),
            "",
            vec![table],
        )],
    )
}
