//! Decides whether two points can be compared, and by which metric.

use crate::analysis::cell::AWAITS_CONTROLS;
use crate::analysis::comparison::UnpairedReason;
use crate::analysis::dataset::CellPoint;
use crate::analysis::point::Metric;
use crate::analysis::starts;
use crate::model::{MetricInfo, Status};

/// Why a point gets no ratio.
pub(super) struct NoRatio {
    pub kind: UnpairedReason,
    pub reason: String,
}

impl NoRatio {
    pub fn no_partner(reason: String) -> NoRatio {
        let kind = UnpairedReason::NoPartner;
        NoRatio { kind, reason }
    }

    fn missing(reason: String) -> NoRatio {
        let kind = UnpairedReason::Missing;
        NoRatio { kind, reason }
    }

    fn incomparable(reason: String) -> NoRatio {
        let kind = UnpairedReason::Incomparable;
        NoRatio { kind, reason }
    }
}

/// One metric, as each side measured it.
#[derive(Clone, Copy)]
pub(super) struct MetricPair<'a> {
    pub baseline: &'a Metric<'a>,
    pub new: &'a Metric<'a>,
}

/// Finds the metric to test: `wanted`, or else the first that both points have. A gate also refuses a
/// kernel's metric that means something else on each side.
pub(super) fn metric_to_test<'a>(
    baseline: CellPoint<'a>,
    new: CellPoint<'a>,
    wanted: Option<&str>,
    is_gate: bool,
) -> Result<MetricPair<'a>, NoRatio> {
    if let Some(name) = wanted {
        require_metric_on_a_side(baseline, new, name)?;
    }
    require_usable(baseline, new)?;
    if is_gate {
        require_controls(baseline, new)?;
    }
    require_same_work(baseline, new)?;

    let Some(metrics) = shared_metric(baseline, new, wanted) else {
        let reason = format!("the sides have no {} in common", wanted.unwrap_or("metric"));
        return Err(NoRatio::incomparable(reason));
    };
    if metrics.baseline.summary.min < 0.0 || metrics.new.summary.min < 0.0 {
        let name = &metrics.new.info.name;
        let reason = format!("{name} has negative values, which have no ratio");
        return Err(NoRatio::incomparable(reason));
    }
    let is_same_kernel = baseline.cell.keys.kernel() == new.cell.keys.kernel();
    if is_gate && is_same_kernel {
        require_same_meaning(baseline, new, metrics)?;
    }
    Ok(metrics)
}

/// Fails with "no partner" if neither side has the metric, so that there is nothing to compare.
///
/// An unusable baseline has no values to go by, so its kernel's declaration tells whether it would have
/// had the metric.
fn require_metric_on_a_side(
    baseline: CellPoint,
    new: CellPoint,
    name: &str,
) -> Result<(), NoRatio> {
    let declared = &baseline.cell.kernel.metrics;
    let is_declared = declared.iter().any(|info| info.name == name);
    let baseline_lacks_it = lacks_metric(baseline, name) || !is_declared;
    if baseline_lacks_it && lacks_metric(new, name) {
        let reason = format!("neither side has a {name} there");
        return Err(NoRatio::no_partner(reason));
    }
    Ok(())
}

/// Whether a point is usable, and yet has no meaningful value of the metric.
fn lacks_metric(at: CellPoint, name: &str) -> bool {
    at.point.is_usable() && at.point.metric(name).is_none_or(Metric::is_void)
}

/// Fails if the launches beside either point may have disturbed it.
fn require_controls(baseline: CellPoint, new: CellPoint) -> Result<(), NoRatio> {
    for (side, at) in [("the new side", new), ("the baseline", baseline)] {
        if at.cell.awaits_controls {
            return Err(NoRatio::incomparable(format!("{side}: {AWAITS_CONTROLS}")));
        }
    }
    Ok(())
}

