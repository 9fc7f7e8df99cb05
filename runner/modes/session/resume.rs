//! `mpitrial run --resume`: plans a stored run's suite again, and makes the launches that it lacks.

use std::path::Path;

use miette::{IntoDiagnostic, Result, bail};

use super::{Args, complete, ready_plan, suite_for, tell_outlook, tell_site};
use crate::analysis::Dataset;
use crate::analysis::query::selector;
use crate::base::process;
use crate::base::text::units::{one_line, plural};
use crate::engine::drive;
use crate::engine::execute::{self, Inputs};
use crate::model::{Exit, Key, SuiteSource};
use crate::modes::{self, stored};
use crate::present::terminal::{say, warn, warn_all};
use crate::store::{Run, Store, masking, read_header};
use crate::suite;

/// Goes on with the run in `folder`, in the mode that its header names, whichever command asked.
/// Returns the run, and an exit code if it stopped early.
pub fn execute(folder: &Path, source: &SuiteSource, args: &Args) -> Result<(Run, Option<Exit>)> {
    let (store, mut run) = Store::reopen(folder)?;
    let mode = modes::of(&run.header.sections);
    stored::apply_mode(&mut run)?;
    warn_all(run.warnings.drain(..));
    masking::restore_header(&mut run.header)?;
    let stored_header = run.header.clone();
    tell_site(source);
    warn_of_changed_variables(source);
    let picked = extend(&mut run, args)?;

    let guard = execute::guard()?;
    let suite = suite_for(mode, source)?;
    let plan = ready_plan(
        suite,
        mode.may_lose_hosts(),
        Some(&stored_header.provenance),
        &guard,
    )?;
    mode.refresh_section(&plan, &mut run.header.sections)?;
    let inputs = Inputs::of(&plan)?;
    let provenance = execute::provenance(&plan, source, &inputs)?;
    let warnings = execute::align(&plan, &mut run.header, &provenance)?;
    warn_all(warnings);
    run.header.strict |= args.strict;
    if let Some(stored_source) = &mut run.header.suite {
        args.new.selection.note_parallel_in(stored_source);
    }
    if run.header != stored_header {
        store.write_header(&run.header)?;
    }

    process::catch_interrupts().into_diagnostic()?;
    let name = one_line(&plan.suite.name);
    let launches = plural(run.launches.len(), "launch");
    say(format_args!("{name}: resuming after {launches}"));
    tell_outlook(&plan, None);
    Ok(complete(&plan, inputs, store, run, picked, &guard))
}

/// Warns of each environment variable that the suite uses, and that has changed since the run began.
fn warn_of_changed_variables(source: &SuiteSource) {
    for (name, recorded) in &source.variables {
        if std::env::var(name).ok() == *recorded {
            continue;
        }
        let then = match recorded {
            Some(value) => format!("{value:?}"),
            None => "unset".to_owned(),
        };
        warn(format_args!(
            "${name} has changed; for the suite it stays {then}, as when the run began"
        ));
    }
}

/// Applies `--rounds` and `--retry`, and says for each cell whether `--where` picks it.
pub fn extend(run: &mut Run, args: &Args) -> Result<Vec<bool>> {
    let selection = &args.new.selection;
    if modes::of(&run.header.sections).adds_cells() {
        args.refuse_extension()?;
    }
    let picked = picked_cells(run, &selection.filter)?;
    let warnings = drive::extend(run, &picked, selection.rounds, args.retry)?;
    warn_all(warnings);
    Ok(picked)
}

/// For each cell, whether it matches the terms of `--where`.
fn picked_cells(run: &Run, terms: &[String]) -> Result<Vec<bool>> {
    if terms.is_empty() {
        return Ok(vec![true; run.header.cells.len()]);
    }
    let dataset = Dataset::of(run);
    let selector = selector(terms, &[&dataset])?;
    if selector.contains_key(&*Key::Size.name()) {
        bail!(
            help = "pick whole cells",
            "a launch measures all the sizes of its cell, also in a resume"
        );
    }
    Ok(dataset
        .cells
        .iter()
        .map(|cell| cell.matches(&selector))
        .collect())
}

/// The suite that the run in `folder` was started with, ready to be parsed again.
pub fn stored_suite(folder: &Path) -> Result<SuiteSource> {
    let Some(mut source) = read_header(folder)?.suite else {
        bail!(
            "{} holds no suite, so there is nothing to resume",
            folder.display()
        );
    };
    suite::restore_stored(&mut source, folder)?;
    Ok(source)
}
