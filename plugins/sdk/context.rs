//! The [`Context`] through which a kernel asks the worker for facts and services.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use mpi::ffi;

use super::{Comm, Error, Metric, Param, Result, abi};

/// What the threads of a rank have in common at one size.
pub(super) type Shared = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;

/// What `MPI_Init` cost this rank, from [`Context::startup`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Startup {
    /// The time that the call took.
    pub seconds: f64,
    /// The proportional set size before the call, in bytes, if the system tells it.
    pub memory_before: Option<u64>,
    /// The proportional set size after the call, in bytes, if the system tells it.
    pub memory_after: Option<u64>,
}

/// What the worker gives one thread at one size: its place among the ranks, its communicators, the
/// values of parameters, the clock, and a way to report results.
#[derive(Debug)]
pub struct Context {
    raw: *const abi::Context,
    metrics: &'static [Metric],
    pub(super) shared: Shared,
    /// Which half of a setting such as `memory = "cuda/host"` new buffers follow.
    pub(super) end: Cell<u32>,
    may_call_mpi: bool,
}

impl Context {
    /// # Safety
    /// `raw` is the worker's context for this thread, and outlives the value.
    pub(super) unsafe fn new(
        raw: *const abi::Context,
        metrics: &'static [Metric],
        shared: Shared,
    ) -> Context {
        // SAFETY: by the caller's promise.
        let is_main_thread = unsafe { (*raw).thread } == 0;
        let may_call_mpi = is_main_thread || all_threads_may_call_mpi();
        Context {
            raw,
            metrics,
            shared,
            end: Cell::new(abi::END_BY_RANK),
            may_call_mpi,
        }
    }

    #[inline]
    pub(super) fn raw(&self) -> &abi::Context {
        // SAFETY: `new` demands it.
        unsafe { &*self.raw }
    }

    /// This rank's number, from 0.
    pub fn rank(&self) -> u32 {
        self.raw().rank
    }

    /// The number of ranks in the launch.
    pub fn ranks(&self) -> u32 {
        self.raw().ranks
    }

    /// This thread's index in its rank. Thread 0 is the one that started MPI.
    pub fn thread(&self) -> u32 {
        self.raw().thread
    }

    /// The number of threads in each rank.
    pub fn threads(&self) -> u32 {
        self.raw().threads
    }

    /// The lowest rank on this rank's host.
    pub fn host(&self) -> u32 {
        self.raw().host
    }

    /// How many ranks are on this host.
    pub fn host_ranks(&self) -> u32 {
        self.raw().host_ranks
    }

    /// The physical cores that the job may use on this host, whatever its affinity.
    pub fn host_cores(&self) -> u32 {
        self.raw().host_cores
    }

    /// Whether any two threads of the launch must share a CPU. The same on all ranks.
    pub fn shares_cpus(&self) -> bool {
        self.raw().shares_cpus != 0
    }

    /// What `MPI_Init` cost this rank.
    pub fn startup(&self) -> Startup {
        let raw = self.raw();
        Startup {
            seconds: raw.init_time,
            memory_before: known(raw.memory_before_init),
            memory_after: known(raw.memory_after_init),
        }
    }

    /// This rank's present proportional set size in bytes, if the system tells it.
    pub fn memory_in_use(&self) -> Option<u64> {
        // SAFETY: the function has no preconditions.
        known(unsafe { (self.raw().memory_in_use)() })
    }

    /// The size to measure, in bytes. It is 0 for a kernel without [sizes](super::About::sizes).
    pub fn size(&self) -> u64 {
        self.raw().size
    }

    /// The size, as the length of one message. Skips a size that an MPI count cannot hold.
    pub fn message_size(&self) -> Result<usize> {
        match i32::try_from(self.size()) {
            Ok(size) => Ok(size as usize),
            Err(_) => Err(Error::skip(format!(
                "an MPI count holds at most {} bytes",
                i32::MAX
            ))),
        }
    }

    /// The value that [`Kernel::calibrate`](super::Kernel::calibrate) found or the suite pinned;
    /// otherwise 0.
    pub fn work(&self) -> u64 {
        self.raw().work
    }

    /// The value that [`Kernel::calibrate`](super::Kernel::calibrate) found for this cell in this run.
    /// It differs from [`work`](Context::work) where that was taken from another cell or run.
    pub fn own_calibration(&self) -> u64 {
        match self.raw().own_calibration {
            0 => self.work(),
            found => found,
        }
    }

    /// The bytes in this host's largest cache, if that is known.
    pub fn cache(&self) -> Option<u64> {
        known(self.raw().cache)
    }

    /// Skips the size unless this thread may allocate `bytes` bytes.
    pub fn needs_memory(&self, bytes: u64) -> Result {
        let budget = self.raw().memory;
        if bytes <= budget {
            return Ok(());
        }
        let needed_mib = bytes.div_ceil(1 << 20);
        let budget_mib = budget >> 20;
        Err(Error::skip(format!(
            "needs {needed_mib} MiB of memory in one thread, which may have {budget_mib} MiB"
        )))
    }

    /// Says whether this thread leads its pair of ranks.
    ///
    /// A suite may name two kinds of memory, as in `memory = "cuda/host"`. From now on this
    /// thread's buffers are of the first kind if it leads, and otherwise of the second. Without
    /// this call, the lower half of the ranks gets the first kind.
    pub fn set_leads(&self, leads: bool) {
        self.end.set(if leads {
            abi::END_FIRST
        } else {
            abi::END_SECOND
        });
    }

