//! The section on results for each pair of ranks: heat maps, their histograms, and the hosts that
//! do worst.
//!
//! Such results are too large for a run's main file, and are read here from the launches' side
//! files.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::Subject;
use crate::analysis::{Cell, CellPoint, grouped, stats};
use crate::base::text::units;
use crate::model::{Attachments, Better, Launch, MetricInfo, PairRow, Status, Timing};
use crate::present::document::{Document, Figure, Notice, Panel, Row, Section, Table, Tone};
use crate::present::plot::{HeatMap, bounds, histogram};
use crate::present::{names, phrases};
use crate::store::Run;

const MAX_MAPS: usize = 24;
/// The colour scale spans at least this share of the sum of its ends, so that values within a few
/// percent of each other do not fill it.
const MIN_COLOUR_SPAN: f64 = 0.05;
/// A histogram's caption names this many of the worst hosts or ranks.
const MAX_NAMED_WORST: usize = 3;

/// One metric of one point, for each pair of ranks.
struct Matrix<'a> {
    at: CellPoint<'a>,
    metric: &'a MetricInfo,
    /// The median over the launches, by sender and then by receiver.
    values: Vec<Vec<Option<f64>>>,
    /// Each rank's host. It is empty if that is unknown, or changed between launches.
    hosts: Vec<String>,
}

/// One known value of a [`Matrix`].
struct RankPair {
    from: usize,
    to: usize,
    value: f64,
}

/// Adds the section, if any wanted cell has results for pairs of ranks.
pub fn add(subject: &Subject, document: &mut Document) {
    let cells: Vec<Cell> = subject
        .wanted
        .iter()
        .copied()
        .filter(|cell| may_have_pairs(cell))
        .collect();
    let mut matrices = Vec::new();
    let mut omitted = 0;
    for (index, &cell) in cells.iter().enumerate() {
        // Each cell gets its first metric before any gets all of them.
        let room = (subject.budget(MAX_MAPS) - matrices.len()).div_ceil(cells.len() - index);
        matrices.extend(read(subject, cell, room, &mut omitted, document));
    }
    document.leave_out(omitted, "heat map");
    if matrices.is_empty() {
        return;
    }

    let by_metric = grouped(&matrices, |matrix| &matrix.metric.name).concat();
    let text = "Each pair's median over the launches. Dark is worse, and maps of one metric and size share their colours.";
    let mut section = Section::new(
        "pairs",
        "Pairs of ranks",
        text,
        vec![overview(subject, &by_metric)],
    );
    section.filter = subject
        .names
        .filter(matrices.iter().map(|matrix| matrix.at.cell));
    for matrix in by_metric {
        section.panels.push(Panel {
            title: format!("{}: {}", subject.names.point(matrix.at), matrix.metric.name),
            filter: subject.names.filter([matrix.at.cell]),
            ..matrix.panel(colour_scale(matrix, &matrices))
        });
    }
    document.sections.push(section);
}

fn may_have_pairs(cell: Cell) -> bool {
    cell.counted_status == Status::Ok
        && cell.kernel.timing == Timing::SelfTimed
        && cell
            .launches
            .iter()
            .any(|(_, launch)| launch.has_attachments)
}

/// A table with a row for each matrix.
fn overview<'a>(subject: &Subject<'a>, matrices: &[&Matrix<'a>]) -> Table {
    let mut rows = Vec::new();
    for matrix in matrices {
        let values = matrix.known().map(|pair| pair.value).collect_vec();
        let mut entries = vec![subject.names.point(matrix.at), matrix.metric.name.clone()];
        entries.extend(min_mean_max(&values, &matrix.metric.unit));
        entries.push(matrix.worst_pair());
        rows.push(Row::new(entries).under(subject.names.filter([matrix.at.cell])));
    }
    let heads = [
        "point",
        "metric",
        "minimum",
        "mean",
        "maximum",
        "worst pair",
    ];
    Table::new("Over all pairs", heads, rows).unfolded()
}

