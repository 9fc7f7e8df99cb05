//! The tables `[partition.NAME]` of a site file, and which of them holds for a run.

use itertools::Itertools;
use miette::{Result, bail};

use super::find::fits_here;
use super::{TABLES, attach_includes};
use crate::base::text::suggest;
use crate::model::{SuiteSource, Value};
use crate::site::batch;
use crate::suite::Suite;
use crate::suite::compose::{Composer, FileAccess, merge};
use crate::suite::node::{Node, NodeKind, TomlEntry};

fn partitions(site: &Node) -> &[TomlEntry] {
    let entries = site.get("partition").and_then(|node| node.entries().ok());
    entries.unwrap_or_default()
}

/// The `partition` under a tree's `[launch]`.
fn requested_in(tree: &Node) -> Option<&Node> {
    tree.get("launch")?.get("partition")
}

/// What the batch system calls a partition: its `launch.partition`, or else its own name.
fn batch_name(partition: &TomlEntry) -> String {
    let stated = requested_in(&partition.node).and_then(|node| node.word().ok());
    stated.unwrap_or(partition.key.to_string())
}

/// The partitions that the batch system calls `wanted`.
fn with_batch_name<'a>(site: &'a Node, wanted: &str) -> Vec<&'a TomlEntry> {
    let all = partitions(site).iter();
    all.filter(|entry| batch_name(entry) == wanted).collect()
}

/// The tables of a site file that go into a suite: the site's, with a partition's laid over them.
pub fn tables_for(site: &Node, partition: Option<&str>) -> Result<Node> {
    let mut tables = only_tables(site);
    let mut all = partitions(site).iter();
    let Some(partition) = all.find(|entry| Some(entry.key.as_str()) == partition) else {
        return Ok(tables);
    };
    let span = &partition.key.span;
    let name = NodeKind::Scalar(Value::Text(partition.key.to_string()));
    let launch = Node::table_of("partition", Node::new(span.clone(), name));
    tables = merge::merged(tables, Node::table_of("launch", launch));
    Ok(merge::merged(tables, only_tables(&partition.node)))
}

fn only_tables(node: &Node) -> Node {
    let mut tables = node.clone();
    if let NodeKind::Table(entries) = &mut tables.kind {
        entries.retain(|entry| TABLES.contains(&entry.key.as_str()));
    }
    tables
}

/// Chooses the partition of a new run. It is the one that `--site` names, or else that of the batch
/// job, or else the one that the run's own jobs will go to, or else the one whose `match` fits.
pub fn choose(
    site: &Node,
    named: Option<String>,
    source: &SuiteSource,
    submit_flag: Option<bool>,
) -> Result<Option<String>> {
    let of_job = batch::job_partition();
    if let Some(name) = named {
        check_named(site, &name, of_job.as_deref())?;
        return Ok(Some(name));
    }
    if let Some(of_job) = &of_job
        && let Some(name) = the_only_one(&with_batch_name(site, of_job), of_job)?
    {
        return Ok(Some(name));
    }
    let mut fitting = Vec::new();
    for partition in partitions(site) {
        if fits_here(&partition.node)? {
            fitting.push(partition);
        }
    }
    if !is_in_job()
        && let Some(wanted) = requested_partition(source)
    {
        let requested = the_only_one(&with_batch_name(site, &wanted), &wanted)?;
        // The host that we are on says nothing of the hosts of a job that goes elsewhere.
        if starts_jobs(source, requested.clone(), submit_flag) {
            return Ok(requested);
        }
    }
    the_only_one(&fitting, "")
}

/// Whether we run in a batch job, even in one that tells only its hosts, or only its partition.
fn is_in_job() -> bool {
    batch::is_in_job() || batch::job_partition().is_some()
}

/// Whether a run with the tables of this partition gets its hosts from the batch system.
fn starts_jobs(source: &SuiteSource, partition: Option<String>, submit_flag: Option<bool>) -> bool {
    let mut source = source.clone();
    if let Some(site) = &mut source.site {
        site.partition = partition;
    }
    let parsed = attach_includes(&mut source).and_then(|()| Suite::parse(&source));
    // The mistake is reported when the suite is read with this partition.
    let Ok(Suite { launch, .. }) = parsed else {
        return true;
    };
    let submits = submit_flag.unwrap_or(launch.submit.is_some());
    submits || launch.asks_for_hosts()
}

