//! `mpitrial self-check`.

use std::path::Path;

use miette::{Result, bail};

use super::run::{NewRun, perform};
use super::stored::{Format, Where};
use crate::analysis::{Dataset, Judgement, SelfCheck, Verdict};
use crate::model::{Exit, SuiteSource};
use crate::store::Run;
use crate::suite::{Measure, Suite};
use crate::{export, present};

/// Fewer would seldom meet a slow spell of the machine.
const ROUNDS: u32 = 60;

#[derive(Debug, clap::Args)]
#[command(
    mut_arg("suite", |arg| arg.help("A suite file, the name of a bundled suite, or a stored run [default: quick]")),
    mut_arg("rounds", |arg| arg.help("Launches of each cell, half for each side [default: 60]"))
)]
pub struct Args {
    #[command(flatten)]
    new: NewRun,
    /// The margin that a gate would have
    #[arg(long, value_name = "PERCENT", default_value = "5%", value_parser = crate::text::quantity::fraction)]
    margin: f64,
    #[arg(long, value_parser = Format::except_junit(), default_value = "text", ignore_case = true)]
    format: Format,
}

pub fn execute(
    Args {
        mut new,
        margin,
        format,
    }: Args,
) -> Result<Exit> {
    if margin <= 0.0 {
        bail!(
            help = "try `--margin 5%`",
            "no number of rounds shows a point to be within a margin of 0"
        );
    }
    let (run, terms) = match stored_run(&new)? {
        Some(run) => (run, new.selection.filter),
        None => {
            if (*new.selection.rounds.get_or_insert(ROUNDS) as usize) < SelfCheck::FEWEST_LAUNCHES {
                bail!(
                    "a self-check takes at least {} rounds",
                    SelfCheck::FEWEST_LAUNCHES
                );
            }
            let (run, stopped) = perform(&new, false, None)?;
            super::say(format_args!("the launches are in {}", run.folder.display()));
            if let Some(exit) = stopped {
                return Ok(exit);
            }
            (run, Vec::new())
        }
    };

    let dataset = Dataset::of(&run);
    let selector = Where { terms }.selector(&[&dataset])?;
    let dataset = dataset.select(&selector);
    let cells = Judgement::of(&dataset, &[], &[], false);
    cells.reasons.iter().for_each(super::warn);
    let check = SelfCheck::of(&dataset, margin, gate_rounds(&run));
    if check.points.is_empty() {
        let fewest = SelfCheck::FEWEST_LAUNCHES;
        super::say(format_args!(
            "no point has the {fewest} launches that a self-check takes"
        ));
        return Ok(cells.exit.max(Exit::Undecided));
    }
    format.print(
        || present::self_check(&check, &dataset),
        |sink| export::self_check_rows(&check, &dataset, sink),
    )?;
    let is_false_alarm = check
        .points
        .iter()
        .any(|point| point.interleaved == Verdict::Regressed);
    Ok(cells.exit.max(if is_false_alarm {
        Exit::GateFailed
    } else {
        Exit::Ok
    }))
}

/// The rounds that the run's suite states, or the default. The run itself may have had more.
fn gate_rounds(run: &Run) -> u32 {
    let mut measure = Measure::default();
    // A baseline or an import has no suite.
    if let Some(source) = &run.header.suite
        && let Ok(suite) = Suite::parse(&SuiteSource {
            rounds: None,
            ..source.clone()
        })
        && let Some(rounds) = suite.measure.get("rounds")
        && measure.set("rounds", rounds).is_ok()
    {
        return measure.rounds;
    }
    Measure::default().rounds
}

/// The run that is named in place of a suite. A folder that only has a bundled suite's name is none.
fn stored_run(new: &NewRun) -> Result<Option<Run>> {
    let selection = &new.selection;
    let folder = selection.suite.as_ref().map(Path::new);
    let Some(folder) = folder.filter(|folder| folder.join(crate::store::HEADER_FILE).exists())
    else {
        return Ok(None);
    };
    if !selection.set.is_empty() || selection.rounds.is_some() || new.out.is_some() {
        bail!(
            help = "leave out `--set`, `--rounds` and `--out`, or name a suite",
            "{} is a stored run, so nothing is launched",
            folder.display()
        );
    }
    super::open_run(folder).map(Some)
}
