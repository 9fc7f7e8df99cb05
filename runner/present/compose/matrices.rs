//! Results for each pair of ranks: heat maps, their histograms, and the hosts that do worst.

use std::collections::BTreeMap;

use super::{Cell, Subject, distinct, figures, grouped, left_out, names, sound};
use crate::analysis::{At, stats};
use crate::model::{Better, MetricInfo, PairRow, Status, Timing};
use crate::present::plot::{HeatMap, bounds, histogram};
use crate::present::view::{Figure, Notice, Panel, Row, Section, Table, Tone, View};
use crate::text::units;

const MOST_MAPS: usize = 24;

/// One metric of one point: for each sender and receiver, the median over the launches.
struct Matrix<'a> {
    at: At<'a>,
    metric: &'a MetricInfo,
    values: Vec<Vec<Option<f64>>>,
    hosts: Vec<String>,
}

pub fn add(subject: &Subject, view: &mut View) {
    let (mut matrices, mut lost) = (Vec::new(), 0);
    let may_have_pairs = |cell: &&Cell| {
        cell.status == Status::Ok
            && cell.kernel.timing == Timing::SelfTimed
            && cell.launches.iter().any(|(_, launch)| launch.side)
    };
    let cells: Vec<Cell> = subject.wanted.iter().filter(may_have_pairs).copied().collect();
    for (index, &cell) in cells.iter().enumerate() {
        // Each cell gets its first metric before any gets all of them.
        let room = (subject.budget(MOST_MAPS) - matrices.len()).div_ceil(cells.len() - index);
        match read(subject, cell, room) {
            Ok((kept, dropped)) => {
                matrices.extend(kept);
                lost += dropped;
            }
            Err(error) => view.notices.push(unreadable(&error)),
        }
    }
    view.omitted.extend((lost > 0).then(|| left_out(lost, "heat map")));
    if matrices.is_empty() {
        return;
    }

    let row = |matrix: &Matrix| {
        let names = [subject.names.point(matrix.at), matrix.metric.name.clone()];
        let spread =
            spread(&matrix.known().map(|(_, _, value)| value).collect::<Vec<_>>(), &matrix.metric.unit);
        Row::new(names.into_iter().chain(spread).chain([matrix.worst_pair()]))
            .under(subject.names.filter([matrix.at.cell]))
    };
    let by_metric = grouped(&matrices, |matrix| &matrix.metric.name).concat();
    let heads = ["point", "metric", "minimum", "mean", "maximum", "worst pair"];
    let overview =
        Table::new("Over all pairs", heads, by_metric.iter().copied().map(row).collect()).unfolded();
    let mut panels = vec![Panel { tables: vec![overview], ..Panel::default() }];
    for matrix in by_metric {
        // One colour means one value in all the maps that can be compared.
        let is_alike =
            |other: &&Matrix| other.metric == matrix.metric && other.at.point.size == matrix.at.point.size;
        let values = matrices.iter().filter(is_alike).flat_map(Matrix::known).map(|(_, _, value)| value);
        let title = format!("{}: {}", subject.names.point(matrix.at), matrix.metric.name);
        let mut panel = Panel { title, filter: subject.names.filter([matrix.at.cell]), ..Panel::default() };
        matrix.show(bounds(values).unwrap_or_default(), &mut panel);
        panels.push(panel);
    }
    view.sections.push(Section {
        id: "pairs".to_owned(),
        title: "Pairs of ranks".to_owned(),
        text: "Each pair's median over the launches. Dark is worse, and maps of one metric and size share their colours.".to_owned(),
        filter: subject.names.filter(matrices.iter().map(|matrix| matrix.at.cell)),
        definitions: Vec::new(),
        panels,
    });
}

/// A damaged side file costs its plots, not the report.
pub fn unreadable(error: &miette::Report) -> Notice {
    let text = format!("Some plots are missing: {error}.");
    Notice { kind: "warning", tone: Tone::Caution, text, ..Notice::default() }
}

