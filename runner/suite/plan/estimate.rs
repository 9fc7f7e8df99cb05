//! How long a run will take: a model of a launch, corrected by what earlier runs took.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::ops::Range;
use std::sync::LazyLock;

use super::{Plan, PlannedCell};
use crate::base::files::write_whole;
use crate::model::axes::{Transport, Wait};
use crate::model::protocol::Warmup;
use crate::model::{Affinity, Header, Key, Launch, MAX_ROUNDS, Timing};
use crate::site::kit::{self, Mpi};

/// The file in the cache that holds the learned factors.
const MEMO: &str = "launch-times.json";
/// The memo starts anew once it holds this many factors.
const MAX_FACTORS: usize = 20_000;
/// A factor outside this range is ignored.
const PLAUSIBLE_FACTORS: Range<f64> = 1e-3..1e7;

/// What it adds to a launch to start its ranks on other hosts.
const REMOTE_START_SECONDS: f64 = 0.5;
/// What each rank adds to the start of a launch.
const RANK_START_SECONDS: f64 = 0.005;
/// What a warm-up that waits for times to settle takes beyond its stated time.
const SETTLING_SECONDS: f64 = 2e-3;
/// One sample of a kernel that times itself. Such a kernel may take any time, but most are
/// calibrated to tens of milliseconds.
const SELF_TIMED_SECONDS: f64 = 0.02;
/// The rate at which the messages of all ranks together are taken to move.
const BYTES_PER_SECOND: f64 = 4e9;
/// To see stalls, the worker times this many operations, as far as they fit into
/// `MAX_STALL_SECONDS`.
const STALL_OPERATIONS: u32 = 50;
const MAX_STALL_SECONDS: f64 = 0.25;
/// The synchronisations of a launch besides the one for each size.
const EXTRA_SYNCHRONISATIONS: usize = 4;
/// How long a thread waits for its turn on a shared core, if the others spin and if they yield.
const SPINNING_TURN_SECONDS: f64 = 0.05;
const YIELDING_TURN_SECONDS: f64 = 0.007;

/// Which of a run's rounds an estimate counts.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum RoundsToCount {
    /// The rounds that each cell gets in any case.
    Due,
    /// All that `max_rounds` allows, as if every comparison stayed open.
    Allowed,
}

impl RoundsToCount {
    /// The rounds that are counted for a cell.
    pub fn of(self, cell: &PlannedCell) -> u32 {
        match cell.measure.max_rounds {
            Some(max_rounds) if self == RoundsToCount::Allowed => max_rounds,
            _ => cell.measure.rounds,
        }
    }
}

/// The expected size of a run.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Estimate {
    pub launches: u64,
    /// The duration of all launches together.
    pub seconds: f64,
}

/// By the hash of a kind of launch: the time that such launches took, divided by the model's time.
type Factors = BTreeMap<u64, f64>;

/// The factors in the memo. There are none if it is missing or damaged.
fn read_factors() -> Factors {
    let Some(file) = kit::memo(MEMO) else {
        return Factors::new();
    };
    let Ok(bytes) = std::fs::read(file) else {
        return Factors::new();
    };
    let mut factors: Factors = serde_json::from_slice(&bytes).unwrap_or_default();
    factors.retain(|_, factor| PLAUSIBLE_FACTORS.contains(factor));
    factors
}

impl Plan {
    /// The expected duration of one launch of a cell.
    pub fn launch_seconds(&self, cell: &PlannedCell) -> f64 {
        let factor = self.learned_factor(cell).unwrap_or(1.0);
        (factor * self.modelled_seconds(cell)).min(cell.measure.timeout)
    }

    /// The factor that earlier runs found for the very same launch, or else for a similar one.
    fn learned_factor(&self, cell: &PlannedCell) -> Option<f64> {
        static LEARNED: LazyLock<Factors> = LazyLock::new(read_factors);
        if LEARNED.is_empty() {
            return None;
        }
        let [same, similar] = self.launch_kinds(cell);
        LEARNED.get(&same).or(LEARNED.get(&similar)).copied()
    }

