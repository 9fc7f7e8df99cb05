//! From analysed runs to their report.
//!
//! The first screen always speaks of all the data. The detail below it has a budget, so that the
//! page of a huge run still opens, and says what it left out.

mod answers;
mod cells;
mod claims;
mod digest;
mod figures;
mod kernels;
mod layout;
mod matrices;
mod measured;
mod notices;
mod overview;
mod picture;
mod repeat;
mod tables;
mod usage;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde_json::json;

use super::document::{Answer, Document, Section, Table};
use super::names::{self, Names};
use super::phrases::{self, ends};
use super::{Options, best, history, profile, scaling, tuning, verdicts};
use crate::analysis::{
    At, Cell, Comparison, Dataset, History, Pair, Verdicts, grouped, is_run_axis,
};
use crate::findings::{self, Finding};
use crate::model::CompareSpec;

/// Of a table of limits or of a history.
const MOST_ROWS: usize = 200;
/// Of a table of scaling or of profiles, on a terminal.
const MOST_PRINTED: usize = 24;

/// What a report is about.
struct Subject<'a> {
    dataset: &'a Dataset<'a>,
    comparisons: &'a [Comparison<'a>],
    /// Whether its outcome is told.
    has_outcome: bool,
    /// Their cells are those of the dataset.
    findings: Vec<Finding>,
    names: Names<'a>,
    /// By comparison, cell and size; none for a point with several baselines.
    pairs: HashMap<(usize, usize, u64), Option<&'a Pair<'a>>>,
    /// The cells whose detail is wanted.
    wanted: Vec<Cell<'a>>,
    full: bool,
}

pub fn report(dataset: &Dataset, options: &Options) -> Document {
    let mut verdicts = Verdicts::as_planned(dataset, false);
    if let Some(asked) = &options.compare {
        verdicts.comparisons = comparisons(dataset, asked);
    }
    let subject = Subject::new(&verdicts, options);
    if let Some(diagnosis) = crate::analysis::health::Diagnosis::of_dataset(dataset) {
        let (facts, provenance) = (overview::facts(&subject), overview::provenance(&subject));
        return Document {
            facts,
            provenance,
            suites: overview::suites(dataset.runs)
                .into_iter()
                .map(overview::suite)
                .collect(),
            ..super::health::report(&diagnosis)
        };
    }
    let listed = cells::listed(&subject);
    let mut document = subject.first_screen(&listed.iter().map(|cell| cell.index).collect());
    document.answers = answers::of(&subject, false);
    picture::add(&subject, &mut document);
    if subject.has_outcome {
        document.outcome = verdicts::outcome(&verdicts.judgement).outcome;
    }
    if subject.wanted.len() < dataset.cells.len() {
        let (wanted, all) = (subject.wanted.len(), dataset.cells.len());
        document.omitted.push(format!(
            "The detail is of the {wanted} of {all} cells that --where selects."
        ));
    }
    add_limits(&subject, &verdicts, &mut document);
    add_history(&subject, &mut document);
    document.sections.extend(scaling_and_profile(&subject));
    tuning::add(dataset, &mut document);
    document
        .sections
        .extend(tuning::check(dataset).into_iter().chain(best::map(dataset)));
    let tables = document
        .sections
        .iter_mut()
        .flat_map(|section| &mut section.panels)
        .flat_map(|panel| &mut panel.tables);
    let lost = tables
        .map(|table| table.keep_gravest(subject.budget(MOST_ROWS)))
        .sum();
    document.leave_out(lost, "row");
    kernels::add(&subject, &mut document);
    matrices::add(&subject, &mut document);
    usage::add(&subject, &listed, &mut document);
    cells::add(&subject, &listed, &mut document);
    document.filters = subject.names.filters(&document);
    document.provenance = overview::provenance(&subject);
    document.suites = overview::suites(dataset.runs)
        .into_iter()
        .map(overview::suite)
        .collect();
    // The bundled templates do not use these, and they grow with the run.
    if options.templates.is_some() {
        add_numbers(&subject, options, &mut document);
    }
    document
}

