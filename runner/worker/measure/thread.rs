//! One measuring thread: its calls into the kernel, and the two clock reads around `run`.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::context::{self, MetricTally, Reports};
use crate::base::system;
use crate::model::Unavailable;
use crate::model::protocol::Record;
use crate::sdk::abi::{self, Context, Instance, Status};
use crate::sdk::start::idle_before_start;
use crate::worker::observe::ThreadWatch;
use crate::worker::output::{emit, fail};
use crate::worker::plugin::Kernel;

/// The state of one thread that calls the kernel.
pub struct KernelThread {
    /// Leaked, since the kernel keeps its address.
    context: *mut Context,
    /// Private, so that no reference to it outlives the lock.
    reports: &'static Reports,
    /// Present between a `setup` that succeeded and `teardown`.
    pub instance: Option<Instance>,
    /// The times of the last sample.
    pub times: RunTimes,
    pub watch: ThreadWatch,
}

// SAFETY: it is behind a lock. Only its own thread calls the kernel, and so reaches the context
// and the reports by another way, and it holds the lock while it does.
unsafe impl Send for KernelThread {}

/// One call of `run`. Times are in nanoseconds on the host's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct RunTimes {
    /// The moment from which the call is timed: the agreed one, if the start was timed.
    pub start: u64,
    pub end: u64,
    /// The CPU on which the call ended.
    pub cpu: Option<u32>,
    /// When the thread learnt that it may start.
    pub heard: u64,
    /// When it did start.
    pub began: u64,
}

/// Where a rank's threads wait for a common start.
#[derive(Default)]
#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))] // The A64FX has lines of 256 bytes.
pub struct StartGate {
    waiting: AtomicUsize,
    /// 0 while closed; then `AT_ONCE`, or the moment of a timed start.
    opens: AtomicU64,
}

/// Stands in place of a moment, for a start that is not timed.
pub const AT_ONCE: u64 = 1;

impl StartGate {
    pub fn close(&self) {
        self.opens.store(0, Release);
        self.waiting.store(0, Release);
    }

    /// Returns once so many threads wait at the gate.
    pub fn await_threads(&self, count: usize, share_cpus: bool) {
        spin_until(share_cpus, || self.waiting.load(Acquire) == count);
    }

    /// Lets the threads pass. `start` is `AT_ONCE` or a moment.
    pub fn open(&self, start: u64) {
        self.opens.store(start, Release);
    }

    /// Waits until the gate opens, and returns when to start.
    pub fn pass(&self, share_cpus: bool) -> u64 {
        self.waiting.fetch_add(1, Release);
        spin_until(share_cpus, || self.opens.load(Acquire) != 0);
        self.opens.load(Acquire)
    }
}

