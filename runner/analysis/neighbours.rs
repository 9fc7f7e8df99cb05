//! Tells from a cell's controls, which ran alone, whether launches beside it have slowed it.
//!
//! The burden of proof is on the launches side by side. A needless control costs only time, but a
//! disturbance that is missed gives a wrong number.

use std::collections::{BTreeMap, BTreeSet};

use itertools::Itertools;

use super::point::{as_cost, series_value};
use super::stats;
use crate::base::text::change;
use crate::model::{Control, Header, Launch};
use crate::store::Run;

/// Launches side by side may be slower than the controls by this fraction, or by half of a smaller margin.
const TOLERATED_SLOWDOWN: f64 = 0.05;
/// The launches that are slower than the median by this factor are judged apart, if they are at least
/// [`MIN_SLOW_SHARE`] of all. A full link may lie between only some of the hosts.
const SLOW_LAUNCH: f64 = 1.25;
const MIN_SLOW_SHARE: f64 = 0.15;
/// It takes so many early launches, and as many late ones, to tell that the machine is slowing down.
const MIN_LAUNCHES_FOR_DRIFT: usize = 3;
/// So many controls in a row must be faster to show a disturbance.
const CONTROLS_TO_SHOW: usize = 6;
/// Fewer are enough if the slowest of them is faster by [`GROSS_SLOWDOWN`].
const CONTROLS_TO_SHOW_GROSS: usize = 3;
const GROSS_SLOWDOWN: f64 = 1.5;
/// A sweep is judged in this many bands of neighbouring sizes, since a full link may slow only the
/// largest, and any one size is noisy.
const BANDS: usize = 4;

/// What the controls so far say of one cell.
#[derive(Debug, Clone, PartialEq)]
pub enum ControlOutcome<'a> {
    /// The cell has no launch beside others, or the controls are no faster.
    Undisturbed,
    /// Another control is needed. It is to run on the hosts of `typical`, so that no host is taken
    /// for a neighbour.
    NeedsControl { typical: &'a Launch },
    /// The launches side by side cost `slowdown` times as much as the controls.
    Disturbed { typical: &'a Launch, slowdown: f64 },
}

/// For each size, the cost of a launch by the first of its metrics that is a time or a rate.
pub fn launch_costs(header: &Header, cell: usize, launch: &Launch) -> Vec<(u64, f64)> {
    costs_by(header, cell, launch, None)
}

/// A launch's costs by each metric that a comparison or a limit names, as far as it has them.
pub fn named_costs(
    header: &Header,
    cell: usize,
    launch: &Launch,
) -> BTreeMap<String, Vec<(u64, f64)>> {
    let mut all = BTreeMap::new();
    for metric in named_metrics(header) {
        let costs = costs_by(header, cell, launch, Some(metric));
        if !costs.is_empty() {
            all.insert(metric.to_owned(), costs);
        }
    }
    all
}

fn named_metrics(header: &Header) -> BTreeSet<&str> {
    let compared = header.compare.iter().flat_map(|spec| &spec.metrics);
    let limited = header.limits.iter().map(|limit| &limit.metric);
    compared.chain(limited).map(String::as_str).collect()
}

/// For each size, the cost of a launch by this metric, or without one by its first time or rate.
fn costs_by(
    header: &Header,
    cell: usize,
    launch: &Launch,
    metric: Option<&str>,
) -> Vec<(u64, f64)> {
    let cell = &header.cells[cell];
    let metrics = header.kernel_of(cell).map_or(&[][..], |info| &info.metrics);
    let mut costs = Vec::new();
    for measurement in &launch.sizes {
        let mut wanted = metrics.iter().filter(|info| match metric {
            Some(name) => info.name == name,
            None => change::is_speed(&info.unit),
        });
        let cost = wanted.find_map(|info| {
            let series = measurement
                .series
                .iter()
                .find(|one| one.metric == info.name)?;
            let value = series_value(measurement, series, cell.statistic)?;
            Some(as_cost(value, info.better))
        });
        if let Some(cost) = cost.filter(|cost| cost.is_normal() && *cost > 0.0) {
            costs.push((measurement.size, cost));
        }
    }
    costs
}

/// The good launches of one cell that ran beside others.
pub struct CrowdedLaunches<'a> {
    run: &'a Run,
    cell: usize,
    /// The metric of the costs, unless it is the first time or rate.
    metric: Option<&'a str>,
    /// Each launch with its costs, from the quickest at the largest size to the slowest.
    launches: Vec<Costed<'a>>,
    /// How many launches the run had once the latest of these had ended.
    latest: usize,
}

