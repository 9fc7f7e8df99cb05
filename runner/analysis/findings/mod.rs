//! Looks through a stored run for what may explain a slow or noisy cell, and says it in plain words.
//!
//! Most rules look at one cell's launches. A run gets at most one finding of a kind, which names all
//! the cells that have it and gives the numbers of the worst.

mod cores;
mod gpu;
mod machine;
mod memory;
mod network;
mod slow_hosts;
mod spread;
mod start;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::collections::HashMap;

use serde::Serialize;

use crate::analysis::Dataset;
use crate::model::axes::Settings;
use crate::model::{Header, Launch, Observation, StoredCell};
use crate::store::Run;

/// Something in a run that deserves a look, with advice on what to do about it.
#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub kind: FindingKind,
    /// Indices into the run's cells, the worst first. It is empty if the finding is about the run as a whole.
    pub cells: Vec<usize>,
    /// The hosts that were found slow, in a finding of that kind.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub hosts: Vec<String>,
    /// What was seen, with its numbers.
    pub text: String,
    /// The same text, worded for a place that is about the first cell alone.
    pub first_cell_text: String,
    /// What the user can do about it.
    pub next_step: String,
    /// If the numbers are from one launch: the index of its run, and its round.
    pub launch: Option<(usize, u32)>,
}

/// What a finding is about. Each kind has one rule.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum FindingKind {
    SlowHost,
    SharedCore,
    TooFewCores,
    UnevenShares,
    Migration,
    SharedGpu,
    Loopback,
    TcpFallback,
    AboveLinkSpeed,
    BarrierSkew,
    TwoGroups,
    Drift,
    BusyMachine,
    Autogroup,
    Throttled,
    FarMemory,
}

impl FindingKind {
    /// The heading of such a finding in a report.
    pub fn title(self) -> &'static str {
        match self {
            FindingKind::SlowHost => "A slow host",
            FindingKind::SharedCore => "Ranks shared a core while another was free",
            FindingKind::TooFewCores => "Ranks spin on too few cores",
            FindingKind::UnevenShares => "Uneven CPU shares",
            FindingKind::Migration => "Frequent migration",
            FindingKind::SharedGpu => "Ranks shared a GPU",
            FindingKind::Loopback => "Traffic crossed loopback",
            FindingKind::TcpFallback => "TCP was used in place of RDMA",
            FindingKind::AboveLinkSpeed => "Bandwidth above the link's speed",
            FindingKind::BarrierSkew => "The barrier before each operation distorts its time",
            FindingKind::TwoGroups => "Launches fall into two groups",
            FindingKind::Drift => "Drift over the run",
            FindingKind::BusyMachine => "A busy machine",
            FindingKind::Autogroup => "Autogroup cancels the policy",
            FindingKind::Throttled => "A CPU quota held the ranks back",
            FindingKind::FarMemory => "Memory was on another NUMA node than its rank",
        }
    }
}

/// What a rule looks at: one cell and its launches that had no fault, in the order in which they ran.
struct Subject<'a> {
    header: &'a Header,
    cell: &'a StoredCell,
    settings: Settings,
    launches: Vec<&'a Launch>,
    /// The results of the launches, computed when a rule first needs them.
    values: OnceCell<Option<spread::Values<'a>>>,
}

/// What a rule found.
struct Symptom {
    /// Orders the symptoms of one kind, and means nothing between kinds.
    severity: f64,
    /// A sentence that begins in lower case.
    text: String,
    next_step: &'static str,
    /// The round that the numbers are from, if they are from one.
    round: Option<u32>,
}

type CellRule = fn(&Subject) -> Option<Symptom>;
/// A rule for what is too faint in any one cell, but plain in all together.
type RunRule = fn(&[Subject]) -> Option<Symptom>;

/// How one kind of finding is detected.
struct Rule {
    kind: FindingKind,
    in_cell: CellRule,
    /// If this finds something, the cells are not looked at one by one.
    in_run: Option<RunRule>,
}

/// The rules, in the order in which their findings are reported. Slow hosts come before them all.
const RULES: [Rule; 15] = [
    Rule::for_cells(FindingKind::SharedCore, cores::shared_core),
    Rule::for_cells(FindingKind::TooFewCores, cores::too_few_cores),
    Rule::for_cells(FindingKind::UnevenShares, cores::uneven_shares),
    Rule::for_cells(FindingKind::Migration, cores::migration),
    Rule::for_cells(FindingKind::SharedGpu, gpu::shared_gpu),
    Rule::for_cells(FindingKind::Loopback, network::loopback),
    Rule::for_cells(FindingKind::TcpFallback, network::tcp_fallback),
    Rule::for_cells(FindingKind::AboveLinkSpeed, network::above_link_speed),
    Rule::for_cells(FindingKind::BarrierSkew, start::barrier_skew),
    Rule::for_cells(FindingKind::TwoGroups, spread::two_groups),
    Rule {
        kind: FindingKind::Drift,
        in_cell: spread::cell_drift,
        in_run: Some(spread::run_drift),
    },
    Rule {
        kind: FindingKind::BusyMachine,
        in_cell: machine::busy_cell,
        in_run: Some(machine::busy_run),
    },
    Rule::for_cells(FindingKind::Autogroup, machine::autogroup),
    Rule::for_cells(FindingKind::Throttled, machine::throttled),
    Rule::for_cells(FindingKind::FarMemory, memory::far_memory),
];

