//! The result in sentences, for the top of a report.
//!
//! The first answer is the headline: the largest effect that is sure, wherever it lies. This module
//! chooses and orders the answers. `sentences` words those about comparisons, and `measured` those
//! about cells that nothing is compared with.

use std::collections::HashSet;

use itertools::Itertools;

use super::claims::Claim;
use super::sentences::Sentences;
use super::{Subject, measured};
use crate::analysis::{Cell, Comparison, grouped};
use crate::present::document::{Answer, Table};
use crate::present::{profile, scaling};

/// About as many answers as a first screen holds.
const MAX_ANSWERS: usize = 6;
/// Each comparison may give this many answers, however many comparisons there are.
const MIN_ANSWERS_PER_COMPARISON: usize = 2;
/// If there are more long sweeps than this, none gets an answer of its own.
const MAX_SWEEPS: usize = 4;

/// All answers, the headline first. Where a table of the main numbers follows, `is_brief` leaves
/// out the sentences that would repeat the table.
pub fn of(subject: &Subject, is_brief: bool) -> Vec<Answer> {
    let mut answers = of_comparisons(subject, is_brief);

    let mut swept_cells = Vec::new();
    let mut sweep_answers = Vec::new();
    for cell in long_sweeps(subject) {
        if let Some(answer) = measured::sweep(subject, cell) {
            swept_cells.push(cell.index);
            sweep_answers.push(answer);
        }
    }

    let remaining = remaining_cells(subject, &swept_cells);
    let groups = if remaining.len() + answers.len() > MAX_ANSWERS {
        grouped(remaining, |cell| cell.keys.kernel())
    } else {
        remaining.into_iter().map(|cell| vec![cell]).collect()
    };
    let mut medians = groups.iter().filter_map(|cells| match cells[..] {
        [cell] => measured::cell(subject, cell),
        _ => measured::kernel(subject, cells),
    });

    answers.extend(sweep_answers);
    if !is_brief {
        answers.extend(medians);
        answers.extend(profile::answer(&subject.wanted, &subject.names));
    } else if answers.is_empty() {
        answers.extend(medians.next());
    }
    answers
}

/// The answers about comparisons: failed gates first, then scaling, then the others by weight.
fn of_comparisons(subject: &Subject, is_brief: bool) -> Vec<Answer> {
    let comparisons: Vec<&Comparison> = subject
        .comparisons
        .iter()
        .filter(|comparison| !comparison.pairs.is_empty())
        .collect();
    let room = (MAX_ANSWERS / comparisons.len().max(1)).max(MIN_ANSWERS_PER_COMPARISON);
    let shown = if is_brief { 1 } else { room };

    let mut scaling_answers = Vec::new();
    let mut claims = Vec::new();
    for comparison in comparisons {
        if comparison.margin.is_none()
            && let Some(answer) = scaling::answer(comparison, &subject.names)
        {
            scaling_answers.push(answer);
        } else {
            let sentences = Sentences {
                subject,
                comparison,
            };
            claims.extend(sentences.answers(room).into_iter().take(shown));
        }
    }

    claims.sort_by(|(one, _), (other, _)| subject.compare_weight(other, one));
    let failed_gates = claims
        .iter()
        .take_while(|(lead, _)| subject.claim(lead) == Claim::FailsGate)
        .count();
    let mut answers = claims.into_iter().map(|(_, answer)| answer).collect_vec();
    answers.splice(failed_gates..failed_gates, scaling_answers);
    answers
}

/// The cells with more sizes than a short table holds, or none if there are too many such cells.
fn long_sweeps<'a>(subject: &Subject<'a>) -> Vec<Cell<'a>> {
    let cells = &subject.dataset.cells;
    let long = cells
        .iter()
        .filter(|cell| cell.usable().count() > Table::SHORT)
        .collect_vec();
    if long.len() <= MAX_SWEEPS {
        long
    } else {
        Vec::new()
    }
}

/// The cells that have numbers, but no answer yet from a comparison of their kernel or as a sweep.
fn remaining_cells<'a>(subject: &Subject<'a>, swept_cells: &[usize]) -> Vec<Cell<'a>> {
    let mut compared_kernels = HashSet::new();
    for comparison in subject.comparisons {
        for pair in &comparison.pairs {
            compared_kernels.insert(pair.new.cell.keys.kernel());
            compared_kernels.insert(pair.baseline.cell.keys.kernel());
        }
    }
    let mut remaining = Vec::new();
    for cell in &subject.dataset.cells {
        let has_answer =
            compared_kernels.contains(cell.keys.kernel()) || swept_cells.contains(&cell.index);
        if !has_answer && cell.usable().next().is_some() {
            remaining.push(cell);
        }
    }
    remaining
}
