//! Finds out which algorithm a cell's collective really runs, since a library may fall back to
//! another without a word. The messages are traced once, in a launch of their own that is not timed.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex, OnceLock};

use itertools::Itertools;

use super::attempt::{Attempt, try_attempt};
use crate::base::process::{Guard, interrupted};
use crate::model::axes::{Evidence, Transport, confirmed, unchecked};
use crate::model::protocol::{Request, TraceJob};
use crate::model::{Collective, Key, Launch, Measurement, NoResult, Standing, Trace, Unavailable};
use crate::suite::MatrixKey;
use crate::suite::plan::{Chosen, LaunchSpec, Plan, PlannedCell};

/// Beside a cell's own sizes, a block is traced that is so large that no algorithm falls back.
/// It is filed under this size.
const REFERENCE_SIZE: u64 = u64::MAX;
/// The real size of that block, before it is rounded up to a multiple of the ranks.
const REFERENCE_BYTES: u64 = 32 * 1024;
/// Larger arrays are not traced.
const MAX_TRACED_BYTES: u64 = 64 << 20;

/// Traces cells, and remembers the traces so that each is launched only once.
pub struct Tracer<'a> {
    plan: &'a Plan,
    guard: &'a Guard,
    /// By command line and stage, since a tuning changes its files between stages.
    traces: Mutex<HashMap<(String, String), Arc<TraceSlot>>>,
}

/// Holds one trace. A launch that needs it while another is making it waits.
type TraceSlot = OnceLock<Result<Trace, Untraced>>;

/// Why a cell's messages were not counted. It neither skips nor fails the cell, but leaves its
/// algorithm unchecked.
#[derive(Debug, Clone, thiserror::Error)]
enum Untraced {
    /// The cell cannot be launched on TCP.
    #[error(transparent)]
    Unavailable(#[from] Unavailable),
    #[error("it needs shared memory, and messages are counted on TCP")]
    NeedsSharedMemory,
    #[error("the run was interrupted")]
    Interrupted,
    /// The launch that was to count the messages has failed, for this reason.
    #[error("{0}")]
    Failed(String),
    #[error("the ranks gave no answer")]
    NoAnswer,
}

/// What is known of a cell's algorithm before the cell is measured.
#[derive(Default)]
pub struct AlgorithmCheck {
    trace: Option<Trace>,
    /// The sizes at which the forced algorithm is not used, each with the reason.
    fallbacks: BTreeMap<u64, String>,
    /// The evidence for the key `algorithm`.
    evidence: Option<Evidence>,
}

/// The algorithm that a cell forces, by the key `algorithm` or by the library's own variable.
fn forced_algorithm(spec: &LaunchSpec, collective: Collective) -> Option<String> {
    if let Some(Chosen::Forced(algorithm)) = &spec.cell.algorithm {
        return Some(algorithm.name.clone());
    }
    let variable = spec.mpi.flavour.about().tuning.variable(collective);
    let all_asked = spec.cell.asked(spec.mpi);
    let last_asked = all_asked
        .into_iter()
        .rfind(|asked| asked.variable == variable)?;
    let typed = last_asked.value?;
    for algorithm in spec.mpi.algorithms(collective).ok()? {
        if algorithm.name == typed || algorithm.number.to_string() == typed {
            return Some(algorithm.name);
        }
    }
    None
}

impl<'a> Tracer<'a> {
    pub fn new(plan: &'a Plan, guard: &'a Guard) -> Tracer<'a> {
        Tracer {
            plan,
            guard,
            traces: Mutex::default(),
        }
    }

    /// Traces the cell's collective, if the cell names an algorithm and evidence is wanted.
    pub fn examine(&self, spec: &LaunchSpec, stage: &str) -> AlgorithmCheck {
        let cell = spec.cell;
        let Some(collective) = cell.collective() else {
            return AlgorithmCheck::default();
        };
        if !cell.measure.observe.evidence {
            return AlgorithmCheck::default();
        }
        if let Some(name) = forced_algorithm(spec, collective) {
            return self.examine_forced(spec, collective, &name);
        }
        if cell.algorithm.is_none() {
            return AlgorithmCheck::default();
        }
        let stage = if cell.tuned_by.is_empty() { "" } else { stage };
        AlgorithmCheck {
            trace: self.trace(cell, collective, None, stage).ok(),
            ..AlgorithmCheck::default()
        }
    }