impl<'a> CrowdedLaunches<'a> {
    /// Those of each cell that has any, and whose launches have more than one host.
    pub fn of_run(run: &'a Run) -> Vec<CrowdedLaunches<'a>> {
        let crowded = run
            .launches
            .iter()
            .enumerate()
            .filter(|(_, one)| one.may_be_disturbed());
        let mut all = Vec::new();
        for (cell, members) in crowded.into_group_map_by(|(_, launch)| launch.cell) {
            let latest = members[members.len() - 1].0 + 1;
            let mut launches = Vec::new();
            for (_, launch) in members {
                let costs = launch_costs(&run.header, cell, launch);
                if !costs.is_empty() {
                    launches.push((launch, costs));
                }
            }
            launches.sort_by(|(_, one), (_, other)| last_cost(one).total_cmp(&last_cost(other)));
            if !launches.is_empty() {
                all.push(CrowdedLaunches {
                    run,
                    cell,
                    metric: None,
                    launches,
                    latest,
                });
            }
        }
        all.sort_by_key(|crowded| crowded.cell);
        all
    }

    pub fn cell(&self) -> usize {
        self.cell
    }

    /// The median launch's cost at its largest size.
    pub fn typical_cost(&self) -> f64 {
        last_cost(&self.launches[self.launches.len() / 2].1)
    }

    /// How hard the median launch presses the network, in a unit that only serves for ranking. It is 0
    /// for a program that tells no sizes.
    pub fn pressure(&self) -> f64 {
        let (launch, costs) = &self.launches[self.launches.len() / 2];
        let cell = &self.run.header.cells[self.cell];
        let main = self
            .run
            .header
            .kernel_of(cell)
            .and_then(|info| info.metrics.first());
        let is_bandwidth = main.is_some_and(|info| info.unit == "B/s");
        let rate = |&(size, cost): &(u64, f64)| {
            if is_bandwidth {
                1.0 / cost
            } else {
                size as f64 / cost
            }
        };
        launch.hosts.len() as f64 * costs.iter().map(rate).fold(0.0, f64::max)
    }

    /// The slowest launch's cost over the quickest one's.
    pub fn scatter(&self) -> f64 {
        let (_, quickest) = &self.launches[0];
        let (_, slowest) = &self.launches[self.launches.len() - 1];
        last_cost(slowest) / last_cost(quickest)
    }

    pub fn has_controls(&self) -> bool {
        !self.controls().is_empty()
    }

    /// The launches' median cost over that of the cell's median control, at all sizes together.
    pub fn slowdown(&self) -> Option<f64> {
        let medians = self.median_costs();
        let controls = self.controls().into_iter();
        stats::median(controls.filter_map(|control| slowdown(&medians, &control.costs)))
    }

    /// The cell's controls, the latest last.
    fn controls(&self) -> Vec<&'a Control> {
        let all = self.run.header.parallel.controls.iter();
        all.filter(|control| control.cell == self.cell).collect()
    }

