//! What the runner and the worker say to each other.
//!
//! The runner puts a [`Request`] on the worker's command line, so that a launch needs no shared
//! folder and its command repeats it. The worker answers with [`Record`]s on standard output.
//! Many of these types are also stored in run folders, so their fields only ever grow.

mod catalog;
mod observation;
mod record;
mod request;
mod settings;
mod value;

pub use catalog::*;
pub use observation::*;
pub use record::*;
pub use request::*;
pub use settings::*;
pub use value::*;

/// For `skip_serializing_if`: defaults stay out of command lines and run folders.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
