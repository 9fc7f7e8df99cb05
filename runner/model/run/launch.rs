use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{
    Measurement, NoResult, Observation, PairRow, Part, Timeline, Trace, is_default,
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
    /// From 1.
    pub round: u32,
    /// How many launches of this cell and round had failed before it.
    #[serde(skip_serializing_if = "is_default")]
    pub attempt: u32,
    /// Seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    /// Why the launch as a whole was skipped or failed. The sizes before that are kept.
    #[serde(rename = "gap", skip_serializing_if = "is_default")]
    pub no_result: Option<NoResult>,
    /// How it failed. Format 1 does not say.
    #[serde(skip_serializing_if = "is_default")]
    pub fault: Option<Fault>,
    /// Whether it showed that the failure on the line before was the machine's too. Lines are never
    /// rewritten, so readers put that one's `fault` right.
    #[serde(skip_serializing_if = "is_default")]
    pub excuses: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// In ascending order of size.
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
    /// Whether it has an [`Attachments`] file.
    #[serde(skip_serializing_if = "is_default")]
    pub side: bool,
    /// For the limits on a worst pair or host.
    #[serde(skip_serializing_if = "is_default")]
    pub extremes: Vec<Extremes>,
}

/// The pairs or hosts of a launch that had a metric's lowest and highest value, each with its name.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Extremes {
    pub size: u64,
    pub metric: String,
    pub part: Part,
    pub lowest: (String, f64),
    pub highest: (String, f64),
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Fault {
    /// It ended before its work was done.
    Crash,
    Timeout,
    /// The kernel's check of its data failed, so none of the cell's numbers can be trusted.
    WrongData,
    /// Nothing could run on the machine just then. It does not count against its cell.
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

/// Ordered so that a cell's standing is the greatest of its launches'.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Standing {
    Confirmed,
    Unchecked,
    Contradicted,
}

/// Ordered so that the worse of two is the greater.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Status {
    Ok,
    /// It is not available on this machine, or has not been launched yet.
    Skipped,
    /// It ran, but not as labelled.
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
        match self {
            Status::Ok => "ok",
            Status::Skipped => "skipped",
            Status::Contradicted => "contradicted",
            Status::Failed => "failed",
        }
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
    pub fn is_contradicted(&self) -> bool {
        self.evidence
            .iter()
            .any(|check| check.standing == Standing::Contradicted)
    }
}
