//! `mpitrial tune --for RUN`: tuning the collectives that a program spent its time in, and then the program
//! with and without the result. Both are the stored suite with other matrices, so they keep its MPI and hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use miette::{Result, bail, miette};

use crate::analysis::{Cell, Dataset, Profile, Verdict, hot_calls};
use crate::cli::{open_run, run, say};
use crate::model::{CATALOG, Collective, Exit, KernelInfo, SuiteSource, Value};
use crate::suite;
use crate::text::units::size;

const AXIS: &str = "axis.tuning";

pub fn execute(folder: &Path, mut args: run::Args) -> Result<Exit> {
    let profiled = open_run(folder)?;
    let mut source = profiled
        .header
        .suite
        .clone()
        .ok_or_else(|| miette!("{} holds no suite", folder.display()))?;
    suite::restore_stored(&mut source, folder)?;
    let selection = &mut args.new.selection;
    let filter = std::mem::take(&mut selection.filter);
    let dataset = Dataset::of(&profiled);
    let selector = crate::cli::stored::Where {
        terms: filter.clone(),
    }
    .selector(&[&dataset])?;
    let cells = dataset
        .cells
        .iter()
        .filter(|cell| cell.matches(&selector) && Profile::of(cell).is_some())
        .collect_vec();
    if cells.is_empty() {
        bail!(
            help = "run the program with --set measure.profile=true",
            "{} holds no profile",
            folder.display()
        );
    }
    let matrices = matrices(&cells)?;
    if matrices.is_empty() {
        say(
            "no collective that can be tuned takes 1% of the program's time, so there is nothing to tune",
        );
        return Ok(Exit::Ok);
    }
    // A program that is named like a collective would take the place of the kernel that is to be tuned.
    let emptied = [
        "plugin={}",
        "defaults={}",
        "compare=[]",
        "limit=[]",
        "measure={}",
    ]
    .map(String::from);
    let mut collectives = SuiteSource {
        filter: Vec::new(),
        rounds: None,
        ..source.clone()
    };
    collectives.set.extend(
        emptied
            .into_iter()
            .chain([format!("matrix=[{}]", matrices.join(", "))]),
    );
    selection.source = Some(collectives);

    let out = args.new.out.clone().expect("--for requires --out");
    let exit = run::execute(args.clone())?;
    let Some(tuning) = open_run(&out)?
        .header
        .tuning
        .filter(|_| out.join(crate::model::TUNING_FILE).exists())
    else {
        return Ok(exit);
    };
    if tuning.variables.is_empty() {
        say("the tuning sets nothing, so there is nothing to test on the program");
        return Ok(exit);
    }

    let variables = tuning
        .variables
        .iter()
        .map(|(name, value)| format!("{name} = {}", quoted(value)))
        .join(", ");
    source.filter.extend(filter);
    source.set.extend([
        format!("{AXIS}.default={{}}"),
        format!("{AXIS}.tuned={{ env = {{ {variables} }} }}"),
        format!("{AXIS}=default,tuned"),
        format!("compare={{ axis = '{AXIS}' }}"),
        "limit=[]".to_owned(),
        "measure.profile=false".to_owned(),
    ]);
    source.rounds = Some(cells.iter().map(|cell| cell.plan.rounds).fold(10, u32::max));
    let tested = out.join("program");
    (args.new.tuning, args.new.out) = (None, Some(tested.clone()));
    args.new.selection = crate::cli::selection::Selection {
        source: Some(source),
        ..Default::default()
    };
    say("\ntesting the tuning on the program");
    let tested_exit = run::execute(args)?;
    if tested_exit != Exit::Ok {
        return Ok(tested_exit);
    }
    let tested = open_run(&tested)?;
    let dataset = Dataset::of(&tested);
    let comparisons = dataset.comparisons();
    let is = |verdict| {
        comparisons
            .iter()
            .any(|comparison| comparison.count(verdict) > 0)
    };
    say(if is(Verdict::Regressed) {
        "the tuning makes the program slower: do not use it for this program"
    } else if is(Verdict::Improved) {
        "the tuning makes the program faster"
    } else {
        "the tuning was not shown to change the program's speed"
    });
    Ok(exit)
}

/// As a string of TOML in which no variable is expanded.
fn quoted(text: &str) -> String {
    serde_json::Value::from(text.replace("${", "$${")).to_string()
}

/// The bundled kernel that calls an MPI function, if that has algorithms and its sizes mean the same.
fn kernel_for(function: &str) -> Option<&'static KernelInfo> {
    let collective = Collective::of_kernel(function.strip_prefix("MPI_")?)?;
    let mut kernels = CATALOG.iter().flat_map(|plugin| &plugin.kernels);
    let is_uneven = matches!(collective, Collective::Allgatherv | Collective::Alltoallv);
    kernels.find(|kernel| !is_uneven && Collective::of_kernel(&kernel.name) == Some(collective))
}

/// An inline table for each collective and placement of ranks.
fn matrices(cells: &[Cell]) -> Result<Vec<String>> {
    let is_placement = |key: &str| ["ranks", "ranks_per_host"].contains(&key);
    let is_programs = |key: &str| {
        ["kernel", "threads", "thread_level"].contains(&key)
            || key.starts_with("params.")
            || key.starts_with("measure.")
    };
    let keys = cells.iter().flat_map(|cell| cell.plan.keys.keys()).unique();
    let mut settings = keys.filter(|key| !is_placement(key) && !is_programs(key));
    if let Some(key) =
        settings.find(|key| !cells.iter().map(|cell| cell.keys.get(*key)).all_equal())
    {
        bail!(
            help = format!("pick one value with --where {key}=VALUE"),
            "the program's cells differ in {key}"
        );
    }
    let mut wanted: BTreeMap<(String, &str), BTreeSet<u64>> = BTreeMap::new();
    for cell in cells {
        let is_kept = |key: &String| {
            !is_programs(key) && (key == "ranks" || !cell.plan.implied.contains(key))
        };
        let assignment = |(key, value): (&String, &Value)| match value {
            Value::Text(text) => format!("{key} = {}", quoted(text)),
            plain => format!("{key} = {plain}"),
        };
        let keys = cell
            .plan
            .keys
            .iter()
            .filter(|(key, _)| is_kept(key))
            .map(assignment)
            .join(", ");
        let ranks = cell
            .keys
            .get("ranks")
            .and_then(Value::as_number)
            .unwrap_or(1.0) as u64;
        for (function, bytes) in hot_calls(cell, 0.01).into_iter().filter(|_| ranks > 1) {
            let Some(kernel) = kernel_for(function) else {
                continue;
            };
            let blocks = if function == "MPI_Reduce_scatter" {
                ranks
            } else {
                1
            };
            wanted
                .entry((keys.clone(), &kernel.name))
                .or_default()
                .extend(bytes.map(|bytes| bytes / blocks));
        }
    }
    let matrix = |((keys, kernel), sizes): ((String, &str), BTreeSet<u64>)| {
        let listed = sizes.iter().map(|bytes| size(*bytes)).join(", ");
        say(format_args!("to tune: {kernel} {listed} ({keys})"));
        let sizes = if sizes.is_empty() {
            String::new()
        } else {
            format!(", sizes = [{}]", sizes.iter().join(", "))
        };
        format!("{{ kernel = '{kernel}', algorithm = 'all', {keys}{sizes} }}")
    };
    Ok(wanted.into_iter().map(matrix).collect())
}
