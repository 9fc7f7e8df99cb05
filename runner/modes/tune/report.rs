//! What a report says of a run of `tune`: its rules, what was left out, and what the file gains.
//!
//! Every gain here is from the tuning's final check, which launches the file afresh against the
//! default.

use itertools::Itertools;

use crate::analysis::{Candidates, CellPoint, Dataset};
use crate::base::text::units::{self, plural};
use crate::model::Status;
use crate::modes::tune::final_check::{FinalCheck, Sides};
use crate::modes::tune::{Rule, Stage, TUNING_FILE, Tuning, UNIFORM_CALLS_WARNING};
use crate::present::document::{Answer, Document, Entry, Figure, Row, Section, Table, Tone};
use crate::present::names;
use crate::present::phrases::{self, Slowdown};
use crate::present::plot::{GridBlock, GridRow, Square, SquareStanding, grid};
use crate::present::{candidate_name, case_keys, gain_entry};

/// Adds the tuning's section, and replaces the answers, effects and picture, which would be those
/// of the search. For a run that is no tuning, it does nothing and returns false.
pub(super) fn add(dataset: &Dataset, document: &mut Document) -> bool {
    let [run] = dataset.runs else { return false };
    let Some(tuning) = Tuning::of(run) else {
        return false;
    };
    // The tuning refers to cells by their index in the run, so the dataset must have them all.
    if run.header.cells.len() != dataset.cells.len() {
        return false;
    }
    let tuned = TunedRun::new(dataset, &tuning);
    document.sections.insert(0, tuned.section());
    document.effects.clear();
    document.overview = tuned.overview();
    document.answers = vec![tuned.answer()];
    true
}

/// The section with each size of the final check, if the run is a tuning that has finished with
/// rules.
pub(super) fn check(dataset: &Dataset) -> Option<Section> {
    let [run] = dataset.runs else { return None };
    let tuning = Tuning::of(run)?;
    let tuned = TunedRun::new(dataset, &tuning);
    if !tuned.has_final_rules() {
        return None;
    }
    let tables = tuned
        .final_check
        .sides
        .iter()
        .map(|sides| tuned.check_table(sides))
        .collect();
    Some(Section::new(
        "check",
        "The file against the default",
        "",
        tables,
    ))
}

/// A run of `tune`, with the analysis of its final check.
struct TunedRun<'a> {
    dataset: &'a Dataset<'a>,
    tuning: &'a Tuning,
    final_check: FinalCheck<'a>,
    /// The keys that name a case, which is what one rule is for.
    keys: Vec<String>,
}

