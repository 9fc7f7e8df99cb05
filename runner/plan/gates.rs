//! Comparisons and limits, checked against the cells.

use miette::Result;

use super::Cell;
use super::choice::{check_declared, choices};
use super::select::{Selection, among, values_of};
use crate::kit::{Origin, Resolver};
use crate::model::{CompareSpec, Limit, Value};
use crate::settings::Scale;
use crate::suite::{Axis, CompareTable, Key, LimitTable, Node, Selector, Span};
use crate::text::{one_of, quantity};

/// A comparison or a limit, with the cells that it speaks of.
pub struct Gate<'s, T> {
    pub spec: T,
    span: &'s Span,
    selection: Option<Selection<'s>>,
    /// For a comparison.
    axis: Option<(Key, Value)>,
}

/// What decides whether a gate has launches enough ever to fail.
pub struct GateSize {
    pub place: String,
    pub points: usize,
    /// `rounds` and `max_rounds` of its cell that may get the fewest.
    pub rounds: (u32, Option<u32>),
}

pub struct GateReader<'a> {
    pub resolver: &'a Resolver,
    pub scale: Scale,
    /// All of the suite's, before `--where`.
    pub cells: &'a [Cell],
}

impl GateReader<'_> {
    fn select<'s>(&self, selector: &'s Option<Selector>) -> Result<Option<Selection<'s>>> {
        let Some(selector) = selector else { return Ok(None) };
        let selection = Selection::new(selector, self.resolver, self.scale)?;
        selection.check_matches(self.cells)?;
        Ok(Some(selection))
    }

    pub fn comparison<'s>(&self, table: &'s CompareTable) -> Result<Gate<'s, CompareSpec>> {
        let selection = self.select(&table.filter)?;
        let cells = picked(&selection, self.cells);
        let mut varying = Vec::from_iter(super::stated_keys(&self.resolver.suite));
        varying.retain(|key| values_of(key, cells.clone()).len() > 1);
        let axes = || {
            if varying.is_empty() {
                "give some key of the matrix several values".to_owned()
            } else {
                one_of(varying.iter().map(Key::to_string))
            }
        };
        let key = match (&table.axis, &varying[..]) {
            (Some(key), _) => key.clone(),
            (None, [only]) => table.span.with(only.clone()),
            (None, _) => return Err(table.span.error("this comparison names no `axis`", axes())),
        };
        let axis = Axis { key, values: table.baseline.iter().cloned().collect() };
        check_declared(&axis, self.resolver.kernels.values())?;
        let present = values_of(&axis.key, cells.clone());
        let wanted = choices(&axis, self.resolver, self.scale)?;
        let Some(mut baseline) = present.first().cloned() else {
            return Err(axis.key.span.error(format!("`{}` is not in the matrix", *axis.key), axes()));
        };
        if let Some(node) = &table.baseline {
            let wrong = |message: &str| node.span.error(message, among(&axis.key, &present));
            let [choice] = &wanted[..] else { return Err(wrong("a baseline is one value")) };
            let found = choice.values(self.resolver)?.into_iter().find(|value| present.contains(value));
            let absent = format!("this baseline is not among the values of `{}` in the matrix", *axis.key);
            baseline = found.ok_or_else(|| wrong(&absent))?;
        }
        let is_stated = self.resolver.suite.matrices.iter().any(|matrix| matrix.axis(&axis.key).is_some());
        if present.len() == 1 && !is_stated {
            return Err(axis.key.span.error(format!("`{}` is not an axis of the matrix", *axis.key), axes()));
        }
        let spec = CompareSpec {
            axis: axis.key.to_string(),
            baseline: baseline.clone(),
            filter: selection.as_ref().map(Selection::stored).unwrap_or_default(),
            margin: table.margin,
            require: table.require.clone(),
        };
        Ok(Gate { spec, span: &table.span, selection, axis: Some((axis.key.value, baseline)) })
    }

    pub fn limit<'s>(&self, table: &'s LimitTable) -> Result<Gate<'s, Limit>> {
        let selection = self.select(&table.filter)?;
        let name = table.metric.text()?;
        let cells = picked(&selection, self.cells);
        let metrics = cells.clone().flat_map(|cell| &cell.kernel.info.metrics);
        let may_have_any = |cell: &Cell| {
            cell.kernel.info.metrics.is_empty()
                && matches!(cell.kernel.origin, Origin::Program(..) | Origin::Unseen(_))
        };
        let (metric, unit) = match metrics.clone().find(|metric| metric.name.eq_ignore_ascii_case(name)) {
            Some(metric) => (metric.name.as_str(), metric.unit.as_str()),
            None if cells.clone().any(may_have_any) => {
                let usual = [("time", "s"), ("bandwidth", "B/s"), ("rate", "1/s")];
                usual.into_iter().find(|(metric, _)| *metric == name).unwrap_or((name, ""))
            }
            None => {
                let known = std::collections::BTreeSet::from_iter(metrics.map(|metric| &metric.name));
                return Err(table.metric.span.unknown("metric", name, known));
            }
        };
        let bound = |node: &Option<Node>| {
            let read = |node: &Node| match node.scalar()?.as_number() {
                Some(number) => Ok(number),
                None => node.parse(|text| quantity::in_unit(text, unit)),
            };
            node.as_ref().map(read).transpose()
        };
        let (min, max) = (bound(&table.min)?, bound(&table.max)?);
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            return Err(table.span.error("this limit's `min` is above its `max`", "swap them"));
        }
        let filter = selection.as_ref().map(Selection::stored).unwrap_or_default();
        let spec = Limit { filter, metric: metric.to_owned(), min, max };
        Ok(Gate { spec, span: &table.span, selection, axis: None })
    }
}

