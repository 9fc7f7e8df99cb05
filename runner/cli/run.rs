//! `mpitrial run`.

mod progress;
mod resume;
mod submit;

use std::collections::BTreeMap;
use std::os::unix::fs::DirBuilderExt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use miette::{IntoDiagnostic, Result, bail};

use super::selection::Selection;
use super::{print, print_error, say, warn};
use crate::drive::RunLoop;
use crate::execute::{self, Inputs, MpiExecutor, Presence, Stop};
use crate::files::{FOLDER_MODE, cannot, create_folders};
use crate::kit::Resolver;
use crate::model::{Exit, Header, Health, TUNING_FILE, Tuning};
use crate::plan::Plan;
use crate::process::{self, Guard};
use crate::store::{Run, Store};
use crate::suite::{self, Suite};
use crate::text::escape::quote;
use crate::text::units::{duration, one_line, plural};
use crate::{analysis, drive, present};
use progress::Progress;
use submit::Submitted;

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
    #[arg(long, value_name = "TIME", value_parser = crate::text::quantity::duration, conflicts_with = "resume")]
    pub budget: Option<f64>,
    /// Exit 4 unless every gate is decided, no cell is skipped and every setting is confirmed
    #[arg(long)]
    strict: bool,
    /// Run it as a batch job, and print the job's number
    #[arg(long, value_name = "SYSTEM", value_parser = submit::systems())]
    submit: Option<&'static dyn crate::batch::BatchSystem>,
    #[command(flatten)]
    batch: submit::Batch,
    /// For a run of `health`.
    #[arg(skip)]
    pub verdicts_as: super::health::Format,
}

impl Args {
    /// For a resume of a run that chooses its own launches.
    pub fn refuse_extension(&self) -> Result<()> {
        if self.retry
            || self.new.selection.rounds.is_some()
            || !self.new.selection.filter.is_empty()
        {
            bail!(
                help = "leave out --rounds, --where and --retry",
                "this run chooses its own launches"
            );
        }
        Ok(())
    }
}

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

pub fn execute(args: Args) -> Result<Exit> {
    if let Some(system) = args.submit {
        return submit::execute(&args, system);
    }
    let (run, stopped) = match &args.resume {
        Some(folder) => resume::execute(folder, &args)?,
        None => perform(&args.new, args.strict, args.budget)?,
    };
    let reported = present::write_into(&run).inspect_err(print_error).is_ok();
    let printed = match run.header.health {
        Some(_) => super::health::tell(&run, args.verdicts_as).map(drop),
        None => print(|out| writeln!(out, "{}", present::summary(&run).trim_end())),
    };
    let printed = printed.inspect_err(print_error).is_ok();
    if reported {
        say(format_args!(
            "\nreport: {}",
            run.folder.join("report.html").display()
        ));
    }
    if let Some(exit) = stopped {
        say(format_args!(
            "the run is not complete; go on with `mpitrial run --resume {}`",
            quote(&run.folder.to_string_lossy())
        ));
        return Ok(exit);
    }
    if run.header.tuning.is_some() {
        say(format_args!(
            "tuning: {}",
            run.folder.join(TUNING_FILE).display()
        ));
    }
    let judgement = analysis::judge(&run, args.strict);
    if judgement.is_worth_telling() {
        say(present::outcome(&judgement).text().trim_end());
    }
    Ok(if reported && printed {
        judgement.exit
    } else {
        Exit::CellFailed
    })
}

