//! What every mode gets from shared code. A session plans a suite, has the mode's drivers launch it
//! into a run folder, and writes the report. It can also resume a run, or submit one as a batch job.

mod args;
mod checks;
mod forecast;
mod job_files;
mod job_flags;
mod outlook;
mod progress;
mod resume;
mod selection;
mod stdin;
mod submit;
mod submitted;
mod wait;

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use miette::{IntoDiagnostic, Result};

use super::stored;
use crate::base::files::cannot;
use crate::base::process::{self, Guard};
use crate::base::text::escape::quote;
use crate::base::text::units::one_line;
use crate::engine::drive::{Event, RunLoop};
use crate::engine::execute::{
    self, Executor, Inputs, MpiExecutor, Presence, Stop, ThreadedExecutor,
};
use crate::model::{Exit, Header, SITE_LABEL, SuiteSource};
use crate::modes;
use crate::present;
use crate::present::terminal::{print, print_error, say, warn};
use crate::store::{Run, Store};
use crate::suite::plan::Plan;
use crate::suite::{Resolver, Suite, check_job_partition};
pub use args::{Args, NewRun};
pub use checks::check_plan;
pub use forecast::{expected_seconds, seconds_side_by_side};
use job_files::RunEnd;
pub use job_flags::system_to_submit_to;
pub use outlook::tell_outlook;
use progress::Progress;
pub use selection::Selection;
pub use submit::plan_job;
use submitted::Submitted;

/// What has come of a command's launches.
pub enum Launched {
    /// The run, and an exit code if it stopped early.
    Run(Box<Run>, Option<Exit>),
    /// A job was only queued, or it has left no run to report on. The user has been told.
    NoRun(Exit),
}

/// Starts, resumes or submits a run, and reports on it.
pub fn execute(args: Args) -> Result<Exit> {
    execute_and_print(args, print_summary)
}

/// Like [`execute`], but `print_results` says what goes to standard output once the launches are over.
pub fn execute_and_print(
    args: Args,
    print_results: impl FnOnce(&Run) -> Result<()>,
) -> Result<Exit> {
    if let Some(file) = &args.record_end {
        return execute_awaited(&args, file);
    }
    let (run, stopped) = match launch(&args)? {
        Launched::Run(run, stopped) => (run, stopped),
        Launched::NoRun(exit) => return Ok(exit),
    };
    let has_report = stored::write_reports(&run).inspect_err(print_error).is_ok();
    let has_printed = print_results(&run).inspect_err(print_error).is_ok();
    if has_report {
        let report = run.folder.join("report.html");
        say(format_args!("\nreport: {}", report.display()));
    }
    if let Some(exit) = stopped {
        say(format_args!(
            "the run is not complete; go on with `mpitrial run --resume {}`",
            quote(&run.folder.to_string_lossy())
        ));
        return Ok(exit);
    }
    let mode = modes::of(&run.header.sections);
    if let Some(product) = mode.describe_product(&run) {
        say(product);
    }
    let judgement = stored::judge(&run, args.strict);
    if judgement.is_worth_telling() {
        say(present::outcome(&judgement).text().trim_end());
    }
    if has_report && has_printed {
        Ok(judgement.exit)
    } else {
        Ok(Exit::CellFailed)
    }
}

fn print_summary(run: &Run) -> Result<()> {
    print(|out| writeln!(out, "{}", stored::summary(run).trim_end()))
}

/// Does the part of a job that a command waits for, and records its end in `file`. That command
/// prints the results. The reports are also written here, since it may have been killed.
fn execute_awaited(args: &Args, file: &Path) -> Result<Exit> {
    let launched = launch(args).inspect_err(print_error);
    let Ok(Launched::Run(run, stopped)) = launched else {
        RunEnd::Refused.record(file)?;
        return Ok(Exit::BadInput);
    };
    // The waiting command meets the same errors, and tells them.
    let _ = stored::write_reports(&run);
    let launches = run.launches.len();
    RunEnd::Launched { launches, stopped }.record(file)?;
    Ok(stopped.unwrap_or_else(|| stored::judge(&run, args.strict).exit))
}

