//! Which of a kernel's cells share a plot, and what runs across it.
//!
//! Sweeps run across their sizes. Other cells form lines across a numeric axis where they can, and
//! the rest are rows. One axis, the compared one if possible, makes the series of a plot; the others
//! make small multiples.

use std::collections::HashSet;

use super::{Cell, Subject, distinct, ends, grouped, names};
use crate::analysis::At;
use crate::model::Value;
use crate::present::plot::COLOURS;
use crate::text::units;

const MOST_ROWS: usize = 12;

/// Two values of these already make a scaling plot; any other number needs three.
const SCALED: [&str; 4] = ["threads", "ranks", "ranks_per_host", "load"];

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Across<'a> {
    Size,
    Key(&'a str),
    /// Each series is one point.
    Nothing,
}

pub struct Series<'a> {
    pub name: String,
    pub colour: usize,
    /// With their x, ascending. Never empty.
    pub points: Vec<(f64, At<'a>)>,
}

pub struct Group<'a> {
    pub title: String,
    pub across: Across<'a>,
    pub series: Vec<Series<'a>>,
}

impl<'a> Series<'a> {
    pub fn cells(&self) -> impl Iterator<Item = Cell<'a>> {
        self.points
            .chunk_by(|one, other| one.1.cell.index == other.1.cell.index)
            .map(|points| points[0].1.cell)
    }
}

impl<'a> Group<'a> {
    pub fn points(&self) -> impl Iterator<Item = At<'a>> {
        self.series.iter().flat_map(|series| &series.points).map(|&(_, at)| at)
    }

    /// Each x once, ascending, with a point that has it.
    pub fn positions(&self) -> Vec<(f64, At<'a>)> {
        let mut positions: Vec<_> = self.series.iter().flat_map(|series| &series.points).copied().collect();
        positions.sort_by(|one, other| one.0.total_cmp(&other.0));
        positions.dedup_by_key(|(x, _)| *x);
        positions
    }

    /// Keeps evenly many of its positions, the last among them, and returns how many points went.
    pub fn thin(&mut self, most: usize) -> usize {
        let (positions, before) = (self.positions(), self.points().count());
        let kept = positions.iter().rev().step_by(positions.len().div_ceil(most).max(1));
        let kept: HashSet<u64> = kept.map(|(x, _)| x.to_bits()).collect();
        self.series.iter_mut().for_each(|series| series.points.retain(|(x, _)| kept.contains(&x.to_bits())));
        self.series.retain(|series| !series.points.is_empty());
        before - self.points().count()
    }
}

/// A series before it has a name: its points, and its value of each of the keys that may name it.
struct Strand<'a> {
    identity: Vec<Option<&'a Value>>,
    points: Vec<(f64, At<'a>)>,
}

struct Layout<'s, 'a> {
    subject: &'s Subject<'a>,
    keys: &'s [String],
}

