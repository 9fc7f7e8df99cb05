//! The C interface between a plugin and the worker: `mpitrial.h` in Rust, name for name.
//!
//! A kernel that uses the rest of the SDK does not need this module. The comments here are
//! summaries, and the header is the reference. A test checks that the two agree.
//!
//! Constants are plain integers and a plugin's callbacks are optional, so that any bytes that a
//! plugin holds, including all zeros, are a valid value of these types.

use std::ffi::{CStr, c_char, c_void};

/// The version of the interface. A worker refuses a plugin with a higher version than its own.
pub const VERSION: u32 = 3;

// A plugin uses these two structs without looking at their sizes, so an older worker's would be too
// short for it. Raise `VERSION`, here and in the header, whenever one of them grows.
#[cfg(target_pointer_width = "64")]
const _: () = assert!(VERSION == 3 && size_of::<Context>() == 248 && size_of::<Instance>() == 48);

/// The symbol that holds a library's [`Plugin`].
pub const ENTRY: &CStr = c"mpitrial_entry";

/// The plugin makes no MPI calls, and runs under every MPI.
pub const FAMILY_NONE: u32 = 0;
/// The plugin is built for the binary interface of Open MPI.
pub const FAMILY_OPEN_MPI: u32 = 1;
/// The plugin is built for the binary interface of MPICH.
pub const FAMILY_MPICH: u32 = 2;

/// What a callback returns.
pub type Status = i32;
/// The callback succeeded.
pub const OK: Status = 0;
/// The measurement is not possible on this machine. Only `setup` and `calibrate` may return this.
pub const SKIP: Status = 1;
/// The callback failed, which fails the cell.
pub const ERROR: Status = 2;

/// A parameter that is the integer 0 or 1.
pub const PARAM_BOOL: u32 = 0;
/// An integer parameter.
pub const PARAM_INT: u32 = 1;
/// An integer parameter that a suite may write like `"64KiB"`.
pub const PARAM_BYTES: u32 = 2;
/// A real parameter.
pub const PARAM_FLOAT: u32 = 3;
/// A real parameter in seconds, which a suite writes like `"10ms"`.
pub const PARAM_DURATION: u32 = 4;
/// A text parameter that is one of [`Param::choices`].
pub const PARAM_CHOICE: u32 = 5;
/// A parameter that is any text.
pub const PARAM_TEXT: u32 = 6;

/// The metric is the slowest timed thread's time for one step.
pub const SOURCE_CLOCK: u32 = 0;
/// The metric is the bytes of all threads in one step, divided by the metric `time`.
pub const SOURCE_BYTES: u32 = 1;
/// The metric is the operations of all threads in one step, divided by the metric `time`.
pub const SOURCE_OPERATIONS: u32 = 2;
/// The kernel reports the metric's values itself.
pub const SOURCE_REPORTED: u32 = 3;
/// The metric is the mean of the timed threads' times for one step.
pub const SOURCE_CLOCK_MEAN: u32 = 4;
/// The metric is the fastest timed thread's time for one step.
pub const SOURCE_CLOCK_MIN: u32 = 5;

/// A sample is the greatest of the reported values.
pub const COMBINE_MAX: u32 = 0;
/// A sample is the least of the reported values.
pub const COMBINE_MIN: u32 = 1;
/// A sample is the mean of the reported values.
pub const COMBINE_MEAN: u32 = 2;
/// A sample is the sum of the reported values.
pub const COMBINE_SUM: u32 = 3;

/// The metric improves as it falls.
pub const LOWER_IS_BETTER: u32 = 0;
/// The metric improves as it rises.
pub const HIGHER_IS_BETTER: u32 = 1;

/// A sample has so many iterations that reading the clock does not matter.
pub const BATCHED: u32 = 0;
/// A sample is one iteration.
pub const ONE_AT_A_TIME: u32 = 1;
/// A sample is one iteration, in which the kernel reads the clock and reports values itself.
pub const SELF_TIMED: u32 = 2;

/// Each thread starts a sample as it leaves a barrier.
pub const START_BARRIER: u32 = 0;
/// Threads start a sample at an agreed moment on synchronised clocks.
pub const START_TIMED: u32 = 1;