/// Makes the launches of a new or a resumed run, here or in a job, as the flags and `[launch]` say.
pub fn launch(args: &Args) -> Result<Launched> {
    let submitted = args
        .new
        .submitted
        .as_deref()
        .map(Submitted::read)
        .transpose()?;
    let mut source = match &submitted {
        Some(job) => {
            tell_site(&job.suite);
            job.suite.clone()
        }
        None => load_suite(args)?,
    };
    if submitted.is_none()
        && let Some(system) = args.new.job.choose_system(&mut source)?
    {
        return submit::execute(args, source, system);
    }
    check_job_partition(&source)?;
    let (run, stopped) = match &args.resume {
        Some(folder) => resume::execute(folder, &source, args)?,
        None => start(args, source, submitted.as_ref())?,
    };
    Ok(Launched::Run(Box::new(run), stopped))
}

/// The suite that the arguments name or resume, with what they ask of a job.
fn load_suite(args: &Args) -> Result<SuiteSource> {
    let assignments = args.new.job.assignments();
    if let Some(folder) = &args.resume {
        let mut source = resume::stored_suite(folder)?;
        source.set.extend(assignments);
        args.new.selection.note_parallel_in(&mut source);
        return Ok(source);
    }
    // `--submit` and `--partition` also choose among the site's partitions.
    let mut selection = args.new.selection.clone();
    selection.set.extend(assignments);
    selection.submit_flag = args.new.job.submit_flag();
    selection.load()
}

/// Runs a suite here, into a new folder. Returns the run, and an exit code if it stopped early.
fn start(
    args: &Args,
    mut source: SuiteSource,
    submitted: Option<&Submitted>,
) -> Result<(Run, Option<Exit>)> {
    let mut sections = match submitted {
        Some(job) => job.request.clone(),
        None => args.new.request.clone(),
    };
    let mode = modes::of(&sections);
    let suite = suite_for(mode, &source)?;
    source.variables = suite.variables.clone();
    if let Some(folder) = &args.new.out {
        Store::ensure_free(folder)?;
    }

    let guard = execute::guard()?;
    let recorded = submitted.map(|job| &job.plugins);
    let plan = ready_plan(suite, mode.may_lose_hosts(), recorded, &guard)?;
    mode.fill_in_section(&plan, &mut sections)?;
    let inputs = Inputs::of(&plan)?;
    if let Some(job) = submitted {
        job.check(&inputs)?;
    }

    let folder = args.new.folder(&plan)?;
    source.run_folder = std::path::absolute(&folder).map_err(cannot("find", &folder))?;
    let mut header = Header {
        strict: args.strict,
        sections,
        ..new_header(&args.new, &plan, source, &inputs)?
    };
    if let Some(budget) = args.budget
        && let Some(warning) = plan.spend(budget, &mut header)
    {
        warn(warning);
    }
    process::catch_interrupts().into_diagnostic()?;
    let store = Store::create(&folder, &header)?;
    let task = mode.describe_task(&plan, &header.sections, args.budget);
    say(format_args!("{}: {task}", one_line(&plan.suite.name)));
    tell_outlook(&plan, None);
    // The estimate is of the planned rounds, which a budget or a mode's own choice replaces.
    if args.budget.is_none() && !mode.adds_cells() {
        outlook::suggest_parallel(&plan);
    }
    let mut run = Run {
        folder,
        header,
        ..Run::default()
    };
    stored::apply_mode(&mut run)?;
    Ok(complete(&plan, inputs, store, run, Vec::new(), &guard))
}

/// Says which site a stored or submitted suite has.
fn tell_site(source: &SuiteSource) {
    if let Some(site) = &source.site {
        say(format_args!("{}, as it was stored", site.describe()));
    }
}

/// Reads a suite for a run of this mode.
fn suite_for(mode: &dyn modes::Mode, source: &SuiteSource) -> Result<Suite> {
    let mut suite = Suite::parse(source)?;
    if !mode.takes_site_limits() {
        suite.limits.retain(|limit| !limit.span.is_in_site_file());
    }
    suite.launch.parallel &= mode.may_run_side_by_side();
    Ok(suite)
}

