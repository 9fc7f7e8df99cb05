//! `mpitrial run`: plans a suite, has the drivers launch it into a run folder, and writes the report.
//! `tune`, `health` and `self-check` run their suites through this module too.

mod progress;
mod resume;
mod submit;
mod submitted;

use std::collections::BTreeMap;
use std::io::ErrorKind;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, Result, bail};

use super::selection::Selection;
use super::{print, print_error, say, warn};
use crate::analysis;
use crate::base::files::{FOLDER_MODE, cannot, create_folders};
use crate::base::process::{self, Guard};
use crate::base::text::escape::quote;
use crate::base::text::units::{duration, one_line, plural};
use crate::engine::drive;
use crate::engine::drive::{Event, RunLoop};
use crate::engine::execute::{self, Inputs, MpiExecutor, Presence, Stop};
use crate::model::{Exit, Header, Health, SuiteSource, TUNING_FILE, Tuning};
use crate::present;
use crate::site::kit::Resolver;
use crate::store::{Run, Store};
use crate::suite::plan::Plan;
use crate::suite::{self, Suite};
use progress::Progress;
use submitted::Submitted;

/// The most characters of a suite's name that go into the name of a run folder.
const MAX_NAME_CHARS: usize = 60;
/// The most folders that runs of one suite may get within one second.
const MAX_FOLDERS_PER_SECOND: u32 = 999;

#[derive(Debug, Clone, clap::Args)]
pub struct Args {
    #[command(flatten)]
    pub new: NewRun,
    /// Do the launches that the run in this folder lacks; --rounds adds rounds, and --where picks cells
    #[arg(long, value_name = "DIR", conflicts_with_all = ["suite", "set", "ranks", "program", "out", "seed", "label"])]
    pub resume: Option<PathBuf>,
    /// With --resume: launch the cells that were given up again
    #[arg(long, requires = "resume")]
    retry: bool,
    /// Give rounds to undecided points until all are decided or launches have taken this long, like 60s
    #[arg(long, value_name = "TIME", value_parser = crate::base::text::quantity::duration, conflicts_with = "resume")]
    pub budget: Option<f64>,
    /// Exit 4 unless every gate is decided, no cell is skipped and every setting is confirmed
    #[arg(long)]
    strict: bool,
    /// Run it as a batch job, and print the job's number
    #[arg(long, value_name = "SYSTEM", value_parser = submit::systems())]
    submit: Option<&'static dyn crate::site::batch::BatchSystem>,
    #[command(flatten)]
    batch: submit::Batch,
    /// The format in which a health check prints its verdicts.
    #[arg(skip)]
    pub verdicts_as: super::health::Format,
}

impl Args {
    /// Fails if `--rounds`, `--where` or `--retry` is given. They do not apply to the resume of a
    /// run that chooses its own launches.
    pub fn refuse_extension(&self) -> Result<()> {
        let selection = &self.new.selection;
        if self.retry || selection.rounds.is_some() || !selection.filter.is_empty() {
            bail!(
                help = "leave out --rounds, --where and --retry",
                "this run chooses its own launches"
            );
        }
        Ok(())
    }
}

// The arguments that describe a new run. A doc comment here would become help text.
#[derive(Debug, Clone, clap::Args)]
pub struct NewRun {
    #[command(flatten)]
    pub selection: Selection,
    /// The folder to store the run in [default: mpitrial-runs/NAME-TIME]
    #[arg(long, value_name = "DIR")]
    pub out: Option<PathBuf>,
    /// What the order of launches follows from [default: a random one]
    #[arg(long, value_name = "N")]
    seed: Option<u64>,
    /// Record something that cannot be switched within a run, such as the kernel that was booted
    #[arg(long, value_name = "KEY=VALUE", value_parser = suite::parse_label)]
    label: Vec<(String, String)>,
    /// What a batch job is to run, as --submit saved it
    #[arg(long, hide = true)]
    submitted: Option<PathBuf>,
    #[arg(skip)]
    pub tuning: Option<Tuning>,
    #[arg(skip)]
    pub health: Option<Health>,
}

/// Starts, resumes or submits a run, and reports on it.
pub fn execute(args: Args) -> Result<Exit> {
    if let Some(system) = args.submit {
        return submit::execute(&args, system);
    }
    let (run, stopped) = match &args.resume {
        Some(folder) => resume::execute(folder, &args)?,
        None => perform(&args.new, args.strict, args.budget)?,
    };
    let has_report = present::write_into(&run).inspect_err(print_error).is_ok();
    let has_printed = print_results(&run, &args).inspect_err(print_error).is_ok();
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
    if run.header.tuning.is_some() {
        let file = run.folder.join(TUNING_FILE);
        say(format_args!("tuning: {}", file.display()));
    }
    let judgement = analysis::judge(&run, args.strict);
    if judgement.is_worth_telling() {
        say(present::outcome(&judgement).text().trim_end());
    }
    if has_report && has_printed {
        Ok(judgement.exit)
    } else {
        Ok(Exit::CellFailed)
    }
}

/// Prints the verdicts of a health check, or the summary of any other run.
fn print_results(run: &Run, args: &Args) -> Result<()> {
    if run.header.health.is_some() {
        super::health::print_verdicts(run, args.verdicts_as)?;
        return Ok(());
    }
    print(|out| writeln!(out, "{}", present::summary(run).trim_end()))
}

