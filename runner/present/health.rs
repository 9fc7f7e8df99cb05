//! What a health run came to: the verdicts, and below them the hosts' values as heat maps.

use itertools::{Itertools, chain};

use super::document::{Document, Entry, Figure, Panel, Row, Section, Table, Tone};
use super::plot::{HeatMap, bounds};
use super::verdicts;
use crate::analysis::health::{Column, Condition, Diagnosis, Oddity, Shape, State, Survey};
use crate::model::Better;
use crate::text::units::{self, plural, some_of};

/// Of more hosts, only those that are not healthy are listed with the verdicts.
const MOST_LISTED: usize = 32;
/// A host has few partners among many, so a map of pairs with more squares a side would be mostly blank.
const MOST_SQUARES: usize = 40;

/// The tables for a terminal. The command tells the outcome.
pub fn health(diagnosis: &Diagnosis) -> Document {
    let (columns, count) = (diagnosis.columns(), diagnosis.hosts.len());
    let is_listed =
        |host: &usize| count <= MOST_LISTED || diagnosis.hosts[*host].verdict != Condition::Healthy;
    let link = |(link, finding): (_, &crate::analysis::health::Finding)| {
        Row::new([
            diagnosis.link_name(link).into(),
            verdict(finding.verdict),
            finding.cause().into(),
        ])
    };
    let oddity = |Oddity {
                      fact,
                      value,
                      usual,
                      hosts,
                  }: &Oddity| {
        let names = some_of(
            hosts
                .iter()
                .map(|host| diagnosis.health.hosts[*host].name.clone()),
        );
        Row::new([names, fact.clone(), value.clone(), usual.clone()])
    };
    let odd = diagnosis.oddities.iter().map(oddity).collect();
    let tables = vec![
        hosts(diagnosis, &columns, "", (0..count).filter(is_listed)).unfolded(),
        Table::new(
            "Links",
            ["link", "verdict", "cause"],
            diagnosis.links.iter().map(link).collect(),
        )
        .unfolded(),
        Table::new(
            "What differs",
            ["hosts", "in", "they have", "most have"],
            odd,
        ),
    ];
    let tally = diagnosis
        .hosts
        .iter()
        .map(|host| host.verdict)
        .sorted()
        .rev()
        .dedup_with_count();
    let tally = tally
        .map(|(count, verdict)| format!("{} {}", units::count(count as u64), verdict.name()))
        .join(", ");
    let notes = vec![format!("{}: {tally}", plural(count, "host"))];
    Document::new(
        "health",
        vec![Section {
            notes,
            ..Section::new("verdicts", "Verdicts", "", tables)
        }],
    )
}

/// Without the facts and the provenance, which are any run's.
pub(super) fn report(diagnosis: &Diagnosis) -> Document {
    let (mut document, columns) = (health(diagnosis), diagnosis.columns());
    document.outcome = verdicts::outcome(&diagnosis.judgement()).outcome;
    let names = diagnosis
        .health
        .hosts
        .iter()
        .map(|host| host.name.clone())
        .collect_vec();
    let pairs = diagnosis
        .surveys
        .iter()
        .filter(|survey| survey.indicator.shape != Shape::Host);
    let of_hosts = columns
        .iter()
        .filter_map(|column| host_map(diagnosis, column, &names));
    let panels = [
        ("Each host", of_hosts.collect_vec()),
        (
            "Pairs of hosts",
            pairs
                .filter_map(|survey| pair_map(diagnosis, survey, &names))
                .collect(),
        ),
    ];
    let panel = |(title, figures): (&str, _)| Panel {
        title: title.into(),
        figures,
        ..Panel::default()
    };
    let panels = panels
        .into_iter()
        .filter(|(_, figures)| !figures.is_empty())
        .map(panel)
        .collect();
    let text = "The values of the sweep, before any retest. Dark is worse.";
    document.sections.push(Section {
        panels,
        ..Section::new("maps", "Heat maps", text, Vec::new())
    });

    let heads = ["test", "typical", "noise", "margin", "suspects", "cleared"];
    let mut tables = vec![Table::new(
        "",
        heads,
        diagnosis.surveys.iter().map(method).collect(),
    )];
    if names.len() > MOST_LISTED {
        tables.push(hosts(diagnosis, &columns, "All hosts", 0..names.len()));
    }
    let text = "Suspects of the sweep were tested again in fresh launches, beside hosts that are in no doubt. \
                Unlike hosts, and pairs within and between switches, each have a typical value of their own.";
    document
        .sections
        .push(Section::new("tests", "Tests", text, tables));
    document
}

fn verdict(verdict: Condition) -> Entry {
    let tone = match verdict {
        Condition::Healthy => Tone::Good,
        Condition::Undecided => Tone::Caution,
        Condition::Slow | Condition::Unreachable => Tone::Bad,
    };
    Entry {
        tone,
        ..verdict.name().to_owned().into()
    }
}