/// The thread runs, and its time counts.
pub const ROLE_TIMED: u32 = 0;
/// The thread runs, but its time does not count.
pub const ROLE_SERVING: u32 = 1;
/// The thread sleeps between `setup` and `teardown`.
pub const ROLE_IDLE: u32 = 2;

/// The kernel's data travels in messages.
pub const TRAFFIC_MESSAGES: u32 = 0;
/// The data travels in messages, and a bandwidth counts one direction at a time.
pub const TRAFFIC_ONE_WAY: u32 = 1;
/// The data travels through MPI windows.
pub const TRAFFIC_ONE_SIDED: u32 = 2;
/// The data stays in its rank.
pub const TRAFFIC_NONE: u32 = 3;

/// The kernel allocates its buffers itself, or has none.
pub const BUFFERS_OWN: u32 = 0;
/// All buffers come from [`Context::allocate`], and the kernel reads or writes them itself.
pub const BUFFERS_ADDRESSABLE: u32 = 1;
/// All buffers come from [`Context::allocate`], and only MPI and [`Context::copy`] touch them.
pub const BUFFERS_ANYWHERE: u32 = 2;

/// The suite asks for ordinary host memory.
pub const MEMORY_HOST: u32 = 0;
/// The suite asks for host memory from a certain place.
pub const MEMORY_PLACED: u32 = 1;
/// The suite asks for a GPU's memory, which the host must not touch.
pub const MEMORY_DEVICE: u32 = 2;

/// Of `memory = "cuda/host"`, the lower half of the ranks gets the first kind of memory.
pub const END_BY_RANK: u32 = 0;
/// The buffer gets the first kind of memory, as for the rank that leads a pair.
pub const END_FIRST: u32 = 1;
/// The buffer gets the second kind of memory.
pub const END_SECOND: u32 = 2;

/// Stands for `MPI_THREAD_SINGLE`.
pub const THREAD_SINGLE: u32 = 0;
/// Stands for `MPI_THREAD_FUNNELED`.
pub const THREAD_FUNNELED: u32 = 1;
/// Stands for `MPI_THREAD_SERIALIZED`.
pub const THREAD_SERIALIZED: u32 = 2;
/// Stands for `MPI_THREAD_MULTIPLE`.
pub const THREAD_MULTIPLE: u32 = 3;

/// `mpitrial_param`: a parameter of a kernel. Only the fields of its type are read.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Param {
    /// The size of this struct in bytes.
    pub struct_size: u32,
    /// One of the `PARAM_` constants.
    pub r#type: u32,
    /// The name that follows `params.` in a suite.
    pub name: *const c_char,
    /// A description for users.
    pub summary: *const c_char,
    /// The default of an integer parameter.
    pub integer_default: i64,
    /// The least value of an integer parameter.
    pub integer_min: i64,
    /// The greatest value of an integer parameter.
    pub integer_max: i64,
    /// The default of a real parameter.
    pub real_default: f64,
    /// The least value of a real parameter.
    pub real_min: f64,
    /// The greatest value of a real parameter.
    pub real_max: f64,
    /// The default of a text or a choice.
    pub text_default: *const c_char,
    /// The values of a choice, such as `warm|cold`.
    pub choices: *const c_char,
}

/// `mpitrial_metric`: a number that a kernel yields.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Metric {
    /// The size of this struct in bytes.
    pub struct_size: u32,
    /// One of the `SOURCE_` constants.
    pub source: u32,
    /// The metric's name in results.
    pub name: *const c_char,
    /// The unscaled unit, such as `s` or `B/s`. It is empty for a pure number.
    pub unit: *const c_char,
    /// What exactly the number is, in a sentence.
    pub definition: *const c_char,
    /// [`LOWER_IS_BETTER`] or [`HIGHER_IS_BETTER`].
    pub better: u32,
    /// One of the `COMBINE_` constants, for [`SOURCE_REPORTED`].
    pub combine: u32,
}

