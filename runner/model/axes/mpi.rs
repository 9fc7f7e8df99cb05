//! The `mpi` axis: the library that the ranks load.

use std::sync::Arc;

use super::evidence::{confirmed, contradicted, unchecked, unobserved, worst};
use super::{AxisInfo, Claims, Evidence, Form, Meanings, Setting};
use crate::base::text::Problem;
use crate::model::{LibraryInfo, LoadedLibrary, Observation, Value};

/// The name of an MPI, either built in or defined by the suite.
#[derive(Debug, Clone)]
pub struct MpiName(pub Arc<str>);

impl Default for MpiName {
    fn default() -> MpiName {
        MpiName("default".into())
    }
}

impl Setting for MpiName {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Mpi,
            description: "A built-in name, or that of an [mpi.NAME] table.",
            meanings: Meanings::Obvious,
            is_workload: true,
            moves_probes: false,
        }
    }

    fn parse(text: &str) -> Result<MpiName, Problem> {
        Ok(MpiName(text.into()))
    }

    fn value(&self) -> Option<Value> {
        Some((*self.0).into())
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        let kit = claims.library;
        let version = LoadedLibrary::headline(&kit.version);
        let evidence = observed
            .libraries
            .iter()
            .map(|loaded| check_library(loaded, kit, &version));
        worst(evidence).unwrap_or_else(|| unobserved(observed, "libraries"))
    }
}

/// Judges whether a rank loaded the library that the kit was prepared for. `version` is the
/// headline of that library's version text.
fn check_library(loaded: &LoadedLibrary, kit: &LibraryInfo, version: &str) -> Evidence {
    let sizes_differ = loaded.bytes != kit.bytes && loaded.bytes > 0 && kit.bytes > 0;
    if loaded.version != version || sizes_differ {
        contradicted(format!(
            "loaded {} ({}), not the kit's {} ({version})",
            loaded.path, loaded.version, kit.path
        ))
    } else if loaded.path != kit.path {
        unchecked(format!(
            "loaded {}, which is like the kit's {}",
            loaded.path, kit.path
        ))
    } else {
        confirmed(&loaded.path)
    }
}
