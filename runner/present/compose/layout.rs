//! Which of a kernel's cells share a plot, and what runs across it.
//!
//! Sweeps run across their sizes. Other cells form lines across a numeric axis where they can, and
//! the rest are rows. One axis, the compared one if possible, makes the series of a plot; the others
//! make small multiples.

use std::collections::HashSet;

use itertools::Itertools;

use super::{Cell, Subject, ends, grouped, names};
use crate::analysis::At;
use crate::model::Value;
use crate::present::plot::COLOURS;
use crate::text::units;

/// Up to so many rows share a plot whatever they differ in.
const MOST_ROWS: usize = 12;
/// Rows that would make more small multiples than this stay together instead.
const MOST_MULTIPLES: usize = 8;
/// The series of a group share its tables, up to so many, and so many points.
const MOST_SERIES: usize = 200;
const MOST_POINTS: usize = 1200;

/// Two values of these already make a scaling plot; any other number needs three.
const SCALED: [&str; 4] = ["threads", "ranks", "ranks_per_host", "load"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum XAxis<'a> {
    Size,
    Key(&'a str),
    /// Each series is one point.
    Nothing,
}

#[derive(Clone)]
pub struct Series<'a> {
    pub name: String,
    pub colour: usize,
    /// With their x, ascending. Never empty.
    pub points: Vec<(f64, At<'a>)>,
}

pub struct Group<'a> {
    pub title: String,
    pub x_axis: XAxis<'a>,
    pub series: Vec<Series<'a>>,
}

impl<'a> Series<'a> {
    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.points
            .iter()
            .map(|(_, at)| at.cell)
            .dedup_by(|one, other| one.index == other.index)
    }
}

impl<'a> Group<'a> {
    pub fn points(&self) -> impl Iterator<Item = At<'a>> {
        self.series
            .iter()
            .flat_map(|series| &series.points)
            .map(|&(_, at)| at)
    }

    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.series.iter().flat_map(Series::cells)
    }

    /// As many series at a time as one plot can hold.
    pub fn plots(&self) -> impl Iterator<Item = Group<'a>> {
        let room = if self.x_axis == XAxis::Nothing {
            2 * MOST_ROWS
        } else {
            COLOURS
        };
        let part = |series: &[Series<'a>]| Group {
            title: String::new(),
            x_axis: self.x_axis,
            series: series.to_vec(),
        };
        self.series.chunks(room).map(part)
    }

    /// Each x once, ascending, with a point that has it.
    pub fn positions(&self) -> Vec<(f64, At<'a>)> {
        let mut positions: Vec<_> = self
            .series
            .iter()
            .flat_map(|series| &series.points)
            .copied()
            .collect();
        positions.sort_by(|one, other| one.0.total_cmp(&other.0));
        positions.dedup_by_key(|(x, _)| *x);
        positions
    }

    /// Keeps evenly many of its positions, the last among them, and returns how many points went.
    pub fn thin(&mut self, most: usize) -> usize {
        let (positions, before) = (self.positions(), self.points().count());
        let kept = positions
            .iter()
            .rev()
            .step_by(positions.len().div_ceil(most).max(1));
        let kept: HashSet<u64> = kept.map(|(x, _)| x.to_bits()).collect();
        self.series
            .iter_mut()
            .for_each(|series| series.points.retain(|(x, _)| kept.contains(&x.to_bits())));
        self.series.retain(|series| !series.points.is_empty());
        before - self.points().count()
    }
}

/// A series before it has a name: its points, and its value of each of the keys that may name it.
struct UnnamedSeries<'a> {
    identity: Vec<Option<&'a Value>>,
    points: Vec<(f64, At<'a>)>,
}

struct Layout<'s, 'a> {
    subject: &'s Subject<'a>,
    keys: &'s [String],
}

