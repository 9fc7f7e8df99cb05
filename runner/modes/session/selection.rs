//! The arguments that say which suite is meant, and which part of it.

use miette::Result;

use crate::model::SuiteSource;
use crate::present::terminal::say;
use crate::suite;

/// The assignment that `--parallel` is short for.
const PARALLEL: &str = "launch.parallel=true";

#[derive(Debug, Clone, Default, clap::Args)]
pub struct Selection {
    /// A suite file, or the name of a bundled suite [default: quick]
    pub suite: Option<String>,
    /// The site file: a path or a name, either with :PARTITION, or none [default: $MPITRIAL_SITE, or else the one whose `match` fits]
    #[arg(long, value_name = "SITE")]
    pub site: Option<String>,
    /// Replace a key of the matrix (transport=shm,tcp) or of another table (launch.hostfile=hosts)
    #[arg(long, value_name = "KEY=VALUE")]
    pub set: Vec<String>,
    /// Keep only the cells, or the sizes, that have one of these values
    #[arg(long = "where", value_name = "KEY=VALUE")]
    pub filter: Vec<String>,
    /// Launch each cell exactly this often, whatever the suite's rounds and max_rounds
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u32).range(1..=1_000_000))]
    pub rounds: Option<u32>,
    /// The number of ranks, or several (1,2,4); short for --set ranks=N
    #[arg(short = 'n', value_name = "RANKS")]
    pub ranks: Option<String>,
    /// Run launches at once, each on hosts of its own; short for --set launch.parallel=true
    #[arg(long)]
    pub parallel: bool,
    /// A program with its arguments, to measure in place of a suite
    #[arg(last = true, value_name = "PROGRAM", conflicts_with = "suite")]
    pub program: Vec<String>,
    /// A stored suite, in place of `suite` and `program`. The other flags add to it.
    #[arg(skip)]
    pub source: Option<SuiteSource>,
    /// Whether `--submit`, if it is given, asks for a job.
    #[arg(skip)]
    pub submit_flag: Option<bool>,
}

impl Selection {
    /// Names the bundled suite to use if the user has given neither a suite nor a program.
    pub fn default_to_suite(&mut self, name: &str) {
        if self.program.is_empty() && self.suite.is_none() {
            self.suite = Some(name.to_owned());
        }
    }

    /// Adds `--parallel`, if it is given, to the suite of a run that is being resumed.
    pub(super) fn note_parallel_in(&self, source: &mut SuiteSource) {
        if self.parallel && source.set.last().is_none_or(|last| last != PARALLEL) {
            source.set.push(PARALLEL.to_owned());
        }
    }

    /// The assignments of `-n`, `--parallel` and `--set`, in that order.
    fn assignments(&self) -> Vec<String> {
        let mut assignments = Vec::new();
        if let Some(ranks) = &self.ranks {
            assignments.push(format!("ranks={ranks}"));
        }
        if self.parallel {
            assignments.push(PARALLEL.to_owned());
        }
        assignments.extend_from_slice(&self.set);
        assignments
    }

    /// Reads the suite that is meant with its site, and attaches the flags that change it.
    pub fn load(&self) -> Result<SuiteSource> {
        if let Some(mut source) = self.source.clone() {
            source.set.extend(self.assignments());
            source.rounds = self.rounds.or(source.rounds);
            return Ok(source);
        }
        let source = match &self.program[..] {
            [] => suite::load(self.suite.as_deref().unwrap_or("quick"))?,
            command => suite::of_program(command)?,
        };
        let set = self.assignments();
        let mut stdin = super::stdin::redirected_file();
        // Standard input may hold the suite itself, named as `/dev/stdin`.
        if stdin == std::fs::canonicalize(&source.name).ok() {
            stdin = None;
        }
        let mut source = SuiteSource {
            set,
            filter: self.filter.clone(),
            rounds: self.rounds,
            stdin,
            ..source
        };
        if let Some(line) = suite::attach_site(&mut source, self.site.as_deref(), self.submit_flag)?
        {
            say(line);
        }
        Ok(source)
    }
}
