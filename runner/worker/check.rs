//! The plugin contract as a test. What a plugin declares was checked when it was loaded.

use super::measure::sampler::Sampler;
use super::measure::table::duration;
use super::measure::{Session, sampling};
use super::output;
use super::rank::Rank;
use crate::model::{Measurement, NoResult, Timing};
use crate::protocol::{Job, Record, Warmup};

/// An error is a reason to skip.
pub fn run(rank: &Rank, session: &mut Session, job: &Job) -> Result<(), String> {
    let info = &session.kernel.info;
    let sizes: Vec<u64> = job.sizes.iter().collect();
    let smallest = sizes.first().copied().unwrap_or(0);
    // A failure in a test ends the launch, and is attributed to its rule.
    let rule = |rule: &str, test: &mut dyn FnMut() -> Result<Option<String>, String>| {
        output::testing(Some(rule));
        let broken = test()?;
        rank.world.barrier();
        output::testing(None);
        rank.announce(&Record::Rule {
            rule: rule.to_owned(),
            broken,
        });
        Ok::<(), String>(())
    };

    if info.calibrates && job.work.is_none() {
        rule("calibrates to some work", &mut || {
            session.work = session.calibrate(smallest)?;
            Ok(None)
        })?;
    }
    if info.timing == Timing::Batched {
        rule("time grows with the iteration count", &mut || {
            Ok(growth(session, &sizes))
        })?;
    }
    let mut measured = Vec::new();
    rule(
        "sets up, runs, verifies and tears down at each size",
        &mut || {
            measured = sizes
                .iter()
                .filter_map(|&size| measure(session, size, job))
                .collect();
            let skip = |measurement: &Measurement| measurement.no_result.clone();
            rank.world.agree(
                match measured
                    .iter()
                    .map(skip)
                    .collect::<Option<Vec<_>>>()
                    .as_deref()
                {
                    Some([NoResult::Skipped(reason), ..]) => Err(reason.clone()),
                    _ => Ok(()),
                },
            )?;
            Ok(None)
        },
    )?;
    rule("gives its first metric", &mut || {
        let first = &info.metrics[0].name;
        let given = measured
            .iter()
            .flat_map(|measurement| &measurement.series)
            .any(|series| series.metric == *first);
        Ok((!given).then(|| format!("no size has the metric {first}")))
    })?;
    rule("can be set up again", &mut || {
        measure(session, smallest, job);
        Ok(None)
    })?;
    rule("leaves no message unreceived", &mut || {
        // A probe may only make progress, and see the message the next time.
        let stray = (0..100).any(|_| {
            rank.kernel_comms
                .iter()
                .any(|comm| comm.has_message_waiting())
        });
        let message = || {
            format!(
                "a message was still waiting for rank {} after `teardown`",
                rank.world.rank
            )
        };
        Ok(rank
            .world
            .agree(if stray { Err(message()) } else { Ok(()) })
            .err())
    })?;
    rule("says what its metrics are", &mut || {
        let undefined = info
            .metrics
            .iter()
            .find(|metric| metric.definition.trim().is_empty());
        Ok(undefined.map(|metric| format!("the metric {} has no definition", metric.name)))
    })
}

/// Only rank 0 gets it.
fn measure(session: &mut Session, size: u64, job: &Job) -> Option<Measurement> {
    let mut found = None;
    session.measure(size, &job.sampling, &mut |record| {
        if let Record::Measured(measurement) = record {
            found = Some(measurement.clone());
        }
    });
    found
}

/// How the rule is broken at the first size that the kernel does not skip. Only rank 0 learns it.
fn growth(session: &mut Session, sizes: &[u64]) -> Option<String> {
    for &size in sizes {
        let outcome = session.with_sampler(size, |sampler| compare_batches(sampler).err());
        session.tear_down();
        if let Ok(broken) = outcome {
            return broken.flatten();
        }
    }
    None
}

fn compare_batches(sampler: &mut Sampler) -> Result<(), String> {
    const FACTOR: u64 = 16;
    const TRIES: usize = 12;
    if !sampler.roles().batched {
        return Ok(());
    }
    let few = sampling::warm_up(sampler, Warmup::Seconds(1e-3))?;
    let (mut short, mut long) = (f64::INFINITY, f64::INFINITY);
    // The quickest of each is the one that was disturbed least.
    for attempt in 0..TRIES {
        for (iterations, quickest) in [(few, &mut short), (few * FACTOR, &mut long)] {
            let sample = sampler.take(iterations, false);
            *quickest = quickest.min(duration(sampler.roles(), &sample));
        }
        if attempt >= 2 && long > 3.0 * short {
            return Ok(());
        }
    }
    Err(format!(
        "{few} iterations took {short:.2e} s, and {FACTOR} times as many took {long:.2e} s"
    ))
}
