//! The functions that a kernel calls through its context, and the reports that they fill in.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, CString, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use crate::base::system;
use crate::sdk::abi::{self, Context};
use crate::worker::memory;
use crate::worker::output::fail;
use crate::worker::plugin::{Argument, Combine, Kernel, MetricSource};

/// Values of a metric that are being combined into one.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct MetricTally {
    /// The greatest, the least or the sum.
    pub value: f64,
    pub count: f64,
}

impl MetricTally {
    /// The tally of the values of both tallies.
    pub fn merged(self, other: MetricTally, combine: Combine) -> MetricTally {
        let value = match combine {
            _ if other.count == 0.0 => self.value,
            _ if self.count == 0.0 => other.value,
            Combine::Max => self.value.max(other.value),
            Combine::Min => self.value.min(other.value),
            Combine::Mean | Combine::Sum => self.value + other.value,
        };
        MetricTally {
            value,
            count: self.count + other.count,
        }
    }

    pub fn add(&mut self, value: f64, combine: Combine) {
        *self = self.merged(MetricTally { value, count: 1.0 }, combine);
    }

    /// The combined value, or `None` if no value was added.
    pub fn result(self, combine: Combine) -> Option<f64> {
        if self.count == 0.0 {
            None
        } else if combine == Combine::Mean {
            Some(self.value / self.count)
        } else {
            Some(self.value)
        }
    }
}

/// What one thread's kernel has reported. Aligned so that no two threads write to one cache line.
#[repr(align(128))]
#[cfg_attr(target_arch = "aarch64", repr(align(256)))] // The A64FX has lines of 256 bytes.
pub struct Reports {
    pub kernel: &'static Kernel,
    /// The reason for a skip or an error, from the kernel's `explain`.
    pub reason: Cell<Option<String>>,
    /// The text for this size's measurement, from the kernel's `note`.
    pub note: Cell<Option<String>>,
    /// The reason for which `allocate` last refused. The kernel gets a pointer to it.
    refusal: RefCell<CString>,
    /// Whether a sample is being taken, so that reports count.
    pub open: Cell<bool>,
    /// For each metric, over one sample.
    pub tallies: RefCell<Vec<MetricTally>>,
    /// For each metric that is reported, the sums towards each rank.
    pub pairs: RefCell<Vec<Vec<MetricTally>>>,
}

impl Reports {
    /// Empty reports for a launch with so many ranks.
    pub fn new(kernel: &'static Kernel, ranks: usize) -> Reports {
        Reports {
            kernel,
            reason: Cell::new(None),
            note: Cell::new(None),
            refusal: RefCell::default(),
            open: Cell::new(false),
            tallies: RefCell::new(vec![MetricTally::default(); kernel.sources.len()]),
            pairs: RefCell::new(
                kernel
                    .sources
                    .iter()
                    .map(|source| empty_pair_row(source, ranks))
                    .collect(),
            ),
        }
    }
}

/// A tally towards each rank if the kernel reports the metric itself, and otherwise none.
fn empty_pair_row(source: &MetricSource, ranks: usize) -> Vec<MetricTally> {
    match source {
        MetricSource::Reported(_) => vec![MetricTally::default(); ranks],
        _ => Vec::new(),
    }
}

/// A context with its functions in place and all else zero. Before use, `worker` must point to a [`Reports`].
pub fn blank() -> Context {
    Context {
        struct_size: size_of::<Context>() as u32,
        rank: 0,
        ranks: 0,
        thread: 0,
        threads: 0,
        host: 0,
        host_ranks: 0,
        host_cores: 0,
        comm: 0,
        shared_comm: 0,
        size: 0,
        work: 0,
        memory: 0,
        cache: 0,
        data: null(),
        shared: null_mut(),
        worker: null_mut(),
        now,
        integer,
        real,
        text,
        explain,
        note,
        report,
        report_pair,
        shares_cpus: 0,
        init_time: 0.0,
        memory_before_init: 0,
        memory_after_init: 0,
        memory_in_use,
        memory_kind: 0,
        allocate,
        release: memory::release,
        copy: memory::copy,
        common_now: super::clocks::common_now,
        own_calibration: 0,
    }
}

/// Ends the rank, and says where the fault happened.
pub fn fail_at(context: &Context, fault: String) -> ! {
    let thread = if context.threads > 1 {
        format!(", thread {}", context.thread)
    } else {
        String::new()
    };
    fail(format!(
        "rank {}{thread}, size {}: {fault}",
        context.rank, context.size
    ))
}

/// The context, and the reports of its thread.
///
/// # Safety
/// `context` is one that the worker gave to this thread. The same holds for the functions below,
/// whose texts must also end in NUL.
unsafe fn unpack<'a>(context: *const Context) -> (&'a Context, &'a Reports) {
    // SAFETY: by the caller's promise.
    unsafe { (&*context, &*(*context).worker.cast::<Reports>()) }
}

