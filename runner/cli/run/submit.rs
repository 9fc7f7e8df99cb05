//! `mpitrial run --submit`.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use miette::{Result, bail, miette};
use serde::{Deserialize, Serialize};

use super::{Args, NewRun, fresh_folder, resume};
use crate::batch::{self, BatchSystem, Submission};
use crate::cli::{open_run, print, say};
use crate::execute::{self, Inputs};
use crate::files::{cannot, write_whole};
use crate::kit::Resolver;
use crate::model::{Exit, Health, SuiteSource, Tuning};
use crate::plan::{Cell, Plan};
use crate::store::{Store, masking};
use crate::suite::Suite;
use crate::text::secrets::shell_word;
use crate::text::units::{duration, plural};

/// What to ask the batch system for, in place of what `[launch]` says.
#[derive(Debug, Clone, clap::Args)]
pub struct Batch {
    /// With --submit: the partition or queue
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
        let texts = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time_limit", &self.time_limit),
        ];
        // A JSON string is a TOML string.
        let texts = texts.map(|(key, text)| {
            Some(format!(
                "launch.{key}={}",
                serde_json::json!(text.as_ref()?)
            ))
        });
        texts
            .into_iter()
            .flatten()
            .chain(self.nodes.map(|nodes| format!("launch.nodes={nodes}")))
    }
}

/// A suite as it was submitted. The job may start days later, when its files have been edited.
#[derive(Serialize, Deserialize)]
pub struct Submitted {
    pub suite: SuiteSource,
    pub tuning: Option<Tuning>,
    pub health: Option<Health>,
    /// The hashes of its plugins and programs.
    pub plugins: BTreeMap<String, String>,
}

impl Submitted {
    fn new(
        mut suite: SuiteSource,
        plan: &Plan,
        tuning: Option<Tuning>,
        health: Option<Health>,
    ) -> Result<Submitted> {
        // One that is not set here may be the batch system's to set.
        suite.variables = plan
            .suite
            .variables
            .clone()
            .into_iter()
            .filter(|(_, value)| value.is_some())
            .collect();
        let plugins = Inputs::of(plan)?
            .hashes()
            .filter(|(key, _)| key.starts_with("plugin."))
            .collect();
        masking::mask_suite(&mut suite);
        Ok(Submitted {
            suite,
            tuning,
            health,
            plugins,
        })
    }

    fn write(&self, file: &Path) -> Result<()> {
        write_whole(file, &masking::to_json(self)?)
    }

    pub fn read(file: &Path) -> Result<Submitted> {
        let bytes = std::fs::read(file).map_err(cannot("read", file))?;
        let mut job: Submitted = serde_json::from_slice(&bytes)
            .map_err(|error| miette!("{}: {error}", file.display()))?;
        job.suite = masking::restore_suite(&job.suite)?;
        Ok(job)
    }

    pub fn check(&self, inputs: &Inputs) -> Result<()> {
        for (key, hash) in inputs.hashes() {
            if self.plugins.get(&key).is_some_and(|then| *then != hash) {
                let plugin = key.split('.').nth(1).unwrap_or_default();
                bail!(
                    help = "submit the suite again",
                    "the plugin {plugin} has changed since the job was submitted"
                );
            }
        }
        Ok(())
    }
}

/// Reads the value of `--submit`.
pub fn systems() -> impl TypedValueParser<Value = &'static dyn BatchSystem> {
    let able = || {
        batch::ALL
            .iter()
            .copied()
            .filter(|system| system.can_submit())
    };
    PossibleValuesParser::new(able().map(|system| system.about().name)).try_map(move |name| {
        able()
            .find(|system| system.about().name == name)
            .ok_or("no such batch system")
    })
}

/// The plan that the job will have, but with this machine's cores. Unless the suite says how many
/// nodes it wants, it gets as many as its `ranks_per_host` needs.
fn plan_job(suite: Suite) -> Result<Arc<Plan>> {
    let is_time = |arg: &&String| {
        ["walltime=", "h_rt=", "--time=", "--time-limit"]
            .iter()
            .any(|word| arg.contains(word))
            || ["-W", "-t", "--time"].contains(&arg.as_str())
    };
    // To PBS, `-W` gives attributes.
    let (args, is_attribute) = (&suite.launch.resources.submit_args, |pair: &[String]| {
        pair[0] == "-W" && pair[1].contains('=')
    });
    if let Some(arg) = args
        .iter()
        .filter(is_time)
        .find(|arg| *arg != "-W" || !args.windows(2).any(is_attribute))
    {
        bail!(
            help = "set `time_limit` instead, so that the run knows when to stop",
            "`submit_args` sets the job's time with {arg}"
        );
    }
    let (hosts, asked) = (
        suite.launch.hosts_within(None)?,
        suite.launch.resources.nodes,
    );
    let resolver = Resolver::new(suite)?;
    let plan = Plan::new(&resolver, hosts.clone().or_unnamed(asked.unwrap_or(1)))?;
    let needs = |cell: &Cell| {
        Some(
            cell.settings
                .ranks
                .0
                .div_ceil(cell.settings.ranks_per_host.0?),
        )
    };
    match plan.cells.iter().filter_map(needs).max() {
        Some(nodes @ 2..) if asked.is_none() && plan.hosts.unnamed => {
            Plan::new(&resolver, hosts.or_unnamed(nodes))
        }
        _ => Ok(plan),
    }
}

