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
//!         for _ in 0..iterations {
//!             self.0.barrier();
//!         }
//!         Ok(())
//!     }
//! }
//!
//! plugin!("acme", "1.0", [Barrier]);
//! ```
//!
//! # Where to look
//!
//! - [`About`] describes a kernel, with its [`Param`]s and [`Metric`]s.
//! - [`Context`] gives the rank, the size and the values of parameters. `setup` returns an
//!   [`Instance`].
//! - [`Buffers`] holds the data to send and checks the data that arrives.
//! - [`Comm`] has the collectives, [`Link`] blocking messages, and [`Window`] non-blocking ones.
//!   [`Grid`] exchanges with neighbours, and [`Rma`] is one-sided communication.
//! - [`Work`] is calibrated computing, and [`Overlap`] measures a [`Request`] against it.
//!
//! # Terms
//!
//! The *worker* is the program that runs as each rank and loads the plugin. A *suite* is the file
//! that says what to measure, and a *cell* is one combination of its settings. A *sample* is one
//! call of [`Kernel::run`]. To *skip* is to return [`Error::skip`], which reports that something
//! cannot be measured here and is not a failure.
//!
//! # What the SDK guarantees
//!
//! Safe functions hand MPI only memory that the kernel owns, and only on threads that may call it.
//! One duty stays with the kernel, because checking it would be timed: the ranks of one collective
//! call on a [`Comm`] or a [`Grid`] must pass matching sizes and roots, as MPI demands.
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
mod datatype;
mod epoch;
#[doc(hidden)]
pub mod export;
mod grid;
mod kernel;
mod layout;
mod memory;
mod metric;
mod optional;
mod overlap;
mod param;
mod pattern;
mod request;
mod ring;
mod rma;
#[doc(hidden)]
pub mod start;
mod window;
mod work;

pub use about::{About, BufferSource, ThreadLevel, Timing, Traffic};
pub use buffers::{Block, Buffers, Cache};
pub use comm::{Comm, Link};
pub(crate) use comm::{source, target};
pub use context::{Context, Startup};
pub use datatype::{Counts, Datatype};
pub use epoch::{Access, Epoch, Synchronisation, WindowKind};
pub use grid::Grid;
pub use kernel::{Error, Instance, Kernel, Result, Start};
pub use layout::Layout;
pub use memory::Memory;
pub use metric::{Better, Combine, Metric};
/// The `mpi` crate, for whatever [`Comm`] lacks.
pub use mpi;
pub use optional::optional_function;
pub use overlap::{Overlap, Pacing};
pub use param::Param;
pub use pattern::Pattern;
pub use request::{Call, Form, Request};
pub use ring::Ring;
pub use rma::{Rma, RmaBuffer};
pub use start::{CommonStart, Span};
pub use window::{Completion, Window};
pub use work::Work;

pub use crate::plugin;
