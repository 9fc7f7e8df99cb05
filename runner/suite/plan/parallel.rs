//! What launches side by side need to know of a plan: which hosts may stand in for each other, and
//! what each cell's launch takes.

use std::collections::HashSet;

use super::{LaunchSpec, Plan, PlannedCell};
use crate::base::system;
use crate::model::Key;

/// Why a plan's launches cannot go side by side.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Obstacle {
    #[error("the run has one host")]
    OneHost,
    #[error("no other host is of the first one's kind")]
    NoHostAlike,
    #[error("the launcher is not told its hosts: give it {{hosts}} or {{host_slots}}")]
    LauncherWithoutHosts,
    /// The argument in `launcher_args`, or the variable.
    #[error("the suite chooses the launcher's hosts itself, with {0}")]
    HostsChosen(String),
    /// A slow host would meet the wider side more often, and so become its effect.
    #[error("the sides of a comparison take different numbers of hosts, and so cannot share them")]
    SidesOfDifferentWidths,
}

/// The hosts of a run. A host is known by its index in `names`.
#[derive(Debug, Clone, Default)]
pub struct HostPool {
    pub names: Vec<String>,
    /// The hosts that are of the first host's kind, in their order. Any of them may take a launch that
    /// a serial run would give to the first ones.
    pub alike: Vec<usize>,
    /// The host that runs us and so all launchers, if it is one of the run's.
    pub runner: Option<usize>,
}

/// What one launch of a cell takes.
#[derive(Debug, Clone, PartialEq)]
pub struct Demand {
    pub hosts: HostDemand,
    /// The axes and values whose `before` must be in force. Only launches that agree in these can run at once.
    pub hooks: Vec<(String, String)>,
    /// How long the launch is expected to take.
    pub seconds: f64,
}

/// The hosts that a launch takes.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum HostDemand {
    /// So many of [`HostPool::alike`].
    Any(usize),
    /// These very hosts, in this order.
    These(Vec<usize>),
}

impl HostDemand {
    /// The number of hosts.
    pub fn width(&self) -> usize {
        match self {
            HostDemand::Any(count) => *count,
            HostDemand::These(hosts) => hosts.len(),
        }
    }
}

impl Plan {
    /// Whether the suite asks for launches side by side, and can have them.
    pub fn runs_side_by_side(&self) -> bool {
        self.suite.launch.parallel && self.obstacle().is_none()
    }

    /// What keeps launches from going side by side, whether the suite asks for that or not.
    pub fn obstacle(&self) -> Option<Obstacle> {
        if self.hosts.list.len() < 2 {
            return Some(Obstacle::OneHost);
        }
        if self.host_pool().alike.len() < 2 {
            return Some(Obstacle::NoHostAlike);
        }
        if self.compares_widths() {
            return Some(Obstacle::SidesOfDifferentWidths);
        }
        let launch = &self.suite.launch;
        if launch.launcher.is_some_and(|named| !named.is_told_hosts()) {
            return Some(Obstacle::LauncherWithoutHosts);
        }
        self.runnable().find_map(|cell| {
            let spec = LaunchSpec::new(self, cell).ok()?;
            let word = spec
                .mpi
                .suites_choice_of_hosts(launch, &spec.hosts, &spec.ranks)?;
            Some(Obstacle::HostsChosen(word))
        })
    }

    /// Whether a stated comparison is along the number of ranks, and that changes the number of hosts.
    fn compares_widths(&self) -> bool {
        let sets_width = |key: &str| [Key::RANKS, Key::RANKS_PER_HOST].contains(&Key::of(key));
        let zips = self.zips();
        let moves_width = |axis: &String| {
            let mut zipped = zips.iter().filter(|keys| keys.contains(axis)).flatten();
            sets_width(axis) || zipped.any(|key| sets_width(key))
        };
        if !self.compare.iter().any(|spec| moves_width(&spec.axis)) {
            return false;
        }
        let pool = self.host_pool();
        let mut widths = self
            .runnable()
            .map(|cell| self.host_demand(cell, &pool).width());
        let first = widths.next();
        widths.any(|width| Some(width) != first)
    }

    /// How many launches of one cell fit the hosts at once. `pool` is the [`Plan::host_pool`].
    pub(super) fn rounds_that_fit(&self, cell: &PlannedCell, pool: &HostPool) -> usize {
        let demand = self.demand(cell, pool);
        match demand.hosts {
            HostDemand::Any(width) if demand.hooks.is_empty() => (pool.alike.len() / width).max(1),
            _ => 1,
        }
    }

    /// The run's hosts, sorted for launches side by side.
    pub fn host_pool(&self) -> HostPool {
        let hosts = &self.hosts;
        let mut pool = HostPool {
            names: hosts.names().into_iter().map(str::to_owned).collect(),
            ..HostPool::default()
        };
        let here = system::host_name();
        let mut own_names = HashSet::new();
        for (index, differences) in self.differences_from_first_host().iter().enumerate() {
            let own_name = match hosts.seen.get(index) {
                Some(seen) if hosts.probed => &seen.name,
                _ => &pool.names[index],
            };
            // A host that is listed under two names must not get a launch under each.
            if own_names.insert(own_name) && differences.is_empty() {
                pool.alike.push(index);
            }
            if *own_name == here {
                pool.runner.get_or_insert(index);
            }
        }
        pool
    }

    /// What one launch of a cell takes. `pool` is the [`Plan::host_pool`].
    pub fn demand(&self, cell: &PlannedCell, pool: &HostPool) -> Demand {
        let with_commands = cell.axes.iter().filter(|value| value.has_commands());
        Demand {
            hosts: self.host_demand(cell, pool),
            hooks: with_commands
                .map(|value| (value.axis.clone(), value.name.clone()))
                .collect(),
            seconds: self.launch_seconds(cell),
        }
    }

    fn host_demand(&self, cell: &PlannedCell, pool: &HostPool) -> HostDemand {
        if let Some(named) = &cell.hosts {
            let index_of = |name| pool.names.iter().position(|known| known == name);
            let named = named.to_string();
            return HostDemand::These(named.split(',').filter_map(index_of).collect());
        }
        let settings = &cell.settings;
        let layout = self
            .hosts
            .distribute_ranks(settings.ranks.0, settings.ranks_per_host.0);
        let width = layout.map_or(1, |ranks_by_host| ranks_by_host.len());
        let first_hosts: Vec<usize> = (0..width).collect();
        if pool.alike.starts_with(&first_hosts) {
            HostDemand::Any(width)
        } else {
            // No other hosts would be the same mix of kinds.
            HostDemand::These(first_hosts)
        }
    }
}