    /// Finds the sizes at which a forced algorithm falls back, and the evidence that it runs at the others.
    fn examine_forced(
        &self,
        spec: &LaunchSpec,
        collective: Collective,
        name: &str,
    ) -> AlgorithmCheck {
        let cell = spec.cell;
        let trace = self.trace(cell, collective, Some(name), "");
        let mut fallbacks = BTreeMap::new();
        for &size in cell.sizes.iter() {
            if let Some(sign) = sign_of_fallback(spec, collective, name, trace.as_ref().ok(), size)
            {
                let reason = format!("{name} falls back to another algorithm: {sign}");
                fallbacks.insert(size, reason);
            }
        }
        let always_falls_back = fallbacks.len() == cell.sizes.len().max(1);
        let evidence = if cell.algorithm.is_none() || always_falls_back {
            None
        } else {
            Some(match &trace {
                Ok(trace) if trace.patterns.is_empty() => {
                    let detail = "it is set, but its messages could not be counted";
                    unchecked(detail)
                }
                Ok(trace) => self.compare_with_siblings(spec, collective, trace),
                Err(reason) => {
                    let detail = format!("it is set, but was not traced: {reason}");
                    unchecked(detail)
                }
            })
        };
        AlgorithmCheck {
            trace: trace.ok(),
            fallbacks,
            evidence,
        }
    }

    /// Compares a cell's trace with those of the planned cells that differ only in their algorithm.
    fn compare_with_siblings(
        &self,
        spec: &LaunchSpec,
        collective: Collective,
        ours: &Trace,
    ) -> Evidence {
        let plan = self.plan;
        let own_name = spec.cell.algorithm.as_ref().map(Chosen::name);
        let own_keys = keys_without_algorithm(plan, spec.cell);
        let tuning = spec.mpi.flavour.about().tuning;
        let shows_fallbacks = tuning.has_fixed_pairs() || tuning.refusal_switch().is_some();
        let mut lookalikes = Vec::new();
        let mut differs_from_any = false;
        for sibling in plan.runnable() {
            let Some(chosen) = &sibling.algorithm else {
                continue;
            };
            if sibling.kernel.name != spec.cell.kernel.name
                || Some(chosen.name()) == own_name
                || keys_without_algorithm(plan, sibling) != own_keys
            {
                continue;
            }
            let is_forced = matches!(chosen, Chosen::Forced(_));
            let forced = if is_forced { Some(chosen.name()) } else { None };
            let sibling = PlannedCell {
                placed_on: spec.cell.placed_on.clone(),
                ..sibling.clone()
            };
            let Ok(theirs) = self.trace(&sibling, collective, forced, "") else {
                continue;
            };
            match send_same_messages(ours, &theirs) {
                Some(false) => differs_from_any = true,
                // The library's own choice may well be the forced algorithm. A match with it casts
                // doubt only if the library could have fallen back to it unseen.
                Some(true) if is_forced || !shows_fallbacks => lookalikes.push(chosen.name()),
                Some(true) | None => {}
            }
        }
        if !lookalikes.is_empty() {
            let names = lookalikes.iter().join(", ");
            let detail = format!("it is set, but sends the same messages as {names}");
            unchecked(detail)
        } else if differs_from_any {
            let detail = "it is set, and no other algorithm here sends the same messages";
            confirmed(detail)
        } else {
            let detail = "it is set, but its messages are no other than the default's";
            unchecked(detail)
        }
    }

