//! The parts of a run's header that belong to a mode. Shared code carries them without reading them.

use std::collections::BTreeMap;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

/// What a mode keeps in the header of its runs: its plan, and how far it has come.
pub trait ModeSection: Serialize + DeserializeOwned {
    /// The section's key in `run.json`.
    const KEY: &'static str;
}

/// The keys of a header that [`Header`](super::Header) has no field for, as JSON. At most one of them is a
/// mode's section, which also tells the run's mode.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(transparent)]
pub struct Sections(BTreeMap<String, serde_json::Value>);

impl Sections {
    /// Makes the sections of a header that has only this section.
    pub fn of(section: &impl ModeSection) -> Sections {
        let mut sections = Sections::default();
        sections.set(section);
        sections
    }

    /// Whether there is a section with this key.
    pub fn has(&self, key: &str) -> bool {
        self.0.get(key).is_some_and(|section| !section.is_null())
    }

    /// Reads a section. The error says that it is missing, or how it is damaged.
    pub fn read<S: ModeSection>(&self) -> serde_json::Result<S> {
        S::deserialize(self.0.get(S::KEY).unwrap_or(&serde_json::Value::Null))
    }

    /// Reads a section, or returns `None` if it is missing or damaged. Commands meet no damaged
    /// section, since they refuse such a run when they open it.
    pub fn get<S: ModeSection>(&self) -> Option<S> {
        self.read().ok()
    }

    /// Adds a section, or replaces it.
    pub fn set<S: ModeSection>(&mut self, section: &S) {
        self.0.insert(S::KEY.to_owned(), serde_json::json!(section));
    }
}
