//! Finds the hosts whose launches are slower than the same cells' launches elsewhere.
//!
//! In a run side by side, each cell goes round the hosts, and has only a launch or two on any one. So a
//! host is judged by its launches of all cells together, each measured against its own cell's median.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use itertools::Itertools;

use super::spread::{Departure, departures};
use super::{Finding, FindingKind, Subject};
use crate::analysis::grouped;
use crate::analysis::stats::{median, rank_sum, sorted};
use crate::base::text::change;
use crate::base::text::units::plural;
use crate::model::Launch;

/// The chance of naming any host in a run whose hosts are all alike.
const ALPHA: f64 = 0.01;
/// A host that is slower by less than this factor is not worth reporting.
const MIN_SLOWDOWN: f64 = 1.1;
/// It takes this many launches to clear a host that mostly ran together with a slow one.
const MIN_LAUNCHES_APART: usize = 2;
/// A text names at most this many hosts of a set.
const MAX_NAMED_HOSTS: usize = 8;
/// A text describes at most this many sets of hosts.
const MAX_DESCRIBED_SETS: usize = 3;

const NEXT_STEP: &str = "Test the hosts with `mpitrial health`, and leave out those that are slow. A median \
                             stands while they have few of a cell's launches, but its interval is wider.";

/// A slow host, or several hosts that ran together too often to be told apart.
struct SlowSet<'a> {
    hosts: Vec<&'a str>,
    /// How much slower their launches were, as a logarithm.
    loss: f64,
    launches: Vec<&'a Departure<'a>>,
}

/// Some cells whose launches are judged together.
struct Scope<'a> {
    by_cell: BTreeMap<usize, &'a [Departure<'a>]>,
    by_host: BTreeMap<&'a str, Vec<&'a Departure<'a>>>,
}

/// What speaks against one host.
struct Evidence<'a> {
    p: f64,
    /// How much slower the host's launches were, as a logarithm.
    loss: f64,
    on_host: Vec<&'a Departure<'a>>,
    /// The other launches of the same cells.
    elsewhere: Vec<&'a Departure<'a>>,
}

/// The finding that names all of a run's slow hosts, if it has any.
pub fn find(subjects: &[Subject]) -> Option<Finding> {
    let went_round = |subject: &&Subject| {
        let mut host_lists = subject.launches.iter().map(|launch| &launch.hosts);
        !host_lists.all_equal()
    };
    let mut cells = Vec::new();
    for subject in subjects.iter().filter(went_round) {
        let launches = departures(subject);
        if !launches.is_empty() {
            cells.push((subject.cell.keys.kernel(), launches));
        }
    }

    // A bad link or a slow memory shows only in some kernels, so each is also judged apart.
    let kinds = grouped(&cells, |(kernel, launches)| {
        (*kernel, launches[0].launch.hosts.len() > 1)
    });
    let mut scopes = vec![Scope::of(cells.iter().map(|(_, launches)| &launches[..]))];
    if kinds.len() > 1 {
        for kind in kinds {
            scopes.push(Scope::of(kind.iter().map(|(_, launches)| &launches[..])));
        }
    }
    describe(&slow_sets(&scopes))
}

/// Goes through the hosts from the most suspect one on. The launches of a host that is found slow no
/// longer count against the hosts that shared them.
fn slow_sets<'a>(scopes: &[Scope<'a>]) -> Vec<SlowSet<'a>> {
    let mut suspects = Vec::new();
    for scope in scopes {
        let hosts = scope.distinct_hosts();
        let alpha = ALPHA / (scopes.len() * hosts.len()) as f64;
        for host in hosts {
            if let Some(evidence) = scope.convict(host, &HashSet::new(), alpha) {
                suspects.push((evidence.p, scope, host, alpha));
            }
        }
    }
    suspects.sort_by(|(one, ..), (other, ..)| one.total_cmp(other));

    let mut named = HashSet::new();
    let mut sets = Vec::new();
    for (_, scope, host, alpha) in suspects {
        if let Some(evidence) = scope.convict(host, &named, alpha) {
            let hosts = evidence.suspects();
            named.extend(hosts.iter().copied());
            sets.push(SlowSet {
                hosts,
                loss: evidence.loss,
                launches: evidence.on_host,
            });
        }
    }
    sets.sort_by(|one, other| other.loss.total_cmp(&one.loss));
    sets
}