    /// Counts the messages of a cell's collective, which is done on TCP and without disturbances.
    fn trace(
        &self,
        cell: &PlannedCell,
        collective: Collective,
        forced: Option<&str>,
        stage: &str,
    ) -> Result<Trace, Untraced> {
        let mut cell = cell.clone();
        cell.settings.remove_disturbances();
        let uses_tcp = matches!(
            cell.settings.transport,
            Transport::Tcp(_) | Transport::Ipoib(_)
        );
        if !uses_tcp {
            cell.settings.transport = Transport::Tcp(None);
        }
        let spec = LaunchSpec::new(self.plan, &cell)?;
        let tuning = spec.mpi.flavour.about().tuning;
        let shares_hosts = spec.ranks.ranks_by_host.iter().any(|&ranks| ranks > 1);
        if !uses_tcp && shares_hosts && forced.is_some_and(|name| tuning.needs_shared_memory(name))
        {
            return Err(Untraced::NeedsSharedMemory);
        }
        let refusal_switch = match (forced, tuning.refusal_switch()) {
            (Some(_), Some((name, value))) => Some((name.to_owned(), value)),
            _ => None,
        };
        let request = Request::Trace(TraceJob {
            setting: cell.settings.rank_setup(cell.measure.timeout),
            collective,
            element: cell.element() as usize,
            root: cell.root(),
            counts: counts_to_trace(&cell, collective),
            refusal_switch,
        });
        // The trace is the same on any hosts of one kind, so it is filed under the first ones.
        let unplaced = PlannedCell {
            placed_on: None,
            ..cell.clone()
        };
        let command = LaunchSpec::new(self.plan, &unplaced)?.invocation(&request);
        let slot = self.slot((command.shell(), stage.to_owned()));
        slot.get_or_init(|| self.launch(&spec, &request)).clone()
    }

    fn slot(&self, key: (String, String)) -> Arc<TraceSlot> {
        let mut traces = self.traces.lock().expect("nothing panics with the lock");
        traces.entry(key).or_default().clone()
    }

    fn launch(&self, spec: &LaunchSpec, request: &Request) -> Result<Trace, Untraced> {
        if interrupted().is_some() {
            return Err(Untraced::Interrupted);
        }
        let launch = match try_attempt(self.plan, spec, request, self.guard) {
            Ok(attempt) => attempt.launch,
            Err(failure) => return Err(Untraced::Failed(failure.to_string())),
        };
        match (launch.trace, launch.no_result) {
            (Some(trace), _) => Ok(trace),
            (None, Some(NoResult::Failed(reason))) => Err(Untraced::Failed(reason)),
            (None, Some(NoResult::Skipped(reason))) => Err(Unavailable(reason).into()),
            (None, None) => Err(Untraced::NoAnswer),
        }
    }
}

fn keys_without_algorithm(plan: &Plan, cell: &PlannedCell) -> String {
    cell.describe(
        plan.columns
            .iter()
            .filter(|key| **key != MatrixKey::Algorithm),
    )
}

/// Whether two traces are alike at every size that both have. `None` if they share no size.
fn send_same_messages(ours: &Trace, theirs: &Trace) -> Option<bool> {
    let mut are_alike = None;
    for (size, our_pattern) in &ours.patterns {
        if let Some(their_pattern) = theirs.patterns.get(size) {
            if !our_pattern.is_like(their_pattern) {
                return Some(false);
            }
            are_alike = Some(true);
        }
    }
    are_alike
}

/// Each size that is to be traced, with its number of elements. The reference block comes last.
fn counts_to_trace(cell: &PlannedCell, collective: Collective) -> Vec<(u64, u64)> {
    let element_bytes = cell.element();
    let ranks = u64::from(cell.settings.ranks.0);
    let blocks = if collective.has_blocks() { ranks } else { 1 };
    let mut counts: Vec<_> = cell
        .sizes
        .iter()
        .map(|&size| (size, cell.count(size)))
        .collect();
    let reference_count = (REFERENCE_BYTES / element_bytes).next_multiple_of(ranks);
    counts.push((REFERENCE_SIZE, reference_count));
    counts.retain(|(_, count)| count.saturating_mul(element_bytes * blocks) <= MAX_TRACED_BYTES);
    counts
}

