//! Tunes Intel MPI, whose algorithms are numbered presets that one variable for each collective
//! selects.

use std::path::Path;
use std::process::Command;

use crate::model::{Collective, LibraryInfo};
use crate::site::mpi::tuning::{
    Algorithm, AlgorithmRule, CannotWriteRules, Deployment, Target, Tunable, Variables,
    by_collective,
};

pub struct IntelTuning;

impl Tunable for IntelTuning {
    fn algorithms(
        &self,
        collective: Collective,
        _: &LibraryInfo,
        prefix: Option<&Path>,
    ) -> Vec<Algorithm> {
        let last = prefix.and_then(|prefix| last_preset(prefix, &self.variable(collective)));
        let numbers = 1..=last.unwrap_or(0);
        numbers
            .map(|number| Algorithm {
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

    fn why_no_rule(&self, _: Collective, _name: &str) -> Option<&'static str> {
        None
    }

    /// The 2021 releases ignore ranges: they take `4:4096-16384@4-4` for a plain `4`.
    fn has_ranges(&self) -> bool {
        false
    }

    fn write(&self, rules: &[AlgorithmRule], _: &Target) -> Result<Deployment, CannotWriteRules> {
        let mut deployment = Deployment::default();
        for rules in by_collective(rules) {
            let first = &rules[0];
            let variables = self.force(first.collective, &first.algorithm);
            deployment.variables.extend(variables);
        }
        Ok(deployment)
    }
}

/// Asks for a variable's highest preset. `impi_info` says `range: 0-22`, of which 0 is the
/// library's own choice.
fn last_preset(prefix: &Path, variable: &str) -> Option<i32> {
    let mut command = Command::new(prefix.join("bin/impi_info"));
    command.args(["-v", variable]);
    command.env("I_MPI_ROOT", prefix);
    command.env("LD_LIBRARY_PATH", prefix.join("lib"));
    let text = crate::base::process::ask(&mut command)?;
    let (_, rest) = text.split_once("range: 0-")?;
    rest.split_whitespace().next()?.parse().ok()
}
