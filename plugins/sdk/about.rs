//! What a kernel says about itself: its name, metrics, parameters and requirements.
//!
//! The description is built at compile time, because a plugin's entry symbol is constant data.

use std::ffi::CStr;

use super::{Metric, Param, abi};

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

/// A level of MPI's thread support, as passed to `MPI_Init_thread`.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum ThreadLevel {
    /// `MPI_THREAD_SINGLE`: a rank has one thread.
    Single = abi::THREAD_SINGLE,
    /// `MPI_THREAD_FUNNELED`: only thread 0 calls MPI.
    Funneled = abi::THREAD_FUNNELED,
    /// `MPI_THREAD_SERIALIZED`: any thread calls MPI, but only one at a time.
    Serialized = abi::THREAD_SERIALIZED,
    /// `MPI_THREAD_MULTIPLE`: threads call MPI at the same time.
    Multiple = abi::THREAD_MULTIPLE,
}

/// How a kernel's data travels. mpitrial uses this when it checks the kernel's results.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum Traffic {
    /// The data travels in messages. This is the default.
    Messages = abi::TRAFFIC_MESSAGES,
    /// The data travels in messages, and a bandwidth between two ranks counts one direction at a
    /// time.
    OneWay = abi::TRAFFIC_ONE_WAY,
    /// The data travels through MPI windows, which within a host may bypass the transport that
    /// messages take.
    OneSided = abi::TRAFFIC_ONE_SIDED,
    /// The data stays in its rank, so no link limits its bandwidth.
    None = abi::TRAFFIC_NONE,
}

/// Where a kernel gets the buffers that it measures with. This decides which values of a suite's
/// `memory` the kernel can run under.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
pub enum BufferSource {
    /// The kernel allocates its buffers itself, or has none. It runs only with `host` memory. This
    /// is the default.
    Own = abi::BUFFERS_OWN,
    /// All buffers are [`Memory`](super::Memory), or are made of it as [`Buffers`](super::Buffers)
    /// are. The kernel may read and write them, so it runs with any memory except a GPU's.
    Addressable = abi::BUFFERS_ADDRESSABLE,
    /// Like `Addressable`, but the kernel only hands the buffers to MPI, and so does not use
    /// [`Ring::slot`](super::Ring::slot). It runs with any memory.
    Anywhere = abi::BUFFERS_ANYWHERE,
}

/// A kernel's name, metrics, parameters and requirements. Start with [`About::new`], and chain the
/// other methods to change its defaults.
#[derive(Debug, Clone, Copy)]
pub struct About {
    /// The description for the worker. Its callbacks are added in `export`.
    pub(super) kernel: abi::Kernel,
    pub(super) metrics: &'static [Metric],
    pub(super) calibrates: bool,
}

impl About {
    /// Describes a batched kernel without sizes, parameters or threads, for any number of ranks.
    ///
    /// Suites select the kernel by `name`, which is made of letters, digits, `-` and `_`. It needs
    /// at least one metric. Gates test the first metric, and reports lead with it.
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

    /// Sets how the worker takes a sample. The default is [`Timing::Batched`].
    pub const fn timing(mut self, timing: Timing) -> About {
        self.kernel.timing = timing as u32;
        self
    }

    /// Declares that the kernel has a size. `sweep` gives the sizes for a suite that names none,
    /// such as `c"1..4MiB *2"`.
    pub const fn sizes(mut self, sweep: &'static CStr) -> About {
        self.kernel.default_sizes = sweep.as_ptr();
        self
    }

    /// Lists the kernel's parameters. Reading a parameter that is not listed fails the cell.
    pub const fn params(mut self, params: &'static [Param]) -> About {
        self.kernel.params = params.as_ptr().cast();
        self.kernel.param_count = params.len() as u32;
        self
    }

    /// Sets the fewest ranks that the kernel can run with. By default one is enough.
    pub const fn min_ranks(mut self, ranks: u32) -> About {
        self.kernel.min_ranks = ranks;
        self
    }

    /// Sets the most ranks that the kernel can run with. By default there is no limit.
    pub const fn max_ranks(mut self, ranks: u32) -> About {
        self.kernel.max_ranks = ranks;
        self
    }

    /// Sets the number of ranks for a suite that names none. By default there is one for each core.
    pub const fn default_ranks(mut self, ranks: u32) -> About {
        self.kernel.default_ranks = ranks;
        self
    }

    /// Sets the thread level that the kernel needs even with one thread.
    pub const fn thread_level(mut self, level: ThreadLevel) -> About {
        self.kernel.thread_level = level as u32;
        self
    }

    /// Declares that the kernel supports several threads in a rank, and the level that it then
    /// needs: `Multiple` if any thread but thread 0 calls MPI.
    ///
    /// `Serialized` is raised to `Multiple`, because the SDK cannot stop two threads from calling MPI at once.
    pub const fn threaded(mut self, level: ThreadLevel) -> About {
        self.kernel.threaded_level = match level {
            ThreadLevel::Serialized => abi::THREAD_MULTIPLE,
            _ => level as u32,
        };
        self
    }

    /// Declares how the kernel's data travels. The default is [`Traffic::Messages`].
    pub const fn traffic(mut self, traffic: Traffic) -> About {
        self.kernel.traffic = traffic as u32;
        self
    }

    /// Declares where the kernel gets its buffers. The default is [`BufferSource::Own`].
    pub const fn buffers(mut self, source: BufferSource) -> About {
        self.kernel.buffers = source as u32;
        self
    }

    /// Declares that the kernel implements [`Kernel::calibrate`](super::Kernel::calibrate).
    pub const fn calibrates(mut self) -> About {
        self.calibrates = true;
        self
    }
}
