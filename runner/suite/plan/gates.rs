//! The suite's comparisons, checked against the cells and put in the form that a run stores. The
//! module `limits` does the same for its limits.

use itertools::Itertools;
use miette::Result;

use super::PlannedCell;
use super::choice::{Choice, check_declared, choices};
use super::limits::PlannedLimits;
use super::select::{CellFilter, values_hint, values_of};
use crate::base::text::one_of;
use crate::base::text::source::{Span, Spanned};
use crate::model::{self, CompareSpec, Key, ProgramTime, Value, default_max_rounds};
use crate::site::hosts::Hosts;
use crate::suite::{Axis, CompareTable, MatrixKey, Node, Origin, Resolver, SuiteSelector};

/// A comparison, with the filter for the cells that it judges.
pub struct Gate<'s> {
    pub spec: CompareSpec,
    span: &'s Span,
    /// The gate's `where`. Without one, it judges all cells.
    filter: Option<CellFilter<'s>>,
    /// Only a comparison within the run has a baseline.
    baseline: Option<Baseline>,
}

/// The axis of a comparison, and the value of it that the others are compared with.
struct Baseline {
    key: MatrixKey,
    value: Value,
}

/// The figures that decide whether a gate gets enough launches to be able to fail at all.
pub struct GateSize {
    /// Where the gate was typed, as `file:line`.
    pub place: String,
    /// How many points the gate judges, counting each metric.
    pub points: usize,
    /// The rounds that are due to the judged cell that may get the fewest launches.
    pub rounds: u32,
    /// The rounds that the same cell may get while the gate is undecided.
    pub max_rounds: Option<u32>,
}

/// Reads `[compare]` tables, and the `where` of any gate.
pub struct GateReader<'a> {
    pub resolver: &'a Resolver,
    pub hosts: &'a Hosts,
    /// All of the suite's cells, before `--where` is applied.
    pub cells: &'a [PlannedCell],
}

impl GateReader<'_> {
    pub fn comparisons<'s>(&self, tables: &'s [CompareTable]) -> Result<Vec<Gate<'s>>> {
        tables.iter().map(|table| self.comparison(table)).collect()
    }

    /// Resolves a gate's `where`, which must match some cell.
    pub(super) fn cell_filter<'s>(
        &self,
        selector: Option<&'s SuiteSelector>,
    ) -> Result<Option<CellFilter<'s>>> {
        let Some(selector) = selector else {
            return Ok(None);
        };
        let filter = CellFilter::new(selector, self.resolver, self.hosts)?;
        filter.check_matches(self.cells)?;
        Ok(Some(filter))
    }

    fn comparison<'s>(&self, table: &'s CompareTable) -> Result<Gate<'s>> {
        let filter = self.cell_filter(table.filter.as_ref())?;
        let mut metrics = Vec::new();
        for node in &table.metrics {
            let metric = find_metric(node, matching_cells(filter.as_ref(), self.cells))?;
            metrics.push(metric.name.to_owned());
        }
        let mut spec = CompareSpec {
            filter: stored_filter(filter.as_ref()),
            margin: table.margin,
            scaling: table.scaling.as_deref().copied(),
            require: table.require.clone(),
            metrics: metrics.into_iter().unique().collect(),
            ..CompareSpec::new(Key::Run.to_string(), "".into())
        };
        let baseline = if table.between_runs {
            None
        } else {
            let baseline = self.baseline(table, matching_cells(filter.as_ref(), self.cells))?;
            spec.axis = baseline.key.to_string();
            spec.baseline = baseline.value.clone();
            Some(baseline)
        };
        Ok(Gate {
            spec,
            span: &table.span,
            filter,
            baseline,
        })
    }

    /// Finds and checks the axis and the baseline of a comparison among these cells.
    fn baseline<'c>(
        &self,
        table: &CompareTable,
        cells: impl Iterator<Item = &'c PlannedCell> + Clone,
    ) -> Result<Baseline> {
        let stated = super::stated_keys(&self.resolver.suite);
        let mut varying: Vec<MatrixKey> = stated.iter().cloned().collect();
        varying.retain(|key| values_of(key, cells.clone()).len() > 1);

        let axis = Axis {
            key: compared_key(table, &varying)?,
            values: table.baseline.iter().cloned().collect(),
        };
        let key = &axis.key;
        check_declared(&axis, self.resolver.kernels.values())?;
        let present = values_of(key, cells);
        let typed = choices(&axis, self.resolver, self.hosts, self.hosts.machine_size())?;
        let Some(first) = present.first() else {
            let message = format!("`{}` is not in the matrix", key.value);
            return Err(key.span.error(message, axes_hint(&varying)));
        };
        let value = match &table.baseline {
            Some(node) => self.typed_baseline(node, &typed, key, &present)?,
            None => first.clone(),
        };

        if present.len() == 1 && !stated.contains(&key.value) {
            let message = format!("`{}` is not an axis of the matrix", key.value);
            return Err(key.span.error(message, axes_hint(&varying)));
        }
        if let Some(scaling) = &table.scaling
            && !present.iter().all(is_positive_number)
        {
            let message = format!(
                "`{}` has values that are not positive numbers, so nothing scales with it",
                key.value
            );
            let hint = "compare along `ranks` or `threads`";
            return Err(scaling.span.error(message, hint));
        }
        Ok(Baseline {
            key: axis.key.value,
            value,
        })
    }

    /// The value among `present` that a typed `baseline` means. `typed` is what `node` was read as.
    fn typed_baseline(
        &self,
        node: &Node,
        typed: &[Choice<'_>],
        key: &MatrixKey,
        present: &[Value],
    ) -> Result<Value> {
        let [choice] = typed else {
            let message = "a baseline is one value";
            return Err(node.span.error(message, values_hint(key, present)));
        };
        for value in choice.values(self.resolver)? {
            if present.contains(&value) {
                return Ok(value);
            }
        }
        let message = format!("this baseline is not among the values of `{key}` in the matrix");
        Err(node.span.error(message, values_hint(key, present)))
    }
}

