//! Results for each pair of ranks: heat maps, their histograms, and the hosts that do worst.

use std::collections::BTreeMap;

use itertools::Itertools;

use super::{Cell, Subject, grouped, names, phrases};
use crate::analysis::{At, stats};
use crate::model::{Attachments, Better, Launch, MetricInfo, PairRow, Status, Timing};
use crate::present::document::{Document, Figure, Notice, Panel, Row, Section, Table, Tone};
use crate::present::plot::{HeatMap, bounds, histogram};
use crate::store::Run;
use crate::text::units;

const MOST_MAPS: usize = 24;

/// One metric of one point: for each sender and receiver, the median over the launches.
struct Matrix<'a> {
    at: At<'a>,
    metric: &'a MetricInfo,
    values: Vec<Vec<Option<f64>>>,
    hosts: Vec<String>,
}

pub fn add(subject: &Subject, document: &mut Document) {
    let (mut matrices, mut lost) = (Vec::new(), 0);
    let may_have_pairs = |cell: &&Cell| {
        cell.counted_status == Status::Ok
            && cell.kernel.timing == Timing::SelfTimed
            && cell.launches.iter().any(|(_, launch)| launch.side)
    };
    let cells: Vec<Cell> = subject
        .wanted
        .iter()
        .filter(may_have_pairs)
        .copied()
        .collect();
    for (index, &cell) in cells.iter().enumerate() {
        // Each cell gets its first metric before any gets all of them.
        let room = (subject.budget(MOST_MAPS) - matrices.len()).div_ceil(cells.len() - index);
        matrices.extend(read(subject, cell, room, &mut lost, document));
    }
    document.leave_out(lost, "heat map");
    if matrices.is_empty() {
        return;
    }

    let row = |matrix: &Matrix| {
        let names = [subject.names.point(matrix.at), matrix.metric.name.clone()];
        let spread = spread(
            &matrix
                .known()
                .map(|(_, _, value)| value)
                .collect::<Vec<_>>(),
            &matrix.metric.unit,
        );
        Row::new(names.into_iter().chain(spread).chain([matrix.worst_pair()]))
            .under(subject.names.filter([matrix.at.cell]))
    };
    let by_metric = grouped(&matrices, |matrix| &matrix.metric.name).concat();
    let heads = [
        "point",
        "metric",
        "minimum",
        "mean",
        "maximum",
        "worst pair",
    ];
    let overview = Table::new(
        "Over all pairs",
        heads,
        by_metric.iter().copied().map(row).collect(),
    )
    .unfolded();
    let text = "Each pair's median over the launches. Dark is worse, and maps of one metric and size share their colours.";
    let mut section = Section::new("pairs", "Pairs of ranks", text, vec![overview]);
    section.filter = subject
        .names
        .filter(matrices.iter().map(|matrix| matrix.at.cell));
    for matrix in by_metric {
        // One colour means one value in all the maps that can be compared.
        let is_alike = |other: &&Matrix| {
            other.metric == matrix.metric && other.at.point.size == matrix.at.point.size
        };
        let values = matrices
            .iter()
            .filter(is_alike)
            .flat_map(Matrix::known)
            .map(|(_, _, value)| value);
        let title = format!("{}: {}", subject.names.point(matrix.at), matrix.metric.name);
        let mut panel = Panel {
            title,
            filter: subject.names.filter([matrix.at.cell]),
            ..Panel::default()
        };
        matrix.show(bounds(values).unwrap_or_default(), &mut panel);
        section.panels.push(panel);
    }
    document.sections.push(section);
}

/// A damaged side file costs its plots, not the report.
pub fn side(run: &Run, launch: &Launch, document: &mut Document) -> Attachments {
    run.side(launch).unwrap_or_else(|error| {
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

/// As many of a cell's matrices as there is room for, the largest size first. The others count as `lost`.
fn read<'a>(
    subject: &Subject,
    cell: Cell<'a>,
    room: usize,
    lost: &mut usize,
    document: &mut Document,
) -> Vec<Matrix<'a>> {
    let mut rows: BTreeMap<(u64, String), Vec<PairRow>> = BTreeMap::new();
    for &(run, launch) in cell.launches.iter().filter(|(_, launch)| launch.side) {
        for row in side(&subject.dataset.runs[run], launch, document).pairs {
            rows.entry((row.size, row.metric.clone()))
                .or_default()
                .push(row);
        }
        // One launch is enough to count them.
        if rows.is_empty() || room == 0 {
            break;
        }
    }
    let observed = cell
        .launches
        .iter()
        .filter_map(|(_, launch)| launch.observed.as_ref());
    let mut placements = observed.map(|seen| {
        seen.ranks
            .iter()
            .map(|rank| rank.host.clone())
            .collect_vec()
    });
    // A rank that was not always on the same host has none to blame.
    let hosts = placements.all_equal_value().unwrap_or_default();

    let mut found = Vec::new();
    for at in cell.usable().collect::<Vec<_>>().into_iter().rev() {
        let of_metric = |metric: &'a MetricInfo| {
            Some((at, metric, rows.get(&(at.point.size, metric.name.clone()))?))
        };
        found.extend(cell.kernel.metrics.iter().filter_map(of_metric));
    }
    *lost += found.len().saturating_sub(room);
    let matrix = |(at, metric, rows): (_, _, &Vec<_>)| Matrix {
        at,
        metric,
        values: medians(rows),
        hosts: hosts.clone(),
    };
    found
        .into_iter()
        .take(room)
        .map(matrix)
        .filter(|matrix| matrix.known().next().is_some())
        .collect()
}