type Picked<'c, F> = std::iter::Filter<std::slice::Iter<'c, Cell>, F>;

fn picked<'c>(
    selection: &'c Option<Selection<'_>>,
    cells: &'c [Cell],
) -> Picked<'c, impl FnMut(&&'c Cell) -> bool + Copy> {
    cells.iter().filter(move |cell| selection.as_ref().is_none_or(|selection| selection.matches(cell)))
}

impl<T> Gate<'_, T> {
    /// Whether `--where` has left it anything to judge. If not, it says so.
    pub fn survives(&self, cells: &[Cell], warnings: &mut Vec<String>) -> bool {
        let survives = match &self.axis {
            None => picked(&self.selection, cells).next().is_some(),
            Some((key, baseline)) => {
                let values = values_of(key, picked(&self.selection, cells));
                values.len() > 1 && values.contains(baseline)
            }
        };
        if !survives {
            let what = if self.axis.is_some() { "comparison" } else { "limit" };
            let place = self.span.place();
            warnings.push(format!("{place}: --where leaves nothing for this {what}, so it is left out"));
        }
        survives
    }
}

impl Gate<'_, CompareSpec> {
    /// None unless it has a margin.
    pub fn size(&self, cells: &[Cell]) -> Option<GateSize> {
        let (key, baseline) = self.axis.as_ref().filter(|_| self.spec.margin.is_some())?;
        let judged = picked(&self.selection, cells)
            .filter(|cell| cell.skip.is_none() && cell.value(key).is_some_and(|value| value != *baseline));
        let sizes = |cell: &Cell| {
            self.selection.as_ref().map_or(cell.sizes.len(), |selection| selection.sizes_of(cell).len())
        };
        let points = judged.clone().map(|cell| sizes(cell).max(1)).sum();
        let rounds = judged.map(|cell| (cell.measure.rounds, cell.measure.max_rounds));
        let rounds = rounds.min_by_key(|(rounds, most)| most.unwrap_or(*rounds))?;
        Some(GateSize { place: self.span.place(), points, rounds })
    }
}
