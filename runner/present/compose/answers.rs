//! The answer in sentences.
//!
//! A sweep is told by its smallest and its largest size, which were not picked for how they came
//! out. Where that would take too many sentences, points are counted instead.

use std::collections::HashSet;

use itertools::Itertools;

use super::names::at_size;
use super::phrases::{self, Phrase, Strength};
use super::{Cell, Subject, ends, grouped};
use crate::analysis::{At, Comparison, Metric, Pair, Verdict};
use crate::model::Better;
use crate::present::document::{Answer, Tone, with_note};
use crate::present::plot::bounds;
use crate::text::units;

/// About what a first screen holds.
const MOST: usize = 6;

pub fn of<'a>(subject: &Subject<'a>) -> Vec<Answer> {
    let comparisons = || subject.comparisons.iter().filter(|comparison| !comparison.pairs.is_empty());
    let room = (MOST / comparisons().count().max(1)).max(2);
    let mut answers: Vec<Answer> =
        comparisons().flat_map(|comparison| Sentences { subject, comparison }.answers(room)).collect();

    let sides =
        comparisons().flat_map(|comparison| &comparison.pairs).flat_map(|pair| [pair.new, pair.baseline]);
    let compared: HashSet<_> = sides.map(|at| &at.cell.keys["kernel"]).collect();
    let is_untold = |cell: &Cell| !compared.contains(&cell.keys["kernel"]) && cell.usable().next().is_some();
    let untold: Vec<Cell> = subject.dataset.cells.iter().filter(is_untold).collect();
    if untold.len() + answers.len() <= MOST {
        answers.extend(untold.into_iter().filter_map(|cell| measured(subject, cell)));
    } else {
        let kernels = grouped(untold, |cell| &cell.keys["kernel"]);
        answers.extend(kernels.iter().filter_map(|cells| match cells[..] {
            [cell] => measured(subject, cell),
            _ => ranged(subject, cells),
        }));
    }
    answers
}

struct Sentences<'s, 'a> {
    subject: &'s Subject<'a>,
    comparison: &'a Comparison<'a>,
}

