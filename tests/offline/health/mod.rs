//! `mpitrial health`: against a fake executor.

mod blame;
mod command;
mod failures;
mod fake;
mod majority;
mod noise;
mod scale;

use fake::Cluster;
use mpitrial::modes::health::diagnosis::{Condition, Diagnosis};
use mpitrial::store::Run;

use crate::support::*;

/// The hosts and links that are not healthy, like `n3 slow` and `n1,n2 unreachable`.
fn named(run: &Run) -> Vec<String> {
    let diagnosis = Diagnosis::of(run).unwrap();
    let hosts = diagnosis
        .health
        .hosts
        .iter()
        .map(|host| host.name.clone())
        .zip(&diagnosis.hosts);
    let links = diagnosis
        .links
        .iter()
        .map(|(link, finding)| (diagnosis.link_name(link), finding));
    let named = hosts
        .chain(links)
        .filter(|(_, finding)| finding.verdict != Condition::Healthy);
    named
        .map(|(name, finding)| format!("{name} {}", finding.verdict.name()))
        .collect()
}

fn cause(run: &Run, host: usize) -> String {
    Diagnosis::of(run).unwrap().hosts[host].cause()
}

fn exit(run: &Run) -> u8 {
    mpitrial::modes::stored::judge(run, false).exit.code()
}

/// This part of the usual speed where `is_slow`, in one indicator.
fn slow_in(
    indicator: &str,
    part: f64,
    is_slow: impl Fn(usize, usize) -> bool,
) -> impl Fn(&str, usize, usize) -> f64 {
    move |name, from, to| {
        if name == indicator && is_slow(from, to) {
            part
        } else {
            1.0
        }
    }
}
