//! What a run of `mpitrial health` is to do, and which hosts and links it has had to leave out.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::model::{Key, ModeSection};
use crate::store::Run;

/// This parameter and [`AT_ONCE_KEY`] tell the kernel of a test between hosts which pairs to measure.
pub const ORDER_KEY: Key = Key::Param("order");
pub const AT_ONCE_KEY: Key = Key::Param("at_once");

/// What one test measures, as indices into [`Health::hosts`]: a pair of hosts with the lower index
/// first, or one host twice.
pub type Unit = [usize; 2];

/// The plan and the progress of a health run, as its header stores them.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// The fraction by which a host must be worse than the others, to be called slow.
    pub margin: f64,
    /// Each host's switch, where it is known.
    pub switches: BTreeMap<String, String>,
    pub hosts: Vec<CheckedHost>,
    pub tests: Vec<HealthTest>,
    /// The hosts that cannot be reached, by index, each with the cause.
    pub unreachable: BTreeMap<usize, String>,
    /// The pairs that fail together, though each host works with another one. Each has its cause.
    pub dead_links: Vec<(Unit, String)>,
    pub is_done: bool,
}

/// A host that a health run checks.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckedHost {
    pub name: String,
    /// What the host calls itself, if it has ever answered.
    pub own_name: Option<String>,
    /// The host's rank in a launch on all hosts. Some launchers keep to this order whatever they
    /// are told.
    pub place: usize,
}

/// One test of a health run: a planned cell, which is written for a single [`Unit`].
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthTest {
    pub cell: usize,
    pub is_between_hosts: bool,
    pub ranks_per_host: u32,
    /// For a test between hosts, how many partners each host gets.
    pub rounds: u32,
    /// In seconds.
    pub timeout: f64,
}

/// What a launch of a health run was for. It is the value of the key `stage`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    /// A round of the sweep over all hosts, which picks suspects.
    Sweep(u32),
    /// A pass that measures suspects again.
    Retest(u32),
    /// To learn whether the best hosts are really far better than typical ones.
    Contrast(u32),
    /// To learn whose fault a failed launch was.
    Isolate,
}

impl Step {
    /// Reads what `Display` writes.
    pub fn parse(text: &str) -> Option<Step> {
        match text.split_once('-') {
            Some(("sweep", round)) => round.parse().ok().map(Step::Sweep),
            Some(("retest", pass)) => pass.parse().ok().map(Step::Retest),
            Some(("contrast", pass)) => pass.parse().ok().map(Step::Contrast),
            _ if text == "isolate" => Some(Step::Isolate),
            _ => None,
        }
    }
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Step::Sweep(round) => write!(f, "sweep-{round}"),
            Step::Retest(pass) => write!(f, "retest-{pass}"),
            Step::Contrast(pass) => write!(f, "contrast-{pass}"),
            Step::Isolate => f.write_str("isolate"),
        }
    }
}

/// The [`Unit`] of two hosts, which may be given in either order.
pub fn unit_of(one: usize, other: usize) -> Unit {
    [one.min(other), one.max(other)]
}

impl ModeSection for Health {
    const KEY: &'static str = "health";
}

impl Health {
    /// Reads a copy of the health check from a run's header, if that has one.
    pub fn of(run: &Run) -> Option<Health> {
        run.header.sections.get()
    }

    /// The hosts that are not known to be unreachable.
    pub fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.hosts.len()).filter(|host| !self.unreachable.contains_key(host))
    }

    /// Whether neither host is known to be unreachable.
    pub fn reaches(&self, hosts: [usize; 2]) -> bool {
        hosts
            .iter()
            .all(|host| !self.unreachable.contains_key(host))
    }

    /// Whether neither the unit's hosts nor its link are known to be dead.
    pub fn can_launch(&self, unit: Unit) -> bool {
        self.reaches(unit) && self.dead_links.iter().all(|(dead, _)| *dead != unit)
    }

    /// Whether every index of a host or a cell is in range, in a run with so many cells. In a
    /// damaged run folder, it may not be.
    pub fn fits(&self, cells: usize) -> bool {
        let on_dead_links = self.dead_links.iter().flat_map(|(unit, _)| unit);
        let mut named_hosts = self.unreachable.keys().chain(on_dead_links);
        named_hosts.all(|host| *host < self.hosts.len())
            && self.tests.iter().all(|test| test.cell < cells)
    }
}
