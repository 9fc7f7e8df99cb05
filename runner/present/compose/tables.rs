//! Shows the numbers of one [`Group`] of series as tables: medians, ratios, spreads and tails.

use itertools::Itertools;

use super::group::{Group, PlotSeries, XAxis, position_name};
use super::pairs::baseline_name;
use super::{Subject, entries, measured};
use crate::analysis::{Cell, CellPoint, Metric, Pair, Sweep};
use crate::base::text::units;
use crate::model::{Better, MetricInfo, Statistic, Timing};
use crate::present::document::{Entry, Row, Table};
use crate::present::plot::COLOURS;

/// A column that has an entry for each point.
struct Column<'a> {
    title: String,
    metric: &'a MetricInfo,
    content: Content,
}

/// What a column shows of its metric.
enum Content {
    Median,
    /// The change against the baseline, in the comparison with this index.
    Change(usize),
    Mean,
    Tail,
}

impl<'a> Column<'a> {
    fn mean(metric: &'a MetricInfo) -> Column<'a> {
        Column {
            title: "mean (mean absolute deviation)".to_owned(),
            metric,
            content: Content::Mean,
        }
    }

    fn tail(metric: &'a MetricInfo) -> Column<'a> {
        Column {
            title: format!("{} of all samples: p99 (maximum)", metric.name),
            metric,
            content: Content::Tail,
        }
    }

    fn entry(&self, subject: &Subject, at: CellPoint) -> Entry {
        let entry = match self.content {
            Content::Median => entries::median(at, self.metric),
            Content::Change(comparison) => {
                pair_in_metric(subject, comparison, at, self.metric).and_then(entries::change)
            }
            Content::Mean | Content::Tail if !at.point.is_usable() => None,
            Content::Mean => at.point.metric(&self.metric.name).map(entries::mean),
            Content::Tail => at.point.metric(&self.metric.name).and_then(entries::tail),
        };
        entry.unwrap_or_else(Entry::missing)
    }
}

/// The point against its baseline in the comparison with this index, if that compares this metric.
fn pair_in_metric<'a>(
    subject: &Subject<'a>,
    comparison: usize,
    at: CellPoint,
    metric: &MetricInfo,
) -> Option<&'a Pair<'a>> {
    subject
        .pair(comparison, at)
        .filter(|pair| pair.metric.name == metric.name)
}

/// All tables of a group, the unfolded ones first.
pub fn of<'a>(subject: &Subject<'a>, group: &Group<'a>) -> Vec<Table> {
    let metrics = metrics_in(group);
    let last_main_metric = group
        .points()
        .last()
        .and_then(|at| at.point.main_metric())
        .map(|metric| metric.info);
    let Some(main_metric) = last_main_metric.or(metrics.first().copied()) else {
        return Vec::new();
    };
    // Stalls are the upper tail of a time, but not of a rate.
    let stalling = metrics
        .iter()
        .copied()
        .find(|info| info.better == Better::Lower)
        .unwrap_or(main_metric);
    let tables = GroupTables {
        subject,
        group,
        metrics,
        main_metric,
        stalling,
    };
    if group.x_axis == XAxis::Nothing {
        tables.tables_of_rows()
    } else {
        tables.tables_of_lines()
    }
}

/// A group, with the metrics that its tables show.
struct GroupTables<'s, 'a> {
    subject: &'s Subject<'a>,
    group: &'s Group<'a>,
    metrics: Vec<&'a MetricInfo>,
    /// The main metric, whose mean is shown too.
    main_metric: &'a MetricInfo,
    /// The metric whose tail is shown.
    stalling: &'a MetricInfo,
}

