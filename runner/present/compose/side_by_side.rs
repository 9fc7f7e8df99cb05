//! Remarks on a run whose launches went side by side: how many ran at once, and what the controls showed.

use std::collections::{BTreeSet, HashMap};

use itertools::{Itertools, MinMaxResult};

use super::notices::Remark;
use crate::analysis::{Cell, CrowdedLaunches, Dataset, run_names};
use crate::base::text::change;
use crate::base::text::units::plural;
use crate::present::describe_disturbance;
use crate::store::Run;

/// The kind of the remarks that only say how a run went.
pub const KIND: &str = "parallel";

/// Warns of the cells whose launches beside others still lack their controls.
pub fn warnings<'a>(dataset: &'a Dataset<'a>) -> Vec<Remark<'a>> {
    let text = "the run was stopped before its launches beside others were held against a control, \
                so their neighbours may have slowed them";
    let mut remarks = Vec::new();
    for cell in dataset.cells.iter().filter(|cell| cell.awaits_controls) {
        let remark = Remark::new("warning", text, Some(cell));
        remarks.push(remark.with_next_step("Finish it with mpitrial run --resume"));
    }
    remarks
}

/// Says how each run went that had launches side by side.
pub fn account<'a>(dataset: &'a Dataset<'a>) -> Vec<Remark<'a>> {
    let mut cell_of_source: HashMap<(usize, usize), Cell> = HashMap::new();
    for cell in &dataset.cells {
        cell_of_source.extend(cell.sources.iter().map(|&source| (source, cell)));
    }
    let names = run_names(dataset.runs);
    let mut remarks = Vec::new();
    for (index, run) in dataset.runs.iter().enumerate() {
        if run.most_at_once() < 2 {
            continue;
        }
        let cell_of = |cell: usize| cell_of_source.get(&(index, cell)).copied();
        let prefix = match dataset.runs {
            [_] => String::new(),
            _ => format!("{}: ", names[index]),
        };
        let crowded = CrowdedLaunches::of_run(run);
        let text = prefix.clone() + &overview(run, &crowded);
        remarks.push(Remark::new(KIND, text, None));

        for launches in crowded.iter().filter(|one| !one.has_controls()) {
            if let Some(cell) = cell_of(launches.cell())
                && !cell.awaits_controls
            {
                let text = "used the network beside others, with no control of its own";
                remarks.push(Remark::new(KIND, text, Some(cell)));
            }
        }
        for disturbance in &run.header.parallel.disturbances {
            if let Some(cell) = cell_of(disturbance.cell) {
                let text = prefix.clone() + &describe_disturbance(disturbance);
                remarks.push(Remark::new("disturbed", text, Some(cell)));
            }
        }
    }
    remarks
}

/// Counts the launches at once, the controls, and the launches that were set aside.
fn overview(run: &Run, crowded: &[CrowdedLaunches]) -> String {
    let mut text = format!("up to {} launches ran at once.", run.most_at_once());
    let controls = &run.header.parallel.controls;
    if !controls.is_empty() {
        let cells: BTreeSet<usize> = controls.iter().map(|control| control.cell).collect();
        text += &format!(
            " {} had {}, launched alone.",
            plural(cells.len(), "cell"),
            plural(controls.len(), "control")
        );
    }
    let slowdowns = crowded.iter().filter_map(CrowdedLaunches::slowdown);
    let range = match slowdowns.minmax_by(f64::total_cmp) {
        MinMaxResult::NoElements => None,
        MinMaxResult::OneElement(only) => Some(change::of(only, "s")),
        MinMaxResult::MinMax(least, most) => {
            let ends = [least, most].map(|end| change::of(end, "s"));
            Some(ends.iter().dedup().join(" to "))
        }
    };
    if let Some(range) = range {
        text += &format!(" The launches that count were {range} than the controls.");
    }
    let set_aside = run.launches.iter().filter(|one| one.is_set_aside).count();
    if set_aside > 0 {
        let record = &run.header.parallel;
        let cause = if record.unchecked.is_empty() {
            "disturbed"
        } else if record.disturbances.is_empty() {
            "unchecked"
        } else {
            "disturbed or unchecked"
        };
        text += &format!(" Set aside as {cause}: {}.", plural(set_aside, "launch"));
    }
    text
}
