//! What a run of `mpitrial tune` is to do, and has found so far.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::model::{Harm, LegalCall, ModeSection, Value};
use crate::store::{Ranking, Run};

/// The value of `algorithm` under a tuning's rules.
pub const TUNED: &str = "tuned";
/// The name of the file that a tuning writes.
pub const TUNING_FILE: &str = "tuning.env";

/// What a file and its report say after `--assume-uniform-calls`.
pub const UNIFORM_CALLS_WARNING: &str = "This file ASSUMES that all ranks pass the same counts and datatypes to each \
    collective, even where MPI ignores them. Any other program may hang, abort or get wrong data under it.";

/// The plan and the progress of a tuning, as its run's header stores them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Tuning {
    /// How many seconds the launches may take in all.
    pub budget: Option<f64>,
    /// Whether the user vouches that all ranks pass the same counts and datatypes to a collective.
    pub assume_uniform_calls: bool,
    /// The keys whose values are chosen.
    pub axes: Vec<String>,
    pub stage: Stage,
    /// The values of the axes other than `algorithm`, unless they are the baseline's. They hold at all sizes.
    pub settings: BTreeMap<String, Value>,
    pub rules: Vec<Rule>,
    /// The rules that did not hold up, each with the reason.
    pub taken_out: Vec<(Rule, String)>,
    /// The planned cells that no rule may name, with the reason.
    pub left_out: BTreeMap<usize, String>,
    /// The planned cells of the collectives that get at most one algorithm, for all sizes.
    pub one_algorithm: BTreeSet<usize>,
    pub safety: Safety,
    /// How many final checks have been begun. Each one checks another version of the file.
    pub checks: u32,
    /// Whether a check has shown each of the rules to be a gain.
    pub is_proven: bool,
    /// Whether the file overrides the library's own choice even where it has no rule, because there
    /// is no narrower way to bring its rules into force.
    pub outranks: bool,
    /// What the written file exports.
    pub variables: Vec<(String, String)>,
    /// The settings that no variable can stand for.
    pub by_hand: Vec<String>,
    /// Sentences on what the file does to the rules that the site has already.
    pub site_rules: Vec<String>,
}

/// What the tests with legal calls have found.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Safety {
    /// The planned cells whose algorithm got the calls of its own collective right.
    pub screened: BTreeSet<usize>,
    /// The planned cells that did harm, or could not be tested, with the reason.
    pub rejected: BTreeMap<usize, String>,
    /// The calls that go wrong without any tuning, as far as they were met.
    pub default_faults: Vec<(LegalCall, Harm)>,
    /// Whether the finished file has passed.
    pub has_passed: bool,
    /// How long these tests took.
    pub seconds: f64,
}

/// How far a tuning has come. The stages are listed in their order.
#[derive(Debug, Clone, Copy, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Stage {
    #[default]
    Search,
    Refine,
    Check,
    /// The finished file is tested with legal calls.
    Verify,
    Done,
}

/// A range of sizes at which a candidate is expected to beat the baseline. Both are indices of
/// planned cells.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct Rule {
    pub baseline: usize,
    pub candidate: usize,
    /// The first size of the range that was measured.
    pub from: u64,
    /// The last size of the range that was measured.
    pub to: u64,
    /// The next size, if another rule began there. This rule then reaches to just below that size.
    pub until: Option<u64>,
}

impl Rule {
    /// Whether a size lies in the measured range, from `from` to `to`.
    pub fn covers(&self, size: u64) -> bool {
        (self.from..=self.to).contains(&size)
    }
}

impl ModeSection for Tuning {
    const KEY: &'static str = "tuning";
}

impl Tuning {
    /// Reads a copy of the tuning from a run's header, if that has one.
    pub fn of(run: &Run) -> Option<Tuning> {
        run.header.sections.get()
    }

    /// Puts the tuning into a run's header, and bars the candidates that did harm from winning.
    pub fn put_into(&self, run: &mut Run) {
        run.header.sections.set(self);
        run.ranking = self.ranking();
    }

    /// The rules by which the cells of this tuning compete.
    pub(super) fn ranking(&self) -> Ranking {
        Ranking {
            barred_cells: self.safety.rejected.keys().copied().collect(),
            prefers_library_default: true,
        }
    }

    /// Whether a rule may name a planned cell.
    pub fn allows(&self, cell: usize) -> bool {
        !self.left_out.contains_key(&cell) && !self.safety.rejected.contains_key(&cell)
    }

    /// The value of the key `stage` in the cells of the latest check.
    pub fn check_name(&self) -> Value {
        format!("check-{}", self.checks).into()
    }
}