/// The key that a comparison names, or else the only key that varies.
fn compared_key(table: &CompareTable, varying: &[MatrixKey]) -> Result<Spanned<MatrixKey>> {
    if let Some(key) = &table.axis {
        return Ok(key.clone());
    }
    if let [only] = varying {
        return Ok(table.span.with(only.clone()));
    }
    let message = "this comparison names no `axis`";
    Err(table.span.error(message, axes_hint(varying)))
}

/// A hint that lists the keys along which a comparison could be made.
fn axes_hint(varying: &[MatrixKey]) -> String {
    if varying.is_empty() {
        let hint = "give some key of the matrix several values, or write axis = \"run\" for `compare BASE NEW`";
        return hint.to_owned();
    }
    one_of(varying.iter().map(MatrixKey::to_string))
}

fn is_positive_number(value: &Value) -> bool {
    value.as_number().is_some_and(|number| number > 0.0)
}

pub(super) fn stored_filter(filter: Option<&CellFilter<'_>>) -> model::Selector {
    filter.map(CellFilter::stored_selector).unwrap_or_default()
}

/// A metric that a gate names.
pub(super) struct GatedMetric<'c> {
    /// The name as a kernel spells it.
    pub name: &'c str,
    pub unit: &'c str,
}

/// Looks a typed metric up among those of these cells' kernels.
pub(super) fn find_metric<'c>(
    node: &'c Node,
    cells: impl Iterator<Item = &'c PlannedCell> + Clone,
) -> Result<GatedMetric<'c>> {
    let name = node.text()?;
    let declared = cells.clone().flat_map(|cell| &cell.kernel.info.metrics);
    for metric in declared.clone() {
        if metric.name.eq_ignore_ascii_case(name) {
            return Ok(GatedMetric {
                name: &metric.name,
                unit: &metric.unit,
            });
        }
    }
    if !cells.clone().any(has_unknown_metrics) {
        let names = declared.map(|metric| metric.name.as_str());
        return Err(node.span.unknown("metric", name, names.sorted().dedup()));
    }
    let unit = unit_of_undeclared_metric(name, cells);
    Ok(GatedMetric { name, unit })
}

/// Whether a cell's kernel declares no metrics yet, and so may turn out to have any.
fn has_unknown_metrics(cell: &PlannedCell) -> bool {
    cell.kernel.info.metrics.is_empty()
        && matches!(cell.kernel.origin, Origin::Program(..) | Origin::Unseen(_))
}

