//! The program that runs as each rank.
//!
//! It loads a plugin, takes its place on the host (`rank`), drives the kernel through each size
//! (`measure`), and reports what it saw of itself (`observe`). A fault on any rank ends that rank at
//! once with a `Failed` record, because the others may be waiting for it inside the kernel.

mod check;
mod comm;
mod exec;
mod library;
mod load;
mod measure;
mod observe;
mod output;
mod placement;
mod plugin;
mod program;
mod rank;
mod safety;

pub use observe::counted_yield;
pub use program::{begin_in_program, end_in_program};

use self::measure::Session;
use self::observe::Watch;
use self::output::{OrFail, emit};
use self::plugin::Plugin;
use self::rank::Rank;
use crate::protocol::{Job, Record, Request};
use crate::system;

pub fn main() {
    let args = || std::env::args_os().skip(1).map(|arg| arg.to_string_lossy().into_owned());
    if let Some(spec) = load::spec_from_args(args()) {
        load::supervise(spec);
    }
    let request = Request::from_args(args()).unwrap_or_else(|error| {
        eprintln!("mpitrial-worker is started by `mpitrial run`, with a request in JSON: {error}");
        std::process::exit(2)
    });
    if !matches!(request, Request::Exec(_)) {
        output::claim_stdout();
    }
    safety::die_with_launcher();
    match request {
        Request::Library => emit(&Record::Library(library::describe())),
        Request::Describe(path) => emit(&Record::Plugin(Plugin::load(&path).or_fail().info)),
        Request::Probe => output::emit_in_pieces(&Record::Host(system::host_info().or_fail())),
        Request::Start(setup) => {
            safety::end_after(setup.timeout);
            Rank::start(&setup).finish(&Record::Done);
        }
        Request::Measure(job) => launch(&job, measure),
        Request::Calibrate(job) => launch(&job, calibrate),
        Request::Check(job) => launch(&job, check::run),
        Request::Exec(program) => exec::become_program(&program),
    }
}

/// Runs `task` between `MPI_Init` and `MPI_Finalize`. Its `Err`, the same on all ranks, is a reason to skip.
fn launch(job: &Job, task: fn(&Rank, &mut Session, &Job) -> Result<(), String>) {
    safety::end_after(job.setting.timeout);
    // The launcher would wait for whatever a kernel has left running.
    let _reaper = system::Reaper::start();
    let kernel = Plugin::load(&job.plugin).and_then(|plugin| plugin.choose(job)).or_fail();
    let mut rank = Rank::start(&job.setting);
    let outcome = rank.place_threads(&job.setting).and_then(|()| {
        let mut session = Session::open(&rank, kernel, job)?;
        task(&rank, &mut session, job)
    });
    rank.finish(&match outcome {
        Ok(()) => Record::Done,
        Err(reason) => Record::Skipped { reason },
    });
}

fn measure(rank: &Rank, session: &mut Session, job: &Job) -> Result<(), String> {
    let watch = Watch::begin(rank, session, job);
    let mut sampling = measure::sampling::with_longer_warmup(job.sampling);
    for size in job.sizes.iter() {
        session.measure(size, &sampling, &mut emit);
        sampling = job.sampling;
    }
    watch.report(rank, session);
    Ok(())
}

fn calibrate(rank: &Rank, session: &mut Session, job: &Job) -> Result<(), String> {
    let work = session.calibrate(job.sizes.iter().next().unwrap_or(0))?;
    rank.announce(&Record::Calibrated { work });
    Ok(())
}
