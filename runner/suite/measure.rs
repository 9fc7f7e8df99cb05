//! `[measure]`, and `measure.KEY` in a matrix.

use miette::Result;

use super::node::{Kind, Node};
use super::schema;
use crate::model::{Statistic, Value};
use crate::protocol::{Observe, Sampling, Warmup};
use crate::text::quantity::{duration, fraction};

pub fn keys() -> Vec<&'static str> {
    schema::names(schema::measure(|value| value))
}

#[derive(Debug, Clone, PartialEq)]
pub struct Measure {
    pub rounds: u32,
    pub max_rounds: Option<u32>,
    /// Whether the planner, and not the suite, has set `max_rounds`.
    pub max_rounds_is_default: bool,
    /// Whether axes with a `before` command are switched once, not in every round.
    pub blocks: bool,
    /// In seconds.
    pub timeout: f64,
    pub statistic: Statistic,
    pub sampling: Sampling,
    /// Stands in for calibration.
    pub work: Option<u64>,
    pub refine: bool,
    pub tolerate: u32,
    pub observe: Observe,
}

impl Default for Measure {
    fn default() -> Self {
        Measure {
            rounds: 10,
            max_rounds: None,
            max_rounds_is_default: false,
            blocks: false,
            timeout: 120.0,
            statistic: Statistic::default(),
            sampling: Sampling::default(),
            work: None,
            refine: false,
            tolerate: 0,
            observe: Observe::default(),
        }
    }
}

fn seconds(node: &Node) -> Result<f64> {
    node.parse_word(duration)
}

impl Measure {
    /// `key` is one of [`keys`].
    pub fn set(&mut self, key: &str, node: &Node) -> Result<()> {
        use Statistic::*;
        match key {
            "rounds" => self.rounds = node.count(1)?,
            "max_rounds" => self.max_rounds = Some(node.count(1)?),
            "switch" => {
                self.blocks =
                    node.one_of("way to switch", &[("rounds", false), ("blocks", true)])?
            }
            "timeout" => self.timeout = node.within(seconds(node)?, 0.001, 365.0 * 86_400.0)?,
            "statistic" => {
                self.statistic = node.one_of(
                    "statistic",
                    &[
                        ("median", Median),
                        ("mean", Mean),
                        ("min", Min),
                        ("p99", P99),
                    ],
                )?
            }
            "warmup" => {
                self.sampling.warmup = match node.kind {
                    Kind::Scalar(Value::Int(_)) => {
                        Warmup::Iterations(node.integer(0, i64::MAX)? as u64)
                    }
                    _ => Warmup::Seconds(seconds(node)?),
                }
            }
            "time_per_size" => self.sampling.time_per_size = seconds(node)?,
            "min_samples" => self.sampling.min_samples = node.count(1)?,
            "max_samples" => self.sampling.max_samples = node.count(1)?,
            "max_relative_error" => self.sampling.max_relative_error = node.parse_word(fraction)?,
            "work" => self.work = Some(node.integer(1, i64::MAX)? as u64),
            "tolerate" => self.tolerate = node.count(0)?,
            "refine" => self.refine = node.flag()?,
            "evidence" => self.observe.evidence = node.flag()?,
            "timeline" => self.observe.timeline = node.flag()?,
            "profile" => self.observe.profile = node.flag()?,
            "state" => self.observe.no_state = !node.flag()?,
            "system" => self.observe.system = node.flag()?,
            _ => return Err(node.span.unknown("key", key, keys())),
        }
        Ok(())
    }

    /// A key's value as results hold it. Times are in seconds.
    pub fn get(&self, key: &str) -> Option<Value> {
        Some(match key {
            "rounds" => self.rounds.into(),
            "max_rounds" if !self.max_rounds_is_default => self.max_rounds?.into(),
            "timeout" => Value::Float(self.timeout),
            "statistic" => self.statistic.to_string().into(),
            "warmup" => match self.sampling.warmup {
                Warmup::Iterations(count) => Value::Int(count as i64),
                Warmup::Seconds(seconds) => format!("{seconds}s").into(),
                Warmup::Settling(_) => "default".into(),
            },
            "time_per_size" => Value::Float(self.sampling.time_per_size),
            "min_samples" => self.sampling.min_samples.into(),
            "max_samples" => self.sampling.max_samples.into(),
            "max_relative_error" => Value::Float(self.sampling.max_relative_error),
            "work" => Value::Int(self.work? as i64),
            "tolerate" => self.tolerate.into(),
            "refine" => Value::Bool(self.refine),
            "evidence" => Value::Bool(self.observe.evidence),
            "timeline" => Value::Bool(self.observe.timeline),
            "profile" => Value::Bool(self.observe.profile),
            "state" => Value::Bool(!self.observe.no_state),
            "system" => Value::Bool(self.observe.system),
            _ => return None,
        })
    }

    /// Settles the pairs of a least and a most. A default yields to what the suite states;
    /// `stated` finds where a key was typed.
    pub fn reconcile<'a>(&mut self, stated: impl Fn(&str) -> Option<&'a Node>) -> Result<()> {
        let below = |node: &Node, most: &str, least: &str, value: u32| {
            node.span.error(
                format!("`{most}` is below `{least}`"),
                format!("expected at least {value}"),
            )
        };
        let Sampling {
            min_samples,
            max_samples,
            ..
        } = &mut self.sampling;
        // Of the handful of samples that a median needs, the 99th percentile would only be the greatest.
        if self.statistic == Statistic::P99 && stated("min_samples").is_none() {
            *min_samples = 200;
        }
        match (stated("min_samples"), stated("max_samples")) {
            _ if min_samples <= max_samples => {}
            (Some(_), Some(most)) => {
                return Err(below(most, "max_samples", "min_samples", *min_samples));
            }
            (Some(_), None) => *max_samples = *min_samples,
            (None, _) => *min_samples = *max_samples,
        }
        match (stated("rounds"), stated("max_rounds"), self.max_rounds) {
            (Some(_), Some(node), Some(most)) if most < self.rounds => {
                return Err(below(node, "max_rounds", "rounds", self.rounds));
            }
            (_, _, Some(most)) => self.rounds = self.rounds.min(most),
            _ => {}
        }
        Ok(())
    }
}
