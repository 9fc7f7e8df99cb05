use serde::{Deserialize, Serialize};

use crate::protocol::{Gap, Measurement, Observation, PairRow, Timeline, is_default};

/// One line of `launches.jsonl`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Launch {
    /// An index into the header's cells.
    pub cell: usize,
    /// From 1.
    pub round: u32,
    /// Seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    /// Why the launch as a whole was skipped or failed. The sizes before that are kept.
    #[serde(skip_serializing_if = "is_default")]
    pub gap: Option<Gap>,
    #[serde(skip_serializing_if = "is_default")]
    pub warnings: Vec<String>,
    /// In ascending order of size.
    pub sizes: Vec<Measurement>,
    #[serde(skip_serializing_if = "is_default")]
    pub evidence: Vec<Check>,
    #[serde(skip_serializing_if = "is_default")]
    pub observed: Option<Observation>,
    /// The end of what a failed launch printed. All of it is in `logs/`.
    #[serde(skip_serializing_if = "is_default")]
    pub log: Option<String>,
    /// Whether it has a [`Side`] file.
    #[serde(skip_serializing_if = "is_default")]
    pub side: bool,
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

/// The bulky results of one launch.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Side {
    pub pairs: Vec<PairRow>,
    pub timelines: Vec<Timeline>,
}

impl Launch {
    pub fn is_contradicted(&self) -> bool {
        self.evidence.iter().any(|check| check.standing == Standing::Contradicted)
    }
}
