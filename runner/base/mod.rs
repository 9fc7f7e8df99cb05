//! What any part of mpitrial may use: text, files, processes and the operating system.
//!
//! A worker needs only `machine` and `system`, so a kit is built without the rest.

#[cfg(feature = "cli")]
pub mod files;
pub mod machine;
#[cfg(feature = "cli")]
pub mod process;
#[cfg(feature = "cli")]
pub mod snapshot;
pub mod system;
#[cfg(feature = "cli")]
pub mod text;
