//! `scheduler`: the scheduling policy. Linux clamps a value that is out of range without a word, so
//! the ranges are enforced here.

use std::cell::RefCell;
use std::collections::HashMap;

use super::evidence::{confirmed, contradicted, unchecked, unobserved};
use super::{Claims, Evidence, Form, Machine, Setting, Settings, split, unknown};
pub use crate::model::Scheduler;
use crate::model::{Observation, Unavailable, Value};
use crate::system;
use crate::text::Problem;
use crate::text::quantity::duration;

const NAMES: [&str; 7] = ["other", "batch", "idle", "fifo", "rr", "nice", "slice"];

impl Setting for Scheduler {
    fn form() -> (Form, &'static str) {
        (
            Form::Word(&NAMES),
            "The scheduling policy, like \"nice:5\".",
        )
    }

    fn parse(text: &str) -> Result<Scheduler, Problem> {
        let (name, detail) = split(text)?;
        let wrong = |hint: &str| Problem::new(format!("cannot use the scheduler {text:?}"), hint);
        let priority = |detail: &str| {
            detail
                .parse()
                .ok()
                .filter(|priority| (1..=99).contains(priority))
                .ok_or_else(|| wrong("expected a priority from 1 to 99"))
        };
        Ok(match (name.as_str(), detail) {
            ("other", None) => Scheduler::Other,
            ("batch", None) => Scheduler::Batch,
            ("idle", None) => Scheduler::Idle,
            ("fifo", detail) => Scheduler::Fifo(detail.map(priority).transpose()?),
            ("rr", detail) => Scheduler::Rr(detail.map(priority).transpose()?),
            ("nice", detail) => match detail.map(str::parse) {
                Some(Ok(nice @ -20..=19)) => Scheduler::Nice(nice),
                _ => return Err(wrong("expected \"nice:N\", with N from -20 to 19")),
            },
            ("slice", detail) => match detail.map(duration) {
                Some(Ok(seconds @ 1e-4..=0.1)) => Scheduler::Slice((seconds * 1e9).round() as u64),
                _ => {
                    return Err(wrong(
                        "expected a slice from 0.1ms to 100ms, like \"slice:3ms\"",
                    ));
                }
            },
            (name, _) => return Err(unknown("scheduler", name, &NAMES)),
        })
    }

    fn value(&self) -> Option<Value> {
        Some(self.to_string().into())
    }

    fn is_available(&self, _: &Settings, machine: &Machine) -> Result<(), Unavailable> {
        thread_local!(static TRIED: RefCell<HashMap<Scheduler, Result<(), String>>> = RefCell::default());
        // Other hosts may give other rights; there the worker finds out.
        if !machine.is_local {
            return Ok(());
        }
        TRIED
            .with_borrow_mut(|tried| {
                tried
                    .entry(*self)
                    .or_insert_with(|| system::may_use(*self))
                    .clone()
            })
            .map_err(Unavailable)
    }

    fn disturbs(&self) -> bool {
        true
    }

    fn check(&self, _: &Claims, observed: &Observation) -> Evidence {
        let asked = *self;
        let expected = match asked {
            Scheduler::Fifo(None) => Scheduler::Fifo(Some(1)),
            Scheduler::Rr(None) => Scheduler::Rr(Some(1)),
            Scheduler::Nice(0) => Scheduler::Other,
            _ => asked,
        }
        .to_string();
        let judge = |rank: usize, policy: &Option<String>| match policy {
            None => unobserved(observed, "policy"),
            Some(policy) if *policy == expected => confirmed(policy),
            Some(policy) if asked == Scheduler::Other && policy.starts_with("nice:") => unchecked(
                format!("the usual policy, but at {policy}, which only root can undo"),
            ),
            Some(policy) => contradicted(format!("rank {rank} ran under {policy}")),
        };
        let ranks = observed.ranks.iter().enumerate();
        let verdicts = ranks.flat_map(|(index, rank)| {
            rank.threads
                .iter()
                .map(move |thread| (index, &thread.policy))
        });
        let worst = verdicts
            .map(|(rank, policy)| judge(rank, policy))
            .max_by_key(|verdict| verdict.0);
        worst.unwrap_or_else(|| unobserved(observed, "policy"))
    }
}
