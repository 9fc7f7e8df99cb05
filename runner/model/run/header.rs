//! The header of a run: its cells, its comparisons and limits, and all that is needed to resume it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use super::{KnownFailure, Limit, ParallelRecord, Sections, SuiteSource};
use crate::base::machine::{HostInfo, SchedExt};
use crate::model::{KernelInfo, Key, Keys, SITE_LABEL, Value, is_default};

/// The version of the run folder's format.
pub const FORMAT: u32 = 2;

/// The version of the rules by which samples are started and counted. Under version 0, a size could end after 6
/// operations, and batches between hosts began at a barrier.
pub const TIMING_RULES: u32 = 1;

/// The stage of a cell that only measures further sizes of a planned cell.
pub const REFINE_STAGE: &str = "refine";

/// The value of `algorithm` that leaves the choice to the library.
pub const DEFAULT_ALGORITHM: &str = "default";
/// The value of `env.NAME` and `mca.NAME` that leaves the choice to the library.
pub const UNSET: &str = "unset";

/// Whether a key says what is run, and so is no setting to be chosen.
pub fn is_workload_key(key: &str) -> bool {
    match Key::of(key) {
        Key::BuiltIn(axis) => axis.info().is_workload,
        Key::Kernel | Key::Hosts | Key::Run | Key::Stage => true,
        Key::Param(_) | Key::Measure(_) | Key::Label(_) => true,
        _ => false,
    }
}

/// What a run folder's `run.json` holds.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Header {
    pub format: u32,
    /// The [`TIMING_RULES`] of the release that began the run.
    #[serde(skip_serializing_if = "is_default")]
    pub timing_rules: u32,
    /// Tells this run, and every copy of it, from all others. Each of its launches repeats it.
    pub id: String,
    pub name: String,
    pub description: Option<String>,
    /// When the run began, in RFC 3339 and UTC.
    pub started: String,
    pub seed: u64,
    /// From `--label`, without the `label.` that columns and selectors put before the name.
    pub labels: BTreeMap<String, String>,
    /// Where the run's plan came from. An imported run has no suite.
    pub suite: Option<SuiteSource>,
    /// The keys of the cells that outputs show, in order.
    pub columns: Vec<String>,
    /// Groups of keys that move together.
    pub zips: Vec<Vec<String>>,
    /// The run's kernels, by the value of the key `kernel`.
    pub kernels: BTreeMap<String, KernelInfo>,
    /// The cells of the plan, then any that a driver added.
    pub cells: Vec<StoredCell>,
    pub compare: Vec<CompareSpec>,
    pub limits: Vec<Limit>,
    #[serde(skip_serializing_if = "is_default")]
    pub known_failures: Vec<KnownFailure>,
    /// From `--strict`, so that whatever is made of the run later has the same outcome.
    #[serde(skip_serializing_if = "is_default")]
    pub strict: bool,
    /// The axes that were switched in blocks, and so were not shuffled against drift.
    pub blocked_axes: Vec<String>,
    pub hosts: Vec<HostInfo>,
    /// Flat facts such as `host.kernel` and `mpi.openmpi.version`, so that runs are easily told apart.
    pub provenance: BTreeMap<String, String>,
    /// The resumes that added launches to the plan.
    #[serde(skip_serializing_if = "is_default")]
    pub extended: Vec<Extension>,
    /// From `run --budget`: the seconds of launches after which no round begins.
    #[serde(skip_serializing_if = "is_default")]
    pub budget: Option<f64>,
    #[serde(skip_serializing_if = "is_default")]
    pub parallel: ParallelRecord,
    /// What the run's mode has to remember.
    #[serde(flatten)]
    pub sections: Sections,
}

impl Header {
    /// Whether mpitrial measured the run under earlier timing rules. That is never so for an
    /// imported run, which follows the rules of its own tool.
    pub fn has_earlier_timing(&self) -> bool {
        self.timing_rules < TIMING_RULES && self.provenance.contains_key("mpitrial.version")
    }

