//! `mpitrial fabric`: reads an InfiniBand topology and its forwarding tables, and prints the link
//! loads that the `fabric` module predicts from them.

use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use miette::{Result, WrapErr, bail};
use regex::Regex;
use serde::Serialize;

use crate::base::text::units::table;
use crate::model::Exit;
use crate::present::Format;
use crate::present::terminal::{print, say, warn_all};
use crate::store::fabric::{self, FabricFile, LinkLoad, Prediction};

const CAVEAT: &str = "A prediction from the forwarding tables, for base LIDs under the all-pairs pattern; not a measurement.";

#[derive(Debug, clap::Args)]
pub struct Args {
    /// The output of `ibnetdiscover`
    topology: PathBuf,
    /// OpenSM's opensm-lfts.dump or the output of `dump_fts`, gzipped or not. Several are shown
    /// side by side; a topology among them holds for the routes after it
    #[arg(required = true)]
    routes: Vec<PathBuf>,
    /// Take as hosts only the adapters whose description matches
    #[arg(long, value_name = "REGEX")]
    hosts: Option<Regex>,
    /// List the load on each link, in place of the summary
    #[arg(long)]
    links: bool,
    #[arg(long, value_parser = Format::parser(&Format::LIST), default_value = "text")]
    format: Format,
}

/// The figures of one routing, with the names of that routing.
#[derive(Debug, Serialize)]
struct Named<T> {
    /// The name of the folder that holds the topology.
    fabric: String,
    /// The name of the file of routes, without its usual endings.
    case: String,
    #[serde(flatten)]
    figures: T,
}

/// Prints the prediction for each routing.
pub fn execute(args: Args) -> Result<Exit> {
    let cases = predict_all(&args)?;
    let warnings: BTreeSet<&String> = cases
        .iter()
        .flat_map(|case| &case.figures.warnings)
        .collect();
    warn_all(warnings);
    print(|out| match (args.format, args.links) {
        (Format::Json, false) => write_json(out, &cases),
        (Format::Json, true) => write_json(out, &links(&cases)),
        (_, false) => {
            write!(out, "{CAVEAT}\n\n{}\n{}", summary(&cases), uplinks(&cases))
        }
        (_, true) => write!(out, "{CAVEAT}\n\n{}", link_table(&links(&cases))),
    })?;
    Ok(Exit::Ok)
}

/// The load on each link under each routing.
fn links(cases: &[Named<Prediction>]) -> Vec<Named<&LinkLoad>> {
    let mut links = Vec::new();
    for case in cases {
        for link in &case.figures.links {
            links.push(Named {
                fabric: case.fabric.clone(),
                case: case.case.clone(),
                figures: link,
            });
        }
    }
    links
}

/// A prediction for each file of routes, on the last topology before it on the command line.
fn predict_all(args: &Args) -> Result<Vec<Named<Prediction>>> {
    let help = "the order is `mpitrial fabric TOPOLOGY ROUTES...`";
    let FabricFile::Topology(mut topology) = fabric::open(&args.topology)? else {
        bail!(
            help = help,
            "{} holds forwarding tables, not a topology",
            args.topology.display()
        );
    };
    let mut topology_file = &args.topology;
    let mut has_routes = false;
    let mut cases = Vec::new();
    let mut route_files = Vec::new();
    for path in &args.routes {
        match fabric::open(path)? {
            FabricFile::Topology(_) if !has_routes => break,
            FabricFile::Topology(next) => {
                topology = next;
                topology_file = path;
                has_routes = false;
            }
            FabricFile::Tables(tables) => {
                let figures = fabric::predict(&topology, &tables, args.hosts.as_ref())
                    .wrap_err_with(|| {
                        format!(
                            "{} does not route {}",
                            path.display(),
                            topology_file.display()
                        )
                    })?;
                cases.push(Named {
                    fabric: folder_name(topology_file),
                    case: case_name(path),
                    figures,
                });
                route_files.push(path);
                has_routes = true;
            }
        }
    }
    if !has_routes {
        bail!(
            help = help,
            "no forwarding tables follow the topology {}",
            topology_file.display()
        );
    }
    // OpenSM gives every dump the same name, so whole paths may be needed to tell them apart.
    let names: BTreeSet<_> = cases
        .iter()
        .map(|case| (&case.fabric, &case.case))
        .collect();
    if names.len() < cases.len() {
        for (case, file) in cases.iter_mut().zip(route_files) {
            case.case = file.display().to_string();
        }
    }
    Ok(cases)
}

