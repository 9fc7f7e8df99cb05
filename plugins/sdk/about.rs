//! What a kernel says about itself. All of it is built at compile time, since the entry symbol is data.

use std::ffi::CStr;
use std::ptr::null;

use super::abi;

/// How the worker takes a sample.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Timing {
    /// Many iterations between two clock reads.
    Batched = abi::BATCHED,
    /// One iteration after a synchronisation.
    OneAtATime = abi::ONE_AT_A_TIME,
    /// One iteration, in which the kernel reads the clock and reports values itself.
    SelfTimed = abi::SELF_TIMED,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum ThreadLevel {
    Single = abi::THREAD_SINGLE,
    Funneled = abi::THREAD_FUNNELED,
    Serialized = abi::THREAD_SERIALIZED,
    Multiple = abi::THREAD_MULTIPLE,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Better {
    Lower = abi::LOWER_IS_BETTER,
    Higher = abi::HIGHER_IS_BETTER,
}

/// How the values that all threads report in one sample become one number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Combine {
    Max = abi::COMBINE_MAX,
    Min = abi::COMBINE_MIN,
    Mean = abi::COMBINE_MEAN,
    Sum = abi::COMBINE_SUM,
}

/// How a kernel's data travels, for the checks of its results.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Traffic {
    Messages = abi::TRAFFIC_MESSAGES,
    /// Messages, of which a bandwidth between two ranks counts one direction at a time.
    OneWay = abi::TRAFFIC_ONE_WAY,
    /// Through windows, which within a host may bypass the transport that messages take.
    OneSided = abi::TRAFFIC_ONE_SIDED,
    /// It stays in its rank, so no link limits its bandwidth.
    None = abi::TRAFFIC_NONE,
}

/// Where a kernel gets the buffers that it measures with, and so which `memory` it can run under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum BufferSource {
    /// From anywhere, or it has none. Only `host`.
    Own = abi::BUFFERS_OWN,
    /// All are [`Memory`](super::Memory), or made of it as [`Buffers`](super::Buffers) are. Any but a GPU's.
    Addressable = abi::BUFFERS_ADDRESSABLE,
    /// The same, and it only hands them to MPI, so it does not use [`Ring::slot`](super::Ring::slot). Any.
    Anywhere = abi::BUFFERS_ANYWHERE,
}

/// `params.NAME` in a suite. Ranges are `[least, most]`.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Param(pub(super) abi::Param);

impl Param {
    /// Read with [`Context::flag`](super::Context::flag).
    pub const fn flag(name: &'static CStr, summary: &'static CStr, default: bool) -> Param {
        Param::whole(abi::PARAM_BOOL, name, summary, default as i64, [0, 1])
    }

    /// Read with [`Context::integer`](super::Context::integer).
    pub const fn integer(
        name: &'static CStr,
        summary: &'static CStr,
        default: i64,
        range: [i64; 2],
    ) -> Param {
        Param::whole(abi::PARAM_INT, name, summary, default, range)
    }

    /// Written like a size, and read with [`Context::integer`](super::Context::integer).
    pub const fn bytes(
        name: &'static CStr,
        summary: &'static CStr,
        default: i64,
        range: [i64; 2],
    ) -> Param {
        Param::whole(abi::PARAM_BYTES, name, summary, default, range)
    }

    /// Read with [`Context::real`](super::Context::real).
    pub const fn real(
        name: &'static CStr,
        summary: &'static CStr,
        default: f64,
        range: [f64; 2],
    ) -> Param {
        Param::fractional(abi::PARAM_FLOAT, name, summary, default, range)
    }

    /// Written like `"10ms"`, and read in seconds with [`Context::real`](super::Context::real).
    pub const fn duration(
        name: &'static CStr,
        summary: &'static CStr,
        default: f64,
        range: [f64; 2],
    ) -> Param {
        Param::fractional(abi::PARAM_DURATION, name, summary, default, range)
    }

