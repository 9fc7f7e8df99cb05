//! Which algorithm a cell really runs. It is traced once, in a launch of its own that is not timed.

use std::collections::{BTreeMap, HashMap};

use itertools::Itertools;

use super::attempt::{Attempt, try_attempt};
use crate::model::{ALGORITHM_KEY, Collective, Launch, Measurement, NoResult, Standing, Trace};
use crate::plan::{Cell, Chosen, LaunchSpec, Plan};
use crate::process::{Guard, interrupted};
use crate::protocol::{Request, TraceJob};
use crate::settings::{Evidence, Transport};
use crate::suite::Key;

/// What is traced beside a cell's own sizes: a block so large that no algorithm falls back.
const REFERENCE: u64 = u64::MAX;
const REFERENCE_BYTES: u64 = 32 * 1024;
/// Larger arrays are not traced.
const MOST_BYTES: u64 = 64 << 20;

/// By command line and stage: a tuning changes its files between stages.
pub struct Tracer<'a> {
    plan: &'a Plan,
    guard: &'a Guard,
    traces: HashMap<(String, String), Result<Trace, String>>,
}

/// What is known of a cell's algorithm before it is measured.
#[derive(Default)]
pub struct Finding {
    trace: Option<Trace>,
    /// Why it is not used, by size.
    fallbacks: BTreeMap<u64, String>,
    /// For the key `algorithm`.
    evidence: Option<Evidence>,
}

/// The algorithm that a cell forces, by whichever key.
fn forced(spec: &LaunchSpec, collective: Collective) -> Option<String> {
    if let Some(Chosen::Forced(algorithm)) = &spec.cell.algorithm {
        return Some(algorithm.name.clone());
    }
    let variable = spec.mpi.flavour.about().tuning.variable(collective);
    let typed = spec
        .cell
        .asked(spec.mpi)
        .into_iter()
        .rfind(|asked| asked.variable == variable)?
        .value?;
    let mut all = spec.mpi.algorithms(collective).ok()?.into_iter();
    all.find(|algorithm| algorithm.name == typed || algorithm.number.to_string() == typed)
        .map(|found| found.name)
}

