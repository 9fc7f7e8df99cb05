//! Observing an existing program from inside, from its `MPI_Init` to its `MPI_Finalize`.
//!
//! At the start counters are read, and then the ranks meet in one barrier, so that no rank's time includes
//! another's start-up or our reading. The tests that send messages wait until every rank has called
//! `MPI_Finalize`, and use a communicator of their own.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::{CStr, c_char, c_int, c_uint, c_void};
use std::mem::transmute;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use serde::{Deserialize, Serialize};

use super::comm::Comm;
use super::descriptor::Inherited;
use super::load::{Load, LoadHandle};
use super::observe::{self, Counted, HostWatch, Profile, Reasons, ThreadWatch};
use super::output::{self, emit};
use super::rank::Rank;
use super::{family, library, placement, safety};
use crate::base::machine::Scheduler;
use crate::base::system::{self, Connections};
use crate::model::protocol::{Observe, RankSetup, Record};
use crate::model::{Call, LoadedLibrary, Observation, ThreadUsage};

/// Threads that were not seen count as busy if their CPU time is over this share of the program's time,
/// and over `MIN_UNSEEN_CPU_TIME`.
const MIN_UNSEEN_SHARE: f64 = 0.25;
/// In seconds.
const MIN_UNSEEN_CPU_TIME: f64 = 0.02;

/// What a rank knew before it became the program.
#[derive(Serialize, Deserialize)]
pub struct Handover {
    pub setting: RankSetup,
    pub observe: Observe,
    /// Its place among its host's ranks, as the launcher's variables told it.
    pub local_rank: usize,
    /// The CPU of each thread; empty if the `affinity` binds nothing.
    pub cpus: Vec<u32>,
    pub shares_cpus: bool,
    pub load: Option<LoadHandle>,
    /// The cell's MPI library, which need not be the one that the program loads.
    pub library: LoadedLibrary,
    /// The launcher's end of standard output. None if nothing is preloaded.
    pub records: Option<Inherited>,
}

/// What is kept from the program's `MPI_Init` until its `MPI_Finalize`.
struct Running {
    handover: Handover,
    /// None unless the launch is to give an observation.
    counters: Option<Counters>,
    /// The seconds that it took to start the counters.
    overhead: f64,
    /// The seconds that this rank then waited for the others.
    waited: f64,
    began: Instant,
}

/// What is counted while the program runs.
struct Counters {
    thread: ThreadWatch,
    host: Option<HostWatch>,
    sockets: Option<Connections>,
    cpu_time: f64,
}

static RUNNING: Mutex<Option<Running>> = Mutex::new(None);

/// Starts to observe, just after the program's `MPI_Init`. The argument is a [`Handover`] in JSON.
pub fn begin_in_program(handover: &[u8]) {
    let Ok(handover) = serde_json::from_slice::<Handover>(handover) else {
        return;
    };
    let Ok(mut running) = RUNNING.lock() else {
        return;
    };
    let Some(records) = handover.records else {
        return;
    };
    output::send_records_to(records);
    if let Some((_, answers)) = handover.load {
        answers.close_on_exec();
    }
    // SAFETY: MPI has just started, on this thread.
    let world = unsafe { Comm::world() };
    check_library(&world, &handover);
    Rank::check_world(&world, &handover.setting);

    let started = Instant::now();
    let counters = if handover.observe.is_reported() {
        Some(Counters::start(&handover))
    } else {
        None
    };
    let overhead = started.elapsed().as_secs_f64();
    world.barrier();
    let waited = started.elapsed().as_secs_f64() - overhead;
    if let Some(start) = symbol(c"mpitrial_profile_start") {
        // SAFETY: `preload/profile.rs` gives it this type.
        let start = unsafe { transmute::<*mut c_void, extern "C" fn(c_int)>(start) };
        start(family::OURS.proc_null);
    }
    *running = Some(Running {
        handover,
        counters,
        overhead,
        waited,
        began: Instant::now(),
    });
}

impl Counters {
    fn start(handover: &Handover) -> Counters {
        let is_first = placement::local_rank_from_environment().is_none_or(|(rank, _)| rank == 0);
        let mut thread = ThreadWatch::default();
        thread.expect(handover.cpus.first().copied(), handover.setting.scheduler);
        thread.prepare();
        let host = if is_first {
            Some(HostWatch::begin(handover.observe.system))
        } else {
            None
        };
        let sockets = system::connections().ok();
        let cpu_time = system::process_cpu_time();
        thread.begin();
        Counters {
            thread,
            host,
            sockets,
            cpu_time,
        }
    }

