//! Writes the levels that hold what was observed of ranks, threads and hosts.
//!
//! Their columns are the fields of the stored types, so that whatever the worker learns to observe
//! is exported without a change here.

use std::collections::BTreeSet;
use std::io;

use itertools::{Itertools, chain};
use serde::Serialize;
use serde_json::{Map, Number, Value as Json, json};

use super::rows::RowSink;
use crate::analysis::Dataset;
use crate::base::machine::CpuUsage;
use crate::model::{HostUsage, Observation, RankUsage, ThreadUsage};

/// The fields of one row, by the names of their columns.
type Record = Map<String, Json>;
/// Makes the rows of one level from what was observed in one launch.
type RecordsOf = fn(&Observation) -> Vec<Record>;

/// The first columns for threads, and also for ranks.
const THREAD_COLUMNS: &str =
    "rank thread host cpus policy cpu_time wait_time migrations placed_on autogroup";
/// The first columns for hosts.
const HOST_COLUMNS: &str = "host wall_time other_load idle_time stolen_time kernel_messages \
                            scheduler_settings load_processes load_restarts load_cpu_time \
                            sched_ext sched_ext_after sched_ext_loads";

/// Writes a row for each rank of each launch, with the sums over its threads.
pub fn ranks(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    write(dataset, sink, THREAD_COLUMNS, rank_records)
}

/// Writes a row for each thread of each launch.
pub fn threads(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    write(dataset, sink, THREAD_COLUMNS, thread_records)
}

/// Writes a row for each host of each launch, with the sums over its CPUs.
pub fn hosts(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    write(dataset, sink, HOST_COLUMNS, host_records)
}

/// Writes a row for each CPU of each launch.
pub fn cpus(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    write(dataset, sink, "host cpu wall_time", cpu_records)
}

/// Writes a row for each MPI function and size in each launch's profile.
pub fn calls(dataset: &Dataset, sink: RowSink) -> io::Result<()> {
    write(
        dataset,
        sink,
        "function size calls bytes time",
        call_records,
    )
}

/// Writes a row for each record of each launch. The columns are `round`, then `leading`, then all other fields by name.
fn write(dataset: &Dataset, sink: RowSink, leading: &str, records_of: RecordsOf) -> io::Result<()> {
    let names = field_names(dataset, records_of);
    let columns = chain![
        ["round"],
        leading.split(' '),
        names.iter().map(String::as_str)
    ];
    let mut rows = sink.begin(&dataset.columns, columns.unique())?;
    for cell in &dataset.cells {
        for (_, launch) in &cell.launches {
            let Some(observed) = &launch.observed else {
                continue;
            };
            for mut record in records_of(observed) {
                record.insert("round".into(), launch.round.into());
                rows.add_for_cell(cell, rows.fields_in_column_order(record.into()))?;
            }
        }
    }
    rows.finish()
}

/// The names of the fields of all records. Those of a blank observation are included even if no launch has them.
fn field_names(dataset: &Dataset, records_of: RecordsOf) -> BTreeSet<String> {
    let blank = blank_observation();
    let observations = dataset
        .cells
        .iter()
        .flat_map(|cell| &cell.launches)
        .filter_map(|(_, launch)| launch.observed.as_ref());
    let mut names = BTreeSet::new();
    for observed in observations.chain([&blank]) {
        for record in records_of(observed) {
            names.extend(record.into_iter().map(|(name, _)| name));
        }
    }
    names
}