/// A copy of a kernel's text, or `None` for a null pointer.
unsafe fn copied(text: *const c_char) -> Option<String> {
    if text.is_null() {
        return None;
    }
    // SAFETY: by the kernel's promise.
    let text = unsafe { CStr::from_ptr(text) };
    Some(text.to_string_lossy().into_owned())
}

extern "C" fn now() -> f64 {
    // Counting from boot would cost a double its nanoseconds after a hundred days.
    static ORIGIN: OnceLock<u64> = OnceLock::new();
    let origin = *ORIGIN.get_or_init(system::nanoseconds);
    (system::nanoseconds() - origin) as f64 * 1e-9
}

extern "C" fn memory_in_use() -> u64 {
    system::proportional_memory().unwrap_or(0)
}

/// Gives the kernel a buffer. Returns null, or the reason why there is none.
unsafe extern "C" fn allocate(
    context: *const Context,
    bytes: u64,
    end: u32,
    buffer: *mut *mut c_void,
) -> *const c_char {
    // SAFETY: by the kernel's promise.
    let (context, reports) = unsafe { unpack(context) };
    let end = match end {
        abi::END_BY_RANK => usize::from(2 * context.rank >= context.ranks),
        abi::END_FIRST => 0,
        abi::END_SECOND => 1,
        other => fail_at(
            context,
            format!("the kernel allocates for the unknown end {other}"),
        ),
    };
    match memory::allocate(end, bytes, context.host_ranks as usize) {
        Ok(start) => {
            // SAFETY: by the kernel's promise.
            unsafe { *buffer = start.cast() };
            null()
        }
        Err(reason) => {
            reports
                .refusal
                .replace(CString::new(reason.to_string()).unwrap_or_default());
            reports.refusal.borrow().as_ptr()
        }
    }
}

/// The value of a parameter, if the kernel declares it as this variant of [`Argument`].
macro_rules! parameter {
    ($context:expr, $name:expr, $variant:ident, $kind:literal) => {{
        let kernel = unpack($context).1.kernel;
        let name = if $name.is_null() {
            c""
        } else {
            CStr::from_ptr($name)
        };
        let Some(Argument::$variant(value)) = kernel.arguments.get(name.to_bytes()) else {
            let kernel = &kernel.info.name;
            let kind = $kind;
            fail(format!(
                "kernel {kernel} asks for the {kind} parameter {name:?}, which it does not declare"
            ))
        };
        value
    }};
}

unsafe extern "C" fn integer(context: *const Context, name: *const c_char) -> i64 {
    // SAFETY: by the kernel's promise.
    unsafe { *parameter!(context, name, Integer, "integer") }
}

unsafe extern "C" fn real(context: *const Context, name: *const c_char) -> f64 {
    // SAFETY: by the kernel's promise.
    unsafe { *parameter!(context, name, Real, "real") }
}

unsafe extern "C" fn text(context: *const Context, name: *const c_char) -> *const c_char {
    // SAFETY: by the kernel's promise.
    unsafe { parameter!(context, name, Text, "text").as_ptr() }
}

unsafe extern "C" fn explain(context: *const Context, reason: *const c_char) {
    // SAFETY: by the kernel's promise.
    unsafe { unpack(context).1.reason.set(copied(reason)) }
}

unsafe extern "C" fn note(context: *const Context, note: *const c_char) {
    // SAFETY: by the kernel's promise.
    unsafe { unpack(context).1.note.set(copied(note)) }
}

unsafe extern "C" fn report(context: *const Context, metric: u32, value: f64) {
    // SAFETY: by the kernel's promise.
    let (context, reports) = unsafe { unpack(context) };
    if !reports.open.get() {
        return;
    }
    let (kernel, metric) = (reports.kernel, metric as usize);
    let Some(&MetricSource::Reported(combine)) = kernel.sources.get(metric) else {
        fail_at(
            context,
            format!("the kernel reports metric {metric}, whose source is not REPORTED"),
        )
    };
    if !value.is_finite() {
        let name = &kernel.info.metrics[metric].name;
        fail_at(
            context,
            format!("the metric {name} is {value}, which is not a finite number"),
        );
    }
    reports.tallies.borrow_mut()[metric].add(value, combine);
}

unsafe extern "C" fn report_pair(context: *const Context, metric: u32, to: u32, value: f64) {
    // SAFETY: by the kernel's promise.
    let (context, reports) = unsafe {
        report(context, metric, value);
        unpack(context)
    };
    if reports.open.get() {
        match reports.pairs.borrow_mut()[metric as usize].get_mut(to as usize) {
            Some(pair) => pair.add(value, Combine::Mean),
            None => fail_at(
                context,
                format!("the kernel reports a pair with rank {to}, which does not exist"),
            ),
        }
    }
}
