//! What the runner asks a worker to do, and how that travels on the worker's command line.

use std::collections::BTreeMap;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::base::machine::Scheduler;
use crate::model::{
    Affinity, Collective, LegalCall, MemoryEnds, ReadBack, ThreadLevel, Value, is_default,
};

/// The most characters in one argument of the worker. Linux refuses an argument above 128 KiB.
const MAX_ARGUMENT_CHARS: usize = 16 * 1024;

/// The fewest evenly spaced sizes that are folded into one [`Stretch::Even`].
const MIN_FOLDED_SIZES: usize = 6;

/// The task of one launch of the worker. Each variant names the records that answer it.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Request {
    /// Asks about the MPI library, without a launcher. Answer: `Library`.
    Library,
    /// Asks about a plugin, without a launcher. Answer: `Plugin` or `Failed`.
    Describe(PathBuf),
    /// Asks about the hosts, with one process on each and no `MPI_Init`. Answer from each: `Host`.
    Probe,
    /// Makes the folder for a program's next launch, with one process on each host and no `MPI_Init`.
    /// A host that sees the folder `shared` makes none. Answer: nothing, or `Failed`.
    MakeFolder { shared: PathBuf, own: OwnFolder },
    /// Only starts and ends MPI. Answer: `Started` and `Done`.
    Start(RankSetup),
    /// Measures a kernel. Answer: `Started`, `Measured` for each size, `Observed` and `Done`; or
    /// `Skipped` or `Failed`.
    Measure(Job),
    /// Lets a kernel choose its amount of work. Answer: `Started`, `Calibrated` and `Done`; or
    /// `Skipped` or `Failed`.
    Calibrate(Job),
    /// Tests the job's kernel against the plugin contract. Answer: `Started`, a `Rule` for each rule, `Done`.
    Check(Job),
    /// Counts the messages of single calls of a collective. Answer: `Started`, `Traced` and `Done`.
    Trace(TraceJob),
    /// Makes legal calls of collectives and verifies their data. Answer: `Started`, `CallBegun` for each call,
    /// and `Done`; or `CallFailed` at the first that goes wrong.
    Legal(LegalJob),
    /// Applies the rank's placement and scheduling policy, then executes an existing program.
    /// Answer: `Skipped` or `Failed`; or, from inside the program, `Started`, `Elapsed`, `Observed`
    /// and `Overhead`.
    Exec(Program),
}

/// One launch of one cell.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Job {
    pub plugin: PathBuf,
    pub kernel: String,
    /// The parameters that the suite set; the others keep their defaults.
    #[serde(skip_serializing_if = "is_default")]
    pub params: BTreeMap<String, Value>,
    /// The outcome of calibration.
    #[serde(skip_serializing_if = "is_default")]
    pub work: Option<u64>,
    /// What calibration found for this cell in this run, if that is not `work`.
    #[serde(skip_serializing_if = "is_default")]
    pub own_calibration: Option<u64>,
    #[serde(flatten)]
    pub setting: RankSetup,
    pub sizes: Sizes,
    #[serde(skip_serializing_if = "is_default")]
    pub sampling: Sampling,
    #[serde(skip_serializing_if = "is_default")]
    pub observe: Observe,
}

/// A launch that counts the messages of single calls of a collective.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct TraceJob {
    pub setting: RankSetup,
    pub collective: Collective,
    /// The size of an element in bytes: 1, 4 or 8.
    pub element: usize,
    pub root: u32,
    /// Each size, with the number of elements in one rank's block.
    pub counts: Vec<(u64, u64)>,
    /// A control variable, and the value that makes a call fail where the library would fall back.
    pub refusal_switch: Option<(String, i32)>,
}

/// A launch that makes legal calls of collectives, and verifies their data.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
pub struct LegalJob {
    pub setting: RankSetup,
    pub calls: Vec<LegalCall>,
    /// Whether to wait before each call, so that its record leaves the host even if the call crashes.
    pub pauses: bool,
}

/// The file names of the kit's libraries that are loaded into an existing program.
pub const ATTACH: &str = "libattach.so";
pub const OBSERVER: &str = "libobserver.so";
pub const PROFILE: &str = "libprofile.so";

/// The variable that has the number of ranks on each host, under a launcher that does not tell them.
pub const LOCAL_RANKS: &str = "MPITRIAL_LOCAL_RANKS";

/// An existing program in the role of a kernel.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Program {
    pub command: Vec<String>,
    #[serde(flatten)]
    pub setting: RankSetup,
    #[serde(skip_serializing_if = "is_default")]
    pub observe: Observe,
    #[serde(skip_serializing_if = "is_default")]
    pub no_preload: bool,
    /// Whether to set `OMP_NUM_THREADS`: the matrix states `threads`, and the suite does not set that
    /// variable itself.
    #[serde(skip_serializing_if = "is_default")]
    pub set_omp_num_threads: bool,
    /// The paths of the kit's libraries that do not lie beside the worker, by file name.
    #[serde(skip_serializing_if = "is_default")]
    pub copies: BTreeMap<String, PathBuf>,
    /// The folder to run in, on the hosts that have it.
    #[serde(skip_serializing_if = "is_default")]
    pub folder: Option<PathBuf>,
    /// The folder to run in on the other hosts.
    #[serde(skip_serializing_if = "is_default")]
    pub own_folder: Option<OwnFolder>,
}