/// An observation of one rank, thread, host and CPU, of which nothing is known.
fn blank_observation() -> Observation {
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

/// The fields of a stored value, or none if it is absent.
fn to_record(value: impl Serialize) -> Record {
    match json!(value) {
        Json::Object(fields) => fields,
        _ => Record::new(),
    }
}

fn rank_records(observed: &Observation) -> Vec<Record> {
    let mut records = Vec::new();
    for (rank, usage) in observed.ranks.iter().enumerate() {
        let mut record = rank_fields(rank, usage);
        let threads = usage.threads.iter().enumerate();
        record.extend(merge(
            threads.map(|(thread, usage)| thread_fields(thread, usage)),
        ));
        records.push(record);
    }
    records
}

fn thread_records(observed: &Observation) -> Vec<Record> {
    let mut records = Vec::new();
    for (rank, rank_usage) in observed.ranks.iter().enumerate() {
        let of_rank = rank_fields(rank, rank_usage);
        for (thread, usage) in rank_usage.threads.iter().enumerate() {
            let mut record = of_rank.clone();
            record.extend(thread_fields(thread, usage));
            records.push(record);
        }
    }
    records
}

/// The fields of a rank, without its threads.
fn rank_fields(rank: usize, usage: &RankUsage) -> Record {
    let mut record = to_record(usage);
    record.remove("threads");
    record.insert("rank".into(), rank.into());
    if let Some(level) = record.remove("thread_level") {
        record.insert("provided_thread_level".into(), level);
    }
    record
}

fn thread_fields(thread: usize, usage: &ThreadUsage) -> Record {
    let mut record = to_record(usage);
    record.insert("thread".into(), thread.into());
    record.insert("cpu_share".into(), json!(usage.cpu_share()));
    record
}

fn host_records(observed: &Observation) -> Vec<Record> {
    let mut records = Vec::new();
    for host in &observed.hosts {
        let mut record = to_record(host);
        record.extend(merge(host.cpus.iter().map(to_record)));
        for (name, value) in to_record(host.load) {
            record.insert(format!("load_{name}"), value);
        }
        for name in ["name", "cpu", "cpus", "load"] {
            record.remove(name);
        }
        record.insert("host".into(), json!(host.name));
        records.push(record);
    }
    records
}

fn cpu_records(observed: &Observation) -> Vec<Record> {
    let mut records = Vec::new();
    for host in &observed.hosts {
        for cpu in &host.cpus {
            let mut record = to_record(cpu);
            record.insert("host".into(), json!(host.name));
            record.insert("wall_time".into(), json!(host.wall_time));
            records.push(record);
        }
    }
    records
}

fn call_records(observed: &Observation) -> Vec<Record> {
    observed.calls.iter().map(to_record).collect()
}

/// Merges the records of a rank's threads, or of a host's CPUs. A field that one part lacks is absent from the whole.
fn merge(mut parts: impl Iterator<Item = Record>) -> Record {
    let mut whole = parts.next().unwrap_or_default();
    for mut part in parts {
        for (name, total) in &mut whole {
            let value = part.remove(name).unwrap_or_default();
            *total = merge_field(name, total.take(), value);
        }
    }
    whole
}

fn merge_field(name: &str, total: Json, value: Json) -> Json {
    match name {
        // These fields describe one part, and mean nothing for several.
        "thread" | "cpu" | "placed_on" => Json::Null,
        // The parts ran at the same time.
        "wall_time" => match (total.as_f64(), value.as_f64()) {
            (Some(one), Some(other)) => one.max(other).into(),
            _ => Json::Null,
        },
        _ => merge_values(total, value),
    }
}

/// Adds amounts, and unites sets. Texts are collected in a list with commas, and other values must be equal.
fn merge_values(total: Json, value: Json) -> Json {
    match (total, value) {
        (Json::Number(one), Json::Number(other)) => add_numbers(&one, &other),
        (Json::Array(mut items), Json::Array(more)) => {
            items.extend(more);
            items.sort_by_key(Json::as_u64);
            items.dedup();
            items.into()
        }
        (Json::String(list), Json::String(text)) => {
            if list.split(',').any(|listed| listed == text) {
                list.into()
            } else {
                format!("{list},{text}").into()
            }
        }
        (one, other) if one == other => one,
        _ => Json::Null,
    }
}

/// Adds two numbers. The sum of two counts stays an integer.
fn add_numbers(one: &Number, other: &Number) -> Json {
    if let Some(one) = one.as_u64()
        && let Some(other) = other.as_u64()
    {
        return one.saturating_add(other).into();
    }
    match (one.as_f64(), other.as_f64()) {
        (Some(one), Some(other)) => (one + other).into(),
        _ => Json::Null,
    }
}
