//! `libprofile.so`, which is preloaded for `measure.profile`. It counts and times a program's MPI calls.
//!
//! Like `libattach.so` it links no MPI, and takes both names of each function. Every argument of these
//! functions is an integer or a pointer, and so is passed on as one word, whatever the family.
//! They let exceptions pass, since a program's error handler may throw one.

mod loader;
mod state;

use std::cell::Cell;
use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::Mutex;
use std::sync::atomic::Ordering::Relaxed;
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicPtr, AtomicU64};

/// One argument of an MPI function.
type Word = usize;

/// The classes of size: one for calls without a size, one for 0 bytes, and one for each power of two.
const CLASSES: usize = 2 + 48;

/// The sums of one function in one class of size. Only its own thread writes it, so it needs no locked instruction.
#[derive(Default)]
struct Tally {
    calls: AtomicU64,
    bytes: AtomicU64,
    ticks: AtomicU64,
}

/// One thread's tallies, at `function * CLASSES + class`.
type Table = &'static [Tally];

struct Thread {
    table: Cell<Table>,
    /// Set during a call, since the calls that MPI makes on its own behalf are not the program's calls.
    is_in_mpi: Cell<bool>,
}

thread_local!(static THREAD: Thread = const { Thread { table: Cell::new(&[]), is_in_mpi: Cell::new(false) } });
/// The tables of all threads that have made a call.
static TABLES: Mutex<Vec<Table>> = Mutex::new(Vec::new());
static IS_ON: AtomicBool = AtomicBool::new(false);
/// Whether the operating system keeps time by the processor's counter, and so has found it alike on all CPUs.
static HAS_COUNTER: AtomicBool = AtomicBool::new(false);
/// The value of [`now`] at the start.
static BEGAN_TICKS: AtomicU64 = AtomicU64::new(0);
/// The value of [`nanoseconds`] at the start.
static BEGAN_NANOSECONDS: AtomicU64 = AtomicU64::new(0);
/// The library's `MPI_PROC_NULL`.
static PROC_NULL: AtomicI32 = AtomicI32::new(0);

impl Thread {
    #[inline]
    fn table(&self) -> Table {
        if self.table.get().is_empty() {
            self.make_table();
        }
        self.table.get()
    }

    #[cold]
    fn make_table(&self) {
        self.table
            .set(Vec::from_iter((0..NAMES.len() * CLASSES).map(|_| Tally::default())).leak());
        if let Ok(mut tables) = TABLES.lock() {
            tables.push(self.table.get());
        }
    }
}

/// The time in ticks. It is the processor's counter where that is steady, since two reads of the clock would
/// be most of a call's cost.
#[inline]
fn now() -> u64 {
    #[cfg(target_arch = "x86_64")]
    if HAS_COUNTER.load(Relaxed) {
        // SAFETY: every such processor has the instruction.
        return unsafe { std::arch::x86_64::_rdtsc() };
    }
    nanoseconds()
}

fn nanoseconds() -> u64 {
    let mut time = libc::timespec {
        tv_sec: 0,
        tv_nsec: 0,
    };
    // SAFETY: `time` is writable.
    unsafe { libc::clock_gettime(libc::CLOCK_MONOTONIC, &mut time) };
    time.tv_sec as u64 * 1_000_000_000 + time.tv_nsec as u64
}

/// A call that is being timed.
#[derive(Clone, Copy)]
struct Call {
    thread: *const Thread,
    began: u64,
}

impl Call {
    /// Returns `None` for a call that does not count: one that MPI makes itself, or while the profile is off.
    #[inline(never)]
    fn begin() -> Option<Call> {
        THREAD.with(|thread| {
            (IS_ON.load(Relaxed) && !thread.is_in_mpi.replace(true)).then(|| Call {
                thread,
                began: now(),
            })
        })
    }

    #[inline(never)]
    fn end(self, function: Function, bytes: Option<u64>) {
        let ticks = now().saturating_sub(self.began);
        // SAFETY: a call ends on the thread that began it.
        let thread = unsafe { &*self.thread };
        let class = match bytes {
            None => 0,
            Some(0) => 1,
            Some(bytes) => {
                (2 + (u64::BITS - (bytes - 1).leading_zeros()) as usize).min(CLASSES - 1)
            }
        };
        let tally = &thread.table()[function as usize * CLASSES + class];
        let add =
            |sum: &AtomicU64, more: u64| sum.store(sum.load(Relaxed).wrapping_add(more), Relaxed);
        add(&tally.calls, 1);
        add(&tally.bytes, bytes.unwrap_or(0));
        add(&tally.ticks, ticks);
        thread.is_in_mpi.set(false);
    }
}