    /// Remembers what the good launches of a run took.
    pub fn learn_times(&self, launches: &[Launch]) {
        let mut seen: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
        for launch in launches {
            if launch.no_result.is_some() || launch.fault.is_some() {
                continue;
            }
            let Some(cell) = self.cells.get(launch.cell) else {
                continue;
            };
            let factor = launch.seconds / self.modelled_seconds(cell);
            for kind in self.launch_kinds(cell) {
                seen.entry(kind).or_default().push(factor);
            }
        }

        let mut factors = read_factors();
        if factors.len() >= MAX_FACTORS {
            factors.clear();
        }
        for (kind, all) in seen {
            let mean = all.iter().sum::<f64>() / all.len() as f64;
            factors.insert(kind, mean);
        }
        if let Some(file) = kit::memo(MEMO)
            && let Ok(text) = serde_json::to_vec(&factors)
        {
            // If the memo cannot be written, the next estimate is only rougher.
            let _ = write_whole(&file, &text);
        }
    }

    /// The two hashes under which a cell's launches are remembered: that of the very same launch,
    /// and that of the cell's kernel in similar surroundings.
    fn launch_kinds(&self, cell: &PlannedCell) -> [u64; 2] {
        let settings = &cell.settings;
        let mpi = self.resolver.mpi(&settings.mpi.0).ok();
        let version = mpi.map(|mpi| &mpi.shared_library.version);
        let is_crowded = self.crowding(cell) > 1;
        let has_load = settings.load.0 > 0;
        // Programs of one name may have nothing in common, so a program's command counts too.
        let command = match self.program(cell) {
            Some(_) => self.command(cell).ok(),
            None => None,
        };

        let mut hasher = DefaultHasher::new();
        version.hash(&mut hasher);
        settings.transport.to_string().hash(&mut hasher);
        cell.kernel.name.hash(&mut hasher);
        self.hosts.is_local().hash(&mut hasher);
        is_crowded.hash(&mut hasher);
        has_load.hash(&mut hasher);
        command.hash(&mut hasher);
        let similar = hasher.finish();

        cell.describe(&self.columns).hash(&mut hasher);
        cell.sizes.hash(&mut hasher);
        format!("{:?}", cell.measure.sampling).hash(&mut hasher);
        let same = hasher.finish();
        [same, similar]
    }

    /// How many measuring threads take turns on one core.
    fn crowding(&self, cell: &PlannedCell) -> u32 {
        let settings = &cell.settings;
        let ranks_by_host = self
            .hosts
            .distribute_ranks(settings.ranks.0, settings.ranks_per_host.0);
        let ranks_on_fullest_host = ranks_by_host
            .unwrap_or_default()
            .into_iter()
            .max()
            .unwrap_or(1);
        let threads = ranks_on_fullest_host.saturating_mul(settings.threads.0);
        match settings.affinity {
            Affinity::Packed => threads,
            _ => threads.div_ceil(self.hosts.cores().max(1)),
        }
    }

    /// Lets open comparisons have as many rounds as a budget in seconds could pay for.
    ///
    /// Returns a warning if the suite has nothing that further rounds could decide.
    pub fn spend(&self, budget: f64, header: &mut Header) -> Option<&'static str> {
        // A round is priced as one launch of the quickest cell. A comparison takes two cells, which
        // leaves room for an estimate that is twice too high.
        let pool = self.runs_side_by_side().then(|| self.host_pool());
        let mut quickest = f64::INFINITY;
        for cell in self.runnable() {
            let at_once = pool
                .as_ref()
                .map_or(1, |pool| self.rounds_that_fit(cell, pool));
            quickest = quickest.min(self.modelled_seconds(cell) / at_once as f64);
        }
        let affordable = ((budget / quickest) as u32).min(MAX_ROUNDS);
        for cell in &mut header.cells {
            if !cell.has_stated_max_rounds() {
                cell.max_rounds = (affordable > cell.rounds).then_some(affordable);
                cell.max_rounds_is_default = false;
            }
        }
        header.budget = Some(budget);