impl<'a> Tracer<'a> {
    pub fn new(plan: &'a Plan, guard: &'a Guard) -> Tracer<'a> {
        Tracer {
            plan,
            guard,
            traces: HashMap::new(),
        }
    }

    pub fn examine(&mut self, spec: &LaunchSpec, stage: &str) -> Finding {
        let cell = spec.cell;
        let Some(collective) = cell.collective().filter(|_| cell.measure.observe.evidence) else {
            return Finding::default();
        };
        let Some(name) = forced(spec, collective) else {
            let stage = if cell.tuned_by.is_empty() { "" } else { stage };
            let trace = cell
                .algorithm
                .as_ref()
                .and_then(|_| self.trace(cell, collective, None, stage).ok());
            return Finding {
                trace,
                ..Finding::default()
            };
        };
        let trace = self.trace(cell, collective, Some(&name), "");
        let fallback = |&size: &u64| {
            Some((
                size,
                why_unused(spec, collective, &name, trace.as_ref().ok(), size)?,
            ))
        };
        let fallbacks: BTreeMap<u64, String> = cell.sizes.iter().filter_map(fallback).collect();
        let evidence = match &trace {
            _ if cell.algorithm.is_none() || fallbacks.len() == cell.sizes.len().max(1) => None,
            Ok(trace) if !trace.patterns.is_empty() => {
                Some(self.tell_apart(spec, collective, trace))
            }
            Ok(_) => Some((
                Standing::Unchecked,
                "it is set, but its messages could not be counted".to_owned(),
            )),
            Err(reason) => Some((
                Standing::Unchecked,
                format!("it is set, but was not traced: {reason}"),
            )),
        };
        Finding {
            trace: trace.ok(),
            fallbacks,
            evidence,
        }
    }

    /// Against the planned cells that differ only in their algorithm.
    fn tell_apart(&mut self, spec: &LaunchSpec, collective: Collective, ours: &Trace) -> Evidence {
        let plan = self.plan;
        let rest =
            |cell: &Cell| cell.describe(plan.columns.iter().filter(|key| **key != Key::Algorithm));
        let (own_name, own_rest) = (
            spec.cell.algorithm.as_ref().map(Chosen::name),
            rest(spec.cell),
        );
        let (mut twins, mut others) = (Vec::new(), 0);
        let tuning = spec.mpi.flavour.about().tuning;
        let shows_fallbacks = tuning.has_fixed_pairs() || tuning.refusal_switch().is_some();
        for sibling in plan
            .runnable()
            .filter(|cell| cell.kernel.name == spec.cell.kernel.name)
        {
            let Some(chosen) = &sibling.algorithm else {
                continue;
            };
            if Some(chosen.name()) == own_name || rest(sibling) != own_rest {
                continue;
            }
            let is_forced = matches!(chosen, Chosen::Forced(_));
            let Ok(theirs) = self.trace(sibling, collective, is_forced.then(|| chosen.name()), "")
            else {
                continue;
            };
            let shared = ours
                .patterns
                .iter()
                .filter_map(|(size, ours)| Some(ours.is_like(theirs.patterns.get(size)?)));
            match shared.reduce(|all, this| all && this) {
                Some(false) => others += 1,
                Some(true) if is_forced => twins.push(chosen.name()),
                // The library's own choice may well be this one, or what it has fallen back to unseen.
                Some(true) if !shows_fallbacks => twins.push(chosen.name()),
                Some(true) | None => {}
            }
        }
        match (&twins[..], others) {
            ([], 0) => (
                Standing::Unchecked,
                "it is set, but its messages are no other than the default's".into(),
            ),
            ([], _) => (
                Standing::Confirmed,
                "it is set, and no other algorithm here sends the same messages".into(),
            ),
            _ => (
                Standing::Unchecked,
                format!(
                    "it is set, but sends the same messages as {}",
                    twins.iter().join(", ")
                ),
            ),
        }
    }

    fn trace(
        &mut self,
        cell: &Cell,
        collective: Collective,
        forced: Option<&str>,
        stage: &str,
    ) -> Result<Trace, String> {
        let mut cell = cell.clone();
        cell.settings.remove_disturbances();
        let uses_tcp = matches!(
            cell.settings.transport,
            Transport::Tcp(_) | Transport::Ipoib(_)
        );
        if !uses_tcp {
            cell.settings.transport = Transport::Tcp(None);
        }
        let spec = LaunchSpec::new(self.plan, &cell).map_err(|reason| reason.0)?;
        let tuning = spec.mpi.flavour.about().tuning;
        let shares_hosts = spec.ranks.layout.iter().any(|&ranks| ranks > 1);
        if !uses_tcp && shares_hosts && forced.is_some_and(|name| tuning.needs_shared_memory(name))
        {
            return Err("it needs shared memory, and messages are counted on TCP".to_owned());
        }
        let (element, ranks) = (cell.element(), u64::from(cell.settings.ranks.0));
        let blocks = if collective.has_blocks() { ranks } else { 1 };
        let reference = (
            REFERENCE,
            (REFERENCE_BYTES / element).next_multiple_of(ranks),
        );
        let counts = cell
            .sizes
            .iter()
            .map(|&size| (size, cell.count(size)))
            .chain([reference]);
        let request = Request::Trace(TraceJob {
            setting: cell.settings.for_ranks(cell.measure.timeout),
            collective,
            element: element as usize,
            root: cell.root(),
            counts: counts
                .filter(|(_, count)| count.saturating_mul(element * blocks) <= MOST_BYTES)
                .collect(),
            refusal_switch: forced
                .and(tuning.refusal_switch())
                .map(|(name, value)| (name.to_owned(), value)),
        });
        let key = (spec.invocation(&request).shell(), stage.to_owned());
        if let Some(known) = self.traces.get(&key) {
            return known.clone();
        }
        if interrupted().is_some() {
            return Err("the run was interrupted".to_owned());
        }
        let launch = try_attempt(self.plan, &spec, &request, self.guard)?.launch;
        let trace = launch.trace.ok_or_else(|| match launch.no_result {
            Some(NoResult::Failed(reason) | NoResult::Skipped(reason)) => reason,
            None => "the ranks gave no answer".to_owned(),
        });
        self.traces.insert(key, trace.clone());
        trace
    }
}