/// Ends a call that an exception leaves. It counts as one that returned an error does: without a size.
struct EndOnUnwind {
    call: Option<Call>,
    function: Function,
}

impl Drop for EndOnUnwind {
    #[inline]
    fn drop(&mut self) {
        if let Some(call) = self.call {
            call.end(self.function, None);
        }
    }
}

/// Finds the next function of a name that ends in NUL, and keeps its address in `known`.
#[cold]
#[inline(never)]
fn look_up(known: &AtomicPtr<c_void>, name: &str) -> *mut c_void {
    known.store(
        loader::next(CStr::from_bytes_until_nul(name.as_bytes()).unwrap_or_default()),
        Relaxed,
    );
    known.load(Relaxed)
}

/// Calls the next function of this name.
macro_rules! forward {
    ($name:expr, $($argument:ident)*) => {{
        static NEXT: AtomicPtr<c_void> = AtomicPtr::new(std::ptr::null_mut());
        let mut next = NEXT.load(Relaxed);
        if next.is_null() {
            next = look_up(&NEXT, concat!($name, "\0"));
        }
        // SAFETY: the function takes so many words.
        let next = unsafe { transmute::<*mut c_void, extern "C-unwind" fn($($argument: Word),*) -> c_int>(next) };
        next($($argument),*)
    }};
}

/// The bytes in `count` elements of a datatype.
#[inline(never)]
fn times(count: u64, datatype: Word) -> Option<u64> {
    let mut size = 0i64;
    let into = (&raw mut size).expose_provenance();
    // The type of an empty message may be null.
    if count > 0 {
        forward!("PMPI_Type_size_x", datatype into);
    }
    Some(count.saturating_mul(size.max(0) as u64))
}

/// Like [`times`], for a count that is an argument of an MPI function.
fn bytes(count: Word, datatype: Word) -> Option<u64> {
    times((count as c_int).max(0) as u64, datatype)
}

/// The bytes of a message, which are none if the peer is `MPI_PROC_NULL`.
fn message(count: Word, datatype: Word, peer: Word) -> Option<u64> {
    if peer as c_int == PROC_NULL.load(Relaxed) {
        Some(0)
    } else {
        bytes(count, datatype)
    }
}

/// `MPI_IN_PLACE` is 1 in Open MPI and -1 in MPICH. The count and type beside it may be anything.
fn is_in_place(buffer: Word) -> bool {
    buffer == 1 || buffer == Word::MAX
}

/// The bytes of a collective with a root. A negative root is in the root's group of an intercommunicator,
/// where most arguments may be anything.
fn rooted(count: Word, datatype: Word, root: Word) -> Option<u64> {
    if (root as c_int) < 0 {
        None
    } else {
        bytes(count, datatype)
    }
}

/// The bytes of a rank's own block. If the block stays in place, the `other` side's count and type give them.
fn block(
    [buffer, count, datatype]: [Word; 3],
    other: Option<[Word; 2]>,
    root: Word,
) -> Option<u64> {
    let [count, datatype] = if is_in_place(buffer) {
        other?
    } else {
        [count, datatype]
    };
    rooted(count, datatype, root)
}

/// The bytes in an array of counts, with one for each rank. They are unknown in an intercommunicator.
#[inline(never)]
fn total(counts: Word, datatype: Word, comm: Word) -> Option<u64> {
    let mut answer: c_int = 0;
    let into = (&raw mut answer).expose_provenance();
    forward!("PMPI_Comm_test_inter", comm into);
    if answer != 0 {
        return None;
    }
    let into = (&raw mut answer).expose_provenance();
    forward!("PMPI_Comm_size", comm into);
    // SAFETY: the call that has just succeeded read as many.
    let counts = unsafe { std::slice::from_raw_parts(counts as *const c_int, answer as usize) };
    times(counts.iter().map(|&count| count as u64).sum(), datatype)
}

