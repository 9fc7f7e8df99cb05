//! Launches jobs that make legal calls under a cell's settings, to find the first call that goes wrong.

use std::time::Duration;

use super::attempt::use_own_scratch;
use super::transcript::{Start, Transcript};
use crate::base::process::{Guard, interrupted};
use crate::model::protocol::{LegalJob, Record, Request};
use crate::model::{Harm, LegalCall, NoResult};
use crate::suite::plan::{LaunchSpec, Plan};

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

/// What came of a list of legal calls, and how long it took to find that out.
#[derive(Debug, Clone, PartialEq)]
pub struct TimedCalls {
    pub outcome: CallsOutcome,
    pub seconds: f64,
}

/// How quickly the calls of one launch follow each other.
#[derive(Clone, Copy, PartialEq)]
enum Pace {
    BackToBack,
    /// The ranks wait before each call, so that its record leaves the host even if the call crashes.
    WithPauses,
}

/// Makes the calls in order, in as many launches as they need. A launch that does not get as far
/// as its first call has a second try.
pub fn make_calls(
    plan: &Plan,
    spec: &LaunchSpec,
    calls: &[LegalCall],
    guard: &Guard,
) -> CallsOutcome {
    for (number, batch) in calls.chunks(CALLS_PER_LAUNCH).enumerate() {
        let mut outcome = launch(plan, spec, batch, Pace::BackToBack, guard);
        if let CallsOutcome::NotMade(_) = outcome {
            outcome = launch(plan, spec, batch, Pace::BackToBack, guard);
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

/// Makes the calls in one launch.
fn launch(
    plan: &Plan,
    spec: &LaunchSpec,
    calls: &[LegalCall],
    pace: Pace,
    guard: &Guard,
) -> CallsOutcome {
    if interrupted().is_some() {
        return CallsOutcome::NotMade("the run was interrupted".to_owned());
    }
    // The ranks themselves notice a call that hangs.
    let timeout = spec.cell.measure.timeout + calls.iter().map(LegalCall::time_limit).sum::<f64>();
    let job = LegalJob {
        setting: spec.cell.settings.rank_setup(timeout),
        calls: calls.to_vec(),
        pauses: pace == Pace::WithPauses,
    };
    let mut invocation = spec.invocation(&Request::Legal(job));
    // Many of these launches are killed, and the runner must be able to remove what they leave.
    use_own_scratch(&mut invocation, plan, spec, guard);
    let start = Start {
        guard,
        timeout,
        grace: GRACE,
        program_folder: None,
    };
    let transcript = match start.run(&invocation) {
        Ok(transcript) => transcript,
        Err(error) => return CallsOutcome::NotMade(format!("cannot start the launcher: {error}")),
    };
    for record in &transcript.records {
        // Only the first failure counts. Once one rank has ended, others may report what follows from that.
        if let Record::CallFailed { index, harm } = *record {
            return CallsOutcome::Failed { index, harm };
        }
    }
    let no_result = transcript.no_result(spec.cell.settings.ranks.0);
    let Some(NoResult::Failed(reason) | NoResult::Skipped(reason)) = no_result else {
        return CallsOutcome::AllRight;
    };
    let Some(last_begun) = last_call_begun(&transcript) else {
        return CallsOutcome::NotMade(reason);
    };
    if pace == Pace::BackToBack {
        // A launcher may drop the last records of a job that crashes, so a later call may be the cause.
        let nearby = &calls[last_begun..calls.len().min(last_begun + CALLS_NEAR_A_CRASH)];
        if let CallsOutcome::Failed { index, harm } =
            launch(plan, spec, nearby, Pace::WithPauses, guard)
        {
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

/// The index of the last call that the ranks reported to have begun.
fn last_call_begun(transcript: &Transcript) -> Option<usize> {
    for record in transcript.records.iter().rev() {
        if let Record::CallBegun { index } = *record {
            return Some(index);
        }
    }
    None
}
