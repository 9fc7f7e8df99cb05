//! The metrics of a kernel: the numbers that its samples yield, which [`About`](super::About)
//! lists.

use std::ffi::CStr;

use super::abi;

/// The direction in which a metric improves.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Better {
    /// A lower value is better, as for a time.
    Lower = abi::LOWER_IS_BETTER,
    /// A higher value is better, as for a bandwidth.
    Higher = abi::HIGHER_IS_BETTER,
}

/// How the values that all threads report in one sample become one number.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Combine {
    /// The greatest value.
    Max = abi::COMBINE_MAX,
    /// The least value.
    Min = abi::COMBINE_MIN,
    /// The arithmetic mean of the values.
    Mean = abi::COMBINE_MEAN,
    /// The sum of the values.
    Sum = abi::COMBINE_SUM,
}

/// A number that a kernel yields in each sample.
///
/// The worker derives most metrics from its clock; a kernel gives the values of a
/// [`Metric::reported`] itself. The `definition` says in a sentence what exactly the number is, and
/// is stored with every result.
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

    /// `bus_bandwidth`: the [`bus_bytes`](super::Instance::bus_bytes) of all threads in one step,
    /// divided by `time`. Bus bytes are stored in place of operations, so a kernel cannot have both
    /// this metric and `rate`.
    pub const fn bus_bandwidth(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_OPERATIONS,
            c"bus_bandwidth",
            c"B/s",
            Better::Higher,
            definition,
        )
    }

    /// `bandwidth`: the [`bytes`](super::Instance::bytes) of all threads in one step, divided by
    /// `time`. The kernel must also have a metric named `time`.
    pub const fn bandwidth(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_BYTES,
            c"bandwidth",
            c"B/s",
            Better::Higher,
            definition,
        )
    }

    /// `rate`: the [`operations`](super::Instance::operations) of all threads in one step, divided
    /// by `time`. The kernel must also have a metric named `time`.
    pub const fn rate(definition: &'static CStr) -> Metric {
        Metric::new(
            abi::SOURCE_OPERATIONS,
            c"rate",
            c"1/s",
            Better::Higher,
            definition,
        )
    }

    /// A metric whose values the kernel gives to [`Context::report`](super::Context::report).
    /// `combine` turns the values of one sample into one number. The `unit` is unscaled: `s`,
    /// `B/s`, `1/s`, your own, or empty.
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
