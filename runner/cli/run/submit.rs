//! `mpitrial run --submit`.

use miette::Result;

use super::{Args, NewRun, fresh_folder, stored_suite};
use crate::cli::{open_run, print, say, warn};
use crate::files::cannot;
use crate::launch;
use crate::model::Exit;
use crate::store::Store;
use crate::suite::Suite;
use crate::text::units::{duration, plural};

/// What to ask the batch system for, in place of what `[launch]` says.
#[derive(Debug, clap::Args)]
pub struct Batch {
    /// With --submit: the partition
    #[arg(long, value_name = "NAME", requires = "submit")]
    partition: Option<String>,
    /// With --submit: the account to charge
    #[arg(long, value_name = "NAME", requires = "submit")]
    account: Option<String>,
    /// With --submit: how many nodes [default: as many as the suite's hosts or ranks_per_host need]
    #[arg(long, value_name = "N", requires = "submit")]
    nodes: Option<u32>,
    /// With --submit: such as 90min [default: from the plan's estimate]
    #[arg(long, value_name = "TIME", requires = "submit")]
    time_limit: Option<String>,
}

impl Batch {
    /// As for `--set`, so that the run remembers them when it is resumed.
    fn assignments(&self) -> impl Iterator<Item = String> {
        let texts =
            [("partition", &self.partition), ("account", &self.account), ("time_limit", &self.time_limit)];
        // A JSON string is a TOML string.
        let texts =
            texts.map(|(key, text)| Some(format!("launch.{key}={}", serde_json::json!(text.as_ref()?))));
        texts.into_iter().flatten().chain(self.nodes.map(|nodes| format!("launch.nodes={nodes}")))
    }
}

/// Checks the suite and builds its kits here, where there is a compiler, and leaves the rest to a job.
pub fn execute(args: &Args) -> Result<Exit> {
    let NewRun { selection, out, seed, label } = &args.new;
    let stored = args.resume.as_deref().map(open_run).transpose()?;
    out.iter().try_for_each(|folder| Store::ensure_free(folder))?;
    let mut source = stored.as_ref().map_or_else(|| selection.load(), stored_suite)?;
    source.set.extend(args.batch.assignments());
    let suite = Suite::parse(&source)?;
    let mut plan = launch::plan_job(&suite)?;
    plan.warnings.iter().for_each(warn);
    plan.prepare()?;
    let folder = args.resume.clone().or(out.clone()).map_or_else(|| fresh_folder(&suite.name), Ok)?;
    let folder = std::path::absolute(&folder).map_err(cannot("find", &folder))?;

    let mut words = vec!["run".to_owned()];
    if stored.is_some() {
        words.push(format!("--resume={}", folder.display()));
    } else {
        words.push(format!("--out={}", folder.display()));
        words.extend(source.set.iter().map(|set| format!("--set={set}")));
        words.extend(selection.filter.iter().map(|filter| format!("--where={filter}")));
        words.extend(selection.rounds.map(|rounds| format!("--rounds={rounds}")));
        words.extend(seed.map(|seed| format!("--seed={seed}")));
        words.extend(label.iter().map(|(key, value)| format!("--label={key}={value}")));
    }
    words.extend(args.strict.then(|| "--strict".to_owned()));
    words.extend(selection.suite.iter().flat_map(|name| ["--".to_owned(), name.clone()]));
    let job = launch::submit(&plan, stored.map_or(0, |run| run.launches.len()), &folder, &words)?;
    say(format_args!(
        "submitted for {} and {}; the run and the job's output go to {}",
        plural(job.nodes as usize, "node"),
        duration(60.0 * job.minutes as f64),
        folder.display()
    ));
    print(|out| writeln!(out, "{}", job.id))?;
    Ok(Exit::Ok)
}