/// The headline, tables of the main numbers, and the notices. The command tells the gate's outcome.
pub fn summary(dataset: &Dataset) -> Document {
    let verdicts = Verdicts::as_planned(dataset, false);
    let subject = Subject::new(&verdicts, &Options::default());
    let mut document = subject.first_screen(&HashSet::new());
    document.answers = answers::of(&subject, true);
    if !tuning::add(dataset, &mut document) {
        digest::add(&subject, &mut document);
    }
    for mut section in scaling_and_profile(&subject) {
        let tables = section
            .panels
            .iter_mut()
            .flat_map(|panel| &mut panel.tables);
        let lost = tables
            .filter(|table| table.rows.len() > MOST_PRINTED)
            .map(|table| table.keep_gravest(MOST_PRINTED));
        section.notes.extend(
            Some(lost.sum::<usize>())
                .filter(|lost| *lost > 0)
                .map(|lost| format!("the report has {lost} more")),
        );
        document.sections.push(section);
    }
    document
        .notices
        .retain(|notice| notice.kind != "uncompared");
    for effects in document
        .effects
        .chunk_by(|one, other| one.scope == other.scope)
        .filter(|all| all.len() > 1)
    {
        let clear = effects.iter().filter(|effect| effect.clear);
        let clear = clear
            .map(|effect| format!("{} ({})", effect.axis, effect.factor))
            .join(", ");
        if !clear.is_empty() {
            let (scope, text) = (
                effects[0].scope.clone(),
                format!("what matters most is {clear}."),
            );
            document.answers.push(Answer {
                scope,
                text,
                ..Answer::default()
            });
        }
    }
    document
}

fn scaling_and_profile(
    Subject {
        comparisons,
        names,
        wanted,
        ..
    }: &Subject,
) -> Vec<Section> {
    let scaling = comparisons
        .iter()
        .zip(1..)
        .filter_map(|(each, number)| scaling::section(number, each, names));
    scaling
        .chain(profile::section(wanted, comparisons, names))
        .collect()
}

/// `compare`'s sections, as the tables of one.
fn add_limits<'a>(subject: &Subject<'a>, verdicts: &Verdicts<'a>, document: &mut Document) {
    let keys = subject.dataset.naming_keys();
    let sections = verdicts
        .limits
        .iter()
        .map(|check| verdicts::limit(check, &keys, &subject.names));
    let tables = sections.filter_map(|mut limit| {
        Some(Table {
            title: limit.title,
            ..limit.panels[0].tables.pop()?
        })
    });
    let text = "A limit is broken when the whole interval lies outside it, and met when the whole interval lies inside.";
    if !verdicts.limits.is_empty() {
        document
            .sections
            .push(Section::new("limits", "Limits", text, tables.collect()));
    }
}

fn add_history(
    subject @ Subject {
        dataset,
        names,
        full,
        ..
    }: &Subject,
    document: &mut Document,
) {
    // Runs that share a label are repeats of a condition, not steps in time.
    let count = dataset.runs.len();
    if count < 3
        || !names
            .axes
            .iter()
            .any(|axis| is_run_axis(axis) && dataset.values_of(axis).len() == count)
    {
        return;
    }
    let runs = dataset
        .runs
        .iter()
        .sorted_by_key(|run| run.header.started.parse::<jiff::Timestamp>().ok());
    let datasets = runs.map(Dataset::of).collect_vec();
    let history = History::of(&datasets, History::MARGIN);
    if count >= History::FEWEST_RUNS {
        let mut pairs = subject
            .comparisons
            .iter()
            .flat_map(|comparison| &comparison.pairs);
        let fails_gate = pairs.any(|pair| subject.claim(pair) == claims::Claim::FailsGate);
        document.answers.insert(
            usize::from(fails_gate).min(document.answers.len()),
            history::answer(&history),
        );
    }
    let sections = history::history(&history, *full).sections;
    document.leave_out(
        history.trends.len() - sections[1].panels[0].figures.len(),
        "history plot",
    );
    document.sections.extend(sections);
}

