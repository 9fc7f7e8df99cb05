//! `mpitrial self-check`: compares the launches of each cell with each other, to learn the smallest
//! change that a gate could show on this machine. It takes a stored run, or makes one.

use std::path::Path;

use miette::{Result, bail};

use super::run_folders;
use crate::analysis::query;
use crate::analysis::{Dataset, Judgement, SelfCheck, Verdict};
use crate::model::Exit;
use crate::modes;
use crate::modes::session::{self, Launched, NewRun};
use crate::present;
use crate::present::Format;
use crate::present::export;
use crate::present::terminal::{say, warn_all};
use crate::store::Run;
use crate::suite::{Measure, Suite};

/// Fewer rounds would seldom meet a slow spell of the machine.
const DEFAULT_ROUNDS: u32 = 60;

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("suite", |arg| arg.help("A suite file, the name of a bundled suite, or a stored run [default: quick]")),
    mut_arg("rounds", |arg| arg.help("Launches of each cell, half for each side [default: 60]"))
)]
pub struct Args {
    #[command(flatten)]
    new: Box<NewRun>,
    /// The margin that a gate would have
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = crate::base::text::quantity::fraction)]
    margin: f64,
    #[arg(long, value_parser = Format::parser(&Format::RESULT), default_value = "text", ignore_case = true)]
    format: Format,
}

/// Runs or opens the suite's launches, and prints the self-check.
pub fn execute(args: Args) -> Result<Exit> {
    let Args {
        mut new,
        margin,
        format,
    } = args;
    if margin <= 0.0 {
        bail!(
            help = "try `--margin 5%`",
            "no number of rounds shows a point to be within a margin of 0"
        );
    }
    if let Some(run) = stored_run(&new)? {
        return check_run(&run, &new.selection.filter, margin, format);
    }
    let rounds = *new.selection.rounds.get_or_insert(DEFAULT_ROUNDS);
    if (rounds as usize) < SelfCheck::MIN_LAUNCHES {
        bail!(
            "a self-check takes at least {} rounds",
            SelfCheck::MIN_LAUNCHES
        );
    }
    let (run, stopped) = match session::launch(&session::Args::from(*new))? {
        Launched::Run(run, stopped) => (run, stopped),
        Launched::NoRun(exit) => return Ok(exit),
    };
    say(format_args!("the launches are in {}", run.folder.display()));
    match stopped {
        Some(exit) => Ok(exit),
        None => check_run(&run, &[], margin, format),
    }
}

/// Prints the self-check of the points that the `--where` terms pick. A false alarm fails the gate.
fn check_run(run: &Run, terms: &[String], margin: f64, format: Format) -> Result<Exit> {
    let dataset = Dataset::of(run);
    let selector = query::selector(terms, &[&dataset])?;
    let dataset = dataset.select(&selector);
    let judgement = Judgement::of(&dataset, &[], &[], false);
    warn_all(&judgement.reasons);
    let check = SelfCheck::of(&dataset, margin, gate_rounds(run));
    if check.points.is_empty() {
        let fewest = SelfCheck::MIN_LAUNCHES;
        say(format_args!(
            "no point has the {fewest} launches that a self-check takes"
        ));
        return Ok(judgement.exit.max(Exit::Undecided));
    }
    format.print(
        || present::self_check(&check, &dataset),
        |sink| export::self_check_rows(&check, &dataset, sink),
    )?;
    let is_false_alarm = check
        .points
        .iter()
        .any(|point| point.interleaved == Verdict::Regressed);
    let exit = if is_false_alarm {
        Exit::GateFailed
    } else {
        Exit::Ok
    };
    Ok(judgement.exit.max(exit))
}

/// The rounds that a gate would have: those that the run's suite states, or the default. The run
/// itself may have had more.
fn gate_rounds(run: &Run) -> u32 {
    stated_rounds(run).unwrap_or(Measure::default().rounds)
}

fn stated_rounds(run: &Run) -> Option<u32> {
    // A baseline or an import has no suite.
    let mut source = run.header.suite.clone()?;
    source.rounds = None;
    let suite = Suite::parse(&source).ok()?;
    let mut measure = Measure::default();
    measure.set("rounds", suite.measure.get("rounds")?).ok()?;
    Some(measure.rounds)
}

/// Opens the run that is named in place of a suite, if one is. A folder that holds no run is passed
/// over, since it may just have the name of a bundled suite.
fn stored_run(new: &NewRun) -> Result<Option<Run>> {
    let selection = &new.selection;
    let Some(name) = &selection.suite else {
        return Ok(None);
    };
    let folder = Path::new(name);
    if !run_folders::is_run(folder) {
        return Ok(None);
    }
    if new.describes_launches() {
        bail!(
            help = "leave out `--set`, `-n`, `--rounds`, `--seed`, `--label`, `--out` and the flags for a job, or name a suite",
            "{} is a stored run, so nothing is launched",
            folder.display()
        );
    }
    modes::stored::open(folder).map(Some)
}
