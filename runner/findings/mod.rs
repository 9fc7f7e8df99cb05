//! What may explain a slow or noisy cell, in plain words.
//!
//! Each rule looks at one cell's launches. A run gets at most one finding of a kind, which names all
//! the cells that have it and gives the numbers of the worst.

mod cores;
mod machine;
mod network;
mod spread;
mod start;
#[cfg(test)]
mod tests;

use std::cell::OnceCell;
use std::collections::HashMap;

use serde::Serialize;

use crate::analysis::Dataset;
use crate::model::{Header, Launch, Observation, StoredCell};
use crate::settings::Settings;
use crate::store::Run;

#[derive(Debug, Clone, PartialEq, Serialize)]
pub struct Finding {
    pub kind: Kind,
    /// Indices into the run's cells, the worst first. Empty if it is about the run as a whole.
    pub cells: Vec<usize>,
    /// What was seen, with its numbers.
    pub text: String,
    /// The same, worded for a place that is about the first cell alone.
    pub first_cell_text: String,
    pub next_step: String,
    /// The launch whose numbers it gives, if they are of one: the index of its run, and its round.
    pub launch: Option<(usize, u32)>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Kind {
    SharedCore,
    TooFewCores,
    UnevenShares,
    Migration,
    Loopback,
    AboveLinkSpeed,
    BarrierSkew,
    TwoGroups,
    Drift,
    BusyMachine,
    Autogroup,
    Throttled,
}

impl Kind {
    /// A heading.
    pub fn title(self) -> &'static str {
        match self {
            Kind::SharedCore => "Ranks shared a core while another was free",
            Kind::TooFewCores => "Ranks spin on too few cores",
            Kind::UnevenShares => "Uneven CPU shares",
            Kind::Migration => "Frequent migration",
            Kind::Loopback => "Traffic crossed loopback",
            Kind::AboveLinkSpeed => "Bandwidth above the link's speed",
            Kind::BarrierSkew => "The barrier before each operation distorts its time",
            Kind::TwoGroups => "Launches fall into two groups",
            Kind::Drift => "Drift over the run",
            Kind::BusyMachine => "A busy machine",
            Kind::Autogroup => "Autogroup cancels the policy",
            Kind::Throttled => "A CPU quota held the ranks back",
        }
    }
}

/// One cell and its launches that had no fault, in the order in which they ran.
struct Subject<'a> {
    header: &'a Header,
    cell: &'a StoredCell,
    settings: Settings,
    launches: Vec<&'a Launch>,
    values: OnceCell<Option<spread::Values<'a>>>,
}

/// What a rule found.
struct Symptom {
    /// Only for choosing the worst of one kind.
    severity: f64,
    /// A sentence that begins in lower case.
    text: String,
    next_step: &'static str,
    /// The round that the numbers are from, if they are from one.
    round: Option<u32>,
}

type CellRule = fn(&Subject) -> Option<Symptom>;
/// For what is too faint in any one cell, but plain in all together.
type RunRule = fn(&[Subject]) -> Option<Symptom>;

const RULES: [(Kind, CellRule, Option<RunRule>); 12] = [
    (Kind::SharedCore, cores::shared_core, None),
    (Kind::TooFewCores, cores::too_few_cores, None),
    (Kind::UnevenShares, cores::uneven_shares, None),
    (Kind::Migration, cores::migration, None),
    (Kind::Loopback, network::loopback, None),
    (Kind::AboveLinkSpeed, network::above_link_speed, None),
    (Kind::BarrierSkew, start::barrier_skew, None),
    (Kind::TwoGroups, spread::two_groups, None),
    (Kind::Drift, spread::cell_drift, Some(spread::run_drift)),
    (
        Kind::BusyMachine,
        machine::busy_cell,
        Some(machine::busy_run),
    ),
    (Kind::Autogroup, machine::autogroup, None),
    (Kind::Throttled, machine::throttled, None),
];