    /// The site at which the run was made, if it had one.
    pub fn site(&self) -> Option<&str> {
        self.labels.get(SITE_LABEL).map(String::as_str)
    }

    /// The CPU schedulers that the hosts had when the run began. Earlier releases named only loaded ones.
    pub fn sched_ext(&self) -> &str {
        let fact = self.provenance.get("host.sched_ext");
        fact.map_or(SchedExt::BUILT_IN, String::as_str)
    }
}

/// A resume that asked for launches that were not planned, when results could already be seen.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Extension {
    /// How many launches the run had by then.
    pub after: usize,
    /// From `--rounds`.
    pub rounds: Option<u32>,
    /// From `--retry`.
    pub retry: bool,
    /// The cells to which the resume gave more launches.
    pub cells: Vec<usize>,
}

/// The most rounds that a default or a budget gives a cell. A point that would need more lies at its
/// margin or limit, as far as can be told.
pub const MAX_ROUNDS: u32 = 1000;

/// By default, a gated cell may get so many times the rounds that it is due.
const DEFAULT_ROUNDS_FACTOR: u32 = 8;

/// The rounds that a gated cell may get, where its suite states no `max_rounds`.
pub fn default_max_rounds(rounds: u32) -> u32 {
    let extended = rounds.saturating_mul(DEFAULT_ROUNDS_FACTOR);
    extended.min(MAX_ROUNDS).max(rounds)
}

/// One combination of settings, as the run folder stores it.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct StoredCell {
    /// Every setting, resolved: `kernel`, `ranks`, `params.window`, `axis.routing` and so on.
    pub keys: Keys,
    /// The keys that the suite left to their defaults. They may follow other keys, as
    /// `thread_level` follows `threads`, and so do not keep two cells of a run from being compared.
    #[serde(rename = "implied", skip_serializing_if = "is_default")]
    pub defaulted_keys: BTreeSet<String>,
    /// The keys whose values the site supplied. Each has the value as the suite spells it, such as
    /// `"tcp:${IFACE}"`, or an empty text if the value was typed in the site file.
    #[serde(skip_serializing_if = "is_default")]
    pub from_site: BTreeMap<String, String>,
    /// The keys whose values run commands or give the launcher arguments, and so may change what the
    /// probes of the machine's state read.
    #[serde(skip_serializing_if = "is_default")]
    pub disturbing: BTreeSet<String>,
    pub sizes: Vec<u64>,
    pub statistic: Statistic,
    /// How many launches the cell is due.
    pub rounds: u32,
    /// How many launches the cell may get while a comparison is undecided.
    #[serde(skip_serializing_if = "is_default")]
    pub max_rounds: Option<u32>,
    /// Whether `max_rounds` is the default of a gated cell. Only points that may be far worse get those rounds.
    #[serde(skip_serializing_if = "is_default")]
    pub max_rounds_is_default: bool,
    /// The amount of work, which compared cells and runs share. Cells that did different work are never compared.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<u64>,
    /// What calibration found for this cell in this run. By it, the kernel knows how long `work` should take.
    #[serde(skip_serializing_if = "is_default")]
    pub calibration: Option<u64>,
    /// The CPU schedulers of the cell's launches, if they were not [those of the run](Header::sched_ext).
    #[serde(skip_serializing_if = "is_default")]
    pub sched_ext: Option<String>,
    /// A shell command line that launches the cell once.
    #[serde(skip_serializing_if = "is_default")]
    pub command: Option<String>,
    /// How many of the cell's launches may crash or time out without failing it.
    #[serde(skip_serializing_if = "is_default")]
    pub tolerate: u32,
    /// For a cell that a driver added: the index of the planned cell that it equals, apart from its
    /// keys and sizes.
    #[serde(rename = "like", skip_serializing_if = "is_default")]
    pub planned_cell: Option<usize>,
    /// For a cell that checks a tuning: the variables that bring its rules into force.
    #[serde(skip_serializing_if = "is_default")]
    pub tuned_by: Vec<(String, String)>,
    /// Why the cell is not available on this machine.
    #[serde(skip_serializing_if = "is_default")]
    pub skip: Option<String>,
    /// Which code the cell runs, if that is the user's own program or plugin.
    #[serde(skip_serializing_if = "is_default")]
    pub code: Option<CodeIdentity>,
}

