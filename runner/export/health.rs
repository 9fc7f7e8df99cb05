//! The rows of `health`.

use std::io;

use itertools::{Itertools, chain};
use serde_json::{Value as Json, json};

use super::rows::RowSink;
use crate::analysis::health::{Diagnosis, Finding, Way};

/// A row for each host, and then for each link that is not healthy.
pub fn health_rows(diagnosis: &Diagnosis, sink: RowSink) -> io::Result<()> {
    let of_hosts = diagnosis.columns();
    let names = of_hosts
        .iter()
        .map(|column| column.name.replace([' ', '-'], "_"))
        .collect_vec();
    let columns = "host verdict cause kind from to switch differs metric direction unit value reference retests";
    let mut rows = sink.begin(
        &[],
        chain(columns.split(' '), names.iter().map(String::as_str)),
    )?;
    let record = |kind: &str, name: &str, finding: &Finding| {
        let cause = Some(finding.cause()).filter(|cause| !cause.is_empty());
        let mut record = json!({ "kind": kind, "host": name, "verdict": finding.verdict.name(), "cause": cause });
        if let Some(numbers) = finding.numbers {
            let indicator = &diagnosis.surveys[numbers.survey].indicator;
            (record["metric"], record["unit"]) = (json!(indicator.name), json!(indicator.unit));
            (record["value"], record["reference"]) =
                (json!(numbers.value), json!(numbers.reference));
            record["retests"] = json!(numbers.retests);
        }
        record
    };
    let way = |finding: &Finding| finding.numbers.map(|numbers| numbers.way);
    let hosts = &diagnosis.health.hosts;
    for (host, (finding, differs)) in diagnosis
        .hosts
        .iter()
        .zip(diagnosis.differences())
        .enumerate()
    {
        let mut record = record("host", &hosts[host].name, finding);
        record["switch"] = json!(diagnosis.health.switches.get(&hosts[host].name));
        record["differs"] = if differs.is_empty() {
            Json::Null
        } else {
            differs.into()
        };
        record["direction"] = json!(finding.direction());
        names
            .iter()
            .zip(&of_hosts)
            .for_each(|(name, column)| record[name] = json!(column.values[host]));
        rows.add(|_| None, rows.named(record))?;
    }
    for (link, finding) in &diagnosis.links {
        let mut record = record("link", &diagnosis.link_name(link), finding);
        let [from, to] = if way(finding) == Some(Way::In) {
            [link[1], link[0]]
        } else {
            *link
        };
        (record["from"], record["to"]) = (json!(hosts[from].name), json!(hosts[to].name));
        record["direction"] =
            json!(
                finding
                    .direction()
                    .map(|way| if way == "both" { way } else { "send" })
            );
        rows.add(|_| None, rows.named(record))?;
    }
    rows.finish()
}
