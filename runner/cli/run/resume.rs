//! `mpitrial run --resume`.

use std::path::Path;

use miette::{IntoDiagnostic, Result, bail, miette};

use super::{Args, complete, ready_plan};
use crate::analysis::Dataset;
use crate::cli::stored::Where;
use crate::cli::{say, warn};
use crate::execute::{self, Inputs};
use crate::model::{Exit, SuiteSource};
use crate::store::{Run, Store, masking};
use crate::suite::{self, Suite};
use crate::text::units::{one_line, plural};
use crate::{drive, process};

pub fn execute(folder: &Path, args: &Args) -> Result<(Run, Option<Exit>)> {
    let (store, mut run) = Store::reopen(folder)?;
    run.warnings.drain(..).for_each(warn);
    let source = stored_suite(&run)?;
    masking::restore_header(&mut run.header)?;
    let stored = run.header.clone();
    for (name, then) in source
        .variables
        .iter()
        .filter(|(name, then)| std::env::var(name).ok() != **then)
    {
        let then = then
            .as_ref()
            .map_or("unset".to_owned(), |value| format!("{value:?}"));
        warn(format_args!(
            "${name} has changed; for the suite it stays {then}, as when the run began"
        ));
    }
    let picked = extend(&mut run, args)?;
    let guard = execute::guard()?;
    let plan = ready_plan(
        Suite::parse(&source)?,
        run.header.health.is_some(),
        Some(&stored.provenance),
        &guard,
    )?;
    run.header
        .health
        .iter_mut()
        .try_for_each(|health| plan.note_lost_hosts(health))?;
    let inputs = Inputs::of(&plan)?;
    let provenance = execute::provenance(&plan, &source, &inputs)?;
    execute::align(&plan, &mut run.header, &provenance)?
        .iter()
        .for_each(warn);
    run.header.strict |= args.strict;
    if run.header != stored {
        store.write_header(&run.header)?;
    }
    process::catch_interrupts().into_diagnostic()?;
    let launches = plural(run.launches.len(), "launch");
    say(format_args!(
        "{}: resuming after {launches}",
        one_line(&plan.suite.name)
    ));
    Ok(complete(&plan, inputs, store, run, picked, &guard))
}

/// Applies `--rounds` and `--retry`, and says for each cell whether `--where` picks it.
pub fn extend(run: &mut Run, args: &Args) -> Result<Vec<bool>> {
    let selection = &args.new.selection;
    if run.header.tuning.is_some() || run.header.health.is_some() {
        args.refuse_extension()?;
    }
    let mut picked = vec![true; run.header.cells.len()];
    if !selection.filter.is_empty() {
        let dataset = Dataset::of(run);
        let selector = Where {
            terms: selection.filter.clone(),
        }
        .selector(&[&dataset])?;
        if selector.contains_key("size") {
            bail!(
                help = "pick whole cells",
                "a launch measures all the sizes of its cell, also in a resume"
            );
        }
        picked = dataset
            .cells
            .iter()
            .map(|cell| cell.matches(&selector))
            .collect();
    }
    drive::extend(run, &picked, selection.rounds, args.retry)?
        .iter()
        .for_each(warn);
    Ok(picked)
}

pub fn stored_suite(run: &Run) -> Result<SuiteSource> {
    let nothing = || {
        miette!(
            "{} holds no suite, so there is nothing to resume",
            run.folder.display()
        )
    };
    let mut source = run.header.suite.clone().ok_or_else(nothing)?;
    suite::restore_stored(&mut source, &run.folder)?;
    Ok(source)
}
