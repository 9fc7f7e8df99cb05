//! The file in which `--submit` saves a new run's suite, and from which the batch job reads it.

use std::collections::BTreeMap;
use std::path::Path;

use miette::{Result, bail, miette};
use serde::{Deserialize, Serialize};

use crate::base::files::{cannot, write_whole};
use crate::engine::execute::Inputs;
use crate::model::{Sections, SuiteSource};
use crate::store::masking;
use crate::suite::plan::Plan;

/// A suite as it was submitted. The job may start days later, when its files have been edited.
#[derive(Serialize, Deserialize)]
pub struct Submitted {
    pub suite: SuiteSource,
    /// What the run's mode asks for.
    #[serde(flatten)]
    pub request: Sections,
    /// The hashes of the suite's plugins and programs.
    pub plugins: BTreeMap<String, String>,
}

impl Submitted {
    /// Records a suite with the values of its environment variables, and masks its secrets.
    pub fn new(mut suite: SuiteSource, plan: &Plan, request: Sections) -> Result<Submitted> {
        suite.variables = plan.suite.variables.clone();
        // A variable that is not set here is left open, since the batch system may set it.
        suite.variables.retain(|_, value| value.is_some());
        let plugins = Inputs::of(plan)?
            .hashes()
            .filter(|(key, _)| key.starts_with("plugin."))
            .collect();
        masking::mask_suite(&mut suite);
        Ok(Submitted {
            suite,
            request,
            plugins,
        })
    }

    pub fn write(&self, file: &Path) -> Result<()> {
        write_whole(file, &masking::to_json(self)?)
    }

    /// Reads what [`Submitted::write`] wrote, and restores the suite's secrets.
    pub fn read(file: &Path) -> Result<Submitted> {
        let bytes = std::fs::read(file).map_err(cannot("read", file))?;
        let mut job: Submitted = serde_json::from_slice(&bytes)
            .map_err(|error| miette!("{}: {error}", file.display()))?;
        job.suite = masking::restore_suite(&job.suite)?;
        Ok(job)
    }

    /// Fails if a plugin or program has changed since the job was submitted.
    pub fn check(&self, inputs: &Inputs) -> Result<()> {
        for (key, hash) in inputs.hashes() {
            if self
                .plugins
                .get(&key)
                .is_some_and(|recorded| *recorded != hash)
            {
                let plugin = key.split('.').nth(1).unwrap_or_default();
                bail!(
                    help = "submit the suite again",
                    "the plugin {plugin} has changed since the job was submitted"
                );
            }
        }
        Ok(())
    }
}
