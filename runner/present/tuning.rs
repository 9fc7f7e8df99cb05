//! What a tuning came to. Every gain here is from its last check.

use itertools::Itertools;

use super::best::{candidate_name, contest_keys, gain_entry};
use super::document::{Answer, Document, Entry, Figure, Row, Section, Table, Tone};
use super::names;
use super::phrases::Slowdown;
use super::plot::{Block, GridRow, Square, Standing, grid};
use crate::analysis::{At, Closing, Dataset, Sides};
use crate::model::{Rule, Stage, Status, TUNING_FILE, Tuning, UNIFORM_CALLS_WARNING};
use crate::text::units::{self, plural};

/// Puts it in the place of the answers, which would be those of the search. False for any other run.
pub(super) fn add(dataset: &Dataset, document: &mut Document) -> bool {
    let [run] = dataset.runs else { return false };
    let Some(tuning) = run
        .header
        .tuning
        .as_ref()
        .filter(|_| run.header.cells.len() == dataset.cells.len())
    else {
        return false;
    };
    let (closing, keys) = (
        Closing::of(dataset, tuning),
        contest_keys(dataset, &tuning.axes),
    );
    let name = |cell: usize| {
        let cell = dataset.cells.get(cell);
        [
            cell.map(|cell| cell.describe(&keys)),
            cell.map(|cell| candidate_name(cell, &tuning.axes)),
        ]
        .map(Entry::from)
    };
    let rule_row = |rule: &Rule, last: Entry| {
        let [case, choice] = name(rule.candidate);
        Row::new([case, sizes(dataset, rule).into(), choice, last])
    };
    let rules = tuning.rules.iter().filter(|_| tuning.stage == Stage::Done);
    let gains = rules.map(|rule| {
        rule_row(
            rule,
            gain_entry(closing.gain(rule).map(|gain| gain.ratio), Tone::Good),
        )
    });
    let taken_out = tuning
        .taken_out
        .iter()
        .map(|(rule, reason)| rule_row(rule, reason.clone().into()));
    let reason_row = |(cell, why): (&usize, &String)| {
        Row::new(name(*cell).into_iter().chain([why.clone().into()]))
    };
    let left_out = tuning.left_out.iter().map(reason_row);
    let rejected = tuning.safety.rejected.iter().map(reason_row);
    let tables = vec![
        Table::new("Not safe", ["case", "choice", "why"], rejected.collect()).unfolded(),
        Table::new("Left out", ["case", "choice", "why"], left_out.collect()),
        Table::new(
            "Taken out",
            ["case", "sizes", "choice", "why"],
            taken_out.collect(),
        ),
        Table::new(
            "Rules",
            ["case", "sizes", "choice", "gain"],
            gains.collect(),
        )
        .unfolded(),
    ];
    let text =
        "A gain is that of the file over the default, in fresh launches, with its 95% interval.";
    let mut section = Section::new("tuning", "Tuning", text, tables);
    section.notes.extend(safety_notes(dataset, tuning, &keys));
    if tuning.outranks {
        let note = "This library offers no way to confine these rules, so the file also changes calls at ranks and \
                    sizes that were not measured.";
        section.notes.push(note.to_owned());
    }
    section.notes.extend(
        tuning
            .by_hand
            .iter()
            .map(|it| format!("The gains include {it}, which the file cannot set.")),
    );
    section.notes.extend(tuning.site_rules.iter().cloned());
    document.sections.insert(0, section);
    document.effects.clear();
    document.overview = overview(tuning, &closing, &keys);
    document.answers = vec![answer(dataset, tuning, &closing, &keys)];
    true
}

/// What the file assumes, where it goes beyond its rules' sizes, and what is wrong even without it.
fn safety_notes(dataset: &Dataset, tuning: &Tuning, keys: &[String]) -> Vec<String> {
    let mut notes = Vec::new();
    if tuning.stage == Stage::Done && !tuning.rules.is_empty() {
        if !tuning.safety.has_passed {
            let text = "This file has not been tested with legal calls, and may harm a correct program. Do not use \
                        it, and run mpitrial tune again.";
            notes.push(text.to_owned());
        } else if tuning.assume_uniform_calls {
            notes.push(UNIFORM_CALLS_WARNING.to_owned());
        }
        let baselines = tuning.rules.iter().map(|rule| rule.baseline).unique();
        for baseline in baselines.filter(|baseline| tuning.one_algorithm.contains(baseline)) {
            let case = dataset.cells[baseline].describe(keys);
            notes.push(format!(
                "The rule for {case} holds at all sizes. The table gives those at which it gains."
            ));
        }
    }
    if let Some((call, harm)) = tuning.safety.default_faults.first() {
        let calls = plural(tuning.safety.default_faults.len(), "legal call");
        notes.push(format!(
            "Even without tuning, this library got {calls} wrong, for which no rule is blamed. For example, {call} {harm}."
        ));
    }
    notes
}

/// None for a kernel that has no size.
fn sizes(dataset: &Dataset, rule: &Rule) -> Option<String> {
    let has_size = rule.to > 0 || names::has_sizes(dataset.cells.get(rule.baseline)?);
    has_size.then(|| {
        [rule.from, rule.to]
            .into_iter()
            .dedup()
            .map(units::size)
            .join(" to ")
    })
}

