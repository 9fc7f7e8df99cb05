//! Turns analysed runs into the document of their report, or of the summary on a terminal.
//!
//! The first screen always speaks of all the data. The detail below it has a budget, so that the
//! page of a huge run still opens, and says what it left out. Each submodule adds one part.

mod answers;
mod cells;
mod claims;
mod digest;
mod entries;
mod figures;
mod group;
mod kernels;
mod launch;
mod layout;
mod matrices;
mod measured;
mod notices;
mod overview;
mod pairs;
mod picture;
mod repeat;
mod sentences;
mod side_by_side;
mod tables;
mod usage;

use std::collections::{HashMap, HashSet};

use itertools::Itertools;
use serde_json::json;

use super::document::{Answer, Document, EffectBar, Section};
use super::names::Names;
use super::{ReportOptions, best, history, known_failures, profile, scaling, verdicts};
use crate::analysis::findings::{self, Finding};
use crate::analysis::{
    Cell, CellPoint, Comparison, Dataset, GateResults, History, Pair, grouped, is_run_axis,
};
use crate::model::CompareSpec;

/// The most rows in a report's table of limits, history, scaling or profiles, or in a mode's own table.
const MAX_ROWS: usize = 200;
/// The most rows in a table of scaling or of profiles, on a terminal.
const MAX_TERMINAL_ROWS: usize = 24;
/// Fewer runs than this get no history.
const MIN_HISTORY_RUNS: usize = 3;

/// What a report is about.
struct Subject<'a> {
    dataset: &'a Dataset<'a>,
    comparisons: &'a [Comparison<'a>],
    /// Whether the report states an outcome, as it does for a gate or a failed cell.
    has_outcome: bool,
    /// The findings refer to cells by their index in `dataset`.
    findings: Vec<Finding>,
    names: Names<'a>,
    /// The pair in which a point is the new side. A point with several baselines has `None`.
    pairs: HashMap<PairKey, Option<&'a Pair<'a>>>,
    /// The cells whose detail is wanted.
    wanted: Vec<Cell<'a>>,
    /// Whether the budget of the detail is lifted.
    full: bool,
}

/// Identifies a point within one comparison.
#[derive(PartialEq, Eq, Hash)]
struct PairKey {
    comparison: usize,
    cell: usize,
    size: u64,
}

impl PairKey {
    fn new(comparison: usize, at: CellPoint) -> PairKey {
        PairKey {
            comparison,
            cell: at.cell.index,
            size: at.point.size,
        }
    }
}

/// Adds the facts and the provenance that every report has to a document that a mode has composed.
pub fn add_provenance(verdicts: &GateResults, document: &mut Document) {
    let subject = Subject::new(verdicts, &ReportOptions::default());
    document.facts = overview::facts(&subject);
    document.provenance = overview::provenance(&subject);
    document.suites = overview::suite_facts(verdicts.dataset.runs);
    document.other_files = overview::other_file_facts(verdicts.dataset.runs);
}

/// The whole report of a judged dataset. `amend` lets a mode change the first screen, and add sections
/// before the detail.
pub fn report(
    mut verdicts: GateResults,
    options: &ReportOptions,
    amend: impl FnOnce(&mut Document),
) -> Document {
    let dataset = verdicts.dataset;
    if let Some(asked) = &options.compare {
        verdicts.comparisons = asked_comparisons(dataset, asked);
    }
    let subject = Subject::new(&verdicts, options);

    let listed = cells::cells_to_list(&subject);
    let listed_indices = listed.iter().map(|cell| cell.index).collect();
    let mut document = subject.first_screen(&listed_indices);
    document.answers = answers::of(&subject, false);
    picture::add(&subject, &mut document);
    if subject.has_outcome {
        document.outcome = verdicts::outcome(&verdicts.judgement).outcome;
    }
    let wanted = subject.wanted.len();
    let all = dataset.cells.len();
    if wanted < all {
        document.omitted.push(format!(
            "The detail is of the {wanted} of {all} cells that --where selects."
        ));
    }

    add_limits(&subject, &verdicts, &mut document);
    document.sections.extend(known_failures::section(dataset));
    add_history(&subject, &mut document);
    document.sections.extend(scaling_and_profile(&subject));
    amend(&mut document);
    document.sections.extend(best::map(dataset));
    shorten_tables(&mut document, subject.budget(MAX_ROWS));

    kernels::add(&subject, &mut document);
    matrices::add(&subject, &mut document);
    usage::add(&subject, &listed, &mut document);
    cells::add(&subject, &listed, &mut document);
    document.filters = subject.names.filters(&document);
    document.provenance = overview::provenance(&subject);
    document.suites = overview::suite_facts(dataset.runs);
    document.other_files = overview::other_file_facts(dataset.runs);
    // The bundled templates do not use the plain numbers, which grow with the run.
    if options.templates.is_some() {
        add_numbers(&subject, options, &mut document);
    }
    document
}

