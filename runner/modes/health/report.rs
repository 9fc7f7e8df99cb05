//! The document of a run of `health`: the verdicts, and below them the hosts' values as heat maps.

use std::cmp::Reverse;

use itertools::Itertools;

use crate::base::text::units::{self, abbreviated_list, plural};
use crate::model::Better;
use crate::modes::health::diagnosis::{
    Condition, Diagnosis, IndicatorShape, Survey, SuspectState, SweepColumn,
};
use crate::present;
use crate::present::document::{Document, Entry, Figure, Panel, Row, Section, Table, Tone};
use crate::present::plot::{HeatMap, bounds};

/// With more hosts than this, only those that are not healthy are listed with the verdicts.
const MAX_LISTED_HOSTS: usize = 32;
/// The most squares on a side of a map of pairs. A host has few partners among many, so a finer map
/// would be mostly blank.
const MAX_SQUARES: usize = 40;

/// The tables for a terminal. The command tells the outcome.
pub fn verdicts(diagnosis: &Diagnosis) -> Document {
    let count = diagnosis.hosts.len();
    let mut listed = (0..count).collect_vec();
    if count > MAX_LISTED_HOSTS {
        listed.retain(|&host| diagnosis.hosts[host].verdict != Condition::Healthy);
    }
    let tables = vec![
        host_table(diagnosis, &diagnosis.columns(), "", listed).unfolded(),
        link_table(diagnosis).unfolded(),
        difference_table(diagnosis),
    ];
    let mut section = Section::new("verdicts", "Verdicts", "", tables);
    section.notes.push(tally(diagnosis));
    Document::new("health", vec![section])
}

/// The report of a health run, without the facts and the provenance that any run's report has.
pub(super) fn report(diagnosis: &Diagnosis) -> Document {
    let columns = diagnosis.columns();
    let mut document = verdicts(diagnosis);
    document.outcome = present::outcome(&diagnosis.judgement()).outcome;
    document.sections.push(map_section(diagnosis, &columns));
    document.sections.push(test_section(diagnosis, &columns));
    document
}

/// Such as "64 hosts: 1 slow, 63 healthy".
fn tally(diagnosis: &Diagnosis) -> String {
    let gravest_first = diagnosis
        .hosts
        .iter()
        .map(|host| host.verdict)
        .sorted()
        .rev();
    let counts = gravest_first
        .dedup_with_count()
        .map(|(count, verdict)| format!("{} {}", units::count(count as u64), verdict.name()))
        .join(", ");
    format!("{}: {counts}", plural(diagnosis.hosts.len(), "host"))
}

fn verdict_entry(verdict: Condition) -> Entry {
    let tone = match verdict {
        Condition::Healthy => Tone::Good,
        Condition::Undecided => Tone::Caution,
        Condition::Slow | Condition::Unreachable => Tone::Bad,
    };
    Entry::toned(verdict.name(), tone)
}

/// A table of the hosts with these indices, the gravest verdict first.
fn host_table(
    diagnosis: &Diagnosis,
    columns: &[SweepColumn],
    title: &str,
    mut hosts: Vec<usize>,
) -> Table {
    hosts.sort_by_key(|&host| Reverse(diagnosis.hosts[host].verdict));
    let mut rows = Vec::new();
    for host in hosts {
        let name = &diagnosis.health.hosts[host].name;
        let finding = &diagnosis.hosts[host];
        let switch = diagnosis.health.switches.get(name).cloned();
        let mut entries = vec![
            name.clone().into(),
            verdict_entry(finding.verdict),
            switch.into(),
        ];
        for column in columns {
            let indicator = &diagnosis.surveys[column.survey].indicator;
            entries.push(
                column.values[host]
                    .map(|value| indicator.show(value))
                    .into(),
            );
        }
        entries.push(finding.cause().into());
        rows.push(Row::new(entries));
    }
    let mut heads = vec!["host", "verdict", "switch"];
    heads.extend(columns.iter().map(|column| column.name.as_str()));
    heads.push("cause");
    Table::new(title, heads, rows)
}

fn link_table(diagnosis: &Diagnosis) -> Table {
    let mut rows = Vec::new();
    for (link, finding) in &diagnosis.links {
        rows.push(Row::new([
            diagnosis.link_name(link).into(),
            verdict_entry(finding.verdict),
            finding.cause().into(),
        ]));
    }
    Table::new("Links", ["link", "verdict", "cause"], rows)
}

/// A table of the facts in which some hosts differ from most.
fn difference_table(diagnosis: &Diagnosis) -> Table {
    let mut rows = Vec::new();
    for difference in &diagnosis.config_differences {
        let names = difference
            .hosts
            .iter()
            .map(|&host| diagnosis.health.hosts[host].name.clone());
        rows.push(Row::new([
            abbreviated_list(names),
            difference.fact.clone(),
            difference.value.clone(),
            difference.usual.clone(),
        ]));
    }
    Table::new(
        "What differs",
        ["hosts", "in", "they have", "most have"],
        rows,
    )
}

/// The section on how each test went, with a table of all hosts if the verdicts do not list them
/// all.
fn test_section(diagnosis: &Diagnosis, columns: &[SweepColumn]) -> Section {
    let heads = ["test", "typical", "noise", "margin", "suspects", "cleared"];
    let rows = diagnosis.surveys.iter().map(test_row).collect();
    let mut tables = vec![Table::new("", heads, rows)];
    let count = diagnosis.health.hosts.len();
    if count > MAX_LISTED_HOSTS {
        tables.push(host_table(
            diagnosis,
            columns,
            "All hosts",
            (0..count).collect(),
        ));
    }
    let text = "Suspects of the sweep were tested again in fresh launches, beside hosts that are in no doubt. \
                Unlike hosts, and pairs within and between switches, each have a typical value of their own.";
    Section::new("tests", "Tests", text, tables)
}