/// The last check as a picture. Only a size that a rule covers counts as decided.
fn overview(tuning: &Tuning, closing: &Closing, keys: &[String]) -> Option<Figure> {
    let row = |sides: &Sides| {
        let name = sides.default.describe(keys);
        let square = |(default, _): (At, At)| {
            let size = default.point.size;
            let slowdown = Slowdown::of_gain(sides.gain(|other| other == size)?.ratio)?;
            let is_ruled = tuning
                .rules
                .iter()
                .any(|rule| sides.has(rule) && rule.covers(size));
            Some(Square {
                size: names::size(default).map(|_| size),
                slowdown: slowdown.factor,
                interval: slowdown.interval,
                standing: if is_ruled && slowdown.least() > 1.0 {
                    Standing::Decided
                } else {
                    Standing::Undecided
                },
                tip: format!("{name}{}: {}", names::at_size(default), slowdown.in_full()),
            })
        };
        GridRow {
            squares: sides.points().filter_map(square).collect(),
            name,
            filter: String::new(),
        }
    };
    let block = Block {
        title: format!("{TUNING_FILE} against the default"),
        shared: String::new(),
        rows: closing.sides.iter().map(row).collect(),
    };
    let is_final = tuning.stage == Stage::Done && !tuning.rules.is_empty();
    is_final.then(|| Figure::new("The last check".to_owned(), "", grid(&[block], "s")))
}

/// Each size of the last check.
pub(super) fn check(dataset: &Dataset) -> Option<Section> {
    let tuning = dataset
        .runs
        .iter()
        .exactly_one()
        .ok()?
        .header
        .tuning
        .as_ref()?;
    let (closing, keys) = (
        Closing::of(dataset, tuning),
        contest_keys(dataset, &tuning.axes),
    );
    let median = |at: At| {
        at.point
            .lead()
            .map(|metric| units::quantity(metric.summary.median, &metric.info.unit))
    };
    let tables = closing.sides.iter().map(|sides| {
        let row = |(default, tuned): (At, At)| {
            let gain = sides
                .gain(|size| size == default.point.size)
                .map(|gain| gain.ratio);
            let size = names::size(default).into();
            Row::new([
                size,
                median(default).into(),
                median(tuned).into(),
                gain_entry(gain, Tone::Plain),
            ])
        };
        Table::new(
            &sides.default.describe(&keys),
            ["size", "default", "tuned", "gain"],
            sides.points().map(row).collect(),
        )
    });
    let is_final = tuning.stage == Stage::Done && !tuning.rules.is_empty();
    is_final.then(|| {
        Section::new(
            "check",
            "The file against the default",
            "",
            tables.collect(),
        )
    })
}

fn answer(dataset: &Dataset, tuning: &Tuning, closing: &Closing, keys: &[String]) -> Answer {
    let gains = tuning
        .rules
        .iter()
        .filter_map(|rule| Some((Slowdown::of_gain(closing.gain(rule)?.ratio)?, rule)));
    let contests = dataset.contests(&dataset.with_baselines(&tuning.axes));
    let is_judged = |contest: &&crate::analysis::Contest| {
        let is_sound =
            |index: usize| contest.candidates[index].planned().counted_status == Status::Ok;
        let has_rival = |baseline| {
            (0..contest.candidates.len()).any(|index| index != baseline && is_sound(index))
        };
        contest
            .baseline
            .is_some_and(|baseline| is_sound(baseline) && has_rival(baseline))
    };
    let (tone, text) = match gains.max_by(|a, b| a.0.least().total_cmp(&b.0.least())) {
        _ if tuning.stage != Stage::Done => (
            Tone::Caution,
            "The tuning is not complete, so it has no file yet.".into(),
        ),
        Some((gain, rule)) => {
            let (rules, case) = (
                plural(tuning.rules.len(), "rule"),
                dataset.cells[rule.baseline].describe(keys),
            );
            let place = sizes(dataset, rule)
                .map(|sizes| format!(" at {sizes}"))
                .unwrap_or_default();
            let gain = gain.in_full();
            (
                Tone::Good,
                format!("{TUNING_FILE} has {rules}. The best makes {case}{place} {gain}."),
            )
        }
        None if !contests.iter().any(|contest| is_judged(&contest)) => (
            Tone::Bad,
            format!("Nothing could be compared with the default, so {TUNING_FILE} sets nothing."),
        ),
        None if !tuning.safety.rejected.is_empty() => {
            let text = "Nothing was shown to be both safe and faster than the default";
            (
                Tone::Plain,
                format!("{text}, so {TUNING_FILE} sets nothing."),
            )
        }
        None if !tuning.taken_out.is_empty() => (
            Tone::Plain,
            format!("No rule held up against the default, so {TUNING_FILE} sets nothing."),
        ),
        None if tuning.left_out.is_empty() => (
            Tone::Plain,
            format!("The default is already best, so {TUNING_FILE} sets nothing."),
        ),
        None => {
            let text =
                "The default is already best, as far as can be shown for what a file can hold";
            (
                Tone::Plain,
                format!("{text}, so {TUNING_FILE} sets nothing."),
            )
        }
    };
    Answer {
        tone,
        text,
        ..Answer::default()
    }
}
