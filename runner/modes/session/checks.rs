//! The checks and warnings that a finished plan gets, whether it is to be run, submitted or only shown.

use std::sync::Arc;

use miette::Result;

use crate::analysis::{launches_to_fire_sequentially, looks};
use crate::base::text::units::{abbreviated_list, one_line, plural};
use crate::engine::execute;
use crate::present::terminal::{say, warn, warn_all};
use crate::suite::plan::{GateSize, Plan};

/// Checks the parameters that only an MPI library knows, and passes the plan's warnings on.
pub fn check_plan(plan: &Arc<Plan>) -> Result<()> {
    execute::check_parameters(plan)?;
    warn_all(&plan.warnings);
    tell_passed_over_limits(&plan.passed_over_limits);
    if let Some(warning) = super::stdin::unused_input_warning(plan) {
        warn(warning);
    }
    for gate in &plan.gate_sizes {
        warn_if_gate_cannot_fire(gate);
    }
    Ok(())
}

fn tell_passed_over_limits(names: &[String]) {
    if names.is_empty() {
        return;
    }
    let count = plural(names.len(), "limit");
    let names = one_line(&abbreviated_list(names.iter().cloned()));
    say(format_args!(
        "note: passed over {count} for other suites or cells: {names}"
    ));
}

fn warn_if_gate_cannot_fire(gate: &GateSize) {
    let has = gate.max_rounds.unwrap_or(gate.rounds);
    let look_count = looks(gate.rounds, gate.max_rounds).len();
    let needs = launches_to_fire_sequentially(gate.points, look_count);
    if has < needs {
        let place = &gate.place;
        let points = plural(gate.points, "point");
        warn(format_args!(
            "{place}: this gate cannot fire: over {points} it needs {needs} rounds, and has {has}"
        ));
    }
}