/// The cells are of one kernel, and each has numbers.
pub fn groups<'s, 'a>(subject: &'s Subject<'a>, cells: &[Cell<'a>]) -> Vec<Group<'s>> {
    let layout = Layout { subject, keys: subject.names.telling(cells[0]) };
    let (sweeps, singles): (Vec<Cell>, Vec<Cell>) = cells.iter().partition(|cell| cell.points.len() > 1);
    let sweep = |&cell: &Cell<'s>| Strand {
        identity: layout.identity(cell),
        points: cell.located().map(|at| (at.point.size as f64, at)).collect(),
    };
    let mut groups = layout.split(sweeps.iter().map(sweep).collect(), Across::Size);

    let sizes: Vec<u64> =
        sweeps.iter().take(1).flat_map(|cell| &cell.points).map(|point| point.size).collect();
    for size in ends(&sizes) {
        let points = sweeps.iter().filter_map(|&cell| Some(At { cell, point: cell.point(size)? }));
        groups.extend(layout.scaling(&points.collect::<Vec<_>>(), |key| SCALED.contains(&key).then_some(3)));
    }

    for points in grouped(singles.iter().flat_map(|cell| cell.located()), |at| at.point.size) {
        let lines = layout.scaling(&points, |key| Some(if SCALED.contains(&key) { 2 } else { 3 }));
        let points = layout.left_over(points, &lines);
        groups.extend(lines);
        let row = |at: At<'s>| Strand { identity: layout.identity(at.cell), points: vec![(0.0, at)] };
        groups.extend(layout.split(points.into_iter().map(row).collect(), Across::Nothing));
    }
    groups
}

impl<'a> Layout<'a, 'a> {
    fn identity(&self, cell: Cell<'a>) -> Vec<Option<&'a Value>> {
        self.keys.iter().map(|key| cell.keys.get(key)).collect()
    }

    /// The points that are on no line, and if they are few, those that complete their rows.
    fn left_over(&self, mut points: Vec<At<'a>>, lines: &[Group]) -> Vec<At<'a>> {
        let drawn: HashSet<usize> = lines.iter().flat_map(Group::points).map(|at| at.cell.index).collect();
        let rest = points.iter().filter(|at| !drawn.contains(&at.cell.index));
        let rest: Vec<Strand> =
            rest.map(|at| Strand { identity: self.identity(at.cell), points: Vec::new() }).collect();
        let varying = self.varying(&rest);
        let completes = |at: &At<'a>| {
            let identity = self.identity(at.cell);
            rest.iter().any(|strand| {
                let differing: Vec<usize> =
                    (0..identity.len()).filter(|&key| identity[key] != strand.identity[key]).collect();
                matches!(differing[..], [key] if varying.contains(&key))
            })
        };
        points.retain(|at| !drawn.contains(&at.cell.index) || (rest.len() < MOST_ROWS && completes(at)));
        points
    }

    /// Lines of at least so many points, across one numeric key after another, as long as they add a point.
    fn scaling(&self, points: &[At<'a>], fewest: impl Fn(&str) -> Option<usize>) -> Vec<Group<'a>> {
        let mut drawn = HashSet::new();
        let mut keys: Vec<&str> = self.keys.iter().map(String::as_str).collect();
        keys.sort_by_key(|key| SCALED.iter().position(|scaled| scaled == key).unwrap_or(SCALED.len()));
        let mut groups = Vec::new();
        for (key, fewest) in keys.into_iter().filter_map(|key| Some((key, fewest(key)?))) {
            let moving = self.subject.dataset.zipped_with(key);
            // A default may follow the key, as the thread level follows the threads.
            let identity = |at: &At<'a>| -> Vec<_> {
                let is_fixed =
                    |key: &&String| !moving.contains(&key.as_str()) && !at.cell.plan.implied.contains(*key);
                self.keys.iter().map(|key| at.cell.keys.get(Some(key).filter(is_fixed)?)).collect()
            };
            let mut strands = Vec::new();
            for line in grouped(points.iter().copied(), identity) {
                let number = |&at: &At<'a>| Some((at.cell.keys.get(key)?.as_number()?, at));
                let mut placed: Vec<_> = line.iter().filter_map(number).collect();
                placed.sort_by(|one, other| one.0.total_cmp(&other.0));
                placed.dedup_by_key(|(x, _)| *x);
                let is_line = placed.len() == line.len() && line.len() >= fewest;
                if is_line && line.iter().any(|at| !drawn.contains(&at.cell.index)) {
                    drawn.extend(line.iter().map(|at| at.cell.index));
                    strands.push(Strand { identity: identity(&line[0]), points: placed });
                }
            }
            groups.extend(self.split(strands, Across::Key(key)));
        }
        groups
    }

    /// The indices of the keys in which the strands differ.
    fn varying(&self, strands: &[Strand]) -> Vec<usize> {
        let varies =
            |&key: &usize| strands.iter().any(|strand| strand.identity[key] != strands[0].identity[key]);
        (0..self.keys.len()).filter(varies).collect()
    }

    /// The key whose values are the series, and whether it is a compared one.
    fn lead(&self, strands: &[Strand]) -> Option<(usize, bool)> {
        let varying = self.varying(strands);
        let mut compared = self.subject.comparisons.iter().filter_map(|comparison| comparison.along.as_ref());
        let compared = compared.find_map(|(axis, _)| varying.iter().find(|&&key| self.keys[key] == *axis));
        let values = |&key: &usize| distinct(strands.iter().map(|strand| strand.identity[key])).len();
        let fullest =
            || varying.iter().copied().rev().max_by_key(|key| (values(key) <= COLOURS, values(key)));
        compared.map(|&key| (key, true)).or_else(|| Some((fullest()?, false)))
    }

    fn split(&self, strands: Vec<Strand<'a>>, across: Across<'a>) -> Vec<Group<'a>> {
        let lead = self.lead(&strands);
        let moving =
            lead.map(|(key, _)| self.subject.dataset.zipped_with(&self.keys[key])).unwrap_or_default();
        let others = |strand: &Strand<'a>| -> Vec<_> {
            let values = self.keys.iter().zip(&strand.identity);
            values.filter(|(key, _)| !moving.contains(&key.as_str())).map(|(_, value)| *value).collect()
        };
        let (room, together) = match across {
            Across::Nothing => (MOST_ROWS, strands.len() <= MOST_ROWS),
            _ => (COLOURS, strands.len() <= if lead.is_some_and(|(_, compared)| compared) { 3 } else { 4 }),
        };
        let mut multiples = grouped(strands, others);
        if together {
            multiples = vec![multiples.into_iter().flatten().collect()];
        }
        let mut groups = Vec::new();
        for mut strands in multiples {
            while !strands.is_empty() {
                let rest = strands.split_off(room.min(strands.len()));
                groups.push(self.group(
                    std::mem::replace(&mut strands, rest),
                    across,
                    lead.map(|(key, _)| key),
                ));
            }
        }
        groups
    }

    fn group(&self, strands: Vec<Strand<'a>>, across: Across<'a>, lead: Option<usize>) -> Group<'a> {
        let names = &self.subject.names;
        let mut naming = self.varying(&strands);
        if naming.is_empty() {
            naming.extend(lead);
        }
        let settings = |strand: &Strand, in_name: bool| {
            let keys = (0..self.keys.len())
                .filter(|key| naming.contains(key) == in_name && strand.identity[*key].is_some());
            names.settings(strand.points[0].1.cell, keys.map(|key| &self.keys[key]))
        };
        let size = names::size(strands[0].points[0].1).filter(|_| across != Across::Size);
        let title = [Some(settings(&strands[0], false)).filter(|title| !title.is_empty()), size];

        // A value keeps its colour throughout the report, unless two lines of this plot would be alike.
        let place =
            |strand: &Strand<'a>| lead.and_then(|key| names.place(strand.points[0].1.cell, &self.keys[key]));
        let mut colours: Vec<usize> =
            strands.iter().map(|strand| place(strand).unwrap_or(0) % COLOURS).collect();
        if across != Across::Nothing && distinct(&colours).len() < colours.len() {
            colours = (0..strands.len()).collect();
        }
        let series = strands.into_iter().zip(colours).map(|(strand, colour)| {
            let name = Some(settings(&strand, true)).filter(|name| !name.is_empty() || naming.is_empty());
            Series { name: name.unwrap_or_else(|| "defaults".to_owned()), colour, points: strand.points }
        });
        Group {
            series: series.collect(),
            title: title.into_iter().flatten().collect::<Vec<_>>().join(", "),
            across,
        }
    }
}

/// What a point's position across a plot is called.
pub fn position_name(subject: &Subject, across: Across, at: At) -> String {
    match across {
        Across::Size => units::size(at.point.size),
        Across::Key(key) => subject.names.value(at.cell, key, &at.cell.keys[key]),
        Across::Nothing => String::new(),
    }
}
