//! `mpitrial run --submit`: checks a suite and builds its kits here, where there is a compiler, and
//! submits a batch job whose script calls `mpitrial run` for the rest.

use std::path::Path;
use std::sync::Arc;

use clap::builder::{PossibleValuesParser, TypedValueParser};
use itertools::Itertools;
use miette::{Result, bail};

use super::submitted::Submitted;
use super::{Args, resume};
use crate::base::files::{cannot, write_whole};
use crate::base::text::secrets::shell_word;
use crate::base::text::units::{duration, plural};
use crate::engine::execute;
use crate::model::{Exit, SuiteSource};
use crate::modes::{self, stored};
use crate::present::terminal::{print, say};
use crate::site::batch::{self, BatchSystem, Resources, Submission};
use crate::store::{Run, Store};
use crate::suite::plan::{Plan, RoundsToCount};
use crate::suite::{Resolver, Suite};

/// A job asks for this multiple of the plan's estimate. The estimate is rough, and a job that ends
/// early costs nothing.
const ESTIMATE_FACTOR: f64 = 3.0;
/// A job asks for this multiple of its budget.
const BUDGET_FACTOR: f64 = 1.5;

/// What to ask the batch system for, in place of what `[launch]` says.
#[derive(Debug, Clone, clap::Args)]
pub struct BatchFlags {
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

impl BatchFlags {
    /// The flags as assignments for `--set`, so that the run remembers them when it is resumed.
    fn assignments(&self) -> Vec<String> {
        let texts = [
            ("partition", &self.partition),
            ("account", &self.account),
            ("time_limit", &self.time_limit),
        ];
        let mut assignments = Vec::new();
        for (key, text) in texts {
            if let Some(text) = text {
                // A JSON string is also a TOML string.
                assignments.push(format!("launch.{key}={}", serde_json::json!(text)));
            }
        }
        if let Some(nodes) = self.nodes {
            assignments.push(format!("launch.nodes={nodes}"));
        }
        assignments
    }
}

/// The parser for the value of `--submit`.
pub fn systems() -> impl TypedValueParser<Value = &'static dyn BatchSystem> {
    let names = systems_that_submit().map(|system| system.about().name);
    PossibleValuesParser::new(names).try_map(|name| {
        systems_that_submit()
            .find(|system| system.about().name == name)
            .ok_or("no such batch system")
    })
}

fn systems_that_submit() -> impl Iterator<Item = &'static dyn BatchSystem> {
    batch::ALL
        .iter()
        .copied()
        .filter(|system| system.can_submit())
}

/// Submits a new run, or the rest of a stored one, and prints the job's number.
pub fn execute(args: &Args, system: &dyn BatchSystem) -> Result<Exit> {
    let mut stored = args.resume.as_deref().map(stored::open).transpose()?;
    if let Some(run) = &mut stored {
        resume::extend(run, args)?;
    }
    if let Some(folder) = &args.new.out {
        Store::ensure_free(folder)?;
    }
    let source = match &stored {
        Some(run) => {
            let mut source = resume::stored_suite(run)?;
            source.set.extend(args.batch.assignments());
            source
        }
        None => {
            // `--partition` also chooses among the site's partitions.
            let mut selection = args.new.selection.clone();
            selection.set.extend(args.batch.assignments());
            selection.load()?
        }
    };
    let plan = checked_plan(&source, args, stored.as_ref())?;

    let folder = match &args.resume {
        Some(folder) => folder.clone(),
        None => args.new.folder(&plan)?,
    };
    let folder = std::path::absolute(&folder).map_err(cannot("find", &folder))?;
    let flags = if stored.is_some() {
        flags_to_resume(args, &folder)
    } else {
        let file = folder.join("logs/submitted.json");
        let job = Submitted::new(source, &plan, args.new.request.clone())?;
        job.write(&file)?;
        flags_to_start(args, &folder, &file)
    };
    let command = job_command(args, flags)?;

    let submission = Submission {
        name: &plan.suite.name,
        script: &folder.join("logs/job.sh"),
        logs: &folder.join("logs"),
        hosts: &plan.hosts,
        resources: &plan.suite.launch.resources,
        slots: slots(&plan),
        seconds: job_seconds(&plan, args, stored.as_ref()),
    };
    write_script(&submission, &command)?;
    let (job, seconds) = system.submit(&submission)?;
    say(format_args!(
        "submitted for {} and {}; the run and the job's output go to {}",
        plural(plan.hosts.machine_size().hosts as usize, "node"),
        duration(seconds),
        folder.display()
    ));
    print(|out| writeln!(out, "{job}"))?;
    Ok(Exit::Ok)
}

/// Plans the job and builds its kits, so that mistakes show now and not when the job starts.
fn checked_plan(source: &SuiteSource, args: &Args, stored: Option<&Run>) -> Result<Arc<Plan>> {
    let suite = Suite::parse(source)?;
    refuse_time_in_submit_args(&suite.launch.resources)?;
    let plan = plan_job(suite)?;
    super::check_plan(&plan)?;
    let plan = execute::with_kits(plan)?;
    match stored {
        Some(run) => modes::of(&run.header.sections).check_plan(&plan)?,
        None => {
            let mut sections = args.new.request.clone();
            modes::of(&sections).fill_in_section(&plan, &mut sections)?;
        }
    }
    Ok(plan)
}