/// The folder `mpitrial-work-RUN/LAUNCH` that a host has of its own for a program.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct OwnFolder {
    /// The temporary folders that it may lie in, the best first.
    pub roots: Vec<PathBuf>,
    /// A name that all launches of a run have in common.
    pub run: String,
    /// A name that no other launch has, for a folder that [`Request::MakeFolder`] makes. Without it,
    /// the launches share a folder that is empty at first.
    pub launch: Option<String>,
    /// The file on the host that each template or input is copied from, by its path in the folder.
    #[serde(skip_serializing_if = "is_default")]
    pub files: BTreeMap<PathBuf, PathBuf>,
}

/// The part of a cell that a rank applies to itself.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RankSetup {
    /// The world size to expect. Under another MPI's launcher, each rank sees a world of 1.
    pub ranks: u32,
    pub threads: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub thread_level: ThreadLevel,
    #[serde(skip_serializing_if = "is_default")]
    pub affinity: Affinity,
    #[serde(skip_serializing_if = "is_default")]
    pub scheduler: Scheduler,
    /// How many competing processes run on each host.
    #[serde(skip_serializing_if = "is_default")]
    pub load: u32,
    #[serde(skip_serializing_if = "is_default")]
    pub memory: Option<MemoryEnds>,
    /// Seconds until the runner gives the launch up. A rank ends itself soon after.
    pub timeout: f64,
    /// The settings whose values the rank is to report.
    #[serde(skip_serializing_if = "is_default")]
    pub read_back: ReadBack,
}

/// How long each size is measured. Times are in seconds.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Sampling {
    pub warmup: Warmup,
    pub time_per_size: f64,
    pub min_samples: u32,
    pub max_samples: u32,
    pub max_relative_error: f64,
}

/// How long a size is run before its first sample.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Warmup {
    Seconds(f64),
    Iterations(u64),
    /// At least so many seconds, and longer for an operation so slow that they hold only a few
    /// iterations.
    Settling(f64),
}

impl Default for Sampling {
    fn default() -> Self {
        Sampling {
            warmup: Warmup::Settling(0.3e-3),
            time_per_size: 1.5e-3,
            min_samples: 6,
            max_samples: 1000,
            max_relative_error: 0.02,
        }
    }
}

/// What is gathered beside the measurement.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Observe {
    /// Whether to observe what shows that the cell's settings held.
    pub evidence: bool,
    /// Whether to record which CPU each thread is on, over time.
    pub timeline: bool,
    /// Whether to gather the operating system's kernel messages and scheduler settings.
    pub system: bool,
    /// Whether to profile a program's MPI calls.
    #[serde(skip_serializing_if = "is_default")]
    pub profile: bool,
    /// Whether to leave out the probes of the machine's state beside each size.
    #[serde(skip_serializing_if = "is_default")]
    pub no_state: bool,
}

impl Observe {
    /// Whether a launch is to give an observation.
    pub fn is_reported(self) -> bool {
        self.evidence || self.system || self.profile
    }
}

impl Default for Observe {
    fn default() -> Self {
        Observe {
            evidence: true,
            timeline: false,
            system: false,
            profile: false,
            no_state: false,
        }
    }
}

/// Ascending sizes. Evenly spaced stretches are folded, to keep a command line short.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Sizes(Vec<Stretch>);

/// One size, or evenly spaced sizes with both ends included.
#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(untagged)]
enum Stretch {
    One(u64),
    Even { from: u64, to: u64, step: u64 },
}

impl Sizes {
    /// Folds a list of sizes, which must be in ascending order.
    pub fn new(ascending: &[u64]) -> Self {
        let mut stretches = Vec::new();
        let mut rest = ascending;
        while let Some(&from) = rest.first() {
            let step = rest.get(1).map_or(0, |next| next - from);
            let equal_steps = rest
                .windows(2)
                .take_while(|pair| pair[1] - pair[0] == step)
                .count();
            let length = equal_steps + 1;
            if length >= MIN_FOLDED_SIZES && step > 0 {
                let to = rest[length - 1];
                stretches.push(Stretch::Even { from, to, step });
                rest = &rest[length..];
            } else {
                stretches.push(Stretch::One(from));
                rest = &rest[1..];
            }
        }
        Sizes(stretches)
    }

    /// All sizes, in ascending order.
    pub fn iter(&self) -> impl Iterator<Item = u64> + '_ {
        self.0.iter().flat_map(|stretch| match *stretch {
            Stretch::One(size) => (size..=size).step_by(1),
            Stretch::Even { from, to, step } => (from..=to).step_by(step.max(1) as usize),
        })
    }
}

impl Request {
    /// The worker's arguments: JSON, cut into pieces that any launcher passes on.
    pub fn to_args(&self) -> Vec<String> {
        // Only a path that is not UTF-8 cannot be written, and the worker then says that it got nothing.
        let json = serde_json::to_string(self).unwrap_or_default();
        if json.len() <= MAX_ARGUMENT_CHARS {
            return vec![json];
        }
        let chars: Vec<char> = json.chars().collect();
        chars
            .chunks(MAX_ARGUMENT_CHARS)
            .map(String::from_iter)
            .collect()
    }

    /// Undoes [`Request::to_args`].
    pub fn from_args(args: impl Iterator<Item = String>) -> serde_json::Result<Self> {
        serde_json::from_str(&args.collect::<String>())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_with_very_many_sizes_survives_the_command_line() {
        let sizes: Vec<u64> = (0..50).chain((10..20_000).map(|n| n * n)).collect();
        let request = Request::Measure(Job {
            sizes: Sizes::new(&sizes),
            ..Job::default()
        });
        let args = request.to_args();
        assert!(args.len() > 1 && args[0].contains(r#"{"from":0,"to":49,"step":1}"#));
        let Request::Measure(job) = Request::from_args(args.into_iter()).unwrap() else {
            panic!()
        };
        assert_eq!(job.sizes.iter().collect::<Vec<_>>(), sizes);
    }
}
