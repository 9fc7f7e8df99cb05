//! How a cell is measured: the table `[measure]`, and the keys `measure.KEY` that replace its
//! values in a matrix.

use miette::Result;
use serde_json::json;

use super::node::{Node, NodeKind};
use super::schema::{self, KeySchema, amount, count, flag, one_or_list, word_among};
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

/// One key of `[measure]`. Unlike the keys of other tables, it is read for each cell, and its value is
/// stored with the cell's results.
struct MeasureKey {
    name: &'static str,
    /// What an editor shows for the key.
    description: &'static str,
    /// Makes the JSON Schema of one value.
    schema: fn() -> serde_json::Value,
    /// Checks a typed value, and stores it.
    set: fn(&mut Measure, &Node) -> Result<()>,
    /// The value as results hold it, if they do.
    get: fn(&Measure) -> Option<Value>,
}

/// The key that holds for the whole run, so that a matrix cannot replace it.
pub(super) const SWITCH_KEY: &str = "switch";

/// The keys of `[measure]`.
const KEYS: &[MeasureKey] = &[
    MeasureKey {
        name: "rounds",
        description: "Launches for each cell.",
        schema: count,
        set: |measure, node| {
            measure.rounds = node.count(1)?;
            Ok(())
        },
        get: |measure| Some(measure.rounds.into()),
    },
    MeasureKey {
        name: "max_rounds",
        description: "Further rounds go to comparisons that are still open, up to this many.",
        schema: count,
        set: |measure, node| {
            measure.max_rounds = Some(node.count(1)?);
            Ok(())
        },
        get: |measure| {
            if measure.max_rounds_is_default {
                return None;
            }
            measure.max_rounds.map(Value::from)
        },
    },
    MeasureKey {
        name: SWITCH_KEY,
        description: "How often an axis with commands changes its value.",
        schema: || word_among(&SWITCHES),
        set: |measure, node| {
            measure.blocks = node.one_of("way to switch", &SWITCHES)?;
            Ok(())
        },
        get: |_| None,
    },
    MeasureKey {
        name: "timeout",
        description: "For one launch, like \"60s\".",
        schema: amount,
        set: |measure, node| {
            measure.timeout = read_timeout(node)?;
            Ok(())
        },
        get: |measure| Some(Value::Float(measure.timeout)),
    },
    MeasureKey {
        name: "statistic",
        description: "How a launch's samples become its value.",
        schema: || word_among(&STATISTICS),
        set: |measure, node| {
            measure.statistic = node.one_of("statistic", &STATISTICS)?;
            Ok(())
        },
        get: |measure| Some(measure.statistic.to_string().into()),
    },
    MeasureKey {
        name: "warmup",
        description: "For each size: a time, or a number of iterations.",
        schema: amount,
        set: |measure, node| {
            measure.sampling.warmup = read_warmup(node)?;
            Ok(())
        },
        get: |measure| Some(warmup_value(&measure.sampling.warmup)),
    },
    MeasureKey {
        name: "time_per_size",
        description: "The most time spent sampling one size; min_samples wins over it.",
        schema: amount,
        set: |measure, node| {
            measure.sampling.time_per_size = node.seconds()?;
            Ok(())
        },
        get: |measure| Some(Value::Float(measure.sampling.time_per_size)),
    },
    MeasureKey {
        name: "min_samples",
        description: "The fewest samples of one size.",
        schema: count,
        set: |measure, node| {
            measure.sampling.min_samples = node.count(1)?;
            Ok(())
        },
        get: |measure| Some(measure.sampling.min_samples.into()),
    },
    MeasureKey {
        name: "max_samples",
        description: "The most samples of one size.",
        schema: count,
        set: |measure, node| {
            measure.sampling.max_samples = node.count(1)?;
            Ok(())
        },
        get: |measure| Some(measure.sampling.max_samples.into()),
    },
    MeasureKey {
        name: "max_relative_error",
        description: "Sampling stops once the relative standard error is under this.",
        schema: amount,
        set: |measure, node| {
            measure.sampling.max_relative_error = node.parse_word(fraction)?;
            Ok(())
        },
        get: |measure| Some(Value::Float(measure.sampling.max_relative_error)),
    },
    MeasureKey {
        name: "work",
        description: "Stands in for a kernel's calibration.",
        schema: count,
        set: |measure, node| {
            measure.work = Some(node.integer(1, i64::MAX)? as u64);
            Ok(())
        },
        get: |measure| Some(Value::Int(measure.work? as i64)),
    },
    MeasureKey {
        name: "refine",
        description: "Add sizes around each jump in a sweep.",
        schema: flag,
        set: |measure, node| {
            measure.refine = node.flag()?;
            Ok(())
        },
        get: |measure| Some(Value::Bool(measure.refine)),
    },
    MeasureKey {
        name: "evidence",
        description: "Check that the cell ran with its settings.",
        schema: flag,
        set: |measure, node| {
            measure.observe.evidence = node.flag()?;
            Ok(())
        },
        get: |measure| Some(Value::Bool(measure.observe.evidence)),
    },
    MeasureKey {
        name: "state",
        description: "Probe the machine beside each size.",
        schema: flag,
        set: |measure, node| {
            measure.observe.no_state = !node.flag()?;
            Ok(())
        },
        get: |measure| Some(Value::Bool(!measure.observe.no_state)),
    },
    MeasureKey {
        name: "timeline",
        description: "Record which CPU each thread was on.",
        schema: flag,
        set: |measure, node| {
            measure.observe.timeline = node.flag()?;
            Ok(())
        },
        get: |measure| Some(Value::Bool(measure.observe.timeline)),
    },
    MeasureKey {
        name: "system",
        description: "Record kernel messages and scheduler settings.",
        schema: flag,
        set: |measure, node| {
            measure.observe.system = node.flag()?;
            Ok(())
        },
        get: |measure| Some(Value::Bool(measure.observe.system)),
    },
    MeasureKey {
        name: "profile",
        description: "Count and time a program's MPI calls.",
        schema: flag,
        set: |measure, node| {
            measure.observe.profile = node.flag()?;
            Ok(())
        },
        get: |measure| Some(Value::Bool(measure.observe.profile)),
    },
    MeasureKey {
        name: "tolerate",
        description: "Launches of a cell that may crash or time out.",
        schema: || json!({ "type": "integer" }),
        set: |measure, node| {
            measure.tolerate = node.count(0)?;
            Ok(())
        },
        get: |measure| Some(measure.tolerate.into()),
    },
];

