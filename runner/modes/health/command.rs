//! The arguments of `mpitrial health`, which become the request of a new run, and the printing of
//! its verdicts.

use std::path::PathBuf;

use clap::ValueEnum;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use miette::{Result, bail};

use super::{report, rows};
use crate::analysis::{Dataset, Judgement};
use crate::base::text::quantity::fraction;
use crate::model::Exit;
use crate::model::Sections;
use crate::modes::health::Health;
use crate::modes::health::diagnosis::Diagnosis;
use crate::modes::{session, stored};
use crate::present;
use crate::present::Format;
use crate::present::terminal::{print, say};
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
    mut_arg("parallel", |arg| arg.hide(true)),
    mut_arg("budget", |arg| arg.hide(true)),
    mut_arg("retry", |arg| arg.hide(true))
)]
pub struct Args {
    #[command(flatten)]
    run: session::Args,
    #[arg(
        long,
        value_parser = outputs(),
        default_value = "text",
        ignore_case = true
    )]
    format: Output,
    /// How much worse than the others a host must be, to be called slow
    #[arg(long, value_name = "PERCENT", value_parser = fraction, default_value = "10%", conflicts_with = "resume")]
    margin: f64,
    /// Which switch each host is on: Slurm's topology.conf, or what `scontrol show topology` prints
    #[arg(long, value_name = "FILE", conflicts_with = "resume")]
    topology: Option<PathBuf>,
}

/// How the verdicts are printed.
#[derive(Debug, Clone, Copy)]
enum Output {
    Verdicts(Format),
    /// Only the names of the hosts to keep jobs off.
    Exclude,
}

/// The parser of `--format`.
fn outputs() -> impl TypedValueParser<Value = Output> {
    let formats = [Format::Text, Format::Md, Format::Json, Format::Csv];
    let mut offered = formats
        .iter()
        .filter_map(Format::to_possible_value)
        .collect_vec();
    let help = "The slow and the unreachable hosts, separated by commas, as for `sbatch --exclude`";
    offered.push(PossibleValue::new("exclude").help(help));
    PossibleValuesParser::new(offered).map(|name| match Format::from_str(&name, true) {
        Ok(format) => Output::Verdicts(format),
        Err(_) => Output::Exclude,
    })
}

/// Starts or resumes a health check. Of a complete one, it only prints the verdicts.
pub fn execute(args: Args) -> Result<Exit> {
    let Args {
        mut run,
        format,
        margin,
        topology,
    } = args;
    if run.new.selection.parallel {
        bail!(
            help = "it chooses by itself which hosts to test at once",
            "`health` takes no --parallel"
        );
    }
    if let Some(folder) = &run.resume {
        let resumed = stored::open(folder)?;
        let Some(health) = Health::of(&resumed) else {
            bail!(
                help = "`mpitrial run --resume` goes on with it",
                "{} is no run of `health`",
                folder.display()
            );
        };
        run.refuse_extension()?;
        if health.is_done {
            let judgement = print_verdicts(&resumed, format)?;
            say(present::outcome(&judgement).text().trim_end());
            return Ok(judgement.exit);
        }
    }
    if run.new.job.returns_at_once() && !matches!(format, Output::Verdicts(Format::Text)) {
        bail!(
            help = "add --wait, or give --format to `health --resume` once the job has ended",
            "--submit returns before there are verdicts to print"
        );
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
    run.new.request = Sections::of(&Health {
        margin,
        switches,
        ..Health::default()
    });
    session::execute_and_print(run, |run| print_verdicts(run, format).map(drop))
}

/// Prints the verdicts of a health check, and returns what they mean for the exit code.
fn print_verdicts(run: &Run, output: Output) -> Result<Judgement> {
    let Some(diagnosis) = Diagnosis::of(run) else {
        bail!("this is no run of `health`");
    };
    let judgement = diagnosis.judgement();
    let notices = present::essential_notices(&Dataset::of(run));
    let is_for_people = matches!(output, Output::Verdicts(format) if !format.is_for_programs());
    if !is_for_people {
        for notice in &notices {
            say(notice.line());
        }
    }
    let Output::Verdicts(format) = output else {
        print(|out| writeln!(out, "{}", hosts_to_exclude(&diagnosis)))?;
        return Ok(judgement);
    };
    let mut document = report::verdicts(&diagnosis);
    document.notices = notices;
    // On a terminal, the outcome goes to standard error instead.
    if format != Format::Text {
        document.outcome = present::outcome(&judgement).outcome;
    }
    format.print(|| document, |sink| rows::health_rows(&diagnosis, sink))?;
    Ok(judgement)
}

/// The names of the slow and the unreachable hosts, without any `user@`, separated by commas.
fn hosts_to_exclude(diagnosis: &Diagnosis) -> String {
    let hosts = diagnosis.health.hosts.iter().zip(&diagnosis.hosts);
    hosts
        .filter(|(_, finding)| finding.verdict.is_bad())
        .filter_map(|(host, _)| host.name.rsplit('@').next())
        .join(",")
}