/// The gravest first.
fn hosts(
    diagnosis: &Diagnosis,
    columns: &[Column],
    title: &str,
    hosts: impl Iterator<Item = usize>,
) -> Table {
    let row = |host: usize| {
        let (name, finding) = (&diagnosis.health.hosts[host].name, &diagnosis.hosts[host]);
        let value = |column: &Column| {
            Entry::from(
                column.values[host]
                    .map(|value| diagnosis.surveys[column.survey].indicator.show(value)),
            )
        };
        let first = [
            name.clone().into(),
            verdict(finding.verdict),
            diagnosis.health.switches.get(name).cloned().into(),
        ];
        Row::new(chain![
            first,
            columns.iter().map(value),
            [finding.cause().into()]
        ])
    };
    let rows = hosts
        .sorted_by_key(|host| std::cmp::Reverse(diagnosis.hosts[*host].verdict))
        .map(row)
        .collect();
    Table::new(
        title,
        chain![
            ["host", "verdict", "switch"],
            columns.iter().map(|it| &*it.name),
            ["cause"]
        ],
        rows,
    )
}

fn method(
    Survey {
        indicator,
        references,
        noise,
        suspects,
        ..
    }: &Survey,
) -> Row {
    let typical = references
        .values()
        .map(|cost| indicator.show(indicator.value(*cost)))
        .unique();
    let cleared = suspects
        .values()
        .filter(|suspect| suspect.state == State::Cleared)
        .count();
    let [noise, margin] = [noise, &indicator.margin].map(|cost| units::percent(cost.exp_m1()));
    Row::new([
        indicator.name.clone(),
        some_of(typical),
        noise,
        margin,
        suspects.len().to_string(),
        cleared.to_string(),
    ])
}

/// The colours span at least twice the margin from the best value, so that healthy hosts all look light.
fn map<'a>(
    survey: &'a Survey,
    values: &'a [Vec<Option<f64>>],
    hosts: &'a [String],
) -> Option<HeatMap<'a>> {
    let indicator = &survey.indicator;
    let (low, high) = bounds(values.iter().flatten().flatten().copied())?;
    let (lower_is_better, span) = (
        indicator.better == Better::Lower,
        (2.0 * indicator.margin).exp(),
    );
    let reach = match lower_is_better {
        _ if indicator.is_share() => (0.0, high.max(1.0 - 1.0 / span)),
        true => (low, high.max(low * span)),
        false => (low.min(high / span), high),
    };
    Some(HeatMap {
        values,
        hosts,
        unit: &indicator.unit,
        lower_is_better,
        reach,
    })
}

fn host_map(diagnosis: &Diagnosis, column: &Column, names: &[String]) -> Option<Figure> {
    let side = (names.len() as f64).sqrt().ceil() as usize;
    let rows = column.values.chunks(side).map(<[_]>::to_vec).collect_vec();
    let drawing = map(&diagnosis.surveys[column.survey], &rows, names)?.draw_each_host();
    Some(Figure::new(
        column.name.clone(),
        "a square is a host, row by row; a blank one was not measured",
        drawing,
    ))
}

fn pair_map(diagnosis: &Diagnosis, survey: &Survey, names: &[String]) -> Option<Figure> {
    let order = (0..names.len())
        .sorted_by_key(|host| diagnosis.peers.switches[*host])
        .collect_vec();
    let block = names.len().div_ceil(MOST_SQUARES);
    let mut squares = vec![0; names.len()];
    order
        .iter()
        .enumerate()
        .for_each(|(place, host)| squares[*host] = place / block);
    let name = |hosts: &[usize]| {
        [hosts[0], hosts[hosts.len() - 1]]
            .iter()
            .dedup()
            .map(|it| &names[*it])
            .join(" .. ")
    };
    let blocks = order.chunks(block).map(name).collect_vec();
    let mut costs = vec![vec![None::<f64>; blocks.len()]; blocks.len()];
    for reading in &survey.sweep {
        let [from, to] = reading.ends.map(|host| squares[host]);
        let both = [(from, to), (to, from)];
        for &(from, to) in &both[..if survey.indicator.shape == Shape::Mutual {
            2
        } else {
            1
        }] {
            costs[from][to] =
                Some(costs[from][to].map_or(reading.cost, |known| known.max(reading.cost)));
        }
    }
    costs
        .iter_mut()
        .flatten()
        .flatten()
        .for_each(|cost| *cost = survey.indicator.value(*cost));
    let caption = if block > 1 {
        format!("a square is the worst measured pair of {block} x {block} hosts")
    } else {
        String::new()
    };
    let title = format!("{} between hosts", survey.indicator.name);
    Some(Figure::new(
        title,
        caption,
        map(survey, &costs, &blocks)?.draw_pairs_of_hosts(),
    ))
}
