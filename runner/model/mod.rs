//! Plain data, shared by the command and the worker.
//!
//! Most of it is stored in run folders, which must open in every later release. So fields are only
//! ever added, with a default; anything else needs a new `FORMAT` and a migration.

#[cfg(feature = "cli")]
pub mod axes;
mod catalog;
mod collective;
#[cfg(feature = "cli")]
pub mod gpu;
#[cfg(feature = "cli")]
mod key;
mod legal;
mod measurement;
mod memory;
mod observation;
mod placement;
pub mod protocol;
#[cfg(feature = "cli")]
mod run;
mod settings;
mod traffic;
mod unavailable;
mod value;

pub use catalog::*;
pub use collective::*;
#[cfg(feature = "cli")]
pub use key::*;
pub use legal::*;
pub use measurement::*;
pub use memory::*;
pub use observation::*;
pub use placement::*;
#[cfg(feature = "cli")]
pub use run::*;
pub use settings::*;
pub use traffic::*;
pub use unavailable::*;
pub use value::*;

/// For `skip_serializing_if`: defaults stay out of command lines and run folders.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
