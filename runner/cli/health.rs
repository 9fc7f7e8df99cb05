//! `mpitrial health`: a run whose header says that it checks its hosts.

use std::path::PathBuf;

use itertools::Itertools;
use miette::{Result, bail, miette};

use super::{open_run, print, run, say, stored};
use crate::analysis::health::Diagnosis;
use crate::model::{Exit, Health};
use crate::store::Run;
use crate::text::quantity::fraction;
use crate::{export, hosts, present};

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(
    mut_arg("suite", |arg| arg.help("A suite file with the tests [default: health]")),
    mut_arg("rounds", |arg| arg.help("The launches of each test of a host, and the partners that each host gets")),
    mut_arg("resume", |arg| arg.help("Go on with the run in this folder; of a complete one, print the verdicts")),
    mut_arg("strict", |arg| arg.help("Exit 4 if a test is not available")),
    mut_arg("program", |arg| arg.hide(true)),
    mut_arg("ranks", |arg| arg.hide(true)),
    mut_arg("budget", |arg| arg.hide(true)),
    mut_arg("retry", |arg| arg.hide(true))
)]
pub struct Args {
    #[command(flatten)]
    run: run::Args,
    #[arg(
        long,
        value_enum,
        default_value = "text",
        ignore_case = true,
        conflicts_with = "submit"
    )]
    format: Format,
    /// How much worse than the others a host must be, to be called slow
    #[arg(long, value_name = "PERCENT", value_parser = fraction, default_value = "10%", conflicts_with = "resume")]
    margin: f64,
    /// Which switch each host is on: Slurm's topology.conf, or what `scontrol show topology` prints
    #[arg(long, value_name = "FILE", conflicts_with = "resume")]
    topology: Option<PathBuf>,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, clap::ValueEnum)]
pub enum Format {
    #[default]
    Text,
    /// Short enough for a ticket or a job summary
    Md,
    Json,
    Csv,
    /// The slow and the unreachable hosts, separated by commas, as for `sbatch --exclude`
    Exclude,
}

pub fn execute(
    Args {
        mut run,
        format,
        margin,
        topology,
    }: Args,
) -> Result<Exit> {
    if let Some(folder) = &run.resume {
        let stored = open_run(folder)?;
        let help = "`mpitrial run --resume` goes on with it";
        let health = stored.header.health.as_ref();
        let health = health
            .ok_or_else(|| miette!(help = help, "{} is no run of `health`", folder.display()))?;
        run.refuse_extension()?;
        if health.is_done {
            let judgement = tell(&stored, format)?;
            say(present::outcome(&judgement).text().trim_end());
            return Ok(judgement.exit);
        }
    }
    if run.budget.is_some() {
        bail!(
            help = "--rounds and --where make it shorter",
            "`health` takes no --budget"
        );
    }
    if margin <= 0.0 {
        bail!(
            help = "no two hosts are exactly alike",
            "the margin must be above 0"
        );
    }
    if run.new.selection.program.is_empty() {
        run.new
            .selection
            .suite
            .get_or_insert_with(|| "health".to_owned());
    }
    let switches = topology
        .as_deref()
        .map(hosts::from_topology)
        .transpose()?
        .unwrap_or_default();
    run.new.health = Some(Health {
        margin,
        switches,
        ..Health::default()
    });
    run.verdicts_as = format;
    run::execute(run)
}

/// Prints the verdicts of a run of `health`.
pub fn tell(run: &Run, format: Format) -> Result<crate::analysis::Judgement> {
    let diagnosis = Diagnosis::of(run).ok_or_else(|| miette!("this is no run of `health`"))?;
    let judgement = diagnosis.judgement();
    let format = match format {
        Format::Text => {
            return print(|out| write!(out, "{}", present::health(&diagnosis).text()))
                .map(|()| judgement);
        }
        Format::Md => stored::Format::Md,
        Format::Json => stored::Format::Json,
        Format::Csv => stored::Format::Csv,
        Format::Exclude => {
            let hosts = diagnosis.health.hosts.iter().zip(&diagnosis.hosts);
            let bad = hosts.filter(|(_, finding)| finding.verdict.is_bad());
            let list = bad
                .filter_map(|(host, _)| host.name.rsplit('@').next())
                .join(",");
            return print(|out| writeln!(out, "{list}")).map(|()| judgement);
        }
    };
    let outcome = present::outcome(&judgement).outcome;
    let document = || present::Document {
        outcome,
        ..present::health(&diagnosis)
    };
    format.print(document, |sink| export::health_rows(&diagnosis, sink))?;
    Ok(judgement)
}
