//! Submits a run: checks its suite and builds its kits here, where there is a compiler, and submits
//! a batch job whose script calls `mpitrial run` for the rest.

use std::path::Path;
use std::sync::Arc;

use itertools::Itertools;
use miette::{IntoDiagnostic, Result, bail};

use super::job_files::JobFiles;
use super::submitted::Submitted;
use super::{Args, Launched, expected_seconds, resume, tell_outlook, wait};
use crate::base::files::{cannot, write_whole};
use crate::base::process;
use crate::base::text::secrets::shell_word;
use crate::base::text::units::{duration, plural};
use crate::engine::execute;
use crate::model::{Exit, SuiteSource};
use crate::modes::{self, stored};
use crate::present::terminal::{print, say};
use crate::site::batch::{self, BatchSystem, Resources, Submission};
use crate::store::{Run, Store, new_id};
use crate::suite::plan::{Plan, RoundsToCount};
use crate::suite::{Resolver, Suite};

/// A job asks for this multiple of the plan's estimate. The estimate is rough, and a job that ends
/// early costs nothing.
const ESTIMATE_FACTOR: f64 = 3.0;
/// A job asks for this multiple of its budget.
const BUDGET_FACTOR: f64 = 1.5;

/// Submits a new run of the suite in `source`, or the rest of a stored one. Then it waits for the job,
/// or only prints the job's number.
pub fn execute(args: &Args, source: SuiteSource, system: &dyn BatchSystem) -> Result<Launched> {
    let mut stored = args.resume.as_deref().map(stored::open).transpose()?;
    if let Some(run) = &mut stored {
        resume::extend(run, args)?;
    }
    if let Some(folder) = &args.new.out {
        Store::ensure_free(folder)?;
    }
    refuse_partition_in_submit_args(&source, system)?;
    let plan = checked_plan(&source, args, stored.as_ref())?;
    // A job that is waited for says the same, but only once it has started.
    tell_outlook(&plan, Some(system));

    let given_folder = match &args.resume {
        Some(folder) => folder.clone(),
        None => args.new.folder(&plan)?,
    };
    let folder = std::path::absolute(&given_folder).map_err(cannot("find", &given_folder))?;
    // Each job has files of its own, so that none is taken for another that was given the same folder.
    let stem = folder.join(format!("logs/job-{}", new_id()));
    let flags = if stored.is_some() {
        flags_to_resume(args, &folder)
    } else {
        let file = stem.with_extension("json");
        Submitted::new(source, &plan, args.new.request.clone())?.write(&file)?;
        flags_to_start(args, &folder, &file)
    };
    let mut files = None;
    if !args.new.job.returns_at_once() {
        files = Some(JobFiles::create(&stem)?);
        process::catch_interrupts().into_diagnostic()?;
    }

    let submission = Submission {
        name: &plan.suite.name,
        script: &folder.join("logs/job.sh"),
        logs: &folder.join("logs"),
        hosts: &plan.hosts,
        resources: &plan.suite.launch.resources,
        slots: slots(&plan),
        seconds: job_seconds(&plan, args, stored.as_ref()),
    };
    write_script(&submission, &job_command(args, flags, files.as_ref())?)?;
    let (job, seconds) = system.submit(&submission)?;
    say(format_args!(
        "submitted for {} and {}; the run and the job's output go to {}",
        plural(plan.hosts.machine_size().hosts as usize, "node"),
        duration(seconds),
        folder.display()
    ));
    let Some(files) = files else {
        print(|out| writeln!(out, "{}", job.id()))?;
        return Ok(Launched::NoRun(Exit::Ok));
    };
    say(format_args!(
        "waiting for the job {}; Ctrl-C cancels it",
        job.id()
    ));
    Ok(wait::for_job(&*job, seconds, files, &given_folder))
}

/// Plans the job and builds its kits, so that mistakes show now and not when the job starts.
fn checked_plan(source: &SuiteSource, args: &Args, stored: Option<&Run>) -> Result<Arc<Plan>> {
    let mode = modes::of(stored.map_or(&args.new.request, |run| &run.header.sections));
    let plan = plan_job(super::suite_for(mode, source)?)?;
    super::check_plan(&plan)?;
    let plan = execute::with_kits(plan)?;
    match stored {
        Some(_) => mode.check_plan(&plan)?,
        None => mode.fill_in_section(&plan, &mut args.new.request.clone())?,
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

/// Fails if `submit_args` chooses where the job goes, though the run has the label, the settings and
/// the references of one of the site's partitions.
fn refuse_partition_in_submit_args(source: &SuiteSource, system: &dyn BatchSystem) -> Result<()> {
    let Some(site) = source.site.as_ref().filter(|site| site.partition.is_some()) else {
        return Ok(());
    };
    let flags = system.about().partition_flags;
    for arg in Suite::parse(source)?.launch.resources.submit_args {
        if flags.iter().any(|flag| arg.starts_with(flag)) {
            bail!(
                help = "set `partition` instead",
                "`submit_args` names a partition with {arg}, but this is a run of {}",
                site.label()
            );
        }
    }
    Ok(())
}

/// The plan that the job will have, but with this machine's cores. Unless the suite says how many
/// nodes it wants, it gets as many as its `ranks_per_host` needs.
pub fn plan_job(suite: Suite) -> Result<Arc<Plan>> {
    refuse_time_in_submit_args(&suite.launch.resources)?;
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
    if selection.parallel {
        flags.push("--parallel".to_owned());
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

/// The job's call of `mpitrial run`, quoted for the shell. A job that is waited for reports to `files`.
fn job_command(args: &Args, flags: Vec<String>, files: Option<&JobFiles>) -> Result<String> {
    let program = std::env::current_exe().map_err(cannot("find", Path::new("mpitrial itself")))?;
    let mut words = vec![program.display().to_string(), "run".to_owned()];
    words.extend(flags);
    if args.strict {
        words.push("--strict".to_owned());
    }
    if args.retry {
        words.push("--retry".to_owned());
    }
    let mut redirection = String::new();
    if let Some(files) = files {
        words.push(format!("--record-end={}", files.end.display()));
        redirection = format!(" 2>>{}", shell_word(&files.messages.to_string_lossy()));
    }
    let call = words.iter().map(|word| shell_word(word)).join(" ");
    Ok(call + &redirection)
}

/// The time to ask for if the suite sets no limit, in seconds.
fn job_seconds(plan: &Plan, args: &Args, stored: Option<&Run>) -> f64 {
    let budget = stored.map_or(args.budget, |run| run.header.budget);
    let sections = stored.map_or(&args.new.request, |run| &run.header.sections);
    let mode = modes::of(sections);
    let spare = mode.spare_job_seconds(plan);
    if let Some(budget) = budget {
        let due = expected_seconds(plan, RoundsToCount::Due);
        return BUDGET_FACTOR * budget + ESTIMATE_FACTOR * due + spare;
    }

    let allowed = plan.estimate(RoundsToCount::Allowed);
    // Where a mode adds cells as it goes, the cells do not say what is left.
    let share_left = match stored {
        Some(run) if !mode.adds_cells() => {
            launches_left(run) as f64 / allowed.launches.max(1) as f64
        }
        _ => 1.0,
    };
    // Such a mode also looks at its results often, and so may fill few hosts. So may a run that was disturbed.
    let was_disturbed = stored.is_some_and(|run| run.header.parallel.max_at_once().is_some());
    let seconds = if mode.adds_cells() || was_disturbed {
        allowed.seconds
    } else {
        expected_seconds(plan, RoundsToCount::Allowed)
    };
    let for_launches = ESTIMATE_FACTOR * share_left * seconds;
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