/// Those of all its runs, with indices into the dataset's cells.
pub fn of_dataset(dataset: &Dataset) -> Vec<Finding> {
    let sources = dataset
        .cells
        .iter()
        .flat_map(|cell| cell.sources.iter().map(|source| (source, cell.index)));
    let places: HashMap<_, _> = sources.collect();
    let mut all = Vec::new();
    for (index, run) in dataset.runs.iter().enumerate() {
        for finding in of(run) {
            let cells = finding
                .cells
                .iter()
                .filter_map(|&cell| places.get(&(index, cell)).copied());
            let cells: Vec<usize> = cells.collect();
            if !cells.is_empty() || finding.cells.is_empty() {
                all.push(Finding {
                    cells,
                    launch: finding.launch.map(|(_, round)| (index, round)),
                    ..finding
                });
            }
        }
    }
    all
}

pub fn of(run: &Run) -> Vec<Finding> {
    let header = &run.header;
    let mut subjects: Vec<_> = header
        .cells
        .iter()
        .map(|cell| Subject {
            header,
            cell,
            settings: Settings::of(&cell.keys),
            launches: Vec::new(),
            values: OnceCell::new(),
        })
        .collect();
    for launch in run.launches.iter().filter(|launch| launch.fault.is_none()) {
        subjects[launch.cell].launches.push(launch);
    }
    let find = |(kind, in_cell, in_run): (Kind, CellRule, Option<RunRule>)| {
        if let Some(symptom) = in_run.and_then(|rule| rule(&subjects)) {
            return Some(finding(kind, Vec::new(), &symptom));
        }
        let cells = subjects.iter().enumerate();
        let mut found: Vec<_> = cells
            .filter_map(|(index, subject)| Some((index, in_cell(subject)?)))
            .collect();
        found.sort_by(|a, b| b.1.severity.total_cmp(&a.1.severity));
        Some(finding(
            kind,
            found.iter().map(|(index, _)| *index).collect(),
            &found.first()?.1,
        ))
    };
    RULES.into_iter().filter_map(find).collect()
}

fn finding(kind: Kind, cells: Vec<usize>, symptom: &Symptom) -> Finding {
    let mut letters = symptom.text.chars();
    let first_cell_text: String = letters
        .next()
        .into_iter()
        .flat_map(char::to_uppercase)
        .chain(letters)
        .collect();
    let text = match cells.len() {
        0 | 1 => first_cell_text.clone(),
        _ => format!("In the first of these cells, {}", symptom.text),
    };
    Finding {
        kind,
        cells,
        text,
        first_cell_text,
        next_step: symptom.next_step.to_owned(),
        launch: symptom.round.map(|round| (0, round)),
    }
}

impl<'a> Subject<'a> {
    /// Contradicted launches count too: a finding may say how that came about.
    fn observations(&self) -> impl Iterator<Item = &'a Observation> {
        self.launches
            .iter()
            .filter_map(|launch| launch.observed.as_ref())
    }

    /// The worst that `look` sees in a launch, if it sees something in this share of them at least.
    fn recurring(
        &self,
        share: f64,
        look: impl Fn(&Observation) -> Option<Symptom>,
    ) -> Option<Symptom> {
        let in_round = |launch: &&Launch| {
            Some(Symptom {
                round: Some(launch.round),
                ..look(launch.observed.as_ref()?)?
            })
        };
        let mut seen: Vec<Symptom> = self.launches.iter().filter_map(in_round).collect();
        let (count, launches) = (seen.len(), self.observations().count());
        seen.sort_by(|a, b| a.severity.total_cmp(&b.severity));
        let mut worst = seen
            .pop()
            .filter(|_| count as f64 >= share * launches as f64)?;
        if launches > 1 {
            let round = worst.round?;
            worst.text += &format!(
                " That is round {round}, the worst launch; {count} of {launches} were like it."
            );
        }
        Some(worst)
    }
}
