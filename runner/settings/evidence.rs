//! Whether a launch ran as its cell is labelled.
//!
//! Ranks only report what they saw; the judging is the runner's, and pure. A label is confirmed or
//! contradicted only by something observed. In doubt it is unchecked.

use super::{BuiltIn, Settings, hosts};
use crate::model::{Check, HostInfo, KernelInfo, LibraryInfo, Observation, Standing};

/// What a cell says of itself.
#[derive(Debug, Clone, Copy)]
pub struct Claims<'a> {
    /// What the kit's library said when the kit was made ready.
    pub library: &'a LibraryInfo,
    pub settings: &'a Settings,
    /// The planned number of ranks on each host, in any order.
    pub ranks_on_hosts: &'a [u32],
    /// The run's hosts, as they were probed.
    pub hosts: &'a [HostInfo],
    pub kernel: &'a KernelInfo,
}

/// How one label stands, and what was observed.
pub type Evidence = (Standing, String);

/// A check for each axis, and for the hosts. Without an observation, all are unchecked.
pub fn judge(claims: &Claims, observed: Option<&Observation>) -> Vec<Check> {
    let check = |label: &str, check: &dyn Fn(&Observation) -> Evidence| {
        let observed = observed.filter(|observed| !observed.ranks.is_empty());
        let (standing, detail) = observed.map_or_else(|| unchecked("not observed"), check);
        Check {
            label: label.to_owned(),
            standing,
            detail,
        }
    };
    let of_axis = |axis: &BuiltIn| {
        check(axis.key(), &|observed| {
            claims.settings.get(*axis).check(claims, observed)
        })
    };
    let mut checks: Vec<Check> = BuiltIn::ALL.iter().map(of_axis).collect();
    checks.insert(
        1,
        check("hosts", &|observed| hosts::check(claims, observed)),
    );
    checks
}

pub fn confirmed(detail: impl Into<String>) -> Evidence {
    (Standing::Confirmed, detail.into())
}

pub fn unchecked(detail: impl Into<String>) -> Evidence {
    (Standing::Unchecked, detail.into())
}

pub fn contradicted(detail: impl Into<String>) -> Evidence {
    (Standing::Contradicted, detail.into())
}

/// Unchecked, for the reason that the ranks gave for a null field.
pub fn unobserved(observed: &Observation, field: &str) -> Evidence {
    unchecked(
        observed
            .unobserved
            .get(field)
            .map_or("not observed", String::as_str),
    )
}
