//! Launches controls: a cell that has used the network beside others runs alone, on the same hosts. If it
//! is faster there, its launches are set aside, and are made again with fewer at once.

use std::collections::{BTreeSet, HashMap};

use itertools::Itertools;

use super::chain::{Chain, longest_chain_seconds};
use super::sample::{self, control_seconds};
use super::trouble::{Patience, Trouble};
use crate::analysis::{
    ControlOutcome, CrowdedLaunches, comparison_groups, launch_costs, named_costs, traffic_groups,
};
use crate::engine::drive::{Event, RunLoop, Tally, Turn};
use crate::engine::execute::{Purpose, Stop};
use crate::model::{Control, Disturbance};
use crate::store::Run;
use crate::suite::plan::Demand;

/// What is to be done next about the neighbours.
enum Step {
    /// Launch this turn's cell alone on these hosts.
    Control(Turn, Vec<String>),
    Declare(Disturbance),
}

/// Looks at the cells' controls. The result is `None` once all cells that get controls are cleared.
fn next_step(run: &Run, cells: &BTreeSet<usize>) -> Option<Step> {
    let representatives = sample::representatives(run, cells);
    let controlled = representatives.iter().filter(|one| one.has_controls());
    for crowded in controlled.chain(sample::next_to_control(run, &representatives)) {
        let cell = crowded.cell();
        match crowded.outcome() {
            ControlOutcome::Undisturbed => {}
            ControlOutcome::NeedsControl { typical } => {
                let round = typical.round;
                return Some(Step::Control(Turn { cell, round }, typical.hosts.clone()));
            }
            ControlOutcome::Disturbed { typical, slowdown } => {
                let at_once = typical.neighbours + 1;
                // A link that is full shares itself out, so the slowdown says how many launches it carries.
                let carried = (f64::from(at_once) / slowdown.max(2.0)) as u32;
                return Some(Step::Declare(Disturbance {
                    cell,
                    slowdown: Some(slowdown),
                    at_once,
                    max_at_once: carried,
                    cells: suspects(run, cells),
                    ..Disturbance::default()
                }));
            }
        }
    }
    None
}

/// The cells whose launches are set aside for a disturbance: all but those that controls have cleared
/// together with each cell that they are compared with or stand for.
fn suspects(run: &Run, cells: &BTreeSet<usize>) -> Vec<usize> {
    let by_traffic = traffic_groups(&run.header);
    let by_comparison = comparison_groups(&run.header);
    let mut doubtful_traffic = BTreeSet::new();
    for crowded in sample::representatives(run, cells) {
        if crowded.outcome() != ControlOutcome::Undisturbed {
            doubtful_traffic.insert(by_traffic[crowded.cell()]);
        }
    }
    let mut crowded = CrowdedLaunches::of_run(run)
        .iter()
        .map(CrowdedLaunches::cell)
        .collect_vec();
    crowded.retain(|cell| cells.contains(cell));
    let doubtful = crowded
        .iter()
        .filter(|&&cell| doubtful_traffic.contains(&by_traffic[cell]));
    let doubtful_comparisons: BTreeSet<usize> = doubtful.map(|&cell| by_comparison[cell]).collect();
    crowded.retain(|&cell| doubtful_comparisons.contains(&by_comparison[cell]));
    crowded
}