/// The unit that a program's pattern gives a metric, or else the usual one for the metric's name.
fn unit_of_undeclared_metric<'c>(
    name: &str,
    cells: impl Iterator<Item = &'c PlannedCell>,
) -> &'c str {
    for cell in cells {
        let Origin::Program(_, program) = &cell.kernel.origin else {
            continue;
        };
        for pattern in &program.table.patterns {
            if pattern.metric.name == name {
                return &pattern.metric.unit;
            }
        }
    }
    usual_unit(name).unwrap_or("")
}

/// The base unit that goes with a metric's name, if the name is one of mpitrial's own.
pub(super) fn usual_unit(name: &str) -> Option<&'static str> {
    if ProgramTime::ALL.iter().any(|time| time.name() == name) {
        return Some("s");
    }
    match name {
        "time" => Some("s"),
        "bandwidth" => Some("B/s"),
        "rate" => Some("1/s"),
        _ => None,
    }
}

/// The cells that a filter matches, or all cells if there is no filter.
fn matching_cells<'c>(
    filter: Option<&CellFilter<'_>>,
    cells: &'c [PlannedCell],
) -> impl Iterator<Item = &'c PlannedCell> + Clone {
    cells
        .iter()
        .filter(move |cell| filter.is_none_or(|filter| filter.matches(cell)))
}

/// Gives a default `max_rounds` to the cells that a gate within the run judges.
pub fn allow_more_rounds(cells: &mut [PlannedCell], comparisons: &[Gate], limits: &PlannedLimits) {
    let with_margin: Vec<_> = comparisons
        .iter()
        .filter(|gate| gate.baseline.is_some() && gate.spec.margin.is_some())
        .collect();
    for cell in cells {
        if cell.measure.max_rounds.is_some() {
            continue;
        }
        let is_gated = with_margin.iter().any(|gate| gate.picks(cell)) || limits.judge(cell);
        if is_gated {
            cell.measure.max_rounds = Some(default_max_rounds(cell.measure.rounds));
            cell.measure.max_rounds_is_default = true;
        }
    }
}

impl Gate<'_> {
    fn picks(&self, cell: &PlannedCell) -> bool {
        let filter = self.filter.as_ref();
        filter.is_none_or(|filter| filter.matches(cell))
    }

    /// Whether `--where` has left the gate anything to judge. If not, a warning is added.
    pub fn survives(&self, cells: &[PlannedCell], warnings: &mut Vec<String>) -> bool {
        let mut picked = matching_cells(self.filter.as_ref(), cells);
        let survives = match &self.baseline {
            None => picked.next().is_some(),
            Some(baseline) => {
                let values = values_of(&baseline.key, picked);
                values.len() > 1 && values.contains(&baseline.value)
            }
        };
        if !survives {
            warnings.push(format!(
                "{}: --where leaves nothing for this comparison, so it is left out",
                self.span.place()
            ));
        }
        survives
    }

    /// The size of a comparison. It is `None` if the comparison has no margin or judges no cell.
    pub fn size(&self, cells: &[PlannedCell]) -> Option<GateSize> {
        let has_margin = self.spec.margin.is_some();
        if !has_margin {
            return None;
        }
        let judged = matching_cells(self.filter.as_ref(), cells)
            .filter(|cell| cell.skip.is_none() && self.is_new_side(cell));
        let sizes: usize = judged
            .clone()
            .map(|cell| self.size_count(cell).max(1))
            .sum();
        let least_launched =
            judged.min_by_key(|cell| self.max_rounds(cell).unwrap_or(cell.measure.rounds))?;
        Some(GateSize {
            place: self.span.place(),
            points: sizes * self.spec.metrics.len().max(1),
            rounds: least_launched.measure.rounds,
            max_rounds: self.max_rounds(least_launched),
        })
    }

    /// Whether a cell is compared with the baseline. Between runs, every cell is.
    fn is_new_side(&self, cell: &PlannedCell) -> bool {
        let Some(baseline) = &self.baseline else {
            return true;
        };
        let value = cell.value(&baseline.key);
        value.is_some_and(|value| value != baseline.value)
    }

    /// How many of a cell's sizes the comparison judges.
    fn size_count(&self, cell: &PlannedCell) -> usize {
        match &self.filter {
            Some(filter) => filter.sizes_of(cell).len(),
            None => cell.sizes.len(),
        }
    }

    /// A cell's `max_rounds`. Only a comparison within the run gets further rounds.
    fn max_rounds(&self, cell: &PlannedCell) -> Option<u32> {
        match self.baseline {
            Some(_) => cell.measure.max_rounds,
            None => None,
        }
    }
}