/// `mpitrial_context`: what the worker gives one thread at one size. Only that thread may call its
/// functions.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Context {
    /// The size of this struct in bytes.
    pub struct_size: u32,
    /// This rank's number, in both communicators.
    pub rank: u32,
    /// The number of ranks.
    pub ranks: u32,
    /// This thread's index in its rank.
    pub thread: u32,
    /// The number of threads in each rank.
    pub threads: u32,
    /// The lowest rank on this rank's host.
    pub host: u32,
    /// The number of ranks on this host.
    pub host_ranks: u32,
    /// The physical cores that the job may use on this host, whatever its affinity.
    pub host_cores: u32,
    /// The Fortran handle of the communicator that joins the threads with this index.
    pub comm: i32,
    /// The Fortran handle of the communicator that all threads share.
    pub shared_comm: i32,
    /// The size to measure, in bytes. It is 0 for a kernel without sizes.
    pub size: u64,
    /// What `calibrate` found or the suite pinned; otherwise 0.
    pub work: u64,
    /// The bytes that this thread may allocate.
    pub memory: u64,
    /// The bytes in this host's largest cache, or 0 if that is unknown.
    pub cache: u64,
    /// The kernel's [`data`](Kernel::data).
    pub data: *const c_void,
    /// One slot that the threads of this rank share. It is null before each size.
    pub shared: *mut *mut c_void,
    /// Private to the worker.
    pub worker: *mut c_void,
    /// Reads the clock that times samples, in seconds.
    pub now: unsafe extern "C" fn() -> f64,
    /// Returns the value of an integer parameter.
    pub integer: unsafe extern "C" fn(*const Context, name: *const c_char) -> i64,
    /// Returns the value of a real parameter.
    pub real: unsafe extern "C" fn(*const Context, name: *const c_char) -> f64,
    /// Returns the value of a text or a choice, which lasts as long as the context.
    pub text: unsafe extern "C" fn(*const Context, name: *const c_char) -> *const c_char,
    /// Gives the reason why the running callback is about to skip or fail.
    pub explain: unsafe extern "C" fn(*const Context, reason: *const c_char),
    /// Stores a note with this size's results.
    pub note: unsafe extern "C" fn(*const Context, note: *const c_char),
    /// Gives a value for the metric with this index.
    pub report: unsafe extern "C" fn(*const Context, metric: u32, value: f64),
    /// Like `report`, and the value also belongs to the pair from this rank to the rank `to`.
    pub report_pair: unsafe extern "C" fn(*const Context, metric: u32, to: u32, value: f64),
    /// 1 if any two threads of the launch must share a CPU; otherwise 0.
    pub shares_cpus: u64,
    /// This rank's seconds in `MPI_Init_thread`.
    pub init_time: f64,
    /// This rank's proportional set size before `MPI_Init_thread`, in bytes, or 0 if it is unknown.
    pub memory_before_init: u64,
    /// The proportional set size after `MPI_Init_thread`, or 0 if it is unknown.
    pub memory_after_init: u64,
    /// Returns the present proportional set size, or 0 if it is unknown.
    pub memory_in_use: unsafe extern "C" fn() -> u64,
    /// One of the `MEMORY_` constants.
    pub memory_kind: u64,
    /// Allocates a zeroed, page-aligned buffer of the given bytes for one of the `END_` constants.
    /// Returns null on success, or else the reason to skip.
    pub allocate: unsafe extern "C" fn(*const Context, u64, u32, *mut *mut c_void) -> *const c_char,
    /// Frees a buffer from `allocate`.
    pub release: unsafe extern "C" fn(buffer: *mut c_void),
    /// Copies between host memory and a buffer from `allocate`, either way, and waits for the copy.
    pub copy: unsafe extern "C" fn(to: *mut c_void, from: *const c_void, bytes: u64),
    /// Reads the clock that all running ranks have in common. Returns NaN in `setup`, and unless
    /// the instance has [`START_TIMED`].
    pub common_now: unsafe extern "C" fn() -> f64,
    /// What `calibrate` found for this cell in this run, where `work` came from elsewhere; otherwise 0.
    pub own_calibration: u64,
}

