//! What a run of `mpitrial health` is to do, and which hosts and links it has had to leave out.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The parameters by which the kernel of a test between hosts is told its pairs.
pub const ORDER_KEY: &str = "params.order";
pub const AT_ONCE_KEY: &str = "params.at_once";

/// Hosts by their places in [`Health::hosts`]: a pair, the lower first, or one host twice.
pub type Unit = [usize; 2];

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Health {
    /// The fraction by which a host must be worse than the others, to be called slow.
    pub margin: f64,
    /// Each host's switch, where it is known.
    pub switches: BTreeMap<String, String>,
    pub hosts: Vec<CheckedHost>,
    pub tests: Vec<HealthTest>,
    /// With the cause.
    pub unreachable: BTreeMap<usize, String>,
    /// Pairs that fail together, though each works with another host; with the cause.
    pub dead_links: Vec<(Unit, String)>,
    pub is_done: bool,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct CheckedHost {
    pub name: String,
    /// What it calls itself, if it has ever answered.
    pub own_name: Option<String>,
    /// Its rank in a launch on all hosts. Some launchers keep to this order whatever they are told.
    pub place: usize,
}

/// A planned cell, which is written for one unit.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct HealthTest {
    pub cell: usize,
    pub is_between_hosts: bool,
    pub ranks_per_host: u32,
    /// For a test between hosts, the partners that each gets.
    pub rounds: u32,
    /// In seconds.
    pub timeout: f64,
}

/// What a launch was for. It is the value of the key `stage`.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash)]
pub enum Step {
    Sweep(u32),
    Retest(u32),
    /// To learn whether the best hosts are really far better than typical ones.
    Contrast(u32),
    /// To learn whose fault a failed launch was.
    Isolate,
}

impl Step {
    pub fn parse(text: &str) -> Option<Step> {
        match text.split_once('-') {
            Some(("sweep", round)) => round.parse().ok().map(Step::Sweep),
            Some(("retest", pass)) => pass.parse().ok().map(Step::Retest),
            Some(("contrast", pass)) => pass.parse().ok().map(Step::Contrast),
            _ => (text == "isolate").then_some(Step::Isolate),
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

pub fn unit_of(one: usize, other: usize) -> Unit {
    [one.min(other), one.max(other)]
}

impl Health {
    /// The hosts that are not known to be unreachable.
    pub fn live(&self) -> impl Iterator<Item = usize> {
        (0..self.hosts.len()).filter(|host| !self.unreachable.contains_key(host))
    }

    pub fn reaches(&self, hosts: [usize; 2]) -> bool {
        hosts
            .iter()
            .all(|host| !self.unreachable.contains_key(host))
    }

    pub fn can_launch(&self, unit: Unit) -> bool {
        self.reaches(unit) && self.dead_links.iter().all(|(dead, _)| *dead != unit)
    }

    /// Whether each of its indices leads somewhere, as it may not in a damaged run folder.
    pub fn fits(&self, cells: usize) -> bool {
        let mut named = self
            .unreachable
            .keys()
            .chain(self.dead_links.iter().flat_map(|(unit, _)| unit));
        named.all(|host| *host < self.hosts.len())
            && self.tests.iter().all(|test| test.cell < cells)
    }
}
