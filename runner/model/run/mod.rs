//! The part that only the command needs: the records of a run.

mod exit;
mod header;
mod known_failure;
mod launch;
mod limit;
mod parallel;
mod program;
mod sections;
mod source;

use std::sync::LazyLock;

pub use exit::*;
pub use header::*;
pub use known_failure::*;
pub use launch::*;
pub use limit::*;
pub use parallel::*;
pub use program::*;
pub use sections::*;
pub use source::*;

use super::PluginInfo;

/// The bundled plugins, known without a kit.
pub static CATALOG: LazyLock<Vec<PluginInfo>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../plugins/catalog.json"))
        .expect("a test checks the catalog")
});
