//! Testing a kernel against the rules of the plugin contract, with a `Rule` record for each. What a plugin
//! declares was already checked when it was loaded.

use super::measure::sampler::Sampler;
use super::measure::table::duration;
use super::measure::{Session, sampling};
use super::output::{self, Failure};
use super::rank::Rank;
use crate::model::protocol::{Job, Record, Warmup};
use crate::model::{KernelInfo, Measurement, NoResult, Timing, Unavailable};

/// How often each communicator is probed for stray messages. A probe may only make progress, and see
/// the message the next time.
const STRAY_PROBES: usize = 100;

/// Tests one rule after another.
pub fn run(rank: &Rank, session: &mut Session, job: &Job) -> Result<(), Unavailable> {
    let info = &session.kernel.info;
    let sizes: Vec<u64> = job.sizes.iter().collect();
    let smallest = sizes.first().copied().unwrap_or(0);

    if info.calibrates && job.work.is_none() {
        test_rule(rank, "calibrates to some work", || {
            session.work = session.calibrate(smallest)?;
            Ok(None)
        })?;
    }
    if info.timing == Timing::Batched {
        test_rule(rank, "time grows with the iteration count", || {
            Ok(growth(session, &sizes))
        })?;
    }
    let mut measured = Vec::new();
    test_rule(
        rank,
        "sets up, runs, verifies and tears down at each size",
        || {
            for &size in &sizes {
                measured.extend(measure(session, size, job));
            }
            rank.world.agree(require_a_result(&measured))?;
            Ok(None)
        },
    )?;
    test_rule(rank, "gives its first metric", || {
        Ok(missing_first_metric(info, &measured))
    })?;
    test_rule(rank, "can be set up again", || {
        measure(session, smallest, job);
        Ok(None)
    })?;
    test_rule(rank, "leaves no message unreceived", || {
        Ok(stray_message(rank))
    })?;
    test_rule(rank, "says what its metrics are", || {
        Ok(undefined_metric(info))
    })
}

/// Runs a rule's test, and announces the result. The test returns how the rule is broken, if it is.
/// A failure during the test ends the launch, and is attributed to the rule.
fn test_rule(
    rank: &Rank,
    rule: &str,
    test: impl FnOnce() -> Result<Option<String>, Unavailable>,
) -> Result<(), Unavailable> {
    output::testing(Some(rule));
    let broken = test()?;
    rank.world.barrier();
    output::testing(None);
    rank.announce(&Record::Rule {
        rule: rule.to_owned(),
        broken,
    });
    Ok(())
}

/// If no size has a result, the error is the reason for which the first was skipped.
fn require_a_result(measured: &[Measurement]) -> Result<(), Unavailable> {
    let has_result = measured
        .iter()
        .any(|measurement| measurement.no_result.is_none());
    if !has_result
        && let Some(first) = measured.first()
        && let Some(NoResult::Skipped(reason)) = &first.no_result
    {
        return Err(Unavailable(reason.clone()));
    }
    Ok(())
}

/// A complaint, if no size has the kernel's first metric.
fn missing_first_metric(info: &KernelInfo, measured: &[Measurement]) -> Option<String> {
    let first = &info.metrics[0].name;
    let is_given = measured
        .iter()
        .flat_map(|measurement| &measurement.series)
        .any(|series| series.metric == *first);
    if is_given {
        return None;
    }
    Some(format!("no size has the metric {first}"))
}

/// A complaint, if a message waits for any rank on one of the kernel's communicators. Collective.
fn stray_message(rank: &Rank) -> Option<String> {
    let receiver = rank.world.first_where(has_stray_message(rank))?;
    Some(format!(
        "a message was still waiting for rank {receiver} after `teardown`"
    ))
}

/// Whether a message waits for this rank on one of the kernel's communicators.
fn has_stray_message(rank: &Rank) -> bool {
    for _ in 0..STRAY_PROBES {
        if rank
            .kernel_comms
            .iter()
            .any(|comm| comm.has_message_waiting())
        {
            return true;
        }
    }
    false
}

/// A complaint about the first metric that has no definition.
fn undefined_metric(info: &KernelInfo) -> Option<String> {
    let metric = info
        .metrics
        .iter()
        .find(|metric| metric.definition.trim().is_empty())?;
    Some(format!("the metric {} has no definition", metric.name))
}

/// Measures one size. Only rank 0 gets the measurement.
fn measure(session: &mut Session, size: u64, job: &Job) -> Option<Measurement> {
    let mut found = None;
    session.measure(size, &job.sampling, &mut |record| {
        if let Record::Measured(measurement) = record {
            found = Some(measurement.clone());
        }
    });
    found
}

/// A complaint, if time does not grow with the iterations at the first size that the kernel does not skip.
/// Only rank 0 gets it.
fn growth(session: &mut Session, sizes: &[u64]) -> Option<String> {
    for &size in sizes {
        let outcome = session.with_sampler(size, |sampler| {
            compare_batches(sampler).err().map(|Failure(reason)| reason)
        });
        session.tear_down();
        if let Ok(broken) = outcome {
            return broken.flatten();
        }
    }
    None
}

/// An error unless a batch with many more iterations takes clearly longer.
fn compare_batches(sampler: &mut Sampler) -> Result<(), Failure> {
    /// The long batch has so many times the iterations of the short one.
    const FACTOR: u64 = 16;
    /// The long batch must take more than so many times as long.
    const MIN_RATIO: f64 = 3.0;
    const MIN_TRIES: usize = 3;
    const MAX_TRIES: usize = 12;
    if !sampler.roles().batched {
        return Ok(());
    }
    let few = sampling::warm_up(sampler, Warmup::Seconds(1e-3))?;
    let mut short = f64::INFINITY;
    let mut long = f64::INFINITY;
    // The quickest batch of each length is the one that was disturbed least.
    for tries in 1..=MAX_TRIES {
        short = short.min(time_batch(sampler, few));
        long = long.min(time_batch(sampler, few * FACTOR));
        if tries >= MIN_TRIES && long > MIN_RATIO * short {
            return Ok(());
        }
    }
    Err(Failure(format!(
        "{few} iterations took {short:.2e} s, and {FACTOR} times as many took {long:.2e} s"
    )))
}

/// The seconds that one batch takes.
fn time_batch(sampler: &mut Sampler, iterations: u64) -> f64 {
    let sample = sampler.take(iterations, false);
    duration(sampler.roles(), &sample)
}
