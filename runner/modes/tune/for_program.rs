//! `mpitrial tune --for RUN`: tunes the collectives that a profiled program spent its time in, and
//! then measures the program with and without the result. Both runs use the stored suite with other
//! matrices, so they keep its MPI and hosts.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use itertools::Itertools;
use miette::{Result, bail};

use crate::analysis::query;
use crate::analysis::{Cell, Dataset, Profile, Verdict, hot_calls};
use crate::base::text::escape::toml_text;
use crate::base::text::units::size;
use crate::model::{CATALOG, Collective, Exit, KernelInfo, SuiteSource, Value};
use crate::model::{Key, Sections};
use crate::modes::session::{self, Selection};
use crate::modes::stored;
use crate::modes::tune::TUNING_FILE;
use crate::modes::tune::Tuning;
use crate::present::terminal::say;
use crate::suite;

/// The axis along which the program is compared with and without the tuning.
const AXIS: Key = Key::Axis("tuning");
/// The program gets at least this many rounds in that comparison.
const MIN_ROUNDS: u32 = 10;
/// A call is tuned if it takes this share of the program's time.
const MIN_SHARE_OF_TIME: f64 = 0.01;

/// Tunes for the program that is profiled in the run in `folder`.
pub fn execute(folder: &Path, mut args: session::Args) -> Result<Exit> {
    if args.new.job.returns_at_once() {
        bail!(
            help = "add --wait",
            "--for tests the tuning in a second job, so it must wait for the first"
        );
    }
    let profiled = stored::open(folder)?;
    let Some(mut source) = profiled.header.suite.clone() else {
        bail!("{} holds no suite", folder.display());
    };
    suite::restore_stored(&mut source, folder)?;
    let filter = std::mem::take(&mut args.new.selection.filter);
    let dataset = Dataset::of(&profiled);
    let selector = query::selector(&filter, &[&dataset])?;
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
    refuse_mixed_settings(&cells)?;
    let matrices = matrices(&cells);
    if matrices.is_empty() {
        say(
            "no collective that can be tuned takes 1% of the program's time, so there is nothing to tune",
        );
        return Ok(Exit::Ok);
    }

    args.new.selection.source = Some(suite_of_collectives(source.clone(), &matrices));
    let out = args.new.out.clone().expect("--for requires --out");
    let exit = session::execute(args.clone())?;
    if !out.join(TUNING_FILE).exists() {
        return Ok(exit);
    }
    let Some(tuning) = Tuning::of(&stored::open(&out)?) else {
        return Ok(exit);
    };
    if tuning.variables.is_empty() {
        say("the tuning sets nothing, so there is nothing to test on the program");
        return Ok(exit);
    }

    source.filter.extend(filter);
    source.set.extend(comparison_assignments(&tuning.variables));
    let rounds = cells.iter().map(|cell| cell.plan.rounds);
    source.rounds = Some(rounds.fold(MIN_ROUNDS, u32::max));
    match test_on_program(args, source, &out.join("program"))? {
        Exit::Ok => Ok(exit),
        failure => Ok(failure),
    }
}

/// The program's suite, changed to measure `matrices` and nothing of its own.
fn suite_of_collectives(mut source: SuiteSource, matrices: &[String]) -> SuiteSource {
    source.filter.clear();
    source.rounds = None;
    // The plugins go too, since a program that is named like a collective would take the place of
    // the kernel that is to be tuned. What `[defaults]` gave the program, also the site's, is among
    // the keys of `matrices`.
    for emptied in [
        "plugin={}",
        "defaults={}",
        "compare=[]",
        "limit=[]",
        "known_failure=[]",
        "measure={}",
    ] {
        source.set.push(emptied.to_owned());
    }
    source.set.push(format!("matrix=[{}]", matrices.join(", ")));
    source
}

/// The assignments for `--set` that make a suite compare its cells with and without the environment
/// variables of a tuning.
fn comparison_assignments(variables: &[(String, String)]) -> Vec<String> {
    let variables = variables
        .iter()
        .map(|(name, value)| format!("{name} = {}", toml_text(value)))
        .join(", ");
    vec![
        format!("{AXIS}.default={{}}"),
        format!("{AXIS}.tuned={{ env = {{ {variables} }} }}"),
        format!("{AXIS}=default,tuned"),
        format!("compare={{ axis = '{AXIS}' }}"),
        "limit=[]".to_owned(),
        // Nothing may excuse a crash that the tuning causes.
        "known_failure=[]".to_owned(),
        "measure.profile=false".to_owned(),
    ]
}

/// Runs the comparison in `source` into `folder`, and says what the tuning does to the program.
fn test_on_program(mut args: session::Args, source: SuiteSource, folder: &Path) -> Result<Exit> {
    args.new.request = Sections::default();
    args.new.out = Some(folder.to_owned());
    args.new.selection = Selection {
        source: Some(source),
        parallel: args.new.selection.parallel,
        ..Selection::default()
    };
    say("\ntesting the tuning on the program");
    let exit = session::execute(args)?;
    if exit != Exit::Ok {
        return Ok(exit);
    }
    let tested = stored::open(folder)?;
    let dataset = Dataset::of(&tested);
    let comparisons = dataset.comparisons();
    let has = |verdict| comparisons.iter().any(|it| it.count(verdict) > 0);
    if has(Verdict::Regressed) {
        say("the tuning makes the program slower: do not use it for this program");
    } else if has(Verdict::Improved) {
        say("the tuning makes the program faster");
    } else {
        say("the tuning was not shown to change the program's speed");
    }
    Ok(Exit::Ok)
}

