//! The limits of a suite and of its site, checked against the cells and put in the form that a run
//! stores.
//!
//! A site file serves many suites. So a limit of the site that is about none of this suite's points
//! is passed over, where a suite's own limit would be a mistake.

use std::collections::HashMap;

use miette::Result;

use super::gates::{GateReader, find_metric, stored_filter, usual_unit};
use super::select::CellFilter;
use super::{PlannedCell, hosts};
use crate::base::text::{closest, quantity};
use crate::model::{CATALOG, Limit, Reference, Statistic, hosts_spanned, is_default_setting};
use crate::suite::{LimitTable, MatrixKey, Node, Origin};

/// The limits that judge some of a suite's cells.
pub struct PlannedLimits<'s> {
    limits: Vec<(Scope<'s>, Limit)>,
    /// The limits that are about other suites or other cells, each by its name or as `file:line`.
    pub passed_over: Vec<String>,
}

/// Tells which cells a limit judges.
struct Scope<'s> {
    table: &'s LimitTable,
    filter: Option<CellFilter<'s>>,
    /// The number of the run's hosts.
    hosts: u32,
}

impl<'s> PlannedLimits<'s> {
    pub fn read(
        tables: &'s [LimitTable],
        reader: &GateReader,
        warnings: &mut Vec<String>,
    ) -> Result<PlannedLimits<'s>> {
        check_unique_names(tables)?;
        let mut planned = PlannedLimits {
            limits: Vec::new(),
            passed_over: Vec::new(),
        };
        for table in tables {
            let scope = Scope::new(table, reader)?;
            match read_limit(&scope, reader)? {
                Some(limit) => planned.limits.push((scope, limit)),
                None => {
                    check_unused_bounds(table)?;
                    warnings.extend(mistyped_kernel(table));
                    planned.passed_over.push(name_or_place(table));
                }
            }
        }
        Ok(planned)
    }

    /// Leaves out the limits for which `--where` has left no cell. Only one of the suite gets a warning.
    pub fn keep_those_about(&mut self, cells: &[PlannedCell], warnings: &mut Vec<String>) {
        for (scope, limit) in std::mem::take(&mut self.limits) {
            if cells.iter().any(|cell| scope.picks(cell)) {
                self.limits.push((scope, limit));
            } else if limit.from_site {
                self.passed_over.push(name_or_place(scope.table));
            } else {
                let place = scope.table.span.place();
                warnings.push(format!(
                    "{place}: --where leaves nothing for this limit, so it is left out"
                ));
            }
        }
    }

    /// Whether some limit judges a cell.
    pub fn judge(&self, cell: &PlannedCell) -> bool {
        self.limits.iter().any(|(scope, _)| scope.picks(cell))
    }

    /// Whether the limit of this name judges a cell.
    pub fn named_one_judges(&self, name: &str, cell: &PlannedCell) -> bool {
        let mut limits = self.limits.iter();
        limits.any(|(scope, limit)| limit.name.as_deref() == Some(name) && scope.picks(cell))
    }

    /// The limits as a run of these cells stores them.
    pub fn stored(&self, cells: &[PlannedCell]) -> Vec<Limit> {
        let mut stored = Vec::new();
        for (scope, limit) in &self.limits {
            let mut limit = limit.clone();
            if limit.from_site || scope.table.exact || scope.table.nodes.is_some() {
                let picked = (0..cells.len()).filter(|&index| scope.picks(&cells[index]));
                limit.cells = Some(picked.collect());
            }
            stored.push(limit);
        }
        stored
    }
}