impl<'a> Sentences<'_, 'a> {
    /// As finely grouped as there is room for.
    fn answers(&self, room: usize) -> Vec<Answer> {
        let (pairs, axis) = (&self.comparison.pairs, self.comparison.axis());
        let by_cell = grouped(pairs, |pair| (pair.new.cell.index, pair.baseline.cell.index));
        if by_cell.len() <= room {
            return by_cell.iter().map(|pairs| self.sweep(pairs)).collect();
        }
        let by_kernel = grouped(pairs, |pair| (pair.key("kernel"), pair.key(axis)));
        let by_value = grouped(pairs, |pair| pair.key(axis));
        let groups = [by_kernel, by_value].into_iter().find(|groups| groups.len() <= room);
        let groups = groups.unwrap_or_else(|| vec![pairs.iter().collect()]);
        groups.iter().map(|pairs| self.counted(pairs)).collect()
    }

    fn sides(&self, pair: &Pair) -> [String; 2] {
        [pair.new, pair.baseline]
            .map(|at| self.subject.names.setting(at.cell, self.comparison.axis()).unwrap_or_default())
    }

    fn scope(&self, pair: &Pair<'a>) -> String {
        let names = &self.subject.names;
        match self.comparison.axis() {
            "kernel" => {
                let (new, baseline) = (pair.new.cell, pair.baseline.cell);
                let own = names.telling(baseline).iter().filter(|key| !new.keys.contains_key(*key));
                let parts = [names.cell_without(new, &["kernel"]), names.settings(baseline, own)];
                parts.into_iter().filter(|part| !part.is_empty()).join(", ")
            }
            axis => names.cell_without(pair.new.cell, &self.subject.dataset.zipped_with(axis)),
        }
    }

    /// "tcp takes 21 times as long as shm at 8 B (95% interval 19-24)".
    fn clause(&self, pair: &Pair) -> String {
        let [new, baseline] = self.sides(pair);
        let Phrase { claim, link, interval } = phrases::phrase(pair);
        let (ours, theirs) = (units::plural(pair.new_summary.count, "launch"), pair.baseline_summary.count);
        let evidence = match (interval, pair.ratio) {
            (Some(interval), _) => format!("95% interval {interval}"),
            (None, None) => "zeros leave no ratio".to_owned(),
            (None, _) => format!("{ours} against {theirs}, no interval"),
        };
        let evidence = [evidence].into_iter().chain(phrases::failed(pair.failed_launches)).join("; ");
        format!("{new} {claim} {link} {baseline}{} ({evidence})", at_size(pair.new))
    }

    /// "takes 2.1 times as long at 4 MiB (2.0-2.3)".
    fn short_clause(&self, pair: &Pair) -> String {
        let Phrase { claim, interval, .. } = phrases::phrase(pair);
        with_note(&(claim + &at_size(pair.new)), &interval.unwrap_or_default())
    }

    fn sweep(&self, pairs: &[&Pair<'a>]) -> Answer {
        let told = ends(pairs);
        let mut text = self.clause(told[0]);
        if let Some(last) = told.get(1) {
            text += &format!(", and {}", self.short_clause(last));
        }
        let medians = |pair: &&Pair| {
            let [new, baseline] = [pair.new_summary, pair.baseline_summary]
                .map(|side| units::quantity(side.median, &pair.metric.unit));
            format!("{new} against {baseline}{}", at_size(pair.new))
        };
        let medians = format!("Medians: {}.", told.iter().map(medians).join("; "));
        let mut detail = Vec::new();
        if (pairs.len() > 2 || self.comparison.margin.is_some())
            && !pairs.iter().all(|pair| pair.lacks_launches())
        {
            detail.push(format!("It {}.", self.tally(pairs, "", "size")));
        }
        let is_untold = |wide: &&Pair| {
            told.iter().all(|pair| gap(wide) > 1.25 * gap(pair) || tone(&[pair]) != tone(&[wide]))
        };
        if let Some(widest) = widest(pairs).filter(is_untold) {
            detail.push(format!("At the widest gap it {}.", self.short_clause(widest)));
        }
        let (scope, detail) = (self.scope(pairs[0]), detail.join(" "));
        Answer { tone: tone(pairs), scope, text: text + ".", medians, detail }
    }

    fn counted(&self, pairs: &[&Pair<'a>]) -> Answer {
        let shared = |key| pairs.iter().all(|pair| pair.key(key) == pairs[0].key(key));
        let [mut new, baseline] = self.sides(pairs[0]);
        if !shared(self.comparison.axis()) {
            new = format!("another {}", self.subject.names.key(self.comparison.axis()));
        }
        let scope = match pairs[0].key("kernel") {
            Some(kernel) if shared("kernel") && self.comparison.axis() != "kernel" => kernel.to_string(),
            _ => String::new(),
        };
        let by_ratio = |pair: &&Pair| pair.ratio.map_or(0.0, |ratio| ratio.ln().abs());
        let shown = widest(pairs);
        let intro = if shown.is_some() { "The widest gap" } else { "The widest gap, which may be chance" };
        let example = shown.or(pairs.iter().copied().max_by(|a, b| by_ratio(a).total_cmp(&by_ratio(b))));
        let detail = example.map_or(String::new(), |pair| match self.scope(pair) {
            place if place.is_empty() || place == scope => format!("{intro}: {}.", self.clause(pair)),
            place => format!("{intro} ({place}): {}.", self.clause(pair)),
        });
        let seen = bounds(pairs.iter().filter_map(|pair| pair.worse()))
            .map(|(least, most)| [least, most].map(units::signed_percent));
        let text = match seen.filter(|_| pairs.iter().all(|pair| pair.lacks_launches())) {
            Some([least, most]) => format!(
                "{new} came out {least} to {most} worse than {baseline} over {}, with too few launches for a verdict.",
                units::plural(pairs.len(), "point")
            ),
            None => format!("{new} {}.", self.tally(pairs, &baseline, "point")),
        };
        let scope = [scope].iter().chain(&self.comparison.metric).filter(|part| !part.is_empty()).join(", ");
        Answer { tone: tone(pairs), scope, text, medians: String::new(), detail }
    }

    /// "is worse than shm at 20 of 23 sizes, and better at 1".
    fn tally(&self, pairs: &[&Pair], baseline: &str, noun: &str) -> String {
        let count = |tone| pairs.iter().filter(|pair| phrases::tone(pair) == tone).count();
        let within = pairs
            .iter()
            .filter(|pair| pair.margin.is_some() && pair.verdict == Verdict::WithinMargin)
            .count();
        let (worse, better) = (count(Tone::Bad), count(Tone::Good));
        let margin = units::percent(self.comparison.margin.unwrap_or(0.0));
        let beyond = if self.comparison.margin.is_some() { format!("over {margin} ") } else { String::new() };
        let kinds = [
            (worse, format!("{beyond}worse"), "than"),
            (better, format!("{beyond}better"), "than"),
            (within, format!("within {margin}"), "of"),
            (pairs.len() - worse - better - within, "not significantly different".to_owned(), "from"),
        ];
        let mut parts = Vec::new();
        for (count, what, link) in kinds.into_iter().filter(|(count, ..)| *count > 0) {
            let partner = if baseline.is_empty() { String::new() } else { format!(" {link} {baseline}") };
            let all = units::plural(pairs.len(), noun);
            parts.push(match parts.len() {
                0 if pairs.len() == 1 => format!("is {what}{partner}"),
                0 if count == 2 && pairs.len() == 2 => format!("is {what}{partner} at both {noun}s"),
                0 if count == pairs.len() => format!("is {what}{partner} at all {all}"),
                0 => format!("is {what}{partner} at {} of {all}", units::count(count as u64)),
                _ => format!("{what} at {}", units::count(count as u64)),
            });
        }
        match parts.split_last() {
            Some((last, rest)) if !rest.is_empty() => format!("{}, and {last}", rest.join(", ")),
            _ => parts.concat(),
        }
    }
}

/// Of the differences that are shown, the one that is surely greatest; for a gate, regressions first.
fn widest<'p, 'a>(pairs: &[&'p Pair<'a>]) -> Option<&'p Pair<'a>> {
    let shown = pairs.iter().copied().filter(|pair| phrases::strength(pair) == Strength::Shown);
    let fails = |pair: &Pair| pair.margin.is_some() && pair.verdict == Verdict::Regressed;
    shown.max_by(|one, other| fails(one).cmp(&fails(other)).then(gap(one).total_cmp(&gap(other))))
}

fn tone(pairs: &[&Pair]) -> Tone {
    let has = |tone| pairs.iter().any(|pair| phrases::tone(pair) == tone);
    match (has(Tone::Bad), has(Tone::Good)) {
        (true, true) if pairs[0].margin.is_none() => Tone::Caution,
        (true, _) => Tone::Bad,
        (false, true) => Tone::Good,
        (false, false) => Tone::Plain,
    }
}

/// The least factor between the sides that the interval allows.
fn gap(pair: &Pair) -> f64 {
    pair.interval.map_or(1.0, |interval| interval.low.max(1.0 / interval.high).max(1.0))
}

fn stated(at: At, metric: &Metric) -> String {
    let (summary, unit) = (&metric.summary, &metric.info.unit);
    let median = units::quantity(summary.median, unit);
    format!("{median}{} ({})", at_size(at), phrases::certainty(summary, unit))
}

/// A cell that nothing is compared with.
fn measured<'a>(subject: &Subject<'a>, cell: Cell<'a>) -> Option<Answer> {
    let points = ends(&cell.usable().collect::<Vec<_>>());
    let leads: Vec<(At, &Metric)> = points.iter().filter_map(|&at| Some((at, at.point.lead()?))).collect();
    let clause =
        |(index, &(at, metric)): (usize, &(At, &Metric))| match index > 0 && metric.info == leads[0].1.info {
            true => stated(at, metric),
            false => format!("the {} is {}", metric.info.name, stated(at, metric)),
        };
    let text = leads.iter().enumerate().map(clause).join(", and ");
    let last = *points.last()?;
    let lead = last.point.lead().map(|lead| lead.info);
    let others = last.point.metrics.iter().filter(|metric| Some(metric.info) != lead);
    let others = others.map(|metric| format!("{} {}", metric.info.name, stated(last, metric))).join("; ");
    let detail = if others.is_empty() { others } else { format!("Also {others}.") };
    Some(Answer { scope: subject.names.cell(cell), text: text + ".", detail, ..Answer::default() })
}

