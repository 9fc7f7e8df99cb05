//! All the text that a run was made from: its suite, its site file, what they include, and the flags.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::model::is_default;

/// The text of each file that another includes, by its path from that other file's folder.
pub type IncludedFiles = BTreeMap<String, String>;

/// The suite and the options of a run, which are enough to plan it again.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SuiteSource {
    /// The file, or the name of a bundled suite.
    pub name: String,
    /// What the suite's paths are relative to.
    pub folder: PathBuf,
    /// What the paths on the command line are relative to.
    pub working_folder: PathBuf,
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub included: IncludedFiles,
    #[serde(skip_serializing_if = "is_default")]
    pub site: Option<SiteSource>,
    pub set: Vec<String>,
    pub filter: Vec<String>,
    /// From `--rounds`.
    pub rounds: Option<u32>,
    /// The value in the environment of each `${VAR}`, secrets aside; none if it was not set.
    #[serde(skip_serializing_if = "is_default")]
    pub variables: BTreeMap<String, Option<String>>,
    /// Where the run was stored, by which the suite is found if the two have moved together.
    #[serde(skip_serializing_if = "is_default")]
    pub run_folder: PathBuf,
    /// The file that our standard input came from. It stands in for `stdin` where a program has none.
    #[serde(skip_serializing_if = "is_default")]
    pub stdin: Option<PathBuf>,
}

/// The site file that a run took.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SiteSource {
    pub name: String,
    /// The NAME of the `[partition.NAME]` that holds.
    pub partition: Option<String>,
    /// The file's path, as messages show it.
    pub file: String,
    /// Whether the file was found by its name or its `match`, so that no stranger may write it.
    pub was_searched_for: bool,
    /// What the file's paths are relative to.
    pub folder: PathBuf,
    pub text: String,
    #[serde(skip_serializing_if = "is_default")]
    pub included: IncludedFiles,
}

impl SiteSource {
    /// The value of a run's label `site`: `NAME`, or `NAME:PARTITION`.
    pub fn label(&self) -> String {
        match &self.partition {
            Some(partition) => format!("{}:{partition}", self.name),
            None => self.name.clone(),
        }
    }

    /// The value of `--site` that would take this file and partition from the disk again.
    pub fn choice(&self) -> String {
        let file_name = Path::new(&self.file).file_name().unwrap_or_default();
        let path = self.folder.join(file_name);
        match &self.partition {
            Some(partition) => format!("{}:{partition}", path.display()),
            None => path.display().to_string(),
        }
    }

    /// The line by which a command says which site it took.
    pub fn describe(&self) -> String {
        format!("site: {}, from {}", self.label(), self.file)
    }
}
