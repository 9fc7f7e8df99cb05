//! Recognises gates whose two sides ran the very same program or plugin.
//!
//! That is as it should be when a gate compares settings, or a run with its baseline. It is a mistake when
//! the sides were to be two programs, as when a build took a stale branch: such a gate could never fail.

use super::comparison::{Comparison, Pair};

/// What else differs between two sides that ran identical code.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum SameCode {
    /// The sides name two programs, which are identical and were launched alike. Nothing was compared.
    NothingDiffers,
    /// The code is identical, but the sides differ in something else, which may be what the gate is about.
    OnlyUseDiffers,
}

/// Tells whether a pair's sides ran identical code. Returns None if the code differs or is not known, or if
/// the suite plainly uses one program on both sides.
pub fn same_code(comparison: &Comparison, pair: &Pair) -> Option<SameCode> {
    let baseline = pair.baseline.cell.plan.code.as_ref()?;
    let new = pair.new.cell.plan.code.as_ref()?;
    if baseline.sha256 != new.sha256 {
        return None;
    }
    let is_within_run =
        comparison.along.is_some() && pair.baseline.cell.runs().eq(pair.new.cell.runs());
    if !is_within_run {
        return Some(SameCode::OnlyUseDiffers);
    }
    if baseline.origin == new.origin {
        return None;
    }
    if baseline.usage == new.usage {
        Some(SameCode::NothingDiffers)
    } else {
        Some(SameCode::OnlyUseDiffers)
    }
}