impl<'a> GroupTables<'_, 'a> {
    /// The tables of a group in which each series is one point.
    fn tables_of_rows(&self) -> Vec<Table> {
        let columns = self
            .metrics
            .iter()
            .flat_map(|info| self.medians_and_changes(info))
            .collect_vec();
        let medians = self
            .table_by_series(self.medians_title(), &columns)
            .unfolded();

        let title = format!("{}: spread", self.main_metric.name);
        let mut spread = self.table_by_series(
            &title,
            &[Column::mean(self.main_metric), Column::tail(self.stalling)],
        );
        spread.folded |= !self.shows_spread();
        vec![medians, spread]
    }

    /// The tables of a group in which each series is a line.
    fn tables_of_lines(&self) -> Vec<Table> {
        let mut tables = Vec::new();
        if self.group.x_axis == XAxis::Size {
            tables.push(self.sweeps().unfolded());
        }

        let medians_title = self.medians_title();
        for &info in &self.metrics {
            let title = format!("{}: {medians_title}", info.name);
            let mut table = self.table_by_position(&title, &self.medians_and_changes(info));
            if info.name != self.main_metric.name {
                table.folded |=
                    !is_about_spread(self.first_cell()) || is_constant(self.group, info);
            }
            tables.push(table);
        }

        let means = Column::mean(self.main_metric);
        let title = format!("{}: {} of the launches", self.main_metric.name, means.title);
        let mut spread = self.table_by_position(&title, &[means]);
        spread.folded |= !self.shows_spread();
        tables.push(spread);

        let tails = Column::tail(self.stalling);
        let title = tails.title.clone();
        tables.push(self.table_by_position(&title, &[tails]).folded());

        tables.sort_by_key(|table| table.folded);
        let naming_columns = if self.group.series.len() > COLOURS {
            2
        } else {
            1
        };
        tables.retain(|table| table.columns.len() > naming_columns);
        tables
    }

    fn first_cell(&self) -> Cell<'a> {
        self.group.series[0].first_point().cell
    }

    /// Whether the table of means may start unfolded.
    fn shows_spread(&self) -> bool {
        let cell = self.first_cell();
        is_about_spread(cell) && cell.launches.len() > 1
    }

    fn medians_title(&self) -> &'static str {
        entries::estimate_title(self.group.points().flat_map(|at| &at.point.metrics))
    }

    /// A column of the metric's medians, and one for each comparison of that metric.
    fn medians_and_changes(&self, metric: &'a MetricInfo) -> Vec<Column<'a>> {
        let mut columns = vec![Column {
            title: metric.name.clone(),
            metric,
            content: Content::Median,
        }];
        for (index, comparison) in self.subject.comparisons.iter().enumerate() {
            let first = self
                .group
                .points()
                .find_map(|at| pair_in_metric(self.subject, index, at, metric));
            if let Some(first) = first {
                let baseline = baseline_name(self.subject, comparison, first);
                columns.push(Column {
                    title: format!("against {baseline}"),
                    metric,
                    content: Content::Change(index),
                });
            }
        }
        columns
    }

    /// A table with a row for each position, and the columns once for each series.
    fn table_by_position(&self, title: &str, columns: &[Column]) -> Table {
        let names = &self.subject.names;
        let all_series = &self.group.series;
        let x_title = match self.group.x_axis {
            XAxis::Key(key) => names.key(key),
            XAxis::Size | XAxis::Nothing => "size",
        };
        if all_series.len() > COLOURS {
            return self.table_by_point(title, x_title, columns);
        }

        let mut heads = vec![x_title.to_owned()];
        let mut filters = vec![String::new()];
        for series in all_series {
            let filter = names.filter(series.cells());
            for (index, column) in columns.iter().enumerate() {
                let head = if index == 0 && !series.name.is_empty() {
                    series.name.clone()
                } else if all_series.len() > 2 {
                    format!("{} {}", series.name, column.title)
                } else {
                    column.title.clone()
                };
                heads.push(head);
                filters.push(filter.clone());
            }
        }

        let rows = self
            .group
            .positions()
            .into_iter()
            .map(|(x, at)| self.position_row(x, at, columns))
            .collect();
        let mut table = Table::with_all_columns(title, heads, rows);
        for (column, filter) in table.columns.iter_mut().zip(filters) {
            column.filter = filter;
        }
        table.without_empty_columns()
    }

    /// The row of all series at `x`. `example` is any point at that position.
    fn position_row(&self, x: f64, example: CellPoint, columns: &[Column]) -> Row {
        let name = position_name(self.subject, self.group.x_axis, example);
        let mut entries = vec![Entry::from(name)];
        let mut cells = Vec::new();
        for series in &self.group.series {
            match series
                .points
                .binary_search_by(|(other, _)| other.total_cmp(&x))
            {
                Ok(index) => {
                    let (_, at) = series.points[index];
                    cells.push(at.cell);
                    entries.extend(columns.iter().map(|column| column.entry(self.subject, at)));
                }
                Err(_) => entries.extend(columns.iter().map(|_| Entry::missing())),
            }
        }
        let row = Row::new(entries);
        if self.group.x_axis == XAxis::Size {
            row
        } else {
            row.under(self.subject.names.filter(cells))
        }
    }

    /// A table with a row for each point, where the series are too many to stand side by side.
    fn table_by_point(&self, title: &str, x_title: &str, columns: &[Column]) -> Table {
        let mut heads = vec!["cell", x_title];
        heads.extend(columns.iter().map(|column| column.title.as_str()));
        let mut rows = Vec::new();
        for series in &self.group.series {
            for &(_, at) in &series.points {
                let position = position_name(self.subject, self.group.x_axis, at);
                rows.push(self.point_row(
                    vec![series.name.clone().into(), position.into()],
                    at,
                    columns,
                ));
            }
        }
        Table::new(title, heads, rows)
    }

    /// A table with a row for each series, where each series is one point.
    fn table_by_series(&self, title: &str, columns: &[Column]) -> Table {
        let mut heads = vec!["cell"];
        heads.extend(columns.iter().map(|column| column.title.as_str()));
        let mut rows = Vec::new();
        for series in &self.group.series {
            rows.push(self.point_row(
                vec![series.name.clone().into()],
                series.first_point(),
                columns,
            ));
        }
        Table::new(title, heads, rows)
    }

    /// The row of one point. It starts with `entries`, which name the point.
    fn point_row(&self, mut entries: Vec<Entry>, at: CellPoint<'a>, columns: &[Column]) -> Row {
        entries.extend(columns.iter().map(|column| column.entry(self.subject, at)));
        Row::new(entries).under(self.subject.names.filter([at.cell]))
    }

    /// A table of each sweep's latency, peak bandwidth and jumps.
    fn sweeps(&self) -> Table {
        const JUMPS: &str = "jumps in time";
        let heads = [
            "cell",
            "latency",
            "at",
            "peak bandwidth",
            "at",
            "half of it at",
            JUMPS,
        ];
        let rows = self
            .group
            .series
            .iter()
            .filter_map(|series| self.sweep_row(series))
            .collect();
        let mut table = Table::new("The sweep in short", heads, rows);
        for column in &mut table.columns {
            if column.title == JUMPS {
                column.numeric = false;
            }
        }
        table
    }

    fn sweep_row(&self, series: &PlotSeries<'a>) -> Option<Row> {
        let cell = series.first_point().cell;
        let sweep = Sweep::of(cell)?;
        let mut row = vec![Entry::from(series.name.clone())];
        for extreme in [sweep.latency, sweep.peak] {
            match extreme {
                Some((at, metric)) => {
                    row.push(entries::estimate(cell, metric));
                    row.push(units::size(at.point.size).into());
                }
                None => row.extend([Entry::missing(), Entry::missing()]),
            }
        }
        row.push(sweep.half_peak.map(units::size).into());
        row.push(sweep.jumps.iter().map(measured::jump).join("; ").into());
        Some(Row::new(row).under(self.subject.names.filter([cell])))
    }
}

/// Whether the cell measures stalls or whole jobs, where the spread is as much the result as the
/// median.
fn is_about_spread(cell: Cell) -> bool {
    cell.plan.statistic == Statistic::Mean || cell.kernel.timing == Timing::SelfTimed
}

/// Whether there are several launches and all gave the same value, as with a count of the work
/// done.
pub fn is_constant(group: &Group, info: &MetricInfo) -> bool {
    let mut values = group
        .points()
        .filter_map(|at| at.point.metric(&info.name))
        .flat_map(Metric::values);
    let Some(first) = values.next() else {
        return false;
    };
    values.next() == Some(first) && values.all(|value| value == first)
}

/// The metrics that any point has, in the kernel's order.
pub fn metrics_in<'a>(group: &Group<'a>) -> Vec<&'a MetricInfo> {
    group
        .series
        .iter()
        .flat_map(|series| &series.first_point().cell.kernel.metrics)
        .filter(|info| {
            group
                .points()
                .any(|at| at.point.metric(&info.name).is_some())
        })
        .unique_by(|info| &info.name)
        .collect()
}