fn test_row(survey: &Survey) -> Row {
    let indicator = &survey.indicator;
    let typical = survey
        .references
        .values()
        .map(|&cost| indicator.show(indicator.value(cost)))
        .unique();
    let cleared = survey
        .suspects
        .values()
        .filter(|suspect| suspect.state == SuspectState::Cleared)
        .count();
    // The noise and the margin are differences of logarithms.
    Row::new([
        indicator.name.clone(),
        abbreviated_list(typical),
        units::percent(survey.noise.exp_m1()),
        units::percent(indicator.margin.exp_m1()),
        survey.suspects.len().to_string(),
        cleared.to_string(),
    ])
}

fn map_section(diagnosis: &Diagnosis, columns: &[SweepColumn]) -> Section {
    let names = diagnosis
        .health
        .hosts
        .iter()
        .map(|host| host.name.clone())
        .collect_vec();
    let host_maps = columns
        .iter()
        .filter_map(|column| host_map(diagnosis, column, &names))
        .collect();
    let pair_maps = diagnosis
        .surveys
        .iter()
        .filter(|survey| survey.indicator.shape != IndicatorShape::Host)
        .filter_map(|survey| pair_map(diagnosis, survey, &names))
        .collect();
    let mut panels = vec![
        Panel {
            title: "Each host".into(),
            figures: host_maps,
            ..Panel::default()
        },
        Panel {
            title: "Pairs of hosts".into(),
            figures: pair_maps,
            ..Panel::default()
        },
    ];
    panels.retain(|panel| !panel.figures.is_empty());
    let text = "The values of the sweep, before any retest. Dark is worse.";
    Section {
        panels,
        ..Section::new("maps", "Heat maps", text, Vec::new())
    }
}

/// A heat map of a test's values, or `None` if it has none. The colours span at least twice the
/// margin from the best value, so that healthy hosts all look light.
fn heat_map<'a>(
    survey: &'a Survey,
    values: &'a [Vec<Option<f64>>],
    hosts: &'a [String],
) -> Option<HeatMap<'a>> {
    let indicator = &survey.indicator;
    let (low, high) = bounds(values.iter().flatten().flatten().copied())?;
    let lower_is_better = indicator.better == Better::Lower;
    let min_span = (2.0 * indicator.margin).exp();
    let reach = if indicator.is_stall_share() {
        (0.0, high.max(1.0 - 1.0 / min_span))
    } else if lower_is_better {
        (low, high.max(low * min_span))
    } else {
        (low.min(high / min_span), high)
    };
    Some(HeatMap {
        values,
        hosts,
        unit: &indicator.unit,
        lower_is_better,
        reach,
    })
}

/// A square map with one value for each host.
fn host_map(diagnosis: &Diagnosis, column: &SweepColumn, names: &[String]) -> Option<Figure> {
    let side = (names.len() as f64).sqrt().ceil() as usize;
    let rows = column
        .values
        .chunks(side)
        .map(|row| row.to_vec())
        .collect_vec();
    let map = heat_map(&diagnosis.surveys[column.survey], &rows, names)?;
    let caption = "a square is a host, row by row; a blank one was not measured";
    Some(Figure::new(
        column.name.clone(),
        caption,
        map.draw_each_host(),
    ))
}

/// A map of the pairs of hosts, ordered by switch. With many hosts, a row or column stands for a
/// block of them.
fn pair_map(diagnosis: &Diagnosis, survey: &Survey, names: &[String]) -> Option<Figure> {
    let by_switch = (0..names.len())
        .sorted_by_key(|&host| diagnosis.peers.switches[host])
        .collect_vec();
    let block_size = names.len().div_ceil(MAX_SQUARES);
    let mut block_of_host = vec![0; names.len()];
    for (place, &host) in by_switch.iter().enumerate() {
        block_of_host[host] = place / block_size;
    }
    let block_names = by_switch
        .chunks(block_size)
        .map(|hosts| block_name(hosts, names))
        .collect_vec();

    let values = worst_values(survey, &block_of_host, block_names.len());
    let map = heat_map(survey, &values, &block_names)?;
    let title = format!("{} between hosts", survey.indicator.name);
    let caption = if block_size > 1 {
        format!("a square is the worst measured pair of {block_size} x {block_size} hosts")
    } else {
        String::new()
    };
    Some(Figure::new(title, caption, map.draw_pairs_of_hosts()))
}

/// Names a block of hosts by its first and its last.
fn block_name(hosts: &[usize], names: &[String]) -> String {
    match *hosts {
        [first, .., last] => format!("{} .. {}", names[first], names[last]),
        _ => names[hosts[0]].clone(),
    }
}

/// The worst value that the sweep measured from each block of hosts to each other.
fn worst_values(survey: &Survey, block_of_host: &[usize], blocks: usize) -> Vec<Vec<Option<f64>>> {
    let mut squares = vec![vec![None; blocks]; blocks];
    for reading in &survey.sweep {
        let from = block_of_host[reading.ends[0]];
        let to = block_of_host[reading.ends[1]];
        keep_higher(&mut squares[from][to], reading.cost);
        if survey.indicator.shape == IndicatorShape::Mutual {
            keep_higher(&mut squares[to][from], reading.cost);
        }
    }
    // So far the squares hold costs, in which higher is always worse.
    for square in squares.iter_mut().flatten().flatten() {
        *square = survey.indicator.value(*square);
    }
    squares
}

fn keep_higher(known: &mut Option<f64>, cost: f64) {
    *known = Some(known.map_or(cost, |known| known.max(cost)));
}
