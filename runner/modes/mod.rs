//! A mode is one question that is answered by launching, such as "which setting is best?". Its folder
//! holds all that is its own: its flags, its section of the run's header, its driver, its verdict,
//! its part of the report and its rows.
//!
//! Shared code knows modes only through [`Mode`]. `session` starts, resumes and submits the runs of
//! any mode, and `stored` opens them and reports on them.
//!
//! To write a mode, begin with a copy of `tune/mod.rs` and `tune/command.rs`:
//!
//! - Its arguments flatten [`session::Args`], under `#[group(skip)]`.
//! - Its section implements [`ModeSection`](crate::model::ModeSection). `execute` puts the section
//!   into the arguments' `request`, since a run without a section is a plain `run`.
//! - Its driver launches through the [`RunLoop`](crate::engine::drive::RunLoop), usually with
//!   `do_rounds`, and stores its progress with `run_mut` and `store_header`. It must keep each cell's
//!   `rounds` true, since progress and analysis go by them.
//! - For `--budget`, its driver stops once [`is_out_of_time`](crate::analysis::is_out_of_time) holds.

pub mod health;
mod run;
pub mod session;
pub mod stored;
pub mod tune;

use std::fmt::Debug;
use std::io;
use std::sync::Arc;

use clap::{ArgMatches, Command};
use miette::{IntoDiagnostic, Result};

use crate::analysis::{Dataset, GateResults, unfinished_cells};
use crate::engine::drive::Driver;
use crate::model::{Exit, Sections};
use crate::present::export::RowSink;
use crate::present::{self, Document, ReportOptions};
use crate::store::Run;
use crate::suite::plan::Plan;

/// Every mode, in the order in which `--help` lists them.
pub const ALL: &[&dyn Mode] = &[&run::RunMode, &tune::TuneMode, &health::HealthMode];

/// The seconds that a batch job asks for beyond its launches, unless its mode needs more.
const SPARE_JOB_SECONDS: f64 = 300.0;

/// One question that is answered by launching. The provided methods suit a mode that measures a
/// suite's cells, and judges them by the suite's gates.
pub trait Mode: Debug + Sync {
    /// The name of the mode's command.
    fn name(&self) -> &'static str;

    /// Adds the mode's arguments and its line of help to its command.
    fn define_command(&self, command: Command) -> Command;

    /// Does what the command's arguments ask for. Most modes put their request into the shared
    /// arguments, and pass those to [`session::execute`].
    fn execute(&self, arguments: &ArgMatches) -> Result<Exit>;

    /// The key of the mode's section of the header, by which its runs are known. Only `run` has none.
    fn section_key(&self) -> Option<&'static str>;

    /// Says in a few words what a new run is about to do. `budget` is the value of `--budget`.
    fn describe_task(&self, plan: &Plan, sections: &Sections, budget: Option<f64>) -> String;

    /// The drivers that choose the run's launches, in the order in which they do their parts.
    fn drivers(&self, plan: &Arc<Plan>, run: &Run) -> Vec<Box<dyn Driver>>;

    /// Checks that a plan suits the mode, before a batch job is queued to resume its run.
    fn check_plan(&self, _plan: &Plan) -> Result<()> {
        Ok(())
    }

    /// Checks that a new run's plan suits the mode, and completes the mode's section from it.
    fn fill_in_section(&self, _plan: &Plan, _sections: &mut Sections) -> Result<()> {
        Ok(())
    }

    /// Brings the mode's section up to date with the fresh plan of a run that is being resumed.
    fn refresh_section(&self, _plan: &Plan, _sections: &mut Sections) -> Result<()> {
        Ok(())
    }

    /// Whether the limits of the site hold for a run. They describe the machine as it is usually used, and so
    /// do not suit a mode that tries out poor settings, or single hosts.
    fn takes_site_limits(&self) -> bool {
        true
    }

    /// Whether `parallel` under `[launch]` applies. It does not to a mode that chooses which hosts work at once.
    fn may_run_side_by_side(&self) -> bool {
        true
    }

    /// Whether a run goes on without the hosts that do not answer. Otherwise they are an error.
    fn may_lose_hosts(&self) -> bool {
        false
    }

    /// Whether the drivers add cells as they go. A user then cannot choose the launches of a resume.
    fn adds_cells(&self) -> bool {
        false
    }

    /// The seconds of launches that the mode may spend, if it keeps a budget in its own section.
    fn own_budget(&self, _sections: &Sections) -> Option<f64> {
        None
    }

    /// The seconds that a batch job asks for beyond the time of the planned launches.
    fn spare_job_seconds(&self, _plan: &Plan) -> f64 {
        SPARE_JOB_SECONDS
    }

    /// Sets what follows from the mode's section in a run that is new, or has just been read. It
    /// fails if the section is damaged.
    fn apply_section(&self, _run: &mut Run) -> Result<()> {
        Ok(())
    }

    /// Whether the verdict rests on each rank's samples and host, which a baseline then keeps.
    fn needs_observations(&self) -> bool {
        false
    }

    /// Whether a run has nothing left to launch. `dataset` is the analysis of that run.
    fn is_complete(&self, _run: &Run, dataset: &Dataset) -> bool {
        unfinished_cells(dataset).is_empty() && !dataset.awaits_controls()
    }

    /// The verdict on the run that `dataset` holds, with its exit code and the gates that it rests on.
    /// `strict` adds every requirement of a gate.
    fn judge<'a>(&self, dataset: &'a Dataset, strict: bool) -> GateResults<'a> {
        GateResults::as_planned(dataset, strict)
    }

    /// The whole report. `results` is what [`Mode::judge`] gave.
    fn report(&self, results: GateResults, options: &ReportOptions) -> Document {
        present::report(results, options, |_| {})
    }

    /// What a terminal shows after a run.
    fn summary(&self, results: &GateResults) -> Document {
        present::summary(results, |_| false)
    }

    /// A line that names what a complete run has made besides its report.
    fn describe_product(&self, _run: &Run) -> Option<String> {
        None
    }

    /// The mode's own rows, which `export --level NAME` prints.
    fn rows(&self) -> Option<ModeRows> {
        None
    }
}

/// The rows that only one mode's runs have.
#[derive(Debug, Clone, Copy)]
pub struct ModeRows {
    /// What one row stands for, as `--help` says it.
    pub about: &'static str,
    pub write: fn(&Run, RowSink) -> io::Result<()>,
}

/// The mode of the run whose header has these sections.
pub fn of(sections: &Sections) -> &'static dyn Mode {
    for &mode in ALL {
        if mode.section_key().is_some_and(|key| sections.has(key)) {
            return mode;
        }
    }
    &run::RunMode
}

/// Gives a mode's command the arguments `A` and a line of help.
fn define_with<A: clap::Args>(command: Command, about: &'static str) -> Command {
    A::augment_args(command).about(about).long_about(None)
}

/// Reads the arguments that [`define_with`] has declared.
fn parse<A: clap::FromArgMatches>(arguments: &ArgMatches) -> Result<A> {
    A::from_arg_matches(arguments).into_diagnostic()
}
