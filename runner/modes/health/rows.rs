//! Writes the rows of `mpitrial health`: the verdict on each host and on each bad link.

use std::io;

use itertools::Itertools;
use serde_json::{Value as Json, json};

use crate::modes::health::Unit;
use crate::modes::health::diagnosis::{Diagnosis, Direction, HealthFinding};
use crate::present::export::{RowSink, null_if_empty};

/// These columns are followed by each host's median of each indicator.
const COLUMNS: &str = "host verdict cause kind from to switch differs metric direction unit value \
                       reference retests";

/// Writes a row for each host, and then for each link that is not healthy.
pub fn health_rows(diagnosis: &Diagnosis, sink: RowSink) -> io::Result<()> {
    let medians = diagnosis.columns();
    let median_names = medians
        .iter()
        .map(|column| column.name.replace([' ', '-'], "_"))
        .collect_vec();
    let columns = COLUMNS
        .split(' ')
        .chain(median_names.iter().map(String::as_str));
    let mut rows = sink.begin(&[], columns)?;
    for (host, differences) in diagnosis.differences().into_iter().enumerate() {
        let mut record = host_record(diagnosis, host, differences);
        for (name, column) in median_names.iter().zip(&medians) {
            record[name] = json!(column.values[host]);
        }
        rows.add_without_keys(rows.fields_in_column_order(record))?;
    }
    for (link, finding) in &diagnosis.links {
        let record = link_record(diagnosis, link, finding);
        rows.add_without_keys(rows.fields_in_column_order(record))?;
    }
    rows.finish()
}

fn host_record(diagnosis: &Diagnosis, host: usize, differences: String) -> Json {
    let name = &diagnosis.health.hosts[host].name;
    let finding = &diagnosis.hosts[host];
    let mut record = finding_record(diagnosis, "host", name, finding);
    record["switch"] = json!(diagnosis.health.switches.get(name));
    record["differs"] = null_if_empty(differences);
    record["direction"] = json!(finding.direction());
    record
}

/// A link that is slow in one direction has its ends in the order that makes this direction `send`.
fn link_record(diagnosis: &Diagnosis, link: &Unit, finding: &HealthFinding) -> Json {
    let [mut from, mut to] = *link;
    if finding
        .numbers
        .is_some_and(|numbers| numbers.way == Direction::In)
    {
        std::mem::swap(&mut from, &mut to);
    }
    let hosts = &diagnosis.health.hosts;
    let mut record = finding_record(diagnosis, "link", &diagnosis.link_name(link), finding);
    record["from"] = json!(hosts[from].name);
    record["to"] = json!(hosts[to].name);
    record["direction"] = match finding.direction() {
        None => Json::Null,
        Some("both") => json!("both"),
        Some(_) => json!("send"),
    };
    record
}

/// The fields that hosts and links have in common.
fn finding_record(diagnosis: &Diagnosis, kind: &str, name: &str, finding: &HealthFinding) -> Json {
    let mut record = json!({
        "kind": kind,
        "host": name,
        "verdict": finding.verdict.name(),
        "cause": null_if_empty(finding.cause()),
    });
    if let Some(numbers) = finding.numbers {
        let indicator = &diagnosis.surveys[numbers.survey].indicator;
        record["metric"] = json!(indicator.name);
        record["unit"] = json!(indicator.unit);
        record["value"] = json!(numbers.value);
        record["reference"] = json!(numbers.reference);
        record["retests"] = json!(numbers.retests);
    }
    record
}
