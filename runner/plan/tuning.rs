//! Whether a plan can be tuned, and along which keys.

use std::collections::HashMap;

use itertools::Itertools;
use miette::{Result, bail};

use super::Plan;
use super::select::values_of;
use crate::model::{UNSET, is_circumstance};
use crate::suite::Key;

impl Plan {
    pub fn axes_to_tune(&self) -> Result<Vec<String>> {
        let mpis = self.mpis().map(|mpi| &mpi.name).collect_vec();
        if let [first, _, ..] = mpis[..] {
            bail!(
                help = format!("pick one, as with `--set mpi={first}`"),
                "a tuning is for one MPI, not {}",
                mpis.len()
            );
        }
        if let Some(reason) = self.cells[0].skip.as_ref().filter(|_| mpis.is_empty()) {
            bail!("no cell can run here: {reason}");
        }
        let (given, mut axes): (Vec<Key>, Vec<Key>) = self
            .varying()
            .into_iter()
            .partition(|key| is_circumstance(&key.to_string()));
        axes.retain(|key| values_of(key, self.cells.iter()).len() > 1);
        if axes.is_empty() {
            bail!(
                help = "add `algorithm = \"all\"`, or several values of a key such as `mca.NAME` or `env.NAME`",
                "the suite has nothing to tune"
            );
        }
        for key in &axes {
            let untouched = match key {
                Key::Env(_) | Key::Mca(_) => UNSET,
                Key::Algorithm => crate::model::DEFAULT_ALGORITHM,
                _ => continue,
            };
            if !values_of(key, self.runnable()).contains(&untouched.into()) {
                bail!(
                    help = format!("add \"{untouched}\" to its values"),
                    "`{key}` has no default to be beaten"
                );
            }
        }
        if self.runnable().any(|cell| !cell.measure.observe.evidence) {
            bail!(
                help = "remove `evidence = false`",
                "a tuning must see that its settings take effect"
            );
        }
        let mut cases = HashMap::new();
        for cell in self
            .runnable()
            .filter(|cell| cell.algorithm.is_some() && axes.contains(&Key::Algorithm))
        {
            let case = cell.describe(&given);
            let known = cases
                .entry((cell.collective(), cell.settings.ranks.0))
                .or_insert(case.clone());
            if *known != case {
                bail!(
                    help = "a rule knows only the collective, the ranks and the size; pick one with `--where`",
                    "one rule would have to serve both `{known}` and `{case}`"
                );
            }
        }
        Ok(axes.iter().map(Key::to_string).collect())
    }
}
