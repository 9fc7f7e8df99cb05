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

#[cfg(feature = "worker")]
pub mod worker;

#[cfg(feature = "host")]
pub mod protocol;
#[cfg(feature = "host")]
pub mod system;
#[cfg(feature = "host")]
pub mod topology;

#[cfg(feature = "cli")]
pub mod analysis;
#[cfg(feature = "cli")]
pub mod cli;
#[cfg(feature = "cli")]
pub mod evidence;
#[cfg(feature = "cli")]
pub mod exit;
#[cfg(feature = "cli")]
pub mod export;
#[cfg(feature = "cli")]
pub mod fabric;
#[cfg(feature = "cli")]
pub mod findings;
#[cfg(feature = "cli")]
pub mod hosts;
#[cfg(feature = "cli")]
pub mod import;
#[cfg(feature = "cli")]
pub mod kit;
#[cfg(feature = "cli")]
pub mod launch;
#[cfg(feature = "cli")]
pub mod plan;
#[cfg(feature = "cli")]
pub mod process;
#[cfg(feature = "cli")]
pub mod report;
#[cfg(feature = "cli")]
pub mod results;
#[cfg(feature = "cli")]
pub mod scaffold;
#[cfg(feature = "cli")]
pub mod suggest;
#[cfg(feature = "cli")]
pub mod suite;
