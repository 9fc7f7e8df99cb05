//! Each cell on its own: its evidence, findings, ranks, log, and the command that repeats it.

use std::collections::{HashMap, HashSet};

use itertools::Itertools;

use super::usage::ShownLaunch;
use super::{Cell, Subject, matrices, names, overview, repeat};
use crate::analysis::why_failed;
use crate::model::{Check, CpuUsage, Launch, Standing, Status};
use crate::present::document::{CellEntry, Document, Entry, Row, Table};
use crate::text::units;

const MOST_CELLS: usize = 200;
/// Only so many get plots of their ranks.
const MOST_DRAWN: usize = 48;
const MOST_NOTES: usize = 12;

pub fn id(cell: Cell) -> String {
    format!("cell-{}", cell.index)
}

/// The cells that get an entry, in their own order.
pub fn listed<'a>(subject: &Subject<'a>) -> Vec<Cell<'a>> {
    most_telling(subject, &subject.wanted, MOST_CELLS)
}

/// Those in trouble, then those with a finding, then any.
fn most_telling<'a>(subject: &Subject, cells: &[Cell<'a>], most: usize) -> Vec<Cell<'a>> {
    let found: HashSet<&usize> = subject
        .findings
        .iter()
        .flat_map(|finding| &finding.cells)
        .collect();
    let mut cells = cells.to_vec();
    cells.sort_by_key(|cell| (cell.status <= Status::Skipped, !found.contains(&cell.index)));
    cells.truncate(subject.budget(most));
    cells.sort_by_key(|cell| cell.index);
    cells
}

pub fn add<'a>(subject: &Subject<'a>, listed: &[Cell<'a>], document: &mut Document) {
    document.leave_out(subject.wanted.len() - listed.len(), "cell");
    let mut observed = listed.to_vec();
    observed.retain(|cell| {
        cell.launches
            .iter()
            .any(|(_, launch)| launch.observed.is_some())
    });
    let drawn: HashSet<usize> = most_telling(subject, &observed, MOST_DRAWN)
        .iter()
        .map(|cell| cell.index)
        .collect();
    if drawn.len() < observed.len() {
        let some = format!("Only {} of {} cells", drawn.len(), observed.len());
        document.omitted.push(format!(
            "{some} have plots of their ranks; --where or --full draws the others."
        ));
    }
    let mut findings: HashMap<usize, Vec<String>> = HashMap::new();
    let mut quoted: HashMap<usize, Vec<(usize, u32)>> = HashMap::new();
    for finding in &subject.findings {
        // Its numbers are those of its first cell alone.
        let Some((&worst, others)) = finding.cells.split_first() else {
            continue;
        };
        let (title, worst_name) = (
            finding.kind.title(),
            subject.names.cell(&subject.dataset.cells[worst]),
        );
        findings
            .entry(worst)
            .or_default()
            .push(format!("{title}. {}", finding.first_cell_text));
        quoted.entry(worst).or_default().extend(finding.launch);
        for &cell in others {
            findings
                .entry(cell)
                .or_default()
                .push(format!("{title}; most of all in {worst_name}."));
        }
    }

    let suites = overview::suites(subject.dataset.runs);
    for &cell in listed {
        let mut entry = entry(
            subject,
            cell,
            findings.remove(&cell.index).unwrap_or_default(),
        );
        repeat::add(subject, cell, &suites, &mut entry);
        for shown in ShownLaunch::all(
            subject,
            cell,
            &quoted.remove(&cell.index).unwrap_or_default(),
        ) {
            let mut timelines = Vec::new();
            if drawn.contains(&cell.index) {
                timelines = matrices::side(shown.run, shown.launch, document).timelines;
                entry.figures.extend(shown.figures(&timelines));
            }
            entry.tables.push(shown.table(&timelines));
            entry.tables.extend(shown.results());
            entry.tables.extend(host_tables(&shown));
        }
        entry.tables.retain(|table| !table.rows.is_empty());
        document.cells.push(entry);
    }
}

