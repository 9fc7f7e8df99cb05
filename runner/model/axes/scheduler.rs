//! The `scheduler` axis: the scheduling policy of the ranks.
//!
//! Linux silently clamps a value that is out of range, so the ranges are enforced here.

use std::cell::RefCell;
use std::collections::HashMap;

use strum::VariantNames;

use super::evidence::{confirmed, contradicted, unchecked, unobserved, worst};
use super::{
    AxisInfo, Claims, Evidence, Form, Machine, Meanings, Setting, Settings, split_detail, unknown,
};
pub use crate::base::machine::Scheduler;
use crate::base::system;
use crate::base::text::Problem;
use crate::base::text::quantity::duration;
use crate::model::protocol::RankSetup;
use crate::model::{Observation, Unavailable, Value};

thread_local! {
    /// The outcome of each policy that has been tried on this host, so that none is tried twice.
    static TRIED: RefCell<HashMap<Scheduler, Result<(), system::Refused>>> = RefCell::default();
}

const MEANINGS: &[(&str, &str)] = &[
    ("other", "the usual time-sharing policy"),
    (
        "batch",
        "time-sharing for CPU-bound work, which preempts nothing when it wakes",
    ),
    ("idle", "runs only when nothing else wants the CPU"),
    ("fifo", "real time: runs until it blocks or yields"),
    ("rr", "real time, taking turns with others of its priority"),
    ("nice", "time-sharing with this niceness"),
    ("slice", "time-sharing with this time slice"),
];

impl Setting for Scheduler {
    fn info() -> AxisInfo {
        AxisInfo {
            form: Form::Word(Scheduler::VARIANTS),
            description: "The scheduling policy, like \"nice:5\".",
            meanings: Meanings::ByWord(MEANINGS),
            is_workload: false,
            moves_probes: true,
        }
    }

    fn parse(text: &str) -> Result<Scheduler, Problem> {
        let (name, detail) = split_detail(text)?;
        Ok(match (name.as_str(), detail) {
            ("other", None) => Scheduler::Other,
            ("batch", None) => Scheduler::Batch,
            ("idle", None) => Scheduler::Idle,
            ("fifo", detail) => Scheduler::Fifo(parse_priority(text, detail)?),
            ("rr", detail) => Scheduler::Rr(parse_priority(text, detail)?),
            ("nice", detail) => match detail.map(str::parse) {
                Some(Ok(nice @ -20..=19)) => Scheduler::Nice(nice),
                _ => return Err(unusable(text, "expected \"nice:N\", with N from -20 to 19")),
            },
            ("slice", detail) => match detail.map(duration) {
                Some(Ok(seconds @ 1e-4..=0.1)) => Scheduler::Slice((seconds * 1e9).round() as u64),
                _ => {
                    return Err(unusable(
                        text,
                        "expected a slice from 0.1ms to 100ms, like \"slice:3ms\"",
                    ));
                }
            },
            (name, _) => return Err(unknown("scheduler", name, Scheduler::VARIANTS)),
        })
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn is_available(&self, _: &Settings, machine: &Machine) -> Result<(), Unavailable> {
        // Other hosts may grant other rights. There, the worker finds out when it sets the policy.
        if !machine.is_local {
            return Ok(());
        }
        TRIED.with_borrow_mut(|tried| {
            let outcome = tried.entry(*self).or_insert_with(|| system::may_use(*self));
            outcome.clone().map_err(Unavailable::from)
        })
    }

    fn tell_ranks(&self, setup: &mut RankSetup) {
        setup.scheduler = *self;
    }

    fn disturbs(&self) -> bool {
        true
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let expected = as_reported(*self).to_string();
        let mut evidence = Vec::new();
        for (rank, usage) in observed.ranks.iter().enumerate() {
            for thread in &usage.threads {
                evidence.push(match &thread.policy {
                    Some(policy) => check_policy(*self, &expected, rank, policy),
                    None => unobserved(observed, "policy"),
                });
            }
        }
        worst(evidence).unwrap_or_else(|| unobserved(observed, "policy"))
    }
}

/// The problem with a known policy whose detail is missing or out of range.
fn unusable(text: &str, hint: &str) -> Problem {
    Problem::new(format!("cannot use the scheduler {text:?}"), hint)
}

/// Reads the optional priority of a real-time policy. `text` is the whole value, for the error.
fn parse_priority(text: &str, detail: Option<&str>) -> Result<Option<u8>, Problem> {
    let Some(detail) = detail else {
        return Ok(None);
    };
    match detail.parse() {
        Ok(priority @ 1..=99) => Ok(Some(priority)),
        _ => Err(unusable(text, "expected a priority from 1 to 99")),
    }
}

/// The policy that a thread reports once it has been given the policy `asked`.
fn as_reported(asked: Scheduler) -> Scheduler {
    match asked {
        Scheduler::Fifo(None) => Scheduler::Fifo(Some(1)),
        Scheduler::Rr(None) => Scheduler::Rr(Some(1)),
        Scheduler::Nice(0) => Scheduler::Other,
        _ => asked,
    }
}

/// Judges the `policy` that one thread reported. `expected` is what it should have reported.
fn check_policy(asked: Scheduler, expected: &str, rank: usize, policy: &str) -> Evidence {
    if policy == expected {
        confirmed(policy)
    } else if asked == Scheduler::Other && policy.starts_with("nice:") {
        unchecked(format!(
            "the usual policy, but at {policy}, which only root can undo"
        ))
    } else {
        contradicted(format!("rank {rank} ran under {policy}"))
    }
}