/// Fails unless the site has a partition of this name, and our job, if any, is not in another of them.
fn check_named(site: &Node, name: &str, of_job: Option<&str>) -> Result<()> {
    let file = &site.span.source.name;
    let names: Vec<&str> = partitions(site)
        .iter()
        .map(|entry| entry.key.as_str())
        .collect();
    if names.is_empty() {
        bail!("{file} has no [partition.{name}], nor any other");
    }
    if !names.contains(&name) {
        bail!(
            help = suggest(name, names),
            "{file} has no [partition.{name}]"
        );
    }
    if let Some(of_job) = of_job
        && is_another_partition(site, name, of_job)
    {
        bail!(
            help = "leave out the partition, or run in a job of that one",
            "the site's partition {name} is asked for, but this job runs in {of_job}"
        );
    }
    Ok(())
}

/// Whether what the batch system calls `wanted` is a partition of the site, but not `chosen`.
fn is_another_partition(site: &Node, chosen: &str, wanted: &str) -> bool {
    let candidates = with_batch_name(site, wanted);
    !candidates.is_empty() && candidates.iter().all(|entry| *entry.key != chosen)
}

/// The name of the only candidate, or of the one that is named `preferred`.
fn the_only_one(candidates: &[&TomlEntry], preferred: &str) -> Result<Option<String>> {
    let names: Vec<&str> = candidates.iter().map(|entry| entry.key.as_str()).collect();
    match names[..] {
        [] => Ok(None),
        [only] => Ok(Some(only.to_owned())),
        _ if names.contains(&preferred) => Ok(Some(preferred.to_owned())),
        _ => {
            let message = format!("several partitions fit: {}", names.iter().join(", "));
            let hint = "choose one with --site NAME:PARTITION";
            Err(candidates[1].key.span.error(message, hint))
        }
    }
}

/// The `launch.partition` that the site, the suite and the flags come to. Their mistakes are
/// reported later, since a partition's `[vars]` may mend some.
fn requested_partition(source: &SuiteSource) -> Option<String> {
    let composed = Composer::new(source).ok()?.all(FileAccess::Disk).ok()?;
    let node = requested_in(&composed.tree)?;
    let expanded = node.span.expand(&node.word().ok()?).ok()?;
    Some(expanded.text)
}

/// Fails if a job would go to one of the site's partitions, but have the settings and the label of another.
pub fn check_requested_partition(tree: &Node, source: &SuiteSource) -> Result<()> {
    let (Some(site), Some(requested)) = (&source.site, requested_in(tree)) else {
        return Ok(());
    };
    let Some(chosen) = &site.partition else {
        return Ok(());
    };
    let site_tree = Composer::new(source)?.site(site, FileAccess::Stored)?.tree;
    if !is_in_job() && is_another_partition(&site_tree, chosen, &requested.word()?) {
        let message = format!("this is not the run's partition, which is {}", site.label());
        return Err(requested.span.error(message, "ask for one partition"));
    }
    Ok(())
}

/// Fails if a stored suite has one of the site's partitions, and we run in a job of another.
pub fn check_job_partition(source: &SuiteSource) -> Result<()> {
    // Our own job was sent to the run's partition, from which a batch system may route it on.
    if std::env::var_os(batch::ENDS).is_some() {
        return Ok(());
    }
    if let Some(of_job) = batch::job_partition()
        && let Some(site) = &source.site
        && let Some(chosen) = &site.partition
    {
        let site_tree = Composer::new(source)?.site(site, FileAccess::Stored)?.tree;
        if is_another_partition(&site_tree, chosen, &of_job) {
            bail!(
                help = "go on in a job of the run's partition",
                "this is a run of {}, but this job runs in {of_job}",
                site.label()
            );
        }
    }
    Ok(())
}
