//! The answer in sentences. The first is the headline: the largest effect that is sure, wherever it lies.

use std::collections::HashSet;

use itertools::Itertools;

use super::claims::Claim;
use super::names::at_size;
use super::phrases::{self, Slowdown};
use super::{Cell, Subject, grouped, measured, profile, scaling};
use crate::analysis::{Basis, Comparison, Pair, Verdict};
use crate::present::document::{Answer, Table, Tone, with_note};
use crate::present::plot::bounds;
use crate::text::{change, units};

/// About what a first screen holds.
const MOST: usize = 6;
const MOST_SWEEPS: usize = 4;

/// Where a table of the main numbers follows, `is_brief` leaves out the sentences that would repeat it.
pub fn of<'a>(subject: &Subject<'a>, is_brief: bool) -> Vec<Answer> {
    let comparisons = subject
        .comparisons
        .iter()
        .filter(|comparison| !comparison.pairs.is_empty())
        .collect_vec();
    let room = (MOST / comparisons.len().max(1)).max(2);
    let told = if is_brief { 1 } else { room };
    let (mut answers, mut claims) = (Vec::new(), Vec::new());
    for &comparison in &comparisons {
        match scaling::answer(comparison, &subject.names).filter(|_| comparison.margin.is_none()) {
            Some(answer) => answers.push(answer),
            None => claims.extend(
                Sentences {
                    subject,
                    comparison,
                }
                .answers(room)
                .into_iter()
                .take(told),
            ),
        }
    }
    claims.sort_by(|(one, _), (other, _)| subject.by_weight(other, one));
    let failing = claims
        .iter()
        .take_while(|(pair, _)| subject.claim(pair) == Claim::FailsGate)
        .count();
    let mut claims = claims.into_iter().map(|(_, answer)| answer);
    answers.splice(..0, claims.by_ref().take(failing));
    answers.extend(claims);

    let long = subject
        .dataset
        .cells
        .iter()
        .filter(|cell| cell.usable().count() > Table::SHORT)
        .collect_vec();
    let long = if long.len() <= MOST_SWEEPS {
        long
    } else {
        Vec::new()
    };
    let (swept, sweeps): (Vec<usize>, Vec<Answer>) = long
        .into_iter()
        .filter_map(|cell| Some((cell.index, measured::sweep(subject, cell)?)))
        .unzip();

    let sides = comparisons
        .iter()
        .flat_map(|each| &each.pairs)
        .flat_map(|pair| [pair.new, pair.baseline]);
    let compared: HashSet<_> = sides.map(|at| &at.cell.keys["kernel"]).collect();
    let is_untold = |cell: &Cell| {
        !compared.contains(&cell.keys["kernel"])
            && !swept.contains(&cell.index)
            && cell.usable().next().is_some()
    };
    let untold = subject.dataset.cells.iter().filter(is_untold).collect_vec();
    let by_kernel = untold.len() + answers.len() > MOST;
    let untold = grouped(untold, |cell| {
        (&cell.keys["kernel"], (!by_kernel).then_some(cell.index))
    });
    let medians = untold.iter().filter_map(|cells| match cells[..] {
        [cell] => measured::cell(subject, cell),
        _ => measured::kernel(subject, cells),
    });

    answers.extend(sweeps);
    answers.extend(medians.take(if is_brief {
        usize::from(answers.is_empty())
    } else {
        usize::MAX
    }));
    answers.extend(profile::answer(&subject.wanted, &subject.names).filter(|_| !is_brief));
    answers
}

/// The cells that a pair is of, without the compared axis.
pub fn scope<'a>(subject: &Subject<'a>, comparison: &Comparison, pair: &Pair<'a>) -> String {
    let names = &subject.names;
    match comparison.axis() {
        "kernel" => {
            let (new, baseline) = (pair.new.cell, pair.baseline.cell);
            let own = names
                .telling(baseline)
                .iter()
                .filter(|key| !new.keys.contains_key(*key));
            let parts = [
                names.cell_without(new, &["kernel"]),
                names.settings(baseline, own),
            ];
            parts.into_iter().filter(|part| !part.is_empty()).join(", ")
        }
        axis => names.cell_without(pair.new.cell, &subject.dataset.zipped_with(axis)),
    }
}

/// One whose words suit all the pairs: "slower" needs a time or a rate.
pub fn common_unit<'a>(mut pairs: impl Iterator<Item = &'a Pair<'a>>) -> &'static str {
    if pairs.all(|pair| change::is_speed(&pair.metric.unit)) {
        "s"
    } else {
        ""
    }
}

