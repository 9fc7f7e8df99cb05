mod scaffold;

use std::path::{Path, PathBuf};

use miette::Result;

use super::print;
use crate::model::Exit;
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

pub fn execute(args: Args) -> Result<Exit> {
    let (scaffold, next) = match &args.what {
        What::Suite { file, program } => (
            if *program {
                Scaffold::program(file)
            } else {
                Scaffold::suite(file)
            },
            format!("mpitrial run {}", quoted(file)),
        ),
        What::Plugin { dir, lang } => {
            let build = match lang {
                Language::C | Language::Fortran => "make",
                Language::Rust => "cargo build --release",
            };
            (
                Scaffold::plugin(dir, *lang),
                format!("cd {} && {build} && mpitrial run suite.toml", quoted(dir)),
            )
        }
    };
    scaffold.write()?;
    print(|out| writeln!(out, "Wrote {}. Try it:\n  {next}", scaffold.name))?;
    Ok(Exit::Ok)
}

fn quoted(path: &Path) -> String {
    let path = path.to_string_lossy();
    shlex::try_quote(&path).map_or_else(|_| path.to_string(), String::from)
}
