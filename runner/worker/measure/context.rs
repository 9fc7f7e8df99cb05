//! The functions that a kernel calls through its context, and the ledger that they write in.

use std::cell::{Cell, RefCell};
use std::ffi::{CStr, c_char, c_void};
use std::ptr::{null, null_mut};
use std::sync::OnceLock;

use crate::sdk::abi::Context;
use crate::system;
use crate::worker::output::fail;
use crate::worker::plugin::{Argument, Combine, Kernel, Source};

/// Values on their way to being combined.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Tally {
    /// The greatest, the least or the sum.
    pub value: f64,
    pub count: f64,
}

impl Tally {
    pub fn of(value: f64) -> Tally {
        Tally { value, count: 1.0 }
    }

    pub fn merged(self, other: Tally, combine: Combine) -> Tally {
        let value = match combine {
            _ if other.count == 0.0 => self.value,
            _ if self.count == 0.0 => other.value,
            Combine::Max => self.value.max(other.value),
            Combine::Min => self.value.min(other.value),
            Combine::Mean | Combine::Sum => self.value + other.value,
        };
        Tally { value, count: self.count + other.count }
    }

    pub fn result(self, combine: Combine) -> Option<f64> {
        (self.count > 0.0)
            .then(|| if combine == Combine::Mean { self.value / self.count } else { self.value })
    }
}

/// What one thread's kernel has said. Aligned so that no two threads write to one cache line.
#[repr(align(128))]
pub struct Ledger {
    pub kernel: &'static Kernel,
    pub reason: Cell<Option<String>>,
    pub note: Cell<Option<String>>,
    /// Whether a sample is being taken, so that reports count.
    pub open: Cell<bool>,
    /// For each metric, over one sample.
    pub tallies: RefCell<Vec<Tally>>,
    /// For each metric that is reported, the sums towards each rank.
    pub pairs: RefCell<Vec<Vec<Tally>>>,
}

impl Ledger {
    pub fn new(kernel: &'static Kernel, ranks: usize) -> Ledger {
        let row = |source: &Source| {
            vec![Tally::default(); if matches!(source, Source::Reported(_)) { ranks } else { 0 }]
        };
        Ledger {
            kernel,
            reason: Cell::new(None),
            note: Cell::new(None),
            open: Cell::new(false),
            tallies: RefCell::new(vec![Tally::default(); kernel.sources.len()]),
            pairs: RefCell::new(kernel.sources.iter().map(row).collect()),
        }
    }
}

/// A context with its functions in place and all else zero. Before use, `worker` must point to a [`Ledger`].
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
        worker: null_mut::<c_void>(),
        now,
        integer,
        real,
        text,
        explain,
        note,
        report,
        report_pair,
    }
}

/// Says where a fault happened.
pub fn whereabouts(context: &Context) -> String {
    let thread = if context.threads > 1 { format!(", thread {}", context.thread) } else { String::new() };
    format!("rank {}{thread}, size {}", context.rank, context.size)
}

/// # Safety
/// `context` is one that the worker gave to this thread. The same holds for the functions below,
/// whose texts must also end in NUL.
unsafe fn parts<'a>(context: *const Context) -> (&'a Context, &'a Ledger) {
    // SAFETY: by the caller's promise.
    unsafe { (&*context, &*(*context).worker.cast::<Ledger>()) }
}

unsafe fn copied(text: *const c_char) -> Option<String> {
    // SAFETY: by the kernel's promise.
    (!text.is_null()).then(|| unsafe { CStr::from_ptr(text) }.to_string_lossy().into_owned())
}

extern "C" fn now() -> f64 {
    // Counting from boot would cost a double its nanoseconds after a hundred days.
    static ORIGIN: OnceLock<u64> = OnceLock::new();
    let origin = *ORIGIN.get_or_init(system::nanoseconds);
    (system::nanoseconds() - origin) as f64 * 1e-9
}

unsafe fn parameter<T>(
    context: *const Context,
    name: *const c_char,
    kind: &str,
    pick: fn(&Argument) -> Option<T>,
) -> T {
    // SAFETY: by the kernel's promise.
    let ((_, ledger), name) =
        unsafe { (parts(context), if name.is_null() { c"" } else { CStr::from_ptr(name) }) };
    let found = ledger.kernel.arguments.iter().find(|(known, _)| known.as_bytes() == name.to_bytes());
    found.and_then(|(_, argument)| pick(argument)).unwrap_or_else(|| {
        fail(format!(
            "kernel {} asks for the {kind} parameter {name:?}, which it does not declare",
            ledger.kernel.info.name
        ))
    })
}

unsafe extern "C" fn integer(context: *const Context, name: *const c_char) -> i64 {
    let pick =
        |argument: &Argument| if let Argument::Integer(integer) = argument { Some(*integer) } else { None };
    // SAFETY: by the kernel's promise.
    unsafe { parameter(context, name, "integer", pick) }
}

unsafe extern "C" fn real(context: *const Context, name: *const c_char) -> f64 {
    let pick = |argument: &Argument| if let Argument::Real(real) = argument { Some(*real) } else { None };
    // SAFETY: by the kernel's promise.
    unsafe { parameter(context, name, "real", pick) }
}

unsafe extern "C" fn text(context: *const Context, name: *const c_char) -> *const c_char {
    let pick =
        |argument: &Argument| if let Argument::Text(text) = argument { Some(text.as_ptr()) } else { None };
    // SAFETY: by the kernel's promise.
    unsafe { parameter(context, name, "text", pick) }
}

unsafe extern "C" fn explain(context: *const Context, reason: *const c_char) {
    // SAFETY: by the kernel's promise.
    unsafe { parts(context).1.reason.set(copied(reason)) }
}

unsafe extern "C" fn note(context: *const Context, note: *const c_char) {
    // SAFETY: by the kernel's promise.
    unsafe { parts(context).1.note.set(copied(note)) }
}

unsafe extern "C" fn report(context: *const Context, metric: u32, value: f64) {
    // SAFETY: by the kernel's promise.
    let (context, ledger) = unsafe { parts(context) };
    if !ledger.open.get() {
        return;
    }
    let (kernel, metric) = (ledger.kernel, metric as usize);
    let Some(&Source::Reported(combine)) = kernel.sources.get(metric) else {
        fail(format!(
            "{}: the kernel reports metric {metric}, whose source is not REPORTED",
            whereabouts(context)
        ))
    };
    if !value.is_finite() {
        let name = &kernel.info.metrics[metric].name;
        fail(format!("{}: the metric {name} is {value}, which is not a finite number", whereabouts(context)));
    }
    let tally = &mut ledger.tallies.borrow_mut()[metric];
    *tally = tally.merged(Tally::of(value), combine);
}

unsafe extern "C" fn report_pair(context: *const Context, metric: u32, to: u32, value: f64) {
    // SAFETY: by the kernel's promise.
    let (context, ledger) = unsafe {
        report(context, metric, value);
        parts(context)
    };
    if ledger.open.get() {
        match ledger.pairs.borrow_mut()[metric as usize].get_mut(to as usize) {
            Some(pair) => *pair = pair.merged(Tally::of(value), Combine::Mean),
            None => fail(format!(
                "{}: the kernel reports a pair with rank {to}, which does not exist",
                whereabouts(context)
            )),
        }
    }
}