/// Which code a cell runs. The two numbers mean something only within one run.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CodeIdentity {
    /// One hash of the program or plugin, its scripts and its own libraries.
    pub sha256: String,
    /// A number that cells share if their code comes from the same table, build command and path.
    pub origin: usize,
    /// A number that cells share if they are launched with the same settings, arguments and files.
    pub usage: usize,
}

/// How a launch's samples become its value.
#[derive(
    Debug, Clone, Copy, Default, PartialEq, Eq, Hash, Serialize, Deserialize, strum::Display,
)]
#[serde(rename_all = "lowercase")]
#[strum(serialize_all = "lowercase")]
pub enum Statistic {
    #[default]
    Median,
    Mean,
    Min,
    P99,
}

/// Picks the points whose every named key has one of the listed values. `size` is a key here.
pub type Selector = BTreeMap<String, Vec<Value>>;

/// A comparison that a suite asks for: each value of an axis against the baseline value.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct CompareSpec {
    /// The key that is compared. With [`Key::Run`], this is the gate between runs, which has no
    /// `baseline`.
    pub axis: String,
    pub baseline: Value,
    #[serde(default)]
    pub filter: Selector,
    /// The slowdown that is allowed, as a fraction. A margin makes the comparison a gate.
    #[serde(default)]
    pub margin: Option<f64>,
    #[serde(default)]
    pub require: Vec<Requirement>,
    /// The metrics to compare. If there are none, each kernel's first metric is compared.
    #[serde(default, skip_serializing_if = "is_default")]
    pub metrics: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub scaling: Option<Scaling>,
}

/// Whether the problem stays the same along a comparison's axis, or grows with it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Scaling {
    Strong,
    Weak,
}

/// A further condition without which a gate does not pass, from the suite's `require`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum Requirement {
    Decided,
    NoSkips,
    Confirmed,
}

impl CompareSpec {
    /// A comparison of all points that is not a gate.
    pub fn new(axis: String, baseline: Value) -> CompareSpec {
        CompareSpec {
            axis,
            baseline,
            filter: Selector::new(),
            margin: None,
            require: vec![],
            metrics: vec![],
            scaling: None,
        }
    }
}

impl StoredCell {
    /// Whether the suite or a budget, and not the default, allows the cell further rounds.
    pub fn has_stated_max_rounds(&self) -> bool {
        self.max_rounds.is_some() && !self.max_rounds_is_default
    }

    /// Whether a cell is given up after so many good and failed launches. It is if its first two
    /// launches failed. It also is if the failures are at least three, more than it tolerates, and
    /// more than a third of all its launches.
    pub fn fails_too_often(tolerate: u32, good: u32, failed: u32) -> bool {
        let never_worked = good == 0 && failed >= 2;
        never_worked || (failed > tolerate.max(2) && 2 * failed > good)
    }

    /// Whether a key is no axis, but only says how the cell was measured, as a default time-out does.
    pub fn is_incidental(&self, key: &str) -> bool {
        matches!(Key::of(key), Key::Measure(_)) && self.defaulted_keys.contains(key)
    }
}

impl Header {
    /// The description of the kernel that a cell runs.
    pub fn kernel_of(&self, cell: &StoredCell) -> Option<&KernelInfo> {
        match cell.keys.get(Key::Kernel)? {
            Value::Text(name) => self.kernels.get(name),
            _ => None,
        }
    }
}