fn entry<'a>(subject: &Subject<'a>, cell: Cell<'a>, mut findings: Vec<String>) -> CellEntry {
    let launches = || cell.launches.iter().map(|&(_, launch)| launch);
    let mut text = vec![units::plural(cell.launches.len(), "launch")];
    if cell.counted_status != Status::Failed && !cell.failures.is_empty() {
        text.push(format!("{} more failed", cell.failures.len()));
    }
    let unchecked = cell
        .standings
        .iter()
        .filter(|check| check.standing == Standing::Unchecked);
    let unchecked: Vec<&str> = unchecked.map(|check| check.label.as_str()).collect();
    match cell.standing() {
        Standing::Confirmed => text.push("all settings confirmed".to_owned()),
        _ if !unchecked.is_empty() => text.push(format!("unchecked: {}", unchecked.join(", "))),
        _ => {}
    }
    if !findings.is_empty() {
        text.push(units::plural(findings.len(), "finding"));
    }

    findings.extend(
        launches()
            .flat_map(|launch| &launch.warnings)
            .unique()
            .take(MOST_NOTES)
            .cloned(),
    );
    let failure = |(_, launch): &(usize, &Launch)| {
        format!(
            "Round {} failed: {}",
            launch.round,
            why_failed(launch).unwrap_or_default()
        )
    };
    findings.extend(cell.failures.iter().take(MOST_NOTES).map(failure));
    let notes = super::grouped(cell.located().filter(|at| at.point.note.is_some()), |at| {
        at.point.note
    });
    findings.extend(notes.iter().take(MOST_NOTES).map(|points| {
        let place = if points.len() == cell.points.len() {
            String::new()
        } else {
            names::at_size(points[0])
        };
        format!(
            "The kernel says{place}: {}",
            points[0].point.note.unwrap_or_default()
        )
    }));
    let evidence = cell.standings.iter().map(|check| evidence(check)).collect();
    CellEntry {
        id: id(cell),
        name: subject.names.cell(cell),
        filter: subject.names.filter([cell]),
        status: cell.status,
        tone: cell.status.into(),
        text: text.join("; "),
        reason: cell.reason.map(str::to_owned),
        keys: cell.keys.clone().into_owned(),
        findings,
        figures: Vec::new(),
        tables: vec![
            Table::new(
                "Evidence",
                ["setting", "standing", "what was seen"],
                evidence,
            )
            .unfolded(),
        ],
        log: launches()
            .chain(cell.failures.iter().map(|&(_, launch)| launch))
            .find_map(|launch| launch.log.clone())
            .filter(|log| !log.trim().is_empty()),
        command: cell.plan.command.clone(),
        repeat: None,
        suite: None,
    }
}

fn evidence(
    Check {
        label,
        standing,
        detail,
    }: &Check,
) -> Row {
    let (text, tone) = overview::standing(*standing);
    Row::new([
        label.clone().into(),
        Entry {
            tone,
            ..text.to_owned().into()
        },
        detail.clone().into(),
    ])
}

/// What a kernel's maintainers would ask for: idle CPUs, kernel messages and scheduler settings.
fn host_tables(shown: &ShownLaunch) -> [Table; 2] {
    let (mut usage, mut said) = (Vec::new(), Vec::new());
    for host in shown.seen.hosts.iter().take(MOST_NOTES) {
        let cpus = |read: fn(&CpuUsage) -> Option<f64>| {
            let total: Option<f64> = host.cpus.iter().map(read).sum();
            Some(total? / host.wall_time).filter(|_| !host.cpus.is_empty() && host.wall_time > 0.0)
        };
        let loads = [
            cpus(|cpu| cpu.idle_time),
            cpus(|cpu| cpu.stolen_time),
            host.other_load,
        ];
        if loads.iter().any(Option::is_some) {
            let loads = loads.map(|load| load.map(|load| format!("{load:.2}")));
            usage.push(Row::new([Some(host.name.clone())].into_iter().chain(loads)));
        }
        let messages = host
            .kernel_messages
            .iter()
            .flatten()
            .map(|message| ("kernel message", message));
        let settings = host
            .scheduler_settings
            .iter()
            .flatten()
            .map(|(name, value)| (name.as_str(), value));
        let row = |(name, text): (&str, &String)| {
            Row::new([host.name.clone(), name.to_owned(), text.clone()])
        };
        said.extend(messages.chain(settings).map(row));
    }
    let heads = ["host", "idle", "stolen", "other programs"];
    [
        Table::new(
            &format!("Hosts in {}, in CPUs' worth", shown.name),
            heads,
            usage,
        )
        .folded(),
        Table::new(
            &format!("Kernel messages and scheduler settings in {}", shown.name),
            ["host", "what", "text"],
            said,
        )
        .folded(),
    ]
}
