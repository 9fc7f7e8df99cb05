//! `mpitrial new`: writes a working suite or plugin to start from, and says how to run it.

mod scaffold;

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
}

/// Writes the scaffold that the arguments ask for.
pub fn execute(args: Args) -> Result<Exit> {
    let scaffold = match &args.what {
        What::Suite { file, program } if *program => Scaffold::program(file),
        What::Suite { file, .. } => Scaffold::suite(file),
        What::Plugin { dir, lang } => Scaffold::plugin(dir, *lang),
    };
    scaffold.write()?;
    let command = command_to_try(&args.what);
    print(|out| writeln!(out, "Wrote {}. Try it:\n  {command}", scaffold.name))?;
    Ok(Exit::Ok)
}

/// The shell command that builds and runs what was written.
fn command_to_try(what: &What) -> String {
    match what {
        What::Suite { file, .. } => format!("mpitrial run {}", quoted(file)),
        What::Plugin { dir, lang } => {
            let build = match lang {
                Language::C | Language::Fortran => "make",
                Language::Rust => "cargo build --release",
            };
            format!("cd {} && {build} && mpitrial run suite.toml", quoted(dir))
        }
    }
}

/// A path as one word for the shell.
fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    match shlex::try_quote(&path) {
        Ok(word) => word.into_owned(),
        Err(_) => path.to_string(),
    }
}
