//! The trait, and what its methods return.

use std::fmt;

use super::{About, Context, abi};

/// One operation to be measured. A value is one thread's state at one size, and is dropped after it.
///
/// A panic fails the cell with its message. Every method is collective: `setup` over all ranks, the
/// others over the threads that are not idle.
pub trait Kernel: Sized + 'static {
    const ABOUT: About;

    /// Allocates all that `run` needs. A rank's threads take turns, from thread 0 up.
    fn setup(context: &Context) -> Result<Instance<Self>>;

    /// Does the operation `iterations` times. Nothing else is timed.
    fn run(&mut self, context: &Context, iterations: u64) -> Result;

    /// Before each sample.
    fn reset(&mut self, _context: &Context) -> Result {
        Ok(())
    }

    /// Checks the data after the last sample. [`Buffers`](super::Buffers) shows how.
    fn verify(&mut self, _context: &Context) -> Result {
        Ok(())
    }

    /// Sizes the work once for a run, if [`About::calibrates`] says so. What rank 0 returns becomes
    /// [`Context::work`] in all the cells that are compared.
    fn calibrate(_context: &Context) -> Result<u64> {
        Err(Error::failed(
            "the kernel says that it calibrates, but does not implement `calibrate`",
        ))
    }
}

pub type Result<T = ()> = std::result::Result<T, Error>;

/// Why a kernel cannot go on. `?` turns any standard error into a failure.
#[derive(Debug, Clone)]
pub struct Error {
    pub(super) status: abi::Status,
    pub(super) reason: String,
}

impl Error {
    /// From `setup` or `calibrate`: this is not available on this machine. It holds for all ranks,
    /// but must not leave one of them waiting for a message.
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
    /// As each leaves a barrier, which ranks do up to a latency apart. Batches that send between hosts get the
    /// timed start instead.
    Barrier = abi::START_BARRIER,
    /// At an agreed moment on synchronised clocks.
    Timed = abi::START_TIMED,
}

/// What `setup` made of one thread: its state, its role, and what one iteration amounts to.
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

    /// The thread runs, but only as the far end of a timed one.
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

    /// `time` is for one of this many parts of an iteration. The same on all threads that run.
    pub fn steps(mut self, steps: usize) -> Self {
        self.plan.steps = steps as f64;
        self
    }

    /// This thread's share of the bytes in one whole iteration.
    pub fn bytes(mut self, bytes: usize) -> Self {
        self.plan.bytes = bytes as f64;
        self
    }

    /// This thread's share of the operations in one whole iteration.
    pub fn operations(mut self, operations: usize) -> Self {
        self.plan.operations = operations as f64;
        self
    }

    /// This thread's share of the bytes behind [`Metric::bus_bandwidth`](super::Metric::bus_bandwidth).
    pub fn bus_bytes(mut self, bytes: f64) -> Self {
        self.plan.operations = bytes;
        self
    }

    /// Times a batched kernel one iteration at a time. The same on all threads that run. An operation that
    /// sends messages should also have [`Start::Timed`].
    pub fn one_at_a_time(mut self) -> Self {
        self.plan.timing = abi::ONE_AT_A_TIME;
        self
    }

    /// The same on all threads that run.
    pub fn start(mut self, start: Start) -> Self {
        self.plan.start = start as u32;
        self
    }
}
