//! `mpitrial health`: starts a run whose header says that it checks its hosts, and prints the
//! verdicts. `drive::HealthCheck` chooses the launches.

use std::path::PathBuf;

use itertools::Itertools;
use miette::{Result, bail};

use super::{open_run, print, run, say, stored};
use crate::analysis::Judgement;
use crate::analysis::health::Diagnosis;
use crate::base::text::quantity::fraction;
use crate::model::{Exit, Health};
use crate::present;
use crate::present::export;
use crate::site::hosts;
use crate::store::Run;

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

/// The formats in which the verdicts can be printed.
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

/// Starts or resumes a health check. Of a complete one, it only prints the verdicts.
pub fn execute(args: Args) -> Result<Exit> {
    let Args {
        mut run,
        format,
        margin,
        topology,
    } = args;
    if let Some(folder) = &run.resume {
        let stored = open_run(folder)?;
        let Some(health) = &stored.header.health else {
            bail!(
                help = "`mpitrial run --resume` goes on with it",
                "{} is no run of `health`",
                folder.display()
            );
        };
        run.refuse_extension()?;
        if health.is_done {
            let judgement = print_verdicts(&stored, format)?;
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
    run.new.selection.default_to_suite("health");
    let switches = match &topology {
        Some(file) => hosts::from_topology(file)?,
        None => Default::default(),
    };
    run.new.health = Some(Health {
        margin,
        switches,
        ..Health::default()
    });
    run.verdicts_as = format;
    run::execute(run)
}

/// Prints the verdicts of a health check, and returns what they mean for the exit code.
pub fn print_verdicts(run: &Run, format: Format) -> Result<Judgement> {
    let Some(diagnosis) = Diagnosis::of(run) else {
        bail!("this is no run of `health`");
    };
    let judgement = diagnosis.judgement();
    match format {
        Format::Text => print(|out| write!(out, "{}", present::health(&diagnosis).text()))?,
        Format::Md => print_with_outcome(&diagnosis, &judgement, stored::Format::Md)?,
        Format::Json => print_with_outcome(&diagnosis, &judgement, stored::Format::Json)?,
        Format::Csv => print_with_outcome(&diagnosis, &judgement, stored::Format::Csv)?,
        Format::Exclude => print(|out| writeln!(out, "{}", hosts_to_exclude(&diagnosis)))?,
    }
    Ok(judgement)
}

/// Prints the verdicts as rows, or as a document that includes the outcome.
fn print_with_outcome(
    diagnosis: &Diagnosis,
    judgement: &Judgement,
    format: stored::Format,
) -> Result<()> {
    let outcome = present::outcome(judgement).outcome;
    format.print(
        || present::Document {
            outcome,
            ..present::health(diagnosis)
        },
        |sink| export::health_rows(diagnosis, sink),
    )
}

/// The names of the slow and the unreachable hosts, without any `user@`, separated by commas.
fn hosts_to_exclude(diagnosis: &Diagnosis) -> String {
    let hosts = diagnosis.health.hosts.iter().zip(&diagnosis.hosts);
    hosts
        .filter(|(_, finding)| finding.verdict.is_bad())
        .filter_map(|(host, _)| host.name.rsplit('@').next())
        .join(",")
}