/// The headline, tables of the main numbers, and the notices. The command tells the gate's outcome.
/// `add_own_results` lets a mode show its results in place of those tables, and says whether it did.
pub fn summary(
    verdicts: &GateResults,
    add_own_results: impl FnOnce(&mut Document) -> bool,
) -> Document {
    let subject = Subject::new(verdicts, &ReportOptions::default());
    let mut document = subject.first_screen(&HashSet::new());
    document.answers = answers::of(&subject, true);
    let has_own_results = add_own_results(&mut document);
    if !has_own_results {
        digest::add(&subject, &mut document);
    }
    for mut section in scaling_and_profile(&subject) {
        shorten_for_terminal(&mut section);
        document.sections.push(section);
    }
    document
        .notices
        .retain(|notice| notice.kind != "uncompared");
    for effects in document
        .effects
        .chunk_by(|one, other| one.scope == other.scope)
    {
        document.answers.extend(what_matters_most(effects));
    }
    document
}

/// Keeps the gravest rows of each table that the document has so far, and says how many went.
fn shorten_tables(document: &mut Document, max_rows: usize) {
    let mut omitted = 0;
    for section in &mut document.sections {
        for table in section.tables_mut() {
            omitted += table.keep_gravest(max_rows);
        }
    }
    document.leave_out(omitted, "row");
}

/// Keeps the gravest rows of each long table. A short table keeps the order of its rows.
fn shorten_for_terminal(section: &mut Section) {
    let mut omitted = 0;
    for table in section.tables_mut() {
        if table.rows.len() > MAX_TERMINAL_ROWS {
            omitted += table.keep_gravest(MAX_TERMINAL_ROWS);
        }
    }
    if omitted > 0 {
        section.notes.push(format!("the report has {omitted} more"));
    }
}

/// Names the axes with a clear effect on one kernel, if the kernel has several axes to rank.
fn what_matters_most(effects: &[EffectBar]) -> Option<Answer> {
    let clear = effects
        .iter()
        .filter(|effect| effect.clear)
        .map(|effect| format!("{} ({})", effect.axis, effect.factor))
        .join(", ");
    if effects.len() < 2 || clear.is_empty() {
        return None;
    }
    Some(Answer {
        scope: effects[0].scope.clone(),
        text: format!("what matters most is {clear}."),
        ..Answer::default()
    })
}

fn scaling_and_profile(subject: &Subject) -> Vec<Section> {
    let mut sections = Vec::new();
    for (index, comparison) in subject.comparisons.iter().enumerate() {
        sections.extend(scaling::section(index + 1, comparison, &subject.names));
    }
    sections.extend(profile::section(
        &subject.wanted,
        subject.comparisons,
        &subject.names,
    ));
    sections
}

/// Adds one section with a table for each limit, where `compare` shows a section for each.
fn add_limits<'a>(subject: &Subject<'a>, verdicts: &GateResults<'a>, document: &mut Document) {
    if verdicts.limits.is_empty() {
        return;
    }
    let keys = subject.dataset.naming_keys();
    let mut tables = Vec::new();
    for check in &verdicts.limits {
        let mut section = verdicts::limit(check, &keys, &subject.names);
        if let Some(mut table) = section.panels[0].tables.pop() {
            table.title = section.title;
            tables.push(table);
        }
    }
    let text = "A limit is broken when the whole interval lies outside it, and met when the whole interval lies inside.";
    document
        .sections
        .push(Section::new("limits", "Limits", text, tables));
}

/// Whether the runs are steps in time. Runs that share a label are repeats of a condition instead, unless
/// that label is only their site.
fn is_series_of_runs(subject: &Subject) -> bool {
    let dataset = subject.dataset;
    let by_site = grouped(dataset.runs, |run| run.header.site());
    if by_site.len() > 1 {
        return by_site.iter().any(|runs| {
            let labels = runs.iter().map(|run| &run.header.labels);
            let are_steps = labels.clone().all_equal() || labels.clone().all_unique();
            runs.len() >= MIN_HISTORY_RUNS && are_steps
        });
    }
    let count = dataset.runs.len();
    count >= MIN_HISTORY_RUNS
        && subject
            .names
            .axes
            .iter()
            .any(|axis| is_run_axis(axis) && dataset.values_of(axis).len() == count)
}