impl<'a> Scope<'a> {
    /// Each item has the launches of one cell, and is not empty.
    fn of(cells: impl Iterator<Item = &'a [Departure<'a>]>) -> Scope<'a> {
        let mut by_cell = BTreeMap::new();
        let mut by_host: BTreeMap<&str, Vec<&Departure>> = BTreeMap::new();
        for launches in cells {
            by_cell.insert(launches[0].launch.cell, launches);
            for departure in launches {
                for host in &departure.launch.hosts {
                    by_host.entry(host).or_default().push(departure);
                }
            }
        }
        Scope { by_cell, by_host }
    }

    /// The hosts, with only one of those that had the very same launches.
    fn distinct_hosts(&self) -> Vec<&'a str> {
        let distinct = self.by_host.iter().unique_by(|(_, launches)| {
            let turns = launches
                .iter()
                .map(|one| (one.launch.cell, one.launch.round));
            turns.collect_vec()
        });
        distinct.map(|(host, _)| *host).collect()
    }

    /// The evidence that a host is slow, if it holds at the error rate `alpha`. Launches on the hosts in
    /// `named` are left out.
    fn convict(&self, host: &str, named: &HashSet<&str>, alpha: f64) -> Option<Evidence<'a>> {
        let counts = |departure: &&Departure| {
            let mut hosts = departure.launch.hosts.iter();
            !hosts.any(|name| named.contains(name.as_str()))
        };
        let on_host = self.by_host[host].iter().copied().filter(counts);
        let on_host = on_host.collect_vec();
        let cells = on_host.iter().map(|one| one.launch.cell).dedup();
        let of_same_cells = cells.flat_map(|cell| self.by_cell[&cell]);
        let mut elsewhere = of_same_cells.filter(counts).collect_vec();
        elsewhere.retain(|departure| !ran_on(departure.launch, host));

        let loss = median_loss(&on_host)? - median_loss(&elsewhere)?;
        if loss < MIN_SLOWDOWN.ln() {
            return None;
        }
        let evidence = Evidence {
            p: rank_sum(&losses(&on_host), &losses(&elsewhere)).greater,
            loss,
            on_host,
            elsewhere,
        };
        (evidence.p <= alpha && !evidence.may_be_a_slow_minute()).then_some(evidence)
    }
}

impl<'a> Evidence<'a> {
    /// The host, and each that shared most of its launches, unless the host is slow without that one too.
    fn suspects(&self) -> Vec<&'a str> {
        // A launch is slow if it is nearer to the slow host's median than to that of the others.
        let threshold = median_loss(&self.on_host).unwrap_or(0.0) - self.loss / 2.0;
        // That a companion is quick elsewhere would not clear it, since the fault may be in its link.
        let is_slow_without = |companion: &str| {
            let mut apart = self.on_host.clone();
            apart.retain(|departure| !ran_on(departure.launch, companion));
            apart.len() >= MIN_LAUNCHES_APART && median_loss(&apart) > Some(threshold)
        };
        let companions = self.on_host.iter().flat_map(|one| &one.launch.hosts);
        let shared_launches = companions.clone().counts();
        let mut hosts = Vec::new();
        for host in companions.unique() {
            let shared_most = 2 * shared_launches[host] > self.on_host.len();
            if shared_most && !is_slow_without(host) {
                hosts.push(host.as_str());
            }
        }
        hosts
    }

    /// Whether the time may explain the slow launches as well as the host does. The sides of a round
    /// follow each other on one host, so one slow minute can hit all of that host's launches.
    fn may_be_a_slow_minute(&self) -> bool {
        let mut meanwhile = self.elsewhere.clone();
        meanwhile.retain(|other| {
            let mut own = self.on_host.iter();
            own.any(|one| overlap(one.launch, other.launch))
        });
        match (median_loss(&self.on_host), median_loss(&meanwhile)) {
            (Some(own), Some(others)) => own - others < self.loss / 2.0,
            _ => self.on_host.iter().map(|one| one.launch.round).all_equal(),
        }
    }
}

