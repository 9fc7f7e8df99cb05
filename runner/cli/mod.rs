//! The command line. Each command is a module with its `Args` and an `execute`, except that each
//! mode brings its own.

mod baseline;
mod best;
mod compare;
mod doctor;
mod export;
mod fabric;
mod generate;
mod history;
mod import;
mod kernels;
mod mode;
mod mpis;
mod new;
mod plan;
mod prepare;
mod report;
mod run_folders;
mod runs;
mod self_check;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use crate::base::text::secrets::{Scope, mask};
use crate::model::Exit;
use crate::present::terminal::{print, print_error, say};
use mode::ModeCommand;

/// Does this setting make MPI faster or slower here, and can you believe the answer?
#[derive(Debug, Parser)]
#[command(name = "mpitrial", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    #[command(flatten)]
    Mode(ModeCommand),
    /// Check a suite, and list its cells, commands and skips
    Plan(Box<plan::Args>),
    /// Render stored runs
    Report(report::Args),
    /// Compare runs, or one run along an axis, and gate on the outcome
    Compare(compare::Args),
    /// Name the best setting for each kernel, rank count and size
    Best(best::Args),
    /// Show trends and change points over many runs
    History(history::Args),
    /// List stored runs, with their state and outcome
    Runs(runs::Args),
    /// Print runs as tidy rows
    Export(export::Args),
    /// Shrink a run to a baseline that is small enough to check in, or print references from it
    Baseline(baseline::Args),
    /// Store the output of OSU, IMB, nccl-tests, SKaMPI or NetPIPE, or exported CSV, as a run
    Import(import::Args),
    /// List kernels, or test a plugin against the contract
    Kernels(kernels::Args),
    /// Write a working suite, site file or plugin to start from
    New(new::Args),
    /// Run a suite against itself, to learn the smallest change that shows here
    SelfCheck(Box<self_check::Args>),
    /// Build a kit ahead of time
    Prepare(prepare::Args),
    /// Say what this machine has and lacks
    Doctor(doctor::Args),
    /// Predict the link load of an InfiniBand routing
    Fabric(fabric::Args),
    /// Print shell completions, the manual page, or the JSON Schema of suites
    Generate(generate::Args),
}

/// Runs the command that the arguments name, and returns its exit code.
pub fn main() -> ExitCode {
    if let Some(answer) = crate::site::kit::identify_if_asked() {
        // The answer gets a line of its own, whatever the MPI library has printed.
        return match print(|out| writeln!(out, "\n{answer}")) {
            Ok(()) => ExitCode::SUCCESS,
            Err(_) => ExitCode::FAILURE,
        };
    }
    crate::site::kit::report_builds(|message| say(message));
    let outcome = match parse_arguments().command {
        Command::Mode(command) => command.execute(),
        Command::Best(args) => best::execute(args),
        Command::Plan(args) => plan::execute(*args),
        Command::Report(args) => report::execute(args),
        Command::Compare(args) => compare::execute(args),
        Command::History(args) => history::execute(args),
        Command::Runs(args) => runs::execute(args),
        Command::Export(args) => export::execute(args),
        Command::Baseline(args) => baseline::execute(args),
        Command::Import(args) => import::execute(args),
        Command::Kernels(args) => kernels::execute(args),
        Command::New(args) => new::execute(args),
        Command::SelfCheck(args) => self_check::execute(*args),
        Command::Prepare(args) => prepare::execute(args),
        Command::Doctor(args) => doctor::execute(args),
        Command::Fabric(args) => fabric::execute(args),
        Command::Generate(args) => generate::execute(args),
    };
    let exit = outcome.unwrap_or_else(|error| {
        print_error(&error);
        Exit::BadInput
    });
    ExitCode::from(exit.code())
}

/// Parses the command line, and exits on a mistake. The message is masked, as it may quote a secret.
fn parse_arguments() -> Cli {
    let error = match Cli::try_parse() {
        Ok(cli) => return cli,
        Err(error) => error,
    };
    let message = error.render().to_string();
    let masked = mask(&message, Scope::Configuration);
    if !error.use_stderr() || masked == message {
        error.exit();
    }
    say(masked.trim_end());
    std::process::exit(error.exit_code())
}