/// `mpitrial_instance`: what `setup` says about one thread at one size.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Instance {
    /// The size of this struct in bytes.
    pub struct_size: u32,
    /// One of the `ROLE_` constants.
    pub role: u32,
    /// The kernel's timing. A batched kernel may change it to [`ONE_AT_A_TIME`].
    pub timing: u32,
    /// One of the `START_` constants.
    pub start: u32,
    /// The kernel's own state, which the other callbacks get.
    pub state: *mut c_void,
    /// The number of parts in an iteration. The metric `time` is for one part.
    pub steps: f64,
    /// This thread's share of the bytes in one whole iteration.
    pub bytes: f64,
    /// This thread's share of the operations in one whole iteration.
    pub operations: f64,
}

/// `mpitrial_kernel`: a kernel's description and callbacks. Only `setup` and `run` are required.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    /// The size of this struct in bytes.
    pub struct_size: u32,
    /// [`BATCHED`], [`ONE_AT_A_TIME`] or [`SELF_TIMED`].
    pub timing: u32,
    /// The name by which suites select the kernel.
    pub name: *const c_char,
    /// A description for users.
    pub summary: *const c_char,
    /// A sweep such as `1..4MiB *2`, or null if the kernel has no size.
    pub default_sizes: *const c_char,
    /// An array of `param_count` parameters.
    pub params: *const Param,
    /// An array of `metric_count` metrics. Gates test the first.
    pub metrics: *const Metric,
    /// The length of `params`.
    pub param_count: u32,
    /// The length of `metrics`, which is at least 1.
    pub metric_count: u32,
    /// The fewest ranks, or 0 if one is enough.
    pub min_ranks: u32,
    /// The most ranks, or 0 for no limit.
    pub max_ranks: u32,
    /// The ranks for a suite that names none, or 0 for one on each core.
    pub default_ranks: u32,
    /// The `THREAD_` level that the kernel needs with one thread.
    pub thread_level: u32,
    /// The level that it needs with several threads, or [`THREAD_SINGLE`] if it supports only one.
    pub threaded_level: u32,
    /// Must be 0.
    pub reserved: u32,
    /// Passed on in [`Context::data`], so that several kernels can share their callbacks.
    pub data: *const c_void,
    /// Allocates the state of one thread at one size, and fills in the instance.
    pub setup: Option<unsafe extern "C" fn(*const Context, *mut Instance) -> Status>,
    /// Does the operation `iterations` times. Nothing else is timed.
    pub run: Option<unsafe extern "C" fn(state: *mut c_void, iterations: u64) -> Status>,
    /// Prepares the next sample.
    pub reset: Option<unsafe extern "C" fn(state: *mut c_void) -> Status>,
    /// Checks the data after the last sample.
    pub verify: Option<unsafe extern "C" fn(state: *mut c_void) -> Status>,
    /// Frees the state.
    pub teardown: Option<unsafe extern "C" fn(state: *mut c_void) -> Status>,
    /// Sizes the kernel's work, once for a run.
    pub calibrate: Option<unsafe extern "C" fn(*const Context, work: *mut u64) -> Status>,
    /// One of the `TRAFFIC_` constants.
    pub traffic: u32,
    /// One of the `BUFFERS_` constants.
    pub buffers: u32,
}

/// `mpitrial_plugin`: the value of the [`ENTRY`] symbol, which lists a library's kernels.
#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Plugin {
    /// The size of this struct in bytes.
    pub struct_size: u32,
    /// The [`VERSION`] that the plugin was built with.
    pub interface_version: u32,
    /// One of the `FAMILY_` constants.
    pub family: u32,
    /// The length of `kernels`.
    pub kernel_count: u32,
    /// An array of `kernel_count` kernels.
    pub kernels: *const Kernel,
    /// The plugin's name.
    pub name: *const c_char,
    /// The plugin's own version, which results record.
    pub version: *const c_char,
}

impl Instance {
    /// What the worker hands to `setup`, for a kernel with this timing.
    pub const fn new(timing: u32) -> Instance {
        Instance {
            struct_size: size_of::<Instance>() as u32,
            role: ROLE_TIMED,
            timing,
            start: START_BARRIER,
            state: std::ptr::null_mut(),
            steps: 1.0,
            bytes: 0.0,
            operations: 0.0,
        }
    }
}