fn overlap(one: &Launch, other: &Launch) -> bool {
    one.started < other.started + other.seconds && other.started < one.started + one.seconds
}

fn ran_on(launch: &Launch, host: &str) -> bool {
    launch.hosts.iter().any(|name| name == host)
}

fn losses(launches: &[&Departure]) -> Vec<f64> {
    sorted(launches.iter().map(|departure| departure.loss))
}

fn median_loss(launches: &[&Departure]) -> Option<f64> {
    median(launches.iter().map(|departure| departure.loss))
}

/// Puts the sets into words. The finding's cells are those that had a slow launch on them.
fn describe(sets: &[SlowSet]) -> Option<Finding> {
    if sets.is_empty() {
        return None;
    }
    let (described, further) = sets.split_at(sets.len().min(MAX_DESCRIBED_SETS));
    let mut text = described.iter().map(SlowSet::sentence).join(" ");
    if !further.is_empty() {
        let hosts = further.iter().flat_map(|set| &set.hosts).copied();
        text += &format!(" Also slow: {}.", list_hosts(&hosts.collect_vec()));
    }
    let mut launches = sets.iter().flat_map(|set| &set.launches).collect_vec();
    launches.sort_by(|one, other| other.loss.total_cmp(&one.loss));
    launches.retain(|departure| departure.loss > 0.0);
    let cells = launches.iter().map(|departure| departure.launch.cell);
    let hosts = sets.iter().flat_map(|set| &set.hosts);
    Some(Finding {
        kind: FindingKind::SlowHost,
        cells: cells.unique().collect(),
        hosts: hosts.map(|host| host.to_string()).collect(),
        first_cell_text: text.clone(),
        text,
        next_step: NEXT_STEP.to_owned(),
        launch: None,
    })
}

impl SlowSet<'_> {
    fn sentence(&self) -> String {
        let cells: BTreeSet<usize> = self.launches.iter().map(|one| one.launch.cell).collect();
        let mut text = format!(
            "Launches on {} were {} than the same cells' launches elsewhere, by the median of {} in {}.",
            list_hosts(&self.hosts),
            change::of(self.loss.exp(), "s"),
            plural(self.launches.len(), "launch"),
            plural(cells.len(), "cell"),
        );
        if self.hosts.len() > 1 {
            text += " These hosts ran together, so any of them, or their link, may be the cause.";
        }
        text
    }
}

/// The hosts that all of the `slow` launches had, and none of the `fast` ones.
pub fn only_in<'a>(slow: &[&'a Launch], fast: &[&Launch]) -> Vec<&'a str> {
    let first_hosts = slow.iter().take(1).flat_map(|launch| &launch.hosts);
    let mut hosts = first_hosts.map(String::as_str).collect_vec();
    hosts.retain(|host| slow.iter().all(|launch| ran_on(launch, host)));
    hosts.retain(|host| !fast.iter().any(|launch| ran_on(launch, host)));
    hosts
}

/// Names the first few hosts, and counts the others.
pub fn list_hosts(hosts: &[&str]) -> String {
    let mut text = hosts.iter().take(MAX_NAMED_HOSTS).join(", ");
    if hosts.len() > MAX_NAMED_HOSTS {
        text += &format!(" and {} more", hosts.len() - MAX_NAMED_HOSTS);
    }
    text
}
