//! Small questions about compared points, which the answers, the picture and the digest all ask.

use super::Subject;
use crate::analysis::{Comparison, Pair, Verdict};
use crate::base::text::change;
use crate::model::Key;
use crate::present::phrases::join_parts;

/// The indices of the new cell and of the baseline cell. Pairs that share them form one sweep.
pub fn cell_indices(pair: &Pair) -> (usize, usize) {
    (pair.new.cell.index, pair.baseline.cell.index)
}

/// Names the cells of a pair, without the compared axis.
pub fn scope<'a>(subject: &Subject<'a>, comparison: &Comparison, pair: &Pair<'a>) -> String {
    let names = &subject.names;
    let axis = comparison.axis();
    let new = pair.new.cell;
    if Key::of(axis) != Key::Kernel {
        return names.cell_without(new, &subject.dataset.zipped_with(axis));
    }
    // The baseline is another kernel, and so may have keys that the new cell lacks.
    let baseline = pair.baseline.cell;
    let baseline_keys = names
        .distinguishing_axes(baseline)
        .iter()
        .filter(|key| !new.keys.contains_key(*key));
    join_parts(&[
        &names.cell_without(new, &[axis]),
        &names.settings(baseline, baseline_keys),
    ])
}

/// Names a pair's baseline by its value of the compared axis.
pub fn baseline_name(subject: &Subject, comparison: &Comparison, pair: &Pair) -> String {
    let axis = comparison.along.iter().map(|(axis, _)| axis);
    subject.names.settings(pair.baseline.cell, axis)
}

/// A unit whose words suit all the pairs: "slower" needs a time or a rate.
pub fn common_unit<'a>(mut pairs: impl Iterator<Item = &'a Pair<'a>>) -> &'static str {
    if pairs.all(|pair| change::is_speed(&pair.metric.unit)) {
        "s"
    } else {
        ""
    }
}

/// Whether the pair belongs to a gate, and is shown to be within the gate's margin.
pub fn is_within_margin(pair: &Pair) -> bool {
    pair.margin.is_some() && pair.verdict == Verdict::WithinMargin
}
