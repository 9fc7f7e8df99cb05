//! Decides which of a kernel's cells share a plot, and what runs across it.
//!
//! Sweeps run across their sizes. Other cells form lines across a numeric axis where they can, and
//! the rest are rows. One axis, the compared one if possible, makes the series of a plot; the
//! others make small multiples. `figures` and `tables` then show each [`Group`].

use std::collections::HashSet;

use itertools::Itertools;

use super::Subject;
use super::group::{Group, PlotSeries, XAxis, sort_and_dedup_by_x};
use crate::analysis::{Cell, CellPoint, grouped};
use crate::model::{Key, Value};
use crate::present::names;
use crate::present::phrases::ends;
use crate::present::plot::COLOURS;

/// Up to this many rows share a plot, whatever they differ in.
const MAX_MIXED_ROWS: usize = 12;
/// Up to this many lines share a plot, whatever they differ in.
const MAX_MIXED_LINES: usize = 4;
/// Takes the place of [`MAX_MIXED_LINES`] where the lines differ in a compared axis.
const MAX_MIXED_COMPARED_LINES: usize = 3;
/// Rows that would make more small multiples than this stay together instead.
const MAX_MULTIPLES: usize = 8;
/// The most series in a group, all of which share its tables.
const MAX_SERIES: usize = 200;
/// The most points in a group, unless fewer series than one plot holds would exceed it.
const MAX_POINTS: usize = 1200;

/// The keys along which scaling is usually studied, in the order in which they are tried.
const SCALING_KEYS: [Key; 4] = [Key::THREADS, Key::RANKS, Key::RANKS_PER_HOST, Key::LOAD];

/// A series' value of each of the [`Layout::keys`].
type Identity<'a> = Vec<Option<&'a Value>>;

/// A series before it has a name and a colour.
struct UnnamedSeries<'a> {
    identity: Identity<'a>,
    points: Vec<(f64, CellPoint<'a>)>,
}

impl<'a> UnnamedSeries<'a> {
    fn first_point(&self) -> CellPoint<'a> {
        self.points[0].1
    }
}

/// The key whose values make the series of a plot.
#[derive(Clone, Copy)]
struct SeriesKey {
    /// Its index in [`Layout::keys`].
    index: usize,
    is_compared: bool,
}

/// Arranges the cells of one kernel.
struct Layout<'a> {
    subject: &'a Subject<'a>,
    /// The keys that tell the kernel's cells apart.
    keys: &'a [String],
}

