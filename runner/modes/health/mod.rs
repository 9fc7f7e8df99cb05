//! `mpitrial health`: which hosts and links are slow or unreachable? It tests all of them, retests
//! the suspects, and gives each a verdict.

mod command;
pub mod diagnosis;
mod driver;
mod plan;
mod report;
mod rows;
mod section;

use std::io;
use std::sync::Arc;

use clap::{ArgMatches, Command};
use miette::{IntoDiagnostic, Result, bail};

use diagnosis::Diagnosis;
pub use driver::HealthCheck;
pub use section::{AT_ONCE_KEY, CheckedHost, Health, HealthTest, ORDER_KEY, Step, Unit, unit_of};

use super::{Mode, ModeRows, stored};
use crate::analysis::{Dataset, GateResults};
use crate::base::text::units::plural;
use crate::engine::drive::Driver;
use crate::model::{Exit, ModeSection, Sections};
use crate::present::export::RowSink;
use crate::present::{self, Document, ReportOptions};
use crate::store::{HEADER_FILE, Run};
use crate::suite::plan::Plan;

/// A batch job gets many spare seconds, since it may have to retest suspects, and to wait for
/// launches that hang.
const SPARE_SECONDS: f64 = 1200.0;
const SPARE_SECONDS_PER_HOST: f64 = 3.0;

#[derive(Debug)]
pub struct HealthMode;

impl Mode for HealthMode {
    fn name(&self) -> &'static str {
        "health"
    }

    fn define_command(&self, command: Command) -> Command {
        let about = "Name the slow or unreachable hosts and links";
        super::define_with::<command::Args>(command, about)
    }

    fn execute(&self, arguments: &ArgMatches) -> Result<Exit> {
        command::execute(super::parse(arguments)?)
    }

    fn section_key(&self) -> Option<&'static str> {
        Some(Health::KEY)
    }

    fn describe_task(&self, plan: &Plan, _sections: &Sections, _budget: Option<f64>) -> String {
        format!("testing {}", plural(plan.hosts.names().len(), "host"))
    }

    fn drivers(&self, _plan: &Arc<Plan>, _run: &Run) -> Vec<Box<dyn Driver>> {
        vec![Box::new(HealthCheck)]
    }

    fn fill_in_section(&self, plan: &Plan, sections: &mut Sections) -> Result<()> {
        let request: Health = sections.read().into_diagnostic()?;
        sections.set(&plan::complete(plan, &request)?);
        Ok(())
    }

    fn refresh_section(&self, plan: &Plan, sections: &mut Sections) -> Result<()> {
        let mut health: Health = sections.read().into_diagnostic()?;
        plan::note_lost_hosts(plan, &mut health)?;
        sections.set(&health);
        Ok(())
    }

    fn may_lose_hosts(&self) -> bool {
        true
    }

    fn may_run_side_by_side(&self) -> bool {
        false
    }

    fn takes_site_limits(&self) -> bool {
        false
    }

    fn adds_cells(&self) -> bool {
        true
    }

    fn spare_job_seconds(&self, plan: &Plan) -> f64 {
        SPARE_SECONDS + SPARE_SECONDS_PER_HOST * f64::from(plan.hosts.machine_size().hosts)
    }

    fn apply_section(&self, run: &mut Run) -> Result<()> {
        let health: Health = stored::read_section(run)?;
        if !health.fits(run.header.cells.len()) {
            let file = run.folder.join(HEADER_FILE);
            bail!(
                "{}: `health` names a host or a cell that the run lacks",
                file.display()
            );
        }
        Ok(())
    }

    fn needs_observations(&self) -> bool {
        true
    }

    fn is_complete(&self, run: &Run, _dataset: &Dataset) -> bool {
        Health::of(run).is_some_and(|health| health.is_done)
    }

    // A health run always has a diagnosis. If one is missing all the same, `judge`, `report` and
    // `summary` treat the run as a plain one, so that none of them panics.
    fn judge<'a>(&self, dataset: &'a Dataset, strict: bool) -> GateResults<'a> {
        let Some(diagnosis) = Diagnosis::of_dataset(dataset) else {
            return GateResults::as_planned(dataset, strict);
        };
        GateResults {
            dataset,
            comparisons: Vec::new(),
            limits: Vec::new(),
            judgement: diagnosis.judgement(),
        }
    }

    fn report(&self, results: GateResults, options: &ReportOptions) -> Document {
        let Some(diagnosis) = Diagnosis::of_dataset(results.dataset) else {
            return present::report(results, options, |_| {});
        };
        let mut document = report::report(&diagnosis);
        document.notices = present::essential_notices(results.dataset);
        present::add_provenance(&results, &mut document);
        document
    }

    fn summary(&self, results: &GateResults) -> Document {
        match Diagnosis::of_dataset(results.dataset) {
            Some(diagnosis) => Document {
                notices: present::essential_notices(results.dataset),
                ..report::verdicts(&diagnosis)
            },
            None => present::summary(results, |_| false),
        }
    }

    fn rows(&self) -> Option<ModeRows> {
        Some(ModeRows {
            about: "A host's or a bad link's verdict in a run of `health`",
            write: write_rows,
        })
    }
}

fn write_rows(run: &Run, sink: RowSink) -> io::Result<()> {
    match Diagnosis::of(run) {
        Some(diagnosis) => rows::health_rows(&diagnosis, sink),
        None => Err(io::ErrorKind::InvalidInput.into()),
    }
}