/// The findings of all runs of a dataset, with indices into the dataset's cells.
pub fn of_dataset(dataset: &Dataset) -> Vec<Finding> {
    // A source is the index of a run, and of a cell in that run.
    let mut cell_of_source = HashMap::new();
    for cell in &dataset.cells {
        for source in &cell.sources {
            cell_of_source.insert(source, cell.index);
        }
    }
    let mut findings = Vec::new();
    for (run_index, run) in dataset.runs.iter().enumerate() {
        for finding in of(run) {
            let cells: Vec<usize> = finding
                .cells
                .iter()
                .filter_map(|&cell| cell_of_source.get(&(run_index, cell)).copied())
                .collect();
            let is_about_whole_run = finding.cells.is_empty();
            if is_about_whole_run || !cells.is_empty() {
                findings.push(Finding {
                    cells,
                    launch: finding.launch.map(|(_, round)| (run_index, round)),
                    ..finding
                });
            }
        }
    }
    findings
}

/// The findings of one run, with indices into the run's cells.
pub fn of(run: &Run) -> Vec<Finding> {
    let subjects = subjects_without(run, &[]);
    let slow_hosts = slow_hosts::find(&subjects);
    // A slow host's launches would also pass for a second group, or for a drift.
    let elsewhere = slow_hosts
        .as_ref()
        .map(|finding| subjects_without(run, &finding.hosts));
    let mut findings = Vec::from_iter(slow_hosts);
    for rule in &RULES {
        let subjects = match (rule.kind, &elsewhere) {
            (FindingKind::TwoGroups | FindingKind::Drift, Some(elsewhere)) => elsewhere,
            _ => &subjects,
        };
        findings.extend(rule.apply(subjects));
    }
    findings
}

/// A subject for each of a run's cells, without the launches that had one of these hosts.
fn subjects_without<'a>(run: &'a Run, hosts: &[String]) -> Vec<Subject<'a>> {
    let mut subjects: Vec<Subject> = run
        .header
        .cells
        .iter()
        .map(|cell| Subject::new(&run.header, cell))
        .collect();
    for launch in &run.launches {
        if launch.fault.is_none() && !launch.ran_on_any(hosts) {
            subjects[launch.cell].launches.push(launch);
        }
    }
    subjects
}

impl Rule {
    const fn for_cells(kind: FindingKind, in_cell: CellRule) -> Rule {
        Rule {
            kind,
            in_cell,
            in_run: None,
        }
    }

    fn apply(&self, subjects: &[Subject]) -> Option<Finding> {
        if let Some(in_run) = self.in_run
            && let Some(symptom) = in_run(subjects)
        {
            return Some(Finding::new(self.kind, Vec::new(), &symptom));
        }
        let mut found = Vec::new();
        for (cell, subject) in subjects.iter().enumerate() {
            if let Some(symptom) = (self.in_cell)(subject) {
                found.push((cell, symptom));
            }
        }
        found.sort_by(|(_, a), (_, b)| b.severity.total_cmp(&a.severity));
        let (_, worst) = found.first()?;
        let cells = found.iter().map(|(cell, _)| *cell).collect();
        Some(Finding::new(self.kind, cells, worst))
    }
}

impl Finding {
    /// `symptom` is that of the first cell, or of the whole run if there are no cells.
    fn new(kind: FindingKind, cells: Vec<usize>, symptom: &Symptom) -> Finding {
        let first_cell_text = capitalised(&symptom.text);
        let text = match cells.len() {
            0 | 1 => first_cell_text.clone(),
            _ => format!("In the first of these cells, {}", symptom.text),
        };
        Finding {
            kind,
            cells,
            hosts: Vec::new(),
            text,
            first_cell_text,
            next_step: symptom.next_step.to_owned(),
            launch: symptom.round.map(|round| (0, round)),
        }
    }
}

fn capitalised(text: &str) -> String {
    let mut characters = text.chars();
    match characters.next() {
        Some(first) => first.to_uppercase().chain(characters).collect(),
        None => String::new(),
    }
}

/// The most severe symptom, or the last of those that are equally severe.
fn worst(symptoms: impl IntoIterator<Item = Symptom>) -> Option<Symptom> {
    symptoms
        .into_iter()
        .max_by(|a, b| a.severity.total_cmp(&b.severity))
}

impl<'a> Subject<'a> {
    fn new(header: &'a Header, cell: &'a StoredCell) -> Subject<'a> {
        Subject {
            header,
            cell,
            settings: Settings::of(&cell.keys),
            launches: Vec::new(),
            values: OnceCell::new(),
        }
    }

    /// What was observed in each launch. Contradicted launches count too, since a finding may explain the contradiction.
    fn observations(&self) -> impl Iterator<Item = &'a Observation> {
        self.launches
            .iter()
            .filter_map(|launch| launch.observed.as_ref())
    }

    /// Applies a rule to each observed launch. Returns the worst symptom, if at least `min_share` of them have one.
    fn recurring(
        &self,
        min_share: f64,
        rule: impl Fn(&Observation) -> Option<Symptom>,
    ) -> Option<Symptom> {
        let mut symptoms = Vec::new();
        for launch in &self.launches {
            if let Some(observed) = &launch.observed
                && let Some(mut symptom) = rule(observed)
            {
                symptom.round = Some(launch.round);
                symptoms.push(symptom);
            }
        }
        let count = symptoms.len();
        let launches = self.observations().count();
        if (count as f64) < min_share * launches as f64 {
            return None;
        }
        let mut symptom = worst(symptoms)?;
        if launches > 1 {
            let round = symptom.round?;
            symptom.text += &format!(
                " That is round {round}, the worst launch; {count} of {launches} were like it."
            );
        }
        Some(symptom)
    }
}
