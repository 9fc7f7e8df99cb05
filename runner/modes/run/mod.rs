//! `mpitrial run`: which of a suite's cells is faster? It launches every cell round by round, and
//! judges them by the suite's gates.

use std::sync::Arc;

use clap::{ArgMatches, Command};
use miette::Result;

use super::{Mode, session};
use crate::base::text::units::{duration, plural};
use crate::engine::drive::{self, Driver, Rounds};
use crate::model::{Exit, Sections};
use crate::store::Run;
use crate::suite::plan::{Plan, RoundsToCount};

#[derive(Debug)]
pub struct RunMode;

impl Mode for RunMode {
    fn name(&self) -> &'static str {
        "run"
    }

    fn define_command(&self, command: Command) -> Command {
        super::define_with::<session::Args>(command, "Run a suite and write its report")
    }

    fn execute(&self, arguments: &ArgMatches) -> Result<Exit> {
        session::execute(super::parse(arguments)?)
    }

    fn section_key(&self) -> Option<&'static str> {
        None
    }

    fn describe_task(&self, plan: &Plan, _sections: &Sections, budget: Option<f64>) -> String {
        let cells = plural(plan.cells.len(), "cell");
        if let Some(budget) = budget {
            return format!("{cells}, for up to {}", duration(budget));
        }
        let due = plan.estimate(RoundsToCount::Due);
        let launches = plural(due.launches as usize, "launch");
        if plan.runs_side_by_side() {
            let hosts = plural(plan.host_pool().alike.len(), "host");
            let time = duration(session::seconds_side_by_side(plan, RoundsToCount::Due));
            return format!("{cells}, {launches}, about {time} side by side on {hosts}");
        }
        format!("{cells}, {launches}, about {}", duration(due.seconds))
    }

    fn drivers(&self, plan: &Arc<Plan>, _run: &Run) -> Vec<Box<dyn Driver>> {
        drive::after_pilots(plan, Rounds::of(plan))
    }
}