fn why_unused(
    spec: &LaunchSpec,
    collective: Collective,
    name: &str,
    trace: Option<&Trace>,
    size: u64,
) -> Option<String> {
    let (cell, tuning) = (spec.cell, spec.mpi.flavour.about().tuning);
    let pairs = |size| Some(trace?.patterns.get(&size)?.pairs);
    let sign = if let Some(need) =
        tuning.lacks(collective, name, cell.settings.ranks.0, cell.count(size))
    {
        format!("it needs {need}")
    } else if trace?.refused.contains(&size) {
        "the library turns it down for these arguments".to_owned()
    } else if tuning.has_fixed_pairs() && pairs(size)? != pairs(REFERENCE)? {
        "other pairs of ranks exchange messages than at large sizes".to_owned()
    } else {
        return None;
    };
    Some(format!("{name} falls back to another algorithm: {sign}"))
}

impl Finding {
    /// In place of a launch that would measure nothing but another algorithm.
    pub fn skip(&self, cell: &Cell) -> Option<Attempt> {
        let reason = self
            .fallbacks
            .values()
            .last()
            .filter(|_| self.fallbacks.len() == cell.sizes.len())?;
        Some(Attempt::unlaunched(NoResult::Skipped(reason.clone())))
    }

    /// A time of another algorithm is not kept under this one's name.
    pub fn mark(self, launch: &mut Launch) {
        for measurement in &mut launch.sizes {
            if let Some(reason) = self.fallbacks.get(&measurement.size) {
                let no_result = Some(NoResult::Skipped(reason.clone()));
                *measurement = Measurement {
                    size: measurement.size,
                    no_result,
                    ..Measurement::default()
                };
            }
        }
        let check = launch
            .evidence
            .iter_mut()
            .find(|check| check.label == ALGORITHM_KEY);
        if let (Some(check), Some(evidence)) = (check, self.evidence)
            && check.standing == Standing::Confirmed
        {
            (check.standing, check.detail) = evidence;
        }
        launch.trace = self.trace.map(|mut trace| {
            trace.patterns.remove(&REFERENCE);
            trace.refused.remove(&REFERENCE);
            trace
        });
    }
}

/// What the library itself had to say: Open MPI's boxes of help, and lines that warn.
pub fn library_warnings(log: &str) -> Vec<String> {
    const MOST: usize = 5;
    let is_rule = |line: &&str| line.len() > 20 && line.bytes().all(|byte| byte == b'-');
    let (mut found, mut open_box) = (Vec::new(), None::<Vec<&str>>);
    for line in log.lines().map(str::trim) {
        match &mut open_box {
            None if is_rule(&line) => open_box = Some(Vec::new()),
            Some(_) if is_rule(&line) => found.extend(open_box.take().map(|words| words.join(" "))),
            Some(words) => words.extend(line.split_whitespace()),
            None if line.to_ascii_lowercase().contains("warn")
                || line.contains("is not usable") =>
            {
                // Without the time and the process, which differ from launch to launch.
                let text = if line.starts_with('[') {
                    line.rsplit("] ").next().unwrap_or(line)
                } else {
                    line
                };
                found.push(text.split_whitespace().join(" "));
            }
            None => {}
        }
    }
    let said = |text: String| {
        format!(
            "the library says: {}",
            String::from_iter(text.chars().take(400))
        )
    };
    found.into_iter().unique().take(MOST).map(said).collect()
}
