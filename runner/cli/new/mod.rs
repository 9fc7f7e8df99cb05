//! `mpitrial new`: writes a working suite, plugin or site file to start from, and says how to try it.

mod scaffold;
mod site;

use std::path::{Path, PathBuf};

use miette::Result;

use crate::model::Exit;
use crate::present::terminal::print;
use scaffold::{Language, Scaffold};

#[derive(Debug, clap::Args)]
pub struct Args {
    #[command(subcommand)]
    what: What,
}

#[derive(Debug, clap::Subcommand)]
enum What {
    /// Write a small suite, with comments
    Suite {
        /// A file that does not exist yet
        file: PathBuf,
        /// For an existing program, with a sample to stand in for yours
        #[arg(long)]
        program: bool,
    },
    /// Write a plugin with one kernel, its build file, and a suite that runs it
    Plugin {
        /// Its folder, which gives the plugin its name
        dir: PathBuf,
        /// The kernel's language
        #[arg(long, default_value = "c", ignore_case = true)]
        lang: Language,
    },
    /// Write a site file with the MPIs, batch system and interfaces that are found here
    Site {
        /// A file that does not exist yet [default: sites/NAME.toml]
        file: Option<PathBuf>,
    },
}

/// Writes what the arguments ask for.
pub fn execute(args: Args) -> Result<Exit> {
    match args.what {
        What::Suite { file, program } => write_suite(&file, program)?,
        What::Plugin { dir, lang } => write_plugin(&dir, lang)?,
        What::Site { file } => write_site(file.as_deref())?,
    }
    Ok(Exit::Ok)
}

fn write_suite(file: &Path, is_for_program: bool) -> Result<()> {
    let scaffold = if is_for_program {
        Scaffold::program(file)
    } else {
        Scaffold::suite(file)
    };
    scaffold.write()?;
    announce(&scaffold.name, &format!("mpitrial run {}", quoted(file)))
}

fn write_plugin(dir: &Path, language: Language) -> Result<()> {
    let scaffold = Scaffold::plugin(dir, language);
    scaffold.write()?;
    let build = match language {
        Language::C | Language::Fortran => "make",
        Language::Rust => "cargo build --release",
    };
    let command = format!("cd {} && {build} && mpitrial run suite.toml", quoted(dir));
    announce(&scaffold.name, &command)
}

fn write_site(file: Option<&Path>) -> Result<()> {
    let file = site::write(file)?;
    let command = format!("mpitrial plan quick --site {}", quoted(&file));
    announce(&file.to_string_lossy(), &command)
}

/// Says what was written, and which shell command tries it.
fn announce(what: &str, command: &str) -> Result<()> {
    print(|out| writeln!(out, "Wrote {what}. Try it:\n  {command}"))
}

/// A path as one word for the shell.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    match shlex::try_quote(&path) {
        Ok(word) => word.into_owned(),
        Err(_) => path.to_string(),
    }
}
