//! The levels that hold what was seen of ranks, threads and hosts.
//!
//! Their columns are the fields of the stored types, so that whatever the worker learns to observe
//! is exported without a change here.

use std::collections::{BTreeSet, HashMap};
use std::io;

use itertools::Itertools;
use serde::Serialize;
use serde_json::{Map, Value as Json, json};

use super::rows::{RowSink, fields};
use crate::analysis::{Dataset, why_failed};
use crate::model::{CpuUsage, HostUsage, Observation, RankUsage, ThreadUsage};

type Record = Map<String, Json>;

fn record(usage: impl Serialize) -> Record {
    match json!(usage) {
        Json::Object(fields) => fields,
        _ => Record::new(),
    }
}

fn joined(mut fields: Record, more: impl Serialize) -> Record {
    fields.extend(record(more));
    fields
}

/// A row for each record of each launch. The columns are `leading`, then all other fields by name;
/// those of a blank observation are there even if no record has them.
fn write(
    dataset: &Dataset,
    sink: RowSink,
    leading: &str,
    records: impl Fn(&Observation) -> Vec<Record>,
) -> io::Result<()> {
    let observations = || {
        let launches = dataset
            .cells
            .iter()
            .flat_map(|cell| cell.launches.iter().map(move |&(_, l)| (cell, l)));
        launches.filter_map(|(cell, launch)| Some((cell, launch.round, launch.observed.as_ref()?)))
    };
    let blank = blank();
    let all = observations()
        .map(|(.., observed)| observed)
        .chain([&blank])
        .flat_map(&records);
    let names: BTreeSet<String> = all
        .flat_map(|record| record.into_iter().map(|(name, _)| name))
        .collect();
    let columns = ["round"]
        .into_iter()
        .chain(leading.split(' '))
        .chain(names.iter().map(String::as_str));
    let mut rows = sink.begin(&dataset.columns, columns.unique())?;
    for (cell, round, observed) in observations() {
        for mut record in records(observed) {
            record.insert("round".into(), round.into());
            rows.of_cell(cell, rows.named(record.into()))?;
        }
    }
    rows.finish()
}

fn blank() -> Observation {
    let rank = RankUsage {
        threads: vec![ThreadUsage::default()],
        ..RankUsage::default()
    };
    let host = HostUsage {
        cpus: vec![CpuUsage::default()],
        ..HostUsage::default()
    };
    Observation {
        ranks: vec![rank],
        hosts: vec![host],
        ..Observation::default()
    }
}

pub fn threads(dataset: &Dataset, sink: RowSink, by_rank: bool) -> io::Result<()> {
    let leading = "rank thread host cpus policy cpu_time wait_time migrations placed_on autogroup";
    write(dataset, sink, leading, |observed| {
        let mut records = Vec::new();
        for (rank, usage) in observed.ranks.iter().enumerate() {
            let mut whole = record(usage);
            whole.remove("threads");
            whole.insert("rank".into(), rank.into());
            if let Some(level) = whole.remove("thread_level") {
                whole.insert("provided_thread_level".into(), level);
            }
            let threads = usage.threads.iter().enumerate().map(|(thread, usage)| {
                joined(
                    record(usage),
                    json!({ "thread": thread, "cpu_share": usage.cpu_share() }),
                )
            });
            let parts = if by_rank {
                vec![together(threads)]
            } else {
                threads.collect()
            };
            records.extend(parts.into_iter().map(|part| joined(whole.clone(), part)));
        }
        records
    })
}

/// Amounts add up and sets unite. What one part lacks, the whole lacks.
fn together(mut parts: impl Iterator<Item = Record>) -> Record {
    let mut whole = parts.next().unwrap_or_default();
    for mut part in parts {
        for (name, total) in &mut whole {
            *total = match (
                name.as_str(),
                total.take(),
                part.remove(name).unwrap_or_default(),
            ) {
                ("thread" | "cpu" | "placed_on", ..) => Json::Null,
                ("wall_time", one, other) => one
                    .as_f64()
                    .zip(other.as_f64())
                    .map(|(a, b)| a.max(b))
                    .into(),
                (_, Json::Number(one), Json::Number(other)) => {
                    match one.as_u64().zip(other.as_u64()) {
                        Some((one, other)) => one.saturating_add(other).into(),
                        None => one
                            .as_f64()
                            .zip(other.as_f64())
                            .map(|(one, other)| one + other)
                            .into(),
                    }
                }
                (_, Json::Array(mut all), Json::Array(more)) => {
                    all.extend(more);
                    all.sort_by_key(Json::as_u64);
                    all.dedup();
                    all.into()
                }
                (_, Json::String(all), Json::String(other))
                    if all.split(',').any(|one| one == other) =>
                {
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

pub fn hosts(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let leading = "host wall_time other_load idle_time stolen_time kernel_messages scheduler_settings \
                   load_processes load_restarts load_cpu_time";
    write(dataset, sink, leading, |observed| {
        let hosts = observed.hosts.iter().map(|host| {
            let mut whole = record(host);
            whole.extend(together(host.cpus.iter().map(record)));
            whole.extend(
                record(host.load)
                    .into_iter()
                    .map(|(name, value)| (format!("load_{name}"), value)),
            );
            whole.retain(|name, _| !["name", "cpu", "cpus", "load"].contains(&name.as_str()));
            whole.insert("host".into(), host.name.clone().into());
            whole
        });
        hosts.collect()
    })
}

pub fn cpus(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    write(dataset, sink, "host cpu wall_time", |observed| {
        let cpus = observed
            .hosts
            .iter()
            .flat_map(|host| host.cpus.iter().map(move |cpu| (host, cpu)));
        let of_host = |host: &HostUsage| json!({ "host": host.name, "wall_time": host.wall_time });
        cpus.map(|(host, cpu)| joined(record(cpu), of_host(host)))
            .collect()
    })
}

pub fn calls(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    write(
        dataset,
        sink,
        "function size calls bytes time",
        |observed| observed.calls.iter().map(record).collect(),
    )
}

pub fn evidence(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, "round label standing detail".split(' '))?;
    for cell in &dataset.cells {
        for (_, launch) in &cell.launches {
            for check in &launch.evidence {
                rows.of_cell(
                    cell,
                    fields![launch.round, check.label, check.standing, check.detail],
                )?;
            }
        }
    }
    rows.finish()
}

/// A finding has a row for each cell that it is about, or one without keys if it is about the whole run.
pub fn findings(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, "kind text next_step".split(' '))?;
    for finding in crate::findings::of_dataset(dataset) {
        let fields = fields![finding.kind, finding.text, finding.next_step];
        for &cell in &finding.cells {
            rows.of_cell(&dataset.cells[cell], fields.clone())?;
        }
        if finding.cells.is_empty() {
            rows.add(|_| None, fields)?;
        }
    }
    rows.finish()
}

pub fn failures(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    let mut rows = sink.begin(&dataset.columns, "round attempt fault reason".split(' '))?;
    let cells: HashMap<_, _> = dataset
        .cells
        .iter()
        .map(|cell| (cell.sources[0], cell))
        .collect();
    for (index, run) in dataset.runs.iter().enumerate() {
        for launch in &run.launches {
            if let (Some(cell), Some(reason)) =
                (cells.get(&(index, launch.cell)), why_failed(launch))
            {
                rows.of_cell(
                    cell,
                    fields![launch.round, launch.attempt, launch.fault, reason],
                )?;
            }
        }
    }
    rows.finish()
}
