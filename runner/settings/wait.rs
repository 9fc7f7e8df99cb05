//! `wait`: what a rank does while it waits for a message.

use super::evidence::{confirmed, contradicted, unchecked, unobserved};
use super::{Claims, Evidence, Form, Options, Setting};
use crate::model::{Family, Observation, Value};
use crate::text::{Problem, choose};

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Wait {
    #[default]
    Default,
    Spin,
    Yield,
}

const NAMES: [&str; 3] = ["default", "spin", "yield"];

impl Setting for Wait {
    fn form() -> (Form, &'static str) {
        (Form::Word(&NAMES), "What a rank does while it waits.")
    }

    fn parse(text: &str) -> Result<Wait, Problem> {
        choose(
            "way to wait",
            text,
            &[Wait::Default, Wait::Spin, Wait::Yield].map(|way| (NAMES[way as usize], way)),
        )
    }

    fn value(&self) -> Option<Value> {
        Some(NAMES[*self as usize].into())
    }

    fn options(&self) -> Options {
        let (mca, intel) = match self {
            Wait::Default => return Options::new(),
            Wait::Spin => ("0", "0"),
            Wait::Yield => ("1", "2"),
        };
        vec![
            ("OMPI_MCA_mpi_yield_when_idle", mca.into()),
            ("I_MPI_THREAD_YIELD", intel.into()),
        ]
    }

    fn check(&self, claims: &Claims, observed: &Observation) -> Evidence {
        /// Fewer may come from a lock in a library that otherwise spins.
        const HABIT: u64 = 10;
        const SPUN: &str = "waiting ranks spun";
        const YIELDED: &str = "waiting ranks yielded";
        let Some(most) = observed.ranks.iter().filter_map(|rank| rank.yields).max() else {
            return match (self, observed.ranks.len()) {
                (Wait::Default, 1) => confirmed("one rank has nobody to wait for"),
                _ => unobserved(observed, "yields"),
            };
        };
        match (self, most) {
            (Wait::Default | Wait::Spin, 0) => confirmed(SPUN),
            (Wait::Default | Wait::Yield, 1..) => confirmed(YIELDED),
            (Wait::Spin, HABIT..) => contradicted(YIELDED),
            (Wait::Spin, _) => unchecked(format!("a waiting rank yielded, but only {most} times")),
            // Open MPI yields at once; others may first spin for longer than the test waits.
            (Wait::Yield, 0) if claims.library.family == Family::OpenMpi => contradicted(SPUN),
            (Wait::Yield, 0) => unchecked("ranks did not yield in a short wait"),
        }
    }
}