struct Sentences<'s, 'a> {
    subject: &'s Subject<'a>,
    comparison: &'a Comparison<'a>,
}

impl<'a> Sentences<'_, 'a> {
    /// One for each kernel and value that has something to claim, and one for all the rest. Each comes
    /// with the pair that it leads with.
    fn answers(&self, room: usize) -> Vec<(&'a Pair<'a>, Answer)> {
        let (subject, pairs) = (self.subject, &self.comparison.pairs);
        let mut groups = grouped(pairs, |pair| {
            (pair.new.cell.index, pair.baseline.cell.index)
        });
        if groups.len() > room {
            groups = grouped(pairs, |pair| {
                (pair.key("kernel"), pair.key(self.comparison.axis()))
            });
        }
        let led = groups
            .iter()
            .filter_map(|pairs| Some((subject.leading(pairs.iter().copied())?, pairs)));
        let led = led.sorted_by(|(one, _), (other, _)| subject.by_weight(other, one));
        let (claimed, rest): (Vec<_>, Vec<_>) =
            led.partition(|(lead, _)| subject.claim(lead) > Claim::Nothing);

        let mut answers = Vec::new();
        for &(lead, own) in claimed.iter().take(room) {
            // The first also says what goes the other way in other kernels, so that it can stand alone.
            let (is_first, axis) = (answers.is_empty(), self.comparison.axis());
            let alike = pairs.iter().filter(|pair| pair.key(axis) == lead.key(axis));
            let mut answer = self.effect(
                lead,
                &if is_first {
                    alike.collect()
                } else {
                    own.clone()
                },
            );
            if is_first && !lead.lacks_launches() && pairs.len() > 1 {
                answer.detail = self.tally();
            }
            answers.push((lead, answer));
        }
        if let Some(&(lead, _)) = rest.first().filter(|_| answers.len() < room) {
            let rest = rest.iter().flat_map(|(_, pairs)| *pairs).copied();
            let rest = rest.sorted_by_key(|pair| pair.new.cell.index).collect_vec();
            answers.push((lead, self.no_effect(lead, &rest)));
        }
        answers
    }

    fn sides(&self, pair: &Pair) -> [String; 2] {
        [pair.new, pair.baseline].map(|at| {
            self.subject
                .names
                .setting(at.cell, self.comparison.axis())
                .unwrap_or_default()
        })
    }

    fn with_metric(&self, scope: String) -> String {
        [scope]
            .iter()
            .chain(&self.comparison.metric)
            .filter(|part| !part.is_empty())
            .join(", ")
    }

    /// "tcp is 21x slower than shm at 8 B (95% interval 19x to 24x)".
    fn clause(&self, pair: &Pair<'a>, verb: &str) -> String {
        let ([new, baseline], size) = (self.sides(pair), at_size(pair.new));
        let Some(slowdown) = Slowdown::of(pair) else {
            let (metric, medians) = (&pair.metric.name, medians(pair));
            return format!(
                "the {metric} of {new} and {baseline}{size} is {medians}, which leaves no ratio"
            );
        };
        let (ours, theirs) = (
            units::plural(pair.new_summary.count, "launch"),
            pair.baseline_summary.count,
        );
        let evidence = match slowdown.ends() {
            Some(ends) => format!("95% interval {ends}"),
            None => format!("{ours} against {theirs}, no interval"),
        };
        let evidence = [evidence]
            .into_iter()
            .chain(phrases::failed(pair.failed_launches))
            .join("; ");
        let metric = if change::is_speed(slowdown.unit) {
            String::new()
        } else {
            format!(" in {}", pair.metric.name)
        };
        let basis = if pair.basis == Basis::Mean {
            " on average"
        } else {
            ""
        };
        format!(
            "{new} {verb} {}{metric}{basis} than {baseline}{size} ({evidence})",
            slowdown.text()
        )
    }

    /// `lead` is the weightiest of the pairs.
    fn effect(&self, lead: &'a Pair<'a>, pairs: &[&'a Pair<'a>]) -> Answer {
        let cells = |pair: &Pair| (pair.new.cell.index, pair.baseline.cell.index);
        let sweep = pairs
            .iter()
            .copied()
            .filter(|pair| cells(pair) == cells(lead))
            .collect_vec();
        let opposite = self.subject.opposite(lead, pairs);
        let (tone, text) = match self.subject.claim(lead) {
            Claim::Nothing | Claim::Observed => (
                Tone::Plain,
                format!(
                    "{}, with too few launches for a verdict.",
                    self.clause(lead, "was")
                ),
            ),
            Claim::Possible => (
                Tone::Plain,
                format!(
                    "{}, but noise alone gives as much now and then.",
                    self.clause(lead, "may be")
                ),
            ),
            Claim::Sure | Claim::FailsGate => {
                let but = opposite
                    .and_then(|pair| Some((pair, Slowdown::of(pair)?)))
                    .map(|(pair, slowdown)| {
                        let is_elsewhere = cells(pair) != cells(lead);
                        let place = is_elsewhere.then(|| {
                            format!(" for {}", scope(self.subject, self.comparison, pair))
                        });
                        let claim =
                            slowdown.text() + &place.unwrap_or_default() + &at_size(pair.new);
                        format!(
                            "; it is {}",
                            with_note(&claim, &slowdown.ends().unwrap_or_default())
                        )
                    });
                let is_mixed = but.is_some() && lead.margin.is_none();
                let text = self.clause(lead, "is")
                    + &extent(lead, &sweep)
                    + &but.unwrap_or_default()
                    + ".";
                (
                    if is_mixed {
                        Tone::Caution
                    } else {
                        phrases::tone(lead)
                    },
                    text,
                )
            }
        };
        Answer {
            tone,
            scope: self.with_metric(scope(self.subject, self.comparison, lead)),
            text,
            medians: format!("Medians{}: {}.", at_size(lead.new), medians(lead)),
            detail: String::new(),
            filter: self
                .subject
                .names
                .filter([lead.new.cell, lead.baseline.cell]),
        }
    }

    /// Of pairs that have no verdict, or are within the margin. `lead` comes nearest to having one.
    fn no_effect(&self, lead: &Pair<'a>, pairs: &[&'a Pair<'a>]) -> Answer {
        let (axis, names) = (self.comparison.axis(), &self.subject.names);
        let [mut new, baseline] = self.sides(lead);
        if !pairs.iter().map(|pair| pair.key(axis)).all_equal() {
            new = format!("another {}", names.key(axis));
        }
        let within = pairs.iter().filter(|pair| is_within(pair)).count();
        let (all, margin) = (
            units::plural(pairs.len(), "point"),
            units::percent(self.comparison.margin.unwrap_or(0.0)),
        );
        // The margin reaches down to 1 - m times the cost, which is more than m faster.
        let least = 1.0 - self.comparison.margin.unwrap_or(0.0);
        let seems_outside = |pair: &&Pair| {
            is_within(pair) && Slowdown::of(pair).is_some_and(|it| it.factor * (2.0 - least) < 1.0)
        };
        let margin = if least > 0.0 && pairs.iter().any(seems_outside) {
            let [low, high] =
                [least, 2.0 - least].map(|end| change::of(end, common_unit(pairs.iter().copied())));
            format!("the margin ({low} to {high})")
        } else {
            margin
        };
        let not_worse = pairs
            .iter()
            .filter(|pair| pair.verdict == Verdict::NotWorse)
            .count();
        let claim = match (pairs.len(), within, self.comparison.margin) {
            (count, _, Some(allowed)) if not_worse > 0 => {
                let worse = change::direction(2.0, common_unit(pairs.iter().copied()));
                let claim = format!(
                    "is at most {} {worse} than {baseline}",
                    units::percent(allowed)
                );
                match within + not_worse {
                    _ if count == 1 => claim + &at_size(lead.new),
                    decided if decided == count => format!("{claim} at {all}"),
                    decided => {
                        format!("{claim} at {decided} of {all}, and the others are undecided")
                    }
                }
            }
            (1, 1, _) => format!("is within {margin} of {baseline}{}", at_size(lead.new)),
            (1, _, None) => format!(
                "shows no clear difference from {baseline}{}",
                at_size(lead.new)
            ),
            (_, _, None) => format!("shows no clear difference from {baseline} at {all}"),
            (_, 0, _) => {
                format!(
                    "is neither shown to be within {margin} of {baseline} nor beyond it, at {all}"
                )
            }
            (count, _, _) if count == within => {
                format!("is within {margin} of {baseline} at {all}")
            }
            _ => {
                format!(
                    "is within {margin} of {baseline} at {within} of {all}, and the others are undecided"
                )
            }
        };
        let intervals = pairs.iter().filter_map(|pair| Slowdown::of(pair)?.interval);
        let reach = bounds(intervals.flat_map(|ends| [ends.low, ends.high])).map(|(low, high)| {
            let [low, high] =
                [low, high].map(|end| change::of(end, common_unit(pairs.iter().copied())));
            format!(
                "95% interval{} {low} to {high}",
                if pairs.len() == 1 { "" } else { "s reach from" }
            )
        });
        let is_suggested = pairs.len() > 1
            && lead.verdict == Verdict::Undecided
            && Slowdown::of(lead).is_some_and(|it| it.least() > 1.0);
        let widest = is_suggested.then(|| {
            let place = scope(self.subject, self.comparison, lead);
            format!(
                "{}: {}.",
                with_note("The widest gap, which may be chance", &place),
                self.clause(lead, "was")
            )
        });
        let mut scopes = pairs
            .iter()
            .map(|pair| scope(self.subject, self.comparison, pair));
        let scope = scopes.all_equal_value().unwrap_or_else(|_| {
            let kernels = pairs
                .iter()
                .filter_map(|pair| pair.key("kernel"))
                .filter(|_| axis != "kernel");
            units::some_of(kernels.unique().map(ToString::to_string))
        });
        Answer {
            scope: self.with_metric(scope),
            text: with_note(&format!("{new} {claim}"), &reach.unwrap_or_default()) + ".",
            detail: widest.unwrap_or_default(),
            filter: names.filter(
                pairs
                    .iter()
                    .flat_map(|pair| [pair.new.cell, pair.baseline.cell]),
            ),
            ..Answer::default()
        }
    }

    /// "Of all 31 points: 9 faster, 7 slower, 15 undecided."
    fn tally(&self) -> String {
        let Comparison {
            pairs,
            margin,
            title,
            ..
        } = self.comparison;
        let count = |tone| {
            pairs
                .iter()
                .filter(|pair| phrases::tone(pair) == tone)
                .count()
        };
        let (better, worse) = (count(Tone::Good), count(Tone::Bad));
        let within = pairs.iter().filter(|pair| is_within(pair)).count();
        let not_worse = self.comparison.count(Verdict::NotWorse);
        let beyond = margin
            .map(|margin| format!("over {} ", units::percent(margin)))
            .unwrap_or_default();
        let word = |slowdown| {
            format!(
                "{beyond}{}",
                change::direction(slowdown, common_unit(pairs.iter()))
            )
        };
        let counts = [
            (worse, word(2.0)),
            (better, word(0.5)),
            (within, "within the margin".to_owned()),
            (not_worse, format!("not {}", word(2.0))),
            (
                pairs.len() - worse - better - within - not_worse,
                "undecided".to_owned(),
            ),
        ];
        let counts = counts.iter().filter(|(count, _)| *count > 0);
        let counts = counts
            .map(|(count, what)| format!("{} {what}", units::count(*count as u64)))
            .join(", ");
        let whose = if self.subject.comparisons.len() > 1 {
            format!(" of {title}")
        } else {
            String::new()
        };
        format!(
            "Of all {}{whose}: {counts}.",
            units::plural(pairs.len(), "point")
        )
    }
}

