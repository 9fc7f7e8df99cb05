//! The arguments of `mpitrial tune`, which become the request of a new run.

use miette::Result;

use super::for_program;
use crate::model::Exit;
use crate::model::Sections;
use crate::modes::session;
use crate::modes::tune::Tuning;

#[derive(Debug, clap::Args)]
#[group(skip)]
#[command(
    mut_arg("suite", |arg| arg.help("A suite file, or the name of a bundled suite [default: collectives]")),
    mut_arg("budget", |arg| arg.help("About how long its launches may take, like 10min [default: under a third of the suite's rounds, and the check]")),
    mut_arg("rounds", |arg| arg.help("The most launches that the search may give one cell"))
)]
pub struct Args {
    #[command(flatten)]
    run: session::Args,
    /// Tune the collectives that a profiled program spent its time in, and test the result on it; --where picks its cells
    #[arg(long = "for", value_name = "RUN", requires = "out", conflicts_with_all = ["suite", "site", "program", "resume"])]
    profiled: Option<std::path::PathBuf>,
    /// Allow rules that are right only if all ranks pass the same counts and datatypes, even where MPI ignores them
    #[arg(long, conflicts_with = "resume")]
    assume_uniform_calls: bool,
}

/// Runs a suite as a tuning, or tunes for a profiled program.
pub fn execute(args: Args) -> Result<Exit> {
    let Args {
        mut run,
        profiled,
        assume_uniform_calls,
    } = args;
    run.new.selection.default_to_suite("collectives");
    run.new.request = Sections::of(&Tuning {
        budget: run.budget.take(),
        assume_uniform_calls,
        ..Tuning::default()
    });
    match profiled {
        Some(folder) => for_program::execute(&folder, run),
        None => session::execute(run),
    }
}