/// The plain numbers, for users' templates that make their own tables.
fn add_numbers(subject: &Subject, options: &Options, document: &mut Document) {
    for At { cell, point } in subject.wanted.iter().flat_map(|cell| cell.located()) {
        for (info, of) in point
            .metrics
            .iter()
            .map(|metric| (metric.info, metric.summary))
        {
            document.points.push(json!({
                "keys": cell.keys, "size": point.size, "metric": info.name, "unit": info.unit, "status": point.status,
                "median": of.median, "mean": of.mean, "mean_abs_dev": of.mean_abs_dev, "launches": of.count,
                "ci_low": of.interval.map(|ends| ends.low), "ci_high": of.interval.map(|ends| ends.high),
            }));
        }
    }
    for comparison in subject.comparisons {
        for pair in comparison
            .pairs
            .iter()
            .filter(|pair| pair.new.cell.matches(&options.only))
        {
            let mut record = verdicts::pair_record(comparison, pair);
            record["keys"] = json!(pair.new.cell.keys);
            document.ratios.push(record);
        }
    }
}

/// One that the user asks for replaces the others, except for gates. The outcome stays the suite's.
fn comparisons<'a>(dataset: &'a Dataset<'a>, asked: &CompareSpec) -> Vec<Comparison<'a>> {
    let mut gates = dataset.compare_specs();
    gates.retain(|spec| spec.margin.is_some() || !spec.require.is_empty());
    let is_gate = gates.iter().any(|gate| {
        (&gate.axis, &gate.baseline, &gate.filter) == (&asked.axis, &asked.baseline, &asked.filter)
    });
    (!is_gate)
        .then_some(asked)
        .into_iter()
        .chain(&gates)
        .flat_map(|spec| dataset.compare(spec))
        .collect()
}

impl<'a> Subject<'a> {
    fn new(
        Verdicts {
            dataset,
            comparisons,
            judgement,
            ..
        }: &'a Verdicts<'a>,
        options: &Options,
    ) -> Subject<'a> {
        let mut pairs = HashMap::new();
        for (index, comparison) in comparisons.iter().enumerate() {
            for pair in &comparison.pairs {
                let key = (index, pair.new.cell.index, pair.new.point.size);
                pairs
                    .entry(key)
                    .and_modify(|known| *known = None)
                    .or_insert(Some(pair));
            }
        }
        let wanted = dataset
            .cells
            .iter()
            .filter(|cell| cell.matches(&options.only))
            .collect();
        let (findings, names) = (findings::of_dataset(dataset), Names::new(dataset));
        let has_outcome = judgement.is_worth_telling();
        Subject {
            dataset,
            comparisons,
            has_outcome,
            findings,
            names,
            pairs,
            wanted,
            full: options.full,
        }
    }

    /// `listed` are the cells that a notice can link to.
    fn first_screen(&self, listed: &HashSet<usize>) -> Document {
        let runs = self.dataset.runs;
        let names = runs
            .iter()
            .map(|run| &run.header.name)
            .filter(|name| !name.is_empty())
            .unique()
            .join(", ");
        Document {
            description: runs.iter().find_map(|run| run.header.description.clone()),
            facts: overview::facts(self),
            effects: overview::effects(self),
            notices: notices::of(self, listed),
            ..Document::new(if names.is_empty() { "Report" } else { &names }, Vec::new())
        }
    }

    /// How many of something the detail may hold.
    fn budget(&self, usual: usize) -> usize {
        if self.full { usize::MAX } else { usual }
    }

    /// The point against its baseline in the comparison with this index.
    fn pair(&self, comparison: usize, at: At) -> Option<&'a Pair<'a>> {
        *self
            .pairs
            .get(&(comparison, at.cell.index, at.point.size))?
    }
}
