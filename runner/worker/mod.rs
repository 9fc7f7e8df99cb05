//! The program that runs as each rank.
//!
//! It loads a plugin, takes its place on the host (`rank`), drives the kernel through each size
//! (`measure`), and reports what it saw of itself (`observe`). A fault on any rank ends that rank at
//! once with a `Failed` record, because the others may be waiting for it inside the kernel.

mod check;
mod comm;
mod descriptor;
mod exec;
mod family;
mod gtl;
mod legal;
mod library;
mod load;
mod measure;
mod memory;
mod observe;
mod output;
mod placement;
mod plugin;
mod program;
mod rank;
mod safety;
mod workplace;

use std::time::Duration;

pub use observe::counted_yield;
pub use program::{begin_in_program, end_in_program};

use self::measure::Session;
use self::observe::Watch;
use self::output::{OrFail, emit};
use self::plugin::{Kernel, Plugin};
use self::rank::Rank;
use crate::base::system;
use crate::model::protocol::{Job, RankSetup, Record, Request};
use crate::model::{MemoryEnds, Unavailable};

/// The pause that lets a record leave the host before a crash ends its launcher.
const PAUSE_BEFORE_TRIAL: Duration = Duration::from_millis(20);

/// Carries out the request on the command line.
pub fn main() {
    if let Some(spec) = load::spec_from_args(args()) {
        load::supervise(spec);
    }
    let request = Request::from_args(args()).unwrap_or_else(|error| {
        eprintln!("mpitrial-worker is started by `mpitrial run`, with a request in JSON: {error}");
        std::process::exit(2)
    });
    if let Some(setting) = setup_of_own_ranks(&request) {
        gtl::preload_if_needed(setting);
    }
    if !matches!(request, Request::Exec(_)) {
        output::claim_stdout();
    }
    safety::die_with_launcher();
    match request {
        Request::Library => emit(&Record::Library(library::describe())),
        Request::Describe(path) => emit(&Record::Plugin(Plugin::load(&path).or_fail().info)),
        Request::Probe => describe_host(),
        Request::MakeFolder { shared, own } => workplace::prepare(&shared, &own).or_fail(),
        Request::Start(setup) => {
            safety::end_after(setup.timeout);
            Rank::start(&setup).finish(&Record::Done);
        }
        Request::Measure(job) => launch(&job, measure),
        Request::Calibrate(job) => launch(&job, calibrate),
        Request::Check(job) => launch(&job, check::run),
        Request::Trace(job) => {
            safety::end_after(job.setting.timeout);
            let rank = Rank::start(&job.setting);
            observe::trace::run(&rank, &job);
            rank.finish(&Record::Done);
        }
        Request::Legal(job) => {
            safety::end_after(job.setting.timeout);
            let rank = Rank::start(&job.setting);
            legal::run(&rank, &job);
            rank.finish(&Record::Done);
        }
        Request::Exec(program) => exec::become_program(&program),
    }
}

/// The setup of a request for which the worker itself starts MPI.
fn setup_of_own_ranks(request: &Request) -> Option<&RankSetup> {
    match request {
        Request::Start(setup) => Some(setup),
        Request::Measure(job) | Request::Calibrate(job) | Request::Check(job) => Some(&job.setting),
        Request::Trace(job) => Some(&job.setting),
        Request::Legal(job) => Some(&job.setting),
        Request::Library
        | Request::Describe(_)
        | Request::Probe
        | Request::MakeFolder { .. }
        | Request::Exec(_) => None,
    }
}

/// The command line without the program's name.
fn args() -> impl Iterator<Item = String> {
    std::env::args_os()
        .skip(1)
        .map(|arg| arg.to_string_lossy().into_owned())
}

/// Emits the facts of this host, with the MPI library that it loads.
fn describe_host() {
    let mut host = system::host_info().or_fail();
    let library = library::loaded();
    let description = format!("{}, {} bytes", library.path, library.bytes);
    host.facts.insert("mpi_library".to_owned(), description);
    output::emit_in_pieces(&Record::Host(host));
}

/// The work of a launch with a kernel. Its error is the same on all ranks.
type Task = fn(&Rank, &mut Session, &Job) -> Result<(), Unavailable>;

/// Loads the job's kernel, and runs `task` between `MPI_Init` and `MPI_Finalize`.
fn launch(job: &Job, task: Task) {
    safety::end_after(job.setting.timeout);
    // The launcher would wait for whatever a kernel has left running.
    let _reaper = system::Reaper::start();
    let kernel = Plugin::load(&job.plugin)
        .and_then(|plugin| plugin.choose(job))
        .or_fail();
    memory::choose(job.setting.memory);
    let mut rank = Rank::start(&job.setting);
    let last = match run_task(&mut rank, kernel, job, task) {
        Ok(()) => Record::Done,
        Err(Unavailable(reason)) => Record::Skipped { reason },
    };
    rank.finish(&last);
}

/// Places and starts the rank's threads, and runs `task` with them.
fn run_task(
    rank: &mut Rank,
    kernel: &'static Kernel,
    job: &Job,
    task: Task,
) -> Result<(), Unavailable> {
    rank.place_threads(&job.setting)?;
    memory::agree_on_devices(rank)?;
    let mut session = Session::open(rank, kernel, job)?;
    task(rank, &mut session, job)
}

/// Measures each size, and then reports the evidence.
fn measure(rank: &Rank, session: &mut Session, job: &Job) -> Result<(), Unavailable> {
    if let Some(ends) = job.setting.memory
        && ends.has_gpu()
    {
        try_gpu_buffers(rank, session, job, ends);
    }
    let watch = Watch::begin(rank, session, job);
    let mut sampling = measure::sampling::with_longer_warmup(job.sampling);
    for size in job.sizes.iter() {
        session.measure(size, &sampling, &mut emit);
        sampling = job.sampling;
    }
    watch.report(rank, session);
    Ok(())
}

/// Makes a first call with GPU buffers, after announcing what a crash would mean. A library may take GPU
/// buffers in some calls or transports, and crash in others. No query tells which.
fn try_gpu_buffers(rank: &Rank, session: &mut Session, job: &Job, ends: MemoryEnds) {
    let kernel = &job.kernel;
    for size in job.sizes.iter() {
        let reason = format!(
            "this MPI did not survive a first call of {kernel} on {ends} memory, at size {size}"
        );
        rank.announce(&Record::Trial {
            reason: Some(reason),
        });
        std::thread::sleep(PAUSE_BEFORE_TRIAL);
        rank.world.barrier();
        // A size that is skipped here is skipped again, with its reason, when it is measured.
        let has_run = session
            .with_sampler(size, |sampler| drop(sampler.take(1, true)))
            .is_ok();
        session.tear_down();
        // An empty message shows nothing. After any other, a crash is the library's failure.
        if has_run && size > 0 {
            break;
        }
    }
    rank.world.barrier();
    rank.announce(&Record::Trial { reason: None });
}

/// Has the kernel find its amount of work at the first size, and announces it.
fn calibrate(rank: &Rank, session: &mut Session, job: &Job) -> Result<(), Unavailable> {
    let work = session.calibrate(job.sizes.iter().next().unwrap_or(0))?;
    rank.announce(&Record::Calibrated { work });
    Ok(())
}
