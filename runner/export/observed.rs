//! The levels that hold what was seen of ranks, threads and hosts.
//!
//! Their columns are the fields of the stored types, so that whatever the worker learns to observe
//! is exported without a change here.

use std::collections::BTreeSet;
use std::io;

use serde::Serialize;
use serde_json::{Map, Value as Json};

use super::rows::{Field, Sheet, fields, spelt};
use crate::analysis::{CellResult, Dataset};
use crate::model::{CpuUsage, HostUsage, Observation, RankUsage, ThreadUsage};

type Record = Map<String, Json>;

fn record(usage: impl Serialize) -> Record {
    match spelt(usage) {
        Json::Object(fields) => fields,
        _ => Record::new(),
    }
}

/// A row for each record of each launch. The columns are `leading`, then all other fields by name;
/// those of a blank observation are there even if no record has them.
fn write(
    dataset: &Dataset,
    sheet: Sheet,
    leading: &str,
    records: impl Fn(&Observation) -> Vec<Record>,
) -> io::Result<()> {
    let observations = || {
        let launches =
            dataset.cells.iter().flat_map(|cell| cell.launches.iter().map(move |&(_, l)| (cell, l)));
        launches.filter_map(|(cell, launch)| Some((cell, launch.round, launch.observed.as_ref()?)))
    };
    let blank = blank();
    let all = observations().map(|(.., observed)| observed).chain([&blank]).flat_map(&records);
    let mut others = BTreeSet::new();
    all.for_each(|record| others.extend(record.into_iter().map(|(name, _)| name)));
    let mut columns: Vec<&str> = leading.split(' ').collect();
    others.retain(|name| !columns.contains(&name.as_str()));
    columns.extend(others.iter().map(String::as_str));

    let mut rows = sheet.with_columns(["round"].iter().chain(&columns))?;
    for (cell, round, observed) in observations() {
        for mut record in records(observed) {
            let values = columns.iter().map(|&column| Field::from(record.remove(column)));
            rows.of_cell(cell, fields![round].into_iter().chain(values))?;
        }
    }
    rows.finish()
}

fn blank() -> Observation {
    let rank = RankUsage { threads: vec![ThreadUsage::default()], ..RankUsage::default() };
    let host = HostUsage { cpus: vec![CpuUsage::default()], ..HostUsage::default() };
    Observation { ranks: vec![rank], hosts: vec![host], ..Observation::default() }
}

pub fn threads(dataset: &Dataset, sheet: Sheet, by_rank: bool) -> io::Result<()> {
    let leading = "rank thread host cpus policy cpu_time wait_time migrations placed_on autogroup";
    write(dataset, sheet, leading, |observed| {
        let mut records = Vec::new();
        for (rank, usage) in observed.ranks.iter().enumerate() {
            let mut whole = record(usage);
            whole.remove("threads");
            whole.insert("rank".into(), rank.into());
            if let Some(level) = whole.remove("thread_level") {
                whole.insert("provided_thread_level".into(), level);
            }
            let threads = usage.threads.iter().enumerate().map(|(thread, usage)| {
                let mut own = record(usage);
                own.extend([
                    ("thread".into(), thread.into()),
                    ("cpu_share".into(), usage.cpu_share().into()),
                ]);
                own
            });
            let parts = if by_rank { vec![together(threads)] } else { threads.collect() };
            records.extend(parts.into_iter().map(|part| whole.clone().into_iter().chain(part).collect()));
        }
        records
    })
}

/// Amounts add up and sets unite. What one part lacks, the whole lacks.
fn together(mut parts: impl Iterator<Item = Record>) -> Record {
    let mut whole = parts.next().unwrap_or_default();
    for mut part in parts {
        for (name, total) in &mut whole {
            *total = match (name.as_str(), total.take(), part.remove(name).unwrap_or_default()) {
                ("thread" | "cpu" | "placed_on", ..) => Json::Null,
                ("wall_time", one, other) => one.as_f64().zip(other.as_f64()).map(|(a, b)| a.max(b)).into(),
                (_, Json::Number(one), Json::Number(other)) => match one.as_u64().zip(other.as_u64()) {
                    Some((one, other)) => one.saturating_add(other).into(),
                    None => one.as_f64().zip(other.as_f64()).map(|(one, other)| one + other).into(),
                },
                (_, Json::Array(mut all), Json::Array(more)) => {
                    all.extend(more);
                    all.sort_by_key(Json::as_u64);
                    all.dedup();
                    all.into()
                }
                (_, Json::String(all), Json::String(other)) if all.split(',').any(|one| one == other) => {
                    all.into()
                }
                (_, Json::String(all), Json::String(other)) => format!("{all},{other}").into(),
                (_, one, other) if one == other => one,
                _ => Json::Null,
            };
        }
    }
    whole
}

pub fn hosts(dataset: &Dataset, sheet: Sheet) -> io::Result<()> {
    let leading = "host wall_time other_load idle_time stolen_time kernel_messages scheduler_settings \
                   load_processes load_restarts load_cpu_time";
    write(dataset, sheet, leading, |observed| {
        let hosts = observed.hosts.iter().map(|host| {
            let mut whole = record(host);
            whole.extend(together(host.cpus.iter().map(record)));
            whole.extend(record(host.load).into_iter().map(|(name, value)| (format!("load_{name}"), value)));
            whole.retain(|name, _| !["name", "cpu", "cpus", "load"].contains(&name.as_str()));
            whole.insert("host".into(), host.name.clone().into());
            whole
        });
        hosts.collect()
    })
}

pub fn cpus(dataset: &Dataset, sheet: Sheet) -> io::Result<()> {
    write(dataset, sheet, "host cpu wall_time", |observed| {
        let cpus = observed.hosts.iter().flat_map(|host| host.cpus.iter().map(move |cpu| (host, cpu)));
        let records = cpus.map(|(host, cpu)| {
            let mut own = record(cpu);
            own.extend([
                ("host".into(), host.name.clone().into()),
                ("wall_time".into(), host.wall_time.into()),
            ]);
            own
        });
        records.collect()
    })
}

pub fn evidence(dataset: &Dataset, sheet: Sheet) -> io::Result<()> {
    let mut rows = sheet.with_columns(["round", "label", "standing", "detail"])?;
    for cell in &dataset.cells {
        for (_, launch) in &cell.launches {
            for check in &launch.evidence {
                rows.of_cell(
                    cell,
                    fields![launch.round, &check.label, spelt(check.standing), &check.detail],
                )?;
            }
        }
    }
    rows.finish()
}

/// A finding has a row for each cell that it is about, or one without keys if it is about the whole run.
pub fn findings(dataset: &Dataset, sheet: Sheet) -> io::Result<()> {
    let mut rows = sheet.with_columns(["kind", "text", "next_step"])?;
    for finding in dataset.runs.iter().flat_map(crate::findings::of) {
        let cells = finding.cells.iter().map(|&cell| dataset.cells.get(cell));
        for cell in cells.chain(finding.cells.is_empty().then_some(None::<&CellResult>)) {
            rows.add(
                |key| cell?.keys.get(key),
                fields![spelt(finding.kind), &finding.text, &finding.next_step],
            )?;
        }
    }
    rows.finish()
}
