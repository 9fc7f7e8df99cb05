//! What a run stores of its launches side by side: the controls, and the disturbances that they showed.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use serde::{Deserialize, Serialize};

use super::{Fault, Launch};
use crate::model::{NoResult, is_default};

/// The part of a header about launches side by side. It is empty for a serial run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct ParallelRecord {
    #[serde(skip_serializing_if = "is_default")]
    pub controls: Vec<Control>,
    #[serde(skip_serializing_if = "is_default")]
    pub disturbances: Vec<Disturbance>,
    /// For each cell, how many launches the run had when controls, its own or others', last cleared it.
    #[serde(skip_serializing_if = "is_default")]
    pub cleared: BTreeMap<usize, usize>,
    #[serde(skip_serializing_if = "is_default")]
    pub unchecked: Vec<UncheckedLaunches>,
}

/// A cell's launches beside others that are set aside because no control could follow them: the run was
/// stopped, and then resumed where launches go in a row.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct UncheckedLaunches {
    pub cell: usize,
    /// The stretch of the run's launches in which they lie.
    pub among: Range<usize>,
}

/// A launch that ran alone, to show whether its cell's other launches were disturbed. It is no part of
/// the cell's result.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Control {
    pub cell: usize,
    /// How many launches the run had by then.
    pub after: usize,
    pub hosts: Vec<String>,
    /// The hosts that it was to run on, if it had to take others, as after a resume in another job.
    #[serde(skip_serializing_if = "is_default")]
    pub meant_hosts: Vec<String>,
    /// When it began, in seconds since 1970.
    pub started: f64,
    pub seconds: f64,
    /// For each size, the launch's time or the inverse of its rate.
    pub costs: Vec<(u64, f64)>,
    /// The same for each metric that a comparison or a limit names.
    #[serde(skip_serializing_if = "is_default")]
    pub named_costs: BTreeMap<String, Vec<(u64, f64)>>,
}

/// The discovery that launches side by side were slower than launches alone.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Disturbance {
    /// How many launches the run had by then.
    pub after: usize,
    /// The cell that showed it.
    pub cell: usize,
    /// That cell's cost beside others over its cost alone. It is `None` if it timed out beside others.
    pub slowdown: Option<f64>,
    /// How many launches had run at once.
    pub at_once: u32,
    /// How many launches that use the network may run at once from here on. With 1, each runs alone.
    pub max_at_once: u32,
    /// The cells whose earlier launches beside others are set aside.
    pub cells: Vec<usize>,
}

impl ParallelRecord {
    /// The cells that have good launches beside others on the network, which controls have not cleared yet.
    pub fn uncleared_cells(&self, launches: &[Launch]) -> BTreeSet<usize> {
        let mut cells = BTreeSet::new();
        for (index, launch) in launches.iter().enumerate() {
            let cleared = self.cleared.get(&launch.cell).copied().unwrap_or(0);
            if index >= cleared && launch.may_be_disturbed() {
                cells.insert(launch.cell);
            }
        }
        cells
    }

    /// Notes that a cell's launches since it was last cleared get no control. The run has `count` launches.
    pub fn leave_unchecked(&mut self, cell: usize, count: usize) {
        let cleared = self.cleared.get(&cell).copied().unwrap_or(0);
        let among = cleared..count;
        self.unchecked.push(UncheckedLaunches { cell, among });
    }

    /// Takes the numbers from the disturbed and the unchecked ones among a run's launches. Lines are
    /// never rewritten, so each reader of the run does this anew.
    pub fn set_aside(&self, launches: &mut [Launch]) {
        for unchecked in &self.unchecked {
            let among = launches.get_mut(unchecked.among.clone());
            for launch in among.unwrap_or_default() {
                if launch.cell == unchecked.cell && launch.may_be_disturbed() {
                    launch.set_aside_since("it ran beside others, and no control followed");
                }
            }
        }
        for disturbance in &self.disturbances {
            disturbance.set_aside(launches);
        }
    }

    /// Changes each count of launches that the record holds. Whoever takes launches from a run must
    /// call this, or the counts would take in other launches than they did.
    pub fn recount(&mut self, new_count: impl Fn(usize) -> usize) {
        let of_controls = self.controls.iter_mut().map(|one| &mut one.after);
        let of_disturbances = self.disturbances.iter_mut().map(|one| &mut one.after);
        for count in of_controls
            .chain(of_disturbances)
            .chain(self.cleared.values_mut())
        {
            *count = new_count(*count);
        }
        for unchecked in &mut self.unchecked {
            unchecked.among = new_count(unchecked.among.start)..new_count(unchecked.among.end);
        }
    }

    /// How many launches that use the network may run at once, if there is a bound.
    pub fn max_at_once(&self) -> Option<u32> {
        Some(self.disturbances.last()?.max_at_once)
    }
}

impl Disturbance {
    /// Takes the numbers from the disturbed ones among a run's launches.
    pub fn set_aside(&self, launches: &mut [Launch]) {
        for launch in launches.iter_mut().take(self.after) {
            let is_disturbed = launch.neighbours > 0 && self.cells.contains(&launch.cell);
            if is_disturbed && launch.no_result.is_none() {
                launch.set_aside();
            }
        }
    }
}

impl Launch {
    /// Whether the launch has a result, and used the network while others were running.
    pub fn may_be_disturbed(&self) -> bool {
        self.neighbours > 0 && self.hosts.len() > 1 && self.no_result.is_none()
    }

    /// Whether the launch was given one of these hosts.
    pub fn ran_on_any(&self, hosts: &[String]) -> bool {
        self.hosts.iter().any(|host| hosts.contains(host))
    }

    /// Makes the launch count for nothing, because the launches beside it have disturbed it.
    pub fn set_aside(&mut self) {
        self.set_aside_since("launches beside it disturbed it");
    }

    fn set_aside_since(&mut self, cause: &str) {
        let reason = format!("set aside, since {cause}");
        *self = Launch {
            run: std::mem::take(&mut self.run),
            hosts: std::mem::take(&mut self.hosts),
            no_result: Some(NoResult::Failed(reason)),
            fault: Some(Fault::Machine),
            is_set_aside: true,
            cell: self.cell,
            round: self.round,
            attempt: self.attempt,
            started: self.started,
            seconds: self.seconds,
            neighbours: self.neighbours,
            ..Launch::default()
        };
    }
}
