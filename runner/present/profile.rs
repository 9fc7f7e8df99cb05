//! Shows where a profiled program's time went, and in which MPI functions a difference arose.

use itertools::Itertools;

use super::document::{Answer, Row, Section, Table};
use super::names::Names;
use crate::analysis::{Cell, Comparison, OUTSIDE, Profile, Shift};
use crate::base::text::units::{self, percent};
use crate::model::ProgramTime;

/// The most parts of the time that are shown for one cell. `export --level call` has them all.
const MAX_PARTS: usize = 4;
/// A part is shown only if its change is at least this share of all the cell's changes.
const MIN_SHIFT_SHARE: f64 = 0.05;

fn seconds(seconds: f64) -> String {
    units::quantity(seconds, "s")
}

/// The median of one of a program's times. It is empty if the cell lacks that time.
pub fn median_time(cell: Cell, time: ProgramTime) -> String {
    let mut metrics = cell.usable().flat_map(|at| &at.point.metrics);
    match metrics.find(|metric| ProgramTime::of(metric.info) == Some(time)) {
        Some(metric) => seconds(metric.summary.median),
        None => String::new(),
    }
}

/// A table of the parts of the time that changed most. It has no rows unless both sides have a
/// profile.
pub fn shifts(title: &str, comparison: &Comparison) -> Table {
    let mut rows = Vec::new();
    for (cell, shifts) in comparison.shifts() {
        let moved: f64 = shifts.iter().map(|shift| shift.change().abs()).sum();
        let large = shifts
            .iter()
            .filter(|shift| shift.change().abs() >= MIN_SHIFT_SHARE * moved);
        for shift in large.take(MAX_PARTS) {
            rows.push(shift_row(cell.describe(&comparison.keys), shift));
        }
    }
    let heads = [
        "cell",
        "time of a rank",
        "baseline",
        "new",
        "change",
        "beyond the noise",
    ];
    Table::with_all_columns(title, heads, rows)
}

fn shift_row(cell_name: String, shift: &Shift) -> Row {
    let sign = if shift.change() < 0.0 { "-" } else { "+" };
    let beyond_noise = if shift.is_clear { "yes" } else { "not shown" };
    Row::new([
        cell_name,
        shift.part.to_owned(),
        seconds(shift.baseline),
        seconds(shift.new),
        format!("{sign}{}", seconds(shift.change().abs())),
        beyond_noise.to_owned(),
    ])
}

/// The share of a rank's time that it spends in MPI.
fn mpi_share(profile: &Profile) -> f64 {
    1.0 - profile.parts[OUTSIDE].median / profile.total()
}

/// Each MPI function with its median time, in the order of their names.
fn function_times<'a>(profile: &Profile<'a>) -> impl Iterator<Item = (&'a str, f64)> {
    profile
        .parts
        .iter()
        .filter(|(part, _)| **part != OUTSIDE)
        .map(|(&function, time)| (function, time.median))
}

/// The answer for the cell that spends the greatest share of its time in MPI.
pub fn answer<'a>(cells: &[Cell<'a>], names: &Names<'a>) -> Option<Answer> {
    let profiles = cells
        .iter()
        .filter_map(|&cell| Some((cell, Profile::of(cell)?)))
        .collect_vec();
    let (cell, profile) = profiles
        .iter()
        .max_by(|(_, one), (_, other)| mpi_share(one).total_cmp(&mpi_share(other)))?;
    let (function, time) =
        function_times(profile).max_by(|(_, one), (_, other)| one.total_cmp(other))?;
    let in_mpi = percent(mpi_share(profile));
    let in_function = percent(time / profile.total());
    let detail = if profiles.len() > 1 {
        "No other cell spends a greater share there."
    } else {
        ""
    };
    Some(Answer {
        scope: names.cell(cell),
        text: format!(
            "a rank spends {in_mpi} of its time in MPI, and {in_function} in {function}."
        ),
        detail: detail.to_owned(),
        filter: names.filter([*cell]),
        ..Answer::default()
    })
}

/// The report's section on where the time went, if any of the cells has a profile.
pub fn section<'a>(
    cells: &[Cell<'a>],
    comparisons: &[Comparison],
    names: &Names<'a>,
) -> Option<Section> {
    let rows = cells
        .iter()
        .filter_map(|cell| profile_row(cell, names))
        .collect_vec();
    if rows.is_empty() {
        return None;
    }
    let heads = [
        "cell",
        OUTSIDE,
        "in MPI",
        "share",
        "most of it in",
        "start-up",
        "shutdown",
    ];
    let mut tables = vec![Table::new("Time of the mean rank", heads, rows)];
    for comparison in comparisons {
        let title = format!("Where the difference came from: {}", comparison.title);
        tables.push(shifts(&title, comparison));
    }
    let text = "From MPI_Init to MPI_Finalize, for the mean rank. Time in MPI includes waiting for slower ranks. \
         Start-up and shutdown lie outside that span.";
    Some(Section::new("profile", "Where the time went", text, tables))
}

fn profile_row<'a>(cell: Cell<'a>, names: &Names<'a>) -> Option<Row> {
    let profile = Profile::of(cell)?;
    let total = profile.total();
    let outside = profile.parts[OUTSIDE].median;
    let costliest = function_times(&profile)
        .sorted_by(|(_, one), (_, other)| other.total_cmp(one))
        .take(MAX_PARTS)
        .map(|(function, time)| format!("{function} {}", percent(time / total)))
        .join(", ");
    let row = Row::new([
        names.cell(cell),
        seconds(outside),
        seconds(total - outside),
        percent(mpi_share(&profile)),
        costliest,
        median_time(cell, ProgramTime::Startup),
        median_time(cell, ProgramTime::Shutdown),
    ]);
    Some(row.under(names.filter([cell])))
}
