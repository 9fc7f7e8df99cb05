//! The launcher of the batch system Slurm, `srun`.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;
use std::sync::LazyLock;
use std::time::Duration;

use super::{HOST_OPTIONS, Invocation, Launcher, Placement, Synonyms, is_option_among};
use crate::base::process::{ask, capture};
use crate::model::Unavailable;
use crate::site::hosts::Hosts;

/// Starts jobs with `srun`.
#[derive(Debug)]
pub struct Srun;

/// The PMI that a plain `srun` uses here, and the text that lists all of its PMIs. Either may be empty.
static SITE_PMI: LazyLock<(String, String)> = LazyLock::new(|| {
    let listed = list_pmis().unwrap_or_default();
    let default = default_pmi().unwrap_or_default();
    (default, listed)
});

/// What `srun --mpi=list` prints.
fn list_pmis() -> Option<String> {
    const TIMEOUT: Duration = Duration::from_secs(30);
    let answer = capture(Command::new("srun").arg("--mpi=list"), TIMEOUT).ok()?;
    if !answer.ending.success() {
        return None;
    }
    // Older versions list them on standard error.
    Some(answer.stdout + &answer.stderr.unmasked())
}

/// The PMI that the environment names, or else Slurm's configuration.
fn default_pmi() -> Option<String> {
    if let Ok(pmi) = std::env::var("SLURM_MPI_TYPE") {
        return Some(pmi);
    }
    let settings = ask(Command::new("scontrol").args(["show", "config"]))?;
    let value = settings
        .lines()
        .find_map(|line| line.strip_prefix("MpiDefault"))?;
    Some(value.trim_matches([' ', '=']).to_owned())
}

/// The value for `--mpi`. `None` leaves the choice to the site, because its default is suitable or
/// because it has no PMI that is.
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

/// Adds the arguments that say how many ranks go on which host.
fn distribute_ranks(command: &mut Invocation, placement: &Placement) {
    let Placement {
        hosts,
        ranks_by_host,
        ..
    } = *placement;
    // Slurm deals uneven numbers of ranks in its own way, unless it is told each rank's host.
    let is_even = placement.is_even();
    if is_even || hosts.unnamed {
        command.args([format!("--nodes={}", ranks_by_host.len())]);
        command.args([format!("--ntasks-per-node={}", ranks_by_host[0])]);
    }
    let distribution = if is_even { "block" } else { "arbitrary" };
    command.args([format!("--distribution={distribution}")]);
    if !hosts.unnamed {
        let mut names = Vec::new();
        for (host, &ranks) in hosts.list.iter().zip(ranks_by_host) {
            let mentions = if is_even { 1 } else { ranks as usize };
            names.extend(std::iter::repeat_n(host.name.as_str(), mentions));
        }
        command.args([format!("--nodelist={}", names.join(","))]);
    }
}

impl Launcher for Srun {
    fn base_command(&self, placement: &Placement) -> Invocation {
        let Placement {
            hosts,
            ranks_by_host,
            threads,
            resources,
            ..
        } = *placement;
        let mut command = Invocation::new("srun".as_ref());
        if let Some(pmi) = pmi_to_ask_for(placement.pmi, &SITE_PMI) {
            command.args([format!("--mpi={pmi}")]);
        }
        command.args(["--kill-on-bad-exit=1"]);
        command.args([format!("--ntasks={}", placement.ranks())]);
        if hosts.allocation.is_none() {
            if let Some(partition) = &resources.partition {
                command.args([format!("--partition={partition}")]);
            }
            if let Some(account) = &resources.account {
                command.args([format!("--account={account}")]);
            }
            command.args(["--exclusive"]);
        }
        distribute_ranks(&mut command, placement);
        // Slurm refuses a step that asks for more CPUs than the job has.
        let cpus_per_host: Vec<u32> = ranks_by_host
            .iter()
            .map(|ranks| ranks.saturating_mul(threads))
            .collect();
        if hosts.is_oversubscribed(&cpus_per_host) {
            command.args(["--overcommit"]);
        } else if threads > 1 && !placement.unbound {
            command.args([format!("--cpus-per-task={threads}")]);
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
            &[
                "gpus-per-node",
                "gpus",
                "G",
                "gpus-per-socket",
                "gpus-per-task",
                "gres",
                "SLURM_GPUS_PER_NODE",
                "SLURM_GPUS",
                "SLURM_GPUS_PER_TASK",
                "SLURM_GRES",
            ],
            &[
                "gpu-bind",
                "tres-bind",
                "gpus-per-task",
                "SLURM_GPU_BIND",
                "SLURM_TRES_BIND",
            ],
            &["exclusive", "oversubscribe", "s"],
            &["partition", "p"],
            &["account", "A"],
        ]
    }

    /// A step gets further hosts if its list has fewer than `--nodes` asks for. The value of a short
    /// option may be joined to it.
    fn chooses_hosts(&self, word: &str) -> bool {
        is_option_among(word, HOST_OPTIONS)
            || is_option_among(word, &["nodes", "exclude", "relative"])
            || ["-w", "-F", "-N", "-x", "-r"]
                .iter()
                .any(|flag| word.starts_with(flag))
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

    fn can_replace_mpiexec(&self, version: &str, get: &dyn Fn(&str) -> Option<OsString>) -> bool {
        version.contains("slurm") || get("SLURM_JOB_ID").is_some()
    }

    fn why_ranks_start_alone(&self, program: &str) -> Option<&'static str> {
        if !program.ends_with("srun") {
            return None;
        }
        Some(
            "srun and the library share no PMI: put one of `srun --mpi=list` in `launcher_args`, \
             as \"--mpi=pmi2\"",
        )
    }

    fn abort_signs(&self) -> &'static [&'static str] {
        &[
            r"srun: error: .*tasks? [0-9][0-9,-]*: ",
            r"srun: (?:Job step aborted|Force Terminated|forcing job termination|error: Node failure)",
            r"\*\*\* (?:JOB|STEP) .* (?:CANCELLED|FAILED|TERMINATED)",
            r"Detected [0-9]+ oom[-_]kill event",
        ]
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
