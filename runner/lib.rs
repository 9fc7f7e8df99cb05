//! mpitrial finds out whether a setting makes MPI faster or slower.
//!
//! Data flows one way, and each stage is a module:
//!
//! ```text
//! suite -> plan -> launch -> [mpiexec: worker + plugin] -> results -> analysis -> report
//! ```
//!
//! Only [`sdk`] is a stable interface; the other modules are public for this package's own programs.

#[cfg(feature = "sdk")]
#[path = "../plugins/sdk/mod.rs"]
pub mod sdk;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod analysis;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod evidence;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod export;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod fabric;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod files;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod findings;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod hosts;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod import;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod kit;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod launch;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod model;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod plan;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod present;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod process;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod protocol;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod store;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod suite;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod system;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod text;
#[cfg(feature = "worker")]
#[doc(hidden)]
pub mod worker;
