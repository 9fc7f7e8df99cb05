//! The `wait` axis: what a rank does while it waits for a message.

use super::evidence::{confirmed, contradicted, unchecked, unobserved};
use super::{Claims, Evidence, Form, Setting};
use crate::base::text::{Problem, choose};
use crate::model::{Observation, Value};

/// Whether a waiting rank keeps its CPU or yields it. `Default` leaves that to the MPI.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Wait {
    #[default]
    Default,
    Spin,
    Yield,
}

/// The spellings, in the order of the variants of [`Wait`].
const NAMES: [&str; 3] = ["default", "spin", "yield"];

/// This many yields contradict `spin`. Fewer may come from a lock in a library that otherwise
/// spins.
const MIN_YIELDS_AGAINST_SPIN: u64 = 10;

impl Setting for Wait {
    fn form() -> (Form, &'static str) {
        (Form::Word(&NAMES), "What a rank does while it waits.")
    }

    fn parse(text: &str) -> Result<Wait, Problem> {
        let choices =
            [Wait::Default, Wait::Spin, Wait::Yield].map(|wait| (NAMES[wait as usize], wait));
        choose("way to wait", text, &choices)
    }

    fn value(&self) -> Option<Value> {
        Some(NAMES[*self as usize].into())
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