/// Arranges cells into groups. The cells must be of one kernel, and each must have numbers.
pub fn groups<'s, 'a>(subject: &'s Subject<'a>, cells: &[Cell<'a>]) -> Vec<Group<'s>> {
    let layout = Layout {
        subject,
        keys: subject.names.distinguishing_axes(cells[0]),
    };
    let (sweeps, singles): (Vec<Cell>, Vec<Cell>) =
        cells.iter().partition(|cell| cell.points.len() > 1);
    let mut groups = layout.groups_of_sweeps(&sweeps);
    groups.extend(layout.groups_of_single_points(&singles));
    groups
}

/// Sweeps already have their plots, so they get further lines only across a scaling key with three
/// values.
fn min_points_across_sweeps(key: &str) -> Option<usize> {
    SCALING_KEYS.contains(&Key::of(key)).then_some(3)
}

/// Two values of a scaling key already make a line. Any other numeric key needs three.
fn min_points_across_singles(key: &str) -> Option<usize> {
    if SCALING_KEYS.contains(&Key::of(key)) {
        Some(2)
    } else {
        Some(3)
    }
}

impl<'a> Layout<'a> {
    /// Lines across the sizes, and then lines across scaling keys at the first and the last size.
    fn groups_of_sweeps(&self, sweeps: &[Cell<'a>]) -> Vec<Group<'a>> {
        let Some(first) = sweeps.first() else {
            return Vec::new();
        };
        let mut series = Vec::new();
        for &cell in sweeps {
            let points = cell
                .cell_points()
                .map(|at| (at.point.size as f64, at))
                .collect();
            series.push(UnnamedSeries {
                identity: self.identity(cell),
                points,
            });
        }
        let mut groups = self.split(series, XAxis::Size);

        let sizes = first.points.iter().map(|point| point.size).collect_vec();
        for size in ends(&sizes) {
            let points = sweeps.iter().filter_map(|cell| cell.at(size)).collect_vec();
            groups.extend(self.lines_across_keys(&points, min_points_across_sweeps));
        }
        groups
    }

    /// For each size, lines across numeric keys, and then rows for the points that are left.
    fn groups_of_single_points(&self, cells: &[Cell<'a>]) -> Vec<Group<'a>> {
        let all_points = cells.iter().flat_map(|cell| cell.cell_points());
        let mut groups = Vec::new();
        for points in grouped(all_points, |at| at.point.size) {
            let lines = self.lines_across_keys(&points, min_points_across_singles);
            let rows = self
                .left_over(points, &lines)
                .into_iter()
                .map(|at| self.row(at))
                .collect();
            groups.extend(lines);
            groups.extend(self.split(rows, XAxis::Nothing));
        }
        groups
    }

    fn identity(&self, cell: Cell<'a>) -> Identity<'a> {
        self.keys.iter().map(|key| cell.keys.get(key)).collect()
    }

    /// The identity of the line that a cell is on, which ignores `varied_keys`: the key on the x axis
    /// and those that are zipped to it. It also ignores keys that were left to their defaults, which
    /// may follow the varied keys as the thread level follows the threads.
    fn line_identity(&self, cell: Cell<'a>, varied_keys: &[&str]) -> Identity<'a> {
        let mut identity = Vec::new();
        for key in self.keys {
            let is_ignored =
                varied_keys.contains(&key.as_str()) || cell.plan.defaulted_keys.contains(key);
            identity.push(if is_ignored { None } else { cell.keys.get(key) });
        }
        identity
    }

    /// A series of one point.
    fn row(&self, at: CellPoint<'a>) -> UnnamedSeries<'a> {
        UnnamedSeries {
            identity: self.identity(at.cell),
            points: vec![(0.0, at)],
        }
    }

    /// The points that are on no line. If those are few, the points that complete their rows join
    /// them.
    fn left_over(&self, mut points: Vec<CellPoint<'a>>, lines: &[Group]) -> Vec<CellPoint<'a>> {
        let drawn: HashSet<usize> = lines
            .iter()
            .flat_map(Group::points)
            .map(|at| at.cell.index)
            .collect();
        let rows = points
            .iter()
            .filter(|at| !drawn.contains(&at.cell.index))
            .map(|&at| self.row(at))
            .collect_vec();
        let varying = self.varying(&rows);
        let are_few = rows.len() < MAX_MIXED_ROWS;
        points.retain(|at| {
            !drawn.contains(&at.cell.index) || (are_few && self.completes(at.cell, &rows, &varying))
        });
        points
    }

    /// Whether the cell differs from some row in one key alone, and that key is among the
    /// `varying`.
    fn completes(&self, cell: Cell<'a>, rows: &[UnnamedSeries], varying: &[usize]) -> bool {
        let identity = self.identity(cell);
        rows.iter().any(|row| {
            let differing = (0..identity.len())
                .filter(|&key| identity[key] != row.identity[key])
                .collect_vec();
            matches!(differing[..], [key] if varying.contains(&key))
        })
    }

    /// Forms lines across one numeric key after another, and keeps each line that adds a point.
    /// `min_points` says how many points a line across a key needs, or `None` to pass the key over.
    fn lines_across_keys(
        &self,
        points: &[CellPoint<'a>],
        min_points: fn(&str) -> Option<usize>,
    ) -> Vec<Group<'a>> {
        let mut keys: Vec<&str> = self.keys.iter().map(String::as_str).collect();
        keys.sort_by_key(|key| {
            SCALING_KEYS
                .iter()
                .position(|&known| known == Key::of(key))
                .unwrap_or(SCALING_KEYS.len())
        });

        let mut drawn = HashSet::new();
        let mut groups = Vec::new();
        for key in keys {
            let Some(min_points) = min_points(key) else {
                continue;
            };
            let varied_keys = self.subject.dataset.zipped_with(key);
            let mut series = Vec::new();
            for line in grouped(points.iter().copied(), |at| {
                self.line_identity(at.cell, &varied_keys)
            }) {
                let placed = placed_along(key, &line);
                let is_line = placed.len() == line.len() && line.len() >= min_points;
                if is_line && line.iter().any(|at| !drawn.contains(&at.cell.index)) {
                    drawn.extend(line.iter().map(|at| at.cell.index));
                    series.push(UnnamedSeries {
                        identity: self.line_identity(line[0].cell, &varied_keys),
                        points: placed,
                    });
                }
            }
            groups.extend(self.split(series, XAxis::Key(key)));
        }
        groups
    }

    /// The indices of the keys in which the series differ.
    fn varying(&self, all: &[UnnamedSeries]) -> Vec<usize> {
        (0..self.keys.len())
            .filter(|&key| {
                all.iter()
                    .any(|series| series.identity[key] != all[0].identity[key])
            })
            .collect()
    }

    /// Chooses the first compared key that varies. Failing that, it chooses the first key with the
    /// most values, and prefers one whose values can each have a colour.
    fn series_key(&self, all: &[UnnamedSeries]) -> Option<SeriesKey> {
        let varying = self.varying(all);
        for comparison in self.subject.comparisons {
            if let Some((axis, _)) = &comparison.along
                && let Some(&index) = varying.iter().find(|&&key| self.keys[key] == *axis)
            {
                return Some(SeriesKey {
                    index,
                    is_compared: true,
                });
            }
        }
        let index = varying.into_iter().rev().max_by_key(|&key| {
            let values = all
                .iter()
                .map(|series| series.identity[key])
                .unique()
                .count();
            (values <= COLOURS, values)
        })?;
        Some(SeriesKey {
            index,
            is_compared: false,
        })
    }

    /// Splits series into small multiples, by all keys but the series key and those zipped to it.
    fn split(&self, all: Vec<UnnamedSeries<'a>>, x_axis: XAxis<'a>) -> Vec<Group<'a>> {
        let series_key = self.series_key(&all);
        let varied_keys = match series_key {
            Some(key) => self.subject.dataset.zipped_with(&self.keys[key.index]),
            None => Vec::new(),
        };
        let fixed = self
            .keys
            .iter()
            .positions(|key| !varied_keys.contains(&key.as_str()))
            .collect_vec();
        let max_mixed = if x_axis == XAxis::Nothing {
            MAX_MIXED_ROWS
        } else if series_key.is_some_and(|key| key.is_compared) {
            MAX_MIXED_COMPARED_LINES
        } else {
            MAX_MIXED_LINES
        };
        let are_few = all.len() <= max_mixed;
        let longest = all
            .iter()
            .map(|series| series.points.len())
            .max()
            .unwrap_or(1);

        let mut multiples = grouped(all, |series| {
            fixed.iter().map(|&key| series.identity[key]).collect_vec()
        });
        if are_few || (x_axis == XAxis::Nothing && multiples.len() > MAX_MULTIPLES) {
            multiples = vec![multiples.into_iter().flatten().collect()];
        }

        let room = (MAX_POINTS / longest).clamp(COLOURS, MAX_SERIES);
        let series_key = series_key.map(|key| key.index);
        multiples
            .iter()
            .flat_map(|multiple| multiple.chunks(room))
            .map(|series| self.group(series, x_axis, series_key))
            .collect()
    }

    /// Names and colours the series. The keys in which they differ name them, and the others make
    /// the title.
    fn group(
        &self,
        all: &[UnnamedSeries<'a>],
        x_axis: XAxis<'a>,
        series_key: Option<usize>,
    ) -> Group<'a> {
        let mut name_keys = self.varying(all);
        if name_keys.is_empty() {
            name_keys.extend(series_key);
        }
        let title_keys = (0..self.keys.len())
            .filter(|key| !name_keys.contains(key))
            .collect_vec();

        let mut title = self.settings(&all[0], &title_keys);
        if x_axis != XAxis::Size
            && let Some(size) = names::size(all[0].first_point())
        {
            if !title.is_empty() {
                title += ", ";
            }
            title += &size;
        }

        let mut series = Vec::new();
        for (unnamed, colour) in all.iter().zip(self.colours(all, x_axis, series_key)) {
            let mut name = self.settings(unnamed, &name_keys);
            if name.is_empty() && !name_keys.is_empty() {
                name = "defaults".to_owned();
            }
            series.push(PlotSeries {
                name,
                colour,
                points: unnamed.points.clone(),
            });
        }
        Group {
            title,
            x_axis,
            series,
        }
    }

    /// The series' settings of the keys with these indices, as far as its identity has them.
    fn settings(&self, series: &UnnamedSeries, keys: &[usize]) -> String {
        let keys = keys
            .iter()
            .filter(|&&key| series.identity[key].is_some())
            .map(|&key| &self.keys[key]);
        self.subject.names.settings(series.first_point().cell, keys)
    }

    /// A colour for each series. A value of the series key keeps its colour throughout the report,
    /// unless two lines of this plot would then look alike.
    fn colours(
        &self,
        all: &[UnnamedSeries<'a>],
        x_axis: XAxis<'a>,
        series_key: Option<usize>,
    ) -> Vec<usize> {
        let mut colours = Vec::new();
        for series in all {
            let cell = series.first_point().cell;
            let place = series_key.and_then(|key| self.subject.names.place(cell, &self.keys[key]));
            colours.push(place.unwrap_or(0) % COLOURS);
        }
        if x_axis != XAxis::Nothing && !colours.iter().all_unique() {
            return (0..COLOURS).cycle().take(all.len()).collect();
        }
        colours
    }
}

/// The points that have a number for the key, with that number as their x. Each x is there once.
fn placed_along<'a>(key: &str, points: &[CellPoint<'a>]) -> Vec<(f64, CellPoint<'a>)> {
    let mut placed = Vec::new();
    for &at in points {
        if let Some(x) = at.cell.keys.number(key) {
            placed.push((x, at));
        }
    }
    sort_and_dedup_by_x(&mut placed);
    placed
}
