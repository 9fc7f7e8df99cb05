//! The [`Kernel`] trait that a plugin implements, and the types that its methods return.

use std::fmt;

use super::{About, Context, abi};

/// One operation to be measured.
///
/// A value of the type is the state of one thread at one size. For each size the worker calls
/// `setup`, then `reset` and `run` for each sample, then `verify`, and then drops the value.
///
/// Every method is collective: `setup` over all ranks, the others over the threads that are not
/// idle. A panic fails the cell with the panic's message.
pub trait Kernel: Sized + 'static {
    /// The kernel's name, metrics, parameters and requirements.
    const ABOUT: About;

    /// Allocates all that `run` needs, and chooses this thread's role. The threads of a rank take
    /// turns, from thread 0 up.
    fn setup(context: &Context) -> Result<Instance<Self>>;

    /// Does the operation `iterations` times. Nothing else is timed.
    fn run(&mut self, context: &Context, iterations: u64) -> Result;

    /// Prepares the next sample. It is called before each sample, and is not timed.
    fn reset(&mut self, _context: &Context) -> Result {
        Ok(())
    }

    /// Checks the data after the last sample. [`Buffers`](super::Buffers) shows how.
    fn verify(&mut self, _context: &Context) -> Result {
        Ok(())
    }

    /// Sizes the kernel's work, once for a whole run. It is called only if the kernel declares
    /// [`About::calibrates`]. Rank 0's result, which must not be 0, becomes [`Context::work`] in
    /// all the cells that are compared.
    fn calibrate(_context: &Context) -> Result<u64> {
        Err(Error::failed(
            "the kernel says that it calibrates, but does not implement `calibrate`",
        ))
    }
}

/// The result of a kernel's methods, and of the SDK's functions that can skip or fail.
pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a kernel cannot go on. `?` turns any standard error into a failure.
#[derive(Debug, Clone)]
pub struct Error {
    pub(super) status: abi::Status,
    pub(super) reason: String,
}

impl Error {
    /// Says that the measurement is not possible on this machine. Only `setup` and `calibrate` may
    /// skip.
    ///
    /// One rank's skip holds for all ranks, but it must not leave another rank waiting for a
    /// message: see [`Comm::agree`](super::Comm::agree).
    pub fn skip(reason: impl Into<String>) -> Error {
        Error {
            status: abi::SKIP,
            reason: reason.into(),
        }
    }

    /// Fails the cell, whatever the other ranks are doing.
    pub fn failed(reason: impl Into<String>) -> Error {
        Error {
            status: abi::ERROR,
            reason: reason.into(),
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.reason)
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(error: E) -> Error {
        Error::failed(error.to_string())
    }
}

/// How the threads begin a sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Start {
    /// Each thread starts as it leaves a barrier, which ranks do up to a latency apart. Batches
    /// that send between hosts get the timed start instead. This is the default.
    Barrier = abi::START_BARRIER,
    /// All threads start at an agreed moment on synchronised clocks.
    Timed = abi::START_TIMED,
}

/// The result of [`Kernel::setup`] for one thread: its state, its role, and how much one iteration
/// does. Start with [`timed`](Instance::timed), [`serving`](Instance::serving) or
/// [`idle`](Instance::idle).
#[derive(Debug)]
pub struct Instance<K> {
    pub(super) kernel: Option<K>,
    pub(super) plan: abi::Instance,
}

impl<K: Kernel> Instance<K> {
    /// The thread runs, and its time counts.
    pub fn timed(kernel: K) -> Self {
        Instance::new(Some(kernel), abi::ROLE_TIMED)
    }

    /// The thread runs, but its time does not count, as at the far end of a ping-pong.
    pub fn serving(kernel: K) -> Self {
        Instance::new(Some(kernel), abi::ROLE_SERVING)
    }

    /// The thread takes no part, and sleeps.
    pub fn idle() -> Self {
        Instance::new(None, abi::ROLE_IDLE)
    }

    fn new(kernel: Option<K>, role: u32) -> Self {
        Instance {
            kernel,
            plan: abi::Instance {
                role,
                ..abi::Instance::new(K::ABOUT.kernel.timing)
            },
        }
    }

    /// Divides an iteration into `steps` parts, such as the two halves of a round trip. The metric
    /// `time` is for one part. The default is 1, and all threads that run must give the same
    /// number.
    pub fn steps(mut self, steps: usize) -> Self {
        self.plan.steps = steps as f64;
        self
    }

    /// Sets this thread's share of the bytes in one whole iteration, for
    /// [`Metric::bandwidth`](super::Metric::bandwidth).
    pub fn bytes(mut self, bytes: usize) -> Self {
        self.plan.bytes = bytes as f64;
        self
    }

    /// Sets this thread's share of the operations in one whole iteration, for
    /// [`Metric::rate`](super::Metric::rate).
    pub fn operations(mut self, operations: usize) -> Self {
        self.plan.operations = operations as f64;
        self
    }

    /// Sets this thread's share of the bytes for
    /// [`Metric::bus_bandwidth`](super::Metric::bus_bandwidth).
    pub fn bus_bytes(mut self, bytes: f64) -> Self {
        self.plan.operations = bytes;
        self
    }

    /// Times a batched kernel one iteration at a time. All threads that run must agree on this. An
    /// operation that sends messages should also have [`Start::Timed`].
    pub fn one_at_a_time(mut self) -> Self {
        self.plan.timing = abi::ONE_AT_A_TIME;
        self
    }

    /// Sets how the threads begin a sample. All threads that run must give the same value.
    pub fn start(mut self, start: Start) -> Self {
        self.plan.start = start as u32;
        self
    }
}
