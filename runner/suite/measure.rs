//! How a cell is measured: the table `[measure]`, and the keys `measure.KEY` that replace its
//! values in a matrix.

use miette::Result;

use super::node::{Kind, Node};
use super::schema;
use crate::base::text::quantity::fraction;
use crate::model::protocol::{Observe, Sampling, Warmup};
use crate::model::{Statistic, Value};

const MIN_TIMEOUT_SECONDS: f64 = 0.001;
/// One year.
const MAX_TIMEOUT_SECONDS: f64 = 365.0 * 86_400.0;

/// The default `min_samples` for the statistic `p99`. Of the handful of samples that a median
/// needs, the 99th percentile would only be the greatest.
const MIN_SAMPLES_FOR_P99: u32 = 200;

const STATISTICS: [(&str, Statistic); 4] = [
    ("median", Statistic::Median),
    ("mean", Statistic::Mean),
    ("min", Statistic::Min),
    ("p99", Statistic::P99),
];

/// The values of `switch`, each with whether it switches axes in blocks.
const SWITCHES: [(&str, bool); 2] = [("rounds", false), ("blocks", true)];

/// The names of the keys of `[measure]`.
pub fn keys() -> Vec<&'static str> {
    schema::names(schema::measure(|value| value))
}

/// How one cell is measured.
#[derive(Debug, Clone, PartialEq)]
pub struct Measure {
    /// The number of launches that the cell gets in any case.
    pub rounds: u32,
    /// The number of launches that the cell may get while a gate on it is undecided.
    pub max_rounds: Option<u32>,
    /// Whether the planner, and not the suite, has set `max_rounds`.
    pub max_rounds_is_default: bool,
    /// Whether axes with a `before` command are switched once, not in every round.
    pub blocks: bool,
    /// The seconds that one launch may take.
    pub timeout: f64,
    pub statistic: Statistic,
    pub sampling: Sampling,
    /// An amount of work that stands in for the kernel's calibration.
    pub work: Option<u64>,
    /// Whether sizes are added around each jump in a sweep.
    pub refine: bool,
    /// How many of the cell's launches may crash or time out.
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

/// An integer is a number of iterations, and anything else is a time.
fn read_warmup(node: &Node) -> Result<Warmup> {
    match node.kind {
        Kind::Scalar(Value::Int(_)) => Ok(Warmup::Iterations(node.integer(0, i64::MAX)? as u64)),
        _ => Ok(Warmup::Seconds(node.seconds()?)),
    }
}

fn read_timeout(node: &Node) -> Result<f64> {
    node.within(node.seconds()?, MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
}

impl Measure {
    /// Sets one of [`keys`] to a typed value.
    pub fn set(&mut self, key: &str, node: &Node) -> Result<()> {
        match key {
            "rounds" => self.rounds = node.count(1)?,
            "max_rounds" => self.max_rounds = Some(node.count(1)?),
            "switch" => self.blocks = node.one_of("way to switch", &SWITCHES)?,
            "timeout" => self.timeout = read_timeout(node)?,
            "statistic" => self.statistic = node.one_of("statistic", &STATISTICS)?,
            "warmup" => self.sampling.warmup = read_warmup(node)?,
            "time_per_size" => self.sampling.time_per_size = node.seconds()?,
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

    /// Makes `min_samples` agree with `max_samples`, and `rounds` with `max_rounds`.
    ///
    /// A default yields to a value that the suite states, and two stated values that conflict are
    /// an error. `stated` finds where a key was typed.
    pub fn reconcile<'a>(&mut self, stated: impl Fn(&str) -> Option<&'a Node>) -> Result<()> {
        self.reconcile_samples(stated("min_samples"), stated("max_samples"))?;
        self.reconcile_rounds(stated("rounds"), stated("max_rounds"))
    }

    fn reconcile_samples(
        &mut self,
        stated_min: Option<&Node>,
        stated_max: Option<&Node>,
    ) -> Result<()> {
        let sampling = &mut self.sampling;
        if self.statistic == Statistic::P99 && stated_min.is_none() {
            sampling.min_samples = MIN_SAMPLES_FOR_P99;
        }
        if sampling.min_samples <= sampling.max_samples {
            return Ok(());
        }
        match (stated_min, stated_max) {
            (Some(_), Some(node)) => {
                return Err(too_low(
                    node,
                    "max_samples",
                    "min_samples",
                    sampling.min_samples,
                ));
            }
            (Some(_), None) => sampling.max_samples = sampling.min_samples,
            (None, _) => sampling.min_samples = sampling.max_samples,
        }
        Ok(())
    }

    fn reconcile_rounds(
        &mut self,
        stated_rounds: Option<&Node>,
        stated_max: Option<&Node>,
    ) -> Result<()> {
        let Some(max_rounds) = self.max_rounds else {
            return Ok(());
        };
        if max_rounds < self.rounds
            && stated_rounds.is_some()
            && let Some(node) = stated_max
        {
            return Err(too_low(node, "max_rounds", "rounds", self.rounds));
        }
        self.rounds = self.rounds.min(max_rounds);
        Ok(())
    }
}

/// The error for an upper bound, typed at `node`, that is below its lower bound `min`.
fn too_low(node: &Node, max_key: &str, min_key: &str, min: u32) -> miette::Report {
    node.span.error(
        format!("`{max_key}` is below `{min_key}`"),
        format!("expected at least {min}"),
    )
}
