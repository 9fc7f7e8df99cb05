//! What the worker knows and does for a kernel.

use std::any::Any;
use std::cell::Cell;
use std::ffi::{CStr, CString};
use std::sync::{Arc, OnceLock};

use mpi::ffi;

use super::{Comm, Error, Metric, Param, Result, abi};

/// What the threads of a rank have in common at one size.
pub(super) type Shared = Arc<OnceLock<Arc<dyn Any + Send + Sync>>>;

/// What `MPI_Init` cost this rank. Memory is the proportional set size in bytes, where the system tells it.
#[derive(Debug, Clone, Copy, Default)]
pub struct Startup {
    pub seconds: f64,
    pub memory_before: Option<u64>,
    pub memory_after: Option<u64>,
}

/// One thread's view of its cell, at one size.
#[derive(Debug)]
pub struct Context {
    raw: *const abi::Context,
    metrics: &'static [Metric],
    pub(super) shared: Shared,
    pub(super) end: Cell<u32>,
    may_call_mpi: bool,
}

impl Context {
    /// # Safety
    /// `raw` is the worker's context for this thread, has every field, and outlives the value.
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

    pub fn rank(&self) -> u32 {
        self.raw().rank
    }

    pub fn ranks(&self) -> u32 {
        self.raw().ranks
    }

    pub fn thread(&self) -> u32 {
        self.raw().thread
    }

    /// In each rank.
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

    /// What `MPI_Init` cost this rank. Every worker that the plugin accepts tells it.
    pub fn startup(&self) -> Option<Startup> {
        let raw = self.raw();
        let [memory_before, memory_after] =
            [raw.memory_before_init, raw.memory_after_init].map(known);
        Some(Startup {
            seconds: raw.init_time,
            memory_before,
            memory_after,
        })
    }

    /// This rank's proportional set size now, in bytes.
    pub fn memory_in_use(&self) -> Option<u64> {
        // SAFETY: the function has no preconditions.
        known(unsafe { self.raw().memory_in_use?() })
    }

    /// In bytes.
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

    /// What `calibrate` found or the suite pinned; otherwise 0.
    pub fn work(&self) -> u64 {
        self.raw().work
    }

    /// The bytes in this host's largest cache.
    pub fn cache(&self) -> Option<u64> {
        known(self.raw().cache)
    }

    /// Skips the size unless this thread may allocate so many bytes.
    pub fn needs_memory(&self, bytes: u64) -> Result {
        let budget = self.raw().memory;
        if bytes <= budget {
            return Ok(());
        }
        let (needed, budget) = (bytes.div_ceil(1 << 20), budget >> 20);
        Err(Error::skip(format!(
            "needs {needed} MiB of memory in one thread, which may have {budget} MiB"
        )))
    }

    /// Says which half of `memory = "cuda/host"` this thread's buffers follow from now on: the first if it
    /// leads its pair. Without this, the lower half of the ranks follows the first.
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

    /// Below `MPI_THREAD_MULTIPLE`, calls from two threads would race inside the library.
    pub(super) fn assert_may_call_mpi(&self) {
        assert!(
            self.may_call_mpi,
            "only thread 0 may call MPI, unless the kernel is `threaded(ThreadLevel::Multiple)`"
        );
    }

    /// Joins the threads with this index, one in each rank. Panics on a thread that may not call MPI.
    pub fn comm(&self) -> Comm {
        self.assert_may_call_mpi();
        Comm::from_fortran(self.raw().comm, self.rank(), self.ranks())
    }

    /// One communicator for all threads. Keep their messages apart with [`Link::tagged`](super::Link::tagged).
    pub fn shared_comm(&self) -> Comm {
        self.assert_may_call_mpi();
        Comm::from_fortran(self.raw().shared_comm, self.rank(), self.ranks())
    }

    /// The one value that this rank's threads share at this size. The first to ask makes it.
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

    /// Seconds on a clock that is the same on all ranks that are not idle. It may be set anew between samples.
    /// Panics in `setup`, and unless the instance has [`Start::Timed`](super::Start::Timed).
    #[inline]
    pub fn common_now(&self) -> f64 {
        // SAFETY: the function has no preconditions.
        let seconds = self
            .raw()
            .common_now
            .map_or(f64::NAN, |read| unsafe { read() });
        assert!(
            !seconds.is_nan(),
            "only an instance with `Start::Timed` has a common clock"
        );
        seconds
    }

    pub fn flag(&self, param: &Param) -> bool {
        self.integer::<i64>(param) != 0
    }

    /// Panics if the value is out of the range of `T`: give the parameter a range that fits.
    pub fn integer<T: TryFrom<i64>>(&self, param: &Param) -> T {
        // SAFETY: the context is alive and this thread's, and the name ends in NUL.
        let value = unsafe { (self.raw().integer)(self.raw, param.name().as_ptr()) };
        T::try_from(value)
            .unwrap_or_else(|_| panic!("{value} is out of range for {:?}", param.name()))
    }

    pub fn real(&self, param: &Param) -> f64 {
        // SAFETY: as in `integer`.
        unsafe { (self.raw().real)(self.raw, param.name().as_ptr()) }
    }

    pub fn text(&self, param: &Param) -> &str {
        // SAFETY: as in `integer`; the answer ends in NUL and lasts as long as the context.
        let text = unsafe { CStr::from_ptr((self.raw().text)(self.raw, param.name().as_ptr())) };
        text.to_str().expect("the worker's texts are UTF-8")
    }

    /// Stored with this size's results, if it comes from thread 0 of rank 0.
    pub fn note(&self, note: &str) {
        // SAFETY: the context is alive and this thread's, and the worker copies the text.
        unsafe { (self.raw().note)(self.raw, c_text(note).as_ptr()) }
    }

    /// Gives a value of a [`Metric::reported`], during `run`.
    pub fn report(&self, metric: &Metric, value: f64) {
        // SAFETY: the context is alive and this thread's.
        unsafe { (self.raw().report)(self.raw, self.index_of(metric), value) }
    }

    /// Like `report`, and the value also goes into the metric's matrix, from this rank to `to`.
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

fn known(bytes: u64) -> Option<u64> {
    (bytes > 0).then_some(bytes)
}

pub(super) fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}