/// Defines one exported function, which times and counts the call that it passes on.
macro_rules! wrapper {
    ($prefix:literal $name:ident ($($argument:ident)*) $bytes:expr) => {
        const _: () = {
            #[unsafe(export_name = concat!($prefix, stringify!($name)))]
            extern "C-unwind" fn wrapper($($argument: Word),*) -> c_int {
                let call = Call::begin();
                let unwinding = EndOnUnwind { call, function: Function::$name };
                let error = forward!(concat!($prefix, stringify!($name)), $($argument)*);
                std::mem::forget(unwinding);
                if let Some(call) = call {
                    call.end(Function::$name, if error == 0 { $bytes } else { None });
                }
                error
            }
        };
    };
}

/// Defines the wrappers. Each line has functions that take the same arguments, and the expression for their size.
macro_rules! functions {
    ($([$($name:ident)+] $arguments:tt => $bytes:expr;)*) => {
        #[allow(non_camel_case_types, reason = "MPI's names")]
        #[derive(Clone, Copy)]
        enum Function { $($($name,)+)* }
        const NAMES: &[&str] = &[$($(stringify!($name),)+)*];
        $($(wrapper!("MPI_" $name $arguments $bytes); wrapper!("PMPI_" $name $arguments $bytes);)+)*
    };
}

functions! {
    [Send Ssend Bsend Rsend] (a count kind peer e f) => message(count, kind, peer);
    [Recv Isend Issend Ibsend Irsend Irecv] (a count kind peer e f g) => message(count, kind, peer);
    [Sendrecv] (a count kind peer e f g h i j k l) => message(count, kind, peer);
    [Sendrecv_replace] (a count kind peer e f g h i) => message(count, kind, peer);
    [Mrecv Imrecv] (a count kind d e) => bytes(count, kind);

    [Bcast] (a count kind root e) => rooted(count, kind, root);
    [Ibcast] (a count kind root e f) => rooted(count, kind, root);
    [Reduce] (a b count kind e root g) => rooted(count, kind, root);
    [Ireduce] (a b count kind e root g h) => rooted(count, kind, root);
    [Allreduce Scan Exscan Reduce_scatter_block] (a b count kind e f) => bytes(count, kind);
    [Iallreduce Iscan Iexscan Ireduce_scatter_block] (a b count kind e f g) => bytes(count, kind);
    [Reduce_scatter] (a b counts kind e comm) => total(counts, kind, comm);
    [Ireduce_scatter] (a b counts kind e comm g) => total(counts, kind, comm);
    [Allgather Alltoall Neighbor_allgather Neighbor_alltoall] (a b c d count kind g) => bytes(count, kind);
    [Iallgather Ialltoall Ineighbor_allgather Ineighbor_alltoall] (a b c d count kind g h) => bytes(count, kind);
    [Gather] (a b c d e f root h) => block([a, b, c], Some([e, f]), root);
    [Igather] (a b c d e f root h i) => block([a, b, c], Some([e, f]), root);
    [Scatter] (a b c d e f root h) => block([d, e, f], Some([b, c]), root);
    [Iscatter] (a b c d e f root h i) => block([d, e, f], Some([b, c]), root);
    [Gatherv] (a b c d e f g root i) => block([a, b, c], None, root);
    [Igatherv] (a b c d e f g root i j) => block([a, b, c], None, root);
    [Scatterv] (a b c d e f g root i) => block([e, f, g], None, root);
    [Iscatterv] (a b c d e f g root i j) => block([e, f, g], None, root);
    [Allgatherv Neighbor_allgatherv] (a b c d e f g h) => block([a, b, c], None, 0);
    [Iallgatherv Ineighbor_allgatherv] (a b c d e f g h i) => block([a, b, c], None, 0);
    [Alltoallv] (a b c d e counts g kind comm) => total(counts, kind, comm);
    [Ialltoallv] (a b c d e counts g kind comm j) => total(counts, kind, comm);

    [Put Get] (a count kind peer e f g h) => message(count, kind, peer);
    [Accumulate Rput Rget] (a count kind peer e f g h i) => message(count, kind, peer);
    [Raccumulate] (a count kind peer e f g h i j) => message(count, kind, peer);
    [Get_accumulate] (a b c d count kind peer h i j k l) => message(count, kind, peer);
    [Fetch_and_op] (a b kind peer e f g) => message(1, kind, peer);
    [Compare_and_swap] (a b c kind peer f g) => message(1, kind, peer);

    [File_read File_write File_read_all File_write_all File_read_shared File_write_shared File_read_ordered
     File_write_ordered File_iread File_iwrite] (a b count kind e) => bytes(count, kind);
    [File_read_at File_write_at File_read_at_all File_write_at_all File_iread_at File_iwrite_at]
        (a b c count kind f) => bytes(count, kind);

    [Barrier Start Comm_free Win_free Win_complete Win_wait Win_unlock_all Win_flush_all Win_flush_local_all
     File_close File_sync] (a) => None;
    [Wait Ibarrier Startall Comm_dup Win_fence Win_unlock Win_lock_all Win_flush Win_flush_local File_set_size
     File_preallocate] (a b) => None;
    [Waitall Test Comm_create Cart_sub Win_post Win_start Win_create_dynamic] (a b c) => None;
    [Waitany Testall Probe Comm_split Win_lock] (a b c d) => None;
    [Waitsome Testany Testsome Iprobe Mprobe Comm_split_type File_open] (a b c d e) => None;
    [Improbe Cart_create Win_create Win_allocate Win_allocate_shared File_set_view] (a b c d e f) => None;
    [Alltoallw Neighbor_alltoallv Neighbor_alltoallw] (a b c d e f g h i) => None;
    [Ialltoallw Ineighbor_alltoallv Ineighbor_alltoallw] (a b c d e f g h i j) => None;
}