impl<'s> Scope<'s> {
    fn new(table: &'s LimitTable, reader: &GateReader) -> Result<Scope<'s>> {
        let filter = match &table.filter {
            Some(selector) if serves_other_suites(table, reader) => Some(
                CellFilter::for_any_suite(selector, reader.resolver, reader.hosts)?,
            ),
            selector => reader.cell_filter(selector.as_ref())?,
        };
        Ok(Scope {
            table,
            filter,
            hosts: reader.hosts.machine_size().hosts,
        })
    }

    fn picks(&self, cell: &PlannedCell) -> bool {
        let table = self.table;
        let filter = self.filter.as_ref();
        filter.is_none_or(|filter| filter.matches(cell))
            && table.nodes.is_none_or(|nodes| nodes == self.nodes_of(cell))
            && (!table.exact || self.names_all_settings_of(cell))
    }

    fn nodes_of(&self, cell: &PlannedCell) -> u32 {
        let hosts = cell.hosts.as_ref().map_or(self.hosts, hosts::count);
        hosts_spanned(cell.settings.ranks.0, cell.settings.ranks_per_host.0, hosts)
    }

    /// Whether the limit's `where` names a key.
    fn names(&self, key: &MatrixKey) -> bool {
        let mut axes = self.table.filter.iter().flat_map(|filter| &filter.axes);
        axes.any(|axis| *axis.key == *key)
    }

    /// Whether the limit's `where` names each setting that the suite has changed in a cell.
    fn names_all_settings_of(&self, cell: &PlannedCell) -> bool {
        let mut changed = Vec::new();
        for key in cell.stated.iter() {
            if !matches!(key, MatrixKey::Measure(_))
                && let Some(value) = cell.value(key)
                && !is_default_setting(key.stored_key(), &value, &cell.kernel.info)
            {
                changed.push(key.clone());
            }
        }
        // Of the keys of `measure`, only these two change what the number means.
        if cell.measure.statistic != Statistic::default() {
            changed.push(MatrixKey::Measure("statistic".into()));
        }
        if cell.pinned_work().is_some() {
            changed.push(MatrixKey::Measure("work".into()));
        }
        changed.iter().all(|key| self.names(key))
    }
}

/// Whether a limit's `suite` names another suite.
fn is_for_another_suite(table: &LimitTable, reader: &GateReader) -> bool {
    let name = &reader.resolver.suite.name;
    table.suite.as_ref().is_some_and(|suite| suite != name)
}

/// Whether a limit may name what this suite lacks.
fn serves_other_suites(table: &LimitTable, reader: &GateReader) -> bool {
    table.span.is_in_site_file() || is_for_another_suite(table, reader)
}

/// Reads a limit. The result is `None` for one that is passed over.
fn read_limit(scope: &Scope, reader: &GateReader) -> Result<Option<Limit>> {
    let table = scope.table;
    let from_site = table.span.is_in_site_file();
    let cells: Vec<&PlannedCell> = reader
        .cells
        .iter()
        .filter(|cell| scope.picks(cell))
        .collect();
    if is_for_another_suite(table, reader) || (cells.is_empty() && from_site) {
        return Ok(None);
    }
    if cells.is_empty() {
        let hint = "its `where` matches, but `nodes` or `exact` rules out each of those cells";
        return Err(table.span.error("this limit matches no cell", hint));
    }
    // A bundled kernel has the same metrics in every suite, so a limit on another could never apply.
    let is_bundled = |cell: &&PlannedCell| matches!(cell.kernel.origin, Origin::Bundled(_));
    let names_bundled = scope.names(&MatrixKey::Kernel) && cells.iter().all(is_bundled);
    let metric = match find_metric(&table.metric, cells.iter().copied()) {
        Ok(metric) => metric,
        Err(error) if !from_site || names_bundled => return Err(error),
        Err(_) => return Ok(None),
    };
    Ok(Some(Limit {
        name: table.name.as_deref().cloned(),
        filter: stored_filter(scope.filter.as_ref()),
        metric: metric.name.to_owned(),
        worst: table.worst,
        from_site,
        ..read_bounds(table, metric.unit)?
    }))
}

/// A warning if a limit names a kernel that is nearly a bundled one. It may also be another suite's plugin.
fn mistyped_kernel(table: &LimitTable) -> Option<String> {
    let kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
    let bundled: Vec<&str> = kernels.map(|kernel| kernel.name.as_str()).collect();
    let mut axes = table.filter.iter().flat_map(|filter| &filter.axes);
    for node in &axes.find(|axis| *axis.key == MatrixKey::Kernel)?.values {
        let name = node.text().ok()?.to_ascii_lowercase();
        if !bundled.contains(&name.as_str())
            && let Some(near) = closest(&name, &bundled)
        {
            let place = node.span.place();
            return Some(format!(
                "{place}: no kernel is named {name:?}; did you mean {near:?}?"
            ));
        }
    }
    None
}

/// Checks the bounds of a limit that is passed over, as far as the metric's name tells their unit.
fn check_unused_bounds(table: &LimitTable) -> Result<()> {
    let metric = table.metric.text()?.to_ascii_lowercase();
    let Some(unit) = usual_unit(&metric) else {
        return Ok(());
    };
    // A program may report a rate in a unit of its own, such as GFLOP/s.
    let mut bounds = [&table.min, &table.max, &table.reference]
        .into_iter()
        .flatten();
    let is_own_rate = |node: &Node| node.text().is_ok_and(|text| text.ends_with("/s"));
    if metric == "rate" && bounds.any(is_own_rate) {
        return Ok(());
    }
    read_bounds(table, unit).map(drop)
}

/// A limit that has only the bounds or the reference of a table, in the metric's `unit`.
fn read_bounds(table: &LimitTable, unit: &str) -> Result<Limit> {
    let min = read_bound(table.min.as_ref(), unit)?;
    let max = read_bound(table.max.as_ref(), unit)?;
    if let Some(min) = min
        && let Some(max) = max
        && min > max
    {
        let message = "this limit's `min` is above its `max`";
        return Err(table.span.error(message, "swap them"));
    }
    Ok(Limit {
        min,
        max,
        reference: read_reference(table, unit)?,
        ..Limit::default()
    })
}

fn name_or_place(table: &LimitTable) -> String {
    match &table.name {
        Some(name) => name.value.clone(),
        None => table.span.place(),
    }
}

/// Reads a limit's `min` or `max`: a plain number in the metric's unit, or text with a unit.
fn read_bound(node: Option<&Node>, unit: &str) -> Result<Option<f64>> {
    let Some(node) = node else {
        return Ok(None);
    };
    let bound = match node.scalar()?.as_number() {
        Some(number) => number,
        None => node.parse(|text| quantity::in_unit(text, unit))?,
    };
    Ok(Some(bound))
}

/// Reads a limit's `reference` and `tolerance`.
fn read_reference(table: &LimitTable, unit: &str) -> Result<Option<Reference>> {
    let (Some(node), Some(tolerance)) = (&table.reference, table.tolerance) else {
        return Ok(None);
    };
    match read_bound(Some(node), unit)? {
        Some(value) if value > 0.0 => Ok(Some(Reference { value, tolerance })),
        _ => {
            let hint = "a tolerance is a share of the reference; use `min` or `max` here";
            Err(node.span.error("a reference must be above 0", hint))
        }
    }
}

fn check_unique_names(tables: &[LimitTable]) -> Result<()> {
    let mut places = HashMap::new();
    for name in tables.iter().filter_map(|table| table.name.as_ref()) {
        if let Some(first) = places.insert(name.as_str(), &name.span) {
            let message = format!("two limits are named {:?}", name.value);
            let hint = format!("the other is at {}; rename or remove one", first.place());
            return Err(name.span.error(message, hint));
        }
    }
    Ok(())
}