/// As many of a cell's matrices as there is room for, the largest size first, and how many more it has.
fn read<'a>(subject: &Subject<'a>, cell: Cell<'a>, room: usize) -> miette::Result<(Vec<Matrix<'a>>, usize)> {
    let mut rows: BTreeMap<(u64, String), Vec<PairRow>> = BTreeMap::new();
    for &(run, launch) in cell.launches.iter().filter(|(_, launch)| launch.side) {
        for row in subject.dataset.runs[run].side(launch)?.pairs {
            rows.entry((row.size, row.metric.clone())).or_default().push(row);
        }
        // One launch is enough to count them.
        if rows.is_empty() || room == 0 {
            break;
        }
    }
    let observed = cell.launches.iter().filter_map(|(_, launch)| launch.observed.as_ref());
    let placements =
        distinct(observed.map(|seen| seen.ranks.iter().map(|rank| &rank.host).collect::<Vec<_>>()));
    // A rank that was not always on the same host has none to blame.
    let hosts: Vec<String> =
        if let [hosts] = &placements[..] { hosts.iter().copied().cloned().collect() } else { Vec::new() };

    let mut found = Vec::new();
    for at in sound(cell).collect::<Vec<_>>().into_iter().rev() {
        let of_metric =
            |metric: &'a MetricInfo| Some((at, metric, rows.get(&(at.point.size, metric.name.clone()))?));
        found.extend(cell.kernel.metrics.iter().filter_map(of_metric));
    }
    let dropped = found.len().saturating_sub(room);
    let matrices = found.into_iter().take(room).map(|(at, metric, rows)| Matrix {
        at,
        metric,
        values: medians(rows),
        hosts: hosts.clone(),
    });
    Ok((matrices.filter(|matrix| matrix.known().next().is_some()).collect(), dropped))
}

fn medians(rows: &[PairRow]) -> Vec<Vec<Option<f64>>> {
    let ranks = rows.iter().map(|row| row.to.len()).max().unwrap_or(0);
    let mut values = vec![vec![None; ranks]; ranks];
    for launches in grouped(rows, |row| row.from) {
        for (to, value) in values.get_mut(launches[0].from as usize).into_iter().flatten().enumerate() {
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
            row.iter().enumerate().filter_map(move |(to, value)| Some((from, to, (*value)?)))
        })
    }

    /// Ascending with how bad a value is.
    fn badness(&self, value: f64) -> f64 {
        if self.metric.better == Better::Lower { value } else { -value }
    }

    fn worst_pair(&self) -> String {
        let worst = self.known().max_by(|one, other| self.badness(one.2).total_cmp(&self.badness(other.2)));
        let name = |rank: usize| match self.hosts.get(rank) {
            Some(host) if self.has_several_hosts() => format!("rank {rank} ({host})"),
            _ => format!("rank {rank}"),
        };
        worst.map(|(from, to, _)| format!("{} to {}", name(from), name(to))).unwrap_or_default()
    }

    fn has_several_hosts(&self) -> bool {
        self.hosts.len() == self.values.len() && self.hosts.iter().any(|host| *host != self.hosts[0])
    }

    fn show(&self, (low, high): (f64, f64), panel: &mut Panel) {
        // Values within a few percent of each other should not span the whole scale.
        let slack = ((low + high).abs() * 0.05 - (high - low)).max(0.0) / 2.0;
        let reach = (low - slack, high + slack);
        let MetricInfo { name, unit, better, .. } = self.metric;
        let map = HeatMap {
            values: &self.values,
            hosts: &self.hosts,
            unit,
            lower_is_better: *better == Better::Lower,
            reach,
        };
        let blocks = if map.block() > 1 {
            format!("; a square is the worst of {0} x {0} pairs", map.block())
        } else {
            String::new()
        };
        let title = format!("{name}{}", names::at_size(self.at));
        panel.figures.push(Figure::new(
            title,
            format!("{}{blocks}", figures::direction(self.metric)),
            map.draw(),
        ));

        let by_host = self.has_several_hosts();
        let noun = if by_host { "host" } else { "rank" };
        let owner = |rank: &usize| if by_host { self.hosts[*rank].clone() } else { format!("rank {rank}") };
        let mut owners: Vec<(f64, Row)> = Vec::new();
        for ranks in grouped(0..self.values.len(), owner) {
            let from: Vec<f64> =
                ranks.iter().flat_map(|&rank| &self.values[rank]).flatten().copied().collect();
            let to: Vec<f64> =
                self.values.iter().flat_map(|row| ranks.iter().filter_map(|&rank| row[rank])).collect();
            let means = [&from, &to].into_iter().filter_map(|values| stats::mean(values));
            let badness = means.map(|mean| self.badness(mean)).fold(f64::MIN, f64::max);
            owners.push((
                badness,
                Row::new([owner(&ranks[0])].into_iter().chain(spread(&from, unit)).chain(spread(&to, unit))),
            ));
        }
        owners.sort_by(|one, other| other.0.total_cmp(&one.0));
        let worst: Vec<&str> = owners.iter().take(3).map(|(_, row)| row.entries[0].text.as_str()).collect();
        let caption =
            if owners.len() > worst.len() { format!("worst: {}", worst.join(", ")) } else { String::new() };
        panel.figures.push(Figure::new(format!("{name}: histogram"), caption, histogram(&map)));
        let heads = [noun, "from it: minimum", "mean", "maximum", "to it: minimum", "mean", "maximum"];
        let rows = owners.into_iter().map(|(_, row)| row).collect();
        panel.tables.push(Table::new(format!("{name} of each {noun}, the worst first"), heads, rows));
    }
}