impl<'a> TunedRun<'a> {
    fn new(dataset: &'a Dataset<'a>, tuning: &'a Tuning) -> TunedRun<'a> {
        TunedRun {
            dataset,
            tuning,
            final_check: FinalCheck::of(dataset, tuning),
            keys: case_keys(dataset, &tuning.axes),
        }
    }

    fn has_final_rules(&self) -> bool {
        self.tuning.stage == Stage::Done && !self.tuning.rules.is_empty()
    }

    fn section(&self) -> Section {
        let tuning = self.tuning;
        let rejected = tuning
            .safety
            .rejected
            .iter()
            .map(|(&cell, why)| self.reason_row(cell, why))
            .collect();
        let left_out = tuning
            .left_out
            .iter()
            .map(|(&cell, why)| self.reason_row(cell, why))
            .collect();
        let taken_out = tuning
            .taken_out
            .iter()
            .map(|(rule, why)| self.rule_row(rule, why.clone().into()))
            .collect();
        let mut rules = Vec::new();
        if tuning.stage == Stage::Done {
            for rule in &tuning.rules {
                let gain = self.final_check.gain(rule).map(|gain| gain.ratio);
                rules.push(self.rule_row(rule, gain_entry(gain, Tone::Good)));
            }
        }
        let tables = vec![
            Table::new("Not safe", ["case", "choice", "why"], rejected).unfolded(),
            Table::new("Left out", ["case", "choice", "why"], left_out),
            Table::new("Taken out", ["case", "sizes", "choice", "why"], taken_out),
            Table::new("Rules", ["case", "sizes", "choice", "gain"], rules).unfolded(),
        ];
        let text = "A gain is that of the file over the default, in fresh launches, with its 95% interval.";
        Section {
            notes: self.notes(),
            ..Section::new("tuning", "Tuning", text, tables)
        }
    }

    /// The entries that name the case and the choice of the cell with this index.
    fn case_and_choice(&self, cell: usize) -> (Entry, Entry) {
        let Some(cell) = self.dataset.cells.get(cell) else {
            return (Entry::missing(), Entry::missing());
        };
        (
            cell.describe(&self.keys).into(),
            candidate_name(cell, &self.tuning.axes).into(),
        )
    }

    fn reason_row(&self, cell: usize, why: &str) -> Row {
        let (case, choice) = self.case_and_choice(cell);
        Row::new([case, choice, why.to_owned().into()])
    }

    fn rule_row(&self, rule: &Rule, last: Entry) -> Row {
        let (case, choice) = self.case_and_choice(rule.candidate);
        Row::new([case, self.sizes(rule).into(), choice, last])
    }

    /// The sizes that a rule covers, or `None` for a kernel that has no size.
    fn sizes(&self, rule: &Rule) -> Option<String> {
        let has_size = rule.to > 0 || names::has_sizes(self.dataset.cells.get(rule.baseline)?);
        if !has_size {
            None
        } else if rule.from == rule.to {
            Some(units::size(rule.from))
        } else {
            Some(format!(
                "{} to {}",
                units::size(rule.from),
                units::size(rule.to)
            ))
        }
    }

    /// What the file assumes, where it goes beyond its rules' sizes, and what is wrong even without
    /// it.
    fn notes(&self) -> Vec<String> {
        let tuning = self.tuning;
        let mut notes = Vec::new();
        if self.has_final_rules() {
            if !tuning.safety.has_passed {
                let text = "This file has not been tested with legal calls, and may harm a correct program. Do not use \
                            it, and run mpitrial tune again.";
                notes.push(text.to_owned());
            } else if tuning.assume_uniform_calls {
                notes.push(UNIFORM_CALLS_WARNING.to_owned());
            }
            for baseline in tuning.rules.iter().map(|rule| rule.baseline).unique() {
                if tuning.one_algorithm.contains(&baseline) {
                    let case = self.dataset.cells[baseline].describe(&self.keys);
                    notes.push(format!("The rule for {case} holds at all sizes. The table gives those at which it gains."));
                }
            }
        }
        if let Some((call, harm)) = tuning.safety.default_faults.first() {
            let calls = plural(tuning.safety.default_faults.len(), "legal call");
            notes.push(format!(
                "Even without tuning, this library got {calls} wrong, for which no rule is blamed. For example, {call} {harm}."
            ));
        }
        if tuning.outranks {
            let text = "This library offers no way to confine these rules, so the file also changes calls at ranks and \
                        sizes that were not measured.";
            notes.push(text.to_owned());
        }
        for setting in &tuning.by_hand {
            notes.push(format!(
                "The gains include {setting}, which the file cannot set."
            ));
        }
        notes.extend(tuning.site_rules.iter().cloned());
        notes
    }

    /// The final check as a picture, with a row for each case.
    fn overview(&self) -> Option<Figure> {
        if !self.has_final_rules() {
            return None;
        }
        let mut rows = Vec::new();
        for sides in &self.final_check.sides {
            let name = sides.default.describe(&self.keys);
            let squares = sides
                .points()
                .filter_map(|(default, _)| self.square(&name, sides, default))
                .collect();
            rows.push(GridRow {
                name,
                filter: String::new(),
                squares,
            });
        }
        let block = GridBlock {
            title: format!("{TUNING_FILE} against the default"),
            shared: String::new(),
            rows,
        };
        Some(Figure::new(
            "The last check".to_owned(),
            "",
            grid(&[block], "s"),
        ))
    }

    /// The square of one size of one case. Only a size that a rule covers counts as decided.
    fn square(&self, case: &str, sides: &Sides, default: CellPoint) -> Option<Square> {
        let size = default.point.size;
        let gain = sides.gain(|other| other == size)?;
        let slowdown = Slowdown::of_gain(gain.ratio)?;
        let is_covered = self
            .tuning
            .rules
            .iter()
            .any(|rule| sides.has(rule) && rule.covers(size));
        let standing = if is_covered && slowdown.least() > 1.0 {
            SquareStanding::Decided
        } else {
            SquareStanding::Undecided
        };
        Some(Square {
            size: names::size_in_bytes(default),
            slowdown: slowdown.factor,
            interval: slowdown.interval,
            standing,
            tip: format!("{case}{}: {}", names::at_size(default), slowdown.in_full()),
        })
    }

    /// A table of one case's medians with and without the file, with a row for each size.
    fn check_table(&self, sides: &Sides) -> Table {
        let mut rows = Vec::new();
        for (default, tuned) in sides.points() {
            let gain = sides.gain(|size| size == default.point.size);
            rows.push(Row::new([
                names::size(default).into(),
                default.point.main_metric().map(phrases::median).into(),
                tuned.point.main_metric().map(phrases::median).into(),
                gain_entry(gain.map(|gain| gain.ratio), Tone::Plain),
            ]));
        }
        let case = sides.default.describe(&self.keys);
        Table::new(&case, ["size", "default", "tuned", "gain"], rows)
    }

    /// The headline: the best rule's gain, or why the file has no rule.
    fn answer(&self) -> Answer {
        let (tone, text) = if self.tuning.stage != Stage::Done {
            let text = "The tuning is not complete, so it has no file yet.";
            (Tone::Caution, text.to_owned())
        } else if let Some(text) = self.best_rule() {
            (Tone::Good, text)
        } else {
            let (tone, why) = self.why_no_rules();
            (tone, format!("{why}, so {TUNING_FILE} sets nothing."))
        };
        Answer {
            tone,
            text,
            ..Answer::default()
        }
    }

    /// Counts the rules, and describes the one whose gain is surely the greatest.
    fn best_rule(&self) -> Option<String> {
        let mut gains = Vec::new();
        for rule in &self.tuning.rules {
            if let Some(gain) = self.final_check.gain(rule)
                && let Some(slowdown) = Slowdown::of_gain(gain.ratio)
            {
                gains.push((slowdown, rule));
            }
        }
        let (gain, rule) = gains
            .into_iter()
            .max_by(|(one, _), (other, _)| one.least().total_cmp(&other.least()))?;

        let rules = plural(self.tuning.rules.len(), "rule");
        let mut case = self.dataset.cells[rule.baseline].describe(&self.keys);
        if let Some(sizes) = self.sizes(rule) {
            case += &format!(" at {sizes}");
        }
        let gain = gain.in_full();
        Some(format!(
            "{TUNING_FILE} has {rules}. The best makes {case} {gain}."
        ))
    }

    fn why_no_rules(&self) -> (Tone, &'static str) {
        let tuning = self.tuning;
        let baselines = self.dataset.with_baselines(&tuning.axes);
        if !self
            .dataset
            .candidate_sets(&baselines)
            .iter()
            .any(could_be_judged)
        {
            return (Tone::Bad, "Nothing could be compared with the default");
        }
        let why = if !tuning.safety.rejected.is_empty() {
            "Nothing was shown to be both safe and faster than the default"
        } else if !tuning.taken_out.is_empty() {
            "No rule held up against the default"
        } else if tuning.left_out.is_empty() {
            "The default is already best"
        } else {
            "The default is already best, as far as can be shown for what a file can hold"
        };
        (Tone::Plain, why)
    }
}

/// Whether the default and at least one other candidate gave numbers that count.
fn could_be_judged(candidates: &Candidates) -> bool {
    let Some(baseline) = candidates.baseline else {
        return false;
    };
    let is_ok = |index: usize| candidates.all[index].planned_cell().counted_status == Status::Ok;
    is_ok(baseline) && (0..candidates.all.len()).any(|index| index != baseline && is_ok(index))
}
