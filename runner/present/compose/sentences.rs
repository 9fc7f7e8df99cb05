//! Words the answers about one comparison. `answers` merges those of all comparisons.

use itertools::Itertools;

use super::Subject;
use super::claims::Claim;
use super::pairs::{cell_indices, common_unit, is_within_margin, scope};
use crate::analysis::{Basis, CellPoint, Comparison, Pair, Verdict, grouped};
use crate::base::text::{change, units};
use crate::model::Key;
use crate::present::document::{Answer, Tone, with_note};
use crate::present::names::at_size;
use crate::present::phrases::{self, Slowdown, better_word, join_parts, worse_word};
use crate::present::plot::bounds;

/// One comparison, with the report that gives its cells their names.
pub struct Sentences<'s, 'a> {
    pub subject: &'s Subject<'a>,
    pub comparison: &'a Comparison<'a>,
}

impl<'a> Sentences<'_, 'a> {
    /// At most `room` answers: one for each group of pairs that has something to claim, and one for
    /// all the other pairs. Each answer comes with the pair that it leads with.
    pub fn answers(&self, room: usize) -> Vec<(&'a Pair<'a>, Answer)> {
        let subject = self.subject;
        let pairs = &self.comparison.pairs;
        let axis = self.comparison.axis();

        let mut groups = grouped(pairs, |pair| cell_indices(pair));
        if groups.len() > room {
            groups = grouped(pairs, |pair| (pair.new.cell.keys.kernel(), pair.key(axis)));
        }
        let (with_claim, without_claim): (Vec<_>, Vec<_>) = subject
            .ranked_by_lead(&groups)
            .into_iter()
            .partition(|(lead, _)| subject.claim(lead) > Claim::Nothing);

        let mut answers = Vec::new();
        for &(lead, group) in with_claim.iter().take(room) {
            let answer = if answers.is_empty() {
                self.first_effect(lead)
            } else {
                self.effect(lead, group)
            };
            answers.push((lead, answer));
        }
        if answers.len() < room
            && let Some(&(lead, _)) = without_claim.first()
        {
            let mut rest = without_claim
                .iter()
                .flat_map(|(_, group)| *group)
                .copied()
                .collect_vec();
            rest.sort_by_key(|pair| pair.new.cell.index);
            answers.push((lead, self.no_effect(lead, &rest)));
        }
        answers
    }

    /// Names one side of a pair by its value of the compared axis.
    fn side_name(&self, side: CellPoint) -> String {
        self.subject
            .names
            .setting(side.cell, self.comparison.axis())
            .unwrap_or_default()
    }

    fn scope(&self, pair: &Pair<'a>) -> String {
        scope(self.subject, self.comparison, pair)
    }

    /// Appends the comparison's metric to a scope, if the comparison names one.
    fn with_metric(&self, scope: &str) -> String {
        join_parts(&[scope, self.comparison.metric.as_deref().unwrap_or_default()])
    }

    /// Such as "tcp is 21x slower than shm at 8 B (95% interval 19x to 24x)".
    fn clause(&self, pair: &Pair<'a>, verb: &str) -> String {
        let new = self.side_name(pair.new);
        let baseline = self.side_name(pair.baseline);
        let size = at_size(pair.new);
        let metric = &pair.metric.name;
        let Some(slowdown) = Slowdown::of(pair) else {
            let medians = medians(pair);
            return format!(
                "the {metric} of {new} and {baseline}{size} is {medians}, which leaves no ratio"
            );
        };

        let mut evidence = match slowdown.ends() {
            Some(ends) => format!("95% interval {ends}"),
            None => {
                let launches = units::plural(pair.new_summary.count, "launch");
                format!(
                    "{launches} against {}, no interval",
                    pair.baseline_summary.count
                )
            }
        };
        if let Some(failed) = phrases::failed(pair.failed_launches) {
            evidence += &format!("; {failed}");
        }

        let mut amount = slowdown.text();
        if !change::is_speed(slowdown.unit) {
            amount += &format!(" in {metric}");
        }
        if pair.basis == Basis::Mean {
            amount += " on average";
        }
        format!("{new} {verb} {amount} than {baseline}{size} ({evidence})")
    }

    /// The comparison's first answer. It also says what goes the other way in other kernels, so
    /// that it can stand alone.
    fn first_effect(&self, lead: &'a Pair<'a>) -> Answer {
        let pairs = &self.comparison.pairs;
        let axis = self.comparison.axis();
        let same_value = pairs
            .iter()
            .filter(|pair| pair.key(axis) == lead.key(axis))
            .collect_vec();
        let mut answer = self.effect(lead, &same_value);
        if !lead.lacks_launches() && pairs.len() > 1 {
            answer.detail = self.tally();
        }
        answer
    }

    /// The answer for pairs that have something to claim. `lead` is the one with the most weight.
    fn effect(&self, lead: &'a Pair<'a>, pairs: &[&'a Pair<'a>]) -> Answer {
        let (tone, text) = match self.subject.claim(lead) {
            Claim::Nothing | Claim::Observed => {
                let clause = self.clause(lead, "was");
                (
                    Tone::Plain,
                    format!("{clause}, with too few launches for a verdict."),
                )
            }
            Claim::Possible => {
                let clause = self.clause(lead, "may be");
                (
                    Tone::Plain,
                    format!("{clause}, but noise alone gives as much now and then."),
                )
            }
            Claim::Sure | Claim::FailsGate => self.sure_effect(lead, pairs),
        };
        Answer {
            tone,
            scope: self.with_metric(&self.scope(lead)),
            text,
            medians: format!("Medians{}: {}.", at_size(lead.new), medians(lead)),
            detail: String::new(),
            filter: self
                .subject
                .names
                .filter([lead.new.cell, lead.baseline.cell]),
        }
    }

    /// The tone and text for a sure effect: its size, how far it reaches, and what goes the other
    /// way.
    fn sure_effect(&self, lead: &'a Pair<'a>, pairs: &[&'a Pair<'a>]) -> (Tone, String) {
        let sweep = pairs
            .iter()
            .copied()
            .filter(|pair| cell_indices(pair) == cell_indices(lead))
            .collect_vec();
        let mut tone = phrases::tone(lead);
        let mut text = self.clause(lead, "is") + &extent(lead, &sweep);

        if let Some(opposite) = self.subject.opposite(lead, pairs)
            && let Some(slowdown) = Slowdown::of(opposite)
        {
            let mut claim = slowdown.text();
            if cell_indices(opposite) != cell_indices(lead) {
                claim += &format!(" for {}", self.scope(opposite));
            }
            claim += &at_size(opposite.new);
            let interval = slowdown.ends().unwrap_or_default();
            text += &format!("; it is {}", with_note(&claim, &interval));
            if lead.margin.is_none() {
                tone = Tone::Caution;
            }
        }
        (tone, text + ".")
    }

    /// The answer for pairs that have no verdict, or are within the margin. `lead` is the one that
    /// comes nearest to having a verdict.
    fn no_effect(&self, lead: &Pair<'a>, pairs: &[&'a Pair<'a>]) -> Answer {
        let names = &self.subject.names;
        let axis = self.comparison.axis();
        let new = if pairs.iter().map(|pair| pair.key(axis)).all_equal() {
            self.side_name(lead.new)
        } else {
            format!("another {}", names.key(axis))
        };
        let claim = format!("{new} {}", self.no_effect_claim(lead, pairs));
        let cells = pairs
            .iter()
            .flat_map(|pair| [pair.new.cell, pair.baseline.cell]);
        Answer {
            scope: self.with_metric(&self.common_scope(pairs)),
            text: with_note(&claim, &interval_reach(pairs)) + ".",
            detail: self.widest_gap(lead, pairs),
            filter: names.filter(cells),
            ..Answer::default()
        }
    }

    /// What follows the new side's name, such as "is within 5% of shm at 12 points".
    fn no_effect_claim(&self, lead: &Pair<'a>, pairs: &[&'a Pair<'a>]) -> String {
        let baseline = self.side_name(lead.baseline);
        let size = at_size(lead.new);
        let count = pairs.len();
        let all = units::plural(count, "point");
        let within = pairs.iter().filter(|pair| is_within_margin(pair)).count();
        let not_worse = pairs
            .iter()
            .filter(|pair| pair.verdict == Verdict::NotWorse)
            .count();

        if not_worse > 0
            && let Some(allowed) = self.comparison.margin
        {
            let worse = worse_word(common_unit(pairs.iter().copied()));
            let claim = format!(
                "is at most {} {worse} than {baseline}",
                units::percent(allowed)
            );
            let decided = within + not_worse;
            return if count == 1 {
                claim + &size
            } else if decided == count {
                format!("{claim} at {all}")
            } else {
                format!("{claim} at {decided} of {all}, and the others are undecided")
            };
        }

        let margin = self.margin_text(pairs);
        match (count, within, self.comparison.margin) {
            (1, 1, _) => format!("is within {margin} of {baseline}{size}"),
            (1, _, None) => format!("shows no clear difference from {baseline}{size}"),
            (_, _, None) => format!("shows no clear difference from {baseline} at {all}"),
            (_, 0, _) => format!(
                "is neither shown to be within {margin} of {baseline} nor beyond it, at {all}"
            ),
            _ if count == within => format!("is within {margin} of {baseline} at {all}"),
            _ => format!(
                "is within {margin} of {baseline} at {within} of {all}, and the others are undecided"
            ),
        }
    }

    /// The margin as a percentage, or by its two ends if a pair would seem to lie outside it.
    ///
    /// A margin m reaches down to 1 - m times the cost, which is more than m faster.
    fn margin_text(&self, pairs: &[&'a Pair<'a>]) -> String {
        let margin = self.comparison.margin.unwrap_or(0.0);
        let low = 1.0 - margin;
        let high = 2.0 - low;
        let seems_outside = pairs
            .iter()
            .filter(|pair| is_within_margin(pair))
            .filter_map(|pair| Slowdown::of(pair))
            .any(|slowdown| slowdown.factor * high < 1.0);
        if low > 0.0 && seems_outside {
            let unit = common_unit(pairs.iter().copied());
            format!(
                "the margin ({} to {})",
                change::of(low, unit),
                change::of(high, unit)
            )
        } else {
            units::percent(margin)
        }
    }

    /// A sentence on the leading pair, if that is undecided although its interval excludes 1.
    fn widest_gap(&self, lead: &Pair<'a>, pairs: &[&'a Pair<'a>]) -> String {
        let is_suggested = pairs.len() > 1
            && lead.verdict == Verdict::Undecided
            && Slowdown::of(lead).is_some_and(|slowdown| slowdown.least() > 1.0);
        if !is_suggested {
            return String::new();
        }
        let opening = with_note("The widest gap, which may be chance", &self.scope(lead));
        format!("{opening}: {}.", self.clause(lead, "was"))
    }

    /// The scope that all the pairs share, or else their kernels.
    fn common_scope(&self, pairs: &[&'a Pair<'a>]) -> String {
        if let Ok(scope) = pairs.iter().map(|pair| self.scope(pair)).all_equal_value() {
            return scope;
        }
        let kernels = if Key::of(self.comparison.axis()) == Key::Kernel {
            Vec::new()
        } else {
            pairs
                .iter()
                .map(|pair| pair.new.cell.keys.kernel())
                .unique()
                .collect()
        };
        units::abbreviated_list(kernels.into_iter().map(ToString::to_string))
    }

    /// Such as "Of all 31 points: 9 faster, 7 slower, 15 undecided."
    fn tally(&self) -> String {
        let pairs = &self.comparison.pairs;
        let tones = pairs.iter().map(phrases::tone).collect_vec();
        let better = tones.iter().filter(|tone| **tone == Tone::Good).count();
        let worse = tones.iter().filter(|tone| **tone == Tone::Bad).count();
        let within = pairs.iter().filter(|pair| is_within_margin(pair)).count();
        let not_worse = self.comparison.count(Verdict::NotWorse);
        let undecided = pairs.len() - worse - better - within - not_worse;

        let unit = common_unit(pairs.iter());
        let beyond = match self.comparison.margin {
            Some(margin) => format!("over {} ", units::percent(margin)),
            None => String::new(),
        };
        let counts = [
            (worse, format!("{beyond}{}", worse_word(unit))),
            (better, format!("{beyond}{}", better_word(unit))),
            (within, "within the margin".to_owned()),
            (not_worse, format!("not {beyond}{}", worse_word(unit))),
            (undecided, "undecided".to_owned()),
        ];
        let counts = counts
            .iter()
            .filter(|(count, _)| *count > 0)
            .map(|(count, what)| format!("{} {what}", units::count(*count as u64)))
            .join(", ");

        let mut points = units::plural(pairs.len(), "point");
        if self.subject.comparisons.len() > 1 {
            points += &format!(" of {}", self.comparison.title);
        }
        format!("Of all {points}: {counts}.")
    }
}