fn slots(plan: &Plan) -> u32 {
    let busiest = |cell: &Cell| {
        let layout = plan
            .hosts
            .layout(cell.settings.ranks.0, cell.settings.ranks_per_host.0)
            .ok()?;
        Some(
            layout
                .into_iter()
                .max()?
                .saturating_mul(cell.settings.threads.0),
        )
    };
    plan.runnable()
        .filter_map(busiest)
        .max()
        .unwrap_or(1)
        .clamp(1, plan.hosts.cores())
}

/// Checks the suite and builds its kits here, where there is a compiler, and leaves the rest to a job.
pub fn execute(args: &Args, system: &dyn BatchSystem) -> Result<Exit> {
    let NewRun {
        selection,
        out,
        seed,
        label,
        ..
    } = &args.new;
    let mut stored = args.resume.as_deref().map(open_run).transpose()?;
    if let Some(run) = &mut stored {
        resume::extend(run, args)?;
    }
    out.iter()
        .try_for_each(|folder| Store::ensure_free(folder))?;
    let mut source = stored
        .as_ref()
        .map_or_else(|| selection.load(), resume::stored_suite)?;
    source.set.extend(args.batch.assignments());
    let plan = execute::with_kits(crate::cli::plan::checked(plan_job(Suite::parse(
        &source,
    )?)?)?)?;
    let tuning = stored
        .as_ref()
        .map_or(&args.new.tuning, |run| &run.header.tuning)
        .clone();
    if tuning.is_some() {
        plan.axes_to_tune()?;
    }
    args.new
        .health
        .iter()
        .filter(|_| stored.is_none())
        .try_for_each(|asked| plan.health(asked).map(drop))?;
    let is_health = stored
        .as_ref()
        .map_or(&args.new.health, |run| &run.header.health)
        .is_some();
    let folder = args
        .resume
        .clone()
        .or(out.clone())
        .map_or_else(|| fresh_folder(&plan.suite.name), Ok)?;
    let folder = std::path::absolute(&folder).map_err(cannot("find", &folder))?;

    let mut words = vec!["run".to_owned()];
    if stored.is_some() {
        words.push(format!("--resume={}", folder.display()));
        words.extend(
            selection
                .filter
                .iter()
                .map(|filter| format!("--where={filter}")),
        );
        words.extend(selection.rounds.map(|rounds| format!("--rounds={rounds}")));
    } else {
        let file = folder.join("logs/submitted.json");
        Submitted::new(source, &plan, tuning.clone(), args.new.health.clone())?.write(&file)?;
        words.extend([
            format!("--out={}", folder.display()),
            format!("--submitted={}", file.display()),
        ]);
        words.extend(args.budget.map(|seconds| format!("--budget={seconds}s")));
        words.extend(seed.map(|seed| format!("--seed={seed}")));
        words.extend(
            label
                .iter()
                .map(|(key, value)| format!("--label={key}={value}")),
        );
    }
    for (flag, is_given) in [("--strict", args.strict), ("--retry", args.retry)] {
        if is_given {
            words.push(flag.to_owned());
        }
    }
    let program = std::env::current_exe().map_err(cannot("find", Path::new("mpitrial itself")))?;
    let words = Vec::from_iter(
        [program.display().to_string()]
            .iter()
            .chain(&words)
            .map(|word| shell_word(word)),
    );
    let (logs, script) = (&folder.join("logs"), &folder.join("logs/job.sh"));

    let (launches, seconds) = plan.estimate(true);
    let budget = stored.as_ref().map_or(args.budget, |run| run.header.budget);
    // Some runs add cells as they go, so those that they have do not say what is left.
    let left = stored
        .filter(|_| tuning.is_none() && !is_health)
        .map_or(1.0, |run| {
            let due: u64 = run
                .header
                .cells
                .iter()
                .filter(|cell| cell.skip.is_none())
                .map(|cell| u64::from(cell.max_rounds.unwrap_or(cell.rounds)))
                .sum();
            let done = run
                .launches
                .iter()
                .filter(|launch| launch.no_result.is_none())
                .count();
            due.saturating_sub(done as u64) as f64 / launches.max(1) as f64
        });
    // The estimate is rough, and a job that ends early costs nothing.
    // A health run may have to test suspects again, and to wait for launches that hang.
    let spare = if is_health {
        1200.0 + 3.0 * f64::from(plan.hosts.scale().hosts)
    } else {
        300.0
    };
    let seconds = match budget {
        Some(budget) => 1.5 * budget + 3.0 * plan.estimate(false).1,
        None => {
            (3.0 * left * seconds).max(1.5 * tuning.and_then(|tuning| tuning.budget).unwrap_or(0.0))
        }
    } + spare;
    let (name, hosts, resources) = (&plan.suite.name, &plan.hosts, &plan.suite.launch.resources);
    let submission = Submission {
        name,
        script,
        logs,
        hosts,
        resources,
        slots: slots(&plan),
        seconds,
    };
    let here = std::env::current_dir().map_err(cannot("find", Path::new("the working folder")))?;
    // PBS starts a job at home, and few batch systems tell it when its time is up.
    let (here, ends) = (
        shell_word(&here.to_string_lossy()),
        format!(
            "{}=$(($(date +%s) + {}))",
            batch::ENDS,
            60 * submission.minutes()
        ),
    );
    write_whole(
        script,
        format!(
            "#!/bin/sh\ncd {here}\nexport {ends}\nexec {}\n",
            words.join(" ")
        )
        .as_bytes(),
    )?;
    let (job, seconds) = system.submit(&submission)?;
    say(format_args!(
        "submitted for {} and {}; the run and the job's output go to {}",
        plural(hosts.scale().hosts as usize, "node"),
        duration(seconds),
        folder.display()
    ));
    print(|out| writeln!(out, "{job}"))?;
    Ok(Exit::Ok)
}
