//! The `thread_level` axis: what `MPI_Init_thread` is asked for.

use strum::{IntoEnumIterator, VariantNames};

use super::evidence::{confirmed, contradicted, unchecked, unobserved, worst};
use super::{AxisInfo, Claims, Evidence, Form, MachineSize, Meanings, Setting, Settings};
use crate::base::text::units::plural;
use crate::base::text::{Problem, choose};
pub use crate::model::ThreadLevel;
use crate::model::protocol::RankSetup;
use crate::model::{KernelInfo, Observation, Unavailable, Value};

/// The lowest level at which the kernel can run with the cell's number of threads.
fn needed_level(settings: &Settings, kernel: &KernelInfo) -> ThreadLevel {
    match kernel.threaded {
        Some(level) if settings.threads.0 > 1 => level,
        _ => kernel.thread_level,
    }
}

const MEANINGS: &[(&str, &str)] = &[
    ("single", "MPI is told that there is one thread"),
    ("funneled", "only the main thread calls MPI"),
    ("serialized", "any thread calls MPI, one at a time"),
    ("multiple", "threads call MPI at the same time"),
];

impl Setting for ThreadLevel {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Word(ThreadLevel::VARIANTS),
            description: "What MPI is asked for.",
            meanings: Meanings::ByWord(MEANINGS),
            is_workload: true,
            moves_probes: false,
        }
    }

    fn parse(text: &str) -> Result<ThreadLevel, Problem> {
        let choices: Vec<(&str, ThreadLevel)> = ThreadLevel::iter()
            .map(|level| (level.into(), level))
            .collect();
        choose("thread level", text, &choices)
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn derive_default(
        settings: &Settings,
        kernel: &KernelInfo,
        _: MachineSize,
    ) -> Option<ThreadLevel> {
        Some(needed_level(settings, kernel))
    }

    fn suits(&self, settings: &Settings, kernel: &KernelInfo) -> Result<(), Unavailable> {
        let needed = needed_level(settings, kernel);
        if *self < needed {
            let threads = plural(settings.threads.0 as usize, "thread");
            return Err(Unavailable(format!(
                "with {threads} needs the thread level {needed}"
            )));
        }
        Ok(())
    }

    fn tell_ranks(&self, setup: &mut RankSetup) {
        setup.thread_level = *self;
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let evidence = observed.ranks.iter().map(|rank| match rank.thread_level {
            Some(provided) => check_level(*self, provided),
            None => unobserved(observed, "thread_level"),
        });
        worst(evidence).unwrap_or_else(|| unobserved(observed, "thread_level"))
    }
}

/// Judges the level that MPI provided to one rank.
fn check_level(asked: ThreadLevel, provided: ThreadLevel) -> Evidence {
    let detail = format!("MPI provided {provided}");
    if provided == asked {
        confirmed(detail)
    } else if provided > asked && provided < ThreadLevel::Multiple {
        // MPI may provide more than was asked for. `multiple` is not excused, because it turns on
        // the library's locks.
        unchecked(detail)
    } else {
        contradicted(detail)
    }
}