/// Runs a suite into a new folder. The exit code is there if the run stopped early.
pub(super) fn perform(
    args: &NewRun,
    strict: bool,
    budget: Option<f64>,
) -> Result<(Run, Option<Exit>)> {
    let submitted = args.submitted.as_deref().map(Submitted::read).transpose()?;
    let mut source = submitted
        .as_ref()
        .map_or_else(|| args.selection.load(), |job| Ok(job.suite.clone()))?;
    let suite = Suite::parse(&source)?;
    source.variables = suite.variables.clone();
    args.out
        .iter()
        .try_for_each(|folder| Store::ensure_free(folder))?;
    let guard = execute::guard()?;
    let health = submitted
        .as_ref()
        .map_or(&args.health, |job| &job.health)
        .as_ref();
    let recorded = submitted.as_ref().map(|job| &job.plugins);
    let plan = ready_plan(suite, health.is_some(), recorded, &guard)?;
    let health = health.map(|asked| plan.health(asked)).transpose()?;
    let inputs = Inputs::of(&plan)?;
    if let Some(job) = &submitted {
        job.check(&inputs)?;
    }
    let mut tuning = submitted
        .as_ref()
        .map_or(args.tuning.clone(), |job| job.tuning.clone());
    if let Some(tuning) = &mut tuning {
        tuning.axes = plan.axes_to_tune()?;
    }
    let folder = args
        .out
        .clone()
        .map_or_else(|| fresh_folder(&plan.suite.name), Ok)?;
    source.run_folder = std::path::absolute(&folder).map_err(cannot("find", &folder))?;
    let now = jiff::Timestamp::now();
    let mut header = Header {
        id: crate::store::new_id(),
        started: now.strftime("%FT%TZ").to_string(),
        // Short enough to type, and exact in any JSON reader.
        seed: args.seed.unwrap_or(u64::from(
            now.subsec_nanosecond() as u32 ^ std::process::id(),
        )),
        labels: args.label.iter().cloned().collect(),
        provenance: execute::provenance(&plan, &source, &inputs)?,
        suite: Some(source),
        strict,
        tuning,
        health,
        ..plan.header()
    };
    if let Some(budget) = budget {
        plan.spend(budget, &mut header).iter().for_each(warn);
    }
    process::catch_interrupts().into_diagnostic()?;
    let store = Store::create(&folder, &header)?;
    let (launches, seconds) = plan.estimate(false);
    let cells = plural(plan.cells.len(), "cell");
    let (name, launches) = (
        one_line(&plan.suite.name),
        plural(launches as usize, "launch"),
    );
    match (&header.tuning, budget) {
        _ if header.health.is_some() => say(format_args!(
            "{name}: testing {}",
            plural(plan.hosts.names().len(), "host")
        )),
        (Some(tuning), _) => say(format_args!(
            "{name}: {cells}, tuning {}",
            tuning.axes.join(" and ")
        )),
        (None, Some(budget)) => say(format_args!(
            "{name}: {cells}, for up to {}",
            duration(budget)
        )),
        (None, None) => say(format_args!(
            "{name}: {cells}, {launches}, about {}",
            duration(seconds)
        )),
    }
    Ok(complete(
        &plan,
        inputs,
        store,
        Run {
            folder,
            header,
            ..Run::default()
        },
        Vec::new(),
        &guard,
    ))
}

/// A plan for the hosts as they are, with its kits built. If it `may_lose_hosts`, it is for those that answer.
/// A resumed or submitted run has `recorded` the hashes of its builds, and gets those builds again.
pub(super) fn ready_plan(
    suite: Suite,
    may_lose_hosts: bool,
    recorded: Option<&BTreeMap<String, String>>,
    guard: &Guard,
) -> Result<Arc<Plan>> {
    let mut hosts = suite.launch.hosts()?;
    let resolver = Resolver::new(suite)?;
    if let Some(mpi) = resolver.mpis().next().filter(|_| !hosts.probed) {
        let survey = if may_lose_hosts {
            execute::survey_those_that_answer
        } else {
            execute::survey
        };
        survey(&mut hosts, &resolver.suite.launch, mpi, guard)?;
    }
    let plan = execute::with_kits(super::plan::checked(Plan::new(&resolver, hosts)?)?)?;
    if let Some(recorded) = recorded {
        Inputs::reuse_builds(&plan, recorded)?;
    }
    execute::check_hosts(&plan, guard)?;
    Ok(plan)
}

/// Launches what the `picked` cells lack.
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
    let (mut progress, mut executor) = (
        Progress::new(plan),
        MpiExecutor::new(plan, inputs, guard, &run.folder),
    );
    let drivers = drive::for_run(plan, &run);
    let outcome = RunLoop::new(&mut run, &mut store, &mut executor, &mut |event| {
        progress.show(event)
    })
    .only(picked)
    .waiting_for(plan.suite.launch.outage_timeout)
    .complete(&drivers);
    drop(progress);
    plan.learn_times(&run.launches);
    let stopped = outcome.err().map(|stop| match stop {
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
    });
    (run, stopped)
}

/// Makes `mpitrial-runs/NAME-TIME`, which no other run has.
fn fresh_folder(name: &str) -> Result<PathBuf> {
    let name: String = name
        .chars()
        .take(60)
        .map(|c| {
            if c.is_alphanumeric() || c == '_' {
                c
            } else {
                '-'
            }
        })
        .collect();
    let stem = format!(
        "{name}-{}",
        jiff::Timestamp::now().strftime("%Y%m%d-%H%M%S")
    );
    let parent = Path::new("mpitrial-runs");
    create_folders(parent).map_err(cannot("create", parent))?;
    for count in 1..1000 {
        let folder = parent.join(if count == 1 {
            stem.clone()
        } else {
            format!("{stem}-{count}")
        });
        match std::fs::DirBuilder::new().mode(FOLDER_MODE).create(&folder) {
            Err(error) if error.kind() == std::io::ErrorKind::AlreadyExists => {}
            made => {
                return made
                    .map(|()| folder.clone())
                    .map_err(cannot("create", &folder));
            }
        }
    }
    bail!(
        help = "name one with --out",
        "cannot find a free folder in {}",
        parent.display()
    )
}
