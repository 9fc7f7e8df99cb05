//! What may explain a slow or noisy cell, in plain words.

use serde::Serialize;

use crate::results::Run;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// Indices into the run's cells. Empty if it is about the run as a whole.
    pub cells: Vec<usize>,
    /// What was seen, with its numbers.
    pub text: String,
    pub next_step: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    SharedCore,
    TooFewCores,
    UnevenShares,
    Migration,
    Loopback,
    AboveLinkSpeed,
    TwoGroups,
    Drift,
    BusyMachine,
    Autogroup,
}

impl Kind {
    /// A heading.
    pub fn title(self) -> &'static str {
        match self {
            Kind::SharedCore => "Ranks shared a core while another was free",
            Kind::TooFewCores => "Ranks spin on too few cores",
            Kind::UnevenShares => "Uneven CPU shares",
            Kind::Migration => "Frequent migration",
            Kind::Loopback => "Traffic crossed loopback",
            Kind::AboveLinkSpeed => "Bandwidth above the link's speed",
            Kind::TwoGroups => "Launches fall into two groups",
            Kind::Drift => "Drift over the run",
            Kind::BusyMachine => "A busy machine",
            Kind::Autogroup => "Autogroup cancels the policy",
        }
    }
}

pub fn of(_run: &Run) -> Vec<Finding> {
    Vec::new()
}
