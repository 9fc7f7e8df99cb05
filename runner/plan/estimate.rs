//! How long a run will take: a model of a launch, put right by what earlier runs took.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::sync::LazyLock;

use super::{Cell, Plan};
use crate::files::write_whole;
use crate::model::{Affinity, Header, Launch, MOST_ROUNDS, Timing};
use crate::protocol::Warmup;
use crate::settings::{Transport, Wait};

const MEMO: &str = "launch-times.json";
/// The memo starts anew when it holds more.
const MOST_LEARNED: usize = 20_000;

/// By the hash of a kind of launch: the time that it took, over the model's.
type Factors = BTreeMap<u64, f64>;

fn read_factors() -> Factors {
    let read = |file| serde_json::from_slice(&std::fs::read(file).ok()?).ok();
    let mut factors: Factors = crate::kit::memo(MEMO).and_then(read).unwrap_or_default();
    factors.retain(|_, factor| (1e-3..1e7).contains(factor));
    factors
}

impl Plan {
    pub fn launch_seconds(&self, cell: &Cell) -> f64 {
        static LEARNED: LazyLock<Factors> = LazyLock::new(read_factors);
        let kinds = (!LEARNED.is_empty()).then(|| self.kinds_of(cell));
        let factor = kinds
            .into_iter()
            .flatten()
            .find_map(|kind| LEARNED.get(&kind));
        (factor.unwrap_or(&1.0) * self.modelled_seconds(cell)).min(cell.measure.timeout)
    }

    /// Remembers what the good launches of a run took.
    pub fn learn_times(&self, launches: &[Launch]) {
        let mut seen = BTreeMap::<u64, Vec<f64>>::new();
        for launch in launches
            .iter()
            .filter(|launch| launch.no_result.is_none() && launch.fault.is_none())
        {
            let Some(cell) = self.cells.get(launch.cell) else {
                continue;
            };
            let factor = launch.seconds / self.modelled_seconds(cell);
            self.kinds_of(cell)
                .into_iter()
                .for_each(|kind| seen.entry(kind).or_default().push(factor));
        }
        let mut factors = Some(read_factors())
            .filter(|known| known.len() < MOST_LEARNED)
            .unwrap_or_default();
        factors.extend(
            seen.into_iter()
                .map(|(kind, all)| (kind, all.iter().sum::<f64>() / all.len() as f64)),
        );
        if let (Some(file), Ok(text)) = (crate::kit::memo(MEMO), serde_json::to_vec(&factors)) {
            // Without it, the next estimate is only rougher.
            let _ = write_whole(&file, &text);
        }
    }

    /// That of the very same launch, and that of its kernel in similar surroundings.
    fn kinds_of(&self, cell: &Cell) -> [u64; 2] {
        let (settings, mut hasher) = (&cell.settings, DefaultHasher::new());
        let version = self
            .resolver
            .mpi(&settings.mpi.0)
            .map(|mpi| &mpi.found.version)
            .ok();
        (version, settings.transport.to_string(), &cell.kernel.name).hash(&mut hasher);
        (
            self.hosts.is_local(),
            self.crowding(cell) > 1,
            settings.load.0 > 0,
        )
            .hash(&mut hasher);
        // Programs of one name may have nothing in common.
        self.program(cell)
            .and_then(|_| self.command(cell).ok())
            .hash(&mut hasher);
        let similar = hasher.finish();
        (
            cell.describe(&self.columns),
            &cell.sizes,
            format!("{:?}", cell.measure.sampling),
        )
            .hash(&mut hasher);
        [hasher.finish(), similar]
    }

    /// How many measuring threads take turns on one core.
    fn crowding(&self, Cell { settings, .. }: &Cell) -> u32 {
        let layout = self
            .hosts
            .layout(settings.ranks.0, settings.ranks_per_host.0)
            .unwrap_or_default();
        let threads = layout
            .into_iter()
            .max()
            .unwrap_or(1)
            .saturating_mul(settings.threads.0);
        match settings.affinity {
            Affinity::Packed => threads,
            _ => threads.div_ceil(self.hosts.cores().max(1)),
        }
    }

