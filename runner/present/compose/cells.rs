//! The report's entry for each cell: its evidence, findings, ranks, log, and the command that
//! repeats it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::launch::ShownLaunch;
use super::{Subject, matrices, overview, repeat};
use crate::analysis::{Cell, grouped, why_failed};
use crate::base::machine::CpuUsage;
use crate::base::text::units;
use crate::model::{HostUsage, Standing, Status};
use crate::present::document::{CellEntry, Document, Entry, Row, Table};
use crate::present::{known_failures, names};

const MAX_CELLS: usize = 200;
/// The most cells that get plots of their ranks.
const MAX_DRAWN_CELLS: usize = 48;
/// The most warnings, failures or kernel's notes, each, in one cell's entry.
const MAX_NOTES: usize = 12;
/// The most hosts in the tables of one launch.
const MAX_HOSTS: usize = 12;

/// What the run's findings say of one cell.
#[derive(Default)]
struct CellFindings {
    texts: Vec<String>,
    /// The launches that the texts quote, each by its run and round.
    quoted: Vec<(usize, u32)>,
}

/// The anchor of the cell's entry on the page.
pub fn id(cell: Cell) -> String {
    format!("cell-{}", cell.index)
}

/// The cells that get an entry, in their own order.
pub fn cells_to_list<'a>(subject: &Subject<'a>) -> Vec<Cell<'a>> {
    most_notable(subject, &subject.wanted, MAX_CELLS)
}

/// Picks as many cells as the budget allows: first those in trouble, then those with a finding,
/// then any.
fn most_notable<'a>(subject: &Subject, cells: &[Cell<'a>], max_cells: usize) -> Vec<Cell<'a>> {
    let with_finding: HashSet<&usize> = subject
        .findings
        .iter()
        .flat_map(|finding| &finding.cells)
        .collect();
    let mut cells = cells.to_vec();
    cells.sort_by_key(|cell| {
        let is_in_trouble = cell.status > Status::Skipped;
        (!is_in_trouble, !with_finding.contains(&cell.index))
    });
    cells.truncate(subject.budget(max_cells));
    cells.sort_by_key(|cell| cell.index);
    cells
}

/// Adds an entry for each of the listed cells.
pub fn add<'a>(subject: &Subject<'a>, listed: &[Cell<'a>], document: &mut Document) {
    document.leave_out(subject.wanted.len() - listed.len(), "cell");
    let drawn = drawn_cells(subject, listed, document);
    let mut findings_by_cell = findings_by_cell(subject);
    let suites = overview::suites(subject.dataset.runs);

    for &cell in listed {
        let findings = findings_by_cell.remove(&cell.index).unwrap_or_default();
        let mut entry = entry(subject, cell, findings.texts);
        repeat::add(subject, cell, &suites, &mut entry);
        for shown in ShownLaunch::all(subject, cell, &findings.quoted) {
            let mut timelines = Vec::new();
            if drawn.contains(&cell.index) {
                timelines = matrices::attachments(shown.run, shown.launch, document).timelines;
                entry.figures.extend(shown.figures(&timelines));
            }
            entry.tables.push(shown.table(&timelines));
            entry.tables.extend(shown.results());
            entry.tables.push(host_loads(&shown));
            entry.tables.push(host_messages(&shown));
        }
        entry.tables.retain(|table| !table.rows.is_empty());
        document.cells.push(entry);
    }
}

/// The indices of the cells that get plots of their ranks. The document is told if others go
/// without.
fn drawn_cells<'a>(
    subject: &Subject<'a>,
    listed: &[Cell<'a>],
    document: &mut Document,
) -> HashSet<usize> {
    let mut observed = listed.to_vec();
    observed.retain(|cell| {
        cell.launches
            .iter()
            .any(|(_, launch)| launch.observed.is_some())
    });
    let drawn = most_notable(subject, &observed, MAX_DRAWN_CELLS);
    if drawn.len() < observed.len() {
        document.omitted.push(format!(
            "Only {} of {} cells have plots of their ranks; --where or --full draws the others.",
            drawn.len(),
            observed.len()
        ));
    }
    drawn.iter().map(|cell| cell.index).collect()
}

fn findings_by_cell(subject: &Subject) -> HashMap<usize, CellFindings> {
    let mut by_cell: HashMap<usize, CellFindings> = HashMap::new();
    for finding in &subject.findings {
        // A finding's numbers are those of its first cell alone, so its other cells only refer to
        // that one.
        let Some((&worst, others)) = finding.cells.split_first() else {
            continue;
        };
        let title = finding.kind.title();
        let of_worst = by_cell.entry(worst).or_default();
        of_worst
            .texts
            .push(format!("{title}. {}", finding.first_cell_text));
        of_worst.quoted.extend(finding.launch);

        let worst_name = subject.names.cell(&subject.dataset.cells[worst]);
        for &cell in others {
            let text = format!("{title}; most of all in {worst_name}.");
            by_cell.entry(cell).or_default().texts.push(text);
        }
    }
    by_cell
}

