//! Writing kernels in safe Rust: implement [`Kernel`], and name the type in [`plugin!`].
//!
//! ```no_run
//! use mpitrial::sdk::*;
//!
//! struct Barrier(Comm);
//!
//! impl Kernel for Barrier {
//!     const ABOUT: About =
//!         About::new(c"barrier", c"MPI_Barrier in a loop", &[Metric::time(c"one barrier")]);
//!
//!     fn setup(context: &Context) -> Result<Instance<Self>> {
//!         Ok(Instance::timed(Barrier(context.comm())))
//!     }
//!
//!     fn run(&mut self, _: &Context, iterations: u64) -> Result {
//!         (0..iterations).for_each(|_| self.0.barrier());
//!         Ok(())
//!     }
//! }
//!
//! plugin!("acme", "1.0", [Barrier]);
//! ```
//!
//! Safe functions hand MPI only memory that the kernel owns, and only on threads that may call it. One duty
//! stays with the kernel, because checking it would be timed: the ranks of one collective call on a [`Comm`] or a
//! [`Grid`] must pass matching sizes and roots, as MPI demands.
//!
//! The SDK is a layer over the C interface, and `mpitrial.h` has the last word on what is called
//! when. This folder is also copied into vendors' projects, so it uses nothing else of mpitrial.

pub mod abi;
mod about;
mod agreement;
mod buffers;
mod collective;
mod comm;
mod context;
#[doc(hidden)]
pub mod export;
mod grid;
mod kernel;
mod layout;
mod memory;
mod optional;
mod overlap;
mod pattern;
mod request;
mod ring;
mod rma;
#[doc(hidden)]
pub mod start;
mod window;
mod work;

pub use about::{
    About, Better, BufferSource, Combine, Metric, Param, ThreadLevel, Timing, Traffic,
};
pub use buffers::{Block, Buffers, Cache};
pub use collective::{Counts, Datatype};
pub use comm::{Comm, Link};
pub(crate) use comm::{source, target};
pub use context::{Context, Startup};
pub use grid::Grid;
pub use kernel::{Error, Instance, Kernel, Result, Start};
pub use layout::Layout;
pub use memory::Memory;
/// The `mpi` crate, for whatever [`Comm`] lacks.
pub use mpi;
pub use optional::optional_function;
pub use overlap::{Overlap, Pacing};
pub use pattern::Pattern;
pub use request::{Call, Form, Request};
pub use ring::Ring;
pub use rma::{Access, Epoch, Rma, RmaBuffer, Synchronisation, WindowKind};
pub use start::{CommonStart, Span};
pub use window::{Completion, Window};
pub use work::Work;

pub use crate::plugin;
