//! How long a plan's launches take side by side. It follows the rules of `engine::drive::parallel`, with
//! hosts that are never idle without need, and with no disturbance.

use std::collections::HashMap;

use itertools::Itertools;

use crate::analysis::comparison_groups;
use crate::engine::drive::{control_seconds, longest_chain_seconds};
use crate::suite::plan::{Demand, HostDemand, Plan, RoundsToCount};

/// Some launches of one cell.
struct Work<'a> {
    demand: &'a Demand,
    launches: u32,
}

impl Work<'_> {
    fn seconds(&self) -> f64 {
        f64::from(self.launches) * self.demand.seconds
    }
}

/// How long the run's launches take in the way that it will make them.
pub fn expected_seconds(plan: &Plan, counted: RoundsToCount) -> f64 {
    if plan.runs_side_by_side() {
        seconds_side_by_side(plan, counted)
    } else {
        plan.estimate(counted).seconds
    }
}

/// How long the run's launches and their controls take side by side.
pub fn seconds_side_by_side(plan: &Plan, counted: RoundsToCount) -> f64 {
    let header = plan.header();
    let groups = comparison_groups(&header);
    let pool = plan.host_pool();
    let hosts = pool.alike.len();
    let mut demands = HashMap::new();
    for (index, cell) in plan.cells.iter().enumerate() {
        if cell.skip.is_none() {
            demands.insert(index, plan.demand(cell, &pool));
        }
    }

    // Cells that need other commands in force take turns, in each round unless they run in blocks.
    let by_hooks = demands
        .iter()
        .into_group_map_by(|(_, demand)| &demand.hooks);
    let switches_each_round = by_hooks.len() > 1 && header.blocked_axes.is_empty();
    let mut seconds = 0.0;
    for members in by_hooks.into_values() {
        let rounds_of = |cell: usize| counted.of(&plan.cells[cell]);
        let most_rounds = members.iter().map(|(cell, _)| rounds_of(**cell)).max();
        let stretches = match most_rounds {
            Some(rounds) if switches_each_round => rounds,
            _ => 1,
        };
        let mut stretch = Vec::new();
        let mut stretch_demands = HashMap::new();
        for (&cell, demand) in members {
            let launches = rounds_of(cell).div_ceil(stretches);
            stretch.push(Work { demand, launches });
            stretch_demands.insert(cell, demand.clone());
        }
        let longest_chain = longest_chain_seconds(&groups, &stretch_demands);
        seconds += f64::from(stretches) * seconds_to_fill(&stretch, hosts).max(longest_chain);
    }

    // Only a launch that uses the network beside another one needs a control.
    demands.retain(|_, demand| demand.hosts.width() > 1);
    let narrowest = demands.values().map(|demand| demand.hosts.width()).min();
    demands.retain(|_, demand| demand.hosts.width() + narrowest.unwrap_or(0) <= hosts);
    let with_controls = seconds + control_seconds(&header, &demands, seconds);
    with_controls.min(plan.estimate(counted).seconds)
}

/// How long so many hosts take for some work, if they are packed as tightly as its widths allow.
fn seconds_to_fill(work: &[Work], hosts: usize) -> f64 {
    let mut host_seconds = 0.0;
    let mut by_width: HashMap<usize, f64> = HashMap::new();
    let mut by_named_host: HashMap<usize, f64> = HashMap::new();
    for one in work {
        let width = one.demand.hosts.width();
        host_seconds += width as f64 * one.seconds();
        match &one.demand.hosts {
            HostDemand::Any(_) => *by_width.entry(width).or_default() += one.seconds(),
            HostDemand::These(named) => {
                for &host in named {
                    *by_named_host.entry(host).or_default() += one.seconds();
                }
            }
        }
    }
    let mut longest = by_named_host
        .into_values()
        .fold(host_seconds / hosts as f64, f64::max);
    let mut at_least_as_wide = 0.0;
    for (width, seconds) in by_width
        .into_iter()
        .sorted_by_key(|(width, _)| *width)
        .rev()
    {
        at_least_as_wide += seconds;
        longest = longest.max(at_least_as_wide / (hosts / width).max(1) as f64);
    }
    longest
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The time that 8 hosts take for so many launches of one second on each of these sets of hosts.
    fn on_eight_hosts<const N: usize>(launches: u32, hosts: [HostDemand; N]) -> f64 {
        let demands = hosts.map(|hosts| Demand {
            hosts,
            hooks: Vec::new(),
            seconds: 1.0,
        });
        let work = demands.each_ref().map(|demand| Work { demand, launches });
        seconds_to_fill(&work, 8)
    }

    #[test]
    fn hosts_are_filled_as_far_as_the_widths_and_the_named_hosts_allow() {
        use HostDemand::{Any, These};
        assert_eq!(on_eight_hosts(8, [Any(1), Any(2), Any(8)]), 11.0);
        assert_eq!(on_eight_hosts(8, [Any(3)]), 4.0);
        assert_eq!(on_eight_hosts(8, [Any(5), Any(6), Any(1)]), 16.0);
        assert_eq!(
            on_eight_hosts(8, [These(vec![0, 1]), These(vec![1, 2])]),
            16.0
        );
    }
}