/// Fails if `submit_args` sets the job's time limit, since the run would then not know of it.
fn refuse_time_in_submit_args(resources: &Resources) -> Result<()> {
    if let Some(arg) = resources.time_limit_arg() {
        bail!(
            help = "set `time_limit` instead, so that the run knows when to stop",
            "`submit_args` sets the job's time with {arg}"
        );
    }
    Ok(())
}

/// The plan that the job will have, but with this machine's cores. Unless the suite says how many
/// nodes it wants, it gets as many as its `ranks_per_host` needs.
fn plan_job(suite: Suite) -> Result<Arc<Plan>> {
    let hosts = suite.launch.hosts_within(None)?;
    let asked_nodes = suite.launch.resources.nodes;
    let resolver = Resolver::new(suite)?;
    let plan = Plan::new(
        &resolver,
        hosts.clone().or_unnamed(asked_nodes.unwrap_or(1)),
    )?;
    let mut needed_nodes = 1;
    for cell in &plan.cells {
        if let Some(ranks_per_host) = cell.settings.ranks_per_host.0 {
            needed_nodes = cell
                .settings
                .ranks
                .0
                .div_ceil(ranks_per_host)
                .max(needed_nodes);
        }
    }
    if needed_nodes > 1 && asked_nodes.is_none() && plan.hosts.unnamed {
        return Plan::new(&resolver, hosts.or_unnamed(needed_nodes));
    }
    Ok(plan)
}

/// The most ranks and threads that a cell puts on one host, up to this machine's cores.
fn slots(plan: &Plan) -> u32 {
    let mut slots = 1;
    for cell in plan.runnable() {
        let settings = &cell.settings;
        let Ok(ranks_by_host) = plan
            .hosts
            .distribute_ranks(settings.ranks.0, settings.ranks_per_host.0)
        else {
            continue;
        };
        for ranks in ranks_by_host {
            slots = ranks.saturating_mul(settings.threads.0).max(slots);
        }
    }
    slots.clamp(1, plan.hosts.cores())
}

/// The flags with which the job resumes the run in `folder`.
fn flags_to_resume(args: &Args, folder: &Path) -> Vec<String> {
    let selection = &args.new.selection;
    let mut flags = vec![format!("--resume={}", folder.display())];
    for term in &selection.filter {
        flags.push(format!("--where={term}"));
    }
    if let Some(rounds) = selection.rounds {
        flags.push(format!("--rounds={rounds}"));
    }
    flags
}

/// The flags with which the job starts a run in `folder`, of the suite that is saved in `submitted`.
fn flags_to_start(args: &Args, folder: &Path, submitted: &Path) -> Vec<String> {
    let mut flags = vec![
        format!("--out={}", folder.display()),
        format!("--submitted={}", submitted.display()),
    ];
    if let Some(seconds) = args.budget {
        flags.push(format!("--budget={seconds}s"));
    }
    if let Some(seed) = args.new.seed {
        flags.push(format!("--seed={seed}"));
    }
    for (key, value) in &args.new.label {
        flags.push(format!("--label={key}={value}"));
    }
    flags
}

/// The job's call of `mpitrial run`, quoted for the shell.
fn job_command(args: &Args, flags: Vec<String>) -> Result<String> {
    let program = std::env::current_exe().map_err(cannot("find", Path::new("mpitrial itself")))?;
    let mut words = vec![program.display().to_string(), "run".to_owned()];
    words.extend(flags);
    if args.strict {
        words.push("--strict".to_owned());
    }
    if args.retry {
        words.push("--retry".to_owned());
    }
    Ok(words.iter().map(|word| shell_word(word)).join(" "))
}

/// The time to ask for if the suite sets no limit, in seconds.
fn job_seconds(plan: &Plan, args: &Args, stored: Option<&Run>) -> f64 {
    let budget = stored.map_or(args.budget, |run| run.header.budget);
    let sections = stored.map_or(&args.new.request, |run| &run.header.sections);
    let mode = modes::of(sections);
    let spare = mode.spare_job_seconds(plan);
    if let Some(budget) = budget {
        let due = plan.estimate(RoundsToCount::Due);
        return BUDGET_FACTOR * budget + ESTIMATE_FACTOR * due.seconds + spare;
    }

    let allowed = plan.estimate(RoundsToCount::Allowed);
    // Where a mode adds cells as it goes, the cells do not say what is left.
    let share_left = match stored {
        Some(run) if !mode.adds_cells() => {
            launches_left(run) as f64 / allowed.launches.max(1) as f64
        }
        _ => 1.0,
    };
    let for_launches = ESTIMATE_FACTOR * share_left * allowed.seconds;
    let for_own_budget = BUDGET_FACTOR * mode.own_budget(sections).unwrap_or(0.0);
    for_launches.max(for_own_budget) + spare
}

/// The most launches that a stored run may still need.
fn launches_left(run: &Run) -> u64 {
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
    due.saturating_sub(done as u64)
}

/// Writes the job's script. It changes to the working folder, since PBS starts a job in the home
/// folder, and it exports the time at which the job ends, since few batch systems tell a job that.
fn write_script(submission: &Submission, command: &str) -> Result<()> {
    let here = std::env::current_dir().map_err(cannot("find", Path::new("the working folder")))?;
    let here = shell_word(&here.to_string_lossy());
    let seconds = 60 * submission.minutes();
    let ends = format!("{}=$(($(date +%s) + {seconds}))", batch::ENDS);
    let script = format!("#!/bin/sh\ncd {here}\nexport {ends}\nexec {command}\n");
    write_whole(submission.script, script.as_bytes())
}