    /// Reads the counters again. The program has run for `seconds`, from `began`.
    fn stop(mut self, handover: &Handover, began: Instant, seconds: f64) -> Counted {
        let mut reasons = Reasons::default();
        let profile = stop_profile(seconds, &mut reasons);
        self.thread.end();
        let cpu_time = system::process_cpu_time() - self.cpu_time;
        let host = self.host.map(|host| host.end(&mut reasons));
        let tcp_received = self.sockets.and_then(received_since);
        let mut threads = vec![self.thread.usage(&mut reasons)];
        match openmp_threads(handover, began) {
            Some(others) => threads.extend(others),
            None if handover.setting.threads > 1 => {
                let reason = "the program has loaded no OpenMP, or has started no such team";
                reasons.add("threads", reason);
            }
            None => {}
        }
        let seen: f64 = threads.iter().filter_map(|thread| thread.cpu_time).sum();
        if cpu_time - seen > (MIN_UNSEEN_SHARE * seconds).max(MIN_UNSEEN_CPU_TIME) {
            let reason = "the program kept threads busy that are not OpenMP's";
            reasons.add("threads", reason);
        }
        Counted {
            is_program: true,
            threads,
            cpu_time,
            host,
            reasons,
            profile,
            tcp_received,
            operations: Default::default(),
        }
    }
}

/// Ends the rank if the world has the wrong size and the program has loaded another library than the cell's MPI.
/// That is the usual cause when ranks start alone.
fn check_library(world: &Comm, handover: &Handover) {
    let ranks = handover.setting.ranks as usize;
    if world.size == ranks {
        return;
    }
    let loaded = library::loaded();
    let wanted = &handover.library;
    if loaded.version != wanted.version || loaded.bytes != wanted.bytes {
        output::fail(format!(
            "MPI_COMM_WORLD has size {}, not {ranks}: the program loads {} ({}), but this cell's MPI is {} ({}). \
             Build the program with this MPI's compiler, as `{{mpicc}}` in `build` does",
            world.size, loaded.path, loaded.version, wanted.path, wanted.version
        ));
    }
}

/// Reports the program's time and evidence, just before its `MPI_Finalize`.
pub fn end_in_program(has_made_window: bool) {
    let running = RUNNING.lock().ok().and_then(|mut running| running.take());
    let Some(Running {
        handover,
        counters,
        overhead,
        waited,
        began,
    }) = running
    else {
        return;
    };
    let elapsed = began.elapsed();
    let counted = counters.map(|counters| counters.stop(&handover, began, elapsed.as_secs_f64()));
    // What follows may spin, which a real-time rank must not. Any other policy or niceness stays.
    if safety::is_real_time(handover.setting.scheduler) {
        let _ = system::set_policy(Scheduler::Other);
    }

    // SAFETY: this is the thread that ends MPI, and nothing here is used after that.
    let world = unsafe { Comm::world() };
    // A rank that spun here could take the CPU from one that is still being timed.
    world.sleeping_if(true).barrier();
    let arrived = Instant::now();
    // Unlike a duplicate, a split runs none of the program's callbacks.
    let mut world = world.split(0);
    // Until the ranks know whether they share CPUs, they wait as if they did.
    let asleep = world.sleeping_if(true);
    world.sleeping_wait = is_true_anywhere(asleep, handover.shares_cpus);
    let nanoseconds = asleep.all_gather(&[elapsed.as_nanos() as u64]);
    let longest = Duration::from_nanos(nanoseconds.into_iter().max().unwrap_or_default());
    let observed =
        counted.and_then(|counted| observation(world, &handover, counted, has_made_window));
    if let Some(observed) = observed {
        // What the program has printed on other ranks may still be on its way.
        output::emit_in_pieces(&Record::Observed(Box::new(observed)));
    }
    if world.rank == 0 {
        emit(&Record::Elapsed {
            seconds: longest.as_secs_f64(),
            waited,
        });
        emit(&Record::Overhead {
            seconds: overhead + arrived.elapsed().as_secs_f64(),
        });
    }
    world.barrier();
}

/// Does the tests that send messages, and gives rank 0 what all ranks saw.
fn observation(
    world: Comm,
    handover: &Handover,
    mut counted: Counted,
    has_made_window: bool,
) -> Option<Observation> {
    let mut rank = Rank::of_program(world);
    let world = rank.world;
    rank.asked = handover.setting.read_back.clone();
    // Variables that a launcher has only inherited give all ranks one place, and so the same CPUs.
    let places = rank.host.all_gather(&[handover.local_rank as u64]);
    if BTreeSet::from_iter(&places).len() < places.len() {
        for thread in &mut counted.threads {
            thread.placed_on = None;
        }
    }
    let load = handover.load.and_then(Load::inherit).map(Load::stop);
    if rank.host.rank != 0 {
        counted.host = None;
    }
    if let Some(host) = &mut counted.host {
        host.load = load;
    }
    let _counting_yields = if handover.observe.evidence {
        Some(observe::redirect_yields())
    } else {
        None
    };
    // Sums over only some ranks would pass for the whole program's.
    if handover.observe.profile && is_true_anywhere(world, counted.profile.is_none()) {
        counted.profile = None;
    }
    let window_within_host = is_true_anywhere(world, has_made_window && rank.host.size > 1);
    let mut observed = observe::gather(&rank, handover.observe, counted);
    observe::test_collectives(&rank, &mut observed);
    Some(Observation {
        window_within_host,
        ..observed?
    })
}