    /// One of `choices`, which are written `c"warm|cold"`. Read with [`Context::text`](super::Context::text).
    pub const fn choice(
        name: &'static CStr,
        summary: &'static CStr,
        default: &'static CStr,
        choices: &'static CStr,
    ) -> Param {
        let text = Param::text(name, summary, default).0;
        Param(abi::Param {
            r#type: abi::PARAM_CHOICE,
            choices: choices.as_ptr(),
            ..text
        })
    }

    /// Read with [`Context::text`](super::Context::text).
    pub const fn text(
        name: &'static CStr,
        summary: &'static CStr,
        default: &'static CStr,
    ) -> Param {
        Param(abi::Param {
            text_default: default.as_ptr(),
            ..Param::blank(abi::PARAM_TEXT, name, summary)
        })
    }

    const fn whole(
        kind: u32,
        name: &'static CStr,
        summary: &'static CStr,
        default: i64,
        range: [i64; 2],
    ) -> Param {
        let [integer_min, integer_max] = range;
        Param(abi::Param {
            integer_default: default,
            integer_min,
            integer_max,
            ..Param::blank(kind, name, summary)
        })
    }

    const fn fractional(
        kind: u32,
        name: &'static CStr,
        summary: &'static CStr,
        default: f64,
        range: [f64; 2],
    ) -> Param {
        let [real_min, real_max] = range;
        Param(abi::Param {
            real_default: default,
            real_min,
            real_max,
            ..Param::blank(kind, name, summary)
        })
    }

    const fn blank(kind: u32, name: &'static CStr, summary: &'static CStr) -> abi::Param {
        abi::Param {
            struct_size: size_of::<abi::Param>() as u32,
            r#type: kind,
            name: name.as_ptr(),
            summary: summary.as_ptr(),
            integer_default: 0,
            integer_min: 0,
            integer_max: 0,
            real_default: 0.0,
            real_min: 0.0,
            real_max: 0.0,
            text_default: null(),
            choices: null(),
        }
    }

    pub(super) fn name(&self) -> &'static CStr {
        // SAFETY: every constructor takes the name from a `&'static CStr`.
        unsafe { CStr::from_ptr(self.0.name) }
    }
}

/// A number that a kernel yields. Its definition is stored with every result.
#[derive(Debug, Clone, Copy)]
#[repr(transparent)]
pub struct Metric(abi::Metric);

impl Metric {
    /// `time`: the slowest timed thread's time for one step of one iteration.
    pub const fn time(definition: &'static CStr) -> Metric {
        Metric::new(abi::SOURCE_CLOCK, c"time", c"s", Better::Lower, definition)
    }

    /// `time_avg`: like `time`, but the mean over the timed threads.
    pub const fn time_avg(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_CLOCK_MEAN,
            c"time_avg",
            c"s",
            Better::Lower,
            definition,
        )
    }

    /// `time_min`: like `time`, but of the fastest timed thread.
    pub const fn time_min(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_CLOCK_MIN,
            c"time_min",
            c"s",
            Better::Lower,
            definition,
        )
    }

    /// `bus_bandwidth`: the [`bus_bytes`](super::Instance::bus_bytes) of all threads in one step, over `time`.
    /// They take the place of operations, so a kernel has this or `rate`.
    pub const fn bus_bandwidth(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_OPERATIONS,
            c"bus_bandwidth",
            c"B/s",
            Better::Higher,
            definition,
        )
    }

    /// `bandwidth`: the [`bytes`](super::Instance::bytes) of all threads in one step, over `time`.
    pub const fn bandwidth(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_BYTES,
            c"bandwidth",
            c"B/s",
            Better::Higher,
            definition,
        )
    }

    /// `rate`: the [`operations`](super::Instance::operations) of all threads in one step, over `time`.
    pub const fn rate(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_OPERATIONS,
            c"rate",
            c"1/s",
            Better::Higher,
            definition,
        )
    }

    /// What the kernel gives to [`Context::report`](super::Context::report). The unit is unscaled:
    /// `s`, `B/s`, `1/s`, your own, or empty.
    pub const fn reported(
        name: &'static CStr,
        unit: &'static CStr,
        better: Better,
        combine: Combine,
        definition: &'static CStr,
    ) -> Metric {
        let metric = Metric::new(abi::SOURCE_REPORTED, name, unit, better, definition).0;
        Metric(abi::Metric {
            combine: combine as u32,
            ..metric
        })
    }

    const fn new(
        source: u32,
        name: &'static CStr,
        unit: &'static CStr,
        better: Better,
        definition: &'static CStr,
    ) -> Metric {
        Metric(abi::Metric {
            struct_size: size_of::<abi::Metric>() as u32,
            source,
            name: name.as_ptr(),
            unit: unit.as_ptr(),
            definition: definition.as_ptr(),
            better: better as u32,
            combine: abi::COMBINE_MAX,
        })
    }

    pub(super) fn name(&self) -> &'static CStr {
        // SAFETY: every constructor takes the name from a `&'static CStr`.
        unsafe { CStr::from_ptr(self.0.name) }
    }
}