/// Fails unless the numbers of both points may be believed.
fn require_usable(baseline: CellPoint, new: CellPoint) -> Result<(), NoRatio> {
    let both_had_their_turn = !baseline.cell.is_unlaunched() && !new.cell.is_unlaunched();
    match (baseline.point.counted_status, new.point.counted_status) {
        (Status::Ok, Status::Ok) => Ok(()),
        (Status::Skipped, Status::Skipped) if both_had_their_turn => {
            Err(NoRatio::no_partner(why_unusable("each side", new)))
        }
        (Status::Ok, Status::Skipped) => Err(NoRatio::missing(why_unusable("the new side", new))),
        (_, Status::Ok | Status::Skipped) => {
            let reason = why_unusable("the baseline", baseline);
            Err(NoRatio::incomparable(reason))
        }
        _ => Err(NoRatio::incomparable(why_unusable("the new side", new))),
    }
}

/// Returns a text such as "the baseline was skipped: REASON".
fn why_unusable(side: &str, at: CellPoint) -> String {
    let status = at.point.status;
    let reason = at.point.reason.unwrap_or("no reason is known");
    if status == Status::Failed {
        format!("{side} {status}: {reason}")
    } else {
        format!("{side} was {status}: {reason}")
    }
}

fn require_same_work(baseline: CellPoint, new: CellPoint) -> Result<(), NoRatio> {
    if let Some(baseline_work) = baseline.cell.plan.work
        && let Some(new_work) = new.cell.plan.work
        && baseline_work != new_work
    {
        return Err(NoRatio::incomparable(format!(
            "the sides did different work, {baseline_work} and {new_work}; pin it with `measure.work`"
        )));
    }
    Ok(())
}

/// Finds the baseline's first metric that the new point has too, with the same unit and direction.
fn shared_metric<'a>(
    baseline: CellPoint<'a>,
    new: CellPoint<'a>,
    wanted: Option<&str>,
) -> Option<MetricPair<'a>> {
    for candidate in &baseline.point.metrics {
        let info = candidate.info;
        if wanted.is_some_and(|name| info.name != name) || candidate.is_void() {
            continue;
        }
        if let Some(counterpart) = new.point.metric(&info.name)
            && !counterpart.is_void()
            && counterpart.info.unit == info.unit
            && counterpart.info.better == info.better
        {
            return Some(MetricPair {
                baseline: candidate,
                new: counterpart,
            });
        }
    }
    None
}

/// Fails if the sides define the metric differently, or started their samples differently.
fn require_same_meaning(
    baseline: CellPoint,
    new: CellPoint,
    metrics: MetricPair,
) -> Result<(), NoRatio> {
    require_same_definition(metrics.baseline.info, metrics.new.info)?;
    if starts::differ(baseline.cell, new.cell) {
        return Err(NoRatio::incomparable(starts::DIFFERENCE.to_owned()));
    }
    // A metric that is an amount divided by the time takes its meaning from that time.
    let is_derived = metrics.baseline.per_time().is_some() || metrics.new.per_time().is_some();
    if is_derived
        && let Some(baseline_time) = baseline.point.metric("time")
        && let Some(new_time) = new.point.metric("time")
    {
        require_same_definition(baseline_time.info, new_time.info)?;
    }
    Ok(())
}

fn require_same_definition(baseline: &MetricInfo, new: &MetricInfo) -> Result<(), NoRatio> {
    if definitions_differ(baseline, new) {
        return Err(NoRatio::incomparable(format!(
            "{} is {:?} in the baseline, and {:?} on the new side",
            new.name, baseline.definition, new.definition
        )));
    }
    Ok(())
}

/// Whether both sides state a definition of the metric, and not the same one.
pub(super) fn definitions_differ(baseline: &MetricInfo, new: &MetricInfo) -> bool {
    let both_are_stated = !baseline.definition.is_empty() && !new.definition.is_empty();
    both_are_stated && baseline.definition != new.definition
}