fn is_true_anywhere(world: Comm, is_true_here: bool) -> bool {
    world.max(&[u8::from(is_true_here)])[0] != 0
}

/// The bytes received since an earlier reading, on the TCP sockets that are open now.
fn received_since(before: Connections) -> Option<u64> {
    let mut received = 0;
    for (socket, (_, bytes)) in system::connections().ok()?.tcp {
        let earlier = before.tcp.get(&socket).map_or(0, |(_, bytes)| *bytes);
        received += bytes.saturating_sub(earlier);
    }
    Some(received)
}

/// The address of a symbol, if any loaded library defines it.
fn symbol(name: &CStr) -> Option<*mut c_void> {
    // SAFETY: it only looks a name up.
    let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
    if address.is_null() {
        None
    } else {
        Some(address)
    }
}

/// Stops `libprofile.so`, if it is loaded, after the program has run for `seconds`. The times are
/// those of this thread, and the calls are those of the whole rank.
fn stop_profile(seconds: f64, reasons: &mut Reasons) -> Option<Profile> {
    type Stop = extern "C" fn() -> *const c_char;
    let address = symbol(c"mpitrial_profile_stop")?;
    // SAFETY: `preload/profile.rs` gives it this type.
    let stop = unsafe { transmute::<*mut c_void, Stop>(address) };
    let json = stop();
    if json.is_null() {
        let reason = "an MPI call never returned, as after a `longjmp` out of an error handler";
        reasons.add("profile", reason);
        return None;
    }
    // SAFETY: the text ends in NUL, and is never freed.
    let json = unsafe { CStr::from_ptr(json) };
    let (mpi_time, calls): (f64, Vec<Call>) = serde_json::from_slice(json.to_bytes()).ok()?;
    Some(Profile {
        mpi_time,
        outside_time: seconds - mpi_time,
        calls,
    })
}

/// What the threads of an OpenMP team share while each looks at itself.
struct Team<'a> {
    handover: &'a Handover,
    began: Instant,
    thread_number: ThreadNumber,
    /// What each thread saw, by its number.
    seen: Mutex<BTreeMap<usize, ThreadUsage>>,
}

/// The type of `omp_get_thread_num`.
type ThreadNumber = extern "C" fn() -> c_int;
/// The type of `GOMP_parallel`.
type Parallel = extern "C" fn(extern "C" fn(&Team), &Team, c_uint, c_uint);

/// Runs on each thread of the team, and notes its usage. Thread 0 has a watch of its own.
extern "C" fn observe_team_thread(team: &Team) {
    let number = (team.thread_number)() as usize;
    if number == 0 {
        return;
    }
    let mut watch = ThreadWatch::default();
    // A program that chooses its own team keeps it on its rank's one CPU.
    let cpus = &team.handover.cpus;
    let cpu = if cpus.len() == 1 {
        cpus.first()
    } else {
        cpus.get(number)
    };
    watch.expect(cpu.copied(), team.handover.setting.scheduler);
    watch.count_whole_life(team.began);
    watch.end();
    if let Ok(mut seen) = team.seen.lock() {
        seen.insert(number, watch.usage(&mut Reasons::default()));
    }
}

/// The number of threads in this process.
fn thread_count() -> Option<usize> {
    Some(std::fs::read_dir("/proc/self/task").ok()?.count())
}

/// Has each thread of the program's OpenMP team but this one look at itself. GCC's, LLVM's and Intel's
/// runtimes all have `GOMP_parallel`.
fn openmp_threads(handover: &Handover, began: Instant) -> Option<Vec<ThreadUsage>> {
    // SAFETY: GCC's runtime gives it this type.
    let parallel = unsafe { transmute::<*mut c_void, Parallel>(symbol(c"GOMP_parallel")?) };
    // SAFETY: OpenMP gives it this type.
    let thread_number =
        unsafe { transmute::<*mut c_void, ThreadNumber>(symbol(c"omp_get_thread_num")?) };
    let team = Team {
        handover,
        began,
        thread_number,
        seen: Mutex::default(),
    };
    let threads_before = thread_count()?;
    parallel(observe_team_thread, &team, 0, 0);
    // Threads that had to be made for this question were not the program's.
    if thread_count()? > threads_before {
        return None;
    }
    Some(team.seen.into_inner().ok()?.into_values().collect())
}