fn key_named(name: &str) -> Option<&'static MeasureKey> {
    KEYS.iter().find(|key| key.name == name)
}

/// The names of the keys of `[measure]`.
pub fn keys() -> Vec<&'static str> {
    KEYS.iter().map(|key| key.name).collect()
}

impl MeasureKey {
    fn key_schema(&self) -> KeySchema {
        KeySchema {
            name: self.name,
            description: self.description,
            value: (self.schema)(),
        }
    }
}

/// The schema of `[measure]`.
pub(super) fn table_schema() -> serde_json::Value {
    schema::table(KEYS.iter().map(MeasureKey::key_schema))
}

/// The schema of the keys `measure.KEY` of a matrix, where a list of values is an axis.
pub(super) fn axes_schema() -> serde_json::Value {
    let mut keys: Vec<KeySchema> = KEYS.iter().map(MeasureKey::key_schema).collect();
    for key in &mut keys {
        if key.name != SWITCH_KEY {
            key.value = one_or_list(key.value.take());
        }
    }
    schema::table(keys)
}

/// An integer is a number of iterations, and anything else is a time.
fn read_warmup(node: &Node) -> Result<Warmup> {
    match node.kind {
        NodeKind::Scalar(Value::Int(_)) => {
            Ok(Warmup::Iterations(node.integer(0, i64::MAX)? as u64))
        }
        _ => Ok(Warmup::Seconds(node.seconds()?)),
    }
}

fn warmup_value(warmup: &Warmup) -> Value {
    match *warmup {
        Warmup::Iterations(count) => Value::Int(count as i64),
        Warmup::Seconds(seconds) => format!("{seconds}s").into(),
        Warmup::Settling(_) => "default".into(),
    }
}

fn read_timeout(node: &Node) -> Result<f64> {
    node.within(node.seconds()?, MIN_TIMEOUT_SECONDS, MAX_TIMEOUT_SECONDS)
}

impl Measure {
    /// Sets one of [`keys`] to a typed value.
    pub fn set(&mut self, key: &str, node: &Node) -> Result<()> {
        match key_named(key) {
            Some(known) => (known.set)(self, node),
            None => Err(node.span.unknown("key", key, keys())),
        }
    }

    /// A key's value as results hold it. Times are in seconds.
    pub fn get(&self, key: &str) -> Option<Value> {
        (key_named(key)?.get)(self)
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
