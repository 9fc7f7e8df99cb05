//! What users are told about the use of their hosts, before a plan is shown, submitted or run.

use itertools::Itertools;

use super::forecast::seconds_side_by_side;
use crate::base::text::units::{abbreviated_list, count, duration, one_line, plural};
use crate::engine::execute::steps;
use crate::present::terminal::{say, warn};
use crate::site::batch::BatchSystem;
use crate::suite::plan::{Obstacle, Plan, RoundsToCount};

/// A serial run mentions `--parallel` if that would make it at least so many times as fast,
const MIN_SPEEDUP: f64 = 2.0;
/// and save at least so many seconds.
const MIN_SAVING: f64 = 10.0;

/// Says what stands in the way of the launches side by side that a suite asks for, and warns of a
/// limit on a job's steps. `submitted_to` is the batch system of a job that is yet to start.
pub fn tell_outlook(plan: &Plan, submitted_to: Option<&dyn BatchSystem>) {
    if plan.suite.launch.parallel {
        for note in parallel_notes(plan) {
            say(format_args!("note: {}", one_line(&note)));
        }
    }
    if let Some(warning) = step_warning(plan, submitted_to) {
        warn(warning);
    }
}

/// Tells a serial run that leaves most hosts idle what `--parallel` would save.
pub fn suggest_parallel(plan: &Plan) {
    if plan.suite.launch.parallel || plan.obstacle().is_some() {
        return;
    }
    let in_a_row = plan.estimate(RoundsToCount::Due).seconds;
    let side_by_side = seconds_side_by_side(plan, RoundsToCount::Due);
    if in_a_row >= MIN_SPEEDUP * side_by_side && in_a_row - side_by_side >= MIN_SAVING {
        say(format_args!(
            "note: most of the {} will be idle; with --parallel the launches would take about {}, not {}",
            plural(plan.hosts.list.len(), "host"),
            duration(side_by_side),
            duration(in_a_row)
        ));
    }
}

fn parallel_notes(plan: &Plan) -> Vec<String> {
    let mut notes = Vec::new();
    let has_fewest_nodes = plan.hosts.unnamed && plan.suite.launch.resources.nodes.is_none();
    match plan.obstacle() {
        Some(Obstacle::OneHost) if has_fewest_nodes => {}
        Some(obstacle) => notes.push(format!("launches run in a row, since {obstacle}")),
        None => {}
    }
    if has_fewest_nodes {
        notes.push(format!(
            "the job gets only the {} that its widest cell needs; `--nodes`, or `nodes` under [launch], gives it more to fill",
            plural(plan.hosts.list.len(), "node")
        ));
    }
    notes.extend(other_kinds_note(plan));
    notes
}

/// Names the hosts that are of another kind than the first, and what they differ in.
fn other_kinds_note(plan: &Plan) -> Option<String> {
    let names = plan.hosts.names();
    let mut others = Vec::new();
    let mut properties = Vec::new();
    for (name, differences) in names.iter().zip(plan.differences_from_first_host()) {
        if !differences.is_empty() {
            others.push((*name).to_owned());
            properties.extend(differences);
        }
    }
    if others.is_empty() {
        return None;
    }
    Some(format!(
        "idle unless a cell needs them, for differing from {} in {}: {} of {} ({})",
        names[0],
        abbreviated_list(properties.into_iter().unique()),
        count(others.len() as u64),
        plural(names.len(), "host"),
        abbreviated_list(others)
    ))
}

/// A warning if the run may need more steps than one job is allowed.
fn step_warning(plan: &Plan, submitted_to: Option<&dyn BatchSystem>) -> Option<String> {
    let system = steps::counting_system(plan, submitted_to)?;
    let at_most = steps::needed(plan, RoundsToCount::Allowed);
    let limit = steps::limit_near(system, at_most)?;
    if at_most <= limit {
        return None;
    }
    let at_least = steps::needed(plan, RoundsToCount::Due);
    let need = if at_least > limit {
        format!("the run takes about {} job steps", count(at_least))
    } else {
        format!(
            "if comparisons stay open, the run takes up to {} job steps",
            count(at_most)
        )
    };
    Some(format!(
        "{need}, and {} allows {} in a job; it will stop before then, and `run --resume` goes on in a new job",
        system.about().title,
        count(limit)
    ))
}
