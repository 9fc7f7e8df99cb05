//! Where a program's time went, and where a difference came from.

use itertools::Itertools;

use super::document::{Answer, Row, Section, Table};
use super::names::Names;
use crate::analysis::{Cell, Comparison, OUTSIDE, Profile, Shift};
use crate::model::ProgramTime;
use crate::text::units::{self, percent};

/// Of each cell. `export --level call` has all.
const MOST_PARTS: usize = 4;

fn seconds(seconds: f64) -> String {
    units::quantity(seconds, "s")
}

/// The median of one of a program's times. It is empty if the cell lacks that time.
pub fn median_time(cell: Cell, time: ProgramTime) -> String {
    let mut metrics = cell.usable().flat_map(|at| &at.point.metrics);
    let metric = metrics.find(|metric| ProgramTime::of(metric.info) == Some(time));
    metric
        .map(|metric| seconds(metric.summary.median))
        .unwrap_or_default()
}

/// It has no rows unless both sides have a profile.
pub fn shifts(title: &str, comparison: &Comparison) -> Table {
    let mut rows = Vec::new();
    for (cell, shifts) in comparison.shifts() {
        let moved: f64 = shifts.iter().map(|shift| shift.change().abs()).sum();
        let matters = |shift: &&Shift| shift.change().abs() >= 0.05 * moved;
        for shift in shifts.iter().filter(matters).take(MOST_PARTS) {
            let change = format!(
                "{}{}",
                if shift.change() < 0.0 { "-" } else { "+" },
                seconds(shift.change().abs())
            );
            let name = [cell.describe(&comparison.keys), shift.part.to_owned()];
            let is_clear = if shift.is_clear { "yes" } else { "not shown" }.to_owned();
            let values = [
                seconds(shift.baseline),
                seconds(shift.new),
                change,
                is_clear,
            ];
            rows.push(Row::new(name.into_iter().chain(values)));
        }
    }
    Table::with_all_columns(
        title,
        [
            "cell",
            "time of a rank",
            "baseline",
            "new",
            "change",
            "beyond the noise",
        ],
        rows,
    )
}

/// Of the cell that spends the greatest share of its time in MPI.
pub fn answer<'a>(cells: &[Cell<'a>], names: &Names<'a>) -> Option<Answer> {
    let profiles = cells
        .iter()
        .filter_map(|&cell| Some((cell, Profile::of(cell)?)))
        .collect_vec();
    let share = |profile: &Profile| 1.0 - profile.parts[OUTSIDE].median / profile.total();
    let (cell, profile) = profiles
        .iter()
        .max_by(|a, b| share(&a.1).total_cmp(&share(&b.1)))?;
    let functions = profile.parts.iter().filter(|(part, _)| **part != OUTSIDE);
    let (function, time) = functions.max_by(|a, b| a.1.median.total_cmp(&b.1.median))?;
    let (in_mpi, in_function) = (
        percent(share(profile)),
        percent(time.median / profile.total()),
    );
    let text =
        format!("a rank spends {in_mpi} of its time in MPI, and {in_function} in {function}.");
    let detail = if profiles.len() > 1 {
        "No other cell spends a greater share there."
    } else {
        ""
    };
    let (scope, filter) = (names.cell(cell), names.filter([*cell]));
    Some(Answer {
        scope,
        text,
        detail: detail.to_owned(),
        filter,
        ..Answer::default()
    })
}

pub fn section<'a>(
    cells: &[Cell<'a>],
    comparisons: &[Comparison],
    names: &Names<'a>,
) -> Option<Section> {
    let row = |cell: &Cell<'a>| {
        let profile = Profile::of(cell)?;
        let (total, outside) = (profile.total(), profile.parts[OUTSIDE].median);
        let functions = profile.parts.iter().filter(|(part, _)| **part != OUTSIDE);
        let functions = functions
            .sorted_by(|a, b| b.1.median.total_cmp(&a.1.median))
            .take(MOST_PARTS);
        let functions = functions
            .map(|(name, time)| format!("{name} {}", percent(time.median / total)))
            .join(", ");
        let values = [
            names.cell(cell),
            seconds(outside),
            seconds(total - outside),
            percent(1.0 - outside / total),
            functions,
        ];
        let ends =
            [ProgramTime::Startup, ProgramTime::Shutdown].map(|time| median_time(cell, time));
        Some(Row::new(values.into_iter().chain(ends)).under(names.filter([*cell])))
    };
    let rows = cells.iter().filter_map(row).collect_vec();
    if rows.is_empty() {
        return None;
    }
    let mut tables = vec![Table::new(
        "Time of the mean rank",
        [
            "cell",
            OUTSIDE,
            "in MPI",
            "share",
            "most of it in",
            "start-up",
            "shutdown",
        ],
        rows,
    )];
    tables.extend(comparisons.iter().map(|each| {
        shifts(
            &format!("Where the difference came from: {}", each.title),
            each,
        )
    }));
    let text = "From MPI_Init to MPI_Finalize, for the mean rank. Time in MPI includes waiting for slower ranks. \
         Start-up and shutdown lie outside that span.";
    Some(Section::new("profile", "Where the time went", text, tables))
}
