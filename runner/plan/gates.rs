//! Comparisons and limits, checked against the cells.

use itertools::Itertools;
use miette::Result;

use super::Cell;
use super::choice::{check_declared, choices};
use super::select::{Selection, among, values_of};
use crate::hosts::Hosts;
use crate::kit::{Origin, Resolver};
use crate::model::{CompareSpec, Limit, ProgramTime, RUN_KEY, Value, default_max_rounds};
use crate::suite::{Axis, CompareTable, Key, LimitTable, Node, Selector, Span};
use crate::text::{one_of, quantity};

/// A comparison or a limit, with the cells that it speaks of.
pub struct Gate<'s, T> {
    pub spec: T,
    span: &'s Span,
    selection: Option<Selection<'s>>,
    /// For a comparison along an axis.
    axis: Option<(Key, Value)>,
    noun: &'static str,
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
    pub hosts: &'a Hosts,
    /// All of the suite's, before `--where`.
    pub cells: &'a [Cell],
}

impl GateReader<'_> {
    fn select<'s>(&self, selector: &'s Option<Selector>) -> Result<Option<Selection<'s>>> {
        let Some(selector) = selector else {
            return Ok(None);
        };
        let selection = Selection::new(selector, self.resolver, self.hosts)?;
        selection.check_matches(self.cells)?;
        Ok(Some(selection))
    }

    pub fn comparison<'s>(&self, table: &'s CompareTable) -> Result<Gate<'s, CompareSpec>> {
        let selection = self.select(&table.filter)?;
        let cells = picked(&selection, self.cells);
        let metrics = table
            .metrics
            .iter()
            .map(|node| Ok(metric_named(node, cells.clone())?.0.to_owned()));
        let spec = CompareSpec {
            filter: selection
                .as_ref()
                .map(Selection::stored)
                .unwrap_or_default(),
            margin: table.margin,
            scaling: table.scaling.as_deref().copied(),
            require: table.require.clone(),
            metrics: metrics
                .collect::<Result<Vec<_>>>()?
                .into_iter()
                .unique()
                .collect(),
            ..CompareSpec::new(RUN_KEY.to_owned(), "".into())
        };
        if table.between_runs {
            return Ok(Gate {
                spec,
                span: &table.span,
                selection,
                axis: None,
                noun: "comparison",
            });
        }
        let mut varying = Vec::from_iter(super::stated_keys(&self.resolver.suite));
        varying.retain(|key| values_of(key, cells.clone()).len() > 1);
        let axes = || {
            if varying.is_empty() {
                "give some key of the matrix several values, or write axis = \"run\" for `compare BASE NEW`"
                    .to_owned()
            } else {
                one_of(varying.iter().map(Key::to_string))
            }
        };
        let key = match (&table.axis, &varying[..]) {
            (Some(key), _) => key.clone(),
            (None, [only]) => table.span.with(only.clone()),
            (None, _) => return Err(table.span.error("this comparison names no `axis`", axes())),
        };
        let axis = Axis {
            key,
            values: table.baseline.iter().cloned().collect(),
        };
        check_declared(&axis, self.resolver.kernels.values())?;
        let present = values_of(&axis.key, cells.clone());
        let wanted = choices(&axis, self.resolver, self.hosts, self.hosts.scale())?;
        let Some(mut baseline) = present.first().cloned() else {
            return Err(axis
                .key
                .span
                .error(format!("`{}` is not in the matrix", *axis.key), axes()));
        };
        if let Some(node) = &table.baseline {
            let wrong = |message: &str| node.span.error(message, among(&axis.key, &present));
            let [choice] = &wanted[..] else {
                return Err(wrong("a baseline is one value"));
            };
            let found = choice
                .values(self.resolver)?
                .into_iter()
                .find(|value| present.contains(value));
            let absent = format!(
                "this baseline is not among the values of `{}` in the matrix",
                *axis.key
            );
            baseline = found.ok_or_else(|| wrong(&absent))?;
        }
        let is_stated = self
            .resolver
            .suite
            .matrices
            .iter()
            .any(|matrix| matrix.axis(&axis.key).is_some());
        if present.len() == 1 && !is_stated {
            return Err(axis.key.span.error(
                format!("`{}` is not an axis of the matrix", *axis.key),
                axes(),
            ));
        }
        let is_amount = |value: &Value| value.as_number().is_some_and(|number| number > 0.0);
        if let Some(scaling) = table
            .scaling
            .as_ref()
            .filter(|_| !present.iter().all(is_amount))
        {
            let message = format!(
                "`{}` has values that are not positive numbers, so nothing scales with it",
                *axis.key
            );
            return Err(scaling
                .span
                .error(message, "compare along `ranks` or `threads`"));
        }
        let spec = CompareSpec {
            axis: axis.key.to_string(),
            baseline: baseline.clone(),
            ..spec
        };
        Ok(Gate {
            spec,
            span: &table.span,
            selection,
            axis: Some((axis.key.value, baseline)),
            noun: "comparison",
        })
    }

    pub fn limit<'s>(&self, table: &'s LimitTable) -> Result<Gate<'s, Limit>> {
        let selection = self.select(&table.filter)?;
        let (metric, unit) = metric_named(&table.metric, picked(&selection, self.cells))?;
        let bound = |node: &Option<Node>| {
            let read = |node: &Node| match node.scalar()?.as_number() {
                Some(number) => Ok(number),
                None => node.parse(|text| quantity::in_unit(text, unit)),
            };
            node.as_ref().map(read).transpose()
        };
        let (min, max) = (bound(&table.min)?, bound(&table.max)?);
        if min.zip(max).is_some_and(|(min, max)| min > max) {
            return Err(table
                .span
                .error("this limit's `min` is above its `max`", "swap them"));
        }
        let filter = selection
            .as_ref()
            .map(Selection::stored)
            .unwrap_or_default();
        let spec = Limit {
            filter,
            metric: metric.to_owned(),
            min,
            max,
            worst: table.worst,
        };
        Ok(Gate {
            spec,
            span: &table.span,
            selection,
            axis: None,
            noun: "limit",
        })
    }
}

