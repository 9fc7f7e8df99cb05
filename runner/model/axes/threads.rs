//! The `threads` axis: the measuring threads of each rank.

use super::evidence::{confirmed, contradicted, unobserved};
use super::{AxisInfo, Claims, Evidence, Form, Meanings, Setting, Settings, parse_count};
use crate::base::text::Problem;
use crate::base::text::units::plural;
use crate::model::protocol::RankSetup;
use crate::model::{KernelInfo, Observation, Unavailable, Value};

/// The number of measuring threads in each rank.
#[derive(Debug, Clone, Copy)]
pub struct Threads(pub u32);

impl Default for Threads {
    fn default() -> Threads {
        Threads(1)
    }
}

impl Setting for Threads {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Count(1),
            description: "In each rank: a number, or a term in cores and hosts.",
            meanings: Meanings::Obvious,
            is_workload: true,
            moves_probes: true,
        }
    }

    fn parse(text: &str) -> Result<Threads, Problem> {
        parse_count(text).map(Threads)
    }

    fn value(&self) -> Option<Value> {
        Some(self.0.into())
    }

    fn suits(&self, _: &Settings, kernel: &KernelInfo) -> Result<(), Unavailable> {
        if self.0 > 1 && kernel.threaded.is_none() {
            return Err(Unavailable("does not support threads".to_owned()));
        }
        Ok(())
    }

    fn tell_ranks(&self, setup: &mut RankSetup) {
        setup.threads = self.0;
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        if observed.unobserved.contains_key("threads") {
            return unobserved(observed, "threads");
        }
        let threads = self.0 as usize;
        for (rank, usage) in observed.ranks.iter().enumerate() {
            if usage.threads.len() != threads {
                let found = plural(usage.threads.len(), "thread");
                return contradicted(format!("rank {rank} had {found}"));
            }
        }
        confirmed(format!("{threads} in each rank"))
    }
}