/// The bundled kernel that calls an MPI function, if that has algorithms and its sizes mean the same.
fn kernel_for(function: &str) -> Option<&'static KernelInfo> {
    let collective = Collective::of_kernel(function.strip_prefix("MPI_")?)?;
    if matches!(collective, Collective::Allgatherv | Collective::Alltoallv) {
        return None;
    }
    CATALOG
        .iter()
        .flat_map(|plugin| &plugin.kernels)
        .find(|kernel| Collective::of_kernel(&kernel.name) == Some(collective))
}

fn is_placement_key(key: &str) -> bool {
    matches!(Key::of(key), Key::RANKS | Key::RANKS_PER_HOST)
}

/// Whether a key describes the program itself, and so does not carry over to the collectives.
fn is_program_key(key: &str) -> bool {
    matches!(
        Key::of(key),
        Key::Kernel | Key::THREADS | Key::THREAD_LEVEL | Key::Param(_) | Key::Measure(_)
    )
}

/// Fails if the cells differ in a setting such as the MPI or the transport, since one tuning holds
/// for only one value of it.
fn refuse_mixed_settings(cells: &[Cell]) -> Result<()> {
    for key in cells.iter().flat_map(|cell| cell.plan.keys.keys()).unique() {
        if is_placement_key(key) || is_program_key(key) {
            continue;
        }
        if !cells.iter().map(|cell| cell.keys.get(key)).all_equal() {
            bail!(
                help = format!("pick one value with --where {key}=VALUE"),
                "the program's cells differ in {key}"
            );
        }
    }
    Ok(())
}

/// A matrix, as an inline TOML table, for each collective and placement of ranks that is worth
/// tuning. Each is announced to the user.
fn matrices(cells: &[Cell]) -> Vec<String> {
    let mut matrices = Vec::new();
    for ((keys, kernel), sizes) in sizes_to_tune(cells) {
        let listed = sizes.iter().map(|bytes| size(*bytes)).join(", ");
        say(format_args!("to tune: {kernel} {listed} ({keys})"));
        let sizes = if sizes.is_empty() {
            String::new()
        } else {
            format!(", sizes = [{}]", sizes.iter().join(", "))
        };
        matrices.push(format!(
            "{{ kernel = '{kernel}', algorithm = 'all', {keys}{sizes} }}"
        ));
    }
    matrices
}

/// The sizes at which the program spends its time, by the keys that carry over and the kernel's name.
fn sizes_to_tune(cells: &[Cell]) -> BTreeMap<(String, &'static str), BTreeSet<u64>> {
    let mut wanted: BTreeMap<(String, &str), BTreeSet<u64>> = BTreeMap::new();
    for cell in cells {
        let ranks = cell.keys.ranks().unwrap_or(1.0) as u64;
        if ranks <= 1 {
            continue;
        }
        let keys = carried_keys(cell);
        for (function, bytes) in hot_calls(cell, MIN_SHARE_OF_TIME) {
            let Some(kernel) = kernel_for(function) else {
                continue;
            };
            let blocks = if function == "MPI_Reduce_scatter" {
                ranks
            } else {
                1
            };
            let sizes = wanted.entry((keys.clone(), &kernel.name)).or_default();
            if let Some(bytes) = bytes {
                sizes.insert(bytes / blocks);
            }
        }
    }
    wanted
}

/// The keys of a program's cell that carry over to the collectives, as TOML assignments with commas
/// between them.
fn carried_keys(cell: Cell) -> String {
    let mut assignments = Vec::new();
    for (key, value) in &cell.plan.keys {
        let is_stated = Key::of(key) == Key::RANKS || !cell.plan.defaulted_keys.contains(key);
        if is_program_key(key) || !is_stated {
            continue;
        }
        assignments.push(match value {
            Value::Text(text) => format!("{key} = {}", toml_text(text)),
            plain => format!("{key} = {plain}"),
        });
    }
    assignments.join(", ")
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::suite::Suite;

    #[test]
    fn neither_run_has_the_programs_known_failures() {
        let text = "matrix.kernel = 'app'\nplugin.app.command = ['app']\n\
                    known_failure = { where.kernel = 'app', reason = 'slow' }";
        let mut source = SuiteSource {
            text: text.to_owned(),
            ..SuiteSource::default()
        };
        let count = |source: &SuiteSource| Suite::parse(source).unwrap().known_failures.len();
        assert_eq!(count(&source), 1);
        let matrices = ["{ kernel = 'bcast' }".to_owned()];
        assert_eq!(count(&suite_of_collectives(source.clone(), &matrices)), 0);
        source.set = comparison_assignments(&[("RULES".to_owned(), "${1}".to_owned())]);
        assert_eq!(count(&source), 0);
    }
}
