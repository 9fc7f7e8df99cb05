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
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod base;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod engine;
#[cfg(feature = "host")]
#[doc(hidden)]
pub mod model;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod modes;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod present;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod site;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod store;
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod suite;

#[cfg(all(test, feature = "cli"))]
fn seeded() -> proptest::test_runner::Config {
    use proptest::test_runner::{Config, RngSeed};
    Config {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
