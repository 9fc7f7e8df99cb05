//! What the runner and the worker say to each other.
//!
//! The runner puts a [`Request`] on the worker's command line, so that a launch needs no shared
//! folder and its command repeats it. The worker answers with [`Record`]s on standard output.

mod record;
mod request;

pub use record::*;
pub use request::*;