/// The values at the ends of a matrix's colour scale. One colour means one value in all the maps
/// that can be compared, which are those of the same metric and size.
fn colour_scale(matrix: &Matrix, all: &[Matrix]) -> (f64, f64) {
    let values = all
        .iter()
        .filter(|other| {
            other.metric == matrix.metric && other.at.point.size == matrix.at.point.size
        })
        .flat_map(Matrix::known)
        .map(|pair| pair.value);
    let (low, high) = bounds(values).unwrap_or_default();
    let slack = ((low + high).abs() * MIN_COLOUR_SPAN - (high - low)).max(0.0) / 2.0;
    (low - slack, high + slack)
}

/// Reads a launch's attachments file. A damaged one costs its plots and adds a notice, but the report goes
/// on.
pub fn attachments(run: &Run, launch: &Launch, document: &mut Document) -> Attachments {
    run.attachments(launch).unwrap_or_else(|error| {
        let text = format!("Some plots are missing: {error}.");
        if document.notices.iter().all(|known| known.text != text) {
            document.notices.push(Notice {
                kind: "warning",
                tone: Tone::Caution,
                text,
                ..Notice::default()
            });
        }
        Attachments::default()
    })
}

/// Reads up to `room` of a cell's matrices, the largest size first, and counts the others in
/// `omitted`.
fn read<'a>(
    subject: &Subject,
    cell: Cell<'a>,
    room: usize,
    omitted: &mut usize,
    document: &mut Document,
) -> Vec<Matrix<'a>> {
    let mut rows: BTreeMap<(u64, String), Vec<PairRow>> = BTreeMap::new();
    for &(run, launch) in cell
        .launches
        .iter()
        .filter(|(_, launch)| launch.has_attachments)
    {
        for row in attachments(&subject.dataset.runs[run], launch, document).pairs {
            rows.entry((row.size, row.metric.clone()))
                .or_default()
                .push(row);
        }
        // One launch is enough to count the matrices, if none will be shown.
        if rows.is_empty() || room == 0 {
            break;
        }
    }

    let hosts = hosts_of_ranks(cell);
    let mut matrices = Vec::new();
    for cell_point in cell.usable().collect_vec().into_iter().rev() {
        for metric in &cell.kernel.metrics {
            let Some(rows) = rows.get(&(cell_point.point.size, metric.name.clone())) else {
                continue;
            };
            if matrices.len() < room {
                matrices.push(Matrix {
                    at: cell_point,
                    metric,
                    values: medians(rows),
                    hosts: hosts.clone(),
                });
            } else {
                *omitted += 1;
            }
        }
    }
    matrices.retain(|matrix| matrix.known().next().is_some());
    matrices
}

/// Each rank's host. The list is empty unless all launches agree, since a rank that moved between
/// hosts has no one host to blame.
fn hosts_of_ranks(cell: Cell) -> Vec<String> {
    cell.launches
        .iter()
        .filter_map(|(_, launch)| launch.observed.as_ref())
        .map(|seen| {
            seen.ranks
                .iter()
                .map(|rank| rank.host.clone())
                .collect_vec()
        })
        .all_equal_value()
        .unwrap_or_default()
}

/// Each pair's median over the launches, by sender and then by receiver.
fn medians(rows: &[PairRow]) -> Vec<Vec<Option<f64>>> {
    let ranks = rows.iter().map(|row| row.to.len()).max().unwrap_or(0);
    let mut values = vec![vec![None; ranks]; ranks];
    for launches in grouped(rows, |row| row.from) {
        let Some(of_sender) = values.get_mut(launches[0].from as usize) else {
            continue;
        };
        for (to, value) in of_sender.iter_mut().enumerate() {
            *value = stats::median(launches.iter().filter_map(|row| *row.to.get(to)?));
        }
    }
    values
}

fn min_mean_max(values: &[f64], unit: &str) -> [String; 3] {
    let (min, max) = bounds(values.iter().copied()).unwrap_or((f64::NAN, f64::NAN));
    let mean = stats::mean(values).unwrap_or(f64::NAN);
    [
        units::quantity(min, unit),
        units::quantity(mean, unit),
        units::quantity(max, unit),
    ]
}

