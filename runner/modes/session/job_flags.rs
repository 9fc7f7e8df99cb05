//! The flags that concern a batch job, and the choice between submitting one and running here.

use clap::builder::{PossibleValuesParser, TypedValueParser};
use miette::{Result, bail};

use crate::base::text::escape::toml_text;
use crate::model::SuiteSource;
use crate::site::batch::{self, BatchSystem};
use crate::suite::Suite;

// The flags that replace what `[launch]` says about a job. A doc comment here would become help text.
#[derive(Debug, Clone, clap::Args)]
pub struct JobFlags {
    /// Run it as a batch job, and print the job's number; `none` runs here, whatever `submit` under [launch] says
    #[arg(long, value_name = "SYSTEM", value_parser = targets())]
    submit: Option<Target>,
    /// With --submit: wait for the job, show what it prints, and exit as its run does
    #[arg(long)]
    wait: bool,
    /// For a submitted job: the partition or queue
    #[arg(long, value_name = "NAME")]
    partition: Option<String>,
    /// For a submitted job: the account to charge
    #[arg(long, value_name = "NAME")]
    account: Option<String>,
    /// For a submitted job: how many nodes [default: as many as the suite's hosts or ranks_per_host need]
    #[arg(long, value_name = "N")]
    nodes: Option<u32>,
    /// For a submitted job: such as 90min [default: from the plan's estimate]
    #[arg(long, value_name = "TIME")]
    time_limit: Option<String>,
}

/// The value of `--submit`.
#[derive(Debug, Clone, Copy)]
enum Target {
    Here,
    Job(&'static dyn BatchSystem),
}

/// The parser for the value of `--submit`.
fn targets() -> impl TypedValueParser<Value = Target> {
    let names = batch::choices().into_iter().map(|(name, _)| name);
    PossibleValuesParser::new(names).map(|name| {
        let choice = batch::choices().into_iter().find(|choice| choice.0 == name);
        match choice {
            Some((_, Some(system))) => Target::Job(system),
            _ => Target::Here,
        }
    })
}

impl JobFlags {
    /// Whether the command is to return as soon as its job is queued, and so sees no results.
    pub fn returns_at_once(&self) -> bool {
        matches!(self.submit, Some(Target::Job(_))) && !self.wait
    }

    /// Whether `--submit`, if it is given, asks for a job.
    pub(super) fn submit_flag(&self) -> Option<bool> {
        self.submit.map(|target| matches!(target, Target::Job(_)))
    }

    /// Whether any of the flags is given.
    pub(super) fn any(&self) -> bool {
        self.submit.is_some() || self.wait || !self.assignments().is_empty()
    }

    /// The batch system to submit to, or `None` to run here. `--submit none` is noted in `source`.
    pub(super) fn choose_system(
        &self,
        source: &mut SuiteSource,
    ) -> Result<Option<&'static dyn BatchSystem>> {
        let system = match self.submit {
            Some(Target::Job(system)) => Some(system),
            Some(Target::Here) => {
                // A resume would otherwise add a job's launches to those that were made here.
                if Suite::parse(source)?.launch.submit.is_some() {
                    source.set.push("launch.submit=none".to_owned());
                }
                None
            }
            None => system_to_submit_to(&Suite::parse(source)?),
        };
        if system.is_none() && !self.assignments().is_empty() {
            bail!(
                help = "add `--submit SYSTEM`; outside a job, `submit` under [launch] does as well",
                "--partition, --account, --nodes and --time-limit are for a submitted job, and this run submits none"
            );
        }
        Ok(system)
    }

    /// What the flags ask of the batch system, as assignments for `--set`, so that a resume remembers it.
    pub(super) fn assignments(&self) -> Vec<String> {
        let texts = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time_limit", &self.time_limit),
        ];
        let mut assignments = Vec::new();
        for (key, text) in texts {
            if let Some(text) = text {
                assignments.push(format!("launch.{key}={}", toml_text(text)));
            }
        }
        if let Some(nodes) = self.nodes {
            assignments.push(format!("launch.nodes={nodes}"));
        }
        assignments
    }
}

/// The batch system that `submit` under `[launch]` names, unless we are in a job already.
pub fn system_to_submit_to(suite: &Suite) -> Option<&'static dyn BatchSystem> {
    let system = suite.launch.submit?;
    if batch::is_in_job() {
        None
    } else {
        Some(system)
    }
}