/// The cells are of one kernel, and each has numbers.
pub fn groups<'s, 'a>(subject: &'s Subject<'a>, cells: &[Cell<'a>]) -> Vec<Group<'s>> {
    let layout = Layout {
        subject,
        keys: subject.names.telling(cells[0]),
    };
    let (sweeps, singles): (Vec<Cell>, Vec<Cell>) =
        cells.iter().partition(|cell| cell.points.len() > 1);
    let sweep = |&cell: &Cell<'s>| UnnamedSeries {
        identity: layout.identity(cell),
        points: cell
            .located()
            .map(|at| (at.point.size as f64, at))
            .collect(),
    };
    let mut groups = layout.split(sweeps.iter().map(sweep).collect(), XAxis::Size);

    let sizes: Vec<u64> = sweeps
        .iter()
        .take(1)
        .flat_map(|cell| &cell.points)
        .map(|point| point.size)
        .collect();
    for size in ends(&sizes) {
        let points = sweeps.iter().filter_map(|cell| cell.at(size));
        groups.extend(layout.scaling(&points.collect::<Vec<_>>(), |key| {
            SCALED.contains(&key).then_some(3)
        }));
    }

    for points in grouped(singles.iter().flat_map(|cell| cell.located()), |at| {
        at.point.size
    }) {
        let lines = layout.scaling(&points, |key| {
            Some(if SCALED.contains(&key) { 2 } else { 3 })
        });
        let points = layout.left_over(points, &lines);
        groups.extend(lines);
        let row = |at: At<'s>| UnnamedSeries {
            identity: layout.identity(at.cell),
            points: vec![(0.0, at)],
        };
        groups.extend(layout.split(points.into_iter().map(row).collect(), XAxis::Nothing));
    }
    groups
}

