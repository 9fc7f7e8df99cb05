//! `mpitrial tune`: which settings are best, and safe to deploy? It races the candidates, writes the
//! winners into a file, and checks that file in fresh launches.

mod command;
mod deploy;
mod driver;
mod final_check;
mod for_program;
mod plan;
mod race;
mod report;
mod section;

use std::sync::Arc;

use clap::{ArgMatches, Command};
use miette::{IntoDiagnostic, Result};

pub use deploy::{Deploy, Deployer};
pub use driver::Tuner;
pub use final_check::{CHECK_ROUNDS, FinalCheck};
pub use plan::axes_to_tune;
pub use section::{Rule, Safety, Stage, TUNED, TUNING_FILE, Tuning, UNIFORM_CALLS_WARNING};

use super::{Mode, stored};
use crate::analysis::{Dataset, GateResults};
use crate::base::text::units::plural;
use crate::engine::drive::{self, Driver};
use crate::model::{Exit, ModeSection, Sections};
use crate::present::{self, Document, ReportOptions};
use crate::store::Run;
use crate::suite::plan::Plan;

#[derive(Debug)]
pub struct TuneMode;

impl Mode for TuneMode {
    fn name(&self) -> &'static str {
        "tune"
    }

    fn define_command(&self, command: Command) -> Command {
        let about = "Find the best settings, check them, and write a file to deploy";
        super::define_with::<command::Args>(command, about)
    }

    fn execute(&self, arguments: &ArgMatches) -> Result<Exit> {
        command::execute(super::parse(arguments)?)
    }

    fn section_key(&self) -> Option<&'static str> {
        Some(Tuning::KEY)
    }

    fn describe_task(&self, plan: &Plan, sections: &Sections, _budget: Option<f64>) -> String {
        let cells = plural(plan.cells.len(), "cell");
        let tuning: Tuning = sections.get().unwrap_or_default();
        format!("{cells}, tuning {}", tuning.axes.join(" and "))
    }

    fn drivers(&self, plan: &Arc<Plan>, run: &Run) -> Vec<Box<dyn Driver>> {
        let deployer = Deployer {
            plan: plan.clone(),
            folder: run.folder.clone(),
        };
        drive::after_pilots(plan, Tuner(Box::new(deployer)))
    }

    fn check_plan(&self, plan: &Plan) -> Result<()> {
        axes_to_tune(plan)?;
        Ok(())
    }

    fn fill_in_section(&self, plan: &Plan, sections: &mut Sections) -> Result<()> {
        let mut tuning: Tuning = sections.read().into_diagnostic()?;
        tuning.axes = axes_to_tune(plan)?;
        sections.set(&tuning);
        Ok(())
    }

    fn takes_site_limits(&self) -> bool {
        false
    }

    fn adds_cells(&self) -> bool {
        true
    }

    fn own_budget(&self, sections: &Sections) -> Option<f64> {
        sections.get::<Tuning>()?.budget
    }

    fn apply_section(&self, run: &mut Run) -> Result<()> {
        let tuning: Tuning = stored::read_section(run)?;
        run.ranking = tuning.ranking();
        Ok(())
    }

    fn is_complete(&self, run: &Run, _dataset: &Dataset) -> bool {
        Tuning::of(run).is_some_and(|tuning| tuning.stage == Stage::Done)
    }

    fn report(&self, results: GateResults, options: &ReportOptions) -> Document {
        let dataset = results.dataset;
        present::report(results, options, |document| {
            report::add(dataset, document);
            document.sections.extend(report::check(dataset));
        })
    }

    fn summary(&self, results: &GateResults) -> Document {
        present::summary(results, |document| report::add(results.dataset, document))
    }

    fn describe_product(&self, run: &Run) -> Option<String> {
        let file = run.folder.join(TUNING_FILE);
        Some(format!("tuning: {}", file.display()))
    }
}
