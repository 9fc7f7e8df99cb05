//! `mpitrial generate`: prints shell completions, the manual page, or a JSON Schema.

use std::io::{self, Write};

use clap::CommandFactory;
use clap_mangen::Man;
use miette::Result;

use super::Cli;
use crate::model::Exit;
use crate::present::terminal::print;
use crate::suite;

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Debug, clap::Subcommand)]
enum What {
    /// Completions for a shell
    Completions { shell: clap_complete::Shell },
    /// The manual page, in roff
    Man,
    /// The JSON Schema of suites or of site files, for editors
    Schema {
        #[arg(default_value = "suite")]
        of: FileKind,
    },
}

#[derive(Debug, Clone, Copy, clap::ValueEnum)]
enum FileKind {
    Suite,
    Site,
}

/// Prints what the arguments ask for.
pub fn execute(args: Args) -> Result<Exit> {
    print(|out| match args.what {
        What::Completions { shell } => {
            // The script is buffered, since the generator panics if it cannot write.
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "mpitrial", &mut script);
            out.write_all(&script)
        }
        What::Man => write_manual(out),
        What::Schema { of } => match of {
            FileKind::Suite => writeln!(out, "{:#}", suite::schema()),
            FileKind::Site => writeln!(out, "{:#}", suite::site_schema()),
        },
    })?;
    Ok(Exit::Ok)
}

/// The end of the manual page, in roff.
const EPILOGUE: &str = "\
.SH EXIT STATUS
.TP\n0\nDone; any gate passed.
.TP\n1\nA gate failed. Wins over 4.
.TP\n2\nA bad command, suite, plugin or input file; nothing was launched.
.TP\n3\nA cell failed or was contradicted, or none could run. Wins over 1 and 4.
.TP\n4\nA gate could not decide.
.TP\n129, 130, 143\nInterrupted; the run can be resumed.
.SH ENVIRONMENT
.TP\nMPITRIAL_CACHE\nWhere kits are kept. The default is $XDG_CACHE_HOME/mpitrial, or ~/.cache/mpitrial.
.TP\nMPITRIAL_SITE\nThe site file, unless --site is given.
.TP\nNO_COLOR\nTurns colour off.
";

/// Writes one manual page, with a section for each command.
fn write_manual(out: &mut dyn Write) -> io::Result<()> {
    let mut cli = Cli::command().disable_help_subcommand(true);
    cli.build();
    let page = Man::new(cli.clone());
    page.render_title(out)?;
    page.render_name_section(out)?;
    page.render_synopsis_section(out)?;
    writeln!(out, ".SH COMMANDS")?;
    for command in cli.get_subcommands() {
        write_command_section(command, out)?;
    }
    out.write_all(EPILOGUE.as_bytes())
}

/// Writes the section of a command, and then those of its subcommands.
fn write_command_section(command: &clap::Command, out: &mut dyn Write) -> io::Result<()> {
    let page = Man::new(command.clone());
    let mut roff = Vec::new();
    page.render_synopsis_section(&mut roff)?;
    page.render_description_section(&mut roff)?;
    page.render_options_section(&mut roff)?;
    let name = command.get_bin_name().unwrap_or(command.get_name());
    writeln!(out, ".SS {name}")?;
    for line in String::from_utf8_lossy(&roff).lines() {
        // The headings of the command's own page become paragraph breaks within its section.
        let line = if line.starts_with(".SH") { ".PP" } else { line };
        writeln!(out, "{line}")?;
    }
    for subcommand in command.get_subcommands() {
        write_command_section(subcommand, out)?;
    }
    Ok(())
}
