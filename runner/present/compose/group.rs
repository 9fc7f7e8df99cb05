//! A group of series that share one panel of a report. `layout` forms the groups, and `figures` and
//! `tables` show them.

use std::collections::HashSet;

use itertools::Itertools;

use super::Subject;
use crate::analysis::{Cell, CellPoint};
use crate::base::text::units;
use crate::present::plot::COLOURS;

/// The most rows in one plot.
const MAX_ROWS_PER_PLOT: usize = 24;

/// What runs across a plot.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum XAxis<'a> {
    Size,
    /// The values of a numeric key.
    Key(&'a str),
    /// Each series is one point, which is drawn as a row.
    Nothing,
}

/// One line or row of a plot.
#[derive(Clone)]
pub struct PlotSeries<'a> {
    pub name: String,
    pub colour: usize,
    /// Each point with its x, in ascending order. There is at least one.
    pub points: Vec<(f64, CellPoint<'a>)>,
}

/// The series that share one panel of the report.
pub struct Group<'a> {
    pub title: String,
    pub x_axis: XAxis<'a>,
    pub series: Vec<PlotSeries<'a>>,
}

impl<'a> PlotSeries<'a> {
    pub fn first_point(&self) -> CellPoint<'a> {
        self.points[0].1
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.points
            .iter()
            .map(|(_, at)| at.cell)
            .dedup_by(|one, other| one.index == other.index)
    }
}

impl<'a> Group<'a> {
    pub fn points(&self) -> impl Iterator<Item = CellPoint<'a>> {
        self.series
            .iter()
            .flat_map(|series| &series.points)
            .map(|&(_, at)| at)
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.series.iter().flat_map(PlotSeries::cells)
    }

    /// Splits the group into parts with as many series as one plot can hold.
    pub fn plots(&self) -> impl Iterator<Item = Group<'a>> {
        let room = if self.x_axis == XAxis::Nothing {
            MAX_ROWS_PER_PLOT
        } else {
            COLOURS
        };
        self.series.chunks(room).map(|series| Group {
            title: String::new(),
            x_axis: self.x_axis,
            series: series.to_vec(),
        })
    }

    /// Each x once, in ascending order, with a point that has it.
    pub fn positions(&self) -> Vec<(f64, CellPoint<'a>)> {
        let mut positions = self
            .series
            .iter()
            .flat_map(|series| &series.points)
            .copied()
            .collect();
        sort_and_dedup_by_x(&mut positions);
        positions
    }

    /// Keeps at most `max_positions` evenly spaced positions, the last among them. Returns how many
    /// points were removed.
    pub fn thin(&mut self, max_positions: usize) -> usize {
        let points_before = self.points().count();
        let positions = self.positions();
        let stride = positions.len().div_ceil(max_positions).max(1);
        let kept: HashSet<u64> = positions
            .iter()
            .rev()
            .step_by(stride)
            .map(|(x, _)| x.to_bits())
            .collect();
        for series in &mut self.series {
            series.points.retain(|(x, _)| kept.contains(&x.to_bits()));
        }
        self.series.retain(|series| !series.points.is_empty());
        points_before - self.points().count()
    }
}

/// Sorts points by their x, and keeps the first point of each x.
pub fn sort_and_dedup_by_x(points: &mut Vec<(f64, CellPoint)>) {
    points.sort_by(|(one, _), (other, _)| one.total_cmp(other));
    points.dedup_by_key(|(x, _)| *x);
}

/// What a point's position across a plot is called.
pub fn position_name(subject: &Subject, x_axis: XAxis, at: CellPoint) -> String {
    match x_axis {
        XAxis::Size => units::size(at.point.size),
        XAxis::Key(key) => subject.names.value(at.cell, key, &at.cell.keys[key]),
        XAxis::Nothing => String::new(),
    }
}
