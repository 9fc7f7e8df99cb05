//! Whether a launch ran as its cell is labelled.
//!
//! Ranks only report what they saw, and the runner judges their report with pure functions. A
//! label is confirmed or contradicted only by something observed. In doubt it is unchecked.

use super::{Behaviour, BuiltIn, Settings, hosts};
use crate::base::machine::HostInfo;
use crate::model::{Check, KernelInfo, LibraryInfo, Observation, Standing};

/// What a cell's labels claim, and the facts that are needed to check them.
#[derive(Debug, Clone, Copy)]
pub struct Claims<'a> {
    /// What the MPI library reported about itself when the kit was prepared.
    pub library: &'a LibraryInfo,
    pub behaviour: &'a Behaviour,
    pub settings: &'a Settings,
    /// The planned number of ranks on each host, in any order.
    pub ranks_by_host: &'a [u32],
    /// The run's hosts, as they were probed.
    pub hosts: &'a [HostInfo],
    pub kernel: &'a KernelInfo,
}

/// How one label stands, and what was observed.
#[derive(Debug, Clone, PartialEq)]
pub struct Evidence {
    pub standing: Standing,
    pub detail: String,
}

/// Makes a check for each axis, and one for the hosts. Without an observation, all are unchecked.
pub fn judge(claims: &Claims, observed: Option<&Observation>) -> Vec<Check> {
    let mut checks = Vec::new();
    for &axis in BuiltIn::ALL {
        let setting = claims.settings.get(axis);
        checks.push(check_label(axis.key(), observed, |observed| {
            setting.check(claims, observed)
        }));
    }
    let hosts_check = check_label("hosts", observed, |observed| hosts::check(claims, observed));
    // The hosts are listed right after the MPI.
    checks.insert(1, hosts_check);
    checks
}

/// Runs the check of one label, provided that some rank was observed.
fn check_label(
    label: &str,
    observed: Option<&Observation>,
    check: impl FnOnce(&Observation) -> Evidence,
) -> Check {
    let Evidence { standing, detail } = match observed {
        Some(observed) if !observed.ranks.is_empty() => check(observed),
        _ => unchecked("not observed"),
    };
    Check {
        label: label.to_owned(),
        standing,
        detail,
    }
}

/// The evidence with the worst standing. Among equals, the last is taken.
pub fn worst(evidence: impl IntoIterator<Item = Evidence>) -> Option<Evidence> {
    evidence
        .into_iter()
        .max_by_key(|evidence| evidence.standing)
}

/// Evidence that a label is true.
pub fn confirmed(detail: impl Into<String>) -> Evidence {
    Evidence {
        standing: Standing::Confirmed,
        detail: detail.into(),
    }
}

/// Evidence that leaves open whether a label is true.
pub fn unchecked(detail: impl Into<String>) -> Evidence {
    Evidence {
        standing: Standing::Unchecked,
        detail: detail.into(),
    }
}

/// Evidence that a label is false.
pub fn contradicted(detail: impl Into<String>) -> Evidence {
    Evidence {
        standing: Standing::Contradicted,
        detail: detail.into(),
    }
}

/// Leaves a label unchecked, with the reason that the ranks gave for not observing `field`.
pub fn unobserved(observed: &Observation, field: &str) -> Evidence {
    match observed.unobserved.get(field) {
        Some(reason) => unchecked(reason),
        None => unchecked("not observed"),
    }
}
