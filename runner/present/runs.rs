//! The list of stored runs that the `runs` command shows, with each run's state and outcome.

use std::collections::BTreeMap;
use std::path::Path;

use itertools::Itertools;
use serde::Serialize;

use super::document::{Document, Row, Section, Table, Tone};
use super::{phrases, verdicts};
use crate::analysis::{Dataset, Judgement, KnownOutcome};
use crate::base::text::units::plural;
use crate::model::{Exit, Key, Value};
use crate::store::Run;

/// What `runs` says of one run. The fields are the columns of its rows.
#[derive(Debug, Default, Serialize)]
pub struct ListedRun {
    /// The run's folder.
    pub run: String,
    pub started: Option<String>,
    suite: Option<String>,
    /// The run's labels, each under the key `label.NAME`.
    pub labels: BTreeMap<String, Value>,
    state: &'static str,
    /// A run has no outcome until it is complete.
    outcome: Option<&'static str>,
    exit_code: Option<u8>,
    undecided_points: Option<usize>,
    /// The gravest reason for the outcome, or why the run cannot be read.
    reason: Option<String>,
    id: Option<String>,
    cells: Option<usize>,
    launches: Option<usize>,
    failed_launches: Option<usize>,
    #[serde(skip)]
    tone: Tone,
}

/// How far a stored run has come.
pub enum RunState {
    Complete(Judgement),
    /// A runner is writing to it.
    Running,
    Incomplete,
}

impl ListedRun {
    /// Describes a run, of which `dataset` is the analysis.
    pub fn of(run: &Run, dataset: &Dataset, state: RunState) -> ListedRun {
        let header = &run.header;
        let mut labels = BTreeMap::new();
        for (name, value) in &header.labels {
            labels.insert(Key::Label(name).to_string(), value.as_str().into());
        }
        let failed_launches = dataset
            .cells
            .iter()
            .map(|cell| cell.failed_launches())
            .sum();
        let listed = ListedRun {
            run: run.folder.display().to_string(),
            started: Some(header.started.clone()),
            suite: Some(header.name.clone()),
            labels,
            id: Some(header.id.clone()),
            cells: Some(dataset.cells.len()),
            launches: Some(run.launches.len()),
            failed_launches: Some(failed_launches),
            ..ListedRun::default()
        };
        let judgement = match state {
            RunState::Complete(judgement) => judgement,
            RunState::Running => {
                return ListedRun {
                    state: "running",
                    ..listed
                };
            }
            RunState::Incomplete => {
                return ListedRun {
                    state: "incomplete",
                    ..listed
                };
            }
        };
        ListedRun {
            state: "complete",
            outcome: Some(outcome_name(&judgement)),
            exit_code: Some(judgement.exit.code()),
            undecided_points: Some(judgement.undecided),
            tone: verdicts::tone(&judgement),
            reason: judgement.reasons.into_iter().next(),
            ..listed
        }
    }

    /// Describes a folder whose run cannot be read.
    pub fn unreadable(folder: &Path, reason: String) -> ListedRun {
        ListedRun {
            run: folder.display().to_string(),
            state: "unreadable",
            reason: Some(reason),
            ..Default::default()
        }
    }
}

fn outcome_name(judgement: &Judgement) -> &'static str {
    match judgement.exit {
        Exit::Ok if judgement.undecided > 0 => "partly-undecided",
        Exit::Ok if judgement.known_outcome == Some(KnownOutcome::Fails) => "known-failures",
        Exit::Ok if judgement.is_gate => "passed",
        Exit::Ok => "ok",
        Exit::GateFailed => "gate-failed",
        Exit::Undecided => "undecided",
        _ => "cell-failed",
    }
}

/// What `runs` shows: a table with a row for each run.
pub fn runs(runs: &[ListedRun]) -> Document {
    let mut rows = Vec::new();
    for (index, run) in runs.iter().enumerate() {
        // Where not all rows fit, the latest runs are kept.
        rows.push(row(run).ranked(0, -(index as f64)));
    }
    let heads = [
        "run", "started", "suite", "labels", "launches", "state", "outcome",
    ];
    let table = Table::new("", heads, rows).unfolded();
    let section = Section::new("runs", plural(runs.len(), "run"), "", vec![table]);
    Document::new("Runs", vec![section])
}

fn row(run: &ListedRun) -> Row {
    let labels = run
        .labels
        .iter()
        .map(|(key, value)| format!("{}={value}", Key::without_prefix(key)))
        .join(", ");
    let launches = run.launches.map(|launches| match run.failed_launches {
        Some(failed @ 1..) => format!("{launches} ({failed} failed)"),
        _ => launches.to_string(),
    });
    let entries = [
        Some(run.run.clone()),
        run.started.as_deref().map(phrases::date),
        run.suite.clone(),
        Some(labels),
        launches,
        Some(run.state.to_owned()),
        run.outcome.map(str::to_owned),
    ];
    Row::new(entries).ending_in(run.tone)
}
