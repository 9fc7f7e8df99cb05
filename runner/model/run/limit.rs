//! A limit as a run stores it: bounds on a metric, or a reference value with a tolerance.

use serde::{Deserialize, Serialize};

use super::{DEFAULT_ALGORITHM, Selector, UNSET};
use crate::model::axes::{BuiltIn, Settings};
use crate::model::{Better, KernelInfo, Key, MemoryKind, Value, is_default};

/// An absolute bound, in the metric's base unit. It has a `reference`, or else `min`, `max` or both.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Limit {
    /// No other limit of the run has this name.
    #[serde(default, skip_serializing_if = "is_default")]
    pub name: Option<String>,
    pub filter: Selector,
    /// The indices of the planned cells that the limit judges, where `filter` alone may pick others too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub cells: Option<Vec<usize>>,
    /// Whether the limit is the site's, and so need not be about any point of the run.
    #[serde(default, skip_serializing_if = "is_default")]
    pub from_site: bool,
    pub metric: String,
    pub min: Option<f64>,
    pub max: Option<f64>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub reference: Option<Reference>,
    /// If set, the limit bounds each launch's worst pair or host, in place of the launch's value.
    #[serde(default, skip_serializing_if = "is_default")]
    pub worst: Option<LaunchPart>,
}

/// The value that a metric is expected to have, and how much worse it may be.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Reference {
    /// It is positive, and in the metric's base unit.
    pub value: f64,
    /// The slowdown that is allowed, as a fraction. It means what a comparison's margin does.
    pub tolerance: f64,
}

/// A part of a launch that has a value of its own.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, strum::Display)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum LaunchPart {
    Pair,
    Host,
}

impl Limit {
    /// The least value that is allowed of a metric with this direction.
    pub fn lower_bound(&self, better: Better) -> Option<f64> {
        match self.reference {
            Some(reference) if better == Better::Higher => {
                Some(reference.value / (1.0 + reference.tolerance))
            }
            _ => self.min,
        }
    }

    /// The greatest value that is allowed of a metric with this direction.
    pub fn upper_bound(&self, better: Better) -> Option<f64> {
        match self.reference {
            Some(reference) if better == Better::Lower => {
                Some(reference.value * (1.0 + reference.tolerance))
            }
            _ => self.max,
        }
    }
}

impl Reference {
    /// The factor by which a value is worse than the reference. It is below 1 for a better value,
    /// and `None` unless the value is positive and finite.
    pub fn slowdown(self, value: f64, better: Better) -> Option<f64> {
        let factor = match better {
            Better::Lower => value / self.value,
            Better::Higher => self.value / value,
        };
        (factor.is_normal() && factor > 0.0).then_some(factor)
    }
}

/// The number of hosts that get ranks, of the `hosts` that a cell may use. It is what a limit's `nodes` is about.
pub fn hosts_spanned(ranks: u32, ranks_per_host: Option<u32>, hosts: u32) -> u32 {
    match ranks_per_host {
        Some(per_host) => ranks.div_ceil(per_host.max(1)),
        None => ranks.min(hosts),
    }
}

/// Whether a value is the one that a cell has on any machine if its suite does not state the key. The `where` of
/// an `exact` limit need not name such a setting.
pub fn is_default_setting(key: Key, value: &Value, kernel: &KernelInfo) -> bool {
    let default = match key {
        Key::BuiltIn(BuiltIn::Memory) => Some(MemoryKind::Host.to_string().into()),
        Key::BuiltIn(axis) => Settings::default().get(axis).value(),
        Key::Param(name) => {
            let param = kernel.params.iter().find(|param| param.name == name);
            param.map(|param| param.default.clone())
        }
        Key::Env(_) | Key::Mca(_) => Some(UNSET.into()),
        Key::Algorithm => Some(DEFAULT_ALGORITHM.into()),
        _ => None,
    };
    default.as_ref() == Some(value)
}