fn medians(rows: &[PairRow]) -> Vec<Vec<Option<f64>>> {
    let ranks = rows.iter().map(|row| row.to.len()).max().unwrap_or(0);
    let mut values = vec![vec![None; ranks]; ranks];
    for launches in grouped(rows, |row| row.from) {
        for (to, value) in values
            .get_mut(launches[0].from as usize)
            .into_iter()
            .flatten()
            .enumerate()
        {
            *value = stats::median(launches.iter().filter_map(|row| *row.to.get(to)?));
        }
    }
    values
}

fn spread(values: &[f64], unit: &str) -> [String; 3] {
    let (low, high) = bounds(values.iter().copied()).unwrap_or((f64::NAN, f64::NAN));
    [low, stats::mean(values).unwrap_or(f64::NAN), high].map(|value| units::quantity(value, unit))
}

impl Matrix<'_> {
    /// (From, to, value).
    fn known(&self) -> impl Iterator<Item = (usize, usize, f64)> {
        let rows = self.values.iter().enumerate();
        rows.flat_map(|(from, row)| {
            row.iter()
                .enumerate()
                .filter_map(move |(to, value)| Some((from, to, (*value)?)))
        })
    }

    /// Ascending with how bad a value is.
    fn badness(&self, value: f64) -> f64 {
        if self.metric.better == Better::Lower {
            value
        } else {
            -value
        }
    }

    fn worst_pair(&self) -> String {
        let worst = self
            .known()
            .max_by(|one, other| self.badness(one.2).total_cmp(&self.badness(other.2)));
        let name = |rank: usize| match self.hosts.get(rank) {
            Some(host) if self.has_several_hosts() => format!("rank {rank} ({host})"),
            _ => format!("rank {rank}"),
        };
        worst
            .map(|(from, to, _)| format!("{} to {}", name(from), name(to)))
            .unwrap_or_default()
    }

    fn has_several_hosts(&self) -> bool {
        self.hosts.len() == self.values.len()
            && self.hosts.iter().any(|host| *host != self.hosts[0])
    }

    fn show(&self, (low, high): (f64, f64), panel: &mut Panel) {
        // Values within a few percent of each other should not span the whole scale.
        let slack = ((low + high).abs() * 0.05 - (high - low)).max(0.0) / 2.0;
        let reach = (low - slack, high + slack);
        let MetricInfo {
            name, unit, better, ..
        } = self.metric;
        let lower_is_better = *better == Better::Lower;
        let map = HeatMap {
            values: &self.values,
            hosts: &self.hosts,
            unit,
            lower_is_better,
            reach,
        };
        let mut caption = phrases::direction(self.metric).to_owned();
        if map.block() > 1 {
            caption += &format!("; a square is the worst of {0} x {0} pairs", map.block());
        }
        panel.figures.push(Figure::new(
            format!("{name}{}", names::at_size(self.at)),
            caption,
            map.draw(),
        ));

        let by_host = self.has_several_hosts();
        let noun = if by_host { "host" } else { "rank" };
        let owner = |rank: &usize| {
            if by_host {
                self.hosts[*rank].clone()
            } else {
                format!("rank {rank}")
            }
        };
        let mut owners: Vec<(f64, Row)> = Vec::new();
        for ranks in grouped(0..self.values.len(), owner) {
            let from: Vec<f64> = ranks
                .iter()
                .flat_map(|&rank| &self.values[rank])
                .flatten()
                .copied()
                .collect();
            let to: Vec<f64> = self
                .values
                .iter()
                .flat_map(|row| ranks.iter().filter_map(|&rank| row[rank]))
                .collect();
            let means = [&from, &to]
                .into_iter()
                .filter_map(|values| stats::mean(values));
            let badness = means
                .map(|mean| self.badness(mean))
                .fold(f64::MIN, f64::max);
            let entries = [owner(&ranks[0])]
                .into_iter()
                .chain(spread(&from, unit))
                .chain(spread(&to, unit));
            owners.push((badness, Row::new(entries)));
        }
        owners.sort_by(|one, other| other.0.total_cmp(&one.0));
        let worst: Vec<&str> = owners
            .iter()
            .take(3)
            .map(|(_, row)| row.entries[0].text.as_str())
            .collect();
        let caption = if owners.len() > worst.len() {
            format!("worst: {}", worst.join(", "))
        } else {
            String::new()
        };
        panel.figures.push(Figure::new(
            format!("{name}: histogram"),
            caption,
            histogram(&map),
        ));
        let heads = [
            noun,
            "from it: minimum",
            "mean",
            "maximum",
            "to it: minimum",
            "mean",
            "maximum",
        ];
        let rows = owners.into_iter().map(|(_, row)| row).collect();
        panel.tables.push(Table::new(
            &format!("{name} of each {noun}, the worst first"),
            heads,
            rows,
        ));
    }
}
