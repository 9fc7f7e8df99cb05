//! `thread_level`: what `MPI_Init_thread` is asked for.

use super::evidence::{confirmed, contradicted, unchecked, unobserved};
use super::{Claims, Evidence, Form, Scale, Setting, Settings};
pub use crate::model::ThreadLevel;
use crate::model::{KernelInfo, Observation, Unavailable, Value};
use crate::text::units::plural;
use crate::text::{Problem, choose};

const NAMES: [&str; 4] = ["single", "funneled", "serialized", "multiple"];

fn needed(settings: &Settings, kernel: &KernelInfo) -> ThreadLevel {
    kernel
        .threaded
        .filter(|_| settings.threads.0 > 1)
        .unwrap_or(kernel.thread_level)
}

impl Setting for ThreadLevel {
    fn form() -> (Form, &'static str) {
        (Form::Word(&NAMES), "What MPI is asked for.")
    }

    fn parse(text: &str) -> Result<ThreadLevel, Problem> {
        use ThreadLevel::*;
        choose(
            "thread level",
            text,
            &Vec::from_iter(
                NAMES
                    .into_iter()
                    .zip([Single, Funneled, Serialized, Multiple]),
            ),
        )
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn implied(settings: &Settings, kernel: &KernelInfo, _: Scale) -> Option<ThreadLevel> {
        Some(needed(settings, kernel))
    }

    fn suits(&self, settings: &Settings, kernel: &KernelInfo) -> Result<(), Unavailable> {
        let needed = needed(settings, kernel);
        if *self < needed {
            let threads = plural(settings.threads.0 as usize, "thread");
            return Err(Unavailable(format!(
                "with {threads} needs the thread level {needed}"
            )));
        }
        Ok(())
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let asked = *self;
        let judge = |provided: Option<ThreadLevel>| match provided {
            None => unobserved(observed, "thread_level"),
            Some(level) if level == asked => confirmed(format!("MPI provided {level}")),
            // MPI may give more than was asked for, but `multiple` turns its locks on.
            Some(level) if level > asked && level < ThreadLevel::Multiple => {
                unchecked(format!("MPI provided {level}"))
            }
            Some(level) => contradicted(format!("MPI provided {level}")),
        };
        let worst = observed
            .ranks
            .iter()
            .map(|rank| judge(rank.thread_level))
            .max_by_key(|verdict| verdict.0);
        worst.unwrap_or_else(|| unobserved(observed, "thread_level"))
    }
}