impl RunLoop<'_> {
    /// Launches controls for these cells until all are cleared, or one is shown to be disturbed. Returns
    /// the turns whose launches are then set aside.
    pub(in crate::engine::drive) fn check_neighbours(
        &mut self,
        cells: &BTreeSet<usize>,
    ) -> Result<Vec<Turn>, Stop> {
        let mut patience = Patience::default();
        loop {
            let open = cells
                .iter()
                .copied()
                .filter(|&cell| self.is_open(cell))
                .collect();
            match next_step(self.run, &open) {
                Some(Step::Control(turn, hosts)) => {
                    let trouble = self.launch_control(turn, &hosts)?;
                    self.settle(trouble, &mut patience)?;
                }
                Some(Step::Declare(disturbance)) => return self.declare(disturbance),
                None => {
                    self.store_as_cleared(&open)?;
                    return Ok(Vec::new());
                }
            }
        }
    }

    /// Sets aside the launches that still await their controls, so that the drivers make them again. A
    /// run in a row cannot choose its hosts, and so cannot launch a control.
    pub(in crate::engine::drive) fn set_aside_unchecked(&mut self) -> Result<(), Stop> {
        let mut cells = self.run.header.parallel.uncleared_cells(&self.run.launches);
        cells.retain(|&cell| self.is_open(cell));
        if cells.is_empty() {
            return Ok(());
        }
        let record = &mut self.run.header.parallel;
        for cell in cells {
            record.leave_unchecked(cell, self.run.launches.len());
        }
        record.set_aside(&mut self.run.launches);
        self.tallies = Tally::of(self.run);
        self.note("launches beside others that have had no control are made again, in a row");
        self.store_header()
    }

    /// Stores that the launches which these cells have so far need no more controls.
    fn store_as_cleared(&mut self, cells: &BTreeSet<usize>) -> Result<(), Stop> {
        let record = &mut self.run.header.parallel;
        let newly_cleared = &record.uncleared_cells(&self.run.launches) & cells;
        if newly_cleared.is_empty() {
            return Ok(());
        }
        for cell in newly_cleared {
            record.cleared.insert(cell, self.run.launches.len());
        }
        self.store_header()
    }

    /// Launches and stores one control. If it fails, that is a failure of its cell in `turn`.
    fn launch_control(&mut self, turn: Turn, hosts: &[String]) -> Result<Trouble, Stop> {
        (self.on_event)(Event::Controlling(turn.cell));
        let cell = self.cell_like(turn.cell);
        let attempt = self.on_hosts(hosts, |this| this.try_out(&cell, Purpose::Measure))?;
        let mut trouble = Trouble::default();
        if attempt.launch.no_result.is_some() {
            self.take_attempt(turn, attempt, &mut trouble)?;
            return Ok(trouble);
        }
        let launch = attempt.launch;
        let control = Control {
            cell: turn.cell,
            after: self.run.launches.len(),
            costs: launch_costs(&self.run.header, turn.cell, &launch),
            named_costs: named_costs(&self.run.header, turn.cell, &launch),
            meant_hosts: if launch.hosts == hosts {
                Vec::new()
            } else {
                hosts.to_vec()
            },
            hosts: launch.hosts,
            started: launch.started,
            seconds: launch.seconds,
        };
        self.run.header.parallel.controls.push(control);
        self.store_header()?;
        trouble.has_good_launch = true;
        Ok(trouble)
    }

    /// Stores a disturbance, tells the user, and sets its launches aside. Returns their turns.
    pub(super) fn declare(&mut self, mut disturbance: Disturbance) -> Result<Vec<Turn>, Stop> {
        let record = &mut self.run.header.parallel;
        let so_far = record.max_at_once().unwrap_or(u32::MAX);
        let halved = if disturbance.at_once > so_far {
            so_far / 2
        } else {
            so_far
        };
        disturbance.max_at_once = disturbance.max_at_once.min(halved).max(1);
        disturbance.after = self.run.launches.len();
        record.disturbances.push(disturbance.clone());
        self.store_header()?;

        let were_set_aside = self
            .run
            .launches
            .iter()
            .map(|one| one.is_set_aside)
            .collect_vec();
        disturbance.set_aside(&mut self.run.launches);
        let mut turns = Vec::new();
        for (launch, was_set_aside) in self.run.launches.iter().zip(were_set_aside) {
            if launch.is_set_aside && !was_set_aside {
                let (cell, round) = (launch.cell, launch.round);
                turns.push(Turn { cell, round });
            }
        }
        self.tallies = Tally::of(self.run);
        (self.on_event)(Event::Disturbed(&disturbance, &turns));
        Ok(turns)
    }

    /// Whether the chains that use the network are done sooner side by side, with the controls that this
    /// takes, than one after the other.
    pub(super) fn are_controls_worth_it(
        &self,
        chains: &[Chain],
        demands: &HashMap<usize, Demand>,
    ) -> bool {
        let header = &self.run.header;
        let on_network = chains
            .iter()
            .filter(|chain| chain.uses_network())
            .collect_vec();
        let cells: BTreeSet<usize> = on_network.iter().flat_map(|chain| chain.cells()).collect();
        let mut demands = demands.clone();
        demands.retain(|cell, _| cells.contains(cell));
        let host_seconds: f64 = on_network.iter().map(|chain| chain.host_seconds()).sum();
        let side_by_side = (host_seconds / self.hosts().pool.alike.len() as f64)
            .max(longest_chain_seconds(&comparison_groups(header), &demands));

        let groups = traffic_groups(header);
        let controls = header.parallel.controls.iter();
        let controlled: BTreeSet<usize> = controls.map(|control| groups[control.cell]).collect();
        demands.retain(|cell, _| !controlled.contains(&groups[*cell]));
        let control_seconds = control_seconds(header, &demands, side_by_side);
        let in_a_row: f64 = on_network.iter().map(|chain| chain.seconds()).sum();
        side_by_side + control_seconds < in_a_row
    }
}
