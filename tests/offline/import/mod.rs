//! `mpitrial import`, on layouts written after the tools' sources, and on public logs.

mod aborts;
mod damage;
mod exported;
mod folders;
mod layouts;
mod nccl;
mod samples;
mod size;

use mpitrial::analysis::Dataset;
use mpitrial::model::{NoResult, Status};
use mpitrial::store::Run;

use crate::support::*;

/// An imported run, asked for by a cell's keys as in `kernel=bcast ranks=4`.
struct Imported {
    run: Run,
    outcome: Outcome,
}

#[track_caller]
fn import(content: impl AsRef<[u8]>) -> Imported {
    import_with(content, "")
}

#[track_caller]
fn import_with(content: impl AsRef<[u8]>, args: &str) -> Imported {
    let sandbox = Sandbox::new();
    sandbox.write("log", content);
    imported(&sandbox, &format!("log {args}"))
}

/// Imports into `out`.
#[track_caller]
fn imported(sandbox: &Sandbox, args: &str) -> Imported {
    let _ = std::fs::remove_dir_all(sandbox.path("out"));
    let outcome = sandbox
        .mpitrial(&format!("import {args} --out out"))
        .exits(0);
    Imported {
        run: Run::open(&sandbox.path("out")).unwrap(),
        outcome,
    }
}

/// The outcome of an import that must be refused, and leave nothing behind.
#[track_caller]
fn refused(content: impl AsRef<[u8]>) -> Outcome {
    let sandbox = Sandbox::new();
    sandbox.write("log", content);
    let outcome = sandbox.mpitrial("import log --out out").exits(2);
    assert!(!sandbox.path("out").exists());
    outcome
}

impl Imported {
    /// Each point's status and its metric's value in each launch.
    fn points(&self, keys: &str, size: u64, metric: &str) -> Vec<(Status, Vec<f64>)> {
        let wanted = || {
            keys.split_whitespace()
                .map(|pair| pair.split_once('=').unwrap())
        };
        let dataset = Dataset::of(&self.run);
        let cells = dataset.cells.iter().filter(|cell| {
            wanted()
                .all(|(key, value)| cell.matches(&[(key.to_string(), vec![value.into()])].into()))
        });
        let points = cells.filter_map(|cell| cell.point(size));
        points
            .map(|point| {
                (
                    point.status,
                    point
                        .metric(metric)
                        .iter()
                        .flat_map(|m| m.values())
                        .collect(),
                )
            })
            .collect()
    }

    #[track_caller]
    fn values(&self, keys: &str, size: u64, metric: &str) -> Vec<f64> {
        match &self.points(keys, size, metric)[..] {
            [(Status::Ok, values)] => values.clone(),
            found => panic!("{keys} at {size}: {found:?} in\n{}", self.outcome.stdout),
        }
    }

    /// Asserts the only launch's value, to 4 digits.
    #[track_caller]
    fn has(&self, keys: &str, size: u64, metric: &str, value: f64) -> &Imported {
        let values = self.values(keys, size, metric);
        assert!(
            values.len() == 1 && (values[0] / value - 1.0).abs() < 1e-4,
            "{metric}: {values:?}, not {value}"
        );
        self
    }

    /// Why the sizes of the first launch failed.
    fn failures(&self) -> Vec<(u64, &str)> {
        let sizes = self.run.launches[0].sizes.iter();
        let failures = sizes.filter_map(|size| match &size.no_result {
            Some(NoResult::Failed(reason)) => Some((size.size, reason.as_str())),
            _ => None,
        });
        failures.collect()
    }

    fn rows(&self) -> usize {
        self.run
            .launches
            .iter()
            .map(|launch| launch.sizes.len())
            .sum()
    }

    #[track_caller]
    fn says(&self, text: &str) -> &Imported {
        assert!(
            self.outcome.stderr.contains(text),
            "no {text:?} in\n{}",
            self.outcome.stderr
        );
        self
    }
}
