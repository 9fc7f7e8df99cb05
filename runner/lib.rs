//! mpitrial finds out whether a setting makes MPI faster or slower.
//!
//! The library is the SDK for plugins: see `sdk`, with the feature of that name. The hidden modules
//! are public only for this package's own programs and tests.

#[cfg(feature = "sdk")]
#[path = "../plugins/sdk/mod.rs"]
pub mod sdk;

#[cfg(feature = "worker")]
#[doc(hidden)]
pub mod worker;

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod analysis;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod batch;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod drive;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod execute;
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
pub mod launcher;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod model;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod mpi;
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
pub mod settings;
#[cfg(feature = "cli")]
mod snapshot;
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

#[cfg(all(test, feature = "cli"))]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