impl<'a> Layout<'a, 'a> {
    fn identity(&self, cell: Cell<'a>) -> Vec<Option<&'a Value>> {
        self.keys.iter().map(|key| cell.keys.get(key)).collect()
    }

    /// The points that are on no line, and if they are few, those that complete their rows.
    fn left_over(&self, mut points: Vec<At<'a>>, lines: &[Group]) -> Vec<At<'a>> {
        let drawn: HashSet<usize> = lines
            .iter()
            .flat_map(Group::points)
            .map(|at| at.cell.index)
            .collect();
        let rest = points.iter().filter(|at| !drawn.contains(&at.cell.index));
        let rest: Vec<UnnamedSeries> = rest
            .map(|at| UnnamedSeries {
                identity: self.identity(at.cell),
                points: Vec::new(),
            })
            .collect();
        let varying = self.varying(&rest);
        let completes = |at: &At<'a>| {
            let identity = self.identity(at.cell);
            rest.iter().any(|series| {
                let differing: Vec<usize> = (0..identity.len())
                    .filter(|&key| identity[key] != series.identity[key])
                    .collect();
                matches!(differing[..], [key] if varying.contains(&key))
            })
        };
        points.retain(|at| {
            !drawn.contains(&at.cell.index) || (rest.len() < MOST_ROWS && completes(at))
        });
        points
    }

    /// Lines of at least so many points, across one numeric key after another, as long as they add a point.
    fn scaling(&self, points: &[At<'a>], fewest: impl Fn(&str) -> Option<usize>) -> Vec<Group<'a>> {
        let mut drawn = HashSet::new();
        let mut keys: Vec<&str> = self.keys.iter().map(String::as_str).collect();
        keys.sort_by_key(|key| {
            SCALED
                .iter()
                .position(|scaled| scaled == key)
                .unwrap_or(SCALED.len())
        });
        let mut groups = Vec::new();
        for (key, fewest) in keys.into_iter().filter_map(|key| Some((key, fewest(key)?))) {
            let moving = self.subject.dataset.zipped_with(key);
            // A default may follow the key, as the thread level follows the threads.
            let identity = |at: &At<'a>| -> Vec<_> {
                let is_fixed = |key: &&String| {
                    !moving.contains(&key.as_str()) && !at.cell.plan.implied.contains(*key)
                };
                self.keys
                    .iter()
                    .map(|key| at.cell.keys.get(Some(key).filter(is_fixed)?))
                    .collect()
            };
            let mut all = Vec::new();
            for line in grouped(points.iter().copied(), identity) {
                let number = |&at: &At<'a>| Some((at.cell.keys.get(key)?.as_number()?, at));
                let mut placed: Vec<_> = line.iter().filter_map(number).collect();
                placed.sort_by(|one, other| one.0.total_cmp(&other.0));
                placed.dedup_by_key(|(x, _)| *x);
                let is_line = placed.len() == line.len() && line.len() >= fewest;
                if is_line && line.iter().any(|at| !drawn.contains(&at.cell.index)) {
                    drawn.extend(line.iter().map(|at| at.cell.index));
                    all.push(UnnamedSeries {
                        identity: identity(&line[0]),
                        points: placed,
                    });
                }
            }
            groups.extend(self.split(all, XAxis::Key(key)));
        }
        groups
    }

    /// The indices of the keys in which the all differ.
    fn varying(&self, all: &[UnnamedSeries]) -> Vec<usize> {
        let varies = |&key: &usize| {
            all.iter()
                .any(|series| series.identity[key] != all[0].identity[key])
        };
        (0..self.keys.len()).filter(varies).collect()
    }

    /// The key whose values are the series, and whether it is a compared one.
    fn lead(&self, all: &[UnnamedSeries]) -> Option<(usize, bool)> {
        let varying = self.varying(all);
        let mut compared = self
            .subject
            .comparisons
            .iter()
            .filter_map(|comparison| comparison.along.as_ref());
        let compared =
            compared.find_map(|(axis, _)| varying.iter().find(|&&key| self.keys[key] == *axis));
        let values = |&key: &usize| {
            all.iter()
                .map(|series| series.identity[key])
                .unique()
                .count()
        };
        let fullest = || {
            varying
                .iter()
                .copied()
                .rev()
                .max_by_key(|key| (values(key) <= COLOURS, values(key)))
        };
        compared
            .map(|&key| (key, true))
            .or_else(|| Some((fullest()?, false)))
    }

    fn split(&self, all: Vec<UnnamedSeries<'a>>, x_axis: XAxis<'a>) -> Vec<Group<'a>> {
        let lead = self.lead(&all);
        let moving = lead
            .map(|(key, _)| self.subject.dataset.zipped_with(&self.keys[key]))
            .unwrap_or_default();
        let others = |series: &UnnamedSeries<'a>| -> Vec<_> {
            let values = self.keys.iter().zip(&series.identity);
            values
                .filter(|(key, _)| !moving.contains(&key.as_str()))
                .map(|(_, value)| *value)
                .collect()
        };
        let few = match x_axis {
            XAxis::Nothing => MOST_ROWS,
            _ if lead.is_some_and(|(_, compared)| compared) => 3,
            _ => 4,
        };
        let (count, longest) = (
            all.len(),
            all.iter()
                .map(|series| series.points.len())
                .max()
                .unwrap_or(1),
        );
        let mut multiples = grouped(all, others);
        if count <= few || (x_axis == XAxis::Nothing && multiples.len() > MOST_MULTIPLES) {
            multiples = vec![multiples.into_iter().flatten().collect()];
        }
        let room = (MOST_POINTS / longest).clamp(COLOURS, MOST_SERIES);
        let groups = multiples.iter().flat_map(|all| all.chunks(room));
        groups
            .map(|all| self.group(all, x_axis, lead.map(|(key, _)| key)))
            .collect()
    }

    fn group(
        &self,
        all: &[UnnamedSeries<'a>],
        x_axis: XAxis<'a>,
        lead: Option<usize>,
    ) -> Group<'a> {
        let names = &self.subject.names;
        let mut naming = self.varying(all);
        if naming.is_empty() {
            naming.extend(lead);
        }
        let settings = |series: &UnnamedSeries, in_name: bool| {
            let keys = (0..self.keys.len())
                .filter(|key| naming.contains(key) == in_name && series.identity[*key].is_some());
            names.settings(series.points[0].1.cell, keys.map(|key| &self.keys[key]))
        };
        let size = names::size(all[0].points[0].1).filter(|_| x_axis != XAxis::Size);
        let title = [
            Some(settings(&all[0], false)).filter(|title| !title.is_empty()),
            size,
        ];

        // A value keeps its colour throughout the report, unless two lines of this plot would be alike.
        let place = |series: &UnnamedSeries<'a>| {
            lead.and_then(|key| names.place(series.points[0].1.cell, &self.keys[key]))
        };
        let mut colours: Vec<usize> = all
            .iter()
            .map(|series| place(series).unwrap_or(0) % COLOURS)
            .collect();
        if x_axis != XAxis::Nothing && !colours.iter().all_unique() {
            colours = (0..COLOURS).cycle().take(all.len()).collect();
        }
        let series = all.iter().zip(colours).map(|(series, colour)| {
            let name =
                Some(settings(series, true)).filter(|name| !name.is_empty() || naming.is_empty());
            Series {
                name: name.unwrap_or_else(|| "defaults".to_owned()),
                colour,
                points: series.points.clone(),
            }
        });
        Group {
            series: series.collect(),
            title: title.into_iter().flatten().join(", "),
            x_axis,
        }
    }
}

/// What a point's position across a plot is called.
pub fn position_name(subject: &Subject, x_axis: XAxis, at: At) -> String {
    match x_axis {
        XAxis::Size => units::size(at.point.size),
        XAxis::Key(key) => subject.names.value(at.cell, key, &at.cell.keys[key]),
        XAxis::Nothing => String::new(),
    }
}