/// The name of the folder that holds a file.
fn folder_name(file: &Path) -> String {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    let name = file.parent().and_then(Path::file_name).unwrap_or_default();
    name.to_string_lossy().into_owned()
}

/// A file's name without the usual endings of a file of routes.
fn case_name(file: &Path) -> String {
    let file_name = file.file_name().unwrap_or_default().to_string_lossy();
    let mut name = &*file_name;
    for ending in [".gz", ".txt", ".dump", ".lfts", ".dump_fts"] {
        name = name.strip_suffix(ending).unwrap_or(name);
    }
    name.to_owned()
}

/// Writes rows as JSON. The caveat has no place there, so it goes to standard error.
fn write_json(out: &mut dyn Write, rows: &[impl Serialize]) -> io::Result<()> {
    say(CAVEAT);
    serde_json::to_writer_pretty(&mut *out, rows)?;
    writeln!(out)
}

/// The headings of a table: `first`, and then one for each routing's column.
fn titles(first: &str, cases: &[Named<Prediction>]) -> Vec<String> {
    let is_one_fabric = cases.iter().all(|case| case.fabric == cases[0].fabric);
    let mut titles = vec![first.to_owned()];
    for case in cases {
        if is_one_fabric {
            titles.push(case.case.clone());
        } else {
            titles.push(format!("{}/{}", case.fabric, case.case));
        }
    }
    titles
}

/// A table of the main figures, with a column for each routing.
fn summary(cases: &[Named<Prediction>]) -> String {
    let rows = [
        summary_row("hosts", cases, |case| case.hosts.to_string()),
        summary_row("leaf uplinks in use", cases, |case| {
            format!("{} of {}", case.leaf_uplinks_used, case.leaf_uplinks)
        }),
        summary_row("most flows on one link", cases, |case| {
            case.max_link_load.to_string()
        }),
        summary_row("predicted share, harmonic mean", cases, |case| {
            format!("{:.1}%", 100.0 * case.harmonic_mean_share)
        }),
        summary_row("predicted share, arithmetic mean", cases, |case| {
            format!("{:.1}%", 100.0 * case.arithmetic_mean_share)
        }),
    ];
    table(&titles("", cases), &rows)
}

fn summary_row(
    name: &str,
    cases: &[Named<Prediction>],
    figure: fn(&Prediction) -> String,
) -> Vec<String> {
    let mut row = vec![name.to_owned()];
    row.extend(cases.iter().map(|case| figure(&case.figures)));
    row
}

/// A table that has, for each leaf switch, the ports of the uplinks that base LIDs use.
fn uplinks(cases: &[Named<Prediction>]) -> String {
    // Each leaf has one list of uplinks for each routing.
    let mut leaves: BTreeMap<&str, Vec<Vec<&LinkLoad>>> = BTreeMap::new();
    for (column, case) in cases.iter().enumerate() {
        for link in case.figures.links.iter().filter(|link| link.leaf_uplink) {
            let columns = leaves
                .entry(&link.from)
                .or_insert_with(|| vec![Vec::new(); cases.len()]);
            columns[column].push(link);
        }
    }
    if leaves.is_empty() {
        return String::new();
    }
    let mut rows = Vec::new();
    for (leaf, columns) in leaves {
        let mut row = vec![leaf.to_owned()];
        row.extend(columns.iter().map(|links| ports_in_use(links)));
        rows.push(row);
    }
    table(&titles("uplinks in use", cases), &rows)
}

/// Says which of a leaf's uplinks carry any flow.
fn ports_in_use(uplinks: &[&LinkLoad]) -> String {
    let used: Vec<String> = uplinks
        .iter()
        .filter(|link| link.flows > 0)
        .map(|link| link.from_port.to_string())
        .collect();
    match uplinks.len() {
        0 => String::new(),
        all if all == used.len() => format!("all {all}"),
        all => format!("ports {} (of {all})", used.join(",")),
    }
}

fn link_table(links: &[Named<&LinkLoad>]) -> String {
    let mut rows = Vec::new();
    for named in links {
        let link = named.figures;
        rows.push(vec![
            named.fabric.clone(),
            named.case.clone(),
            format!("{} [{}]", link.from, link.from_port),
            format!("{} [{}]", link.to, link.to_port),
            link.flows.to_string(),
            link.max_load.to_string(),
        ]);
    }
    let titles = ["fabric", "case", "from", "to", "flows", "most at once"];
    table(&titles, &rows)
}
