//! Whether `mpitrial tune` can work with a plan, and along which keys it would tune.

use std::collections::HashMap;

use itertools::Itertools;
use miette::{Result, bail};

use crate::model::{DEFAULT_ALGORITHM, UNSET, is_workload_key};
use crate::suite::MatrixKey;
use crate::suite::plan::{Plan, values_of};

/// The keys among whose values a tuning chooses, or an error that says why the plan cannot be
/// tuned.
pub fn axes_to_tune(plan: &Plan) -> Result<Vec<String>> {
    check_single_mpi(plan)?;
    let (circumstances, mut axes): (Vec<MatrixKey>, Vec<MatrixKey>) = plan
        .varying()
        .into_iter()
        .partition(|key| is_workload_key(&key.to_string()));
    axes.retain(|key| values_of(key, plan.cells.iter()).len() > 1);
    if axes.is_empty() {
        bail!(
            help = "add `algorithm = \"all\"`, or several values of a key such as `mca.NAME` or `env.NAME`",
            "the suite has nothing to tune"
        );
    }
    for key in &axes {
        check_has_default(plan, key)?;
    }
    if plan.runnable().any(|cell| !cell.measure.observe.evidence) {
        bail!(
            help = "remove `evidence = false`",
            "a tuning must see that its settings take effect"
        );
    }
    if axes.contains(&MatrixKey::Algorithm) {
        check_one_case_per_rule(plan, &circumstances)?;
    }
    Ok(axes.iter().map(MatrixKey::to_string).collect())
}

/// Fails unless the runnable cells use exactly one MPI.
fn check_single_mpi(plan: &Plan) -> Result<()> {
    let mpis = plan.mpis().map(|mpi| &mpi.name).collect_vec();
    if let [first, _, ..] = mpis[..] {
        bail!(
            help = format!("pick one, as with `--set mpi={first}`"),
            "a tuning is for one MPI, not {}",
            mpis.len()
        );
    }
    if mpis.is_empty()
        && let Some(reason) = &plan.cells[0].skip
    {
        bail!("no cell can run here: {reason}");
    }
    Ok(())
}

/// Fails if no runnable cell leaves a tuned variable or algorithm to the library.
fn check_has_default(plan: &Plan, key: &MatrixKey) -> Result<()> {
    let default = match key {
        MatrixKey::Env(_) | MatrixKey::Mca(_) => UNSET,
        MatrixKey::Algorithm => DEFAULT_ALGORITHM,
        _ => return Ok(()),
    };
    if !values_of(key, plan.runnable()).contains(&default.into()) {
        bail!(
            help = format!("add \"{default}\" to its values"),
            "`{key}` has no default to be beaten"
        );
    }
    Ok(())
}

/// Fails if cells with the same collective and ranks differ in another circumstance, since a
/// rule for choosing an algorithm could not tell them apart.
fn check_one_case_per_rule(plan: &Plan, circumstances: &[MatrixKey]) -> Result<()> {
    let mut cases = HashMap::new();
    for cell in plan.runnable().filter(|cell| cell.algorithm.is_some()) {
        let rule = (cell.collective(), cell.settings.ranks.0);
        let case = cell.describe(circumstances);
        let known = cases.entry(rule).or_insert(case.clone());
        if *known != case {
            bail!(
                help = "a rule knows only the collective, the ranks and the size; pick one with `--where`",
                "one rule would have to serve both `{known}` and `{case}`"
            );
        }
    }
    Ok(())
}