/// A kernel's name, metrics, parameters and needs.
#[derive(Debug, Clone, Copy)]
pub struct About {
    /// Still without its callbacks.
    pub(super) kernel: abi::Kernel,
    pub(super) metrics: &'static [Metric],
    pub(super) calibrates: bool,
}

impl About {
    /// A batched kernel without sizes, parameters or threads, for any number of ranks. Gates test
    /// the first metric.
    pub const fn new(
        name: &'static CStr,
        summary: &'static CStr,
        metrics: &'static [Metric],
    ) -> About {
        // SAFETY: the struct holds only integers, raw pointers and optional functions.
        let blank: abi::Kernel = unsafe { std::mem::zeroed() };
        let kernel = abi::Kernel {
            struct_size: size_of::<abi::Kernel>() as u32,
            name: name.as_ptr(),
            summary: summary.as_ptr(),
            metrics: metrics.as_ptr().cast(),
            metric_count: metrics.len() as u32,
            ..blank
        };
        About {
            kernel,
            metrics,
            calibrates: false,
        }
    }

    pub const fn timing(mut self, timing: Timing) -> About {
        self.kernel.timing = timing as u32;
        self
    }

    /// The kernel has a size, and this is the sweep for a suite that names none: `c"1..4MiB *2"`.
    pub const fn sizes(mut self, sweep: &'static CStr) -> About {
        self.kernel.default_sizes = sweep.as_ptr();
        self
    }

    pub const fn params(mut self, params: &'static [Param]) -> About {
        self.kernel.params = params.as_ptr().cast();
        self.kernel.param_count = params.len() as u32;
        self
    }

    pub const fn min_ranks(mut self, ranks: u32) -> About {
        self.kernel.min_ranks = ranks;
        self
    }

    pub const fn max_ranks(mut self, ranks: u32) -> About {
        self.kernel.max_ranks = ranks;
        self
    }

    /// For a suite that names none, in place of one for each core.
    pub const fn default_ranks(mut self, ranks: u32) -> About {
        self.kernel.default_ranks = ranks;
        self
    }

    /// What it needs even with one thread.
    pub const fn thread_level(mut self, level: ThreadLevel) -> About {
        self.kernel.thread_level = level as u32;
        self
    }

    /// It supports several threads, which need this level: `Multiple` if any but thread 0 calls MPI.
    /// `Serialized` also asks for `Multiple`, because nothing makes safe code take turns.
    pub const fn threaded(mut self, level: ThreadLevel) -> About {
        self.kernel.threaded_level = match level {
            ThreadLevel::Serialized => abi::THREAD_MULTIPLE,
            _ => level as u32,
        };
        self
    }

    pub const fn traffic(mut self, traffic: Traffic) -> About {
        self.kernel.traffic = traffic as u32;
        self
    }

    pub const fn buffers(mut self, source: BufferSource) -> About {
        self.kernel.buffers = source as u32;
        self
    }

    /// It implements [`Kernel::calibrate`](super::Kernel::calibrate).
    pub const fn calibrates(mut self) -> About {
        self.calibrates = true;
        self
    }
}
