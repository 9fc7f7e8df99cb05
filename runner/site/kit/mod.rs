//! Finding MPIs, and their kits: the worker and the bundled plugins, for one family.
//!
//! Open MPI and MPICH are not binary compatible, and comparing them is a main use. So the command
//! links no MPI. It carries both families' kits, or else their sources, which it builds on first
//! use.

mod build;
mod cache;
mod command;
mod compiler;
mod elf;
mod environment;
mod files;
mod find;
#[cfg(test)]
pub(crate) mod fixtures;
mod library;
mod mpi;
mod parameters;
mod plugin;
mod prepare;
pub mod prerequisites;
mod program;
mod setup;
mod steady;
mod worker;

use std::sync::OnceLock;

pub use build::SOURCES;
pub use cache::{TEMPORARY, chosen as cache, hash_library, memo, private_name};
pub use command::LaunchOptions;
pub use compiler::Compiler;
pub use files::{is_kit, is_packaged};
pub use library::identify_if_asked;
pub use mpi::{Mpi, find_program};
pub use plugin::{Plugin, WrongFamily};
pub use program::{Build, BuildResults, Sources, is_generated, unbuilt_out};

static REPORTER: OnceLock<fn(&str)> = OnceLock::new();

/// Sets the function that tells the user about builds. A build takes long, and starts wherever a
/// kit is first needed.
pub fn report_builds(reporter: fn(&str)) {
    REPORTER.get_or_init(|| reporter);
}

/// Tells the user of something that takes long.
pub fn say(message: &str) {
    if let Some(report) = REPORTER.get() {
        report(message);
    }
}
