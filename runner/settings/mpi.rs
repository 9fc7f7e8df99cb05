//! `mpi`: the library that the ranks load.

use super::evidence::{confirmed, contradicted, unchecked, unobserved};
use super::{Claims, Evidence, Form, Setting};
use crate::model::{LoadedLibrary, Observation, Value};
use crate::text::Problem;

#[derive(Debug, Clone)]
pub struct MpiName(pub std::sync::Arc<str>);

impl Default for MpiName {
    fn default() -> MpiName {
        MpiName("default".into())
    }
}

impl Setting for MpiName {
    fn form() -> (Form, &'static str) {
        (
            Form::Mpi,
            "A built-in name, or that of an [mpi.NAME] table.",
        )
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
        let judge = |loaded: &LoadedLibrary| {
            let other_size = loaded.bytes != kit.bytes && loaded.bytes > 0 && kit.bytes > 0;
            if loaded.version != version || other_size {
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
        };
        let worst = observed
            .libraries
            .iter()
            .map(judge)
            .max_by_key(|verdict| verdict.0);
        worst.unwrap_or_else(|| unobserved(observed, "libraries"))
    }
}