/// Runs a suite into a new folder. Returns the run, and an exit code if it stopped early.
pub(super) fn perform(
    args: &NewRun,
    strict: bool,
    budget: Option<f64>,
) -> Result<(Run, Option<Exit>)> {
    let submitted = args.submitted.as_deref().map(Submitted::read).transpose()?;
    let mut source = match &submitted {
        Some(job) => job.suite.clone(),
        None => args.selection.load()?,
    };
    let suite = Suite::parse(&source)?;
    source.variables = suite.variables.clone();
    if let Some(folder) = &args.out {
        Store::ensure_free(folder)?;
    }
    let (health_request, mut tuning) = match &submitted {
        Some(job) => (job.health.as_ref(), job.tuning.clone()),
        None => (args.health.as_ref(), args.tuning.clone()),
    };

    let guard = execute::guard()?;
    let recorded = submitted.as_ref().map(|job| &job.plugins);
    let plan = ready_plan(suite, health_request.is_some(), recorded, &guard)?;
    let health = health_request.map(|asked| plan.health(asked)).transpose()?;
    let inputs = Inputs::of(&plan)?;
    if let Some(job) = &submitted {
        job.check(&inputs)?;
    }
    if let Some(tuning) = &mut tuning {
        tuning.axes = plan.axes_to_tune()?;
    }

    let folder = args.folder(&plan)?;
    source.run_folder = std::path::absolute(&folder).map_err(cannot("find", &folder))?;
    let mut header = Header {
        strict,
        tuning,
        health,
        ..new_header(args, &plan, source, &inputs)?
    };
    if let Some(budget) = budget
        && let Some(warning) = plan.spend(budget, &mut header)
    {
        warn(warning);
    }
    process::catch_interrupts().into_diagnostic()?;
    let store = Store::create(&folder, &header)?;
    announce_start(&plan, &header, budget);
    let run = Run {
        folder,
        header,
        ..Run::default()
    };
    Ok(complete(&plan, inputs, store, run, Vec::new(), &guard))
}

impl NewRun {
    /// The folder that `--out` names, or else a newly made one.
    fn folder(&self, plan: &Plan) -> Result<PathBuf> {
        match &self.out {
            Some(folder) => Ok(folder.clone()),
            None => fresh_folder(&plan.suite.name),
        }
    }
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
    Ok(Header {
        id: crate::store::new_id(),
        started: now.strftime("%FT%TZ").to_string(),
        seed: args.seed.unwrap_or(u64::from(random_seed)),
        labels: args.label.iter().cloned().collect(),
        provenance: execute::provenance(plan, &source, inputs)?,
        suite: Some(source),
        ..plan.header()
    })
}

/// Tells the user in one line what a new run is about to do.
fn announce_start(plan: &Plan, header: &Header, budget: Option<f64>) {
    let cells = plural(plan.cells.len(), "cell");
    let task = if header.health.is_some() {
        format!("testing {}", plural(plan.hosts.names().len(), "host"))
    } else if let Some(tuning) = &header.tuning {
        format!("{cells}, tuning {}", tuning.axes.join(" and "))
    } else if let Some(budget) = budget {
        format!("{cells}, for up to {}", duration(budget))
    } else {
        let (launches, seconds) = plan.estimate(false);
        let launches = plural(launches as usize, "launch");
        format!("{cells}, {launches}, about {}", duration(seconds))
    };
    say(format_args!("{}: {task}", one_line(&plan.suite.name)));
}

/// Plans a suite for the hosts as they are, and builds its kits. With `may_lose_hosts`, hosts that
/// do not answer are left out. A resumed or submitted run passes the hashes of its builds as
/// `recorded`, and gets those builds again.
pub(super) fn ready_plan(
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
        let launch = &resolver.suite.launch;
        if may_lose_hosts {
            execute::survey_those_that_answer(&mut hosts, launch, mpi, guard)?;
        } else {
            execute::survey(&mut hosts, launch, mpi, guard)?;
        }
    }
    let plan = Plan::new(&resolver, hosts)?;
    super::plan::check(&plan)?;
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
    let mut progress = Progress::new(plan);
    let mut executor = MpiExecutor::new(plan, inputs, guard, &run.folder);
    let drivers = drive::for_run(plan, &run);
    let mut on_event = |event: Event| progress.show(event);
    let outcome = RunLoop::new(&mut run, &mut store, &mut executor, &mut on_event)
        .only(picked)
        .waiting_for(plan.suite.launch.outage_timeout)
        .complete(&drivers);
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
        Stop::Broken(error) => {
            print_error(&error);
            Exit::CellFailed
        }
    }
}

/// Makes the folder `mpitrial-runs/NAME-TIME`, with a number added if another run has that name.
fn fresh_folder(suite_name: &str) -> Result<PathBuf> {
    let mut name = String::new();
    for character in suite_name.chars().take(MAX_NAME_CHARS) {
        let is_safe = character.is_alphanumeric() || character == '_';
        name.push(if is_safe { character } else { '-' });
    }
    let time = jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S");
    let stem = format!("{name}-{time}");
    let parent = Path::new("mpitrial-runs");
    create_folders(parent).map_err(cannot("create", parent))?;
    for count in 1..=MAX_FOLDERS_PER_SECOND {
        let folder = if count == 1 {
            parent.join(&stem)
        } else {
            parent.join(format!("{stem}-{count}"))
        };
        match std::fs::DirBuilder::new().mode(FOLDER_MODE).create(&folder) {
            Ok(()) => return Ok(folder),
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {}
            Err(error) => return Err(cannot("create", &folder)(error)),
        }
    }
    bail!(
        help = "name one with --out",
        "cannot find a free folder in {}",
        parent.display()
    )
}