    /// Whether the suite asks for other memory than `host`, at either end.
    pub fn places_memory(&self) -> bool {
        self.raw().memory_kind != u64::from(abi::MEMORY_HOST)
    }

    /// Panics unless this thread may call MPI. Below `MPI_THREAD_MULTIPLE`, calls from two threads
    /// would race inside the library.
    pub(super) fn assert_may_call_mpi(&self) {
        assert!(
            self.may_call_mpi,
            "only thread 0 may call MPI, unless the kernel is `threaded(ThreadLevel::Multiple)`"
        );
    }

    /// The communicator that joins the threads with this thread's index, one in each rank. Panics
    /// on a thread that may not call MPI.
    pub fn comm(&self) -> Comm {
        self.assert_may_call_mpi();
        Comm::from_fortran(self.raw().comm, self.rank(), self.ranks())
    }

    /// The one communicator that all threads share. Keep their messages apart with
    /// [`Link::tagged`](super::Link::tagged). Panics on a thread that may not call MPI.
    pub fn shared_comm(&self) -> Comm {
        self.assert_may_call_mpi();
        Comm::from_fortran(self.raw().shared_comm, self.rank(), self.ranks())
    }

    /// The one value that this rank's threads share at this size. The first thread to ask creates
    /// it with `make`. Panics if threads ask for different types.
    pub fn shared<T: Any + Send + Sync>(&self, make: impl FnOnce() -> T) -> Arc<T> {
        let shared = self.shared.get_or_init(|| Arc::new(make()));
        Arc::clone(shared)
            .downcast()
            .expect("a kernel's threads share one value, of one type")
    }

    /// The worker's clock, in seconds. Only differences within a rank mean anything.
    #[inline]
    pub fn now(&self) -> f64 {
        // SAFETY: the function has no preconditions.
        unsafe { (self.raw().now)() }
    }

    /// Seconds on a clock that is the same on all ranks that are not idle. It may be set anew
    /// between samples. Panics in `setup`, and unless the instance has
    /// [`Start::Timed`](super::Start::Timed).
    #[inline]
    pub fn common_now(&self) -> f64 {
        // SAFETY: the function has no preconditions.
        let seconds = unsafe { (self.raw().common_now)() };
        assert!(
            !seconds.is_nan(),
            "only an instance with `Start::Timed` has a common clock"
        );
        seconds
    }

    /// The value of a [`Param::flag`].
    pub fn flag(&self, param: &Param) -> bool {
        self.integer::<i64>(param) != 0
    }

    /// The value of a [`Param::integer`] or a [`Param::bytes`]. Panics if `T` cannot hold the
    /// value, so give the parameter a range that fits.
    pub fn integer<T: TryFrom<i64>>(&self, param: &Param) -> T {
        // SAFETY: the context is alive and this thread's, and the name ends in NUL.
        let value = unsafe { (self.raw().integer)(self.raw, param.name().as_ptr()) };
        T::try_from(value)
            .unwrap_or_else(|_| panic!("{value} is out of range for {:?}", param.name()))
    }

    /// The value of a [`Param::real`], or of a [`Param::duration`] in seconds.
    pub fn real(&self, param: &Param) -> f64 {
        // SAFETY: as in `integer`.
        unsafe { (self.raw().real)(self.raw, param.name().as_ptr()) }
    }

    /// The value of a [`Param::text`] or a [`Param::choice`].
    pub fn text(&self, param: &Param) -> &str {
        // SAFETY: as in `integer`; the answer ends in NUL and lasts as long as the context.
        let text = unsafe { CStr::from_ptr((self.raw().text)(self.raw, param.name().as_ptr())) };
        text.to_str().expect("the worker's texts are UTF-8")
    }

    /// Stores a note with this size's results, such as which peer was chosen. Only the last note
    /// from thread 0 of rank 0 is kept.
    pub fn note(&self, note: &str) {
        // SAFETY: the context is alive and this thread's, and the worker copies the text.
        unsafe { (self.raw().note)(self.raw, c_text(note).as_ptr()) }
    }

    /// Gives a value of a [`Metric::reported`]. Only calls during `run` count. Panics if the metric
    /// is not one of the kernel's.
    pub fn report(&self, metric: &Metric, value: f64) {
        // SAFETY: the context is alive and this thread's.
        unsafe { (self.raw().report)(self.raw, self.index_of(metric), value) }
    }

    /// Like [`report`](Context::report), and also enters the value in the metric's matrix, for the
    /// pair from this rank to the rank `to`. Panics if there is no such rank.
    pub fn report_pair(&self, metric: &Metric, to: u32, value: f64) {
        assert!(
            to < self.ranks(),
            "there is no rank {to} to report a pair for"
        );
        // SAFETY: the context is alive and this thread's.
        unsafe { (self.raw().report_pair)(self.raw, self.index_of(metric), to, value) }
    }

    fn index_of(&self, metric: &Metric) -> u32 {
        let index = self
            .metrics
            .iter()
            .position(|known| known.name() == metric.name());
        index.unwrap_or_else(|| panic!("{:?} is not among the kernel's metrics", metric.name()))
            as u32
    }
}

fn all_threads_may_call_mpi() -> bool {
    let mut provided = 0;
    // SAFETY: MPI is up while a kernel is called, and any thread may ask this.
    unsafe {
        ffi::MPI_Query_thread(&mut provided);
        provided == ffi::RSMPI_THREAD_MULTIPLE
    }
}

/// Converts a number of bytes from the worker, which gives 0 for one that it does not know.
fn known(bytes: u64) -> Option<u64> {
    (bytes > 0).then_some(bytes)
}

/// Converts a text for C, with a space in place of each NUL.
pub(super) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