/// The header of a run that starts now.
fn new_header(
    args: &NewRun,
    plan: &Arc<Plan>,
    source: SuiteSource,
    inputs: &Inputs,
) -> Result<Header> {
    let now = jiff::Timestamp::now();
    // A seed of 32 bits is short enough to type, and exact in any JSON reader.
    let random_seed = now.subsec_nanosecond() as u32 ^ std::process::id();
    let mut labels = BTreeMap::new();
    if let Some(site) = &source.site {
        labels.insert(SITE_LABEL.to_owned(), site.label());
    }
    labels.extend(args.label.iter().cloned());
    Ok(Header {
        id: crate::store::new_id(),
        started: now.strftime("%FT%TZ").to_string(),
        seed: args.seed.unwrap_or(u64::from(random_seed)),
        labels,
        provenance: execute::provenance(plan, &source, inputs)?,
        suite: Some(source),
        ..plan.header()
    })
}

/// Plans a suite for the hosts as they are, and builds its kits. With `may_lose_hosts`, hosts that
/// do not answer are left out. A resumed or submitted run passes the hashes of its builds as
/// `recorded`, and gets those builds again.
pub fn ready_plan(
    suite: Suite,
    may_lose_hosts: bool,
    recorded: Option<&BTreeMap<String, String>>,
    guard: &Guard,
) -> Result<Arc<Plan>> {
    let mut hosts = suite.launch.hosts()?;
    let resolver = Resolver::new(suite)?;
    if let Some(mpi) = resolver.mpis().next()
        && !hosts.probed
    {
        let suite = &resolver.suite;
        if may_lose_hosts {
            execute::survey_those_that_answer(&mut hosts, suite, mpi, guard)?;
        } else {
            execute::survey(&mut hosts, suite, mpi, guard)?;
        }
    }
    let plan = Plan::new(&resolver, hosts)?;
    check_plan(&plan)?;
    let plan = execute::with_kits(plan)?;
    if let Some(recorded) = recorded {
        Inputs::reuse_builds(&plan, recorded)?;
    }
    execute::check_hosts(&plan, guard)?;
    Ok(plan)
}

/// Makes the launches that the `picked` cells lack; an empty list picks all. Returns the run, and
/// an exit code if it stopped early.
fn complete(
    plan: &Arc<Plan>,
    inputs: Inputs,
    mut store: Store,
    mut run: Run,
    picked: Vec<bool>,
    guard: &Guard,
) -> (Run, Option<Exit>) {
    let presence = Presence::announce();
    if presence.has_company {
        warn("another mpitrial is measuring on this machine; each will slow the other");
    }
    let mut progress = Progress::new(plan, run.header.parallel.max_at_once());
    let mut executor = MpiExecutor::new(plan, inputs, guard, &run.folder);
    let drivers = modes::of(&run.header.sections).drivers(plan, &run);
    let mut on_event = |event: Event| progress.show(event);
    let drive = |executor: &mut dyn Executor| {
        RunLoop::new(&mut run, &mut store, executor, &mut on_event)
            .only(picked)
            .waiting_for(plan.suite.launch.outage_timeout)
            .complete(&drivers)
    };
    let outcome = if plan.runs_side_by_side() {
        std::thread::scope(|scope| drive(&mut ThreadedExecutor::new(executor, scope)))
    } else {
        drive(&mut executor)
    };
    drop(progress);
    plan.learn_times(&run.launches);
    let stopped = outcome.err().map(report_stop);
    (run, stopped)
}

/// Tells the user why a run stopped early, and returns the exit code for that.
fn report_stop(stop: Stop) -> Exit {
    match stop {
        Stop::Interrupted(signal) => {
            say("interrupted");
            Exit::Interrupted(signal)
        }
        Stop::OutOfTime => {
            say("stopping, since the batch job's time is nearly up");
            Exit::Interrupted(libc::SIGTERM)
        }
        Stop::OutOfSteps => {
            say("stopping, since the batch job may start no more steps; go on in a new job");
            Exit::Interrupted(libc::SIGTERM)
        }
        Stop::Broken(error) => {
            print_error(&error);
            Exit::CellFailed
        }
    }
}