        let compares_within_run = self
            .compare
            .iter()
            .any(|spec| Key::of(&spec.axis) != Key::Run);
        if compares_within_run || !self.limits.is_empty() {
            return None;
        }
        Some(
            "the suite has no [compare] or [[limit]] to decide, so --budget can only cut its rounds short",
        )
    }

    /// The duration of one launch by the model alone, whose rough figures come from launches on a
    /// small machine.
    pub fn modelled_seconds(&self, cell: &PlannedCell) -> f64 {
        let settings = &cell.settings;
        let Ok(mpi) = self.resolver.mpi(&settings.mpi.0) else {
            return 0.0;
        };
        let searches_for_networks =
            !matches!(settings.transport, Transport::Shm | Transport::Tcp(_));
        let start = mpi
            .flavour
            .start_seconds(mpi.major_version, searches_for_networks);
        let remote = if self.hosts.is_local() {
            0.0
        } else {
            REMOTE_START_SECONDS
        };
        let ranks = RANK_START_SECONDS * f64::from(settings.ranks.0);
        let measuring: f64 = cell
            .sizes
            .iter()
            .map(|size| seconds_at_size(cell, *size))
            .sum();
        let waiting = self.waiting_seconds(cell, mpi);
        (start + remote + ranks + measuring + waiting).min(cell.measure.timeout)
    }

    /// The time that a launch loses because its threads share cores. Each step of a
    /// synchronisation among threads that spin on one core waits for a time slice.
    fn waiting_seconds(&self, cell: &PlannedCell, mpi: &Mpi) -> f64 {
        let settings = &cell.settings;
        let spins = match settings.wait {
            Wait::Default => {
                settings.affinity == Affinity::Packed
                    || mpi.flavour.spins_when_crowded(mpi.major_version)
            }
            wait => wait == Wait::Spin,
        };
        let turn_seconds = if spins {
            SPINNING_TURN_SECONDS
        } else {
            YIELDING_TURN_SECONDS
        };
        let others_on_core = f64::from(self.crowding(cell).max(1) - 1);
        let steps = f64::from(settings.ranks.0.max(2)).log2();
        let synchronisations = (cell.sizes.len() + EXTRA_SYNCHRONISATIONS) as f64;
        others_on_core * steps * synchronisations * turn_seconds
    }

    /// The number of launches of a run, and how long they will take.
    pub fn estimate(&self, counted: RoundsToCount) -> Estimate {
        let mut launches = 0;
        let mut seconds = 0.0;
        for cell in self.runnable() {
            let rounds = counted.of(cell);
            launches += u64::from(rounds);
            seconds += f64::from(rounds) * self.launch_seconds(cell);
        }
        Estimate { launches, seconds }
    }
}

/// The modelled time to warm up and sample one size of a cell.
fn seconds_at_size(cell: &PlannedCell, size: u64) -> f64 {
    let sampling = &cell.measure.sampling;
    let warmup = match sampling.warmup {
        Warmup::Seconds(seconds) => seconds,
        Warmup::Settling(seconds) => seconds + SETTLING_SECONDS,
        Warmup::Iterations(_) => 0.0,
    };
    let is_self_timed = cell.kernel.info.timing == Timing::SelfTimed;
    let fixed = if is_self_timed {
        SELF_TIMED_SECONDS
    } else {
        0.0
    };
    let transfer = size as f64 * f64::from(cell.settings.ranks.0) / BYTES_PER_SECOND;

    let stall_operations = f64::from(sampling.max_samples.min(STALL_OPERATIONS));
    let for_stalls = (transfer * stall_operations).min(MAX_STALL_SECONDS);
    let for_min_samples = (fixed + transfer) * f64::from(sampling.min_samples);
    warmup + for_stalls.max(for_min_samples).max(sampling.time_per_size)
}