/// A cell's entry, still without its ranks and its command to repeat it.
fn entry<'a>(subject: &Subject<'a>, cell: Cell<'a>, mut findings: Vec<String>) -> CellEntry {
    let text = summary_line(cell, findings.len());
    findings.extend(notes(cell));
    let first_log = cell
        .launches
        .iter()
        .chain(&cell.failures)
        .find_map(|(_, launch)| launch.log.clone());
    CellEntry {
        id: id(cell),
        name: subject.names.cell(cell),
        filter: subject.names.filter([cell]),
        status: cell.status,
        tone: cell.status.into(),
        text,
        reason: cell.reason.map(str::to_owned),
        keys: cell.keys.clone().into_owned(),
        findings,
        figures: Vec::new(),
        tables: vec![evidence(cell)],
        log: first_log.filter(|log| !log.trim().is_empty()),
        command: cell.plan.command.clone(),
        repeat: None,
        suite: None,
    }
}

/// Such as "10 launches; all settings confirmed; 1 finding".
fn summary_line(cell: Cell, finding_count: usize) -> String {
    let mut parts = vec![units::plural(cell.launches.len(), "launch")];
    if cell.counted_status != Status::Failed && !cell.failures.is_empty() {
        parts.push(format!("{} more failed", cell.failures.len()));
    }
    let unchecked: Vec<&str> = cell
        .standings
        .iter()
        .filter(|check| check.standing == Standing::Unchecked)
        .map(|check| check.label.as_str())
        .collect();
    if cell.standing() == Standing::Confirmed {
        parts.push("all settings confirmed".to_owned());
    } else if !unchecked.is_empty() {
        parts.push(format!("unchecked: {}", unchecked.join(", ")));
    }
    parts.extend(cell.excuse.map(known_failures::note));
    if finding_count > 0 {
        parts.push(units::plural(finding_count, "finding"));
    }
    parts.join("; ")
}

/// The cell's warnings, its failed launches, and what its kernel says of its points.
fn notes(cell: Cell) -> Vec<String> {
    let warnings = cell
        .launches
        .iter()
        .flat_map(|(_, launch)| &launch.warnings);
    let mut notes: Vec<String> = warnings.unique().take(MAX_NOTES).cloned().collect();

    for (_, launch) in cell.failures.iter().take(MAX_NOTES) {
        let reason = why_failed(launch).unwrap_or_default();
        notes.push(format!("Round {} failed: {reason}", launch.round));
    }

    let noted = cell.cell_points().filter(|at| at.point.note.is_some());
    for points in grouped(noted, |at| at.point.note).iter().take(MAX_NOTES) {
        let place = if points.len() == cell.points.len() {
            String::new()
        } else {
            names::at_size(points[0])
        };
        let note = points[0].point.note.unwrap_or_default();
        notes.push(format!("The kernel says{place}: {note}"));
    }
    notes
}

/// A table of whether each of the cell's settings was seen to be in effect.
fn evidence(cell: Cell) -> Table {
    let mut rows = Vec::new();
    for check in &cell.standings {
        let (standing, tone) = overview::standing(check.standing);
        rows.push(Row::new([
            check.label.clone().into(),
            Entry::toned(standing, tone),
            check.detail.clone().into(),
        ]));
    }
    Table::new("Evidence", ["setting", "standing", "what was seen"], rows).unfolded()
}

/// A table of how many CPUs of each host were idle, stolen or used by other programs. The
/// maintainers of an operating system's kernel would ask for this, and for [`host_messages`].
fn host_loads(shown: &ShownLaunch) -> Table {
    let mut rows = Vec::new();
    for host in shown.seen.hosts.iter().take(MAX_HOSTS) {
        let loads = [
            in_cpus(host, |cpu| cpu.idle_time),
            in_cpus(host, |cpu| cpu.stolen_time),
            host.other_load,
        ];
        if loads.iter().all(Option::is_none) {
            continue;
        }
        let mut entries = vec![Some(host.name.clone())];
        for load in loads {
            entries.push(load.map(|load| format!("{load:.2}")));
        }
        rows.push(Row::new(entries));
    }
    let title = format!("Hosts in {}, in CPUs' worth", shown.name);
    Table::new(&title, ["host", "idle", "stolen", "other programs"], rows).folded()
}

/// Sums a time over a host's CPUs, and gives it as a number of CPUs for the whole measurement.
fn in_cpus(host: &HostUsage, time: fn(&CpuUsage) -> Option<f64>) -> Option<f64> {
    let total = host.cpus.iter().map(time).sum::<Option<f64>>()?;
    if !host.cpus.is_empty() && host.wall_time > 0.0 {
        Some(total / host.wall_time)
    } else {
        None
    }
}

/// A table of each host's kernel messages and scheduler settings.
fn host_messages(shown: &ShownLaunch) -> Table {
    let mut rows = Vec::new();
    for host in shown.seen.hosts.iter().take(MAX_HOSTS) {
        for message in host.kernel_messages.iter().flatten() {
            rows.push(Row::new([
                host.name.clone(),
                "kernel message".to_owned(),
                message.clone(),
            ]));
        }
        for (name, value) in host.scheduler_settings.iter().flatten() {
            rows.push(Row::new([host.name.clone(), name.clone(), value.clone()]));
        }
    }
    let title = format!("Kernel messages and scheduler settings in {}", shown.name);
    Table::new(&title, ["host", "what", "text"], rows).folded()
}