/// Adds the change points and trends of a series of runs, and an answer if the series is long
/// enough.
fn add_history(subject: &Subject, document: &mut Document) {
    if !is_series_of_runs(subject) {
        return;
    }
    let runs = subject.dataset.runs;
    let oldest_first = runs
        .iter()
        .sorted_by_key(|run| run.header.started.parse::<jiff::Timestamp>().ok());
    let datasets = oldest_first.map(Dataset::of).collect_vec();
    let history = History::of(&datasets, History::MARGIN);
    let longest_series = history.series.iter().map(Vec::len).max();
    if longest_series >= Some(History::MIN_RUNS) {
        // A failed gate stays the headline.
        let mut pairs = subject
            .comparisons
            .iter()
            .flat_map(|comparison| &comparison.pairs);
        let fails_gate = pairs.any(|pair| subject.claim(pair) == claims::Claim::FailsGate);
        let position = usize::from(fails_gate).min(document.answers.len());
        document.answers.insert(position, history::answer(&history));
    }
    let sections = history::history(&history, subject.full).sections;
    let drawn = sections[1].panels[0].figures.len();
    document.leave_out(history.trends.len() - drawn, "history plot");
    document.sections.extend(sections);
}

/// Adds the plain numbers, for users' templates that make their own tables.
fn add_numbers(subject: &Subject, options: &ReportOptions, document: &mut Document) {
    for CellPoint { cell, point } in subject.wanted.iter().flat_map(|cell| cell.cell_points()) {
        for metric in &point.metrics {
            let summary = metric.summary;
            document.points.push(json!({
                "keys": cell.keys,
                "size": point.size,
                "metric": metric.info.name,
                "unit": metric.info.unit,
                "status": point.status,
                "median": summary.median,
                "mean": summary.mean,
                "mean_abs_dev": summary.mean_abs_dev,
                "launches": summary.count,
                "ci_low": summary.interval.map(|ends| ends.low),
                "ci_high": summary.interval.map(|ends| ends.high),
            }));
        }
    }
    for comparison in subject.comparisons {
        for pair in &comparison.pairs {
            if pair.new.cell.matches(&options.only) {
                let mut record = verdicts::pair_record(comparison, pair);
                record["keys"] = json!(pair.new.cell.keys);
                document.ratios.push(record);
            }
        }
    }
}

/// The comparison that the user asks for, and the suite's gates. The suite's other comparisons are
/// dropped, and the suite's gates still decide the outcome.
fn asked_comparisons<'a>(dataset: &'a Dataset<'a>, asked: &CompareSpec) -> Vec<Comparison<'a>> {
    let mut gates = dataset.compare_specs();
    gates.retain(|spec| spec.margin.is_some() || !spec.require.is_empty());
    let is_gate = gates.iter().any(|gate| {
        gate.axis == asked.axis && gate.baseline == asked.baseline && gate.filter == asked.filter
    });

    let mut comparisons = Vec::new();
    if !is_gate {
        comparisons.extend(dataset.compare(asked));
    }
    for gate in &gates {
        comparisons.extend(dataset.compare(gate));
    }
    comparisons
}

impl<'a> Subject<'a> {
    fn new(verdicts: &'a GateResults<'a>, options: &ReportOptions) -> Subject<'a> {
        let dataset = verdicts.dataset;
        let mut pairs = HashMap::new();
        for (index, comparison) in verdicts.comparisons.iter().enumerate() {
            for pair in &comparison.pairs {
                pairs
                    .entry(PairKey::new(index, pair.new))
                    .and_modify(|known| *known = None)
                    .or_insert(Some(pair));
            }
        }
        Subject {
            dataset,
            comparisons: &verdicts.comparisons,
            has_outcome: verdicts.judgement.is_worth_telling(),
            findings: findings::of_dataset(dataset),
            names: Names::new(dataset),
            pairs,
            wanted: dataset
                .cells
                .iter()
                .filter(|cell| cell.matches(&options.only))
                .collect(),
            full: options.full,
        }
    }

    /// A document with the title, facts, effects and notices. `listed` has the indices of the cells
    /// that a notice can link to.
    fn first_screen(&self, listed: &HashSet<usize>) -> Document {
        let runs = self.dataset.runs;
        let names = runs
            .iter()
            .map(|run| &run.header.name)
            .filter(|name| !name.is_empty())
            .unique()
            .join(", ");
        let title = if names.is_empty() { "Report" } else { &names };
        Document {
            description: runs.iter().find_map(|run| run.header.description.clone()),
            facts: overview::facts(self),
            effects: overview::effects(self),
            notices: notices::of(self, listed),
            ..Document::new(title, Vec::new())
        }
    }

    /// How many of something the detail may hold: the usual number, or any number with `--full`.
    fn budget(&self, usual: usize) -> usize {
        if self.full { usize::MAX } else { usual }
    }

    /// The point against its baseline, in the comparison with this index.
    fn pair(&self, comparison: usize, at: CellPoint) -> Option<&'a Pair<'a>> {
        *self.pairs.get(&PairKey::new(comparison, at))?
    }
}
