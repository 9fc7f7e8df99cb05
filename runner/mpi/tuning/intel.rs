//! Intel MPI's numbered presets.

use std::path::Path;
use std::process::Command;

use super::{Algorithm, Deployment, Selection, Target, Tunable, Variables, by_collective};
use crate::model::{Collective, LibraryInfo};

pub struct IntelTuning;

impl Tunable for IntelTuning {
    /// `impi_info` says `range: 0-22`, of which 0 is the library's own choice.
    fn algorithms(
        &self,
        collective: Collective,
        _: &LibraryInfo,
        prefix: Option<&Path>,
    ) -> Vec<Algorithm> {
        let last = prefix.and_then(|prefix| {
            let mut command = Command::new(prefix.join("bin/impi_info"));
            command.args(["-v", &self.variable(collective)]);
            command
                .env("I_MPI_ROOT", prefix)
                .env("LD_LIBRARY_PATH", prefix.join("lib"));
            let text = crate::process::ask(&mut command)?;
            text.split_once("range: 0-")?
                .1
                .split_whitespace()
                .next()?
                .parse()
                .ok()
        });
        (1..=last.unwrap_or(0))
            .map(|number: i32| Algorithm {
                name: number.to_string(),
                number,
            })
            .collect()
    }

    fn variable(&self, collective: Collective) -> String {
        format!("I_MPI_ADJUST_{}", collective.to_string().to_uppercase())
    }

    fn force(&self, collective: Collective, algorithm: &Algorithm) -> Variables {
        vec![(self.variable(collective), algorithm.name.clone())]
    }

    fn why_no_rule(&self, _: Collective, _: &str) -> Option<&'static str> {
        None
    }

    /// Its 2021 releases take `4:4096-16384@4-4` for a plain `4`.
    fn has_ranges(&self) -> bool {
        false
    }

    fn write(&self, selections: &[Selection], _: &Target) -> Result<Deployment, String> {
        let force = |rules: &[Selection]| self.force(rules[0].collective, &rules[0].algorithm);
        Ok(Deployment {
            variables: by_collective(selections).flat_map(force).collect(),
            ..Default::default()
        })
    }
}
