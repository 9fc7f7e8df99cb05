use std::collections::{BTreeMap, BTreeSet};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use miette::{Result, WrapErr, bail};
use regex::Regex;
use serde::Serialize;

use super::{Format, print, say, warn};
use crate::fabric::{self, Input, LinkLoad, Prediction};
use crate::model::Exit;
use crate::text::units::table;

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
    #[arg(long, value_enum, default_value_t = Format::Text)]
    format: Format,
}

/// Figures under the names of their routing.
#[derive(Debug, Serialize)]
struct Named<T> {
    /// The folder of the topology.
    fabric: String,
    /// The file of the routes, without its usual endings.
    case: String,
    #[serde(flatten)]
    figures: T,
}

pub fn execute(args: Args) -> Result<Exit> {
    let cases = predict_all(&args)?;
    let mut warnings: Vec<&String> = cases
        .iter()
        .flat_map(|case| &case.figures.warnings)
        .collect();
    warnings.sort();
    warnings.dedup();
    warnings.into_iter().for_each(warn);
    let links = || {
        let named = cases.iter().flat_map(|case| {
            let name = |figures| Named {
                fabric: case.fabric.clone(),
                case: case.case.clone(),
                figures,
            };
            case.figures.links.iter().map(name)
        });
        named.collect::<Vec<_>>()
    };
    print(|out| match (args.format, args.links) {
        (Format::Json, false) => write_json(out, &cases),
        (Format::Json, true) => write_json(out, &links()),
        (Format::Text, false) => {
            write!(out, "{CAVEAT}\n\n{}\n{}", summary(&cases), uplinks(&cases))
        }
        (Format::Text, true) => write!(out, "{CAVEAT}\n\n{}", link_table(&links())),
    })?;
    Ok(Exit::Ok)
}

fn predict_all(args: &Args) -> Result<Vec<Named<Prediction>>> {
    let help = "the order is `mpitrial fabric TOPOLOGY ROUTES...`";
    let Input::Topology(mut topology) = fabric::open(&args.topology)? else {
        bail!(
            help = help,
            "{} holds forwarding tables, not a topology",
            args.topology.display()
        );
    };
    let (mut source, mut routed) = (&args.topology, false);
    let mut cases = Vec::new();
    let mut files = Vec::new();
    for path in &args.routes {
        match fabric::open(path)? {
            Input::Topology(_) if !routed => break,
            Input::Topology(next) => (topology, source, routed) = (next, path, false),
            Input::Tables(tables) => {
                let figures = fabric::predict(&topology, &tables, args.hosts.as_ref())
                    .wrap_err_with(|| {
                        format!("{} does not route {}", path.display(), source.display())
                    })?;
                cases.push(Named {
                    fabric: folder_name(source),
                    case: case_name(path),
                    figures,
                });
                files.push(path);
                routed = true;
            }
        }
    }
    if !routed {
        bail!(
            help = help,
            "no forwarding tables follow the topology {}",
            source.display()
        );
    }
    // OpenSM gives every dump the same name.
    let names: BTreeSet<_> = cases
        .iter()
        .map(|case| (&case.fabric, &case.case))
        .collect();
    if names.len() < cases.len() {
        cases
            .iter_mut()
            .zip(files)
            .for_each(|(case, file)| case.case = file.display().to_string());
    }
    Ok(cases)
}

fn folder_name(file: &Path) -> String {
    let file = file.canonicalize().unwrap_or_else(|_| file.to_owned());
    file.parent()
        .and_then(Path::file_name)
        .unwrap_or_default()
        .to_string_lossy()
        .into_owned()
}

fn case_name(file: &Path) -> String {
    let name = file.file_name().unwrap_or_default().to_string_lossy();
    let endings = [".gz", ".txt", ".dump", ".lfts", ".dump_fts"];
    endings
        .iter()
        .fold(&*name, |name, ending| {
            name.strip_suffix(ending).unwrap_or(name)
        })
        .to_owned()
}

fn write_json(out: &mut dyn Write, rows: &[impl Serialize]) -> io::Result<()> {
    say(CAVEAT);
    serde_json::to_writer_pretty(&mut *out, rows)?;
    writeln!(out)
}

/// A heading for each routing's column.
fn titles(first: &str, cases: &[Named<Prediction>]) -> Vec<String> {
    let one_fabric = cases.iter().all(|case| case.fabric == cases[0].fabric);
    let title = |case: &Named<_>| {
        if one_fabric {
            case.case.clone()
        } else {
            format!("{}/{}", case.fabric, case.case)
        }
    };
    std::iter::once(first.to_owned())
        .chain(cases.iter().map(title))
        .collect()
}

fn summary(cases: &[Named<Prediction>]) -> String {
    let row = |name: &str, figure: fn(&Prediction) -> String| {
        std::iter::once(name.to_owned())
            .chain(cases.iter().map(|case| figure(&case.figures)))
            .collect()
    };
    let rows: [Vec<String>; 5] = [
        row("hosts", |case| case.hosts.to_string()),
        row("leaf uplinks in use", |case| {
            format!("{} of {}", case.leaf_uplinks_used, case.leaf_uplinks)
        }),
        row("most flows on one link", |case| {
            case.max_link_load.to_string()
        }),
        row("predicted share, harmonic mean", |case| {
            format!("{:.1}%", 100.0 * case.harmonic_mean_share)
        }),
        row("predicted share, arithmetic mean", |case| {
            format!("{:.1}%", 100.0 * case.arithmetic_mean_share)
        }),
    ];
    table(&titles("", cases), &rows)
}

/// For each leaf switch, the ports of the uplinks that base LIDs use.
fn uplinks(cases: &[Named<Prediction>]) -> String {
    let mut leaves: BTreeMap<&str, Vec<Vec<&LinkLoad>>> = BTreeMap::new();
    for (column, case) in cases.iter().enumerate() {
        for link in case.figures.links.iter().filter(|link| link.leaf_uplink) {
            leaves
                .entry(&link.from)
                .or_insert_with(|| vec![Vec::new(); cases.len()])[column]
                .push(link);
        }
    }
    let cell = |links: &Vec<&LinkLoad>| {
        let used = Vec::from_iter(
            links
                .iter()
                .filter(|link| link.flows > 0)
                .map(|link| link.from_port.to_string()),
        );
        match links.len() {
            0 => String::new(),
            all if all == used.len() => format!("all {all}"),
            all => format!("ports {} (of {all})", used.join(",")),
        }
    };
    let row = |(leaf, columns): (&&str, &Vec<_>)| {
        std::iter::once((*leaf).to_owned())
            .chain(columns.iter().map(cell))
            .collect()
    };
    let rows: Vec<Vec<String>> = leaves.iter().map(row).collect();
    if rows.is_empty() {
        String::new()
    } else {
        table(&titles("uplinks in use", cases), &rows)
    }
}

fn link_table(links: &[Named<&LinkLoad>]) -> String {
    let row = |Named {
                   fabric,
                   case,
                   figures: link,
               }: &Named<&LinkLoad>| {
        let end = |node, port| format!("{node} [{port}]");
        let (from, to) = (end(&link.from, link.from_port), end(&link.to, link.to_port));
        vec![
            fabric.clone(),
            case.clone(),
            from,
            to,
            link.flows.to_string(),
            link.max_load.to_string(),
        ]
    };
    table(
        &["fabric", "case", "from", "to", "flows", "most at once"],
        &Vec::from_iter(links.iter().map(row)),
    )
}