    /// Holds the launches against the cell's controls: by their first time or rate, and by each metric
    /// that is gated. The first of these that does not clear the cell gives the outcome.
    pub fn outcome(&self) -> ControlOutcome<'a> {
        let named = named_metrics(&self.run.header).into_iter().map(Some);
        for metric in [None].into_iter().chain(named) {
            for part in self.parts_by(metric) {
                let outcome = part.outcome_by_median();
                if outcome != ControlOutcome::Undisturbed {
                    return outcome;
                }
            }
        }
        ControlOutcome::Undisturbed
    }

    /// The launches with their costs by a metric. If many are far slower than the median, those are a
    /// part of their own. So are the latest ones, if the machine was slowing down.
    fn parts_by(&self, metric: Option<&'a str>) -> Vec<CrowdedLaunches<'a>> {
        let mut usual = Vec::new();
        for &(launch, _) in &self.launches {
            let costs = costs_by(&self.run.header, self.cell, launch, metric);
            if !costs.is_empty() {
                usual.push((launch, costs));
            }
        }
        usual.sort_by(|(_, one), (_, other)| last_cost(one).total_cmp(&last_cost(other)));
        let Some((_, median)) = usual.get(usual.len() / 2) else {
            return Vec::new();
        };
        let bound = SLOW_LAUNCH * last_cost(median);
        let latest = latest_if_slowing(&usual);
        let first_slow = usual.partition_point(|(_, costs)| last_cost(costs) <= bound);
        let slow_count = usual.len() - first_slow;
        let mut slow = None;
        if slow_count >= 2 && slow_count as f64 >= MIN_SLOW_SHARE * usual.len() as f64 {
            slow = Some(usual.split_off(first_slow));
        }
        let part = |launches| CrowdedLaunches {
            metric,
            launches,
            ..*self
        };
        let parts = [Some(usual), slow, latest].into_iter().flatten();
        parts.map(part).collect()
    }

    /// Holds the median launch against the latest controls that ran on the hosts of one of these launches.
    fn outcome_by_median(&self) -> ControlOutcome<'a> {
        let (typical, _) = self.launches[self.launches.len() / 2];
        let mut controls = self.controls();
        controls.retain(|control| self.is_held_against(control));
        let latest = &controls[controls.len().saturating_sub(CONTROLS_TO_SHOW)..];
        if latest.is_empty() {
            return ControlOutcome::NeedsControl { typical };
        }
        if self.slowdown_against(latest, 1.0).is_none() {
            return ControlOutcome::Undisturbed;
        }
        // The machine may have changed since an older control, so only later ones can convict.
        let fresh = &latest[latest.partition_point(|control| control.after < self.latest)..];
        let shown = match fresh.len() {
            CONTROLS_TO_SHOW => self.slowdown_against(fresh, 1.0),
            CONTROLS_TO_SHOW_GROSS.. => self.slowdown_against(fresh, GROSS_SLOWDOWN),
            _ => None,
        };
        match shown {
            Some(slowdown) => ControlOutcome::Disturbed { typical, slowdown },
            None => ControlOutcome::NeedsControl { typical },
        }
    }

    /// Whether a control ran where one of these launches did. So did one that was made for them, even if
    /// it had to take other hosts.
    fn is_held_against(&self, control: &Control) -> bool {
        let mut launches = self.launches.iter();
        launches
            .any(|(launch, _)| launch.hosts == control.hosts || launch.hosts == control.meant_hosts)
    }

    /// A control's costs by the metric of these launches.
    fn costs_of<'c>(&self, control: &'c Control) -> &'c [(u64, f64)] {
        match self.metric {
            Some(name) => control.named_costs.get(name).map_or(&[], Vec::as_slice),
            None => &control.costs,
        }
    }

    fn tolerated_slowdown(&self) -> f64 {
        let margins = self
            .run
            .header
            .compare
            .iter()
            .filter_map(|spec| spec.margin);
        let smaller =
            margins.filter(|margin| (f64::MIN_POSITIVE..TOLERATED_SLOWDOWN).contains(margin));
        1.0 + smaller
            .map(|margin| margin / 2.0)
            .fold(TOLERATED_SLOWDOWN, f64::min)
    }

    /// The greatest slowdown against the controls' median, among the bands in which it is more than is
    /// tolerated, and in which even the slowest control is faster by the factor `beyond`.
    fn slowdown_against(&self, controls: &[&Control], beyond: f64) -> Option<f64> {
        let medians = self.median_costs();
        let mut slowdowns = Vec::new();
        for band in medians.chunks(medians.len().div_ceil(BANDS)) {
            let against_each = controls
                .iter()
                .filter_map(|control| slowdown(band, self.costs_of(control)));
            let against_each = stats::sorted(against_each);
            if let Some(median) = stats::median(against_each.iter().copied())
                && median > self.tolerated_slowdown()
                && against_each[0] > beyond
            {
                slowdowns.push(median);
            }
        }
        slowdowns.into_iter().reduce(f64::max)
    }

    /// The median cost at each size, in ascending order of size.
    fn median_costs(&self) -> Vec<(u64, f64)> {
        let all_costs = self
            .launches
            .iter()
            .flat_map(|(_, costs)| costs.iter().copied());
        let mut medians = Vec::new();
        for (size, costs) in all_costs.into_group_map() {
            medians.extend(stats::median(costs).map(|median| (size, median)));
        }
        medians.sort_by_key(|(size, _)| *size);
        medians
    }
}

/// A launch with its cost at each size.
type Costed<'a> = (&'a Launch, Vec<(u64, f64)>);

/// The latest third of these launches, in their order, if each is slower than all of the earliest third.
/// The controls come later still, so the machine's drift would hide a disturbance of the others.
fn latest_if_slowing<'a>(launches: &[Costed<'a>]) -> Option<Vec<Costed<'a>>> {
    let third = launches.len() / 3;
    if third < MIN_LAUNCHES_FOR_DRIFT {
        return None;
    }
    let mut by_time = Vec::from_iter(0..launches.len());
    // Launches that began together must not stay in the order of their costs.
    by_time.sort_by_key(|&index| launches[index].0.round);
    by_time.sort_by(|&one, &other| {
        launches[one]
            .0
            .started
            .total_cmp(&launches[other].0.started)
    });
    let earliest = &by_time[..third];
    let latest = &by_time[by_time.len() - third..];
    let cost = |&index: &usize| last_cost(&launches[index].1);
    let slowest_early = earliest.iter().map(cost).fold(0.0, f64::max);
    if latest.iter().map(cost).any(|late| late <= slowest_early) {
        return None;
    }
    Some(
        latest
            .iter()
            .sorted()
            .map(|&index| launches[index].clone())
            .collect(),
    )
}

fn last_cost(costs: &[(u64, f64)]) -> f64 {
    costs.last().map_or(0.0, |(_, cost)| *cost)
}

/// The geometric mean of these costs over a control's, at the sizes that the control has.
fn slowdown(costs: &[(u64, f64)], control: &[(u64, f64)]) -> Option<f64> {
    let mut logarithms = Vec::new();
    for (size, cost) in costs {
        if let Some((_, alone)) = control.iter().find(|(known, _)| known == size) {
            logarithms.push((cost / alone).ln());
        }
    }
    Some(stats::mean(&logarithms)?.exp())
}