/// Many cells of one kernel that nothing is compared with.
fn ranged<'a>(subject: &Subject<'a>, cells: &[Cell<'a>]) -> Option<Answer> {
    let mut by_size = grouped(cells.iter().flat_map(|cell| cell.usable()), |at| at.point.size);
    by_size.sort_by_key(|points| points[0].point.size);
    let range = |points: &[At<'a>]| {
        let info = points[0].point.lead()?.info;
        let median = |at: &At<'a>| Some((at.point.metric(&info.name)?.summary.median, at.cell));
        let mut medians = points.iter().filter_map(median).collect_vec();
        medians.sort_by(|one, other| one.0.total_cmp(&other.0));
        if info.better == Better::Higher {
            medians.reverse();
        }
        let mut told = ends(&medians).into_iter().map(|(median, cell)| {
            let name = subject.names.cell_without(cell, &["kernel"]);
            format!("{} ({name})", units::quantity(median, &info.unit))
        });
        let verb = if medians.len() > 1 { "runs from" } else { "is" };
        Some(format!("median {}{} {verb} {}.", info.name, at_size(points[0]), told.join(" to ")))
    };
    let detail = by_size[1..].last().and_then(|points| range(points)).map(|text| format!("The {text}"));
    let (scope, text) = (cells[0].keys["kernel"].to_string(), format!("the {}", range(&by_size[0])?));
    Some(Answer { scope, text, detail: detail.unwrap_or_default(), ..Answer::default() })
}