    /// Lets open comparisons have as many rounds as a budget in seconds could pay for. Returns a warning.
    pub fn spend(&self, budget: f64, header: &mut Header) -> Option<&'static str> {
        // A comparison takes two cells, which leaves room for an estimate that is twice too high.
        let quickest = self
            .runnable()
            .map(|cell| self.modelled_seconds(cell))
            .fold(f64::INFINITY, f64::min);
        let affordable = ((budget / quickest) as u32).min(MOST_ROUNDS);
        for cell in &mut header.cells {
            if !cell.has_stated_max_rounds() {
                cell.max_rounds = (affordable > cell.rounds).then_some(affordable);
                cell.max_rounds_is_default = false;
            }
        }
        header.budget = Some(budget);
        let is_idle = self.limits.is_empty()
            && self
                .compare
                .iter()
                .all(|spec| spec.axis == crate::model::RUN_KEY);
        is_idle.then_some(
            "the suite has no [compare] or [[limit]] to decide, so --budget can only cut its rounds short",
        )
    }

    /// A rough figure from launches on a small machine.
    pub fn modelled_seconds(&self, cell: &Cell) -> f64 {
        let Ok(mpi) = self.resolver.mpi(&cell.settings.mpi.0) else {
            return 0.0;
        };
        let searches = !matches!(cell.settings.transport, Transport::Shm | Transport::Tcp(_));
        let start = mpi.flavour.start_seconds(mpi.major_version, searches);
        let remote = if self.hosts.is_local() { 0.0 } else { 0.5 };
        let sampling = &cell.measure.sampling;
        let warmup = match sampling.warmup {
            Warmup::Seconds(seconds) => seconds,
            Warmup::Settling(seconds) => seconds + 2e-3,
            Warmup::Iterations(_) => 0.0,
        };
        let least = |size: &u64| {
            // A kernel that times itself may take any time; most are calibrated to tens of milliseconds.
            let fixed = if cell.kernel.info.timing == Timing::SelfTimed {
                0.02
            } else {
                0.0
            };
            let moving = *size as f64 * f64::from(cell.settings.ranks.0) / 4e9;
            // The worker times 50 operations, as far as they fit into a quarter of a second.
            let for_stalls = (moving * f64::from(sampling.max_samples.min(50))).min(0.25);
            for_stalls.max((fixed + moving) * f64::from(sampling.min_samples))
        };
        let measuring: f64 = cell
            .sizes
            .iter()
            .map(|size| warmup + least(size).max(sampling.time_per_size))
            .sum();
        // Each step of a synchronisation among threads that spin on one core waits for a time slice.
        let spins = match cell.settings.wait {
            Wait::Default => {
                cell.settings.affinity == Affinity::Packed
                    || mpi.flavour.spins_when_crowded(mpi.major_version)
            }
            wait => wait == Wait::Spin,
        };
        let turns = f64::from(self.crowding(cell).max(1) - 1)
            * f64::from(cell.settings.ranks.0.max(2)).log2();
        let waiting = turns * (cell.sizes.len() + 4) as f64 * if spins { 0.05 } else { 0.007 };
        (start + remote + 0.005 * f64::from(cell.settings.ranks.0) + measuring + waiting)
            .min(cell.measure.timeout)
    }

    /// Launches and seconds: for the rounds that are due, or with `most` for all that `max_rounds` allows.
    pub fn estimate(&self, most: bool) -> (u64, f64) {
        self.runnable().fold((0, 0.0), |(launches, seconds), cell| {
            let rounds = cell
                .measure
                .max_rounds
                .filter(|_| most)
                .unwrap_or(cell.measure.rounds);
            (
                launches + u64::from(rounds),
                seconds + f64::from(rounds) * self.launch_seconds(cell),
            )
        })
    }
}
