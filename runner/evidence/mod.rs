//! Whether a launch ran as its cell is labelled.
//!
//! Ranks only report what they saw; the judging is here, and pure. A label is confirmed or
//! contradicted only by something observed. In doubt it is unchecked.

mod placement;
mod process;
mod route;
#[cfg(test)]
mod tests;
mod transport;

pub use route::Route;

use crate::model::{Check, HostInfo, LibraryInfo, Observation, Standing, Transport, Wait};
use crate::protocol::RankSetup;

/// What a cell says of itself.
#[derive(Debug, Clone, Copy)]
pub struct Claims<'a> {
    /// What the kit's library said when the kit was made ready.
    pub library: &'a LibraryInfo,
    pub setting: &'a RankSetup,
    pub transport: &'a Transport,
    pub wait: Wait,
    /// The planned number of ranks on each host, in any order.
    pub ranks_on_hosts: &'a [u32],
    /// The run's hosts, as they were probed.
    pub hosts: &'a [HostInfo],
}

type Verdict = (Standing, String);
type Judge = fn(&Claims, &Observation) -> Verdict;

const LABELS: [(&str, Judge); 11] = [
    ("mpi", process::library),
    ("hosts", placement::hosts),
    ("ranks", placement::ranks),
    ("ranks_per_host", placement::ranks_per_host),
    ("threads", placement::threads),
    ("thread_level", process::thread_level),
    ("transport", transport::judge),
    ("affinity", placement::affinity),
    ("scheduler", process::scheduler),
    ("wait", process::wait),
    ("load", process::load),
];

/// A check for each label. Without an observation, all are unchecked.
pub fn judge(claims: &Claims, observed: Option<&Observation>) -> Vec<Check> {
    let check = |(label, judge): (&str, Judge)| {
        let (standing, detail) = match observed.filter(|observed| !observed.ranks.is_empty()) {
            Some(observed) => judge(claims, observed),
            None => unchecked("not observed"),
        };
        Check { label: label.to_owned(), standing, detail }
    };
    LABELS.map(check).into()
}

fn confirmed(detail: impl Into<String>) -> Verdict {
    (Standing::Confirmed, detail.into())
}

fn unchecked(detail: impl Into<String>) -> Verdict {
    (Standing::Unchecked, detail.into())
}

fn contradicted(detail: impl Into<String>) -> Verdict {
    (Standing::Contradicted, detail.into())
}

/// Unchecked, for the reason that the ranks gave for a null field.
fn unobserved(observed: &Observation, field: &str) -> Verdict {
    unchecked(observed.unobserved.get(field).map_or("not observed", String::as_str))
}

/// The first few, so that a sentence stays short on a large cluster.
pub(crate) fn some_of(items: impl IntoIterator<Item = String>) -> String {
    const SHOWN: usize = 4;
    let mut items: Vec<String> = items.into_iter().collect();
    if items.len() > SHOWN + 1 {
        let more = items.split_off(SHOWN).len();
        items.push(format!("and {more} more"));
    }
    items.join(", ")
}