impl Matrix<'_> {
    /// The pairs that have a value, row by row.
    fn known(&self) -> impl Iterator<Item = RankPair> {
        self.values.iter().enumerate().flat_map(|(from, row)| {
            row.iter().enumerate().filter_map(move |(to, &value)| {
                Some(RankPair {
                    from,
                    to,
                    value: value?,
                })
            })
        })
    }

    /// A number that is the greater, the worse the value is.
    fn badness(&self, value: f64) -> f64 {
        if self.metric.better == Better::Lower {
            value
        } else {
            -value
        }
    }

    /// Such as "rank 0 (node1) to rank 3 (node2)".
    fn worst_pair(&self) -> String {
        let worst = self.known().max_by(|one, other| {
            self.badness(one.value)
                .total_cmp(&self.badness(other.value))
        });
        match worst {
            Some(pair) => format!(
                "{} to {}",
                self.rank_name(pair.from),
                self.rank_name(pair.to)
            ),
            None => String::new(),
        }
    }

    fn rank_name(&self, rank: usize) -> String {
        match self.hosts.get(rank) {
            Some(host) if self.has_several_hosts() => format!("rank {rank} ({host})"),
            _ => format!("rank {rank}"),
        }
    }

    fn has_several_hosts(&self) -> bool {
        self.hosts.len() == self.values.len()
            && self.hosts.iter().any(|host| *host != self.hosts[0])
    }

    /// The heat map, its histogram and the table of hosts or ranks, in a panel without a title.
    fn panel(&self, colour_scale: (f64, f64)) -> Panel {
        let name = &self.metric.name;
        let map = HeatMap {
            values: &self.values,
            hosts: &self.hosts,
            unit: &self.metric.unit,
            lower_is_better: self.metric.better == Better::Lower,
            reach: colour_scale,
        };
        let mut map_caption = phrases::direction(self.metric).to_owned();
        if map.block() > 1 {
            map_caption += &format!("; a square is the worst of {0} x {0} pairs", map.block());
        }

        let rows = self.owner_rows();
        let histogram_caption = if rows.len() > MAX_NAMED_WORST {
            let worst = rows[..MAX_NAMED_WORST]
                .iter()
                .map(|row| &row.entries[0].text)
                .join(", ");
            format!("worst: {worst}")
        } else {
            String::new()
        };

        let noun = if self.has_several_hosts() {
            "host"
        } else {
            "rank"
        };
        let heads = [
            noun,
            "from it: minimum",
            "mean",
            "maximum",
            "to it: minimum",
            "mean",
            "maximum",
        ];
        let table_title = format!("{name} of each {noun}, the worst first");
        Panel {
            figures: vec![
                Figure::new(
                    format!("{name}{}", names::at_size(self.at)),
                    map_caption,
                    map.draw(),
                ),
                Figure::new(
                    format!("{name}: histogram"),
                    histogram_caption,
                    histogram(&map),
                ),
            ],
            tables: vec![Table::new(&table_title, heads, rows)],
            ..Panel::default()
        }
    }

    /// A row for each host, or for each rank if they share one host. The rows are ordered by the
    /// worse of their two means, sent and received, with the worst first.
    fn owner_rows(&self) -> Vec<Row> {
        let ranks = 0..self.values.len();
        let owners = if self.has_several_hosts() {
            self.hosts.clone()
        } else {
            ranks.clone().map(|rank| format!("rank {rank}")).collect()
        };

        let mut rows = Vec::new();
        for ranks in grouped(ranks, |&rank| &owners[rank]) {
            let sent: Vec<f64> = ranks
                .iter()
                .flat_map(|&rank| &self.values[rank])
                .flatten()
                .copied()
                .collect();
            let received: Vec<f64> = self
                .values
                .iter()
                .flat_map(|row| ranks.iter().filter_map(|&rank| row[rank]))
                .collect();

            let mut badness = f64::MIN;
            let mut entries = vec![owners[ranks[0]].clone()];
            for values in [sent, received] {
                if let Some(mean) = stats::mean(&values) {
                    badness = badness.max(self.badness(mean));
                }
                entries.extend(min_mean_max(&values, &self.metric.unit));
            }
            rows.push((badness, Row::new(entries)));
        }
        rows.sort_by(|(one, _), (other, _)| other.total_cmp(one));
        rows.into_iter().map(|(_, row)| row).collect()
    }
}