/// The new side's median against the baseline's median.
fn medians(pair: &Pair) -> String {
    let new = units::quantity(pair.new_summary.median, &pair.metric.unit);
    let baseline = units::quantity(pair.baseline_summary.median, &pair.metric.unit);
    format!("{new} against {baseline}")
}

/// Says how far the intervals of all the pairs reach. The text is empty if no pair has one.
fn interval_reach<'a>(pairs: &[&'a Pair<'a>]) -> String {
    let intervals = pairs.iter().filter_map(|pair| Slowdown::of(pair)?.interval);
    let Some((low, high)) = bounds(intervals.flat_map(|ends| [ends.low, ends.high])) else {
        return String::new();
    };
    let unit = common_unit(pairs.iter().copied());
    let low = change::of(low, unit);
    let high = change::of(high, unit);
    if pairs.len() == 1 {
        format!("95% interval {low} to {high}")
    } else {
        format!("95% intervals reach from {low} to {high}")
    }
}

/// Says how far the lead's verdict reaches before the sweep turns the other way, such as
/// ", and slower from 8 B to 4 KiB". The text is empty if no other size shares the verdict.
fn extent(lead: &Pair, sweep: &[&Pair]) -> String {
    let tone = phrases::tone(lead);
    let stretch = sweep
        .split(|pair| ![tone, Tone::Plain].contains(&phrases::tone(pair)))
        .find(|stretch| stretch.iter().any(|&pair| std::ptr::eq(pair, lead)))
        .unwrap_or_default();
    let agreeing = stretch
        .iter()
        .positions(|pair| phrases::tone(pair) == tone)
        .collect_vec();
    let [first, .., last] = agreeing[..] else {
        return String::new();
    };

    let from = units::size(stretch[first].new.point.size);
    let to = units::size(stretch[last].new.point.size);
    let word = if tone == Tone::Bad {
        worse_word(&lead.metric.unit)
    } else {
        better_word(&lead.metric.unit)
    };
    let all = last - first + 1;
    if all == agreeing.len() {
        format!(", and {word} from {from} to {to}")
    } else {
        format!(
            ", and {word} at {} of the {all} sizes from {from} to {to}",
            agreeing.len()
        )
    }
}