/// Its name as a kernel of these cells spells it, and its unit.
fn metric_named<'c>(
    node: &'c Node,
    mut cells: impl Iterator<Item = &'c Cell> + Clone,
) -> Result<(&'c str, &'c str)> {
    let name = node.text()?;
    let metrics = cells.clone().flat_map(|cell| &cell.kernel.info.metrics);
    if let Some(metric) = metrics
        .clone()
        .find(|metric| metric.name.eq_ignore_ascii_case(name))
    {
        return Ok((&metric.name, &metric.unit));
    }
    let may_have_any = |cell: &Cell| {
        cell.kernel.info.metrics.is_empty()
            && matches!(cell.kernel.origin, Origin::Program(..) | Origin::Unseen(_))
    };
    if !cells.clone().any(may_have_any) {
        let known = metrics
            .map(|metric| metric.name.as_str())
            .sorted()
            .dedup()
            .collect_vec();
        return Err(node.span.unknown("metric", name, known));
    }
    let stated = cells.find_map(|cell| match &cell.kernel.origin {
        Origin::Program(_, program) => program
            .table
            .patterns
            .iter()
            .find(|own| own.metric.name == name),
        _ => None,
    });
    if let Some(own) = stated {
        return Ok((name, &own.metric.unit));
    }
    if ProgramTime::ALL.iter().any(|time| time.name() == name) {
        return Ok((name, "s"));
    }
    let usual = [("time", "s"), ("bandwidth", "B/s"), ("rate", "1/s")];
    Ok(usual
        .into_iter()
        .find(|(metric, _)| *metric == name)
        .unwrap_or((name, "")))
}

type Picked<'c, F> = std::iter::Filter<std::slice::Iter<'c, Cell>, F>;

fn picked<'c>(
    selection: &'c Option<Selection<'_>>,
    cells: &'c [Cell],
) -> Picked<'c, impl FnMut(&&'c Cell) -> bool + Copy> {
    cells.iter().filter(move |cell| {
        selection
            .as_ref()
            .is_none_or(|selection| selection.matches(cell))
    })
}

/// Gives a default `max_rounds` to the cells that a gate within the run judges.
pub fn allow_more_rounds(
    cells: &mut [Cell],
    comparisons: &[Gate<CompareSpec>],
    limits: &[Gate<Limit>],
) {
    let gates = comparisons
        .iter()
        .filter(|gate| gate.axis.is_some() && gate.spec.margin.is_some());
    for cell in cells
        .iter_mut()
        .filter(|cell| cell.measure.max_rounds.is_none())
    {
        let is_gated = gates.clone().any(|gate| gate.picks(cell))
            || limits.iter().any(|limit| limit.picks(cell));
        if is_gated {
            cell.measure.max_rounds = Some(default_max_rounds(cell.measure.rounds));
            cell.measure.max_rounds_is_default = true;
        }
    }
}

impl<T> Gate<'_, T> {
    fn picks(&self, cell: &Cell) -> bool {
        self.selection
            .as_ref()
            .is_none_or(|selection| selection.matches(cell))
    }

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
            let what = self.noun;
            let place = self.span.place();
            warnings.push(format!(
                "{place}: --where leaves nothing for this {what}, so it is left out"
            ));
        }
        survives
    }
}

impl Gate<'_, CompareSpec> {
    /// None unless it has a margin.
    pub fn size(&self, cells: &[Cell]) -> Option<GateSize> {
        self.spec.margin?;
        let is_new_side = |cell: &Cell| {
            self.axis.as_ref().is_none_or(|(key, baseline)| {
                cell.value(key).is_some_and(|value| value != *baseline)
            })
        };
        let judged =
            picked(&self.selection, cells).filter(|cell| cell.skip.is_none() && is_new_side(cell));
        let sizes = |cell: &Cell| {
            self.selection
                .as_ref()
                .map_or(cell.sizes.len(), |selection| selection.sizes_of(cell).len())
        };
        let points = judged.clone().map(|cell| sizes(cell).max(1)).sum::<usize>()
            * self.spec.metrics.len().max(1);
        // Further looks are only for comparisons within the run.
        let rounds = judged.map(|cell| {
            (
                cell.measure.rounds,
                cell.measure.max_rounds.filter(|_| self.axis.is_some()),
            )
        });
        let rounds = rounds.min_by_key(|(rounds, most)| most.unwrap_or(*rounds))?;
        Some(GateSize {
            place: self.span.place(),
            points,
            rounds,
        })
    }
}
