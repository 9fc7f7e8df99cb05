//! Slurm's `srun`.

use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use super::{Invocation, Launcher, Placement, Synonyms};
use crate::hosts::Hosts;
use crate::model::Unavailable;
use crate::process::{ask, capture};

#[derive(Debug)]
pub struct Srun;

/// The PMI of a plain `srun` here, and the text that lists all that it has. Either may be empty.
static SITE_PMI: LazyLock<(String, String)> = LazyLock::new(|| {
    let configured = || {
        let settings = ask(Command::new("scontrol").args(["show", "config"]))?;
        Some(
            settings
                .lines()
                .find_map(|line| line.strip_prefix("MpiDefault"))?
                .trim_matches([' ', '='])
                .to_owned(),
        )
    };
    let listed = capture(
        Command::new("srun").arg("--mpi=list"),
        Duration::from_secs(30),
    )
    .ok();
    // Older versions list them on standard error.
    let listed = listed
        .filter(|answer| answer.ending.success())
        .map(|answer| answer.stdout + &answer.stderr.unmasked());
    (
        std::env::var("SLURM_MPI_TYPE")
            .ok()
            .or_else(configured)
            .unwrap_or_default(),
        listed.unwrap_or_default(),
    )
});

/// None leaves it to the site, whose default suits, or which has none of those that do.
fn pmi_to_ask_for(
    suitable: &[&'static str],
    (default, listed): &(String, String),
) -> Option<&'static str> {
    if suitable.iter().any(|pmi| default.starts_with(pmi)) {
        return None;
    }
    suitable
        .iter()
        .copied()
        .find(|pmi| listed.is_empty() || listed.contains(pmi))
}

impl Launcher for Srun {
    fn start(&self, placement: &Placement) -> Invocation {
        let Placement { hosts, layout, .. } = *placement;
        let mut command = Invocation::new("srun".as_ref());
        command.args(pmi_to_ask_for(placement.pmi, &SITE_PMI).map(|pmi| format!("--mpi={pmi}")));
        command.args([
            "--kill-on-bad-exit=1",
            &format!("--ntasks={}", placement.ranks()),
        ]);
        if hosts.allocation.is_none() {
            command.args(
                placement
                    .resources
                    .partition
                    .iter()
                    .map(|partition| format!("--partition={partition}")),
            );
            command.args(
                placement
                    .resources
                    .account
                    .iter()
                    .map(|account| format!("--account={account}")),
            );
            command.args(["--exclusive"]);
        }
        // Slurm deals uneven numbers of ranks in its own way, unless it is told each rank's host.
        let is_even = layout.iter().all(|&ranks| ranks == layout[0]);
        if is_even || hosts.unnamed {
            command.args([
                format!("--nodes={}", layout.len()),
                format!("--ntasks-per-node={}", layout[0]),
            ]);
        }
        command.args([if is_even {
            "--distribution=block"
        } else {
            "--distribution=arbitrary"
        }]);
        if !hosts.unnamed {
            let mentions = |ranks: u32| if is_even { 1 } else { ranks as usize };
            let names = hosts.list.iter().zip(layout).flat_map(|(host, &ranks)| {
                std::iter::repeat_n(host.name.as_str(), mentions(ranks))
            });
            command.args([format!("--nodelist={}", Vec::from_iter(names).join(","))]);
        }
        // Slurm refuses a step that asks for more CPUs than the job has.
        if hosts.is_oversubscribed(&Vec::from_iter(
            layout
                .iter()
                .map(|ranks| ranks.saturating_mul(placement.threads)),
        )) {
            command.args(["--overcommit"]);
        } else if placement.threads > 1 && !placement.unbound {
            command.args([format!("--cpus-per-task={}", placement.threads)]);
        }
        if placement.unbound {
            command.args(["--cpu-bind=none"]);
        }
        command
    }

    fn program(&self) -> Option<&Path> {
        Some("srun".as_ref())
    }

    fn synonyms(&self) -> &'static [Synonyms] {
        &[
            &["mpi", "SLURM_MPI_TYPE"],
            &["ntasks", "n"],
            &["nodes", "N"],
            &["ntasks-per-node"],
            &["nodelist", "w", "nodefile", "F"],
            &["distribution", "m", "SLURM_DISTRIBUTION"],
            &[
                "cpus-per-task",
                "c",
                "SLURM_CPUS_PER_TASK",
                "SRUN_CPUS_PER_TASK",
            ],
            &[
                "cpu-bind",
                "cpu_bind",
                "hint",
                "SLURM_CPU_BIND",
                "SLURM_HINT",
            ],
            &["exclusive", "oversubscribe", "s"],
            &["partition", "p"],
            &["account", "A"],
        ]
    }

    fn asks_for_hosts(&self) -> bool {
        true
    }

    fn is_available(&self, hosts: &Hosts, _: &[u32]) -> Result<(), Unavailable> {
        if hosts.is_local() {
            let advice = "run in an allocation, or set `launcher = \"srun\"` under [launch]";
            return Err(Unavailable(format!(
                "this MPI has no mpiexec, and is started by srun: {advice}"
            )));
        }
        if hosts.allocation.is_none() && which::which("srun").is_err() {
            return Err(Unavailable("there is no srun on PATH".to_owned()));
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_sites_default_pmi_is_kept_where_it_suits_the_library() {
        let asked = |suitable, default: &str, listed: &str| {
            pmi_to_ask_for(suitable, &(default.into(), listed.into()))
        };
        assert_eq!(asked(&["pmix"], "pmix_v4", "none pmi2 pmix"), None);
        assert_eq!(asked(&["pmi2"], "pmix_v4", "none pmi2 pmix"), Some("pmi2"));
        assert_eq!(asked(&["pmix"], "pmi2", "none pmi2"), None);
        assert_eq!(
            asked(&["cray_shasta", "pmi2"], "(null)", "none pmi2 cray_shasta"),
            Some("cray_shasta")
        );
    }
}
