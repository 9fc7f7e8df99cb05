//! Scheduling policies. `Display` gives the spelling that results hold.

use std::fmt;

use serde::{Deserialize, Serialize};
use strum::VariantNames;

/// The Linux scheduling policy under which a rank runs.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, VariantNames,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Scheduler {
    #[default]
    Other,
    Batch,
    Idle,
    /// `SCHED_FIFO` with this priority, or else with the lowest.
    Fifo(Option<u8>),
    /// `SCHED_RR` with this priority, or else with the lowest.
    Rr(Option<u8>),
    Nice(i8),
    /// The time slice in nanoseconds.
    Slice(u64),
}

impl fmt::Display for Scheduler {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match *self {
            Scheduler::Other => f.write_str("other"),
            Scheduler::Batch => f.write_str("batch"),
            Scheduler::Idle => f.write_str("idle"),
            Scheduler::Fifo(None) => f.write_str("fifo"),
            Scheduler::Fifo(Some(priority)) => write!(f, "fifo:{priority}"),
            Scheduler::Rr(None) => f.write_str("rr"),
            Scheduler::Rr(Some(priority)) => write!(f, "rr:{priority}"),
            Scheduler::Nice(nice) => write!(f, "nice:{nice}"),
            Scheduler::Slice(ns) if ns % 1_000_000 == 0 => write!(f, "slice:{}ms", ns / 1_000_000),
            Scheduler::Slice(ns) => write!(f, "slice:{}us", ns as f64 / 1e3),
        }
    }
}

/// The CPU scheduler of a whole host, which Linux's `sched_ext` lets an administrator replace.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct SchedExt {
    /// The name of the loaded scheduler, or else [`Self::BUILT_IN`] or [`Self::CHANGING`].
    pub name: String,
    /// How many schedulers have been loaded since boot.
    pub loads: Option<u64>,
}

impl SchedExt {
    /// The key of the name among a host's facts.
    pub const FACT: &str = "sched_ext";
    /// Stands for the kernel's own scheduler. The name of a loaded one cannot have a hyphen.
    pub const BUILT_IN: &str = "built-in";
    /// Stands for a scheduler that is being loaded or dropped.
    pub const CHANGING: &str = "in-transition";
    /// Comes between the name and the options in a description.
    const WITH: &str = " with ";
    /// Comes between the descriptions in a list, which a run has if its hosts differ.
    const SEPARATOR: &str = "; ";

    /// Describes the scheduler as runs store it, such as `lavd with --performance`. If the arguments
    /// of its loader are not known, that is the name alone.
    pub fn describe(&self, arguments: Option<&[String]>) -> String {
        let options = match arguments {
            None => return self.name.clone(),
            Some([]) => "no options".to_owned(),
            Some(arguments) => arguments.join(" ").replace(';', ","),
        };
        let words = Vec::from_iter(options.split_whitespace());
        format!("{}{}{}", self.name, Self::WITH, words.join(" "))
    }

    /// Whether two descriptions, or lists of them, differ at most in that one lacks the options. A
    /// rank in a container may not see a loader that the probe of its host saw.
    pub fn may_be_same(one: &str, other: &str) -> bool {
        one == other || Self::without_options(one) == other || one == Self::without_options(other)
    }

    fn without_options(list: &str) -> String {
        let mut names = Vec::new();
        for description in list.split(Self::SEPARATOR) {
            names.extend(description.split(Self::WITH).next());
        }
        names.dedup();
        names.join(Self::SEPARATOR)
    }

    /// Whether schedulers with this description, or list of them, may still be set up differently:
    /// their options were not seen, or name a file that holds more.
    pub fn has_unknown_options(list: &str) -> bool {
        list.split(Self::SEPARATOR)
            .any(|description| match description.split_once(Self::WITH) {
                Some((_, options)) => ["/", ".json", ".toml"]
                    .iter()
                    .any(|sign| options.contains(sign)),
                None => description != Self::BUILT_IN,
            })
    }
}
