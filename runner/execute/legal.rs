//! Launches that make legal calls under a cell's settings, to find the first call that goes wrong.

use std::time::Duration;

use super::transcript::Start;
use crate::model::{Harm, LegalCall, NoResult};
use crate::plan::{LaunchSpec, Plan};
use crate::process::Guard;
use crate::protocol::{LegalJob, Record, Request};

/// The calls are on the command line, so one launch takes only so many.
const CALLS_PER_LAUNCH: usize = 1000;
/// How many calls are repeated slowly to find the one that crashed.
const CALLS_NEAR_A_CRASH: usize = 20;
/// How long a launcher may take to end after the worker's last record.
const GRACE: Duration = Duration::from_secs(1);

/// What came of a list of legal calls.
#[derive(Debug, Clone, PartialEq)]
pub enum CallsOutcome {
    AllRight,
    /// The calls before this one were right, and those after it were not made.
    Failed {
        index: usize,
        harm: Harm,
    },
    /// The launch did not get as far as the first call, for this reason.
    NotMade(String),
}

pub fn make_calls(
    plan: &Plan,
    spec: &LaunchSpec,
    calls: &[LegalCall],
    guard: &Guard,
) -> CallsOutcome {
    for (number, batch) in calls.chunks(CALLS_PER_LAUNCH).enumerate() {
        let mut outcome = launch(plan, spec, batch, false, guard);
        if let CallsOutcome::NotMade(_) = outcome {
            outcome = launch(plan, spec, batch, false, guard);
        }
        match outcome {
            CallsOutcome::AllRight => {}
            CallsOutcome::Failed { index, harm } => {
                return CallsOutcome::Failed {
                    index: number * CALLS_PER_LAUNCH + index,
                    harm,
                };
            }
            not_made => return not_made,
        }
    }
    CallsOutcome::AllRight
}

fn launch(
    plan: &Plan,
    spec: &LaunchSpec,
    calls: &[LegalCall],
    pauses: bool,
    guard: &Guard,
) -> CallsOutcome {
    if crate::process::interrupted().is_some() {
        return CallsOutcome::NotMade("the run was interrupted".to_owned());
    }
    // The ranks themselves notice a call that hangs.
    let timeout = spec.cell.measure.timeout + calls.iter().map(LegalCall::time_limit).sum::<f64>();
    let job = LegalJob {
        setting: spec.cell.settings.for_ranks(timeout),
        calls: calls.to_vec(),
        pauses,
    };
    let mut invocation = spec.invocation(&Request::Legal(job));
    // Many of these launches are killed, and what they leave must be ours to remove.
    for variable in spec.mpi.flavour.scratch_variables(spec.mpi.major_version) {
        if plan.hosts.is_local() && !invocation.mentions(variable) {
            invocation.set(variable, &guard.scratch().to_string_lossy());
        }
    }
    let transcript = match (Start {
        guard,
        timeout,
        grace: GRACE,
        program_folder: None,
    })
    .run(&invocation)
    {
        Ok(transcript) => transcript,
        Err(error) => return CallsOutcome::NotMade(format!("cannot start the launcher: {error}")),
    };
    let mut last_begun = None;
    for record in &transcript.records {
        match *record {
            Record::CallBegun { index } => last_begun = Some(index),
            // Once one rank has ended, others may report what only follows from that.
            Record::CallFailed { index, harm } => return CallsOutcome::Failed { index, harm },
            _ => {}
        }
    }
    let no_result = transcript.no_result(spec.cell.settings.ranks.0);
    let Some(NoResult::Failed(reason) | NoResult::Skipped(reason)) = no_result else {
        return CallsOutcome::AllRight;
    };
    let Some(last_begun) = last_begun else {
        return CallsOutcome::NotMade(reason);
    };
    if !pauses {
        // A launcher may drop the last records of a job that crashes, so a later call may be the cause.
        let nearby = &calls[last_begun..calls.len().min(last_begun + CALLS_NEAR_A_CRASH)];
        if let CallsOutcome::Failed { index, harm } = launch(plan, spec, nearby, true, guard) {
            return CallsOutcome::Failed {
                index: last_begun + index,
                harm,
            };
        }
    }
    CallsOutcome::Failed {
        index: last_begun,
        harm: Harm::Abort,
    }
}
