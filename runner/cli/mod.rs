//! The command line. Each command is a module with its `Args` and an `execute`.

mod baseline;
mod best;
mod compare;
mod doctor;
mod export;
mod fabric;
mod generate;
mod health;
mod history;
mod import;
mod kernels;
mod new;
mod plan;
mod prepare;
mod report;
mod run;
mod runs;
mod selection;
mod self_check;
mod stdin;
mod stored;
mod tune;

use std::io::{self, IsTerminal, Write};
use std::path::Path;
use std::process::ExitCode;

use clap::{Parser, Subcommand};
use miette::{GraphicalReportHandler, GraphicalTheme, Result, miette};

use crate::base::text::escape::plain;
use crate::base::text::secrets::{MaskingWriter, Scope, mask};
use crate::model::Exit;
use crate::store::Run;

/// Does this setting make MPI faster or slower here, and can you believe the answer?
#[derive(Debug, Parser)]
#[command(name = "mpitrial", version)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Debug, Subcommand)]
enum Command {
    /// Run a suite and write its report
    Run(run::Args),
    /// Find the best settings, check them, and write a file to deploy
    Tune(tune::Args),
    /// Name the slow or unreachable hosts and links
    Health(health::Args),
    /// Check a suite, and list its cells, commands and skips
    Plan(plan::Args),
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
    /// Shrink a run to a baseline that is small enough to check in
    Baseline(baseline::Args),
    /// Store the output of OSU, IMB, nccl-tests, SKaMPI or NetPIPE, or exported CSV, as a run
    Import(import::Args),
    /// List kernels, or test a plugin against the contract
    Kernels(kernels::Args),
    /// Write a working suite or plugin to start from
    New(new::Args),
    /// Run a suite against itself, to learn the smallest change that shows here
    SelfCheck(self_check::Args),
    /// Build a kit ahead of time
    Prepare(prepare::Args),
    /// Say what this machine has and lacks
    Doctor(doctor::Args),
    /// Predict the link load of an InfiniBand routing
    Fabric(fabric::Args),
    /// Print shell completions, the manual page, or the JSON Schema of suites
    Generate(generate::Args),
}

/// The output formats of the commands that list something.
#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum Format {
    Text,
    Json,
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
        Command::Run(args) => run::execute(args),
        Command::Tune(args) => tune::execute(args),
        Command::Health(args) => health::execute(args),
        Command::Best(args) => best::execute(args),
        Command::Plan(args) => plan::execute(args),
        Command::Report(args) => report::execute(args),
        Command::Compare(args) => compare::execute(args),
        Command::History(args) => history::execute(args),
        Command::Runs(args) => runs::execute(args),
        Command::Export(args) => export::execute(args),
        Command::Baseline(args) => baseline::execute(args),
        Command::Import(args) => import::execute(args),
        Command::Kernels(args) => kernels::execute(args),
        Command::New(args) => new::execute(args),
        Command::SelfCheck(args) => self_check::execute(args),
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
    let masked = mask(&message, Scope::Suite);
    if !error.use_stderr() || masked == message {
        error.exit();
    }
    say(masked.trim_end());
    std::process::exit(error.exit_code())
}

/// Writes results to standard output. A reader that has gone away is no error.
pub fn print(write: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> Result<()> {
    let mut out = MaskingWriter::new(io::stdout().lock());
    match write(&mut out).and_then(|()| out.flush()) {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => {
            Err(miette!("cannot write to standard output: {error}"))
        }
        _ => Ok(()),
    }
}

/// Tells the user something on standard error, if that is still open.
pub fn say(message: impl std::fmt::Display) {
    let message = message.to_string();
    let _ = writeln!(io::stderr(), "{}", mask(&plain(&message), Scope::Output));
}

/// Writes a warning to standard error.
pub fn warn(message: impl std::fmt::Display) {
    let message = message.to_string();
    say(format_args!("warning: {}", mask(&message, Scope::Text)));
}

/// Writes each message as a warning.
fn warn_all(messages: impl IntoIterator<Item = impl std::fmt::Display>) {
    for message in messages {
        warn(message);
    }
}

/// Opens a stored run, and passes on the warnings from reading it.
pub fn open_run(folder: &Path) -> Result<Run> {
    let run = Run::open(folder)?;
    warn_all(&run.warnings);
    Ok(run)
}

/// Writes an error to standard error, with secrets masked, and in colour where that is safe.
fn print_error(error: &miette::Report) {
    let wants_colour = io::stderr().is_terminal()
        && std::env::var_os("NO_COLOR").is_none_or(|value| value.is_empty());
    let text = render_error(error, GraphicalTheme::none());
    let masked = mask(&text, Scope::Text);
    // Our own escape sequences are let through only if the text has no others, and no secret that
    // they could split.
    if wants_colour && plain(&masked) == text {
        let coloured = render_error(error, GraphicalTheme::ascii());
        let _ = writeln!(io::stderr(), "{}", coloured.trim());
    } else {
        say(masked.trim());
    }
}

fn render_error(error: &miette::Report, mut theme: GraphicalTheme) -> String {
    theme.characters.error = "error:".to_owned();
    let handler = GraphicalReportHandler::new_themed(theme)
        .with_wrap_lines(false)
        .with_context_lines(0)
        .with_links(false);
    let mut text = String::new();
    match handler.render_report(&mut text, error.as_ref()) {
        Ok(()) => text,
        Err(_) => format!("error: {error}"),
    }
}