fn spin_until(share_cpus: bool, ready: impl Fn() -> bool) {
    // Unbound threads may share a CPU though there are enough.
    let spins = if share_cpus { 0 } else { 10_000 };
    for attempt in 0u64.. {
        if ready() {
            return;
        } else if attempt < spins {
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}

impl KernelThread {
    /// Call it on the thread that will use it, so that its memory is near.
    pub fn new(kernel: &'static Kernel, context: Context) -> KernelThread {
        let reports: &Reports = Box::leak(Box::new(Reports::new(kernel, context.ranks as usize)));
        let context = Context {
            worker: std::ptr::from_ref(reports).cast_mut().cast(),
            ..context
        };
        let context = Box::into_raw(Box::new(context));
        KernelThread {
            context,
            reports,
            instance: None,
            times: RunTimes::default(),
            watch: ThreadWatch::default(),
        }
    }

    pub fn reports(&self) -> &Reports {
        self.reports
    }

    fn calls(&self) -> &'static abi::Kernel {
        &self.reports.kernel.calls
    }

    fn state(&self) -> *mut c_void {
        self.instance
            .map_or(std::ptr::null_mut(), |instance| instance.state)
    }

    /// Prepares the context and the reports for a new size.
    fn begin(&mut self, size: u64, work: u64) {
        // SAFETY: the kernel has no instance, so it is not using the context.
        unsafe {
            (*self.context).size = size;
            (*self.context).work = work;
        }
        self.reports.note.take();
    }

    /// Interprets a callback's status. The error is the reason for a skip. Any other trouble ends the rank.
    fn outcome(&self, callback: &str, status: Status, may_skip: bool) -> Result<(), Unavailable> {
        let reason = self.reports.reason.take();
        if status == abi::OK {
            return Ok(());
        }
        let reason = reason.unwrap_or_else(|| "it gave no reason".to_owned());
        let what = match status {
            abi::SKIP if may_skip => return Err(Unavailable(reason)),
            abi::SKIP => "may not skip".to_owned(),
            abi::ERROR => "failed".to_owned(),
            other => format!("returned the unknown status {other}"),
        };
        if matches!(callback, "run" | "verify") {
            emit(&Record::WrongData);
        }
        let kernel = &self.reports.kernel.info.name;
        // SAFETY: the context is never freed, and nobody is writing to it.
        let context = unsafe { &*self.context };
        context::fail_at(
            context,
            format!("`{callback}` of {kernel} {what}: {reason}"),
        )
    }

    /// Calls an optional callback that may not skip.
    fn call(&self, name: &str, callback: Option<unsafe extern "C" fn(*mut c_void) -> Status>) {
        if let Some(callback) = callback {
            // SAFETY: the state is the one that `setup` gave this thread.
            let _ = self.outcome(name, unsafe { callback(self.state()) }, false);
        }
    }

    /// Returns the work that the kernel's `calibrate` finds.
    pub fn calibrate(&mut self, size: u64) -> Result<u64, Unavailable> {
        let Some(calibrate) = self.calls().calibrate else {
            fail(format!(
                "kernel {} does not calibrate",
                self.reports.kernel.info.name
            ))
        };
        self.begin(size, 0);
        let mut work = 0;
        // SAFETY: the context is complete, and `work` is writable.
        let status = unsafe { calibrate(self.context, &mut work) };
        self.outcome("calibrate", status, true)?;
        Ok(work)
    }

    /// Calls the kernel's `setup`. It leaves an instance, or else the reason for the skip in the reports.
    pub fn setup(&mut self, size: u64, work: u64) {
        self.begin(size, work);
        let mut instance = Instance::new(self.calls().timing);
        // SAFETY: the context is complete, and stays where it is.
        let status = self.calls().setup.map_or(abi::ERROR, |setup| unsafe {
            setup(self.context, &mut instance)
        });
        match self.outcome("setup", status, true) {
            Ok(()) => self.instance = Some(instance),
            Err(Unavailable(reason)) => self.reports.reason.set(Some(reason)),
        }
    }

    /// Prepares for a sample, before the ranks synchronise. `clear_pairs` forgets the pairs reported so far.
    pub fn reset(&mut self, clear_pairs: bool) {
        self.call("reset", self.calls().reset);
        self.reports
            .tallies
            .borrow_mut()
            .fill(MetricTally::default());
        if clear_pairs {
            for row in self.reports.pairs.borrow_mut().iter_mut() {
                row.fill(MetricTally::default());
            }
        }
    }

    /// Takes one sample. `wait` returns when to start: `AT_ONCE`, or a moment.
    #[inline]
    pub fn run(&mut self, iterations: u64, share_cpus: bool, wait: impl FnOnce() -> u64) {
        let (Some(run), state) = (self.calls().run, self.state()) else {
            return;
        };
        self.reports.open.set(true);
        let moment = wait();
        let heard = system::nanoseconds();
        let mut began = heard;
        while began < moment {
            idle_before_start((moment - began) as f64 * 1e-9, share_cpus);
            began = system::nanoseconds();
        }
        // SAFETY: the state is the one that `setup` gave this thread.
        let status = unsafe { run(state, iterations) };
        let end = system::nanoseconds();
        self.reports.open.set(false);
        let _ = self.outcome("run", status, false);
        let start = if moment == AT_ONCE { began } else { moment };
        self.times = RunTimes {
            start,
            end,
            cpu: self.watch.note_cpu(),
            heard,
            began,
        };
    }

    pub fn verify(&mut self) {
        self.call("verify", self.calls().verify);
    }

    pub fn teardown(&mut self) {
        if self.instance.is_some() {
            self.call("teardown", self.calls().teardown);
            self.instance = None;
        }
    }
}
