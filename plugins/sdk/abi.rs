//! `mpitrial.h` in Rust, name for name. The header says what everything means; a test keeps the
//! two alike.
//!
//! Constants are plain integers and a plugin's callbacks are optional, so that any bytes that a
//! plugin holds are a valid value of these types, and so are all zeros.

use std::ffi::{CStr, c_char, c_void};

pub const VERSION: u32 = 1;

/// The symbol that holds a library's [`Plugin`].
pub const ENTRY: &CStr = c"mpitrial_entry";

pub const FAMILY_NONE: u32 = 0;
pub const FAMILY_OPEN_MPI: u32 = 1;
pub const FAMILY_MPICH: u32 = 2;

pub type Status = i32;
pub const OK: Status = 0;
pub const SKIP: Status = 1;
pub const ERROR: Status = 2;

pub const PARAM_BOOL: u32 = 0;
pub const PARAM_INT: u32 = 1;
pub const PARAM_BYTES: u32 = 2;
pub const PARAM_FLOAT: u32 = 3;
pub const PARAM_DURATION: u32 = 4;
pub const PARAM_CHOICE: u32 = 5;
pub const PARAM_TEXT: u32 = 6;

pub const SOURCE_CLOCK: u32 = 0;
pub const SOURCE_BYTES: u32 = 1;
pub const SOURCE_OPERATIONS: u32 = 2;
pub const SOURCE_REPORTED: u32 = 3;
pub const SOURCE_CLOCK_MEAN: u32 = 4;
pub const SOURCE_CLOCK_MIN: u32 = 5;

pub const COMBINE_MAX: u32 = 0;
pub const COMBINE_MIN: u32 = 1;
pub const COMBINE_MEAN: u32 = 2;
pub const COMBINE_SUM: u32 = 3;

pub const LOWER_IS_BETTER: u32 = 0;
pub const HIGHER_IS_BETTER: u32 = 1;

pub const BATCHED: u32 = 0;
pub const ONE_AT_A_TIME: u32 = 1;
pub const SELF_TIMED: u32 = 2;

pub const START_BARRIER: u32 = 0;
pub const START_TIMED: u32 = 1;

pub const ROLE_TIMED: u32 = 0;
pub const ROLE_SERVING: u32 = 1;
pub const ROLE_IDLE: u32 = 2;

pub const TRAFFIC_MESSAGES: u32 = 0;
pub const TRAFFIC_ONE_WAY: u32 = 1;
pub const TRAFFIC_ONE_SIDED: u32 = 2;
pub const TRAFFIC_NONE: u32 = 3;

pub const BUFFERS_OWN: u32 = 0;
pub const BUFFERS_ADDRESSABLE: u32 = 1;
pub const BUFFERS_ANYWHERE: u32 = 2;

pub const MEMORY_HOST: u32 = 0;
pub const MEMORY_PLACED: u32 = 1;
pub const MEMORY_DEVICE: u32 = 2;

pub const END_BY_RANK: u32 = 0;
pub const END_FIRST: u32 = 1;
pub const END_SECOND: u32 = 2;

pub const THREAD_SINGLE: u32 = 0;
pub const THREAD_FUNNELED: u32 = 1;
pub const THREAD_SERIALIZED: u32 = 2;
pub const THREAD_MULTIPLE: u32 = 3;

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Param {
    pub struct_size: u32,
    pub r#type: u32,
    pub name: *const c_char,
    pub summary: *const c_char,
    pub integer_default: i64,
    pub integer_min: i64,
    pub integer_max: i64,
    pub real_default: f64,
    pub real_min: f64,
    pub real_max: f64,
    pub text_default: *const c_char,
    pub choices: *const c_char,
}

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Metric {
    pub struct_size: u32,
    pub source: u32,
    pub name: *const c_char,
    pub unit: *const c_char,
    pub definition: *const c_char,
    pub better: u32,
    pub combine: u32,
}

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Context {
    pub struct_size: u32,
    pub rank: u32,
    pub ranks: u32,
    pub thread: u32,
    pub threads: u32,
    pub host: u32,
    pub host_ranks: u32,
    pub host_cores: u32,
    pub comm: i32,
    pub shared_comm: i32,
    pub size: u64,
    pub work: u64,
    pub memory: u64,
    pub cache: u64,
    pub data: *const c_void,
    pub shared: *mut *mut c_void,
    pub worker: *mut c_void,
    pub now: unsafe extern "C" fn() -> f64,
    pub integer: unsafe extern "C" fn(*const Context, name: *const c_char) -> i64,
    pub real: unsafe extern "C" fn(*const Context, name: *const c_char) -> f64,
    pub text: unsafe extern "C" fn(*const Context, name: *const c_char) -> *const c_char,
    pub explain: unsafe extern "C" fn(*const Context, reason: *const c_char),
    pub note: unsafe extern "C" fn(*const Context, note: *const c_char),
    pub report: unsafe extern "C" fn(*const Context, metric: u32, value: f64),
    pub report_pair: unsafe extern "C" fn(*const Context, metric: u32, to: u32, value: f64),
    pub shares_cpus: u64,
    pub init_time: f64,
    pub memory_before_init: u64,
    pub memory_after_init: u64,
    pub memory_in_use: Option<unsafe extern "C" fn() -> u64>,
    pub memory_kind: u64,
    pub allocate:
        Option<unsafe extern "C" fn(*const Context, u64, u32, *mut *mut c_void) -> *const c_char>,
    pub release: Option<unsafe extern "C" fn(buffer: *mut c_void)>,
    pub copy: Option<unsafe extern "C" fn(to: *mut c_void, from: *const c_void, bytes: u64)>,
    pub common_now: Option<unsafe extern "C" fn() -> f64>,
}

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Instance {
    pub struct_size: u32,
    pub role: u32,
    pub timing: u32,
    pub start: u32,
    pub state: *mut c_void,
    pub steps: f64,
    pub bytes: f64,
    pub operations: f64,
}

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Kernel {
    pub struct_size: u32,
    pub timing: u32,
    pub name: *const c_char,
    pub summary: *const c_char,
    pub default_sizes: *const c_char,
    pub params: *const Param,
    pub metrics: *const Metric,
    pub param_count: u32,
    pub metric_count: u32,
    pub min_ranks: u32,
    pub max_ranks: u32,
    pub default_ranks: u32,
    pub thread_level: u32,
    pub threaded_level: u32,
    pub reserved: u32,
    pub data: *const c_void,
    pub setup: Option<unsafe extern "C" fn(*const Context, *mut Instance) -> Status>,
    pub run: Option<unsafe extern "C" fn(state: *mut c_void, iterations: u64) -> Status>,
    pub reset: Option<unsafe extern "C" fn(state: *mut c_void) -> Status>,
    pub verify: Option<unsafe extern "C" fn(state: *mut c_void) -> Status>,
    pub teardown: Option<unsafe extern "C" fn(state: *mut c_void) -> Status>,
    pub calibrate: Option<unsafe extern "C" fn(*const Context, work: *mut u64) -> Status>,
    pub traffic: u32,
    pub buffers: u32,
}

#[repr(C)]
#[derive(Debug, Clone, Copy)]
pub struct Plugin {
    pub struct_size: u32,
    pub interface_version: u32,
    pub family: u32,
    pub kernel_count: u32,
    pub kernels: *const Kernel,
    pub name: *const c_char,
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
