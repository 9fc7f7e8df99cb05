//! One measuring thread: its calls into the kernel, and the two clock reads around `run`.

use std::ffi::c_void;
use std::sync::atomic::Ordering::{Acquire, Release};
use std::sync::atomic::{AtomicU64, AtomicUsize};

use super::context::{self, Ledger, Tally};
use crate::sdk::abi::{self, Context, Instance, Status};
use crate::system;
use crate::worker::observe::ThreadWatch;
use crate::worker::output::fail;
use crate::worker::plugin::Kernel;

pub struct Hand {
    /// Leaked, since the kernel keeps its address.
    context: *mut Context,
    pub ledger: &'static Ledger,
    /// Between a `setup` that succeeded and `teardown`.
    pub instance: Option<Instance>,
    pub lap: Lap,
    pub watch: ThreadWatch,
}

// SAFETY: a hand is behind a lock. Only its own thread calls the kernel, and so reaches the context
// and the ledger by another way, and it holds the lock while it does.
unsafe impl Send for Hand {}

/// One call of `run`. Times are in nanoseconds on the host's clock.
#[derive(Debug, Clone, Copy, Default)]
pub struct Lap {
    pub start: u64,
    pub end: u64,
    /// Where it ended.
    pub cpu: Option<u32>,
    /// Whether a timed start had passed before the thread heard of it.
    pub late: bool,
}

/// Where a rank's threads wait for a common start.
#[derive(Default)]
#[repr(align(128))]
pub struct Gate {
    waiting: AtomicUsize,
    /// 0 while closed; then `AT_ONCE`, or the moment of a timed start.
    opens: AtomicU64,
}

pub const AT_ONCE: u64 = 1;

impl Gate {
    pub fn close(&self) {
        self.opens.store(0, Release);
        self.waiting.store(0, Release);
    }

    pub fn await_threads(&self, count: usize, crowded: bool) {
        spin_until(crowded, || self.waiting.load(Acquire) == count);
    }

    pub fn open(&self, start: u64) {
        self.opens.store(start, Release);
    }

    pub fn pass(&self, crowded: bool) -> u64 {
        self.waiting.fetch_add(1, Release);
        spin_until(crowded, || self.opens.load(Acquire) != 0);
        self.opens.load(Acquire)
    }
}

fn spin_until(crowded: bool, ready: impl Fn() -> bool) {
    // Unbound threads may share a CPU though there are enough.
    let patience = if crowded { 0 } else { 10_000 };
    for attempt in 0u64.. {
        if ready() {
            return;
        } else if attempt < patience {
            std::hint::spin_loop();
        } else {
            std::thread::yield_now();
        }
    }
}

impl Hand {
    /// Call it on the thread that will use it, so that its memory is near.
    pub fn new(kernel: &'static Kernel, context: Context) -> Hand {
        let ledger: &Ledger = Box::leak(Box::new(Ledger::new(kernel, context.ranks as usize)));
        let context = Context { worker: std::ptr::from_ref(ledger).cast_mut().cast(), ..context };
        let context = Box::into_raw(Box::new(context));
        Hand { context, ledger, instance: None, lap: Lap::default(), watch: ThreadWatch::default() }
    }

    fn calls(&self) -> &'static abi::Kernel {
        &self.ledger.kernel.calls
    }

    fn state(&self) -> *mut c_void {
        self.instance.map_or(std::ptr::null_mut(), |instance| instance.state)
    }

    fn begin(&mut self, size: u64, work: u64) {
        // SAFETY: the kernel has no instance, so it is not using the context.
        unsafe { ((*self.context).size, (*self.context).work) = (size, work) };
        self.ledger.note.take();
    }

    /// Returns the reason for a skip. Any other trouble ends the rank.
    fn outcome(&self, callback: &str, status: Status, may_skip: bool) -> Result<(), String> {
        let reason = self.ledger.reason.take();
        if status == abi::OK {
            return Ok(());
        }
        let reason = reason.unwrap_or_else(|| "it gave no reason".to_owned());
        let what = match status {
            abi::SKIP if may_skip => return Err(reason),
            abi::SKIP => "may not skip".to_owned(),
            abi::ERROR => "failed".to_owned(),
            other => format!("returned the unknown status {other}"),
        };
        // SAFETY: the context is never freed, and nobody is writing to it.
        let place = context::whereabouts(unsafe { &*self.context });
        fail(format!("{place}: `{callback}` of {} {what}: {reason}", self.ledger.kernel.info.name))
    }

    fn call(&self, name: &str, callback: Option<unsafe extern "C" fn(*mut c_void) -> Status>) {
        if let Some(callback) = callback {
            // SAFETY: the state is the one that `setup` gave this thread.
            let _ = self.outcome(name, unsafe { callback(self.state()) }, false);
        }
    }

    pub fn calibrate(&mut self, size: u64) -> Result<u64, String> {
        let Some(calibrate) = self.calls().calibrate else {
            fail(format!("kernel {} does not calibrate", self.ledger.kernel.info.name))
        };
        self.begin(size, 0);
        let mut work = 0;
        // SAFETY: the context is complete, and `work` is writable.
        self.outcome("calibrate", unsafe { calibrate(self.context, &mut work) }, true).map(|()| work)
    }

    /// Leaves an instance, or else the reason for the skip in the ledger.
    pub fn setup(&mut self, size: u64, work: u64) {
        self.begin(size, work);
        let mut instance = Instance::new(self.calls().timing);
        // SAFETY: the context is complete, and stays where it is.
        let status =
            self.calls().setup.map_or(abi::ERROR, |setup| unsafe { setup(self.context, &mut instance) });
        match self.outcome("setup", status, true) {
            Ok(()) => self.instance = Some(instance),
            Err(reason) => self.ledger.reason.set(Some(reason)),
        }
    }

    /// What comes before a sample's synchronisation. `afresh` forgets the pairs reported so far.
    pub fn reset(&mut self, afresh: bool) {
        self.call("reset", self.calls().reset);
        self.ledger.tallies.borrow_mut().fill(Tally::default());
        if afresh {
            self.ledger.pairs.borrow_mut().iter_mut().for_each(|row| row.fill(Tally::default()));
        }
    }

    /// Takes one sample. `wait` returns when to start: `AT_ONCE`, or a moment.
    #[inline]
    pub fn run(&mut self, iterations: u64, crowded: bool, wait: impl FnOnce() -> u64) {
        let (Some(run), state) = (self.calls().run, self.state()) else { return };
        self.ledger.open.set(true);
        let moment = wait();
        let mut start = system::nanoseconds();
        let late = moment != AT_ONCE && start > moment;
        if moment != AT_ONCE {
            while system::nanoseconds() < moment {
                if crowded {
                    std::thread::yield_now();
                }
            }
            start = moment;
        }
        // SAFETY: the state is the one that `setup` gave this thread.
        let status = unsafe { run(state, iterations) };
        let end = system::nanoseconds();
        self.ledger.open.set(false);
        let _ = self.outcome("run", status, false);
        self.lap = Lap { start, end, cpu: self.watch.note_cpu(), late };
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