/// What shows that the library does not use the algorithm `name` at this size, if anything does.
fn sign_of_fallback(
    spec: &LaunchSpec,
    collective: Collective,
    name: &str,
    trace: Option<&Trace>,
    size: u64,
) -> Option<String> {
    let cell = spec.cell;
    let tuning = spec.mpi.flavour.about().tuning;
    if let Some(need) =
        tuning.unmet_requirement(collective, name, cell.settings.ranks.0, cell.count(size))
    {
        return Some(format!("it needs {need}"));
    }
    let trace = trace?;
    if trace.refused.contains(&size) {
        return Some("the library turns it down for these arguments".to_owned());
    }
    if tuning.has_fixed_pairs() {
        let pattern = trace.patterns.get(&size)?;
        let reference = trace.patterns.get(&REFERENCE_SIZE)?;
        if pattern.pairs != reference.pairs {
            return Some("other pairs of ranks exchange messages than at large sizes".to_owned());
        }
    }
    None
}

impl AlgorithmCheck {
    /// The skip that replaces a launch, if the algorithm falls back at every size of the cell.
    pub fn skip(&self, cell: &PlannedCell) -> Option<Attempt> {
        if self.fallbacks.len() != cell.sizes.len() {
            return None;
        }
        let (_, reason) = self.fallbacks.last_key_value()?;
        Some(Attempt::unlaunched(NoResult::Skipped(reason.clone())))
    }

    /// Adds the trace and the evidence to a launch. Sizes at which the algorithm falls back become
    /// skips, so that no time of another algorithm is kept under this one's name.
    pub fn mark(self, launch: &mut Launch) {
        for measurement in &mut launch.sizes {
            if let Some(reason) = self.fallbacks.get(&measurement.size) {
                *measurement = Measurement {
                    size: measurement.size,
                    no_result: Some(NoResult::Skipped(reason.clone())),
                    ..Measurement::default()
                };
            }
        }
        let check = launch
            .evidence
            .iter_mut()
            .find(|check| Key::of(&check.label) == Key::Algorithm);
        if let Some(check) = check
            && let Some(Evidence { standing, detail }) = self.evidence
            && check.standing == Standing::Confirmed
        {
            check.standing = standing;
            check.detail = detail;
        }
        launch.trace = self.trace;
        if let Some(trace) = &mut launch.trace {
            trace.patterns.remove(&REFERENCE_SIZE);
            trace.refused.remove(&REFERENCE_SIZE);
        }
    }
}

/// The library's own warnings in a log: Open MPI's boxes of help, and lines that warn.
pub fn library_warnings(log: &str) -> Vec<String> {
    const MAX_WARNINGS: usize = 5;
    const MAX_CHARS: usize = 400;
    let mut found = Vec::new();
    let mut words_in_box: Option<Vec<&str>> = None;
    for line in log.lines().map(str::trim) {
        let is_box_border = line.len() > 20 && line.bytes().all(|byte| byte == b'-');
        if is_box_border {
            match words_in_box.take() {
                Some(words) => found.push(words.join(" ")),
                None => words_in_box = Some(Vec::new()),
            }
        } else if let Some(words) = &mut words_in_box {
            words.extend(line.split_whitespace());
        } else if line.to_ascii_lowercase().contains("warn") || line.contains("is not usable") {
            found.push(without_prefix(line).split_whitespace().join(" "));
        }
    }
    let mut warnings = Vec::new();
    for text in found.into_iter().unique().take(MAX_WARNINGS) {
        let shortened: String = text.chars().take(MAX_CHARS).collect();
        warnings.push(format!("the library says: {shortened}"));
    }
    warnings
}

/// A line without the time and the process in brackets, which differ from launch to launch.
fn without_prefix(line: &str) -> &str {
    if line.starts_with('[') {
        line.rsplit("] ").next().unwrap_or(line)
    } else {
        line
    }
}
