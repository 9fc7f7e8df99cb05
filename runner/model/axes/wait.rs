//! The `wait` axis: what a rank does while it waits for a message.

use strum::{EnumIter, IntoEnumIterator, IntoStaticStr, VariantNames};

use super::evidence::{confirmed, contradicted, unchecked, unobserved};
use super::{AxisInfo, Claims, Evidence, Form, Meanings, Setting};
use crate::base::text::{Problem, choose};
use crate::model::{Observation, Value};

/// Whether a waiting rank keeps its CPU or yields it. `Default` leaves that to the MPI.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, EnumIter, IntoStaticStr, VariantNames)]
#[strum(serialize_all = "lowercase")]
pub enum Wait {
    #[default]
    Default,
    Spin,
    Yield,
}

/// This many yields contradict `spin`. Fewer may come from a lock in a library that otherwise
/// spins.
const MIN_YIELDS_AGAINST_SPIN: u64 = 10;

const MEANINGS: &[(&str, &str)] = &[
    ("default", "waits for a message as the library sees fit"),
    ("spin", "keeps the CPU while it waits for a message"),
    (
        "yield",
        "offers the CPU to others while it waits for a message",
    ),
];

impl Setting for Wait {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Word(Wait::VARIANTS),
            description: "What a rank does while it waits.",
            meanings: Meanings::ByWord(MEANINGS),
            is_workload: false,
            moves_probes: true,
        }
    }

    fn parse(text: &str) -> Result<Wait, Problem> {
        let choices: Vec<(&str, Wait)> = Wait::iter().map(|wait| (wait.into(), wait)).collect();
        choose("way to wait", text, &choices)
    }

    fn value(&self) -> Option<Value> {
        let name: &str = self.into();
        Some(name.into())
    }

    fn is_set_by_variables(&self) -> bool {
        *self != Wait::Default
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        const SPUN: &str = "waiting ranks spun";
        const YIELDED: &str = "waiting ranks yielded";
        let Some(max_yields) = observed.ranks.iter().filter_map(|rank| rank.yields).max() else {
            return match (self, observed.ranks.len()) {
                (Wait::Default, 1) => confirmed("one rank has nobody to wait for"),
                _ => unobserved(observed, "yields"),
            };
        };
        match (self, max_yields) {
            (Wait::Default | Wait::Spin, 0) => confirmed(SPUN),
            (Wait::Default | Wait::Yield, 1..) => confirmed(YIELDED),
            (Wait::Spin, MIN_YIELDS_AGAINST_SPIN..) => contradicted(YIELDED),
            (Wait::Spin, _) => unchecked(format!(
                "a waiting rank yielded, but only {max_yields} times"
            )),
            (Wait::Yield, 0) if claims.behaviour.yields_at_once => contradicted(SPUN),
            (Wait::Yield, 0) => unchecked("ranks did not yield in a short wait"),
        }
    }
}