/// Starts the counting. The observer calls this after `MPI_Init`.
#[unsafe(no_mangle)]
extern "C" fn mpitrial_profile_start(proc_null: c_int) {
    THREAD.with(Thread::table);
    PROC_NULL.store(proc_null, Relaxed);
    let source =
        std::fs::read_to_string("/sys/devices/system/clocksource/clocksource0/current_clocksource");
    HAS_COUNTER.store(source.is_ok_and(|source| source.trim() == "tsc"), Relaxed);
    BEGAN_TICKS.store(now(), Relaxed);
    BEGAN_NANOSECONDS.store(nanoseconds(), Relaxed);
    IS_ON.store(true, Relaxed);
}

/// Stops the counting, and returns JSON with the seconds that this thread spent in MPI and the calls of all
/// threads. Returns null if this thread left a call without our seeing it, since all its later calls were then
/// taken for MPI's own calls.
#[unsafe(no_mangle)]
extern "C" fn mpitrial_profile_stop() -> *const c_char {
    IS_ON.store(false, Relaxed);
    if THREAD.with(|thread| thread.is_in_mpi.get()) {
        return std::ptr::null();
    }
    let ticks = now().saturating_sub(BEGAN_TICKS.load(Relaxed));
    let elapsed = nanoseconds() - BEGAN_NANOSECONDS.load(Relaxed);
    let seconds_per_tick = 1e-9 * elapsed as f64 / ticks.max(1) as f64;
    let tables = TABLES
        .lock()
        .map(|tables| tables.clone())
        .unwrap_or_default();
    let rows: Vec<String> = (0..NAMES.len() * CLASSES)
        .filter_map(|index| json_row(&tables, index, seconds_per_tick))
        .collect();
    let own_ticks: u64 = THREAD
        .with(Thread::table)
        .iter()
        .map(|tally| tally.ticks.load(Relaxed))
        .sum();
    let own_time = seconds_per_tick * own_ticks as f64;
    let json = format!("[{own_time:e},[{}]]", rows.join(","));
    CString::new(json).unwrap_or_default().into_raw()
}

/// The sums of all threads at one index of their tables as JSON, or `None` if there was no such call.
fn json_row(tables: &[Table], index: usize, seconds_per_tick: f64) -> Option<String> {
    let mut calls = 0;
    let mut bytes = 0;
    let mut ticks = 0;
    for table in tables {
        let tally = &table[index];
        calls += tally.calls.load(Relaxed);
        bytes += tally.bytes.load(Relaxed);
        ticks += tally.ticks.load(Relaxed);
    }
    if calls == 0 {
        return None;
    }
    let size = match index % CLASSES {
        0 => String::new(),
        class => format!(r#""size":{},"bytes":{bytes},"#, (1u64 << (class - 1)) / 2),
    };
    let name = NAMES[index / CLASSES];
    let time = seconds_per_tick * ticks as f64;
    Some(format!(
        r#"{{"function":"MPI_{name}",{size}"calls":{calls},"time":{time:e}}}"#
    ))
}
