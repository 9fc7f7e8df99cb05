//! The run folder: what was planned (`run.json`), what each launch gave (`launches.jsonl`), and
//! bulky extras in `side/` and `logs/`. Everything else is derived from these.
//!
//! A folder that one release stored must open in every later one, so fields are only ever added,
//! with a default. Anything else needs a new [`FORMAT`] and a migration.

mod header;
mod launch;
mod store;

pub use header::*;
pub use launch::*;
pub use store::*;
