//! Says which settings no evidence confirms. Such a setting does not change the exit code, so every
//! result that rests on one names it on its first screen.

use std::ptr;

use itertools::Itertools;

use super::document::{Notice, Tone};
use crate::analysis::{Cell, GateResults, grouped};
use crate::base::text::units::{one_line, plural};
use crate::model::{Check, Standing};

/// The kind of a notice about unchecked settings.
pub(super) const KIND: &str = "unchecked";

/// One setting that is unchecked in some cells, or several that are so in the same cells for the
/// same reason.
pub(super) struct UncheckedSettings<'a> {
    labels: Vec<&'a str>,
    pub cells: Vec<Cell<'a>>,
    /// The different reasons, in the order of the cells. There is at least one.
    reasons: Vec<&'a str>,
}

impl<'a> UncheckedSettings<'a> {
    /// The unchecked settings of those cells that have results.
    pub fn of(cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<UncheckedSettings<'a>> {
        let mut checks: Vec<(Cell, &Check)> = Vec::new();
        for cell in cells {
            if cell.usable().next().is_none() {
                continue;
            }
            for &check in &cell.standings {
                if check.standing == Standing::Unchecked {
                    checks.push((cell, check));
                }
            }
        }

        let mut found: Vec<UncheckedSettings> = Vec::new();
        for of_label in grouped(checks, |(_, check)| check.label.clone()) {
            let (_, first_check) = of_label[0];
            let reasons = of_label.iter().map(|(_, check)| check.detail.as_str());
            let setting = UncheckedSettings {
                labels: vec![&first_check.label],
                cells: of_label.iter().map(|&(cell, _)| cell).collect(),
                reasons: reasons.unique().collect(),
            };
            match found.iter_mut().find(|known| known.is_like(&setting)) {
                Some(known) => known.labels.extend(setting.labels),
                None => found.push(setting),
            }
        }
        found
    }

    fn is_like(&self, other: &UncheckedSettings) -> bool {
        let own_cells = self.cells.iter().map(|&cell| ptr::from_ref(cell));
        let other_cells = other.cells.iter().map(|&cell| ptr::from_ref(cell));
        self.reasons == other.reasons && own_cells.eq(other_cells)
    }

    /// Such as "transport, in 2 cells: one rank has nobody to send to."
    pub fn text(&self) -> String {
        let labels = self.labels.join(", ");
        let cells = plural(self.cells.len(), "cell");
        let reason = one_line(self.reasons[0].trim_end_matches('.'));
        match self.reasons.len() - 1 {
            0 => format!("{labels}, in {cells}: {reason}."),
            more => {
                let others = plural(more, "other reason");
                format!("{labels}, in {cells}: {reason} (and {others}).")
            }
        }
    }
}

/// The notices of the cells' unchecked settings, for a document that does not list the cells.
pub(super) fn notices<'a>(cells: impl IntoIterator<Item = Cell<'a>>) -> Vec<Notice> {
    let mut notices = Vec::new();
    for settings in UncheckedSettings::of(cells) {
        notices.push(Notice {
            kind: KIND,
            tone: Tone::Caution,
            text: settings.text(),
            ..Notice::default()
        });
    }
    notices
}

/// The notices of the unchecked settings that verdicts rest on. Those of a baseline run count too.
pub fn unchecked_in_verdicts(verdicts: &GateResults) -> Vec<Notice> {
    let mut cells = Vec::new();
    for comparison in &verdicts.comparisons {
        for pair in &comparison.pairs {
            cells.extend([pair.new.cell, pair.baseline.cell]);
        }
    }
    for check in &verdicts.limits {
        cells.extend(check.points.iter().map(|point| point.at.cell));
    }
    notices(cells.into_iter().unique_by(|&cell| ptr::from_ref(cell)))
}
