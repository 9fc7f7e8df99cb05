//! Known answers: times that are held against a planted delay, rate or stall.
//!
//! Noise only adds time. So the median of a launch must not be below the truth, and the quickest samples must not
//! be far above it.

mod delay;
mod rate;
mod stalls;
mod uplink;

use std::collections::BTreeMap;

use mpitrial::model::{Launch, Value};
use mpitrial::store::Run;

use crate::cluster::rig::Cluster;
use crate::support::*;

/// How often a kernel is launched before it counts as too slow.
const MAX_LAUNCHES: usize = 8;

/// Hosts `n1`, `n2` and so on, with a rank each.
struct Network {
    cluster: Cluster,
    hosts: usize,
}

impl Network {
    fn new(hosts: usize) -> Option<Network> {
        needs::two_cores()?;
        Some(Network {
            cluster: Cluster::of(hosts, 600)?,
            hosts,
        })
    }

    /// Launches each cell of the matrices once.
    fn run(&self, mpi: &str, matrices: &str) -> Run {
        let names: Vec<String> = (1..=self.hosts)
            .map(|number| format!("n{number}"))
            .collect();
        let suite = format!(
            "[launch]\nagent = 'rig/agent'\nhosts = '{}'\n\
             [measure]\nrounds = 1\nevidence = false\n\
             [defaults]\nmpi = '{mpi}'\nranks = {}\naffinity = 'none'\ntransport = 'tcp:eth0'\n{matrices}",
            names.join(","),
            self.hosts
        );
        self.cluster.sandbox.write("suite.toml", suite);
        self.cluster
            .shell("rm -rf out && mpitrial run suite.toml --out out")
            .exits(0);
        Run::open(&self.cluster.sandbox.path("out")).unwrap()
    }
}

/// A key of the launch's cell, as text. It is empty if the cell has no such key.
fn key(run: &Run, launch: &Launch, name: &str) -> String {
    run.header.cells[launch.cell]
        .keys
        .get(name)
        .map(Value::to_string)
        .unwrap_or_default()
}

/// The samples of a metric at the launch's first size, in ascending order.
#[track_caller]
fn sorted_samples(launch: &Launch, metric: &str) -> Vec<f64> {
    let series = launch.sizes[0]
        .series
        .iter()
        .find(|series| series.metric == metric);
    let mut samples = series
        .unwrap_or_else(|| panic!("no {metric} in {launch:#?}"))
        .samples
        .clone();
    samples.sort_by(f64::total_cmp);
    samples
}

fn median(sorted: &[f64]) -> f64 {
    sorted[sorted.len() / 2]
}

/// A line for each kernel, algorithm or MPI whose time missed its truth.
#[derive(Default)]
struct Misses(BTreeMap<String, String>);

impl Misses {
    /// Notes a miss unless the time is between `least` and `most`, in seconds.
    fn check(&mut self, name: &str, sorted: &[f64], least: f64, most: f64) {
        // The lower quartile and not the quickest, since a rank that runs ahead can make one sample short.
        let quick = sorted[sorted.len() / 4];
        let line = format!(
            "median {:.3} ms, lower quartile {:.3} ms, truth {:.3} to {:.3} ms",
            median(sorted) * 1e3,
            quick * 1e3,
            least * 1e3,
            most * 1e3
        );
        println!("{name}: {line}");
        if median(sorted) < least || quick > most {
            self.0.insert(name.to_owned(), line);
        }
    }

    /// Like [`Misses::check`], but a time under `least` fails the test at once, since noise cannot cause it.
    #[track_caller]
    fn check_slow(&mut self, name: &str, sorted: &[f64], least: f64, most: f64) {
        assert!(median(sorted) >= least, "{name} is too quick: {sorted:?}");
        self.check(name, sorted, least, most);
    }
}

/// Asserts that each of `names` meets its truth. A whole launch can be slow, so `measure` is called
/// again with the names that have missed so far.
#[track_caller]
fn assert_each_meets_its_truth(names: &[&str], measure: impl Fn(&[&str]) -> Misses) {
    let mut misses = measure(names).0;
    for _ in 1..MAX_LAUNCHES {
        if misses.is_empty() {
            return;
        }
        let again = measure(&Vec::from_iter(misses.keys().map(String::as_str))).0;
        misses.retain(|name, _| again.contains_key(name));
    }
    assert!(misses.is_empty(), "{misses:#?}");
}