pub fn is_within(pair: &Pair) -> bool {
    pair.margin.is_some() && pair.verdict == Verdict::WithinMargin
}

fn medians(pair: &Pair) -> String {
    [pair.new_summary, pair.baseline_summary]
        .map(|side| units::quantity(side.median, &pair.metric.unit))
        .join(" against ")
}

/// ", and slower from 8 B to 4 KiB": how far the lead's verdict reaches before the sweep turns the other way.
fn extent(lead: &Pair, sweep: &[&Pair]) -> String {
    let (tone, has_lead) = (phrases::tone(lead), |part: &&[&Pair]| {
        part.iter().any(|&pair| std::ptr::eq(pair, lead))
    });
    let stretch = sweep
        .split(|pair| ![tone, Tone::Plain].contains(&phrases::tone(pair)))
        .find(has_lead);
    let alike = stretch
        .unwrap_or_default()
        .iter()
        .enumerate()
        .filter(|(_, pair)| phrases::tone(pair) == tone);
    let alike = alike
        .map(|(place, pair)| (place, units::size(pair.new.point.size)))
        .collect_vec();
    let [(first, from), .., (last, to)] = &alike[..] else {
        return String::new();
    };
    let word = change::direction(if tone == Tone::Bad { 2.0 } else { 0.5 }, &lead.metric.unit);
    match last - first + 1 {
        all if all == alike.len() => format!(", and {word} from {from} to {to}"),
        all => format!(
            ", and {word} at {} of the {all} sizes from {from} to {to}",
            alike.len()
        ),
    }
}
