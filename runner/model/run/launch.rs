//! The stored record of one launch: its results, how it failed if it did, and the evidence for its
//! cell's labels.

use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{
    LaunchPart, Measurement, NoResult, Observation, PairRow, Timeline, Trace, is_default,
};

/// One line of `launches.jsonl`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// The id of its run, which the store writes. Empty in format 1.
    #[serde(skip_serializing)]
    pub run: String,
    /// An index into the header's cells.
    pub cell: usize,
    /// The round of the launch, counted from 1.
    pub round: u32,
    /// How many launches of this cell and round had failed before it.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// When the launch began, in seconds since 1970.
    pub started: f64,
    /// How long the launch took.
    pub seconds: f64,
    /// The hosts that the launch was given, in a run side by side.
    #[serde(skip_serializing_if = "is_default")]
    pub hosts: Vec<String>,
    /// The most other launches of the run that were running at once with it.
    #[serde(skip_serializing_if = "is_default")]
    pub neighbours: u32,
    /// Whether it counts for nothing because its neighbours disturbed it. Its fault is then the machine's.
    #[serde(rename = "set_aside", skip_serializing_if = "is_default")]
    pub is_set_aside: bool,
    /// Why the launch as a whole was skipped or failed. The sizes before that are kept.
    #[serde(rename = "gap", skip_serializing_if = "is_default")]
    pub no_result: Option<NoResult>,
    /// How the launch failed. Format 1 does not say.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<Fault>,
    /// Whether this launch showed that the failure on the line before it was the machine's fault.
    /// Lines are never rewritten, so it is readers that correct the earlier launch's `fault`.
    #[serde(skip_serializing_if = "is_default")]
    pub excuses: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// The measurements, in ascending order of size.
    pub sizes: Vec<Measurement>,
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: Vec<Check>,
    #[serde(skip_serializing_if = "is_default")]
    pub observed: Option<Observation>,
    /// For a collective with a chosen algorithm: its messages, from a launch of their own.
    #[serde(skip_serializing_if = "is_default")]
    pub trace: Option<Trace>,
    /// The end of what a failed launch printed. All of it is in `logs/`.
    #[serde(skip_serializing_if = "is_default")]
    pub log: Option<String>,
    /// Whether the launch has an [`Attachments`] file.
    #[serde(rename = "side", skip_serializing_if = "is_default")]
    pub has_attachments: bool,
    /// The extreme pairs and hosts, for the limits on a worst pair or host.
    #[serde(skip_serializing_if = "is_default")]
    pub extremes: Vec<Extremes>,
}

/// The pairs or hosts of a launch that had a metric's lowest and highest value, each with its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Extremes {
    pub size: u64,
    pub metric: String,
    pub part: LaunchPart,
    pub lowest: (String, f64),
    pub highest: (String, f64),
}

/// The way in which a launch failed.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// The launch ended before its work was done.
    Crash,
    Timeout,
    /// The kernel's check of its data failed, so none of the cell's numbers can be trusted.
    WrongData,
    /// Nothing could run on the machine just then. Such a launch does not count against its cell.
    Machine,
}

/// Whether one label of a cell was true of one launch.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Check {
    /// A matrix key, or `hosts`.
    pub label: String,
    pub standing: Standing,
    /// What was observed, or why nothing could be, in words.
    pub detail: String,
}

/// What the evidence says of a label. A cell's standing is the greatest of its launches' standings.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Confirmed,
    Unchecked,
    Contradicted,
}

/// How a cell came out. The worse of two statuses is the greater.
#[derive(
    Debug,
    Clone,
    Copy,
    PartialEq,
    Eq,
    PartialOrd,
    Ord,
    Serialize,
    strum::EnumString,
    strum::IntoStaticStr,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Status {
    Ok,
    /// The cell is not available on this machine, or has not been launched yet.
    Skipped,
    /// The cell ran, but not as labelled.
    Contradicted,
    Failed,
}

impl fmt::Display for Status {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.pad(self.name())
    }
}

impl Status {
    pub fn name(self) -> &'static str {
        self.into()
    }
}

/// The bulky results of one launch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Attachments {
    pub pairs: Vec<PairRow>,
    pub timelines: Vec<Timeline>,
}

impl Launch {
    /// Whether the evidence contradicts any label of the launch's cell.
    pub fn is_contradicted(&self) -> bool {
        self.evidence
            .iter()
            .any(|check| check.standing == Standing::Contradicted)
    }
}
